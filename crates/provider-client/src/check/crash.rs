//! Cases that kill the provider at intervals during an apply, and then run recovery.

use std::time::Instant;

use diagnostics::Result;
use protocol::{Operation, Recovered, RecoveryMode, Request, status::Cleanup};

use super::{
    Case, ensure,
    fixture::{Fixture, Sample},
};
use crate::process::client::PlanFile;

pub(super) const KILL_COUNT: u32 = 6;
const COMPONENT_COUNT: u64 = 12;

pub(super) const CASES: [Case; 2] = [
    ("recovers from a kill to the old or the new files", |fixture| {
        check_crash_recovery(fixture, fixture.client.choose_recovery_mode())
    }),
    ("recovers from a kill in backup mode, by `recover-operation`", |fixture| {
        check_crash_recovery(fixture, None)
    }),
];

/// Builds a sample at `version` with enough files for an apply to be interrupted midway.
pub(super) fn build_large_sample(fixture: &Fixture<'_>, version: u32) -> Result<Sample> {
    let component_count = COMPONENT_COUNT.min(fixture.client.profile()?.max_files);
    Ok(fixture
        .build_sample((0..component_count).map(|index| format!("component-{index}")), version))
}

fn check_crash_recovery(fixture: &Fixture<'_>, mode: Option<RecoveryMode>) -> Result<()> {
    let mut current = build_large_sample(fixture, 0)?;
    let install = fixture.plan_operation(Operation::Install, &current, mode)?;
    let start_time = Instant::now();
    fixture.apply_plan(&install)?;
    let duration = start_time.elapsed();
    for kill_number in 1..=KILL_COUNT {
        let next = build_large_sample(fixture, kill_number)?;
        let plan_file = fixture.plan_operation(Operation::Replace, &next, mode)?;
        let mut client = fixture.client.clone();
        client.program.limits.timeout = duration * kill_number / KILL_COUNT;
        if fixture.apply_with_client(&client, &plan_file).is_err() {
            run_recovery(fixture, &plan_file)?;
        }
        ensure(
            fixture.client.get_status()?.cleanup_state == Cleanup::None,
            "an operation is still open after recovery",
        )?;
        let is_rolled_back = mode.is_none() && fixture.assert_files(&current, &next).is_ok();
        if !is_rolled_back {
            fixture.assert_files(&next, &current)?;
            current = next;
        }
    }
    Ok(())
}

fn run_recovery(fixture: &Fixture<'_>, plan_file: &PlanFile) -> Result<()> {
    match plan_file.plan.recovery_mode {
        Some(RecoveryMode::Forward) => fixture.apply_plan(plan_file).map(drop),
        None => fixture
            .client
            .send_request::<Recovered>(&Request::Recover { target: fixture.client.target.clone() })
            .map(drop),
    }
}
