//! Makes git ignore a project's whole-file outputs, in a marked block of its `.gitignore`.

use std::collections::BTreeSet;

use diagnostics::{Diagnostic, Result};
use harness::Scope;
use package::Blob;
use providerctl_fs::durable;
use workspace::Lockfile;

use super::{
    builder::PlanBuilder,
    ignore_block::{IgnoreBlock, format_pattern},
};
use crate::state::transaction::HostFile;

const BLOCK: IgnoreBlock<'_> = IgnoreBlock("# providerctl: installed files");

/// Lists a pattern for each directory and whole file in `lockfile` that providerctl created.
pub(super) fn list_patterns(lockfile: &Lockfile) -> Vec<String> {
    let outputs = lockfile.components.values().flatten();
    let owned_outputs = outputs.filter(|output| output.key.slot.is_none() && !output.adopted);
    owned_outputs.map(|output| format_pattern(output.key.path.as_ref())).collect()
}

/// Adds a step that sets the block to `patterns`, or removes it if the manifest sets no
/// `gitignore`.
pub(super) fn write_block(
    builder: &mut PlanBuilder<'_>,
    patterns: Option<&[String]>,
) -> Result<()> {
    if builder.workspace.scope != Scope::Project {
        return Ok(());
    }
    let path = builder.workspace.root.join(".gitignore");
    let text = match (read_rules(&path), patterns) {
        (Ok(text), _) => text,
        (Err(error), Some(_)) => return Err(error),
        (Err(_), None) => return Ok(()),
    };
    let current_patterns = BLOCK.list_patterns(&text);
    let desired_patterns: BTreeSet<_> =
        patterns.into_iter().flatten().map(String::as_str).collect();
    if current_patterns == desired_patterns {
        return Ok(());
    }
    if current_patterns.is_empty() && builder.workspace.lockfile_path().exists() {
        let remark =
            Diagnostic::warning("git keeps tracking the outputs that are already committed");
        builder.report.remarks.push(remark.hint("run `git rm -r --cached` on the block's paths"));
    }
    builder.write_host_file(
        HostFile::Gitignore,
        path,
        to_content(BLOCK.replace_patterns(&text, &desired_patterns)),
    )
}

/// Returns `current_text` with the block of `earlier_text`, or `None` if the result is empty.
pub(super) fn restore_block(current_text: &str, earlier_text: &str) -> Option<Blob> {
    to_content(BLOCK.replace_patterns(current_text, &BLOCK.list_patterns(earlier_text)))
}

fn to_content(text: String) -> Option<Blob> {
    (!text.is_empty()).then(|| Blob::from_text(text))
}

fn read_rules(path: &std::path::Path) -> Result<String> {
    let create_error = |message: &str| {
        Diagnostic::error(message).in_file(path).hint("fix the file, or set `gitignore = false`")
    };
    match path.symlink_metadata() {
        Ok(metadata) if !metadata.is_file() => {
            Err(create_error("git reads ignore rules only from a regular file").into())
        }
        Ok(_) => String::from_utf8(durable::read_file(path)?.unwrap_or_default())
            .map_err(|_| create_error("the file is not UTF-8").into()),
        Err(_) => Ok(String::new()),
    }
}
