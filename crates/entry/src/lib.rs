//! Finds, digests and edits one entry of a shared file, preserving every other byte.
//!
//! An entry is a key or a list item of a JSON, JSONC or TOML file, or a marked region of a Markdown
//! file. Every edit can be undone byte for byte: an insertion with the earlier result of
//! [`Document::snapshot_container`], a replacement or removal with that of
//! [`Document::save_entry`].
//!
//! All syntaxes are parsed as containers of members, separated by trivia (comments and whitespace).
//! One editor works on that structure, and a dialect for each syntax parses and serializes the
//! members.

mod container;
mod container_snapshot;
mod dialect;
mod document;
mod editor;
mod error;
mod fragment;
mod json;
mod limits;
mod markdown;
mod rewrite;
mod token;
mod toml;
mod tree;
mod trivia;
mod value;

pub use document::{Document, Edited, compute_desired_digest, compute_digest, parse_saved_value};
pub use error::Error;
pub use limits::{MAX_TOKENS, check_file_size, check_toml_tokens};
pub use markdown::{KASETTO_REGION_PREFIX, PROTOCOL_REGION};
pub use value::{compute_digest as digest_value, set_field};
