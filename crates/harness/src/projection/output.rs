//! The types that make up a projection.

use std::sync::Arc;

use package::{Blob, FileList, Name};
use protocol::{
    Digest, RelPath,
    delta::{Slot, Syntax},
};
use serde::{Deserialize, Serialize};

/// One component in every enabled harness.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    /// Files and entries to write.
    pub outputs: Vec<Output>,
    /// Notes about harnesses that skip the component or lose part of it.
    pub notes: Vec<Note>,
    /// `true` if an output calls `providerctl mcp run`.
    pub uses_launcher: bool,
}

/// A directory, file or entry to write. Several components may produce an identical output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The harness whose provider writes it, or [`crate::SHARED`].
    pub writer: Name,
    /// Path in the writer's target.
    pub path: RelPath,
    /// Content to write.
    pub content: OutputContent,
    /// The enabled harnesses that get the component from it.
    pub readers: Arc<[Name]>,
}

/// The content of an [`Output`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum OutputContent {
    /// A directory of files.
    #[serde(rename = "Folder")]
    Directory(FileList),
    /// One file.
    File(Blob),
    /// One entry of a shared file.
    Entry {
        /// Syntax of the file.
        syntax: Syntax,
        /// Position of the entry in the file.
        slot: Slot,
        /// The value as JSON, or a region's text.
        value: String,
        /// The digest that the entry has once it is written.
        digest: Digest,
    },
}

/// A diagnostic about one component in one harness.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Note {
    /// The harness.
    pub harness: Name,
    /// Effect on the component in that harness.
    pub kind: NoteKind,
    /// Reason, phrased to follow "HARNESS, which": `cannot restrict an agent's tools`.
    pub message: String,
    /// `true` if accepting the loss of a restriction would install the component.
    pub waivable: bool,
}

/// The category of a [`Note`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// The harness does not get the component.
    Skipped,
    /// The harness gets the component with a feature missing.
    Lost,
    /// The harness also reads a copy that is intended for another harness.
    AlsoRead,
    /// The harness gets the component without a cosmetic detail.
    Cosmetic,
}
