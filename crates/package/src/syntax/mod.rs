//! Parses text, JSON, YAML and front matter, with source positions for diagnostics.

mod conflict_markers;
mod data_file;
mod document;
mod front_matter;
pub(crate) mod hidden;
mod json;
mod markdown;
mod yaml;
mod yaml_edit;

use std::{borrow::Cow, path::Path};

use diagnostics::{Diagnostic, Position};

pub(crate) use self::{
    conflict_markers::has_conflict_markers,
    document::{Document, Node},
    markdown::{Markdown, move_leading_comments},
    yaml::YamlMode,
};
pub use self::{
    conflict_markers::split_conflict_sides, data_file::DataFile, front_matter::FrontMatterDocument,
};

/// Parses `bytes`, the content of the file `path`, as JSON if that is its extension, or else as YAML.
pub fn parse_data_file(path: &Path, bytes: &[u8]) -> Result<serde_json::Value, Diagnostic> {
    let text = decode(bytes).map_err(|error| error.in_file(path))?;
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    let parse = if is_json { Document::parse_json } else { Document::parse_yaml };
    Ok(parse(path.to_owned(), &text)?.value)
}

/// Decodes `bytes` as UTF-8, or in the encoding that a byte order mark indicates.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let error_offset =
        if is_malformed { text.find(char::REPLACEMENT_CHARACTER) } else { text.find('\0') };
    match error_offset {
        Some(offset) => Err(Diagnostic::error("the file is not UTF-8 text")
            .at(Position::from_offset(&text, offset))
            .hint("save it as UTF-8")),
        None => Ok(text),
    }
}

/// Returns `text` with every line ending converted to a line feed.
pub(crate) fn normalize_newlines(text: &str) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}
