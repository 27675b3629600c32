//! Implements `providerctl daemon`.

use std::{env, path::PathBuf};

use daemon::{Client, Hello, ServerProcessInfo, UserService, WorkspaceInfo};
use diagnostics::{Diagnostic, IoContext, Result};
use serde::Serialize;
use serde_json::json;
use workspace::Dirs;

use crate::{
    Exit,
    context::Context,
    render,
    ui::{BOLD, DIM, SUCCESS, StyledText},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl daemon start\n  providerctl daemon install     Start the daemon in every session"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

impl Args {
    /// Returns `true` if this process is a daemon worker, which runs one job.
    pub(super) fn is_worker(&self) -> bool {
        matches!(self.action, Action::Work)
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run the daemon in the foreground
    #[command(after_help = "Example:\n  providerctl daemon run")]
    Run {
        #[arg(long, hide = true)]
        detach: bool,
    },
    /// Start the daemon in the background, replacing a daemon of another build
    #[command(after_help = "Example:\n  providerctl daemon start")]
    Start,
    /// Stop the daemon after its jobs finish or abort
    #[command(after_help = "Example:\n  providerctl daemon stop")]
    Stop,
    /// Show the daemon's status, watched workspaces and shared servers; exit with 1 if it is not running
    #[command(after_help = "Example:\n  providerctl daemon status")]
    Status,
    /// Write, enable and start a systemd user unit, or a launchd agent on macOS
    #[command(after_help = "Example:\n  providerctl daemon install")]
    Install,
    /// Stop and delete the systemd user unit or launchd agent
    #[command(after_help = "Example:\n  providerctl daemon uninstall")]
    Uninstall,
    #[command(hide = true)]
    Work,
}

#[derive(Serialize)]
struct Status {
    running: bool,
    #[serde(flatten)]
    hello: Option<Hello>,
    same_build: bool,
    socket: PathBuf,
    log: PathBuf,
    unit: Option<PathBuf>,
    workspaces: Vec<WorkspaceInfo>,
    servers: Vec<ServerProcessInfo>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    match args.action {
        Action::Run { detach } => {
            detach.then(daemon::detach).transpose()?;
            daemon::run(context.load_machine()?, &context.resolve_policy_options()?)?;
        }
        Action::Work => daemon::run_worker(&super::query::answer_query)?,
        Action::Start => start_daemon(context, &context.resolve_dirs()?)?,
        Action::Stop => stop_daemon(context, &context.resolve_dirs()?)?,
        Action::Status => return print_status(context, &context.resolve_dirs()?),
        Action::Install => install_unit(context, &context.resolve_dirs()?)?,
        Action::Uninstall => uninstall_unit(context, &context.resolve_dirs()?)?,
    }
    Ok(Exit::Success)
}

fn start_daemon(context: &Context, dirs: &Dirs) -> Result<()> {
    let policy_files = context.resolve_policy_options()?;
    let (client, verb) = match Client::connect(dirs) {
        Some(client) if client.is_same_build() => (client, "is already running"),
        Some(other) => (
            other.stop(dirs).and_then(|()| daemon::start_daemon(dirs, &policy_files))?,
            "restarted",
        ),
        None => (daemon::start_daemon(dirs, &policy_files)?, "started"),
    };
    let pid = client.hello.pid;
    context.ui.print_summary(&json!({ "running": true, "pid": pid }), |buf| {
        buf.push_line(format_args!("the daemon {verb}, as process {pid}"));
    });
    Ok(())
}

fn stop_daemon(context: &Context, dirs: &Dirs) -> Result<()> {
    let was_running = Client::connect(dirs).map(|client| client.stop(dirs)).transpose()?.is_some();
    context.ui.print_summary(&json!({ "running": false, "stopped": was_running }), |buf| {
        buf.push_line(if was_running { "the daemon stopped" } else { "the daemon is not running" });
    });
    Ok(())
}

fn print_status(context: &Context, dirs: &Dirs) -> Result<Exit> {
    let (mut client, unit) = (Client::connect(dirs), UserService::new(dirs));
    let status = Status {
        running: client.is_some(),
        same_build: client.as_ref().is_some_and(Client::is_same_build),
        workspaces: client.as_mut().map(Client::list_workspaces).transpose()?.unwrap_or_default(),
        servers: client.as_mut().map(Client::list_servers).transpose()?.unwrap_or_default(),
        hello: client.map(|client| client.hello),
        socket: daemon::get_socket_path(dirs),
        log: daemon::get_log_path(dirs),
        unit: unit.is_installed().then_some(unit.path),
    };
    context.ui.print_summary(&status, |buf| status.render(buf));
    Ok(if status.running { Exit::Success } else { Exit::Failed })
}

impl Status {
    fn render(&self, buf: &mut StyledText) {
        let Some(Hello { version, pid, started, .. }) = &self.hello else {
            buf.push_line("the daemon is not running");
            return buf.push_hint(
                "`providerctl daemon start` starts it; only `watch` and shared servers need it",
            );
        };
        buf.push_styled(SUCCESS, "running");
        buf.push_line(format_args!(" {version} as process {pid}, since {started}"));
        let files = [
            ("socket", Some(&self.socket)),
            ("log", Some(&self.log)),
            ("unit", self.unit.as_ref()),
        ];
        for (label, path) in files {
            if let Some(path) = path {
                buf.push_styled(DIM, format_args!("  {label:<7}")).push_line(path.display());
            }
        }
        for WorkspaceInfo { root, watch, .. } in &self.workspaces {
            if let Some(watch_info) = watch {
                buf.push_styled(BOLD, root.display());
                buf.push_line(format_args!(
                    " is {}",
                    render::watch::format_mode(watch_info.auto_apply)
                ));
                render::watch::write_status(buf, watch_info);
            }
        }
        for process in &self.servers {
            buf.push("server ").push_styled(BOLD, &process.name);
            buf.push(format_args!(" of {}: ", process.workspace.display()));
            buf.push_line(render::watch::format_server_process(process));
        }
        if self.servers.is_empty() && self.workspaces.iter().all(|info| info.watch.is_none()) {
            buf.push_hint("no workspace is watched: run `providerctl watch` in a workspace");
        }
        if !self.same_build {
            buf.push_hint(
                "the daemon is a different build; `providerctl daemon start` replaces it",
            );
        }
    }
}

fn install_unit(context: &Context, dirs: &Dirs) -> Result<()> {
    let unit = UserService::new(dirs);
    let executable = env::current_exe().path_context("find", "providerctl")?;
    unit.install(&executable, &env::var_os("PATH").unwrap_or_default())?;
    let start_result = unit.load().and_then(|()| {
        Client::connect(dirs).map(|client| client.stop(dirs)).transpose()?;
        unit.start()
    });
    if let Err(error) = &start_result {
        let warning =
            Diagnostic::warning(format!("the unit could not be started: {error}")).hint(format!(
                "{0} starts it at your next login; `providerctl daemon start` needs no {0}",
                UserService::MANAGER
            ));
        context.ui.warn(&warning);
    }
    context.ui.print_summary(
        &json!({ "unit": unit.path, "started": start_result.is_ok() }),
        |buf| {
            let verb = if start_result.is_ok() { "installed and started" } else { "installed" };
            buf.push_line(format_args!("{verb} `{}`", unit.path.display()));
        },
    );
    Ok(())
}

fn uninstall_unit(context: &Context, dirs: &Dirs) -> Result<()> {
    let unit = UserService::new(dirs);
    let was_installed = unit.is_installed().then(|| unit.uninstall()).transpose()?.is_some();
    context.ui.print_summary(&json!({ "unit": unit.path, "removed": was_installed }), |buf| {
        match was_installed {
            true => buf.push_line(format_args!("removed `{}`", unit.path.display())),
            false => buf.push_line("no unit is installed"),
        }
    });
    Ok(())
}
