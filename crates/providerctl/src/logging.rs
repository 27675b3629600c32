//! Writes the stage log of `-vv` to stderr.

use std::io;

use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::{self, format::FmtSpan, time::Uptime},
    prelude::*,
};

/// Logs each `tracing` span of providerctl when it closes, with its fields and duration.
pub(crate) fn init_stage_log() {
    // The events of dependencies are excluded, because D-Bus messages can contain secrets.
    let filter = Targets::new().with_target("providerctl", LevelFilter::DEBUG);
    let formatter = fmt::layer()
        .with_writer(io::stderr)
        .with_span_events(FmtSpan::CLOSE)
        .with_timer(Uptime::default())
        .with_target(false)
        .with_level(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(filter).with(formatter).init();
}
