//! Runs the reference host's conformance suite on the built-in providers.

use providerctl_tests::{CommandOutput, test_env};

use crate::support;

/// The cases that run only for a profile with a path that the reference host recognizes.
const ROUTED_CASES: [&str; 4] = [
    "valid_v3_bundle_accepted",
    "pure_v3_validation_is_repeatable",
    "pure_v3_plan_is_exact",
    "refuses_undeclared_operation",
];

fn assert_conforms(harness: &str) {
    let env = test_env!();
    env.write("notes.md", "A target that is in use.\n");
    // The reference host takes a single executable and runs it with an empty `/tmp`.
    let dir = tempfile::tempdir_in("/var/tmp").unwrap();
    let (binary, wrapper) = (dir.path().join("providerctl"), dir.path().join("provider"));
    CommandOutput::capture(env.build_program_command("cp").arg(env.binary()).arg(&binary))
        .assert_success();
    let script =
        format!("#!/bin/sh\nexec '{}' provider serve {harness} \"$@\"\n", binary.display());
    env.write(wrapper.to_str().unwrap(), script).chmod(wrapper.to_str().unwrap(), 0o755);

    let mut command = support::build_offline_command(&env, support::find_peer("ai-stp"));
    command.args(["provider", "conformance", "--protocol-version", "3", "--json"]);
    command.args(["--harness", harness]).arg("--executable").arg(&wrapper);
    let report = CommandOutput::capture(command.arg("--target").arg(env.get_path("")))
        .assert_success()
        .parse_json();

    let cases = report["data"]["cases"].as_array().unwrap();
    let provider_cases = cases.iter().filter(|case| case["subject"] == "provider");
    let (passed_cases, failed_cases): (Vec<_>, Vec<_>) =
        provider_cases.partition(|case| case["passed"] == true);
    assert!(failed_cases.is_empty(), "{failed_cases:#?}");
    assert_eq!(report["data"]["conforms"], true);
    let exercised_cases = passed_cases.iter().filter(|case| case["exercised"] == true);
    let executed_names: Vec<_> = exercised_cases.filter_map(|case| case["name"].as_str()).collect();
    assert!(ROUTED_CASES.iter().all(|name| executed_names.contains(name)), "{executed_names:#?}");
    let rejections =
        executed_names.iter().filter(|name| name.starts_with("rejects_v3_") && !name.contains(':'));
    assert_eq!(rejections.count(), 12, "{executed_names:#?}");
}

macro_rules! define_conformance_tests {
    ($($test:ident $id:literal)+) => {$(
        #[test]
        fn $test() {
            assert_conforms($id);
        }
    )+};
}

define_conformance_tests! {
    antigravity "antigravity"
    claude_code "claude-code"
    codex "codex"
    cursor "cursor"
    grok_build "grok-build"
    opencode "opencode"
    pi "pi"
}
