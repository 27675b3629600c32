//! Decides which file a personal output may be written to, and which outputs may be withheld.

use std::{borrow::Cow, cell::OnceCell, collections::BTreeMap};

use diagnostics::Result;
use foldhash::HashSet;
use harness::{
    InstructionFiles, Note, NoteKind, Output, Projection, SHARED, Scope, TargetProbe, local,
};
use package::{Component, Kind, Name, WorkTrees};
use protocol::{RelPath, delta::Slot};
use workspace::{OutputKey, Workspace};

use super::user_entries::UserEntryFinder;
use crate::{
    plan::desired::{DesiredOutput, DesiredState, Layering, ProjectedComponent, to_output_key},
    target::context::{TargetId, TargetSet},
};

/// The inputs of a [`Placement`] other than the desired state.
pub(in crate::plan) struct PlacementInputs<'a> {
    pub workspace: &'a Workspace,
    pub targets: &'a TargetSet,
    pub work_trees: Option<&'a WorkTrees>,
    pub user_entries: UserEntryFinder<'a>,
    /// `true` if the plan is an eject, after which the team has only the committed outputs.
    pub is_eject: bool,
}

/// The reason why a personal output cannot be written to a file.
enum BlockReason {
    Committed,
    UserEntries,
}

/// The rules that decide which file a personal output may be written to.
pub(super) struct Placement<'a> {
    targets: &'a TargetSet,
    /// The work trees of a project. Without them, no file counts as committed.
    work_trees: Option<&'a WorkTrees>,
    user_entries: UserEntryFinder<'a>,
    /// `true` if every output of the manifest counts as committed.
    commits_all_outputs: bool,
    /// The directory under which Claude Code stores the project, or `None` in user scope.
    project_key: Option<String>,
    /// The shared files in which the manifest has entries.
    shared_layer_files: HashSet<(TargetId, RelPath)>,
    /// The cached result of [`select_instruction_files`](Self::select_instruction_files).
    instruction_files: OnceCell<InstructionFiles>,
}

impl<'t> Placement<'t> {
    pub(super) fn new(desired: &DesiredState<'_>, inputs: PlacementInputs<'t>) -> Self {
        let PlacementInputs { workspace, targets, work_trees, user_entries, is_eject } = inputs;
        let is_project = workspace.scope == Scope::Project;
        let work_trees = work_trees.filter(|_| is_project);
        let project_key =
            work_trees.map_or(workspace.root.clone(), |trees| trees.outer().find_main_root());
        let shared_layer_files = desired.outputs.iter().flat_map(|(id, outputs)| {
            outputs.keys().filter(|key| key.slot.is_some()).map(|key| (*id, key.path.clone()))
        });
        Self {
            targets,
            work_trees,
            user_entries,
            commits_all_outputs: is_eject && work_trees.is_some(),
            project_key: is_project.then(|| project_key.display().to_string()),
            shared_layer_files: shared_layer_files.collect(),
            instruction_files: OnceCell::new(),
        }
    }

    pub(super) fn locate_output(&self, output: &Output) -> Option<(TargetId, OutputKey)> {
        Some((self.targets.find_by_harness(&output.writer)?.id, to_output_key(output)))
    }

    /// Returns `true` if the output `key` is in a file that git tracks, or that has entries of the
    /// shared layer.
    fn is_committed(&self, id: TargetId, key: &OutputKey) -> Result<bool> {
        let Some(work_trees) = self.work_trees else { return Ok(false) };
        Ok(self.shared_layer_files.contains(&(id, key.path.clone()))
            || work_trees
                .is_tracked(&self.targets[id].reader.resolve_without_policy(&key.path)?.real)?)
    }

    /// Returns `true` if the output `key` is a region of a file such as `AGENTS.md` in the work
    /// tree. If git ignored that file, it would also ignore any text that the user adds to it.
    fn is_in_common_file(&self, id: TargetId, key: &OutputKey) -> bool {
        self.work_trees.is_some()
            && matches!(key.slot, Some(Slot::Region(_)))
            && self.targets[id].layout.project.personal_instructions.as_ref() != Some(&key.path)
    }

    /// Returns the files that `component` may be written to if it is a personal instruction.
    pub(super) fn select_instruction_files(
        &self,
        component: &Component,
    ) -> Result<InstructionFiles> {
        if component.kind() != Kind::Instruction || self.work_trees.is_none() {
            return Ok(InstructionFiles::Any);
        }
        if let Some(files) = self.instruction_files.get() {
            return Ok(*files);
        }
        let mut has_shared_file = false;
        let mut contexts = self.targets.contexts.iter();
        if let Some(context) = contexts.find(|context| context.target.harness.as_str() == SHARED)
            && let Some(path) = &context.layout.project.instructions
        {
            has_shared_file = self
                .is_committed(context.id, &OutputKey { path: path.clone(), slot: None })?
                || self.targets.has_user_text(&context.target.harness, path);
        }
        Ok(*self.instruction_files.get_or_init(|| InstructionFiles::Personal { has_shared_file }))
    }

    /// Returns `true` if writing `output` changes no file that is, or may be, committed.
    fn is_writable(&self, output: &Output, desired: &DesiredState<'_>) -> Result<bool> {
        Ok(self.find_block_reason(output, desired)?.is_none())
    }

    fn find_block_reason(
        &self,
        output: &Output,
        desired: &DesiredState<'_>,
    ) -> Result<Option<BlockReason>> {
        let Some((work_trees, (id, key))) = self.work_trees.zip(self.locate_output(output)) else {
            return Ok(None);
        };
        let reader = &self.targets[id].reader;
        match desired.outputs[&id].get(&key) {
            Some(shared) if shared.has_content(&output.content) => return Ok(None),
            Some(_) if self.commits_all_outputs => return Ok(Some(BlockReason::Committed)),
            // The comparison reports a conflicting file.
            None if key.slot.is_none() || reader.find_external_path(&key.path).is_some() => {
                return Ok(None);
            }
            _ => {}
        }
        if self.shared_layer_files.contains(&(id, key.path.clone()))
            || self.is_in_common_file(id, &key)
        {
            return Ok(Some(BlockReason::Committed));
        }
        let file = reader.resolve_without_policy(&key.path)?;
        if work_trees.is_tracked(&file.real)? {
            return Ok(Some(BlockReason::Committed));
        }
        let has_user_entries = matches!(key.slot, Some(Slot::Key(_) | Slot::Item { .. }))
            && self.user_entries.has_visible_entries((id, &key), &file, work_trees)?;
        Ok(has_user_entries.then_some(BlockReason::UserEntries))
    }

    /// Moves `outputs` to local files where necessary, and returns those that have no such file.
    fn relocate_outputs(
        &self,
        component: &Component,
        outputs: &mut Vec<Output>,
        desired: &DesiredState<'_>,
    ) -> Result<Vec<Output>> {
        let is_installed = |output: &mut Output| {
            let shared_output =
                self.locate_output(output).and_then(|(id, key)| desired.outputs[&id].get(&key));
            shared_output.is_some_and(|shared_output| shared_output.has_content(&output.content))
        };
        let installed_outputs: Vec<_> = outputs.extract_if(.., is_installed).collect();
        if let Some(project_key) = &self.project_key {
            local::move_to_claude_files(component, outputs, project_key);
        }
        let mut blocked_outputs = Vec::new();
        for output in outputs.iter_mut() {
            // Entries stay in a personal file after the shared file has been deleted.
            if self.targets.personal_files.contains_key(&output.writer)
                && let Some(moved_output) = local::move_to_alternate_file(output)
            {
                *output = moved_output;
            }
            if self.is_writable(output, desired)? {
                continue;
            }
            match local::move_to_alternate_file(output) {
                Some(moved_output) if self.is_writable(&moved_output, desired)? => {
                    *output = moved_output
                }
                _ => blocked_outputs.push(output.clone()),
            }
        }
        outputs.extend(installed_outputs);
        Ok(blocked_outputs)
    }

    /// Projects `component` into each harness of `selection` in which all of its outputs can be
    /// written. An instruction that cannot be written to the files of `selection` is written to
    /// personal files.
    pub(super) fn project_writable_outputs(
        &self,
        component: &Component,
        selection: (Vec<Name>, InstructionFiles),
        project: impl Fn(&[Name], InstructionFiles) -> Projection,
        desired: &DesiredState<'_>,
    ) -> Result<Projection> {
        let personal_files = self.select_instruction_files(component)?;
        let (mut writable_projection, mut groups) = (Projection::default(), vec![selection]);
        while let Some((group, files)) = groups.pop() {
            let mut projection = project(&group, files);
            let blocked_outputs =
                self.relocate_outputs(component, &mut projection.outputs, desired)?;
            match (blocked_outputs.first(), &group[..]) {
                (None, _) => {
                    writable_projection.outputs.extend(projection.outputs);
                    writable_projection.notes.extend(
                        projection.notes.into_iter().filter(|note| group.contains(&note.harness)),
                    );
                }
                (Some(output), [harness]) if files == personal_files => {
                    let reason = match self.find_block_reason(output, desired)? {
                        Some(BlockReason::UserEntries) => {
                            "has your own entries, which git would then ignore; to allow that, add the file to `.git/info/exclude`"
                        }
                        Some(BlockReason::Committed) | None => "is a committed file",
                    };
                    let message =
                        format!("has no personal file for it, and `{}` {reason}", output.path);
                    writable_projection.notes.push(Note {
                        harness: harness.clone(),
                        kind: NoteKind::Skipped,
                        message,
                        waivable: false,
                    });
                }
                // In a projection for one harness, the component may have a different path.
                (Some(_), _) => {
                    let is_blocked = |id: &Name| {
                        blocked_outputs.iter().any(|output| output.readers.contains(id))
                    };
                    let (readers, other_harnesses): (Vec<_>, Vec<_>) =
                        group.iter().cloned().partition(is_blocked);
                    let retries_others = !other_harnesses.is_empty() && !readers.is_empty();
                    match files == personal_files {
                        true => groups.extend(readers.into_iter().map(|id| (vec![id], files))),
                        false => groups.push((readers, personal_files)),
                    }
                    groups.extend(retries_others.then_some((other_harnesses, files)));
                }
            }
        }
        Ok(writable_projection)
    }

    /// Projects the shared component at `index` into those of `harnesses` that are not `shared`.
    pub(super) fn extend_component(
        &self,
        index: usize,
        mut harnesses: Vec<Name>,
        shared: &[Name],
        project: impl Fn(&[Name], InstructionFiles) -> Projection,
        desired: &DesiredState<'_>,
    ) -> Result<Projection> {
        let installed_component = &desired.components[index];
        // In a projection with the other harnesses, a harness reuses their outputs instead of
        // loading a second copy.
        let keeps_outputs = |Projection { outputs, .. }| {
            desired.get_outputs(installed_component).all(|(id, key, shared)| {
                let is_at_key = |output: &&Output| {
                    self.locate_output(output).is_some_and(|other| (other.0, &other.1) == (id, key))
                };
                outputs
                    .iter()
                    .find(is_at_key)
                    .is_some_and(|output| shared.has_content(&output.content))
            })
        };
        let component = &installed_component.component;
        let mut candidates = vec![InstructionFiles::Any, self.select_instruction_files(component)?];
        candidates.dedup();
        let reusing_files = candidates.into_iter().find(|files| {
            component.kind() != Kind::Skill && keeps_outputs(project(&harnesses, *files))
        });
        if reusing_files.is_none() {
            harnesses.retain(|id| !shared.contains(id));
        }
        let selection = (harnesses, reusing_files.unwrap_or_default());
        let mut projection =
            self.project_writable_outputs(component, selection, project, desired)?;
        projection.outputs.retain(|output| output.readers.iter().any(|id| !shared.contains(id)));
        projection.notes.retain(|note| !shared.contains(&note.harness));
        Ok(projection)
    }

    /// Withholds each output that only deselected components have, unless it is committed.
    pub(super) fn withhold_outputs(
        &self,
        desired: &mut DesiredState<'_>,
        is_deselected: &[bool],
        projections: &[(ProjectedComponent<'_>, Vec<Output>)],
    ) -> Result<()> {
        let iter_components = || desired.components.iter().zip(is_deselected);
        let deselected_components = iter_components().filter(|(_, is_deselected)| **is_deselected);
        // A committed hook or server may run a file of a root.
        let deselected_components = deselected_components
            .filter(|(item, _)| item.owner.kind != Kind::Root || self.work_trees.is_none());
        let mut unused_outputs: HashSet<_> =
            deselected_components.flat_map(|(item, _)| item.outputs.clone()).collect();
        for (item, _) in iter_components().filter(|(_, is_deselected)| !**is_deselected) {
            item.outputs.iter().for_each(|location| _ = unused_outputs.remove(location));
        }
        for output in projections.iter().flat_map(|(_, outputs)| outputs) {
            let has_same_content = |(id, key): &(TargetId, OutputKey)| {
                desired.outputs[id]
                    .get(key)
                    .is_some_and(|shared| shared.has_content(&output.content))
            };
            self.locate_output(output)
                .filter(has_same_content)
                .map(|location| unused_outputs.remove(&location));
        }
        for (id, key) in unused_outputs {
            if !self.commits_all_outputs
                && !self.is_committed(id, &key)?
                && let Some(output) =
                    desired.outputs.get_mut(&id).and_then(|outputs| outputs.remove(&key))
            {
                desired.overlay.withheld.insert((id, key), output);
            }
        }
        for (item, _) in desired
            .components
            .iter_mut()
            .zip(is_deselected)
            .filter(|(_, is_deselected)| **is_deselected)
        {
            let is_withheld = |location| desired.overlay.withheld.contains_key(location);
            if item.outputs.iter().all(is_withheld)
                && (self.work_trees.is_none() || !item.outputs.is_empty())
            {
                item.layering = Layering::Withheld;
            }
        }
        Ok(())
    }

    /// Builds the settings that disable the component at `index` wherever its outputs remain.
    pub(super) fn build_disabling_settings<'a>(
        &self,
        desired: &DesiredState<'a>,
        index: usize,
    ) -> Result<(ProjectedComponent<'a>, Vec<Output>)> {
        let disabled_component = &desired.components[index];
        let is_plugin = |item: &&ProjectedComponent<'_>| {
            let member = disabled_component.component.plugin.as_ref();
            item.owner.kind == Kind::Plugin
                && member.is_some_and(|member| member.plugin == item.owner.name)
        };
        let plugin = disabled_component
            .component
            .plugin
            .as_ref()
            .and_then(|_| desired.components.iter().find(is_plugin));
        let mut paths_by_reader = BTreeMap::new();
        for location @ (id, key) in
            [disabled_component].into_iter().chain(plugin).flat_map(|item| &item.outputs)
        {
            // An output with another owner, such as an import, does not contain the component.
            let is_own = |output: &&DesiredOutput| {
                output.owner == disabled_component.owner || output.owner.kind == Kind::Plugin
            };
            let output = desired.outputs[id].get(key).filter(is_own);
            if let Some(output) =
                output.filter(|_| !desired.overlay.withheld.contains_key(location))
            {
                output
                    .readers
                    .iter()
                    .for_each(|reader| _ = paths_by_reader.entry(reader).or_insert(&key.path));
            }
        }
        let (mut disabling_settings, mut notes) = (Vec::new(), Vec::new());
        for (reader, path) in
            paths_by_reader.into_iter().filter(|_| disabled_component.owner.kind != Kind::Root)
        {
            let mut outputs = Vec::from_iter(local::build_disabling_setting(
                &disabled_component.component,
                reader,
            ));
            if !outputs.is_empty()
                && self
                    .relocate_outputs(&disabled_component.component, &mut outputs, desired)?
                    .is_empty()
            {
                disabling_settings.extend(outputs);
            } else {
                let message = format!(
                    "keeps it enabled: it has no personal setting to disable it, and `{path}` is a committed file"
                );
                notes.push(Note {
                    harness: reader.clone(),
                    kind: NoteKind::Lost,
                    message,
                    waivable: false,
                });
            }
        }
        let projected_component = ProjectedComponent {
            owner: disabled_component.owner.clone(),
            component: Cow::clone(&disabled_component.component),
            outputs: Vec::new(),
            notes,
            unadapted_digests: None,
            layering: Layering::Disabling,
        };
        Ok((projected_component, disabling_settings))
    }
}
