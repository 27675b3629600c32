//! Renders watch status and daemon events as text.

use daemon::{Event, EventKind, WatchInfo};
use host::{BlockReason, ChangeCounts, UnappliedChange};
use jiff::{Timestamp, tz::TimeZone};

use crate::ui::{BOLD, DIM, ERROR, SUCCESS, StyledText, WARN};

/// Maximum number of lines for each list in one event.
const MAX_LINES: usize = 8;

pub(crate) fn format_mode(auto_apply: bool) -> &'static str {
    if auto_apply { "watched, with auto-apply" } else { "watched" }
}

pub(crate) fn write_no_daemon_hint(buf: &mut StyledText) {
    buf.push_hint("no daemon is watching: run `providerctl daemon start`, or `daemon install`");
}

/// Writes the result of the watcher's last inspection.
pub(crate) fn write_status(buf: &mut StyledText, info: &WatchInfo) {
    for kind in info.to_status_events() {
        write_event_kind(buf.push("  "), &kind);
    }
}

pub(crate) fn write_event(buf: &mut StyledText, event: &Event) {
    if let Ok(time) = event.time.parse::<Timestamp>() {
        buf.push_styled(DIM, TimeZone::system().to_datetime(time).strftime("%H:%M:%S "));
    }
    if let Some(workspace) = &event.workspace {
        buf.push_styled(BOLD, workspace.display()).push(": ");
    }
    write_event_kind(buf, &event.kind);
}

pub(crate) fn write_event_kind(buf: &mut StyledText, kind: &EventKind) {
    match kind {
        EventKind::Clean => buf.push_styled(SUCCESS, "up to date").end_line(),
        EventKind::Drift { conflicts, missing } => {
            buf.push_styled(WARN, "drift").end_line();
            let missing_lines =
                missing.iter().map(|path| format!("{}: missing or incomplete", path.display()));
            write_lines(
                buf,
                conflicts
                    .iter()
                    .map(|conflict| conflict.to_diagnostic().to_string())
                    .chain(missing_lines),
            );
        }
        EventKind::Pending { changes, host_files, block_reasons } => {
            buf.push_styled(WARN, "pending").end_line();
            write_lines(buf, changes.iter().map(format_change));
            let files = super::format_host_files(host_files).filter(|_| changes.is_empty());
            write_lines(buf, files.map(|files| format!("update {files}")).into_iter());
            write_lines(buf, block_reasons.iter().map(format_block_reason));
        }
        EventKind::Failed { error } => {
            buf.push_styled(ERROR, "failed").end_line();
            error.problems.iter().for_each(|problem| buf.push("    ").push_diagnostic(problem));
        }
        EventKind::Applied {
            automatic,
            summary: ChangeCounts { add, change, remove },
            outcome,
        } => {
            buf.push(format_args!("+{add} ~{change} -{remove} "));
            buf.push_styled(SUCCESS, if *automatic { "auto-" } else { "" });
            super::write_outcome(buf, outcome);
        }
        EventKind::Recovered { recovery } => super::write_recovery(buf, recovery),
        EventKind::Gone => buf.push_line("the workspace has been deleted"),
        EventKind::Unwatched => buf.push_line("no longer watched"),
        EventKind::Polling => {
            buf.push_styled(WARN, "the kernel's watch limit is reached");
            buf.push_line(", so changes take up to two seconds to be detected");
            buf.push("    ").push_hint("raise `fs.inotify.max_user_watches` with `sysctl`");
        }
        EventKind::Rescan => {
            buf.push_line("the kernel dropped events, so everything is checked again")
        }
        EventKind::Lagged => buf.push_line("some events were lost; the current status follows"),
        EventKind::Stopping => buf.push_line("the daemon is stopping"),
    }
}

fn write_lines(buf: &mut StyledText, mut items: impl Iterator<Item = String>) {
    items.by_ref().take(MAX_LINES).for_each(|item| buf.push("    ").push_line(item));
    if let omitted_count @ 1.. = items.count() {
        buf.push_line(format_args!(
            "    and {omitted_count} more, which `providerctl status` shows"
        ));
    }
}

fn format_change(UnappliedChange { action, owner }: &UnappliedChange) -> String {
    format!("{} {owner}", super::format_action(*action))
}

pub(crate) fn format_block_reason(reason: &BlockReason) -> String {
    match reason {
        BlockReason::Paused => {
            "auto-apply is paused by an undo, until `providerctl apply` or `watch --auto-apply`"
                .into()
        }
        BlockReason::Git { marker } => {
            format!("auto-apply waits for git, while `{}` exists", marker.display())
        }
        BlockReason::EmptyManifest => "auto-apply does not apply an empty manifest".into(),
        BlockReason::Unpinned => "auto-apply fetches only sources pinned in the lockfile".into(),
        BlockReason::Approval => "auto-apply skips each change that needs your approval".into(),
        BlockReason::Conflict => "auto-apply skips each change that has a conflict".into(),
        BlockReason::MissingEntry => {
            "auto-apply does not restore an entry of a shared file; `providerctl apply` does".into()
        }
        BlockReason::OpenFile { path } => {
            format!("auto-apply waits until another program has written `{}`", path.display())
        }
        BlockReason::OpenManifest => {
            "auto-apply waits until another program has written the manifest".into()
        }
    }
}

pub(crate) fn format_server_process(process: &daemon::ServerProcessInfo) -> String {
    let memory = process.memory_bytes.map(|bytes| format!(", {}", indicatif::HumanBytes(bytes)));
    let clients = crate::ui::pluralize(process.client_count, "client");
    format!("process {}, {clients}{}", process.pid, memory.unwrap_or_default())
}
