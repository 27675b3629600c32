//! Verifies a server's package directory against its approval, since `git pull` can change it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use protocol::Digest;
use workspace::{ApprovedRoot, normalize_digest};

use crate::repository::Repository;

/// Fails if a file has changed, or if git tracks a new file that the server might load. Untracked
/// additions, such as installed dependencies, belong to the user.
pub(super) fn verify_root(root: &ApprovedRoot, home: &Path) -> Result<()> {
    for (path, approved_digest) in &root.files {
        let path = root.dir.join(path);
        if !has_digest(&path, *approved_digest) {
            return Err(create_refusal_error(&path, "has changed since this server was approved")
                .hint("review it with `providerctl apply`"));
        }
    }
    let dir = root.dir.canonicalize().path_context("find", &root.dir)?;
    let Some(repository) = Repository::discover(&dir, home) else { return Ok(()) };
    let additions = list_additions(root, &dir).path_context("list", &dir)?;
    if additions.is_empty() {
        return Ok(());
    }
    let tracked_files = repository.list_tracked_files(&[&dir]).path_context("query git for", &dir).map_err(|error| {
        error.hint("it contains files that are not in the package: put `git` on the harness's `PATH`, or delete them")
    })?;
    match tracked_files.iter().find(|file| file.ancestors().any(|path| additions.contains(path))) {
        Some(file) => {
            Err(create_refusal_error(file, "is committed, but is not part of the approved package")
                .hint("if it was added to the package, review it with `providerctl apply`")
                .hint("if not, remove it from git with `git rm`"))
        }
        None => Ok(()),
    }
}

/// Lists the outermost paths in `dir` that are neither approved files nor their ancestors.
fn list_additions(root: &ApprovedRoot, dir: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let files: BTreeSet<_> = root.files.keys().map(|path| dir.join(path)).collect();
    let ancestors = files.iter().flat_map(|file| file.ancestors().skip(1));
    let directories: BTreeSet<_> =
        ancestors.filter(|directory| directory.starts_with(dir)).collect();
    let mut additions = BTreeSet::new();
    for directory in &directories {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let path = entry.path();
            // Through a symlink, an identical file could load different sibling files.
            let is_known = files.contains(&path) || directories.contains(path.as_path());
            if !is_known || entry.file_type()?.is_symlink() {
                additions.insert(path);
            }
        }
    }
    Ok(additions)
}

/// Returns `true` if the file at `path` has the `expected` digest, with either line ending.
pub(super) fn has_digest(path: &Path, expected: Digest) -> bool {
    File::open(path).and_then(Digest::from_reader).is_ok_and(|(digest, _)| {
        normalize_digest(path, digest, &[Some(expected)]).is_ok_and(|digest| digest == expected)
    })
}

fn create_refusal_error(path: &Path, problem: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("`{}` {problem}", path.display()))
}
