//! Derives the permissions that a component requires from its content.

use diagnostics::Code;

use crate::{
    Body, Component, Permission, Permissions, Piece, Prompt, Server, Setting, Span, Template, Tool,
    Transport, Variable,
};

/// The name of the root variable without `${}`, since shell text has several syntaxes for it.
const ROOT_NAME: &str = "CLAUDE_PLUGIN_ROOT";

/// Settings that cannot make a harness run a command. Any other setting may, as `statusLine` and
/// `env` do.
const SAFE_KEYS: &[&str] = &[
    "agent",
    "alwaysThinkingEnabled",
    "attribution",
    "cleanupPeriodDays",
    "companyAnnouncements",
    "disabledMcpjsonServers",
    "effortLevel",
    "includeCoAuthoredBy",
    "language",
    "model",
    "outputStyle",
    "respectGitignore",
    "spinnerTipsEnabled",
    "theme",
];

impl Component {
    /// Returns the permissions required to install the component.
    pub fn compute_required_permissions(&self) -> Permissions {
        let uses_shell = match &self.body {
            Body::Mcp(server) => return server.compute_required_permissions(),
            Body::Skill(skill) => !skill.shell.is_empty() || allows_shell(&skill.allowed_tools),
            Body::Command(command) => {
                command.prompt.executes_commands() || allows_shell(&command.allowed_tools)
            }
            Body::Agent(agent) => agent.prompt.executes_commands(),
            Body::Instruction(instruction) => instruction.text.executes_commands(),
            Body::Hook(_) => true,
            Body::Setting(settings) => settings.iter().any(Setting::executes_commands),
            Body::Root(_) => false,
            Body::Plugin(plugin) => !plugin.programs.is_empty(),
        };
        uses_shell.then_some(Permission::ShellExecute).into_iter().collect()
    }

    /// Returns `true` if `remarks` reports invisible or bidirectional control characters.
    pub fn has_hidden_text(&self) -> bool {
        self.remarks.iter().any(|remark| remark.code == Some(Code::HiddenText))
    }

    /// Returns `true` if the component refers to its package directory.
    pub(crate) fn uses_root(&self) -> bool {
        let is_in_tools = |tools: &[Tool]| {
            tools
                .iter()
                .filter_map(|tool| tool.pattern.as_ref())
                .any(|text| text.contains(ROOT_NAME))
        };
        match &self.body {
            Body::Command(command) => {
                command.prompt.uses_root() || is_in_tools(&command.allowed_tools)
            }
            Body::Agent(agent) => agent.prompt.uses_root(),
            Body::Instruction(instruction) => instruction.text.uses_root(),
            Body::Mcp(server) => {
                server.iter_pieces().any(|piece| *piece == Piece::PackageRoot)
                    || server.options.headers_helper.iter().any(|text| text.contains(ROOT_NAME))
            }
            Body::Hook(hooks) => hooks.iter().any(|hook| !hook.list_root_variables().is_empty()),
            Body::Setting(settings) => settings.iter().any(|entry| entry.value.contains(ROOT_NAME)),
            Body::Skill(_) | Body::Root(_) | Body::Plugin(_) => self.root.is_some(),
        }
    }
}

impl Server {
    fn compute_required_permissions(&self) -> Permissions {
        let mut required_permissions = self.confinement.clone().unwrap_or_default();
        required_permissions.insert(match self.transport {
            Transport::Stdio { .. } => Permission::McpStart,
            Transport::Http { .. } => Permission::NetworkAccess,
        });
        if self.iter_variables().any(|variable| variable.secret) {
            required_permissions.insert(Permission::CredentialsRead);
        }
        if self.options.launch.hosts.as_ref().is_some_and(|hosts| !hosts.is_empty()) {
            required_permissions.insert(Permission::NetworkAccess);
        }
        if self.options.headers_helper.is_some() {
            required_permissions.insert(Permission::ShellExecute);
        }
        required_permissions
    }

    /// Iterates over the variables that the server's templates reference.
    pub fn iter_variables(&self) -> impl Iterator<Item = &Variable> {
        self.iter_pieces().filter_map(|piece| match piece {
            Piece::Variable(variable) => Some(variable),
            _ => None,
        })
    }

    /// Iterates over the pieces of all the server's templates.
    pub fn iter_pieces(&self) -> impl Iterator<Item = &Piece> {
        let (first, rest, pairs, last): (_, &[Template], _, _) = match &self.transport {
            Transport::Stdio { command, args, env, cwd } => (command, args, env, cwd.as_ref()),
            Transport::Http { url, headers, .. } => (url, &[], headers, None),
        };
        let values = pairs.iter().map(|(_, value)| value);
        [first].into_iter().chain(rest).chain(values).chain(last).flat_map(|part| &part.0)
    }
}

impl Prompt {
    fn executes_commands(&self) -> bool {
        self.0.iter().any(|span| matches!(span, Span::Shell(_)))
    }

    fn uses_root(&self) -> bool {
        self.0.iter().any(|span| match span {
            Span::Shell(text) | Span::File(text) => text.contains(ROOT_NAME),
            other => *other == Span::PackageRoot,
        })
    }
}

impl Setting {
    /// Returns `true` if the setting can only narrow what a harness may do.
    pub fn is_restriction(&self) -> bool {
        matches!(
            Vec::from_iter(self.key.iter().map(String::as_str))[..],
            ["permissions", "deny" | "ask" | "disableBypassPermissionsMode"]
        )
    }

    /// Returns `true` if the setting may make a harness run a command, or skip the confirmation of
    /// a command.
    pub fn executes_commands(&self) -> bool {
        let parse_text = || serde_json::from_str::<String>(&self.value).unwrap_or_default();
        match Vec::from_iter(self.key.iter().map(String::as_str))[..] {
            ["permissions", "allow"] => allows_shell(&Tool::parse_list(&parse_text())),
            ["permissions", "defaultMode"] => !matches!(parse_text().as_str(), "default" | "plan"),
            _ if self.is_restriction() => false,
            [top_level_key, ..] => !SAFE_KEYS.contains(&top_level_key),
            [] => true,
        }
    }
}

fn allows_shell(tools: &[Tool]) -> bool {
    tools.iter().any(Tool::is_shell)
}
