//! Detects an edit in a server entry that another tool has written. Tools and harnesses rename the
//! keys of a definition, so only the values are compared.

use serde_json::Value;

/// The keys whose values every tool copies to every harness.
const REQUIRED_KEYS: [&str; 3] = ["command", "args", "url"];

/// The keys that a tool adds or translates.
const IGNORED_KEYS: [&str; 6] = ["type", "transport", "name", "id", "registry", "targets"];

/// Returns `true` if `entry` has the required values of `definition`, and no value that
/// `definition` lacks. A value with a reference may be expanded to any value.
pub(super) fn matches_definition(entry: &Value, definition: &Value) -> bool {
    let is_reference = |value: &&Value| value.as_str().is_some_and(|text| text.contains('$'));
    let (actual_values, declared_values) = (list_values(entry), list_values(definition));
    let required_values = REQUIRED_KEYS.iter().filter_map(|key| definition.get(key));
    let mut required_values = required_values.flat_map(list_scalars);
    let added_count = actual_values.iter().filter(|value| !declared_values.contains(value)).count();
    let expanded_count = (declared_values.iter().copied().filter(is_reference))
        .filter(|value| !actual_values.contains(value))
        .count();
    added_count <= expanded_count
        && required_values.all(|value| is_reference(&value) || actual_values.contains(&value))
}

/// Lists the scalars of `server`, without those of [`IGNORED_KEYS`] and the defaults.
fn list_values(server: &Value) -> Vec<&Value> {
    let is_default = |key: &str, value: &Value| match key {
        "enabled" => *value == true,
        "tools" => value.as_array().is_some_and(|tools| *tools == ["*"]),
        _ => false,
    };
    (server.as_object().into_iter().flatten())
        .filter(|(key, value)| !IGNORED_KEYS.contains(&key.as_str()) && !is_default(key, value))
        .flat_map(|(_, value)| list_scalars(value))
        .collect()
}

fn list_scalars(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(list_scalars).collect(),
        Value::Object(members) => members.values().flat_map(list_scalars).collect(),
        scalar => vec![scalar],
    }
}
