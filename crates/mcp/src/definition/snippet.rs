//! Reads the servers of a JSON snippet, in the dialect of any harness.

use diagnostics::{Diagnostic, Error, Result, join_quoted};
use entry::Document;
use package::{Name, Variable, secret};
use protocol::delta::{Slot, Syntax};
use serde_json::{Map, Value, json};

use super::{
    DefinitionOptions, Endpoint, ServerDefinition, TransportKind, format_scalar, server_json,
};

/// The keys under which harnesses store their map of servers.
const WRAPPER_KEYS: &[&str] =
    &["mcpServers", "servers", "mcp", "mcp_servers", "context_servers", "amp.mcpServers"];
const URL_KEYS: &[&str] = &["url", "httpUrl", "serverUrl"];

/// Parses `text`: a harness's config, a fragment of one, a single server, or a `server.json`.
pub fn parse_definitions(text: &str, options: &DefinitionOptions) -> Result<Vec<ServerDefinition>> {
    let root = parse_fragment(text)?;
    if let Some(record) = server_json::find_record(&root) {
        return Ok(vec![server_json::read_record(record, options)?]);
    }
    let servers = find_servers(&root);
    if servers.is_empty() {
        return Err(Error::new_invalid("the JSON has no server")
            .hint("a server is an object with `command` or `url`, as under `mcpServers`"));
    }
    let read_definition = |(name, fields): (Option<&str>, &Map<String, Value>)| {
        let mut definition = ServerFields(fields.clone()).into_definition(options.transport)?;
        definition.name = name.and_then(Name::slugify);
        options.apply(&mut definition, |_| false).map(|()| definition)
    };
    servers.into_iter().map(read_definition).collect()
}

/// Parses an object or the members of one, with comments, trailing commas, ellipses, typographic
/// quotes or a Markdown fence. Codex's TOML is accepted too.
fn parse_fragment(text: &str) -> Result<Value> {
    const ROOT: &str = "root";
    let lines = text.trim_start_matches('\u{feff}').lines();
    let is_omitted = |line: &str| {
        line.starts_with("```") || ["...", "\u{2026}"].contains(&line.trim_end_matches(','))
    };
    let lines: Vec<_> = lines.map(|line| if is_omitted(line.trim()) { "" } else { line }).collect();
    let mut text = lines.join("\n");
    if !text.contains('"') {
        text = text.replace(['\u{201c}', '\u{201d}'], "\"");
    }
    if lines.iter().any(|line| line.trim_start().starts_with("[mcp_servers")) {
        let slot = Slot::Key(vec!["mcp_servers".to_owned()]);
        let result = Document::parse(Syntax::Toml, Some(text.as_bytes()))
            .and_then(|document| document.get_value(&slot));
        return result.map(|servers| json!({ "mcp_servers": servers })).map_err(|error| {
            let line = error.position.line;
            Error::new_invalid(format!("the TOML is invalid at line {line}: {}", error.message))
        });
    }
    let parse_wrapped = |open: &str, close: &str| {
        let wrapped_text = format!("{{\"{ROOT}\": {open}\n{text}\n{close}}}");
        let document = Document::parse(Syntax::Jsonc, Some(wrapped_text.as_bytes()))?;
        document.get_value(&Slot::Key(vec![ROOT.to_owned()]))
    };
    let result = parse_wrapped("", "").or_else(|value_error| {
        // Report the error of the parse attempt that consumed more input.
        parse_wrapped("{", "}").map_err(|members_error| {
            std::cmp::max_by_key(value_error, members_error, |error| error.position)
        })
    });
    result.map(Option::unwrap_or_default).map_err(|error| {
        let line = error.position.line.saturating_sub(1);
        Error::new_invalid(format!("the JSON is invalid at line {line}: {}", error.message))
    })
}

/// Finds the servers in `value`, each with its key.
fn find_servers(value: &Value) -> Vec<(Option<&str>, &Map<String, Value>)> {
    fn as_server(value: &Value) -> Option<&Map<String, Value>> {
        let has_url = URL_KEYS.iter().any(|key| value[key].is_string());
        value.as_object().filter(|fields| has_url || fields.contains_key("command"))
    }
    if let Some(fields) = as_server(value) {
        return vec![(value["name"].as_str(), fields)];
    }
    let mut wrapped_values = WRAPPER_KEYS.iter().filter_map(|key| value.get(key));
    if let Some(servers) = wrapped_values.find(|inner| as_server(inner).is_none()) {
        return find_servers(servers);
    }
    match value {
        Value::Array(items) => items.iter().flat_map(find_servers).collect(),
        Value::Object(members) => (members.iter())
            .filter_map(|(name, value)| Some((Some(name.as_str()), as_server(value)?)))
            .collect(),
        _ => Vec::new(),
    }
}

/// The fields of one server. Each field is removed once it is read.
struct ServerFields(Map<String, Value>);

impl ServerFields {
    fn into_definition(mut self, transport: Option<TransportKind>) -> Result<ServerDefinition> {
        // Zed nests the program, its arguments and its environment under `command`.
        if let Some(Value::Object(nested)) = self.0.get("command").cloned() {
            self.0.insert("command".into(), nested.get("path").cloned().unwrap_or_default());
            self.0.extend(nested.into_iter().filter(|(key, _)| key != "path"));
        }
        let declared_transport =
            match self.take_value(&["type", "transport", "transportType"]).as_str() {
                Some("sse") => Some(TransportKind::Sse),
                Some(kind) if kind.to_lowercase().contains("http") => Some(TransportKind::Http),
                _ => None,
            };
        let mut definition = match self.take_strings(URL_KEYS)?.pop() {
            Some(url) => self.read_remote_server(url, transport.or(declared_transport))?,
            None => self.read_local_server()?,
        };
        self.read_settings(&mut definition.settings)?;
        self.0.retain(|key, value| !is_ignorable_field(key, value));
        if !self.0.is_empty() {
            let keys = secret::redact(&join_quoted(self.0.keys()));
            definition.warnings.push(Diagnostic::warning(format!("ignored in the JSON: {keys}")));
        }
        Ok(definition)
    }

    fn read_local_server(&mut self) -> Result<ServerDefinition> {
        let argv = [self.take_strings(&["command"])?, self.take_strings(&["args"])?].concat();
        let mut definition = ServerDefinition::new(Endpoint::Local(argv));
        definition.entries = self.take_pairs(&["env", "environment"])?;
        for name in self.take_strings(&["env_vars"])? {
            definition.set_entry(name.clone(), format!("${{{name}}}"));
        }
        if let Some(directory) = self.take_strings(&["cwd"])?.pop() {
            definition.settings.insert("cwd".into(), directory.into());
        }
        Ok(definition)
    }

    fn read_remote_server(
        &mut self,
        url: String,
        transport: Option<TransportKind>,
    ) -> Result<ServerDefinition> {
        let mut definition = ServerDefinition::new_remote(url, transport);
        if let Some(headers) = self.take_value(&["requestInit"]).get("headers") {
            self.0.insert("headers".into(), headers.clone());
        }
        definition.entries = self.take_pairs(&["headers", "http_headers"])?;
        for (header, name) in self.take_pairs(&["env_http_headers"])? {
            definition.set_entry(header, format!("${{{name}}}"));
        }
        if let Some(name) = self.take_strings(&["bearer_token_env_var"])?.pop() {
            definition.set_entry("Authorization".into(), format!("Bearer ${{{name}}}"));
        }
        if let Value::Object(mut oauth_fields) = self.take_value(&["oauth"]) {
            let keys = [
                ("clientId", "client-id"),
                ("scopes", "scopes"),
                ("callbackPort", "callback-port"),
            ];
            let take_key = |(key, manifest_key): (&str, &str)| {
                let value = match oauth_fields.shift_remove(key)? {
                    Value::String(scopes) if key == "scopes" => scopes.split_whitespace().collect(),
                    value => value,
                };
                Some((manifest_key.to_owned(), value))
            };
            let oauth: Map<_, _> = keys.into_iter().filter_map(take_key).collect();
            definition.settings.extend((!oauth.is_empty()).then(|| ("oauth".into(), oauth.into())));
            self.0.extend(
                oauth_fields.into_iter().map(|(key, value)| (format!("oauth.{key}"), value)),
            );
        }
        Ok(definition)
    }

    fn read_settings(&mut self, settings: &mut Map<String, Value>) -> Result<()> {
        // `timeout` is in milliseconds, except in Cline and its forks, whose limit is 3600 seconds.
        let timeout = self.take_value(&["timeout"]).as_f64();
        let seconds = (timeout.map(|value| if value > 3600.0 { value / 1000.0 } else { value }))
            .or_else(|| self.take_value(&["tool_timeout_sec"]).as_f64());
        if let Some(seconds) = seconds.filter(|seconds| *seconds > 0.0) {
            settings.insert("timeout".into(), (seconds.ceil() as u32).into());
        }
        let excluded_tools =
            self.take_strings(&["excludeTools", "disabledTools", "disabled_tools"])?;
        let keys = ["tools", "includeTools", "enabled_tools"];
        let has_allowlist = keys.iter().any(|key| self.0.contains_key(*key));
        let mut allowed_tools = self.take_strings(&keys)?;
        if has_allowlist && allowed_tools != ["*"] {
            allowed_tools.retain(|tool| !excluded_tools.contains(tool));
            settings.insert("tools".into(), allowed_tools.into());
        } else if !excluded_tools.is_empty() {
            settings.insert("exclude-tools".into(), excluded_tools.into());
        }
        Ok(())
    }

    /// Removes and returns the value of the first of `keys` that exists.
    fn take_value(&mut self, keys: &[&str]) -> Value {
        keys.iter().find_map(|key| self.0.shift_remove(*key)).unwrap_or_default()
    }

    fn take_strings(&mut self, keys: &[&str]) -> Result<Vec<String>> {
        let items = match self.take_value(keys) {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            scalar => vec![scalar],
        };
        items.iter().map(|item| Ok(convert_references(&format_scalar(keys[0], item)?))).collect()
    }

    fn take_pairs(&mut self, keys: &[&str]) -> Result<Vec<(String, String)>> {
        let convert_pair =
            |(name, value)| Ok((name, convert_references(&format_scalar(keys[0], &value)?)));
        match self.take_value(keys) {
            Value::Null => Ok(Vec::new()),
            Value::Object(members) => members.into_iter().map(convert_pair).collect(),
            _ => Err(Error::new_invalid(format!("`{}` is not an object", keys[0]))),
        }
    }
}

/// Returns `true` if omitting the field `key` changes nothing.
fn is_ignorable_field(key: &str, value: &Value) -> bool {
    match key {
        "name" | "description" | "source" => true,
        "enabled" | "oauth.enabled" => *value == true,
        _ => *value == false || value.as_array().is_some_and(Vec::is_empty),
    }
}

/// Rewrites the references of every dialect as `${NAME}`.
fn convert_references(text: &str) -> String {
    // A `$NAME` elsewhere may be part of a password or of a shell script.
    if let Some((prefix @ ("" | "Bearer "), name)) = text.split_once('$')
        && Variable::is_name(name)
        && !name.contains(char::is_lowercase)
    {
        return format!("{prefix}${{{name}}}");
    }
    let text = (text.replace("${env:", "{env:").replace("{env:", "${"))
        .replace("${workspaceFolder}", ".")
        .replace("${userHome}", "${HOME}");
    let mut parts = text.split("${input:");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |converted, part| match part.split_once('}') {
        Some((id, rest)) => format!("{converted}${{{}}}{rest}", secret::to_variable_name(id)),
        None => format!("{converted}${{input:{part}"),
    })
}

#[cfg(test)]
mod tests {
    use package::secret::Variables;
    use serde_json::{Value, json};

    use super::{DefinitionOptions, parse_definitions};

    fn convert_snippet(text: &str) -> Value {
        let options = DefinitionOptions::parse(&[], &[], None).expect("there are no options");
        let mut definitions = parse_definitions(text, &options).expect("the snippet is valid");
        let name = "docs".parse().expect("the name is valid");
        definitions.remove(0).into_table(&name, &mut Variables::default()).into()
    }

    #[test]
    fn every_dialect_of_a_local_server_gives_the_same_table() {
        let expected = json!({ "command": "run", "args": ["1"], "env": { "KEY": "${A_KEY}" } });
        for text in [
            r#"{"mcpServers": {"a": {"command": "run", "args": [1], "env": {"KEY": "${A_KEY}"}}}}"#,
            r#""a": {"command": "run", "args": ["1",], "env": {"KEY": "$A_KEY"},},"#,
            r#"{"mcp": {"a": {"command": ["run", "1"], "environment": {"KEY": "{env:A_KEY}"}}}}"#,
            r#"{"mcp": {"servers": {"a": {"command": ["run", "1"], "env": {"KEY": "${input:a-key}"}}}}}"#,
            r#""context_servers": {"a": {"command": {"path": "run", "args": ["1"], "env": {"KEY": "${env:A_KEY}"}}}}"#,
            "\u{feff}```json\r\n// note\r\n{\"command\": [\"run\", \"1\"], \"env\": {\"KEY\": \"$A_KEY\"}}\r\n```",
            "{\n...\n\u{201c}command\u{201d}: [\u{201c}run\u{201d}, 1], \u{201c}env\u{201d}: {\u{201c}KEY\u{201d}: \u{201c}$A_KEY\u{201d}},\n  ...,\n}",
            "```toml\n[mcp_servers.a]\ncommand = 'run'\nargs = ['1']\n[mcp_servers.a.env]\nKEY = '$A_KEY'\n```",
        ] {
            assert_eq!(convert_snippet(text), expected, "{text}");
        }
    }

    #[test]
    fn settings_use_the_keys_and_units_of_the_manifest() {
        let url = "https://a.example/sse";
        for (fields, expected) in [
            (json!({ "serverUrl": url }), json!({ "url": url, "transport": "sse" })),
            (
                json!({ "type": "streamableHttp", "url": url, "timeout": 30000, "tools": ["*"] }),
                json!({ "url": url, "timeout": 30 }),
            ),
            (
                json!({ "type": "http", "url": url, "oauth": { "clientId": "id", "clientSecret": "x" } }),
                json!({ "url": url, "oauth": { "client-id": "id" } }),
            ),
            (
                json!({ "command": "run", "tool_timeout_sec": 7200 }),
                json!({ "command": "run", "timeout": 7200 }),
            ),
            (
                json!({ "command": "run", "tool_timeout_sec": 120.0 }),
                json!({ "command": "run", "timeout": 120 }),
            ),
            (
                json!({ "command": "run", "includeTools": ["a", "b"], "excludeTools": ["b"] }),
                json!({ "command": "run", "tools": ["a"] }),
            ),
        ] {
            assert_eq!(convert_snippet(&fields.to_string()), expected);
        }
    }
}
