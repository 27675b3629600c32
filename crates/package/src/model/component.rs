//! The components of a package, in a harness-neutral form.

use diagnostics::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::{FileList, Hook, Name, Plugin, PluginMember, Server};

/// The variable for the package directory in text that has no [`Span`] or [`Piece`](crate::Piece) for it.
pub const ROOT_VARIABLE: &str = "${CLAUDE_PLUGIN_ROOT}";

/// An installable unit of a package.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Component {
    /// The name that the component is installed under.
    pub name: Name,
    /// The [`Body::Root`] component that references to the package directory resolve to.
    pub root: Option<Name>,
    /// The [`Body::Plugin`] component from which Claude Code loads this component.
    pub plugin: Option<Box<PluginMember>>,
    /// Harnesses that the package declares unsupported.
    pub unsupported: Vec<Name>,
    /// Non-fatal diagnostics: repairs, warnings and fields that are not supported.
    #[serde(with = "diagnostics::with_codes")]
    pub remarks: Vec<Diagnostic>,
    /// The kind-specific content.
    pub body: Body,
}

/// The kind-specific content of a [`Component`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// A skill.
    Skill(Skill),
    /// A subagent.
    Agent(Box<Agent>),
    /// A slash command.
    Command(Box<Command>),
    /// Persistent instructions.
    Instruction(Box<Instruction>),
    /// An MCP server.
    Mcp(Box<Server>),
    /// Commands that run on a harness's events.
    Hook(Vec<Hook>),
    /// Values for a harness's settings.
    Setting(Vec<Setting>),
    /// The whole package, for components that refer to files in it.
    Root(FileList),
    /// A Claude Code plugin, which that harness loads whole.
    Plugin(Box<Plugin>),
}

/// The kind of a [`Component`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// See [`Body::Skill`].
    Skill,
    /// See [`Body::Agent`].
    Agent,
    /// See [`Body::Command`].
    Command,
    /// See [`Body::Instruction`].
    Instruction,
    /// See [`Body::Mcp`].
    Mcp,
    /// See [`Body::Hook`].
    Hook,
    /// See [`Body::Setting`].
    Setting,
    /// See [`Body::Root`].
    Root,
    /// See [`Body::Plugin`].
    Plugin,
}

serde_plain::derive_display_from_serialize!(Kind);
serde_plain::derive_fromstr_from_deserialize!(Kind);

impl Component {
    /// Creates a component with no diagnostics.
    pub fn new(name: Name, body: Body) -> Self {
        Self { name, root: None, plugin: None, unsupported: Vec::new(), remarks: Vec::new(), body }
    }

    /// Returns the kind of the body.
    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Skill(_) => Kind::Skill,
            Body::Agent(_) => Kind::Agent,
            Body::Command(_) => Kind::Command,
            Body::Instruction(_) => Kind::Instruction,
            Body::Mcp(_) => Kind::Mcp,
            Body::Hook(_) => Kind::Hook,
            Body::Setting(_) => Kind::Setting,
            Body::Root(_) => Kind::Root,
            Body::Plugin(_) => Kind::Plugin,
        }
    }
}

/// A directory with a `SKILL.md`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    /// The files, already in a form that every loader accepts.
    pub files: FileList,
    /// The shell commands that run when the skill is invoked.
    pub shell: Vec<String>,
    /// The tools that the skill may use without confirmation.
    pub allowed_tools: Vec<Tool>,
    /// `true` if only the user may invoke the skill, and the model may not.
    pub is_user_only: bool,
    /// The size in bytes of the text with which a harness lists the skill.
    pub description_len: usize,
}

/// A subagent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// Description of when to use the agent.
    pub description: String,
    /// The system prompt.
    pub prompt: Prompt,
    /// Allowlist of tools; `None` allows every tool, and an empty list allows no tool. Counts as a
    /// restriction.
    pub tools: Option<Vec<Tool>>,
    /// Denylist of tools. Counts as a restriction.
    pub denied_tools: Vec<Tool>,
    /// Harness-specific front matter, such as `model` and `color`.
    pub native: Option<Native>,
}

/// A slash command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// Description of the command.
    pub description: Option<String>,
    /// Usage text for the arguments.
    pub argument_hint: Option<String>,
    /// The tools that the command may use without confirmation.
    pub allowed_tools: Vec<Tool>,
    /// The prompt sent to the model.
    pub prompt: Prompt,
    /// Harness-specific front matter.
    pub native: Option<Native>,
}

/// Persistent instructions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// The Markdown.
    pub text: Prompt,
    /// Globs of the files that the instructions apply to; empty for all files.
    pub applies_to: Vec<String>,
}

/// Fields that are passed only to the harness they were written for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// The harness that the fields were written for.
    pub harness: Name,
    /// Pairs of key and JSON-encoded value.
    pub fields: Vec<(String, String)>,
    /// The fields that the component's neutral fields translate, as written, in the same encoding.
    pub originals: Vec<(String, String)>,
}

impl Native {
    /// Returns the value of `key` as it was written, if it was written for `harness`.
    pub fn find_original_value(&self, harness: &Name, key: &str) -> Option<serde_json::Value> {
        let (_, json) = self.originals.iter().find(|(name, _)| name == key)?;
        serde_json::from_str(json).ok().filter(|_| self.harness == *harness)
    }
}

/// A tool, in Claude Code's vocabulary, which most packages use.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tool {
    /// The name, such as `Read`, `Bash` or `mcp__SERVER__TOOL`.
    pub name: String,
    /// The argument pattern: the `git add:*` of `Bash(git add:*)`.
    pub pattern: Option<String>,
}

impl std::fmt::Display for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(f, "{}({pattern})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// Text for a model, split into spans that its source format expands and literal spans.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt(pub Vec<Span>);

/// One part of a [`Prompt`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Span {
    /// Text that no harness may run or expand.
    Literal(String),
    /// All arguments.
    Arguments,
    /// One argument, by zero-based index.
    Argument(u8),
    /// The output of a shell command.
    Shell(String),
    /// The content of a file.
    File(String),
    /// The directory of the component's package.
    PackageRoot,
}

impl Prompt {
    /// Creates a prompt that consists of one literal span.
    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![Span::Literal(text.into())])
    }
}

/// One value of Claude Code's `settings.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// The path of keys.
    pub key: Vec<String>,
    /// The value, as JSON.
    pub value: String,
    /// `true` if the value is one item of the list at `key`, such as a permission rule.
    pub item: bool,
}
