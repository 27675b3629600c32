//! Builds the desired state by projecting every component into the enabled harnesses.

use std::{
    borrow::Cow,
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use foldhash::{HashMap, HashSet};
use harness::{
    InstalledMember, InstructionFiles, Note, Output, OutputContent, PluginMode, Projection,
    ProjectionOptions, Projector,
};
use package::{Blob, Component, Kind, Name};
use protocol::{Digest, RelPath, delta::FileState};
use providerctl_fs::FileType;
use rayon::prelude::*;
use workspace::{ComponentId, OutputKey, PackageSpec, compute_output_digest};

use super::{
    hooks::HookCache, locked_servers::LockedServers, nested_instructions::select_directories,
};
use crate::target::context::{TargetId, TargetSet};

/// A component and its package, which is `None` for a component of the manifest.
#[derive(Clone)]
pub(super) struct SelectedComponent<'a, 'm> {
    pub package: Option<(&'m Name, &'m PackageSpec)>,
    pub component: Cow<'a, Component>,
    /// The harnesses to install into; `None` selects all enabled ones.
    pub harnesses: Option<&'m [Name]>,
    /// `true` if the package is signed, and can therefore be revoked.
    pub is_signed: bool,
}

pub(super) struct DesiredState<'a> {
    pub components: Vec<ProjectedComponent<'a>>,
    /// The desired outputs of each target, by key. Each key has one owner.
    pub outputs: BTreeMap<TargetId, BTreeMap<OutputKey, DesiredOutput>>,
    /// The values of hooks that are being removed, and that this machine never installed.
    pub removed_hooks: HookCache,
    pub locked_servers: LockedServers,
    pub overlay: Overlay,
}

pub(super) struct ProjectedComponent<'a> {
    pub owner: ComponentId,
    pub component: Cow<'a, Component>,
    /// The target and key of each output.
    pub outputs: Vec<(TargetId, OutputKey)>,
    pub notes: Vec<Note>,
    /// The digests of a hook's outputs without the adapter, to which an approval is bound.
    pub unadapted_digests: Option<Vec<Digest>>,
    pub layering: Layering,
}

/// The relation of a projected component to the personal layer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layering {
    /// The manifest's projection, which the committed lockfile lists.
    Shared,
    /// The manifest's projection, of which this user gets no output.
    Withheld,
    /// A projection for this user only.
    Personal,
    /// The settings that disable a shared component for this user.
    Disabling,
}

impl Layering {
    pub(super) fn is_committed(self) -> bool {
        matches!(self, Self::Shared | Self::Withheld)
    }

    pub(super) fn is_installed(self) -> bool {
        matches!(self, Self::Shared | Self::Personal)
    }
}

/// The differences between the desired state of the manifest and that of its personal layer.
#[derive(Default)]
pub(super) struct Overlay {
    /// The outputs of the manifest that this user does not get. The committed lockfile lists them.
    pub withheld: HashMap<(TargetId, OutputKey), DesiredOutput>,
    /// The outputs that only this user gets.
    pub added: HashSet<(TargetId, OutputKey)>,
}

/// The properties of all selected components on which each component's projection depends.
pub(super) struct Peers<'s> {
    /// The skills and commands.
    names: HashSet<(Kind, &'s Name)>,
    plugins: PluginMembers<'s>,
    /// The directories whose own `AGENTS.md` may have each instruction.
    directories: HashMap<&'s Name, Vec<RelPath>>,
}

impl<'s> Peers<'s> {
    /// Indexes `selected`. Only the instructions among `shared`, which is committed, are nested.
    pub(super) fn new(
        selected: &'s [SelectedComponent<'_, '_>],
        shared: &'s [SelectedComponent<'_, '_>],
        targets: &TargetSet,
    ) -> Self {
        let directories = (shared.iter().map(|item| &*item.component))
            .filter(|component| component.kind() == Kind::Instruction)
            .map(|component| (&component.name, select_directories(component, targets)))
            .collect();
        let names = selected.iter().map(|item| (item.component.kind(), &item.component.name));
        let names: HashSet<_> =
            names.filter(|(kind, _)| matches!(kind, Kind::Skill | Kind::Command)).collect();
        Self { plugins: collect_plugin_members(selected, &names), names, directories }
    }
}

/// The desired state of one output.
pub(super) struct DesiredOutput {
    pub owner: ComponentId,
    pub readers: Arc<[Name]>,
    pub content: OutputContent,
    pub digest: Digest,
}

/// One file of a directory output, or the whole of any other output.
#[derive(Clone, Copy)]
pub(super) struct DesiredEntry<'a> {
    pub name: Option<&'a RelPath>,
    pub state: FileState,
    pub blob: Option<&'a Blob>,
}

pub(super) fn to_output_key(output: &Output) -> OutputKey {
    let slot = match &output.content {
        OutputContent::Entry { slot, .. } => Some(slot.clone()),
        OutputContent::Directory(_) | OutputContent::File(_) => None,
    };
    OutputKey { path: output.path.clone(), slot }
}

impl DesiredOutput {
    pub(super) fn new(owner: &ComponentId, Output { content, readers, .. }: Output) -> Self {
        Self { owner: owner.clone(), readers, digest: digest_content(&content), content }
    }

    /// Returns the type of the output's path.
    pub(super) fn get_file_type(&self) -> FileType {
        match self.content {
            OutputContent::Directory(_) => FileType::Directory,
            OutputContent::File(_) | OutputContent::Entry { .. } => FileType::RegularFile,
        }
    }

    pub(super) fn has_content(&self, content: &OutputContent) -> bool {
        self.digest == digest_content(content)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = DesiredEntry<'_>> {
        list_entries(&self.content)
    }
}

fn digest_content(content: &OutputContent) -> Digest {
    compute_output_digest(list_entries(content).map(|entry| (entry.name, entry.state)))
}

fn list_entries(content: &OutputContent) -> impl Iterator<Item = DesiredEntry<'_>> {
    let (files, single_entry): (&[_], _) = match content {
        OutputContent::Directory(files) => (files, None),
        OutputContent::File(blob) => (&[], Some((blob.state, Some(blob)))),
        OutputContent::Entry { digest, .. } => {
            (&[], Some((FileState { digest: *digest, executable: false }, None)))
        }
    };
    let files = files.iter().map(|(name, blob)| DesiredEntry {
        name: Some(name),
        state: blob.state,
        blob: Some(blob),
    });
    files.chain(single_entry.map(|(state, blob)| DesiredEntry { name: None, state, blob }))
}

impl<'a> SelectedComponent<'a, '_> {
    /// Returns the package, kind and name of the component.
    pub(super) fn get_key(&self) -> (Option<&Name>, Kind, &Name) {
        (self.package.map(|(name, _)| name), self.component.kind(), &self.component.name)
    }

    /// Returns `true` if `other` selects the same component with the same settings.
    pub(super) fn is_same_as(&self, other: &SelectedComponent<'_, '_>) -> bool {
        let (component, other_component) = (&*self.component, &*other.component);
        let get_loss_policy =
            |item: &SelectedComponent<'_, '_>| item.package.map(|(_, spec)| spec.accept_loss);
        (std::ptr::eq(component, other_component) || component == other_component)
            && (self.harnesses, self.is_signed) == (other.harnesses, other.is_signed)
            && get_loss_policy(self) == get_loss_policy(other)
    }

    fn build_options<'o>(
        &'o self,
        Peers { names, plugins, directories }: &'o Peers<'o>,
    ) -> ProjectionOptions<'o> {
        let Self { package, ref component, harnesses, is_signed } = *self;
        let (kind, name) = (component.kind(), component.name.clone());
        ProjectionOptions {
            harnesses,
            accept_loss: package.is_some_and(|(_, spec)| spec.accept_loss),
            require_launcher: is_signed,
            directories: directories.get(&name).map_or(&[], Vec::as_slice),
            instruction_files: InstructionFiles::Any,
            has_same_named_skill: has_same_named_skill(component, names),
            has_same_named_command: kind == Kind::Skill && names.contains(&(Kind::Command, &name)),
            plugin: (component.plugin.as_ref().map(|member| &member.plugin))
                .or((kind == Kind::Plugin).then_some(&name))
                .and_then(|plugin| plugins.get(plugin))
                .map_or(PluginMode::Withheld, |members| PluginMode::Whole(members)),
        }
    }

    fn project(&self, projector: &Projector, peers: &Peers<'_>) -> Projection {
        projector.project(&self.component, &self.build_options(peers))
    }

    /// Projects the component into `harnesses`, and an instruction only into `instruction_files`.
    pub(super) fn project_into_harnesses(
        &self,
        projector: &Projector,
        peers: &Peers<'_>,
        harnesses: &[Name],
        instruction_files: InstructionFiles,
    ) -> Projection {
        let (options, harnesses) = (self.build_options(peers), Some(harnesses));
        projector.project(
            &self.component,
            &ProjectionOptions { harnesses, instruction_files, ..options },
        )
    }

    /// Returns the record of the component, without outputs and notes.
    pub(super) fn create_projected_component(
        &self,
        projector: &Projector,
        peers: &Peers<'_>,
    ) -> ProjectedComponent<'a> {
        let (package, kind, name) = self.get_key();
        let unadapted_projection = (kind == Kind::Hook)
            .then(|| projector.project_unadapted_hooks(&self.component, &self.build_options(peers)))
            .flatten();
        ProjectedComponent {
            owner: ComponentId { package: package.cloned(), kind, name: name.clone() },
            component: self.component.clone(),
            outputs: Vec::new(),
            notes: Vec::new(),
            unadapted_digests: unadapted_projection.map(|outputs| {
                outputs.iter().map(|output| digest_content(&output.content)).collect()
            }),
            layering: Layering::Shared,
        }
    }
}

impl<'a> DesiredState<'a> {
    pub(super) fn project(
        selected: &[SelectedComponent<'a, '_>],
        projector: &Projector,
        targets: &TargetSet,
    ) -> Result<Self> {
        let peers = Peers::new(selected, selected, targets);
        let project_component = |component: &SelectedComponent<'a, '_>| {
            let Projection { outputs, notes, .. } = component.project(projector, &peers);
            let projected_component = ProjectedComponent {
                notes,
                ..component.create_projected_component(projector, &peers)
            };
            let to_desired = |output: Output| {
                (
                    output.writer.clone(),
                    to_output_key(&output),
                    DesiredOutput::new(&projected_component.owner, output),
                )
            };
            let outputs: Vec<_> = outputs.into_iter().map(to_desired).collect();
            (projected_component, outputs)
        };
        let projections: Vec<_> =
            selected.par_iter().with_min_len(8).map(project_component).collect();

        let outputs =
            targets.contexts.iter().map(|context| (context.id, BTreeMap::new())).collect();
        let mut desired = Self {
            components: Vec::with_capacity(selected.len()),
            outputs,
            removed_hooks: HookCache::default(),
            locked_servers: LockedServers::default(),
            overlay: Overlay::default(),
        };
        let mut collisions = BTreeMap::new();
        let mut owners_by_name = HashMap::default();
        for (mut projected, outputs) in projections {
            let owner = &projected.owner;
            if let Some(other) =
                owners_by_name.insert((owner.kind, owner.name.clone()), owner.clone())
            {
                collisions.insert(
                    owner.clone(),
                    create_collision_error(&other, owner, "have the same name".into()),
                );
            }
            for (writer, key, output) in outputs {
                let Some(context) = targets.find_by_harness(&writer) else { continue };
                if let Some(problem) = desired.insert_output(context.id, &key, output) {
                    collisions.entry(owner.clone()).or_insert(problem);
                }
                projected.outputs.push((context.id, key));
            }
            desired.components.push(projected);
        }
        Error::check_problems(ErrorKind::Conflict, collisions.into_values().collect())?;
        Ok(desired)
    }

    /// Inserts `output` at `key`, or returns an error if different content is desired there.
    pub(super) fn insert_output(
        &mut self,
        target_id: TargetId,
        key: &OutputKey,
        output: DesiredOutput,
    ) -> Option<Diagnostic> {
        match self.outputs.entry(target_id).or_default().entry(key.clone()) {
            Entry::Vacant(entry) => {
                entry.insert(output);
                None
            }
            // Several components may rely on one entry.
            Entry::Occupied(entry) if entry.get().digest == output.digest => None,
            Entry::Occupied(entry) => {
                let reason = format!("have conflicting outputs in `{}`", key.path);
                Some(create_collision_error(&entry.get().owner, &output.owner, reason))
            }
        }
    }

    /// Adds `readers` to those of the output at `key`.
    pub(super) fn add_readers(&mut self, target_id: TargetId, key: &OutputKey, readers: &[Name]) {
        if let Some(output) =
            self.outputs.get_mut(&target_id).and_then(|outputs| outputs.get_mut(key))
        {
            let added_readers = readers.iter().filter(|reader| !output.readers.contains(reader));
            output.readers = output.readers.iter().chain(added_readers).cloned().collect();
        }
    }

    /// Returns the outputs of `component`, each with its target and key.
    pub(super) fn get_outputs<'b>(
        &'b self,
        component: &'b ProjectedComponent<'_>,
    ) -> impl Iterator<Item = (TargetId, &'b OutputKey, &'b DesiredOutput)> {
        component.outputs.iter().map(|location @ (id, key)| {
            let withheld_output =
                self.overlay.withheld.get(location).filter(|_| component.layering.is_committed());
            (*id, key, withheld_output.unwrap_or_else(|| &self.outputs[id][key]))
        })
    }
}

fn has_same_named_skill(component: &Component, names: &HashSet<(Kind, &Name)>) -> bool {
    component.kind() == Kind::Command && names.contains(&(Kind::Skill, &component.name))
}

/// The members of each plugin that is installed whole, by the plugin's name.
type PluginMembers<'a> = HashMap<&'a Name, Vec<InstalledMember<'a>>>;

/// Collects the members of each plugin whose package has the permissions that the plugin requires.
fn collect_plugin_members<'a>(
    selected: &'a [SelectedComponent<'_, '_>],
    names: &HashSet<(Kind, &Name)>,
) -> PluginMembers<'a> {
    let plugins = selected.iter().filter(|SelectedComponent { component, package, .. }| {
        component.kind() == Kind::Plugin
            && package.is_some_and(|(_, spec)| {
                component.compute_required_permissions().is_subset(&spec.allow)
            })
    });
    let mut members: PluginMembers =
        plugins.map(|item| (&item.component.name, Vec::new())).collect();
    for component in selected.iter().map(|item| &*item.component) {
        if let Some(list) =
            component.plugin.as_ref().and_then(|member| members.get_mut(&member.plugin))
        {
            let has_same_named_skill = has_same_named_skill(component, names);
            list.push(InstalledMember { component, has_same_named_skill });
        }
    }
    members
}

pub(super) fn create_collision_error(
    first: &ComponentId,
    second: &ComponentId,
    reason: String,
) -> Diagnostic {
    let problem = Diagnostic::error(format!("{first} and {second} {reason}"));
    let Some(ComponentId { package: Some(package), kind, name }) =
        [second, first].into_iter().find(|owner| owner.package.is_some())
    else {
        return problem;
    };
    // The entries of a setting do not depend on its name.
    if *kind == Kind::Setting && first.name != second.name {
        return problem.hint(format!(
            "add `exclude = [\"{kind}:{name}\"]` under `[packages.{package}]`, or pass `--exclude {kind}:{name}` to `add`"
        ));
    }
    problem.hint(format!(
        "add `rename = {{ \"{kind}:{name}\" = \"{package}-{name}\" }}` or `exclude = [\"{kind}:{name}\"]` under `[packages.{package}]`"
    ))
    .hint(format!("`add` takes `--rename {kind}:{name}=NEW` and `--exclude {kind}:{name}`"))
}
