//! Recomputes the hashes that other tools record for their installed files.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
};

use protocol::{Digest, Hasher};
use walkdir::WalkDir;

/// The algorithm with which a tool hashes a skill's directory.
#[derive(Clone, Copy)]
pub(super) enum DirectoryHashAlgorithm {
    /// `computedHash` in version 1 of `skills-lock.json`, whose order depends on the locale.
    SkillsV1,
    /// `computedHash` in version 2 of `skills-lock.json`.
    SkillsV2,
    /// `hash` in `kasetto.lock`.
    Kasetto,
}

impl DirectoryHashAlgorithm {
    /// Returns the files of `directory` if they have the hash `expected`, or else an empty list.
    pub(super) fn list_matching_files(self, directory: &Path, expected: &str) -> Vec<PathBuf> {
        let files = list_files(directory);
        if self.compute_hash(directory, &files).as_deref() == Some(expected) {
            files
        } else {
            Vec::new()
        }
    }

    fn compute_hash(self, directory: &Path, files: &[PathBuf]) -> Option<String> {
        let to_relative = |file| Path::strip_prefix(file, directory).ok()?.to_str();
        let mut names: Vec<_> =
            files.iter().map(|file| to_relative(file)).collect::<Option<_>>()?;
        names.retain(|name| !name.split('/').any(|segment| segment == "__pycache__"));
        match self {
            Self::SkillsV1 => names.sort_by_cached_key(|name| name.to_lowercase()),
            Self::SkillsV2 => names.sort_unstable(),
            Self::Kasetto => names.sort_unstable_by_key(|name| Path::new(*name)),
        }
        let mut hasher = Hasher::default();
        for name in names {
            let content = fs::read(directory.join(name)).ok()?;
            match self {
                Self::SkillsV1 => hasher.update(name).update(content),
                Self::SkillsV2 => {
                    let content = normalize_newlines(&content);
                    hasher.update(format!("{name}\0{}\0", content.len())).update(content)
                }
                Self::Kasetto => hasher.update(name).update([0]).update(content).update([0]),
            };
        }
        Some(hasher.finish().to_hex())
    }
}

/// Lists the regular files of the skill in `directory`. A lockfile may name any other directory.
pub(super) fn list_files(directory: &Path) -> Vec<PathBuf> {
    if !directory.join("SKILL.md").is_file() {
        return Vec::new();
    }
    let entries = WalkDir::new(directory).into_iter().filter_map(Result::ok);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// Returns `true` if the file at `path` has the `sha256:` digest `expected`, with CRLF read as LF.
pub(super) fn has_text_digest(path: &Path, expected: &str) -> bool {
    let has_digest = |content: &[u8]| expected.ends_with(&Digest::of(content).to_hex());
    path.is_file()
        && fs::read(path)
            .is_ok_and(|bytes| has_digest(&bytes) || has_digest(&normalize_newlines(&bytes)))
}

/// Replaces each CRLF of `content` with LF, unless it is binary.
fn normalize_newlines(content: &[u8]) -> Cow<'_, [u8]> {
    if content.contains(&0) || !content.contains(&b'\r') {
        return content.into();
    }
    package::convert_to_lf(content).into()
}
