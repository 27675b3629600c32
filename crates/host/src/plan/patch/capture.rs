//! Converts the edits of installed outputs to patches of their sources.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use harness::SourceEdit;
use package::{
    Body, Kind, Name,
    patch::{ComponentKey, ComponentSources, FileEdit, SourcePath, includes_edit},
};
use protocol::{RelPath, delta::Slot};
use workspace::{ComponentId, Manifest, OutputKey};

use super::{
    EditFinder,
    definitions::{convert_edit, is_definition, is_reproduced},
    edits::read_output,
    entries::{DataSource, add_server_edit, parse_json},
    hooks::{add_entry_edit, add_hook_edit},
    is_selected,
};
use crate::{
    plan::{
        ImportedOutput,
        desired::{DesiredOutput, DesiredState, ProjectedComponent},
    },
    resolve::patches::PatchSet,
    target::context::{TargetContext, TargetId, TargetSet},
};

/// The target and key of an output, and the file in it if it is a directory.
type EntryId = (TargetId, OutputKey, Option<RelPath>);

/// The edits that a plan saves in patches, and may therefore overwrite.
#[derive(Default)]
pub(in crate::plan) struct CapturedEdits {
    entries: BTreeSet<EntryId>,
    /// The edits of outputs that differ from their source, each with its path for messages.
    translated_edits: Vec<(EntryId, TranslatedEdit, PathBuf)>,
    /// The edited outputs that no record matches: unmanaged copies, and list items, which the ledger
    /// has under the digests of their unedited values.
    pub imported_outputs: Vec<ImportedOutput>,
}

/// An edit that the patched package must reproduce.
enum TranslatedEdit {
    Text(FileEdit),
    /// The edit of a server or of one hook, with its component.
    Definition(ComponentId, SourceEdit),
}

/// An edit of one output, or of the file `name` in it.
struct OutputEdit<'a> {
    context: &'a TargetContext,
    component: &'a ProjectedComponent<'a>,
    key: &'a OutputKey,
    output: &'a DesiredOutput,
    name: Option<RelPath>,
    edit: FileEdit,
}

impl CapturedEdits {
    /// Returns `true` if the edit of the file `name` of an output is in a patch.
    pub(in crate::plan) fn contains(
        &self,
        target_id: TargetId,
        key: &OutputKey,
        name: Option<&RelPath>,
    ) -> bool {
        !self.entries.is_empty() && self.entries.contains(&(target_id, key.clone(), name.cloned()))
    }

    /// Attributes `error`, from loading the packages, to the edits if they made a source invalid.
    pub(in crate::plan) fn explain_error(&self, mut error: Error) -> Error {
        if error.kind == ErrorKind::Invalid && !self.entries.is_empty() {
            error.problems.iter_mut().for_each(|problem| problem.hints.clear());
            error.problems.push(create_edit_error("the patched source would have the error above"));
        }
        error
    }

    /// Fails unless `patched_state`, which has the new patches, reproduces every translated edit.
    pub(in crate::plan) fn verify(
        &self,
        patched_state: &DesiredState<'_>,
        targets: &TargetSet,
    ) -> Result<()> {
        let is_kept = |(target_id, key, name): &EntryId, edit: &TranslatedEdit| match edit {
            TranslatedEdit::Text(edit) => {
                let output = patched_state.outputs[target_id].get(key);
                let result = output.and_then(|output| read_output(output, name.as_ref()));
                let versions = edit.installed.as_ref().zip(edit.edited.as_ref()).zip(result);
                versions.is_some_and(|((installed, edited), result)| {
                    includes_edit(installed, edited, &result)
                })
            }
            TranslatedEdit::Definition(owner, edit) => {
                is_reproduced(patched_state, (&targets[*target_id], key), owner, edit)
            }
        };
        let lost_edits = self.translated_edits.iter().filter(|(id, edit, _)| !is_kept(id, edit));
        let cause = "it has no equivalent in the source, or conflicts with another change";
        let problems = lost_edits.map(|(_, edit, path)| match edit {
            TranslatedEdit::Text(_) => create_edit_error(cause).in_file(path),
            TranslatedEdit::Definition(owner, _) => {
                create_definition_error(cause, owner).in_file(path)
            }
        });
        Error::check_problems(ErrorKind::Conflict, problems.collect())
    }

    /// Applies `output_edit` to `sources`, at `source` unless the output is a server or a hook. Returns the
    /// components whose patches change.
    fn add_edit(
        &mut self,
        output_edit: OutputEdit<'_>,
        (sources, source): (&mut ComponentSources, Option<SourcePath>),
        desired: &DesiredState<'_>,
    ) -> Result<Vec<ComponentKey>, Diagnostic> {
        let OutputEdit { context, component, key, output, name, edit } = output_edit;
        let (owner, body) = (&component.owner, &component.component.body);
        let mut path = context.reader.get_display_path(&key.path);
        path.extend(&name);
        let id = (context.id, key.clone(), name);
        self.entries.insert(id.clone());
        if !is_definition(output) {
            let source =
                source.ok_or_else(|| format!("{owner} has no source file for this output"));
            let result = source.and_then(|source| add_text_edit(sources, source, key, &edit));
            let result = result.or_else(|cause| {
                let hooks = find_manifest_hooks(desired, owner, id.2.as_ref());
                let result = hooks.and_then(|hooks| add_entry_edit(sources, &hooks, &edit));
                Ok((false, result.unwrap_or(Err(cause))?))
            });
            let (is_verbatim, source) =
                result.map_err(|cause: String| create_edit_error(&cause).in_file(&path))?;
            self.translated_edits.extend((!is_verbatim).then_some((
                id,
                TranslatedEdit::Text(edit),
                path,
            )));
            return Ok(vec![source.component]);
        }

        let to_error = |cause: String| create_definition_error(&cause, owner).in_file(&path);
        let (component_key, mut changed_components) =
            ((owner.kind, owner.name.clone()), Vec::new());
        for edit in convert_edit(context, body, key, &edit).map_err(to_error)? {
            let result = match body {
                Body::Hook(hooks) => add_hook_edit(sources, (&component_key, hooks), &edit),
                _ => add_server_edit(sources, &component_key, [&edit.installed, &edit.edited]),
            };
            changed_components.push(result.map_err(to_error)?.component);
            let edit = TranslatedEdit::Definition(owner.clone(), edit);
            self.translated_edits.push((id.clone(), edit, path.clone()));
        }
        if let Some(Slot::Item { list, .. }) = &key.slot
            && let Some(item) = edit.edited.as_ref().and_then(parse_json)
        {
            let value = entry::digest_value(&item);
            let slot = Some(Slot::Item { list: list.clone(), value });
            let key = OutputKey { path: key.path.clone(), slot };
            self.imported_outputs.push(ImportedOutput::for_entry(context, &key, owner, value));
        }
        Ok(changed_components)
    }
}

/// Adds the edits of the components that `selectors` match to `patches`.
///
/// `open_sources` returns the sources of a package, with its current patches.
pub(in crate::plan) fn capture_edits(
    selectors: &[String],
    (manifest, desired, targets): (&Manifest, &DesiredState<'_>, &TargetSet),
    finder: &mut EditFinder<'_>,
    open_sources: impl Fn(&Name) -> Result<Option<ComponentSources>>,
    patches: &mut PatchSet,
) -> Result<CapturedEdits> {
    let mut captured_edits = CapturedEdits::default();
    let mut unused_selectors: BTreeSet<_> = selectors.iter().collect();
    let mut problems = Vec::new();
    for package in select_packages(selectors, desired)? {
        let Some(mut sources) = open_sources(package)? else { continue };
        let mut changed_components = BTreeSet::new();
        let find_selectors = |key: &ComponentKey| {
            Vec::from_iter(selectors.iter().filter(|text| is_selected(text, package, key)))
        };
        for component in &desired.components {
            let owner = (component.owner.kind, component.owner.name.clone());
            // A plugin or root has copies of the files of other components.
            let may_match =
                matches!(owner.0, Kind::Plugin | Kind::Root) || !find_selectors(&owner).is_empty();
            if component.owner.package.as_ref() != Some(package) || !may_match {
                continue;
            }
            // The name of a package alone does not turn the user's own component into a patch.
            let is_named = [owner.1.to_string(), format!("{}:{}", owner.0, owner.1)]
                .iter()
                .any(|name| selectors.contains(name));
            let mut edits = Vec::new();
            let outputs = desired.get_outputs(component);
            for (target_id, key, output) in
                outputs.filter(|(_, _, output)| output.owner == component.owner)
            {
                let context = &targets[target_id];
                let mut output_edits = match is_named {
                    true => finder.find_unmanaged_edits(context, key, output)?,
                    false => BTreeMap::new(),
                };
                if output_edits.is_empty() {
                    output_edits = finder.find_edits((context, desired), key, output)?;
                } else {
                    let names = output.entries().map(|entry| entry.name);
                    let names: BTreeSet<_> =
                        names.chain(output_edits.keys().map(Option::as_ref)).collect();
                    let copy = ImportedOutput::read_files(context, key, &output.owner, names)?;
                    captured_edits.imported_outputs.extend(copy);
                    rebase_on_source(&mut output_edits, &sources, &owner)?;
                }
                let to_edit =
                    |(name, edit)| OutputEdit { context, component, key, output, name, edit };
                edits.extend(output_edits.into_iter().map(to_edit));
            }
            for edit in edits {
                let spec = &manifest.packages[package];
                let source = find_source(&sources, &owner, edit.name.as_ref(), &spec.rename);
                let mut matched_selectors = find_selectors(&owner);
                matched_selectors
                    .extend(source.iter().flat_map(|path| find_selectors(&path.component)));
                if matched_selectors.is_empty() {
                    continue;
                }
                unused_selectors.retain(|selector| !matched_selectors.contains(selector));
                match captured_edits.add_edit(edit, (&mut sources, source), desired) {
                    Ok(components) => changed_components.extend(components),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        for key in changed_components {
            patches.set(package, &key, sources.render_patch(&key)?.as_deref());
        }
    }
    Error::check_problems(ErrorKind::Conflict, problems)?;
    // Saving is idempotent, so a script can repeat the command.
    unused_selectors
        .retain(|text| !patches.iter().any(|(package, key, _)| is_selected(text, package, key)));
    match unused_selectors.first() {
        Some(selector) if captured_edits.entries.is_empty() => {
            Err(create_no_edit_error(selector, desired))
        }
        _ => Ok(captured_edits),
    }
}

/// Makes the `edits` of an unmanaged skill relative to its source, in each file that lacks the
/// repairs of the output. Other tools install a skill's files unchanged.
fn rebase_on_source(
    edits: &mut BTreeMap<Option<RelPath>, FileEdit>,
    sources: &ComponentSources,
    owner: &ComponentKey,
) -> Result<()> {
    for (name, edit) in edits.iter_mut().filter(|_| owner.0 == Kind::Skill) {
        if let Some(path) = sources.find_source(owner, name.as_ref())
            && let Some(source) = sources.read_file(&path)?
            && let Some((output, copy)) = edit.installed.as_ref().zip(edit.edited.as_ref())
            && !includes_edit(&source, output, copy)
        {
            edit.installed = Some(source);
        }
    }
    Ok(())
}

/// Applies the `edit` of the file, region or setting at `key` to `source`. Returns `true` if `edit`
/// needed no translation.
fn add_text_edit(
    sources: &mut ComponentSources,
    source: SourcePath,
    key: &OutputKey,
    edit: &FileEdit,
) -> Result<(bool, SourcePath), String> {
    let Some(Slot::Key(keys)) = &key.slot else {
        return Ok((sources.add_edit(&source, edit)?, source));
    };
    let [installed, edited] = [&edit.installed, &edit.edited]
        .map(|file| file.as_ref().and_then(parse_json).unwrap_or_default());
    Ok((
        false,
        DataSource::read(sources, source)?.edit_value(sources, keys, [&installed, &edited])?,
    ))
}

/// Returns the hooks of the plugin `owner`, if the file `name` is that plugin's manifest.
fn find_manifest_hooks(
    desired: &DesiredState<'_>,
    owner: &ComponentId,
    name: Option<&RelPath>,
) -> Option<ComponentKey> {
    if owner.kind != Kind::Plugin || name?.file_name() != "plugin.json" {
        return None;
    }
    let hooks = desired.components.iter().find(|item| {
        item.owner.kind == Kind::Hook
            && item.component.plugin.as_ref().is_some_and(|member| member.plugin == owner.name)
    })?;
    Some((Kind::Hook, hooks.owner.name.clone()))
}

/// Returns the packages in which `selectors` match a component. Each selector must match.
fn select_packages<'a>(
    selectors: &[String],
    desired: &'a DesiredState<'_>,
) -> Result<BTreeSet<&'a Name>> {
    let mut packages = BTreeSet::new();
    for selector in selectors {
        let mut matched_owners = iter_selected_components(selector, desired).peekable();
        if matched_owners.peek().is_none() {
            let names = desired.components.iter().map(|component| &component.owner.name);
            let is_own_server = |item: &ProjectedComponent<'_>| {
                item.owner.package.is_none()
                    && item.owner.name.as_str() == selector.trim_start_matches("mcp:")
            };
            if desired.components.iter().any(is_own_server) {
                let message = format!("`{selector}` is a server of the manifest, not of a package");
                return Err(Error::new(ErrorKind::NotFound, message)
                    .hint("change its table under `[mcp]`, and run `providerctl apply --on-conflict overwrite`"));
            }
            let message = format!("no installed package has a component named `{selector}`");
            return Err(Error::new(ErrorKind::NotFound, message).with_suggestion(selector, names));
        }
        packages.extend(matched_owners.filter_map(|owner| owner.package.as_ref()));
    }
    Ok(packages)
}

fn iter_selected_components<'a>(
    selector: &str,
    desired: &'a DesiredState<'_>,
) -> impl Iterator<Item = &'a ComponentId> {
    desired.components.iter().map(|component| &component.owner).filter(move |owner| {
        let key = (owner.kind, owner.name.clone());
        owner.package.as_ref().is_some_and(|package| is_selected(selector, package, &key))
    })
}

/// Finds the source of the file `name` of an output of `owner`. In a plugin, the path of a member
/// that `renames` has renamed is `skills/NAME/FILE` or `KINDs/NAME.md`.
fn find_source(
    sources: &ComponentSources,
    owner: &ComponentKey,
    name: Option<&RelPath>,
    renames: &BTreeMap<String, Name>,
) -> Option<SourcePath> {
    let find_renamed = || {
        let (directory, rest) = name?.as_str().split_once('/')?;
        let kind = directory.strip_suffix('s')?.parse().ok()?;
        let (member, file) = match kind {
            Kind::Skill => rest.split_once('/').map(|(name, file)| (name, file.parse().ok()))?,
            _ => (rest.strip_suffix(".md")?, None),
        };
        let member = renames.values().find(|name| name.as_str() == member)?;
        sources.find_source(&(kind, member.clone()), file.as_ref())
    };
    (owner.0 == Kind::Plugin)
        .then(find_renamed)
        .flatten()
        .or_else(|| sources.find_source(owner, name))
}

fn create_edit_error(cause: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot save the edit: {cause}")).hint(
        "nothing was changed; revert this file's edit, or make it in the copy that is in the package's own format",
    )
}

fn create_definition_error(
    cause: &str,
    ComponentId { kind, name, .. }: &ComponentId,
) -> Diagnostic {
    Diagnostic::error(format!("cannot save the edit of {kind} `{name}`: {cause}")).hint(format!(
        "nothing was changed; revert that part of the edit, or run `providerctl disable {kind}:{name} --on-conflict overwrite` and define your own"
    ))
}

fn create_no_edit_error(selector: &str, desired: &DesiredState<'_>) -> Error {
    let error = Error::new(ErrorKind::NotFound, format!("`{selector}` has no edited file to save"));
    match iter_selected_components(selector, desired).all(|owner| owner.kind == Kind::Hook) {
        true => error.hint("a deleted hook is not an edit, and a new command is one only if the other fields are unchanged and no other hook has them; `disable` removes a package's hooks"),
        false => error.hint("edit its installed files first; `providerctl list -v` shows their paths"),
    }
}
