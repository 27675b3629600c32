//! Locates hooks in a shared file, and builds the changes that remove their variants.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use entry::Document;
use protocol::{
    Digest, RelPath,
    delta::{ContainerSnapshot, DesiredValue, Edit, Slot, Syntax},
};
use serde_json::Value;
use workspace::create_parse_error;

use super::matching::{
    HOOKS_KEY, MissingHook, Variant, digest_each_handler, get_hook_list, get_item_digest,
    match_hooks,
};
use crate::{
    plan::steps::{EntryEdit, PendingChange, PendingStep},
    target::{context::TargetId, reader::SharedDocument},
};

/// The variants of the hooks that are not in a shared file with exactly their value.
#[derive(Default)]
pub(in crate::plan) struct HookVariants(pub BTreeMap<Slot, Variant>);

impl HookVariants {
    /// Searches `file` for each hook of `claims`, a map from slots to whether they were installed.
    ///
    /// `get_values` returns the values that the hook of a slot may have had.
    pub(in crate::plan) fn find(
        file: &SharedDocument,
        claims: &BTreeMap<&Slot, bool>,
        mut get_values: impl FnMut(&Slot) -> Vec<Value>,
    ) -> Result<Self> {
        let mut missing_by_list = BTreeMap::<_, Vec<_>>::new();
        for (&slot, &was_installed) in claims {
            if let Some(list) = get_hook_list(slot)
                && file.compute_digest(slot)?.is_none()
            {
                missing_by_list.entry(list).or_default().push(MissingHook { slot, was_installed });
            }
        }
        let mut variants = BTreeMap::new();
        for (list, missing_hooks) in missing_by_list {
            // A list with a string that is valid only in JavaScript has no value. Its hooks match
            // by digest only.
            let Ok(Some(Value::Array(items))) = file.document.get_value(&Slot::Key(list.to_vec()))
            else {
                continue;
            };
            let is_unclaimed = |item: &&Value| {
                let value = entry::digest_value(item);
                !claims.contains_key(&Slot::Item { list: list.to_vec(), value })
            };
            let items: Vec<_> = items.iter().filter(is_unclaimed).collect();
            variants.append(&mut match_hooks(&items, &missing_hooks, &mut get_values));
        }
        Ok(Self(variants))
    }

    /// Returns the digest of the entry `slot` in `file`, or of its variant.
    pub(in crate::plan) fn get_digest(
        &self,
        file: &SharedDocument,
        slot: &Slot,
    ) -> Result<Option<Digest>> {
        self.0
            .get(slot)
            .map_or_else(|| file.compute_digest(slot), |variant| Ok(Some(variant.digest)))
    }
}

/// Returns the digest of the entry `slot`. An unchanged hook in a group with other handlers counts
/// as present.
pub(crate) fn find_entry_digest(
    document: &Document,
    slot: &Slot,
) -> Result<Option<Digest>, entry::Error> {
    create_digest_finder(document)(slot)
}

/// Returns a [`find_entry_digest`] for many slots, which hashes each list of `document` once.
pub(in crate::plan) fn create_digest_finder(
    document: &Document,
) -> impl FnMut(&Slot) -> Result<Option<Digest>, entry::Error> {
    let mut digests_by_list = BTreeMap::<_, BTreeSet<_>>::new();
    move |slot| {
        Ok(document.get_digest(slot)?.or_else(|| {
            let digests =
                digests_by_list.entry(get_hook_list(slot)?.to_vec()).or_insert_with_key(|list| {
                    match document.get_value(&Slot::Key(list.clone())) {
                        Ok(Some(Value::Array(items))) => {
                            items.iter().flat_map(digest_each_handler).collect()
                        }
                        _ => BTreeSet::new(),
                    }
                });
            get_item_digest(slot).filter(|digest| digests.contains(digest))
        }))
    }
}

/// A shared file for which entry changes are built.
pub(in crate::plan) struct EntryFile<'a> {
    pub target_id: TargetId,
    pub path: &'a RelPath,
    pub syntax: Syntax,
    pub file: &'a SharedDocument,
    /// The permission bits of the file, if it has to be created.
    pub mode: Option<u32>,
    pub remove_if_blank: bool,
}

impl EntryFile<'_> {
    /// Builds the change that sets the entry `slot` to `desired`, which has the digest `digest`.
    pub(in crate::plan) fn build_change(
        &self,
        slot: &Slot,
        desired: DesiredValue,
        digest: Option<Digest>,
    ) -> Result<PendingChange> {
        let Self { target_id, path, syntax, file, mode, remove_if_blank } = *self;
        let saved_entry = (file.document.save_entry(slot))
            .map_err(|cause| create_parse_error(&file.resolved.real, &cause))?;
        let reversal = saved_entry.map_or_else(
            || DesiredValue::Absent(file.document.snapshot_container(slot)),
            DesiredValue::Saved,
        );
        let edit = Edit { slot: slot.clone(), prior: file.compute_digest(slot)?, desired };
        let entry =
            EntryEdit { path: path.clone(), edit, digest, reversal, syntax, mode, remove_if_blank };
        let step = PendingStep::Entry(Box::new(entry));
        Ok(PendingChange { target_id, resolved: file.resolved.clone(), step })
    }

    /// Builds the changes that remove the variants of `slots`. Other handlers keep their text.
    pub(in crate::plan) fn build_variant_removals<'s>(
        &self,
        variants: &HookVariants,
        slots: impl IntoIterator<Item = &'s Slot>,
        get_container: impl Fn(&Slot) -> ContainerSnapshot,
    ) -> Result<Vec<PendingChange>> {
        let mut handlers_by_item = BTreeMap::<_, Vec<Digest>>::new();
        for slot in slots {
            if let Some((list, variant)) = get_hook_list(slot).zip(variants.0.get(slot)) {
                handlers_by_item
                    .entry((list, variant.item_digest))
                    .or_default()
                    .extend(&variant.handler_digests);
            }
        }
        let mut changes = Vec::new();
        for ((list, item), handlers) in handlers_by_item {
            let to_slot = |value| Slot::Item { list: list.to_vec(), value };
            let slot = to_slot(item);
            changes.push(self.build_change(
                &slot,
                DesiredValue::Absent(get_container(&slot)),
                None,
            )?);
            let remainder = (self.file.document.save_item_without(&slot, HOOKS_KEY, &handlers))
                .map_err(|cause| create_parse_error(&self.file.resolved.real, &cause))?;
            if let Some(fragment) = remainder {
                let (slot, digest) = (to_slot(fragment.digest), Some(fragment.digest));
                if self.file.compute_digest(&slot)?.is_none() {
                    changes.push(self.build_change(
                        &slot,
                        DesiredValue::Saved(fragment),
                        digest,
                    )?);
                }
            }
        }
        Ok(changes)
    }
}
