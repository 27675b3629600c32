//! Finds references between components.

use std::collections::BTreeSet;

use crate::{Body, Component, Prompt, Span};

/// Finds the references in `text`: `../NAME` for a sibling directory, and `PLUGIN:NAME`.
pub(crate) fn find_references(text: &str) -> Vec<String> {
    let get_word_at =
        |start: usize| text[start..].split(|c| !is_name_char(c)).next().unwrap_or_default();
    let siblings = memchr::memmem::find_iter(text.as_bytes(), "../")
        .map(|index| ("../", get_word_at(index + 3)));
    let qualified_references = memchr::memchr_iter(b':', text.as_bytes())
        .filter(|&index| text[..index].ends_with(is_name_char))
        .map(|index| (":", get_word_at(index + 1)));
    let named_references = siblings
        .chain(qualified_references)
        .filter(|(_, word)| word.starts_with(char::is_alphabetic));
    let distinct_references: BTreeSet<_> = named_references.collect();
    distinct_references.into_iter().map(|(prefix, word)| [prefix, word].concat()).collect()
}

/// Iterates over the in-memory text of `component` that a model reads.
pub(crate) fn iter_texts(component: &Component) -> impl Iterator<Item = &str> {
    let (description, prompt): (Option<&String>, Option<&Prompt>) = match &component.body {
        Body::Agent(agent) => (Some(&agent.description), Some(&agent.prompt)),
        Body::Command(command) => (command.description.as_ref(), Some(&command.prompt)),
        Body::Instruction(instruction) => (None, Some(&instruction.text)),
        _ => (None, None),
    };
    let spans = prompt.into_iter().flat_map(|prompt| &prompt.0).filter_map(|span| match span {
        Span::Literal(text) | Span::Shell(text) | Span::File(text) => Some(text),
        _ => None,
    });
    description.into_iter().chain(spans).map(String::as_str)
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}
