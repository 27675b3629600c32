//! Saves a plan as a fingerprint. Applying a saved plan replans and compares the fingerprints.

use std::path::{Path, PathBuf};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use protocol::{Digest, Hasher, RelPath};
use serde::{Deserialize, Serialize};
use workspace::{Observer, Workspace};

use super::{OnConflict, PinChoices, Plan, PlannerOptions, Report, planner::plan_manifest};

const FORMAT_VERSION: u32 = 1;

/// The file that `plan --out` writes.
#[derive(Debug, Serialize, Deserialize)]
pub struct SavedPlan {
    version: u32,
    workspace: PathBuf,
    fingerprint: Digest,
    on_conflict: OnConflict,
    allow_links: Vec<RelPath>,
    #[serde(default)]
    pin_choices: PinChoices,
    /// The report, which is written for reviewers and never deserialized.
    #[serde(skip_deserializing)]
    report: Report,
}

impl SavedPlan {
    /// Writes `plan`, which was built with `options`, to `path`.
    pub fn write(plan: &Plan, options: &PlannerOptions, path: &Path) -> Result<()> {
        let saved_plan = Self {
            version: FORMAT_VERSION,
            workspace: plan.workspace().root.clone(),
            fingerprint: plan.compute_fingerprint(),
            on_conflict: options.on_conflict,
            allow_links: options.allow_links.clone(),
            pin_choices: options.pin_choices.clone(),
            report: plan.report.clone(),
        };
        let json = serde_json::to_string_pretty(&saved_plan).path_context("write", path)?;
        std::fs::write(path, json + "\n").path_context("write", path)
    }

    /// Reads a file that [`write`](Self::write) wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let saved_plan =
            serde_json::from_slice(&std::fs::read(path).path_context("read", path)?).ok();
        saved_plan.filter(|saved_plan: &Self| saved_plan.version == FORMAT_VERSION).ok_or_else(
            || {
                let problem = Diagnostic::error(
                    "the file is not a plan that this version of providerctl saved",
                )
                .in_file(path);
                problem.hint("create one with `providerctl plan --out FILE`").into()
            },
        )
    }

    /// Replans with the options `base`, and fails unless the result has the saved fingerprint.
    pub fn replan_and_verify(
        &self,
        workspace: &Workspace,
        base: &PlannerOptions,
        observer: &dyn Observer,
    ) -> Result<Plan> {
        if self.workspace != workspace.root {
            let message =
                format!("the saved plan is for the workspace at `{}`", self.workspace.display());
            return Err(Error::new(ErrorKind::Refused, message)
                .hint("pass `-C` or `--global` to select it"));
        }
        let options = PlannerOptions {
            on_conflict: self.on_conflict,
            allow_links: self.allow_links.clone(),
            pin_choices: self.pin_choices.clone(),
            ..base.clone()
        };
        let plan = plan_manifest(workspace, &options, observer)?;
        if plan.compute_fingerprint() != self.fingerprint {
            let message = "the saved plan is stale: a source, the manifest, the lockfile or a destination has changed";
            return Err(Error::new(ErrorKind::Stale, message)
                .hint("review and save a new plan with `providerctl plan --out`"));
        }
        Ok(plan)
    }
}

/// Hashes the inputs and the steps of `plan`.
pub(super) fn compute_fingerprint(plan: &Plan) -> Digest {
    let targets = plan.transaction.iter_changed_targets().map(|changes| {
        let edits: Vec<_> =
            changes.shared.iter().map(|step| (&step.file.path, &step.file.edits)).collect();
        (&changes.target, &changes.redirects, &changes.files, edits)
    });
    let fields = (
        &plan.preconditions.files,
        targets.collect::<Vec<_>>(),
        &plan.transaction.host_files,
        &plan.report.conflicts,
        &plan.report.delegations,
    );
    postcard::to_io(&fields, Hasher::default()).unwrap_or_default().finish()
}
