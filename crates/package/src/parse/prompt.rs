//! Splits Markdown into literal text and the spans that its source dialect expands.

use std::ops::Range;

use crate::{Prompt, ROOT_VARIABLE, Span};

const FENCE: &str = "```";
const ARGUMENTS_PLACEHOLDER: &str = "$ARGUMENTS";

/// The kind of text, which determines the syntax that is expanded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Claude Code's commands: arguments, shell text, files and the package's directory.
    Command,
    /// Instructions: files and the package's directory.
    Instruction,
    /// An agent's prompt: only the package's directory.
    Agent,
}

impl Prompt {
    /// Splits the command of a [`Span::Shell`] into literal text and references to arguments.
    pub fn split_arguments(command: &str) -> Self {
        let (mut spans, mut consumed_len) = (Vec::new(), 0);
        for (offset, _) in command.match_indices('$') {
            if let Some((span, length)) = parse_argument(&command[offset..]) {
                spans.extend([Span::Literal(command[consumed_len..offset].to_owned()), span]);
                consumed_len = offset + length;
            }
        }
        spans.push(Span::Literal(command[consumed_len..].to_owned()));
        Self(spans)
    }

    /// Inserts a space into each shell fence of `text` that is complete only once a placeholder
    /// expands to nothing. Returns `None` if there is no such fence.
    pub fn escape_incomplete_fences(text: &str) -> Option<String> {
        let active_spans = find_shell_spans(text);
        let is_active = |index: usize| {
            let next = active_spans.partition_point(|(range, _)| range.end <= index);
            active_spans.get(next).is_some_and(|(range, _)| range.start <= index)
        };
        let (mut escaped_text, mut copied_len) = (String::new(), 0);
        for index in memchr::memchr_iter(b'!', text.as_bytes()).filter(|index| !is_active(*index)) {
            let Some(fence_end) = find_fence_end(&text[..index]) else { continue };
            escaped_text.extend([&text[copied_len..fence_end], " ", &text[fence_end..=index]]);
            // After the space, the `!` would start an inline command.
            escaped_text.extend(text[index + 1..].starts_with(['`', '$']).then_some(' '));
            copied_len = index + 1;
        }
        (copied_len > 0).then(|| escaped_text + &text[copied_len..])
    }
}

/// Returns the commands that Claude Code runs when `text` is invoked.
pub(crate) fn find_shell_commands(text: &str) -> Vec<String> {
    find_shell_spans(text).into_iter().map(|(_, command)| command.to_owned()).collect()
}

/// Returns the offset after the last backtick, if `text` ends with a fence once its placeholders
/// are empty. A file can name its own placeholders, so any text that starts with `$` counts as one.
fn find_fence_end(text: &str) -> Option<usize> {
    let find_last_backtick = |text: &str| {
        let index = text.rfind(['`', '!'])?;
        let rest = text[index..].strip_prefix('`')?;
        (rest.is_empty() || rest.starts_with('$')).then_some(index)
    };
    let last_index = find_last_backtick(text)?;
    (1..FENCE.len()).try_fold(last_index, |end, _| find_last_backtick(&text[..end]))?;
    Some(last_index + 1)
}

/// Inserts a space wherever a harness could run a command that [`find_shell_commands`] does not
/// find in `text`. Returns `None` if there is no such command.
pub(super) fn escape_shell_markers(text: &str) -> Option<String> {
    let escaped_text = escape_inline_markers(text);
    Prompt::escape_incomplete_fences(escaped_text.as_deref().unwrap_or(text)).or(escaped_text)
}

/// Escapes each inline command that OpenCode would run, and Claude Code does not.
fn escape_inline_markers(text: &str) -> Option<String> {
    let active_spans = find_shell_spans(text);
    let is_active =
        |index: usize| active_spans.binary_search_by_key(&index, |(range, _)| range.start).is_ok();
    let (mut escaped_text, mut copied_len) = (String::new(), 0);
    for index in memchr::memchr_iter(b'!', text.as_bytes()) {
        if !is_active(index) && parse_code_span(skip_arguments(&text[index + 1..])).is_some() {
            escaped_text.push_str(&text[copied_len..=index]);
            escaped_text.push(' ');
            copied_len = index + 1;
        }
    }
    (copied_len > 0).then(|| escaped_text + &text[copied_len..])
}

/// Finds each `` !`command` `` after whitespace, and each code fence that opens with `!`.
fn find_shell_spans(text: &str) -> Vec<(Range<usize>, &str)> {
    let mut spans: Vec<(Range<usize>, &str)> = Vec::new();
    for index in memchr::memchr_iter(b'!', text.as_bytes()) {
        let last_end = spans.last().map_or(0, |(range, _)| range.end);
        if index < last_end {
            continue;
        }
        if text[last_end..index].ends_with(FENCE) {
            let Some(len) = text[index + 1..].find(FENCE) else { continue };
            let end = index + 1 + len;
            spans.push((index - FENCE.len()..end + FENCE.len(), text[index + 1..end].trim()));
        } else if starts_word(text, index) {
            spans.extend(
                parse_code_span(&text[index + 1..])
                    .map(|code| (index..index + code.len() + 3, code)),
            );
        }
    }
    spans
}

fn parse_code_span(text: &str) -> Option<&str> {
    let (code, _) = text.strip_prefix('`')?.split_once('`')?;
    (!code.is_empty()).then_some(code)
}

/// Returns `text` without its leading placeholders of arguments, which may expand to nothing.
fn skip_arguments(mut text: &str) -> &str {
    let is_digit = |c: char| c.is_ascii_digit();
    while let Some(rest) = text.strip_prefix(ARGUMENTS_PLACEHOLDER).or_else(|| {
        Some(text.strip_prefix('$')?.strip_prefix(is_digit)?.trim_start_matches(is_digit))
    }) {
        text = rest;
    }
    text
}

fn starts_word(text: &str, index: usize) -> bool {
    text[..index].chars().next_back().is_none_or(char::is_whitespace)
}

/// Splits `text` into literal text and the spans that `dialect` expands.
pub(crate) fn parse(text: &str, dialect: Dialect) -> Prompt {
    let shell_spans = if dialect == Dialect::Command { find_shell_spans(text) } else { Vec::new() };
    let mut shell_spans = shell_spans.into_iter().peekable();
    let mut scanner = Scanner { text, dialect, in_code_block: false, in_inline_code: false };
    let (mut spans, mut index) = (Vec::new(), 0);
    while index < text.len() {
        let (span, len) = match shell_spans.next_if(|(range, _)| range.start <= index) {
            Some((range, command)) => (Span::Shell(command.to_owned()), range.end - index),
            None => scanner
                .scan_span(index, shell_spans.peek().map_or(text.len(), |(range, _)| range.start)),
        };
        match (spans.last_mut(), span) {
            (Some(Span::Literal(last)), Span::Literal(more)) => last.push_str(&more),
            (_, span) => spans.push(span),
        }
        index += len;
    }
    Prompt(spans)
}

struct Scanner<'a> {
    text: &'a str,
    dialect: Dialect,
    /// `true` inside a code block.
    in_code_block: bool,
    /// `true` inside inline code.
    in_inline_code: bool,
}

impl Scanner<'_> {
    /// Returns the span that starts at `index`, and its length. The span does not extend past `end`.
    fn scan_span(&mut self, index: usize, end: usize) -> (Span, usize) {
        let rest = &self.text[index..end];
        let new_literal = |len: usize| (Span::Literal(rest[..len].to_owned()), len);
        if rest.starts_with(ROOT_VARIABLE) {
            return (Span::PackageRoot, ROOT_VARIABLE.len());
        }
        let token = match rest.as_bytes()[0] {
            b'$' if self.dialect == Dialect::Command => parse_argument(rest),
            b'\\' if self.dialect == Dialect::Command => parse_argument(&rest[1..])
                .map(|(_, len)| (Span::Literal(rest[1..=len].into()), len + 1)),
            b'@' if self.allows_attachment(index) => parse_attachment(rest),
            b'`' => {
                let backtick_count = rest.len() - rest.trim_start_matches('`').len();
                if backtick_count >= FENCE.len() {
                    self.in_code_block ^= true
                } else {
                    self.in_inline_code ^= true
                }
                Some(new_literal(backtick_count))
            }
            b'\n' => {
                self.in_inline_code = false;
                None
            }
            _ => None,
        };
        let is_special = |byte: u8| b"$\\@`\n".contains(&byte);
        token.unwrap_or_else(|| {
            new_literal(rest.bytes().skip(1).position(is_special).map_or(rest.len(), |n| n + 1))
        })
    }

    fn allows_attachment(&self, index: usize) -> bool {
        self.dialect != Dialect::Agent
            && !self.in_code_block
            && !self.in_inline_code
            && starts_word(self.text, index)
    }
}

/// Parses `$ARGUMENTS`, `$ARGUMENTS[1]` or `$1` at the start of `text`.
fn parse_argument(text: &str) -> Option<(Span, usize)> {
    if let Some(rest) = text.strip_prefix(ARGUMENTS_PLACEHOLDER) {
        let digits =
            rest.strip_prefix('[').map(|tail| tail.split(|c: char| !c.is_ascii_digit()).next());
        let digits = digits.flatten().filter(|digits| rest[1 + digits.len()..].starts_with(']'));
        return Some(match digits.and_then(|digits| Some((digits.parse().ok()?, digits.len()))) {
            Some((index, len)) => (Span::Argument(index), ARGUMENTS_PLACEHOLDER.len() + len + 2),
            None => (Span::Arguments, ARGUMENTS_PLACEHOLDER.len()),
        });
    }
    let mut chars = text.strip_prefix('$')?.chars();
    let digit = chars.next()?.to_digit(10)?;
    let is_complete = chars.next().is_none_or(|c| !c.is_ascii_alphanumeric() && c != '_');
    is_complete.then_some((Span::Argument(digit as u8), 2))
}

/// Parses `@path` at the start of `text`. A token without the form of a path, such as `@param`
/// or `@scope/package`, attaches nothing in Claude Code and would be an error elsewhere.
fn parse_attachment(text: &str) -> Option<(Span, usize)> {
    let token = text[1..].split(char::is_whitespace).next()?;
    let path = token.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '"', '\'']);
    let relative_path = path.strip_prefix(ROOT_VARIABLE).unwrap_or(path);
    let is_safe = relative_path.chars().all(|c| c.is_alphanumeric() || "/._-~".contains(c));
    let is_path = relative_path.starts_with(['.', '/', '~'])
        || relative_path.rsplit('/').next()?.contains('.');
    (is_safe && is_path).then(|| (Span::File(path.to_owned()), 1 + path.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fence_that_an_empty_placeholder_completes_is_escaped() {
        for (text, expected) in [
            ("```!id ``$ARGUMENTS`", Some("``` !id ``$ARGUMENTS`")),
            ("`$a`$b-c`!id```", Some("`$a`$b-c` !id```")),
            ("```$0!id```", Some("``` $0!id```")),
            ("``$0`!`id`", Some("``$0` ! `id`")),
            ("```!a``$0` ```!id```", Some("```!a``$0` ``` !id```")),
            ("```!\nid\n```", None),
            ("Use `$ARGUMENTS`! Or `a` and `$b`!", None),
        ] {
            let escaped_text = Prompt::escape_incomplete_fences(text);
            assert_eq!(escaped_text.as_deref(), expected, "{text}");
            assert_eq!(expected.and_then(Prompt::escape_incomplete_fences), None, "{text}");
        }
    }
}
