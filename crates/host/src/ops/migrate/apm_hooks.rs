//! Finds the hooks that APM has installed, each with its package.

use diagnostics::Diagnostic;
use package::Name;
use protocol::{RelPath, delta::Slot};
use serde_json::Value;
use workspace::{OutputKey, Workspace};

use super::setup::list_items;
use crate::{ops::claude_code::read_json, plan::ForeignHook};

/// The key with which APM marks the package of a hook.
const SOURCE_KEY: &str = "_apm_source";

/// The file beside a harness's settings in which APM stores the marked copies of its hooks.
const SIDECAR_FILE: &str = "apm-hooks.json";

/// The directory in which APM writes Copilot's hooks as whole files.
const COPILOT_HOOKS_DIR: &str = ".github/hooks/";

/// Lists the hooks that APM has merged into the shared files of `workspace`. Adds a warning to
/// `warnings` for each one that the user has edited or deleted.
pub(super) fn list_merged_hooks(
    workspace: &Workspace,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<ForeignHook> {
    let (scope, homes) = (workspace.scope, &workspace.machine.homes);
    let mut hooks = Vec::new();
    for layout in harness::list_builtin_layouts() {
        let target = layout.resolve_target(scope, homes, &workspace.root);
        let Some((file, target)) = layout.get_paths(scope).hooks.as_ref().zip(target) else {
            continue;
        };
        let path = target.resolve_path(&file.path);
        let (config, sidecar) = (read_json(&path), read_json(&path.with_file_name(SIDECAR_FILE)));
        for (event, marked_items) in sidecar.as_object().into_iter().flatten() {
            let items = list_items(&config["hooks"][event]);
            let is_changed =
                |marked_item: &&Value| !items.iter().any(|item| is_copy(item, marked_item));
            let changed_items = list_items(marked_items).iter().filter(is_changed);
            let sources = changed_items.filter_map(|item| item[SOURCE_KEY].as_str());
            warnings.extend(sources.map(|source| {
                let message = format!(
                    "a `{event}` hook of `{source}` was edited or deleted, and its original is installed again"
                );
                Diagnostic::warning(message).in_file(&path).hint("delete one of the two versions if both exist, so that the hook runs once")
            }));
        }
        for (event, items) in config["hooks"].as_object().into_iter().flatten() {
            hooks.extend(items.as_array().into_iter().flatten().filter_map(|item| {
                let package = to_package_name(find_source(item, &sidecar[event])?)?;
                let list = vec!["hooks".to_owned(), event.clone()];
                let slot = Some(Slot::Item { list, value: entry::digest_value(item) });
                let key = OutputKey { path: file.path.clone(), slot };
                Some(ForeignHook { writer: layout.id.clone(), key, package })
            }));
        }
    }
    hooks
}

/// Returns the hook at `path`, which `lock_record` has deployed, or `None` if it is not a hook.
pub(super) fn to_hook_file(path: &str, lock_record: &Value) -> Option<ForeignHook> {
    path.strip_prefix(COPILOT_HOOKS_DIR)
        .filter(|name| name.ends_with(".json") && !name.contains('/'))?;
    let source = lock_record["virtual_path"].as_str().or(lock_record["repo_url"].as_str())?;
    let key = OutputKey { path: RelPath::new(path).ok()?, slot: None };
    Some(ForeignHook { writer: Name::new("copilot").ok()?, key, package: to_package_name(source)? })
}

/// Returns the marker of `item`: its own, or that of an equal item in `marked_items`.
fn find_source<'a>(item: &'a Value, marked_items: &'a Value) -> Option<&'a str> {
    let find_marked_item = || marked_items.as_array()?.iter().find(|other| is_copy(item, other));
    item[SOURCE_KEY].as_str().or_else(|| find_marked_item()?[SOURCE_KEY].as_str())
}

/// Returns `true` if `item` equals `marked_item`, with or without its marker.
fn is_copy(item: &Value, marked_item: &Value) -> bool {
    let mut fields = marked_item.as_object().cloned().unwrap_or_default();
    fields.shift_remove(SOURCE_KEY);
    item == marked_item || item.as_object() == Some(&fields)
}

fn to_package_name(source: &str) -> Option<Name> {
    Name::slugify(source.rsplit('/').next()?)
}
