//! Tests the provider registry and the commands for provider authors.

use protocol::Digest;
use providerctl_tests::{TestEnv, faulty::FaultConfig, test_env};

use super::{SKILL_PATH, create_project, install_faulty_provider, register_provider};

#[test]
fn a_provider_does_not_run_until_its_digest_is_verified() {
    let env = test_env!();
    env.write("../script", "#!/bin/sh\necho it ran >&2\nexit 1\n");
    let digest = Digest::of(env.read("../script"));

    env.run("provider add ../script")
        .assert_exit_code(1)
        .assert_contains(&digest.to_string())
        .assert_not_contains("it ran");
    let wrong_digest_args = format!("provider add ../script --digest {}", Digest::of("other"));
    env.run(&wrong_digest_args)
        .assert_exit_code(1)
        .assert_contains("it was not run")
        .assert_not_contains("it ran");
    env.run(&format!("provider add ../script --digest {digest}"))
        .assert_exit_code(1)
        .assert_contains("it ran");
    assert_eq!(
        env.run("provider list --json").assert_success().parse_json()["providers"],
        serde_json::json!([])
    );
}

#[test]
fn only_the_verified_copy_of_a_provider_is_executed() {
    let env = create_project(test_env!());
    env.write("../faulty", "#!/bin/sh\nexit 1\n");
    env.run("apply --yes").assert_success();
    assert!(env.exists(SKILL_PATH));

    let info = env.run("provider info faulty --json").assert_success().parse_json();
    let copy = info["executable"].as_str().unwrap();
    std::fs::rename(env.get_path("../faulty"), copy).unwrap();
    env.run("remove team --yes")
        .assert_exit_code(1)
        .assert_contains("has changed since it was admitted");
    assert!(env.exists(SKILL_PATH));
}

#[test]
fn a_manifest_names_only_registered_providers_for_their_own_harness() {
    let env = create_project(test_env!());
    super::write_manifest(&env, "[providers]\ncodex = \"faulty\"\n");
    env.run("plan").assert_exit_code(1).assert_contains("is for `claude-code`");
    super::write_manifest(&env, "[providers]\nclaude-code = \"fualty\"\n");
    env.assert_refused("apply --yes", "delete `claude-code` from `[providers]`");
    env.run("plan")
        .assert_exit_code(1)
        .assert_contains("providerctl.toml:5")
        .assert_contains("did you mean `faulty`");
    env.run("provider remove faulty").assert_success();
    env.run("provider info faulty")
        .assert_exit_code(1)
        .assert_contains("no provider named `faulty`");
}

/// Signs version `1.0.<patch_version>` with the key `maker`, and returns the `provider add` args.
fn sign_release(env: &TestEnv, patch_version: u32) -> &'static str {
    install_faulty_provider(env, &FaultConfig { patch_version, ..FaultConfig::default() });
    env.run("provider sign ../faulty --key maker --out ../release.json").assert_success();
    "provider add ../faulty --release ../release.json"
}

#[test]
fn a_release_needs_a_trusted_key_and_a_matching_digest() {
    let env = test_env!();
    env.run("key generate maker").assert_success();
    let add_args = sign_release(&env, 1);
    env.run(add_args).assert_exit_code(1).assert_contains("an unknown key");
    env.trust_key("maker");
    env.run(add_args).assert_success().assert_contains("by a release from ed25519:");

    let signed_release = env.read("../release.json");
    env.write("../release.json", signed_release.replace("\"linux\"", "\"windows\""));
    env.run(add_args)
        .assert_exit_code(1)
        .assert_contains("signature does not match")
        .assert_contains("not for this platform");
    env.write("../release.json", signed_release.replacen('{', "{\"sequence\": 9,", 1));
    env.run(add_args).assert_exit_code(1).assert_contains("duplicate field `sequence`");
    env.write("../release.json", format!("\u{feff}{}", signed_release.replace('\n', "\r\n")));
    env.run(add_args).assert_success();

    env.run("trust revoke maker").assert_success();
    env.run(add_args).assert_exit_code(1).assert_contains("a revoked key");
    install_faulty_provider(&env, &FaultConfig { patch_version: 2, ..FaultConfig::default() });
    env.run(add_args).assert_exit_code(1).assert_contains("the executable has the digest");
}

#[test]
fn a_rollback_needs_the_flag_and_a_previously_admitted_release() {
    let env = test_env!();
    env.run("key generate maker").assert_success();
    env.trust_key("maker");
    env.run(sign_release(&env, 2)).assert_success();
    env.run(sign_release(&env, 3)).assert_success();
    env.run("provider remove faulty").assert_success();

    let unknown_release_args = sign_release(&env, 1);
    env.run(&format!("{unknown_release_args} --allow-rollback"))
        .assert_exit_code(1)
        .assert_contains("this is a rollback");
    let admitted_release_args = sign_release(&env, 2);
    env.run(admitted_release_args).assert_exit_code(1).assert_contains("--allow-rollback");
    env.run(&format!("{admitted_release_args} --allow-rollback")).assert_success();
    env.run(admitted_release_args).assert_exit_code(1).assert_contains("this is a rollback");
}

#[test]
fn a_manual_call_needs_confirmation_and_rejects_managed_targets() {
    let env = create_project(test_env!());
    env.write("../elsewhere/notes.md", "mine");
    env.run("provider call faulty remove --target . --scope project --yes")
        .assert_exit_code(1)
        .assert_contains("is managed by");
    env.run("provider call faulty reset --target ../elsewhere --scope project --yes")
        .assert_exit_code(1)
        .assert_contains("outside the global scope");
    env.run("provider call faulty remove --target ../elsewhere")
        .assert_exit_code(1)
        .assert_contains("make arbitrary changes")
        .assert_contains("--yes")
        .assert_not_contains("\u{1b}");
    env.run("provider call faulty remove --target ../elsewhere --yes")
        .assert_success()
        .assert_contains("remove: verified");
    assert_eq!(
        env.run("provider call faulty status --target ../elsewhere --json")
            .assert_success()
            .parse_json()["state"],
        "managed"
    );
}

#[test]
fn check_reports_the_cases_that_a_nonconforming_provider_fails() {
    let env = test_env!();
    register_provider(&env, &FaultConfig::default());
    let output = env.run("provider check ../faulty --grant whole-target -v").assert_exit_code(1);
    let output = output.assert_contains("passed installs, replaces and removes");
    output.assert_contains(
        "failed refuses a bundle with a path that escapes the target: it accepted the bundle",
    );
}
