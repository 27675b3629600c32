//! Detects edits in kasetto's copies of a command, agent or instruction. Its lockfile has only the
//! hash of the source file, which it renders differently for each harness.

use std::path::{Path, PathBuf};

use entry::Document;
use package::FrontMatterDocument;
use protocol::{
    Digest,
    delta::{Slot, Syntax},
};
use providerctl_fs::durable;
use serde_json::{Map, Value};

use super::hashes::has_text_digest;

/// The front matter keys that kasetto writes to a Cursor rule.
const RULE_KEYS: [&str; 3] = ["description", "globs", "alwaysApply"];

/// The known versions of the source file of one asset.
pub(super) struct SourceVersions<'a> {
    locked_hash: &'a str,
    documents: Vec<FrontMatterDocument>,
}

impl<'a> SourceVersions<'a> {
    /// Collects `latest_source`, and the first of `copies` that has `locked_hash`.
    pub(super) fn collect(
        latest_source: Option<&[u8]>,
        locked_hash: &'a str,
        copies: &[PathBuf],
    ) -> Self {
        let verbatim_copy = copies.iter().find(|path| has_text_digest(path, locked_hash));
        let locked_source = verbatim_copy.and_then(|path| read_regular_file(path));
        let sources = latest_source.into_iter().chain(locked_source.as_deref());
        let documents = sources.filter_map(parse_document).collect();
        Self { locked_hash, documents }
    }

    /// Returns `true` if the file at `path` is a rendering of a version of the asset of `kind`.
    pub(super) fn matches_file(&self, path: &Path, kind: &str) -> bool {
        let Some(bytes) = read_regular_file(path) else { return false };
        if path.extension().is_some_and(|extension| extension == "toml") {
            let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            return self.documents.iter().any(|source| matches_toml_command(&text, source));
        }
        let Some(copy) = parse_document(&bytes) else { return false };
        self.documents.iter().any(|source| {
            source.body.trim() == copy.body.trim()
                && matches_fields(&copy.fields, &source.fields, path, kind)
        })
    }

    /// Returns `true` if the block `name` in `file` is absent, or has the body of a version.
    pub(super) fn matches_block(&self, file: &Path, name: &str) -> bool {
        let Some(block) = read_block(file, name) else { return true };
        let hash_line_prefix = format!("<!-- {name} source-sha256:");
        let lines = block.lines().skip_while(|line| line.starts_with(&hash_line_prefix));
        let body = lines.collect::<Vec<_>>().join("\n");
        let has_locked_hash =
            |ending: &&str| Digest::of(format!("{body}{ending}")).to_hex() == self.locked_hash;
        ["", "\n"].iter().any(has_locked_hash)
            || self.documents.iter().any(|source| source.body.trim() == body.trim())
    }
}

/// Returns `true` if `copy` is the front matter that kasetto writes to `path` for `source`.
fn matches_fields(
    copy: &Map<String, Value>,
    source: &Map<String, Value>,
    path: &Path,
    kind: &str,
) -> bool {
    let is_cursor_file = path.iter().any(|segment| segment == ".cursor");
    let mut expected = source.clone();
    match kind {
        "command" if is_cursor_file => expected.clear(),
        "instruction" => {
            expected.retain(|key, _| is_cursor_file && RULE_KEYS.contains(&key.as_str()));
            if let Some(Value::Array(globs)) = expected.get("globs") {
                let globs: Vec<_> = globs.iter().filter_map(Value::as_str).collect();
                expected["globs"] = globs.join(", ").into();
            }
        }
        "agent" if !source.contains_key("name") => {
            expected.extend(copy.get("name").map(|name| ("name".to_owned(), name.clone())));
        }
        _ => {}
    }
    *copy == expected
}

/// Returns `true` if `text` is the Gemini command that kasetto writes for `source`. It omits the
/// description if the front matter is not strict YAML.
fn matches_toml_command(text: &str, source: &FrontMatterDocument) -> bool {
    let description_line =
        source.fields.get("description").map(|value| format!("description = {value}\n"));
    let prompt = source.body.trim_end_matches('\n');
    text.strip_prefix(&description_line.unwrap_or_default()).unwrap_or(text)
        == format!("prompt = \"\"\"\n{prompt}\n\"\"\"\n")
}

fn parse_document(bytes: &[u8]) -> Option<FrontMatterDocument> {
    FrontMatterDocument::parse(Path::new("asset.md"), bytes).ok()
}

fn read_block(file: &Path, name: &str) -> Option<String> {
    let document = Document::parse(Syntax::Markdown, Some(&read_regular_file(file)?)).ok()?;
    Some(document.get_value(&Slot::Region(name.to_owned())).ok()??.as_str()?.to_owned())
}

/// Reads the file at `path`. A lockfile may name a FIFO, whose read would block.
fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| durable::read_file(path).ok()?)?
}
