//! Drives a provider that accepts `providerctl-bundle/1`. Such a provider validates while planning
//! and keeps no state files, so a change is a plan and its steps, with no `status` requests.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use protocol::{
    ApplyRequest, BundleFile, Digest, Expiry, Operation, Plan, PlanOptions, PlanRequest, Reason,
    RecoveryMode, RelPath, Request, Step,
    delta::{self, Delta, FileChange, SkippedEntry},
};
use providerctl_fs::durable;
use sandbox::Session;

use crate::process::client::{Client, PlanFile};

/// The driver of a provider that applies a delta in a two-phase commit.
pub struct DeltaDriver<'a> {
    client: Client<'a>,
    work_dir: PathBuf,
    pack_path: PathBuf,
}

impl<'a> DeltaDriver<'a> {
    /// Creates a driver that stores its files in `work_dir`, for deltas that point into `pack`.
    pub fn new(mut client: Client<'a>, work_dir: &Path, pack: &Path) -> Result<Self> {
        let state = get_state_dir(work_dir);
        durable::create_private_dir(&state)?;
        client.program.command.env(delta::STATE_DIR_VAR, &state);
        client.program.confinement.write(state).read(pack);
        Ok(Self { client, work_dir: work_dir.to_owned(), pack_path: pack.to_owned() })
    }

    /// Builds a delta of whole files only.
    pub fn build_delta(&self, files: Vec<FileChange>, prune_dirs: Vec<RelPath>) -> Delta {
        let (harness_id, pack) = (self.client.info.harness_id.clone(), self.pack_path.clone());
        Delta { harness_id, pack, files, redirects: Vec::new(), shared: Vec::new(), prune_dirs }
    }

    /// Requests the provider to validate and plan `delta`.
    pub fn plan(&self, delta: &Delta) -> Result<PlanFile> {
        PlanFile::save(self.client.plan(&self.build_plan_request(delta)?)?, &self.work_dir)
    }

    /// Writes the plan that a built-in provider would return, which avoids a request. The provider
    /// checks `delta` against its namespaces again at every step.
    ///
    /// The plan is deterministic, so its file need not be synced to disk.
    pub fn write_plan(&self, delta: &Delta, operation_id: String) -> Result<PlanFile> {
        let expires_at = Expiry::after(Duration::MAX);
        let request = PlanRequest { operation_id, expires_at, ..self.build_plan_request(delta)? };
        let client = &self.client;
        let plan = Plan::from_request(&request, &client.info, client.profile()?, Digest::of(""));
        PlanFile::save(plan.into_sealed().path_context("plan for", &client.target)?, &self.work_dir)
    }

    /// Loads the last written plan, if both the plan and its delta are intact.
    pub fn load_plan(&self) -> Result<Option<PlanFile>> {
        let bundle =
            durable::read_file(&self.bundle_path())?.map(|json| delta::compute_bundle_ref(&json));
        Ok(PlanFile::load(&self.work_dir)?.filter(|plan_file| plan_file.plan.bundle == bundle))
    }

    /// Deletes the files of this operation. Freeing disk blocks is slow, so the directories are
    /// reused, and the files are deleted before blocks are allocated for them.
    pub fn remove_files(&self) -> Result<()> {
        let state = get_state_dir(&self.work_dir);
        let files =
            durable::list_dir(&self.work_dir)?.into_iter().chain(durable::list_dir(&state)?);
        files.filter(|path| *path != state).try_for_each(|path| durable::remove_file(&path))
    }

    fn build_plan_request(&self, delta: &Delta) -> Result<PlanRequest> {
        let path = self.bundle_path();
        let json = serde_json::to_vec(delta).path_context("write", &path)?;
        durable::write_unsynced(&path, &json)?;
        let options = PlanOptions {
            bundle: Some(BundleFile { path, echo: delta::compute_bundle_ref(&json) }),
            recovery_mode: Some(RecoveryMode::Forward),
            ..PlanOptions::default()
        };
        Ok(self.client.build_plan_request(Operation::Replace, options))
    }

    /// Runs `step` in a separate process.
    pub fn apply(&self, plan: &PlanFile, step: Step) -> Result<Vec<SkippedEntry>> {
        Ok(self.client.apply(self.build_request(plan, step), &plan.plan)?.skipped)
    }

    /// Starts a provider session that can run every step.
    pub fn start_session(&self) -> Result<Session> {
        let mut confinement = self.client.program.confinement.clone();
        confinement.read(&self.work_dir).write(&self.client.target);
        self.client.program.start_session(confinement)
    }

    /// Sends the request for `step` to `session`.
    pub fn send_step(&self, session: &mut Session, plan: &PlanFile, step: Step) {
        let args = Request::Apply(self.build_request(plan, step)).to_args();
        let args = serde_json::Value::from_iter(args.iter().map(|arg| arg.to_string_lossy()));
        session.send(&args.to_string());
    }

    /// Waits for the reply of `session` to `step`.
    pub fn receive_reply(
        &self,
        session: Session,
        plan: &PlanFile,
        step: Step,
    ) -> Result<(Vec<SkippedEntry>, Option<Session>)> {
        let (request, program) = (self.build_request(plan, step), &self.client.program);
        let to_request = || Request::Apply(request.clone());
        let (output, session) = session
            .receive()
            .map_err(|cause| program.create_failure_error(&to_request(), cause))?;
        let reply = self.client.parse_apply_reply(&request, &plan.plan, &output)?;
        match reply {
            Ok(applied) => Ok((applied.skipped, session)),
            Err(refusal) if refusal.reason == Reason::Stale && step == Step::Prepare => {
                Err(Error::new(ErrorKind::Stale, refusal.detail))
            }
            Err(refusal) => Err(program.create_refusal_error(&to_request(), &refusal)),
        }
    }

    fn build_request(&self, plan: &PlanFile, step: Step) -> ApplyRequest {
        plan.build_request(step, Some(&self.bundle_path()))
    }

    fn bundle_path(&self) -> PathBuf {
        self.work_dir.join("delta.json")
    }
}

fn get_state_dir(work_dir: &Path) -> PathBuf {
    work_dir.join("state")
}
