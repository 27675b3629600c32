//! Cases for `providerctl-bundle/1`.

use std::{collections::BTreeSet, fs, path::PathBuf, time::Instant};

use diagnostics::{IoContext, Result};
use protocol::{
    Step,
    delta::{Extent, FileChange, NewFile},
};

use super::{
    Case,
    crash::{KILL_COUNT, build_large_sample},
    ensure,
    fixture::{Fixture, Sample},
};
use crate::{
    driver::delta::DeltaDriver,
    process::client::{Client, PlanFile, new_operation_id},
};

pub(super) const CASES: [Case; 3] = [
    ("prepares a delta without visible changes, and commits or cancels it", check_prepare),
    ("skips a file that was edited before the commit", check_edit_is_preserved),
    ("completes a delta after a kill", check_crash_recovery),
];

/// A planned delta.
struct PlannedDelta<'a> {
    fixture: &'a Fixture<'a>,
    work_dir: PathBuf,
    plan_file: PlanFile,
}

impl<'a> PlannedDelta<'a> {
    fn new(fixture: &'a Fixture<'a>, before: &Sample, after: &Sample) -> Result<Self> {
        let (mut pack, mut files) = (Vec::new(), Vec::new());
        for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let desired = after.get(path).map(|content| {
                let extent = Extent { offset: pack.len() as u64, len: content.bytes.len() as u64 };
                pack.extend(&content.bytes);
                NewFile { state: content.state, extent, mode: None }
            });
            files.push(FileChange {
                path: path.clone(),
                prior: before.get(path).map(|content| content.state),
                desired,
            });
        }
        let path = fixture.work_dir.join("pack");
        fs::write(&path, pack).path_context("write", &path)?;
        let work_dir = fixture.work_dir.join(new_operation_id());
        let driver = DeltaDriver::new(fixture.client.clone(), &work_dir, &path)?;
        Ok(Self {
            fixture,
            plan_file: driver.plan(&driver.build_delta(files, Vec::new()))?,
            work_dir,
        })
    }

    /// Runs `step`, and returns the number of skipped files.
    fn run_step(&self, step: Step) -> Result<usize> {
        self.run_step_with(self.fixture.client.clone(), step)
    }

    fn run_step_with(&self, client: Client<'_>, step: Step) -> Result<usize> {
        let driver = DeltaDriver::new(client, &self.work_dir, &self.fixture.work_dir.join("pack"))?;
        Ok(driver.apply(&self.plan_file, step)?.len())
    }
}

fn check_prepare(fixture: &Fixture<'_>) -> Result<()> {
    let (empty, sample) = (Sample::new(), fixture.build_sample(["one"], 1));
    for (step, expected) in [(Step::Cancel, &empty), (Step::Commit, &sample)] {
        let planned_delta = PlannedDelta::new(fixture, &empty, &sample)?;
        planned_delta.run_step(Step::Prepare)?;
        fixture.assert_files(&empty, &sample)?;
        // Recovery repeats a step whose response was lost.
        planned_delta.run_step(step)?;
        planned_delta.run_step(step)?;
        fixture.assert_files(expected, &sample)?;
        fixture.assert_clean()?;
    }
    Ok(())
}

fn check_edit_is_preserved(fixture: &Fixture<'_>) -> Result<()> {
    let [old, new, edited] = [1, 2, 3].map(|version| fixture.build_sample(["one"], version));
    fixture.write_files(&old)?;
    let planned_delta = PlannedDelta::new(fixture, &old, &new)?;
    planned_delta.run_step(Step::Prepare)?;
    fixture.write_files(&edited)?;
    ensure(
        planned_delta.run_step(Step::Commit)? == 1,
        "it does not list the file under `left_alone`",
    )?;
    fixture.assert_files(&edited, &new)
}

fn check_crash_recovery(fixture: &Fixture<'_>) -> Result<()> {
    let mut current = build_large_sample(fixture, 0)?;
    let install = PlannedDelta::new(fixture, &Sample::new(), &current)?;
    let start_time = Instant::now();
    install.run_step(Step::Commit)?;
    let duration = start_time.elapsed();
    for kill_number in 1..=KILL_COUNT {
        let next = build_large_sample(fixture, kill_number)?;
        let planned_delta = PlannedDelta::new(fixture, &current, &next)?;
        let mut client = fixture.client.clone();
        client.program.limits.timeout = duration * kill_number / KILL_COUNT;
        planned_delta
            .run_step_with(client, Step::Commit)
            .or_else(|_| planned_delta.run_step(Step::Commit))?;
        fixture.assert_files(&next, &current)?;
        fixture.assert_clean()?;
        current = next;
    }
    Ok(())
}
