//! Finds packages that a harness has also installed with its own plugin installer.

use std::{collections::BTreeMap, path::PathBuf};

use harness::{Layout, PluginRecord, list_plugin_records};
use protocol::delta::Slot;
use providerctl_fs::durable;
use serde_json::Value;

use super::{CheckStatus, CheckedWorkspace, Finding, Topic};
use crate::target::context::TargetContext;

/// A plugin in a harness's own records.
struct NativePlugin {
    /// File or directory that records the plugin.
    path: PathBuf,
    is_enabled: bool,
}

pub(super) fn check_native_plugins(
    layout: &Layout,
    workspaces: &[CheckedWorkspace<'_>],
) -> Vec<Finding> {
    // A project's record overrides the user's record of the same plugin, so it is read last.
    let mut sorted_workspaces: Vec<_> = workspaces.iter().collect();
    sorted_workspaces.sort_by_key(|checked| std::cmp::Reverse(checked.workspace.scope));
    let mut plugins = BTreeMap::new();
    for checked in sorted_workspaces {
        let Some(context) = checked.targets.find_by_harness(&layout.id) else { continue };
        for record in list_plugin_records(layout.id.as_str(), checked.workspace.scope) {
            plugins.extend(read_plugins(&record, context));
        }
    }
    let iter_components = || workspaces.iter().flat_map(|checked| &checked.inventory.components);
    let mut findings = Vec::new();
    for (plugin_id, plugin) in plugins.iter().filter(|(_, plugin)| plugin.is_enabled) {
        let name = plugin_id.split('@').next().unwrap_or(plugin_id);
        let is_installed = iter_components().any(|component| {
            component.harnesses.contains(&layout.id)
                && component.owner.package.as_ref().is_some_and(|package| package.as_str() == name)
        });
        if is_installed {
            let (id, path) = (&layout.id, plugin.path.display());
            let message = format!(
                "package `{name}` is installed twice for {id}: also as its plugin `{plugin_id}`, in `{path}`"
            );
            findings.push(
                Finding::new(Topic::Harnesses, CheckStatus::Problem, message)
                    .with_fix(format!("uninstall `{plugin_id}` with the plugin command of {id}"))
                    .with_fix(format!("or omit `{id}` from the package's `harnesses`")),
            );
        }
    }
    findings
}

/// Reads the plugins in `record`, by ID. A missing or malformed record yields an empty list.
fn read_plugins(record: &PluginRecord, context: &TargetContext) -> Vec<(String, NativePlugin)> {
    match record {
        PluginRecord::Directory(directory) => {
            let paths = durable::list_dir(&context.reader.get_display_path(directory));
            let to_plugin = |path: PathBuf| {
                let name = path.file_name()?.to_str()?.to_owned();
                path.is_dir().then_some((name, NativePlugin { path, is_enabled: true }))
            };
            paths.unwrap_or_default().into_iter().filter_map(to_plugin).collect()
        }
        PluginRecord::Table { file, syntax, key } => {
            let slot = Slot::Key(vec![(*key).to_owned()]);
            let shared_file = context.reader.read_shared_file(file, *syntax).ok();
            let table = shared_file.and_then(|shared| shared.document.get_value(&slot).ok()?);
            let Some(Value::Object(table)) = table else { return Vec::new() };
            let to_plugin = |(id, value): (String, Value)| {
                let is_enabled = value != false && value["enabled"] != false;
                (id, NativePlugin { path: context.reader.get_display_path(file), is_enabled })
            };
            table.into_iter().map(to_plugin).collect()
        }
    }
}
