//! Plans the repair after a reboot: rereads every output, and rewrites files with torn writes.

use diagnostics::Result;
use package::Time;
use rayon::prelude::*;
use workspace::{AppliedEntry, AppliedOutput, OutputKey, Workspace};

use super::{
    Action, Plan,
    builder::PlanBuilder,
    report::ChangeSet,
    steps::{PendingChange, add_steps},
    torn_write::is_torn,
    undo::load_affected_targets,
};
use crate::{
    state::{
        store::Store,
        transaction::{Cause, FileVersion, MapUpdate},
    },
    target::context::TargetContext,
};

/// Plans the rewrite of all torn files. The caller must hold the workspace lock.
pub(crate) fn plan_repair(workspace: &Workspace) -> Result<Plan> {
    let ledger = workspace.load_ledger()?;
    let targets = load_affected_targets(workspace, &ledger, &[])?;
    let store = Store::open(&workspace.state.store_dir())?;
    let mut builder = PlanBuilder::new(workspace, &ledger);
    let (mut rewrites, mut changes) = (Vec::new(), ChangeSet::default());
    for target_ledger in &ledger.targets {
        let Some(context) = targets.find_by_target(&target_ledger.target) else { continue };

        let files = target_ledger.outputs.par_iter().filter(|(key, _)| key.slot.is_none());
        let inspected_outputs: Vec<_> =
            files.map(|(key, applied)| inspect_output(context, key, applied, &store)).collect();
        for (record, pending) in inspected_outputs {
            if let Some(applied) = record.after.as_ref().filter(|_| !pending.is_empty()) {
                changes.add(
                    &applied.owner,
                    Action::Restore,
                    &applied.readers,
                    context.reader.get_display_path(&record.key.path),
                );
            }
            builder.get_target_changes(context).outputs.push(record);
            rewrites.extend(pending);
        }
    }
    add_steps(&mut builder, rewrites, &targets, &ledger)?;
    builder.report.add_changes(changes);
    builder.build(ledger, Cause::Repair, None)
}

fn inspect_output(
    context: &TargetContext,
    key: &OutputKey,
    applied: &AppliedOutput,
    store: &Store,
) -> (MapUpdate<OutputKey, AppliedOutput>, Vec<PendingChange>) {
    let now = Time::now();
    let mut pending_changes = Vec::new();
    // An unreadable file is skipped here, and reported by the next plan.
    let mut inspect_entry = |entry: &AppliedEntry| {
        let path = key.get_file_path(entry.name.as_ref()).ok()?;
        let resolved_path = context.reader.resolve(&path).ok()?;
        let actual = resolved_path.read_state().ok()??;
        if actual == entry.state {
            // The next plan decides the owner of a file that was replaced with equal content.
            let is_current =
                |stat: &package::Stat| stat.is_reliable(now) && !entry.is_replaced_by(stat);
            return resolved_path.stat.filter(is_current).or(entry.cached_stat);
        }
        if is_torn(entry, &resolved_path, store) {
            let desired = Some(FileVersion { state: entry.state, mode: None });
            pending_changes.push(PendingChange::for_file(
                context.id,
                path,
                resolved_path,
                Some(actual),
                desired,
                None,
            ));
        }
        None
    };
    let entries = applied
        .entries
        .iter()
        .map(|entry| AppliedEntry { cached_stat: inspect_entry(entry), ..entry.without_stat() })
        .collect();
    let after =
        AppliedOutput { entries, owner: applied.owner.clone(), readers: applied.readers.clone() };
    (
        MapUpdate { key: key.clone(), before: Some(applied.clone()), after: Some(after) },
        pending_changes,
    )
}
