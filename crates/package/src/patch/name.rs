//! Parses and formats the file name of a patch: `KIND-NAME.patch` or `local.KIND-NAME.patch`.

use std::{fmt, path::Path};

use diagnostics::Diagnostic;

use super::ComponentKey;

const EXTENSION: &str = ".patch";

/// The file name of a patch.
pub struct PatchName {
    /// The patched component.
    pub key: ComponentKey,
    /// `true` for a personal patch.
    pub is_personal: bool,
}

impl PatchName {
    /// The prefix of the file name of a personal patch.
    pub const PERSONAL_PREFIX: &str = "local.";

    /// Parses the last component of `path`. Returns `None` if it is hidden or has another extension.
    pub fn parse(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(EXTENSION));
        let Some(stem) = stem.filter(|stem| !stem.starts_with('.')) else { return Ok(None) };
        let personal_stem = stem.strip_prefix(Self::PERSONAL_PREFIX);
        let key = (personal_stem.unwrap_or(stem).split_once('-'))
            .and_then(|(kind, name)| Some((kind.parse().ok()?, name.parse().ok()?)))
            .ok_or_else(|| {
                Diagnostic::error(format!("the name of a patch must be `KIND-NAME{EXTENSION}`"))
                    .in_file(path)
                    .hint("`providerctl patch NAME` writes a patch from your edits")
            })?;
        Ok(Some(Self { key, is_personal: personal_stem.is_some() }))
    }
}

impl fmt::Display for PatchName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.is_personal { Self::PERSONAL_PREFIX } else { "" };
        write!(f, "{prefix}{}-{}{EXTENSION}", self.key.0, self.key.1)
    }
}
