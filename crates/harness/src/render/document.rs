//! Serializes the fields of an agent, command or rule as front matter or TOML.

use package::{FrontMatterDocument, Native};
use serde_json::{Map, Value};

use super::{LossGrade, RenderContext, Skip};

/// Harness-specific keys whose omission does not change a component's behavior.
const COSMETIC_KEYS: &[&str] = &[
    "argument-hint",
    "author",
    "category",
    "color",
    "description",
    "display_name",
    "displayName",
    "effort",
    "emoji",
    "hide-from-slash-command-tool",
    "icon",
    "kind",
    "license",
    "metadata",
    "model",
    "model_reasoning_effort",
    "model_verbosity",
    "name",
    "nickname_candidates",
    "note",
    // Other harnesses get this restriction as a list of tools.
    "sandbox_mode",
    "tags",
    "temperature",
    "title",
    "top_p",
    "version",
];

/// Fields in the order they were set.
#[derive(Default)]
pub(crate) struct Fields(Map<String, Value>);

impl From<Map<String, Value>> for Fields {
    fn from(fields: Map<String, Value>) -> Self {
        Self(fields)
    }
}

impl Fields {
    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            self.0.insert(key.into(), value);
        }
    }

    /// Makes `key` the first field, unless it is set already.
    pub(super) fn set_default(&mut self, key: &str, value: &str) {
        if !self.0.contains_key(key) {
            self.0.shift_insert(0, key.into(), value.into());
        }
    }

    /// Adds the `native` fields if they target this harness. Never replaces a translated field.
    pub(super) fn add_native_fields(
        &mut self,
        native: Option<&Native>,
        context: &mut RenderContext,
    ) {
        for (key, value) in select_native_fields(native, context) {
            if !self.0.contains_key(&key) {
                self.set(&key, value);
            }
        }
    }

    pub(crate) fn to_markdown(&self, body: &str) -> Result<String, Skip> {
        let body = body.trim_start_matches(['\r', '\n']).trim_end();
        if self.0.is_empty() {
            // A body that starts with `---` would be parsed as front matter.
            let prefix = if body.starts_with("---") { "---\n{}\n---\n\n" } else { "" };
            return Ok(format!("{prefix}{body}\n"));
        }
        // Some harnesses parse front matter line by line, so no value may span lines.
        let format_field = |(key, value): (&String, &Value)| {
            let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
            let yaml =
                serde_saphyr::to_string_with_options(&serde_json::json!({ key: value }), options)
                    .map_err(to_skip)?;
            // Claude Code would end the front matter at `---`, and lose the restrictions after it.
            Ok(if yaml.contains("---") {
                FrontMatterDocument::format_line(key, value)
            } else {
                yaml
            })
        };
        let yaml = self.0.iter().map(format_field).collect::<Result<String, Skip>>()?;
        Ok(format!("---\n{yaml}---\n\n{body}\n"))
    }

    pub(super) fn into_toml(mut self, body_key: &str, body: &str) -> Result<String, Skip> {
        self.set(body_key, format!("{}\n", body.trim()));
        toml_edit::ser::to_string(&self.0).map_err(to_skip)
    }
}

/// Returns the `native` fields if they target this harness, and otherwise records their loss.
pub(super) fn select_native_fields(
    native: Option<&Native>,
    context: &mut RenderContext,
) -> Vec<(String, Value)> {
    let Some(Native { harness, fields, .. }) = native else { return Vec::new() };
    if *harness == context.layout.id {
        let decode_field = |(key, json): &(String, String)| {
            (key.clone(), serde_json::from_str(json).unwrap_or_default())
        };
        return fields.iter().map(decode_field).collect();
    }
    for (key, json) in fields {
        let is_cosmetic = COSMETIC_KEYS.contains(&key.as_str()) || json == r#""inherit""#;
        let grade = if is_cosmetic { LossGrade::Cosmetic } else { LossGrade::Function };
        context.record_graded_loss(grade, format!("does not get `{key}`, written for {harness}"));
    }
    Vec::new()
}

fn to_skip(error: impl std::fmt::Display) -> Skip {
    Skip::new(format!("cannot represent its fields: {error}"))
}
