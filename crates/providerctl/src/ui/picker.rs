//! Lets the user search and select the entries and components of a source.

use diagnostics::{Error, ErrorKind, Result};
use host::SearchQuery;
use inquire::{InquireError, MultiSelect, list_option::ListOption, validator::Validation};
use package::{IndexItem, SourceIndex};

use super::{StyledText, pluralize};

const HELP: &str = "type to search, space to select, right arrow for all, enter to continue";

/// Maximum width of the column of names.
const MAX_NAME_WIDTH: usize = 36;

/// The columns of the cursor and the check box before each row, and one free column after it.
const MARGIN_WIDTH: usize = 7;

/// The lines of the prompt, the help and an error.
const MARGIN_HEIGHT: usize = 4;
const MAX_PAGE_SIZE: usize = 20;

/// Prompts for a selection from the `index` of `source`, and returns the selected item indexes.
pub(crate) fn pick_items(source: &str, index: &SourceIndex) -> Result<Vec<usize>> {
    let (height, width) = console::Term::stderr().size();
    let labels: Vec<_> = index.items.iter().map(format_label).collect();
    let name_width = labels.iter().map(|label| console::measure_text_width(label)).max();
    let name_width = name_width.unwrap_or(0).min(MAX_NAME_WIDTH);
    let row_width = usize::from(width).saturating_sub(MARGIN_WIDTH);
    let rows = labels.iter().zip(&index.items).map(|(label, item)| {
        let head = format!("{label:name_width$}  {}", format_permissions(item));
        let remaining_width = row_width.saturating_sub(console::measure_text_width(&head));
        let description = escape_text(&item.description);
        head + &console::truncate_str(&description, remaining_width.max(3), "...")
    });
    let prompt = escape_text(&format!("Install from {source}:"));
    let page_size = usize::from(height).saturating_sub(MARGIN_HEIGHT).clamp(1, MAX_PAGE_SIZE);
    let answer = MultiSelect::new(&prompt, rows.collect())
        .with_help_message(HELP)
        .with_page_size(page_size)
        .with_scorer(&|input, _, _, position| {
            // Equal scores keep the order of the source, in which an entry precedes its components.
            let score = SearchQuery::new(&[input]).score_item(&index.items[position])?;
            Some((i64::from(score) << 32) - position as i64)
        })
        .with_formatter(&|selected| pluralize(selected.len(), "item"))
        .with_validator(|selected: &[ListOption<&String>]| {
            Ok(match selected {
                [] => Validation::Invalid("select at least one item with the space bar".into()),
                _ => Validation::Valid,
            })
        })
        .raw_prompt();
    match answer {
        Ok(selected) => Ok(selected.into_iter().map(|option| option.index).collect()),
        Err(InquireError::OperationInterrupted) => Err(Error::new_interrupted()),
        Err(InquireError::OperationCanceled) => {
            Err(Error::new(ErrorKind::Cancelled, "declined; nothing was changed"))
        }
        Err(cause) => Err(Error::new(ErrorKind::Io, format!("cannot read the terminal: {cause}"))),
    }
}

fn format_label(item: &IndexItem) -> String {
    let indent = if item.entry.is_some() { "  " } else { "" };
    let kind = item.kind.map(|kind| format!("{kind} ")).unwrap_or_default();
    escape_text(&format!("{indent}{kind}{}", item.name))
}

fn format_permissions(item: &IndexItem) -> String {
    match &item.permissions {
        None => "[permissions in the plan] ".to_owned(),
        Some(permissions) if permissions.is_empty() => String::new(),
        Some(permissions) => {
            let names: Vec<_> = permissions.iter().map(ToString::to_string).collect();
            format!("[needs {}] ", names.join(", "))
        }
    }
}

fn escape_text(text: &str) -> String {
    StyledText::build(|buf| _ = buf.push(text)).into_string()
}
