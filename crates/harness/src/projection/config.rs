//! Projects settings, which are entries of a harness's configuration.

use package::{Kind, Setting};
use serde_json::Value;

use super::{
    builder::{PathContent, ProjectionBuilder, new_item, new_key, require_path},
    resolved_layout::ResolvedLayout,
};
use crate::render::{RenderContext, Skip};

impl ProjectionBuilder<'_> {
    pub(super) fn add_settings(&mut self, settings: &[Setting]) {
        for reader_index in self.selected.clone() {
            self.add_own_copy(reader_index, Kind::Setting, |resolved, context| {
                if !resolved.layout.dialect.claude_settings {
                    return Err(Skip::new("does not support Claude Code's settings"));
                }
                settings
                    .iter()
                    .map(|setting| build_setting_output(setting, resolved, context))
                    .collect()
            });
        }
    }
}

fn build_setting_output(
    setting: &Setting,
    resolved: &ResolvedLayout,
    context: &RenderContext,
) -> Result<PathContent, Skip> {
    let file = require_path(&resolved.paths.settings, "settings")?;
    let mut value = serde_json::from_str(&setting.value).map_err(|error| {
        Skip::new(format!("cannot store the setting `{}`: {error}", setting.key.join(".")))
    })?;
    expand_root(&mut value, context);
    if setting.item {
        new_item(file, setting.key.clone(), &value)
    } else {
        new_key(file, setting.key.clone(), &value)
    }
}

fn expand_root(value: &mut Value, context: &RenderContext) {
    match value {
        Value::String(text) => *text = context.expand_root(text),
        Value::Array(items) => items.iter_mut().for_each(|item| expand_root(item, context)),
        Value::Object(fields) => {
            if let Some(Value::String(command)) = fields.get_mut("command") {
                *command = context.expand_root_in_shell(command);
            }
            fields.values_mut().for_each(|field| expand_root(field, context));
        }
        _ => {}
    }
}
