//! Defines the typed model of a plugin manifest.

use diagnostics::Diagnostic;
use serde::Deserialize;

use crate::{Name, Permissions, Tone, format::validation::get_children, syntax::Node};

/// The schema's upper limits. Applying them keeps the rule checks fast on an oversized file.
const MAX_ITEMS: usize = 32;
const MAX_ID_LEN: usize = 64;

pub(super) struct Manifest<'a> {
    pub(super) root: Node<'a>,
    pub(super) permissions: Permissions,
    pub(super) aliases: Vec<Item<'a, Alias<'a>>>,
    pub(super) skills: Vec<Item<'a, SkillOrAgent<'a>>>,
    pub(super) agents: Vec<Item<'a, SkillOrAgent<'a>>>,
    pub(super) commands: Vec<Item<'a, Command<'a>>>,
    pub(super) servers: Vec<Item<'a, Server<'a>>>,
    pub(super) panels: Vec<Item<'a, Panel<'a>>>,
}

/// One item of a section.
pub(super) struct Item<'a, T> {
    pub(super) node: Node<'a>,
    pub(super) id: &'a str,
    /// The normalized id.
    pub(super) name: Name,
    pub(super) description: Option<&'a str>,
    pub(super) fields: T,
}

/// An alias for one of the host's tools.
#[derive(Deserialize)]
pub(super) struct Alias<'a> {
    pub(super) target: &'a str,
    pub(super) permissions: Permissions,
}

/// A skill or an agent.
#[derive(Deserialize)]
pub(super) struct SkillOrAgent<'a> {
    pub(super) name: &'a str,
    pub(super) permissions: Permissions,
    pub(super) instructions: &'a str,
}

#[derive(Deserialize)]
pub(super) struct Command<'a> {
    pub(super) title: &'a str,
    pub(super) prompt: &'a str,
}

#[derive(Deserialize)]
pub(super) struct Server<'a> {
    pub(super) command: &'a str,
    #[serde(default)]
    pub(super) args: Vec<&'a str>,
    #[serde(default)]
    pub(super) environment: Vec<EnvVar<'a>>,
}

#[derive(Deserialize)]
pub(super) struct EnvVar<'a> {
    pub(super) name: &'a str,
    pub(super) label: &'a str,
    pub(super) description: Option<&'a str>,
    #[serde(default)]
    pub(super) required: bool,
    #[serde(default)]
    pub(super) secret: bool,
}

#[derive(Deserialize)]
pub(super) struct Panel<'a> {
    pub(super) title: &'a str,
    pub(super) elements: Vec<Element<'a>>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Element<'a> {
    Text { text: &'a str },
    KeyValue { label: &'a str, value: &'a str },
    Badge { label: &'a str, tone: Tone },
    Command { label: &'a str, command_id: &'a str },
    Agent { label: &'a str, agent_id: &'a str },
}

impl<'a> Manifest<'a> {
    pub(super) fn new(root: Node<'a>) -> Result<Self, Diagnostic> {
        Ok(Self {
            root,
            permissions: root.get("permissions").map(Node::parse).transpose()?.unwrap_or_default(),
            aliases: parse_section(root, "tools")?,
            skills: parse_section(root, "skills")?,
            agents: parse_section(root, "agents")?,
            commands: parse_section(root, "commands")?,
            servers: parse_section(root, "mcp")?,
            panels: parse_section(root, "ui")?,
        })
    }

    pub(super) fn find_alias(&self, id: &str) -> Option<&Alias<'a>> {
        self.aliases.iter().find(|alias| alias.id == id).map(|alias| &alias.fields)
    }
}

/// Returns at most [`MAX_ITEMS`] items of the list at `key` in `node`.
pub(super) fn get_items<'a>(node: Node<'a>, key: &str) -> Vec<Node<'a>> {
    get_children(node, key).into_iter().take(MAX_ITEMS).collect()
}

/// Returns the installed name of `id`: lower case, without repeated or trailing hyphens.
pub(super) fn normalize_id(id: Node<'_>) -> Result<Name, Diagnostic> {
    let text = id.as_str()?;
    let name = (text.len() <= MAX_ID_LEN).then(|| Name::slugify(text)).flatten();
    name.ok_or_else(|| id.error(format!("`{text:.80}` is not a valid id")))
}

fn parse_section<'a, T: Deserialize<'a>>(
    root: Node<'a>,
    key: &str,
) -> Result<Vec<Item<'a, T>>, Diagnostic> {
    let parse_item = |node: Node<'a>| {
        let (id, description) = (node.require("id")?, node.get_str("description"));
        Ok(Item {
            node,
            id: id.as_str()?,
            name: normalize_id(id)?,
            description,
            fields: node.parse()?,
        })
    };
    get_items(root, key).into_iter().map(parse_item).collect()
}
