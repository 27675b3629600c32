//! Tests of the plugin manifest v1 format.

use providerctl_tests::{
    TestEnv,
    formats::{MANIFEST, edit_json},
    test_env,
};
use serde_json::{Value, json};

use super::create_project;

const ALLOW_MANIFEST: &str = "--allow workspace.read,git.read,mcp.start,credentials.read";

fn write_manifest(env: &TestEnv, edits: &[(&str, Value)]) {
    env.write("../desk/plugin.json", format!("{:#}", edit_json(MANIFEST, edits)));
}

#[test]
fn a_manifest_installs_every_section() {
    let env = create_project("'claude-code'");
    write_manifest(&env, &[]);
    env.run("validate ../desk")
        .assert_success()
        .assert_contains("valid plugin manifest v1, 1 skill, 2 agents")
        .assert_contains("`teleport` grants nothing");
    env.run("add ../desk --yes --allow mcp.start")
        .assert_exit_code(1)
        .assert_contains("workspace.read");
    env.run(&format!("add ../desk --yes {ALLOW_MANIFEST}")).assert_success();

    let skill = env.read(".claude/skills/write-notes/SKILL.md");
    assert!(
        skill.contains("name: write-notes\n")
            && skill.ends_with("# Write notes\n\nList what changed.\n"),
        "{skill}"
    );
    assert!(!skill.contains("allowed-tools"), "{skill}");
    assert!(env.read(".claude/commands/ship.md").contains("Prepare the release."));
    assert!(!env.snapshot_tree().find_files_containing("Tag a release only from main.").is_empty());
    let auditor = env.read(".claude/agents/auditor.md");
    assert!(auditor.contains("Grep") && !auditor.contains("Bash"), "{auditor}");
    assert!(
        env.read(".claude/agents/poet.md").contains("tools: []"),
        "empty `permissions` must grant no tools"
    );
    let server = &env.read_json(".mcp.json")["mcpServers"]["registry"];
    assert_eq!(
        server["args"],
        json!(["mcp", "run", "registry"]),
        "a declared server runs confined"
    );
}

#[test]
fn show_renders_a_package_in_full() {
    let env = create_project("'claude-code'");
    write_manifest(&env, &[("/ui/0/elements/0/text", json!("Tuesdays\u{1b}[2J"))]);
    env.run(&format!("add ../desk --yes {ALLOW_MANIFEST}")).assert_success();
    let mut output = env.run("show desk").assert_success().assert_not_contains("\u{1b}");
    for text in
        ["2.1.0+nightly", "Acme", "unsigned", "git.read", "registry-mcp --stdio", "REGISTRY_TOKEN"]
    {
        output = output.assert_contains(text);
    }
    output
        .assert_contains("Release status")
        .assert_contains("Channel: nightly")
        .assert_contains("[Frozen]")
        .assert_contains("Start: /ship");
    assert_eq!(
        env.run("show desk --json").assert_success().parse_json()["panels"][0]["title"],
        "Release status"
    );
    env.run("show dsk").assert_exit_code(1).assert_contains("did you mean `desk`?");
}

#[test]
fn manifest_text_is_escaped_in_a_skill() {
    let env = create_project("'claude-code'");
    write_manifest(
        &env,
        &[(
            "/skills/0/instructions",
            json!("Say !`id`, $ARGUMENTS and @./secret.txt\n```!\nid\n```"),
        )],
    );
    env.run(&format!("add ../desk --yes {ALLOW_MANIFEST}")).assert_success();
    let skill = env.read(".claude/skills/write-notes/SKILL.md");
    assert!(
        skill.ends_with("Say ! `id`, \\$ARGUMENTS and \\@./secret.txt\n``` !\nid\n```\n"),
        "{skill}"
    );
}

#[test]
fn each_rule_of_a_manifest_is_reported() {
    let env = test_env!();
    for (pointer, value, message) in [
        ("/agents/1/id", json!("Auditor-"), "the id `Auditor-` is not unique"),
        (
            "/mcp/0/environment/1/name",
            json!("REGISTRY_TOKEN"),
            "the variable `REGISTRY_TOKEN` is not unique",
        ),
        ("/permissions", json!(["workspace.read"]), "`registry` asks for `mcp.start`"),
        ("/contributions", json!(["tools"]), "`contributions` does not list `skills`"),
        ("/ui/0/elements/3/commandId", json!("sail"), "`commandId` refers to `sail`"),
        ("/ui/0/elements/4/agentId", json!("Ship"), "`agentId` refers to `Ship`"),
        (
            "/agents/0/permissions",
            json!([]),
            "`auditor` uses the tool `browse` without its permission `workspace.read`",
        ),
        ("/tools/0/target", json!("browse"), "targets another alias"),
    ] {
        write_manifest(&env, &[(pointer, value)]);
        env.run("validate ../desk").assert_exit_code(1).assert_contains(message);
    }
    write_manifest(
        &env,
        &[("/mcp", Value::Null), ("/skills/0/description", json!("d".repeat(1500)))],
    );
    let output = env
        .run("validate ../desk")
        .assert_success()
        .assert_contains("`git.read` is unused")
        .assert_contains("no such section");
    output.assert_contains("truncated the description");
    env.run("validate --strict ../desk").assert_exit_code(1);
}

#[test]
fn validate_reports_every_problem_with_its_position() {
    let env = test_env!();
    let text = "\u{feff}{\r\n \"id\": \"a b\",\r\n \"name\": 7,\r\n \"version\": \"1\",\r\n \"commands\": [\r\n  {\"id\": \"x\"}]}";
    env.write("any-name.json", text);
    let output = env
        .run("validate any-name.json")
        .assert_exit_code(1)
        .assert_contains("any-name.json:2:2: `id` must be letters");
    output
        .assert_contains("any-name.json:3:2: `name` must be a string")
        .assert_contains("any-name.json:6:3: an item of `commands` must have `prompt`");
    let report = env.run("validate any-name.json --json").assert_exit_code(1).parse_json();
    assert_eq!(report["packages"][0]["problems"].as_array().unwrap().len(), 4);

    env.write("twice/plugin.json", r#"{"id": "a", "name": "a", "version": "1", "id": "b"}"#);
    env.run("validate twice").assert_exit_code(1).assert_contains("the key `id` occurs twice");
    env.run("validate absent").assert_exit_code(1).assert_contains("absent");
}

#[test]
fn an_unknown_key_fails_only_strict_validation() {
    let env = test_env!();
    write_manifest(&env, &[("/$schema", json!("x"))]);
    env.run("validate ../desk").assert_success().assert_contains("unknown key `$schema`");
    env.run("validate --strict ../desk").assert_exit_code(1);
}
