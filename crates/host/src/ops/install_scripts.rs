//! Runs the install scripts that an apply has approved, so that a server's first start is fast.

use diagnostics::Result;
use mcp::{Caller, McpServer};
use workspace::{Event, Observer, Workspace};

use crate::{Effect, Report};

/// Runs the install scripts that the effects in the applied `report` name.
pub fn run_install_scripts(
    workspace: &Workspace,
    report: &Report,
    caller: &Caller,
    observer: &dyn Observer,
) -> Result<()> {
    let has_scripts = |effect: &Effect| matches!(effect, Effect::Installs { install_scripts, .. } if !install_scripts.is_empty());
    for change in report.changes().filter(|change| change.effects.iter().any(has_scripts)) {
        let detail = format!("running the install scripts of server {}", change.name);
        observer.handle_event(Event::Fetching { detail });
        McpServer::load(workspace, &change.name)?.prepare_installation(caller).map_err(
            |error| {
                error.hint(
                    "the changes were applied; `providerctl mcp check` runs the scripts again",
                )
            },
        )?;
    }
    Ok(())
}
