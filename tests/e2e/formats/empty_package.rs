//! Tests that `add` fails, and changes nothing, if the package would install nothing.

use providerctl_tests::test_env;

const MANIFEST: &str = "harnesses = [\"claude-code\"]\n";

#[test]
fn add_fails_without_a_selected_component() {
    let env = test_env!();
    env.write("providerctl.toml", MANIFEST);
    env.write("../team/agents/helper.yaml", "name: helper\n");
    env.run("add ../team --yes")
        .assert_exit_code(1)
        .assert_contains("package `team` would install nothing")
        .assert_contains("agents/");

    env.write_skill("pdf", "Read.");
    env.run("add ../team --exclude pdf --yes").assert_exit_code(1).assert_contains("--exclude");
    assert_eq!(env.read("providerctl.toml"), MANIFEST);
}

#[test]
fn add_fails_if_every_harness_skips_every_component() {
    let env = test_env!();
    env.write("../team/settings.json", r#"{"model": "opus"}"#);
    env.run("add ../team --harness codex --yes")
        .assert_exit_code(1)
        .assert_contains("setting `team` is skipped for codex");
    assert!(!env.exists("providerctl.toml"));
}
