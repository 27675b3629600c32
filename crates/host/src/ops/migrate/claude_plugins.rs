//! Reads the plugins and servers that Claude Code's own commands have installed.

use diagnostics::Diagnostic;
use harness::{CLAUDE_CODE, CLAUDE_LOCAL, PluginRecord, Scope, list_plugin_records};
use package::Name;
use protocol::{RelPath, delta::Slot};
use workspace::{OutputKey, Workspace};

use super::setup::{ForeignPackage, ForeignSetup, ServerTable};
use crate::ops::claude_code::{ClaudeCodeFiles, get_official_marketplace, read_json};

/// The settings of a project that are private to the user.
const PERSONAL_SETTINGS_FILE: &str = "settings.local.json";

pub(super) fn read_setup(workspace: &Workspace) -> Option<ForeignSetup> {
    let files = ClaudeCodeFiles::new(workspace);
    let mut setup = ForeignSetup::new(files.state_file.clone());
    setup.harnesses.push(CLAUDE_CODE.to_owned());
    setup.servers.extend(files.list_servers());
    setup.has_personal_servers = workspace.scope == Scope::Project;
    setup.server_table = locate_server_table(workspace);
    let mut marketplaces = files.list_marketplaces();
    marketplaces.push(get_official_marketplace());
    let installations = files.list_installations();
    for record in list_plugin_records(CLAUDE_CODE, workspace.scope) {
        let PluginRecord::Table { file, key, .. } = record else { continue };
        let path = files.resolve_path(&file);
        let settings = read_json(&path);
        for (id, _) in
            settings[key].as_object().into_iter().flatten().filter(|(_, value)| **value == true)
        {
            setup.file.clone_from(&path);
            let (plugin, marketplace) = id.rsplit_once('@').unwrap_or((id, ""));
            let Some(marketplace) =
                marketplaces.iter().find(|candidate| candidate.name == marketplace)
            else {
                let cause =
                    Diagnostic::error("its marketplace is not a known repository or directory");
                setup.skip_item(
                    id,
                    cause.hint(format!("add it with `providerctl add SOURCE@{plugin}`")),
                );
                continue;
            };
            let is_personal = file.file_name() == PERSONAL_SETTINGS_FILE;
            let commit = installations.get(id).and_then(|record| record["gitCommitSha"].as_str());
            let slot = Some(Slot::Key(vec![key.to_owned(), id.clone()]));
            setup.packages.push(ForeignPackage {
                only: vec![plugin.to_owned()],
                revision: commit
                    .map(|commit| package::Revision { commit: commit.to_owned(), tag: None }),
                is_plugin: true,
                is_personal,
                enabling_entries: vec![(
                    get_writer(is_personal)?,
                    OutputKey { path: file.clone(), slot },
                )],
                ..ForeignPackage::new(plugin, marketplace.spec.clone())
            });
        }
    }
    // A plugin that both settings files enable is added to the shared manifest.
    setup.packages.sort_by_key(|package| package.is_personal);
    let is_empty =
        setup.packages.is_empty() && setup.servers.is_empty() && setup.warnings.is_empty();
    (!is_empty).then_some(setup)
}

fn get_writer(is_personal: bool) -> Option<Name> {
    Name::new(if is_personal { CLAUDE_LOCAL } else { CLAUDE_CODE }).ok()
}

/// Returns the table to which `claude mcp add` writes for `workspace`.
fn locate_server_table(workspace: &Workspace) -> Option<ServerTable> {
    let is_personal = workspace.scope == Scope::Project;
    let project = ["projects".to_owned(), workspace.root.display().to_string()];
    let keys = project.into_iter().filter(|_| is_personal).chain(["mcpServers".to_owned()]);
    let path = RelPath::new(".claude.json").ok()?;
    Some(ServerTable { writer: get_writer(is_personal)?, path, keys: keys.collect() })
}
