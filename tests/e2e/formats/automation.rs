//! Tests of the automation entry format and `automation render`.

use std::fs;

use providerctl_tests::{
    CommandOutput,
    formats::{BUNDLE, EVENT, edit_json, write_automation},
    test_env,
};
use serde_json::{Value, json};

use super::create_project;

#[test]
fn an_automation_installs_as_a_skill_servers_and_a_command() {
    let env = create_project("'claude-code'");
    let entry = write_automation(&env, "../repo", &edit_json(BUNDLE, &[]));
    env.run(&format!("validate {entry}"))
        .assert_success()
        .assert_contains("`pager` offers no MCP server")
        .assert_contains("`bundle` is not supported");
    env.run("add ../repo --only sweep --yes --allow mcp.start,credentials.read").assert_success();
    assert!(env.exists(".claude/skills/sweeper/run.py"));
    assert_eq!(
        env.read_json(".mcp.json")["mcpServers"]["forge"]["env"]["FORGE_TOKEN"],
        "${FORGE_TOKEN}"
    );
    let command = env.read(".claude/commands/sweep-setup.md");
    assert!(
        command.contains("Sweep [Repositories] at a slow pace.") && command.contains("$ARGUMENTS"),
        "{command}"
    );
}

#[test]
fn a_bundle_renders_to_a_request_and_the_same_tarball_every_time() {
    let env = test_env!();
    let entry = write_automation(&env, "repo", &edit_json(BUNDLE, &[]));
    let render_args =
        format!("automation render {entry} --set repositories=a/b,c/d --set keep=😀😀 --out");
    let config = json!({
        "where": ["a/b", "c/d"],
        "title": "Branch sweep of a/b, c/d",
        "{{form.keep}}": [{ "keep": "😀😀" }, 3, true, null],
    });
    let expected = json!({
        "name": "Branch sweep - 2 repositories",
        "trigger": { "type": "cron", "schedule": "0 3 * * mon-fri", "timezone": "UTC" },
        "tarball_path": "uploaded",
        "entrypoint": "python3 run.py",
        "setup_script_path": "bin/prepare.sh",
        "timeout": 90,
        "template": { "id": "sweep", "version": "2.0.0", "config": config },
    });
    assert_eq!(
        env.run(&format!("{render_args} one --tarball-path uploaded"))
            .assert_success()
            .parse_json(),
        expected
    );
    env.write("repo/skills/sweeper/run.py", "print('swept')\n")
        .chmod("repo/skills/sweeper/run.py", 0o700);
    env.run(&format!("{render_args} two")).assert_success();
    assert_eq!(
        fs::read(env.get_path("one/sweep.tar.gz")).unwrap(),
        fs::read(env.get_path("two/sweep.tar.gz")).unwrap()
    );

    let run_tar = |args: &str| {
        CommandOutput::capture(
            env.build_program_command("tar").env("TZ", "UTC").args(args.split(' ')),
        )
        .assert_success()
        .stdout
    };
    let listing = run_tar("-tvzf one/sweep.tar.gz");
    let rows: Vec<_> =
        listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).collect();
    let names: Vec<_> = rows.iter().map(|row| (row[0], row[row.len() - 1])).collect();
    assert_eq!(
        names,
        [("-rwxr-xr-x", "bin/prepare.sh"), ("-rw-r--r--", "run.py"), ("-rw-r--r--", "config.json")]
    );
    assert!(rows.iter().all(|row| row[1] == "0/0" && row[3] == "1970-01-01"), "{rows:?}");
    assert_eq!(run_tar("-xzOf one/sweep.tar.gz config.json"), format!("{config:#}\n"));
}

#[test]
fn an_event_renders_its_filter_without_scanning_values_again() {
    let env = test_env!();
    let entry = write_automation(&env, "repo", &edit_json(EVENT, &[]));
    let render_entry = |args: &str| env.run(&format!("automation render {entry} {args}"));
    let expected = json!({
        "name": "Greeter - a/b",
        "prompt": "Answer {{form.ref}} in a/b.",
        "repos": [{ "url": "a/b", "provider": "bitbucket" }],
        "trigger": { "type": "event", "source": "bitbucket", "on": "note.created", "filter": "has(body, '{{form.ref}}') && repo == 'a/b'" },
    });
    assert_eq!(
        render_entry("--set repository=a/b --set word={{form.ref}}").assert_success().parse_json(),
        expected
    );
    render_entry("--set repository=a'||'b")
        .assert_exit_code(1)
        .assert_contains("the field `repository` must have no quotes");
}

#[test]
fn every_invalid_field_value_is_reported_and_nothing_is_written() {
    let env = test_env!();
    let entry = write_automation(&env, "repo", &edit_json(BUNDLE, &[]));
    let mut command = env.build_command(&format!(
        "automation render {entry} --out out --set pace=odd --set keep=😀😀a --set kept=1"
    ));
    let output = CommandOutput::capture(command.arg("--set=schedule=0 24 * * *"))
        .assert_exit_code(1)
        .assert_contains("no field `kept`")
        .assert_contains("cron hour from 0 to 23");
    output
        .assert_contains("`repositories` must have a value")
        .assert_contains("`keep` must have at most 4")
        .assert_contains("`pace` must be one of `slow`, `fast`");
    assert!(!env.exists("out"));
    env.run(&format!("automation render {entry} --set keep")).assert_exit_code(2);
}

#[test]
fn each_rule_of_an_automation_is_reported() {
    let env = test_env!();
    let build_field =
        |kind: &str| json!({ "type": kind, "label": "l", "help": "h", "required": false });
    let long_pointer = format!("/setup/bundle/files/{}", "n".repeat(101));
    for (base, pointer, value, message) in [
        (BUNDLE, "/id", json!("other"), "differs from its directory's name"),
        (
            BUNDLE,
            "/requires/integrations/ghost",
            json!({ "message": "m" }),
            "`integrations/catalog/ghost.json` does not exist",
        ),
        (
            BUNDLE,
            "/setup/bundle/files/run.py",
            json!("skills/ghost.py"),
            "`skills/ghost.py` does not exist",
        ),
        (BUNDLE, "/setup/form/args/schedule", build_field("text"), "`schedule` is not unique"),
        (BUNDLE, "/setup/form/args/keep", build_field("select"), "has no `options`"),
        (BUNDLE, "/setup/message", json!("{{form.ghost}}"), "`form.ghost` names no field"),
        (
            BUNDLE,
            "/setup/bundle/config/where",
            json!(["{{automation.setup}}"]),
            "`automation.setup` names no text",
        ),
        (BUNDLE, "/setup/form/triggers", Value::Null, "needs a trigger"),
        (
            BUNDLE,
            "/requires/features",
            json!(["customTarball", "presetPrompt"]),
            "cannot require the feature",
        ),
        (BUNDLE, "/requires/features", Value::Null, "every bundle, and nothing else"),
        (EVENT, "/requires/features", json!(["customTarball"]), "every bundle, and nothing else"),
        (
            BUNDLE,
            "/setup/bundle/entrypoint",
            json!("python3 main.py"),
            "`entrypoint` names no packed file",
        ),
        (
            BUNDLE,
            "/setup/bundle/setupScript",
            json!("setup.sh"),
            "`setupScript` names no packed file",
        ),
        (
            BUNDLE,
            "/setup/bundle/files/config.json",
            json!("skills/sweeper/run.py"),
            "`config.json` cannot be packed",
        ),
        (BUNDLE, &long_pointer, json!("skills/sweeper/run.py"), "over 100 bytes"),
        (
            EVENT,
            "/setup/prompt",
            json!("{{automation.id}}".repeat(1001)),
            "limited to 1000 placeholders",
        ),
        (EVENT, "/setup/form/args/repository", build_field("text"), "needs a `repo-picker`"),
    ] {
        let entry = write_automation(&env, "repo", &edit_json(base, &[(pointer, value)]));
        env.run(&format!("validate {entry}")).assert_exit_code(1).assert_contains(message);
    }
}

/// Returns [`EVENT`] with a second trigger, and with actions in place of its prompt.
fn build_selectable_entry() -> Value {
    let build_field =
        |kind: &str| json!({ "type": kind, "label": "l", "help": "h", "required": false });
    let build_action = |args: Value| json!({ "label": "l", "help": "h", "features": ["presetPrompt"], "args": args });
    let mut timeout = build_field("number");
    (timeout["default"], timeout["constraints"]) = (json!(60), json!({ "max": 90 }));
    let edits = [
        ("/setup/prompt", Value::Null),
        ("/setup/filter", json!("contains({{form.repository}}, repo)")),
        ("/setup/form/triggers/cron", json!({ "schedule": build_field("cron") })),
        ("/setup/form/args/repository/multiple", json!(true)),
        ("/setup/form/args/timeout", timeout),
        ("/setup/actions", json!({})),
        (
            "/setup/actions/plugin",
            build_action(json!({ "plugins": build_field("plugin-sources") })),
        ),
        ("/setup/actions/plugin/prompt", json!("Run.")),
        ("/setup/actions/plugin/plugins", json!("{{form.plugins}}")),
        (
            "/setup/actions/upload",
            build_action(json!({ "tarball": build_field("tarball-upload") })),
        ),
        ("/setup/actions/upload/tarballPath", json!("{{form.tarball}}")),
        ("/setup/actions/upload/entrypoint", json!("sh run.sh")),
    ];
    edit_json(EVENT, &edits)
}

#[test]
fn the_action_and_trigger_follow_from_options_or_fields() {
    let env = test_env!();
    let entry = write_automation(&env, "repo", &build_selectable_entry());
    let render_entry =
        |args: &str| env.run(&format!("automation render {entry} --set repository=a/b,c/d {args}"));
    let preflight =
        render_entry("--set plugins=github:a/p --preflight").assert_success().parse_json();
    assert_eq!(preflight["endpoint"], "/v1/preset/plugin");
    assert_eq!(preflight["draft"]["plugins"], json!([{ "source": "github:a/p" }]));
    assert_eq!(preflight["draft"]["trigger"]["filter"], "contains(['a/b', 'c/d'], repo)");
    let expected = json!({
        "name": "Greeter - 2 repositories",
        "tarball_path": "uploaded",
        "entrypoint": "sh run.sh",
        "timeout": 60,
        "trigger": { "type": "cron" },
    });
    let upload_request =
        render_entry("--trigger cron --set tarball=uploaded").assert_success().parse_json();
    assert_eq!(upload_request, expected);
    for (args, message) in [
        ("--action prompt", "`--action upload --trigger cron`"),
        ("--set timeout=91", "`timeout` must be at most 90"),
        ("--set timeout=soon", "`timeout` must be a number"),
        ("--set plugins=[{", "`plugins` must be a plugin's source"),
    ] {
        render_entry(args).assert_exit_code(1).assert_contains(message);
    }
}

#[test]
fn an_unknown_key_or_icon_fails_only_strict_validation() {
    let env = create_project("'claude-code'");
    let edits = [("/icon", json!("rocket")), ("/setup/form/triggers/manual", json!({ "a": 1 }))];
    let entry = write_automation(&env, "../repo", &edit_json(EVENT, &edits));
    env.run(&format!("validate {entry}")).assert_success().assert_contains("value `rocket`");
    env.run(&format!("validate --strict {entry}")).assert_exit_code(1);
    env.run(&format!("add {entry} --yes")).assert_success().assert_contains("unknown key `manual`");
    assert!(env.exists(".claude/commands/sweep.md"));
}
