//! Tests the seven real providers through `providerctl`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use protocol::Digest;
use providerctl_tests::{CommandOutput, TestEnv, Tree, format_skill, test_env};
use serde_json::{Value, json};

use crate::support::{self, Harness};

/// A provider, its harness, and the harness's home.
struct RealProvider(&'static str, &'static str, &'static str);

/// One scope of one provider, in its own test environment.
struct Fixture {
    env: TestEnv,
    provider: String,
    /// Command-line flag that selects the workspace.
    flag: &'static str,
    /// The provider's target, and its scope in the protocol.
    target: String,
    scope: Option<&'static str>,
}

fn register_provider(env: &TestEnv, name: &str) -> String {
    let id = format!("{name}-setup-system");
    let path = support::find_peer(&id);
    let digest = Digest::of(fs::read(&path).unwrap());
    env.run(&format!("provider add {} --digest {digest}", path.display())).assert_success();
    id
}

impl Fixture {
    fn new(RealProvider(name, harness, home): &RealProvider, scope: Option<&'static str>) -> Self {
        let env = test_env!();
        let provider = register_provider(&env, name);
        let (flag, manifest, target) = match scope {
            Some("project") => ("", "providerctl.toml", ""),
            Some(_) => ("--global", "~/.config/providerctl/providerctl.toml", "~/.agents"),
            None => ("--global", "~/.config/providerctl/providerctl.toml", *home),
        };
        // Codex reads the shared directory of skills, regardless of the provider that writes it.
        let (harness, writer) =
            if scope == Some("user_root") { ("codex", "agents") } else { (*harness, *harness) };
        let team = env.get_path("../team");
        let text = format!(
            "harnesses = [{harness:?}]\n[packages.team]\npath = {team:?}\n[providers]\n{writer} = {provider:?}\n"
        );
        env.write(manifest, text);
        Self { env, provider, flag, target: target.to_owned(), scope }
    }

    /// Writes `version` of a package that has components of each whole-file kind.
    fn write_package(&self, version: u32) {
        for index in 0..8 {
            let (name, body) = (format!("skill-{index}"), format!("Version {version}."));
            self.env.write(&format!("../team/skills/{name}/SKILL.md"), format_skill(&name, &body));
            self.env.write(
                &format!("../team/commands/command-{index}.md"),
                format!("---\ndescription: A command.\n---\n{body}\n"),
            );
            self.env.write(
                &format!("../team/agents/agent-{index}.md"),
                format_skill(&format!("agent-{index}"), &body),
            );
        }
    }

    fn run(&self, args: &str) -> CommandOutput {
        self.env.run(&format!("{args} {}", self.flag))
    }

    /// Returns the provider's own `status` response, without confinement.
    fn get_status(&self) -> Value {
        let mut command =
            support::build_offline_command(&self.env, support::find_peer(&self.provider));
        command.args(["status", "--json", "--target"]).arg(self.env.get_path(&self.target));
        command.args(self.scope.iter().flat_map(|scope| ["--target-scope", scope]));
        CommandOutput::capture(&mut command).assert_success().parse_json()
    }

    /// Returns the files that the provider owns, as paths in the test environment.
    fn list_owned_paths(&self) -> Vec<String> {
        let status = self.get_status();
        assert_eq!(status["drift_state"], "clean", "{status}");
        let paths: Vec<String> = serde_json::from_value(status["written_paths"].clone()).unwrap();
        assert!(!paths.is_empty(), "{} wrote nothing in {:?}", self.provider, self.scope);
        paths.iter().map(|path| Path::new(&self.target).join(path).display().to_string()).collect()
    }

    /// Returns a snapshot of the project and home directories, without the provider's state files.
    fn snapshot_files(&self) -> Tree {
        let mut tree = self.env.snapshot_tree();
        tree.0.retain(|path, _| !path.contains("NDDEV-") && !path.contains("-setup-system"));
        tree
    }

    fn run_lifecycle(&self) {
        self.write_package(1);
        self.run("apply --yes").assert_success();
        let [edited_path, .., last_path] = &self.list_owned_paths()[..] else {
            panic!("too few files")
        };
        let sibling = format!("{last_path}.notes");
        self.env.write(&sibling, "my notes");
        let first_snapshot = self.snapshot_files();

        self.write_package(2);
        self.run("apply --yes").assert_success();
        assert!(
            self.list_owned_paths().iter().all(|path| self.env.read(path).contains("Version 2."))
        );
        self.run("undo --yes").assert_success();
        self.snapshot_files().assert_equals(&first_snapshot);
        self.assert_kill_recovery(&first_snapshot);

        self.env.write(edited_path, "my edit");
        self.write_package(3);
        self.run("apply --yes").assert_exit_code(1).assert_contains("--on-conflict");
        self.run("apply --yes --on-conflict keep").assert_success();
        assert!(self.env.read(last_path).contains("Version 3."));
        self.run("remove --all --yes --on-conflict keep").assert_success();
        assert!(!self.env.exists(last_path));
        assert_eq!([self.env.read(edited_path), self.env.read(&sibling)], ["my edit", "my notes"]);
        assert_ne!(self.get_status()["state"], "managed");
    }

    /// Kills the host and its provider at evenly spaced times during the update to version 2.
    fn assert_kill_recovery(&self, old: &Tree) {
        const KILL_COUNT: u32 = 8;
        let start_time = Instant::now();
        self.run("apply --yes").assert_success();
        let (duration, new) = (start_time.elapsed(), self.snapshot_files());
        self.run("undo --yes").assert_success();
        for round in 1..=KILL_COUNT {
            let mut apply = self.env.build_command(&format!("apply --yes {}", self.flag));
            let mut child = apply.stdout(Stdio::null()).spawn().unwrap();
            thread::sleep(duration * round / KILL_COUNT);
            child.kill().and_then(|()| child.wait()).unwrap();
            self.run("recover").assert_success();
            assert_eq!(self.get_status()["cleanup_state"], "none");
            if self.snapshot_files() == new {
                self.run("undo --yes").assert_success();
            }
            self.snapshot_files().assert_equals(old);
        }
    }
}

macro_rules! define_lifecycle_tests {
    ($($name:ident: $harness:literal in $home:literal, $scopes:expr;)+) => {$(
        #[test]
        fn $name() {
            for scope in $scopes {
                Fixture::new(&RealProvider(stringify!($name), $harness, $home), scope).run_lifecycle();
            }
        }
    )+};
}

const TWO_SCOPES: [Option<&str>; 2] = [None, Some("project")];
const THREE_SCOPES: [Option<&str>; 3] = [None, Some("project"), Some("user_root")];

define_lifecycle_tests! {
    antigravity: "antigravity" in "~/.gemini", TWO_SCOPES;
    claude: "claude-code" in "~/.claude", TWO_SCOPES;
    codex: "codex" in "~/.codex", THREE_SCOPES;
    cursor: "cursor" in "~/.cursor", THREE_SCOPES;
    grok: "grok-build" in "~/.grok", THREE_SCOPES;
    opencode: "opencode" in "~/.config/opencode", THREE_SCOPES;
    pi: "pi" in "~/.pi/agent", THREE_SCOPES;
}

const CLAUDE: RealProvider = RealProvider("claude", "claude-code", "~/.claude");

#[test]
fn a_real_provider_updates_a_copied_project() {
    let fixture = Fixture::new(&CLAUDE, Some("project"));
    fixture.write_package(1);
    fixture.run("apply --yes").assert_success();
    CommandOutput::capture(fixture.env.build_program_command("cp").args(["-a", ".", "../copy"]))
        .assert_success();
    fixture.write_package(2);
    fixture.run("-C ../copy apply --yes").assert_success();
    assert!(fixture.env.read("../copy/.claude/skills/skill-0/SKILL.md").contains("Version 2."));
}

#[test]
fn a_real_provider_overwrites_only_on_request_and_undo_restores_the_file() {
    let fixture = Fixture::new(&CLAUDE, None);
    fixture.write_package(1);
    fixture
        .env
        .write("~/.claude/skills/skill-0/SKILL.md", "my own")
        .write("~/.claude/.credentials.json", "{}");
    fixture.run("apply --yes").assert_exit_code(1);
    fixture.run("apply --yes --on-conflict overwrite").assert_success();
    assert_eq!(fixture.list_owned_paths().len(), 24);
    fixture.run("undo --yes").assert_success();
    assert_eq!(fixture.env.read("~/.claude/skills/skill-0/SKILL.md"), "my own");
}

#[test]
fn claude_code_loads_what_its_real_provider_wrote_and_a_server_from_the_built_in_one() {
    let fixture = Fixture::new(&CLAUDE, None);
    fixture.write_package(1);
    let manifest = "~/.config/providerctl/providerctl.toml";
    let server =
        format!("[mcp.everything]\ncommand = {:?}\n", support::find_peer("mcp-server-everything"));
    fixture.env.write(manifest, fixture.env.read(manifest) + &server);
    let project = fixture.env.get_path("").display().to_string();
    let trust = json!({ "projects": { project: { "hasTrustDialogAccepted": true } } });
    fixture.env.write("~/.claude.json", trust.to_string());
    fixture.run("apply --yes").assert_success();
    assert!(fixture.list_owned_paths().contains(&"~/.claude/skills/skill-0/SKILL.md".to_owned()));

    let session = Harness::Claude.run_session(&fixture.env);
    assert!(session.list_skills().iter().any(|name| name == "skill-0"));
    assert!(session.list_agents().iter().any(|name| name == "agent-0"));
    Harness::Claude
        .prepare_session(&fixture.env)
        .run_subcommand(&["mcp", "list"])
        .assert_success()
        .assert_contains("everything:")
        .assert_contains("Connected");
}

#[test]
fn a_real_provider_passes_check() {
    test_env!()
        .run(&format!("provider check {}", support::find_peer("claude-setup-system").display()))
        .assert_success();
}

/// Returns the npm tarball of the pinned provider's previous version, which is fetched once.
fn fetch_opencode_archive() -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let archive = dir.join("opencode-linux-x64-1.18.34.tgz");
    if !archive.exists() {
        CommandOutput::capture(
            Command::new("npm").args(["pack", "opencode-linux-x64@1.18.34"]).current_dir(dir),
        )
        .assert_success();
    }
    archive
}

#[test]
fn the_real_opencode_is_installed_from_an_artifact_and_launched() {
    let env = test_env!();
    register_provider(&env, "opencode");
    let artifact = fetch_opencode_archive();
    env.run("launch opencode -- --version")
        .assert_exit_code(1)
        .assert_contains("provider_unavailable");
    let install = format!(
        "software install opencode --yes --json --version 1.18.34 --artifact {}",
        artifact.display()
    );
    let version = env.run(&install).assert_success().parse_json()["result"]["version"].clone();

    let mut launch = support::build_offline_command(&env, env.binary());
    assert_eq!(
        CommandOutput::capture(launch.args(["launch", "opencode", "--", "--version"]))
            .assert_success()
            .stdout
            .trim(),
        version
    );
    env.run("software remove opencode --yes").assert_success();
    env.run("launch opencode -- --version").assert_exit_code(1);
}
