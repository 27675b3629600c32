//! Implements `providerctl software`.

use std::{env, path::PathBuf};

use diagnostics::Result;
use indicatif::HumanBytes;
use package::Name;
use protocol::Operation;
use provider_client::{ArtifactSource, Software};
use serde_json::json;

use super::provider::render_plan;
use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl software install opencode")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Download the program and install it
    #[command(after_help = "Example:\n  providerctl software install opencode")]
    Install(Options),
    /// Update the installed program to another version
    #[command(after_help = "Example:\n  providerctl software update opencode --version 1.19.5")]
    Update(Options),
    /// Delete the program, keeping its configuration
    #[command(after_help = "Example:\n  providerctl software remove opencode")]
    Remove(Options),
}

#[derive(clap::Args)]
struct Options {
    /// The harness id
    harness: Name,
    /// Use this file instead of downloading it; it is still verified
    #[arg(long, value_name = "FILE")]
    artifact: Vec<PathBuf>,
    /// The version [default: the provider's choice; for `remove`, the installed one]
    #[arg(long, visible_alias = "software-version")]
    version: Option<String>,
    /// The provider, if several are registered for the harness
    #[arg(long, value_name = "ID")]
    provider: Option<Name>,
    /// Do not prompt for confirmation
    #[arg(short, long)]
    yes: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let (operation, verb, options) = match args.action {
        Action::Install(options) => (Operation::SoftwareInstall, "installed", options),
        Action::Update(options) => (Operation::SoftwareUpdate, "updated to", options),
        Action::Remove(options) => (Operation::SoftwareRemove, "removed", options),
    };
    let Options { harness, artifact, version, provider, yes } = options;
    let machine = context.load_machine()?;
    let software = Software::resolve(&machine, &harness, provider.as_ref())?;
    let change = software.plan_change(operation, version)?;
    context.ui.print_info(|buf| {
        render_plan(&change.plan, buf);
        for download in change.artifacts().iter().filter(|_| artifact.is_empty()) {
            buf.push_line(format!(
                "requires {} from {}",
                HumanBytes(download.byte_length),
                download.url
            ));
        }
    });
    if !yes {
        context.ui.confirm("Continue?")?;
    }
    let ca_file = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let source = if artifact.is_empty() {
        ArtifactSource::Download(ca_file.as_deref())
    } else {
        ArtifactSource::Files(&artifact)
    };
    let outcome = change.apply(source, &context.ui.new_progress())?;
    let report = json!({ "harness": harness, "operation": operation, "prefix": software.prefix, "result": outcome });
    context.ui.print_summary(&report, |buf| {
        if outcome.removed == Some(false) {
            return buf.push_line(format!("{} was not installed", outcome.command));
        }
        buf.push_line(format!("{verb} {} {}", outcome.command, outcome.version));
        if operation != Operation::SoftwareRemove {
            buf.push_hint(format!("start it with `providerctl launch {harness}`"));
        }
    });
    Ok(Exit::Success)
}
