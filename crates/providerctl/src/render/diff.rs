//! Renders the changes of a plan as unified diffs.

use std::time::Duration;

use anstyle::Style;
use host::Difference;
use similar::{ChangeTag, TextDiff};

use crate::ui::{BOLD, ERROR, NOTE, SUCCESS, StyledText};

pub(crate) fn write_diffs(buf: &mut StyledText, differences: Option<&[Difference]>) {
    for Difference { path, entry, before, after } in differences.unwrap_or_default() {
        for (sign, text) in [("--- ", before), ("+++ ", after)] {
            buf.push_styled(BOLD, sign);
            match (text, entry) {
                (None, _) => buf.push_line("/dev/null"),
                (_, None) => buf.push_path(path).end_line(),
                (_, Some(entry)) => buf.push_path(path).push_line(format_args!(" ({entry})")),
            }
        }
        let (before, after) =
            (before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
        let diff =
            TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(before, after);
        for hunk in diff.unified_diff().iter_hunks() {
            buf.push_styled(NOTE, hunk.header()).end_line();
            for change in hunk.iter_changes() {
                let style = match change.tag() {
                    ChangeTag::Delete => ERROR,
                    ChangeTag::Insert => SUCCESS,
                    ChangeTag::Equal => Style::new(),
                };
                buf.push_styled(
                    style,
                    format_args!(
                        "{}{}",
                        change.tag(),
                        change.value().trim_end_matches(['\r', '\n'])
                    ),
                )
                .end_line();
            }
        }
        buf.end_line();
    }
}
