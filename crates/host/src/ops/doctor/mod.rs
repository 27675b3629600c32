//! Diagnoses why installed components do not work and suggests fixes, without running a harness.

mod duplicate_skills;
mod gates;
mod hooks;
mod native_plugins;
mod servers;
mod system;

use std::collections::BTreeMap;

use diagnostics::{Error, Result};
use harness::{Layout, Scope};
use mcp::{Caller, Secrets};
use package::Name;
use serde::Serialize;
use workspace::{Machine, Workspace};

use super::{
    inventory::{Inventory, read_inventory},
    watch::paths::try_read_manifest,
};
use crate::{
    plan::{PlanMode, PlannerOptions, planner::plan_manifest},
    target::context::TargetSet,
};

/// The result of one check.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// Area that was checked.
    pub topic: Topic,
    /// Result of the check.
    #[serde(rename = "verdict")]
    pub status: CheckStatus,
    /// Description of the result.
    pub message: String,
    /// Suggested fixes.
    pub fixes: Vec<String>,
}

/// The area of a [`Finding`], in report order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// The confinement that this system supports.
    Sandbox,
    /// The installed harnesses.
    Harnesses,
    /// Differences between the manifests and the applied state.
    Workspace,
    /// Components that harnesses hide until the user trusts them.
    Trust,
    /// Skills that a harness loads twice.
    Skills,
    /// Prerequisites for starting MCP servers.
    Servers,
    /// Prerequisites for running hooks.
    Hooks,
    /// The background service.
    Daemon,
}

/// The status of a [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    /// The check passed.
    Ok,
    /// The state may be intentional, or cannot be checked.
    Note,
    /// The check failed.
    Problem,
}

/// The inputs of the checks.
pub struct Doctor<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// Working directory and environment of the user.
    pub caller: &'a Caller,
    /// Workspaces to check: the user's, and the project's if there is one.
    pub workspaces: &'a [Workspace],
    /// Function that looks up the named secrets in the keyring.
    pub read_keyring: &'a dyn Fn(&[&str]) -> Result<Secrets>,
}

/// A workspace, read once for all checks. Without a manifest, its inventory is empty.
struct CheckedWorkspace<'a> {
    workspace: &'a Workspace,
    enabled_harnesses: Vec<Name>,
    inventory: Inventory,
    targets: TargetSet,
}

impl Finding {
    /// Creates a finding without fixes.
    pub fn new(topic: Topic, status: CheckStatus, message: impl Into<String>) -> Self {
        Self { topic, status, message: message.into(), fixes: Vec::new() }
    }

    /// Adds a fix.
    pub fn with_fix(mut self, fix: impl Into<String>) -> Self {
        self.fixes.push(fix.into());
        self
    }

    /// Creates one failed finding for each diagnostic in `error`.
    pub fn from_error(topic: Topic, error: Error) -> Vec<Self> {
        let to_finding = |problem: diagnostics::Diagnostic| {
            let finding = Self::new(topic, CheckStatus::Problem, problem.to_string());
            let finding = Self { fixes: problem.hints, ..finding };
            if finding.fixes.is_empty() {
                finding.with_fix("fix the error, and run `providerctl doctor` again")
            } else {
                finding
            }
        };
        error.problems.into_iter().map(to_finding).collect()
    }
}

impl Doctor<'_> {
    /// Runs every check except the daemon's. A failed check yields a finding and does not stop the
    /// other checks.
    pub fn run_checks(&self) -> Vec<Finding> {
        let layouts: Vec<_> = harness::list_builtin_layouts()
            .cloned()
            .chain(provider_client::list_registered_layouts(&self.machine.dirs))
            .collect();
        let mut findings = system::check_confinement();
        let mut workspaces = Vec::new();
        for workspace in self.workspaces {
            findings.extend(check_workspace(workspace));
            match CheckedWorkspace::load(workspace, &layouts) {
                Ok(checked) => workspaces.push(checked),
                Err(error) => findings.extend(Finding::from_error(Topic::Workspace, error)),
            }
        }
        findings.extend(self.check_harnesses(&layouts, &workspaces));
        for layout in &layouts {
            findings.extend(native_plugins::check_native_plugins(layout, &workspaces));
        }
        findings.extend(self.check_gates(&layouts, &workspaces));
        findings.extend(self.check_duplicate_skills(&layouts, &workspaces));
        findings.extend(workspaces.iter().flat_map(|checked| self.check_servers(checked)));
        findings.extend(workspaces.iter().filter_map(|checked| self.check_hook_adapter(checked)));
        findings.sort_by_key(|finding| finding.topic);
        findings
    }
}

impl<'a> CheckedWorkspace<'a> {
    fn load(workspace: &'a Workspace, layouts: &[Layout]) -> Result<Self> {
        let links = workspace::Approvals::load(workspace)
            .map_or(BTreeMap::new(), |approvals| approvals.links);
        Ok(Self {
            workspace,
            // The workspace check has already reported any error in reading these files.
            enabled_harnesses: try_read_manifest(workspace)
                .map(|file| file.manifest.harnesses)
                .unwrap_or_default(),
            inventory: read_inventory(workspace, &()).unwrap_or_default(),
            targets: TargetSet::new(workspace, layouts.iter().map(|layout| &layout.id), links)?,
        })
    }
}

/// Checks that `workspace` matches its manifest.
fn check_workspace(workspace: &Workspace) -> Vec<Finding> {
    let (subject, flag) = match workspace.scope {
        Scope::Project => (format!("the project `{}`", workspace.root.display()), ""),
        Scope::User => ("your own setup".to_owned(), " --global"),
    };
    let create_finding =
        |status, state: &str| Finding::new(Topic::Workspace, status, format!("{subject} {state}"));
    if workspace.state.has_intent() {
        let interruption_finding =
            create_finding(CheckStatus::Problem, "has an apply that was interrupted");
        return vec![interruption_finding.with_fix(format!("run `providerctl recover{flag}`"))];
    }
    if !workspace.has_any_manifest() {
        return Vec::new();
    }
    let options = PlannerOptions { mode: PlanMode::Status, ..PlannerOptions::default() };
    let report = match plan_manifest(workspace, &options, &()) {
        Ok(plan) => plan.report,
        Err(error) => return Finding::from_error(Topic::Workspace, error),
    };
    vec![if report.has_differences() {
        create_finding(CheckStatus::Problem, "differs from its manifest").with_fix(format!(
            "`providerctl status{flag}` shows how, and `apply{flag}` resolves it"
        ))
    } else if report.needs_approval() {
        create_finding(
            CheckStatus::Problem,
            "has components that you have not approved on this machine",
        )
        .with_fix(format!("review them with `providerctl apply{flag}`"))
    } else {
        create_finding(CheckStatus::Ok, "is up to date")
    }]
}

/// Formats `items` as `a, b, c`, truncated to fit on one line.
fn format_truncated_list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    diagnostics::join_truncated(items, 6)
}
