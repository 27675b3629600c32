//! Parses a standalone Markdown file, for importing harness files into a package.

use std::path::Path;

use diagnostics::Diagnostic;
use serde_json::{Map, Value};

use super::{
    Markdown, YamlMode, decode,
    markdown::{FENCE, format_scalar},
    normalize_newlines,
};

/// Front matter and body, parsed as leniently as the files of a package.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FrontMatterDocument {
    /// The front matter; empty if there is none.
    pub fields: Map<String, Value>,
    /// The text after the front matter, with LF line endings.
    pub body: String,
}

impl FrontMatterDocument {
    /// Parses `bytes`, the content of `file`.
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let text = decode(bytes).map_err(|error| error.in_file(file))?;
        let markdown = Markdown::parse(file.into(), normalize_newlines(&text), YamlMode::Lenient)?;
        let fields = markdown.front_matter.value.as_object().cloned().unwrap_or_default();
        Ok(Self { fields, body: markdown.body().to_owned() })
    }

    /// Formats `key` and `value` as one line of front matter that does not contain `---`.
    pub fn format_line(key: &str, value: &Value) -> String {
        format!("{}: {value}\n", format_scalar(key)).replace(FENCE, r"--\u002d")
    }
}
