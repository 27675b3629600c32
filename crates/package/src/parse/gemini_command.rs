//! Reads Gemini's commands, which are TOML files.

use diagnostics::{Diagnostic, Severity};

use super::{native::SourceHarness, read_toml};
use crate::{Body, Command, Component, Name, Prompt, Span, tree::SourceDir};

const ARGUMENTS_PLACEHOLDER: &str = "{{args}}";

/// Reads the command `name` from the file `path`.
pub(super) fn read(files: &SourceDir, path: &str, name: &str) -> Result<Component, Diagnostic> {
    let (fields, mut remarks) = read_toml(files, path)?;
    let source = fields["prompt"].as_str().ok_or_else(|| {
        files.error(path, "the command has no `prompt` string").hint(r#"add `prompt = "..."`"#)
    })?;
    let prompt = Prompt::parse_gemini_prompt(source)
        .map_err(|error| error.in_file(files.get_absolute_path(path)))?;
    let valid_name = Name::new_or_slugify(name).ok_or_else(|| {
        files
            .error(path, format!("`{name}` cannot be converted to a valid name"))
            .hint("use letters, digits and `-`")
    })?;
    if valid_name.as_str() != name {
        remarks
            .push(Diagnostic::new(Severity::Repaired, format!("`{name}` is named `{valid_name}`")));
    }
    let original = Some(("prompt", source.into()));
    let command = Command {
        description: fields["description"].as_str().map(str::to_owned),
        prompt,
        native: SourceHarness::Gemini.collect_fields(&fields, &["description", "prompt"], original),
        ..Command::default()
    };
    let remarks =
        remarks.into_iter().map(|remark| remark.in_file(files.get_absolute_path(path))).collect();
    Ok(Component { remarks, ..Component::new(valid_name, Body::Command(Box::new(command))) })
}

impl Prompt {
    /// Splits the prompt `text` of a Gemini command at `{{args}}`, `!{command}` and `@{path}`.
    pub fn parse_gemini_prompt(text: &str) -> Result<Self, Diagnostic> {
        let (mut spans, mut consumed_len) = (Vec::new(), 0);
        for (index, _) in text.match_indices('{') {
            if index < consumed_len {
                continue;
            }
            let (before, rest) = (&text[consumed_len..index], &text[index..]);
            if let Some(literal) = before.strip_suffix(['!', '@']) {
                let braced_text = get_braced_text(rest).ok_or_else(|| {
                    Diagnostic::error("`prompt` has a `!{` or `@{` that is not closed")
                        .hint("add the `}`")
                })?;
                let operand = braced_text.trim().replace(ARGUMENTS_PLACEHOLDER, "$ARGUMENTS");
                let span = if before.ends_with('!') {
                    Span::Shell(operand)
                } else if operand.contains('!') {
                    return Err(Diagnostic::error(
                        "`prompt` has a `!` in `@{...}`, where a harness may run a command",
                    )
                    .hint("rename the file, or move the command out of the braces"));
                } else {
                    Span::File(operand)
                };
                spans.extend([Span::Literal(literal.into()), span]);
                consumed_len = index + braced_text.len() + 2;
            } else if rest.starts_with(ARGUMENTS_PLACEHOLDER) {
                spans.extend([Span::Literal(before.into()), Span::Arguments]);
                consumed_len = index + ARGUMENTS_PLACEHOLDER.len();
            }
        }
        spans.push(Span::Literal(text[consumed_len..].into()));
        Ok(Self(spans))
    }
}

/// Returns the text between the `{` that starts `text` and the `}` that matches it.
fn get_braced_text(text: &str) -> Option<&str> {
    let mut depth = 0_isize;
    let end = text.bytes().position(|byte| {
        depth += isize::from(byte == b'{') - isize::from(byte == b'}');
        depth == 0
    })?;
    Some(&text[1..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evaluated_spans_are_found_with_nested_braces() {
        let new_literal = |text: &str| Span::Literal(text.into());
        let expected = [
            new_literal("{a} "),
            Span::Arguments,
            new_literal(" "),
            Span::Shell("awk '{print}' $ARGUMENTS".into()),
            new_literal(""),
            Span::File("a.md".into()),
            new_literal("!"),
        ];
        let prompt =
            Prompt::parse_gemini_prompt("{a} {{args}} !{awk '{print}' {{args}}}@{ a.md }!");
        assert_eq!(prompt, Ok(Prompt(expected.into())));
        assert!(Prompt::parse_gemini_prompt("!{a {b}").is_err());
    }
}
