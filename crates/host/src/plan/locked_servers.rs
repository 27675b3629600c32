//! Pins the npm and Python packages of the servers, and installs them in the cache.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Error, ErrorKind, Result, join_quoted};
use package::{
    Body, Component, DependencyPin, DependencyRequest, DependencyTree, Installation, Kind, Name,
    NpmProject, Template, Transport,
};
use rayon::prelude::*;
use workspace::{ComponentId, Event, Manifest, Observer, Workspace, format_server_table};

use super::{
    PlanMode, PlannerOptions,
    desired::{DesiredState, Layering, ProjectedComponent},
};
use crate::resolve::packages::Resolution;

/// The dependency tree of each server.
pub(super) type Trees = BTreeMap<Name, DependencyTree>;

/// The result of [`ServerLocker::lock_servers`].
#[derive(Default)]
pub(super) struct LockedServers {
    /// The trees for the next lockfile.
    pub trees: Trees,
    /// The trees for the next personal lockfile.
    pub local_trees: Trees,
    /// `true` if a server of the manifest has no pin, and the plan may not resolve one.
    pub has_unresolved: bool,
    /// The tolerated failures.
    pub warnings: Vec<Diagnostic>,
    /// The diagnostics that are shown only once.
    pub remarks: Vec<Diagnostic>,
}

impl LockedServers {
    /// Adds the result for the `personal` layer.
    pub(super) fn add_personal_layer(&mut self, personal: Self) {
        self.local_trees = personal.trees;
        self.has_unresolved |= personal.has_unresolved;
        self.warnings.extend(personal.warnings);
        self.remarks.extend(personal.remarks);
    }
}

/// The inputs with which the servers of one layer are pinned.
pub(super) struct ServerLocker<'a> {
    pub workspace: &'a Workspace,
    pub manifest: &'a Manifest,
    pub options: &'a PlannerOptions,
    pub resolution: &'a Resolution,
    /// The trees of the current lockfile.
    pub trees: &'a Trees,
    /// The next committed trees, which the personal layer reuses wherever they match.
    pub shared_trees: Option<&'a Trees>,
    pub observer: &'a dyn Observer,
}

/// The outcome for one server, which has both a pin and an error if its installation failed.
struct PinOutcome {
    pinned: Option<(DependencyTree, DependencyPin)>,
    error: Option<Error>,
}

impl ServerLocker<'_> {
    /// Adds a pin to each server of `desired` that needs packages. No output depends on a pin.
    pub(super) fn lock_servers(&self, desired: &mut DesiredState<'_>) -> Result<LockedServers> {
        let requests: Vec<_> = (desired.components.iter().enumerate())
            .filter(|(_, server)| self.is_in_layer(server))
            .filter_map(|(index, server)| Some((index, self.find_request(server, desired)?)))
            .collect();
        let outcomes: Vec<_> = (requests.par_iter())
            .map(|(index, request)| self.lock_server(&desired.components[*index].owner, request))
            .collect();
        let mut servers =
            LockedServers { trees: self.list_kept_trees(desired), ..Default::default() };
        let mut problems = Vec::new();
        for ((index, _), PinOutcome { pinned, error }) in requests.iter().zip(outcomes) {
            let ProjectedComponent { owner, component, .. } = &mut desired.components[*index];
            for problem in error.into_iter().flat_map(|error| error.problems) {
                let problem = problem.with_prefix(format!("server `{}`", owner.name));
                // A package's server may be a bundle that needs none of the listed dependencies.
                if owner.package.is_some() || self.is_removal() {
                    servers.warnings.push(problem.into_warning());
                } else {
                    problems.push(problem);
                }
            }
            let Some((tree, pin)) = pinned else {
                servers.has_unresolved |= owner.package.is_none();
                continue;
            };
            servers.remarks.extend(describe_skipped_scripts(owner, &tree, &pin));
            attach_pin(component.to_mut(), &tree, pin);
            if self.find_shared_tree(&owner.name, &tree.source).is_none() {
                servers.trees.insert(owner.name.clone(), tree);
            }
        }
        Error::check_problems(ErrorKind::Invalid, problems)?;
        Ok(servers)
    }

    fn is_in_layer(&self, projected: &ProjectedComponent<'_>) -> bool {
        match self.shared_trees {
            Some(_) => projected.layering == Layering::Personal,
            None => projected.layering.is_committed(),
        }
    }

    fn find_shared_tree(&self, name: &Name, source: &str) -> Option<&DependencyTree> {
        self.shared_trees?.get(name).filter(|tree| tree.source == source)
    }

    fn is_removal(&self) -> bool {
        self.options.find_removal().is_some()
    }

    fn find_request(
        &self,
        projected: &ProjectedComponent<'_>,
        desired: &DesiredState<'_>,
    ) -> Option<DependencyRequest> {
        let Body::Mcp(server) = &projected.component.body else { return None };
        if self.resolution.is_skipped(&projected.owner) {
            return None;
        }
        if let Some(package) = &server.options.launch.package {
            return Some(DependencyRequest::Package(package.clone()));
        }
        let root = projected.component.root.as_ref()?;
        let files = desired.components.iter().find_map(|other| match &other.component.body {
            Body::Root(files) if other.owner.name == *root => Some(files),
            _ => None,
        })?;
        NpmProject::find(server, files).map(DependencyRequest::Project)
    }

    /// Lists the trees of the servers that still exist, but are disabled, refused or not loaded.
    fn list_kept_trees(&self, desired: &DesiredState<'_>) -> Trees {
        let is_kept = |name: &Name, tree: &DependencyTree| {
            let is_server =
                |component: &Component| component.kind() == Kind::Mcp && component.name == *name;
            if let Some(projected) = desired
                .components
                .iter()
                .find(|item| is_server(&item.component) && self.is_in_layer(item))
            {
                return self.resolution.is_skipped(&projected.owner);
            }
            let mut packages = self.resolution.sources.packages.values();
            let may_be_absent =
                tree.version.is_none() && !self.resolution.absent_packages.is_empty();
            may_be_absent
                || (self.manifest.mcp.contains_key(name)
                    && self.shared_trees.is_none_or(|shared| !shared.contains_key(name)))
                || packages.any(|loaded| loaded.package.components.iter().any(is_server))
        };
        let kept_trees = self.trees.iter().filter(|(name, tree)| is_kept(name, tree));
        kept_trees.map(|(name, tree)| (name.clone(), tree.clone())).collect()
    }

    fn lock_server(&self, owner: &ComponentId, request: &DependencyRequest) -> PinOutcome {
        let source = request.format_source();
        let shared_tree = self.find_shared_tree(&owner.name, &source);
        let own_tree = self.trees.get(&owner.name).filter(|tree| tree.source == source);
        let locked_tree = shared_tree.or(own_tree).cloned();
        let is_updating =
            self.options.update.contains(owner.package.as_ref().unwrap_or(&owner.name));
        let may_resolve =
            self.options.mode == PlanMode::Apply && !self.options.locked && shared_tree.is_none();
        let resolved_tree = (may_resolve
            && (locked_tree.is_none() || (is_updating && !self.options.offline)))
            .then(|| self.resolve_tree(owner, request));
        let (tree, error) = match resolved_tree.transpose() {
            Ok(resolved_tree) => (resolved_tree.or(locked_tree), None),
            Err(error) => (locked_tree, Some(error)),
        };
        let Some(tree) = tree else { return PinOutcome { pinned: None, error } };
        let pin = tree.create_pin(&self.list_allowed_scripts(owner));
        let error = error.or_else(|| self.install_tree(owner, request, &tree, &pin).err());
        PinOutcome { pinned: Some((tree, pin)), error }
    }

    fn list_allowed_scripts(&self, owner: &ComponentId) -> BTreeSet<String> {
        let allowed_scripts = match &owner.package {
            Some(package) => self.manifest.packages.get(package).map(|spec| &spec.install_scripts),
            None => self.manifest.mcp.get(&owner.name).map(|spec| &spec.install_scripts),
        };
        allowed_scripts.cloned().unwrap_or_default()
    }

    fn resolve_tree(
        &self,
        owner: &ComponentId,
        request: &DependencyRequest,
    ) -> Result<DependencyTree> {
        if self.options.offline {
            let problem = Diagnostic::error(
                "the lockfile does not pin its packages, and `--offline` was given",
            );
            return Err(problem.into());
        }
        self.report_progress("resolving", owner);
        Ok(request.resolve_tree(&self.workspace.machine.dirs.cache)?)
    }

    fn install_tree(
        &self,
        owner: &ComponentId,
        request: &DependencyRequest,
        tree: &DependencyTree,
        pin: &DependencyPin,
    ) -> Result<()> {
        if self.options.mode == PlanMode::Status {
            return Ok(());
        }
        let package = match request {
            DependencyRequest::Package(package) => Some(package),
            DependencyRequest::Project(_) => None,
        };
        let installation = Installation::locate(&self.workspace.machine.dirs.cache, pin);
        if !installation.exists() {
            self.report_progress("installing", owner);
            installation.install_tree(tree, package, self.options.offline)?;
        }
        package.map_or(Ok(()), |package| installation.find_program(package).map(drop))
    }

    fn report_progress(&self, action: &str, owner: &ComponentId) {
        let detail = format!("{action} the packages of server {}", owner.name);
        self.observer.handle_event(Event::Fetching { detail });
    }
}

/// Sets the command of `component`, if it is a locked server, to the release that `tree` pins.
pub(super) fn set_release(component: &mut Component, tree: &DependencyTree) {
    let Body::Mcp(server) = &mut component.body else { return };
    if let (Some(package), Some(version), Transport::Stdio { command, .. }) =
        (&server.options.launch.package, &tree.version, &mut server.transport)
    {
        *command = Template::literal(package.format_release(version));
    }
}

/// Makes `pin` part of the server `component`, and thus of its approval.
fn attach_pin(component: &mut Component, tree: &DependencyTree, pin: DependencyPin) {
    set_release(component, tree);
    if let Body::Mcp(server) = &mut component.body {
        server.options.launch.pin = Some(pin);
    }
}

fn describe_skipped_scripts(
    owner: &ComponentId,
    tree: &DependencyTree,
    pin: &DependencyPin,
) -> Option<Diagnostic> {
    let packages_with_scripts = tree.list_packages_with_scripts();
    let skipped_scripts = &packages_with_scripts - &pin.install_scripts;
    let table = format_server_table(owner.package.as_ref(), &owner.name);
    (!skipped_scripts.is_empty()).then(|| {
        let message = format!("server `{}`: the install scripts of {} do not run", owner.name, join_quoted(&skipped_scripts));
        let list = Vec::from_iter(packages_with_scripts).join("\", \"");
        Diagnostic::warning(message).hint(format!(
            "if the server needs them, set `install-scripts = [\"{list}\"]` under `[{table}]`; they then run confined"
        ))
    })
}
