//! Selects the user's own hooks, for a harness that ignores them if a project has a hook file.

use std::{fs, path::Path};

use diagnostics::{Error, IoContext, Result};
use harness::hook_adapter::Matcher;
use serde_json::Value;

use super::process::HookRun;

/// Returns a run for each hook in `file` that the harness would start for `input` at `event`.
pub(super) fn list_runs(file: &Path, event: &str, input: &Value) -> Result<Vec<HookRun>> {
    let bytes = fs::read(file).path_context("read", file)?;
    let document: Value = serde_json::from_slice(&bytes).map_err(|error| {
        Error::new_invalid(format!("`{}` is not valid JSON: {error}", file.display()))
    })?;
    let events = document.get("hooks").unwrap_or(&document).as_object().into_iter().flatten();
    // An event's name can also be in snake case.
    let lists = events.filter(|(name, _)| name.replace('_', "").eq_ignore_ascii_case(event));
    let mut runs = Vec::new();
    for group in lists.filter_map(|(_, groups)| groups.as_array()).flatten() {
        let pattern = group["matcher"].as_str().filter(|pattern| !matches!(*pattern, "" | "*"));
        let pattern = pattern.map(|pattern| format!("^({})$", pattern.trim_matches('/')));
        let matcher = Matcher::parse(pattern.as_deref()).map_err(Error::new_invalid)?;
        if !matcher.is_match(input["tool_name"].as_str().unwrap_or_default()) {
            continue;
        }
        for hook in group["hooks"].as_array().into_iter().flatten() {
            // If the home directory is the project, `file` contains the entry that started this
            // process.
            let script = hook["command"].as_str().filter(|script| !script.contains("--user-hooks"));
            runs.extend(script.map(|script| HookRun {
                shell: "sh",
                script: script.into(),
                input: input.clone(),
                is_async: hook["async"] == true,
            }));
        }
    }
    Ok(runs)
}
