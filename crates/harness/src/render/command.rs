//! Renders slash commands, as commands or as skills.

use package::{Blob, Command, FileList, SKILL_FILE};

use super::{RenderContext, Skip, document::Fields, prompt, tools};
use crate::{CommandFormat, builtin::to_path};

const MAX_DESCRIPTION_LEN: usize = 1024;
const USER_ONLY_POLICY: &str = "policy:\n  allow_implicit_invocation: false\n";

/// Renders the text of the command's file, or of its `SKILL.md`.
pub(crate) fn render(command: &Command, context: &mut RenderContext) -> Result<String, Skip> {
    let dialect = &context.layout.dialect.command;
    let mut fields = Fields::default();
    match dialect.format {
        CommandFormat::Claude => {
            fields.set("description", command.description.clone());
            fields.set("argument-hint", command.argument_hint.clone());
            let tool_names: Vec<_> = command
                .allowed_tools
                .iter()
                .map(|tool| tools::format_tool(tool, context))
                .collect();
            fields.set("allowed-tools", Some(tool_names).filter(|names| !names.is_empty()));
        }
        CommandFormat::Described | CommandFormat::Toml => {
            fields.set("description", command.description.clone());
        }
        CommandFormat::Skill | CommandFormat::SkillWithPolicy | CommandFormat::SkillWithTrigger => {
            fields.set("name", context.name.as_str());
            fields.set("description", build_skill_description(command, context));
            fields.set("argument-hint", command.argument_hint.clone());
            fields.set("disable-model-invocation", true);
            if dialect.format == CommandFormat::SkillWithTrigger {
                fields.set("triggers", vec![format!("/{}", context.name)]);
            }
        }
        CommandFormat::Bare => {}
    }
    if dialect.format != CommandFormat::Claude && !command.allowed_tools.is_empty() {
        context.record_loss("cannot approve a command's tools in advance");
    }
    fields.add_native_fields(command.native.as_ref(), context);
    let native = command.native.as_ref();
    let body =
        match native.and_then(|native| native.find_original_value(&context.layout.id, "prompt")) {
            Some(serde_json::Value::String(text)) if dialect.format == CommandFormat::Toml => text,
            Some(serde_json::Value::String(text)) => {
                prompt::render(&package::Prompt::literal(text), dialect.markup, "", context)
            }
            _ => prompt::render(&command.prompt, dialect.markup, "", context),
        };
    match dialect.format {
        CommandFormat::Toml => fields.into_toml("prompt", &body),
        _ => fields.to_markdown(&body),
    }
}

/// Builds the files of a command that is installed as a skill.
pub(crate) fn build_skill_files(text: String, format: CommandFormat) -> FileList {
    let policy = (format == CommandFormat::SkillWithPolicy)
        .then(|| (to_path("agents/openai.yaml"), Blob::from_text(USER_ONLY_POLICY)));
    std::iter::once((to_path(SKILL_FILE), Blob::from_text(text))).chain(policy).collect()
}

fn build_skill_description(command: &Command, context: &RenderContext) -> String {
    match command.description.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) => text[..text.floor_char_boundary(MAX_DESCRIPTION_LEN)].into(),
        None => format!("Runs the {} command.", context.name),
    }
}
