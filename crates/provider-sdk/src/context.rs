//! Defines the context of a provider's requests, and the checks that several operations share.

use std::{
    io,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender},
};

use diagnostics::IoContext;
use protocol::{
    ApplyRequest, BundleFile, Declaration, Operation, Profile, ProviderInfo, Reason, SealedPlan,
    TargetScope, bundle::Bundle,
};

use crate::{
    Incoming, Provider,
    error::{Result, create_unsupported_error},
};

/// The state that all requests of one process share.
pub(crate) struct ProviderContext<'a> {
    pub(crate) implementation: &'a dyn Provider,
    pub(crate) declaration: Declaration,
    pub(crate) info: ProviderInfo,
    /// The state directory that the host selected; `None` to store state in the target.
    pub(crate) state_dir: Option<PathBuf>,
    /// The destination of [`Incoming::warn`].
    pub(crate) warning_sender: Sender<String>,
    warning_receiver: Receiver<String>,
}

impl<'a> ProviderContext<'a> {
    pub(crate) fn new(implementation: &'a dyn Provider, state_dir: Option<PathBuf>) -> Self {
        use Operation::{Launch, SoftwareInstall, SoftwareRemove, SoftwareUpdate};
        let mut optional_operations = Vec::from_iter(implementation.launcher().map(|_| Launch));
        if implementation.software().is_some() {
            optional_operations.extend([SoftwareInstall, SoftwareUpdate, SoftwareRemove]);
        }
        let declaration = implementation.declaration();
        let info = declaration.build_info(&optional_operations);
        let (warning_sender, warning_receiver) = mpsc::channel();
        Self { implementation, declaration, info, state_dir, warning_sender, warning_receiver }
    }

    /// Takes the warnings that were reported since the last call.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        self.warning_receiver.try_iter().collect()
    }

    pub(crate) fn get_profile(&self, scope: Option<TargetScope>) -> Result<&Profile> {
        let create_scope_error = || {
            create_unsupported_error(format_args!(
                "the scope `{}`",
                TargetScope::format_name(scope)
            ))
        };
        self.info.find_profile(scope).ok_or_else(create_scope_error)
    }

    /// Opens an `ai-stp-bundle/2`, and validates it against the protocol and the provider.
    pub(crate) fn open_bundle(&self, bundle_file: &BundleFile) -> Result<Bundle> {
        let bundle = Bundle::open(bundle_file, &self.info)?;
        let whole_files = bundle.members.iter().filter(|member| member.contribution.is_none());
        self.validate_files(whole_files.map(|member| Incoming {
            path: &member.path,
            scope: bundle.scope,
            executable: member.state.executable,
            pack: &bundle.file,
            extent: member.extent,
            warnings: &self.warning_sender,
        }))?;
        Ok(bundle)
    }

    pub(crate) fn validate_files<'f>(
        &self,
        files: impl Iterator<Item = Incoming<'f>>,
    ) -> Result<()> {
        let validate_file = |file: Incoming<'_>| {
            self.implementation
                .validate(&file)
                .err()
                .map(|problem| format!("`{}`: {problem}", file.path))
        };
        let problems: Vec<_> = files.filter_map(validate_file).collect();
        if problems.is_empty() {
            return Ok(());
        }
        Err(Reason::UnsupportedNativeSurface.with_detail(problems.join("; ")))
    }
}

/// Rejects a `plan` that has expired, or that another release of the provider created.
pub(crate) fn check_plan_current(plan: &SealedPlan, request: &ApplyRequest) -> Result<()> {
    if plan.expires_at.is_expired() {
        return Err(
            Reason::Stale.with_detail(format!("the plan has expired at {}", plan.expires_at))
        );
    }
    if plan.provider_release_digest != request.release_digest {
        let (planned, current) = (plan.provider_release_digest, request.release_digest);
        let detail = format!("the plan is for the provider release {planned}, not {current}");
        return Err(Reason::Stale.with_detail(detail));
    }
    Ok(())
}

pub(crate) fn resolve_target(target: &Path) -> Result<PathBuf> {
    if !target.is_absolute() || !target.symlink_metadata().path_context("use", target)?.is_dir() {
        let cause = io::Error::other("a target must be an absolute directory path, not a symlink");
        return Err(cause).path_context("use", target)?;
    }
    Ok(target.canonicalize().path_context("use", target)?)
}
