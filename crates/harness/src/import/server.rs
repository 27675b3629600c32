//! Converts an MCP server of any dialect to an `.mcp.json` entry, replacing secrets by references.

use package::secret::Variables;
use protocol::delta::{Slot, Syntax};
use serde_json::{Map, Value, json};

use super::{Converted, ImportedBody, server_options};
use crate::{Filter, Layout, References, ServerDialect, TimeoutKey, render::server::LAUNCHER};

/// A server's entry. Each field is removed once it is parsed.
struct Entry<'a> {
    fields: Map<String, Value>,
    dialect: &'a ServerDialect,
}

/// Lists the name, slot and definition of each server in the map or list `servers`.
pub(super) fn list_servers(
    servers: Value,
    syntax: Syntax,
    layout: &Layout,
) -> Vec<(String, Slot, Value)> {
    let ServerDialect { key, name_key, .. } = &layout.dialect.server;
    match (servers, name_key) {
        (Value::Object(servers), None) => (servers.into_iter())
            .map(|(name, value)| (name.clone(), Slot::Key(vec![key.clone(), name]), value))
            .collect(),
        (Value::Array(servers), Some(name_key)) => (servers.into_iter())
            .filter_map(|mut server| {
                let value = entry::compute_digest(syntax, &server.to_string()).ok()?;
                let name = server.as_object_mut()?.shift_remove(name_key)?.as_str()?.to_owned();
                Some((name, Slot::Item { list: vec![key.clone()], value }, server))
            })
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn convert_server(
    name: &str,
    value: Value,
    layout: &Layout,
    secrets: &mut Variables,
) -> Result<Converted, String> {
    let Value::Object(fields) = value else { return Err("it is not a table".into()) };
    let mut entry = Entry { fields, dialect: &layout.dialect.server };
    let mut replacer = secrets.create_replacer(name);
    let mut server = entry.take_transport()?;
    if server["command"] == LAUNCHER && server["args"][0] == "mcp" && server["args"][1] == "run" {
        return Err("it starts a server of another manifest".into());
    }
    replacer.replace_in_server(&mut server);
    let allowlist = match &entry.dialect.only_tools {
        Some(Filter::Key(key)) => entry.take_field(key),
        _ => entry.take_field("tools"),
    };
    if !allowlist.is_null() && allowlist != json!(["*"]) {
        server["tools"] = allowlist;
    }
    server_options::move_options(&mut entry.fields, &mut server, entry.dialect);
    entry.fields.retain(|key, value| !is_default(key, value));
    let dropped_keys: Vec<_> = entry.fields.keys().cloned().collect();
    let mut sorted_server = server.clone();
    sorted_server.sort_all_objects();
    let converted_server = Converted::new(ImportedBody::Server(server), sorted_server.to_string())
        .with_dropped_keys(&dropped_keys);
    Ok(Converted { secrets: replacer.take_variable_names(), ..converted_server })
}

/// Converts the transport and timeout of the entry `fields` to the format of `.mcp.json`, and keeps
/// its other fields and its literal secrets.
pub(crate) fn normalize_server(
    fields: Map<String, Value>,
    dialect: &ServerDialect,
) -> Result<Value, String> {
    let mut entry = Entry { fields, dialect };
    let mut server = entry.take_transport()?;
    if let Some((key, scale)) = dialect.options.timeout.as_ref().map(TimeoutKey::get_key_and_scale)
        && let Some(timeout) = entry.fields.shift_remove(key)
    {
        let timeout = timeout.as_f64().ok_or_else(|| format!("its `{key}` is not a number"))?;
        server["timeout"] = ((timeout * scale) as u64).into();
    }
    for (key, value) in entry.fields {
        server[key] = value;
    }
    Ok(server)
}

fn is_default(key: &str, value: &Value) -> bool {
    match key {
        "enabled" => *value == true,
        "disabled" | "trust" => *value == false,
        _ => key == "description",
    }
}

impl Entry<'_> {
    fn take_field(&mut self, key: &str) -> Value {
        self.fields.shift_remove(key).unwrap_or_default()
    }

    /// Removes the string or string list at `key`, converting references to Claude Code's syntax.
    fn take_strings(&mut self, key: &str) -> Result<Vec<String>, String> {
        match self.take_field(key) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                items.iter().map(|item| self.convert_string(key, item)).collect()
            }
            scalar => Ok(vec![self.convert_string(key, &scalar)?]),
        }
    }

    fn take_pairs(&mut self, key: &str) -> Result<Vec<(String, String)>, String> {
        match self.take_field(key) {
            Value::Null => Ok(Vec::new()),
            Value::Object(map) => map
                .into_iter()
                .map(|(name, value)| Ok((name, self.convert_string(key, &value)?)))
                .collect(),
            _ => Err(format!("its `{key}` is not a table")),
        }
    }

    fn convert_string(&self, key: &str, value: &Value) -> Result<String, String> {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(format!("its `{key}` is not a string")),
        };
        to_braced_references(&text, self.dialect.references)
            .ok_or_else(|| format!("`{key}` would be expanded differently in a package"))
    }

    /// Removes the fields of the transport, and returns them as an `.mcp.json` entry.
    fn take_transport(&mut self) -> Result<Value, String> {
        let kind = self.take_field(&self.dialect.type_key);
        if self.fields.contains_key("command") {
            self.take_local_transport()
        } else {
            self.take_remote_transport(kind == "sse")
        }
    }

    fn take_local_transport(&mut self) -> Result<Value, String> {
        let argv = [self.take_strings("command")?, self.take_strings("args")?].concat();
        let mut env = self.take_pairs(&self.dialect.env_key)?;
        env.extend(
            self.take_strings("env_vars")?
                .into_iter()
                .map(|name| (name.clone(), format!("${{{name}}}"))),
        );
        let (command, args) = argv.split_first().ok_or("its `command` is empty")?;
        let mut server = json!({"command": command, "args": args});
        if !env.is_empty() {
            server["env"] = Value::from_iter(env);
        }
        if let Some(cwd) = self.take_strings("cwd")?.pop() {
            server["cwd"] = cwd.into();
        }
        Ok(server)
    }

    fn take_remote_transport(&mut self, is_sse: bool) -> Result<Value, String> {
        let dialect = self.dialect;
        let sse_url = dialect.sse_url_key.as_ref().map(|key| self.take_strings(key)).transpose()?;
        let sse_url = sse_url.unwrap_or_default();
        let is_sse = is_sse || (!sse_url.is_empty() && !self.fields.contains_key(&dialect.url_key));
        // `httpUrl` is Gemini's legacy key.
        let url = [sse_url, self.take_strings(&dialect.url_key)?, self.take_strings("httpUrl")?]
            .concat()
            .pop();
        let url = url.ok_or("it has neither a `command` nor a URL")?;
        let mut headers = self.take_pairs(&self.dialect.headers_key)?;
        let header_variables = self.take_pairs("env_http_headers")?.into_iter();
        headers.extend(header_variables.map(|(header, name)| (header, format!("${{{name}}}"))));
        let bearer_variable =
            dialect.get_bearer_key().map(|key| self.take_strings(key)).transpose()?;
        let bearer_variable = bearer_variable.unwrap_or_default().pop();
        headers.extend(
            bearer_variable.map(|name| ("Authorization".into(), format!("Bearer ${{{name}}}"))),
        );
        let mut server = json!({"type": if is_sse { "sse" } else { "http" }, "url": url});
        if !headers.is_empty() {
            server["headers"] = Value::from_iter(headers);
        }
        Ok(server)
    }
}

/// Rewrites the references in `text` as `${V}`. Returns `None` if that syntax cannot represent
/// `text`.
fn to_braced_references(text: &str, references: References) -> Option<String> {
    match references {
        References::Braced | References::Unknown => Some(text.into()),
        References::DollarEnv => Some(text.replace("${env:", "${")),
        References::ByName | References::Literal | References::BraceEnv if text.contains("${") => {
            None
        }
        References::ByName | References::Literal => Some(text.into()),
        References::BraceEnv => (!text.contains("{file:")).then(|| text.replace("{env:", "${")),
        References::ValuesOnly
            if text.starts_with('!') || text.contains("$$") || text.contains("$!") =>
        {
            None
        }
        References::Shell | References::ShellWithoutDefaults | References::ValuesOnly => {
            let mut parts = text.split('$');
            let mut out = parts.next()?.to_owned();
            for part in parts {
                let rest = part.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
                match &part[..part.len() - rest.len()] {
                    // Claude Code also reads `.mcp.json`, and treats `pa$s` as a literal.
                    name if name.starts_with(|c: char| c.is_ascii_uppercase())
                        && !ends_in_word(&out) =>
                    {
                        out.extend(["${", name, "}", rest]);
                    }
                    _ => out.extend(["$", part]),
                }
            }
            Some(out)
        }
    }
}

fn ends_in_word(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_alphanumeric())
}
