//! Parses the data of a JSON file, a YAML file or a Markdown file's front matter, for an edit.

use std::{ops::Range, path::Path};

use diagnostics::Diagnostic;
use serde_json::Value;

use super::{Document, markdown::split_front_matter, yaml_edit};

/// A file with data, which is JSON unless the file's extension is that of YAML or Markdown.
pub struct DataFile {
    /// The data.
    pub value: Value,
    text: String,
    /// The bytes of `text` that are YAML; `None` for JSON.
    yaml_range: Option<Range<usize>>,
}

impl DataFile {
    /// Parses `bytes`, the content of the file `path`.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let text =
            str::from_utf8(bytes).map_err(|_| Diagnostic::error("the file is not UTF-8 text"))?;
        let body = text.trim_start_matches('\u{feff}');
        let start = text.len() - body.len();
        let yaml_range = match path.extension().and_then(|extension| extension.to_str()) {
            Some("yml" | "yaml") => Some(start..text.len()),
            Some("md") => {
                split_front_matter(body)?.map(|(range, _)| start + range.start..start + range.end)
            }
            _ => None,
        };
        let document = match yaml_range.clone() {
            Some(range) => Document::parse_yaml(path.into(), &text[range]),
            None => Document::parse_json(path.into(), body),
        };
        Ok(Self { value: document?.value, text: text.to_owned(), yaml_range })
    }

    /// Returns `true` if the data is YAML.
    pub fn is_yaml(&self) -> bool {
        self.yaml_range.is_some()
    }

    /// Returns the file with the YAML data `value`, in which only the changed values have new text.
    ///
    /// Returns `None` if the data is JSON, or if a changed value is shared through an anchor.
    pub fn rewrite_yaml(&self, value: &Value) -> Option<String> {
        let range = self.yaml_range.clone()?;
        let yaml = yaml_edit::rewrite_text(&self.text[range.clone()], &self.value, value)?;
        Some([&self.text[..range.start], &yaml, &self.text[range.end..]].concat())
    }
}
