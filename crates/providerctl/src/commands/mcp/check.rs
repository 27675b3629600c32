//! Implements `providerctl mcp check`.

use std::{thread, time::Duration};

use diagnostics::{Error, IoContext, Result};
use host::ConfigEntries;
use mcp::{CheckOptions, CheckOutcome, HandshakeResult, McpServer, Values};
use package::{HostRule, Name, Permissions};
use serde::Serialize;
use serde_json::json;

use super::{describe_access, session::Session};
use crate::{
    Exit,
    ui::{BOLD, DIM, ERROR, SUCCESS, StyledText, pluralize},
};

/// Number of servers checked concurrently.
const CHECK_BATCH_SIZE: usize = 8;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The server name [default: all servers]
    name: Option<Name>,
    /// The timeout for each server
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

/// The result of checking one server.
#[derive(Serialize)]
struct CheckResult<'a> {
    name: &'a Name,
    remote: bool,
    confined_to: Option<&'a Permissions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<&'a [HostRule]>,
    #[serde(flatten)]
    handshake: Option<HandshakeResult>,
    /// `true` if the server lists its tools only after an OAuth sign-in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    requires_oauth: bool,
    error: Option<Error>,
}

pub(super) fn run(Args { name, timeout }: Args, session: &Session) -> Result<Exit> {
    let workspace = McpServer::select_workspace(session.context.open_workspace()?);
    let servers = match &name {
        Some(name) => vec![McpServer::load(&workspace, name)?],
        None => McpServer::load_all(&workspace)?,
    };
    let entries = ConfigEntries::read(&workspace)?;
    Ok(check_servers(session, &servers, &entries, Duration::from_secs(timeout)))
}

fn check_servers(
    session: &Session,
    servers: &[McpServer],
    entries: &ConfigEntries,
    timeout: Duration,
) -> Exit {
    let progress = session.context.ui.new_progress();
    let mut results = Vec::new();
    for batch in servers.chunks(CHECK_BATCH_SIZE) {
        progress.set_message(format!("checking {}", batch[0].name));
        results.extend(check_batch(session, batch, entries, timeout));
    }
    drop(progress);
    let show_tools = results.len() == 1 || session.context.ui.verbosity.is_verbose();
    session.context.ui.print_result(&json!({ "servers": results }), |buf| {
        results.iter().for_each(|result| result.render(buf, show_tools));
        if results.is_empty() {
            buf.push_line("you have approved no servers here");
            buf.push_hint("add one with `providerctl mcp add`");
        }
    });
    if results.iter().any(|result| result.error.is_some()) { Exit::Failed } else { Exit::Success }
}

fn check_batch<'s>(
    session: &Session,
    servers: &'s [McpServer],
    entries: &ConfigEntries,
    timeout: Duration,
) -> Vec<CheckResult<'s>> {
    // The keyring may prompt for its password, so secrets are resolved sequentially.
    let prepare_check = |server: &McpServer| -> Result<(Values, CheckOptions)> {
        let values = entries.resolve_as_harness(server, &session.caller, |names| {
            session.load_secrets(server, names)
        })?;
        Ok((
            values,
            CheckOptions {
                launcher: session.build_launcher(server)?,
                timeout,
                caller: &session.caller,
            },
        ))
    };
    thread::scope(|scope| {
        let start_check = |server: &'s McpServer| {
            let prepared_check = prepare_check(server);
            let check =
                move || prepared_check.and_then(|(values, options)| server.check(&values, options));
            let thread = thread::Builder::new().spawn_scoped(scope, check);
            (server, thread.path_context("start", "a thread"))
        };
        let checks: Vec<_> = servers.iter().map(start_check).collect();
        let results = checks.into_iter().map(|(server, thread)| {
            let result = thread.and_then(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            CheckResult::new(server, result)
        });
        results.collect()
    })
}

impl<'a> CheckResult<'a> {
    fn new(server: &'a McpServer, result: Result<CheckOutcome>) -> Self {
        let requires_oauth = matches!(result, Ok(CheckOutcome::RequiresOAuth));
        let (handshake, error) = match result {
            Ok(CheckOutcome::Connected(handshake)) => (Some(handshake), None),
            Ok(CheckOutcome::RequiresOAuth) => (None, None),
            Err(error) => (None, Some(error)),
        };
        Self {
            name: &server.name,
            remote: server.is_remote(),
            confined_to: server.confinement(),
            hosts: server.hosts(),
            handshake,
            requires_oauth,
            error,
        }
    }

    fn render(&self, buf: &mut StyledText, show_tools: bool) {
        match &self.handshake {
            Some(handshake) => {
                buf.push_styled(SUCCESS, "ok     ").push_styled(BOLD, self.name);
                buf.push_line(format_args!(
                    "  {}, {}, {}",
                    handshake.title,
                    pluralize(handshake.tools.len(), "tool"),
                    describe_access(self.remote, self.confined_to, self.hosts)
                ));
                let names: Vec<&str> =
                    handshake.tools.iter().map(|tool| tool.name.as_str()).collect();
                let width = names.iter().map(|name| name.len()).max().unwrap_or(0).min(40);
                if !show_tools && !names.is_empty() {
                    buf.push("  ").push_styled(DIM, names.join(", ")).end_line();
                }
                for tool in handshake.tools.iter().filter(|_| show_tools) {
                    let summary =
                        tool.description.as_deref().and_then(|text| text.trim().lines().next());
                    buf.push(format_args!("  {:width$}  ", tool.name));
                    buf.push_styled(DIM, format_args!("{:.70}", summary.unwrap_or_default()))
                        .end_line();
                }
            }
            None if self.requires_oauth => buf
                .push_styled(SUCCESS, "oauth  ")
                .push_styled(BOLD, self.name)
                .push_line("  remote, requires OAuth: sign in from the harness"),
            None => buf.push_styled(ERROR, "failed ").push_styled(BOLD, self.name).push_line(
                format_args!("  {}", describe_access(self.remote, self.confined_to, self.hosts)),
            ),
        }
        for problem in self.error.iter().flat_map(|error| &error.problems) {
            buf.push("  ").push_diagnostic(problem);
        }
    }
}
