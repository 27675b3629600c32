// Written by providerctl. Pi loads a project's APPEND_SYSTEM.md instead of the one in its home, so
// this extension restores the latter while the project's file has only providerctl's regions.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getAgentDir } from "@earendil-works/pi-coding-agent";

const REGION = /<!-- providerctl:begin (\S+) -->[^]*?<!-- providerctl:end \1 -->/g;

function readPromptFile(directory) {
  const path = join(directory, "APPEND_SYSTEM.md");
  return existsSync(path) ? readFileSync(path, "utf8").trim() : "";
}

export default function register(pi) {
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    const loadedText = options.appendSystemPrompt;
    // `--append-system-prompt` replaces both files.
    if (!loadedText.match(REGION)) return;
    if (readPromptFile(join(options.cwd, ".pi")).replace(REGION, "").trim()) return;
    const userText = readPromptFile(getAgentDir());
    if (!loadedText.startsWith(userText)) options.appendSystemPrompt = `${userText}\n\n${loadedText}`;
  });
}
