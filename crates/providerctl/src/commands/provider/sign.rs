//! Implements `providerctl provider sign`.

use std::{fs, io, path::PathBuf};

use diagnostics::{IoContext, Result};
use provider_client::{Provenance, UnverifiedProvider};

use super::run_options::RunArgs;
use crate::{Exit, commands::sign::KeyArgs, context::Context};

/// Print a signed release manifest for your provider
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl provider sign ./acme-provider --key release --out acme-provider.release.json"
)]
pub(super) struct Args {
    /// The provider executable
    path: PathBuf,
    #[command(flatten)]
    key: KeyArgs,
    /// Write the manifest to this file instead
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The publisher name [default: the public key]
    #[arg(long)]
    publisher: Option<String>,
    /// The URL of the source repository
    #[arg(long, value_name = "URL", default_value = "unspecified")]
    repository: String,
    /// The commit that the executable was built from
    #[arg(long, default_value = "unspecified")]
    commit: String,
    /// The license identifier
    #[arg(long, value_name = "SPDX", default_value = "NOASSERTION")]
    license: String,
    /// The download URL of this version
    #[arg(long)]
    url: Option<String>,
    /// The release sequence number [default: derived from the version]
    #[arg(long, value_name = "NUMBER")]
    sequence: Option<u64>,
    #[command(flatten)]
    run_args: RunArgs,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Args { path, key, out, publisher, repository, commit, license, url, sequence, run_args } =
        args;
    let dirs = context.resolve_dirs()?;
    let key = key.load(context)?;
    let publisher = publisher.unwrap_or_else(|| key.public_key().to_string());
    let provenance = Provenance { publisher, repository, commit, license, url, sequence };
    let release =
        UnverifiedProvider::from_file(&dirs, &path)?.sign(&key, provenance, &run_args.into())?;
    let json = serde_json::to_string_pretty(&release)
        .map_err(io::Error::from)
        .path_context("sign", &path)?;
    let Some(out) = out else {
        context.ui.print_result(&release, |buf| buf.push_block("", &json));
        return Ok(Exit::Success);
    };
    fs::write(&out, json + "\n").path_context("write", &out)?;
    context.ui.print_summary(&release, |buf| {
        buf.push(format!("signed {} {} in ", release.provider_id, release.provider_version))
            .push_path(&out)
            .end_line();
        buf.push_hint(
            "publish it beside the executable, for `providerctl provider add PATH --release FILE`",
        );
    });
    Ok(Exit::Success)
}
