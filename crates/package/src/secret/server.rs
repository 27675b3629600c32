//! Finds literal secrets in the definition of an MCP server.

use diagnostics::{Code, Diagnostic, join_quoted};
use serde_json::Value;

use super::{Replacer, Variables};
use crate::{Server, Template, Transport};

/// A field of a server's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ServerField {
    /// The program.
    Command,
    /// The argument at this zero-based index.
    Argument(usize),
    /// The environment variable of this name.
    Env(String),
    /// The URL.
    Url,
    /// The header of this name.
    Header(String),
}

/// A field that contains a likely secret. The secret itself is not stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leak {
    /// The field.
    pub field: ServerField,
    /// The field's value with references in place of secrets.
    pub replacement: String,
    /// The variables that those references name.
    pub variable_names: Vec<String>,
}

/// Finds the fields of `server` that contain a likely secret.
pub fn find_leaks_in_server(server_name: &str, server: &Server) -> Vec<Leak> {
    redact_server(server_name, &mut server.clone())
}

/// Makes `server` safe to print: each field with a likely secret becomes its [`Leak::replacement`].
pub fn redact_server(server_name: &str, server: &mut Server) -> Vec<Leak> {
    let mut variables = Variables::default();
    let mut replacer = variables.create_replacer(server_name);
    let mut leaks = Vec::new();
    let mut redact_field =
        |field, value: &mut Template, replace: &dyn Fn(&mut Replacer, &str) -> String| {
            let replacement = replace(&mut replacer, &value.to_string());
            let variable_names = replacer.take_variable_names();
            if replacer.take_likely_count() > 0 {
                *value = Template::literal(&replacement);
                leaks.push(Leak { field, replacement, variable_names });
            }
        };
    match &mut server.transport {
        Transport::Stdio { command, args, env, .. } => {
            redact_field(ServerField::Command, command, &|replacer, text| {
                replacer.replace_in_value("", text)
            });
            let arguments: Vec<_> = args.iter().map(Template::to_string).collect();
            for (index, value) in args.iter_mut().enumerate() {
                redact_field(ServerField::Argument(index), value, &|replacer, _| {
                    replacer.replace_in_argument(&arguments, index)
                });
            }
            for (name, value) in env {
                redact_field(ServerField::Env(name.clone()), value, &|replacer, text| {
                    replacer.replace_in_variable(name, text)
                });
            }
        }
        Transport::Http { url, headers, .. } => {
            redact_field(ServerField::Url, url, &|replacer, text| {
                replacer.replace_in_value("", text)
            });
            for (name, value) in headers {
                redact_field(ServerField::Header(name.clone()), value, &|replacer, text| {
                    replacer.replace_in_value(name, text)
                });
            }
        }
    }
    leaks
}

/// Rejects a package's `server` if it contains a likely secret, with the JSON to write instead.
pub(crate) fn check_server(server_name: &str, server: &Server) -> Result<(), Diagnostic> {
    let leaks = find_leaks_in_server(server_name, server);
    let Some(first_leak) = leaks.first() else { return Ok(()) };
    let hints = leaks
        .iter()
        .map(|leak| leak.format_hint(|key, value| format!("{}: {value}", Value::from(key))));
    let error =
        Diagnostic::error(first_leak.format_message(server_name)).with_code(Code::LiteralSecret);
    Err(hints.fold(error, Diagnostic::hint))
}

impl Replacer<'_> {
    /// Replaces the literal secrets in `server`, which has the keys of an `.mcp.json` entry.
    pub fn replace_in_server(&mut self, server: &mut Value) {
        let to_text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for (name, value) in
            server.get_mut("env").and_then(Value::as_object_mut).into_iter().flatten()
        {
            *value = self.replace_in_variable(name, &to_text(value)).into();
        }
        for (name, value) in
            server.get_mut("headers").and_then(Value::as_object_mut).into_iter().flatten()
        {
            *value = self.replace_in_value(name, &to_text(value)).into();
        }
        if let Some(url) = server.get_mut("url") {
            *url = self.replace_in_value("", &to_text(url)).into();
        }
        let args = server.get("args").and_then(Value::as_array).into_iter().flatten();
        let argv: Vec<_> = server.get("command").into_iter().chain(args).map(to_text).collect();
        let mut words = (0..argv.len()).map(|index| self.replace_in_argument(&argv, index));
        if let Some(command) = server.get_mut("command") {
            *command = words.next().into();
        }
        if let Some(args) = server.get_mut("args") {
            *args = words.collect();
        }
    }
}

impl Leak {
    /// Formats the error message.
    pub fn format_message(&self, server_name: &str) -> String {
        let field = match &self.field {
            ServerField::Command => "`command`".to_owned(),
            ServerField::Argument(index) => format!("argument {}", index + 1),
            ServerField::Env(name) => format!("`env.{name}`"),
            ServerField::Url => "`url`".to_owned(),
            ServerField::Header(name) => format!("`headers.{name}`"),
        };
        format!("{field} of server `{server_name}` contains a literal secret")
    }

    /// Formats the suggested fix. `format_entry` joins a key and a quoted string in the file's syntax.
    pub fn format_hint(&self, format_entry: impl Fn(&str, &Value) -> String) -> String {
        let value = Value::from(self.replacement.as_str());
        let line = match &self.field {
            ServerField::Argument(_) => value.to_string(),
            ServerField::Command => format_entry("command", &value),
            ServerField::Url => format_entry("url", &value),
            ServerField::Env(key) | ServerField::Header(key) => format_entry(key, &value),
        };
        let names = join_quoted(&self.variable_names);
        format!("write `{line}` instead, and export {names} where the harness starts")
    }
}
