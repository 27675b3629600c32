//! Finds the edited form of a list item, whose slot is the digest of its unedited value.

use std::collections::BTreeMap;

use diagnostics::Result;
use protocol::delta::Slot;
use serde_json::Value;

use crate::{
    plan::hooks::{HookVariants, get_hook_list, remove_commands},
    target::{context::TargetContext, reader::SharedDocument},
};

/// Finds the item of `file` that is an edit of the server or hook at `slot`. `installed_items` has
/// the value of each managed item of the file.
pub(super) fn find_edited_item(
    context: &TargetContext,
    file: &SharedDocument,
    slot: &Slot,
    installed_items: &BTreeMap<&Slot, Value>,
) -> Result<Option<Value>> {
    let (Slot::Item { list, value: digest }, Some(installed)) = (slot, installed_items.get(slot))
    else {
        return Ok(None);
    };
    let Ok(Some(Value::Array(mut items))) = file.document.get_value(&Slot::Key(list.clone()))
    else {
        return Ok(None);
    };
    if get_hook_list(slot).is_none() {
        let name_key = context.layout.dialect.server.name_key.as_ref();
        let has_same_name = |item: &Value| {
            name_key.is_some_and(|key| item[key].is_string() && item[key] == installed[key])
        };
        return Ok(items.into_iter().find(has_same_name));
    }
    let claims = installed_items.keys().map(|slot| (*slot, true)).collect();
    let HookVariants(variants) =
        HookVariants::find(file, &claims, |slot| vec![installed_items[slot].clone()])?;
    if let Some(variant) = variants.get(slot) {
        let item = items.into_iter().find(|item| entry::digest_value(item) == variant.item_digest);
        return Ok(item
            .filter(|_| variant.digest != *digest)
            .map(|item| variant.select_handlers(item)));
    }

    // An item with a new command is an edit only if exactly one unmanaged item and one missing hook
    // are equal in all other fields.
    let is_similar = |item: &Value| remove_commands(item) == remove_commands(installed);
    let is_replaced = |(other_slot, value): &(&&Slot, &Value)| {
        get_hook_list(other_slot) == Some(list)
            && !variants.contains_key(other_slot)
            && !items.contains(value)
            && is_similar(value)
    };
    let replaced_count = installed_items.iter().filter(is_replaced).count();
    items.retain(|item| {
        let value = entry::digest_value(item);
        is_similar(item)
            && !installed_items.contains_key(&Slot::Item { list: list.clone(), value })
            && variants.values().all(|variant| variant.item_digest != value)
    });
    Ok(items.pop().filter(|_| items.is_empty() && replaced_count == 1))
}
