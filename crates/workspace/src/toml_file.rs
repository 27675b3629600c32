//! Reads user-written TOML files, with errors that give the position of the cause.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use diagnostics::{Diagnostic, Error, Position, Result};
use package::secret;
use providerctl_fs::durable;
use serde::de::DeserializeOwned;
use toml_edit::Document;

/// Maximum file size in bytes, which fits a lockfile of a few hundred thousand files.
pub(crate) const MAX_FILE_BYTES: u64 = 64 << 20;

/// Phrases of serde's errors, each with its replacement in TOML terms.
const MESSAGE_REPLACEMENTS: [(&str, &str); 5] = [
    ("unknown field", "unknown key"),
    ("unknown variant", "unknown value"),
    ("expected a sequence", "expected a list in `[ ]`"),
    ("expected a map", "expected a table"),
    ("\n", ": "),
];

/// Characters that word processors and web pages substitute for spaces and quotes.
const CONFUSABLE_CHARS: [char; 7] = ['\u{a0}', '\u{200b}', '\u{3000}', '‘', '’', '“', '”'];

/// The text of a TOML file, which may not be on disk yet.
#[derive(Debug, Clone)]
pub struct TomlFile {
    /// The path of the file, which errors name.
    pub path: PathBuf,
    /// The content of the file.
    pub text: String,
    /// The syntax tree that supplies the positions of errors, parsed for the first of them.
    syntax_tree: OnceLock<Option<Box<Document<String>>>>,
}

/// Removes from serde's `message` the string that had the wrong type, and any secret in the rest.
fn omit_values(message: &str) -> String {
    let type_error_detail = message.strip_prefix("invalid type: string ");
    match type_error_detail.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, expected)) => format!("invalid type: string, expected {expected}"),
        None => message.split('`').map(secret::redact).collect::<Vec<_>>().join("`"),
    }
}

impl TomlFile {
    /// Creates the file at `path` with the content `text`.
    pub fn new(path: impl Into<PathBuf>, text: String) -> Self {
        Self { path: path.into(), text, syntax_tree: OnceLock::new() }
    }

    /// Reads the file, if it exists.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let new_problem = |message: &str| Diagnostic::error(message).in_file(path);
        if path
            .metadata()
            .is_ok_and(|metadata| !metadata.is_file() || metadata.len() > MAX_FILE_BYTES)
        {
            return Err(new_problem("the path is not a regular file of at most 64 MiB").into());
        }
        let Some(bytes) = durable::read_file(path)? else { return Ok(None) };
        let text = String::from_utf8(bytes)
            .map_err(|_| new_problem("the file is not UTF-8 text").hint("save it as UTF-8"))?;
        Ok(Some(Self::new(path, text)))
    }

    /// Returns a copy with LF line endings, because the parser keeps the CRLF that git puts into a
    /// multi-line string.
    pub(crate) fn normalize_newlines(&self) -> Self {
        Self::new(&self.path, self.text.replace("\r\n", "\n"))
    }

    /// Parses a manifest, a policy or a trust file.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_with_limit(entry::MAX_TOKENS)
    }

    /// Parses the file, unless it has more than `max_tokens` tokens.
    pub(crate) fn parse_with_limit<T: DeserializeOwned>(&self, max_tokens: usize) -> Result<T> {
        entry::check_toml_tokens(&self.text, max_tokens).map_err(|cause| {
            let problem = Diagnostic::error(cause.message).in_file(&self.path).at(cause.position);
            problem.hint("remove entries from it, or split the project")
        })?;
        toml::from_str(&self.text).map_err(|cause| self.convert_error(&cause))
    }

    /// Converts `cause` to an error in TOML terms, with a hint for the common errors.
    fn convert_error(&self, cause: &toml::de::Error) -> Error {
        let replace_phrase = |text: String, (serde, toml)| text.replace::<&str>(serde, toml);
        let message = MESSAGE_REPLACEMENTS
            .into_iter()
            .fold(omit_values(cause.message().trim()), replace_phrase);
        let position = cause.span().map(|span| Position::from_offset(&self.text, span.start));
        let error = Error::from(Diagnostic::error(&message).in_file(&self.path).at(position));
        if self.text.lines().any(|line| line.starts_with("<<<<<<< ")) {
            return error.hint("it has merge conflict markers: resolve the conflict");
        }
        let line = position.and_then(|position| self.text.lines().nth(position.line - 1));
        if let Some(confusable) =
            line.unwrap_or_default().chars().find(|c| CONFUSABLE_CHARS.contains(c))
        {
            let code = u32::from(confusable);
            return error.hint(format!("the line has U+{code:04X}, which resembles a space or a quote: replace it with the ASCII character"));
        }
        // Serde quotes the actual value first, and then the expected values.
        let mut quoted_names = message.split('`').skip(1).step_by(2);
        match quoted_names.next() {
            Some(key @ ("branch" | "tag" | "ref" | "commit")) if message.contains("`rev`") => error
                .hint(format!("write `rev` instead of `{key}`: it takes a branch, tag or commit")),
            Some(key @ ("extends" | "disabled" | "gitignore" | "require-signatures"))
                if message.contains("`hosts`") =>
            {
                error.hint(format!(
                    "`{key}` is a key of the whole manifest: move it above the first table"
                ))
            }
            Some(input) if message.starts_with("unknown") => {
                error.with_suggestion(input, quoted_names)
            }
            _ => error,
        }
    }

    /// Rejects a file whose `version` is `actual`, unless that equals `expected`.
    pub(crate) fn check_version(&self, actual: u32, expected: u32) -> Result<(), Diagnostic> {
        if actual == expected {
            return Ok(());
        }
        let message = format!("expected `version` {expected}, found {actual}");
        Err(self.create_diagnostic(&["version"], message).hint("upgrade providerctl"))
    }

    /// Returns an error located at the key path `keys`, or at its longest existing prefix.
    pub fn create_diagnostic(&self, keys: &[&str], message: impl Into<String>) -> Diagnostic {
        self.locate_problem(keys, Diagnostic::error(message))
    }

    /// Returns `problem`, located as by [`create_diagnostic`](Self::create_diagnostic).
    pub fn locate_problem(&self, keys: &[&str], problem: Diagnostic) -> Diagnostic {
        let document = self.syntax_tree.get_or_init(|| {
            // A lockfile may be too large for a syntax tree.
            entry::check_toml_tokens(&self.text, entry::MAX_TOKENS).ok()?;
            Document::parse(self.text.clone()).ok().map(Box::new)
        });
        let start = document.as_ref().and_then(|document| {
            let items = keys.iter().scan(document.as_item(), |item, key| {
                *item = item.get(key)?;
                Some(*item)
            });
            items.filter_map(|item| item.span()).last().map(|span| span.start)
        });
        problem.in_file(&self.path).at(start.map(|start| Position::from_offset(&self.text, start)))
    }
}

/// Returns the error for a shared file at `path` that does not parse or cannot store an entry.
pub fn create_parse_error(path: &Path, cause: &entry::Error) -> Error {
    let problem = Diagnostic::error(&cause.message).in_file(path).at(cause.position);
    problem.hint("fix that file, then try again").into()
}
