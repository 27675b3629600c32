//! Reads Codex's agents, which are TOML files.

use diagnostics::{Diagnostic, Severity};
use serde_json::Value;

use super::{get_stem, native::SourceHarness, read_toml};
use crate::{Agent, Body, Component, Name, Prompt, Tool, tree::SourceDir};

/// The key of the agent's prompt.
pub(crate) const PROMPT_KEY: &str = "developer_instructions";

/// Keys with a harness-neutral meaning.
const NEUTRAL_KEYS: [&str; 3] = ["name", "description", PROMPT_KEY];

/// The other keys that are passed to Codex. The file is a layer of Codex's config, so any further
/// key could start a program or widen the user's permissions.
const SUPPORTED_KEYS: [&str; 4] =
    ["model", "model_reasoning_effort", "model_verbosity", "nickname_candidates"];

/// Reads the agent in the file `path`.
pub(crate) fn read(files: &SourceDir, path: &str) -> Result<Component, Diagnostic> {
    let (fields, mut remarks) = read_toml(files, path)?;
    let require_string = |key: &str| {
        let text = fields[key].as_str();
        text.ok_or_else(|| files.error(path, format!("the agent has no `{key}` string")))
    };
    let declared_name = fields["name"].as_str().unwrap_or(get_stem(path));
    let name = Name::slugify(declared_name).ok_or_else(|| {
        files.error(path, format!("`{declared_name}` cannot be converted to a valid name"))
    })?;
    let is_read_only = fields["sandbox_mode"] == "read-only";
    let mut omitted_keys = NEUTRAL_KEYS.to_vec();
    for key in fields.as_object().into_iter().flatten().map(|(key, _)| key.as_str()) {
        let is_restriction = key == "sandbox_mode" && is_read_only;
        if !(is_restriction || NEUTRAL_KEYS.contains(&key) || SUPPORTED_KEYS.contains(&key)) {
            omitted_keys.push(key);
            // Without that key, the agent has its session's sandbox, which is `workspace-write` by
            // default.
            if (key, fields[key].as_str()) != ("sandbox_mode", Some("workspace-write")) {
                remarks.push(Diagnostic::new(
                    Severity::Unsupported,
                    format!("`{key}` is not supported"),
                ));
            }
        }
    }
    // Codex receives `sandbox_mode` instead of a list of tools.
    let original_tools = is_read_only.then_some(("tools", Value::Null));
    let agent = Agent {
        description: require_string("description")?.to_owned(),
        prompt: Prompt::literal(require_string(PROMPT_KEY)?.trim()),
        tools: is_read_only.then(|| Tool::READ_ONLY_NAMES.map(Tool::from_name).into()),
        native: SourceHarness::Codex.collect_fields(&fields, &omitted_keys, original_tools),
        ..Agent::default()
    };
    let remarks =
        remarks.into_iter().map(|remark| remark.in_file(files.get_absolute_path(path))).collect();
    Ok(Component { remarks, ..Component::new(name, Body::Agent(Box::new(agent))) })
}
