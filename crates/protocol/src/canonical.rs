//! Serializes canonical JSON (RFC 8785) and computes its digests.

use serde::Serialize;

use crate::{Digest, Hasher};

/// Serializes `value` as canonical JSON.
///
/// # Panics
/// If `value` cannot be serialized as JSON, such as a map with non-string keys.
pub fn to_canonical_json(value: &impl Serialize) -> String {
    serde_json_canonicalizer::to_string(value).expect("the value is serializable as JSON")
}

/// Computes the digest of `domain`, a zero byte and the [`to_canonical_json`] of `value`.
pub fn hash_with_domain(domain: &str, value: &impl Serialize) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update(domain).update([0]).update(to_canonical_json(value));
    hasher.finish()
}

/// Returns `value` as JSON without `key`: the data that a digest or signature at `key` covers.
pub(crate) fn omit_key(key: &str, value: &impl Serialize) -> serde_json::Value {
    let mut value = serde_json::to_value(value).expect("the value is serializable as JSON");
    if let Some(members) = value.as_object_mut() {
        members.remove(key);
    }
    value
}
