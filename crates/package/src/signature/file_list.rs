//! Writes and parses the signed file list of a detached signature, and compares a directory to it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Write as _,
};

use protocol::{Digest, RelPath, delta::FileState};

use super::{PrivateKey, PublicKey};

const HEADER: &str = "providerctl-signature";
const VERSION: &str = "1";
/// The version of a listing that has `in-npm` lines, which providerctl 0.1.0 cannot read.
const VERSION_WITH_NPM_DIGESTS: &str = "2";
/// Maximum number of differences listed in a message.
const MAX_LISTED_DIFFERENCES: usize = 3;

/// The state of each file of a package.
pub(crate) type FileStates = BTreeMap<RelPath, FileState>;

/// The files that a detached signature covers.
#[derive(Default)]
pub(crate) struct SignedFileList {
    pub(crate) files: FileStates,
    /// The files that a git clone does not contain.
    pub(crate) not_in_git: BTreeSet<RelPath>,
    /// The files that `npm pack` omits.
    pub(crate) not_in_npm: BTreeSet<RelPath>,
    /// The digests of the files that npm packs with CRLF and git commits with LF.
    pub(crate) in_npm: BTreeMap<RelPath, Digest>,
}

impl SignedFileList {
    /// Signs the list with `key`, and returns the text of the signature file.
    pub(crate) fn sign(&self, key: &PrivateKey) -> String {
        let version = if self.in_npm.is_empty() { VERSION } else { VERSION_WITH_NPM_DIGESTS };
        let mut text = format!("{HEADER} {version}\nkey {}\n", key.public_key());
        for (path, FileState { digest, executable }) in &self.files {
            let mode = if *executable { "755" } else { "644" };
            let _ = writeln!(text, "file {mode} {} {path}", digest.to_hex());
        }
        text.extend(self.not_in_git.iter().map(|path| format!("not-in-git {path}\n")));
        text.extend(self.not_in_npm.iter().map(|path| format!("not-in-npm {path}\n")));
        text.extend(
            self.in_npm.iter().map(|(path, digest)| format!("in-npm {} {path}\n", digest.to_hex())),
        );
        let signature = key.sign(text.as_bytes());
        format!("{text}signature {signature}\n")
    }

    /// Parses a signature file, and verifies it against the key that it contains.
    pub(crate) fn parse(text: &str) -> Result<(PublicKey, Self), String> {
        let mut lines = text.lines();
        match lines.next().and_then(|line| line.split_once(' ')) {
            Some((HEADER, VERSION | VERSION_WITH_NPM_DIGESTS)) => {}
            Some((HEADER, version)) => {
                return Err(format!(
                    "has version `{version:.20}`, which needs a newer providerctl"
                ));
            }
            _ => return Err(format!("does not start with `{HEADER} {VERSION}`")),
        }
        let key =
            lines.next().and_then(|line| line.strip_prefix("key ")?.parse::<PublicKey>().ok());
        let key = key.ok_or("has no valid key on its second line")?;
        let (signed_text, last_line) = text.trim_end().rsplit_once('\n').unwrap_or_default();
        let signature =
            last_line.strip_prefix("signature ").ok_or("does not end with a signature")?;
        if !key.verify(format!("{signed_text}\n").as_bytes(), signature) {
            return Err("has been altered: its key did not sign this text".to_owned());
        }
        let mut listing = Self::default();
        for (index, line) in signed_text.lines().enumerate().skip(2) {
            listing
                .parse_line(line)
                .ok_or_else(|| format!("is malformed on line {}", index + 1))?;
        }
        Ok((key, listing))
    }

    fn parse_line(&mut self, line: &str) -> Option<()> {
        let is_new = match line.split_once(' ')? {
            ("not-in-git", path) => self.not_in_git.insert(path.parse().ok()?),
            ("not-in-npm", path) => self.not_in_npm.insert(path.parse().ok()?),
            ("in-npm", rest) => {
                let (hex, path) = rest.split_once(' ')?;
                self.in_npm
                    .insert(path.parse().ok()?, format!("sha256:{hex}").parse().ok()?)
                    .is_none()
            }
            ("file", rest) => {
                let (mode, rest) =
                    rest.split_once(' ').filter(|(mode, _)| ["644", "755"].contains(mode))?;
                let (hex, path) = rest.split_once(' ')?;
                let state = FileState {
                    digest: format!("sha256:{hex}").parse().ok()?,
                    executable: mode == "755",
                };
                self.files.insert(path.parse().ok()?, state).is_none()
            }
            _ => return None,
        };
        is_new.then_some(())
    }

    /// Checks that `actual` matches the signed files, allowing for those that git or npm omits.
    pub(crate) fn compare(&self, actual: &FileStates) -> Result<(), String> {
        let differences = self.list_differences(actual);
        let shown_differences =
            differences[..differences.len().min(MAX_LISTED_DIFFERENCES)].join(", ");
        match differences.len() {
            0 => Ok(()),
            1..=MAX_LISTED_DIFFERENCES => Err(format!("since it was signed, {shown_differences}")),
            count => Err(format!(
                "since it was signed, {shown_differences}, and {} more files differ",
                count - MAX_LISTED_DIFFERENCES
            )),
        }
    }

    fn list_differences(&self, actual: &FileStates) -> Vec<String> {
        // Git and npm omit either all of a set or none of it, so a partial omission is a change.
        let is_dropped =
            |set: &&BTreeSet<RelPath>| !set.iter().any(|path| actual.contains_key(path));
        let omitted_lists: Vec<_> =
            [&self.not_in_git, &self.not_in_npm].into_iter().filter(is_dropped).collect();
        let is_missing = |path: &RelPath| {
            !actual.contains_key(path) && !omitted_lists.iter().any(|set| set.contains(path))
        };
        let mut missing_files: HashMap<_, Vec<_>> = HashMap::new();
        for (path, state) in self.files.iter().rev().filter(|(path, _)| is_missing(path)) {
            missing_files.entry(state.digest).or_default().push(path);
        }
        let mut differences = Vec::new();
        for (path, state) in actual {
            differences.push(match self.files.get(path) {
                Some(signed_state) if signed_state == state => continue,
                Some(signed_state) if signed_state.digest != state.digest => {
                    format!("`{path}` was changed")
                }
                Some(_) if state.executable => format!("`{path}` was made executable"),
                Some(_) => format!("`{path}` lost its executable bit"),
                None => match missing_files.get_mut(&state.digest).and_then(Vec::pop) {
                    Some(old_path) => format!("`{old_path}` was renamed to `{path}`"),
                    None => format!("`{path}` was added"),
                },
            });
        }
        let removed_paths: BTreeSet<_> = missing_files.into_values().flatten().collect();
        differences.extend(removed_paths.into_iter().map(|path| format!("`{path}` was removed")));
        differences
    }
}
