//! Finds the files of a local source whose CRLF line endings git does not store.
//!
//! These files are read with LF, so that every checkout of a source yields the same digests.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use diagnostics::lock;

use super::{Origin, SourceDir, Tree, git_index::run_git};

/// Lists the files under `root` that have CRLF in the working tree and LF in a commit.
///
/// The list is empty outside a repository, where nothing converts line endings.
pub(super) fn list_converted_files(root: &Path) -> HashSet<String> {
    let Some(listing) = list_line_endings(root) else { return HashSet::new() };
    let setting = run_git(root, &["config", "--type=bool-or-str", "core.autocrlf"]);
    let is_autocrlf = setting.is_ok_and(|value| matches!(value.trim_ascii(), b"true" | b"input"));
    filter_paths(&listing, |info| is_converted(info, is_autocrlf)).map(str::to_owned).collect()
}

impl Tree {
    pub(super) fn is_signed_with_crlf(&self, real_path: &str) -> bool {
        let files = lock(&self.signed_crlf_files);
        !files.is_empty() && files.contains(&self.root.join(real_path))
    }
}

impl SourceDir {
    /// Stops converting the file at the absolute `path`, because a signature covers it with CRLF.
    pub(crate) fn keep_crlf(&self, path: &Path) {
        lock(&self.tree.signed_crlf_files).insert(path.to_owned());
    }

    /// Lists, by absolute path, the files that `eol=crlf` gives CRLF in every checkout. These files
    /// are read with CRLF, although a commit has LF.
    pub(crate) fn list_forced_crlf_files(&self) -> HashSet<PathBuf> {
        let is_local = self.tree.origin == Origin::Local;
        let listing =
            is_local.then(|| list_line_endings(self.root())).flatten().unwrap_or_default();
        let is_forced = |info: &str| {
            info.trim_end().strip_suffix("eol=crlf").is_some_and(|info| is_converted(info, true))
        };
        filter_paths(&listing, is_forced).map(|path| self.root().join(path)).collect()
    }
}

/// Interprets the `info` columns of `git ls-files --eol`: index, working tree and attributes.
fn is_converted(info: &str, is_autocrlf: bool) -> bool {
    let mut columns = info.split_whitespace();
    let (Some(index), Some("w/crlf" | "w/mixed"), Some(attribute)) =
        (columns.next(), columns.next(), columns.next())
    else {
        return false;
    };
    // With these attributes, every checkout has the same line endings.
    if attribute == "attr/-text" || columns.next() == Some("eol=crlf") {
        return false;
    }
    match index {
        "i/lf" => true,
        "i/" | "i/none" => is_autocrlf || attribute != "attr/",
        _ => false,
    }
}

fn list_line_endings(root: &Path) -> Option<String> {
    let args = ["ls-files", "-z", "--eol", "--cached", "--others", "--exclude-standard"];
    Some(String::from_utf8_lossy(&run_git(root, &args).ok()?).into_owned())
}

/// Iterates over the paths in `listing` whose info columns satisfy `predicate`.
fn filter_paths(listing: &str, predicate: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    let records = listing.split('\0').filter_map(|record| record.split_once('\t'));
    records.filter(move |(info, _)| predicate(info)).map(|(_, path)| path)
}

#[cfg(test)]
mod tests {
    use super::is_converted;

    #[test]
    fn only_line_endings_that_git_converts_are_normalized() {
        let cases = [
            ("i/lf    w/crlf  attr/", false, true),
            ("i/lf    w/lf    attr/", true, false),
            ("i/crlf  w/crlf  attr/", true, false),
            ("i/lf    w/crlf  attr/text eol=crlf", true, false),
            ("i/      w/crlf  attr/", false, false),
            ("i/      w/crlf  attr/", true, true),
            ("i/      w/mixed attr/text=auto", false, true),
            ("i/      w/crlf  attr/-text", true, false),
            ("i/-text w/-text attr/", true, false),
        ];
        for (info, is_autocrlf, expected) in cases {
            assert_eq!(is_converted(info, is_autocrlf), expected, "{info}, {is_autocrlf}");
        }
    }
}
