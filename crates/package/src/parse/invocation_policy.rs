//! Expresses a skill's `disable-model-invocation` in `agents/openai.yaml`, where Codex reads it.

use diagnostics::Diagnostic;
use protocol::RelPath;
use serde_json::json;

use crate::{
    Blob,
    syntax::{self, Markdown, YamlMode},
    tree::SourceDir,
};

const POLICY_PATH: &str = "agents/openai.yaml";
const POLICY_KEY: &str = "allow_implicit_invocation";

/// Forbids implicit invocation in the `file_list` of the skill in `files`, unless the skill already
/// sets that policy.
pub(super) fn forbid_implicit_invocation(
    files: &SourceDir,
    file_list: &mut Vec<(RelPath, Blob)>,
) -> Result<(), Diagnostic> {
    let index = file_list.iter().position(|(path, _)| path.as_str() == POLICY_PATH);
    let text = index.map(|_| files.read_text(POLICY_PATH)).transpose()?.unwrap_or_default();
    if let Some(text) = add_policy(&text) {
        let path =
            RelPath::new(POLICY_PATH).map_err(|error| Diagnostic::error(error.to_string()))?;
        file_list.retain(|(other, _)| *other != path);
        file_list.push((path, Blob::from_text(text)));
    }
    Ok(())
}

/// Returns the YAML `text` with the policy, or `None` if `text` sets it. Codex ignores a malformed
/// file, so such a file is replaced.
fn add_policy(text: &str) -> Option<String> {
    let text = syntax::normalize_newlines(text);
    let document = format!("---\n{}\n---\n", text.trim_start_matches("---").trim_matches('\n'));
    let parsed = Markdown::parse(POLICY_PATH.into(), document, YamlMode::Lenient).ok();
    let fields = parsed.and_then(|parsed| parsed.front_matter.value.as_object().cloned());
    let Some(mut fields) = fields.filter(|fields| !fields.is_empty()) else {
        return Some(format!("policy:\n  {POLICY_KEY}: false\n"));
    };
    let policy = fields.entry("policy").or_insert(json!({}));
    if !policy.is_object() {
        *policy = json!({});
    }
    if policy[POLICY_KEY].is_boolean() {
        return None;
    }
    policy[POLICY_KEY] = false.into();
    // JSON is valid YAML.
    Some(format!("{:#}\n", json!(fields)))
}
