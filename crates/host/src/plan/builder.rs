//! Assembles a [`Plan`] for the manifest, an undo or a repair.

use std::{collections::BTreeMap, path::PathBuf};

use diagnostics::Result;
use package::Blob;
use protocol::Digest;
use providerctl_fs::durable;
use workspace::{Ledger, ProviderBinding, Workspace};

use super::{
    ContentStore, Plan, PlanBase, Preconditions, Report,
    context_cost::{TokenCounts, TokenHistory},
    delegation,
    hooks::HookCache,
};
use crate::{
    state::{
        intent::Delegations,
        transaction::{Cause, HostFile, HostFileStep, TargetChanges, Transaction},
    },
    target::context::{TargetContext, TargetId},
};

/// The only constructor of a [`Plan`].
pub(super) struct PlanBuilder<'a> {
    pub workspace: &'a Workspace,
    pub report: Report,
    /// The transaction, whose `targets` are in `target_changes` until the plan is built.
    pub transaction: Transaction,
    pub target_changes: BTreeMap<TargetId, TargetChanges>,
    pub preconditions: Preconditions,
    pub contents: ContentStore,
    /// `true` if the plan overwrites user content.
    pub overwrites: bool,
    /// The path and content of each source cache that has changed.
    pub source_caches: Vec<(PathBuf, serde_bytes::ByteBuf)>,
    pub hooks: HookCache,
    /// The estimated tokens of the desired state, if the plan changes that state.
    pub token_totals: Option<TokenCounts>,
}

impl<'a> PlanBuilder<'a> {
    /// Starts a plan that leaves `ledger` unchanged.
    pub(super) fn new(workspace: &'a Workspace, ledger: &Ledger) -> Self {
        let transaction = Transaction {
            lockfile: ledger.lockfile.clone(),
            reported_diagnostics: ledger.reported_diagnostics.clone(),
            delegations: Delegations::unchanged(&ledger.bindings),
            ..Transaction::default()
        };
        let generation_number = ledger.head.generation_number;
        Self {
            workspace,
            report: Report::default(),
            transaction,
            target_changes: BTreeMap::new(),
            preconditions: Preconditions { generation_number, files: Default::default() },
            contents: ContentStore::new(workspace.state.store_dir()),
            overwrites: false,
            source_caches: Vec::new(),
            hooks: HookCache::default(),
            token_totals: None,
        }
    }

    /// Returns the changes to the target of `context`, which are initially empty.
    pub(super) fn get_target_changes(&mut self, context: &TargetContext) -> &mut TargetChanges {
        let create_changes = || TargetChanges::new(context.target.clone());
        self.target_changes.entry(context.id).or_insert_with(create_changes)
    }

    /// Adds a step that writes `desired` to `path`, or deletes `path` if `desired` is `None`.
    pub(super) fn write_host_file(
        &mut self,
        file: HostFile,
        path: PathBuf,
        desired: Option<Blob>,
    ) -> Result<()> {
        let digest = desired.as_ref().map(|blob| blob.state.digest);
        desired.into_iter().for_each(|blob| self.contents.add_blob(blob));
        self.replace_host_file(file, path, digest)
    }

    /// Adds a step that sets `path` to the content `desired`, which `contents` must provide.
    pub(super) fn replace_host_file(
        &mut self,
        file: HostFile,
        path: PathBuf,
        desired: Option<Digest>,
    ) -> Result<()> {
        let prior = durable::read_file(&path)?.map(|bytes| {
            let digest = Digest::of(&bytes);
            self.contents.add_file(digest, path.clone(), bytes.len() as u64);
            digest
        });
        if prior != desired {
            self.preconditions.files.insert((path.clone(), prior));
            if !self.report.host_files.contains(&file) {
                self.report.host_files.push(file);
            }
            self.transaction.host_files.push(HostFileStep { file, path, prior, desired });
        }
        Ok(())
    }

    /// Builds the plan from `ledger`. If `bindings` is given, the workspace switches to them, and
    /// their providers are assigned the files that they cover.
    pub(super) fn build(
        self,
        ledger: Ledger,
        cause: Cause,
        bindings: Option<Vec<ProviderBinding>>,
    ) -> Result<Plan> {
        let Self { mut report, mut transaction, preconditions, contents, .. } = self;
        let Self { workspace, overwrites, source_caches, hooks, token_totals, .. } = self;
        transaction.targets.extend(self.target_changes.into_values().filter(|changes| {
            changes.has_steps() || !changes.outputs.is_empty() || !changes.shared_states.is_empty()
        }));
        if let Some(bindings) = bindings {
            let (dirs, targets) = (&workspace.machine.dirs, &transaction.targets);
            let assignments =
                delegation::assign_providers(&bindings, &ledger, targets, &contents, dirs)?;
            report.delegations = assignments.iter().map(delegation::describe_assignment).collect();
            transaction.delegations.after = bindings;
            transaction.delegations.assignments = assignments;
        }
        let mut tokens = None;
        if transaction.has_steps() || token_totals.is_some() {
            let number = preconditions.generation_number;
            let (history, changes) =
                TokenHistory::advance(workspace, &transaction, &cause, number, token_totals);
            (tokens, report.tokens) = (Some(history), changes);
        }
        let workspace = workspace.clone();
        let base = PlanBase { workspace, ledger, cause, overwrites, source_caches, hooks, tokens };
        Ok(Plan { report, transaction, preconditions, contents, base })
    }
}
