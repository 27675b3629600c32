//! Runs the conformance suite for provider authors: queries the provider, applies, kills it and
//! recovers, in temporary targets and under the production confinement.

mod crash;
mod delta;
mod fixture;
mod invalid_bundles;
mod lifecycle;
mod wire;

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Layout;
use protocol::{Profile, TargetScope, bundle};
use serde::Serialize;
use tempfile::TempDir;
use workspace::Dirs;

use self::fixture::Fixture;
use crate::{
    process::command::ProviderCommand,
    registry::{
        RegisteredProvider, layouts,
        unverified::{RunOptions, UnverifiedProvider, query_layout},
    },
};

/// The results of a conformance run.
#[derive(Debug, Serialize)]
pub struct ConformanceReport {
    /// `true` if every case passed.
    pub conforms: bool,
    /// The cases, in the order that they ran.
    pub cases: Vec<CaseResult>,
}

/// The outcome of one case.
#[derive(Debug, Serialize)]
pub struct CaseResult {
    /// The scope of the case, unless it covers the provider as a whole.
    pub scope: Option<String>,
    /// The expected behavior.
    pub name: String,
    /// The failure message, if the case failed.
    pub failure: Option<String>,
}

/// The name of a case and its check function.
type Case = (&'static str, fn(&Fixture<'_>) -> Result<()>);

impl CaseResult {
    fn new<T>(profile: Option<&Profile>, name: &str, outcome: &Result<T>) -> Self {
        let failure = outcome.as_ref().err().map(|error| {
            let hints = error.problems.iter().flat_map(|problem| &problem.hints);
            hints.fold(error.to_string(), |text, hint| format!("{text}; {hint}"))
        });
        let scope = profile.map(|profile| TargetScope::format_name(profile.target_scope));
        Self { scope, name: name.to_owned(), failure }
    }
}

impl UnverifiedProvider {
    /// Runs every case. Fails only if the cases cannot be run.
    pub fn check(&self, dirs: &Dirs, options: &RunOptions) -> Result<ConformanceReport> {
        let program = self.build_command(options);
        let identity = self.identify(&program, options);
        let mut cases = vec![CaseResult::new(None, "`provider-info` is valid", &identity)];
        if let Ok(provider) = identity {
            let mut layout = layouts::find_layout(dirs, &provider.harness)?;
            if layout.is_none()
                && provider.info.projection_profile.accepts_format(protocol::delta::FORMAT)
            {
                let queried_layout = query_layout(&program);
                cases.push(CaseResult::new(None, "`layout` is valid", &queried_layout));
                layout = queried_layout.ok();
            }
            for profile in provider.info.profiles() {
                cases.extend(check_profile(&provider, &program, profile, layout.as_ref())?);
            }
        }
        Ok(ConformanceReport { conforms: cases.iter().all(|case| case.failure.is_none()), cases })
    }
}

fn check_profile(
    provider: &RegisteredProvider,
    program: &ProviderCommand<'_>,
    profile: &Profile,
    layout: Option<&Layout>,
) -> Result<Vec<CaseResult>> {
    let mut results = Vec::new();
    // A provider with no namespace in a scope has no cases there.
    let Some(route) = fixture::select_route(profile, layout) else { return Ok(results) };
    let mut run_named_case = |name: &str, case: &dyn Fn(&Fixture<'_>) -> Result<()>| {
        let dir = TempDir::new().path_context("create", "a temporary directory")?;
        let outcome = case(&Fixture::new(provider, program, profile, &route, dir.path())?);
        // Missing sandbox support is a failure of the system, not of the provider.
        let outcome = match outcome {
            Err(error) if error.kind == ErrorKind::Refused => return Err(error),
            outcome => outcome,
        };
        results.push(CaseResult::new(Some(profile), name, &outcome));
        Ok(())
    };
    if profile.accepts_format(bundle::FORMAT) {
        wire::CASES.iter().try_for_each(|(name, case)| run_named_case(name, case))?;
        for defect in &invalid_bundles::DEFECTS {
            run_named_case(&format!("refuses a bundle with {}", defect.name), &|fixture| {
                defect.check(fixture)
            })?;
        }
        lifecycle::CASES
            .iter()
            .chain(&crash::CASES)
            .try_for_each(|(name, case)| run_named_case(name, case))?;
    }
    if profile.accepts_format(protocol::delta::FORMAT) {
        delta::CASES.iter().try_for_each(|(name, case)| run_named_case(name, case))?;
    }
    Ok(results)
}

/// Fails a case with `message` unless `condition` is true.
fn ensure(condition: bool, message: impl Into<String>) -> Result<()> {
    if condition { Ok(()) } else { fail_case(message) }
}

fn fail_case(message: impl Into<String>) -> Result<()> {
    Err(Error::new(ErrorKind::Provider, message))
}
