//! Provides the process entry points, which parse arguments and print one JSON response.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use protocol::{
    Request,
    delta::{SESSION, STATE_DIR_VAR},
};

use crate::{Provider, context::ProviderContext, dispatch::handle_request};

/// Handles the request in this process's arguments. A provider's `main` needs no other call.
pub fn serve(provider: &dyn Provider) -> ExitCode {
    serve_args(provider, env::args_os().skip(1))
}

/// Handles the request in `args`, for a provider that is a subcommand of a larger program.
pub fn serve_args(provider: &dyn Provider, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let state_dir = env::var_os(STATE_DIR_VAR).filter(|dir| !dir.is_empty());
    let context = ProviderContext::new(provider, state_dir.map(Into::into));
    let args = Vec::from_iter(args);
    let result =
        if args == [SESSION] { serve_lines(&context) } else { handle_args(&context, args) };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("{}: {error}", context.info.provider_id);
    ExitCode::FAILURE
}

/// Handles each line of stdin, a JSON array of the arguments of one request.
fn serve_lines(context: &ProviderContext<'_>) -> Result<(), String> {
    io::stdin().lines().try_for_each(|line| {
        let args = line.and_then(|line| Ok(serde_json::from_str::<Vec<String>>(&line)?));
        let args = args.map_err(|cause| format!("invalid_arguments: {cause}"))?;
        handle_args(context, args.into_iter().map(Into::into).collect())
    })
}

fn handle_args(context: &ProviderContext<'_>, args: Vec<OsString>) -> Result<(), String> {
    let request = Request::parse(args).map_err(|error| format!("invalid_arguments: {error}"))?;
    io::stdout()
        .write_all((handle_request(context, &request) + "\n").as_bytes())
        .map_err(|cause| format!("provider_unavailable: cannot write the response: {cause}"))
}
