//! Converts the edits of servers and hooks to the schema of their sources, and verifies the result.

use std::mem;

use harness::{OutputContent, SourceEdit};
use package::{Body, Kind, patch::FileEdit};
use protocol::delta::Slot;
use serde_json::Value;
use workspace::{ComponentId, OutputKey};

use super::{
    edits::read_output,
    entries::{list_changes, parse_json},
};
use crate::{
    plan::desired::{DesiredOutput, DesiredState},
    target::context::TargetContext,
};

/// An entry, with the key path of the entry or of its list.
type KeyedEntry = (Vec<String>, Value);

/// Returns `true` if `output` defines a server or hooks, unlike a rule or a format version.
pub(super) fn is_definition(output: &DesiredOutput) -> bool {
    match (output.owner.kind, &output.content) {
        (Kind::Mcp | Kind::Hook, OutputContent::Entry { value, .. }) => value.starts_with('{'),
        (Kind::Hook, OutputContent::File(_)) => true,
        _ => false,
    }
}

/// Converts `edit` of the output of `body` at `key`, with one result for each edited entry.
pub(super) fn convert_edit(
    context: &TargetContext,
    body: &Body,
    key: &OutputKey,
    edit: &FileEdit,
) -> Result<Vec<SourceEdit>, String> {
    let [installed, edited] = [&edit.installed, &edit.edited].map(|file| {
        let value = file.as_ref().and_then(parse_json);
        value.map(|value| split_entries(key, value)).ok_or("it is not valid JSON")
    });
    let ((old_remainder, old_entries), (new_remainder, new_entries)) = (installed?, edited?);
    if old_remainder != new_remainder {
        return Err("it adds or removes a hook, or changes a key outside the hooks".into());
    }
    let mut edits = Vec::new();
    for (keys, installed) in old_entries.iter().filter(|entry| !new_entries.contains(entry)) {
        let is_same_list = |entry: &&KeyedEntry| entry.0 == *keys && !old_entries.contains(entry);
        let edited_count = edits.iter().filter(|(other_keys, _)| *other_keys == keys).count();
        let (_, edited) = (new_entries.iter().filter(is_same_list).nth(edited_count))
            .ok_or("it makes two hooks equal")?;
        let edit =
            SourceEdit::convert((&context.layout, context.scope), body, keys, [installed, edited])?;
        if edit.installed == edit.edited {
            return Err("it changes only what providerctl generates".into());
        }
        edits.push((keys, edit));
    }
    Ok(edits.into_iter().map(|(_, edit)| edit).collect())
}

/// Returns `true` if an entry of `owner` in the file of `key` has `edit` in `patched_state`.
pub(super) fn is_reproduced(
    patched_state: &DesiredState<'_>,
    (context, key): (&TargetContext, &OutputKey),
    owner: &ComponentId,
    edit: &SourceEdit,
) -> bool {
    let mut components = patched_state.components.iter().filter(|item| item.owner == *owner);
    components.any(|component| {
        let outputs = patched_state.get_outputs(component).filter(|(id, other_key, output)| {
            *id == context.id && other_key.path == key.path && is_definition(output)
        });
        let values = outputs
            .filter_map(|(_, key, output)| Some((key, parse_json(&read_output(output, None)?)?)));
        values.flat_map(|(key, value)| split_entries(key, value).1).any(|(keys, entry)| {
            let (layout, body) = ((&*context.layout, context.scope), &component.component.body);
            SourceEdit::convert(layout, body, &keys, [&entry, &entry]).is_ok_and(|result| {
                let versions = [&edit.installed, &edit.edited, &result.installed].map(Some);
                result.index == edit.index && list_changes(&[], versions).is_empty()
            })
        })
    })
}

/// Splits the `value` of the output at `key` into its entries and a remainder, in which each is null.
fn split_entries(key: &OutputKey, mut value: Value) -> (Value, Vec<KeyedEntry>) {
    if let Some(Slot::Key(keys) | Slot::Item { list: keys, .. }) = &key.slot {
        return (Value::Null, vec![(keys.clone(), value)]);
    }
    let lists: Vec<_> = match value.get_mut("hooks") {
        Some(Value::Object(events)) => {
            events.iter_mut().map(|(event, list)| (vec![event.clone()], list)).collect()
        }
        list => Vec::from_iter(list.map(|list| (Vec::new(), list))),
    };
    let mut entries = Vec::new();
    for (keys, list) in lists {
        entries.extend(
            list.as_array_mut().into_iter().flatten().map(|item| (keys.clone(), mem::take(item))),
        );
    }
    (value, entries)
}
