//! Tests the components that the real harnesses load after a package is applied.

use providerctl_tests::{CommandOutput, MOCK_ADDRESS, TestEnv, Tree, format_skill, test_env};
use serde_json::json;

use crate::support::{Harness, get_sample_path};

const SECRET: &str = "canary-3f9a1c";

/// Server script that records its environment and arguments outside the home and the project.
const PROBE_SCRIPT: &str = r#"#!/bin/sh
printf '%s\n' "$PROBE_TOKEN" "$PLAIN" "$@" > "$(dirname "$0")/../probed"
exec mcp-server-everything
"#;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scope {
    Project,
    User,
}

/// Applies the package at `../package`, with `extra_toml` appended to the manifest.
fn apply_package(env: &TestEnv, scope: Scope, harnesses: &[Harness], extra_toml: &str) {
    write_manifest(env, scope, harnesses, extra_toml);
    env.run(if scope == Scope::User { "apply --global --yes" } else { "apply --yes" })
        .assert_success();
}

fn write_manifest(env: &TestEnv, scope: Scope, harnesses: &[Harness], extra_toml: &str) {
    let ids: Vec<_> = harnesses.iter().map(|harness| harness.id()).collect();
    let package = env.get_path("../package");
    let manifest =
        format!("harnesses = {ids:?}\n[packages.team]\npath = {package:?}\n{extra_toml}");
    let file = match scope {
        Scope::Project => "providerctl.toml",
        Scope::User => "~/.config/providerctl/providerctl.toml",
    };
    env.write(file, manifest).run_git("", "init");
}

/// Creates a package with every component kind. Also returns the manifest entry of a server.
fn setup_every_kind() -> (TestEnv, &'static str) {
    let env = test_env!();
    env.write("../package/skills/tidy/SKILL.md", format_skill("tidy", "Tidy up."))
        .write(
            "../package/agents/scout.md",
            "---\nname: scout\ndescription: 'Use when: lost'\n---\nLook.\n",
        )
        .write(
            "../package/commands/ship.md",
            "---\ndescription: Ships\n---\nSHIP-IT to $ARGUMENTS.\n",
        )
        .write("../package/instructions/style.md", "HOUSE-STYLE applies.\n")
        .write("../bin/probe", PROBE_SCRIPT)
        .chmod("../bin/probe", 0o755);
    (env, "[mcp.probe]\ncommand = 'probe'\nsecrets = ['PROBE_TOKEN']\n")
}

#[track_caller]
fn assert_listed_once(harness: Harness, names: &[String], name: &str) {
    let count = names.iter().filter(|listed| *listed == name).count();
    assert_eq!(count, 1, "{harness:?} lists `{name}` {count} times in {names:?}");
}

/// Asserts that one session, started with the `ship` command, loads every component kind.
fn assert_loads_every_kind(env: &TestEnv, harness: Harness, variables: &[(&str, String)]) {
    let builder = variables
        .iter()
        .fold(harness.prepare_session(env), |builder, (name, value)| builder.env(name, value));
    let session = builder.env("PROBE_TOKEN", SECRET).invoke_command("ship", "staging");
    assert_listed_once(harness, &session.list_skills(), "tidy");
    assert_listed_once(harness, &session.list_agents(), "scout");
    assert_listed_once(harness, &session.list_servers(), "probe");
    session.assert_sent("HOUSE-STYLE", 1);
    match session.list_commands() {
        Some(commands) => assert_listed_once(harness, &commands, "ship"),
        None => {
            assert!(
                !session.list_skills().contains(&"ship".into()),
                "{harness:?} lists `ship` twice"
            )
        }
    }
    match harness {
        Harness::Copilot => {}
        Harness::Codex => session.assert_sent("SHIP-IT to <arguments>.", 1),
        _ => session.assert_sent("SHIP-IT to staging.", 1),
    }
    assert_eq!(env.read("../probed").lines().next(), Some(SECRET), "in {harness:?}");
    env.delete("../probed");
}

fn assert_loads_together(scope: Scope) {
    let (env, server) = setup_every_kind();
    write_manifest(&env, scope, &Harness::INSPECTABLE, server);
    let args = if scope == Scope::User { "apply --global --yes" } else { "apply --yes" };
    CommandOutput::capture(env.build_command(args).env("PROBE_TOKEN", SECRET))
        .assert_success()
        .assert_not_contains(SECRET);
    assert_eq!(Tree::snapshot(env.root()).find_files_containing(SECRET), [""; 0]);
    for harness in Harness::INSPECTABLE {
        assert_loads_every_kind(&env, harness, &[]);
    }
    // The sessions above have rewritten the harnesses' files.
    env.run(&args.replace("apply", "status").replace("--yes", "--check")).assert_success();
}

fn assert_loads_as_only_harness(scope: Scope) {
    for harness in Harness::INSPECTABLE {
        let (env, server) = setup_every_kind();
        apply_package(&env, scope, &[harness], server);
        assert_loads_every_kind(&env, harness, &[]);
    }
}

#[test]
fn each_harness_loads_every_kind_once_together_in_a_project() {
    assert_loads_together(Scope::Project);
}

#[test]
fn each_harness_loads_every_kind_once_together_for_the_user() {
    assert_loads_together(Scope::User);
}

#[test]
fn each_harness_loads_every_kind_once_as_the_only_harness_in_a_project() {
    assert_loads_as_only_harness(Scope::Project);
}

#[test]
fn each_harness_loads_every_kind_once_as_the_only_harness_for_the_user() {
    assert_loads_as_only_harness(Scope::User);
}

#[test]
fn home_directory_overrides_are_respected() {
    let (env, server) = setup_every_kind();
    let names = [
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "OPENCODE_CONFIG_DIR",
        "COPILOT_HOME",
    ];
    let variables =
        names.map(|name| (name, env.get_path("../moved").join(name).display().to_string()));
    write_manifest(&env, Scope::User, &Harness::INSPECTABLE, server);
    CommandOutput::capture(env.build_command("apply --global --yes").envs(variables.clone()))
        .assert_success();
    assert!(!env.exists("~/.claude.json") && !env.exists("~/.gemini"));
    for harness in Harness::INSPECTABLE {
        assert_loads_every_kind(&env, harness, &variables);
    }
}

#[test]
fn a_remote_server_gets_its_token() {
    let (env, _) = setup_every_kind();
    let server = format!("[mcp.docs]\nurl = 'http://{MOCK_ADDRESS}/mcp'\nbearer = 'DOCS_TOKEN'\n");
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, &server);
    for harness in Harness::INSPECTABLE {
        let session = harness.prepare_session(&env).env("DOCS_TOKEN", SECRET).run();
        let is_handshake = |request: &&serde_json::Value| request["line"] == "POST /mcp HTTP/1.1";
        let request = session.requests.iter().find(is_handshake);
        let header = request.map(|request| &request["headers"]["authorization"]);
        assert_eq!(header, Some(&json!(format!("Bearer {SECRET}"))), "in {harness:?}");
    }
}

#[test]
fn opencode_passes_a_secret_with_a_quote_and_a_backslash() {
    const VALUE: &str = r#"a"b\c"#;
    let (env, server) = setup_every_kind();
    // Without a renamed reference the server starts directly, otherwise through `mcp run`.
    for (extra_toml, expected_plain) in [("", ""), ("env = { PLAIN = '${PROBE_TOKEN}' }", VALUE)] {
        apply_package(&env, Scope::Project, &[Harness::OpenCode], &format!("{server}{extra_toml}"));
        let session = Harness::OpenCode.prepare_session(&env).env("PROBE_TOKEN", VALUE).run();
        assert_listed_once(Harness::OpenCode, &session.list_servers(), "probe");
        assert_eq!(env.read("../probed"), format!("{VALUE}\n{expected_plain}\n"));
    }
}

#[test]
fn a_servers_plain_text_reaches_it_unexpanded() {
    const TEXT: &str = "$HOME ${HOME} {env:HOME} {file:missing}";
    let (env, server) = setup_every_kind();
    let escaped_text = TEXT.replace("${", "$${");
    let extra_tables =
        format!("{server}args = ['{escaped_text}']\nenv = {{ PLAIN = '{escaped_text}' }}\n");
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, &extra_tables);
    for harness in Harness::INSPECTABLE {
        let session = harness.prepare_session(&env).env("PROBE_TOKEN", SECRET).run();
        assert_listed_once(harness, &session.list_servers(), "probe");
        assert_eq!(env.read("../probed"), format!("{SECRET}\n{TEXT}\n{TEXT}\n"), "in {harness:?}");
        env.delete("../probed");
    }
}

#[test]
fn plain_text_in_prompts_is_not_evaluated() {
    const TEXT: &str = "INERT wow!`touch ran` !{touch ran} @{private.md} (@private.md) \
                        {file:private.md} {env:HOME} $HOME {{args}} costs \\$5.00 END";
    let env = test_env!();
    env.write("private.md", "PRIVATE-TEXT\n")
        .write("../package/commands/say.md", TEXT.replace("@{", "(@{"))
        .write("../package/skills/quote/SKILL.md", format_skill("quote", "QUOTED wow!`touch ran`"));
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, "");
    for harness in [Harness::Claude, Harness::Codex, Harness::Gemini, Harness::OpenCode] {
        let session = harness.prepare_session(&env).invoke_command("say", "ARGUMENT");
        let context = session.get_context();
        let line =
            context.lines().find(|line| line.contains("INERT") && line.contains("END")).unwrap();
        let normalized_line = line.replace([' ', '`', '\\'], "");
        let expected = TEXT.replace("@{", "(@{").replace([' ', '`', '\\'], "");
        assert!(normalized_line.contains(&expected), "{harness:?} sent {line}");
        session.assert_sent("PRIVATE-TEXT", 0);
    }
    let session = Harness::OpenCode.prepare_session(&env).invoke_command("quote", "it");
    session.assert_sent("QUOTED wow! `touch ran`", 1);
    assert!(!env.exists("ran"));
}

#[test]
fn an_import_that_was_plain_text_stays_plain_text() {
    let env = test_env!();
    let text = "---\napplyTo: '**'\n---\nNOTED (@private.md) \\@private.md `a @private.md b`\n\n```\n@private.md\n```\n";
    env.write("private.md", "PRIVATE-TEXT\n").write("../package/instructions/notes.md", text);
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, "");
    for harness in [Harness::Claude, Harness::Gemini, Harness::Copilot] {
        let session = harness.run_session(&env);
        session.assert_sent("NOTED", 1);
        session.assert_sent("PRIVATE-TEXT", 0);
    }
}

#[test]
fn substitutions_in_a_command_are_translated() {
    let env = test_env!();
    let text = "---\nallowed-tools: Bash(echo:*)\n---\nLIVE $1 then $0, !`echo from-shell` and @notes.md\n";
    env.write("notes.md", "ATTACHED-TEXT\n").write("../package/commands/go.md", text);
    let harnesses = [Harness::Claude, Harness::OpenCode];
    apply_package(&env, Scope::Project, &harnesses, "allow = ['shell.execute']\n");
    // OpenCode would run the command and attach the file without a permission check.
    let expectations = [("from-shell", 1), ("<the output of running `echo from-shell`>", 0)];
    for (harness, (shell_text, attachment_count)) in harnesses.into_iter().zip(expectations) {
        let session = harness.prepare_session(&env).invoke_command("go", "one two");
        session.assert_sent(&format!("LIVE two then one, {shell_text}"), 1);
        session.assert_sent("ATTACHED-TEXT", attachment_count);
    }
}

#[test]
fn opencode_agents_enforce_the_users_deny_rules() {
    let env = test_env!();
    let rules = json!({"permission": {"bash": {"*": "allow", "touch denied": "deny"}}});
    env.write("opencode.json", rules.to_string())
        .write("../package/agents/listed.md", "---\ndescription: d\ntools: Bash\n---\nWork.\n")
        .write(
            "../package/agents/native.md",
            "---\ndescription: d\npermission: {bash: allow, edit: deny}\n---\nWork.\n",
        );
    apply_package(&env, Scope::Project, &[Harness::OpenCode], "");
    for (agent, file) in [("listed", "allowed"), ("listed", "denied"), ("native", "denied")] {
        let params = json!({"command": format!("touch {file}"), "description": "x"}).to_string();
        let args = ["debug", "agent", agent, "--tool", "bash", "--params", &params];
        Harness::OpenCode.prepare_session(&env).run_subcommand(&args);
    }
    assert!(env.exists("allowed") && !env.exists("denied"));
}

#[test]
fn an_agents_tools_stay_restricted() {
    let env = test_env!();
    let format_agent =
        |name, tools| format!("---\nname: {name}\ndescription: d\n{tools}\n---\nWork.\n");
    env.write(
        "../package/agents/reader.md",
        format_agent("reader", "tools: Read, Grep, Task, mcp__my_docs, mcp__wiki"),
    )
    .write("../package/agents/idle.md", format_agent("idle", "tools: []"))
    .write("../package/agents/calm.md", format_agent("calm", "disallowedTools: Bash"));
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, "");
    for (name, can_read) in [("reader", true), ("idle", false), ("calm", true)] {
        for (harness, read_tool, shell_tool) in
            [(Harness::Claude, "Read", "Bash"), (Harness::Copilot, "view", "bash")]
        {
            let tools = harness.prepare_session(&env).run_as_agent(name).list_tools();
            let has_tool = |tool: &str| tools.iter().any(|offered| offered == tool);
            assert_eq!(
                (has_tool(read_tool), has_tool(shell_tool)),
                (can_read, false),
                "{harness:?} gave {name} {tools:?}"
            );
        }
        let config = Harness::OpenCode
            .prepare_session(&env)
            .run_subcommand(&["debug", "agent", name])
            .assert_success()
            .parse_json();
        assert_eq!(
            [&config["tools"]["read"], &config["tools"]["bash"]],
            [can_read, false],
            "{name}"
        );
    }
    let agents = Harness::Gemini.run_session(&env).list_agents();
    ["reader", "idle", "calm"]
        .iter()
        .for_each(|name| assert_listed_once(Harness::Gemini, &agents, name));
    assert!(!env.exists(".codex/agents"));
}

#[test]
fn a_servers_tools_stay_filtered() {
    let env = test_env!();
    let server = json!({"all": {"command": "mcp-server-everything", "tools": ["echo"]}});
    env.write("../package/.mcp.json", server.to_string());
    let harnesses = [Harness::OpenCode, Harness::Copilot];
    apply_package(&env, Scope::Project, &harnesses, "allow = ['mcp.start']\n");
    for (harness, echo_tool) in harnesses.into_iter().zip(["all_echo", "all-echo"]) {
        let mut tools = harness.run_session(&env).list_tools();
        tools.retain(|tool| tool.starts_with("all"));
        assert_eq!(tools, [echo_tool]);
    }
}

#[test]
fn the_sample_plugins_agents_load_in_opencode_and_gemini() {
    let env = test_env!();
    let mut manifest = "harnesses = ['claude-code', 'gemini', 'opencode']\n".to_owned();
    let tree = Tree::snapshot(&get_sample_path("packages"));
    let files = tree.0.keys().filter(|path| path.contains("/agents/") && path.ends_with(".md"));
    let mut names = Vec::new();
    // Several plugins share an agent name, so each file becomes a package with a unique name.
    for (index, file) in files.enumerate() {
        let path = get_sample_path("packages").join(file);
        let (stem, name) = (path.file_stem().unwrap(), format!("sample-{index}"));
        manifest +=
            &format!("[packages.{name}]\npath = {path:?}\nrename = {{ {stem:?} = '{name}' }}\n");
        names.push(name);
    }
    assert!(names.len() > 10, "{names:?}");
    env.write("providerctl.toml", manifest).run_git("", "init");
    env.run("apply --yes").assert_success();
    for harness in [Harness::Claude, Harness::Gemini, Harness::OpenCode] {
        let agents = harness.run_session(&env).list_agents();
        names.iter().for_each(|name| assert_listed_once(harness, &agents, name));
    }
}

#[test]
fn a_plugins_hook_finds_its_root_after_the_project_moved() {
    let env = test_env!();
    let hook = json!({"type": "command", "command": r#""${CLAUDE_PLUGIN_ROOT}/start.sh" '$HOME'"#});
    env.write("../package/.claude-plugin/plugin.json", r#"{"name": "team"}"#)
        .write(
            "../package/hooks/hooks.json",
            json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string(),
        )
        .write(
            "../package/start.sh",
            "#!/bin/sh\necho \"$CLAUDE_PLUGIN_ROOT $1\" >> \"$HOME/../started\"\n",
        )
        .chmod("../package/start.sh", 0o755);
    let assert_runs = |harness: Harness, project: &str| {
        // Claude Code loads a project's plugin only if the project is trusted.
        let trust =
            json!({env.get_path(project).to_str().unwrap(): {"hasTrustDialogAccepted": true}});
        env.write("~/.claude.json", json!({"projects": trust}).to_string());
        harness.prepare_session(&env).project(project).run();
        let parent = if harness == Harness::Claude { ".claude/skills" } else { ".agents/packages" };
        let root = env.get_path(project).join(parent).join("team");
        assert!(env.exists("../started"), "the hook did not run in {harness:?}");
        assert_eq!(env.read("../started"), format!("{} $HOME\n", root.display()), "in {harness:?}");
        env.delete("../started");
    };
    apply_package(&env, Scope::Project, &[Harness::Copilot], "allow = ['shell.execute']\n");
    assert_runs(Harness::Copilot, "");
    apply_package(&env, Scope::Project, &Harness::INSPECTABLE, "allow = ['shell.execute']\n");
    assert_runs(Harness::Claude, "");
    std::fs::rename(env.get_path(""), env.get_path("../moved away")).unwrap();
    for harness in [Harness::Claude, Harness::Gemini, Harness::Copilot] {
        assert_runs(harness, "../moved away");
    }
}

/// Asserts that each of `readers` loads the user's text and the package's text exactly once.
fn assert_both_visible(env: &TestEnv, scope: Scope, readers: &[Harness]) {
    env.write("../package/instructions/style.md", "HOUSE-STYLE applies.\n");
    apply_package(env, scope, &Harness::INSPECTABLE, "");
    for &harness in readers {
        let session = harness.run_session(env);
        session.assert_sent("MY-OWN-WORDS", 1);
        session.assert_sent("HOUSE-STYLE", 1);
    }
}

#[test]
fn a_user_written_agents_file_stays_visible() {
    let env = test_env!();
    env.write("AGENTS.md", "MY-OWN-WORDS\n");
    assert_both_visible(&env, Scope::Project, &[Harness::Claude, Harness::Codex, Harness::Copilot]);
}

#[test]
fn a_user_written_claude_file_stays_visible() {
    let env = test_env!();
    env.write("CLAUDE.md", "MY-OWN-WORDS\n");
    assert_both_visible(
        &env,
        Scope::Project,
        &[Harness::Claude, Harness::OpenCode, Harness::Copilot],
    );
}

#[test]
fn the_users_claude_file_stays_visible() {
    let env = test_env!();
    env.write("~/.claude/CLAUDE.md", "MY-OWN-WORDS\n");
    assert_both_visible(&env, Scope::User, &[Harness::Claude, Harness::OpenCode]);
}

#[test]
fn linked_instruction_files_are_read_once() {
    let env = test_env!();
    env.write("AGENTS.md", "MY-OWN-WORDS\n")
        .symlink("CLAUDE.md", "AGENTS.md")
        .symlink("GEMINI.md", "AGENTS.md");
    assert_both_visible(
        &env,
        Scope::Project,
        &[Harness::Claude, Harness::Gemini, Harness::Copilot],
    );
}
