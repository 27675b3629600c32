//! Plans the inverse of a generation.

mod authorization;
mod conflicts;
mod hooks;
mod host_files;
mod records;
mod steps;

use std::collections::BTreeMap;

use diagnostics::{Error, ErrorKind, Result};
use workspace::{Approvals, Ledger, Observer, ProviderBinding, Target, Workspace};

use self::{
    conflicts::ConflictCollector,
    host_files::HostFileRevert,
    steps::{UndoBuilder, UndoTarget},
};
use super::{
    OnConflict, Plan, builder::PlanBuilder, lockfile::CurrentLockfile, source_guard,
    stale_ledger::drop_stale_entries, steps::add_steps,
};
use crate::{
    resolve::admission::check_provider,
    state::{
        history::History,
        transaction::{Cause, HostFile, Intent, TargetChanges},
    },
    target::context::{TargetContext, TargetSet},
};

/// Plans the undo of generation `number`, or by default of the latest generation that is not
/// undone.
pub fn plan_undo(
    workspace: &Workspace,
    number: Option<u64>,
    on_conflict: OnConflict,
    observer: &dyn Observer,
) -> Result<Plan> {
    workspace.with_shared_lock(observer, || {
        let history = History::open(workspace);
        let number = number.map_or_else(|| history.find_undoable_generation(), Ok)?;
        invert_generation(workspace, &history.load_intent(number)?, on_conflict)
    })
}

/// Loads the targets that `ledger` or `changes` refer to.
pub(super) fn load_affected_targets(
    workspace: &Workspace,
    ledger: &Ledger,
    changes: &[TargetChanges],
) -> Result<TargetSet> {
    let targets = ledger
        .targets
        .iter()
        .map(|item| &item.target)
        .chain(changes.iter().map(|item| &item.target));
    TargetSet::new(
        workspace,
        targets.map(|target| &target.harness),
        Approvals::load(workspace)?.links,
    )
}

fn invert_generation(
    workspace: &Workspace,
    intent: &Intent,
    on_conflict: OnConflict,
) -> Result<Plan> {
    let mut ledger = workspace.load_ledger()?;
    let target_set = load_affected_targets(workspace, &ledger, &intent.transaction.targets)?;
    // An undo may be the repair for an unparsable lockfile, so read errors are ignored.
    let lockfile = CurrentLockfile::read(workspace.lockfile_path(), &ledger.lockfile).ok();
    let lockfile_digest = lockfile.as_ref().map(|lockfile| lockfile.summary.file_digest);
    if let Some(mut lockfile) = lockfile.filter(|lockfile| lockfile.is_changed) {
        drop_stale_entries(&mut ledger, lockfile.parse()?, workspace, &target_set);
    }
    let is_lockfile_current = lockfile_digest == Some(intent.transaction.lockfile.file_digest);
    let builder = PlanBuilder::new(workspace, &ledger);
    let host_files = (intent.transaction.host_files.iter())
        .map(|step| HostFileRevert::new(step, &builder.contents, &ledger, &workspace.root))
        .collect::<Result<Vec<_>>>()?;
    let removed_components =
        host_files.iter().flat_map(HostFileRevert::list_removed_components).cloned().collect();
    let mut targets = Vec::new();
    for target_changes in &intent.transaction.targets {
        let context = find_context(&target_set, &target_changes.target)?;
        targets.push(UndoTarget::new(
            context,
            target_changes,
            &ledger,
            is_lockfile_current,
            &removed_components,
        ));
    }
    let restored_user_content = has_restored_user_content(workspace, intent);
    let mut undo = UndoBuilder {
        intent,
        builder,
        pending: Vec::new(),
        collector: ConflictCollector { on_conflict, restored_user_content, conflicts: Vec::new() },
        results: BTreeMap::new(),
        documents: BTreeMap::new(),
    };
    targets.iter().try_for_each(|target| undo.invert_steps(target))?;
    let changes = undo.derive_records(&targets)?;

    let UndoBuilder { mut builder, pending, mut collector, .. } = undo;
    source_guard::check_source_deletions(
        &pending,
        workspace,
        &ledger.lockfile,
        &target_set,
        on_conflict,
    )?;
    add_steps(&mut builder, pending, &target_set, &ledger)?;
    for host_file in host_files {
        host_file.add_step(&mut builder, &mut collector)?;
    }

    if let Some(digest) = lockfile_digest {
        // The next plan must not treat this undo as a branch switch, which drops unlocked outputs.
        let step = builder.transaction.host_files.iter().find(|step| step.file == HostFile::Lock);
        builder.transaction.lockfile.file_digest = step.map_or(digest, |step| step.desired);
    }
    builder.transaction.lockfile.complete = false;
    builder.transaction.reported_diagnostics.clear();
    builder.overwrites =
        collector.conflicts.iter().any(|conflict| conflict.resolution == OnConflict::Overwrite);
    builder.report.conflicts = collector.conflicts;
    builder.report.add_changes(changes);
    authorization::authorize_undo(&mut builder, &ledger, intent)?;

    let bindings = revert_bindings(workspace, &ledger, intent);
    builder.build(ledger, Cause::Undo(intent.generation.number), Some(bindings))
}

/// Finds `target`, to which the undone generation wrote, among the current `targets`.
fn find_context<'a>(targets: &'a TargetSet, target: &Target) -> Result<&'a TargetContext> {
    targets.find_by_target(target).ok_or_else(|| {
        let directory = target.dir.display();
        let message =
            format!("the generation wrote to `{directory}`, which is no longer a harness home");
        Error::new(ErrorKind::Refused, message)
            .hint("set the harness home environment variables to their values at that time")
    })
}

/// Returns `true` if `intent` is an undo that may have restored content of the user.
fn has_restored_user_content(workspace: &Workspace, intent: &Intent) -> bool {
    let Cause::Undo(number) = intent.generation.cause else { return false };
    let undone_intent = History::open(workspace).load_intent(number).ok();
    undone_intent.is_none_or(|undone_intent| undone_intent.generation.overwrote_user_content)
}

/// Returns the bindings without the change of `intent`, and without providers that may not run.
fn revert_bindings(
    workspace: &Workspace,
    ledger: &Ledger,
    intent: &Intent,
) -> Vec<ProviderBinding> {
    let delegations = &intent.transaction.delegations;
    let bindings = if delegations.before == delegations.after {
        &ledger.bindings
    } else {
        &delegations.before
    };
    let is_usable =
        |binding: &&ProviderBinding| check_provider(&workspace.machine, binding).is_ok();
    bindings.iter().filter(is_usable).cloned().collect()
}
