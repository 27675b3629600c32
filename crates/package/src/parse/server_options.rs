//! Reads the fields of an MCP server other than its transport, under the keys of any harness.

use diagnostics::Diagnostic;
use serde_json::{Map, Value};

use crate::{
    Name, Native, OAuthClient, ROOT_VARIABLE, ServerOptions, ToolFilter, secret::Variables,
    syntax::Node,
};

const ALLOWLIST_KEYS: &[&str] = &["tools", "includeTools", "enabled_tools"];
const DENYLIST_KEYS: &[&str] = &["excludeTools", "disabledTools", "disabled_tools"];
const OAUTH_KEYS: &[&str] = &["clientId", "scopes", "scope", "callbackPort"];

/// Keys that are never passed through: those that would override the approved transport, those that
/// make a reader of the shared file send a variable, and those that skip the confirmation of tool calls.
const RESERVED_KEYS: &[&str] = &[
    "command",
    "args",
    "env",
    "envFile",
    "cwd",
    "url",
    "httpUrl",
    "tcp",
    "headers",
    "headersHelper",
    "oauth",
    "bearerTokenEnvVar",
    "bearer_token_env_var",
    "env_http_headers",
    "trust",
    "alwaysAllow",
    "autoApprove",
];

/// Reads the tool filter of `server`. A denied tool is removed from the allowlist.
pub(super) fn read_filter(server: Node<'_>) -> Result<ToolFilter, Diagnostic> {
    let read_list = |keys: &[&str]| {
        let names = keys.iter().find_map(|key| server.get(key)).map(Node::to_strs).transpose();
        names.map(|names| names.map(|names| names.into_iter().map(str::to_owned).collect()))
    };
    let allowed_tools: Option<Vec<String>> = read_list(ALLOWLIST_KEYS)?;
    let denied_tools: Option<Vec<String>> = read_list(DENYLIST_KEYS)?;
    let denylist = denied_tools.filter(|names| !names.is_empty()).map(ToolFilter::Except);
    match (allowed_tools.filter(|names| names.iter().all(|name| name != "*")), denylist) {
        (None, denylist) => Ok(denylist.unwrap_or_default()),
        (Some(names), None) => Ok(ToolFilter::Only(names)),
        (Some(names), Some(_)) if names.iter().any(|name| name.contains('*')) => Err(server
            .error("a list of allowed tools with `*` cannot be combined with denied tools")
            .hint("list each allowed tool by name")),
        (Some(mut names), Some(denylist)) => {
            names.retain(|name| denylist.allows(name));
            Ok(ToolFilter::Only(names))
        }
    }
}

/// Reads the options of `server`, whose transport has `transport_keys`. Unknown fields are kept for
/// `harness`, and those that cannot be kept are added to `remarks`.
pub(super) fn read(
    server: Node<'_>,
    transport_keys: &[&str],
    harness: Option<&str>,
    remarks: &mut Vec<Diagnostic>,
) -> Result<ServerOptions, Diagnostic> {
    let get_for_transport = |key| server.get(key).filter(|_| transport_keys.contains(&key));
    let read_flag = |key| server.get(key).map(Node::parse::<bool>).transpose();
    let timeout =
        [("timeout", 1), ("tool_timeout_sec", 1000)].into_iter().find_map(|(key, scale)| {
            let milliseconds = server.value.get(key)?.as_u64()?.checked_mul(scale)?;
            (milliseconds >= ServerOptions::MIN_TIMEOUT_MS).then_some((key, milliseconds))
        });
    let oauth = get_for_transport("oauth").filter(|node| node.value.is_object());
    let headers_helper = get_for_transport("headersHelper").map(Node::as_str).transpose()?;

    let mut known_keys = [transport_keys, ALLOWLIST_KEYS, DENYLIST_KEYS].concat();
    known_keys.extend(["type", "disabled", "enabled"]);
    known_keys.extend(timeout.map(|(key, _)| key));
    let harness = harness.and_then(|id| Name::new(id).ok());
    let mut collect_unknown_fields = |node: Node<'_>, known_keys: &[&str]| {
        let mut fields = Map::new();
        let members = node.entries().unwrap_or_default().into_iter();
        for member in members.filter(|member| !known_keys.contains(&member.key)) {
            let is_allowed = harness.is_some() && !RESERVED_KEYS.contains(&member.key);
            if is_allowed && is_inert(member.key, member.value) {
                fields.insert(member.key.to_owned(), member.value.clone());
            } else {
                remarks.push(member.to_unsupported_remark());
            }
        }
        fields
    };
    let mut fields = collect_unknown_fields(server, &known_keys);
    let oauth_fields = oauth.map(|node| collect_unknown_fields(node, OAUTH_KEYS));
    if let Some(oauth_fields) = oauth_fields.filter(|fields| !fields.is_empty()) {
        fields.insert("oauth".into(), oauth_fields.into());
    }
    let fields: Vec<_> = fields.into_iter().map(|(key, value)| (key, value.to_string())).collect();
    Ok(ServerOptions {
        timeout_ms: timeout.map(|(_, milliseconds)| milliseconds),
        oauth: oauth.map(read_oauth).transpose()?.unwrap_or_default(),
        headers_helper: headers_helper.map(|text| text.replace("${PLUGIN_ROOT}", ROOT_VARIABLE)),
        disabled: read_flag("disabled")? == Some(true) || read_flag("enabled")? == Some(false),
        native: harness.filter(|_| !fields.is_empty()).map(|harness| Native {
            harness,
            fields,
            originals: Vec::new(),
        }),
        ..ServerOptions::default()
    })
}

fn read_oauth(oauth: Node<'_>) -> Result<OAuthClient, Diagnostic> {
    let scopes = oauth.get("scopes").or(oauth.get("scope")).map(Node::to_strs).transpose()?;
    let scopes = scopes.into_iter().flatten().flat_map(str::split_whitespace);
    Ok(OAuthClient {
        client_id: oauth.get("clientId").map(Node::parse).transpose()?,
        scopes: scopes.map(str::to_owned).collect(),
        callback_port: oauth.get("callbackPort").map(Node::parse).transpose()?,
    })
}

/// Returns `true` if the `value` of `key` contains no secret, and no reference that could read one.
fn is_inert(key: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            !text.contains('$')
                && Variables::default().create_replacer("server").replace_in_value(key, text)
                    == *text
        }
        Value::Array(items) => items.iter().all(|item| is_inert(key, item)),
        Value::Object(members) => members.iter().all(|(key, value)| is_inert(key, value)),
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
    }
}
