//! Reads packages of the Agent Package Manager: an `apm.yml`, and components in `.apm/`.

use diagnostics::{Diagnostic, Severity};

use super::{dependency, has_root_manifest, plain, plugin, read_metadata};
use crate::{
    Body, Component, Kind, LoadError, Transport,
    collect::{PackageScope, skills},
    parse::server::{self, Expansion},
    syntax::{Document, Node},
    tree::join,
};

const MANIFEST_FILE: &str = "apm.yml";

/// The manifest keys that are read, are metadata, or configure only APM itself.
const KNOWN_KEYS: &[&str] = &[
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "license",
    "homepage",
    "repository",
    "keywords",
    "dependencies",
    "devDependencies",
    "default_host",
    "includes",
    "type",
];

/// The valid keys that no harness supports.
const UNSUPPORTED_KEYS: &[&str] =
    &["scripts", "target", "targets", "compilation", "policy", "registries", "marketplace", "tags"];

/// The keys of an `mcp` dependency that are not part of a server's common schema.
const DEPENDENCY_KEYS: [&str; 3] = ["name", "registry", "transport"];

const MARKDOWN_DIRS: [(&str, Kind); 7] = [
    (".apm/agents", Kind::Agent),
    (".apm/chatmodes", Kind::Agent),
    (".apm/prompts", Kind::Command),
    (".apm/instructions", Kind::Instruction),
    ("agents", Kind::Agent),
    ("commands", Kind::Command),
    ("instructions", Kind::Instruction),
];

const HOOKS_DIR: &str = ".apm/hooks";

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    has_root_manifest(scope, MANIFEST_FILE)
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let manifest = Document::parse_yaml(
        scope.files.get_absolute_path(MANIFEST_FILE),
        &scope.files.read_text(MANIFEST_FILE)?,
    )?;
    let root = manifest.root();
    root.entries()?;
    read_metadata(scope, &manifest);
    scope.package.diagnostics.extend(root.check_manifest_keys(KNOWN_KEYS, UNSUPPORTED_KEYS));
    if scope.files.is_dir(".apm") {
        skills::add_root_and_nested_skills(scope, &[".apm/skills", "skills"]);
        MARKDOWN_DIRS.iter().for_each(|&(dir, kind)| plain::add_dir(scope, kind, dir));
        plain::add_suffixed_files(scope)?;
        add_hooks(scope)?;
    } else {
        plain::add_components(scope)?;
    }
    for list in root.get("dependencies").map(Node::entries).transpose()?.unwrap_or_default() {
        for dependency in list.to_list().into_iter().filter(|node| !node.value.is_null()) {
            match list.key {
                "mcp" => add_server(scope, dependency),
                "apm" => dependency::apm::add(scope, root, dependency),
                _ => scope.report(dependency.to_unsupported_remark()),
            }
        }
    }
    Ok(())
}

fn add_hooks(scope: &mut PackageScope<'_>) -> Result<(), Diagnostic> {
    let mut documents = Vec::new();
    for entry in scope.files.list(HOOKS_DIR)?.iter().filter(|entry| entry.name.ends_with(".json")) {
        documents.extend(scope.ok_or_report(scope.files.read_json(&join(HOOKS_DIR, &entry.name))));
    }
    plugin::add_hooks_and_settings(scope, &Vec::from_iter(documents.iter().map(Document::root)));
    Ok(())
}

fn add_server(scope: &mut PackageScope<'_>, dependency: Node<'_>) {
    let name = dependency.as_str().ok().or(dependency.get_str("name")).unwrap_or_default();
    if dependency.get("command").or(dependency.get("url")).is_none() {
        let message =
            format!("it depends on the registry's MCP server `{name}`, which is not installed");
        let warning = dependency.create_diagnostic(Severity::Warning, message);
        return scope.report(warning.hint("define that server under `[mcp]` in the manifest"));
    }
    scope.add_server(MANIFEST_FILE, dependency.with_key(name), read_server(dependency));
}

fn read_server(dependency: Node<'_>) -> Result<Component, Diagnostic> {
    let name = dependency.require("name")?.as_str()?;
    let mut component = server::read(dependency.with_key(name), Expansion::Claude)?;
    let handled_positions = DEPENDENCY_KEYS.map(|key| dependency.get(key).map(Node::position));
    component.remarks.retain(|remark| {
        remark.position.is_none() || !handled_positions.contains(&remark.position)
    });
    if let Body::Mcp(server) = &mut component.body
        && let Transport::Http { sse, .. } = &mut server.transport
    {
        *sse = dependency.get_str("transport") == Some("sse");
    }
    Ok(component)
}
