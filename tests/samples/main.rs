//! Tests published packages and recorded transcripts from the `PROVIDERCTL_SAMPLES` directory.

#![allow(clippy::unwrap_used, reason = "a test that cannot set itself up should panic")]

mod automations;
mod formats;
mod protocol;

mod packages;

use std::{env, path::PathBuf};

/// Resolves `path` in the sample directory.
fn get_sample_path(path: &str) -> PathBuf {
    PathBuf::from(
        env::var_os("PROVIDERCTL_SAMPLES").expect("PROVIDERCTL_SAMPLES names the sample directory"),
    )
    .join(path)
}
