//! Renders one line per changed component, grouping similar changes in large plans.

use std::collections::BTreeSet;

use anstyle::Style;
use host::{Action, Change, Effect, PackageReport, PatchReport, Report, SignatureStatus};

use super::{join, write_wrapped_names};
use crate::ui::{BOLD, DIM, ERROR, NOTE, SUCCESS, StyledText, Verbosity, WARN, pluralize};

/// Maximum number of changes that are listed without grouping.
const MAX_UNGROUPED_CHANGES: usize = 24;

const INDENT: &str = "      ";

/// Writes each patch that a plan saves or deletes, and the files that a saved patch changes.
pub(super) fn write_patches(buf: &mut StyledText, patches: &[PatchReport]) {
    for PatchReport { path, files } in patches {
        let (style, label) = if files.is_empty() { (ERROR, "delete ") } else { (SUCCESS, "save ") };
        buf.push_styled(style, label).push_path(path).end_line();
        if !files.is_empty() {
            let names = Vec::from_iter(files.iter().map(|file| file.as_str()));
            write_wrapped_names(buf, INDENT, &names, Verbosity::Verbose);
        }
    }
    if !patches.is_empty() {
        buf.end_line();
    }
}

/// The widths of the columns that all packages of a plan share.
#[derive(Clone, Copy)]
struct ColumnWidths {
    kind: usize,
    name: usize,
}

impl ColumnWidths {
    const MIN_KIND: usize = 7;
    const MAX_NAME: usize = 32;

    fn measure(report: &Report) -> Self {
        let kinds: BTreeSet<_> = report.changes().map(|change| change.kind).collect();
        let kind = kinds.iter().map(|kind| kind.to_string().len()).max().unwrap_or(0);
        let name = report.changes().map(|change| change.name.as_str().len()).max().unwrap_or(0);
        Self { kind: kind.max(Self::MIN_KIND), name: name.min(Self::MAX_NAME) }
    }
}

pub(super) fn write_packages(
    buf: &mut StyledText,
    report: &Report,
    is_visible: impl Fn(&PackageReport) -> bool,
    verbosity: Verbosity,
) {
    let should_group = report.changes().count() > verbosity.select_limit(MAX_UNGROUPED_CHANGES);
    let widths = ColumnWidths::measure(report);
    let packages: Vec<_> = report.packages.iter().filter(|package| is_visible(package)).collect();
    for package in &packages {
        write_heading(buf, package);
        if !package.patched.is_empty() {
            let line = format_args!("patched: {}", join(&package.patched));
            buf.push("  ").push_styled(NOTE, line).end_line();
        }
        if package.changes.is_empty() && package.component_count > 0 {
            buf.push("  ")
                .push_styled(DIM, pluralize(package.component_count, "component"))
                .end_line();
        }
        let mut changes: Vec<_> = package.changes.iter().collect();
        if should_group {
            changes.sort_by_key(|change| get_group_key(change));
        }
        let is_same_group = |a: &&Change, b: &&Change| {
            should_group && get_group_key(a) == get_group_key(b) && b.effects.is_empty()
        };
        for group in changes.chunk_by(is_same_group) {
            write_group(buf, group, widths, verbosity);
            if let [change] = group
                && let Some(base) = package.server_bases.get(&change.name)
            {
                buf.push(INDENT).push_styled(NOTE, format_args!("from the base {base}")).end_line();
            }
        }
    }
    if !packages.is_empty() {
        buf.end_line();
    }
}

/// Writes the changes of `group`, which is not empty and has one grouping key.
fn write_group(
    buf: &mut StyledText,
    group: &[&Change],
    widths: ColumnWidths,
    verbosity: Verbosity,
) {
    let first = group[0];
    let (style, sign, suffix) = get_marker(first.action);
    let subject = match group.len() {
        1 => format!("{:2$}  {:3$}", first.kind.to_string(), first.name, widths.kind, widths.name),
        count => format!("{:1$}", pluralize(count, first.kind), widths.kind + 2 + widths.name),
    };
    buf.push("  ").push_styled(style, sign).push(" ").push(subject);
    buf.push("   ").push_styled(DIM, join(&first.harnesses)).push_line(suffix);
    if first.kind == package::Kind::Root {
        let explanation = "a copy of the package, for components that use its files";
        buf.push(INDENT).push_styled(DIM, explanation).end_line();
    }
    if group.len() > 1 {
        let names: Vec<_> = group.iter().map(|change| &change.name).collect();
        write_wrapped_names(buf, INDENT, &names, verbosity);
    }
    write_effects(buf, &first.effects);
    if verbosity.is_verbose() {
        first.paths.iter().for_each(|path| buf.push(INDENT).push_path(path).end_line());
    }
}

/// Writes one line per effect, and a single line for all pre-approved tools.
fn write_effects(buf: &mut StyledText, effects: &[Effect]) {
    let mut tools = Vec::new();
    for effect in effects {
        match effect {
            Effect::PreApproves(tool) => tools.push(tool),
            _ => buf.push(INDENT).push_styled(WARN, format_effect(effect)).end_line(),
        }
    }
    if !tools.is_empty() {
        buf.push(INDENT).push_styled(WARN, format_preapproved_tools(tools)).end_line();
    }
}

fn format_preapproved_tools<'a>(tools: impl IntoIterator<Item = &'a String>) -> String {
    format!("may use {} without asking", join(tools.into_iter().map(|tool| format!("`{tool}`"))))
}

/// Returns the grouping key of `change`. Changes with equal keys can share a line.
fn get_group_key(change: &Change) -> impl Ord {
    (change.kind, change.action, !change.effects.is_empty(), &change.harnesses)
}

/// Writes a heading such as `team (../team, 1.2.0, unsigned)`, and the required permissions.
fn write_heading(buf: &mut StyledText, package: &PackageReport) {
    let Some(name) = &package.name else {
        let heading = if package.server_bases.is_empty() { "your own servers" } else { "servers" };
        return buf.push_styled(BOLD, heading).end_line();
    };
    let version = match (&package.previous_version, &package.version) {
        (Some(old), new) => Some(format!("{old} -> {}", new.as_deref().unwrap_or("no version"))),
        (None, new) => new.clone(),
    };
    let signature = package.signature.as_ref().map(format_signature);
    let source = package.source.clone().unwrap_or_default();
    let details = [
        Some(source).filter(|label| !label.is_empty()),
        version,
        signature,
        super::format_dependents(&package.required_by),
        package.unresolved.then(|| "not fetched".into()),
    ];
    buf.push_styled(BOLD, name);
    if details.iter().any(Option::is_some) {
        buf.push(format_args!(" ({})", join(details.iter().flatten())));
    }
    buf.end_line();
    if !package.permissions.is_empty() {
        buf.push("  needs ").push_styled(WARN, join(&package.permissions)).end_line();
    }
}

/// Returns `true` if a plan lists `package`.
pub(super) fn has_visible_change(package: &PackageReport) -> bool {
    !package.changes.is_empty() || package.previous_version.is_some() || package.is_new_base
}

pub(super) fn format_signature(signature: &SignatureStatus) -> String {
    match signature {
        SignatureStatus::Unsigned => "unsigned".to_owned(),
        SignatureStatus::UnknownKey(key) => format!("signed by the unknown key {key}"),
        SignatureStatus::Trusted(name) => format!("signed by the trusted key {name}"),
    }
}

fn get_marker(action: Action) -> (Style, &'static str, &'static str) {
    match action {
        Action::Add => (SUCCESS, "+", ""),
        Action::Update => (WARN, "~", ""),
        Action::Restore => (WARN, "~", " (missing or changed, to be restored)"),
        Action::Adopt => (NOTE, "=", " (already exists; kept on removal)"),
        Action::Approve => (NOTE, "?", " (installed, and needs your approval)"),
        Action::Remove => (ERROR, "-", ""),
        Action::Release => (NOTE, "-", " (existed before, so it is kept)"),
    }
}

/// Describes `effect` in one phrase.
pub(crate) fn format_effect(effect: &Effect) -> String {
    let format_secrets = |verb: &str, secrets: &[String]| {
        if secrets.is_empty() { String::new() } else { format!("; {verb} {}", join(secrets)) }
    };
    match effect {
        Effect::Starts { command, confined_to, secrets } => {
            let confinement = match confined_to {
                None => "unconfined".to_owned(),
                Some(permissions) if permissions.is_empty() => {
                    "confined, with no permissions".to_owned()
                }
                Some(permissions) => format!("confined to {}", join(permissions)),
            };
            format!("runs `{command}`, {confinement}{}", format_secrets("needs", secrets))
        }
        Effect::Connects { url, secrets } => {
            format!("connects to {url}{}", format_secrets("sends it", secrets))
        }
        Effect::Runs { on: Some(event), command } => format!("runs `{command}` on {event}"),
        Effect::Runs { on: None, command } => format!("runs `{command}` when it is used"),
        Effect::PreApproves(tool) => format_preapproved_tools([tool]),
        Effect::Sets(setting) => format!("sets `{setting}`"),
        Effect::Replaces(before) => format!("previously: {}", format_effect(before)),
        Effect::Installs { package_count, install_scripts } => {
            let packages = pluralize(*package_count, "pinned package");
            match join(install_scripts) {
                names if names.is_empty() => format!("uses {packages}"),
                names => format!(
                    "uses {packages}, and runs the install scripts of {names}, confined, with network access"
                ),
            }
        }
        Effect::Hosts(rules) if rules.is_empty() => "can connect to no host".to_owned(),
        Effect::Hosts(rules) => format!("can connect only to {}", join(rules)),
    }
}
