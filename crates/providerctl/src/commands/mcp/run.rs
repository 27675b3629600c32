//! Implements `providerctl mcp run`.

use std::env;

use diagnostics::{IoContext, Result};
use mcp::{McpServer, RelayOptions};
use package::Name;
use workspace::Dirs;

use super::session::Session;
use crate::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server name
    name: Name,
    /// Execute the server itself, for a relay that enforces its tool filter
    #[arg(long, hide = true)]
    direct: bool,
    /// Start a process immediately, even if the server is lazy or shared
    #[arg(long, hide = true)]
    standalone: bool,
    /// The umask of the session that needs the server
    #[arg(long, hide = true)]
    umask: Option<u32>,
}

pub(super) fn run(
    Args { name, direct, standalone, umask }: Args,
    session: &Session,
) -> Result<Exit> {
    let workspace = McpServer::select_workspace(session.context.open_workspace()?);
    umask.into_iter().for_each(daemon::set_umask);
    let server = McpServer::load(&workspace, &name)?;
    let needs_relay = if standalone { server.has_local_filter() } else { server.needs_relay() };
    if server.is_remote() {
        bridge_server(session, &server)
    } else if needs_relay && !direct {
        relay_server(session, &server, &workspace.machine.dirs, standalone)
    } else {
        exec_server(session, &server)
    }
}

fn exec_server(session: &Session, server: &McpServer) -> Result<Exit> {
    let mut used_keyring = false;
    let values = server.resolve_values(&session.caller, |names| {
        used_keyring = session.uses_keyring;
        session.load_secrets(server, names)
    })?;
    if used_keyring && server.confinement().is_some() {
        // Only a single-threaded process can be confined, so re-exec with the secrets in the
        // environment.
        let mut launcher = session.build_launcher(server)?;
        return Err(sandbox::process::replace_process(launcher.envs(values.secrets())))
            .path_context("run", launcher.get_program());
    }
    Err(server.prepare_launch(&session.caller, &values)?.exec())
}

fn relay_server(
    session: &Session,
    server: &McpServer,
    dirs: &Dirs,
    is_standalone: bool,
) -> Result<Exit> {
    let values = session.resolve_values(server)?;
    let options = RelayOptions {
        executable: env::current_exe().path_context("find", "providerctl")?,
        umask: daemon::get_umask(),
        is_standalone,
        connect_to_pool: &|| daemon::connect_to_pool(dirs),
    };
    let is_success = server.relay_messages(&session.caller, &values, &options)?;
    Ok(if is_success { Exit::Success } else { Exit::Failed })
}

fn bridge_server(session: &Session, server: &McpServer) -> Result<Exit> {
    server.bridge_messages(&session.caller, session.resolve_values(server)?).map(|()| Exit::Success)
}
