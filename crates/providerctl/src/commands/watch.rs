//! Implements `providerctl watch` and `unwatch`.

use daemon::Client;
use diagnostics::Result;
use serde_json::json;
use workspace::Workspace;

use crate::{Exit, context::Context, render};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl watch\n  providerctl watch --auto-apply     Also ends the pause after an `undo`"
)]
pub(crate) struct Args {
    /// Also apply every change that needs no approval and has no conflict
    #[arg(long)]
    auto_apply: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl unwatch")]
pub(crate) struct UnwatchArgs {}

pub(crate) fn run(Args { auto_apply }: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    host::start_watching(&workspace, auto_apply, daemon::get_umask())?;
    let info = notify_daemon(&workspace)?;
    let output = json!({ "root": workspace.root.to_string_lossy(), "auto_apply": auto_apply, "watch": info });
    context.ui.print_summary(&output, |buf| {
        let mode = render::watch::format_mode(auto_apply);
        buf.push_line(format_args!("`{}` is {mode}", workspace.root.display()));
        match &info {
            Some(info) => render::watch::write_status(buf, info),
            None => render::watch::write_no_daemon_hint(buf),
        }
    });
    Ok(Exit::Success)
}

pub(crate) fn unwatch(_: UnwatchArgs, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let was_watched = host::stop_watching(&workspace)?;
    notify_daemon(&workspace)?;
    context.ui.print_summary(
        &json!({ "root": workspace.root.to_string_lossy(), "was_watched": was_watched }),
        |buf| {
            let verb = if was_watched { "is no longer" } else { "was not" };
            buf.push_line(format_args!("`{}` {verb} watched", workspace.root.display()));
        },
    );
    Ok(Exit::Success)
}

pub(super) fn notify_daemon(workspace: &Workspace) -> Result<Option<daemon::WatchInfo>> {
    Client::connect(&workspace.machine.dirs)
        .map_or(Ok(None), |mut client| client.refresh_watch(workspace))
}
