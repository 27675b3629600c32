//! Locates a project's git data and lists its tracked files.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use providerctl_fs::path_from_bytes;

/// The git repository of a project.
pub(super) struct Repository {
    /// The `.git` of the checkout: a directory, or a file that points to one.
    pub(super) entry: PathBuf,
    /// The directory with the objects, configuration and hooks, if `entry` resolves to one.
    pub(super) git_directory: Option<PathBuf>,
}

impl Repository {
    /// Finds the repository that contains `project`, unless it also contains all of `home`.
    pub(super) fn discover(project: &Path, home: &Path) -> Option<Self> {
        let directories = project.ancestors().take_while(|directory| !home.starts_with(directory));
        let (entry, metadata) =
            directories.map(|directory| directory.join(".git")).find_map(|entry| {
                let metadata = entry.symlink_metadata().ok()?;
                Some((entry, metadata))
            })?;
        let git_directory =
            if metadata.is_dir() { Some(entry.clone()) } else { resolve_git_directory(&entry) };
        Some(Self { entry, git_directory })
    }

    /// Lists the tracked files that are among the real `paths`, or beneath them.
    pub(super) fn list_tracked_files(
        &self,
        paths: &[impl AsRef<OsStr>],
    ) -> io::Result<Vec<PathBuf>> {
        let checkout = self.entry.parent().unwrap_or(&self.entry);
        let mut git = Command::new("git");
        git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).current_dir(checkout);
        // With automatic discovery, git could treat committed files as a repository.
        git.args(["--git-dir=.git", "--literal-pathspecs", "-c", "core.fsmonitor=false"]);
        let output = git.args(["ls-files", "-z", "--"]).args(paths).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
        }
        let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| checkout.join(path_from_bytes(name))).collect())
    }
}

/// Resolves the git directory of a worktree or submodule. A server may have written `entry`, so
/// the path in it is validated.
fn resolve_git_directory(entry: &Path) -> Option<PathBuf> {
    let checkout = entry.parent()?;
    let read_real_path =
        |file: &Path, prefix| package::read_git_path(file, prefix)?.canonicalize().ok();
    let git_dir = read_real_path(entry, "gitdir:")?;
    if read_real_path(&git_dir.join("gitdir"), "").is_some_and(|backlink| backlink == entry) {
        let worktrees = git_dir.parent().filter(|directory| directory.ends_with("worktrees"))?;
        return worktrees
            .parent()
            .filter(|git_directory| git_directory.join("objects").is_dir())
            .map(Path::to_owned);
    }
    checkout
        .ancestors()
        .skip(1)
        .any(|outer| git_dir.starts_with(outer.join(".git/modules")))
        .then_some(git_dir)
}
