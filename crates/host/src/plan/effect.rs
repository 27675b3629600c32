//! Lists the commands and connections of a component, which the user must review.

use std::collections::BTreeSet;

use package::{
    Body, Component, HostRule, Permissions, Piece, Prompt, Server, Setting, Span, Template, Tool,
    Transport,
};
use serde::{Deserialize, Serialize};

/// A command, connection or setting of a component that needs approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Starts a local server.
    Starts {
        /// The command line, prefixed with the literal environment variables.
        command: String,
        /// The sandbox permissions, or `None` if the server is not sandboxed.
        confined_to: Option<Permissions>,
        /// Names of the secrets that the server receives.
        secrets: Vec<String>,
    },
    /// Connects to a remote server.
    Connects {
        /// URL of the server.
        url: String,
        /// Names of the secrets that are sent to the server.
        secrets: Vec<String>,
    },
    /// Runs a shell command.
    Runs {
        /// The triggering event, or `None` if the command runs when the component is used.
        on: Option<String>,
        /// The shell command.
        command: String,
    },
    /// Allows this tool without a permission prompt.
    PreApproves(String),
    /// Changes a setting of a harness.
    Sets(String),
    /// Replaces the previously approved effect of the server.
    Replaces(Box<Effect>),
    /// Lets a local server connect to these hosts, and to no other host.
    Hosts(Vec<HostRule>),
    /// Runs a local server from the packages that the lockfile pins.
    Installs {
        /// The number of pinned packages.
        package_count: usize,
        /// The packages whose install scripts run.
        install_scripts: BTreeSet<String>,
    },
}

impl Effect {
    /// Returns all effects of `component`.
    pub fn from_component(component: &Component) -> Vec<Self> {
        match &component.body {
            Body::Mcp(server) => {
                [Self::from_server(server)].into_iter().chain(list_option_effects(server)).collect()
            }
            Body::Skill(skill) => skill
                .shell
                .iter()
                .map(|command| build_shell_effect(command))
                .chain(list_pre_approvals(&skill.allowed_tools))
                .collect(),
            Body::Command(command) => list_inline_commands(&command.prompt)
                .chain(list_pre_approvals(&command.allowed_tools))
                .collect(),
            Body::Agent(agent) => list_inline_commands(&agent.prompt).collect(),
            Body::Instruction(instruction) => list_inline_commands(&instruction.text).collect(),
            Body::Hook(hooks) => hooks
                .iter()
                .map(|hook| Self::Runs {
                    on: Some(hook.event.clone()),
                    command: hook.command.clone(),
                })
                .collect(),
            Body::Setting(settings) => {
                Self::from_settings(settings, |setting| !setting.is_restriction())
            }
            Body::Root(_) => Vec::new(),
            Body::Plugin(plugin) => (plugin.programs.iter().cloned())
                .map(|program| Self::Runs { on: program.event, command: program.command })
                .collect(),
        }
    }

    /// Returns one effect for each of `settings` that `is_included` accepts.
    pub(crate) fn from_settings(
        settings: &[Setting],
        is_included: fn(&Setting) -> bool,
    ) -> Vec<Self> {
        let to_effect = |setting: &Setting| {
            Self::Sets(format!("{} = {}", setting.key.join("."), setting.value))
        };
        settings.iter().filter(|setting| is_included(setting)).map(to_effect).collect()
    }

    pub(crate) fn from_server(server: &Server) -> Self {
        // A server that version 0.1.0 approved may contain a literal secret.
        let mut server = server.clone();
        package::secret::redact_server("server", &mut server);
        let mut secrets = Vec::new();
        for piece in server.iter_pieces() {
            match piece {
                Piece::Variable(variable)
                    if variable.secret && !secrets.contains(&variable.name) =>
                {
                    secrets.push(variable.name.clone())
                }
                _ => {}
            }
        }
        match &server.transport {
            Transport::Http { url, .. } => Self::Connects { url: url.to_string(), secrets },
            Transport::Stdio { command, args, env, .. } => {
                // A variable such as `NODE_OPTIONS` affects the executed code just as an argument
                // does.
                let variables =
                    env.iter().filter(|(_, value)| !matches!(value.0[..], [Piece::Variable(_)]));
                let variables =
                    variables.map(|(name, value)| format!("{name}={}", format_argument(value)));
                let arguments: Vec<_> = variables
                    .chain([command].into_iter().chain(args).map(format_argument))
                    .collect();
                Self::Starts {
                    command: arguments.join(" "),
                    confined_to: server.confinement.clone(),
                    secrets,
                }
            }
        }
    }
}

/// Lists the options of `server` that grant access, run a command, or are harness-specific.
fn list_option_effects(server: &Server) -> impl Iterator<Item = Effect> {
    let options = &server.options;
    let fields = options.native.iter().flat_map(|native| &native.fields);
    let settings = fields
        .filter(|(key, _)| key != "description")
        .map(|(key, json)| Effect::Sets(format!("{key} = {json}")));
    let hosts = options.launch.hosts.clone().map(Effect::Hosts);
    let packages = options.launch.pin.as_ref().map(|pin| Effect::Installs {
        package_count: pin.package_count,
        install_scripts: pin.install_scripts.clone(),
    });
    (packages.into_iter().chain(hosts))
        .chain(options.headers_helper.as_deref().map(build_shell_effect))
        .chain(settings)
}

fn build_shell_effect(command: &str) -> Effect {
    Effect::Runs { on: None, command: command.to_owned() }
}

fn list_inline_commands(prompt: &Prompt) -> impl Iterator<Item = Effect> {
    prompt.0.iter().filter_map(|span| {
        if let Span::Shell(command) = span { Some(build_shell_effect(command)) } else { None }
    })
}

fn list_pre_approvals(tools: &[Tool]) -> impl Iterator<Item = Effect> {
    tools.iter().filter(|tool| tool.is_shell()).map(|tool| Effect::PreApproves(tool.to_string()))
}

/// Formats one command-line argument, quoted if it is empty or contains a space or a quote.
fn format_argument(template: &Template) -> String {
    let text = template.to_string();
    if text.is_empty() || text.contains([' ', '"', '\'']) { format!("{text:?}") } else { text }
}
