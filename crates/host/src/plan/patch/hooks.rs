//! Applies the edit of an installed hook to the handler that defines it in a JSON file.

use entry::set_field;
use harness::SourceEdit;
use package::{
    Hook,
    patch::{ComponentKey, ComponentSources, FileEdit, SourcePath},
};
use serde_json::{Map, Value};

use super::entries::{DataSource, list_changes, parse_json};
use crate::plan::hooks::list_handlers;

const HOOKS_KEY: &str = "hooks";

/// The position of a handler in a file.
struct HandlerPosition {
    /// The keys of the event's list.
    list: Vec<String>,
    group_index: usize,
    handler_index: usize,
}

/// Applies `edit` to the source of `component`, which has `hooks`. Returns the changed file.
pub(super) fn add_hook_edit(
    sources: &mut ComponentSources,
    (component, hooks): (&ComponentKey, &[Hook]),
    edit: &SourceEdit,
) -> Result<SourcePath, String> {
    let (mut files, mut positions) = (Vec::new(), Vec::new());
    for (path, keys) in sources.list_definitions(component) {
        let file = DataSource::read(sources, path)?;
        let file_positions = list_handler_positions(file.get_value(&keys)?, keys);
        positions.extend(file_positions.into_iter().map(|position| (files.len(), position)));
        files.push(file);
    }
    if positions.len() != hooks.len() {
        return Err("the package does not define its hooks in a JSON file".into());
    }
    let (file_index, HandlerPosition { list, group_index, handler_index }) = &positions[edit.index];
    let file = files.swap_remove(*file_index);
    let mut groups = file.get_value(list)?.as_array().cloned().unwrap_or_default();
    let new_groups = edit_group(&groups[*group_index], *handler_index, &hooks[edit.index], edit)?;
    groups.splice(group_index..=group_index, new_groups);
    file.apply_changes(sources, vec![(list.clone(), Some(groups.into()))])
}

/// Applies the edit of a plugin's generated manifest to the hooks that its marketplace entry has,
/// which define `component`. Returns `None` if the edit changes another key.
pub(super) fn add_entry_edit(
    sources: &mut ComponentSources,
    component: &ComponentKey,
    edit: &FileEdit,
) -> Option<Result<SourcePath, String>> {
    let [installed, edited] =
        [&edit.installed, &edit.edited].map(|file| file.as_ref().and_then(parse_json));
    let (mut installed, mut edited) = (installed?, edited?);
    let (old_hooks, new_hooks) =
        (installed.get_mut(HOOKS_KEY)?.take(), edited.get_mut(HOOKS_KEY)?.take());
    let (path, keys) = sources.list_definitions(component).pop().filter(|_| installed == edited)?;
    // The definition may be an item of the entry's list of hooks.
    let key_count = keys.iter().position(|key| key == HOOKS_KEY)? + 1;
    let file = DataSource::read(sources, path);
    Some(
        file.and_then(|file| {
            file.edit_value(sources, &keys[..key_count], [&old_hooks, &new_hooks])
        }),
    )
}

/// Lists the command handlers of the `definition` at `keys`, in the order in which a package reads
/// them.
fn list_handler_positions(definition: &Value, mut keys: Vec<String>) -> Vec<HandlerPosition> {
    let nested_events = definition.get(HOOKS_KEY);
    keys.extend(nested_events.map(|_| HOOKS_KEY.to_owned()));
    let events = nested_events.unwrap_or(definition);
    let mut positions = Vec::new();
    for (event, groups) in events.as_object().into_iter().flatten() {
        for (group_index, group) in groups.as_array().into_iter().flatten().enumerate() {
            for (handler_index, handler) in list_handlers(group).iter().enumerate() {
                if handler.is_object()
                    && handler["type"].as_str().is_none_or(|kind| kind == "command")
                {
                    let list = [&keys[..], std::slice::from_ref(event)].concat();
                    positions.push(HandlerPosition { list, group_index, handler_index });
                }
            }
        }
    }
    positions
}

/// Returns the groups that replace `group` once its handler at `index` has `edit`. A new matcher
/// splits the group, so the other handlers keep their matcher, and the order is unchanged.
fn edit_group(
    group: &Value,
    index: usize,
    hook: &Hook,
    edit: &SourceEdit,
) -> Result<Vec<Value>, String> {
    let mut fields = group.as_object().cloned().unwrap_or_default();
    let (old_matcher, new_matcher) = (edit.installed.get("matcher"), edit.edited.get("matcher"));
    let source_matcher =
        group.get("matcher").filter(|text| *text != "" && *text != "*" && *text != ".*");
    let changes_matcher = old_matcher != new_matcher && source_matcher != new_matcher;
    if changes_matcher {
        if source_matcher != old_matcher {
            return Err("the source, or another edited copy, has a different `matcher`".into());
        }
        set_field(&mut fields, "matcher", new_matcher.cloned());
    }
    let Some(mut handlers) = group[HOOKS_KEY].as_array().cloned() else {
        edit_handler(&mut fields, hook, edit);
        return Ok(vec![fields.into()]);
    };
    handlers[index]
        .as_object_mut()
        .into_iter()
        .for_each(|handler| edit_handler(handler, hook, edit));
    let with_handlers = |mut group: Value, handlers: &[Value]| {
        group[HOOKS_KEY] = handlers.into();
        (!handlers.is_empty()).then_some(group)
    };
    let range = if changes_matcher { index..index + 1 } else { 0..handlers.len() };
    let groups = [
        with_handlers(group.clone(), &handlers[..range.start]),
        with_handlers(fields.into(), &handlers[range.clone()]),
        with_handlers(group.clone(), &handlers[range.end..]),
    ];
    Ok(groups.into_iter().flatten().collect())
}

/// Applies `edit`, except for its matcher, to the source `handler` of `hook`.
fn edit_handler(handler: &mut Map<String, Value>, hook: &Hook, edit: &SourceEdit) {
    let SourceEdit { installed, edited, .. } = edit;
    let select_key = |handler: &Map<_, _>, alias: &'static str, key| {
        if handler.contains_key(alias) { alias } else { key }
    };
    for (keys, value) in list_changes(&[], [installed, edited, installed].map(Some)) {
        match keys.first().map(String::as_str) {
            None | Some("matcher") => {}
            Some("command") => {
                // The installed command has the handler's arguments, variables and directory.
                handler.retain(|key, _| match key.as_str() {
                    "args" => false,
                    "env" => !hook.command.starts_with("export '"),
                    "cwd" => hook.fields.iter().any(|(key, _)| key == "cwd"),
                    _ => true,
                });
                set_field(handler, select_key(handler, "bash", "command"), value);
            }
            Some("timeout") => {
                let is_gemini =
                    hook.origin.as_ref().is_some_and(|origin| origin.harness.as_str() == "gemini");
                let units_per_second = if is_gemini { 1000 } else { 1 };
                let timeout =
                    value.and_then(|seconds| seconds.as_u64()?.checked_mul(units_per_second));
                set_field(
                    handler,
                    select_key(handler, "timeoutSec", "timeout"),
                    timeout.map(Value::from),
                );
            }
            Some(key) => set_field(handler, key, edited.get(key).cloned()),
        }
    }
}
