//! Runs the checks common to all operations, and dispatches each request to its handler.

use std::{ffi::OsString, fs, path::Path};

use diagnostics::IoContext;
use protocol::{
    Applied, ApplyRequest, BundleFile, Operation, Plan, PlanRequest, Planned, Reason, RecoveryMode,
    Refused, Request, SealedPlan, State, Step, Validated,
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    context::{ProviderContext, resolve_target},
    error::{Result, create_unsupported_error},
    operations::{
        delta,
        software::InstallPrefix,
        stateful::{self, OperationContext},
    },
};

/// Returns the JSON response to `request`, which may be a refusal.
pub(crate) fn handle_request(provider: &ProviderContext<'_>, request: &Request) -> String {
    dispatch_request(provider, request).unwrap_or_else(|refusal| {
        let (state, bundle) = match request {
            Request::Validate { bundle, .. } => (None, Some(bundle.echo.clone())),
            _ => (Some(State::Refused), None),
        };
        protocol::to_canonical_json(&Refused { state, bundle, rejected: true, refusal })
    })
}

fn dispatch_request(provider: &ProviderContext<'_>, request: &Request) -> Result<String> {
    match request {
        Request::Info => to_json(&provider.info),
        Request::Layout => to_json(&get_layout(provider)?),
        Request::Status { target, scope } => {
            to_json(&stateful::read_status(&OperationContext::new(provider, target, *scope)?)?)
        }
        Request::Validate { target, bundle } => {
            to_json(&validate_bundle(provider, target, bundle)?)
        }
        Request::Plan(request) => to_json(&plan_operation(provider, request)?),
        Request::Apply(request) => to_json(&apply_operation(provider, request)?),
        Request::Recover { target } => {
            to_json(&stateful::recover(&OperationContext::new(provider, target, None)?)?)
        }
        Request::Launch { target, prefix, args } => launch_harness(provider, target, prefix, args),
    }
}

fn get_layout(provider: &ProviderContext<'_>) -> Result<Box<RawValue>> {
    let layout =
        provider.implementation.layout().ok_or_else(|| create_unsupported_error("`layout`"))?;
    RawValue::from_string(layout).map_err(|cause| {
        Reason::ProviderUnavailable.with_detail(format!("the layout is not JSON: {cause}"))
    })
}

fn validate_bundle(
    provider: &ProviderContext<'_>,
    target: &Path,
    bundle: &BundleFile,
) -> Result<Validated> {
    resolve_target(target)?;
    if delta::is_delta(bundle) {
        delta::validate_in_any_scope(provider, bundle)?;
    } else {
        provider.open_bundle(bundle)?;
    }
    Ok(Validated { bundle: bundle.echo.clone(), valid: true })
}

fn plan_operation(provider: &ProviderContext<'_>, request: &PlanRequest) -> Result<Planned> {
    let options = &request.options;
    check_supported(provider, request)?;
    // Earlier requests to this process may have validated other files.
    provider.take_warnings();
    let context = OperationContext::new(provider, &request.target, options.scope)?;
    context.check_idle()?;
    let mut plan =
        Plan::from_request(request, &provider.info, context.profile, context.read_digest()?);
    plan.canonical_target.clone_from(&context.target);
    if plan.operation.is_software() {
        resolve_prefix(provider, options.prefix.as_deref())?
            .plan_operation(&mut plan, options.software_version.as_deref())?;
    } else if let Some(bundle) = options.bundle.as_ref().filter(|file| delta::is_delta(file)) {
        delta::plan(&context, &mut plan, bundle)?;
    } else {
        let section = options.instruction_section.as_deref();
        stateful::build_delta(&context, &mut plan, options.bundle.as_ref(), section)?;
    }
    provider.take_warnings().iter().for_each(|message| plan.add_warning(message));
    Ok(plan.into_sealed().path_context("plan for", &context.target)?.into())
}

fn check_supported(provider: &ProviderContext<'_>, request: &PlanRequest) -> Result<()> {
    use Operation::{Install, Launch, Remove, Replace};
    let (operation, options) = (request.operation, &request.options);
    if !provider.info.supports(operation) || operation == Launch {
        return Err(create_unsupported_error(format_args!("planning `{operation}`")));
    }
    if let Some(profile) = &options.permission_profile {
        let detail = format!("unknown permission profile {profile:?}");
        return Err(Reason::UnsupportedPermissionProfile.with_detail(detail));
    }
    if options.capture_mode.is_some() {
        return Err(create_unsupported_error("`--capture-mode`"));
    }
    let accepts_options = matches!(operation, Install | Replace | Remove);
    if !accepts_options && (options.recovery_mode.is_some() || options.bundle.is_some()) {
        return Err(create_unsupported_error(format_args!(
            "`{operation}` with a bundle or in forward mode"
        )));
    }
    Ok(())
}

fn apply_operation(provider: &ProviderContext<'_>, request: &ApplyRequest) -> Result<Applied> {
    let plan = read_plan(request)?;
    let context = OperationContext::new(provider, &request.target, plan.target_scope)?;
    let bundle = request.bundle.as_ref();
    let is_match =
        plan.provider_id == provider.info.provider_id && plan.canonical_target == context.target;
    if !is_match || plan.bundle.as_ref() != bundle.map(|bundle| &bundle.echo) {
        let detail =
            "the plan's `provider_id`, `canonical_target` or bundle differs from the request";
        return Err(Reason::Stale.with_detail(detail));
    }
    if request.step != Step::Commit && plan.recovery_mode != Some(RecoveryMode::Forward) {
        return Err(create_unsupported_error("`--prepare` or `--cancel` outside forward mode"));
    }
    if plan.operation.is_software() {
        resolve_prefix(provider, request.prefix.as_deref())?.apply_plan(&plan, request)
    } else if let Some(bundle) = bundle.filter(|file| delta::is_delta(file)) {
        delta::apply(&context, &plan, request, bundle)
    } else {
        stateful::apply(&context, &plan, request)
    }
}

fn resolve_prefix<'p>(
    provider: &ProviderContext<'p>,
    path: Option<&'p Path>,
) -> Result<InstallPrefix<'p>> {
    let software = provider
        .implementation
        .software()
        .ok_or_else(|| create_unsupported_error("installing software"))?;
    let path = path.filter(|path| path.is_absolute());
    let path =
        path.ok_or_else(|| create_unsupported_error("software without an absolute `--prefix`"))?;
    Ok(InstallPrefix { software, path })
}

/// Replaces this process with the harness. Returns only on failure.
fn launch_harness(
    provider: &ProviderContext<'_>,
    target: &Path,
    prefix: &Path,
    args: &[OsString],
) -> Result<String> {
    let launcher =
        provider.implementation.launcher().ok_or_else(|| create_unsupported_error("`launch`"))?;
    let mut command = launcher.command(&resolve_target(target)?, prefix);
    Err(crate::sys::replace_process(command.args(args)))
        .path_context("start", command.get_program())?
}

fn read_plan(request: &ApplyRequest) -> Result<SealedPlan> {
    let bytes = fs::read(&request.plan).path_context("read", &request.plan)?;
    let plan = serde_json::from_slice::<SealedPlan>(&bytes).ok();
    plan.filter(|plan| plan.digest() == request.plan_digest).ok_or_else(|| {
        let path = request.plan.display();
        Reason::DigestMismatch.with_detail(format!("`{path}` does not match `--plan-digest`"))
    })
}

fn to_json(response: &impl Serialize) -> Result<String> {
    serde_json::to_string(response).map_err(|cause| {
        Reason::ProviderUnavailable.with_detail(format!("cannot serialize the response: {cause}"))
    })
}
