//! Reads the slash commands of Claude Code, Gemini and OpenCode, and Copilot's prompt files.

use diagnostics::Diagnostic;

use super::{
    gemini_command, native::SourceHarness, prompt, read_markdown, slugify_name, strip_suffix,
    to_text, tool, trim_body,
};
use crate::{Body, Command, Component, Name, Prompt, Span, syntax::Node, tree::SourceDir};

const KNOWN_KEYS: &[&str] = &["name", "description", "argument-hint", "allowed-tools", "hooks"];

/// Reads the command `name` from the file `path`.
pub(crate) fn read(files: &SourceDir, path: &str, name: &str) -> Result<Component, Diagnostic> {
    if strip_suffix(path, ".toml").is_some() {
        return gemini_command::read(files, path, name);
    }
    let (markdown, mut remarks) = read_markdown(files, path)?;
    let (front_matter, body) = (markdown.front_matter.root(), trim_body(markdown.body()));
    let name = Name::new(name).or_else(|_| slugify_name(name, front_matter, &mut remarks))?;
    let get_text = |key| {
        front_matter.get(key).map(|field| to_text(field.value)).filter(|field| !field.is_empty())
    };
    let harness = SourceHarness::detect_for_command(path, front_matter);
    let original = (harness == SourceHarness::Copilot).then(|| ("prompt", body.into()));
    remarks.extend(front_matter.get("hooks").map(Node::to_unsupported_remark));
    let command = Command {
        description: get_text("description"),
        argument_hint: get_text("argument-hint"),
        allowed_tools: tool::read_allowed_tools(front_matter),
        prompt: match harness {
            SourceHarness::Copilot => parse_copilot_inputs(body),
            SourceHarness::OpenCode => to_zero_based(prompt::parse(body, prompt::Dialect::Command)),
            SourceHarness::Antigravity
            | SourceHarness::Claude
            | SourceHarness::Codex
            | SourceHarness::Gemini => prompt::parse(body, prompt::Dialect::Command),
        },
        native: harness.collect_fields(front_matter.value, KNOWN_KEYS, original),
    };
    Ok(Component { remarks, ..Component::new(name, Body::Command(Box::new(command))) })
}

/// Converts the arguments of `prompt`, which OpenCode counts from `$1`, to zero-based indices.
fn to_zero_based(prompt: Prompt) -> Prompt {
    let convert_span = |span| match span {
        Span::Argument(number) => {
            number.checked_sub(1).map_or_else(|| Span::Literal("$0".into()), Span::Argument)
        }
        Span::Shell(command) => {
            let parts = to_zero_based(Prompt::split_arguments(&command)).0.into_iter();
            let parts = parts.map(|part| match part {
                Span::Literal(text) => text,
                Span::Argument(index) => format!("${index}"),
                _ => "$ARGUMENTS".into(),
            });
            Span::Shell(parts.collect())
        }
        other => other,
    };
    Prompt(prompt.0.into_iter().map(convert_span).collect())
}

/// Splits `body` at each `${input:NAME}` or `${input:NAME:HINT}`. A prompt's only input is all of its
/// arguments. Several inputs have no order, so they stay literal, and the model substitutes them.
fn parse_copilot_inputs(body: &str) -> Prompt {
    let mut parts = body.split("${input:");
    let mut spans = vec![Span::Literal(parts.next().unwrap_or_default().into())];
    let mut first_name = None;
    for part in parts {
        let Some((input, rest)) = part.split_once('}') else { return Prompt::literal(body) };
        let name = input.split_once(':').map_or(input, |(name, _)| name);
        if *first_name.get_or_insert(name) != name {
            return Prompt::literal(body);
        }
        spans.extend([Span::Arguments, Span::Literal(rest.into())]);
    }
    Prompt(spans)
}
