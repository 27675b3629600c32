//! Runs the real programs in a [`TestEnv`], in a network namespace that has only loopback.

mod harness;
mod registry;
mod session;

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub(crate) use harness::{Harness, lock_sessions};
use providerctl_tests::TestEnv;
pub(crate) use registry::NpmRegistry;
pub(crate) use session::Session;

const TIMEOUT_SECONDS: &str = "180";

/// Returns the directory in the environment variable `name`. Panics if unset, so that no test
/// passes vacuously.
fn get_env_dir(name: &str, hint: &str) -> PathBuf {
    let dir = env::var_os(name).unwrap_or_else(|| panic!("`{name}` is not set: {hint}"));
    Path::new(&dir).canonicalize().unwrap_or_else(|error| panic!("`{name}`: {error}: {hint}"))
}

fn get_peer_dir() -> PathBuf {
    get_env_dir("PROVIDERCTL_PEERS", "run `tests/interop/install DIR` and set it to DIR")
        .join("bin")
}

/// Returns the path of the installed program `name`.
pub(crate) fn find_peer(name: &str) -> PathBuf {
    let path = get_peer_dir().join(name);
    assert!(path.is_file(), "{} is missing: run `tests/interop/install`", path.display());
    path
}

/// Resolves `path` in the sample directory.
pub(crate) fn get_sample_path(path: &str) -> PathBuf {
    get_env_dir("PROVIDERCTL_SAMPLES", "set it to the directory of sample packages").join(path)
}

/// Returns a command like [`TestEnv::build_program_command`], but offline, with the peers on `PATH` and a
/// timeout. No child process outlives the command.
pub(crate) fn build_offline_command(env: &TestEnv, program: impl AsRef<OsStr>) -> Command {
    let inherited_path = env::var_os("PATH").unwrap_or_default();
    let path = [env.root().join("bin"), get_peer_dir()]
        .into_iter()
        .chain(env::split_paths(&inherited_path));
    let temp_dir = env.root().join("tmp");
    fs::create_dir_all(&temp_dir).unwrap();
    let mut command = env.build_program_command("bwrap");
    command.args(["--dev-bind", "/", "/", "--proc", "/proc"]);
    command.args(["--unshare-net", "--unshare-pid", "--die-with-parent"]);
    command.args(["timeout", "--kill-after=5", TIMEOUT_SECONDS]).arg(program);
    command.env("PATH", env::join_paths(path).unwrap()).env("TMPDIR", temp_dir);
    command.envs([("LANG", "C.UTF-8"), ("TERM", "dumb"), ("NO_COLOR", "1")]);
    command.envs([("DO_NOT_TRACK", "1"), ("DISABLE_TELEMETRY", "1")]);
    command
}
