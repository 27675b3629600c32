//! Checks the confinement that this system supports, and the installed harnesses.

use std::path::PathBuf;

use harness::{Layout, Scope};
use sandbox::IsolationLevel;

use super::{CheckStatus, CheckedWorkspace, Doctor, Finding, Topic};

pub(super) fn check_confinement() -> Vec<Finding> {
    let support = sandbox::probe_support();
    let create_finding = |status, message: String| Finding::new(Topic::Sandbox, status, message);
    let limitation = support.error.as_ref().map(ToString::to_string).unwrap_or_default();
    let landlock_version = support.backend_version.unwrap_or_default();
    let describe_limitation = |consequence: &str, grant: Option<&str>| {
        let note = create_finding(CheckStatus::Note, format!("{limitation}, so {consequence}"));
        let grant = grant.map(|grant| {
            format!("for a third-party provider, run `providerctl provider grant ID {grant}`")
        });
        support
            .get_fix_hint()
            .map(str::to_owned)
            .into_iter()
            .chain(grant)
            .fold(note, Finding::with_fix)
    };
    let refusal = "third-party providers and confined servers are refused; all other features work";
    let mut findings = vec![match support.level {
        Some(IsolationLevel::Subpaths) => create_finding(
            CheckStatus::Ok,
            format!("full confinement: Landlock {landlock_version}, seccomp and mount namespaces"),
        ),
        Some(IsolationLevel::Paths) => describe_limitation(
            "a process that must be denied part of a directory is refused",
            Some("whole-target"),
        ),
        Some(IsolationLevel::Process) => describe_limitation(refusal, Some("all-files")),
        None => describe_limitation(refusal, None),
    }];
    if support.backend_version.is_some() && !support.confines_signals() {
        let message = "a confined server that may start processes can signal your other processes";
        findings.push(
            create_finding(CheckStatus::Note, message.to_owned())
                .with_fix("use Linux 6.12 or later"),
        );
    }
    findings
}

impl Doctor<'_> {
    /// Finds the program `name` on the caller's `PATH`.
    pub(super) fn find_program(&self, name: &str) -> Option<PathBuf> {
        which::which_in(name, self.caller.get_var("PATH"), &self.caller.dir).ok()
    }

    /// Returns `true` if the harness of `layout` is installed, or a manifest enables it.
    pub(super) fn is_in_use(&self, layout: &Layout, workspaces: &[CheckedWorkspace<'_>]) -> bool {
        self.find_harness_program(layout).is_some()
            || layout.has_home(&self.machine.homes)
            || is_enabled(layout, workspaces)
    }

    fn find_harness_program(&self, layout: &Layout) -> Option<PathBuf> {
        layout.programs.iter().find_map(|name| self.find_program(name))
    }

    pub(super) fn check_harnesses(
        &self,
        layouts: &[Layout],
        workspaces: &[CheckedWorkspace<'_>],
    ) -> Vec<Finding> {
        let used_layouts = layouts.iter().filter(|layout| self.is_in_use(layout, workspaces));
        let findings: Vec<_> =
            used_layouts.map(|layout| self.check_harness(layout, workspaces)).collect();
        if !findings.is_empty() {
            return findings;
        }
        let finding =
            Finding::new(Topic::Harnesses, CheckStatus::Note, "no harness is on this machine");
        vec![
            finding.with_fix(
                "install one, or list your team's harnesses in the manifest's `harnesses`",
            ),
        ]
    }

    fn check_harness(&self, layout: &Layout, workspaces: &[CheckedWorkspace<'_>]) -> Finding {
        let (id, homes) = (&layout.id, &self.machine.homes);
        let create_finding = |status, message| Finding::new(Topic::Harnesses, status, message);
        let home = layout
            .resolve_target(Scope::User, homes, &homes.home)
            .filter(|_| layout.has_home(homes));
        let presence = match (self.find_harness_program(layout), home) {
            (Some(program), _) => format!("{id} is installed at `{}`", program.display()),
            (None, Some(home)) => format!("{id} has a home at `{}`", home.dir.display()),
            (None, None) => {
                return create_finding(
                    CheckStatus::Note,
                    format!("{id} is in a manifest, but not on this machine"),
                )
                .with_fix("install it, or keep it in `harnesses` for other users");
            }
        };
        if is_enabled(layout, workspaces)
            || workspaces.iter().all(|checked| checked.enabled_harnesses.is_empty())
        {
            return create_finding(CheckStatus::Ok, presence);
        }
        create_finding(CheckStatus::Note, format!("{presence}, and no manifest names it"))
            .with_fix(format!("add `{id}` to `harnesses` to install into it too"))
    }
}

fn is_enabled(layout: &Layout, workspaces: &[CheckedWorkspace<'_>]) -> bool {
    workspaces.iter().any(|checked| checked.enabled_harnesses.contains(&layout.id))
}
