//! Converts a plan to one that makes its outputs unmanaged, and deletes the workspace's own files.

use std::{collections::BTreeMap, path::PathBuf};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use harness::{Note, NoteKind};
use package::{Body, DependencyTree, Name};
use workspace::{AppliedOutput, Ledger, LockfileSummary};

use super::{
    Action, builder::PlanBuilder, desired::DesiredState, gitignore, locked_servers::set_release,
    patch::write_patches,
};
use crate::{
    resolve::{packages::Resolution, patches::PatchSet},
    state::transaction::{HostFile, MapUpdate},
    target::context::TargetSet,
};

/// The description of an eject in the history.
pub(crate) const CAUSE: &str = "eject";

/// The treatment of a restriction that only providerctl enforces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LossPolicy {
    /// Fails the plan.
    Refuse,
    /// Reports the loss, and leaves the component unrestricted.
    Accept,
}

/// Sets each locked server to its release in `trees`, which the ejected command line must name.
pub(super) fn pin_servers(resolution: &mut Resolution, trees: &BTreeMap<Name, DependencyTree>) {
    let personal_servers = resolution.personal.iter_mut().flat_map(|layer| &mut layer.servers);
    for server in resolution.servers.iter_mut().chain(personal_servers) {
        if let Some(tree) = trees.get(&server.name) {
            set_release(server, tree);
        }
    }
}

/// Warns about each server of a package whose npm dependencies are only in providerctl's cache.
pub(super) fn warn_about_npm_dependencies(desired: &mut DesiredState<'_>) {
    for projected in &desired.components {
        let component = &projected.component;
        if let (Body::Mcp(server), Some(root)) = (&component.body, &component.root)
            && server.options.launch.pin.is_some()
        {
            let message = format!("{} no longer gets its npm dependencies", projected.owner);
            let hint =
                format!("run `npm install` beside its `package.json` in `.agents/packages/{root}`");
            desired.locked_servers.warnings.push(Diagnostic::warning(message).hint(hint));
        }
    }
}

/// Applies `policy` to the restrictions that `desired`, which does not call providerctl, drops.
pub(super) fn check_restrictions(desired: &mut DesiredState<'_>, policy: LossPolicy) -> Result<()> {
    let mut problems = Vec::new();
    for component in &mut desired.components {
        let mut harnesses_by_message = BTreeMap::<_, Vec<_>>::new();
        for Note { harness, kind, message, waivable } in &mut component.notes {
            if *kind == NoteKind::Lost && std::mem::take(waivable) {
                harnesses_by_message.entry(&*message).or_default().push(harness.as_str());
            }
        }
        problems.extend(harnesses_by_message.into_iter().map(|(message, harnesses)| {
            let (owner, harnesses) = (&component.owner, harnesses.join(", "));
            Diagnostic::error(format!(
                "{owner} would lose a restriction in {harnesses}, which {message}"
            ))
        }));
    }
    if policy == LossPolicy::Accept {
        return Ok(());
    }
    Error::check_problems(ErrorKind::Refused, problems).map_err(|error| {
        error.hint("nothing was changed; `providerctl disable NAME` excludes a component, and `--accept-loss` ejects it without the restriction")
    })
}

/// Deletes `host_files` and `patches`, and removes every output from the ledger.
pub(super) fn release_workspace(
    builder: &mut PlanBuilder<'_>,
    ledger: &Ledger,
    targets: &TargetSet,
    host_files: Vec<(HostFile, PathBuf)>,
    patches: &PatchSet,
) -> Result<()> {
    let PlanBuilder { report, transaction, token_totals, .. } = builder;
    (transaction.lockfile, *token_totals) = (LockfileSummary::default(), None);
    // The components are approved, and only their launcher changes.
    for package in &mut report.packages {
        package.changes.retain(|change| change.action != Action::Approve);
        package.changes.iter_mut().for_each(|change| change.effects.clear());
    }
    report.remarks.push(Diagnostic::warning(
        "the manifest and the lockfile are deleted; the installed files stay, and are no longer managed",
    ));
    for (file, path) in host_files {
        builder.write_host_file(file, path, None)?;
    }
    let mut remaining_patches = patches.clone();
    patches.iter().for_each(|(package, key, _)| remaining_patches.set(package, key, None));
    write_patches(builder, &remaining_patches)?;
    gitignore::write_block(builder, None)?;
    release_outputs(builder, ledger, targets);
    Ok(())
}

/// Makes the records of `builder` remove each output of the plan or of `ledger` from the ledger.
fn release_outputs(builder: &mut PlanBuilder<'_>, ledger: &Ledger, targets: &TargetSet) {
    for context in &targets.contexts {
        let changes = builder.get_target_changes(context);
        let mut outputs = BTreeMap::new();
        for MapUpdate { key, before, after } in changes.outputs.drain(..) {
            // For an output that this plan creates, undo needs only the owner.
            let created_output =
                after.map(|output| AppliedOutput { entries: Vec::new(), ..output });
            outputs.insert(key, before.or(created_output));
        }
        let mut shared_states: BTreeMap<_, _> =
            changes.shared_states.drain(..).map(|update| (update.key, update.before)).collect();
        if let Some(target_ledger) = ledger.get_target(&context.target) {
            outputs.extend(
                target_ledger
                    .outputs
                    .iter()
                    .map(|(key, output)| (key.clone(), Some(output.clone()))),
            );
            shared_states.extend(
                target_ledger
                    .shared
                    .iter()
                    .map(|(path, state)| (path.clone(), Some(state.clone()))),
            );
        }
        changes.outputs = to_removals(outputs);
        changes.shared_states = to_removals(shared_states);
    }
}

fn to_removals<K, V>(values: BTreeMap<K, Option<V>>) -> Vec<MapUpdate<K, V>> {
    values.into_iter().map(|(key, before)| MapUpdate { key, before, after: None }).collect()
}
