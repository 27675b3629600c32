//! Stage 3: projects the admitted components into the desired outputs, and pins their servers.

use std::{collections::BTreeMap, convert::identity};

use diagnostics::{Error, ErrorKind, Result};
use harness::{Layout, Projector};
use package::Kind;
use tracing::debug_span;
use workspace::{ComponentId, Observer};

use super::{
    inputs::{Inputs, read_inputs},
    resolve::resolve_layers,
};
use crate::{
    plan::{
        PlanMode, PlannerOptions,
        approvals::collect_approvals,
        desired::DesiredState,
        eject,
        empty_addition::check_addition,
        harness_limits::add_limit_notes,
        hooks::HookCache,
        layers::LayerInputs,
        locked_servers::{LockedServers, ServerLocker, Trees},
        personal::{
            PlacementInputs, UserEntryFinder,
            overlay::{PersonalSelection, apply_overlay},
        },
        report::ChangeSet,
        selection::select_components,
    },
    resolve::packages::Resolution,
    target::context::load_enabled_layouts,
};

/// The dependency trees of the locked servers, as each layer's lockfile pins them.
pub(super) struct ServerTrees {
    shared: Trees,
    personal: Trees,
}

impl ServerTrees {
    pub(super) fn read(inputs: &mut Inputs<'_>) -> Result<Self> {
        let shared = inputs.shared.lockfile.read_server_trees()?;
        let personal = inputs.personal.as_mut().map(|item| item.layer.lockfile.read_server_trees());
        Ok(Self { shared, personal: personal.transpose()?.unwrap_or_default() })
    }

    /// Writes the pinned versions into the servers of `resolution`, which must run without a
    /// lockfile.
    pub(super) fn pin_servers(&self, resolution: &mut Resolution) {
        eject::pin_servers(resolution, &self.shared);
        eject::pin_servers(resolution, &self.personal);
    }
}

/// Projects every layer, checks the result against the command, and pins its servers.
pub(super) fn build_desired_state<'a>(
    inputs: &Inputs<'_>,
    resolution: &'a Resolution,
    trees: &ServerTrees,
    observer: &dyn Observer,
) -> Result<DesiredState<'a>> {
    let Inputs { workspace, options, enabled_layouts, targets, .. } = inputs;
    let mut desired = project_layers(inputs, resolution)?;
    add_limit_notes(&mut desired, enabled_layouts, workspace, targets);
    for (layer, edit) in resolution.iter_layers().zip([&options.edit, &options.local_edit]) {
        check_addition(edit.as_ref(), layer, &desired)?;
    }
    desired.locked_servers = lock_servers(inputs, resolution, trees, &mut desired, observer)?;
    if let PlanMode::Eject(policy) = options.mode {
        eject::check_restrictions(&mut desired, policy)?;
        eject::warn_about_npm_dependencies(&mut desired);
    }
    Ok(desired)
}

/// Projects the admitted components into the enabled harnesses.
pub(super) fn project_layers<'a>(
    inputs: &Inputs<'_>,
    resolution: &'a Resolution,
) -> Result<DesiredState<'a>> {
    project_with_configuration(inputs, resolution, |projector| match inputs.options.mode {
        PlanMode::Eject(_) => projector.into_standalone(),
        _ => projector,
    })
}

/// Fails if an apply of `resolution` would need an approval. An ejected server starts without the
/// check that `mcp run` makes.
pub(super) fn check_approvals(
    inputs: &Inputs<'_>,
    resolution: &Resolution,
    trees: &ServerTrees,
    observer: &dyn Observer,
) -> Result<()> {
    // Approvals are bound to the outputs that call providerctl.
    let mut desired = project_with_configuration(inputs, resolution, identity)?;
    lock_servers(inputs, resolution, trees, &mut desired, observer)?;
    let Inputs { targets, approvals, .. } = inputs;
    let mut changes = ChangeSet::default();
    let required = collect_approvals(&desired, resolution, targets, approvals, &mut changes);
    if required.components.is_subset(&approvals.components) {
        return Ok(());
    }
    let owners = Vec::from_iter(changes.iter_unapproved_owners().map(ComponentId::to_string));
    let message = format!("not approved on this machine: {}", owners.join(", "));
    let error = Error::new(ErrorKind::Refused, message)
        .hint("review and approve with `providerctl apply`, and then eject");
    Err(match inputs.personal {
        Some(_) => error.hint("the team's components are ejected even if you disable them; `providerctl enable NAME --local` asks for the approval"),
        None => error,
    })
}

/// Projects the admitted components, with each projector passed through `configure`.
fn project_with_configuration<'a>(
    inputs: &Inputs<'_>,
    resolution: &'a Resolution,
    configure: impl Fn(Projector) -> Projector,
) -> Result<DesiredState<'a>> {
    let _span = debug_span!(
        "project",
        packages = resolution.sources.packages.len(),
        harnesses = inputs.enabled_layouts.len()
    )
    .entered();
    let Inputs {
        workspace, shared: LayerInputs { manifest, .. }, enabled_layouts, targets, ..
    } = inputs;
    let selected_components = select_components(&manifest.manifest, &[resolution])?;
    let create_projector = |layouts: &[Layout]| {
        configure(Projector::new(layouts, workspace.scope, &workspace.machine.homes, targets))
    };
    let projector = create_projector(enabled_layouts);
    let mut desired = DesiredState::project(&selected_components, &projector, targets)?;
    if let Some(personal) = &inputs.personal {
        let lockfiles = [&inputs.shared.lockfile, &personal.layer.lockfile];
        let placement_inputs = PlacementInputs {
            workspace,
            targets,
            work_trees: personal.work_trees.as_ref(),
            user_entries: UserEntryFinder::new(targets, &inputs.ledger, lockfiles),
            is_eject: matches!(inputs.options.mode, PlanMode::Eject(_)),
        };
        let personal = &personal.layer.manifest;
        let (harnesses, shared_harnesses) =
            (&personal.manifest.harnesses, &manifest.manifest.harnesses);
        let layouts =
            (harnesses != shared_harnesses).then(|| load_enabled_layouts(workspace, personal));
        let extended_projector = layouts.transpose()?.map(|layouts| create_projector(&layouts));
        let selection = PersonalSelection {
            components: &select_components(
                &personal.manifest,
                &Vec::from_iter(resolution.iter_layers()),
            )?,
            projector: extended_projector.as_ref().unwrap_or(&projector),
            harnesses,
            shared_harnesses,
        };
        apply_overlay(&mut desired, &selected_components, &selection, placement_inputs)?;
    }
    Ok(desired)
}

/// Pins the servers of `desired`, and keeps the pins in `trees`.
fn lock_servers(
    inputs: &Inputs<'_>,
    resolution: &Resolution,
    trees: &ServerTrees,
    desired: &mut DesiredState<'_>,
    observer: &dyn Observer,
) -> Result<LockedServers> {
    let (workspace, options, manifest) =
        (inputs.workspace, inputs.options, &inputs.shared.manifest.manifest);
    let locker = ServerLocker {
        workspace,
        manifest,
        options,
        resolution,
        trees: &trees.shared,
        shared_trees: None,
        observer,
    };
    let mut servers = locker.lock_servers(desired)?;
    if let Some((personal, resolution)) =
        inputs.personal.as_ref().zip(resolution.personal.as_deref())
    {
        let (manifest, shared_trees) = (&personal.layer.manifest.manifest, Some(&servers.trees));
        let locker =
            ServerLocker { manifest, resolution, trees: &trees.personal, shared_trees, ..locker };
        let personal_servers = locker.lock_servers(desired)?;
        servers.add_personal_layer(personal_servers);
    }
    Ok(servers)
}

/// Returns the hooks of the unedited manifest, if the edit removes hooks that only the lockfile
/// has.
///
/// The lockfile has only their digests, and an edited hook is recognized by its original value.
pub(super) fn load_removed_hooks(
    inputs: &Inputs<'_>,
    observer: &dyn Observer,
) -> Result<HookCache> {
    let mut hooks = HookCache::default();
    if inputs.options.find_removal().is_none() {
        return Ok(hooks);
    }
    let packages = &inputs.shared.manifest.manifest.packages;
    let is_removed_hook = |owner: &ComponentId| {
        owner.kind == Kind::Hook
            && owner.package.as_ref().is_some_and(|name| !packages.contains_key(name))
    };
    let locked_outputs = inputs.shared.lockfile.list_outputs(&inputs.targets)?;
    if !locked_outputs.iter().any(|(owner, _)| is_removed_hook(owner)) {
        return Ok(hooks);
    }
    let options = PlannerOptions { edit: None, local_edit: None, ..inputs.options.clone() };
    let (mut unedited_inputs, sources) = read_inputs(inputs.workspace, &options, observer)?;
    // A package that can no longer be loaded must still be removable.
    if let Ok(resolution) = resolve_layers(&mut unedited_inputs, sources, observer)
        && let Ok(desired) = project_layers(&unedited_inputs, &resolution)
    {
        for output in desired.outputs.values().flat_map(BTreeMap::values) {
            hooks.add(Some(&output.content));
        }
    }
    Ok(hooks)
}
