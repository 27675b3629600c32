//! Cases that install, replace, back up, restore and remove files.

use diagnostics::Result;
use protocol::{Operation, RecoveryMode, status::Drift};

use super::{
    Case, ensure,
    fixture::{Fixture, Sample},
};
use crate::driver::bundle::verify_status;

pub(super) const CASES: [Case; 4] = [
    ("installs, replaces and removes, and preserves the user's files", |fixture| {
        check_lifecycle(fixture, fixture.client.choose_recovery_mode())
    }),
    ("installs, replaces and removes in backup mode", |fixture| check_lifecycle(fixture, None)),
    ("restores a backup", check_restore),
    ("reports an edit, and refuses a plan that it made stale", check_stale_plan),
];

fn check_lifecycle(fixture: &Fixture<'_>, mode: Option<RecoveryMode>) -> Result<()> {
    let (first, second) =
        (fixture.build_sample(["kept", "dropped"], 1), fixture.build_sample(["kept", "added"], 2));
    let mut user_files = fixture.build_sample(["users-own"], 1);
    user_files.retain(|path, _| !first.contains_key(path));
    fixture.write_files(&user_files)?;
    let empty_sample = Sample::new();
    let steps = [
        (Operation::Install, &empty_sample, &first),
        (Operation::Replace, &first, &second),
        (Operation::Remove, &second, &empty_sample),
    ];
    for (operation, before, after) in steps {
        let plan_file = fixture.plan_operation(operation, after, mode)?;
        fixture.apply_plan(&plan_file)?;
        verify_status(&fixture.client, &plan_file.plan)?;
        fixture.assert_files(after, before)?;
        fixture.assert_files(&user_files, &empty_sample)?;
        fixture.assert_clean()?;
    }
    Ok(())
}

fn check_restore(fixture: &Fixture<'_>) -> Result<()> {
    let (sample, empty) = (fixture.build_sample(["one"], 1), Sample::new());
    fixture.apply_plan(&fixture.plan_operation(Operation::Install, &sample, None)?)?;
    fixture.apply_plan(&fixture.plan_operation(Operation::Backup, &empty, None)?)?;
    fixture.write_files(&fixture.build_sample(["one"], 2))?;
    let plan_file = fixture.plan_operation(Operation::Restore, &empty, None)?;
    fixture.apply_plan(&plan_file)?;
    fixture.assert_files(&sample, &empty)?;
    let digest_matches =
        plan_file.plan.restore_target_digest == Some(fixture.client.get_status()?.target_digest);
    ensure(digest_matches, "the target's digest is not the plan's `restore_target_digest`")
}

fn check_stale_plan(fixture: &Fixture<'_>) -> Result<()> {
    let mode = fixture.client.choose_recovery_mode();
    fixture.apply_plan(&fixture.plan_operation(
        Operation::Install,
        &fixture.build_sample(["one"], 1),
        mode,
    )?)?;
    let plan_file =
        fixture.plan_operation(Operation::Replace, &fixture.build_sample(["one"], 2), mode)?;
    let edited_sample = fixture.build_sample(["one"], 3);
    fixture.write_files(&edited_sample)?;
    let drift =
        fixture.client.get_status()?.provider_state.summary.map(|summary| summary.drift_state);
    ensure(drift == Some(Drift::LocalDrift), "`status` does not report `local_drift`")?;
    ensure(fixture.apply_plan(&plan_file).is_err(), "it applied the plan over the edit")?;
    fixture.assert_files(&edited_sample, &Sample::new())
}
