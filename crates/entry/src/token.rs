//! Groups the tokens of valid JSON or TOML into the members and comments of one container.

use std::ops::Range;

/// The token classes that determine member boundaries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Token {
    Open,
    Close,
    Comma,
    Newline,
    /// The separator between a key and its value.
    Assign,
    Comment,
    Atom,
}

/// The byte ranges of one member and its parts.
pub(crate) struct MemberSpan {
    pub(crate) span: Range<usize>,
    pub(crate) key: Option<Range<usize>>,
    pub(crate) value_start: usize,
}

/// Splits `tokens` at `separator`, and returns the members and the comments between them.
pub(crate) fn split_members(
    tokens: impl Iterator<Item = (Token, Range<usize>)>,
    separator: Token,
) -> (Vec<MemberSpan>, Vec<Range<usize>>) {
    let mut members = Vec::new();
    let mut comments: Vec<Range<usize>> = Vec::new();
    let mut current: Option<MemberSpan> = None;
    let mut expects_value = false;
    let mut depth = 0_usize;
    for (token, span) in tokens {
        if depth == 0 {
            match token {
                _ if token == separator => members.extend(current.take()),
                Token::Comment => comments.push(span.clone()),
                Token::Newline => {}
                _ => {
                    let member = current.get_or_insert(MemberSpan {
                        span: span.clone(),
                        key: None,
                        value_start: span.start,
                    });
                    // A comment between a key and its value is part of the member.
                    while comments.pop_if(|comment| comment.start > member.span.start).is_some() {}
                    if expects_value {
                        member.value_start = span.start;
                    }
                    expects_value = token == Token::Assign;
                    if expects_value {
                        member.key = Some(member.span.clone());
                    }
                    member.span.end = span.end;
                }
            }
        } else if let Some(member) = &mut current {
            member.span.end = span.end;
        }
        match token {
            Token::Open => depth += 1,
            Token::Close => depth -= 1,
            _ => {}
        }
    }
    members.extend(current);
    (members, comments)
}
