//! Implements `providerctl doctor`.

use daemon::{Client, EventKind, WorkspaceInfo};
use diagnostics::Result;
use host::doctor::{CheckStatus, Doctor, Finding, Topic};
use serde_json::json;
use workspace::{Machine, Workspace};

use crate::{
    Exit,
    context::Context,
    sys::keyring::Keyring,
    ui::{BOLD, ERROR, NOTE, SUCCESS, StyledText, pluralize},
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl doctor     Check the user configuration and the current project"
)]
pub(crate) struct Args {
    /// Exit with 3 if there is a problem
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let machine = context.load_machine()?;
    let caller = context.build_caller()?;
    // The home directory is not a valid project, so that error is ignored.
    let project = context.open_workspace().ok().filter(|_| !context.options.global);
    let workspaces: Vec<_> =
        project.into_iter().chain([Workspace::new_user(machine.clone())]).collect();
    let doctor = Doctor {
        machine: &machine,
        caller: &caller,
        workspaces: &workspaces,
        read_keyring: &Keyring::get_secrets,
    };
    let mut findings = doctor.run_checks();
    findings.extend(
        check_daemon(&machine).unwrap_or_else(|error| Finding::from_error(Topic::Daemon, error)),
    );

    let problem_count =
        findings.iter().filter(|finding| finding.status == CheckStatus::Problem).count();
    context.ui.print_result(&json!({ "findings": findings, "problems": problem_count }), |buf| {
        write_findings(buf, &findings);
        buf.end_line();
        match problem_count {
            0 => buf.push_styled(BOLD, "no problems").end_line(),
            _ => buf.push_styled(BOLD, pluralize(problem_count, "problem")).end_line(),
        }
    });
    Ok(if args.check && problem_count > 0 { Exit::Differences } else { Exit::Success })
}

fn check_daemon(machine: &Machine) -> Result<Vec<Finding>> {
    let new_finding = |status, message: String| Finding::new(Topic::Daemon, status, message);
    let Some(mut client) = Client::connect(&machine.dirs) else {
        let is_watched =
            |workspace: &&Workspace| matches!(host::read_watch_config(workspace), Ok(Some(_)));
        return Ok(vec![match host::list_workspaces(machine)?.iter().filter(is_watched).count() {
            0 => new_finding(CheckStatus::Ok, "not running, and no workspace is watched".into()),
            watch_count => new_finding(
                CheckStatus::Problem,
                format!("not running, with {} to watch", pluralize(watch_count, "workspace")),
            )
            .with_fix(
                "run `providerctl daemon start`, or `daemon install` to start it in every session",
            ),
        }]);
    };
    let process_status = format!("running as process {}", client.hello.pid);
    let mut findings = vec![match client.is_same_build() {
        true => new_finding(CheckStatus::Ok, process_status),
        false => {
            new_finding(CheckStatus::Note, format!("{process_status}, from a different build"))
                .with_fix("`providerctl daemon start` replaces it")
        }
    }];
    for WorkspaceInfo { root, watch, .. } in client.list_workspaces()? {
        let root = root.display();
        for event in watch.iter().flat_map(|info| info.to_status_events()) {
            let (status, message, fix) = match event {
                EventKind::Polling => (
                    CheckStatus::Note,
                    format!("the kernel's watch limit is reached, so the daemon polls `{root}`"),
                    "raise `fs.inotify.max_user_watches` with `sysctl`",
                ),
                EventKind::Failed { error } => (
                    CheckStatus::Problem,
                    format!("cannot reconcile `{root}`: {error}"),
                    "run `providerctl apply` there",
                ),
                _ => continue,
            };
            findings.push(new_finding(status, message).with_fix(fix));
        }
    }
    Ok(findings)
}

fn write_findings(buf: &mut StyledText, findings: &[Finding]) {
    for group in findings.chunk_by(|a, b| a.topic == b.topic) {
        buf.push_styled(BOLD, format!("{:?}", group[0].topic).to_lowercase()).end_line();
        for Finding { status, message, fixes, .. } in group {
            let (style, label) = match status {
                CheckStatus::Ok => (SUCCESS, "ok"),
                CheckStatus::Note => (NOTE, "note"),
                CheckStatus::Problem => (ERROR, "problem"),
            };
            buf.push("  ").push_styled(style, format_args!("{label:<8}")).push_line(message);
            fixes.iter().for_each(|fix| buf.push("          ").push_hint(fix));
        }
    }
}
