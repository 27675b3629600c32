//! Renders instructions, as a rule file or as a region of a shared file.

use diagnostics::join_quoted;
use package::{Instruction, Span};

use super::{RenderContext, Skip, document::Fields, prompt};
use crate::{Markup, RuleFormat};

/// Renders a region. The text is the same for all harnesses, whose files may be symlinks to one
/// file. `root_prefix` is the relative path from the file's directory to the target.
pub(crate) fn render_region(
    instruction: &Instruction,
    root_prefix: &str,
    context: &mut RenderContext,
) -> String {
    let text = prompt::render(&instruction.text, Markup::Imports, root_prefix, context);
    prepend_condition(instruction, text.trim_start_matches(['\r', '\n']).trim_end())
}

/// Wraps the region `text` in an HTML comment.
pub(crate) fn wrap_in_comment(text: &str) -> String {
    format!("<!-- {text}\n-->")
}

/// Returns `true` if the region of `instruction` can be wrapped in an HTML comment.
pub(crate) fn fits_in_comment(instruction: &Instruction) -> bool {
    let is_plain = |text: &String| !text.contains("-->") && !text.contains("<!--");
    instruction.applies_to.iter().all(is_plain)
        && instruction
            .text
            .0
            .iter()
            .all(|span| matches!(span, Span::Literal(text) if is_plain(text)))
}

/// Renders a rule file. `root_prefix` is the relative path from its directory to the target.
pub(crate) fn render_rule(
    instruction: &Instruction,
    root_prefix: &str,
    context: &mut RenderContext,
) -> Result<String, Skip> {
    let globs = &instruction.applies_to;
    let mut text = prompt::render(&instruction.text, Markup::Imports, root_prefix, context);
    let mut fields = Fields::default();
    match context.layout.dialect.instruction.rule {
        RuleFormat::Paths if globs.is_empty() => {}
        RuleFormat::Paths => fields.set("paths", globs.clone()),
        RuleFormat::ApplyTo if globs.is_empty() => fields.set("applyTo", "**"),
        RuleFormat::ApplyTo => fields.set("applyTo", globs.join(",")),
        RuleFormat::Globs => {
            fields.set("globs", Some(globs.join(",")).filter(|globs| !globs.is_empty()));
            fields.set("alwaysApply", globs.is_empty());
        }
        RuleFormat::Trigger if globs.is_empty() => fields.set("trigger", "always_on"),
        RuleFormat::Trigger => {
            fields.set("trigger", "glob");
            fields.set("globs", globs.join(","));
        }
        RuleFormat::Bare => text = prepend_condition(instruction, &text),
    }
    fields.to_markdown(&text)
}

/// Records the features of `instruction` that the harness does not support, for any writer.
pub(crate) fn record_losses(
    instruction: &Instruction,
    is_scoped: bool,
    context: &mut RenderContext,
) {
    let dialect = &context.layout.dialect.instruction;
    let spans = &instruction.text.0;
    if !is_scoped && !instruction.applies_to.is_empty() {
        context.record_loss("always loads it, so its text says which files it is for");
    }
    if !dialect.imports && spans.iter().any(|span| matches!(span, Span::File(_))) {
        context.record_loss("does not inline the files that it imports");
    }
    let get_literal_len = |span: &Span| if let Span::Literal(text) = span { text.len() } else { 0 };
    // The limit of a shared file applies to its total, which the planner checks.
    let has_own_file = context.layout.get_paths(context.scope).rules.is_some();
    if let Some(limit) = dialect
        .limit
        .filter(|&limit| has_own_file && spans.iter().map(get_literal_len).sum::<usize>() > limit)
    {
        context.record_loss(format!("reads only the first {} KiB of instructions", limit / 1024));
    }
}

fn prepend_condition(instruction: &Instruction, text: &str) -> String {
    if instruction.applies_to.is_empty() {
        return text.into();
    }
    let globs = instruction.applies_to.iter().map(|glob| glob.replace(['`', '\n', '\r'], ""));
    format!("The following applies only to files that match {}.\n\n{text}", join_quoted(globs))
}
