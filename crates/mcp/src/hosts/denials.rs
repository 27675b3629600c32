//! Reports the connections that `hosts` has denied, each with the line that would allow it.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Mutex,
};

use diagnostics::{Diagnostic, lock};
use package::{HostPattern, HostRule, Name};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use crate::McpServer;

/// Maximum number of denials that one process reports.
const MAX_DENIAL_COUNT: usize = 64;

/// A denied destination.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Denial {
    /// The name or endpoint, with the reason if the name is allowed.
    pub destination: String,
    /// The entries that would allow the destination.
    pub missing_rules: Vec<HostRule>,
}

#[derive(Serialize, Deserialize)]
struct DenialsFile {
    denials: Vec<Denial>,
}

/// The denials of one server.
#[derive(Debug)]
pub(super) struct DenialLog {
    server: Name,
    /// The manifest's table that contains the `hosts` key.
    table: String,
    rules: Vec<HostRule>,
    /// The file that stores the denials of the last process that reported a denial.
    path: PathBuf,
    reported_denials: Mutex<Vec<Denial>>,
}

impl DenialLog {
    pub(super) fn new(server: &McpServer<'_>) -> Self {
        Self {
            server: server.name.clone(),
            table: workspace::format_server_table(server.package(), &server.name),
            rules: server.hosts().unwrap_or_default().to_vec(),
            path: server.private_dir().join("denials.json"),
            reported_denials: Mutex::default(),
        }
    }

    /// Prints a new `denial` on standard error, and stores it for `doctor`. The server keeps
    /// running if either fails.
    pub(super) fn report_denial(&self, denial: Denial) {
        let mut reported_denials = lock(&self.reported_denials);
        if reported_denials.len() == MAX_DENIAL_COUNT || reported_denials.contains(&denial) {
            return;
        }
        let Diagnostic { message, hints, .. } =
            self.describe_denials(std::slice::from_ref(&denial));
        reported_denials.push(denial);
        let _ = workspace::state_json::encode_json(
            DenialsFile { denials: reported_denials.clone() },
            &self.path,
        )
        .and_then(|bytes| durable::replace_unsynced(&self.path, &bytes));
        let line = format!("providerctl: {message}; {}\n", hints.concat());
        let _ = io::stderr().write_all(line.as_bytes());
    }

    /// Describes the stored denials that the current entries do not allow either.
    pub(super) fn describe_stored_denials(&self) -> Option<Diagnostic> {
        let DenialsFile { mut denials } = workspace::state_json::read_json(&self.path).ok()??;
        let is_allowed = |missing: &HostRule| match (&missing.host, missing.port) {
            // The denial of a lookup names no port.
            (HostPattern::Name(name), None) => {
                self.rules.iter().any(|rule| rule.host.matches_name(name))
            }
            _ => self.rules.contains(missing),
        };
        denials.retain(|denial| !denial.missing_rules.iter().all(is_allowed));
        (!denials.is_empty()).then(|| self.describe_denials(&denials))
    }

    fn describe_denials(&self, denials: &[Denial]) -> Diagnostic {
        let mut entries = Vec::new();
        let missing_rules = denials.iter().flat_map(|denial| &denial.missing_rules);
        for entry in self.rules.iter().chain(missing_rules).map(|rule| format!("\"{rule}\"")) {
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        let destinations: Vec<_> = denials.iter().map(|denial| &*denial.destination).collect();
        let Self { server, table, .. } = self;
        let message =
            format!("server `{server}` was denied a connection to {}", destinations.join(", "));
        let line = format!("hosts = [{}]", entries.join(", "));
        Diagnostic::warning(message)
            .hint(format!("to allow it, set `{line}` under `[{table}]`, and apply"))
    }
}
