//! Tests of command output: one JSON document each, and concise text that names the fix.

mod golden;

use protocol::Digest;
use providerctl_tests::{
    CommandOutput, TestEnv, faulty::FaultConfig, format_skill, formats, test_env,
};
use serde_json::json;

use crate::{docs, providers};

/// Commands that exec another program, use another protocol, or never exit.
const LONG_RUNNING_COMMANDS: [&str; 5] =
    ["daemon run", "events", "launch", "mcp run", "provider serve"];

/// Commands that need a keyring, which only the interop tests have.
const KEYRING_COMMANDS: [&str; 3] = ["secret list", "secret remove", "secret set"];

/// All other commands, in an order in which each succeeds.
const SUCCESSFUL_COMMANDS: &str = "
    init --harness claude-code,codex
    import ../imported
    validate ../team
    key generate mine
    key list
    key export mine
    trust add me $KEY
    trust list
    sign ../team --key mine
    verify ../team
    catalog search ../team
    add ../team --yes --diff
    search tea
    plan
    apply
    update
    outdated
    status
    list
    show team
    disable team --yes
    enable team --yes
    patch tea --yes
    why .claude/skills/tea
    mcp add tracker --yes -- tracker-mcp
    mcp list
    mcp logs tracker
    mcp remove tracker --yes
    mcp check
    doctor
    daemon start
    watch
    daemon status
    unwatch
    daemon stop
    daemon install
    daemon uninstall
    remove team --yes
    undo --yes
    eject --yes
    undo --yes
    status --recursive
    log
    recover
    gc --dry-run
    trust revoke me
    trust remove me
    provider check ../quill --grant whole-target
    provider sign ../faulty --key mine --grant whole-target
    provider add ../faulty --digest $DIGEST --grant whole-target
    provider grant faulty whole-target
    provider list
    provider info faulty
    provider call faulty remove --target ../bin --yes
    software install claude-code --artifact ../program --yes
    software remove claude-code --yes
    provider remove faulty
    automation render $ENTRY --set repositories=a/b
    migrate --yes
    completions bash
    schema";

/// Commands that parse but fail in an empty project.
const FAILING_COMMANDS: &str = "
    init --harness nothing
    import ../bin
    add ../missing
    search ab --mcp
    migrate
    remove team
    update
    plan
    apply ../missing
    status
    list
    show team
    why file
    undo
    catalog search ../missing
    mcp add tracker
    mcp remove tracker
    mcp check tracker
    mcp run tracker
    secret list
    secret remove TOKEN
    secret set TOKEN
    watch
    events
    key export mine
    sign . --key mine
    verify ../missing
    trust add me nonsense
    trust remove me
    trust revoke me
    provider add ../missing
    provider call faulty status --target .
    provider check ../missing
    provider grant faulty full
    provider info faulty
    provider remove faulty
    provider sign ../missing --key mine
    software install codex
    software remove codex
    software update codex
    launch codex
    automation render ../missing";

fn split_lines(script: &str) -> impl Iterator<Item = &str> {
    script.trim().lines().map(str::trim)
}

/// Creates the fixtures for [`SUCCESSFUL_COMMANDS`]. Also returns the values of `$DIGEST` and
/// `$ENTRY`.
fn setup_command_fixtures() -> (TestEnv, Digest, String) {
    let env = test_env!();
    env.write_skill("tea", "Boil water.");
    env.write(".claude/skills/own/SKILL.md", format_skill("own", "Mine."));
    env.write("skills-lock.json", r#"{"version": 2, "skills": {}}"#);
    env.write("../bin/systemctl", "#!/bin/sh\n").chmod("../bin/systemctl", 0o755);
    env.symlink("../quill", env!("CARGO_BIN_EXE_example-provider-under-test"));
    env.write("../program", "#!/bin/sh\n");
    let download = Some(("https://example.invalid/program".to_owned(), env.read("../program")));
    let digest = providers::install_faulty_provider(
        &env,
        &FaultConfig { download, ..FaultConfig::default() },
    );
    let entry =
        formats::write_automation(&env, "../catalog", &formats::edit_json(formats::BUNDLE, &[]));
    (env, digest, entry)
}

#[test]
fn every_command_that_succeeds_prints_one_document_whose_members_are_in_the_docs() {
    let (env, digest, entry) = setup_command_fixtures();
    let (page, mut key, mut undocumented_members) =
        (docs::read_page("docs/output.md"), String::new(), Vec::new());
    for line in split_lines(SUCCESSFUL_COMMANDS) {
        let args = line.replace("$KEY", &key).replace("$DIGEST", &digest.to_string());
        let args = args.replace("$ENTRY", &entry);
        if line.starts_with("patch") {
            env.write(".claude/skills/tea/SKILL.md", format_skill("tea", "Warm the pot."));
        }
        let document = env.run(&format!("--json -q {args}")).assert_success().parse_json();
        if line.starts_with("key export") {
            key = document["public_key"].as_str().unwrap().to_owned();
        }
        let exempt_prefixes = ["schema", "automation", "provider sign"];
        if !exempt_prefixes.iter().any(|command| line.starts_with(command)) {
            let members = document.as_object().unwrap().keys();
            let missing_members = members.filter(|member| !page.contains(&format!("`{member}`")));
            undocumented_members.extend(missing_members.map(|member| format!("{line}: {member}")));
        }
    }
    assert_eq!(undocumented_members, [""; 0]);
}

#[test]
fn every_command_that_fails_prints_one_document() {
    let env = test_env!();
    let assert_error = |output: CommandOutput| {
        let document = output.assert_not_contains("error:").parse_json();
        assert!(document["error"]["problems"][0]["message"].is_string(), "{document}");
    };
    for line in split_lines(FAILING_COMMANDS) {
        assert_error(env.run(&format!("{line} --json")).assert_exit_code(1));
    }
    assert_eq!(
        env.run("validate ../missing --json").assert_exit_code(1).parse_json()["valid"],
        false
    );
    assert_eq!(env.run("daemon status --json").assert_exit_code(1).parse_json()["running"], false);
    for (command, _) in docs::list_commands(&env) {
        // The faulty provider has no other version to update to.
        let mut exempt_commands =
            LONG_RUNNING_COMMANDS.iter().chain(&KEYRING_COMMANDS).chain(&["software update"]);
        let is_tested = split_lines(SUCCESSFUL_COMMANDS).any(|line| line.starts_with(&command));
        assert!(
            is_tested || exempt_commands.any(|name| *name == command),
            "`SUCCESSFUL_COMMANDS` lacks `{command}`"
        );
        assert_error(env.run(&format!("--json {command} --no-such-option")).assert_exit_code(2));
    }
}

#[test]
fn shared_losses_and_approved_tools_each_print_on_one_line() {
    let env = test_env!();
    let header =
        "---\ndescription: Ships.\nallowed-tools: Bash(git add:*), Bash(git push:*)\n---\n";
    env.write("../team/commands/ship.md", format!("{header}Ship it.\n"));
    env.run("add ../team --harness claude-code,gemini,opencode --allow shell.execute --yes")
        .assert_success()
        .assert_contains("may use `Bash(git add:*)`, `Bash(git push:*)` without asking")
        .assert_contains("command `ship` for gemini, opencode, each of which cannot approve");
}

#[test]
fn a_typo_in_the_manifest_gets_a_hint() {
    let env = test_env!();
    for (manifest, hint) in [
        ("harnesses = [\"claude\"]", "did you mean `claude-code`?"),
        ("harnesses = \"codex\"", "expected a list"),
        ("harnesses =\u{a0}[\"codex\"]", "the line has U+00A0"),
        ("# Ours\nharnesses = [“codex”]", "the line has U+201C"),
        ("[packages.a]\npath = 'a'\nallow = ['mcp.strat']", "did you mean `mcp.start`?"),
    ] {
        env.write("providerctl.toml", manifest)
            .run("plan")
            .assert_exit_code(1)
            .assert_contains(hint);
    }
}

#[test]
fn the_schema_has_no_null_and_lists_exactly_the_accepted_permissions() {
    let env = test_env!();
    let schema = env
        .run("schema")
        .assert_success()
        .assert_not_contains("null")
        .assert_contains("\"claude-code\"")
        .parse_json();
    env.write("providerctl.toml", "[packages.a]\npath = 'a'\nallow = ['all']");
    let stderr = env.run("plan").assert_exit_code(1).stderr;
    let expected = stderr.split_once("expected one of").unwrap().1.lines().next().unwrap();
    let accepted_values: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    assert_eq!(schema["definitions"]["Permission"]["enum"], json!(accepted_values));
}
