//! Implements `providerctl status`.

use daemon::{Client, EventKind, WatchInfo};
use diagnostics::Result;
use host::{BlockReason, PlanMode, PlannerOptions, Report};
use serde::Serialize;
use workspace::Workspace;

use crate::{Exit, context::Context, recursive::RecursiveOption, render, ui::StyledText};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl status --check     For CI: it needs no state, network or secrets"
)]
pub(crate) struct Args {
    /// Exit with 3 if anything has drifted or is pending
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    recursive: RecursiveOption,
}

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    report: &'a Report,
    watch: Option<WatchSummary>,
}

/// The watch configuration, and the reasons that block auto-apply.
#[derive(Serialize)]
struct WatchSummary {
    auto_apply: bool,
    #[serde(rename = "holds")]
    block_reasons: Vec<BlockReason>,
    /// The watch state that the daemon reports, if it is running.
    daemon: Option<WatchInfo>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    args.recursive.run(context, |workspace| print_status(&args, workspace, context))
}

fn print_status(args: &Args, workspace: &Workspace, context: &Context) -> Result<Exit> {
    let planner_options = PlannerOptions { mode: PlanMode::Status, ..PlannerOptions::default() };
    let report =
        host::plan_manifest(workspace, &planner_options, &context.ui.new_progress())?.report;
    let status = Status { report: &report, watch: WatchSummary::load(workspace, &report)? };
    context.ui.print_summary(&status, |buf| {
        render::write_status(buf, &report, context.ui.verbosity);
        status.watch.iter().for_each(|summary| summary.render(buf));
        render::write_next_step(buf, &report, workspace.scope);
    });
    Ok(if args.check && report.has_differences() { Exit::Differences } else { Exit::Success })
}

impl WatchSummary {
    fn load(workspace: &Workspace, report: &Report) -> Result<Option<Self>> {
        let Some(watch) = host::read_watch_config(workspace)? else { return Ok(None) };
        let workspaces = Client::connect(&workspace.machine.dirs)
            .and_then(|mut client| client.list_workspaces().ok());
        let daemon = workspaces.into_iter().flatten().find(|info| info.root == workspace.root);
        Ok(Some(Self {
            auto_apply: watch.auto_apply,
            block_reasons: watch.list_block_reasons(report)?,
            daemon: daemon.and_then(|info| info.watch),
        }))
    }

    fn render(&self, buf: &mut StyledText) {
        buf.push_line(render::watch::format_mode(self.auto_apply));
        self.block_reasons.iter().for_each(|reason| {
            buf.push("  ").push_line(render::watch::format_block_reason(reason))
        });
        let Some(info) = &self.daemon else { return render::watch::write_no_daemon_hint(buf) };
        for event in info.to_status_events() {
            // The report covers the other event kinds, and is more recent.
            if matches!(event, EventKind::Failed { .. } | EventKind::Polling) {
                render::watch::write_event_kind(buf.push("  "), &event);
            }
        }
    }
}
