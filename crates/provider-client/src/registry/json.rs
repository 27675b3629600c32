//! Reads and writes the registry's JSON files: layouts, release manifests and registrations.

use std::{fs, io, path::Path};

use diagnostics::{Diagnostic, IoContext, Position, Result};
use providerctl_fs::durable;
use serde::{Serialize, de::DeserializeOwned};

/// Reads a JSON document that the user may have edited.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = fs::read_to_string(path).path_context("read", path)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
        let position = Position { line: cause.line(), column: cause.column() };
        let suffix = format!(" at line {} column {}", position.line, position.column);
        let message = cause.to_string();
        Diagnostic::error(message.trim_end_matches(&suffix)).in_file(path).at(position).into()
    })
}

/// Replaces the file at `path` with `value` as JSON.
pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let json =
        serde_json::to_vec_pretty(value).map_err(io::Error::from).path_context("write", path)?;
    durable::replace_private_file(path, &json)
}
