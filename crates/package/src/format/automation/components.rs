//! Converts an automation entry to components: a skill, a server per integration and a command.

use diagnostics::{Diagnostic, Severity};

use super::{
    MANIFEST_FILE,
    form::{Form, format_value},
    integration,
    model::{Entry, Field, Mode, Setup},
    repository::Repository,
};
use crate::{
    Body, Command, Component, Input, Kind, Name, Prompt, SKILL_FILE, Span,
    collect::PackageScope,
    format::validation::get_children,
    parse::skill,
    syntax::{Node, YamlMode},
    tree::SourceDir,
};

pub(super) fn add(scope: &mut PackageScope<'_>, entry: &Entry<'_>, repository: &Repository) {
    let dir = repository.find_skill(entry);
    if let Some(dir) = &dir {
        scope.add_result(MANIFEST_FILE, (Kind::Skill, dir.name()), skill::read(dir));
    }
    for requirement in &entry.integrations {
        if let Some(server) = build_server(scope, *requirement, repository).transpose() {
            scope.add_result(MANIFEST_FILE, (Kind::Mcp, requirement.key), server);
        }
    }
    let Some(setup) = entry.setups.first() else { return };
    let name = dir.as_ref().and_then(find_slash_command).or_else(|| Name::slugify(entry.id));
    if let Some((name, command)) = name.zip(build_command(entry, setup)) {
        scope.add(MANIFEST_FILE, Component::new(name, Body::Command(Box::new(command))));
    }
    scope.package.inputs.extend(setup.fields.iter().map(build_input));
    let triggers = setup.node.get("form").map(|form| get_children(form, "triggers"));
    let keys = ["filter", "bundle", "actions"].into_iter();
    let unsupported_nodes =
        triggers.into_iter().flatten().chain(keys.filter_map(|key| setup.node.get(key)));
    for node in unsupported_nodes {
        let hint =
            "`providerctl automation render` puts it in the request for the automation service";
        scope.report(node.to_unsupported_remark().hint(hint));
    }
}

fn build_server(
    scope: &mut PackageScope<'_>,
    requirement: Node<'_>,
    repository: &Repository,
) -> Result<Option<Component>, Diagnostic> {
    let id = requirement.key;
    let Some(document) = repository.read_integration(id).transpose()? else { return Ok(None) };
    let name = Name::slugify(id)
        .ok_or_else(|| requirement.error(format!("`{id}` cannot be converted to a name")))?;
    let server = integration::read_server(id, document.root(), &mut scope.package.inputs)?;
    if server.is_none() {
        scope.report(requirement.create_diagnostic(
            Severity::Unsupported,
            format!("the integration `{id}` offers no MCP server"),
        ));
    }
    Ok(server.map(|server| Component::new(name, Body::Mcp(Box::new(server)))))
}

/// Returns the first slash command in the skill's `triggers`.
fn find_slash_command(dir: &SourceDir) -> Option<Name> {
    let markdown = dir.read_markdown(SKILL_FILE, YamlMode::Lenient).ok()?;
    let triggers = markdown.front_matter.root().get("triggers")?.to_strs().ok()?;
    triggers.into_iter().find_map(|trigger| Name::slugify(trigger.strip_prefix('/')?))
}

/// Builds a command from the prompt or message. Fields without a default become its arguments.
fn build_command(entry: &Entry<'_>, setup: &Setup<'_>) -> Option<Command> {
    let template = match setup.mode {
        Mode::Prompt { prompt, .. } if setup.action.is_none() => prompt,
        _ => setup.node.get("message")?,
    };
    let format_placeholder = |field: &Field<'_>| format!("[{}]", field.spec.label);
    let form = Form::from_fn(entry, setup, |field| {
        field.spec.default.as_ref().map_or_else(|| format_placeholder(field), format_value).into()
    });
    let text = form.render_text(template.value);
    let placeholders: Vec<_> = setup
        .fields
        .iter()
        .filter(|field| field.spec.default.is_none())
        .map(format_placeholder)
        .collect();
    let placeholders = (!placeholders.is_empty()).then(|| placeholders.join(" "));
    let prompt = match &placeholders {
        None => Prompt::literal(text),
        Some(placeholders) => {
            let text = format!(
                "{text}\n\nTake {placeholders} from what follows, and ask for what is missing: "
            );
            Prompt(vec![Span::Literal(text), Span::Arguments])
        }
    };
    let description = entry.root.get_str("description").map(str::to_owned);
    Some(Command { description, argument_hint: placeholders, prompt, ..Command::default() })
}

fn build_input(field: &Field<'_>) -> Input {
    Input {
        name: field.name.to_owned(),
        label: field.spec.label.to_owned(),
        description: Some(field.spec.help.to_owned()),
        required: field.spec.required,
        secret: false,
    }
}
