//! Tests of the example provider, from the perspective of its author and its users.

use std::fs;

use protocol::Digest;
use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};

const PROVIDER: &str = env!("CARGO_BIN_EXE_example-provider-under-test");

const MANIFEST: &str = r#"
harnesses = ["quill"]

[providers]
quill = "quill-provider"

[packages.team]
path = "../team"

[mcp.docs]
url = "https://docs.example.com/mcp"
"#;

fn register_provider() -> TestEnv {
    let env = test_env!();
    let digest = Digest::of(fs::read(PROVIDER).unwrap());
    CommandOutput::capture(
        env.build_command("provider add --digest").arg(digest.to_string()).arg(PROVIDER),
    )
    .assert_success();
    env.write("providerctl.toml", MANIFEST);
    env
}

#[test]
fn provider_passes_the_conformance_suite() {
    CommandOutput::capture(test_env!().build_command("provider check").arg(PROVIDER))
        .assert_success();
}

#[test]
fn provider_installs_and_removes_a_package() {
    let env = register_provider();
    env.write("QUILL.md", "Mine.\n").write("../team/instructions/style.md", "Be brief.\n");
    env.write_skill("tea", "Boil water.");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(".quill/skills/tea/SKILL.md"), format_skill("tea", "Boil water."));
    assert_eq!(
        env.read_json(".quill/mcp.json")["mcpServers"]["docs"]["url"],
        "https://docs.example.com/mcp"
    );
    assert!(
        env.read("QUILL.md").starts_with("Mine.\n") && env.read("QUILL.md").contains("Be brief.")
    );

    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".quill/skills"));
    assert_eq!(env.read("QUILL.md"), "Mine.\n");
}

#[test]
fn custom_validation_rejects_a_package() {
    let env = register_provider();
    env.write("../team/skills/tea/SKILL.md", format_skill("tea", &"Stir.\n".repeat(500)));
    env.assert_refused("apply --yes", "Quill loads no skill of over 500 lines");
}

#[test]
fn a_validation_warning_is_shown_and_the_file_is_installed() {
    let env = register_provider();
    env.write_skill("tea", "Boil water.");
    env.write("../team/skills/tea/run.sh", "true\n").chmod("../team/skills/tea/run.sh", 0o755);
    env.run("apply --yes").assert_success().assert_contains("run.sh`: Quill runs no scripts");
    assert!(env.exists(".quill/skills/tea/run.sh"));
}

#[test]
fn launch_execs_the_harness() {
    let env = test_env!();
    let launch_harness = || {
        let mut command = env.build_program_command(PROVIDER);
        command.args(["launch", "--json", "--target"]).arg(env.get_path("~"));
        CommandOutput::capture(command.arg("--prefix").arg(env.get_path("")).args([
            "--",
            "-c",
            "echo $QUILL_HOME; exit 7",
        ]))
    };
    assert_eq!(launch_harness().assert_success().parse_json()["reason"], "provider_unavailable");
    env.symlink("bin/quill", "/bin/sh");
    launch_harness().assert_exit_code(7).assert_contains(env.get_path("~").to_str().unwrap());
}

#[test]
fn a_layout_file_overrides_the_providers_layout() {
    let env = test_env!();
    let digest = Digest::of(fs::read(PROVIDER).unwrap());
    let original_layout = CommandOutput::capture(env.build_program_command(PROVIDER).arg("layout"))
        .assert_success()
        .stdout;
    let add_with_layout = |layout: &str| {
        env.write("../layout.json", layout);
        let command = format!("provider add --layout ../layout.json --digest {digest}");
        CommandOutput::capture(env.build_command(&command).arg(PROVIDER))
    };
    add_with_layout("{\"id\": ").assert_exit_code(1).assert_contains("layout.json:1:");
    add_with_layout(&env.run("provider serve codex layout").assert_success().stdout)
        .assert_exit_code(1)
        .assert_contains("is for `codex`");
    add_with_layout(&original_layout.replace(".quill/skills", ".quill/skills/team"))
        .assert_success();
    env.write("providerctl.toml", MANIFEST)
        .write("../team/tea/SKILL.md", format_skill("tea", "Boil."));
    env.run("apply --yes").assert_success();
    assert!(env.exists(".quill/skills/team/tea/SKILL.md"));
}
