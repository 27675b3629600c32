//! Inverts a generation's changes to the host files.

use std::{collections::BTreeSet, path::Path};

use diagnostics::Result;
use package::Blob;
use protocol::Digest;
use providerctl_fs::durable;
use workspace::{ComponentId, Ledger, Lockfile, TomlFile, manifest, normalize_digest};

use super::conflicts::{ConflictCollector, Decision, Provenance, States};
use crate::{
    plan::{
        ContentStore, builder::PlanBuilder, gitignore::restore_block,
        personal::git_exclude::restore_patterns,
    },
    state::transaction::{HostFile, HostFileStep},
};

/// The inverse of one step.
pub(super) struct HostFileRevert<'a> {
    step: &'a HostFileStep,
    actual: Option<Digest>,
    /// `None` if the whole prior file is restored.
    partial: Option<PartialRevert>,
}

/// A host file without one generation's change, and with all later changes to other tables.
#[derive(Default)]
struct PartialRevert {
    content: Option<Blob>,
    /// `true` if a later change to the same table is lost.
    has_conflict: bool,
    /// The components of the packages and servers that the generation kept and a later generation
    /// removed.
    removed_components: BTreeSet<ComponentId>,
}

impl<'a> HostFileRevert<'a> {
    pub(super) fn new(
        step: &'a HostFileStep,
        contents: &ContentStore,
        ledger: &Ledger,
        root: &Path,
    ) -> Result<Self> {
        let current = durable::read_file(&step.path)?;
        let actual = current.as_ref().map(Digest::of);
        if step.file == HostFile::Approvals || [step.desired, step.prior].contains(&actual) {
            return Ok(Self { step, actual, partial: None });
        }
        let read_content =
            |digest: Option<Digest>| digest.map(|digest| contents.get(&digest)?.read()).transpose();
        let (before, after) = (read_content(step.prior)?, read_content(step.desired)?);
        let to_texts = |current: Option<Vec<u8>>, before: Option<Vec<u8>>| {
            let to_text = |bytes: Option<_>| String::from_utf8(bytes.unwrap_or_default()).ok();
            to_text(current).zip(to_text(before))
        };
        let to_revert = |content| PartialRevert { content, ..PartialRevert::default() };
        let partial = match step.file {
            HostFile::Patch | HostFile::Approvals => None,
            HostFile::Gitignore => to_texts(current, before)
                .map(|(current, before)| to_revert(restore_block(&current, &before))),
            HostFile::GitExclude => to_texts(current, before).map(|(current, before)| {
                to_revert(Some(Blob::from_text(restore_patterns(&current, &before, root))))
            }),
            HostFile::Manifest | HostFile::LocalManifest => current
                .and_then(|current| {
                    let is_personal = step.file == HostFile::LocalManifest;
                    manifest::revert_change(
                        &current,
                        before.as_deref(),
                        after.as_deref(),
                        is_personal,
                    )
                })
                .map(|text| to_revert(Some(Blob::from_text(text)))),
            HostFile::Lock | HostFile::LocalLock => {
                revert_lockfile(step, [current, before, after], ledger)
            }
        };
        Ok(Self { step, actual, partial })
    }

    /// Lists the components that stay removed, so that their earlier outputs are not restored.
    pub(super) fn list_removed_components(&self) -> impl Iterator<Item = &ComponentId> {
        self.partial.iter().flat_map(|partial| &partial.removed_components)
    }

    /// Adds the step to `builder`, unless `collector` decides to keep the file.
    pub(super) fn add_step(
        self,
        builder: &mut PlanBuilder<'_>,
        collector: &mut ConflictCollector,
    ) -> Result<()> {
        let Self { step: HostFileStep { file, path, prior, desired }, actual, partial } = self;
        if *file != HostFile::Approvals && partial.as_ref().is_none_or(|revert| revert.has_conflict)
        {
            let normalize_actual = |digest| normalize_digest(path, digest, &[*desired, *prior]);
            let normalized_digest = actual.map(normalize_actual).transpose()?;
            let states = States { actual: normalized_digest, applied: *desired, prior: *prior };
            let provenance = Provenance { is_output: true, ..Provenance::default() };
            let describe_conflict = || (path.clone(), None, actual);
            if collector.decide_entry(states, provenance, describe_conflict) != Decision::Revert {
                return Ok(());
            }
        }
        match partial {
            Some(partial) => builder.write_host_file(*file, path.clone(), partial.content),
            None => builder.replace_host_file(*file, path.clone(), *prior),
        }
    }
}

/// Reverts `step` in the first of `versions`, which are the current, prior and desired content.
fn revert_lockfile(
    step: &HostFileStep,
    versions: [Option<Vec<u8>>; 3],
    ledger: &Ledger,
) -> Option<PartialRevert> {
    let is_deleted = versions[0].is_none() && step.file == HostFile::Lock;
    let [current, before, after] = versions.map(|bytes| {
        let Some(bytes) = bytes else { return Some(Lockfile::default()) };
        let text = String::from_utf8(bytes).ok()?;
        Lockfile::parse(&TomlFile::new(&step.path, text)).ok()
    });
    let (mut current, mut before, mut after) = (current?, before?, after?);
    if is_deleted && ledger.targets.iter().any(|target| !target.outputs.is_empty()) {
        // The user deleted the lockfile, and no command removed its packages.
        return None;
    }
    let is_listed = |lockfile: &Lockfile, id: &ComponentId| match &id.package {
        Some(name) => lockfile.packages.contains_key(name),
        None => lockfile.components.contains_key(id),
    };
    let removed_components: BTreeSet<_> = (before.components.keys())
        .filter(|id| is_listed(&after, id) && !is_listed(&current, id))
        .cloned()
        .collect();
    let packages: BTreeSet<_> =
        removed_components.iter().filter_map(|id| id.package.as_ref()).collect();
    for lockfile in [&mut before, &mut after] {
        lockfile.packages.retain(|name, _| !packages.contains(name));
        lockfile.components.retain(|id, _| {
            !removed_components.contains(id)
                && id.package.as_ref().is_none_or(|name| !packages.contains(name))
        });
    }
    let has_conflict = current.merge(&after, &before);
    Some(PartialRevert { content: current.render().0, has_conflict, removed_components })
}
