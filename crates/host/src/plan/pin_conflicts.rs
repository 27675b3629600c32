//! Decides which side of a conflicted lockfile pins each package.

use std::collections::BTreeMap;

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::Name;
use serde::{Deserialize, Serialize};
use workspace::{
    LockedPackage, Lockfile, LockfileConflict, Manifest, Side, TomlFile, Workspace,
    manifest::is_base_name,
};

use super::{PlanMode, PlannerOptions};
use crate::resolve::bases::is_inside_base;

/// The user's choices for the packages that the sides of a conflicted lockfile pin differently.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PinChoices {
    /// The side for each package that is not in `by_name`.
    pub default: Option<Side>,
    /// The side for individual packages.
    pub by_name: BTreeMap<Name, Side>,
}

/// A package or locked server that the sides of a conflicted lockfile pin differently.
#[derive(Debug, Clone)]
pub struct PinConflict {
    /// The name of the package or server.
    pub name: Name,
    /// The revision on our side.
    pub ours: String,
    /// The revision on their side.
    pub theirs: String,
}

/// Lists the packages for which a plan of `workspace` needs a choice that `options` lacks.
pub fn list_pin_conflicts(
    workspace: &Workspace,
    options: &PlannerOptions,
) -> Result<Vec<PinConflict>> {
    let file = TomlFile::read(&workspace.lockfile_path())?;
    let conflict = file.as_ref().map(LockfileConflict::parse).transpose()?.flatten();
    Ok(conflict.map(|conflict| choose_sides(&conflict, workspace, options).1).unwrap_or_default())
}

/// Resolves `conflict`, which is in `file`. Fails if a choice is needed that `options` lacks.
pub(super) fn resolve_conflict(
    conflict: &LockfileConflict,
    file: &TomlFile,
    workspace: &Workspace,
    options: &PlannerOptions,
) -> Result<Lockfile> {
    let (choices, undecided_conflicts) = choose_sides(conflict, workspace, options);
    let to_problem = |PinConflict { name, ours, theirs }| {
        let message = format!(
            "the merge conflict pins `{name}` at {ours} on our side, and at {theirs} on theirs"
        );
        Diagnostic::error(message).in_file(&file.path)
    };
    let problems = undecided_conflicts.into_iter().map(to_problem).collect();
    Error::check_problems(ErrorKind::Conflict, problems).map_err(|error| {
        error
            .hint("run `providerctl apply --pins ours` or `--pins theirs`; on a terminal, `apply` asks")
            .hint("`providerctl update NAME` selects the newest allowed version instead")
    })?;
    Ok(conflict.resolve(&choices))
}

/// Returns the sides that the manifest or `options` imply, and the packages for which they imply no
/// side.
fn choose_sides(
    conflict: &LockfileConflict,
    workspace: &Workspace,
    options: &PlannerOptions,
) -> (BTreeMap<Name, Side>, Vec<PinConflict>) {
    let file = workspace.read_manifest().ok().flatten();
    let manifest: Manifest = file.and_then(|file| file.parse().ok()).unwrap_or_default();
    let packages = conflict.ours.packages.iter().filter_map(|(name, ours)| {
        let theirs =
            conflict.theirs.packages.get(name).filter(|theirs| theirs.has_other_revision(ours))?;
        let requested_source = manifest.packages.get(name).map(|spec| spec.format_source());
        let implied_side =
            requested_source.and_then(|source| infer_side(&source, &ours.source, &theirs.source));
        let (ours, theirs) = (format_difference(ours, theirs), format_difference(theirs, ours));
        Some((PinConflict { name: name.clone(), ours, theirs }, implied_side))
    });
    let servers = conflict.ours.servers.iter().filter_map(|(name, ours)| {
        let theirs = conflict.theirs.servers.get(name).filter(|theirs| *theirs != ours)?;
        let package = manifest.mcp.get(name).and_then(|spec| spec.to_package());
        let implied_side = package
            .and_then(|package| infer_side(&package.to_string(), &ours.source, &theirs.source));
        let [ours, theirs] = [ours, theirs]
            .map(|tree| format!("`{}`", tree.version.as_ref().unwrap_or(&tree.source)));
        Some((PinConflict { name: name.clone(), ours, theirs }, implied_side))
    });
    let PinChoices { default, by_name } = &options.pin_choices;
    let (mut choices, mut undecided_conflicts) = (BTreeMap::new(), Vec::new());
    for (pin_conflict, implied_side) in packages.chain(servers) {
        let name = &pin_conflict.name;

        match implied_side.or(by_name.get(name).copied()).or(*default) {
            Some(side) => _ = choices.insert(pin_conflict.name, side),
            None if is_updated(name, &conflict.ours, options)
                || options.mode == PlanMode::Status => {}
            None => undecided_conflicts.push(pin_conflict),
        }
    }
    (choices, undecided_conflicts)
}

/// Returns `true` if `options` replaces the pin that `lockfile` has for `name`. An update of a base
/// includes the packages inside its source.
fn is_updated(name: &Name, lockfile: &Lockfile, options: &PlannerOptions) -> bool {
    let is_named = |base: &Name| options.update.names().iter().any(|name| is_base_name(name, base));
    let mut updated_bases = (lockfile.packages.iter())
        .filter(|(base, _)| lockfile.base_manifests.contains_key(*base) && is_named(base));
    let package = lockfile.packages.get(name);
    options.update.contains(name)
        || is_named(name)
        || updated_bases
            .any(|(_, base)| package.is_some_and(|package| is_inside_base(&package.source, base)))
}

/// Returns the side to take, unless both `ours` and `theirs` are the `requested` source.
fn infer_side(requested: &str, ours: &str, theirs: &str) -> Option<Side> {
    match (requested == ours, requested == theirs) {
        (true, true) => None,
        (false, true) => Some(Side::Theirs),
        (_, false) => Some(Side::Ours),
    }
}

/// Formats the source or the revisions of `package` that `other` does not have.
fn format_difference(package: &LockedPackage, other: &LockedPackage) -> String {
    if package.source != other.source {
        return format!("`{}`", package.source);
    }
    let pins = package.pins.iter();
    let distinct_pins =
        pins.filter(|pin| other.pins.iter().all(|other| other.resolved != pin.resolved));
    diagnostics::join_quoted(distinct_pins.map(package::Pin::format_revision))
}
