//! Tests the real npm against a registry on the loopback interface.

use providerctl_tests::{TestEnv, format_skill, test_env};
use serde_json::json;

use crate::support::NpmRegistry;

/// Writes `@scope/pdf`, whose scripts all create a marker file.
fn write_package(env: &TestEnv, body: &str) {
    let script = format!("touch {}", env.get_path("../ran").display());
    let scripts = json!({ "prepack": script, "install": script, "postinstall": script });
    let manifest = json!({ "name": "@scope/pdf", "version": "1.0.0", "scripts": scripts });
    env.write("../pdf/package.json", manifest.to_string())
        .write("../pdf/SKILL.md", format_skill("pdf", body));
}

#[test]
fn a_package_is_pinned_to_the_registrys_integrity_and_runs_no_script() {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    write_package(&env, "one");
    let registry = NpmRegistry::start(&env);
    let integrity = registry.publish_package("../pdf");
    env.run("add npm:@scope/pdf --yes").assert_success();
    assert_eq!(env.read(".claude/skills/pdf/SKILL.md"), format_skill("pdf", "one"));
    assert!(env.read("providerctl.lock").contains(&integrity));
    assert!(!env.exists("../ran"));
    env.run("catalog search npm:@scope/pdf@2.0.0")
        .assert_exit_code(1)
        .assert_contains("No matching version");

    write_package(&env, "two");
    registry.pack_tarball("../pdf");
    env.delete("../cache").delete("../state").delete("~/.npm").delete(".claude");
    env.run("apply --yes").assert_exit_code(1).assert_contains("EINTEGRITY");
}
