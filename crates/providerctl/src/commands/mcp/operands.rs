//! The arguments of `mcp add` that precede `--` and are not options.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use diagnostics::{Error, Result};

const ARGUMENT_ID: &str = "operands";

/// A server's name, followed by its URL, its name in a registry or its command.
pub(super) struct Operands {
    pub words: Vec<String>,
    /// The position of each word on the command line.
    indexes: Vec<usize>,
}

impl Operands {
    /// Fails if an option is between the words after the name. In `npx -y server`, that option is
    /// intended for the command, and must not confirm the plan.
    pub(super) fn check_contiguous(&self) -> Result<()> {
        if self.indexes.windows(2).skip(1).all(|pair| pair[1] == pair[0] + 1) {
            return Ok(());
        }
        Err(Error::new_invalid("an option is between the words of the server's command")
            .hint("write `NAME -- COMMAND...`, so that the command keeps its own options"))
    }
}

impl FromArgMatches for Operands {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            words: matches.get_many(ARGUMENT_ID).into_iter().flatten().cloned().collect(),
            indexes: matches.indices_of(ARGUMENT_ID).into_iter().flatten().collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|operands| *self = operands)
    }
}

impl Args for Operands {
    fn augment_args(command: Command) -> Command {
        command.arg(
            Arg::new(ARGUMENT_ID)
                .value_name("NAME")
                .num_args(1..)
                .action(ArgAction::Append)
                .help("The server name, then its URL or its name in the MCP Registry"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
