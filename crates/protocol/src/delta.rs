//! Defines `providerctl-bundle/1`: a list of changes to entries, whose ownership only the host tracks.
//!
//! The bundle is one JSON document, a [`Delta`]; its bundle digest and artifact digest are both the
//! digest of its bytes. File contents are in a separate pack, so that several targets share one
//! copy.

use std::{
    fs::File,
    io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{BundleRef, Digest, Profile, Reason, Refusal, RelPath};

/// The format's name in `bundle_formats` and `--bundle-format`.
pub const FORMAT: &str = "providerctl-bundle/1";

/// The environment variable with the directory of a provider's state for the target.
pub const STATE_DIR_VAR: &str = "PROVIDERCTL_PROVIDER_STATE";

/// The command with which a provider keeps running and serves requests from its standard input.
pub const SESSION: &str = "session";

/// Returns the identity of the bundle `json`, a serialized [`Delta`].
pub fn compute_bundle_ref(json: &[u8]) -> BundleRef {
    let digest = Digest::of(json);
    BundleRef {
        bundle_format: FORMAT.to_owned(),
        bundle_digest: digest,
        artifact_digest: digest,
        bundle_size: json.len() as u64,
    }
}

/// The changes to one target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delta {
    /// The harness that the changes are for.
    pub harness_id: String,
    /// The file that every [`Extent`] points into.
    pub pack: PathBuf,
    /// Paths that resolve to another location. A provider never follows symlinks itself.
    pub redirects: Vec<Redirect>,
    /// Changes to whole files.
    pub files: Vec<FileChange>,
    /// Changes to entries of shared files.
    pub shared: Vec<SharedFile>,
    /// Directories to remove afterwards if they are empty, children before parents.
    #[serde(rename = "tidy")]
    pub prune_dirs: Vec<RelPath>,
}

impl Delta {
    /// Rejects a delta with paths outside the namespaces of `profile`.
    pub fn check_namespaces(&self, profile: &Profile) -> Result<(), Refusal> {
        let files = self.files.iter().map(|file| &file.path);
        // An instruction file in the target's root may have files of the same name in
        // subdirectories.
        let is_nested = |file: &&SharedFile| {
            file.syntax == Syntax::Markdown
                && profile
                    .native_namespaces
                    .iter()
                    .any(|root| root.as_str() == file.path.file_name())
        };
        let nested_paths = self.shared.iter().filter(is_nested).map(|file| &file.path);
        let shared_paths =
            self.shared.iter().filter(|file| !is_nested(file)).map(|file| &file.path);
        let is_ancestor = |dir: &RelPath| {
            profile
                .native_namespaces
                .iter()
                .chain(nested_paths.clone())
                .any(|root| root.is_within(dir))
        };
        let dirs = self.prune_dirs.iter().filter(|dir| !is_ancestor(dir));
        files.chain(shared_paths).chain(dirs).try_for_each(|path| profile.check_path(path))?;
        let is_normalized = |path: &Path| {
            path.is_absolute()
                && path.parent().is_some()
                && path.components().all(|part| part != Component::ParentDir)
        };
        match self.redirects.iter().find(|redirect| !is_normalized(&redirect.real)) {
            Some(redirect) => {
                let detail = format!("`{}` is not redirected to a real path", redirect.path);
                Err(Reason::PathEscapesTarget.with_detail(detail))
            }
            None => Ok(()),
        }
    }
}

/// A mapping of `path` and its descendants to `real`. The longest matching `path` applies.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Redirect {
    /// A file or directory, relative to the target.
    pub path: RelPath,
    /// An absolute path without symlinks, which need not exist yet.
    pub real: PathBuf,
}

/// The content digest and executable bit of a whole file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileState {
    /// Digest of the content.
    pub digest: Digest,
    /// `true` if the owner may execute the file.
    pub executable: bool,
}

/// A byte range in the pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Offset of the first byte.
    pub offset: u64,
    /// Length in bytes.
    pub len: u64,
}

impl Extent {
    /// Reads this range of `pack`.
    pub fn read(self, pack: &File) -> io::Result<Vec<u8>> {
        // `len` is untrusted, and may exceed the available memory.
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.len as usize)?;
        bytes.resize(self.len as usize, 0);
        crate::sys::read_exact_at(pack, &mut bytes, self.offset)?;
        Ok(bytes)
    }
}

/// The creation, replacement or deletion of one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// The file, relative to the target.
    pub path: RelPath,
    /// The state required before the change; `None` if the file must not exist.
    pub prior: Option<FileState>,
    /// The file after the change; `None` deletes it.
    pub desired: Option<NewFile>,
}

/// The content of a file to write.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct NewFile {
    /// Digest and executable bit of the file.
    pub state: FileState,
    /// Byte range of the content in the pack.
    pub extent: Extent,
    /// Exact permission bits. If `None`, a replaced file keeps its mode and a new file uses the
    /// umask.
    pub mode: Option<u32>,
}

/// The syntax of a shared file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    /// Strict JSON.
    Json,
    /// JSON with comments and trailing commas.
    Jsonc,
    /// TOML.
    Toml,
    /// Markdown with marked regions.
    Markdown,
}

/// The address of one entry in a shared file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// The value at this path of keys.
    Key(Vec<String>),
    /// The list item with this value. Items have no name, so a modified item is a different item.
    Item {
        /// The path of keys to the list.
        list: Vec<String>,
        /// The digest of the item's value.
        value: Digest,
    },
    /// The region of this name.
    Region(String),
}

/// The locking protocol that a harness uses for a file that it rewrites.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Locking {
    /// No lock.
    #[default]
    None,
    /// A lock directory with the file's name and the suffix `.lock`.
    #[serde(rename = "folder")]
    Directory,
    /// A `flock` on the sibling file `.mcp-writer.lock`, which only the harness may create or delete.
    Flock,
}

/// The changes to one shared file, made in one read and one write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SharedFile {
    /// The file, relative to the target.
    pub path: RelPath,
    /// Syntax of the file.
    pub syntax: Syntax,
    /// The harness's locking protocol for the file.
    pub locking: Locking,
    /// The harness's path for the file, if outside the target. The lock is a sibling of this path.
    #[serde(rename = "beside")]
    pub lock_anchor: Option<PathBuf>,
    /// Permission bits for the file if it is created.
    pub mode: Option<u32>,
    /// `true` to delete the file if it is blank after the edits.
    pub remove_if_blank: bool,
    /// The edits to apply.
    pub edits: Vec<Edit>,
}

/// The insertion, replacement or removal of one entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// Address of the entry.
    pub slot: Slot,
    /// The digest required before the edit; `None` if the entry must be absent.
    pub prior: Option<Digest>,
    /// State of the entry after the edit.
    pub desired: DesiredValue,
}

/// The state of an entry after an [`Edit`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DesiredValue {
    /// A value as JSON in any syntax, or a region's text, to be formatted in the file's style.
    Value(String),
    /// An entry saved from this file, to be restored with its original text and position.
    Saved(Fragment),
    /// No entry. Emptied containers are restored to the state in the [`ContainerSnapshot`].
    Absent(ContainerSnapshot),
}

/// The exact text of one entry. Of other entries, only digests of the adjacent names are stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fragment {
    /// The entry's digest.
    pub digest: Digest,
    /// Text and position of the entry, in an encoding that is private to the editor.
    pub text: String,
}

/// The state of an entry's containers before the first insertion. The default value removes every
/// emptied container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerSnapshot {
    /// Number of containers on the entry's path that existed, excluding the file's top level.
    pub depth: usize,
    /// Text of the deepest existing container, if it was empty.
    pub blank: Option<String>,
}

/// An entry that a commit skipped, because it matched neither the prior nor the desired state. A
/// provider lists these under the key "left_alone" in its reply to `apply-operation`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SkippedEntry {
    /// The file, relative to the target.
    pub path: RelPath,
    /// Address of the entry; `None` for the whole file.
    pub slot: Option<Slot>,
}
