//! Tests of the daemon: lifecycle, API, delegated applies and watching.

mod api;
mod concurrent_writes;
mod delegation;
mod editor;
mod lifecycle;
mod watching;

use std::fs::File;

use providerctl_tests::{TestEnv, daemon::Daemon, format_skill, test_env};

const MANIFEST: &str =
    "harnesses = [\"claude-code\", \"codex\"]\n[packages.team]\npath = \"../team\"\n";
const SERVER: &str = "[mcp.tracker]\ncommand = \"tracker-mcp\"\n";

/// Creates a project whose manifest requests the skills `a` and `b`.
fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", MANIFEST);
    env.write_skill("a", "one");
    env.write_skill("b", "one");
    env
}

fn create_applied_project() -> TestEnv {
    let env = create_project();
    env.run("apply --yes").assert_success();
    env
}

/// Returns `true` if both harness directories contain the skill `name` with `body`.
fn has_skill(env: &TestEnv, name: &str, body: &str) -> bool {
    [".claude", ".agents"].iter().all(|directory| {
        let path = env.get_path(&format!("{directory}/skills/{name}/SKILL.md"));
        std::fs::read_to_string(path).is_ok_and(|text| text == format_skill(name, body))
    })
}

fn spawn_with_fail_points(env: &TestEnv, points: &str) -> Daemon {
    Daemon::spawn(env, env.build_command("daemon run").env("FAILPOINTS", points))
}

/// Takes a shared workspace lock, which allows plans and blocks applies until it is dropped.
fn block_applies(env: &TestEnv) -> File {
    let lock = File::open(env.get_state_dir().join("workspace.lock")).unwrap();
    lock.lock_shared().unwrap();
    lock
}
