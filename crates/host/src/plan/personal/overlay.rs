//! Changes the desired state of a manifest into that of its personal layer, without changing a
//! tracked file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::{Error, ErrorKind, Result};
use foldhash::HashMap;
use harness::{InstructionFiles, Note, NoteKind, Output, Projector};
use package::{Kind, Name};
use providerctl_fs::FileType;
use workspace::{ComponentId, PackageSpec};

use super::placement::{Placement, PlacementInputs};
use crate::{
    plan::desired::{
        DesiredOutput, DesiredState, Layering, Peers, ProjectedComponent, SelectedComponent,
        create_collision_error,
    },
    target::context::TargetSet,
};

/// The components that the personal layer selects, and the harnesses that it enables.
pub(in crate::plan) struct PersonalSelection<'s, 'a, 'm> {
    pub components: &'s [SelectedComponent<'a, 'm>],
    /// A projector for `harnesses`.
    pub projector: &'s Projector,
    pub harnesses: &'s [Name],
    /// The subset of `harnesses` that the manifest enables too.
    pub shared_harnesses: &'s [Name],
}

/// Applies `selection` to `desired`, which has the projection of the manifest's `shared`
/// components.
pub(in crate::plan) fn apply_overlay<'a>(
    desired: &mut DesiredState<'a>,
    shared: &[SelectedComponent<'a, '_>],
    selection: &PersonalSelection<'_, 'a, '_>,
    inputs: PlacementInputs<'_>,
) -> Result<()> {
    let targets = inputs.targets;
    let placement = Placement::new(desired, inputs);
    let mut shared_indexes: HashMap<_, _> =
        shared.iter().enumerate().map(|(index, item)| (item.get_key(), index)).collect();
    let (mut projections, mut is_deselected) = (Vec::new(), vec![true; shared.len()]);
    let peers = std::cell::LazyCell::new(|| Peers::new(selection.components, shared, targets));
    let is_extended = selection.harnesses != selection.shared_harnesses;
    for item in selection.components {
        // A plugin's directory also depends on its servers, so only the projections can be
        // compared.
        let unchanged_index = (shared_indexes.get(&item.get_key()).copied()).filter(|&index| {
            item.is_same_as(&shared[index]) && item.component.kind() != Kind::Plugin
        });
        if let Some(index) = unchanged_index {
            is_deselected[index] = false;
            if !is_extended {
                continue;
            }
        }
        let project_into = |harnesses: &[Name], instruction_files| {
            item.project_into_harnesses(selection.projector, &peers, harnesses, instruction_files)
        };
        let mut harnesses = selection.harnesses.to_vec();
        harnesses.retain(|id| item.harnesses.is_none_or(|only| only.contains(id)));
        let projection = match unchanged_index {
            None => {
                // The shared layer's version of the component may already have the same region.
                let files = match shared_indexes.contains_key(&item.get_key()) {
                    true => InstructionFiles::Any,
                    false => placement.select_instruction_files(&item.component)?,
                };
                placement.project_writable_outputs(
                    &item.component,
                    (harnesses, files),
                    project_into,
                    desired,
                )?
            }
            Some(index) => placement.extend_component(
                index,
                harnesses,
                selection.shared_harnesses,
                project_into,
                desired,
            )?,
        };
        let mut projected_component = item.create_projected_component(selection.projector, &peers);
        (projected_component.notes, projected_component.layering) =
            (projection.notes, Layering::Personal);
        if let Some(&index) = shared_indexes.get(&item.get_key()) {
            let is_unaffected = is_unaffected_plugin_part(item, &shared[index]);
            let is_irrelevant = |note: &Note| {
                is_unaffected
                    && note.kind == NoteKind::Skipped
                    && selection.shared_harnesses.contains(&note.harness)
            };
            projected_component.notes.retain(|note| {
                !is_irrelevant(note) && !desired.components[index].notes.contains(note)
            });
        }
        projections.push((projected_component, projection.outputs));
    }
    shared_indexes.retain(|_, index| is_deselected[*index]);
    check_names(selection.components, &projections)?;
    if !shared_indexes.is_empty() {
        placement.withhold_outputs(desired, &is_deselected, &projections)?;
        selection.components.iter().for_each(|item| _ = shared_indexes.remove(&item.get_key()));
        for index in BTreeSet::from_iter(shared_indexes.into_values()) {
            projections.push(placement.build_disabling_settings(desired, index)?);
        }
    }
    insert_projections(desired, projections, &placement)
}

/// Returns `true` if `item` is a plugin or its member, and differs from `shared` only because other
/// members are deselected. Its committed files then stay, and a setting disables those members.
fn is_unaffected_plugin_part(
    item: &SelectedComponent<'_, '_>,
    shared: &SelectedComponent<'_, '_>,
) -> bool {
    let Some(((_, spec), (_, shared_spec))) = item.package.zip(shared.package) else {
        return false;
    };
    let is_narrowed = spec.exclude != shared_spec.exclude
        && shared_spec.exclude.iter().all(|selector| spec.exclude.contains(selector))
        && PackageSpec { exclude: shared_spec.exclude.clone(), ..spec.clone() } == *shared_spec;
    match item.component.kind() {
        Kind::Plugin => is_narrowed || spec == shared_spec,
        _ => is_narrowed && item.component.plugin.is_some(),
    }
}

/// Adds `projections` to `desired`, and records which of their outputs are new.
fn insert_projections<'a>(
    desired: &mut DesiredState<'a>,
    projections: Vec<(ProjectedComponent<'a>, Vec<Output>)>,
    placement: &Placement<'_>,
) -> Result<()> {
    let mut collisions = Vec::new();
    for (mut projected, outputs) in projections {
        for output in outputs {
            let Some((id, key)) = placement.locate_output(&output) else { continue };
            let (is_new, readers) =
                (!desired.outputs[&id].contains_key(&key), output.readers.clone());
            collisions.extend(desired.insert_output(
                id,
                &key,
                DesiredOutput::new(&projected.owner, output),
            ));
            desired.add_readers(id, &key, &readers);
            desired.overlay.added.extend(is_new.then(|| (id, key.clone())));
            projected.outputs.push((id, key));
        }
        desired.components.push(projected);
    }
    Error::check_problems(ErrorKind::Conflict, collisions)
}

/// Fails if one of `projections` has the kind and name of another of `components`.
fn check_names(
    components: &[SelectedComponent<'_, '_>],
    projections: &[(ProjectedComponent<'_>, Vec<Output>)],
) -> Result<()> {
    let owners = projections.iter().map(|(projected, _)| &projected.owner);
    let owners: HashMap<_, _> = owners.map(|owner| ((owner.kind, &owner.name), owner)).collect();
    let find_collision = |item: &SelectedComponent<'_, '_>| {
        let (package, kind, name) = item.get_key();
        let owner = owners.get(&(kind, name)).filter(|owner| owner.package.as_ref() != package)?;
        let other_owner = ComponentId { package: package.cloned(), kind, name: name.clone() };
        Some(create_collision_error(&other_owner, owner, "have the same name".into()))
    };
    Error::check_problems(
        ErrorKind::Conflict,
        components.iter().filter_map(find_collision).collect(),
    )
}

/// Lists the real path and the type of each personal output in `desired`.
pub(super) fn list_personal_paths(
    desired: &DesiredState<'_>,
    targets: &TargetSet,
) -> Result<BTreeMap<PathBuf, FileType>> {
    let files: HashMap<_, _> = (desired.overlay.added.iter())
        .map(|(id, key)| ((*id, &key.path), desired.outputs[id][key].get_file_type()))
        .collect();
    files
        .into_iter()
        .map(|((id, path), file_type)| {
            Ok((targets[id].reader.resolve_without_policy(path)?.real, file_type))
        })
        .collect()
}
