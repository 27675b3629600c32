//! Converts the edit of a server's entry, which may call the launcher in place of the server.

use package::{Server, Transport};
use serde_json::{Map, Value};

use super::SourceEdit;
use crate::{LAUNCHER, ServerDialect, import::server::normalize_server};

pub(super) fn convert_edit(
    dialect: &ServerDialect,
    server: &Server,
    entries: [&Value; 2],
) -> Result<SourceEdit, String> {
    let [installed, edited] = entries.map(|entry| {
        normalize_server(entry.as_object().ok_or("it is not a table")?.clone(), dialect)
    });
    let (mut installed, mut edited) = (installed?, edited?);
    if is_launcher_call(&list_words(&installed)) {
        edited = expand_launcher(&edited, &installed, server)?;
        installed = expand_launcher(&installed, &installed, server)?;
    } else if let Transport::Stdio { env, .. } = &server.transport {
        // An entry omits a variable that the server inherits from the harness.
        for (name, value) in env {
            if installed["env"][name].is_null() && edited["env"][name].is_null() {
                installed["env"][name] = value.to_string().into();
                edited["env"][name] = value.to_string().into();
            }
        }
    }
    Ok(SourceEdit { index: 0, installed, edited })
}

fn list_words(entry: &Value) -> Vec<&str> {
    let args = entry["args"].as_array().into_iter().flatten();
    [&entry["command"]].into_iter().chain(args).filter_map(Value::as_str).collect()
}

fn is_launcher_call(words: &[&str]) -> bool {
    words.starts_with(&[LAUNCHER, "mcp", "run"])
}

/// Returns `entry` with the command line and environment of `server` in place of those of
/// `launcher_entry`, from which `entry` derives.
fn expand_launcher(
    entry: &Value,
    launcher_entry: &Value,
    server: &Server,
) -> Result<Value, String> {
    let (words, launcher_words) = (list_words(entry), list_words(launcher_entry));
    let Transport::Stdio { command, args, env, cwd } = &server.transport else {
        if words != launcher_words || entry["env"] != launcher_entry["env"] {
            return Err("the server is remote, so it has no command line or environment".into());
        }
        return Ok(entry.clone());
    };
    let mut expanded_entry = entry.clone();
    if let Some(added_words) = words.strip_prefix(launcher_words.as_slice()) {
        let added_words = added_words.strip_prefix(&["--"]).unwrap_or(added_words);
        let added_words = added_words.iter().map(ToString::to_string);
        expanded_entry["command"] = command.to_string().into();
        expanded_entry["args"] = args.iter().map(ToString::to_string).chain(added_words).collect();
    } else if words.join(" ").contains("mcp run") || words.first() == Some(&LAUNCHER) {
        return Err(format!(
            "it changes `{}`, which is not part of the package; add the server's arguments after it, or replace all of it",
            launcher_words.join(" ")
        ));
    }

    let mut variables: Map<_, _> =
        env.iter().map(|(name, value)| (name.clone(), value.to_string().into())).collect();
    let forwarded_variables = &launcher_entry["env"];
    for name in forwarded_variables.as_object().into_iter().flat_map(Map::keys) {
        if entry["env"][name].is_null() && variables.shift_remove(name).is_none() {
            return Err(format!("it removes `{name}`, which `{LAUNCHER} mcp run` needs"));
        }
    }
    let entry_variables = entry["env"].as_object().cloned().into_iter().flatten();
    variables.extend(entry_variables.filter(|(name, value)| forwarded_variables[name] != *value));
    expanded_entry["env"] = variables.into();
    if let Some(cwd) = cwd.as_ref().filter(|_| entry["cwd"].is_null()) {
        expanded_entry["cwd"] = cwd.to_string().into();
    }
    Ok(expanded_entry)
}
