//! Renders a prompt in one harness's markup, translating evaluated spans and escaping literal
//! spans.

use package::{Prompt, ROOT_VARIABLE, Span};

use super::{
    RenderContext,
    escape::{CodeRanges, MarkedText},
};
use crate::Markup;

const ALL_ARGUMENTS: &str = "$ARGUMENTS";
const ARGUMENTS_NOTE: &str = "The arguments are what the user wrote after this command's name.";

/// A span in the harness's markup.
enum RenderedSpan {
    Evaluated(String),
    Literal(String),
}

/// Renders `prompt`. `root_prefix` is the path from the output file to the base of relative
/// imports.
pub(crate) fn render(
    prompt: &Prompt,
    markup: Markup,
    root_prefix: &str,
    context: &mut RenderContext,
) -> String {
    let (outline, span_offsets) = build_outline(prompt);
    let code_ranges = CodeRanges::find(&outline);
    let mut marked_text =
        MarkedText { text: String::with_capacity(outline.len()), literal_ranges: Vec::new() };
    let mut has_placeholder = false;
    for (index, span) in prompt.0.iter().enumerate() {
        let rendered_span = match span {
            Span::Literal(text) => RenderedSpan::Literal(text.clone()),
            Span::PackageRoot => RenderedSpan::Literal(context.expand_root(ROOT_VARIABLE)),
            Span::Arguments => render_all_arguments(markup, context),
            Span::Argument(position) => {
                render_argument(*position, prompt.0.get(index + 1), markup, context)
            }
            Span::Shell(command) => {
                let command = context.expand_root_in_shell(command);
                render_shell_text(&command, markup).map_or_else(
                    || describe_shell_text(&command, markup, &mut marked_text, context),
                    RenderedSpan::Evaluated,
                )
            }
            Span::File(path) => render_file_reference(
                &context.expand_root(path),
                code_ranges.contains(span_offsets[index]),
                markup,
                root_prefix,
                context,
            ),
        };
        // Claude Code recognizes shell commands and file references only at the start of a word.
        if matches!(&rendered_span, RenderedSpan::Evaluated(text) if text.starts_with(['!', '@']))
            && markup == Markup::Claude
            && marked_text.text.ends_with(|c: char| !c.is_whitespace())
        {
            push_span(&mut marked_text, RenderedSpan::Literal(" ".into()));
        }
        has_placeholder |= matches!(
            (span, &rendered_span),
            (Span::Arguments | Span::Argument(_), RenderedSpan::Literal(_))
        );
        push_span(&mut marked_text, rendered_span);
    }
    let (mut text, mut added_space) = marked_text.escape_literals(markup);
    if markup == Markup::Claude
        && let Some(escaped_text) = Prompt::escape_incomplete_fences(&text)
    {
        (text, added_space) = (escaped_text, true);
    }
    if added_space {
        context.record_cosmetic_loss(
            "may run or expand some of its plain text, so a space was inserted there",
        );
    }
    if has_placeholder { format!("{}\n\n{ARGUMENTS_NOTE}\n", text.trim_end()) } else { text }
}

/// Returns the literal text with `x` for each other span, and the start offset of each span.
fn build_outline(prompt: &Prompt) -> (String, Vec<usize>) {
    let (mut text, mut span_offsets) = (String::new(), Vec::new());
    for span in &prompt.0 {
        span_offsets.push(text.len());
        text.push_str(if let Span::Literal(literal) = span { literal } else { "x" });
    }
    (text, span_offsets)
}

fn push_span(marked_text: &mut MarkedText, span: RenderedSpan) {
    let start = marked_text.text.len();
    match span {
        RenderedSpan::Evaluated(text) => marked_text.text.push_str(&text),
        RenderedSpan::Literal(text) => {
            marked_text.text.push_str(&text);
            let adjacent_range = marked_text.literal_ranges.pop_if(|last| last.end == start);
            marked_text
                .literal_ranges
                .push(adjacent_range.map_or(start, |last| last.start)..marked_text.text.len());
        }
    }
}

fn render_all_arguments(markup: Markup, context: &mut RenderContext) -> RenderedSpan {
    match markup {
        Markup::Claude | Markup::Indexed | Markup::OpenCode | Markup::Positional => {
            RenderedSpan::Evaluated(ALL_ARGUMENTS.into())
        }
        Markup::Gemini => RenderedSpan::Evaluated("{{args}}".into()),
        _ => {
            context.record_loss("does not substitute arguments, so the model fills them in");
            RenderedSpan::Literal("<arguments>".into())
        }
    }
}

fn render_argument(
    index: u8,
    next: Option<&Span>,
    markup: Markup,
    context: &mut RenderContext,
) -> RenderedSpan {
    let next_starts_with = |predicate: fn(char) -> bool| matches!(next, Some(Span::Literal(text)) if text.starts_with(predicate));
    let number = u16::from(index) + 1;
    match markup {
        Markup::Claude | Markup::Indexed
            if next_starts_with(|c| c.is_alphanumeric() || c == '_') =>
        {
            RenderedSpan::Evaluated(format!("{ALL_ARGUMENTS}[{index}]"))
        }
        Markup::Claude | Markup::Indexed => RenderedSpan::Evaluated(format!("${index}")),
        Markup::OpenCode | Markup::Positional if !next_starts_with(|c| c.is_ascii_digit()) => {
            RenderedSpan::Evaluated(format!("${number}"))
        }
        _ => {
            context.record_loss("does not substitute single arguments, so the model fills them in");
            RenderedSpan::Literal(format!("<argument {number}>"))
        }
    }
}

/// Returns markup that runs `command`, if the harness checks it against the user's permissions.
///
/// OpenCode runs shell text unchecked, even under `bash: deny`, and interpolates the arguments.
fn render_shell_text(command: &str, markup: Markup) -> Option<String> {
    match markup {
        Markup::Claude if command.contains(['`', '\n']) => Some(format!("```!\n{command}\n```")),
        Markup::Claude => Some(format!("!`{command}`")),
        Markup::Gemini if is_balanced(command) && shift_arguments(command, 1) == command => {
            Some(format!("!{{{}}}", command.replace(ALL_ARGUMENTS, "{{args}}")))
        }
        _ => None,
    }
}

/// Appends a request that the model run `command` to `marked_text`, and returns the request's last
/// span.
fn describe_shell_text(
    command: &str,
    markup: Markup,
    marked_text: &mut MarkedText,
    context: &mut RenderContext,
) -> RenderedSpan {
    context.record_loss(match markup {
        Markup::OpenCode => {
            "would run its inline shell text despite your permission rules, \
             so the model is asked to run it"
        }
        _ => "does not run its inline shell text, so the model is asked to run it",
    });
    push_span(marked_text, RenderedSpan::Literal("<the output of running `".into()));
    let spans = Prompt::split_arguments(command).0;
    for (index, span) in spans.iter().enumerate() {
        let rendered_span = match span {
            Span::Arguments => render_all_arguments(markup, context),
            Span::Argument(position) => {
                render_argument(*position, spans.get(index + 1), markup, context)
            }
            Span::Literal(text) => RenderedSpan::Literal(text.clone()),
            _ => continue,
        };
        push_span(marked_text, rendered_span);
    }
    RenderedSpan::Literal("`>".into())
}

/// Returns `text` with `delta` added to the index of each `$0` or `$ARGUMENTS[0]`.
pub(crate) fn shift_arguments(text: &str, delta: i8) -> String {
    let mut parts = text.split('$');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let indexed_argument =
            part.strip_prefix("ARGUMENTS[").and_then(|rest| rest.split_once(']'));
        let digit_count = part.bytes().take_while(u8::is_ascii_digit).count();
        let (index, rest) = indexed_argument.unwrap_or(part.split_at(digit_count));
        match index.parse::<u8>().ok().and_then(|index| index.checked_add_signed(delta)) {
            Some(index) => out.push_str(&format!("${index}{rest}")),
            None => out.extend(["$", part]),
        }
    }
    out
}

/// Returns `true` if the braces match. Gemini ends a shell command at the matching brace.
fn is_balanced(text: &str) -> bool {
    let depth = text.chars().try_fold(0_usize, |depth, c| match c {
        '{' => Some(depth + 1),
        '}' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

fn render_file_reference(
    path: &str,
    in_code: bool,
    markup: Markup,
    root_prefix: &str,
    context: &mut RenderContext,
) -> RenderedSpan {
    let literal =
        || RenderedSpan::Literal(format!("@{}", path.replace(ALL_ARGUMENTS, "<arguments>")));
    match markup {
        Markup::Imports if !path.starts_with(['/', '~']) => {
            RenderedSpan::Evaluated(format!("@{root_prefix}{path}"))
        }
        Markup::Imports | Markup::Claude => RenderedSpan::Evaluated(format!("@{path}")),
        // In code, `@name` is probably a decorator, which only the markups above silently ignore.
        _ if in_code => literal(),
        Markup::Gemini if is_balanced(path) => {
            RenderedSpan::Evaluated(format!("@{{{}}}", path.replace(ALL_ARGUMENTS, "{{args}}")))
        }
        Markup::OpenCode => {
            context
                .record_loss("would attach the files that it names despite your permission rules");
            literal()
        }
        _ => {
            context.record_loss("does not attach the files that it names");
            literal()
        }
    }
}
