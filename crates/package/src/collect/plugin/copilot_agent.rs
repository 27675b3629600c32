//! Adapts a plugin's agent in Copilot's format, which Claude Code loads without translating it.

use diagnostics::Diagnostic;
use serde_json::Value;

use crate::{
    Agent, Tool,
    syntax::{Markdown, YamlMode},
};

/// The values of `model` that do not depend on a harness's catalog of models.
const MODEL_ALIASES: [&str; 4] = ["inherit", "haiku", "sonnet", "opus"];

/// Returns `true` if `agent` was read from a file in Copilot's format.
pub(super) fn is_copilot_agent(agent: &Agent) -> bool {
    agent.native.as_ref().is_some_and(|native| native.harness.as_str() == "copilot")
}

/// Sets the description, tools and model that Claude Code needs in `markdown`, the file of `agent`.
pub(super) fn translate_front_matter(
    markdown: &mut Markdown,
    agent: &Agent,
) -> Result<(), Diagnostic> {
    let to_list = |tools: &[Tool]| Value::from_iter(tools.iter().map(Tool::to_string));
    let has_foreign_model = (markdown.front_matter.value.get("model"))
        .is_some_and(|model| !MODEL_ALIASES.iter().any(|alias| model == alias));
    let fields = [
        ("description", Some(agent.description.as_str().into())),
        ("tools", agent.tools.as_deref().map(to_list)),
        ("disallowedTools", (!agent.denied_tools.is_empty()).then(|| to_list(&agent.denied_tools))),
        ("model", has_foreign_model.then(|| "inherit".into())),
    ];
    for (key, value) in fields {
        if let Some(value) = value.filter(|value| markdown.front_matter.value[key] != *value) {
            markdown.set(key, value)?;
        }
    }
    // A list with `*` grants every tool in Copilot.
    if agent.tools.is_none()
        && markdown.front_matter.value.get("tools").is_some()
        && let Some(text) = markdown.omit_key("tools")
    {
        *markdown = Markdown::parse(Default::default(), text, YamlMode::Lenient)?;
    }
    Ok(())
}
