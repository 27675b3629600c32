//! Enforces size limits that bound the memory use of parsing.
//!
//! A parser allocates for each token, so a byte limit alone would either reject long strings or
//! allow gigabytes of syntax tree. Tokens are counted without allocating, before any tree is built.

use std::ops::Range;

use protocol::delta::Syntax;
use toml_parser::{Source, lexer::TokenKind};

use crate::{Error, token::Token};

/// The maximum number of tokens that are parsed into one tree for a shared file.
pub const MAX_TOKENS: usize = 1_000_000;

/// Returns the maximum size in bytes of a shared file in `syntax`.
const fn get_max_bytes(syntax: Syntax) -> u64 {
    match syntax {
        Syntax::Json | Syntax::Jsonc => 256 << 20,
        Syntax::Toml => 32 << 20,
        Syntax::Markdown => 16 << 20,
    }
}

/// Fails if `byte_count` exceeds the size limit of a shared file in `syntax`.
pub fn check_file_size(syntax: Syntax, byte_count: u64) -> Result<(), Error> {
    let max_bytes = get_max_bytes(syntax);
    if byte_count <= max_bytes {
        return Ok(());
    }
    let max_mib = max_bytes >> 20;
    Err(Error::at_start(format!(
        "the file has {byte_count} bytes, over the limit of {max_mib} MiB"
    )))
}

/// Fails if the TOML `text` has more than `max_tokens` tokens other than spaces.
pub fn check_toml_tokens(text: &str, max_tokens: usize) -> Result<(), Error> {
    if text.len() <= max_tokens {
        return Ok(());
    }
    let mut tokens = (Source::new(text).lex())
        .filter(|token| !matches!(token.kind(), TokenKind::Whitespace | TokenKind::Eof));
    tokens.nth(max_tokens).map_or(Ok(()), |token| {
        Err(Error::at_offset(
            text,
            token.span().start(),
            format_limit_message("the file", max_tokens),
        ))
    })
}

/// Fails if `tokens`, which lie in `span` of `text`, number more than [`MAX_TOKENS`].
pub(crate) fn check_token_count(
    text: &str,
    span: &Range<usize>,
    mut tokens: impl Iterator<Item = (Token, Range<usize>)>,
) -> Result<(), Error> {
    if span.len() > MAX_TOKENS && tokens.nth(MAX_TOKENS).is_some() {
        return Err(Error::at_offset(
            text,
            span.start,
            format_limit_message("this value", MAX_TOKENS),
        ));
    }
    Ok(())
}

fn format_limit_message(subject: &str, max_tokens: usize) -> String {
    format!("{subject} is over the limit of {max_tokens} tokens (keys, values and punctuation)")
}
