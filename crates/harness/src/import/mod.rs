//! Imports the existing configuration of harnesses into one plain package, using their layouts.

mod config;
mod markup;
mod merge;
mod prose;
mod scan;
pub(crate) mod server;
mod server_options;

use std::path::{Path, PathBuf};

use diagnostics::Diagnostic;
use package::{Blob, FileList, Kind, Name};
use protocol::{Digest, RelPath, delta::Slot};
use serde::Serialize;
use serde_json::Value;

use crate::{Homes, Layout, Scope};

/// The inputs of an import.
pub struct Importer<'a> {
    /// Layouts of the harnesses to scan. The shared paths are always scanned.
    pub layouts: &'a [Layout],
    /// The scope.
    pub scope: Scope,
    /// The harnesses' homes.
    pub homes: &'a Homes,
    /// The project's real path. In project scope, nothing outside it is read.
    pub project_root: &'a Path,
    /// Name of the package, also used for its hook and setting components.
    pub name: &'a Name,
    /// Returns `true` for an origin that a package has already installed.
    pub is_managed: &'a dyn Fn(&Origin) -> bool,
}

/// The file, skill directory or entry that a component was read from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Origin {
    /// The harness that owns the path, or [`crate::SHARED`].
    pub writer: Name,
    /// The path, in that writer's target.
    pub path: RelPath,
    /// The entry, unless it is the whole file or directory.
    pub slot: Option<Slot>,
}

/// The package built from the scanned components.
#[derive(Debug, Default)]
pub struct Import {
    /// Imported components.
    pub items: Vec<Item>,
    /// Files of the package. None contains a detected secret.
    pub files: Vec<(RelPath, Blob)>,
    /// Warnings about the components that were not imported.
    pub skipped: Vec<Diagnostic>,
}

/// One component of an [`Import`].
#[derive(Debug, Clone, Serialize)]
pub struct Item {
    /// Kind of the component.
    pub kind: Kind,
    /// Name of the component.
    pub name: Name,
    /// Origins of all merged copies.
    pub origins: Vec<Origin>,
    /// Names of the variables that replaced secrets.
    pub secrets: Vec<String>,
    /// Reason to keep the original files, if replacing them would change what a harness loads.
    #[serde(rename = "stays")]
    pub keep_reason: Option<String>,
}

impl Importer<'_> {
    /// Scans every path of every layout, and merges the results.
    pub fn run(&self) -> Import {
        merge::merge_copies(scan::scan_layouts(self))
    }
}

/// One copy of a component in one harness.
struct ScannedCopy {
    kind: Kind,
    /// Name in that harness.
    name: String,
    origin: Origin,
    /// The origin's absolute path, for messages.
    file: PathBuf,
    /// Real path of `file`, if it is a symlink.
    link: Option<PathBuf>,
    /// The converted component, or the reason why a package cannot represent it.
    converted: Result<Converted, String>,
}

/// A component converted to the plain package format.
struct Converted {
    body: ImportedBody,
    /// Digest that is equal for equivalent copies in different dialects.
    fingerprint: Digest,
    secrets: Vec<String>,
    keep_reason: Option<String>,
}

enum ImportedBody {
    Skill(FileList),
    Markdown(String),
    Server(Value),
    /// An event, and a group of hooks for it.
    Hooks(String, Value),
    /// The name of a list of permission rules, and one rule.
    Rule(String, Value),
}

impl Converted {
    fn new(body: ImportedBody, fingerprint: impl AsRef<[u8]>) -> Self {
        Self { body, fingerprint: Digest::of(fingerprint), secrets: Vec::new(), keep_reason: None }
    }

    /// Records that the conversion dropped `keys` of the original.
    fn with_dropped_keys(mut self, keys: &[String]) -> Self {
        if !keys.is_empty() {
            self.keep_reason =
                Some(format!("a package cannot represent its {}", diagnostics::join_quoted(keys)));
        }
        self
    }
}
