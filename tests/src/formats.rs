//! Fixture packages that use every field of their format.

use serde_json::{Value, json};

use crate::{TestEnv, format_skill};

/// A plugin manifest v1.
pub const MANIFEST: &str = include_str!("../fixtures/formats/manifest.json");
/// The front matter of an `AGENT.md`, as JSON.
pub const AGENT: &str = include_str!("../fixtures/formats/agent.json");
/// The automation `sweep`, as a scheduled bundle.
pub const BUNDLE: &str = include_str!("../fixtures/formats/bundle.json");
/// The automation `sweep`, as a prompt that an event triggers.
pub const EVENT: &str = include_str!("../fixtures/formats/event.json");

/// Parses `document` and sets each JSON pointer in `edits` to its value; `null` removes it.
pub fn edit_json(document: &str, edits: &[(&str, Value)]) -> Value {
    let mut document: Value = serde_json::from_str(document).unwrap();
    for (pointer, value) in edits {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match document.pointer_mut(parent).unwrap() {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = value.clone(),
            Value::Object(members) if value.is_null() => drop(members.shift_remove(key).unwrap()),
            parent => parent[key] = value.clone(),
        }
    }
    document
}

/// Returns an `AGENT.md` with one line for each member of `front_matter`.
pub fn format_agent_md(front_matter: &Value, body: &str) -> String {
    let lines = front_matter
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{}: {value}\n", json!(key)));
    format!("---\n{}---\n{body}", lines.collect::<String>())
}

/// Writes an agent folder at `dir`, with every file that [`AGENT`] references.
pub fn write_agent_folder(env: &TestEnv, dir: &str, front_matter: &Value) {
    let format_schema_url =
        |name| format!("https://agent-plugins.org/schemas/1.0.0/{name}.schema.json");
    let headers = json!({ "Authorization": "Bearer ${TICKETS_TOKEN}" });
    let tickets = json!({ "type": "streamable-http", "url": "https://tickets.example/mcp", "headers": headers });
    let billing = json!({ "type": "streamable-http", "url": "https://billing.example/mcp" });
    for (path, content) in [
        ("AGENT.md", format_agent_md(front_matter, "Be kind.\n")),
        ("mcp.json", json!({ "mcpServers": { "tickets": tickets } }).to_string()),
        ("skills/refund/SKILL.md", format_skill("refund", "Pay back.")),
        (
            "plugins/pay/plugin.json",
            json!({ "$schema": format_schema_url("plugin"), "name": "pay" }).to_string(),
        ),
        (
            "plugins/pay/mcp.json",
            json!({ "$schema": format_schema_url("mcp"), "mcpServers": { "billing": billing } })
                .to_string(),
        ),
    ] {
        env.write(&format!("{dir}/{path}"), content);
    }
}

/// Writes a repository at `dir` with the automation `entry`, and returns the entry's directory.
pub fn write_automation(env: &TestEnv, dir: &str, entry: &Value) -> String {
    let http = json!({ "provider": "http" });
    let token = json!({ "key": "FORGE_TOKEN", "type": "password", "required": true });
    let transport = json!({ "kind": "stdio", "command": "forge-mcp", "envFields": [token] });
    let forge =
        json!({ "connectionOptions": [http, { "provider": "mcp", "transport": transport }] });
    for (path, content) in [
        ("automations/catalog/sweep/manifest.json", format!("{entry:#}")),
        ("integrations/catalog/forge.json", forge.to_string()),
        ("integrations/catalog/pager.json", json!({ "connectionOptions": [http] }).to_string()),
        (
            "skills/sweeper/SKILL.md",
            "---\nname: sweeper\ndescription: Sweeps.\ntriggers: [/sweep:setup]\n---\n".into(),
        ),
        ("skills/sweeper/run.py", "print('swept')\n".into()),
        ("skills/sweeper/prepare.sh", "true\n".into()),
    ] {
        env.write(&format!("{dir}/{path}"), content);
    }
    format!("{dir}/automations/catalog/sweep")
}
