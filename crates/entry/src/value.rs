//! Edits parsed values, and computes digests that ignore key order, whitespace and notation.

use protocol::{Digest, Hasher};
use serde_json::{Map, Number, Value};

use crate::Error;

/// Parses `json`, the text of a desired value.
pub(crate) fn parse(json: &str) -> Result<Value, Error> {
    serde_json::from_str(json)
        .map_err(|error| Error::at_start(format!("the new value is not valid JSON: {error}")))
}

/// Returns the digest of an entry that has the parsed value `value`.
pub fn compute_digest(value: &Value) -> Digest {
    let mut hasher = Hasher::default();
    hash_value(&mut hasher, value);
    hasher.finish()
}

/// Sets `key` of `fields` to `value`, or removes it for `None`. The order of the keys is kept.
pub fn set_field(fields: &mut Map<String, Value>, key: &str, value: Option<Value>) {
    match value {
        Some(value) => fields.insert(key.into(), value),
        None => fields.shift_remove(key),
    };
}

/// Hashes `value` with a type and length prefix, so that distinct values give distinct bytes.
fn hash_value(hasher: &mut Hasher, value: &Value) {
    match value {
        Value::Null => hash_text(hasher, b'0', ""),
        Value::Bool(flag) => hash_text(hasher, if *flag { b't' } else { b'f' }, ""),
        Value::Number(number) => hash_text(hasher, b'n', &format_number(number)),
        Value::String(text) => hash_text(hasher, b's', text),
        Value::Array(items) => {
            hash_header(hasher, b'[', items.len());
            items.iter().for_each(|item| hash_value(hasher, item));
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            hash_header(hasher, b'{', members.len());
            for (key, value) in members {
                hash_text(hasher, b's', key);
                hash_value(hasher, value);
            }
        }
    }
}

fn hash_header(hasher: &mut Hasher, tag: u8, len: usize) {
    hasher.update([tag]).update((len as u64).to_le_bytes());
}

fn hash_text(hasher: &mut Hasher, tag: u8, text: &str) {
    hash_header(hasher, tag, text.len());
    hasher.update(text);
}

/// Formats `number`, with `1.0` as `1`, as harnesses written in JavaScript save it.
fn format_number(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => float.to_string(),
        _ => number.to_string(),
    }
}
