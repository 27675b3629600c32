//! Tests the workspaces that `tests/stored/record` wrote with release 0.1.0.

use std::{fs, process::Command};

use protocol::Digest;
use providerctl_tests::{CommandOutput, TestEnv, daemon::Daemon, test_env};
use serde_json::json;

use super::unpack_fixture;

const FIXTURE: &str = "0.1.0-workspaces";
const WORKSPACES: [&str; 5] = ["approvals", "committing", "fragments", "preparing", "provider"];
const PROVIDER: &str = env!("CARGO_BIN_EXE_example-provider-under-test");

/// An unpacked copy of the fixture.
struct Fixture {
    env: TestEnv,
    /// The fixture's root, relative to the project of `env`.
    directory: String,
}

impl Fixture {
    fn unpack() -> Self {
        let env = test_env!();
        let directory = unpack_fixture(&env, FIXTURE, &WORKSPACES);
        fs::create_dir_all(env.get_path(&format!("{directory}/home"))).unwrap();
        Self { env, directory }
    }

    fn get_path(&self, path: &str) -> String {
        format!("{}/{path}", self.directory)
    }

    fn read_file(&self, path: &str) -> String {
        self.env.read(&self.get_path(path))
    }

    fn build_command(&self, workspace: &str, args: &str) -> Command {
        let mut command = self.env.build_command(args);
        command.current_dir(self.env.get_path(&self.get_path(workspace)));
        for (variable, path) in
            [("HOME", "home"), ("XDG_STATE_HOME", "state"), ("XDG_CONFIG_HOME", "config")]
        {
            command.env(variable, self.env.get_path(&self.get_path(path)));
        }
        command
    }

    /// Runs `args` in `workspace`, and asserts success.
    #[track_caller]
    fn run_command(&self, workspace: &str, args: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.build_command(workspace, args)).assert_success()
    }

    /// Adds this build's example provider to the fixture's registry, which contains no executable.
    fn install_provider(&self) {
        let directory = self.get_path("state/providerctl/providers/quill-provider");
        let executable = fs::read(PROVIDER).unwrap();
        let digest = Digest::of(&executable);
        let registration_path = format!("{directory}/registration.json");
        let mut registration = self.env.read_json(&registration_path);
        registration["digest"] = json!(digest);
        self.env.write(&registration_path, registration.to_string());
        self.env.symlink(&format!("{directory}/bin/{}", digest.to_hex()), PROVIDER);
    }
}

#[test]
fn approvals_of_every_effect_stay_valid() {
    let fixture = Fixture::unpack();
    let report = fixture.run_command("approvals", "plan --check --json").parse_json();
    assert_ne!(report["packages"], json!([]));
    for package in report["packages"].as_array().unwrap() {
        assert_eq!(package["changes"], json!([]));
    }
    fixture.run_command("approvals", "mcp run greeter").assert_contains("hello a \"b\"");
    fixture.run_command("approvals", "mcp run script").assert_contains("served");

    let manifest = fixture.read_file("approvals/providerctl.toml").replace("info", "debug");
    fixture.env.write(&fixture.get_path("approvals/providerctl.toml"), manifest);
    let report = fixture.run_command("approvals", "plan --json").parse_json();
    let replaced_effect = &report["packages"][0]["changes"][0]["effects"][1]["replaces"];
    assert_eq!(replaced_effect["starts"]["command"], "LOG=info tracker-mcp");
}

#[test]
fn the_daemon_loads_every_workspace_and_the_watch() {
    let fixture = Fixture::unpack();
    // The test client connects to the socket in the default runtime directory.
    fixture.env.symlink("../state/providerctl/run", fixture.env.get_path("../runtime/providerctl"));
    let approvals_root = fixture.env.get_path(&fixture.get_path("approvals"));
    let mut command = fixture.build_command("home", "daemon run");
    command.env("XDG_RUNTIME_DIR", fixture.env.get_path("../runtime"));
    let daemon = Daemon::spawn(&fixture.env, &mut command);
    daemon.subscribe().wait_for_notification("workspace", approvals_root.to_str().unwrap());
    let listing = daemon.connect().call_ok("workspaces", json!({}));
    let actual = listing["workspaces"].as_array().unwrap().iter();
    let actual: Vec<_> =
        actual.map(|entry| json!([entry["root"], entry["watch"]["auto_apply"]])).collect();
    let expected = WORKSPACES.map(|name| {
        json!([
            fixture.env.get_path(&fixture.get_path(name)),
            (name == "approvals").then_some(true)
        ])
    });
    assert_eq!(actual, expected);
}

#[test]
fn undo_restores_saved_fragments_byte_for_byte() {
    let fixture = Fixture::unpack();
    fixture.run_command("fragments", "undo --yes");
    for file in [".mcp.json", ".codex/config.toml", "AGENTS.md"] {
        let expected = fixture.read_file(&format!("expected/{file}"));
        assert_eq!(fixture.read_file(&format!("fragments/{file}")), expected);
    }
}

#[test]
fn a_preparing_intent_is_aborted() {
    let fixture = Fixture::unpack();
    let lockfile = fixture.read_file("preparing/providerctl.lock");
    let recovery = fixture.run_command("preparing", "recover --json").parse_json();
    assert_eq!(recovery["interrupted"], "withdrawn");
    assert!(fixture.read_file("preparing/.claude/skills/tea/SKILL.md").contains("First."));
    assert_eq!(fixture.read_file("preparing/providerctl.lock"), lockfile);
    assert!(!fixture.env.exists(&fixture.get_path("preparing/providerctl.lock.staged")));
}

#[test]
fn a_committing_intent_is_finished_and_can_be_undone() {
    let fixture = Fixture::unpack();
    let recovery = fixture.run_command("committing", "recover --json").parse_json();
    assert_eq!(recovery["interrupted"]["finished"]["generation"], 2);
    assert!(fixture.read_file("committing/.claude/skills/tea/SKILL.md").contains("Second."));
    assert_eq!(fixture.read_file("committing/.claude/rules/style.md"), "Be brief.\n");
    fixture.run_command("committing", "status --check");
    fixture.run_command("committing", "undo --yes");
    assert!(fixture.read_file("committing/.claude/skills/tea/SKILL.md").contains("First."));
}

#[test]
fn a_registered_provider_keeps_its_grant_files_and_backups() {
    let fixture = Fixture::unpack();
    fixture.install_provider();
    let info = fixture.run_command("provider", "provider info quill-provider --json").parse_json();
    assert_eq!(
        json!([info["grant"], info["timeout"], info["layout"]["id"]]),
        json!(["whole-target", 90, "quill"])
    );
    fixture.run_command("provider", "status --check");
    fixture.run_command("provider", "remove team --yes");
    assert_eq!(fixture.read_file("provider/QUILL.md"), "# Mine\n");
    assert!(!fixture.env.exists(&fixture.get_path("provider/.quill/skills/tea")));

    let build_call_args =
        |args| format!("provider call quill-provider {args} --target ../target --json");
    let status = fixture.run_command("provider", &build_call_args("status")).parse_json();
    assert_eq!(status["provider_state"]["backup_ref"], "slot-000000000001");
    fixture.env.delete(&fixture.get_path("target/skills"));
    fixture.run_command("provider", &build_call_args("restore --yes"));
    assert_eq!(fixture.read_file("target/skills/own/SKILL.md"), "Backed up.\n");
}

#[test]
fn a_private_key_in_the_released_format_and_location_signs() {
    // PKCS#8 with an all-zero seed, assembled here so that the repository contains no key file.
    let label = ["PRIVATE", "KEY"].join(" ");
    let body = format!("MC4CAQAwBQYDK2VwBCIEI{}", "A".repeat(43));
    let path = "~/.config/providerctl/keys/author.pem";
    let env = test_env!();
    env.write(path, format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"));
    env.chmod(path, 0o600).write("../team/instructions/style.md", "Be brief.\n");
    let keys = env.run("key list --json").assert_success().parse_json();
    assert_eq!(
        keys["keys"][0]["public_key"],
        "ed25519:O2onvM62pC1io6jQKm8Nc2UyFXcd4kOmOsBIoYtZ2ik="
    );
    let signature = env.run("sign ../team --key author --json").assert_success().parse_json();
    assert_eq!(signature["signer"], keys["keys"][0]["public_key"]);
}
