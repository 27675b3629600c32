//! Relates the edited hooks of a shared file to the desired hooks.
//!
//! An update of a hook is the removal of one list item and the addition of another. If the user has
//! edited the old item, the new item must conflict with it, or the list would contain both.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use diagnostics::{Diagnostic, Result};
use harness::OutputContent;
use protocol::delta::Slot;
use serde_json::Value;
use workspace::{AppliedEntry, AppliedOutput, ComponentId, TargetLedger};

use super::{
    HookValues, HookVariants,
    matching::{compute_item_similarity, get_hook_list, get_item_digest},
};
use crate::{
    plan::{
        Action, ConflictCause, OnConflict,
        compare::{OutputDecision, OutputStates},
        steps::to_entry_state,
    },
    target::reader::SharedDocument,
};

/// The edited hooks of one shared file.
#[derive(Default)]
pub(in crate::plan) struct EditedHooks {
    pub variants: HookVariants,
    /// Index pairs of an edited obsolete output and the output that replaces it.
    updates: Vec<(usize, usize)>,
    /// The owners of obsolete hooks that are missing from a list with other items, and of which
    /// only the lockfile's digest is known. Any of those items may be an edit of such a hook.
    unidentified_owners: BTreeSet<ComponentId>,
}

impl EditedHooks {
    /// Searches `file` for variants of the hooks among `outputs`, which are the entries of that
    /// file.
    pub(in crate::plan) fn find(
        file: &SharedDocument,
        outputs: &[OutputStates<'_>],
        target_ledger: Option<&TargetLedger>,
        values: &HookValues<'_>,
    ) -> Result<Self> {
        let hooks: BTreeMap<_, _> = (outputs.iter().enumerate())
            .filter_map(|(index, output)| Some((get_hook_slot(output)?, index)))
            .collect();
        if hooks.is_empty() {
            return Ok(Self::default());
        }
        // The ledger also has the hooks of packages that this plan skips.
        let applied_keys =
            target_ledger.into_iter().flat_map(|target_ledger| target_ledger.outputs.keys());
        let applied_keys = applied_keys.filter(|key| key.path == outputs[0].key.path);
        let mut claims: BTreeMap<_, _> =
            applied_keys.filter_map(|key| Some((key.slot.as_ref()?, true))).collect();
        claims.extend(hooks.iter().map(|(slot, index)| {
            (*slot, outputs[*index].applied.is_some() || outputs[*index].locked.is_some())
        }));
        let mut unidentified_owners = BTreeSet::new();
        let get_values = |slot: &Slot| {
            let Some(output) = hooks.get(slot).map(|index| &outputs[*index]) else {
                return Vec::new();
            };
            let candidates = match parse_desired_value(output).or_else(|| values.get(slot)) {
                Some(value) => vec![value],
                None => list_successors(file, outputs, output).map(|(_, value)| value).collect(),
            };
            if candidates.is_empty()
                && let Some((owner, locked_output)) = output.locked
                && !locked_output.adopted
            {
                unidentified_owners.insert(owner.clone());
            }
            candidates
        };
        let mut variants = HookVariants::find(file, &claims, get_values)?;

        let mut updates = Vec::new();
        for (&slot, &index) in hooks.iter().filter(|(_, index)| outputs[**index].desired.is_none())
        {
            let variant = variants
                .0
                .get(slot)
                .filter(|variant| Some(variant.digest) != get_item_digest(slot));
            let Some((variant, list)) = variant.cloned().zip(get_hook_list(slot)) else { continue };
            let item = Slot::Item { list: list.to_vec(), value: variant.item_digest };
            let edited_value = file.document.get_value(&item).ok().flatten().unwrap_or_default();
            let successor = list_successors(file, outputs, &outputs[index])
                .filter(|(slot, _)| !variants.0.contains_key(slot))
                .map(|(slot, value)| (slot, compute_item_similarity(&edited_value, &value)))
                .max_by(|(_, first), (_, second)| first.total_cmp(second));
            if let Some((successor, _)) = successor {
                variants.0.remove(slot);
                variants.0.insert(successor.clone(), variant);
                updates.push((index, hooks[successor]));
            }
        }
        Ok(Self { variants, updates, unidentified_owners })
    }

    /// Lists a warning for each removed hook of which an edit may remain in the file at `path`.
    pub(in crate::plan) fn list_warnings(&self, path: &Path) -> Vec<Diagnostic> {
        let to_warning = |owner| {
            Diagnostic::warning(format!(
                "{owner} is not in `{}` as it was installed, and its original cannot be loaded \
                 to identify an edited copy",
                path.display()
            ))
            .hint("check that file, and delete the hook if it is still there")
        };
        self.unidentified_owners.iter().map(to_warning).collect()
    }

    /// Reports each update of an edited hook as an update. `decisions` is parallel to the outputs.
    pub(in crate::plan) fn amend_decisions(
        &self,
        decisions: &mut [(OutputStates<'_>, OutputDecision<'_>)],
    ) {
        for &(obsolete, successor) in &self.updates {
            let decision = &mut decisions[successor].1;
            decision.action = decision.action.map(|_| Action::Update);
            decision
                .conflicts
                .iter_mut()
                .for_each(|conflict| conflict.cause = ConflictCause::Edited);
            if decision.conflicts.iter().any(|conflict| conflict.resolution == OnConflict::Keep) {
                // The next plan needs the original hook to recognize the edit.
                let (output, decision) = &mut decisions[obsolete];
                decision.action = None;
                decision.after =
                    output.applied.cloned().or_else(|| build_applied_from_lockfile(output));
            }
        }
    }
}

fn get_hook_slot<'a>(output: &OutputStates<'a>) -> Option<&'a Slot> {
    output.key.slot.as_ref().filter(|slot| get_hook_list(slot).is_some())
}

fn parse_desired_value(output: &OutputStates<'_>) -> Option<Value> {
    let OutputContent::Entry { value, .. } = &output.desired?.content else { return None };
    serde_json::from_str(value).ok()
}

/// Lists the new hooks that the component of `obsolete` adds to the same list, with their values.
fn list_successors<'a>(
    file: &SharedDocument,
    outputs: &[OutputStates<'a>],
    obsolete: &OutputStates<'a>,
) -> impl Iterator<Item = (&'a Slot, Value)> {
    let list = get_hook_slot(obsolete).and_then(get_hook_list);
    outputs.iter().filter_map(move |output| {
        let slot = get_hook_slot(output)?;
        let is_successor = output.applied.is_none()
            && output.owner() == obsolete.owner()
            && get_hook_list(slot) == list
            && matches!(file.compute_digest(slot), Ok(None));
        Some(slot).filter(|_| is_successor).zip(parse_desired_value(output))
    })
}

fn build_applied_from_lockfile(output: &OutputStates<'_>) -> Option<AppliedOutput> {
    let (owner, output) = output.locked?;
    let state = to_entry_state(output.digest);
    let entry = AppliedEntry {
        name: None,
        state,
        adopted: output.adopted,
        cached_stat: None,
        unsynced_write_time: None,
    };
    Some(AppliedOutput {
        owner: owner.clone(),
        readers: [output.writer.clone()].into(),
        entries: vec![entry],
    })
}
