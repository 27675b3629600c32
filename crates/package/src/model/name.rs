//! Names of packages, components and harnesses.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};

const MAX_LEN: usize = 64;

/// A name that is safe as a file name, config key and command-line argument. A clone shares the
/// allocation.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Name(Arc<str>);

/// The error for text that is not a valid [`Name`].
#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a valid name: use 1 to {MAX_LEN} letters, digits, `-` or `_`, starting with a letter or digit"
)]
pub struct NameError(String);

impl Name {
    /// Validates `text` as a name.
    pub fn new(text: &str) -> Result<Self, NameError> {
        let is_valid = text.len() <= MAX_LEN
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
        if is_valid { Ok(Self(text.into())) } else { Err(NameError(text.to_owned())) }
    }

    /// Converts `text` to kebab case, transliterating letters to ASCII. Returns `None` if `text` has no letter or digit.
    pub fn slugify(text: &str) -> Option<Self> {
        let spaced_text =
            text.replace(|c: char| !c.is_alphanumeric() && !is_combining_mark(c), " ");
        let text = deunicode::deunicode_with_tofu(&spaced_text, "");
        let words =
            text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        slug.truncate(MAX_LEN);
        Self::new(slug.trim_end_matches('-')).ok()
    }

    /// Returns `text` if it is a valid name, and otherwise its slug.
    pub fn new_or_slugify(text: &str) -> Option<Self> {
        Self::new(text).ok().or_else(|| Self::slugify(text))
    }

    /// Converts `text` to a package name, falling back to `package`.
    pub fn for_package(text: &str) -> Self {
        Self::slugify(text).unwrap_or_else(|| Self("package".into()))
    }

    /// Returns the name as a string slice.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        protocol::deserialize_parsed(deserializer)
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        Self::new(text)
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Returns `true` for an accent that follows its letter, as in the file names of macOS.
fn is_combining_mark(c: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&c)
}
