//! Converts a request to a provider's arguments.

use std::{
    ffi::{OsStr, OsString},
    fmt::Display,
    path::Path,
};

use super::{ApplyRequest, BundleFile, PlanRequest, Request, Step};

impl Request {
    /// Returns the provider's arguments, excluding the program name.
    pub fn to_args(&self) -> Vec<OsString> {
        let mut args = Args(vec![self.command().to_string().into()]);
        match self {
            Self::Info | Self::Layout => {}
            Self::Status { target, scope } => {
                args.push_target(target);
                args.push_text("--target-scope", scope.as_ref());
            }
            Self::Validate { target, bundle } => {
                args.push_target(target);
                args.push_bundle(Some(bundle));
            }
            Self::Plan(request) => args.push_plan(request),
            Self::Apply(request) => args.push_apply(request),
            Self::Recover { target } => args.push_target(target),
            Self::Launch { target, prefix, args: harness_args } => {
                args.push_target(target);
                args.push_raw_values("--prefix", Some(prefix));
                args.0.push("--".into());
                args.0.extend(harness_args.iter().cloned());
            }
        }
        args.0
    }
}

struct Args(Vec<OsString>);

impl Args {
    fn push_raw_values(&mut self, flag: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for value in values {
            self.0.extend([flag.into(), value.as_ref().into()]);
        }
    }

    fn push_text(&mut self, flag: &str, value: Option<impl Display>) {
        self.push_raw_values(flag, value.map(|value| value.to_string()));
    }

    fn push_target(&mut self, target: &Path) {
        self.push_raw_values("--target", Some(target));
        self.0.push("--json".into());
    }

    fn push_bundle(&mut self, bundle: Option<&BundleFile>) {
        let Some(BundleFile { path, echo }) = bundle else { return };
        self.push_raw_values("--bundle", Some(path));
        self.push_raw_values("--bundle-format", Some(&echo.bundle_format));
        self.push_text("--bundle-digest", Some(echo.bundle_digest));
        self.push_text("--artifact-digest", Some(echo.artifact_digest));
        self.push_text("--bundle-size", Some(echo.bundle_size));
    }

    fn push_plan(&mut self, request: &PlanRequest) {
        let options = &request.options;
        self.push_target(&request.target);
        self.push_text("--operation", Some(request.operation));
        self.push_text("--provider-release-digest", Some(request.release_digest));
        self.push_raw_values("--operation-id", Some(&request.operation_id));
        self.push_text("--expires-at", Some(&request.expires_at));
        self.push_text("--target-scope", options.scope);
        self.push_text("--recovery-mode", options.recovery_mode);
        self.push_text("--capture-mode", options.capture_mode);
        self.push_raw_values("--instruction-section", &options.instruction_section);
        self.push_raw_values("--backup-ref", &options.backup_ref);
        self.push_raw_values("--permission-profile", &options.permission_profile);
        self.push_raw_values("--prefix", &options.prefix);
        self.push_raw_values("--software-version", &options.software_version);
        self.push_bundle(options.bundle.as_ref());
    }

    fn push_apply(&mut self, request: &ApplyRequest) {
        self.push_target(&request.target);
        self.push_raw_values("--plan", Some(&request.plan));
        self.push_text("--plan-digest", Some(request.plan_digest));
        self.push_text("--provider-release-digest", Some(request.release_digest));
        self.push_bundle(request.bundle.as_ref());
        self.push_raw_values("--prefix", &request.prefix);
        self.push_raw_values("--software-artifact", &request.software_artifacts);
        match request.step {
            Step::Prepare => self.0.push("--prepare".into()),
            Step::Cancel => self.0.push("--cancel".into()),
            Step::Commit => {}
        }
    }
}
