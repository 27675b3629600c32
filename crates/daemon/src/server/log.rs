//! Writes the daemon's log to two size-limited files, and to the terminal if there is one.

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use diagnostics::Result;
use providerctl_fs::durable;
use workspace::Dirs;

use crate::{files::get_log_path, sys::permissions, wire::model::EventKind};

/// Size at which the log is rotated.
const MAX_LOG_BYTES: u64 = 512 * 1024;

/// Size limit of one entry, since an error can list thousands of files.
const MAX_ENTRY_BYTES: usize = 4096;

pub(crate) fn init(dirs: &Dirs) -> Result<()> {
    permissions::ensure_private_dir(&dirs.state)?;
    let path = get_log_path(dirs);
    let logger = tracing_subscriber::fmt().with_writer(move || LogWriter(path.clone()));
    // A full disk must not stop the daemon.
    logger.with_target(false).log_internal_errors(false).init();
    Ok(())
}

pub(crate) fn record_event(workspace: &Path, kind: &EventKind) {
    match kind {
        EventKind::Drift { conflicts, missing } => {
            tracing::info!(
                ?workspace,
                conflicts = conflicts.len(),
                missing = missing.len(),
                "drift"
            );
        }
        EventKind::Pending { changes, block_reasons, .. } => {
            tracing::info!(?workspace, changes = changes.len(), holds = ?block_reasons, "pending");
        }
        EventKind::Applied { automatic, outcome, .. } => {
            tracing::info!(?workspace, generation = outcome.generation, automatic, "applied");
        }
        EventKind::Failed { error } => {
            tracing::warn!(?workspace, error = error.to_string(), "failed")
        }
        EventKind::Recovered { recovery } => tracing::info!(?workspace, ?recovery, "recovered"),
        EventKind::Clean => tracing::info!(?workspace, "clean"),
        other => tracing::info!(?workspace, "{other:?}"),
    }
}

/// Writer that reopens the log file for each entry, so that the file may be deleted at any time.
struct LogWriter(PathBuf);

impl Write for LogWriter {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let line = format!("{}\n", text[..text.floor_char_boundary(MAX_ENTRY_BYTES)].trim_end());
        if io::stderr().is_terminal() {
            let _ = io::stderr().write_all(line.as_bytes());
        }
        durable::append_to_log(&self.0, line.as_bytes(), MAX_LOG_BYTES).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
