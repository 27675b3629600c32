//! Serializes diagnostics together with their codes, for `#[serde(with)]` in a cache.

use serde::{Deserialize, Deserializer, Serializer};

use crate::Diagnostic;

/// Serializes each of `diagnostics` paired with its code.
pub fn serialize<S: Serializer>(
    diagnostics: &[Diagnostic],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(diagnostics.iter().map(|diagnostic| (diagnostic, diagnostic.code)))
}

/// Deserializes the output of [`serialize`].
pub fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Diagnostic>, D::Error> {
    let pairs = Vec::deserialize(deserializer)?;
    Ok(pairs.into_iter().map(|(diagnostic, code)| Diagnostic { code, ..diagnostic }).collect())
}
