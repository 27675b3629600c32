//! Tests of importing a manual configuration into a package, and adopting it.

use providerctl_tests::{TestEnv, format_skill, test_env};
use serde_json::json;

const TOKEN: &str = "hunter2-canary";

/// Creates a project with four manually configured harnesses that share some components.
fn create_manual_setup() -> TestEnv {
    let env = test_env!();
    let tracker = json!({"command": "tracker", "env": {"TRACKER_TOKEN": TOKEN, "LOG": "info"}});
    let hook = json!({"matcher": "Edit", "hooks": [{"type": "command", "command": "./lint"}]});
    let settings = json!({"theme": "dark", "permissions": {"deny": ["WebFetch"]}, "hooks": {"PostToolUse": [hook]}});
    let codex_config = format!(
        "model = 'mine' # kept\n\n[mcp_servers.tracker]\ncommand = 'tracker'\n\
         env = {{ LOG = 'info', TRACKER_TOKEN = '{TOKEN}' }}\n"
    );
    let remote_server = json!({"type": "remote", "url": "https://example.com/mcp", "headers": {"Authorization": "Bearer {env:DOCS}"}});
    env.write("providerctl.toml", "harnesses = ['claude-code', 'codex', 'gemini', 'opencode']\n")
        .write(".claude/skills/tidy/SKILL.md", format_skill("tidy", "Tidy."))
        .write(".gemini/skills/tidy/SKILL.md", format_skill("tidy", "Tidy."))
        .write(".codex/skills/plan/SKILL.md", format_skill("plan", "Plan."))
        .write(".codex/skills/plan/run.sh", "true\n")
        .chmod(".codex/skills/plan/run.sh", 0o755)
        .write(
            ".claude/agents/scout.md",
            "---\nname: scout\ndescription: d\ntools: Read\n---\nLook.\n",
        )
        .write(
            ".gemini/agents/scout.md",
            "---\nname: scout\ndescription: d\ntools: [read_file]\n---\nLook.\n",
        )
        .write(
            ".codex/agents/fixer.toml",
            "name = 'fixer'\ndescription = 'd'\ndeveloper_instructions = 'Fix.'\n",
        )
        .write(
            ".gemini/commands/ship.toml",
            "prompt = 'Ship {{args}} after !{git status} for $5'\n",
        )
        .write(
            ".opencode/commands/swap.md",
            "\u{feff}---\r\ndescription: Swaps\r\n---\r\nSwap $1 and $2\r\n",
        )
        .write(".claude/rules/style.md", "Be brief.\n")
        .write("CLAUDE.md", "My own words.\n")
        .write(".claude/settings.json", format!("{settings:#}"))
        .write(".mcp.json", json!({"mcpServers": {"tracker": tracker}}).to_string())
        .write(".codex/config.toml", codex_config)
        .write(
            "opencode.jsonc",
            format!("// mine\n{:#}\n", json!({"mcp": {"docs": remote_server}})),
        );
    env
}

#[test]
fn every_kind_is_imported_and_duplicates_are_merged() {
    let env = create_manual_setup();
    let before = env.snapshot_tree();
    let report =
        env.run("import team --json").assert_success().assert_not_contains(TOKEN).parse_json();
    let components = report["components"].as_array().unwrap().iter();
    let actual: Vec<_> = components
        .map(|item| {
            format!(
                "{} {} {}",
                item["kind"],
                item["name"],
                item["origins"].as_array().unwrap().len()
            )
            .replace('"', "")
        })
        .collect();
    let expected = "skill plan 1, skill tidy 2, agent fixer 1, agent scout 2, command ship 1, command swap 1, \
                    instruction claude 1, instruction style 1, mcp docs 1, mcp tracker 2, hook team 1, setting team 1";
    assert_eq!(actual.join(", "), expected);
    assert_eq!(env.read("team/commands/ship.md"), "Ship $ARGUMENTS after !`git status` for \\$5\n");
    assert!(env.read("team/commands/swap.md").ends_with("Swap $0 and $1\n"));
    let servers = &env.read_json("team/.mcp.json")["mcpServers"];
    assert_eq!(
        servers["tracker"]["env"],
        json!({"TRACKER_TOKEN": "${TRACKER_TOKEN}", "LOG": "info"})
    );
    assert_eq!(servers["docs"]["headers"]["Authorization"], "Bearer ${DOCS}");
    assert!(env.snapshot_tree().diff_paths(&before).iter().all(|path| path.starts_with("team")));
    env.run("validate team").assert_success();
}

#[test]
fn adoption_leaves_an_empty_plan_and_undo_restores_every_byte() {
    let env = create_manual_setup();
    let before = env.snapshot_tree();
    env.run("import team --adopt --yes --diff -v")
        .assert_success()
        .assert_not_contains(TOKEN)
        .assert_contains("`TRACKER_TOKEN`");
    env.run("plan --check").assert_success();
    env.run("status --check").assert_success();
    assert_eq!(env.snapshot_tree().find_files_containing(TOKEN), [""; 0]);
    assert!(!env.exists(".gemini/skills/tidy") && !env.exists(".codex/skills/plan"));
    assert!(env.exists(".agents/skills/plan/run.sh") && env.exists(".gemini/agents/fixer.md"));
    assert_eq!(
        env.snapshot_tree().find_files_containing("My own words."),
        ["CLAUDE.md", "team/instructions/claude.md"]
    );
    env.run("import again").assert_exit_code(0).assert_contains("1 component");

    env.run("undo --yes").assert_success();
    env.delete("team").delete("again").snapshot_tree().assert_equals(&before);
}

#[test]
fn removing_an_adopted_package_keeps_unmanaged_content() {
    let env = create_manual_setup();
    env.run("import team --adopt --yes").assert_success();
    env.run("remove --all --yes").assert_success();
    assert!(!env.exists(".claude/skills/tidy") && !env.exists(".claude/agents/scout.md"));
    assert!(env.exists("team/skills/tidy/SKILL.md"));
    assert_eq!(env.read(".codex/config.toml").trim_end(), "model = 'mine' # kept");
    assert_eq!(env.read_json(".claude/settings.json")["theme"], "dark");
    assert_eq!(env.read("CLAUDE.md"), "My own words.\n");
}

#[test]
fn content_that_a_package_cannot_represent_is_unchanged() {
    let env = create_manual_setup();
    env.write(".gemini/skills/tidy/SKILL.md", format_skill("tidy", "Differently."))
        .write(".opencode/agents/lead.md", "---\ndescription: d\nmode: primary\n---\nLead.\n")
        .write(".claude/commands/git/push.md", "Push.\n")
        .write(".claude/skills/deploy/SKILL.md", format_skill("deploy", ""))
        .write(".claude/skills/deploy/.env", format!("KEY={TOKEN}\n"))
        .write(
            ".gemini/settings.json",
            r#"{"mcpServers": {"slow": {"command": "x", "timeout": 9}}}"#,
        );
    let before = env.snapshot_tree();
    let output = env.run("import team --adopt --yes").assert_success().assert_not_contains(TOKEN);
    output
        .assert_contains("differs from the copy in")
        .assert_contains("`mode`")
        .assert_contains("`timeout`")
        .assert_contains("`.env`")
        .assert_contains("`git:push`");
    env.run("plan --check").assert_success();
    let changed_paths = env.snapshot_tree().diff_paths(&before);
    for prefix in [
        ".claude/skills/tidy",
        ".gemini/skills/tidy",
        ".opencode/agents/lead",
        ".claude/commands/git",
    ] {
        assert!(
            !changed_paths.iter().any(|path| path.starts_with(prefix)),
            "{prefix} in {changed_paths:?}"
        );
    }
    assert_eq!(env.read_json(".gemini/settings.json")["mcpServers"]["slow"]["timeout"], 9);
    assert_eq!(env.snapshot_tree().find_files_containing(TOKEN), [".claude/skills/deploy/.env"]);
}

#[test]
fn restrictions_and_options_are_imported() {
    let env = test_env!();
    let remote_server = json!({
        "type": "http",
        "url": "https://example.com/mcp",
        "timeout": 5000,
        "oauth": {"clientId": "id", "scopes": "read"},
        "headersHelper": "./headers",
    });
    let mut confidential_server = remote_server.clone();
    confidential_server["oauth"]["clientSecret"] = TOKEN.into();
    let servers = json!({"mcpServers": {"docs": remote_server, "crm": confidential_server}});
    let hook = json!({"type": "command", "command": "lint", "if": "Bash(git *)", "async": true});
    let hooks = json!({"hooks": {"PostToolUse": [{"hooks": [hook]}]}});
    env.write("providerctl.toml", "harnesses = ['claude-code', 'codex']\n")
        .write(".mcp.json", servers.to_string())
        .write(".claude/settings.json", hooks.to_string())
        .write(".claude/agents/planner.md", "---\ndescription: d\npermissionMode: plan\n---\nGo.\n")
        .write(
            ".codex/agents/reader.toml",
            "description = 'd'\ndeveloper_instructions = 'Go.'\nsandbox_mode = 'read-only'\n",
        )
        .write(
            ".codex/config.toml",
            "[mcp_servers.db]\ncommand = 'db'\nenabled = false\ntool_timeout_sec = 9\ndisabled_tools = ['drop']\n",
        );
    env.run("import team --adopt --yes").assert_success().assert_not_contains(TOKEN);
    env.run("plan --check").assert_success();

    let imported_servers = &env.read_json("team/.mcp.json")["mcpServers"];
    assert_eq!(imported_servers["docs"], remote_server);
    assert_eq!(imported_servers["crm"].get("oauth"), None);
    assert_eq!(
        imported_servers["db"],
        json!({"command": "db", "args": [], "timeout": 9000, "disabled": true, "excludeTools": ["drop"]})
    );
    assert_eq!(env.read_json("team/hooks/hooks.json"), hooks);
    assert!(env.read("team/agents/planner.md").contains("permissionMode: plan"));
    assert!(env.read("team/agents/reader.md").contains("Grep"));
    let manifest = env.read("providerctl.toml");
    assert!(manifest.contains(r#"exclude = ["agent:reader", "mcp:crm"]"#), "{manifest}");
    let codex_config = env.read(".codex/config.toml");
    assert!(codex_config.contains("enabled = false") && codex_config.contains("drop"));
}

#[test]
fn secrets_are_detected_in_args_env_urls_headers_and_settings() {
    let env = test_env!();
    let servers = json!({
        "db": {"command": "db", "args": ["--api-key", TOKEN, "postgres://me:canary-2@host/db", "--port", "80"]},
        "other": {"command": "x", "env": {"API_KEY": "canary-3", "GH": "ghp_canary4a1b2c3d4e5f6g7h8", "MAX_TOKENS": "99"}},
        "rival": {"command": "x", "env": {"API_KEY": "canary-5", "PASSWORD": "${PW:-canary-6}"}},
        "web": {"type": "http", "url": "https://example.com/?key=canary-7&v=2", "headers": {"Authorization": "Bearer canary-8"}},
    });
    env.write(
        "~/.claude.json",
        json!({"oauthAccount": "canary-9", "mcpServers": servers}).to_string(),
    );
    env.write(
        "~/.claude/settings.json",
        r#"{"permissions": {"allow": ["Bash(curl --token canary-10)"]}}"#,
    );
    env.run("import --global team -v").assert_success().assert_not_contains("canary");
    assert_eq!(
        env.snapshot_tree().find_files_containing("canary"),
        ["~/.claude.json", "~/.claude/settings.json"]
    );
    let servers = &env.read_json("team/.mcp.json")["mcpServers"];
    assert_eq!(
        servers["db"]["args"],
        json!([
            "--api-key",
            "${DB_API_KEY}",
            "postgres://me:${DB_PASSWORD}@host/db",
            "--port",
            "80"
        ])
    );
    assert_eq!(
        servers["other"]["env"],
        json!({"API_KEY": "${API_KEY}", "GH": "${GH}", "MAX_TOKENS": "99"})
    );
    assert_eq!(
        servers["rival"]["env"],
        json!({"API_KEY": "${RIVAL_API_KEY}", "PASSWORD": "${PW}"})
    );
    assert_eq!(servers["web"]["url"], "https://example.com/?key=${WEB_KEY}&v=2");
    assert_eq!(servers["web"]["headers"]["Authorization"], "Bearer ${WEB_TOKEN}");
}

#[test]
fn a_rejected_import_changes_nothing() {
    let env = create_manual_setup();
    env.write("full/file", "");
    let before = env.snapshot_tree();
    env.run("import full").assert_exit_code(1).assert_contains("not an empty directory");
    env.run("import .claude/skills/team")
        .assert_exit_code(1)
        .assert_contains("where a harness would load it");
    env.run("import team --adopt").assert_exit_code(1).assert_contains("--yes");
    env.snapshot_tree().assert_equals(&before);
}

#[test]
fn a_symlink_out_of_the_project_is_not_read() {
    let env = create_manual_setup();
    env.write("~/private.md", "private words")
        .symlink(".claude/commands/leak.md", env.get_path("~/private.md"));
    env.run("import team").assert_success().assert_contains("resolves outside");
    assert_eq!(env.snapshot_tree().find_files_containing("private words"), ["~/private.md"]);
}

#[test]
fn the_claude_directory_file_and_inline_opencode_entries_are_imported_or_reported() {
    let env = test_env!();
    let config = json!({
        "command": { "ship": { "template": "Ship $ARGUMENTS", "description": "Ships." } },
        "agent": {
            "scout": { "prompt": "Look.", "permission": { "bash": "deny" } },
            "build": { "model": "other" },
            "linked": { "prompt": "{file:./prompt.txt}" },
        },
    });
    env.write("providerctl.toml", "harnesses = ['claude-code', 'opencode']\n")
        .write("CLAUDE.md", "Root text.\n")
        .write(".claude/CLAUDE.md", "Nested text.\n")
        .write(".claude/skills/tidy/SKILL.md", format_skill("tidy", "Tidy."))
        .write("opencode.json", config.to_string());
    env.run("import team --adopt --yes")
        .assert_success()
        .assert_contains("agent `build` is not imported")
        .assert_contains("agent `linked` is not imported");
    assert_eq!(env.read("team/instructions/claude.md"), "Root text.\n");
    assert_eq!(env.read("team/instructions/claude-directory.md"), "Nested text.\n");
    assert!(env.read("team/commands/ship.md").contains("Ship $ARGUMENTS"));
    let agent = env.read("team/agents/scout.md");
    assert!(agent.contains("Look.") && agent.contains("disallowedTools"), "{agent}");
    assert_eq!(env.read_json("opencode.json"), config);
}

#[test]
fn a_skill_is_not_adopted_if_git_ignores_one_of_its_files_in_the_package() {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = ['claude-code', 'codex']\n")
        .write(".gitignore", "dist/\n")
        .write(".codex/skills/plan/SKILL.md", format_skill("plan", "Run dist/run.js."))
        .write(".codex/skills/plan/dist/run.js", "1")
        .write(".codex/skills/tidy/SKILL.md", format_skill("tidy", "Tidy."));
    env.run_git(".", "init -q");
    env.run_git(".", "add --force .codex");
    env.run("import team --adopt --yes")
        .assert_success()
        .assert_contains("skills/plan/dist/run.js");
    assert!(env.exists(".codex/skills/plan/SKILL.md") && env.exists(".agents/skills/tidy"));
}

#[test]
fn the_singular_directories_of_opencode_are_imported_and_kept() {
    let env = test_env!();
    let paths = ["agent/scout.md", "command/ship.md", "skill/tidy/SKILL.md"];
    env.write("providerctl.toml", "harnesses = ['opencode']\n")
        .write(".opencode/agent/scout.md", "---\ndescription: d\nmode: subagent\n---\nLook.\n")
        .write(".opencode/command/ship.md", "Ship.\n")
        .write(".opencode/commands/test.md", "Test.\n")
        .write(".opencode/skill/tidy/SKILL.md", format_skill("tidy", "Tidy."));
    env.run("import team --adopt --yes")
        .assert_success()
        .assert_contains("it is in `.opencode/command`, and only `.opencode/commands` is managed");
    for path in paths {
        assert!(env.exists(&format!(".opencode/{path}")), "{path}");
        let plural_path = path.replacen('/', "s/", 1);
        assert!(env.exists(&format!("team/{plural_path}")), "{path}");
        assert!(!env.exists(&format!(".opencode/{plural_path}")), "{path}");
    }
}
