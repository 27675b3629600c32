//! Runs the built-in providers of one transaction, which execute each step concurrently.
//!
//! Each process keeps running between steps, and is restarted if it has exited.

use diagnostics::{Error, Result};
use protocol::{Step, delta::SkippedEntry};
use provider_client::{DeltaDriver, PlanFile};
use providerctl_fs::durable;
use rayon::prelude::*;
use sandbox::Session;

use super::builtin_job::{RunContext, build_delta, create_driver};
use crate::state::{
    intent::BuiltinJob,
    store::{self, Extents},
    transaction::{Intent, TargetChanges},
};

/// The participants of one transaction: one per changed target.
#[derive(Default)]
pub(super) struct Participants<'a>(pub Vec<Participant<'a>>);

/// One changed target in the two-phase commit.
pub(super) struct Participant<'a> {
    /// Index of the target in `Transaction::targets`.
    pub target_index: usize,
    /// The entries that the last step skipped.
    pub skipped: Vec<SkippedEntry>,
    /// `None` if third-party providers make all changes, or the provider could not be restored.
    provider: Option<ProviderSession<'a>>,
}

struct ProviderSession<'a> {
    job: BuiltinJob,
    driver: DeltaDriver<'a>,
    /// `None` only during recovery.
    plan: Option<PlanFile>,
    session: Option<Session>,
}

impl<'a> Participants<'a> {
    /// Starts the providers, and writes their plans while they load.
    pub(super) fn start(
        intent: &Intent,
        extents: &Extents,
        context: &RunContext<'a>,
    ) -> Result<Self> {
        Self::create(intent, |job, changes| {
            let mut provider = ProviderSession::new(job, context)?;
            provider.session = Some(provider.driver.start_session()?);
            provider.write_plan(intent, changes, extents)?;
            Ok(Some(provider))
        })
    }

    /// Restores the providers of an interrupted transaction. With `ignore_errors`, omits those that
    /// cannot be restored.
    pub(super) fn resume(
        intent: &Intent,
        context: &RunContext<'a>,
        ignore_errors: bool,
    ) -> Result<Self> {
        let extents = intent.jobs.first().and_then(|job| store::read_extents(&job.pack));
        Self::create(intent, |job, changes| {
            let provider = ProviderSession::new(job, context)
                .and_then(|provider| provider.restore_plan(intent, changes, extents.as_ref()));
            if ignore_errors { Ok(provider.ok()) } else { provider.map(Some) }
        })
    }

    /// Pairs each changed target with its stored job, and creates their providers concurrently.
    fn create(
        intent: &Intent,
        create_provider: impl Fn(&BuiltinJob, &TargetChanges) -> Result<Option<ProviderSession<'a>>>
        + Sync,
    ) -> Result<Self> {
        let transaction = &intent.transaction;
        let targets: Vec<_> = transaction
            .targets
            .iter()
            .enumerate()
            .filter(|(_, changes)| changes.has_steps())
            .collect();
        let participants =
            intent.jobs.par_iter().zip(targets).map(|(job, (target_index, changes))| {
                let has_work = transaction.delegations.has_builtin_work(changes);
                let provider = if has_work { create_provider(job, changes)? } else { None };
                Ok(Participant { target_index, skipped: Vec::new(), provider })
            });
        // Collecting twice makes the first error in target order the reported one.
        participants.collect::<Vec<_>>().into_iter().collect::<Result<_>>().map(Self)
    }

    /// Sends `step` to every provider and runs `host_task` while they work. Waits for all replies
    /// before returning the first error.
    pub(super) fn run_step<T>(
        &mut self,
        step: Step,
        host_task: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut pending_requests = Vec::new();
        for Participant { provider, skipped, .. } in &mut self.0 {
            pending_requests.extend(
                provider.as_mut().map(|provider| (provider.send_request(step), provider, skipped)),
            );
        }
        let mut result = host_task();
        for (send_result, provider, skipped) in pending_requests {
            let reply = match send_result.and_then(|()| provider.receive_reply(step)) {
                Err(_) if step != Step::Prepare => provider.retry_step(step),
                reply => reply,
            };
            match reply {
                Ok(entries) => *skipped = entries,
                Err(error) => result = result.and(Err(error)),
            }
        }
        result
    }

    /// Stops the providers and deletes their files. The next apply overwrites any remaining files.
    pub(super) fn shut_down(self) {
        for provider in self.0.into_iter().filter_map(|participant| participant.provider) {
            let _ = provider.driver.remove_files();
        }
    }
}

impl<'a> ProviderSession<'a> {
    fn new(job: &BuiltinJob, context: &RunContext<'a>) -> Result<Self> {
        Ok(Self {
            job: job.clone(),
            driver: create_driver(job, context)?,
            plan: None,
            session: None,
        })
    }

    /// Loads the saved plan. A power failure may have lost it or restored an earlier plan, which is
    /// then rewritten. Before the commit point the pack's `extents` may be lost too; then there is
    /// no plan.
    fn restore_plan(
        mut self,
        intent: &Intent,
        changes: &TargetChanges,
        extents: Option<&Extents>,
    ) -> Result<Self> {
        let operation_id = self.format_operation_id(intent);
        self.plan =
            self.driver.load_plan()?.filter(|saved| saved.plan.operation_id == operation_id);
        if let (None, Some(extents)) = (&self.plan, extents) {
            self.write_plan(intent, changes, extents)?;
        }
        Ok(self)
    }

    fn write_plan(
        &mut self,
        intent: &Intent,
        changes: &TargetChanges,
        extents: &Extents,
    ) -> Result<()> {
        let delta = build_delta(&self.job, changes, &intent.transaction.delegations, extents)?;
        self.driver
            .write_plan(&delta, self.format_operation_id(intent))
            .map(|plan| self.plan = Some(plan))
    }

    fn format_operation_id(&self, intent: &Intent) -> String {
        format!("operation_{:x}_{}", intent.generation.time.0, self.job.target.harness)
    }

    fn send_request(&mut self, step: Step) -> Result<()> {
        if step == Step::Cancel && (self.plan.is_none() || !self.job.target.dir.exists()) {
            self.session = None;
            return Ok(());
        }
        let plan = self.plan.as_ref().ok_or_else(|| {
            let message = format!("`{}` is missing or corrupt", self.job.pack.display());
            Error::new_invalid(message)
        })?;
        let session = self.session.take().map_or_else(|| self.driver.start_session(), Ok)?;
        self.driver.send_step(self.session.insert(session), plan, step);
        Ok(())
    }

    /// Receives the reply to `step`. A failure drops the session, so the next step starts a new
    /// session.
    fn receive_reply(&mut self, step: Step) -> Result<Vec<SkippedEntry>> {
        let Some((session, plan)) = self.session.take().zip(self.plan.as_ref()) else {
            return Ok(Vec::new());
        };
        let skipped;
        (skipped, self.session) = self.driver.receive_reply(session, plan, step)?;
        Ok(skipped)
    }

    /// Retries `step`, since the provider may have been killed. A commit recreates a deleted
    /// target.
    fn retry_step(&mut self, step: Step) -> Result<Vec<SkippedEntry>> {
        if step == Step::Commit {
            durable::create_dirs(&self.job.target.dir)?;
        }
        self.send_request(step).and_then(|()| self.receive_reply(step))
    }
}
