//! Finds a user's edits by comparing installed outputs with the content that was written.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use diagnostics::{Diagnostic, IoContext, Result};
use harness::OutputContent;
use package::{
    GitIndexes, Kind, Name, SKILL_FILE,
    patch::{FileContent, FileEdit, PatchFile},
};
use protocol::{
    Digest, RelPath,
    delta::{FileState, Slot},
};
use providerctl_fs::{FileType, durable};
use workspace::{AppliedOutput, Ledger, OutputKey};

use super::{
    baseline::is_replaced_by_git,
    definitions::is_definition,
    entries::{format_entry, parse_json},
    items::find_edited_item,
};
use crate::{
    plan::{
        ContentStore,
        desired::{DesiredOutput, DesiredState},
    },
    target::{context::TargetContext, documents::DocumentCache, reader::SharedDocument},
};

/// Directories that a skill's scripts create when they run.
const GENERATED_DIRECTORIES: [&str; 3] = ["__pycache__", "node_modules", "venv"];

/// Suffixes of the temporary files of editors, merge tools and scripts.
const GENERATED_SUFFIXES: [&str; 6] = ["~", ".orig", ".rej", ".bak", ".pyc", ".log"];

/// The records of the installed outputs.
pub(in crate::plan) struct EditFinder<'a> {
    pub ledger: &'a Ledger,
    /// The digests in the lockfile, by writer and key.
    pub locked_digests: BTreeMap<(&'a Name, &'a OutputKey), Digest>,
    pub contents: ContentStore,
    pub documents: DocumentCache,
    pub git_indexes: GitIndexes,
}

/// The edits of one output, by file of a directory, or else under `None`.
type OutputEdits = BTreeMap<Option<RelPath>, FileEdit>;

impl<'a> EditFinder<'a> {
    /// Returns the ledger's record of the output at `key`, and its digest in the lockfile.
    fn find_records(
        &self,
        context: &TargetContext,
        key: &OutputKey,
    ) -> (Option<&'a AppliedOutput>, Option<Digest>) {
        let target_ledger = self.ledger.get_target(&context.target);
        let locked_digest = self.locked_digests.get(&(&context.target.harness, key)).copied();
        (target_ledger.and_then(|target_ledger| target_ledger.outputs.get(key)), locked_digest)
    }

    /// Returns the differences from `desired` of a file or directory at `key` that providerctl did
    /// not write, such as another tool's edited copy. Missing files are ignored.
    pub(super) fn find_unmanaged_edits(
        &self,
        context: &TargetContext,
        key: &OutputKey,
        desired: &DesiredOutput,
    ) -> Result<OutputEdits> {
        let is_unmanaged = matches!(self.find_records(context, key), (None, None));
        if !is_unmanaged || key.slot.is_some() || context.reader.stat(&key.path, None).is_none() {
            return Ok(OutputEdits::new());
        }
        let mut edits = self.find_file_edits(context, key, desired, None)?;
        edits.retain(|_, edit| edit.edited.is_some());
        Ok(edits)
    }

    /// Returns the edits of the output at `key`, which is an output of `state`.
    pub(super) fn find_edits(
        &mut self,
        (context, state): (&TargetContext, &DesiredState<'_>),
        key: &OutputKey,
        desired: &DesiredOutput,
    ) -> Result<OutputEdits> {
        let (mut applied_output, locked_digest) = self.find_records(context, key);
        if context.reader.stat(&key.path, None).is_none() {
            return Ok(OutputEdits::new());
        }
        if applied_output.is_none() && locked_digest.is_none() {
            return self
                .check_replaced_items((context, state), key, desired)
                .map(|()| OutputEdits::new());
        }
        if let Some(applied) = applied_output.filter(|_| locked_digest == Some(desired.digest))
            && is_replaced_by_git(context, key, applied, desired, &mut self.git_indexes)?
        {
            applied_output = None;
        }
        let edits = match &key.slot {
            None => self.find_file_edits(context, key, desired, applied_output)?,
            Some(slot) => match (self.documents.read(context, &key.path)?, slot) {
                (None, _) => OutputEdits::new(),
                (Some(file), Slot::Item { .. }) => {
                    find_item_edit(context, state, file, key, desired)?
                }
                (Some(file), _) => find_entry_edit(file, slot, desired, applied_output)?,
            },
        };
        if !edits.is_empty() && applied_output.is_none() && locked_digest != Some(desired.digest) {
            return Err(
                create_no_baseline_error(&context.reader.get_display_path(&key.path)).into()
            );
        }
        Ok(edits)
    }

    /// Fails if the new list item at `key` replaces an item of its component that has been edited.
    fn check_replaced_items(
        &mut self,
        (context, state): (&TargetContext, &DesiredState<'_>),
        key: &OutputKey,
        desired: &DesiredOutput,
    ) -> Result<()> {
        let Some(Slot::Item { list, .. }) = key.slot.as_ref().filter(|_| is_definition(desired))
        else {
            return Ok(());
        };
        let Some(file) = self.documents.read(context, &key.path)? else { return Ok(()) };
        let target_ledger = self.ledger.get_target(&context.target);
        for (old_key, output) in target_ledger.into_iter().flat_map(|ledger| &ledger.outputs) {
            if let Some(slot @ Slot::Item { list: old_list, .. }) = &old_key.slot
                && (&old_key.path, old_list, &output.owner) == (&key.path, list, &desired.owner)
                && !state.outputs[&context.id].contains_key(old_key)
                && file.compute_digest(slot)?.is_none()
                && !find_item_edit(context, state, file, key, desired)?.is_empty()
            {
                return Err(create_no_baseline_error(&file.resolved.real).into());
            }
        }
        Ok(())
    }

    fn find_file_edits(
        &self,
        context: &TargetContext,
        key: &OutputKey,
        desired: &DesiredOutput,
        applied: Option<&AppliedOutput>,
    ) -> Result<OutputEdits> {
        let desired_states: BTreeMap<_, _> =
            desired.entries().map(|entry| (entry.name.cloned(), entry.state)).collect();
        let installed_states = applied.map_or_else(
            || desired_states.clone(),
            |output| output.entries.iter().map(|entry| (entry.name.clone(), entry.state)).collect(),
        );
        let mut names: BTreeSet<_> = installed_states.keys().cloned().collect();
        if matches!(desired.content, OutputContent::Directory(_)) {
            names.extend(
                list_files(&context.reader.resolve(&key.path)?.real)?.into_iter().map(Some),
            );
        }
        let mut edits = OutputEdits::new();
        for name in names {
            let Ok(path) = key.get_file_path(name.as_ref()) else { continue };
            let resolved_path = context.reader.resolve(&path)?;
            let (actual, installed) =
                (resolved_path.read_state()?, installed_states.get(&name).copied());
            // A component without its main file is incomplete, and the plan restores it.
            let is_main_file = desired.owner.kind != Kind::Plugin
                && name.as_ref().is_some_and(|name| name.as_str() == SKILL_FILE);
            if [installed, desired_states.get(&name).copied()].contains(&actual)
                || (actual.is_none() && is_main_file)
            {
                continue;
            }
            if resolved_path.stat.is_some_and(|stat| stat.len > PatchFile::MAX_LEN) {
                let message = format!("a patch is limited to {} MiB", PatchFile::MAX_LEN >> 20);
                return Err(Diagnostic::error(message).in_file(&resolved_path.real).into());
            }
            let read_actual = |FileState { executable, .. }| -> Result<_> {
                let bytes = durable::read_file(&resolved_path.real)?.unwrap_or_default();
                Ok(FileContent { bytes, executable })
            };
            let read_installed = |FileState { digest, executable }| -> Result<_> {
                let bytes = self.read_content(desired, digest);
                let bytes = bytes.ok_or_else(|| create_no_baseline_error(&resolved_path.real))?;
                Ok(FileContent { bytes, executable })
            };
            let (edited, installed) =
                (actual.map(read_actual).transpose()?, installed.map(read_installed).transpose()?);
            if !edited.as_ref().zip(installed.as_ref()).is_some_and(|(a, b)| a.is_equivalent(b)) {
                edits.insert(name, FileEdit { installed, edited });
            }
        }
        Ok(edits)
    }

    /// Reads the content with `digest` from `desired`, or from the store if the source has changed.
    fn read_content(&self, desired: &DesiredOutput, digest: Digest) -> Option<Vec<u8>> {
        match desired.entries().find(|entry| entry.state.digest == digest) {
            Some(entry) => entry.blob?.read().ok(),
            None => self.contents.get(&digest).ok()?.read().ok(),
        }
    }
}

fn find_item_edit(
    context: &TargetContext,
    state: &DesiredState<'_>,
    file: &SharedDocument,
    key: &OutputKey,
    desired: &DesiredOutput,
) -> Result<OutputEdits> {
    let Some(slot) = key.slot.as_ref().filter(|_| is_definition(desired)) else {
        return Ok(OutputEdits::new());
    };
    if file.compute_digest(slot)?.is_some() {
        return Ok(OutputEdits::new());
    }
    let installed_items = (state.outputs[&context.id].iter())
        .filter(|(other_key, _)| other_key.path == key.path)
        .filter_map(|(key, output)| {
            Some((key.slot.as_ref()?, parse_json(&read_output(output, None)?)?))
        });
    let edited = find_edited_item(context, file, slot, &installed_items.collect())?;
    let to_edit =
        |item| FileEdit { installed: read_output(desired, None), edited: Some(format_entry(item)) };
    Ok(edited.map(|item| (None, to_edit(item))).into_iter().collect())
}

fn find_entry_edit(
    file: &SharedDocument,
    slot: &Slot,
    desired: &DesiredOutput,
    applied: Option<&AppliedOutput>,
) -> Result<OutputEdits> {
    let applied_digest = applied.and_then(|output| Some(output.entries.first()?.state.digest));
    let actual_digest = file.compute_digest(slot)?;
    if [None, applied_digest, Some(desired.digest)].contains(&actual_digest) {
        return Ok(OutputEdits::new());
    }
    if applied_digest.is_some_and(|digest| digest != desired.digest) {
        return Err(create_no_baseline_error(&file.resolved.real).into());
    }
    let value = file.document.get_value(slot).ok().flatten();
    let edited = match slot {
        Slot::Region(_) => value.as_ref().and_then(|value| value.as_str()).map(to_region_content),
        _ => value.map(format_entry),
    };
    Ok([(None, FileEdit { installed: read_output(desired, None), edited })].into())
}

/// Reads the file `name` of `output`, or else the whole output.
pub(super) fn read_output(output: &DesiredOutput, name: Option<&RelPath>) -> Option<FileContent> {
    if let OutputContent::Entry { slot, value, .. } = &output.content {
        return match slot {
            Slot::Region(_) => Some(to_region_content(value)),
            _ => serde_json::from_str(value).ok().map(format_entry),
        };
    }
    let blob = output.entries().find(|entry| entry.name == name)?.blob?;
    Some(FileContent { bytes: blob.read().ok()?, executable: blob.state.executable })
}

fn to_region_content(text: &str) -> FileContent {
    FileContent { bytes: format!("{}\n", text.trim_end()).into_bytes(), executable: false }
}

/// Lists the regular files under `directory`, except hidden and generated files.
fn list_files(directory: &Path) -> Result<Vec<RelPath>> {
    let (mut files, mut pending_dirs) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(parent) = pending_dirs.pop() {
        for path in durable::list_dir(&parent)? {
            let relative_path = path.strip_prefix(directory).ok().and_then(Path::to_str);
            let Some(Ok(relative_path)) = relative_path.map(RelPath::new) else { continue };
            let name = relative_path.file_name();
            if name.starts_with(['.', '#'])
                || GENERATED_DIRECTORIES.contains(&name)
                || GENERATED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            {
                continue;
            }
            match package::Stat::read_nofollow(&path).path_context("inspect", &path)?.file_type() {
                FileType::Directory => pending_dirs.push(path),
                FileType::RegularFile => files.push(relative_path),
                FileType::Symlink | FileType::Special | FileType::Unknown => {}
            }
        }
    }
    Ok(files)
}

fn create_no_baseline_error(path: &Path) -> Diagnostic {
    Diagnostic::error("cannot save the edit: the source has changed since the output was installed")
        .in_file(path)
        .hint("copy your version, run `providerctl apply --on-conflict overwrite`, and repeat the edit")
}
