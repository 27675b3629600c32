//! Lists the texts that a plan changes, for display as a diff.

use std::path::PathBuf;

use diagnostics::Result;
use protocol::{
    Digest,
    delta::{DesiredValue, Syntax},
};
use serde::Serialize;

use super::{Plan, format_slot};
use crate::state::transaction::{FileVersion, HostFile, get_shared_path};

/// Maximum size of a file that is shown as text. Larger files are shown by digest.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// One file or entry, before and after.
#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    /// Path of the file.
    pub path: PathBuf,
    /// Label of the entry, or `None` for the whole file.
    pub entry: Option<String>,
    /// Current text, if any. An entry's value may be a secret, so only its digest is shown.
    pub before: Option<String>,
    /// Text after the apply, or `None` if it is deleted.
    pub after: Option<String>,
}

/// Lists all changes of `plan`, except those to the lockfile and the approvals.
pub(super) fn list_differences(plan: &Plan) -> Result<Vec<Difference>> {
    let read_text = |digest: Option<Digest>| -> Result<_> {
        let Some(digest) = digest else { return Ok(None) };
        let bytes = plan.contents.get(&digest)?;
        let text =
            if bytes.len() > MAX_TEXT_BYTES { None } else { String::from_utf8(bytes.read()?).ok() };
        Ok(Some(text.unwrap_or_else(|| format_digest(digest))))
    };
    let mut differences = Vec::new();
    let host_files = plan.transaction.host_files.iter();
    for step in host_files.filter(|step| {
        matches!(step.file, HostFile::Manifest | HostFile::LocalManifest | HostFile::Patch)
    }) {
        let (before, after) = (read_text(step.prior)?, read_text(step.desired)?);
        differences.push(Difference { path: step.path.clone(), entry: None, before, after });
    }
    for changes in &plan.transaction.targets {
        for step in &changes.files {
            let read_version = |version: Option<FileVersion>| {
                read_text(version.map(|version| version.state.digest))
            };
            let (before, after) = (read_version(step.prior)?, read_version(step.desired)?);
            differences.push(Difference {
                path: changes.target.dir.join(&step.path),
                entry: None,
                before,
                after,
            });
        }
        for file in changes.shared.iter().map(|step| &step.file) {
            differences.extend(file.edits.iter().map(|edit| Difference {
                path: get_shared_path(&changes.target, file),
                entry: Some(format_slot(&edit.slot)),
                before: edit.prior.map(format_digest),
                after: match &edit.desired {
                    DesiredValue::Value(value) => Some(format_value(file.syntax, value)),
                    DesiredValue::Saved(fragment) => Some(format_digest(fragment.digest)),
                    DesiredValue::Absent(_) => None,
                },
            }));
        }
    }
    Ok(differences)
}

fn format_digest(digest: Digest) -> String {
    format!("({digest})\n")
}

fn format_value(syntax: Syntax, value: &str) -> String {
    let json = serde_json::from_str::<serde_json::Value>(value)
        .ok()
        .filter(|_| syntax != Syntax::Markdown);
    json.map_or_else(|| value.to_owned(), |json| format!("{json:#}\n"))
}
