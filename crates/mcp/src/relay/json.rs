//! Reads and edits members of a JSON text, without parsing or changing the other members.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// A JSON value as text, so that numbers and strings are relayed exactly. The default is `null`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Json(Box<RawValue>);

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Json {
    pub(super) fn new(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).unwrap_or_default())
    }

    pub(super) fn as_str(&self) -> &str {
        self.0.get()
    }

    pub(super) fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Parses the nested member at `path`. Returns `None` if it is absent or is not a `T`.
    pub(super) fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Option<T> {
        let member = path.iter().try_fold(&*self.0, |json, key| parse_members(json).remove(*key));
        serde_json::from_str(member?.get()).ok()
    }

    /// Returns `true` if the nested member at `path` exists and is not `null`.
    pub(super) fn contains(&self, path: &[&str]) -> bool {
        self.get::<Self>(path).is_some_and(|member| !member.is_null())
    }

    /// Sets the nested member at `path`, and creates the objects that contain it.
    pub(super) fn set(&mut self, path: &[&str], value: &(impl Serialize + ?Sized)) {
        let Some((key, rest)) = path.split_first() else { return *self = Self::new(value) };
        let mut members = parse_members(&self.0);
        let mut member = members.get(*key).map(Self::new).unwrap_or_default();
        member.set(rest, value);
        members.insert((*key).to_owned(), &member.0);
        *self = Self::new(&members);
    }

    /// Removes the nested member at `path`, if it exists.
    pub(super) fn remove(&mut self, path: &[&str]) {
        let Some((key, parent)) = path.split_last() else { return };
        if let Some(mut members) = self.get::<BTreeMap<String, Self>>(parent)
            && members.remove(*key).is_some()
        {
            self.set(parent, &members);
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::new(&value)
    }
}

/// Splits an object into its members. Any other value yields an empty map.
fn parse_members(json: &RawValue) -> Members<'_> {
    serde_json::from_str(json.get()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_keep_the_text_of_other_members() {
        let text = r#"{"a":[123456789012345678901234567890, 1.10, "\ud800"],"b":{"c":1}}"#;
        let mut json: Json = serde_json::from_str(text).unwrap();
        json.set(&["b", "d", "e"], &2);
        assert_eq!(json.get::<u32>(&["b", "d", "e"]), Some(2));
        json.remove(&["b", "d"]);
        json.remove(&["absent", "d"]);
        assert_eq!(json.as_str(), text);
    }
}
