//! Reads the skills catalog 1.x: an index of npm packages that are each a skill and an MCP server.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use diagnostics::{Diagnostic, Severity};
use serde::Deserialize;

use crate::{
    Body, Component, Kind, Listing, LoadError, Name, Piece, SKILL_FILE, Server, Source, Template,
    Transport, Variable,
    collect::{PackageScope, Purpose},
    fetch::{FetchError, FetchedSource, Fetcher},
    parse::skill,
    syntax::{Document, Node},
    tree::SourceDir,
};

const MANIFEST_FILE: &str = "skills-catalog.json";
const SERVER_SCRIPT: &str = "src/mcp/server.ts";
const EXAMPLE_CONFIG: &str = "mcp-config.example.json";

/// The fields of one entry. Fields and clients that later versions add are ignored.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
    id: Name,
    display_name: String,
    description: String,
    #[serde(rename = "description_zh")]
    description_zh: Option<String>,
    capabilities: Vec<String>,
    npm: Npm,
    repository: Repository,
    artifacts: Artifacts,
    setup_commands: BTreeMap<String, String>,
    client_support: BTreeMap<String, String>,
    #[serde(default)]
    depends_on: Vec<String>,
    source_path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Npm {
    name: String,
    version: String,
}

#[derive(Deserialize)]
struct Repository {
    https: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifacts {
    skill_md: bool,
    mcp_server: bool,
    openclaw: bool,
}

struct Entry<'a> {
    node: Node<'a>,
    fields: Fields,
    /// The entry's local directory, if the catalog itself is local.
    local_dir: Option<PathBuf>,
}

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    let is_catalog = |document: Document| {
        ["schemaVersion", "skills"].iter().all(|key| document.root().get(key).is_some())
    };
    match scope.file.as_deref() {
        None | Some(MANIFEST_FILE) => scope.files.is_file(MANIFEST_FILE),
        Some(file) => file.ends_with(".json") && scope.files.read_json(file).is_ok_and(is_catalog),
    }
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let catalog = scope.files.read_json(scope.file.as_deref().unwrap_or(MANIFEST_FILE))?;
    let version = catalog.root().require("schemaVersion")?;
    let text = version.as_str()?;
    if !text.starts_with("1.") {
        let message =
            format!("only version 1 of the skills catalog is supported, not `{text:.80}`");
        return Err(version.error(message).into());
    }
    let entries = parse_entries(scope, catalog.root())?;
    let selected_indexes = scope.select_entries(entries.iter().map(Entry::to_listing).collect())?;
    let mut sorted_entries = sort_topologically(&entries, &selected_indexes)?;
    if scope.context.purpose != Purpose::Install {
        scope.ok_or_report(sort_topologically(&entries, &Vec::from_iter(0..entries.len())));
        sorted_entries.retain(|entry| entry.local_dir.is_some());
    }
    let fetcher = &scope.context.fetcher;
    let fetched_sources = crate::map_concurrently(sorted_entries.len(), &sorted_entries, |entry| {
        entry.fetch(fetcher)
    });
    for (entry, fetch_result) in sorted_entries.iter().zip(fetched_sources) {
        let (dir, fallback_warning) = fetch_result?;
        scope.package.diagnostics.extend(fallback_warning);
        let files = match entry.local_dir {
            Some(_) => scope.collector.cache.open_local_source(&dir.root, &[])?,
            None => scope.collector.cache.open_fetched_source(&dir)?,
        };
        scope.collector.require_entry(entry.fields.id.clone());
        scope.read_nested_package(files, entry.fields.id.clone(), |scope| entry.add(scope));
    }
    scope.package.version = sorted_entries
        .last()
        .filter(|_| selected_indexes.len() == 1)
        .map(|entry| entry.fields.npm.version.clone());
    Ok(())
}

fn parse_entries<'a>(
    scope: &mut PackageScope<'_>,
    root: Node<'a>,
) -> Result<Vec<Entry<'a>>, Diagnostic> {
    let is_local = matches!(scope.context.fetcher.root_source, Source::Path(_));
    let (mut entries, mut line_numbers_by_id) = (Vec::new(), HashMap::new());
    for node in root.require("skills")?.items()? {
        let Some(fields) = scope.ok_or_report(node.parse::<Fields>()) else { continue };
        if let Some(line) = line_numbers_by_id.insert(fields.id.clone(), node.position().line) {
            return Err(node.error(format!("the id `{}` is also used on line {line}", fields.id)));
        }
        let local_dir =
            fields.source_path.as_ref().map(|path| scope.files.get_absolute_path("").join(path));
        let local_dir = local_dir.filter(|path| is_local && path.join(SKILL_FILE).is_file());
        entries.push(Entry { node, fields, local_dir });
    }
    Ok(entries)
}

/// Returns the `selected` entries and their transitive dependencies, dependencies first.
fn sort_topologically<'a, 'b>(
    entries: &'a [Entry<'b>],
    selected: &[usize],
) -> Result<Vec<&'a Entry<'b>>, Diagnostic> {
    let indexes_by_id: HashMap<_, _> =
        entries.iter().zip(0..).map(|(entry, index)| (entry.fields.id.as_str(), index)).collect();
    let (mut visited, mut finished) = (vec![false; entries.len()], vec![false; entries.len()]);
    let mut order = Vec::new();
    for &start in selected {
        // The depth-first stack: each entry's index and the number of its visited dependencies.
        let mut stack = vec![(start, 0)];
        while let Some((index, visited_count)) = stack.pop() {
            let entry = &entries[index];
            visited[index] = true;
            let Some(id) = entry.fields.depends_on.get(visited_count) else {
                order.extend((!std::mem::replace(&mut finished[index], true)).then_some(entry));
                continue;
            };
            let node = entry.node.require("dependsOn")?;
            let create_unknown_error = || {
                node.error(format!(
                    "`{}` depends on `{id}`, which is not in the catalog",
                    entry.fields.id
                ))
            };
            let next_index: usize =
                *indexes_by_id.get(id.as_str()).ok_or_else(create_unknown_error)?;
            stack.push((index, visited_count + 1));
            if visited[next_index] && !finished[next_index] {
                let cycle = stack
                    .iter()
                    .map(|&(index, _)| index)
                    .skip_while(|&index| index != next_index)
                    .chain([next_index]);
                let names: Vec<_> = cycle.map(|index| entries[index].fields.id.as_str()).collect();
                return Err(node.error(format!("`dependsOn` has a cycle: {}", names.join(" -> "))));
            }
            stack.extend((!finished[next_index]).then_some((next_index, 0)));
        }
    }
    Ok(order)
}

impl Entry<'_> {
    fn to_npm_source(&self) -> Source {
        Source::Npm(format!("{}@{}", self.fields.npm.name, self.fields.npm.version))
    }

    fn to_listing(&self) -> Listing {
        let Fields { id, display_name, description, description_zh, capabilities, npm, .. } =
            &self.fields;
        Listing {
            name: id.to_string(),
            title: Some(display_name.clone()),
            version: Some(npm.version.clone()),
            description: Some(description.clone()),
            keywords: description_zh.iter().chain(capabilities).cloned().collect(),
            remote: self.local_dir.is_none().then(|| self.to_npm_source().to_string()),
        }
    }

    /// Fetches the entry from npm, or else from its repository with a warning. Returns its directory.
    fn fetch(
        &self,
        fetcher: &Fetcher<'_>,
    ) -> Result<(FetchedSource, Option<Diagnostic>), FetchError> {
        if let Some(dir) = &self.local_dir {
            return Ok((dir.clone().into(), None));
        }
        let npm = self.to_npm_source();
        let repository = self.fields.repository.https.as_ref().map(|url| Source::git(url, None));
        // A source that the lockfile pins is never replaced by the fallback.
        let Some(repository) = repository.filter(|_| fetcher.find_pin(&npm).is_none()) else {
            return Ok((fetcher.fetch(&npm)?, None));
        };
        if fetcher.find_pin(&repository).is_none() {
            match fetcher.fetch(&npm) {
                Err(FetchError::Unavailable(_)) => {}
                result => return Ok((result?, None)),
            }
        }
        let message = format!(
            "`{npm}` was not available, so `{repository}` is used, which may have a different version"
        );
        Ok((
            fetcher.fetch(&repository)?,
            Some(self.node.create_diagnostic(Severity::Warning, message)),
        ))
    }

    fn add(&self, scope: &mut PackageScope<'_>) {
        let Fields { id, artifacts, client_support, setup_commands, .. } = &self.fields;
        let unsupported_clients =
            client_support.iter().filter(|(_, level)| *level == "unsupported");
        let unsupported_clients: Vec<_> =
            unsupported_clients.filter_map(|(client, _)| Name::slugify(client)).collect();
        let restrict_component =
            |component| Component { unsupported: unsupported_clients.clone(), ..component };
        if artifacts.skill_md {
            scope.add_result(
                SKILL_FILE,
                (Kind::Skill, id.as_str()),
                skill::read(&scope.files).map(restrict_component),
            );
        }
        if artifacts.mcp_server {
            scope.add_result(
                SERVER_SCRIPT,
                (Kind::Mcp, id.as_str()),
                self.build_server(&scope.files).map(restrict_component),
            );
        }
        if let Some(flag) = self
            .node
            .get("artifacts")
            .and_then(|node| node.get("openclaw"))
            .filter(|_| artifacts.openclaw)
        {
            scope.report(flag.to_unsupported_remark());
        }
        let commands = setup_commands
            .iter()
            .map(|(label, command)| (format!("{id} {label}"), command.clone()));
        scope.package.setup.extend(commands);
    }

    fn build_server(&self, files: &SourceDir) -> Result<Component, Diagnostic> {
        let has_script = |document: Document| document.value["scripts"]["mcp"].is_string();
        let (entry_point, cwd) = if files.is_file(SERVER_SCRIPT) {
            (Template(vec![Piece::PackageRoot, Piece::Literal(format!("/{SERVER_SCRIPT}"))]), None)
        } else if files.read_json("package.json").is_ok_and(has_script) {
            (Template::literal("mcp"), Some(Template(vec![Piece::PackageRoot])))
        } else {
            let message = format!(
                "`mcpServer` is true, but the package has no `{SERVER_SCRIPT}` and no `mcp` script"
            );
            return Err(self.node.require("artifacts")?.error(message));
        };
        let (command, args) =
            (Template::literal("bun"), vec![Template::literal("run"), entry_point]);
        let transport = Transport::Stdio { command, args, env: read_variables(files), cwd };
        let server = Server::new(transport);
        Ok(Component::new(self.fields.id.clone(), Body::Mcp(Box::new(server))))
    }
}

/// Reads the variables of the example config as optional variables. The config's values are
/// placeholders.
fn read_variables(files: &SourceDir) -> Vec<(String, Template)> {
    let Ok(example) = files.read_json(EXAMPLE_CONFIG) else { return Vec::new() };
    let servers = example.value["mcpServers"].as_object().into_iter().flat_map(|map| map.values());
    let names = servers.filter_map(|server| server["env"].as_object()).flat_map(|env| env.keys());
    let to_optional = |name: &String| {
        let variable = Variable { default: Some(String::new()), ..Variable::secret(name) };
        (name.clone(), Template(vec![Piece::Variable(variable)]))
    };
    let variables: BTreeMap<_, _> =
        names.filter(|name| Variable::is_name(name)).map(to_optional).collect();
    variables.into_iter().collect()
}
