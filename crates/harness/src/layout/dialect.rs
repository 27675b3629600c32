//! The file format of each component kind in a harness. All defaults are Claude Code's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Scope, hook_dialect::HookDialect};
use crate::ServerOptionKeys;

/// The formats of all component kinds in one harness.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    /// Tool names.
    pub tools: ToolNames,
    /// Handling of skills.
    pub skill: SkillDialect,
    /// Subagent format.
    pub agent: AgentDialect,
    /// Command format.
    pub command: CommandDialect,
    /// Instruction format.
    pub instruction: InstructionDialect,
    /// MCP server format.
    pub server: ServerDialect,
    /// Hook format.
    pub hook: Arc<HookDialect>,
    /// `true` if the harness uses Claude Code's settings format.
    pub claude_settings: bool,
}

/// A harness's names for tools.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolNames {
    /// Pairs of Claude Code's name and the native name, many-to-many. Empty if all are equal.
    pub builtin: Vec<(String, String)>,
    /// Name template of an MCP tool, with the placeholders `{server}` and `{tool}`.
    pub mcp: Option<String>,
}

/// A harness's handling of skills.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SkillDialect {
    /// `true` if the model is offered a skill that only the user should invoke.
    pub ignores_user_only: bool,
    /// Maximum size in bytes of the list of skills that is sent to the model.
    pub list_limit: Option<usize>,
    /// The key of the setting that replaces `list_limit` with a number of tokens.
    pub list_limit_key: Vec<String>,
    /// Size in bytes of an entry in that list, without the skill's name and description.
    pub entry_size: Option<usize>,
    /// Size in bytes of that list at which the harness omits descriptions.
    pub description_limit: Option<usize>,
}

/// The format of subagents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentDialect {
    /// File format.
    pub format: AgentFormat,
    /// File name suffix after the agent's name.
    pub suffix: String,
    /// Markup that the harness evaluates in the prompt.
    pub markup: Markup,
    /// `true` if the harness rejects names with uppercase letters.
    pub lower_case: bool,
    /// `true` if the harness accepts only names in kebab case.
    pub kebab_case: bool,
    /// `true` if an empty tool list grants every tool.
    pub ignores_empty_tool_list: bool,
    /// `true` if an agent without a tool list gets no tool.
    pub requires_tool_list: bool,
    /// The key that disables MCP tools if set to `none`, where a tool list does not cover them.
    pub server_inheritance_key: Option<String>,
    /// Minimum number of characters in the prompt. The harness drops an agent with fewer.
    pub min_prompt_length: usize,
}

/// The file format of a subagent. Formats differ mainly in their tool restrictions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentFormat {
    /// Front matter with `tools` and `disallowedTools`.
    #[default]
    Claude,
    /// Front matter with a list `tools` in the harness's own names.
    ToolList,
    /// Front matter with `mode` and a map `permission`.
    Permissions,
    /// Front matter with a flag `readonly`.
    ReadOnlyFlag,
    /// TOML with `agent_type`, `instructions` and a list `enabled_tools`.
    Profile,
    /// Front matter that cannot restrict tools.
    Unrestricted,
    /// TOML with `developer_instructions`. Every such agent has a shell and can edit files.
    Toml,
}

/// The format of commands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandDialect {
    /// File format.
    pub format: CommandFormat,
    /// Markup that the harness evaluates in the prompt.
    pub markup: Markup,
}

/// The file format of a command.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandFormat {
    /// Front matter with `description`, `argument-hint` and `allowed-tools`. A skill with the same
    /// name shadows the command.
    #[default]
    Claude,
    /// Front matter with `description`.
    Described,
    /// The prompt, without front matter.
    Bare,
    /// TOML with `description` and `prompt`.
    Toml,
    /// A skill, for a harness without commands.
    Skill,
    /// A skill whose `agents/openai.yaml` disables invocation by the model.
    SkillWithPolicy,
    /// A skill whose `triggers` add it to a prompt that contains `/NAME`.
    SkillWithTrigger,
}

/// The syntax that a harness executes or expands in prompt text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Markup {
    /// No markup.
    #[default]
    Plain,
    /// No reliable markup, but inline shell commands may run.
    Guarded,
    /// `@path`, outside code.
    Imports,
    /// `${name}`, which is an error unless the harness defines the name.
    Inputs,
    /// `$ARGUMENTS`, `$0`, shell commands after whitespace, and `@path`.
    Claude,
    /// `$ARGUMENTS`, `$1`, shell commands anywhere, and `@path`.
    OpenCode,
    /// `$ARGUMENTS`, `$ARGUMENTS[0]` and `$0`, with no escape syntax.
    Indexed,
    /// `$ARGUMENTS`, `$@` and `$1`.
    Positional,
    /// `{{args}}`, `!{command}` and `@{path}`.
    Gemini,
}

/// The format of instructions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InstructionDialect {
    /// Format of a file in the rules directory.
    pub rule: RuleFormat,
    /// `true` if a line `@path` inlines that file.
    pub imports: bool,
    /// Maximum number of bytes that the harness reads.
    pub limit: Option<usize>,
    /// The key of the setting that replaces `limit`.
    pub limit_key: Vec<String>,
    /// The key of the setting that lists the names of instruction files.
    pub file_names_key: Vec<String>,
    /// `true` if the harness strips HTML comments.
    pub strips_comments: bool,
    /// `true` if the harness also reads the `AGENTS.md` of a project's subdirectory.
    pub reads_nested: bool,
    /// Ignored. A stored layout that was derived from Pi's can have this key.
    #[serde(skip_serializing)]
    pub shadowed_user_file: serde::de::IgnoredAny,
}

/// The file format of a rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleFormat {
    /// `NAME.md`, limited by `paths`.
    #[default]
    Paths,
    /// `NAME.instructions.md`, limited by `applyTo`.
    ApplyTo,
    /// `NAME.mdc`, limited by `globs`.
    Globs,
    /// `NAME.md` with a `trigger`, limited by `globs`.
    Trigger,
    /// `NAME.md`, which always applies.
    Bare,
}

/// The format of MCP servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerDialect {
    /// The key of the map of servers.
    pub key: String,
    /// The key of a server's name, if the servers form a list instead of a map.
    pub name_key: Option<String>,
    /// The key of a server's `type`.
    pub type_key: String,
    /// The `type` of a local server, if it needs one.
    pub stdio_type: Option<String>,
    /// The `type` of a remote server, if it needs one.
    pub http_type: Option<String>,
    /// The `type` of an SSE server, or `None` if the harness does not support SSE.
    pub sse_type: Option<String>,
    /// `true` if the program and its arguments form one list.
    pub command_list: bool,
    /// The key of a local server's environment.
    pub env_key: String,
    /// The key of a remote server's URL.
    pub url_key: String,
    /// The key of an SSE server's URL, if it differs from `url_key`.
    pub sse_url_key: Option<String>,
    /// The key that names the environment variable with a remote server's bearer token.
    pub bearer_key: Option<String>,
    /// The key of a remote server's headers.
    pub headers_key: String,
    /// Syntax of environment variable references.
    pub references: References,
    /// Syntax of references in a project, if it differs from `references`.
    pub project_references: Option<References>,
    /// Environment variables that a local server inherits.
    pub inherits: Inherits,
    /// Location of a server's tool allowlist.
    pub only_tools: Option<Filter>,
    /// Location of a server's tool denylist.
    pub except_tools: Option<Filter>,
    /// Keys of a server's optional settings.
    pub options: ServerOptionKeys,
}

/// The syntax of environment variable references in a server definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum References {
    /// `${V}` and `${V:-default}`.
    Braced,
    /// `${V}`, `${V:-default}` and `$V`.
    Shell,
    /// `${V}` and `$V`.
    ShellWithoutDefaults,
    /// `${V}` and `$V`, in the values of variables and headers only. A value that starts with `!`
    /// is a shell command, and `$$` and `$!` are escapes.
    ValuesOnly,
    /// No reference syntax: all text is literal.
    Literal,
    /// `${env:V}`.
    DollarEnv,
    /// `{env:V}`; `{file:path}` is expanded too.
    BraceEnv,
    /// No reference syntax: `env_vars`, `env_http_headers` and `bearer_token_env_var` name
    /// variables.
    ByName,
    /// The syntax is unknown.
    Unknown,
}

/// The part of a harness's environment that its local servers inherit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inherits {
    /// All variables.
    All,
    /// All variables except those whose names indicate secrets.
    NoSecrets,
    /// A minimal set, such as `HOME` and `PATH`.
    Basics,
}

/// The location of a server's tool filter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// Under this key of the server.
    Key(String),
    /// Items of `permissions.deny` in the settings.
    DenyRules,
    /// `deny` keys of `permission` in the settings.
    Permissions,
}

impl Default for AgentDialect {
    fn default() -> Self {
        let (format, markup) = (AgentFormat::Claude, Markup::Plain);
        Self {
            format,
            suffix: ".md".into(),
            markup,
            lower_case: false,
            kebab_case: false,
            ignores_empty_tool_list: false,
            requires_tool_list: false,
            server_inheritance_key: None,
            min_prompt_length: 0,
        }
    }
}

impl Default for CommandDialect {
    fn default() -> Self {
        Self { format: CommandFormat::Claude, markup: Markup::Claude }
    }
}

impl Default for ServerDialect {
    fn default() -> Self {
        Self {
            key: "mcpServers".into(),
            name_key: None,
            type_key: "type".into(),
            stdio_type: None,
            http_type: Some("http".into()),
            sse_type: Some("sse".into()),
            command_list: false,
            env_key: "env".into(),
            url_key: "url".into(),
            sse_url_key: None,
            bearer_key: None,
            headers_key: "headers".into(),
            references: References::Braced,
            project_references: None,
            inherits: Inherits::All,
            only_tools: None,
            except_tools: None,
            options: ServerOptionKeys::default(),
        }
    }
}

impl ServerDialect {
    /// Returns the syntax of references in `scope`.
    pub(crate) fn get_references(&self, scope: Scope) -> References {
        self.project_references.filter(|_| scope == Scope::Project).unwrap_or(self.references)
    }

    /// Returns the key that names the variable with a bearer token, if the harness has one.
    pub(crate) fn get_bearer_key(&self) -> Option<&str> {
        let is_by_name = self.references == References::ByName;
        self.bearer_key.as_deref().or(is_by_name.then_some("bearer_token_env_var"))
    }
}

impl RuleFormat {
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Paths | Self::Trigger | Self::Bare => ".md",
            Self::ApplyTo => ".instructions.md",
            Self::Globs => ".mdc",
        }
    }
}

impl CommandFormat {
    /// Returns the suffix after the command's name in its file or directory name.
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Claude | Self::Described | Self::Bare => ".md",
            Self::Toml => ".toml",
            Self::Skill | Self::SkillWithPolicy | Self::SkillWithTrigger => "",
        }
    }

    pub(crate) fn is_skill(self) -> bool {
        matches!(self, Self::Skill | Self::SkillWithPolicy | Self::SkillWithTrigger)
    }
}
