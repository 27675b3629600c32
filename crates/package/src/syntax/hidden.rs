//! Finds characters that a model reads but that are invisible to a reviewer.

use diagnostics::{Code, Diagnostic, Position};
use memchr::memchr3_iter;

/// Returns a warning about the first hidden character in `text`.
pub(crate) fn find(text: &str) -> Option<Diagnostic> {
    let (offset, character, description) = iter_hidden_characters(text).min()?;
    let suffix = match iter_hidden_characters(text).count() - 1 {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    let message = format!("hidden Unicode: U+{:04X}, {description}{suffix}", u32::from(character));
    let hint = "the model reads these characters, but they are invisible to a reviewer; inspect the text with `cat -v`";
    let warning = Diagnostic::warning(message).with_code(Code::HiddenText);
    Some(warning.at(Position::from_offset(text, offset)).hint(hint))
}

/// Returns the hidden characters, unordered. Scanning for lead bytes is much faster than decoding.
fn iter_hidden_characters(text: &str) -> impl Iterator<Item = (usize, char, &'static str)> {
    let bytes = text.as_bytes();
    let start_offsets =
        memchr3_iter(0xD8, 0xE1, 0xE2, bytes).chain(memchr3_iter(0xE3, 0xEF, 0xF3, bytes));
    start_offsets.filter_map(|offset| {
        let (before, rest) = text.split_at(offset);
        let c = rest.chars().next()?;
        Some((offset, c, describe_hidden_character(c, before)?))
    })
}

/// Describes `c` if it is a hidden character when it follows the text `before`.
fn describe_hidden_character(c: char, before: &str) -> Option<&'static str> {
    let previous = before.chars().next_back();
    match c {
        '\u{FEFF}' if previous.is_none() => None,
        // Emoji and several scripts need a single joiner or direction mark after a letter.
        '\u{200C}'..='\u{200F}' | '\u{061C}' if previous.is_some_and(allows_joiner) => None,
        '\u{200E}'
        | '\u{200F}'
        | '\u{061C}'
        | '\u{202A}'..='\u{202E}'
        | '\u{2066}'..='\u{2069}' => Some("which changes text direction"),
        '\u{200B}'..='\u{200D}' | '\u{2060}'..='\u{2064}' | '\u{FEFF}' | '\u{180E}' => {
            Some("which has no width")
        }
        '\u{115F}' | '\u{1160}' | '\u{3164}' | '\u{FFA0}' => Some("an invisible filler"),
        '\u{E0000}'..='\u{E007F}' if !is_in_flag(before) => Some("an invisible tag"),
        _ if is_selector(c) && previous.is_none_or(is_selector) => Some("an invisible selector"),
        _ => None,
    }
}

fn allows_joiner(previous: char) -> bool {
    !previous.is_ascii() && !matches!(previous, '\u{200B}'..='\u{200F}' | '\u{061C}')
}

fn is_selector(c: char) -> bool {
    matches!(c, '\u{FE00}'..='\u{FE0F}' | '\u{E0100}'..='\u{E01EF}')
}

/// Returns `true` inside a flag emoji such as England's, which is a black flag and six tags.
fn is_in_flag(before: &str) -> bool {
    before.chars().rev().take(6).any(|c| c == '\u{1F3F4}')
}
