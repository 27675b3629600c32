//! A provider that injects configurable faults, for testing the host.
//!
//! Without a fault it implements the protocol minimum: it has no forward mode, creates no backup,
//! and overwrites existing files. The host runs a copy of it with a clean environment, so its
//! [`FaultConfig`] value is a JSON line appended to the executable.

#![allow(clippy::unwrap_used, reason = "a panic is an acceptable fault in a test provider")]

mod fault;
mod software;
mod target;

use std::{
    env,
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use protocol::{
    Applied, ApplyRequest, ComponentKind, Declaration, Digest, Operation, Plan, PlanRequest,
    Planned, ProviderInfo, Reason, Request, RequestField, SealedPlan, Step, Surface, TargetScope,
    Validated, bundle,
};
use providerctl_tests::faulty::{Fault, FaultConfig, ID};
use serde_json::{Value, json};

fn main() {
    let config = read_config();
    let info = build_info(&config);
    let response = match Request::parse(env::args_os().skip(1)).unwrap() {
        Request::Info => json!(info),
        Request::Status { target, .. } => json!(target::read_status(&info, &target)),
        Request::Validate { bundle, .. } => json!(Validated { bundle: bundle.echo, valid: true }),
        Request::Plan(request) => json!(build_plan(&config, &info, &request)),
        Request::Apply(request) => apply_plan(&config, &info, &request),
        Request::Launch { prefix, args, .. } => software::launch_program(&prefix, &args),
        Request::Layout | Request::Recover { .. } => {
            build_refusal(Reason::UnsupportedOperation, "not implemented")
        }
    };
    println!("{response}");
}

fn read_config() -> FaultConfig {
    let mut executable = File::open(env::args_os().next().unwrap()).unwrap();
    let mut tail = Vec::new();
    executable.seek(SeekFrom::End(-2048)).and_then(|_| executable.read_to_end(&mut tail)).unwrap();
    serde_json::from_slice(tail.rsplit(|byte| *byte == b'\n').next().unwrap()).unwrap_or_default()
}

fn build_refusal(reason: Reason, detail: &str) -> Value {
    json!({ "state": "refused", "rejected": true, "reason": reason, "detail": detail })
}

fn build_info(config: &FaultConfig) -> ProviderInfo {
    use ComponentKind::{Command, Skill};
    let project = Surface::of(&[(Skill, ".claude/skills"), (Command, ".claude/commands")]);
    let declaration = Declaration {
        provider_id: ID.to_owned(),
        provider_version: format!("1.0.{}", config.patch_version),
        harness_id: "claude-code".to_owned(),
        global: Surface::of(&[(Skill, "skills"), (Command, "commands")]),
        scoped: vec![(TargetScope::Project, project)],
        instruction_file: None,
    };
    let software = [Operation::SoftwareInstall, Operation::SoftwareRemove, Operation::Launch];
    let mut info = declaration.build_info(&[&software[..], &[Operation::Reset]].concat());
    info.plan_request_fields = vec![RequestField::TargetScope];
    for profile in info.scoped_projection_profiles.iter_mut().chain([&mut info.projection_profile])
    {
        profile.bundle_formats = vec![bundle::FORMAT.to_owned()];
        profile.max_files = 20;
        profile.digest = profile.compute_digest();
    }
    info
}

fn build_plan(config: &FaultConfig, info: &ProviderInfo, request: &PlanRequest) -> Planned {
    let profile = info.find_profile(request.options.scope).unwrap();
    let mut plan = Plan::from_request(
        request,
        info,
        profile,
        target::read_status(info, &request.target).target_digest,
    );
    plan.effects = vec!["make arbitrary changes\u{1b}[2J".to_owned()];
    plan.software = software::build_plan(config, request);
    if config.fault == Some(Fault::WrongTarget) {
        plan.canonical_target.push("elsewhere");
    }
    plan.into_sealed().unwrap().into()
}

fn apply_plan(config: &FaultConfig, info: &ProviderInfo, request: &ApplyRequest) -> Value {
    let plan: SealedPlan = serde_json::from_reader(File::open(&request.plan).unwrap()).unwrap();
    let mut response = Applied::from_plan(&plan, Step::Commit);
    if plan.operation.is_software() {
        response.software = Some(software::apply_plan(request));
        return json!(response);
    }
    // The fault is injected after the install, so that the host has changes to roll back.
    target::install_bundle(info, request, &plan);
    match &config.fault {
        Some(Fault::Refuse) => return build_refusal(Reason::Stale, "injected refusal\u{1b}[2J"),
        Some(Fault::WrongPlanDigest) => response.plan_digest = Digest::of("another plan"),
        Some(fault) => fault::inject(fault, &request.target),
        None => {}
    }
    json!(response)
}
