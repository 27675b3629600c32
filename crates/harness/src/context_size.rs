//! Estimates the text that components add to the start of every session.

use package::{Body, Component, Span};

use crate::{CommandFormat, Layout};

/// The average size of a token of English text.
pub const BYTES_PER_TOKEN: usize = 4;

/// Size in bytes of the XML elements and the path with which most harnesses list a skill.
const SKILL_ENTRY_SIZE: usize = 140;

/// Size in bytes of an entry in the list of agents, without its name, description and tools.
const AGENT_ENTRY_SIZE: usize = 24;

/// Size in bytes of the heading or markers around an instruction.
const INSTRUCTION_HEADING_SIZE: usize = 100;

/// The size in bytes of the text that a harness sends to the model for one component.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ContextSize {
    /// The part that the harness always sends.
    fixed_bytes: usize,
    /// The entry in the list of skills, without its description.
    entry_bytes: usize,
    /// The description in the list of skills, which the harness drops if the list is too long.
    description_bytes: usize,
}

/// The mode in which a harness loads a component.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loading {
    /// Loaded at the start of a session.
    Always,
    /// Loaded at the start of a session, under the name `PLUGIN:NAME`.
    InPlugin,
    /// Loaded only when the session works on certain files.
    OnDemand,
}

impl ContextSize {
    /// Measures `component` in the harness of `layout`. Returns `None` for a server or a hook,
    /// whose text is known only when it runs.
    pub fn measure(component: &Component, layout: &Layout, loading: Loading) -> Option<Self> {
        let plugin = component.plugin.as_ref().filter(|_| loading == Loading::InPlugin);
        let name_size = component.name.as_str().len()
            + plugin.map_or(0, |member| member.plugin.as_str().len() + 1);
        let dialect = &layout.dialect;
        let to_entry = |description_bytes| Self {
            fixed_bytes: 0,
            entry_bytes: name_size + dialect.skill.entry_size.unwrap_or(SKILL_ENTRY_SIZE),
            description_bytes,
        };
        let to_fixed = |fixed_bytes| Self { fixed_bytes, ..Self::default() };
        Some(match &component.body {
            Body::Mcp(_) | Body::Hook(_) => return None,
            _ if loading == Loading::OnDemand => Self::default(),
            Body::Skill(skill) if !skill.is_user_only || dialect.skill.ignores_user_only => {
                to_entry(skill.description_len)
            }
            Body::Command(command)
                if matches!(
                    dialect.command.format,
                    CommandFormat::Claude | CommandFormat::Skill
                ) =>
            {
                let mut fields = command.native.iter().flat_map(|native| &native.fields);
                let is_user_only =
                    fields.any(|(key, value)| key == "disable-model-invocation" && value == "true");
                match is_user_only {
                    true => Self::default(),
                    false => to_entry(command.description.as_ref().map_or(0, String::len)),
                }
            }
            Body::Agent(agent) => {
                let tools = agent.tools.iter().flatten().map(|tool| tool.name.len() + 2);
                to_fixed(
                    AGENT_ENTRY_SIZE + name_size + agent.description.len() + tools.sum::<usize>(),
                )
            }
            Body::Instruction(instruction) => {
                let sizes = instruction.text.0.iter().map(|span| match span {
                    Span::Literal(text) | Span::Shell(text) | Span::File(text) => text.len(),
                    Span::Arguments | Span::Argument(_) | Span::PackageRoot => 0,
                });
                to_fixed(INSTRUCTION_HEADING_SIZE + sizes.sum::<usize>())
            }
            _ => Self::default(),
        })
    }

    /// Converts the `sizes` of all components in the harness of `layout` to tokens. A skill list
    /// that exceeds the harness's limits is scaled proportionally.
    pub fn count_tokens(sizes: &[Self], layout: &Layout) -> Vec<usize> {
        let dialect = &layout.dialect.skill;
        let entry_total: usize = sizes.iter().map(|size| size.entry_bytes).sum();
        let description_total: usize = sizes.iter().map(|size| size.description_bytes).sum();
        let description_limit =
            dialect.description_limit.map(|limit| limit.saturating_sub(entry_total));
        let scale_to_limit = |size: usize, total: usize, limit: Option<usize>| match limit {
            Some(limit) if total > limit => size * limit / total,
            _ => size,
        };
        let to_token_count = |size: &Self| {
            let entry = scale_to_limit(size.entry_bytes, entry_total, dialect.list_limit);
            let description =
                scale_to_limit(size.description_bytes, description_total, description_limit);
            (size.fixed_bytes + entry + description + BYTES_PER_TOKEN / 2) / BYTES_PER_TOKEN
        };
        sizes.iter().map(to_token_count).collect()
    }
}
