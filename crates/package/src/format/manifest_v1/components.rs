//! Converts the sections of a plugin manifest to components, treating all text as literal.

use diagnostics::{Diagnostic, Severity};

use super::model::{self, Item, Manifest, SkillOrAgent};
use crate::{
    Agent, Body, Command, Component, Element, Input, Instruction, Name, Panel, Permission, Piece,
    Prompt, ROOT_VARIABLE, Server, Span, Template, Tool, Transport,
    format::validation::get_children,
    parse::{prompt, skill},
};

pub(super) fn build_components(manifest: &Manifest<'_>) -> Result<Vec<Component>, Diagnostic> {
    let mut components = Vec::new();
    if let Some(text) = manifest.root.get_str("instructions") {
        let instruction = Instruction { text: Prompt::literal(text), applies_to: Vec::new() };
        let name = model::normalize_id(manifest.root.require("id")?)?;
        components.push(Component::new(name, Body::Instruction(Box::new(instruction))));
    }
    for item in &manifest.skills {
        components.push(build_skill(item)?);
    }
    components.extend(manifest.agents.iter().map(|item| build_agent(manifest, item)));
    components.extend(manifest.commands.iter().map(build_command));
    components.extend(manifest.servers.iter().map(|item| build_server(manifest, item)));
    Ok(components)
}

fn build_skill(item: &Item<'_, SkillOrAgent<'_>>) -> Result<Component, Diagnostic> {
    let candidates = [item.description, Some(item.fields.name)].into_iter().flatten();
    let description = candidates.map(str::trim).find(|text| !text.is_empty()).unwrap_or(item.id);
    let body = format!("# {}\n\n{}\n", item.fields.name, item.fields.instructions.trim_end());
    let escaped_body = escape_body(&body);
    let new_diagnostic = |severity, message: String| item.node.create_diagnostic(severity, message);

    let mut skill = skill::generate(&item.name, description, &escaped_body)
        .map_err(|error| item.node.error(error.message))?;
    skill.remarks = skill
        .remarks
        .into_iter()
        .map(|remark| Diagnostic {
            code: remark.code,
            ..new_diagnostic(Severity::Warning, remark.message)
        })
        .collect();
    if escaped_body != body {
        let message =
            format!("escaped text in `{}` that a harness would have run or expanded", item.id);
        skill.remarks.push(new_diagnostic(Severity::Repaired, message));
    }
    // `allowed-tools` is not a substitute: it pre-approves tools and restricts nothing.
    let message =
        format!("no harness can restrict the skill `{}` to its `tools` and `permissions`", item.id);
    skill.remarks.push(new_diagnostic(Severity::Unsupported, message));
    Ok(skill)
}

/// Escapes `text` so that, as a skill body, it runs no command, attaches no file and takes no
/// argument. Every harness receives the same skill bytes, so projection cannot do this.
fn escape_body(text: &str) -> String {
    let text = text.replace("!`", "! `").replace("```!", "``` !");
    let mut escaped_text = String::with_capacity(text.len());
    for (offset, c) in text.char_indices() {
        let after = &text[offset + c.len_utf8()..];
        if c == '$'
            && (after.starts_with("ARGUMENTS") || after.starts_with(|c: char| c.is_ascii_digit()))
        {
            escaped_text.push('\\');
        }
        escaped_text.push(c);
    }
    let format_span = |span| match span {
        Span::Literal(text) => text,
        Span::File(path) => format!("\\@{path}"),
        // The only other span of an instruction is the package root.
        _ => ROOT_VARIABLE.to_owned(),
    };
    prompt::parse(&escaped_text, prompt::Dialect::Instruction)
        .0
        .into_iter()
        .map(format_span)
        .collect()
}

fn build_agent(manifest: &Manifest<'_>, item: &Item<'_, SkillOrAgent<'_>>) -> Component {
    let tools = list_granted_tools(manifest, item);
    let mut remarks = Vec::new();
    for node in get_children(item.node, "tools") {
        let name = node.value.as_str().unwrap_or_default();
        if manifest.find_alias(name).is_none()
            && !tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(name))
        {
            let message = format!(
                "the tool name `{name}` grants nothing: an agent's tools follow from its `permissions`"
            );
            remarks.push(node.create_diagnostic(Severity::Unsupported, message));
        }
    }
    let agent = Agent {
        description: item.description.unwrap_or(item.fields.name).to_owned(),
        prompt: Prompt::literal(item.fields.instructions),
        tools: Some(tools),
        ..Agent::default()
    };
    Component { remarks, ..Component::new(item.name.clone(), Body::Agent(Box::new(agent))) }
}

/// Returns the tools that the permissions of `agent` grant.
fn list_granted_tools(manifest: &Manifest<'_>, agent: &Item<'_, SkillOrAgent<'_>>) -> Vec<Tool> {
    let permissions = &agent.fields.permissions;

    let new_git_tool =
        |subcommand| Tool { name: "Bash".to_owned(), pattern: Some(format!("git {subcommand}:*")) };
    let mut tools = Vec::new();
    for permission in permissions {
        match permission {
            Permission::WorkspaceRead => {
                tools.extend(["Read", "Grep", "Glob"].map(Tool::from_name))
            }
            Permission::WorkspaceWrite => tools.extend(["Edit", "Write"].map(Tool::from_name)),
            Permission::ShellExecute => tools.push(Tool::from_name("Bash")),
            Permission::NetworkAccess => {
                tools.extend(["WebFetch", "WebSearch"].map(Tool::from_name))
            }
            Permission::GitRead | Permission::GitWrite
                if permissions.contains(&Permission::ShellExecute) => {}
            Permission::GitRead => {
                tools.extend(["status", "diff", "log", "show", "blame"].map(new_git_tool))
            }
            Permission::GitWrite => {
                tools.extend(["add", "commit", "branch", "switch", "tag"].map(new_git_tool))
            }
            Permission::McpStart => {
                let names = manifest.servers.iter().map(|server| format!("mcp__{}", server.name));
                tools.extend(names.map(|name| Tool::from_name(&name)));
            }
            Permission::CredentialsRead | Permission::ArtifactRead | Permission::ArtifactWrite => {}
        }
    }
    tools
}

fn build_command(item: &Item<'_, model::Command<'_>>) -> Component {
    let command = Command {
        description: Some(item.description.unwrap_or(item.fields.title).to_owned()),
        prompt: Prompt::literal(item.fields.prompt),
        ..Command::default()
    };
    Component::new(item.name.clone(), Body::Command(Box::new(command)))
}

fn build_server(manifest: &Manifest<'_>, item: &Item<'_, model::Server<'_>>) -> Component {
    let to_reference = |input: Input| {
        let value = Template(vec![Piece::Variable(input.to_variable())]);
        (input.name, value)
    };
    let transport = Transport::Stdio {
        command: Template::literal(item.fields.command),
        args: item.fields.args.iter().copied().map(Template::literal).collect(),
        env: item.fields.environment.iter().map(build_input).map(to_reference).collect(),
        cwd: None,
    };
    let server =
        Server { confinement: Some(manifest.permissions.clone()), ..Server::new(transport) };
    Component::new(item.name.clone(), Body::Mcp(Box::new(server)))
}

pub(super) fn build_input(variable: &model::EnvVar<'_>) -> Input {
    Input {
        name: variable.name.to_owned(),
        label: variable.label.to_owned(),
        description: variable.description.map(str::to_owned),
        required: variable.required,
        secret: variable.secret,
    }
}

pub(super) fn build_panel(item: &Item<'_, model::Panel<'_>>) -> Panel {
    let to_name = |id: &str| Name::slugify(id).map_or_else(String::new, |name| name.to_string());
    let convert_element = |element: &model::Element<'_>| match *element {
        model::Element::Text { text } => Element::Text(text.into()),
        model::Element::KeyValue { label, value } => Element::KeyValue(label.into(), value.into()),
        model::Element::Badge { label, tone } => Element::Badge(label.into(), tone),
        model::Element::Command { label, command_id } => {
            Element::Command(label.into(), to_name(command_id))
        }
        model::Element::Agent { label, agent_id } => {
            Element::Agent(label.into(), to_name(agent_id))
        }
    };
    Panel {
        title: item.fields.title.to_owned(),
        description: item.description.map(str::to_owned),
        elements: item.fields.elements.iter().map(convert_element).collect(),
    }
}
