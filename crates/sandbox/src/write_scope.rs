//! A directory tree that is writable except for some paths, whether or not those exist.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

/// A writable directory tree and its exceptions. Names are compared without regard to ASCII case,
/// as some file systems do.
#[derive(Debug, Clone, Default)]
pub struct WriteScope {
    /// The real path of the tree.
    pub root: PathBuf,
    /// Absolute paths that are protected, with their descendants.
    pub protected_paths: Vec<PathBuf>,
    /// Relative paths that are protected in every directory of the tree, with their descendants.
    pub protected_patterns: Vec<PathBuf>,
    /// Names of directories beneath which `protected_patterns` do not apply.
    pub exempt_directories: &'static [&'static str],
}

impl WriteScope {
    /// Returns `true` if the real `path` may be created, changed or deleted.
    pub fn is_writable(&self, path: &Path) -> bool {
        let Some(names) = self.list_checked_names(path) else { return false };
        let contains_pattern = |pattern: &PathBuf| {
            (0..names.len()).any(|index| has_prefix(names[index..].iter().copied(), pattern))
        };
        !self.protected_paths.iter().any(|protected| has_prefix(path, protected))
            && !self.protected_patterns.iter().any(contains_pattern)
    }

    /// Returns `true` if `path` may also be renamed or become a link. The parent directory of a
    /// protected path may not, because that would replace the protected path too.
    pub fn is_replaceable(&self, path: &Path) -> bool {
        let Some(names) = self.list_checked_names(path) else { return false };
        let is_parent = |pattern: &PathBuf| {
            (0..names.len()).any(|index| has_prefix(pattern, names[index..].iter().copied()))
        };
        self.is_writable(path)
            && !self.protected_paths.iter().any(|protected| has_prefix(protected, path))
            && (self.is_exempt(path) || !self.protected_patterns.iter().any(is_parent))
    }

    /// Returns `true` if `path` is in one of `exempt_directories`, or is one.
    pub(crate) fn is_exempt(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root)
            .is_ok_and(|relative| relative.iter().any(|name| self.is_exempt_name(name)))
    }

    fn is_exempt_name(&self, name: &OsStr) -> bool {
        self.exempt_directories.iter().any(|exempt| name == *exempt)
    }

    /// Lists the components of `path` between `root` and the first exempt directory.
    fn list_checked_names<'a>(&self, path: &'a Path) -> Option<Vec<&'a OsStr>> {
        let names = path.strip_prefix(&self.root).ok()?.iter();
        Some(names.take_while(|name| !self.is_exempt_name(name)).collect())
    }
}

fn has_prefix<'a>(
    names: impl IntoIterator<Item = &'a OsStr>,
    prefix: impl IntoIterator<Item = &'a OsStr>,
) -> bool {
    let mut names = names.into_iter();
    prefix
        .into_iter()
        .all(|expected| names.next().is_some_and(|name| name.eq_ignore_ascii_case(expected)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_classified() {
        let scope = WriteScope {
            root: "/.claude/project".into(),
            protected_paths: vec!["/.claude/project/docs/rules.md".into()],
            protected_patterns: vec![".claude".into(), ".github/hooks".into()],
            exempt_directories: &["node_modules"],
        };
        let cases = [
            ("src/main.rs", true, true),
            (".claude", false, false),
            (".CLAUDE/settings.json", false, false),
            (".claude-notes", true, true),
            ("app/.claude/skills/a", false, false),
            (".claude/node_modules/a", false, false),
            ("node_modules/a/.claude", true, true),
            (".github", true, false),
            (".github/workflows", true, true),
            (".github/hooks/a.json", false, false),
            ("docs", true, false),
            ("docs/rules.md", false, false),
            ("/elsewhere", false, false),
        ];
        for (name, writable, replaceable) in cases {
            let path = scope.root.join(name);
            let actual = (scope.is_writable(&path), scope.is_replaceable(&path));
            assert_eq!(actual, (writable, replaceable), "{name}");
        }
    }
}
