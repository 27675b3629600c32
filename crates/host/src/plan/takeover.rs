//! Treats the outputs of another tool as if the lockfile recorded them, so that a plan may replace
//! them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Result};
use package::{Kind, Name, SKILL_FILE};
use protocol::{Digest, RelPath, delta::Slot};
use serde_json::Value;
use workspace::{ComponentId, Ledger, LockedOutput, OutputKey};

use super::{
    ImportedOutput, OnConflict,
    desired::{DesiredOutput, DesiredState, ProjectedComponent},
    server_edits::matches_definition,
};
use crate::target::{
    context::{TargetContext, TargetSet},
    documents::DocumentCache,
};

/// The files and entries that other tools have installed.
#[derive(Debug, Clone, Default)]
pub struct Takeover {
    /// The real paths of the files that the user has not edited.
    pub(crate) files: BTreeSet<PathBuf>,
    /// The names of the servers that a tool has installed into any harness.
    pub(crate) servers: BTreeSet<Name>,
    /// The definitions from which the entries of `servers` were written, where they are known.
    pub(crate) server_definitions: BTreeMap<Name, Value>,
    /// The servers that only one writer's files have, each with that writer.
    pub(crate) native_servers: BTreeMap<Name, Name>,
    /// The entries to delete, each with its writer and with the component that replaces it.
    pub(crate) replaced_entries: Vec<(Name, OutputKey, ComponentId)>,
    /// The hooks, which are deleted where the plan installs the hooks of the same package.
    pub(crate) hooks: Vec<ForeignHook>,
    /// The blocks of instructions, each with the package that replaces it.
    pub(crate) blocks: Vec<(ForeignBlock, Name)>,
}

/// An instruction that another tool has written into a shared Markdown file.
#[derive(Debug, Clone)]
pub(crate) struct ForeignBlock {
    /// The real path of the file.
    pub file: PathBuf,
    /// The name of the region.
    pub name: String,
    pub instruction: Name,
    /// `true` if the text differs from the source, so that its deletion is a conflict.
    pub is_edited: bool,
}

/// A hook that another tool has installed, as a list item or as a whole file.
#[derive(Debug, Clone)]
pub(crate) struct ForeignHook {
    pub writer: Name,
    pub key: OutputKey,
    /// The name of the package that has the hook.
    pub package: Name,
}

impl Takeover {
    /// Lists the current state of each output of `desired` that is taken over, and of each copy and
    /// entry to delete. Skips the outputs that `ledger` or `locked_outputs` records.
    pub(super) fn list_outputs(
        &self,
        desired: &DesiredState<'_>,
        targets: &TargetSet,
        ledger: &Ledger,
        locked_outputs: &[(&ComponentId, &LockedOutput)],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<ImportedOutput>> {
        let (mut imported_outputs, mut documents) = (Vec::new(), DocumentCache::default());
        let locked_keys: BTreeSet<_> =
            locked_outputs.iter().map(|(_, output)| (&output.writer, &output.key)).collect();
        for context in &targets.contexts {
            let target_ledger = ledger.get_target(&context.target);
            let is_managed = |key: &OutputKey| {
                locked_keys.contains(&(&context.target.harness, key))
                    || target_ledger
                        .is_some_and(|target_ledger| target_ledger.outputs.contains_key(key))
            };
            let outputs = desired.outputs[&context.id].iter();
            for (key, output) in outputs.filter(|(key, _)| !is_managed(key)) {
                let owner = &output.owner;
                imported_outputs.extend(match key.slot {
                    None => self.read_unedited_files(context, key, output)?,
                    Some(_) if self.has_unedited_server(owner, context, key, &mut documents)? => {
                        ImportedOutput::read(context, key, owner, &mut documents)?
                    }
                    Some(_) => None,
                });
            }
            let mut superseded_copies = self.list_superseded_copies(context, desired, targets)?;
            superseded_copies.retain(|copy| !is_managed(&copy.output.key));
            imported_outputs.append(&mut superseded_copies);
            let hooks = self.hooks.iter().filter(|hook| hook.writer == context.target.harness);
            for hook in hooks.filter(|hook| !is_managed(&hook.key)) {
                let Some(owner) = hook.find_replacement(desired) else {
                    let warning = hook.create_warning(context);
                    warnings.extend((!warnings.contains(&warning)).then_some(warning));
                    continue;
                };
                imported_outputs.extend(ImportedOutput::read(
                    context,
                    &hook.key,
                    owner,
                    &mut documents,
                )?);
            }
        }
        for (block, package) in &self.blocks {
            let (package, name) = (Some(package.clone()), block.instruction.clone());
            let owner = ComponentId { package, kind: Kind::Instruction, name };
            let Some(component) = desired.components.iter().find(|item| item.owner == owner) else {
                continue;
            };
            match block.find_replaced_key(component, desired, targets) {
                // No block has this digest, so the comparison reports an edit.
                Some((context, key)) if block.is_edited => imported_outputs.push(
                    ImportedOutput::for_entry(context, &key, &owner, Digest::of(&block.name)),
                ),
                Some((context, key)) => imported_outputs.extend(ImportedOutput::read(
                    context,
                    &key,
                    &owner,
                    &mut documents,
                )?),
                None => warnings.push(block.create_warning()),
            }
        }
        for (writer, key, owner) in &self.replaced_entries {
            let Some(context) = targets.find_by_harness(writer) else { continue };
            imported_outputs.extend(ImportedOutput::read(context, key, owner, &mut documents)?);
        }
        Ok(imported_outputs)
    }

    /// Lists the unedited copies in the directories of `context` whose component its harness gets
    /// from another path. The harness would load such a copy too, and no apply would update it.
    fn list_superseded_copies(
        &self,
        context: &TargetContext,
        desired: &DesiredState<'_>,
        targets: &TargetSet,
    ) -> Result<Vec<ImportedOutput>> {
        let paths = context.layout.get_paths(context.scope);
        let directories = [
            (Kind::Skill, &paths.skills),
            (Kind::Agent, &paths.agents),
            (Kind::Command, &paths.commands),
            (Kind::Instruction, &paths.rules),
        ];
        let mut superseded_copies = Vec::new();
        for (kind, directory) in directories {
            let Some(directory) = directory else { continue };
            let root = context.reader.resolve_without_policy(directory)?.real;
            let copies = self.group_files(&root, kind);
            let components = desired.components.iter().filter(|item| item.owner.kind == kind);
            let components: BTreeMap<_, _> =
                components.map(|item| (&item.owner.name, item)).collect();
            for (path, names) in copies {
                let stem = path.as_str().split('.').next().unwrap_or_default();
                let name = Name::new_or_slugify(stem);
                let Some(component) = name.and_then(|name| components.get(&name).copied()) else {
                    continue;
                };
                let Ok(key_path) = RelPath::new(&format!("{directory}/{path}")) else { continue };
                if !is_read_from_other_path(
                    component,
                    &root.join(&path),
                    context,
                    desired,
                    targets,
                )? {
                    continue;
                }
                let key = OutputKey { path: key_path, slot: None };
                // Another component may have that path, as a command that is installed as a skill.
                if !desired.outputs[&context.id].contains_key(&key) {
                    let (owner, names) = (&component.owner, names.iter().map(Option::as_ref));
                    superseded_copies
                        .extend(ImportedOutput::read_files(context, &key, owner, names)?);
                }
            }
        }
        Ok(superseded_copies)
    }

    /// Groups the unedited files below `root` into components of `kind`: by path, each with the
    /// names of its files if it is a directory. A skill whose main file is edited is the user's.
    fn group_files(&self, root: &Path, kind: Kind) -> BTreeMap<RelPath, Vec<Option<RelPath>>> {
        let relative_paths =
            self.files.range(root.to_owned()..).map_while(|file| file.strip_prefix(root).ok());
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for relative_path in relative_paths.filter_map(Path::to_str) {
            let (path, name) = match (kind, relative_path.split_once('/')) {
                (Kind::Skill, Some((path, name))) => (path, Some(name)),
                (Kind::Skill, None) => continue,
                _ => (relative_path, None),
            };
            if let (Ok(path), Ok(name)) = (RelPath::new(path), name.map(RelPath::new).transpose())
                && (name.is_none() || self.files.contains(&root.join(&path).join(SKILL_FILE)))
            {
                copies.entry(path).or_default().push(name);
            }
        }
        copies.values_mut().for_each(|names| names.sort());
        copies
    }

    /// Lists the real path and the name of each block that is deleted under `on_conflict`.
    pub(super) fn list_replaced_blocks(&self, on_conflict: OnConflict) -> Vec<(PathBuf, String)> {
        (self.blocks.iter())
            .filter(|(block, _)| !block.is_edited || on_conflict != OnConflict::Keep)
            .map(|(block, _)| (block.file.clone(), block.name.clone()))
            .collect()
    }

    /// Returns `true` if `owner` is a server whose entry at `key` is taken over.
    fn has_unedited_server(
        &self,
        owner: &ComponentId,
        context: &TargetContext,
        key: &OutputKey,
        documents: &mut DocumentCache,
    ) -> Result<bool> {
        if owner.kind != Kind::Mcp {
            return Ok(false);
        }
        if !self.servers.contains(&owner.name) {
            return Ok(self.native_servers.get(&owner.name) == Some(&context.target.harness));
        }
        let Some(definition) = self.server_definitions.get(&owner.name) else { return Ok(true) };
        let file = documents.read(context, &key.path)?;
        let entry = file.and_then(|file| file.document.get_value(key.slot.as_ref()?).ok()?);
        Ok(entry.is_some_and(|entry| matches_definition(&entry, definition)))
    }

    fn read_unedited_files(
        &self,
        context: &TargetContext,
        key: &OutputKey,
        output: &DesiredOutput,
    ) -> Result<Option<ImportedOutput>> {
        let mut names = Vec::new();
        for name in output.entries().map(|entry| entry.name) {
            let Ok(path) = key.get_file_path(name) else { continue };
            if self.files.contains(&context.reader.resolve(&path)?.real) {
                names.push(name);
            }
        }
        ImportedOutput::read_files(context, key, &output.owner, names)
    }
}

impl ForeignBlock {
    /// Finds the target and key of the block, if the readers of its file get `component`.
    fn find_replaced_key<'t>(
        &self,
        component: &ProjectedComponent<'_>,
        desired: &DesiredState<'_>,
        targets: &'t TargetSet,
    ) -> Option<(&'t TargetContext, OutputKey)> {
        targets.contexts.iter().find_map(|context| {
            let paths = context.layout.get_paths(context.scope);
            let path =
                paths.instructions.iter().chain(&paths.alternate_instructions).find(|path| {
                    context
                        .reader
                        .resolve_without_policy(path)
                        .is_ok_and(|file| file.real == self.file)
                })?;
            let is_replaced = desired.get_outputs(component).any(|(id, _, output)| {
                id == context.id || output.readers.contains(&context.target.harness)
            });
            let slot = Some(Slot::Region(self.name.clone()));
            is_replaced.then(|| (context, OutputKey { path: path.clone(), slot }))
        })
    }

    fn create_warning(&self) -> Diagnostic {
        let instruction = &self.instruction;
        Diagnostic::warning(format!("the other tool's copy of instruction `{instruction}` stays unmanaged"))
            .in_file(&self.file)
            .hint("delete its block if a managed harness reads this file, so that no text is loaded twice")
    }
}

impl ForeignHook {
    /// Finds the component that installs the hooks of the same package into the writer's harness.
    fn find_replacement<'a>(&self, desired: &'a DesiredState<'_>) -> Option<&'a ComponentId> {
        let is_replacement = |item: &&ProjectedComponent<'_>| {
            item.owner.kind == Kind::Hook
                && item.owner.package.as_ref() == Some(&self.package)
                && desired
                    .get_outputs(item)
                    .any(|(.., output)| output.readers.contains(&self.writer))
        };
        desired.components.iter().find(is_replacement).map(|item| &item.owner)
    }

    fn create_warning(&self, context: &TargetContext) -> Diagnostic {
        Diagnostic::warning(format!("the other tool's hooks of `{}` stay unmanaged", self.package))
            .in_file(context.reader.get_display_path(&self.key.path))
            .hint("delete them if a managed package has them too, so that no hook runs twice")
    }
}

/// Returns `true` if the harness of `context` reads an output of `component`, and no output of it
/// has the real path `copy`.
fn is_read_from_other_path(
    component: &ProjectedComponent<'_>,
    copy: &Path,
    context: &TargetContext,
    desired: &DesiredState<'_>,
    targets: &TargetSet,
) -> Result<bool> {
    let mut is_read = false;
    for (id, key, output) in desired.get_outputs(component) {
        if targets[id].reader.resolve_without_policy(&key.path)?.real == copy {
            return Ok(false);
        }
        is_read |= output.readers.contains(&context.target.harness);
    }
    Ok(is_read)
}
