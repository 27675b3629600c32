//! A temporary home and project for one test.

use std::{
    env,
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        fs::{PermissionsExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Once, atomic::AtomicBool},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{CommandOutput, Tree};

/// The uid that [`TestEnv::with_unprivileged_user`] selects when the tests run as root.
const NOBODY_UID: u32 = 65534;

/// A temporary directory that contains `home`, `project`, and `bin` with the binary under test.
///
/// Path arguments are relative to the project, or to the home if they start with `~/`. State and
/// cache are outside the home, so that snapshots contain only files that harnesses read.
pub struct TestEnv {
    _dir: TempDir,
    root: PathBuf,
    uid: Option<u32>,
}

/// Returns a valid `SKILL.md` with `name` and `body`.
pub fn format_skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: The {name} skill.\n---\n{body}\n")
}

impl TestEnv {
    /// Creates an empty home and project for `binary`. See also [`test_env!`](crate::test_env).
    pub fn new(binary: impl AsRef<Path>) -> Self {
        let dir = tempfile::Builder::new().prefix("providerctl-").tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        for directory in ["home", "project", "bin"] {
            fs::create_dir(root.join(directory)).unwrap();
        }
        symlink(binary.as_ref().canonicalize().unwrap(), root.join("bin/providerctl")).unwrap();
        Self { _dir: dir, root, uid: None }
    }

    /// Makes commands run as a non-root user, so that file permissions are enforced.
    pub fn with_unprivileged_user(mut self) -> Self {
        if rustix::process::geteuid().is_root() {
            // That user may lack access to the build directory.
            let (binary, copy) = (self.binary(), self.root.join("bin/copy"));
            CommandOutput::capture(Command::new("cp").arg(&binary).arg(&copy)).assert_success();
            fs::rename(copy, binary).unwrap();
            self.uid = Some(NOBODY_UID);
        }
        self
    }

    /// Returns the root of the temporary directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the path of the binary under test.
    pub fn binary(&self) -> PathBuf {
        self.root.join("bin/providerctl")
    }

    /// Returns the absolute form of `path`.
    pub fn get_path(&self, path: &str) -> PathBuf {
        let (base, rest) = match (path.strip_prefix('~'), path.strip_prefix("../")) {
            (Some(rest), _) => (self.root.join("home"), rest.trim_start_matches('/')),
            (_, Some(rest)) => (self.root.clone(), rest),
            _ => (self.root.join("project"), path),
        };
        base.join(rest).components().collect()
    }

    /// Lists the state directory of each workspace that has one.
    pub fn list_state_dirs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.join("state/providerctl/workspaces"));
        entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    /// Returns the state directory of the only workspace.
    pub fn get_state_dir(&self) -> PathBuf {
        let [directory] = self.list_state_dirs().try_into().expect("one workspace has state");
        directory
    }

    /// Writes a file, creating its directories.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.create_parent(path), content).unwrap();
        self
    }

    /// Writes the skill `name` with `body` into the package `../team`.
    pub fn write_skill(&self, name: &str, body: &str) -> &Self {
        self.write(&format!("../team/skills/{name}/SKILL.md"), format_skill(name, body))
    }

    /// Sets permission bits.
    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.get_path(path), Permissions::from_mode(mode)).unwrap();
        self
    }

    /// Creates a symlink at `path`; `destination` is stored verbatim.
    pub fn symlink(&self, path: &str, destination: impl AsRef<Path>) -> &Self {
        symlink(destination, self.create_parent(path)).unwrap();
        self
    }

    /// Deletes a file, link or directory.
    pub fn delete(&self, path: &str) -> &Self {
        let path = self.get_path(path);
        fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
        self
    }

    fn create_parent(&self, path: &str) -> PathBuf {
        let path = self.get_path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Reads the file at `path` as text.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.get_path(path))
            .unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// Reads the file at `path` as JSON.
    #[track_caller]
    pub fn read_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Returns `true` if `path` exists, without following a final symlink.
    pub fn exists(&self, path: &str) -> bool {
        self.get_path(path).symlink_metadata().is_ok()
    }

    /// Returns a snapshot of the project and the home.
    pub fn snapshot_tree(&self) -> Tree {
        let list_nodes = |prefix: &'static str, directory| {
            Tree::snapshot(&self.get_path(directory))
                .0
                .into_iter()
                .map(move |(path, node)| (format!("{prefix}{path}"), node))
        };
        Tree(list_nodes("", "").chain(list_nodes("~/", "~")).collect())
    }

    /// Returns a command that runs `program` in the project with a clean environment.
    pub fn build_program_command(&self, program: impl AsRef<OsStr>) -> Command {
        restore_default_sigint();
        let path = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths([self.root.join("bin")].into_iter().chain(env::split_paths(&path)))
                .unwrap();
        let mut command = Command::new(program);
        command.current_dir(self.get_path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", self.get_path("~"));
        command
            .env("XDG_STATE_HOME", self.root.join("state"))
            .env("XDG_CACHE_HOME", self.root.join("cache"));
        if let Some(uid) = self.uid {
            CommandOutput::capture(
                Command::new("chown").arg("-Rh").arg(format!("{uid}:{uid}")).arg(&self.root),
            )
            .assert_success();
            command.uid(uid).gid(uid);
        }
        command
    }

    /// Returns a `providerctl` command with `args`, which are split at spaces.
    pub fn build_command(&self, args: &str) -> Command {
        let mut command = self.build_program_command(self.binary());
        command.args(args.split_whitespace());
        command
    }

    /// Runs `providerctl` with `args`, which are split at spaces.
    pub fn run(&self, args: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.build_command(args))
    }

    /// Runs `args`, and terminates the process that reaches `fail_point`.
    pub fn run_with_crash(&self, args: &str, fail_point: &str) -> CommandOutput {
        CommandOutput::capture(
            self.build_command(args).env("FAILPOINTS", format!("{fail_point}=panic")),
        )
    }

    /// Asserts that `args` fails with `message` and changes no file, and returns its output.
    #[track_caller]
    pub fn assert_refused(&self, args: &str, message: &str) -> CommandOutput {
        let before = self.snapshot_tree();
        let output = self.run(args).assert_exit_code(1).assert_contains(message);
        self.snapshot_tree().assert_equals(&before);
        output
    }

    /// Adds the user's own key `name` to the trusted keys.
    #[track_caller]
    pub fn trust_key(&self, name: &str) {
        let public_key = self.run(&format!("key export {name}")).assert_success().stdout;
        self.run(&format!("trust add {name} {public_key}")).assert_success();
    }

    /// Runs `git` with `args` in `dir`, and returns its trimmed stdout.
    #[track_caller]
    pub fn run_git(&self, dir: &str, args: &str) -> String {
        let mut git = self.build_program_command("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "init.defaultBranch=main",
        ]);
        CommandOutput::capture(git.arg("-C").arg(self.get_path(dir)).args(args.split_whitespace()))
            .assert_success()
            .stdout
            .trim()
            .to_owned()
    }

    /// Commits every file in `dir`, which becomes a repository if necessary, and returns its URL.
    #[track_caller]
    pub fn commit_all(&self, dir: &str) -> String {
        for args in ["init", "add -A", "commit --allow-empty -m change"] {
            self.run_git(dir, args);
        }
        format!("file://{}", self.get_path(dir).display())
    }
}

/// Restores the default action for SIGINT in child processes, which a shell's background job
/// ignores.
///
/// `exec` preserves an ignored signal, but resets a signal that has a handler.
fn restore_default_sigint() {
    static REGISTRATION: Once = Once::new();
    REGISTRATION.call_once(|| {
        let is_enabled = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, is_enabled)
            .unwrap();
    });
}
