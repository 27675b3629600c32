//! Fuzzes placeholders in prompts, server variables and the input fields of an automation.

#![no_main]

use package::{Automation, FormInput};
use providerctl_fuzz::TempPackage;
use serde_json::{Value, json};

const AUTOMATION: &str = include_str!("../../../tests/fixtures/formats/event.json");

libfuzzer_sys::fuzz_target!(|text: &str| {
    let prompt = format!("---\nname: a\ndescription: Does it.\n---\n{text}");
    let local = json!({ "command": "serve", "args": [text], "env": { "A": text } });
    let remote = json!({ "type": "http", "url": "https://a.example", "headers": { "A": text } });
    let servers = json!({ "mcpServers": { "local": local, "remote": remote } }).to_string();
    let plugin = TempPackage::with_files(&[
        (".claude-plugin/plugin.json", br#"{"name":"team"}"#),
        (".mcp.json", servers.as_bytes()),
        ("skills/a/SKILL.md", prompt.as_bytes()),
        ("agents/a.md", prompt.as_bytes()),
        ("commands/c.md", prompt.as_bytes()),
    ]);
    plugin.load();

    let mut entry: Value = serde_json::from_str(AUTOMATION).unwrap();
    entry["setup"]["prompt"] = text.into();
    let catalog = TempPackage::with_files(&[("sweep/manifest.json", entry.to_string().as_bytes())]);
    let fields = vec![("repository".to_owned(), "a/b".to_owned())];
    let input = FormInput { fields, ..FormInput::default() };
    let _ = Automation::render(&catalog.get_path("sweep"), &input, None, None);
});
