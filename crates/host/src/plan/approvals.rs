//! Records content-bound approvals for components that run commands or receive secrets.

mod digest;

use foldhash::HashMap;
use harness::OutputContent;
use package::{Body, Kind, Name, Setting};
use protocol::Digest;
use workspace::{Approvals, ApprovedRoot, ApprovedServer, ComponentId, OutputKey};

use super::{
    Action, Effect,
    desired::{DesiredOutput, DesiredState, ProjectedComponent},
    report::ChangeSet,
};
use crate::{
    resolve::packages::Resolution,
    target::context::{TargetId, TargetSet},
};

/// Returns the approvals that `desired` and the absent packages need, and adds those that are
/// missing from `approved` to `changes`.
pub(super) fn collect_approvals(
    desired: &DesiredState<'_>,
    resolution: &Resolution,
    targets: &TargetSet,
    approved: &Approvals,
    changes: &mut ChangeSet,
) -> Approvals {
    let mut next_approvals = Approvals::default();
    let unchanged_servers = approved.servers.iter().filter(|(_, server)| {
        server.package.as_ref().is_some_and(|name| {
            resolution.iter_layers().any(|layer| layer.absent_packages.contains(name))
        })
    });
    next_approvals
        .servers
        .extend(unchanged_servers.map(|(name, server)| (name.clone(), server.clone())));
    let iter_installed =
        || desired.components.iter().filter(|component| component.layering.is_installed());
    let roots = iter_installed().filter(|component| component.owner.kind == Kind::Root);
    let roots: HashMap<&Name, &ProjectedComponent> =
        roots.map(|root| (&root.owner.name, root)).collect();
    let plugins = iter_installed()
        .filter(|component| component.owner.kind == Kind::Plugin && !component.outputs.is_empty());
    let plugins: HashMap<_, _> = plugins.map(|plugin| (&plugin.owner.name, plugin)).collect();
    for component in iter_installed() {
        let member = component.component.plugin.as_ref();
        let plugin = member.and_then(|member| plugins.get(&member.plugin).copied());
        if component.outputs.is_empty() && plugin.is_none() {
            continue;
        }
        if let Some(plugin) = plugin {
            changes.add_plugin_member(&component.owner, &plugin.owner);
        }
        let mut effects = Effect::from_component(&component.component);
        if effects.is_empty() {
            continue;
        }
        let root = component.component.root.as_ref().and_then(|name| roots.get(name).copied());
        let output_digests = [component]
            .into_iter()
            .chain(root)
            .chain(plugin)
            .flat_map(|projected| list_bound_digests(projected, desired));
        let server = match &component.component.body {
            Body::Mcp(server) => Some(&**server),
            _ => None,
        };
        let owner = &component.owner;
        let digest = match &component.component.body {
            // Stored approvals cover the other settings through `output_digests`.
            Body::Setting(settings) => {
                let effects = Effect::from_settings(settings, Setting::executes_commands);
                digest::compute_digest(owner, &effects, output_digests, server)
            }
            _ => digest::compute_digest(owner, &effects, output_digests, server),
        };
        if let Some(server) = server {
            effects.extend(find_replaced_effect(approved, &owner.name, &effects[0]));
            let root = root.and_then(|root| build_approved_root(root, desired, targets));
            let record =
                ApprovedServer { package: owner.package.clone(), server: server.clone(), root };
            next_approvals.servers.insert(owner.name.clone(), record);
        }
        next_approvals.components.insert(digest);
        if !approved.components.contains(&digest) {
            let outputs = [component]
                .into_iter()
                .chain(plugin)
                .flat_map(|projected| desired.get_outputs(projected));
            request_approval(changes, owner, effects, outputs, targets);
        }
    }
    next_approvals
}

/// Returns the approved effect of the server `name`, if `effect` replaces it.
fn find_replaced_effect(approved: &Approvals, name: &Name, effect: &Effect) -> Option<Effect> {
    let previous_effect = Effect::from_server(&approved.servers.get(name)?.server);
    (previous_effect != *effect).then(|| Effect::Replaces(Box::new(previous_effect)))
}

/// Attaches `effects` to the change that installs `owner`. If `owner` is already installed, adds a
/// change that only approves its `outputs`.
fn request_approval<'a>(
    changes: &mut ChangeSet,
    owner: &ComponentId,
    effects: Vec<Effect>,
    outputs: impl Iterator<Item = (TargetId, &'a OutputKey, &'a DesiredOutput)>,
    targets: &TargetSet,
) {
    if changes.find_install_change(owner).is_none() {
        for (target_id, key, output) in outputs {
            let path = targets[target_id].reader.get_display_path(&key.path);
            changes.add(owner, Action::Approve, &output.readers, path);
        }
    }
    if let Some(change) = changes.find_install_change(owner) {
        change.effects = effects;
    }
}

/// Returns the digests of the content of `component` that its approval is bound to.
///
/// The adapter's command line is excluded, so that changing it revokes no approval.
fn list_bound_digests(
    component: &ProjectedComponent<'_>,
    desired: &DesiredState<'_>,
) -> Vec<Digest> {
    match (&component.unadapted_digests, &component.component.body) {
        (Some(digests), Body::Hook(hooks)) => digests
            .iter()
            .copied()
            .chain(hooks.iter().filter_map(digest::digest_hook_options))
            .collect(),
        _ => desired.get_outputs(component).map(|(_, _, output)| output.digest).collect(),
    }
}

fn build_approved_root(
    root: &ProjectedComponent<'_>,
    desired: &DesiredState<'_>,
    targets: &TargetSet,
) -> Option<ApprovedRoot> {
    let (target_id, key, output) = desired.get_outputs(root).next()?;
    let OutputContent::Directory(files) = &output.content else { return None };
    let files = files.iter().map(|(path, blob)| (path.clone(), blob.state.digest)).collect();
    Some(ApprovedRoot { dir: targets[target_id].reader.get_display_path(&key.path), files })
}
