//! Reverts one change in a manifest that has been edited since.

use std::collections::BTreeSet;

use entry::Document;
use protocol::delta::{ContainerSnapshot, DesiredValue, Edit, Slot, Syntax};
use serde_json::{Map, Value};

const TABLE_SECTIONS: [&str; 2] = ["packages", "mcp"];

/// Returns `current` without the change from `before` to `after`. Returns `None` if a later edit
/// changed the same package or server, or if any of the three manifests does not parse.
///
/// `is_personal` is `true` for the personal manifest, which is valid without `harnesses`.
pub fn revert_change(
    current: &[u8],
    before: Option<&[u8]>,
    after: Option<&[u8]>,
    is_personal: bool,
) -> Option<String> {
    let may_revert_harnesses = is_personal || before.is_some();
    let parse_manifest = |bytes| Document::parse(Syntax::Toml, bytes).ok();
    let (current, before, after) =
        (parse_manifest(Some(current))?, parse_manifest(before)?, parse_manifest(after)?);
    let mut slots: BTreeSet<_> =
        list_editable_slots(&before).chain(list_editable_slots(&after)).collect();
    if may_revert_harnesses && !depends_on_harness_change(&current, &before, &after) {
        slots.insert(locate_key("harnesses"));
    }
    let mut edits = Vec::new();
    for slot in slots {
        let prior = after.get_digest(&slot).ok()?;
        if prior != before.get_digest(&slot).ok()? {
            let saved_entry = before.save_entry(&slot).ok()?;
            let desired = saved_entry
                .map_or(DesiredValue::Absent(ContainerSnapshot::default()), DesiredValue::Saved);
            edits.push(Edit { slot, prior, desired });
        }
    }
    let edited_file =
        current.apply_edits(&edits).ok().filter(|edited| edited.skipped.is_empty())?;
    String::from_utf8(edited_file.bytes).ok()
}

/// Returns the slot of `rule` in `disabled`.
pub(crate) fn locate_rule(rule: &Value) -> Result<Slot, entry::Error> {
    let value = entry::compute_digest(Syntax::Toml, &rule.to_string())?;
    Ok(Slot::Item { list: vec!["disabled".to_owned()], value })
}

/// Returns `true` if a later edit changed `harnesses`, or if a table that is not reverted installs
/// into a harness that the change from `before` to `after` added.
fn depends_on_harness_change(current: &Document, before: &Document, after: &Document) -> bool {
    let [current_ids, prior_ids, mut added_ids] =
        [current, before, after].map(|manifest| get_list(manifest, "harnesses"));
    if current_ids != added_ids {
        return true;
    }
    added_ids.retain(|id| !prior_ids.contains(id));
    let has_dependent_table = |section| {
        let earlier_tables = get_tables(after, section);
        get_tables(current, section).iter().any(|(name, table)| {
            let earlier_table = earlier_tables.get(name);
            match table["harnesses"].as_array() {
                Some(ids) => {
                    earlier_table != Some(table) && ids.iter().any(|id| added_ids.contains(id))
                }
                None => earlier_table.is_none(),
            }
        })
    };
    !added_ids.is_empty() && TABLE_SECTIONS.into_iter().any(has_dependent_table)
}

/// Lists the slots that a command can change, except for `harnesses`: each rule of `disabled`, each
/// package and server, `extends` and `stored-secrets`.
fn list_editable_slots(manifest: &Document) -> impl Iterator<Item = Slot> {
    let rules = get_list(manifest, "disabled").into_iter().flat_map(|rule| locate_rule(&rule));
    let tables = TABLE_SECTIONS.into_iter().flat_map(|section| {
        let tables = get_tables(manifest, section).into_iter();
        tables.map(move |(name, _)| Slot::Key(vec![section.to_owned(), name]))
    });
    rules.chain(tables).chain(["extends", "stored-secrets"].map(locate_key))
}

fn locate_key(key: &str) -> Slot {
    Slot::Key(vec![key.to_owned()])
}

fn get_list(manifest: &Document, key: &str) -> Vec<Value> {
    match manifest.get_value(&locate_key(key)) {
        Ok(Some(Value::Array(items))) => items,
        _ => Vec::new(),
    }
}

fn get_tables(manifest: &Document, section: &str) -> Map<String, Value> {
    match manifest.get_value(&locate_key(section)) {
        Ok(Some(Value::Object(tables))) => tables,
        _ => Map::new(),
    }
}
