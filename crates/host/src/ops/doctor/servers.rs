//! Checks the prerequisites of approved MCP servers: secrets, programs and the launcher.

use std::ffi::OsString;

use harness::LAUNCHER;
use mcp::McpServer;

use super::{CheckStatus, CheckedWorkspace, Doctor, Finding, Topic, format_truncated_list};
use crate::ops::server_entries::ConfigEntries;

impl Doctor<'_> {
    pub(super) fn check_servers(&self, checked: &CheckedWorkspace<'_>) -> Vec<Finding> {
        // The workspace check has already reported any error in reading the approvals.
        let servers = McpServer::load_all(checked.workspace).unwrap_or_default();
        let entries = ConfigEntries::read(checked.workspace).unwrap_or_default();
        let launched_servers: Vec<_> = entries.list_launched_servers().collect();
        let (mut findings, mut ready_servers) = (Vec::new(), Vec::new());
        for server in &servers {
            let problems = self.check_server(server, &entries);
            ready_servers.extend(problems.is_empty().then(|| format!("`{}`", server.name)));
            findings.extend(problems);
            findings.extend(server.describe_denied_hosts().map(|denials| Finding {
                fixes: denials.hints,
                ..Finding::new(Topic::Servers, CheckStatus::Note, denials.message)
            }));
        }
        if !ready_servers.is_empty() {
            let message = format!(
                "secrets and programs are available for {}",
                format_truncated_list(ready_servers)
            );
            findings.push(Finding::new(Topic::Servers, CheckStatus::Ok, message));
        }
        if !launched_servers.is_empty() && self.find_program(LAUNCHER).is_none() {
            let names =
                format_truncated_list(launched_servers.iter().map(|name| format!("`{name}`")));
            let message =
                format!("harnesses start {names} through `{LAUNCHER}`, which is not on `PATH`");
            findings.push(
                Finding::new(Topic::Servers, CheckStatus::Problem, message)
                    .with_fix("add its directory to the `PATH` that your harnesses start with"),
            );
        }
        findings
    }

    fn check_server(&self, server: &McpServer<'_>, entries: &ConfigEntries) -> Vec<Finding> {
        let mut findings = Vec::new();
        let read_stored_secrets =
            |names: &[&str]| server.read_stored_secrets(names, self.read_keyring);
        if let Err(error) = entries.resolve_as_harness(server, self.caller, read_stored_secrets) {
            findings.extend(Finding::from_error(Topic::Servers, error));
        }
        if server.needs_installation() {
            let message = format!(
                "the packages of server `{}` are missing from the cache, or corrupt",
                server.name
            );
            let finding = Finding::new(Topic::Servers, CheckStatus::Problem, message);
            findings.push(finding.with_fix("run `providerctl mcp check` to install them again"));
            return findings;
        }
        // Program lookup does not depend on the secrets, so empty values replace them.
        let read_empty_secrets = |names: &[&str]| {
            Ok(names.iter().map(|name| (name.to_string(), OsString::new())).collect())
        };
        if !server.is_remote()
            && let Ok(values) = server.resolve_values(self.caller, read_empty_secrets)
            && let Err(error) = server
                .prepare_launch(self.caller, &values)
                .and_then(|launch| launch.check_support())
        {
            let error = error.with_prefix(format!("server `{}`", server.name));
            findings.extend(Finding::from_error(Topic::Servers, error));
        }
        findings
    }
}
