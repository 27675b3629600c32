//! Builds a [`Plan`] from the manifest, the lockfile, the ledger and the files on disk.

mod approvals;
mod builder;
mod case_collisions;
mod compare;
mod conflict_scope;
mod contents;
mod context_cost;
pub(crate) mod delegation;
mod desired;
mod diff;
mod effect;
pub(crate) mod eject;
mod empty_addition;
mod gitignore;
mod harness_limits;
mod hooks;
pub(crate) mod ignore_block;
mod imported_output;
mod layers;
mod locked_servers;
mod lockfile;
mod modified_outputs;
mod nested_instructions;
mod package_report;
mod patch;
mod personal;
mod pin_conflicts;
pub(crate) mod planner;
mod preconditions;
mod reconcile;
pub(crate) mod repair;
mod report;
mod saved;
mod selection;
mod server_edits;
mod source_guard;
mod stale_ledger;
mod steps;
mod stored_secrets;
mod takeover;
mod torn_write;
pub(crate) mod unattended;
pub(crate) mod undo;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::{Error, ErrorKind, Result};
use package::{FetchSession, Name, Pin};
use protocol::{Digest, RelPath};
use serde::{Deserialize, Serialize};
use workspace::{Approvals, ComponentId, Ledger, ManifestEdit, Stored, Workspace};

pub use crate::resolve::{admission::SignatureStatus, update_scope::UpdateScope};
use crate::state::transaction::{Cause, HostFile, Transaction};
pub(crate) use contents::ContentStore;
pub use context_cost::{ComponentCost, ContextCost, TokenChange};
pub use diff::Difference;
pub use effect::Effect;
pub(crate) use hooks::find_entry_digest;
pub use imported_output::ImportedOutput;
pub(crate) use lockfile::{CurrentLockfile, format_version};
pub use patch::{PatchEdit, PatchReport};
pub(crate) use personal::suggest_local_flag;
pub use pin_conflicts::{PinChoices, PinConflict, list_pin_conflicts};
pub(crate) use preconditions::Preconditions;
pub(crate) use report::format_slot;
pub use report::{
    Action, Change, Conflict, ConflictCause, Loss, OnConflict, PackageReport, Report,
};
pub use saved::SavedPlan;
pub(crate) use stale_ledger::drop_stale_entries;
pub use stored_secrets::FindStoredSecrets;
pub use takeover::Takeover;
pub(crate) use takeover::{ForeignBlock, ForeignHook};

/// The options for planning a manifest.
#[derive(Debug, Clone, Default)]
pub struct PlannerOptions {
    /// A change to make to the manifest as part of the plan.
    pub edit: Option<ManifestEdit>,
    /// A change to make to the personal manifest as part of the plan.
    pub local_edit: Option<ManifestEdit>,
    /// Adds the required permissions to the `allow` list of each package that an edit adds.
    pub grant: bool,
    /// The session of the fetches that preceded the plan, whose results it reuses.
    pub session: Option<FetchSession>,
    /// The pins at which packages that the lockfile lacks are loaded.
    pub initial_pins: BTreeMap<Name, Vec<Pin>>,
    /// The pins to replace.
    pub update: UpdateScope,
    /// A change to make to the patches as part of the plan.
    pub patch: Option<PatchEdit>,
    /// The conflict resolution strategy.
    pub on_conflict: OnConflict,
    /// The sides to select where a merge conflict in the lockfile has different pins.
    pub pin_choices: PinChoices,
    /// Symlinks in the project to approve permanently.
    pub allow_links: Vec<RelPath>,
    /// The files that the package in `edit` was imported from, and replaces.
    pub imported_outputs: Vec<ImportedOutput>,
    /// The outputs of other tools that the packages and servers in `edit` replace.
    pub takeover: Option<Takeover>,
    /// Fails if the lockfile would change.
    pub locked: bool,
    /// Disables fetching.
    pub offline: bool,
    /// The purpose of the plan.
    pub mode: PlanMode,
    /// Includes the losses and diagnostics that were already reported.
    pub all_notes: bool,
    /// The function that finds the secrets which the plan adds to `stored-secrets`, if any.
    pub find_stored_secrets: Option<FindStoredSecrets>,
}

impl PlannerOptions {
    /// Returns the edit of either layer that removes packages or servers, if there is one.
    fn find_removal(&self) -> Option<&ManifestEdit> {
        self.edit.iter().chain(&self.local_edit).find(|edit| edit.is_removal())
    }
}

/// The purpose for which a manifest is planned.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum PlanMode {
    /// Plans all changes, for the user to review and apply.
    #[default]
    Apply,
    /// Fetches nothing, requires no trusted key, and checks uncached packages against the lockfile.
    Status,
    /// Plans outputs that do not call providerctl, and stops managing them.
    Eject(eject::LossPolicy),
    /// Plans changes that are applied without review.
    AutoApply {
        /// The components to leave unchanged. If there are any, no host file is written.
        skipped: BTreeSet<ComponentId>,
    },
}

/// The changes that an apply will make. A plan is immutable, and building it has no side effects.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The human-readable description of the plan.
    pub report: Report,
    pub(crate) transaction: Transaction,
    pub(crate) preconditions: Preconditions,
    pub(crate) contents: ContentStore,
    pub(crate) base: PlanBase,
}

/// The state from which a plan was built, and the data that its apply records with the transaction.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PlanBase {
    pub(crate) workspace: Workspace,
    pub(crate) cause: Cause,
    /// `true` if the plan overwrites user content.
    pub(crate) overwrites: bool,
    /// The ledger at planning time.
    pub(crate) ledger: Ledger,
    /// The path and content of each source cache that has changed.
    pub(crate) source_caches: Vec<(PathBuf, serde_bytes::ByteBuf)>,
    /// The values of the hooks that are added to the ledger.
    pub(crate) hooks: hooks::HookCache,
    /// The token estimates of each generation, if they change.
    pub(crate) tokens: Option<context_cost::TokenHistory>,
}

impl Stored for Plan {
    const HEADER: &str = concat!("providerctl plan ", env!("CARGO_PKG_VERSION"), "\n");
}

impl Plan {
    /// Returns the workspace that the plan applies to.
    pub fn workspace(&self) -> &Workspace {
        &self.base.workspace
    }

    /// Returns `true` if the plan makes no user-visible change.
    pub fn is_empty(&self) -> bool {
        !self.transaction.has_steps()
    }

    /// Fails if the plan has unresolved conflicts.
    pub fn check_conflicts(&self) -> Result<()> {
        let conflicts = self.report.conflicts.iter();
        let conflicts: Vec<_> =
            conflicts.filter(|conflict| conflict.resolution == OnConflict::Fail).collect();
        let problems = conflicts.iter().map(|conflict| conflict.to_diagnostic()).collect();
        let Err(error) = Error::check_problems(ErrorKind::Conflict, problems) else {
            return Ok(());
        };

        let is_undo = matches!(self.base.cause, Cause::Undo(_));
        let patch_hint = self.report.format_patch_hint(self.workspace().scope).filter(|_| !is_undo);
        let mut error = patch_hint.into_iter().fold(error, Error::hint).hint(
            "nothing was changed; `--on-conflict keep` keeps your version and applies the rest",
        );
        if conflicts.iter().any(|conflict| conflict.cause != ConflictCause::TypeMismatch) {
            error = error.hint(
                "`--on-conflict overwrite` replaces your version, and saves it for `providerctl undo`",
            );
        }
        if conflicts.iter().any(|conflict| conflict.cause == ConflictCause::Unmanaged) {
            error = error
                .hint("to have both, rename the package's component with `rename` in the manifest");
        }
        Err(error)
    }

    /// Returns `true` if applying the plan would grant a new approval.
    pub fn grants_approval(&self) -> Result<bool> {
        let step = self.transaction.host_files.iter().find(|step| step.file == HostFile::Approvals);
        let Some(desired_digest) = step.and_then(|step| step.desired) else {
            return Ok(self.report.needs_approval());
        };
        let planned_approvals =
            serde_json::from_slice(&self.contents.get(&desired_digest)?.read()?);
        let current_approvals = Approvals::load(self.workspace())?;
        Ok(!planned_approvals.is_ok_and(|planned_approvals: Approvals| {
            planned_approvals.is_subset(&current_approvals)
        }))
    }

    /// Lists all changes of the plan, except those to the lockfile and the approvals.
    pub fn list_differences(&self) -> Result<Vec<Difference>> {
        diff::list_differences(self)
    }

    /// Hashes the inputs and the steps of the plan.
    pub fn compute_fingerprint(&self) -> Digest {
        saved::compute_fingerprint(self)
    }

    /// Encodes the plan for another process of the same build.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.encode()
    }

    /// Decodes the output of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).ok_or_else(|| {
            Error::new_invalid("the plan is corrupt, or was encoded by another build")
        })
    }
}
