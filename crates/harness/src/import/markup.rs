//! Converts a command's prompt to Claude Code's markup, preserving which spans are evaluated.

use package::Prompt;

use crate::{
    Markup, Scope, builtin,
    render::{RenderContext, prompt},
};

pub(super) fn to_claude_markup(text: &str, markup: Markup) -> String {
    let prompt = match markup {
        Markup::Claude | Markup::Indexed => return text.into(),
        Markup::OpenCode | Markup::Positional => {
            return prompt::shift_arguments(&text.replace("$@", "$ARGUMENTS"), -1);
        }
        Markup::Gemini => {
            Prompt::parse_gemini_prompt(text).unwrap_or_else(|_| Prompt::literal(text))
        }
        _ => Prompt::literal(text),
    };
    let layout = builtin::get_shared_layout();
    let mut context = RenderContext {
        layout,
        scope: Scope::Project,
        name: &layout.id,
        root: None,
        accept_loss: false,
        is_standalone: false,
        losses: Vec::new(),
    };
    prompt::render(&prompt, Markup::Claude, "", &mut context)
}
