//! Parses the arguments, runs the command, and reports its error.

use std::env;

use clap::{
    Args, CommandFactory, FromArgMatches, Parser,
    error::{ContextKind, ContextValue, ErrorKind as UsageErrorKind},
};
use diagnostics::{Error, IoContext};

use crate::{Exit, commands::Cli, context::Context, help, options::GlobalOptions, ui::Ui};

pub(crate) fn run() -> Exit {
    let Cli { command, options } = match parse_selected_command().map_or_else(Cli::try_parse, Ok) {
        Ok(cli) => cli,
        Err(error) => return report_usage(&with_apply_hint(with_grouped_help(error))),
    };
    let context = Context::new(options);
    let directory = context.options.directory.as_ref();
    let result =
        directory.map_or(Ok(()), |dir| env::set_current_dir(dir).path_context("enter", dir));
    let exit = result.and_then(|()| command.run(&context)).unwrap_or_else(|error| {
        context.ui.print_error(&error);
        Exit::Failed
    });
    context.ui.finish(exit)
}

/// Parses valid arguments that start with a command, with a parser that has only that command.
/// The whole parser copies each global option into every command, which takes a tenth of the
/// startup time.
fn parse_selected_command() -> Option<Cli> {
    let selected_command = Cli::command().find_subcommand(env::args_os().nth(1)?)?.clone();
    let parser = GlobalOptions::augment_args(clap::Command::new("providerctl"));
    let mut matches = parser.subcommand(selected_command).try_get_matches().ok()?;
    Cli::from_arg_matches_mut(&mut matches).ok()
}

/// Parses again with the commands grouped if `error` is a help page, so that other commands skip
/// the grouping.
fn with_grouped_help(error: clap::Error) -> clap::Error {
    match error.kind() {
        UsageErrorKind::DisplayHelp | UsageErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help::group_commands(Cli::command()).try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    }
}

/// Suggests `apply` for an `add` without a source, which is the equivalent of `install` in other
/// tools.
fn with_apply_hint(mut error: clap::Error) -> clap::Error {
    let missing_source = ContextValue::Strings(vec!["<SOURCE>...".to_owned()]);
    if error.get(ContextKind::InvalidArg) == Some(&missing_source) {
        let tip = "to install what the manifest lists, run `providerctl apply`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn report_usage(error: &clap::Error) -> Exit {
    if error.use_stderr() && env::args_os().any(|arg| arg == "--json") {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Ui::new(&GlobalOptions { json: true, ..GlobalOptions::default() })
            .print_error(&Error::new_invalid(message));
    } else {
        // A write error cannot be reported anywhere.
        let _ = error.print();
    }
    if error.use_stderr() { Exit::Usage } else { Exit::Success }
}
