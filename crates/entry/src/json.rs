//! Parses and serializes the members of JSON and JSONC files.
//!
//! `serde_json` validates the file without building a tree, and only the containers on an entry's
//! path are parsed. Edits of a large file are therefore fast, and this exempts the rest of the file
//! from checks that JavaScript lacks, such as the rejection of unpaired surrogates.

use std::{iter, ops::Range};

use protocol::Digest;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    Error,
    container::{Container, Kind, Member, Segment},
    dialect::{Dialect, Style},
    limits,
    token::{self, Token},
    trivia::Trivia,
    value,
};

const WHITESPACE: [char; 4] = [' ', '\t', '\r', '\n'];

pub(crate) struct Json {
    style: Style,
}

impl Json {
    pub(crate) fn parse_strict_json(text: &str) -> Result<(Self, Container), Error> {
        Self::parse(text, text).map_err(|mut error| {
            if Self::parse_with_comments(text).is_ok() {
                error.message =
                    "this file must be strict JSON, without comments or trailing commas".to_owned();
            }
            error
        })
    }

    pub(crate) fn parse_with_comments(text: &str) -> Result<(Self, Container), Error> {
        Self::parse(text, &mask_extensions(text))
    }

    /// Parses `text`. `strict_text` is the same text as strict JSON, with identical byte offsets.
    fn parse(text: &str, strict_text: &str) -> Result<(Self, Container), Error> {
        let end = strict_text.trim_end_matches(WHITESPACE).len();
        let start = end - strict_text[..end].trim_start_matches(WHITESPACE).len();
        let mut json =
            Self { style: Style { indent: Some("  ".to_owned()), ..Style::from_text(text) } };
        let mut members = Vec::new();
        if start < end {
            serde_json::from_str::<IgnoredAny>(strict_text)
                .map_err(|error| convert_error(text, 0, &error))?;
            if Kind::from_prefix(&text[start..]) != Some(Kind::Table) {
                return Err(Error::at_offset(text, start, "expected an object at the top level"));
            }
            json.check_container_size(text, &(start + 1..end - 1))?;
            let root = json.parse_container(text, Kind::Table, start + 1..end - 1);
            json.infer_style(text, &root);
            members
                .push(Member { inner: root.into(), ..Member::new(Vec::new(), start..end, start) });
        }
        for outer_range in [0..start, end..text.len()] {
            limits::check_token_count(
                text,
                &outer_range,
                tokenize_range(text, outer_range.clone()),
            )?;
        }
        let comments = tokenize_range(text, 0..start)
            .chain(tokenize_range(text, end..text.len()))
            .map(|(_, span)| span)
            .collect();
        Ok((json, Container::new(Kind::File, 0..text.len(), members, comments)))
    }

    /// Infers the style from the first member of `root`.
    fn infer_style(&mut self, text: &str, root: &Container) {
        if let Some(first) = root.members.first() {
            self.style.indent =
                Trivia::read(text, root.get_trivia(0)).indentation().map(str::to_owned);
            self.style.space = if first.prefix(text).ends_with(':') { "" } else { " " };
        }
    }
}

impl Dialect for Json {
    fn style(&self) -> &Style {
        &self.style
    }

    /// Counts only the container's own tokens, since the values nested in it stay unparsed.
    fn check_container_size(&self, text: &str, body: &Range<usize>) -> Result<(), Error> {
        let mut depth = 0_usize;
        let own_tokens = tokenize_range(text, body.clone()).filter(|(token, _)| {
            depth -= usize::from(*token == Token::Close);
            let is_own = depth == 0;
            depth += usize::from(*token == Token::Open);
            is_own
        });
        limits::check_token_count(text, body, own_tokens)
    }

    fn parse_container(&self, text: &str, kind: Kind, body: Range<usize>) -> Container {
        let (member_spans, comments) =
            token::split_members(tokenize_range(text, body.clone()), Token::Comma);
        let members = member_spans.into_iter().map(|member_span| {
            // A member that Rust cannot represent is never a managed entry, so any path is sufficient.
            let segment = match member_span.key {
                Some(key) => Segment::Key(
                    serde_json::from_str(&text[key.clone()]).unwrap_or_else(|_| text[key].into()),
                ),
                None => Segment::Item(match parse_span(text, member_span.span.clone()) {
                    Ok(item) => value::compute_digest(&item),
                    Err(_) => Digest::of(&text[member_span.span.clone()]),
                }),
            };
            Member::new(vec![segment], member_span.span, member_span.value_start)
        });
        Container::new(kind, body, members.collect(), comments)
    }

    fn parse_value(&self, text: &str, _path: &[Segment], member: &Member) -> Result<Value, Error> {
        parse_span(text, member.value_start..member.span.end)
    }

    fn serialize_prefix(&self, path: &[Segment]) -> String {
        match path.last().and_then(Segment::key) {
            Some(key) => format!("{}:{}", Value::from(key), self.style.space),
            None => String::new(),
        }
    }

    /// Changes only the whitespace of `value`, which preserves key order and number literals.
    fn serialize_value(
        &self,
        _path: &[Segment],
        value: &str,
        indentation: Option<&str>,
    ) -> Result<String, Error> {
        let Style { newline, indent, space, .. } = &self.style;
        let mut out = String::new();
        let mut depth = 0;
        let mut previous = None;
        for (token, span) in tokenize_range(value, 0..value.len()) {
            depth -= usize::from(token == Token::Close);
            let starts_line = match previous {
                Some(Token::Open) => token != Token::Close,
                Some(Token::Comma) => true,
                _ => token == Token::Close,
            };
            match (indentation, indent) {
                (Some(indentation), Some(indent)) if starts_line => {
                    out.extend([newline, indentation, &indent.repeat(depth)])
                }
                _ if matches!(previous, Some(Token::Comma | Token::Assign)) => out.push_str(space),
                _ => {}
            }
            out.push_str(&value[span]);
            depth += usize::from(token == Token::Open);
            previous = Some(token);
        }
        Ok(out)
    }

    fn get_bracket_depth(&self, _path: &[Segment], _value: &str) -> Option<usize> {
        Some(0)
    }
}

fn parse_span(text: &str, span: Range<usize>) -> Result<Value, Error> {
    limits::check_token_count(text, &span, tokenize_range(text, span.clone()))?;
    serde_json::from_str(&mask_extensions(&text[span.clone()]))
        .map_err(|error| convert_error(text, span.start, &error))
}

/// Converts `error`, from parsing `text[start..]`, to an error with a position in `text`.
fn convert_error(text: &str, start: usize, error: &serde_json::Error) -> Error {
    let earlier_lines = text[start..].split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset =
        start + earlier_lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Error::at_offset(text, offset, cause.replace("EOF", "the file ends"))
}

/// Replaces the comments and trailing commas of `text` with spaces.
fn mask_extensions(text: &str) -> String {
    let mut strict_text = text.to_owned();
    let mut mask_span = |span: Range<usize>| {
        let spaces: String =
            text[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        strict_text.replace_range(span, &spaces);
    };
    let mut comma_after_value = None;
    let mut follows_value = false;
    for (token, span) in tokenize_range(text, 0..text.len()) {
        if token == Token::Comment {
            mask_span(span);
            continue;
        }
        if let Some(comma) = comma_after_value.take().filter(|_| token == Token::Close) {
            mask_span(comma);
        }
        comma_after_value = (token == Token::Comma && follows_value).then_some(span);
        follows_value = matches!(token, Token::Atom | Token::Close);
    }
    strict_text
}

/// Tokenizes `range` of `text`. Malformed input becomes [`Token::Atom`], for `serde_json` to reject.
fn tokenize_range(text: &str, range: Range<usize>) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut rest = &text.as_bytes()[range.clone()];
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let (token, len) = match rest {
            [] => return None,
            [b'{' | b'[', ..] => (Token::Open, 1),
            [b'}' | b']', ..] => (Token::Close, 1),
            [b',', ..] => (Token::Comma, 1),
            [b':', ..] => (Token::Assign, 1),
            [b'"', ..] => (Token::Atom, get_string_len(rest)),
            [b'/', b'/', ..] => {
                (Token::Comment, memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()))
            }
            [b'/', b'*', body @ ..] => match memchr::memmem::find(body, b"*/") {
                Some(len) => (Token::Comment, len + "/**/".len()),
                None => (Token::Atom, rest.len()),
            },
            [_, tail @ ..] => (
                Token::Atom,
                1 + tail.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count(),
            ),
        };
        let start = range.end - rest.len();
        rest = &rest[len..];
        Some((token, start..start + len))
    })
}

/// Returns the length of the string literal at the start of `bytes`, including its quotes.
fn get_string_len(bytes: &[u8]) -> usize {
    let mut offset = 1;
    while let Some(distance) =
        bytes.get(offset..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        if bytes[offset + distance] == b'"' {
            return offset + distance + 1;
        }
        offset += distance + 2;
    }
    bytes.len()
}
