//! Renders plans and apply outcomes as text.

mod changes;
mod diff;
pub(crate) mod markdown;
mod notes;
mod tokens;
pub(crate) mod watch;

use std::fmt::Display;

pub(crate) use changes::format_effect;
use diagnostics::Result;
pub(crate) use diff::write_diffs;
use harness::Scope;
use host::{
    Action, ChangeCounts, Difference, HostFile, Outcome, Plan, Recovery, RecoveryOutcome, Report,
};
use serde::Serialize;
pub(crate) use tokens::write_context_cost;

use crate::ui::{BOLD, SUCCESS, StyledText, Verbosity, pluralize};

/// The `--json` output for a plan.
#[derive(Serialize)]
pub(crate) struct PlanOutput {
    #[serde(flatten)]
    pub report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Vec<Difference>>,
}

impl PlanOutput {
    pub(crate) fn new(plan: &Plan, include_diffs: bool) -> Result<Self> {
        Ok(Self {
            report: plan.report.clone(),
            differences: include_diffs.then(|| plan.list_differences()).transpose()?,
        })
    }
}

/// Writes the changes, conflicts, losses and summary of a plan.
pub(crate) fn write_plan(buf: &mut StyledText, output: &PlanOutput, verbosity: Verbosity) {
    let report = &output.report;
    changes::write_packages(buf, report, changes::has_visible_change, verbosity);
    changes::write_patches(buf, &report.patches);
    write_diffs(buf, output.differences.as_deref());
    report.delegations.iter().for_each(|delegation| buf.push_line(delegation));
    notes::write_notes(buf, report, verbosity);
    tokens::write_token_changes(buf, &report.tokens);
    buf.push_styled(BOLD, format_summary(report)).end_line();
}

/// Writes every package with its drifted and pending changes.
pub(crate) fn write_status(buf: &mut StyledText, report: &Report, verbosity: Verbosity) {
    changes::write_packages(buf, report, |_| true, verbosity);
    report.delegations.iter().for_each(|delegation| buf.push_line(delegation));
    notes::write_conflicts(buf, report, verbosity);
    buf.push_styled(BOLD, format_summary(report)).end_line();
}

/// Names `files` in a phrase, or returns `None` if there are none.
fn format_host_files(files: &[HostFile]) -> Option<String> {
    let labels = [
        (HostFile::Manifest, "the manifest"),
        (HostFile::Patch, "the patches"),
        (HostFile::Gitignore, "`.gitignore`"),
        (HostFile::Lock, "the lockfile"),
        (HostFile::LocalManifest, "your personal manifest"),
        (HostFile::LocalLock, "your personal lockfile"),
        (HostFile::GitExclude, "git's `info/exclude`"),
        (HostFile::Approvals, "your approvals"),
    ];
    let selected_labels = labels.into_iter().filter(|(file, _)| files.contains(file));
    let selected_labels: Vec<_> = selected_labels.map(|(_, label)| label).collect();
    let (last, others) = selected_labels.split_last()?;
    let conjunction = if others.is_empty() { "" } else { " and " };
    Some(format!("{}{conjunction}{last}", others.join(", ")))
}

fn format_summary(report: &Report) -> String {
    let mut parts = Vec::new();
    if report.summary != ChangeCounts::default() {
        let ChangeCounts { add, change, remove } = report.summary;
        parts.push(format!("{add} to add, {change} to change, {remove} to remove"));
    } else if !report.delegations.is_empty() {
        parts.push("files to transfer between providers".to_owned());
    } else if let Some(files) = format_host_files(&report.host_files) {
        parts.push(format!("only {files} to update"));
    } else if report.needs_approval() {
        parts.push("installed, but not approved on this machine".to_owned());
    }
    let unresolved_count = report.packages.iter().filter(|package| package.unresolved).count();
    parts.extend(
        (unresolved_count > 0)
            .then(|| format!("{} to fetch", pluralize(unresolved_count, "package"))),
    );
    parts.extend(
        (!report.conflicts.is_empty()).then(|| pluralize(report.conflicts.len(), "conflict")),
    );
    parts.extend(report.interrupted.then(|| "an interrupted apply to recover".to_owned()));
    if parts.is_empty() { "up to date: nothing to do".to_owned() } else { parts.join(", ") }
}

/// Writes a hint with the command that resolves `report`, if one is needed.
pub(crate) fn write_next_step(buf: &mut StyledText, report: &Report, scope: Scope) {
    let flag = scope.get_flag();
    if report.interrupted {
        buf.push_hint(format_args!("run `providerctl recover{flag}`"));
    } else if report.conflicts.iter().any(|conflict| conflict.resolution == host::OnConflict::Fail)
    {
        report.format_patch_hint(scope).into_iter().for_each(|hint| buf.push_hint(hint));
        buf.push_hint(format_args!("`providerctl apply{flag} --on-conflict keep` keeps your version; `overwrite` replaces it, and `undo` restores it"));
    } else if report.has_differences() || report.needs_approval() {
        buf.push_hint(format_args!("run `providerctl apply{flag}`"));
    }
}

pub(crate) fn write_outcome(buf: &mut StyledText, outcome: &Outcome) {
    if let Some(number) = outcome.generation {
        buf.push_styled(SUCCESS, "applied").push(format_args!(" as generation {number}"));
        if !outcome.skip_warnings.is_empty() {
            buf.push(format_args!(
                ", except for {} that changed concurrently",
                pluralize(outcome.skip_warnings.len(), "item")
            ));
        }
        buf.end_line();
    }
}

pub(crate) fn write_recovery(buf: &mut StyledText, recovery: &Recovery) {
    match &recovery.interrupted {
        Some(RecoveryOutcome::Aborted) => {
            buf.push_line("rolled back an interrupted apply, which had changed nothing yet")
        }
        Some(RecoveryOutcome::Committed(_)) => buf.push_line("finished an interrupted apply"),
        Some(RecoveryOutcome::Abandoned(_)) => {
            buf.push_line("closed an interrupted apply with its partial result")
        }
        None => {}
    }
    if let Some(RecoveryOutcome::Committed(outcome) | RecoveryOutcome::Abandoned(outcome)) =
        &recovery.interrupted
    {
        outcome.skip_warnings.iter().for_each(|entry| buf.push_diagnostic(entry));
    }
    for directory in &recovery.quarantine_dirs {
        buf.push("moved a provider's state files or temporary files to ")
            .push_path(directory)
            .end_line();
    }
    if recovery.repaired_count > 0 {
        buf.push_line(format_args!(
            "rewrote {} corrupted by a power failure",
            pluralize(recovery.repaired_count, "component")
        ));
    }
}

/// Returns the verb for `action`.
fn format_action(action: Action) -> &'static str {
    match action {
        Action::Add => "add",
        Action::Update => "update",
        Action::Restore => "restore",
        Action::Adopt => "adopt",
        Action::Approve => "approve",
        Action::Remove => "remove",
        Action::Release => "stop managing",
    }
}

/// Formats the `dependents` of a package, if it has any.
pub(crate) fn format_dependents(dependents: &[package::Name]) -> Option<String> {
    (!dependents.is_empty()).then(|| format!("required by {}", join(dependents)))
}

/// Joins `items` as `a, b, c`.
pub(crate) fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Writes `names` wrapped to the terminal width after `indent`, truncated without `-v`.
pub(crate) fn write_wrapped_names(
    buf: &mut StyledText,
    indent: &str,
    names: &[impl AsRef<str>],
    verbosity: Verbosity,
) {
    const MAX_WIDTH: usize = 100;
    const MAX_LINES: usize = 15;
    let size = console::Term::stdout().size_checked();
    let width = size.map_or(MAX_WIDTH, |(_, columns)| MAX_WIDTH.min(columns.into()));
    let (mut line, mut line_count) = (String::new(), 1);
    for (index, name) in names.iter().map(AsRef::as_ref).enumerate() {
        if !line.is_empty() && indent.len() + line.len() + name.len() >= width {
            buf.push(indent).push_line(std::mem::take(&mut line).trim_end());
            line_count += 1;
        }
        if line_count > verbosity.select_limit(MAX_LINES) {
            line = format!("and {} more, which `-v` shows", names.len() - index);
            break;
        }
        line += name;
        line += if index + 1 < names.len() { ", " } else { "" };
    }
    buf.push(indent).push_line(line);
}
