//! Computes the changes that each operation makes to a target.

use diagnostics::IoContext;
use entry::Document;
use protocol::{
    BundleFile, Classification, Digest, EndState, Operation, Plan, Reason, RegionPlan, RelPath,
    TargetScope,
    bundle::{Bundle, Contribution, FILES, Member},
    classify,
    delta::DesiredValue,
};

use super::{
    OperationContext,
    backup::BackupSlot,
    builder::{ContentSource, DeltaBuilder, FileContent},
    record::{Key, OwnedFile, OwnedKey},
    region::{self, compute_owned_state},
};
use crate::error::{Result, create_edit_error, create_stale_error, create_unsupported_error};

/// Computes the changes of `plan` for the target's current state, and sets its derived fields.
pub(crate) fn build_delta<'a>(
    context: &'a OperationContext<'a>,
    plan: &mut Plan,
    bundle: Option<&BundleFile>,
    section: Option<&str>,
) -> Result<DeltaBuilder<'a>> {
    let mut builder = DeltaBuilder::new(context, context.read_owned_state()?);
    let bundle = bundle.map(|bundle_file| open_scoped_bundle(context, bundle_file)).transpose()?;
    match (plan.operation, bundle) {
        (Operation::Install | Operation::Replace, Some(bundle)) => {
            builder.next.bundle.clone_from(&plan.bundle);
            builder.install(bundle)?;
        }
        (Operation::Remove, bundle) => plan.end_state = builder.remove(bundle)?,
        (Operation::Backup, None) => builder.next = builder.previous.clone(),
        (Operation::Restore, None) => {
            plan.restore_target_digest =
                Some(builder.restore(BackupSlot::find(context, plan.backup_ref.as_deref())?)?);
        }
        (Operation::PatchInstructionRegion, None) if section.is_some() => {
            plan.region = Some(builder.set_region(section)?);
        }
        (Operation::DetachInstructionRegion, None) => plan.region = Some(builder.set_region(None)?),
        (operation, _) => {
            return Err(create_unsupported_error(format_args!(
                "`{operation}` with these arguments"
            )));
        }
    }
    if let Some(path) = builder.files.keys().find(|path| builder.shared.contains_key(*path)) {
        return Err(create_stale_error(
            path.as_ref(),
            "cannot change between a whole file and a key; remove it first",
        ));
    }
    if let (Some(_), Some(path)) = (plan.recovery_mode, builder.overwritten.first()) {
        return Err(create_stale_error(
            path.as_ref(),
            "has content that this provider did not write, and forward mode makes no backup",
        ));
    }
    plan.effects = builder.describe_effects(plan.recovery_mode.is_none());
    Ok(builder)
}

fn open_scoped_bundle(context: &OperationContext<'_>, bundle_file: &BundleFile) -> Result<Bundle> {
    let bundle = context.provider.open_bundle(bundle_file)?;
    if bundle.scope != context.profile.target_scope {
        let [actual, expected] =
            [bundle.scope, context.profile.target_scope].map(TargetScope::format_name);
        let detail = format!("the bundle is for the scope `{actual}`, not `{expected}`");
        return Err(Reason::ProjectionProfileMismatch.with_detail(detail));
    }
    Ok(bundle)
}

impl DeltaBuilder<'_> {
    fn install(&mut self, bundle: Bundle) -> Result<()> {
        for member in &bundle.members {
            match &member.contribution {
                Some(contribution) => self.install_contribution(&bundle, member, contribution)?,
                None => self.install_file(&bundle, member)?,
            }
        }
        self.next.setup = bundle.setup;
        self.source = Some(bundle.file);
        self.remove_obsolete_entries()
    }

    /// Removes the files and keys that are in `previous` but not in `next`.
    fn remove_obsolete_entries(&mut self) -> Result<()> {
        let previous = self.previous.clone();
        for path in previous.files.keys() {
            if !self.next.files.contains_key(path) && !self.files.contains_key(path) {
                self.delete_file(path)?;
            }
        }
        for (path, owned) in &previous.keys {
            let key = &owned.before.key;
            let is_kept = self.next.keys.get(path).is_some_and(|next| next.before.key == *key);
            if !is_kept
                && !self
                    .keys
                    .iter()
                    .any(|(key_path, current)| key_path == path && current.key == *key)
            {
                self.revert_key(path);
            }
        }
        Ok(())
    }

    fn install_file(&mut self, bundle: &Bundle, member: &Member) -> Result<()> {
        let Member { path, state, extent, .. } = member;
        let observed_state = self.context.read_file_state(path)?;
        let mut content =
            FileContent { source: ContentSource::Extent(*extent), state: *state, mode: None };
        let mut owned_state = *state;
        if self.context.instruction_file() == Some(path) {
            let mut text = extent.read(&bundle.file).path_context("read", path)?;
            if let Some(region) = self.read_region(path)? {
                text = region::set_body(&text, region::parse_body(&region))
                    .map_err(|error| create_edit_error(path.as_ref(), &error))?;
            }
            owned_state = compute_owned_state(&text, state.executable).unwrap_or(owned_state);
            content = FileContent::from_bytes(text, state.executable);
        }
        let is_up_to_date = observed_state.owned == Some(owned_state);
        let adopted =
            is_up_to_date && self.previous.files.get(path).is_none_or(|owned| owned.adopted);
        self.next.files.insert(path.clone(), OwnedFile { state: owned_state, adopted });
        if !is_up_to_date {
            self.write_file(path, observed_state, content);
        }
        Ok(())
    }

    fn install_contribution(
        &mut self,
        bundle: &Bundle,
        member: &Member,
        contribution: &Contribution,
    ) -> Result<()> {
        let path = &member.path;
        if self.context.read(path)?.map(Digest::of) != contribution.host_digest {
            return Err(create_stale_error(path.as_ref(), "does not match `host_digest`"));
        }
        let key = Key { parser: contribution.parser_id, name: contribution.ownership_key.clone() };
        let bytes = member.extent.read(&bundle.file).path_context("read", path)?;
        let (value, digest) = extract_table(&key, &bytes).ok_or_else(|| {
            let detail = format!("the member `{path}` has no table at the key {:?}", key.name);
            Reason::UnsupportedNativeSurface.with_detail(detail)
        })?;
        let current = self.context.snapshot_key(path, &key)?;
        // A value that the provider does not own belongs to the user, and is restored on removal.
        let owned_key = self
            .previous
            .keys
            .get(path)
            .filter(|owned| owned.before.key == key && current.digest == Some(owned.digest));
        let before = owned_key.map_or(&current, |owned| &owned.before).clone();
        self.next.keys.insert(path.clone(), OwnedKey { digest, before });
        self.set_key(path, current, DesiredValue::Value(value), true);
        Ok(())
    }

    /// Removes all owned files and keys, but keeps the files of `bundle` as unowned files.
    fn remove(&mut self, bundle: Option<Bundle>) -> Result<Vec<EndState>> {
        let Some(Bundle { file, members, .. }) = bundle else {
            return self.remove_obsolete_entries().map(|()| Vec::new());
        };
        self.source = Some(file);
        let mut kept_files = Vec::new();
        for Member { path, state, extent, .. } in members {
            let content = FileContent { source: ContentSource::Extent(extent), state, mode: None };
            self.write_file(&path, self.context.read_file_state(&path)?, content);
            self.previous.files.remove(&path);
            self.previous.keys.remove(&path);
            let member = format!("{FILES}{path}");
            kept_files.push(EndState::FinalBytes {
                path,
                member,
                sha256: state.digest,
                byte_length: extent.len,
            });
        }
        self.remove_obsolete_entries()?;
        let removed_files = self.files.iter().filter(|(_, (_, content))| content.is_none());
        Ok(removed_files
            .map(|(path, _)| EndState::Removed { path: path.clone() })
            .chain(kept_files)
            .collect())
    }

    /// Restores the backup `slot`, and returns the resulting target digest.
    fn restore(&mut self, slot: BackupSlot) -> Result<Digest> {
        self.source = self.context.state.open(&slot.format_pack_name())?;
        self.next = slot.owned_state;
        self.next.files.retain(|path, _| slot.files.contains_key(path));
        for (path, saved) in &slot.files {
            let content = FileContent {
                source: ContentSource::Extent(saved.extent),
                state: saved.state,
                mode: saved.mode,
            };
            self.write_file(path, self.context.read_file_state(path)?, content);
            if !self.next.files.contains_key(path) {
                // The user owned this file at backup time, so it becomes unowned again.
                self.previous.files.remove(path);
            }
        }
        for (path, saved) in slot.keys {
            let current = self.context.snapshot_key(&path, &saved.key)?;
            let owned_digest = self.previous.keys.get(&path).map(|owned| owned.digest);
            if classify(owned_digest, saved.digest, current.digest) == Classification::Diverged {
                self.overwritten.push(path.clone());
            }
            self.set_key(&path, current, saved.desired, saved.had_file);
        }
        self.remove_obsolete_entries()?;
        Ok(slot.target_digest)
    }

    /// Sets the instruction region to the region in `section`, or removes it for `None`.
    fn set_region(&mut self, section: Option<&str>) -> Result<RegionPlan> {
        let path = self.context.instruction_file();
        let path =
            path.ok_or_else(|| create_unsupported_error("an instruction region in this scope"))?;
        let (observed, old_text) = (self.context.read_file_state(path)?, self.context.read(path)?);
        let text = patch_region(path, old_text.as_deref(), section)?;
        let executable = observed.full.is_some_and(|state| state.executable);
        self.next = self.previous.clone();
        if let Some(state) =
            compute_owned_state(&text, executable).filter(|_| self.is_unmodified(path, observed))
        {
            self.next.files.entry(path.clone()).and_modify(|owned| owned.state = state);
        }
        if text != old_text.as_deref().unwrap_or_default() {
            let content = (!text.is_empty()).then(|| FileContent::from_bytes(text, executable));
            self.files.insert(path.clone(), (observed.full, content));
        }
        Ok(RegionPlan {
            instruction_path: path.clone(),
            instruction_text: section.map(str::to_owned),
            instruction_observed_present: old_text.is_some(),
            instruction_observed_digest: Some(Digest::of(old_text.unwrap_or_default())),
        })
    }

    fn describe_effects(&self, creates_backup: bool) -> Vec<String> {
        let write_count = self.files.values().filter(|(_, content)| content.is_some()).count();
        let (deletion_count, key_count) = (self.files.len() - write_count, self.keys.len());
        let backup_effect = creates_backup.then(|| "save the target in a new slot".to_owned());
        let summary = format!(
            "files written: {write_count}, deleted: {deletion_count}; keys edited: {key_count}"
        );
        let overwrite_effects =
            self.overwritten.iter().map(|path| format!("overwrite `{path}`, and hold the slot"));
        backup_effect.into_iter().chain([summary]).chain(overwrite_effects).collect()
    }
}

/// Returns the table at `key` of the document `bytes` as JSON, with its digest.
fn extract_table(key: &Key, bytes: &[u8]) -> Option<(String, Digest)> {
    let document = Document::parse(key.parser.into(), Some(bytes)).ok()?;
    let value =
        document.get_value(&key.slot()).ok()?.filter(|value| value.is_object())?.to_string();
    let digest = entry::compute_digest(key.parser.into(), &value).ok()?;
    Some((value, digest))
}

/// Returns the instruction file `old_text` with its region replaced by the region in `section`.
fn patch_region(path: &RelPath, old_text: Option<&[u8]>, section: Option<&str>) -> Result<Vec<u8>> {
    let create_marker_error =
        || create_unsupported_error("an instruction section without exactly one pair of markers");
    let body = section
        .map(|text| region::parse_body(text.as_bytes()).ok_or_else(create_marker_error))
        .transpose()?;
    match old_text {
        Some(old_text) => region::set_body(old_text, body)
            .map_err(|error| create_edit_error(path.as_ref(), &error)),
        // Text outside the markers, such as front matter, is written only to a new file.
        None => Ok(section.unwrap_or_default().into()),
    }
}
