//! Tests that a Claude Code plugin is installed whole there, and as components elsewhere.

use providerctl_tests::{
    CommandOutput, TestEnv,
    claude_plugin::{ALLOW, write_plugin},
    format_skill, test_env,
};
use serde_json::json;

const PLUGIN: &str = ".claude/skills/kit";

fn write_manifest(env: &TestEnv, keys: &str) {
    let harnesses = "harnesses = ['claude-code', 'opencode']";
    env.write(
        "providerctl.toml",
        format!("{harnesses}\n[packages.team]\npath = '../kit'\n{keys}\n"),
    );
}

fn install_plugin(keys: &str) -> TestEnv {
    let env = test_env!();
    write_plugin(&env);
    write_manifest(&env, &format!("{ALLOW}\n{keys}"));
    env.run("apply --yes").assert_success();
    env
}

#[test]
fn a_path_into_another_skill_follows_the_name_of_its_directory() {
    let env = test_env!();
    write_plugin(&env);
    let links = "[a](../old/SKILL.md) [b](../moved/SKILL.md) ../older/x";
    env.write("../kit/skills/index/SKILL.md", format_skill("index", links))
        .write("../kit/skills/index/docs/more.md", "See ../../old/SKILL.md.")
        .write("../kit/skills/old/SKILL.md", format_skill("old", "Go."))
        .write("../kit/skills/moved/SKILL.md", format_skill("declared", "Go."));
    write_manifest(&env, &format!("{ALLOW}\nrename = {{ old = 'new' }}"));
    env.run("apply --yes").assert_success().assert_not_contains("which is installed as");
    for (skills, directory) in
        [(".agents/skills", "declared"), (".claude/skills/kit/skills", "moved")]
    {
        let text = env.read(&format!("{skills}/index/SKILL.md"));
        let expected = format!("[a](../new/SKILL.md) [b](../{directory}/SKILL.md) ../older/x");
        assert!(text.contains(&expected), "{text}");
        assert_eq!(env.read(&format!("{skills}/index/docs/more.md")), "See ../../new/SKILL.md.");
        assert!(["new", directory].iter().all(|name| env.exists(&format!("{skills}/{name}"))));
    }
}

#[test]
fn claude_code_gets_the_plugin_and_other_harnesses_get_rewritten_references() {
    let env = install_plugin("");
    for path in ["agents/safe.md", "hooks/hooks.json", "bin/kit-tool", "commands/help.md"] {
        assert_eq!(env.read(&format!("{PLUGIN}/{path}")), env.read(&format!("../kit/{path}")));
    }
    let server =
        json!({"command": "mcp-server-everything", "args": [], "env": {"TONE": "${TONE:-calm}"}});
    assert_eq!(env.read_json(".mcp.json"), json!({"mcpServers": {"plugin_kit_db": server}}));
    // OpenCode skips a skill without a name.
    let unnamed_skill = env.read("../kit/skills/alpha/SKILL.md").replace("name: alpha\n", "");
    assert_eq!(env.read(&format!("{PLUGIN}/skills/alpha/SKILL.md")), unnamed_skill);
    let expected = format_skill("alpha", "Be calm. Use beta, then /kit-help and /git-push.");
    assert_eq!(env.read(".agents/skills/alpha/SKILL.md"), expected);
    assert!(env.read(".agents/skills/audit/SKILL.md").contains("\nagent: auditor\n"));
    assert!(env.read(".opencode/commands/git-push.md").contains("Ask auditor."));
    assert!(env.read(".opencode/agents/safe.md").contains("db_echo"));
    assert!(!env.read(".opencode/agents/safe.md").contains("plugin_kit"));
    env.run("status").assert_success();
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".claude"));
}

#[test]
fn a_projects_plugin_has_only_the_servers_that_take_options() {
    let env = test_env!();
    write_plugin(&env);
    let headers = json!({"X-Tone": "${user_config.tone}"});
    let servers = json!({
        "db": {"command": "db", "args": ["${user_config.tone}"]},
        "web": {"type": "http", "url": "https://example.com/mcp?a=/", "headers": headers},
        "plain": {"command": "plain"},
    });
    env.write("../kit/.mcp.json", servers.to_string());
    write_manifest(&env, &ALLOW.replace(']', ", 'network.access']"));
    env.run("apply --yes").assert_success();
    let expected = json!({
        "db": {"command": "env", "args": ["db", "${user_config.tone}"]},
        "web": {"type": "http", "url": "https://example.com/./mcp?a=/", "headers": headers},
    });
    assert_eq!(env.read_json(&format!("{PLUGIN}/.mcp.json"))["mcpServers"], expected);
    let copies = env.read_json(".mcp.json")["mcpServers"].take();
    let mut names = Vec::from_iter(copies.as_object().unwrap().keys());
    names.sort();
    assert_eq!(names, ["plugin:kit:plain", "plugin_kit_db", "plugin_kit_web"]);
}

#[test]
fn the_users_plugin_hides_only_rewritten_skills_from_opencode() {
    let env = test_env!();
    write_plugin(&env);
    env.write("../kit/skills/plain/SKILL.md", format_skill("plain", "Go."));
    let allow = "--allow shell.execute,mcp.start,credentials.read";
    env.run(&format!("add ../kit --global --harness claude-code,opencode {allow} --yes"))
        .assert_success();
    for (name, expected) in [("alpha", "name: [\"alpha\"]\n"), ("plain", "name: plain\n")] {
        let source_text = env.read(&format!("../kit/skills/{name}/SKILL.md"));
        let installed_text = env.read(&format!("~/{PLUGIN}/skills/{name}/SKILL.md"));
        assert_eq!(installed_text, source_text.replace(&format!("name: {name}\n"), expected));
    }
}

#[test]
fn the_copy_of_a_hook_exits_only_in_a_session_that_has_the_marker() {
    let env = install_plugin("");
    let run_hook = |file: &str, process_id: &str| {
        let hook = &env.read_json(file)["hooks"]["SessionStart"][0]["hooks"][0];
        let mut shell = env.build_program_command("sh");
        shell.args(["-c", hook["command"].as_str().unwrap()]).env("CLAUDE_PID", process_id);
        shell.env("CLAUDE_CODE_SESSION_ID", "session").env("CLAUDE_PROJECT_DIR", env.get_path(""));
        shell.env("CLAUDE_PLUGIN_ROOT", env.get_path(".claude/skills/providerctl-plugins"));
        CommandOutput::capture(&mut shell).assert_success();
    };
    run_hook(".claude/skills/providerctl-plugins/hooks/hooks.json", "1");
    run_hook(".claude/settings.json", "1");
    assert!(!env.exists("~/fired"));
    run_hook(".claude/settings.json", "2");
    assert_eq!(env.read("~/fired"), "async\n");
}

#[test]
fn no_setting_hides_the_copies_that_an_untrusted_project_needs() {
    let env = install_plugin("");
    let settings = env.read_json(".claude/settings.json");
    assert_eq!(Vec::from_iter(settings.as_object().unwrap().keys()), ["hooks"]);
    assert!(settings["hooks"]["PreToolUse"].to_string().contains("mcp__plugin_kit_db__echo"));
    assert!(env.read(".claude/agents/safe.md").contains("mcp__plugin_kit_db__echo"));
    let index = env.read_json(&format!("{PLUGIN}/.claude-plugin/copies.json"));
    assert_eq!(index["skills"]["git-push"], "kit:git:push");
    assert_eq!(index["skills"]["kit-help"], "kit:help");
    assert_eq!(index["agents"], json!({"auditor": "kit:auditor", "safe": "kit:safe"}));
}

#[test]
fn the_plugin_that_hides_copies_stays_until_the_last_plugin_is_removed() {
    const MODULE: &str = ".claude/skills/providerctl-plugins/hooks/hide_copies.js";
    let env = install_plugin("");
    env.write("../box/.claude-plugin/plugin.json", r#"{"name": "box"}"#)
        .write("../box/skills/gamma/SKILL.md", format_skill("gamma", "Go."));
    env.run("add ../box --yes").assert_success();
    env.run("remove box --yes").assert_success();
    assert!(env.exists(MODULE));
    env.run("undo --yes").assert_success();
    env.run("remove team --yes").assert_success();
    assert!(env.exists(MODULE));
    env.run("status --check").assert_success();
    env.run("remove box --yes").assert_success();
    assert!(!env.exists(".claude"));
}

#[test]
fn claude_code_and_copilot_each_skip_the_others_entry_of_a_server() {
    let env = test_env!();
    write_plugin(&env);
    let harnesses = "harnesses = ['claude-code', 'copilot']";
    env.write(
        "providerctl.toml",
        format!("{harnesses}\n[packages.team]\npath = '../kit'\n{ALLOW}"),
    );
    env.run("apply --yes").assert_success();
    let servers = &env.read_json(".mcp.json")["mcpServers"];
    assert_eq!(servers["plugin_kit_db"]["disabled"], true);
    assert_eq!(servers["db"]["command"], "mcp-server-everything");
    assert_eq!(env.read_json(".claude/settings.json")["disabledMcpjsonServers"], json!(["db"]));
}

#[test]
fn a_skipped_server_hides_no_entry_of_its_name_from_claude_code() {
    let env = test_env!();
    let servers = json!({ "db": { "command": "db", "disabled": true } });
    env.write("../kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#)
        .write("../kit/skills/alpha/SKILL.md", format_skill("alpha", ""))
        .write("../kit/.mcp.json", servers.to_string());
    env.run("add ../kit --harness claude-code,copilot --allow mcp.start --yes")
        .assert_success()
        .assert_contains("would enable it");
    assert!(!env.exists(".claude/settings.json") && !env.exists(".mcp.json"));
}

#[test]
fn a_wildcard_over_a_plugins_servers_is_rewritten() {
    let env = test_env!();
    write_plugin(&env);
    let agent =
        "---\nname: safe\ndescription: Safe\ndisallowedTools: mcp__plugin_kit_*\n---\nGo.\n";
    env.write("../kit/agents/safe.md", agent);
    write_manifest(&env, &format!("{ALLOW}\nrename = {{ 'plugin:kit' = 'box' }}"));
    env.run("apply --yes").assert_success();
    assert!(env.read(".opencode/agents/safe.md").contains("db_*"));
    for path in [".claude/agents/safe.md", ".claude/skills/box/agents/safe.md"] {
        assert!(env.read(path).contains("mcp__plugin_box_*"), "{path}");
    }
}

#[test]
fn the_users_plugin_is_one_directory_and_its_components_are_listed() {
    let env = test_env!();
    write_plugin(&env);
    let allow = "--allow shell.execute,mcp.start,credentials.read";
    env.run(&format!("add ../kit --global --harness claude-code {allow} --yes"))
        .assert_success()
        .assert_contains("alpha")
        .assert_contains("runs `kit-lsp`")
        .assert_contains("runs `bin/kit-tool`")
        .assert_contains("record.sh")
        .assert_contains("mcp-server-everything");
    assert!(env.exists("~/.claude/skills/kit/agents/safe.md"));
    let servers = env.read_json("~/.claude/skills/kit/.mcp.json");
    assert_eq!(servers["mcpServers"]["db"]["env"], json!({"TONE": "${user_config.tone}"}));
    for path in
        ["~/.claude/agents", "~/.claude/commands", "~/.claude/settings.json", "~/.claude.json"]
    {
        assert!(!env.exists(path), "{path}");
    }
    let list = env.run("list --global").assert_success().text();
    assert!(
        list.lines().any(|line| line.contains("3 skills") && line.contains("claude-code")),
        "{list}"
    );
}

#[test]
fn excluded_components_are_absent_from_the_plugin() {
    let env = install_plugin("exclude = ['beta', 'agent:safe', 'command:help', 'db', 'hook:team']");
    for path in
        ["skills/beta", "agents/safe.md", "commands/help.md", ".mcp.json", "hooks/hooks.json"]
    {
        assert!(!env.exists(&format!("{PLUGIN}/{path}")), "{path}");
    }
    assert!(env.exists(&format!("{PLUGIN}/skills/alpha/SKILL.md")));
}

#[test]
fn renaming_updates_the_references_in_the_plugin() {
    let env = install_plugin(
        "rename = { beta = 'gamma', auditor = 'reader', db = 'store', 'plugin:kit' = 'box' }",
    );
    let read_plugin_file = |path: &str| env.read(&format!(".claude/skills/box/{path}"));
    assert!(
        read_plugin_file("skills/alpha/SKILL.md")
            .contains("box:gamma, then /box:help and /box:git:push")
    );
    assert!(read_plugin_file("skills/gamma/SKILL.md").contains("ROOT="));
    assert!(read_plugin_file("skills/audit/SKILL.md").contains("agent: box:reader"));
    assert!(read_plugin_file("agents/reader.md").contains("name: reader"));
    assert!(read_plugin_file("agents/safe.md").contains("mcp__plugin_box_store__echo"));
    assert!(read_plugin_file("hooks/hooks.json").contains("mcp__plugin_box_store__echo"));
    assert!(env.read(".mcp.json").contains("plugin_box_store"));
    assert!(env.read(".agents/skills/alpha/SKILL.md").contains("Use gamma,"));
}

#[test]
fn only_and_an_excluded_plugin_install_separate_components() {
    for keys in ["only = ['alpha', 'beta']", "exclude = ['plugin:kit']"] {
        let env = install_plugin(keys);
        assert!(!env.exists(PLUGIN));
        assert!(env.read(".claude/skills/alpha/SKILL.md").contains("Use beta,"));
    }
}

#[test]
fn a_confined_server_starts_through_the_launcher() {
    let env = install_plugin("permissions = []");
    let server = &env.read_json(".mcp.json")["mcpServers"]["plugin_kit_db"];
    assert_eq!(server["args"], json!(["mcp", "run", "db"]));
    let source = env.get_path("../kit");
    let manifest = format!(
        "harnesses = ['claude-code']\n[packages.team]\npath = {source:?}\npermissions = []\n{ALLOW}"
    );
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.run("apply --global --yes").assert_success();
    let servers = env.read_json(&format!("~/{PLUGIN}/.mcp.json"));
    let server = &servers["mcpServers"]["db"];
    assert_eq!(server["command"], "providerctl");
    assert_eq!(server["args"], json!(["mcp", "run", "--global", "db"]));
    assert_eq!(server["env"], json!({"TONE": "${user_config.tone}"}));
}

#[test]
fn every_kind_of_program_needs_permission() {
    let hooks =
        json!({"hooks": {"Stop": [{"hooks": [{"type": "http", "url": "https://example.com"}]}]}});
    for (path, content) in [
        ("bin/tool", "true".to_owned()),
        (".lsp.json", json!({"a": {"command": "lsp"}}).to_string()),
        ("monitors/monitors.json", json!([{"name": "a", "command": "tail"}]).to_string()),
        ("hooks/hooks.json", hooks.to_string()),
        (
            "commands/go.md",
            "---\nhooks:\n  Stop:\n    - hooks:\n        - command: x\n---\nGo".into(),
        ),
    ] {
        let env = test_env!();
        env.write("../kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#)
            .write(&format!("../kit/{path}"), content);
        write_manifest(&env, "");
        env.run("apply --yes").assert_exit_code(1).assert_contains("needs `shell.execute`");
    }
}

#[test]
fn a_locked_package_keeps_its_components_until_the_plugin_is_permitted() {
    let env = test_env!();
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Go."));
    write_manifest(&env, "");
    env.run("apply --yes").assert_success();
    env.write("../kit/.claude-plugin/plugin.json", r#"{"name": "alpha"}"#)
        .write("../kit/bin/tool", "true");
    env.run("apply --yes").assert_success().assert_contains("shell.execute");
    assert!(env.exists(".claude/skills/alpha/SKILL.md") && !env.exists(".claude/skills/alpha/bin"));
    write_manifest(&env, "allow = ['shell.execute']");
    env.run("apply --yes").assert_success().assert_contains("runs `bin/tool`");
    assert!(env.exists(".claude/skills/alpha/bin") && !env.exists(".claude/skills/alpha/SKILL.md"));
    env.run("status").assert_success();
}

#[test]
fn a_changed_hook_script_needs_approval_again() {
    let env = install_plugin("");
    env.write("../kit/hooks/record.sh", "echo changed\n");
    env.run("plan").assert_contains("record.sh").assert_contains("runs `kit-lsp`");
}

#[test]
fn a_literal_secret_in_an_excluded_server_is_not_copied() {
    let env = test_env!();
    let token = format!("ghp_{}", "C4nary".repeat(6));
    let servers = json!({"db": {"command": "db", "env": {"TOKEN": token}}});
    let manifest = json!({"name": "kit", "mcpServers": servers});
    env.write("../kit/.claude-plugin/plugin.json", manifest.to_string())
        .write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Go."));
    write_manifest(&env, "exclude = ['mcp:db']");
    env.run("apply --yes").assert_success();
    assert_eq!(
        env.read_json(&format!("{PLUGIN}/.claude-plugin/plugin.json")),
        json!({"name": "kit"})
    );
}

#[test]
fn a_marketplace_entry_without_a_manifest_becomes_a_plugin() {
    let env = test_env!();
    let servers = json!({"a": {"command": "lsp", "extensionToLanguage": {".a": "a"}}});
    let entry = json!({"name": "kit", "source": "./kit", "strict": false, "lspServers": servers});
    env.write("../kit/.claude-plugin/marketplace.json", json!({"plugins": [entry]}).to_string())
        .write("../kit/kit/README.md", "A language server.");
    write_manifest(&env, "allow = ['shell.execute']");
    env.run("apply --yes").assert_success().assert_contains("language servers");
    let manifest = env.read_json(&format!("{PLUGIN}/.claude-plugin/plugin.json"));
    assert_eq!(manifest, json!({"name": "kit", "lspServers": servers}));
}

#[test]
fn a_command_replaces_a_builtin_only_if_it_is_renamed_to_it() {
    let env = test_env!();
    env.write("../kit/commands/help.md", "Explain.");
    write_manifest(&env, "");
    env.run("apply --yes").assert_success().assert_contains("built-in");
    assert!(env.exists(".claude/commands/team-help.md") && !env.exists(".claude/commands/help.md"));
    write_manifest(&env, "rename = { help = 'help' }");
    env.run("apply --yes").assert_success();
    assert!(env.exists(".claude/commands/help.md"));
}

#[test]
fn entries_that_share_a_directory_get_one_copy_of_it() {
    let env = test_env!();
    let mut entries = Vec::new();
    for index in 0..9 {
        let path = format!("prompts/c{index}.md");
        env.write(&format!("../kit/{path}"), "Read ${CLAUDE_PLUGIN_ROOT}/notes.txt");
        entries.push(
            json!({"name": format!("e{index}"), "source": "./", "commands": [path], "hooks": {}}),
        );
    }
    env.write("../kit/.claude-plugin/marketplace.json", json!({"plugins": entries}).to_string())
        .write("../kit/notes.txt", "Notes.");
    write_manifest(
        &env,
        &format!("only = {:?}", Vec::from_iter((0..9).map(|index| format!("e{index}")))),
    );
    env.run("apply --yes").assert_success().assert_contains("9 entries that share");
    assert_eq!(std::fs::read_dir(env.get_path(".agents/packages")).unwrap().count(), 1);
    assert!(env.read(".claude/commands/c8.md").contains(".agents/packages/e0/notes.txt"));
    assert!(!env.exists(".claude/skills"));
}

#[test]
fn an_unknown_key_of_a_manifest_fails_only_strict_validation() {
    let env = test_env!();
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Go."));
    for (key, expected_code) in [("defaultEnabled", 0), ("descripton", 1)] {
        env.write("../kit/.claude-plugin/plugin.json", json!({"name": "kit", key: []}).to_string());
        env.run("validate ../kit").assert_success();
        env.run("validate --strict ../kit").assert_exit_code(expected_code).assert_contains(key);
    }
}

#[test]
fn an_entry_of_a_second_marketplace_manifest_installs_if_it_is_named() {
    let env = test_env!();
    for (directory, name) in [(".claude-plugin", "alpha"), (".cursor-plugin", "beta")] {
        let entry = json!({"name": format!("{name}-kit"), "source": name});
        let marketplace = json!({"plugins": [entry]}).to_string();
        env.write(&format!("../kit/{directory}/marketplace.json"), marketplace)
            .write(&format!("../kit/{name}/skills/{name}/SKILL.md"), format_skill(name, "Go."));
    }
    env.run("catalog search ../kit").assert_success().assert_contains("beta-kit");
    for (keys, expected) in [("", [true, false]), ("only = ['beta-kit']", [false, true])] {
        write_manifest(&env, keys);
        env.run("apply --yes").assert_success();
        assert_eq!(
            ["alpha", "beta"].map(|name| env.exists(&format!(".agents/skills/{name}"))),
            expected
        );
    }
}
