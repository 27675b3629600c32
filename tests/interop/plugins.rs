//! Compares Claude Code after an install with Claude Code under `--plugin-dir`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use harness::Scope;
use providerctl_tests::{
    TestEnv, ToolCall,
    claude_plugin::{ALLOW, write_plugin},
    test_env,
};
use serde_json::{Value, json};

use crate::support::{Harness, Session, get_sample_path};

/// The components that one session offered and ran.
#[derive(Debug, PartialEq)]
struct Behavior {
    skills: BTreeSet<String>,
    commands: BTreeSet<String>,
    tools: BTreeSet<String>,
    servers: BTreeSet<String>,
    /// The lines that list skills, agents and workflows to the model.
    listings: BTreeSet<String>,
    /// The labels of the hooks that ran, sorted.
    hooks: Vec<String>,
}

impl Behavior {
    fn observe(env: &TestEnv, session: &Session) -> Self {
        let fired_hooks = fs::read_to_string(env.get_path("~/fired")).unwrap_or_default();
        let mut hooks: Vec<_> = fired_hooks.lines().map(str::to_owned).collect();
        hooks.sort();
        let is_listing = |line: &&str| {
            let name = line.strip_prefix("- ").and_then(|rest| rest.split_once(": "));
            name.is_some_and(|(name, _)| !name.contains(' '))
        };
        // Claude Code shortens descriptions in load order, so only names are compared.
        let to_name = |line: &str| line.split(": ").next().unwrap().to_owned();
        let init = session.output.stdout.lines().find(|line| line.contains(r#""subtype":"init""#));
        let init: Value = serde_json::from_str(init.unwrap()).unwrap();
        let servers = init["mcp_servers"].as_array().unwrap().iter();
        let servers = servers.filter(|server| server["status"] != "disabled");
        Self {
            skills: session.list_skills().into_iter().collect(),
            commands: session.list_commands().unwrap().into_iter().collect(),
            tools: session.list_tools().into_iter().collect(),
            servers: servers.map(|server| server["name"].to_string()).collect(),
            listings: session.get_context().lines().filter(is_listing).map(to_name).collect(),
            hooks,
        }
    }
}

fn trust_project(env: &TestEnv) {
    let project = env.get_path("").components().collect::<PathBuf>().display().to_string();
    let config = json!({"projects": {project: {"hasTrustDialogAccepted": true}}});
    env.write("~/.claude.json", config.to_string());
}

fn install_plugins(
    env: &TestEnv,
    scope: Scope,
    harnesses: &str,
    plugins: &[PathBuf],
    package_keys: &str,
) {
    let mut manifest = format!("harnesses = [{harnesses}]\n");
    for (index, path) in plugins.iter().enumerate() {
        manifest +=
            &format!("[packages.p{index}]\npath = {:?}\n{package_keys}\n", path.to_str().unwrap());
    }
    let (path, args) = match scope {
        Scope::Project => ("providerctl.toml", "apply --yes"),
        Scope::User => ("~/.config/providerctl/providerctl.toml", "apply --global --yes"),
    };
    env.write(path, manifest).run(args).assert_success();
}

/// Calls `run_session` under `--plugin-dir` and after an install in each scope, and asserts equal
/// behavior.
fn compare_with_plugin_dir(
    prepare_plugins: impl Fn(&TestEnv) -> Vec<PathBuf>,
    package_keys: &str,
    run_session: impl Fn(&TestEnv, &[&str]) -> Session,
) -> Behavior {
    let observe_scope = |scope: Option<Scope>| {
        let env = test_env!();
        trust_project(&env);
        let plugins = prepare_plugins(&env);
        let mut options = Vec::new();
        match scope {
            Some(scope) => {
                install_plugins(&env, scope, "'claude-code', 'codex'", &plugins, package_keys)
            }
            None => options
                .extend(plugins.iter().flat_map(|path| ["--plugin-dir", path.to_str().unwrap()])),
        }
        Behavior::observe(&env, &run_session(&env, &options))
    };
    let expected = observe_scope(None);
    for scope in [Scope::Project, Scope::User] {
        assert_eq!(observe_scope(Some(scope)), expected, "{scope:?}");
    }
    expected
}

fn prepare_kit(env: &TestEnv) -> Vec<PathBuf> {
    write_plugin(env);
    vec![env.get_path("../kit")]
}

fn call_skill(name: &str) -> ToolCall {
    ToolCall::new("Skill", json!({"skill": name}))
}

/// Asserts that the path after `ROOT=` in `context` is the absolute path of an existing file.
fn assert_root_resolves(context: &str) {
    let path = Path::new(context.split_once("ROOT=").unwrap().1.lines().next().unwrap());
    assert!(path.is_absolute() && path.is_file(), "{}", path.display());
}

#[test]
fn a_plugin_with_every_feature_behaves_as_under_plugin_dir() {
    let behavior = compare_with_plugin_dir(prepare_kit, ALLOW, |env, options| {
        let echo = "mcp__plugin_kit_db__echo";
        let calls = [
            ToolCall::run_shell("kit-tool"),
            call_skill("kit:alpha"),
            call_skill("kit:beta"),
            ToolCall::new(echo, json!({"message": "hi"})),
            call_skill("kit:audit"),
        ];
        let settings = json!({"outputStyle": "kit:terse", "permissions": {"allow": [echo]}});
        let settings = format!("--settings={settings}");
        let builder = Harness::Claude.prepare_session(env).env("ENABLE_TOOL_SEARCH", "false");
        let session = builder.call_tools_with(&[options, &[&settings]].concat(), "hello", &calls);
        let context = session.get_context();
        for expected in ["TOOL-42", "Be calm. Use kit:beta", "Echo: hi", "STYLE-TERSE"] {
            assert!(context.contains(expected), "no `{expected}` in {options:?}");
        }
        assert_root_resolves(&context);
        let count_tools = |request: &Value| request["body"]["tools"].as_array().map(Vec::len);
        let has_restricted_fork =
            session.requests.iter().any(|request| count_tools(request) == Some(2));
        assert!(has_restricted_fork, "the forked skill lacks its agent in {options:?}");
        session
    });
    assert_eq!(behavior.hooks, ["async", "if", "mcp"]);
    assert!(behavior.tools.contains("LSP"), "{behavior:?}");
    assert!(behavior.listings.contains("- kit:auditor"), "{behavior:?}");
    for command in ["kit:help", "kit:git:push", "kit:sweep"] {
        assert!(behavior.commands.contains(command), "{behavior:?}");
    }
}

#[test]
fn sample_plugins_behave_as_under_plugin_dir() {
    let groups = [
        "claude-plugins-official/plugins",
        "claude-plugins-official/external_plugins",
        "wshobson-agents/plugins",
    ];
    // Plugins whose components have equal names collide as separate packages.
    let mut batches: Vec<(BTreeSet<String>, Vec<PathBuf>)> = Vec::new();
    let entries =
        groups.map(|group| fs::read_dir(get_sample_path(&format!("packages/{group}"))).unwrap());
    for path in entries.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let names = list_agent_names(&path);
        match batches.iter_mut().find(|(used_names, _)| used_names.is_disjoint(&names)) {
            Some((used_names, paths)) => {
                used_names.extend(names);
                paths.push(path);
            }
            None => batches.push((names, vec![path])),
        }
    }
    assert!(!batches.is_empty());
    let allow = "allow = ['shell.execute', 'mcp.start', 'credentials.read', 'network.access']";
    for (_, paths) in batches {
        let behavior = compare_with_plugin_dir(
            |_| paths.clone(),
            allow,
            |env, options| {
                let builder = Harness::Claude.prepare_session(env).env("MCP_TIMEOUT", "1000");
                builder.call_tools_with(options, "hello", &[])
            },
        );
        assert!(behavior.commands.iter().any(|name| name.contains(':')), "{behavior:?}");
    }
}

fn list_agent_names(plugin: &Path) -> BTreeSet<String> {
    let files = fs::read_dir(plugin.join("agents")).into_iter().flatten();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let find_name =
        |text: String| text.lines().find(|line| line.starts_with("name:")).map(Into::into);
    texts.filter_map(find_name).collect()
}

#[test]
fn components_and_instructions_load_in_a_subdirectory() {
    let env = test_env!();
    trust_project(&env);
    let plugins = prepare_kit(&env);
    env.write("../kit/instructions/rule.md", "CANARY-RULE\n")
        .write("CLAUDE.md", "CANARY-MINE\n")
        .write("src/main.rs", "")
        .run_git("", "init");
    install_plugins(&env, Scope::Project, "'claude-code', 'codex'", &plugins, ALLOW);
    let calls = [call_skill("alpha"), call_skill("beta")];
    let session = Harness::Claude.prepare_session(&env).project("src").call_tools(&calls);
    assert!(session.get_context().contains("Be calm. Use beta, then /kit-help"));
    assert_root_resolves(&session.get_context());
    assert!(session.list_agents().contains(&"auditor".to_owned()));
    assert!(session.list_commands().unwrap().contains(&"git-push".to_owned()));
    assert_eq!(session.list_servers(), ["plugin_kit_db"]);
    for context in [session.get_context(), Harness::Claude.run_session(&env).get_context()] {
        let counts = ["CANARY-RULE", "CANARY-MINE"].map(|text| context.matches(text).count());
        assert_eq!(counts, [1, 1]);
    }
}

#[test]
fn an_untrusted_project_gets_each_component_and_hook_once() {
    let env = test_env!();
    let plugins = prepare_kit(&env);
    install_plugins(&env, Scope::Project, "'claude-code', 'copilot'", &plugins, ALLOW);
    let echo = "mcp__plugin_kit_db__echo";
    // The copy of the asynchronous hook starts late, and Claude Code ends it with the session.
    env.write(
        "../bin/wait-for-hook",
        "#!/bin/sh\nuntil grep -qs async ~/fired; do sleep 0.1; done\n",
    )
    .chmod("../bin/wait-for-hook", 0o755);
    let calls = [
        call_skill("alpha"),
        ToolCall::new(echo, json!({"message": "hi"})),
        ToolCall::run_shell("wait-for-hook"),
    ];
    let settings = format!("--settings={}", json!({"permissions": {"allow": [echo]}}));
    let builder = Harness::Claude.prepare_session(&env).env("ENABLE_TOOL_SEARCH", "false");
    let session = builder.call_tools_with(&[&settings], "hello", &calls);
    for expected in ["Be calm. Use beta", "Echo: hi"] {
        assert!(session.get_context().contains(expected), "no `{expected}`");
    }
    let behavior = Behavior::observe(&env, &session);
    assert_eq!(behavior.hooks, ["async", "mcp"]);
    assert_eq!(behavior.tools.iter().filter(|tool| tool.ends_with("__echo")).count(), 1);
    for (name, is_listed) in [("alpha", true), ("auditor", true), ("kit:alpha", false)] {
        assert_eq!(behavior.listings.contains(&format!("- {name}")), is_listed, "{behavior:?}");
    }
}

#[test]
fn a_projects_plugin_takes_its_options_and_fires_hooks_once_without_modules() {
    let env = test_env!();
    trust_project(&env);
    let plugins = prepare_kit(&env);
    install_plugins(&env, Scope::Project, "'claude-code'", &plugins, ALLOW);
    let options = json!({"kit@skills-dir": {"options": {"tone": "TONE-LOUD"}}});
    let settings =
        json!({"pluginConfigs": options, "permissions": {"allow": ["mcp__plugin_kit_db"]}});
    env.write("~/.claude/settings.json", settings.to_string())
        .write("~/.claude/skills/beta/SKILL.md", "---\ndescription: CANARY-OWN\n---\nMine.\n");
    let prepare_session =
        || Harness::Claude.prepare_session(&env).env("ENABLE_TOOL_SEARCH", "false");
    let session =
        prepare_session().call_tools(&[ToolCall::new("mcp__plugin_kit_db__get-env", json!({}))]);
    assert!(session.get_context().contains("TONE-LOUD"));
    assert!(session.get_context().contains("- beta: CANARY-OWN"), "the personal skill is hidden");

    // Only a remote flag disables modules without disabling hooks, so the test removes the module.
    let path = ".claude/skills/providerctl-plugins/hooks/hooks.json";
    env.write(path, json!({"hooks": env.read_json(path)["hooks"]}).to_string()).delete("~/fired");
    let behavior =
        Behavior::observe(&env, &prepare_session().call_tools(&[ToolCall::run_shell("kit-tool")]));
    assert!(behavior.listings.contains("- alpha"), "the module is loaded: {behavior:?}");
    assert_eq!(behavior.hooks, ["async", "if"]);
}

#[test]
fn harnesses_that_read_claude_codes_directories_get_each_component_once() {
    let env = test_env!();
    let plugins = prepare_kit(&env);
    env.write("../kit/instructions/rule.md", "CANARY-RULE\n").write("CLAUDE.md", "Mine.\n");
    install_plugins(&env, Scope::Project, "'claude-code', 'copilot', 'opencode'", &plugins, ALLOW);
    for harness in [Harness::Copilot, Harness::OpenCode] {
        let session = harness.run_session(&env);
        let names = [session.list_skills(), session.list_agents(), session.list_servers()].concat();
        for expected in ["alpha", "beta", "auditor", "db"] {
            let count = names.iter().filter(|name| name.ends_with(expected)).count();
            assert_eq!(count, 1, "`{expected}` in {harness:?}: {names:?}");
        }
        assert_eq!(session.get_context().matches("CANARY-RULE").count(), 1, "{harness:?}");
    }
}
