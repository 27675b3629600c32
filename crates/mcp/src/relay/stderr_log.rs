//! Writes a server's non-protocol output to two size-limited files, with its secrets redacted.

use std::{
    collections::VecDeque,
    io::{BufRead, Read},
    path::{Path, PathBuf},
    sync::Mutex,
};

use diagnostics::{Result, lock};
use providerctl_fs::durable;

use crate::{MAX_SECRET_BYTES, McpServer, Secrets, values::redact_secrets};

/// Size at which the log is rotated.
const MAX_FILE_BYTES: u64 = 256 << 10;

/// Size to which a line is truncated.
const MAX_LINE_BYTES: usize = 4096;

/// Number of lines that are shown with the exit of a server.
const TAIL_LINE_COUNT: usize = 5;

/// The log of one server process.
pub(super) struct StderrLog {
    path: PathBuf,
    secrets: Secrets,
    tail: Mutex<VecDeque<String>>,
}

impl McpServer<'_> {
    /// Returns the path of the server's log. A confined server cannot write to it.
    pub fn log_path(&self) -> PathBuf {
        self.private_dir().join("stderr.log")
    }

    /// Reads the last `line_count` lines of the server's log.
    pub fn read_log(&self, line_count: usize) -> Result<Vec<String>> {
        let path = self.log_path();
        let mut bytes = durable::read_file(&durable::get_rotated_path(&path))?.unwrap_or_default();
        bytes.extend(durable::read_file(&path)?.unwrap_or_default());
        let mut lines: Vec<_> =
            String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
        Ok(lines.split_off(lines.len().saturating_sub(line_count)))
    }
}

impl StderrLog {
    pub(super) fn new(path: &Path, secrets: &Secrets) -> Self {
        // A server must run even if its log cannot be written.
        let _ = path.parent().map(durable::create_private_dir);
        Self { path: path.to_owned(), secrets: secrets.clone(), tail: Mutex::default() }
    }

    /// Records each line of `stream`, and passes it to `on_line` as it was recorded.
    pub(super) fn record_stream(&self, mut stream: impl BufRead, on_line: impl Fn(&str)) {
        // A secret that starts in the recorded part of a line must be read whole to be recognized.
        let limit = MAX_LINE_BYTES as u64 + MAX_SECRET_BYTES as u64;
        let mut line = Vec::new();
        while stream.by_ref().take(limit).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            on_line(&self.record_line(&String::from_utf8_lossy(&line)));
            if !line.ends_with(b"\n") && stream.skip_until(b'\n').is_err() {
                return;
            }
            line.clear();
        }
    }

    /// Records `text`, and returns it as it was recorded.
    pub(super) fn record_line(&self, text: &str) -> String {
        let secrets = self.secrets.iter().map(|(name, value)| (name.as_str(), value.as_os_str()));
        let text = redact_secrets(secrets, text.trim_end());
        let line = format!("{}\n", &text[..text.floor_char_boundary(MAX_LINE_BYTES)]);
        let mut tail = lock(&self.tail);
        let _ = durable::append_to_log(&self.path, line.as_bytes(), MAX_FILE_BYTES);
        if tail.len() == TAIL_LINE_COUNT {
            tail.pop_front();
        }
        tail.push_back(line.clone());
        line
    }

    /// Returns the last lines that this process printed.
    pub(super) fn format_tail(&self) -> String {
        lock(&self.tail).iter().map(String::as_str).collect()
    }
}
