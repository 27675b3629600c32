//! Cases for the read-only commands.

use diagnostics::Result;
use protocol::{Expiry, Operation, PlanOptions, Planned, Reason, Request, status::TargetState};

use super::{
    Case, ensure, fail_case,
    fixture::{Fixture, Sample},
};
use crate::process::client::PlanFile;

pub(super) const CASES: [Case; 6] = [
    ("`status` distinguishes an empty target from one with files", check_status),
    ("accepts a valid bundle", |fixture| {
        fixture.client.validate_bundle(&fixture.write_bundle(&fixture.build_sample(["one"], 1))?)
    }),
    ("plans a request deterministically", check_plan_determinism),
    ("refuses an operation that it does not declare", check_undeclared_operation),
    ("refuses an unknown permission profile", check_unknown_permission_profile),
    ("does not apply an expired plan", check_expired_plan),
];

fn check_status(fixture: &Fixture<'_>) -> Result<()> {
    let empty_status = fixture.client.get_status()?;
    ensure(empty_status == fixture.client.get_status()?, "two responses for one target differ")?;
    ensure(empty_status.state == TargetState::Missing, "an empty target is not `missing`")?;
    fixture.write_files(&fixture.build_sample(["users-own"], 1))?;
    ensure(
        fixture.client.get_status()?.state == TargetState::Unmanaged,
        "a target with the user's files is not `unmanaged`",
    )
}

fn build_options(fixture: &Fixture<'_>) -> Result<PlanOptions> {
    Ok(PlanOptions {
        bundle: Some(fixture.write_bundle(&fixture.build_sample(["one"], 1))?),
        ..PlanOptions::default()
    })
}

fn check_plan_determinism(fixture: &Fixture<'_>) -> Result<()> {
    let request = fixture.client.build_plan_request(Operation::Install, build_options(fixture)?);
    let plan = fixture.client.plan(&request)?;
    ensure(plan == fixture.client.plan(&request)?, "two plans for one request differ")?;
    let digest_matches = plan.expected_target_digest == fixture.client.get_status()?.target_digest;
    ensure(digest_matches, "`expected_target_digest` is not the `target_digest` of `status`")
}

fn check_undeclared_operation(fixture: &Fixture<'_>) -> Result<()> {
    // `launch` is never planned, so every provider has an operation to refuse.
    let undeclared_operation = [Operation::Reset, Operation::SoftwareInstall]
        .into_iter()
        .find(|operation| !fixture.client.info.supports(*operation));
    let request = fixture.client.build_plan_request(
        undeclared_operation.unwrap_or(Operation::Launch),
        PlanOptions::default(),
    );
    assert_refused(fixture, &Request::Plan(request), &Reason::UnsupportedOperation)
}

fn check_unknown_permission_profile(fixture: &Fixture<'_>) -> Result<()> {
    let options = PlanOptions {
        permission_profile: Some("no-such-profile".to_owned()),
        ..build_options(fixture)?
    };
    let request = fixture.client.build_plan_request(Operation::Install, options);
    assert_refused(fixture, &Request::Plan(request), &Reason::UnsupportedPermissionProfile)
}

fn check_expired_plan(fixture: &Fixture<'_>) -> Result<()> {
    let mut request =
        fixture.client.build_plan_request(Operation::Install, build_options(fixture)?);
    request.expires_at = Expiry::from("2001-01-01T00:00:00.000Z".to_owned());
    if let Ok(plan) = fixture.client.try_plan(&request)? {
        let plan_file = PlanFile::save(plan, &fixture.work_dir)?;
        ensure(fixture.apply_plan(&plan_file).is_err(), "it applied the plan")?;
    }
    fixture.assert_files(&Sample::new(), &fixture.build_sample(["one"], 1))
}

fn assert_refused(fixture: &Fixture<'_>, request: &Request, reason: &Reason) -> Result<()> {
    match fixture.client.try_send_request::<Planned>(request)? {
        Ok(_) => fail_case("it planned the operation"),
        Err(refusal) => ensure(
            refusal.reason == *reason,
            format!("the reason is `{}`, not `{reason}`", refusal.reason),
        ),
    }
}
