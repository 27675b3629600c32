//! Renders conflicts, losses and diagnostics, grouping similar items on one line.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Severity};
use harness::NoteKind;
use host::{Loss, OnConflict, Report};

use super::join;
use crate::ui::{ERROR, NOTE, StyledText, Verbosity, WARN, pluralize};

/// Maximum number of items of one kind printed without `-v`.
const MAX_ITEMS: usize = 12;

/// Maximum number of components named in a loss without `-v`; more are only counted.
const MAX_NAMES: usize = 4;

pub(super) fn write_notes(buf: &mut StyledText, report: &Report, verbosity: Verbosity) {
    write_losses(buf, report, verbosity);
    write_diagnostics(buf, &report.remarks, verbosity);
    if list_visible_losses(report, verbosity).next().is_some() || !report.remarks.is_empty() {
        buf.end_line();
    }
    write_conflicts(buf, report, verbosity);
}

pub(super) fn write_conflicts(buf: &mut StyledText, report: &Report, verbosity: Verbosity) {
    let limit = verbosity.select_limit(2 * MAX_ITEMS);
    for conflict in report.conflicts.iter().take(limit) {
        let (style, label) = match conflict.resolution {
            OnConflict::Fail => (ERROR, "conflict:"),
            OnConflict::Keep => (WARN, "kept:"),
            OnConflict::Overwrite => (WARN, "overwritten:"),
        };
        buf.push_styled(style.bold(), label)
            .push(" ")
            .push_path(&conflict.path)
            .push(": ")
            .push_line(conflict.to_diagnostic().message);
    }
    buf.push_omitted_count(report.conflicts.len().saturating_sub(limit), "conflict");
    if !report.conflicts.is_empty() {
        buf.end_line();
    }
}

fn list_visible_losses(report: &Report, verbosity: Verbosity) -> impl Iterator<Item = &Loss> {
    report
        .losses
        .iter()
        .filter(move |loss| verbosity.is_verbose() || loss.note.kind != NoteKind::Cosmetic)
}

/// Writes one line per group of components with the same loss in the same harnesses.
fn write_losses(buf: &mut StyledText, report: &Report, verbosity: Verbosity) {
    let mut components = BTreeMap::<_, BTreeSet<_>>::new();
    for Loss { owner, note } in list_visible_losses(report, verbosity) {
        let loss = (note.kind, owner.kind, &note.message);
        components.entry((loss, &note.harness)).or_default().insert(&owner.name);
    }
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for ((loss, harness), names) in components {
        lines.entry((loss, names)).or_default().push(harness);
    }
    for (((note_kind, kind, message), names), harnesses) in lines {
        let (style, label) = match note_kind {
            NoteKind::Skipped => (WARN, "skipped:"),
            NoteKind::Lost => (WARN, "partly lost:"),
            NoteKind::Cosmetic => (NOTE, "cosmetic:"),
            NoteKind::AlsoRead => (NOTE, "also loaded:"),
        };
        let quote_names = || diagnostics::join_quoted(&names);
        let subject = match names.len() {
            1 => format!("{kind} {}", quote_names()),
            len if verbosity.is_verbose() || len <= MAX_NAMES => {
                format!("{kind}s {}", quote_names())
            }
            len => pluralize(len, kind),
        };
        let pronoun = if harnesses.len() == 1 { "which" } else { "each of which" };
        buf.push_styled(style.bold(), label)
            .push_line(format_args!(" {subject} for {}, {pronoun} {message}", join(harnesses)));
    }
    if report.losses.iter().any(|loss| loss.note.waivable) {
        buf.push_hint(
            "`accept-loss = true` on a package installs it even where a restriction is lost",
        );
    }
}

fn write_diagnostics(buf: &mut StyledText, diagnostics: &[Diagnostic], verbosity: Verbosity) {
    // Errors and warnings report excluded or hidden content, so they are never truncated.
    let is_severe = |diagnostic: &&Diagnostic| diagnostic.severity <= Severity::Warning;
    let (severe, minor): (Vec<_>, Vec<_>) = diagnostics.iter().partition(is_severe);
    let limit = verbosity.select_limit(MAX_ITEMS);
    for diagnostic in severe.into_iter().chain(minor.iter().copied().take(limit)) {
        match diagnostic.severity {
            Severity::Error => buf.push_labelled_diagnostic(WARN, "excluded:", diagnostic),
            _ => buf.push_diagnostic(diagnostic),
        }
    }
    buf.push_omitted_count(minor.len().saturating_sub(limit), "remark");
}
