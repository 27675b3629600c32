//! Checks the manifest rules that the schema cannot express: unique ids, references, permissions.

use std::collections::{HashMap, HashSet};

use diagnostics::{Diagnostic, Severity, join_quoted};

use super::{
    model::{Item, Manifest, SkillOrAgent, get_items},
    schema::SECTIONS,
};
use crate::{Permission, Permissions, syntax::Node};

pub(super) fn check(manifest: &Manifest<'_>, problems: &mut Vec<Diagnostic>) {
    check_unique_ids(&manifest.aliases, problems);
    check_unique_ids(&manifest.skills, problems);
    check_unique_ids(&manifest.commands, problems);
    check_unique_ids(&manifest.agents, problems);
    check_unique_ids(&manifest.panels, problems);
    check_unique_ids(&manifest.servers, problems);
    check_unique_variables(manifest, problems);
    check_permissions(manifest, problems);
    check_contributions(manifest.root, problems);
    for element in manifest.panels.iter().flat_map(|panel| get_items(panel.node, "elements")) {
        problems.extend(check_reference(element, "commandId", &manifest.commands));
        problems.extend(check_reference(element, "agentId", &manifest.agents));
    }
    for alias in
        manifest.aliases.iter().filter(|alias| manifest.find_alias(alias.fields.target).is_some())
    {
        let message =
            format!("the tool `{}` targets another alias, `{}`", alias.id, alias.fields.target);
        problems.push(alias.node.error(message).hint("`target` names one of the host's tools"));
    }
    for item in manifest.skills.iter().chain(&manifest.agents) {
        check_alias_permissions(manifest, item, problems);
    }
}

fn check_unique_ids<T>(section: &[Item<'_, T>], problems: &mut Vec<Diagnostic>) {
    let mut seen_ids = HashMap::new();
    for item in section {
        if let Some(first_id) = seen_ids.insert(&item.name, item.id) {
            let message = format!(
                "the id `{}` is not unique in `{}`: `{first_id}` comes before it",
                item.id, item.node.key
            );
            problems.push(
                item.node
                    .error(message)
                    .hint("ids are compared in lower case, without repeated or trailing hyphens"),
            );
        }
    }
}

fn check_unique_variables(manifest: &Manifest<'_>, problems: &mut Vec<Diagnostic>) {
    for server in &manifest.servers {
        let mut seen_names = HashSet::new();
        for variable in get_items(server.node, "environment") {
            if let Some(name) = variable.get_str("name").filter(|name| !seen_names.insert(*name)) {
                problems.push(
                    variable
                        .error(format!("the variable `{name}` is not unique in `{}`", server.id)),
                );
            }
        }
    }
}

fn check_permissions(manifest: &Manifest<'_>, problems: &mut Vec<Diagnostic>) {
    let mut used_permissions = Permissions::new();
    for item in
        ["tools", "skills", "agents", "mcp"].iter().flat_map(|key| get_items(manifest.root, key))
    {
        for (node, permission) in list_permissions(item) {
            used_permissions.insert(permission);
            if !manifest.permissions.contains(&permission) {
                let id = item.get_str("id").unwrap_or_default();
                let message =
                    format!("`{id}` asks for `{permission}`, which the plugin does not declare");
                problems.push(node.error(message).hint("add it to the top-level `permissions`"));
            }
        }
    }
    // A server cannot list more than `mcp.start`, so it is confined to the permissions that the
    // plugin declares.
    let is_for_servers = |permission| {
        !manifest.servers.is_empty()
            && !matches!(permission, Permission::ArtifactRead | Permission::ArtifactWrite)
    };
    for (node, permission) in list_permissions(manifest.root) {
        if !used_permissions.contains(&permission) && !is_for_servers(permission) {
            problems.push(node.create_diagnostic(
                Severity::Warning,
                format!("the permission `{permission}` is unused"),
            ));
        }
    }
    for server in &manifest.servers {
        let has_secret = server.fields.environment.iter().any(|variable| variable.secret);
        if has_secret && !manifest.permissions.contains(&Permission::CredentialsRead) {
            let message =
                format!("`{}` receives a secret, so it will be refused at install", server.id);
            let warning = server.node.create_diagnostic(Severity::Warning, message);
            problems.push(warning.hint("add `credentials.read` to the top-level `permissions`"));
        }
    }
}

fn list_permissions(parent: Node<'_>) -> impl Iterator<Item = (Node<'_>, Permission)> {
    get_items(parent, "permissions").into_iter().filter_map(|node| Some((node, node.parse().ok()?)))
}

fn check_contributions(root: Node<'_>, problems: &mut Vec<Diagnostic>) {
    let Some(contributions) = root.get("contributions") else { return };
    let listed_contributions = contributions.to_list();
    for &key in SECTIONS {
        match (root.get(key), listed_contributions.iter().find(|item| item.value == key)) {
            (Some(section), None) => {
                let error = section.error(format!("`contributions` does not list `{key}`"));
                problems.push(error.hint("list it there, or remove the section"));
            }
            (None, Some(item)) => {
                let message =
                    format!("`contributions` lists `{key}`, but there is no such section");
                problems.push(item.create_diagnostic(Severity::Warning, message));
            }
            _ => {}
        }
    }
}

fn check_reference<T>(element: Node<'_>, key: &str, targets: &[Item<'_, T>]) -> Option<Diagnostic> {
    let reference = element.get(key)?;
    let id =
        reference.value.as_str().filter(|id| !targets.iter().any(|target| target.id == *id))?;
    let error =
        reference.error(format!("`{key}` refers to `{id}`, which this plugin does not define"));
    Some(match targets {
        [] => error,
        _ => error
            .hint(format!("it defines {}", join_quoted(targets.iter().map(|target| target.id)))),
    })
}

fn check_alias_permissions(
    manifest: &Manifest<'_>,
    item: &Item<'_, SkillOrAgent<'_>>,
    problems: &mut Vec<Diagnostic>,
) {
    for tool in get_items(item.node, "tools") {
        let name = tool.value.as_str().unwrap_or_default();
        let Some(alias) = manifest.find_alias(name) else { continue };
        for missing_permission in alias.permissions.difference(&item.fields.permissions) {
            let message = format!(
                "`{}` uses the tool `{name}` without its permission `{missing_permission}`",
                item.id
            );
            problems.push(
                tool.error(message).hint(format!("add it to the `permissions` of `{}`", item.id)),
            );
        }
    }
}
