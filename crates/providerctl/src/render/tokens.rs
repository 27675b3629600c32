//! Renders estimates of the context that components consume.

use host::{ComponentCost, ContextCost, TokenChange};

use super::join;
use crate::ui::{BOLD, DIM, StyledText};

/// Writes the line of a plan's summary about `changes`, if there are any.
pub(super) fn write_token_changes(buf: &mut StyledText, changes: &[TokenChange]) {
    let format_change = |TokenChange { harness, before, after }: &TokenChange| {
        let difference = before.map(|before| {
            let sign = if *after < before { '-' } else { '+' };
            format!(" ({sign}{})", format_count(after.abs_diff(before)))
        });
        format!("{harness} {}{}", format_count(*after), difference.unwrap_or_default())
    };
    if !changes.is_empty() {
        let counts = join(changes.iter().map(format_change));
        buf.push_styled(DIM, format_args!("estimated tokens per session: {counts}")).end_line();
    }
}

/// Writes a table with a column for each harness, and each package's components by descending cost.
pub(crate) fn write_context_cost(buf: &mut StyledText, cost: &ContextCost) {
    const MIN_COLUMN_WIDTH: usize = 7;
    let format_label = |item: &ComponentCost| format!("  {} {}", item.owner.kind, item.owner.name);
    let format_heading = |item: &ComponentCost| {
        item.owner.package.as_ref().map_or("your own servers".into(), ToString::to_string)
    };
    let labels = cost.components.iter().flat_map(|item| [format_label(item), format_heading(item)]);
    let width = labels.map(|label| label.len()).max().unwrap_or(0).max("total".len());
    let format_row = |label: &str, format_cell: &dyn Fn(&package::Name) -> String| {
        let cells = cost.totals.keys().map(|harness| {
            format!("  {:>1$}", format_cell(harness), harness.as_str().len().max(MIN_COLUMN_WIDTH))
        });
        format!("{label:width$}{}", cells.collect::<String>())
    };
    buf.push_line("estimated tokens that every session starts with");
    buf.push_styled(DIM, format_row("", &ToString::to_string)).end_line();
    for package in cost.components.chunk_by(|a, b| a.owner.package == b.owner.package) {
        let format_sum = |harness: &_| {
            format_count(package.iter().filter_map(|item| *item.tokens.get(harness)?).sum())
        };
        buf.push_styled(BOLD, format_row(&format_heading(&package[0]), &format_sum)).end_line();
        let mut sorted_components = Vec::from_iter(package);
        sorted_components
            .sort_by_key(|item| std::cmp::Reverse(item.tokens.values().max().copied().flatten()));
        for item in sorted_components {
            buf.push_line(format_row(
                &format_label(item),
                &|harness| match item.tokens.get(harness) {
                    Some(Some(count)) => format_count(*count),
                    Some(None) => "?".into(),
                    None => "-".into(),
                },
            ));
        }
    }
    let totals = format_row("total", &|harness| format_count(cost.totals[harness]));
    buf.push_styled(BOLD, totals).end_line();
    if cost.components.iter().any(|item| item.tokens.values().any(Option::is_none)) {
        buf.push_hint("`?` is not in the totals: a server's tools and a hook's output are known only when it runs");
    }
}

/// Formats `count` with a comma before each group of three digits.
fn format_count(count: usize) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", format_count(thousands), count % 1000),
    }
}
