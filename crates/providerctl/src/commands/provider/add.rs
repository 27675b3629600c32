//! Implements `providerctl provider add`.

use std::path::PathBuf;

use diagnostics::{Error, ErrorKind, Result};
use protocol::Digest;
use provider_client::{Rollback, UnverifiedProvider, Verification, read_layout, read_release};

use super::{info::Description, run_options::RunArgs};
use crate::{Exit, context::Context};

/// Verify a provider's executable, and register a copy of it
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl provider add ./acme-provider --release acme-provider.release.json"
)]
pub(super) struct Args {
    /// The provider executable
    path: PathBuf,
    /// Accept the executable if it has this digest
    #[arg(long, value_name = "sha256:HEX", conflicts_with = "release")]
    digest: Option<Digest>,
    /// Accept the executable if this release manifest is signed by a trusted key
    #[arg(long, value_name = "FILE")]
    release: Option<PathBuf>,
    /// Allow rolling back to an older release that was registered on this machine before
    #[arg(long, requires = "release")]
    allow_rollback: bool,
    /// The harness layout as JSON, if it is neither built in nor supplied by the provider
    #[arg(long, value_name = "FILE")]
    layout: Option<PathBuf>,
    #[command(flatten)]
    run_args: RunArgs,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let machine = context.load_machine()?;
    let layout = args.layout.as_deref().map(read_layout).transpose()?;
    let unverified_provider = UnverifiedProvider::from_file(&machine.dirs, &args.path)?;
    let verification = select_verification(&args, &unverified_provider, context)?;
    let provider =
        unverified_provider.register(&machine, &verification, &args.run_args.into(), layout)?;
    let description = Description::load(&provider, &machine.dirs)?;
    context.ui.print_summary(&description, |buf| {
        buf.push("registered ");
        description.render(buf);
        let (harness, id) = (&provider.harness, &provider.id);
        buf.push_hint(format!(
            "to use it, put `{harness} = \"{id}\"` under `[providers]` in a manifest"
        ));
    });
    Ok(Exit::Success)
}

fn select_verification(
    args: &Args,
    unverified_provider: &UnverifiedProvider,
    context: &Context,
) -> Result<Verification> {
    if let Some(digest) = args.digest {
        return Ok(Verification::Digest(digest));
    }
    if let Some(path) = &args.release {
        let rollback = if args.allow_rollback { Rollback::Allow } else { Rollback::Refuse };
        return Ok(Verification::Release(Box::new(read_release(path)?), rollback));
    }
    let message =
        format!("`{}` has the digest {}", args.path.display(), unverified_provider.digest);
    if !context.ui.is_interactive() {
        return Err(Error::new(ErrorKind::Refused, format!("{message}, which is not verified"))
            .hint("pass `--digest` with the digest from its publisher, or `--release FILE`"));
    }
    context.ui.print_info(|buf| buf.push_line(message));
    context.ui.confirm("Does this match the publisher's digest?")?;
    Ok(Verification::Digest(unverified_provider.digest))
}
