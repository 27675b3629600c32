//! Implements `providerctl mcp logs`.

use diagnostics::Result;
use mcp::McpServer;
use package::Name;
use serde_json::json;

use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl mcp logs tracker -n 20")]
pub(super) struct Args {
    /// The server name
    name: Name,
    /// Show at most this many of the last lines
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 200)]
    limit: usize,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = McpServer::select_workspace(context.open_workspace()?);
    let server = McpServer::load(&workspace, &args.name)?;
    let lines = server.read_log(args.limit)?;
    context.ui.print_result(&json!({ "path": server.log_path(), "lines": lines }), |buf| {
        lines.iter().for_each(|line| buf.push_line(line));
        if lines.is_empty() {
            buf.push_line(format_args!("server `{}` has no log", args.name));
        }
        if !server.needs_relay() {
            buf.push_hint(
                "the server's stderr goes only to the harness; `lazy = true` also logs it",
            );
        }
    });
    Ok(Exit::Success)
}
