//! Tests third-party providers: admission, their role in an apply, and handling of their faults.

mod admission;
mod applying;
mod concurrent_edits;
mod confinement;
mod software;

use std::{fs::OpenOptions, io::Write, process::Command};

use protocol::Digest;
use providerctl_tests::{
    CommandOutput, TestEnv, Tree,
    faulty::{Fault, FaultConfig, STATE_FILE},
};

const SKILL_PATH: &str = ".claude/skills/one/SKILL.md";
const PROVIDERS_TABLE: &str = "[providers]\nclaude-code = \"faulty\"\n";

/// Copies the faulty provider to `../faulty`, appends `config`, and returns the digest of the copy.
pub(crate) fn install_faulty_provider(env: &TestEnv, config: &FaultConfig) -> Digest {
    let path = env.get_path("../faulty");
    CommandOutput::capture(
        Command::new("cp").arg(env!("CARGO_BIN_EXE_faulty-provider")).arg(&path),
    )
    .assert_success();
    let mut file = OpenOptions::new().append(true).open(&path).unwrap();
    write!(file, "\n{}", serde_json::to_string(config).unwrap()).unwrap();
    Digest::of(std::fs::read(path).unwrap())
}

/// Registers the faulty provider. The `whole-target` grant needs no user namespaces.
fn register_provider(env: &TestEnv, config: &FaultConfig) {
    let timeout = if config.fault == Some(Fault::Hang) { 6 } else { 120 };
    let digest = install_faulty_provider(env, config);
    env.run(&format!(
        "provider add ../faulty --digest {digest} --grant whole-target --timeout {timeout}"
    ))
    .assert_success();
}

fn build_fault_config(fault: Fault) -> FaultConfig {
    FaultConfig { fault: Some(fault), ..FaultConfig::default() }
}

/// Writes a manifest for Claude Code and Codex with the package `../team` and `extra_tables`.
fn write_manifest(env: &TestEnv, extra_tables: &str) {
    let prefix = "harnesses = [\"claude-code\", \"codex\"]\n[packages.team]\npath = \"../team\"\n";
    env.write("providerctl.toml", [prefix, extra_tables].concat());
}

/// Creates an unapplied project that uses the faulty provider, with no fault set, for Claude Code.
fn create_project(env: TestEnv) -> TestEnv {
    register_provider(&env, &FaultConfig::default());
    write_manifest(&env, PROVIDERS_TABLE);
    env.write_skill("one", "first");
    env
}

/// Returns a snapshot of the project and the home directory, without the provider's state file.
fn snapshot_files(env: &TestEnv) -> Tree {
    let mut tree = env.snapshot_tree();
    tree.0.remove(STATE_FILE);
    tree
}

/// Returns the project paths that the provider's state file lists as owned.
fn read_owned_paths(env: &TestEnv) -> Vec<String> {
    serde_json::from_value(env.read_json(STATE_FILE)["written_paths"].clone()).unwrap()
}
