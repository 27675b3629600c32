//! Exposes protocol v3 as typed calls on one target. Each run can access only the files that its
//! request names, and each response is checked against the request.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::{self, Output},
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, SystemTime},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use protocol::{
    Applied, ApplyRequest, BundleFile, Digest, EchoError, Expiry, Operation, PlanOptions,
    PlanRequest, Planned, Profile, ProviderInfo, RecoveryMode, Refusal, RelPath, Request,
    RequestField, SealedPlan, Step, TargetScope, VERSION, Validated, status::Status,
};
use providerctl_fs::durable;
use sandbox::{Confinement, IsolationLevel};
use serde::de::DeserializeOwned;

use crate::process::{
    access_policy::{Access, AccessPolicy},
    command::{ProviderCommand, format_excerpt},
};

/// Validity period of a plan: long enough for a download, or for the user to review the plan.
const PLAN_LIFETIME: Duration = Duration::from_secs(3600);

const PLAN_FILE: &str = "plan.json";

/// A client for one provider and one target.
#[derive(Clone)]
pub struct Client<'a> {
    /// The command that runs the provider.
    pub program: ProviderCommand<'a>,
    /// The provider's reply to `provider-info`.
    pub info: ProviderInfo,
    /// The digest of the executable.
    pub release_digest: Digest,
    /// The real path of the target directory.
    pub target: PathBuf,
    /// The scope of the target; `None` is global.
    pub scope: Option<TargetScope>,
    /// The policy that restricts a third-party provider to its own paths in the target.
    pub access_policy: Option<AccessPolicy>,
}

/// A plan, and the file that its provider reads it from.
pub struct PlanFile {
    /// The plan, with its digest.
    pub plan: SealedPlan,
    /// The file that contains the plan.
    pub path: PathBuf,
}

impl PlanFile {
    pub(crate) fn save(plan: SealedPlan, dir: &Path) -> Result<Self> {
        let path = dir.join(PLAN_FILE);
        fs::write(&path, plan.to_json()).path_context("write", &path)?;
        Ok(Self { plan, path })
    }

    /// Loads the plan in `dir`, unless it is missing or truncated.
    pub(crate) fn load(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(PLAN_FILE);
        let plan = durable::read_file(&path)?.and_then(|json| serde_json::from_slice(&json).ok());
        Ok(plan.map(|plan| Self { plan, path }))
    }

    /// Builds the request that runs `step` of the plan. `bundle` is the path of its bundle, if any.
    pub(crate) fn build_request(&self, step: Step, bundle: Option<&Path>) -> ApplyRequest {
        let commit =
            ApplyRequest::new_commit(&self.plan, self.path.clone(), bundle.map(Path::to_owned));
        ApplyRequest { step, ..commit }
    }
}

/// Generates a unique operation id.
pub(crate) fn new_operation_id() -> String {
    static OPERATION_COUNT: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!(
        "operation_{now:x}_{:x}_{}",
        process::id(),
        OPERATION_COUNT.fetch_add(1, Ordering::Relaxed)
    )
}

/// Returns the profile that `info` declares for `scope`, or fails if there is none.
pub fn get_profile(info: &ProviderInfo, scope: Option<TargetScope>) -> Result<&Profile> {
    info.find_profile(scope).ok_or_else(|| {
        let message = format!(
            "provider `{}` has no {} scope",
            info.provider_id,
            TargetScope::format_name(scope)
        );
        Error::new(ErrorKind::Refused, message)
    })
}

impl Client<'_> {
    pub(crate) fn profile(&self) -> Result<&Profile> {
        get_profile(&self.info, self.scope)
    }

    /// Returns forward mode, if the provider supports it.
    pub(crate) fn choose_recovery_mode(&self) -> Option<RecoveryMode> {
        let is_supported = self.info.plan_request_fields.contains(&RequestField::RecoveryMode);
        is_supported.then_some(RecoveryMode::Forward)
    }

    /// Returns the directory that is passed to the provider as its target: the target or its
    /// working copy.
    pub fn get_directory(&self) -> &Path {
        self.access_policy.as_ref().map_or(&self.target, AccessPolicy::get_directory)
    }

    /// Restricts the provider's writes to `paths`.
    pub fn restrict_writes<'p>(&mut self, paths: impl IntoIterator<Item = &'p RelPath>) {
        if let Some(policy) = &mut self.access_policy {
            policy.restrict_writes(paths);
        }
    }

    /// Lists the outermost relative paths in the target that the provider may not change.
    pub fn list_restricted_paths(&self) -> Result<BTreeSet<PathBuf>> {
        self.access_policy.as_ref().map_or(Ok(BTreeSet::new()), AccessPolicy::list_restricted_paths)
    }

    /// Lists the state files that the provider stores in the target.
    pub fn list_state_files(&self) -> Result<Vec<PathBuf>> {
        self.access_policy.as_ref().map_or(Ok(Vec::new()), AccessPolicy::list_state_files)
    }

    /// Fails unless `paths`, which the provider created in violation of its access policy, is
    /// empty.
    pub fn reject_unexpected_paths(&self, paths: &[&PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let (name, path_list) = (&self.program.name, format_excerpt(&paths.join("`, `")));
        let message = format!(
            "{name} wrote `{path_list}` in `{}`, which it was not asked to write",
            self.target.display()
        );
        Err(Error::new(ErrorKind::Provider, message)
            .hint("if these paths are its state files, register it again with `--record NAME`"))
    }

    /// Converts the warnings in this provider's `plan` to diagnostics.
    pub fn list_warnings(&self, plan: &SealedPlan) -> Vec<Diagnostic> {
        let to_diagnostic =
            |text| Diagnostic::warning(format!("{}: {}", self.program.name, format_excerpt(text)));
        plan.list_warnings().map(to_diagnostic).collect()
    }

    /// Queries the status of the target.
    pub fn get_status(&self) -> Result<Status> {
        let is_scoped = self.info.status_request_fields.contains(&RequestField::TargetScope);
        let scope = self.scope.filter(|_| is_scoped);
        let request = Request::Status { target: self.target.clone(), scope };
        let status: Status = self.send_request(&request)?;
        let echoes = [
            ("protocol_version", status.protocol_version == VERSION),
            ("provider_id", status.provider_id == self.info.provider_id),
            ("harness_id", status.harness_id == self.info.harness_id),
            ("canonical_target", status.canonical_target == self.target),
        ];
        self.check_echoed_fields(&request, &echoes).map(|()| status)
    }

    pub(crate) fn validate_bundle(&self, bundle: &BundleFile) -> Result<()> {
        let request = Request::Validate { target: self.target.clone(), bundle: bundle.clone() };
        let reply: Validated = self.send_request(&request)?;
        let echoes = [("bundle_digest", reply.bundle == bundle.echo), ("valid", reply.valid)];
        self.check_echoed_fields(&request, &echoes)
    }

    pub(crate) fn build_plan_request(
        &self,
        operation: Operation,
        options: PlanOptions,
    ) -> PlanRequest {
        PlanRequest {
            target: self.target.clone(),
            operation,
            release_digest: self.release_digest,
            operation_id: new_operation_id(),
            expires_at: Expiry::after(PLAN_LIFETIME),
            options: PlanOptions { scope: self.scope, ..options },
        }
    }

    pub(crate) fn plan(&self, request: &PlanRequest) -> Result<SealedPlan> {
        let to_error =
            |refusal| self.program.create_refusal_error(&Request::Plan(request.clone()), &refusal);
        self.try_plan(request)?.map_err(to_error)
    }

    /// Plans like [`plan`](Self::plan), but returns a refusal for the caller to handle.
    pub(crate) fn try_plan(&self, request: &PlanRequest) -> Result<Result<SealedPlan, Refusal>> {
        let wire_request = Request::Plan(request.clone());
        let reply: Result<Planned, _> = self.try_send_request(&wire_request)?;
        if let Ok(planned) = &reply {
            planned
                .check(request, &self.info)
                .map_err(|cause| self.program.create_failure_error(&wire_request, cause))?;
        }
        Ok(reply.map(|planned| planned.plan))
    }

    pub(crate) fn apply(&self, request: ApplyRequest, plan: &SealedPlan) -> Result<Applied> {
        self.try_apply(&request, plan)?.map_err(|refusal| {
            self.program.create_refusal_error(&Request::Apply(request), &refusal)
        })
    }

    /// Applies like [`apply`](Self::apply), but returns a refusal for the caller to handle.
    pub(crate) fn try_apply(
        &self,
        request: &ApplyRequest,
        plan: &SealedPlan,
    ) -> Result<Result<Applied, Refusal>> {
        self.parse_apply_reply(request, plan, &self.run_request(&Request::Apply(request.clone()))?)
    }

    /// Parses and checks the reply to `request` in `output`.
    pub(crate) fn parse_apply_reply(
        &self,
        request: &ApplyRequest,
        plan: &SealedPlan,
        output: &Output,
    ) -> Result<Result<Applied, Refusal>> {
        let wire_request = Request::Apply(request.clone());
        let reply: Result<Applied, _> = self.program.parse_output(&wire_request, output)?;
        if let Ok(applied) = &reply {
            applied
                .check(request, plan)
                .map_err(|cause| self.program.create_failure_error(&wire_request, cause))?;
        }
        Ok(reply)
    }

    /// Fails on the first mismatch in `echoes`, which pairs field names with comparison results.
    pub(crate) fn check_echoed_fields(
        &self,
        request: &Request,
        echoes: &[(&'static str, bool)],
    ) -> Result<()> {
        match echoes.iter().find(|(_, matches)| !matches) {
            Some((field, _)) => Err(self.program.create_failure_error(request, EchoError(field))),
            None => Ok(()),
        }
    }

    pub(crate) fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.try_send_request(request)?
            .map_err(|refusal| self.program.create_refusal_error(request, &refusal))
    }

    pub(crate) fn try_send_request<T: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<Result<T, Refusal>> {
        self.program.parse_output(request, &self.run_request(request)?)
    }

    pub(crate) fn run_request(&self, request: &Request) -> Result<Output> {
        let mut confinement = self.program.confinement.clone();
        let access = grant_named_files(request, &mut confinement);
        let directory = self.get_directory();
        match access {
            Access::Read => confinement.read(directory),
            Access::Write => confinement.write(directory),
        };
        if directory != self.target {
            confinement.level(IsolationLevel::Subpaths).bind(directory, &self.target);
        } else if let Some(policy) = &self.access_policy {
            policy.apply_to_sandbox(access, &mut confinement)?;
        }
        self.program.run(request, confinement)
    }
}

/// Grants the files that `request` names besides its target. Returns the access to the target.
fn grant_named_files(request: &Request, confinement: &mut Confinement) -> Access {
    let mut allow_read = |path: &PathBuf| _ = confinement.read(path);
    match request {
        Request::Info | Request::Layout | Request::Status { .. } => {}
        Request::Validate { bundle, .. } => allow_read(&bundle.path),
        Request::Plan(PlanRequest { options, .. }) => {
            options
                .bundle
                .iter()
                .map(|bundle| &bundle.path)
                .chain(&options.prefix)
                .for_each(allow_read);
        }
        Request::Apply(apply) => {
            let bundle = apply.bundle.iter().map(|bundle| &bundle.path);
            bundle.chain([&apply.plan]).chain(&apply.software_artifacts).for_each(allow_read);
            let Some(prefix) = &apply.prefix else { return Access::Write };
            confinement.write(prefix);
        }
        Request::Recover { .. } => return Access::Write,
        Request::Launch { prefix, .. } => _ = confinement.write(prefix).stop_at_exec(),
    }
    Access::Read
}
