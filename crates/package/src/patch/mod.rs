//! Applies a user's patches to the source files of components, and derives patches from edits.
//!
//! A patch changes the source before it is parsed, so every harness gets the change, and the added
//! content is subject to permissions and approval.

mod change;
mod format;
mod merge;
mod name;
mod sources;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::Diagnostic;
use protocol::{Digest, RelPath};

use self::change::FileChange;
pub(crate) use self::sources::{Location, SourceFile};
pub use self::{
    change::FileContent,
    merge::includes_edit,
    name::PatchName,
    sources::{ComponentSources, FileEdit, SourcePath},
};
use crate::{
    Kind, Name,
    syntax::{has_conflict_markers, split_conflict_sides},
};

/// The kind and installed name of a component.
pub type ComponentKey = (Kind, Name);

/// The patch of each component.
pub type PatchFiles = BTreeMap<ComponentKey, PatchFile>;

/// The patches of one package.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Patches {
    /// The patches of each base, lowest first. Each set applies to the result of the preceding
    /// sets.
    pub inherited: Vec<PatchFiles>,
    /// The workspace's own patches, which change the result of `inherited`.
    pub files: PatchFiles,
    /// The side that takes precedence where a patch and its source change the same lines.
    pub strategy: MergeStrategy,
}

impl Patches {
    /// Returns `true` if the package has no patch.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.inherited.is_empty()
    }
}

/// The resolution of a merge conflict between a patch and its source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum MergeStrategy {
    /// Fails the load.
    #[default]
    Fail,
    /// Takes the lines of the patch.
    PreferPatch,
    /// Takes the lines of the source.
    PreferSource,
}

/// The unparsed patch of one component.
#[derive(Debug, Clone, PartialEq)]
pub struct PatchFile {
    /// The path of the file, for diagnostics.
    pub path: PathBuf,
    /// The text, with LF line endings.
    pub text: Arc<str>,
}

/// The changes of one patch, by path relative to the component.
type Changes = BTreeMap<RelPath, FileChange>;

impl PatchFile {
    /// Maximum size of a patch file, and of the content that it expands to.
    pub const MAX_LEN: u64 = 16 << 20;

    /// Decodes `bytes`, the content of the file `path`, with any line endings and byte order mark.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        if bytes.len() as u64 > Self::MAX_LEN {
            return Err(Self::create_size_error(path));
        }
        let text = crate::syntax::decode(bytes).map_err(|error| error.in_file(path))?;
        Ok(Self { path: path.into(), text: text.replace("\r\n", "\n").into() })
    }

    /// Hashes the patch together with its component `key`.
    pub fn compute_digest(&self, (kind, name): &ComponentKey) -> Digest {
        Digest::of(format!("{kind}:{name}\n{}", self.text))
    }

    /// Returns the error for a `path` that is not a regular file of at most [`Self::MAX_LEN`] bytes.
    pub fn create_size_error(path: &Path) -> Diagnostic {
        let limit = Self::MAX_LEN >> 20;
        Diagnostic::error(format!("a patch must be a file of at most {limit} MiB")).in_file(path)
    }

    /// Lists the files that the patch changes, relative to its component.
    pub fn list_paths(&self) -> Result<Vec<RelPath>, Diagnostic> {
        Ok(self.parse()?.into_keys().collect())
    }

    /// Returns the text with the changes of both sides, if the file has a merge conflict whose sides
    /// change different lines.
    pub fn merge_conflict_sides(&self) -> Option<String> {
        let [ours, theirs] =
            split_conflict_sides(&self.text)?.map(|text| format::parse_changes(&text).ok());
        let mut changes = theirs?;
        for (path, our_change) in ours? {
            let change = match changes.get(&path) {
                Some(their_change) => their_change.merge(&our_change)?,
                None => our_change,
            };
            changes.insert(path, change);
        }
        format::render_changes(&changes)
    }

    fn parse(&self) -> Result<Changes, Diagnostic> {
        if has_conflict_markers(&self.text) {
            return Err(Diagnostic::error("the patch has a merge conflict that cannot be resolved automatically")
                .in_file(&self.path)
                .hint("run `git checkout --ours` on the patch, edit the installed files so that they have the changes of both sides, and run `providerctl patch NAME`"));
        }
        format::parse_changes(&self.text).map_err(|error| {
            error.in_file(&self.path).hint("restore the patch from git, or delete it")
        })
    }
}
