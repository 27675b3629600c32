//! Implements the daemon's read-only methods by running the equivalent commands.

use std::{env, ffi::OsString};

use clap::Parser;
use daemon::Query;
use diagnostics::{Error, Result};
use harness::Scope;
use serde_json::Value;
use workspace::Workspace;

use super::{Cli, Command, doctor, list, log, mcp, why};
use crate::context::Context;

/// Runs `query` in `workspace`, and returns the command's `--json` output.
pub(super) fn answer_query(query: Query, workspace: &Workspace) -> Result<Value> {
    let mut args = vec!["providerctl".into(), "--quiet".into()];
    args.extend((workspace.scope == Scope::User).then(|| "--global".into()));
    args.extend(build_arguments(query));
    let Cli { command, options } =
        Cli::try_parse_from(args).map_err(|cause| Error::new_invalid(cause.to_string()))?;
    // The root of the user's workspace need not exist.
    let _ = env::set_current_dir(&workspace.root);
    let context = Context::for_query(options, workspace);
    match command {
        Command::List(args) => list::run(args, &context),
        Command::Why(args) => why::run(args, &context),
        Command::Log(args) => log::run(args, &context),
        Command::Doctor(args) => doctor::run(args, &context),
        Command::Mcp(args) => mcp::run(args, &context),
        _ => unreachable!("`build_arguments` names no other command"),
    }?;
    context.ui.into_captured_result()
}

fn build_arguments(query: Query) -> Vec<OsString> {
    let (command, limit, operand): (&[&str], _, Option<OsString>) = match query {
        Query::List => (&["list"], None, None),
        Query::Why(path) => (&["why"], None, Some(path.into())),
        Query::Log(limit) => (&["log"], limit, None),
        Query::Doctor => (&["doctor"], None, None),
        Query::Servers => (&["mcp", "list"], None, None),
        Query::ServerLog(name, limit) => (&["mcp", "logs"], limit, Some(name.as_str().into())),
    };
    let options = limit.map(|limit| format!("--limit={limit}").into());
    let operands = operand.into_iter().flat_map(|operand| ["--".into(), operand]);
    command.iter().map(OsString::from).chain(options).chain(operands).collect()
}
