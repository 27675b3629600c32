//! Options for running a third-party provider.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use provider_client::{DEFAULT_TIMEOUT, Grant, RunOptions};

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// Set what the provider may access on a system that cannot confine it fully
    #[arg(long, default_value = "full", value_parser = build_grant_parser())]
    grant: Grant,
    /// The timeout for an apply; other commands get one sixth of it
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT.as_secs(), value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// A state file or directory of the provider in a target's root, if not named after the provider
    #[arg(long, value_name = "NAME")]
    record: Vec<String>,
}

impl From<RunArgs> for RunOptions {
    fn from(RunArgs { grant, timeout, record }: RunArgs) -> Self {
        Self { grant, timeout: Duration::from_secs(timeout), state_files: record }
    }
}

pub(super) fn build_grant_parser() -> impl TypedValueParser<Value = Grant> {
    PossibleValuesParser::new(Grant::ALL.map(Grant::as_str)).map(|name| Grant::from_name(&name))
}
