//! Renders the optional settings of an MCP server under one harness's keys.

use package::{OAuthClient, ServerOptions};
use serde_json::{Map, Value};

use super::{RenderContext, document, server::is_inert};
use crate::{OAuthFormat, TimeoutKey};

/// Returns the fields for `options`, and records each unsupported option as a loss.
pub(crate) fn render(options: &ServerOptions, context: &mut RenderContext) -> Map<String, Value> {
    let keys = &context.layout.dialect.server.options;
    let mut fields: Map<_, _> =
        document::select_native_fields(options.native.as_ref(), context).into_iter().collect();
    if let Some(key) = keys.enabled.as_ref().filter(|_| options.disabled) {
        fields.insert(key.clone(), false.into());
    }
    match (options.timeout_ms, &keys.timeout) {
        (None, _) => {}
        (Some(timeout_ms), Some(TimeoutKey::Milliseconds(key))) => {
            fields.insert(key.clone(), timeout_ms.into());
        }
        (Some(timeout_ms), Some(TimeoutKey::Seconds(key))) => {
            fields.insert(key.clone(), timeout_ms.div_ceil(1000).into());
        }
        (Some(_), None) => context.record_loss("uses its own timeout for every server"),
    }
    match (&options.headers_helper, &keys.headers_helper) {
        (None, _) => {}
        (Some(command), Some(key)) => {
            fields.insert(key.clone(), context.expand_root_in_shell(command).into());
        }
        (Some(_), None) => context.record_loss("cannot run a command to get a server's headers"),
    }
    if options.oauth != OAuthClient::default() {
        add_oauth(&options.oauth, &mut fields, context);
    }
    fields
}

fn add_oauth(client: &OAuthClient, fields: &mut Map<String, Value>, context: &mut RenderContext) {
    let dialect = &context.layout.dialect.server;
    let Some(format) = dialect.options.oauth else {
        return context.record_loss("does not support OAuth client settings");
    };
    if !client.client_id.iter().chain(&client.scopes).all(|text| is_inert(text, dialect.references))
    {
        return context.record_loss("would expand the plain text of its OAuth client");
    }
    let (id, port) = (Value::from(client.client_id.clone()), client.callback_port);
    let scopes = Some(&client.scopes).filter(|scopes| !scopes.is_empty());
    let (scope_list, scope_text) =
        (Value::from(scopes.cloned()), Value::from(scopes.map(|scopes| scopes.join(" "))));
    let members = match format {
        OAuthFormat::Claude => {
            vec![("clientId", id), ("callbackPort", port.into()), ("scopes", scope_text)]
        }
        OAuthFormat::OpenCode => {
            vec![("clientId", id), ("callbackPort", port.into()), ("scope", scope_text)]
        }
        OAuthFormat::Gemini => {
            let uri = port.map(|port| format!("http://localhost:{port}/oauth/callback"));
            vec![
                ("enabled", true.into()),
                ("clientId", id),
                ("redirectUri", uri.into()),
                ("scopes", scope_list),
            ]
        }
        OAuthFormat::Codex => {
            insert_missing_members(fields, [("scopes", scope_list)]);
            vec![("client_id", id), ("callback_port", port.into())]
        }
        OAuthFormat::Copilot => {
            if scopes.is_some() || port.is_some() {
                context.record_loss("chooses the OAuth scopes and callback port itself");
            }
            return insert_missing_members(fields, [("oauthClientId", id)]);
        }
    };
    if members.iter().any(|(_, value)| !value.is_null())
        && let Value::Object(oauth) = fields.entry("oauth").or_insert_with(|| Map::new().into())
    {
        insert_missing_members(oauth, members);
    }
}

/// Inserts each of `members` that is not null, unless `fields` has its key.
fn insert_missing_members<'a>(
    fields: &mut Map<String, Value>,
    members: impl IntoIterator<Item = (&'a str, Value)>,
) {
    for (key, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
        fields.entry(key).or_insert(value);
    }
}
