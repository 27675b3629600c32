//! Plans the work of third-party providers: a transaction is built as if all providers were
//! built-in, and the whole files that a binding covers are then assigned to its provider.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
};

use diagnostics::Result;
use package::Name;
use protocol::{
    RelPath,
    bundle::FileRecord,
    delta::{self, FileState},
};
use provider_client::{RegisteredProvider, compose, get_profile};
use serde::{Deserialize, Serialize};
use workspace::{AppliedOutput, Dirs, Ledger, OutputKey, ProviderBinding};

use super::ContentStore;
use crate::state::{
    intent::{Assignment, Role},
    transaction::TargetChanges,
};

/// One third-party provider's part in a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    /// The provider.
    pub provider: Name,
    /// The provider's role.
    pub role: Role,
    /// The target directory.
    pub target: PathBuf,
    /// The provider's directories in the target. The built-in provider writes everything else.
    #[serde(rename = "folders")]
    pub directories: Vec<RelPath>,
}

impl fmt::Display for Delegation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.role {
            Role::Writes => "writes",
            Role::TakesOwnership => "takes over",
            Role::ReleasesOwnership => "hands back",
        };
        write!(
            f,
            "provider `{}` {verb} {} in `{}`",
            self.provider,
            diagnostics::join_quoted(&self.directories),
            self.target.display()
        )
    }
}

/// Assigns to the provider of each of `bindings` the files that it covers in `targets`, and
/// releases the providers that only `ledger` records.
pub(super) fn assign_providers(
    bindings: &[ProviderBinding],
    ledger: &Ledger,
    targets: &[TargetChanges],
    contents: &ContentStore,
    dirs: &Dirs,
) -> Result<Vec<Assignment>> {
    let was_in_use = |binding: &ProviderBinding| !list_bound_files(binding, ledger, &[]).is_empty();
    let mut assignments = Vec::new();
    for binding in &ledger.bindings {
        if !bindings.iter().any(|other| other.shares_state_with(binding)) && was_in_use(binding) {
            assignments.push(Assignment {
                binding: binding.clone(),
                role: Role::ReleasesOwnership,
                owned_files: BTreeSet::new(),
            });
        }
    }
    for binding in bindings {
        let has_writes = targets.iter().any(|changes| {
            changes.files.iter().any(|step| binding.covers(&changes.target.dir, &step.path))
        });
        let takes_ownership = !ledger.bindings.contains(binding) && was_in_use(binding);
        if has_writes || takes_ownership {
            let files = list_bound_files(binding, ledger, targets);
            check_bundle_limits(binding, &files, contents, dirs)?;
            let role = if takes_ownership { Role::TakesOwnership } else { Role::Writes };
            assignments.push(Assignment {
                binding: binding.clone(),
                role,
                owned_files: files.into_keys().collect(),
            });
        }
    }
    Ok(assignments)
}

/// Fails if the provider of `binding` accepts only bundles, and `files` exceed the limits of one
/// bundle.
fn check_bundle_limits(
    binding: &ProviderBinding,
    files: &BTreeMap<RelPath, FileState>,
    contents: &ContentStore,
    dirs: &Dirs,
) -> Result<()> {
    let provider = RegisteredProvider::load(dirs, &binding.provider)?;
    let profile = get_profile(&provider.info, binding.scope)?;
    if files.is_empty() || profile.accepts_format(delta::FORMAT) {
        return Ok(());
    }
    let records = files.iter().map(|(path, state)| {
        let planned_len = contents.find_planned_content(&state.digest).map(|bytes| bytes.len());
        let len = planned_len.or_else(|| Some(binding.dir.join(path).metadata().ok()?.len()));
        (path, FileRecord::new(path, *state, len.unwrap_or(0)))
    });
    compose::build_manifest(&provider.info, profile, &binding.routes, records).map(drop)
}

pub(super) fn describe_assignment(assignment: &Assignment) -> Delegation {
    let ProviderBinding { provider, dir, routes, .. } = assignment.binding.clone();
    let directories = routes.into_iter().map(|(_, directory)| directory).collect();
    Delegation { provider, role: assignment.role, target: dir, directories }
}

/// Lists the files that `binding` covers once `targets` are applied. Adopted files are excluded,
/// because a provider deletes every file that it owns.
fn list_bound_files(
    binding: &ProviderBinding,
    ledger: &Ledger,
    targets: &[TargetChanges],
) -> BTreeMap<RelPath, FileState> {
    let mut outputs: BTreeMap<&OutputKey, Option<&AppliedOutput>> = BTreeMap::new();
    for target_ledger in
        ledger.targets.iter().filter(|target_ledger| target_ledger.target.dir == binding.dir)
    {
        outputs.extend(target_ledger.outputs.iter().map(|(key, output)| (key, Some(output))));
    }
    for changes in targets.iter().filter(|changes| changes.target.dir == binding.dir) {
        outputs.extend(changes.outputs.iter().map(|record| (&record.key, record.after.as_ref())));
    }
    let mut files = BTreeMap::new();
    for (key, output) in
        outputs.into_iter().filter(|(key, _)| binding.covers(&binding.dir, &key.path))
    {
        let entries =
            output.into_iter().flat_map(|output| &output.entries).filter(|entry| !entry.adopted);
        files.extend(
            entries.filter_map(|entry| {
                Some((key.get_file_path(entry.name.as_ref()).ok()?, entry.state))
            }),
        );
    }
    files
}
