//! Converts the optional settings of an MCP server to the keys of a package's `.mcp.json`.

use package::{ServerOptions, secret::scan_shell_text};
use serde_json::{Map, Value};

use crate::{Filter, ServerDialect, TimeoutKey};

/// Moves each setting that a package can represent from a harness's entry `fields` to `server`.
pub(super) fn move_options(
    fields: &mut Map<String, Value>,
    server: &mut Value,
    dialect: &ServerDialect,
) {
    let is_remote = server.get("url").is_some();
    let mut move_field = |from: &str, to: &str, convert: &dyn Fn(&Value) -> Option<Value>| {
        if let Some(value) = fields.get(from).and_then(convert) {
            fields.shift_remove(from);
            server[to] = value;
        }
    };
    let options = &dialect.options;
    if let Some((key, scale)) = options.timeout.as_ref().map(TimeoutKey::get_key_and_scale) {
        move_field(key, "timeout", &|value| {
            let milliseconds = (value.as_f64()? * scale) as u64;
            (milliseconds >= ServerOptions::MIN_TIMEOUT_MS).then(|| milliseconds.into())
        });
    }
    if let Some(key) = &options.enabled {
        move_field(key, "disabled", &|value| (*value == false).then_some(true.into()));
    }
    move_field("disabled", "disabled", &|value| (*value == true).then_some(true.into()));
    if let Some(Filter::Key(key)) = &dialect.except_tools {
        move_field(key, "excludeTools", &|value| value.is_array().then(|| value.clone()));
    }
    if is_remote {
        move_field("oauth", "oauth", &convert_oauth);
    }
    if let Some(key) = options.headers_helper.as_ref().filter(|_| is_remote) {
        move_field(key, "headersHelper", &|value| {
            scan_shell_text(value.as_str()?).is_empty().then(|| value.clone())
        });
    }
}

/// Converts an OAuth client. Returns `None` if it has any other field, such as a client secret.
fn convert_oauth(oauth: &Value) -> Option<Value> {
    let members = oauth.as_object()?.iter();
    let members = members.filter(|(key, value)| *key != "enabled" || **value != true);
    let client = members.map(|(key, value)| {
        let key = match key.as_str() {
            "clientId" | "client_id" => "clientId",
            "callbackPort" | "callback_port" => "callbackPort",
            "scopes" | "scope" => "scopes",
            _ => return None,
        };
        Some((key.to_owned(), value.clone()))
    });
    client.collect::<Option<Map<_, _>>>().map(Value::Object)
}
