//! Implements `providerctl mcp list`.

use daemon::{Client, ServerProcessInfo};
use diagnostics::Result;
use mcp::McpServer;
use package::{HostRule, Name, Permissions};
use serde::Serialize;
use serde_json::json;

use super::describe_access;
use crate::{
    Exit,
    context::Context,
    render,
    ui::{BOLD, DIM, StyledText},
};

#[derive(Serialize)]
struct ServerRow<'a> {
    name: &'a Name,
    /// The package, or `None` for a server that the manifest defines.
    package: Option<&'a Name>,
    remote: bool,
    confined_to: Option<&'a Permissions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<&'a [HostRule]>,
    /// The command line or URL, with references unexpanded.
    endpoint: String,
    lazy: bool,
    shared: bool,
    /// `true` if the server is installed although `disabled` matches it, as a committed server is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    disabled: bool,
    /// The processes in the daemon: one for each set of secrets and working directory.
    processes: Vec<&'a ServerProcessInfo>,
}

pub(super) fn run(context: &Context) -> Result<Exit> {
    let workspace = McpServer::select_workspace(context.open_workspace()?);
    let servers = McpServer::load_all(&workspace)?;
    let has_shared = servers.iter().any(McpServer::is_shared);
    let mut daemon = has_shared.then(|| Client::connect(&workspace.machine.dirs)).flatten();
    let mut processes = daemon.as_mut().map(Client::list_servers).transpose()?.unwrap_or_default();
    processes.retain(|process| process.workspace == workspace.root);
    let mut rows: Vec<_> =
        servers.iter().map(|server| ServerRow::new(server, &processes)).collect();
    let manifest =
        workspace.has_any_manifest().then(|| host::load_merged_manifest(&workspace)).transpose()?;
    let mut unapplied_names: Vec<_> =
        manifest.iter().flat_map(|file| file.manifest.mcp.keys()).collect();
    unapplied_names.retain(|name| rows.iter().all(|row| row.name != *name));
    let disabled_names = manifest
        .as_ref()
        .map(|file| host::list_disabled_servers(&workspace, &file.manifest))
        .unwrap_or_default();
    rows.iter_mut().for_each(|row| row.disabled = disabled_names.contains(row.name));
    let format_layer = |name: &Name| {
        let layer = manifest.as_ref().and_then(|file| file.find_origin("mcp", name));
        layer.map_or("manifest", |layer| &layer.label).to_owned()
    };
    context.ui.print_result(&json!({ "servers": rows, "not_applied": unapplied_names }), |buf| {
        let width = rows.iter().map(|row| row.name.as_str().len()).max().unwrap_or(0);
        for row in &rows {
            let origin = row
                .package
                .map_or_else(|| format_layer(row.name), |name| format!("package {name}"));
            row.render(buf, &origin, width);
        }
        for name in &unapplied_names {
            let state = if disabled_names.contains(*name) { "disabled" } else { "not applied" };
            buf.push_styled(BOLD, name)
                .push_line(format_args!("  {}, {state}", format_layer(name)));
        }
        if rows.is_empty() && unapplied_names.is_empty() {
            buf.push_line("there are no servers here");
            buf.push_hint("add one with `providerctl mcp add`");
        }
        if has_shared && daemon.is_none() {
            buf.push_hint("each session runs its own process until `providerctl daemon start`");
        }
    });
    Ok(Exit::Success)
}

impl<'a> ServerRow<'a> {
    fn new(server: &'a McpServer<'_>, processes: &'a [ServerProcessInfo]) -> Self {
        Self {
            name: &server.name,
            package: server.package(),
            remote: server.is_remote(),
            confined_to: server.confinement(),
            hosts: server.hosts(),
            endpoint: server.format_endpoint(),
            lazy: server.is_lazy(),
            shared: server.is_shared(),
            disabled: false,
            processes: processes
                .iter()
                .filter(|process| process.name == server.name.as_str())
                .collect(),
        }
    }

    fn render(&self, buf: &mut StyledText, origin: &str, name_width: usize) {
        let access = describe_access(self.remote, self.confined_to, self.hosts);
        let lazy = if self.lazy { ", lazy" } else { "" };
        let shared_label = if self.shared { ", shared" } else { "" };
        let disabled = if self.disabled { ", disabled" } else { "" };
        buf.push_styled(BOLD, format_args!("{:name_width$}", self.name.as_str()));
        buf.push(format_args!("  {origin}{disabled}, {access}{lazy}{shared_label}  "));
        buf.push_styled(DIM, &self.endpoint).end_line();
        for process in &self.processes {
            buf.push(format_args!("{:name_width$}  ", ""));
            buf.push_line(render::watch::format_server_process(process));
        }
    }
}
