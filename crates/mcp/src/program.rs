//! Finds a server's program and the files that belong to it.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};

use sandbox::paths;

use crate::Caller;

/// Maximum depth of nested interpreters that Linux follows.
const MAX_INTERPRETER_DEPTH: usize = 4;

/// Tools with a `shims` directory, whose `which` command prints the real program's path.
const VERSION_MANAGERS: [&str; 5] = ["pyenv", "nodenv", "rbenv", "asdf", "mise"];

/// Programs that install and start a package, each with the helper programs that it needs.
const RUNNERS: [(&[&str], &[&str]); 2] = [
    (&["npx", "npm", "pnpm", "pnpx", "yarn", "bunx"], &["sh", "env", "node"]),
    (&["uvx", "uv", "pipx"], &["sh", "env", "uv", "python3", "dirname", "realpath"]),
];

const CODE_EXTENSIONS: [&str; 12] =
    ["js", "mjs", "cjs", "ts", "py", "rb", "pl", "php", "sh", "jar", "tgz", "whl"];
const PACKAGE_MARKERS: [&str; 3] = ["package.json", "pyproject.toml", "Gemfile"];

/// Search context for finding programs.
pub(super) struct ProgramSearch<'a> {
    pub(super) caller: &'a Caller,
    /// The server's `PATH` if it declares one, or else the caller's.
    pub(super) path: Option<&'a OsStr>,
    pub(super) dir: &'a Path,
}

/// A program with the executables that it needs to start.
pub(super) struct Program {
    /// The program, then its interpreters and helpers, with symlinks unresolved.
    pub(super) executables: Vec<PathBuf>,
    /// `true` if the program installs and starts another program.
    pub(super) is_runner: bool,
}

impl Program {
    /// Builds the `PATH` of the program when it is confined.
    pub(super) fn build_search_path(&self) -> Result<OsString> {
        // Interpreters come first, so that `env` finds exactly those that were granted.
        let executables = self.executables.iter().skip(1).chain(self.executables.first());
        let system_dirs = paths::PATH.map(Path::new);
        let mut directories: Vec<&Path> = (executables.filter_map(|path| path.parent()))
            .filter(|directory| !system_dirs.contains(directory))
            .chain(system_dirs)
            .collect();
        directories.dedup();
        env::join_paths(directories).map_err(|cause| Error::new_invalid(cause.to_string()))
    }
}

impl ProgramSearch<'_> {
    pub(super) fn find_program(&self, command: &OsStr) -> Result<PathBuf> {
        which::which_in(command, self.path, self.dir).map_err(|_| {
            Error::new(ErrorKind::NotFound, format!("cannot find the program `{}`", command.display()))
                .hint("install it, and check that it is executable and on the `PATH` that the harness has")
        })
    }

    pub(super) fn resolve_program(&self, command: &OsStr) -> Result<Program> {
        let mut executables = self.resolve_interpreter_chain(command)?;
        let name = Path::new(command).file_name().unwrap_or_default();
        let runner = RUNNERS.iter().find(|(names, _)| names.iter().any(|runner| name == *runner));
        let helpers = runner.into_iter().flat_map(|(_, helpers)| *helpers);
        // Helpers are optional, so missing ones are skipped.
        executables.extend(helpers.flat_map(|helper| {
            self.resolve_interpreter_chain(helper.as_ref()).unwrap_or_default()
        }));
        Ok(Program { executables, is_runner: runner.is_some() })
    }

    fn resolve_interpreter_chain(&self, command: &OsStr) -> Result<Vec<PathBuf>> {
        let mut chain = vec![self.resolve_shim(self.find_program(command)?)?];
        for _ in 0..MAX_INTERPRETER_DEPTH {
            let interpreters =
                chain.last().map(|program| read_interpreters(program)).unwrap_or_default();
            if interpreters.is_empty() {
                break;
            }
            for interpreter in interpreters {
                chain.push(self.resolve_shim(self.find_program(interpreter.as_ref())?)?);
            }
        }
        Ok(chain)
    }

    /// Queries a version manager for the real program, because a shim cannot run confined.
    fn resolve_shim(&self, program: PathBuf) -> Result<PathBuf> {
        let Some(mut command) =
            program.parent().and_then(|directory| self.find_version_manager(directory))
        else {
            return Ok(program);
        };
        let manager = PathBuf::from(command.get_program());
        command.arg("which").args(program.file_name()).current_dir(self.dir).stdin(Stdio::null());
        let output = command.output().path_context("run", &manager)?;
        let real_path = PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end());
        if !output.status.success() || !real_path.is_absolute() {
            let message = format!(
                "`{}` has no version that provides `{}`",
                manager.display(),
                program.display()
            );
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(real_path)
    }

    /// Finds the version manager that owns `shims`. It runs unconfined, so only the caller's `PATH`
    /// may select it; a package may not.
    fn find_version_manager(&self, shims: &Path) -> Option<Command> {
        let root = shims.parent().filter(|_| shims.ends_with("shims"))?;
        let name = root.file_name()?.to_str()?.trim_start_matches('.');
        let path = self.caller.get_var("PATH")?;
        if !VERSION_MANAGERS.contains(&name)
            || !env::split_paths(path).any(|directory| directory == shims)
        {
            return None;
        }
        let directories = [root.join("bin")].into_iter().chain(env::split_paths(path));
        let is_manager = |file: &PathBuf| file.is_absolute() && file.is_file();
        let mut manager =
            Command::new(directories.map(|directory| directory.join(name)).find(is_manager)?);
        // Shims set this variable, because a harness may not forward it.
        manager.env(format!("{}_ROOT", name.to_uppercase()), root);
        Some(manager)
    }
}

/// Parses the `#!` line of `script`: one program, or `env` and the program that it runs.
fn read_interpreters(script: &Path) -> Vec<String> {
    let mut tokens = providerctl_fs::read_shebang(script).into_iter();
    let first = tokens.next();
    let second = tokens.find(|token| !token.starts_with('-') && !token.contains('='));
    let uses_env = first.as_ref().is_some_and(|program| program.ends_with("/env"));
    first.into_iter().chain(second.filter(|_| uses_env)).collect()
}

/// Lists the real paths of the directories that `executable` was installed into.
pub(super) fn list_install_dirs(executable: &Path, home: &Path) -> Vec<PathBuf> {
    let Ok(real_path) = executable.canonicalize() else { return Vec::new() };
    let mut directories: Vec<PathBuf> = find_node_modules(&real_path).into_iter().collect();
    // A virtual environment's `python` is a symlink to a file outside it.
    for prefix in [executable, &real_path].into_iter().filter_map(find_prefix) {
        if prefix.join("pyvenv.cfg").is_file() {
            directories.push(prefix);
        } else if prefix != home
            && real_path.starts_with(&prefix)
            && !["/", "/usr"].map(Path::new).contains(&&*prefix)
        {
            directories.extend(
                ["lib", "lib64", "libexec", "ssl"]
                    .iter()
                    .filter_map(|name| join_nofollow(&prefix, name)),
            );
        }
    }
    directories
}

/// Returns the real path of the directory whose `bin` contains `executable`.
fn find_prefix(executable: &Path) -> Option<PathBuf> {
    executable
        .parent()
        .filter(|directory| directory.ends_with("bin"))?
        .parent()?
        .canonicalize()
        .ok()
}

/// Returns the outermost `node_modules` that contains `file`.
pub(super) fn find_node_modules(file: &Path) -> Option<PathBuf> {
    file.ancestors()
        .filter(|directory| directory.ends_with("node_modules"))
        .last()
        .map(Path::to_owned)
}

/// Returns the real path of the first of `args` that names a script or a package archive.
pub(super) fn find_code_argument(args: &[OsString], dir: &Path) -> Option<PathBuf> {
    args.iter().filter_map(|arg| arg.to_str()).find_map(|arg| {
        let value = arg
            .strip_prefix("--")
            .and_then(|option| option.split_once('='))
            .map_or(arg, |(_, value)| value);
        let file = dir.join(value.trim_start_matches("file:")).canonicalize().ok()?;
        (is_code(&file) && file.is_file()).then_some(file)
    })
}

pub(super) fn is_code(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| CODE_EXTENSIONS.iter().any(|candidate| extension == *candidate))
}

/// Lists the source package that contains `script`. If `is_shared` is true for its directory, lists
/// only its manifest and dependencies.
pub(super) fn list_package_paths(script: &Path, is_shared: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_package =
        |directory: &&Path| PACKAGE_MARKERS.iter().any(|marker| directory.join(marker).is_file());
    let mut paths = Vec::new();
    match script.ancestors().skip(1).find(is_package) {
        Some(directory) if is_shared(directory) => {
            paths.extend(join_nofollow(directory, "package.json"))
        }
        package => paths.extend(package.map(Path::to_owned)),
    }
    if script.extension().is_some_and(|extension| {
        ["js", "mjs", "cjs", "ts"].iter().any(|candidate| extension == *candidate)
    }) {
        paths.extend(
            script
                .ancestors()
                .skip(1)
                .filter_map(|directory| join_nofollow(directory, "node_modules")),
        );
    }
    paths
}

/// Joins `name` to `directory`, unless it is missing or a symlink, whose target a cloned project
/// controls.
fn join_nofollow(directory: &Path, name: &str) -> Option<PathBuf> {
    Some(directory.join(name))
        .filter(|path| path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()))
}
