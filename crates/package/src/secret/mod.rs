//! Detects literal secrets, for every command that copies, prints or publishes a user's text.
//!
//! Detection yields byte ranges, and no type here stores a secret's value in a printable form.

mod assess;
mod file_names;
mod files;
mod replace;
mod scan;
mod server;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use assess::resembles_token;
pub use file_names::{is_credential_directory, is_credential_file, may_contain_credentials};
pub use files::{contains_credential, find_leaks_in_package};
pub use replace::{Replacer, Variables, to_variable_name};
pub use scan::{scan_shell_text, scan_value};
pub(crate) use server::check_server;
pub use server::{Leak, ServerField, find_leaks_in_server, redact_server};

/// The confidence that a match is a [`Secret`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// A match that is replaced with a reference, but may be an identifier or a placeholder.
    Possible,
    /// A match that causes the input to be rejected.
    Likely,
}

/// One literal secret in a text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// The bytes that a reference must replace.
    pub range: Range<usize>,
    /// The confidence of the match.
    pub confidence: Confidence,
    origin: Origin,
}

/// The source of the name for a secret's variable.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Origin {
    /// The secret is the value of the name that was passed to [`scan_value`].
    WholeValue,
    /// The secret is the value of this name inside the text.
    Named(String),
    /// The secret is the default of this variable, and the range covers the whole reference.
    Default(String),
    /// Only the secret's format identifies it.
    Format,
}

/// Replaces each likely secret in `text` with `[redacted]`.
pub fn redact(text: &str) -> String {
    let secrets = scan_value("", text).into_iter().filter(Secret::is_likely);
    replace::splice(text, secrets, |_| "[redacted]".to_owned())
}

impl Secret {
    /// Returns `true` if the confidence is high enough to reject the input.
    fn is_likely(&self) -> bool {
        self.confidence == Confidence::Likely
    }
}
