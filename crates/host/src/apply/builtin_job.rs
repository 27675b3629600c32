//! Builds the job, the delta and the driver of a built-in provider.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use diagnostics::Result;
use protocol::delta::Delta;
use provider_client::{Client, DeltaDriver, ProviderCommand, layouts};
use workspace::{Machine, Target};

use crate::state::{
    intent::{BuiltinJob, Delegations},
    store::Extents,
    transaction::TargetChanges,
};

/// The context that every run of a provider needs.
pub(super) struct RunContext<'a> {
    pub machine: &'a Machine,
    /// A locked file that the provider inherits, so that recovery waits for an orphaned provider.
    pub provider_lock: &'a File,
}

/// Creates the job that applies `changes`, whose new contents are in `pack`.
pub(super) fn create_job(changes: &TargetChanges, work_dir: PathBuf, pack: PathBuf) -> BuiltinJob {
    let linked_paths = changes.redirects.iter().map(|redirect| &redirect.real);
    let siblings = changes.shared.iter().filter_map(|step| step.file.lock_anchor.as_ref());
    let external_dirs =
        linked_paths.chain(siblings).filter_map(|path| find_existing_parent(path)).collect();
    BuiltinJob { target: changes.target.clone(), work_dir, pack, external_dirs }
}

/// Builds the delta of the `changes` that are not assigned to third-party providers.
pub(super) fn build_delta(
    job: &BuiltinJob,
    changes: &TargetChanges,
    delegations: &Delegations,
    extents: &Extents,
) -> Result<Delta> {
    Ok(Delta {
        harness_id: changes.target.harness.to_string(),
        pack: job.pack.clone(),
        redirects: changes.redirects.iter().cloned().collect(),
        files: delegations
            .list_builtin_steps(changes)
            .map(|step| step.to_file_change(extents))
            .collect::<Result<_>>()?,
        shared: changes.shared.iter().map(|step| step.file.clone()).collect(),
        prune_dirs: changes.cleanup_dirs.iter().rev().cloned().collect(),
    })
}

pub(super) fn create_driver<'a>(
    job: &BuiltinJob,
    context: &RunContext<'a>,
) -> Result<DeltaDriver<'a>> {
    let Target { harness, dir, scope } = &job.target;
    let (layout, file) = layouts::require_layout(&context.machine.dirs, harness)?;
    let mut program = ProviderCommand::new_builtin(harness, file.as_deref());
    program.inherit_lock(context.provider_lock);
    for directory in &job.external_dirs {
        program.confinement.write(directory);
    }
    let info = layout.build_declaration().build_info(&[]);
    // Hashing the host's executable would take longer than the rest of an apply.
    let release_digest = info.provider_build_digest;
    let client = Client {
        program,
        info,
        release_digest,
        target: dir.clone(),
        scope: *scope,
        access_policy: None,
    };
    DeltaDriver::new(client, &job.work_dir, &job.pack)
}

/// Finds the nearest existing ancestor, where replacing or staging `path` needs write access.
fn find_existing_parent(path: &Path) -> Option<PathBuf> {
    path.ancestors().skip(1).find(|directory| directory.is_dir()).map(Path::to_owned)
}
