//! Parses JSON with comments and trailing commas, recording the position of every value.

use std::path::PathBuf;

use diagnostics::{Diagnostic, Position};
use jsonc_parser::{
    CollectOptions, ParseOptions, Scanner, ScannerOptions, ast, common::Ranged, errors::ParseError,
    parse_to_ast, tokens::Token,
};

use super::document::{Document, PositionTree};

const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: true,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

impl Document {
    /// Parses `text`, which came from `file`. A key may not occur twice in one object.
    pub(crate) fn parse_json(file: PathBuf, text: &str) -> Result<Self, Diagnostic> {
        let parsed = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&blank_extensions(text)))
            .map_err(|error| describe_error(text, &error))
            .and_then(|value| Ok((value, compute_positions(text)?)));
        match parsed {
            Ok((value, positions)) => Ok(Self { file, value, positions }),
            Err(error) => Err(error.in_file(file)),
        }
    }
}

/// Replaces the comments and trailing commas of `text` with spaces, so that positions stay valid.
fn blank_extensions(text: &str) -> String {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut bytes = text.as_bytes().to_vec();
    let mut comma_offset = None;
    while let Ok(Some(token)) = scanner.scan() {
        let range = scanner.token_start()..scanner.token_end();
        match (token, comma_offset) {
            (Token::CommentLine(_) | Token::CommentBlock(_), _) => {
                bytes[range]
                    .iter_mut()
                    .filter(|byte| **byte != b'\n')
                    .for_each(|byte| *byte = b' ');
            }
            (Token::Comma, _) => comma_offset = Some(range.start),
            (Token::CloseBrace | Token::CloseBracket, Some(offset)) => bytes[offset] = b' ',
            _ => comma_offset = None,
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Describes `error`, with the message of `jsonc_parser` if that message is more specific.
fn describe_error(text: &str, error: &serde_json::Error) -> Diagnostic {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let cause = match text.trim_start() {
        "" => "the file is empty",
        trimmed_text if trimmed_text.starts_with("```") => "it is wrapped in a Markdown code fence",
        _ if cause.starts_with("recursion") => "its nesting depth is over the limit of 128",
        _ => match parse_ast(text) {
            Err(specific_error) => return specific_error,
            Ok(_) => cause,
        },
    };
    let position = Position { line: error.line().max(1), column: error.column().max(1) };
    Diagnostic::error(format!("invalid JSON: {cause}")).at(position)
}

fn parse_ast(text: &str) -> Result<Option<ast::Value<'_>>, Diagnostic> {
    let create_invalid_error = |error: ParseError| {
        Diagnostic::error(format!("invalid JSON: {}", error.kind().to_string().to_lowercase()))
            .at(Position::from_offset(text, error.range().start))
    };
    Ok(parse_to_ast(text, &CollectOptions::default(), &PARSE_OPTIONS)
        .map_err(create_invalid_error)?
        .value)
}

fn compute_positions(text: &str) -> Result<PositionTree, Diagnostic> {
    let mut cursor = Cursor { text, offset: 0, position: Position { line: 1, column: 1 } };
    match parse_ast(text)? {
        Some(value) => cursor.build_tree(value.start(), &value),
        None => Ok(cursor.position.into()),
    }
}

/// A cursor that converts increasing offsets to positions in one pass over the text.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    position: Position,
}

impl Cursor<'_> {
    fn advance(&mut self, offset: usize) -> Position {
        let delta = Position::from_offset(&self.text[self.offset..], offset - self.offset);
        let base_column = if delta.line == 1 { self.position.column - 1 } else { 0 };
        self.position = Position {
            line: self.position.line + delta.line - 1,
            column: base_column + delta.column,
        };
        self.offset = offset;
        self.position
    }

    fn build_tree(
        &mut self,
        start: usize,
        value: &ast::Value<'_>,
    ) -> Result<PositionTree, Diagnostic> {
        let mut tree = PositionTree::from(self.advance(start));
        match value {
            ast::Value::Array(array) => {
                for item in &array.elements {
                    tree.items.push(self.build_tree(item.start(), item)?);
                }
            }
            ast::Value::Object(object) => {
                for property in &object.properties {
                    let member = self.build_tree(property.start(), &property.value)?;
                    tree.add_member(property.name.as_str(), member)?;
                }
            }
            _ => {}
        }
        Ok(tree)
    }
}

impl PositionTree {
    /// Adds `member`, or returns an error if `key` already exists.
    pub(super) fn add_member(&mut self, key: &str, member: PositionTree) -> Result<(), Diagnostic> {
        let position = member.position;
        match self.members.insert(key.to_owned(), member) {
            Some(first) => Err(Diagnostic::error(format!("the key `{key}` occurs twice"))
                .at(position)
                .hint(format!("the first is on line {}; keep one", first.position.line))),
            None => Ok(()),
        }
    }
}
