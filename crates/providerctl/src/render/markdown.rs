//! Renders a plan as Markdown for a pull request.
//!
//! Text from a package appears only in code spans and code blocks, where it cannot become a link,
//! an image, a mention or HTML.

use std::{collections::BTreeMap, fmt::Display};

use host::{PackageReport, Report};

use super::{
    PlanOutput,
    changes::{format_effect, format_signature, has_visible_change},
    format_action, format_summary, join, notes, write_diffs,
};
use crate::ui::{StyledText, Verbosity};

/// Maximum number of components that one table row names without `-v`.
const MAX_NAMES: usize = 30;

/// Writes the summary, the changes of each package, and the notes and diffs of a plan.
pub(crate) fn write_plan(buf: &mut StyledText, output: &PlanOutput, verbosity: Verbosity) {
    let report = &output.report;
    buf.push_line(format_args!("**providerctl: {}**", format_summary(report)));
    if !report.tokens.is_empty() {
        buf.end_line();
        super::tokens::write_token_changes(buf, &report.tokens);
    }
    for package in report.packages.iter().filter(|package| has_visible_change(package)) {
        write_heading(buf, package);
        write_changes(buf, package, verbosity);
        write_effects(buf, package);
    }
    write_code_block(buf, "Notes", "text", |block| write_notes(block, report, verbosity));
    write_code_block(buf, "Diff", "diff", |block| {
        write_diffs(block, output.differences.as_deref())
    });
}

fn write_heading(buf: &mut StyledText, package: &PackageReport) {
    buf.end_line();
    let heading = if package.server_bases.is_empty() { "Your own servers" } else { "Servers" };
    buf.push("### ").push_line(package.name.as_ref().map_or(heading.into(), format_code_span));
    let server_bases = package
        .server_bases
        .iter()
        .map(|(name, base)| format!("{} from {}", format_code_span(name), format_code_span(base)));
    let versions = package.previous_version.iter().chain(&package.version).map(format_code_span);
    let details = [
        ("Source", package.source.as_ref().map(format_code_span).unwrap_or_default()),
        ("Version", versions.collect::<Vec<_>>().join(" → ")),
        ("Signature", package.signature.as_ref().map(format_signature).unwrap_or_default()),
        ("From bases", join(server_bases)),
        ("Patched", join(package.patched.iter().map(format_code_span))),
        ("Required by", join(package.required_by.iter().map(format_code_span))),
        ("Permissions", join(package.permissions.iter().map(format_code_span))),
    ];
    let details: Vec<_> = details.iter().filter(|(_, value)| !value.is_empty()).collect();
    if !details.is_empty() {
        buf.end_line();
    }
    details.iter().for_each(|(label, value)| buf.push_line(format_args!("- {label}: {value}")));
}

/// Writes one row for all components with the same action, kind and harnesses.
fn write_changes(buf: &mut StyledText, package: &PackageReport, verbosity: Verbosity) {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for change in &package.changes {
        rows.entry((change.action, change.kind, &change.harnesses)).or_default().push(&change.name);
    }
    if !rows.is_empty() {
        buf.push_block("", "\n| Action | Kind | Components | Harnesses |\n|---|---|---|---|");
    }
    for ((action, kind, harnesses), names) in rows {
        let max_count = verbosity.select_limit(MAX_NAMES);
        let names = diagnostics::join_truncated(names.into_iter().map(format_code_span), max_count);
        let (action, harnesses) =
            (format_action(action), join(harnesses.iter().map(format_code_span)));
        buf.push_line(format_args!("| {action} | {kind} | {names} | {harnesses} |"));
    }
}

fn write_effects(buf: &mut StyledText, package: &PackageReport) {
    if package.changes.iter().any(|change| !change.effects.is_empty()) {
        buf.push_block("", "\n**Needs approval**\n\n");
    }
    for change in &package.changes {
        for effect in &change.effects {
            let (name, effect) =
                (format_code_span(&change.name), format_code_span(format_effect(effect)));
            buf.push_line(format_args!("- {} {name}: {effect}", change.kind));
        }
    }
}

fn write_notes(buf: &mut StyledText, report: &Report, verbosity: Verbosity) {
    super::changes::write_patches(buf, &report.patches);
    report.delegations.iter().for_each(|delegation| buf.push_line(delegation));
    notes::write_notes(buf, report, verbosity);
}

/// Writes the output of `render`, unless it is empty, as a code block in `language` under `title`.
pub(crate) fn write_code_block(
    buf: &mut StyledText,
    title: &str,
    language: &str,
    render: impl FnOnce(&mut StyledText),
) {
    let text = StyledText::build_plain_text(render);
    if !text.trim().is_empty() {
        let fence = build_fence(&text, 3);
        let text = text.trim_end();
        buf.push_block("", &format!("\n### {title}\n\n{fence}{language}\n{text}\n{fence}"));
    }
}

/// Formats `value` as a code span. [`StyledText`] escapes its line breaks.
fn format_code_span(value: impl Display) -> String {
    let text = value.to_string();
    let fence = build_fence(&text, 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Returns a run of at least `min_len` backticks that is longer than any in `text`.
fn build_fence(text: &str, min_len: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_len.max(longest + 1))
}
