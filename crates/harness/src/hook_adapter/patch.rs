//! Splits a patch in the format of Codex's `apply_patch` into one tool call per file.

use serde_json::{Value, json};

/// The changes to one file.
#[derive(Default)]
struct FileChange<'a> {
    path: &'a str,
    is_new: bool,
    destination: Option<&'a str>,
    old_lines: Vec<&'a str>,
    new_lines: Vec<&'a str>,
}

/// Returns Claude Code's tool name and input for each file that `patch` changes.
///
/// A new file is a `Write`, and any other change an `Edit`. A move is also a `Write` of the destination.
pub(super) fn split_patch(patch: &str) -> Vec<(&'static str, Value)> {
    let mut changes: Vec<FileChange> = Vec::new();
    for line in patch.lines() {
        // Codex accepts whitespace around a header.
        let header = line.trim().strip_prefix("*** ").and_then(|header| header.split_once(": "));
        match (header, changes.last_mut()) {
            (Some((action @ ("Add File" | "Update File" | "Delete File"), path)), _) => {
                let is_new = action == "Add File";
                changes.push(FileChange { path: path.trim(), is_new, ..FileChange::default() });
            }
            (Some(("Move to", path)), Some(change)) => change.destination = Some(path.trim()),
            (_, Some(change)) => {
                change.old_lines.extend(line.strip_prefix(['-', ' ']));
                change.new_lines.extend(line.strip_prefix(['+', ' ']));
            }
            (_, None) => {}
        }
    }
    let mut calls = Vec::new();
    for FileChange { path, is_new, destination, old_lines, new_lines } in changes {
        let (old, new) = (old_lines.join("\n"), new_lines.join("\n"));
        if !is_new {
            calls.push(("Edit", json!({"file_path": path, "old_string": old, "new_string": new})));
        }
        if let Some(path) = destination.or(is_new.then_some(path)) {
            calls.push(("Write", json!({"file_path": path, "content": new + "\n"})));
        }
    }
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_changed_path_yields_a_tool_call() {
        let patch = "*** Begin Patch\n*** Add File: a\n+one\n*** Update File: b\n*** Move to: c\n\
                     @@\n same\n-old\n+new\n  *** Delete File: d \n*** End Patch\n";
        let expected = [
            ("Write", json!({"file_path": "a", "content": "one\n"})),
            (
                "Edit",
                json!({"file_path": "b", "old_string": "same\nold", "new_string": "same\nnew"}),
            ),
            ("Write", json!({"file_path": "c", "content": "same\nnew\n"})),
            ("Edit", json!({"file_path": "d", "old_string": "", "new_string": ""})),
        ];
        assert_eq!(split_patch(patch), expected);
    }
}
