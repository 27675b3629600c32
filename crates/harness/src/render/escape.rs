//! Escapes literal text that a harness would otherwise execute or expand as markup.

use std::ops::Range;

use crate::Markup;

/// A way to escape one character.
#[derive(Clone, Copy, PartialEq)]
enum Escape {
    /// A preceding backslash.
    Backslash,
    /// A trailing space, where the harness has no escape syntax.
    Space,
    /// Backticks around the word that starts with the character.
    Backticks,
}

/// A text with the ranges that must stay literal.
pub(super) struct MarkedText {
    pub(super) text: String,
    /// The literal byte ranges of `text`, sorted and never adjacent.
    pub(super) literal_ranges: Vec<Range<usize>>,
}

impl MarkedText {
    /// Returns the text with its literal ranges escaped, and `true` if a space was inserted.
    pub(super) fn escape_literals(&self, markup: Markup) -> (String, bool) {
        let (text, bytes) = (self.text.as_str(), self.text.as_bytes());
        let code_ranges = CodeRanges::find(text);
        let (mut out, mut copied_end, mut added_space) =
            (String::with_capacity(text.len()), 0, false);
        for range in &self.literal_ranges {
            let is_sigil =
                |offset: &usize| matches!(bytes[*offset], b'!' | b'@' | b'$' | b'{' | b'\\' | b'`');
            for offset in range.clone().filter(is_sigil) {
                let sigil = &text[offset..=offset];
                let context = SigilContext {
                    before: &text[..offset],
                    sigil,
                    after: &text[offset + 1..],
                    is_first: offset == range.start,
                    is_last: offset + 1 == range.end,
                };
                let Some(escape) = context.choose_escape(markup, &code_ranges) else {
                    continue;
                };
                if offset < copied_end {
                    continue;
                }
                out.push_str(&text[copied_end..offset]);
                copied_end = offset + 1;
                match escape {
                    Escape::Backslash => out.extend(["\\", sigil]),
                    Escape::Space => out.extend([sigil, " "]),
                    Escape::Backticks => {
                        copied_end += measure_path(&text[copied_end..range.end]);
                        // A backtick must not form a shell command with an adjacent `!`.
                        let separator = if out.ends_with('!') { " " } else { "" };
                        out.extend([separator, "`", &text[offset..copied_end], "`"]);
                    }
                }
                added_space |= escape == Escape::Space;
            }
        }
        out.push_str(&text[copied_end..]);
        (out, added_space)
    }
}

/// A literal character that may start markup, with the text around it.
struct SigilContext<'a> {
    before: &'a str,
    sigil: &'a str,
    after: &'a str,
    /// `true` at the start of a literal range.
    is_first: bool,
    /// `true` at the end of a literal range.
    is_last: bool,
}

impl SigilContext<'_> {
    /// Returns the escape needed in `markup`.
    fn choose_escape(&self, markup: Markup, code_ranges: &CodeRanges) -> Option<Escape> {
        let Self { before, after, is_first, is_last, .. } = *self;
        // Arguments are substituted before shell text is run, and may be empty.
        let precedes_backtick = after.starts_with('`') || is_last && after.starts_with('$');
        let starts_word = before.is_empty() || before.ends_with(char::is_whitespace);
        let follows_word = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let is_file_reference = !is_last && after.starts_with(|c: char| !c.is_whitespace());
        let is_argument =
            after.starts_with(|c: char| c.is_ascii_digit()) || after.starts_with("ARGUMENTS");
        let (escape, applies) = match (markup, self.sigil) {
            (Markup::Imports, "@") => {
                // Copilot ignores a backslash. Backticks work only where they are certain to be paired.
                let is_in_word = before.ends_with(|c: char| c.is_ascii_alphanumeric());
                let has_adjacent_quote =
                    before.ends_with(['\\', '`']) || after[measure_path(after)..].starts_with('`');
                let can_quote = before.len() < code_ranges.unmatched_offset && !has_adjacent_quote;
                let escape = if can_quote { Escape::Backticks } else { Escape::Space };
                (escape, is_file_reference && !is_in_word && !code_ranges.contains(before.len()))
            }
            (Markup::Inputs, "$") => (Escape::Space, is_input_reference(after)),
            (Markup::Claude, "!") => {
                // Escaping a code fence leaves whitespace before the `!`.
                (
                    Escape::Space,
                    (starts_word || is_first || before.ends_with("```")) && precedes_backtick,
                )
            }
            (Markup::Claude, "`") => {
                (Escape::Space, before.ends_with("``") && after.starts_with('!'))
            }
            (Markup::Claude, "@") => (Escape::Backslash, starts_word && is_file_reference),
            (Markup::Claude, "$") if before.ends_with('\\') => (Escape::Space, is_argument),
            (Markup::Claude, "$") => (Escape::Backslash, is_argument),
            (Markup::Claude, "\\") => (Escape::Space, is_last && after.starts_with('$')),
            (Markup::Guarded | Markup::OpenCode, "!") => (Escape::Space, precedes_backtick),
            (Markup::OpenCode, "@") => {
                let is_quoted = before.ends_with('`');
                let has_path = !after.starts_with(['`', ',']);
                (Escape::Backticks, is_file_reference && has_path && !follows_word && !is_quoted)
            }
            (Markup::Indexed | Markup::OpenCode, "$") => (Escape::Space, is_argument),
            (Markup::Positional, "$") => {
                (Escape::Space, is_argument || after.starts_with('@') || is_braced_argument(after))
            }
            (Markup::Gemini, "!" | "@") => (Escape::Space, after.starts_with('{')),
            (Markup::Gemini, "{") => {
                (Escape::Space, before.ends_with('{') && after.starts_with("args}}"))
            }
            _ => return None,
        };
        applies.then_some(escape)
    }
}

/// Returns `true` if `after` continues a `$` as `${1:-default}`, `${ARGUMENTS:-default}` or `${@:2}`.
fn is_braced_argument(after: &str) -> bool {
    let Some(inner) = after.strip_prefix('{') else { return false };
    let rest = inner.trim_start_matches(|c: char| c.is_ascii_digit());
    let has_default = rest.len() < inner.len() && rest.starts_with(":-");
    has_default || inner.starts_with('@') || inner.starts_with("ARGUMENTS:-")
}

fn is_input_reference(after: &str) -> bool {
    let Some(inner) = after.strip_prefix('{') else { return false };
    let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.len() < inner.len() && rest.starts_with('}')
}

/// Returns the length of the path at the start of `text`, which excludes every escapable sigil.
fn measure_path(text: &str) -> usize {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"/._-~".contains(c));
    text[..end.unwrap_or(text.len())].trim_end_matches('.').len()
}

/// The ranges of a text that every harness treats as code.
pub(super) struct CodeRanges {
    ranges: Vec<Range<usize>>,
    /// Offset of the first unmatched backtick, or the length of the text.
    unmatched_offset: usize,
}

impl CodeRanges {
    /// Finds code ranges up to the first unmatched backtick, after which harnesses parse the text
    /// differently.
    pub(super) fn find(text: &str) -> Self {
        let (mut ranges, mut search_start) = (Vec::new(), 0);
        while let Some((open_offset, len)) = find_next_run(text, search_start) {
            let Some(end) = find_closing_run(text, open_offset, len) else {
                return Self { ranges, unmatched_offset: open_offset };
            };
            ranges.push(open_offset..end);
            search_start = end;
        }
        Self { ranges, unmatched_offset: text.len() }
    }

    pub(super) fn contains(&self, offset: usize) -> bool {
        let next = self.ranges.partition_point(|range| range.end <= offset);
        self.ranges.get(next).is_some_and(|range| range.start <= offset)
    }
}

/// Returns the start and length of the next run of backticks.
fn find_next_run(text: &str, search_start: usize) -> Option<(usize, usize)> {
    let start = search_start + text[search_start..].find('`')?;
    Some((start, text[start..].bytes().take_while(|&byte| byte == b'`').count()))
}

/// Returns the end of the run that closes a fence, or a span on the same line.
fn find_closing_run(text: &str, open_offset: usize, len: usize) -> Option<usize> {
    let starts_line = |offset: usize| {
        let before = text[..offset].trim_end_matches(' ');
        before.is_empty() || before.ends_with('\n')
    };
    if text[..open_offset].ends_with('\\') {
        return None;
    }
    let mut search_start = open_offset + len;
    let closing_offset = loop {
        match find_next_run(text, search_start)? {
            (start, run_len) if run_len >= len => break (run_len == len).then_some(start)?,
            (start, run_len) => search_start = start + run_len,
        }
    };
    let is_fence = len >= 3 && starts_line(open_offset) && starts_line(closing_offset);
    (is_fence || !text[open_offset..closing_offset].contains('\n')).then_some(closing_offset + len)
}
