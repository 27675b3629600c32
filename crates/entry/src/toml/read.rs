//! Finds the members and values of a TOML file.

use std::{collections::HashMap, ops::Range};

use protocol::Digest;
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use toml_edit::Key;
use toml_parser::{Source, lexer::TokenKind};

use crate::{
    Error,
    container::{Container, Kind, Member, Role, Segment},
    limits,
    token::{self, Token},
    value,
};

/// Parses the values of the whole file `text`.
pub(super) fn parse_values(text: &str) -> Result<Value, Error> {
    limits::check_toml_tokens(text, limits::MAX_TOKENS)?;
    // This tree keeps no formatting, so it takes about half the memory of a `toml_edit` document.
    let document = DeTable::parse(text).map_err(|error| {
        Error::at_offset(text, error.span().map_or(0, |span| span.start), error.message())
    })?;
    Ok(convert_table(document.into_inner()))
}

/// Returns the value in `values` at the keys of `path`.
pub(super) fn get_value<'v>(values: &'v Value, path: &[Segment]) -> &'v Value {
    path.iter().filter_map(Segment::key).fold(values, |value, key| &value[key])
}

/// Parses every header and key of `text`, each with its full path.
pub(super) fn parse_statements(text: &str, values: &Value) -> Container {
    let (member_spans, comments) =
        token::split_members(tokenize_range(text, 0..text.len()), Token::Newline);
    let mut members: Vec<Member> = Vec::with_capacity(member_spans.len());
    let mut lists = ListTracker { values, latest: HashMap::new() };
    let mut section = None;
    for member_span in member_spans {
        let new_member =
            |path| Member::new(path, member_span.span.clone(), member_span.value_start);
        if let Some(key) = member_span.key.clone() {
            let table = section.map_or(&[][..], |header: usize| &members[header].path);
            members
                .push(Member { section, ..new_member([table, &parse_key(&text[key])].concat()) });
        } else {
            section = Some(members.len());
            members.push(Member {
                role: Role::Header,
                ..new_member(lists.resolve_header(&text[member_span.span.clone()]))
            });
        }
    }
    Container::new(Kind::File, 0..text.len(), members, comments)
}

/// Parses the members of an inline table or an array.
pub(super) fn parse_inline_container(text: &str, kind: Kind, body: Range<usize>) -> Container {
    let (member_spans, comments) =
        token::split_members(tokenize_range(text, body.clone()), Token::Comma);
    let members = member_spans.into_iter().map(|member_span| {
        let path = match member_span.key {
            Some(key) => parse_key(&text[key]),
            None => {
                let item = DeValue::parse(&text[member_span.span.clone()])
                    .map_or(Value::Null, |item| convert_value(item.into_inner()));
                vec![Segment::Item(value::compute_digest(&item))]
            }
        };
        Member::new(path, member_span.span, member_span.value_start)
    });
    Container::new(kind, body, members.collect(), comments)
}

/// The current item of each `[[list]]`, to which later headers refer.
struct ListTracker<'v> {
    values: &'v Value,
    /// The index and digest of each list's latest item. A nested list is part of its enclosing item.
    latest: HashMap<Vec<Segment>, (usize, Digest)>,
}

impl ListTracker<'_> {
    fn resolve_header(&mut self, header: &str) -> Vec<Segment> {
        let mut path = parse_key(header.trim_matches(['[', ']']).trim());
        let enclosing_item =
            (1..path.len()).find_map(|len| Some((len, self.latest.get(&path[..len])?.1)));
        if let Some((len, item)) = enclosing_item {
            path.insert(len, Segment::Item(item));
        } else if header.starts_with("[[") {
            let index = self.latest.get(&path).map_or(0, |(previous, _)| previous + 1);
            let item = value::compute_digest(&get_value(self.values, &path)[index]);
            self.latest.insert(path.clone(), (index, item));
            path.push(Segment::Item(item));
        }
        path
    }
}

/// Parses the segments of the dotted `key`, which has already been validated.
fn parse_key(key: &str) -> Vec<Segment> {
    Key::parse(key).into_iter().flatten().map(|key| Segment::Key(key.get().to_owned())).collect()
}

fn tokenize_range(text: &str, range: Range<usize>) -> impl Iterator<Item = (Token, Range<usize>)> {
    Source::new(&text[range.clone()]).lex().filter_map(move |token| {
        let kind = match token.kind() {
            TokenKind::Whitespace | TokenKind::Eof => return None,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => Token::Open,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => Token::Close,
            TokenKind::Comma => Token::Comma,
            TokenKind::Newline => Token::Newline,
            TokenKind::Equals => Token::Assign,
            TokenKind::Comment => Token::Comment,
            _ => Token::Atom,
        };
        Some((kind, range.start + token.span().start()..range.start + token.span().end()))
    })
}

/// Converts `table`, freeing each value once it is converted.
fn convert_table(table: DeTable<'_>) -> Value {
    let entries = table.into_iter();
    entries
        .map(|(key, value)| (key.into_inner().into_owned(), convert_value(value.into_inner())))
        .collect()
}

/// Converts `value`. Dates and numbers that JSON cannot express become strings.
fn convert_value(value: DeValue<'_>) -> Value {
    match value {
        DeValue::String(text) => text.into(),
        DeValue::Integer(integer) => i64::from_str_radix(integer.as_str(), integer.radix())
            .map_or_else(|_| integer.to_string().into(), Value::from),
        DeValue::Float(float) => match float.as_str().parse::<f64>() {
            Ok(number) if number.is_finite() => number.into(),
            Ok(number) => number.to_string().into(),
            Err(_) => float.as_str().into(),
        },
        DeValue::Boolean(flag) => flag.into(),
        DeValue::Datetime(date) => date.to_string().into(),
        DeValue::Array(items) => {
            items.into_iter().map(|item| convert_value(item.into_inner())).collect()
        }
        DeValue::Table(table) => convert_table(table),
    }
}
