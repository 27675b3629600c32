//! A Claude Code plugin that uses every feature of the format.

use serde_json::json;

use crate::{TestEnv, format_skill};

/// The `allow` line that grants every permission that the plugin requires.
pub const ALLOW: &str = "allow = ['shell.execute', 'mcp.start', 'credentials.read']";

/// Writes the plugin `kit` to `../kit`. Each hook appends its label to `~/fired`.
pub fn write_plugin(env: &TestEnv) {
    let option =
        json!({"type": "string", "title": "Tone", "description": "Tone", "default": "calm"});
    let manifest = json!({"name": "kit", "userConfig": {"tone": option}});
    let server =
        json!({"command": "mcp-server-everything", "env": {"TONE": "${user_config.tone}"}});
    let language_server = json!({"command": "kit-lsp", "extensionToLanguage": {".kit": "kit"}});
    let create_hook = |label: &str, key: &str, value: serde_json::Value| {
        let command = format!("sh \"${{CLAUDE_PLUGIN_ROOT}}/hooks/record.sh\" {label}");
        json!([{"type": "command", "command": command, key: value}])
    };
    let hooks = json!({"hooks": {
        "SessionStart": [{"hooks": create_hook("async", "async", true.into())}],
        "PreToolUse": [
            {"matcher": "Bash", "hooks": create_hook("if", "if", "Bash(kit-tool*)".into())},
            {"matcher": "Bash", "hooks": create_hook("never", "if", "Bash(git *)".into())},
            {"matcher": "mcp__plugin_kit_db__echo", "hooks": create_hook("mcp", "timeout", 30.into())},
        ],
    }});
    let alpha = "Be ${user_config.tone}. Use kit:beta, then /kit:help and /kit:git:push.";
    let audit =
        "---\nname: audit\ndescription: Audits\ncontext: fork\nagent: kit:auditor\n---\nAudit.\n";
    let auditor = "---\nname: auditor\ndescription: Reads\ntools: Read, Grep\n---\nRead.\n";
    let restricted_agent =
        "---\nname: safe\ndescription: Safe\ndisallowedTools: mcp__plugin_kit_db__echo\n---\nGo.\n";
    let workflow = "export const meta = { name: 'sweep', description: 'Sweeps' }\nreturn 1\n";
    for (path, content) in [
        (".claude-plugin/plugin.json", manifest.to_string()),
        (".mcp.json", json!({"mcpServers": {"db": server}}).to_string()),
        (".lsp.json", json!({"kit": language_server}).to_string()),
        ("hooks/hooks.json", hooks.to_string()),
        ("hooks/record.sh", "echo \"$1\" >> \"$HOME/fired\"\n".into()),
        ("bin/kit-tool", "#!/bin/sh\necho TOOL-$((6 * 7))\n".into()),
        ("skills/alpha/SKILL.md", format_skill("alpha", alpha)),
        ("skills/beta/SKILL.md", format_skill("beta", "Read ROOT=${CLAUDE_PLUGIN_ROOT}/notes.txt")),
        ("skills/audit/SKILL.md", audit.into()),
        ("agents/auditor.md", auditor.into()),
        ("agents/safe.md", restricted_agent.into()),
        ("commands/help.md", "---\ndescription: Explains the kit\n---\nExplain.\n".into()),
        ("commands/git/push.md", "---\ndescription: Pushes\n---\nAsk kit:auditor.\n".into()),
        (
            "output-styles/terse.md",
            "---\nname: terse\ndescription: Terse\n---\nSTYLE-TERSE\n".into(),
        ),
        ("workflows/sweep.js", workflow.into()),
        ("notes.txt", "Notes.\n".into()),
    ] {
        env.write(&format!("../kit/{path}"), content);
    }
    env.chmod("../kit/bin/kit-tool", 0o755);
}
