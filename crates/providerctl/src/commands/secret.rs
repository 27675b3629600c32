//! Implements `providerctl secret`.

use std::io::{self, IsTerminal, Read};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use mcp::MAX_SECRET_BYTES;
use serde_json::json;

use crate::{
    Exit,
    context::Context,
    sys::keyring::Keyring,
    ui::{BOLD, prompt_without_echo},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl secret set TRACKER_TOKEN
  gh auth token | providerctl secret set GITHUB_TOKEN")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a secret, read from a hidden prompt or from standard input
    #[command(after_help = "Example:\n  providerctl secret set TRACKER_TOKEN")]
    Set {
        /// The name of the environment variable that servers reference
        name: String,
        // Parsed only to reject it, because a usage error would echo the value.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Option<String>,
    },
    /// List the names of the stored secrets
    #[command(after_help = "Example:\n  providerctl secret list")]
    List,
    /// Delete a secret
    #[command(after_help = "Example:\n  providerctl secret remove TRACKER_TOKEN")]
    Remove {
        /// The secret name
        name: String,
    },
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    match args.action {
        Action::Set { name, value } => {
            if value.is_some() || name.contains('=') {
                return Err(Error::new_invalid(
                    "a secret is not accepted as an argument, which other processes can read",
                )
                .hint("run `providerctl secret set NAME` and type it, or pipe it in"));
            }
            check_name(&name)?;
            Keyring::open()?.set_secret(&name, &read_value(&name)?)?;
            context.ui.print_summary(&json!({ "name": name }), |buf| {
                buf.push("stored ").push_styled(BOLD, &name).end_line();
                buf.push_hint("`providerctl apply` passes it to the servers that reference it");
            });
        }
        Action::List => {
            let names = Keyring::open()?.list_names()?;
            context.ui.print_result(&json!({ "secrets": names }), |buf| {
                names.iter().for_each(|name| buf.push_line(name));
                if names.is_empty() {
                    buf.push_line("you have stored no secrets");
                    buf.push_hint("store a secret with `providerctl secret set NAME`");
                }
            });
        }
        Action::Remove { name } => {
            check_name(&name)?;
            let keyring = Keyring::open()?;
            if !keyring.remove_secret(&name)? {
                let error =
                    Error::new(ErrorKind::NotFound, format!("the keyring has no secret `{name}`"));
                return Err(error.hint("list the secrets with `providerctl secret list`"));
            }
            context.ui.print_summary(&json!({ "name": name }), |buf| {
                buf.push("removed ").push_styled(BOLD, &name).end_line()
            });
        }
    }
    Ok(Exit::Success)
}

/// Validates `name`. The error omits it, because it may be a secret passed by mistake.
fn check_name(name: &str) -> Result<()> {
    if package::Variable::is_name(name) {
        return Ok(());
    }
    Err(Error::new_invalid(
        "a secret name must be an environment variable name: letters, digits and `_`",
    ))
}

fn read_value(name: &str) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin()
            .take(MAX_SECRET_BYTES as u64 + 1)
            .read_to_end(&mut value)
            .path_context("read", "standard input")?;
    } else if io::stderr().is_terminal() {
        value = prompt_without_echo(name)?.into_bytes();
    }
    if value.len() > MAX_SECRET_BYTES {
        let message = format!("the secret is longer than {} KiB", MAX_SECRET_BYTES >> 10);
        return Err(Error::new_invalid(message));
    }
    // Strip the byte order mark and trailing newlines that editors and `echo` add.
    let mut value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value).to_vec();
    while value.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
    if value.is_empty() {
        return Err(
            Error::new_invalid("the secret is empty").hint("type it on a terminal, or pipe it in")
        );
    }
    if value.contains(&0) {
        return Err(Error::new_invalid(
            "the secret contains a NUL byte, which is invalid in a variable",
        )
        .hint("if it is UTF-16, save it as UTF-8"));
    }
    Ok(value)
}
