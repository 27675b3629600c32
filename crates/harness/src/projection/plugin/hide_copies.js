// Written by providerctl. Claude Code loads this module only where it loads the project's plugins,
// so it hides the copies of their components that other sessions use.

let copiesPromise;
const serverCopies = new Set();

async function readCopies($) {
  const skillsDirectory = `${$.plugin.root}/..`;
  const copies = { skills: new Map(), agents: new Map() };
  for (const { name } of await $.fs.list(skillsDirectory)) {
    const path = `${skillsDirectory}/${name}/.claude-plugin/copies.json`;
    if (!(await $.fs.exists(path))) continue;
    for (const [kind, names] of Object.entries(JSON.parse(await $.fs.read(path)))) {
      for (const [copy, original] of Object.entries(names)) copies[kind].set(copy, original);
    }
  }
  // A personal skill or command takes precedence over a copy, so the listed name is the user's own.
  const home = (await $.env.get("CLAUDE_CONFIG_DIR")) || `${await $.env.get("HOME")}/.claude`;
  for (const name of copies.skills.keys()) {
    for (const path of [`skills/${name}/SKILL.md`, `commands/${name}.md`]) {
      if (await $.fs.exists(`${home}/${path}`)) copies.skills.delete(name);
    }
  }
  return copies;
}

// Removes each copy from the list of skills. The list has a size limit, so an original that lost
// its description takes that of its copy.
function removeCopies(listing, originalByCopy) {
  const entries = listing.split(/\n(?=- \S+(?:: |$))/m);
  const getName = (entry) => entry.match(/^- (\S+?)(?:: |$)/m)?.[1];
  const descriptions = new Map();
  const kept = entries.filter((entry) => {
    const name = entry.startsWith("- ") ? getName(entry) : undefined;
    const original = originalByCopy.get(name);
    if (original) descriptions.set(`- ${original}`, entry.slice(`- ${name}`.length));
    return !original;
  });
  return kept.map((entry) => entry + (descriptions.get(entry) ?? "")).join("\n");
}

export function register(on) {
  // The copy of a hook exits if this variable names its session.
  on("classic.*", async ($, event, next) => {
    await $.env.set("PROVIDERCTL_PLUGIN_SESSION", await $.session.id());
    return next(event);
  });
  // A server that takes options is also in its plugin, which connects first. Claude Code drops that
  // entry if it is invalid, and the copy must then connect.
  on("mcp.connect", ($, event, next) => {
    if (serverCopies.has(event.server)) return { deny: "its plugin provides this server" };
    if (event.server.startsWith("plugin:")) serverCopies.add(event.server.replaceAll(":", "_"));
    return next(event);
  });
  on("agent.offer", { source: "projectSettings" }, async ($, event, next) => {
    const { agents } = await (copiesPromise ??= readCopies($));
    return agents.has(event.agent) ? { isOffered: false } : next(event);
  });
  on("command.describe", async ($, event, next) => {
    const { skills } = await (copiesPromise ??= readCopies($));
    return next(skills.has(event.command) ? { ...event, isHidden: true } : event);
  });
  on("prompt.attachment", { type: "skill_listing" }, async ($, event, next) => {
    const { skills } = await (copiesPromise ??= readCopies($));
    return next({ ...event, text: removeCopies(event.text, skills) });
  });
}
