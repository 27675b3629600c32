//! Migrates the packages, pins and installed files of other tools.

mod apm;
mod apm_hooks;
mod claude_plugins;
mod hashes;
mod kasetto;
mod kasetto_bases;
mod kasetto_copies;
mod pins;
mod setup;
mod skills_lock;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result, Severity};
use mcp::{DefinitionOptions, ServerDefinition};
use package::{Component, FetchSession, Kind, Name, Pin, Revision, Source};
use protocol::delta::Slot;
use serde_json::{Map, Value, json};
use workspace::{ComponentId, ManifestEdit, Observer, OutputKey, PackageSpec, Workspace};

pub use self::setup::RegistryServer;
use self::{
    pins::InstalledLoader,
    setup::{ForeignPackage, ForeignSetup, ServerTable},
};
use super::browse::{Additions, SourceBrowser};
use crate::plan::{PlannerOptions, Takeover};

/// A program that installs skills, plugins or servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ForeignTool {
    /// The npm package `skills`.
    Skills,
    /// The Agent Package Manager.
    Apm,
    /// Kasetto.
    Kasetto,
    /// The `plugin` and `mcp` commands of Claude Code.
    ClaudeCode,
}

/// The packages and servers that a migration adds to the manifest, and the files that it adopts.
#[derive(Default)]
pub struct Migration {
    /// The files of other tools that were read.
    pub files: Vec<(ForeignTool, PathBuf)>,
    /// The servers to add, which may contain secrets.
    pub servers: Vec<(Name, ServerDefinition)>,
    /// Diagnostics for the items that are not migrated, or that need a manual step.
    pub warnings: Vec<Diagnostic>,
    shared: LayerAdditions,
    /// The additions that are private to the user, and must not be committed.
    personal: LayerAdditions,
    /// The only harnesses that get each of `servers`.
    server_harnesses: BTreeMap<Name, Vec<Name>>,
    edits: Vec<ManifestEdit>,
    pins: BTreeMap<Name, Vec<Pin>>,
    takeover: Takeover,
    session: FetchSession,
}

/// The names that a migration adds to one manifest.
#[derive(Default)]
struct LayerAdditions {
    packages: BTreeSet<Name>,
    servers: BTreeSet<Name>,
    /// The harnesses that the other tools install these packages and servers into.
    harnesses: Vec<Name>,
}

impl LayerAdditions {
    fn count_items(&self) -> usize {
        self.packages.len() + self.servers.len()
    }
}

/// The settings of a migration.
#[derive(Clone, Copy)]
pub struct MigrationOptions<'a> {
    /// The tools to migrate from.
    pub tools: &'a [ForeignTool],
    /// The packages, components and servers to exclude from the migration.
    pub excluded: &'a [String],
    /// The user's `$XDG_DATA_HOME`.
    pub data_home: &'a Path,
    /// Disables fetching.
    pub offline: bool,
    /// The function that fetches the definition of a server from its registry.
    pub fetch_server: &'a dyn Fn(&RegistryServer) -> Result<ServerDefinition>,
}

/// Reads the installations of other tools in `workspace`, and fetches each package at its installed
/// revision.
pub fn prepare_migration(
    workspace: &Workspace,
    options: MigrationOptions<'_>,
    observer: &dyn Observer,
) -> Result<Migration> {
    let MigrationOptions { tools, excluded, data_home, offline, fetch_server } = options;
    let browser = SourceBrowser::open(workspace, offline)?;
    let mut migration = Migration { session: browser.get_session(), ..Migration::default() };
    let mut loader = InstalledLoader { browser: &browser, observer, histories: BTreeMap::new() };
    let (mut additions, mut dependency_commits) = (Additions::new(&browser, true), Vec::new());
    for &tool in tools {
        let Some(mut setup) = tool.read_setup(&browser, workspace, data_home)? else { continue };
        let is_new = |name: &String| !excluded.contains(name) && !browser.has_server(name);
        setup.packages.retain(|package| !excluded.contains(&package.name));
        setup.packages.iter_mut().for_each(|package| package.exclude_components(excluded));
        setup.servers.retain(|name, _| is_new(name));
        setup.registry_servers.retain(|server| is_new(&server.name));
        setup.installed_servers.retain(|name| !excluded.contains(name));
        let item_counts = [&migration.shared, &migration.personal].map(LayerAdditions::count_items);
        resolve_releases(&mut setup, &loader);
        for package in &setup.packages {
            migration.add_package(package, workspace, &mut loader, &mut additions).map_err(
                |error| {
                    error.hint(format!("to migrate the rest, pass `--exclude {}`", package.name))
                },
            )?;
        }
        dependency_commits.append(&mut setup.dependency_commits);
        migration.add_servers(&mut setup, fetch_server)?;
        migration.add_harnesses(&setup, item_counts);
        migration.takeover.hooks.append(&mut setup.hooks);
        migration.add_unedited_files(setup.unedited_files);
        migration.warnings.extend(setup.warnings);
        migration.files.push((tool, setup.file));
    }
    if migration.files.is_empty() {
        let warning = Diagnostic::warning("found nothing to migrate")
            .hint("it reads `skills-lock.json`, `apm.yml`, `kasetto.yaml` and Claude Code's plugins and servers")
            .hint("`--global` reads those in your home directory, and `providerctl import` imports files that have no source");
        if !workspace.has_manifest() {
            let error = Diagnostic { severity: Severity::Error, ..warning };
            return Err(Error::from_diagnostic(ErrorKind::NotFound, error));
        }
        migration.warnings.push(warning);
    }
    migration.session = migration.session.with_commits(dependency_commits);
    migration.edits = additions.into_edits(&[]);
    Ok(migration)
}

/// Sets the revision of each package of `setup` that is from a registry, or else skips the package.
fn resolve_releases(setup: &mut ForeignSetup, loader: &InstalledLoader<'_>) {
    for mut package in mem::take(&mut setup.packages) {
        if let Some(release) = &package.release {
            match loader.find_release(&package, release) {
                Ok(revision) => package.revision = Some(revision),
                Err(error) => {
                    let cause = error.problems.into_iter().next().map(|cause| cause.message);
                    let cause = Diagnostic::error(cause.unwrap_or_default());
                    setup.skip_item(&package.name, cause.hint(release.format_hint()));
                    continue;
                }
            }
        }
        setup.packages.push(package);
    }
}

impl ForeignTool {
    fn read_setup(
        self,
        browser: &SourceBrowser<'_>,
        workspace: &Workspace,
        data_home: &Path,
    ) -> Result<Option<ForeignSetup>> {
        match self {
            Self::Skills => skills_lock::read_setup(workspace),
            Self::Apm => apm::read_setup(workspace),
            Self::Kasetto => kasetto::read_setup(browser, workspace, data_home),
            Self::ClaudeCode => Ok(claude_plugins::read_setup(workspace)),
        }
    }
}

impl Migration {
    /// Lists the packages that the migration adds.
    pub fn list_packages(&self) -> Vec<&Name> {
        self.pins.keys().collect()
    }

    /// Lists the packages and servers that are added to the personal manifest.
    pub fn list_personal_names(&self) -> Vec<&Name> {
        self.personal.packages.iter().chain(&self.personal.servers).collect()
    }

    /// Excludes the server `name` and its entries from the migration.
    pub fn skip_server(&mut self, name: &Name) {
        for layer in [&mut self.shared, &mut self.personal] {
            if layer.servers.remove(name) && layer.count_items() == 0 {
                layer.harnesses.clear();
            }
        }
        let Takeover { servers, native_servers, replaced_entries, .. } = &mut self.takeover;
        servers.remove(name);
        native_servers.remove(name);
        replaced_entries.retain(|(.., owner)| owner.kind != Kind::Mcp || owner.name != *name);
    }

    /// Returns `true` if the migration adds no package and no server.
    pub fn is_empty(&self) -> bool {
        self.shared.count_items() + self.personal.count_items() == 0
    }

    /// Returns the options that plan the migration of `workspace`, with `servers` as the tables of
    /// its servers. `detect_harnesses` returns the harnesses of a new manifest if no tool names
    /// any.
    pub fn into_planner_options(
        mut self,
        workspace: &Workspace,
        mut servers: BTreeMap<Name, Map<String, Value>>,
        detect_harnesses: impl FnOnce() -> Vec<Name>,
        base: PlannerOptions,
    ) -> PlannerOptions {
        for (name, table) in &mut servers {
            table.extend(
                self.server_harnesses.get(name).map(|ids| ("harnesses".into(), json!(ids))),
            );
        }
        let has_personal_items = self.personal.count_items() > 0;
        let is_only_personal = self.shared.count_items() == 0
            && (has_personal_items || workspace.local_manifest_path().exists());
        if self.shared.harnesses.is_empty() && !workspace.has_manifest() && !is_only_personal {
            self.shared.harnesses = detect_harnesses();
        }
        let build_edit = |layer: &LayerAdditions| {
            let mut servers = servers.clone();
            servers.retain(|name, _| layer.servers.contains(name));
            let packages = self.edits.iter().filter(|edit| {
                edit.list_additions().iter().any(|(name, _)| layer.packages.contains(*name))
            });
            let edits = [
                ManifestEdit::AddHarnesses(layer.harnesses.clone()),
                ManifestEdit::AddServers { servers, harnesses: Vec::new() },
            ];
            ManifestEdit::Batch(edits.into_iter().chain(packages.cloned()).collect())
        };
        PlannerOptions {
            edit: (workspace.has_manifest() || !is_only_personal).then(|| build_edit(&self.shared)),
            local_edit: has_personal_items.then(|| build_edit(&self.personal)),
            // The packages require only permissions that the user's harnesses already use.
            grant: true,
            session: Some(self.session),
            initial_pins: self.pins,
            takeover: Some(self.takeover),
            ..base
        }
    }

    fn get_layer(&mut self, is_personal: bool) -> &mut LayerAdditions {
        if is_personal { &mut self.personal } else { &mut self.shared }
    }

    fn add_package(
        &mut self,
        package: &ForeignPackage,
        workspace: &Workspace,
        loader: &mut InstalledLoader<'_>,
        additions: &mut Additions<'_>,
    ) -> Result<()> {
        let preferred_name = package.choose_name();
        let requests = pins::list_requests(package, &preferred_name)?;
        if let Some(name) =
            requests.iter().find_map(|request| additions.find_covering_package(request))
        {
            self.replace_entries(package, name);
            return Ok(());
        }
        let mut revision = package.revision.clone();
        if revision.is_none() {
            revision =
                loader.find_copied_commit(package)?.map(|commit| Revision { commit, tag: None });
            let copies = package.skill_directories.iter().filter(|_| revision.is_some());
            self.add_unedited_files(copies.flat_map(|directory| hashes::list_files(directory)));
        }
        let (request, loaded_package) =
            loader.load_first_existing_package(requests, revision.as_ref())?;
        let components = &loaded_package.package.components;
        if let Some(name) = loader.browser.find_installing_package(&request, components) {
            self.replace_entries(package, name);
            return Ok(());
        }
        if revision.is_none()
            && !package.skill_directories.is_empty()
            && matches!(request.source, Source::Git { .. })
        {
            self.warnings.push(Diagnostic::warning(format!(
                "no commit of `{}` has the installed files of `{}`, so the latest commit is pinned",
                request.source, package.name
            )));
        }
        // The components keep their names in Claude Code, unless Claude Code loaded them as a
        // plugin before.
        let plugins = (components.iter())
            .filter(|component| component.kind() == Kind::Plugin && !package.is_plugin);
        let is_excluded = |component: &&Component| package.is_excluded(component.name.as_str());
        if !components.is_empty() && components.iter().all(|component| is_excluded(&component)) {
            return Ok(());
        }
        let exclude: BTreeSet<_> = (plugins.chain(components.iter().filter(is_excluded)))
            .map(|component| format!("{}:{}", component.kind(), component.name))
            .collect();
        let settings = PackageSpec {
            exclude: exclude.into_iter().collect(),
            rename: request.rename.clone(),
            harnesses: to_harness_filter(&package.harnesses),
            ..PackageSpec::default()
        };
        let name = additions.choose_unused_name(&request, Some(preferred_name));
        let spec = additions.insert(request, Some(name.clone()), settings)?;
        let pins = workspace.source_resolver().to_portable_pins(&name, spec, &loaded_package.pins);
        self.pins.insert(name.clone(), pins);
        self.get_layer(package.is_personal).packages.insert(name.clone());
        self.replace_entries(package, name);
        Ok(())
    }

    /// Schedules the deletion of the blocks of `package` and of the entries that enable it. The
    /// package `name` replaces them.
    fn replace_entries(&mut self, package: &ForeignPackage, name: Name) {
        self.takeover
            .blocks
            .extend(package.blocks.iter().map(|block| (block.clone(), name.clone())));
        let owner = ComponentId { package: Some(name.clone()), kind: Kind::Setting, name };
        let entries = package
            .enabling_entries
            .iter()
            .map(|(writer, key)| (writer.clone(), key.clone(), owner.clone()));
        self.takeover.replaced_entries.extend(entries);
    }

    fn add_unedited_files(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.takeover.files.extend(paths.into_iter().filter_map(|path| path.canonicalize().ok()));
    }

    /// Adds the servers that `setup` defines or takes from a registry.
    fn add_servers(
        &mut self,
        setup: &mut ForeignSetup,
        fetch_server: &dyn Fn(&RegistryServer) -> Result<ServerDefinition>,
    ) -> Result<()> {
        let definitions = setup.declared_servers.iter().chain(&setup.servers);
        self.takeover.server_definitions.extend(definitions.filter_map(|(name, definition)| {
            Some((Name::new_or_slugify(name)?, definition.clone()))
        }));
        for (name, server) in mem::take(&mut setup.servers) {
            let text = json!({ "mcpServers": { "server": server } }).to_string();
            let definitions =
                mcp::parse_definitions(&text, &DefinitionOptions::parse(&[], &[], None)?).map_err(
                    |error| error.hint(format!("to migrate the rest, pass `--exclude {name}`")),
                )?;
            definitions.into_iter().for_each(|server| self.add_server(&name, server, setup));
        }
        for server in mem::take(&mut setup.registry_servers) {
            match fetch_server(&server) {
                Ok(definition) => {
                    let name = Name::new_or_slugify(&server.name);
                    let definitions = &mut self.takeover.server_definitions;
                    definitions.extend(name.map(|name| (name, definition.to_json())));
                    self.add_server(&server.name, definition, setup);
                }
                Err(error) => {
                    let RegistryServer { name, reference, .. } = &server;
                    let hint = format!(
                        "add it with `providerctl mcp add {name} {reference} --on-conflict overwrite`"
                    );
                    let causes = error.problems.into_iter().take(1);
                    causes.for_each(|cause| setup.skip_item(name, cause.hint(&hint)));
                }
            }
        }
        let installed_names =
            setup.installed_servers.iter().filter_map(|name| Name::new(name).ok());
        self.takeover.servers.extend(installed_names);
        Ok(())
    }

    /// Adds the server that `setup` has installed as `installed_name`, unless an earlier tool has
    /// the same name.
    fn add_server(&mut self, installed_name: &str, server: ServerDefinition, setup: &ForeignSetup) {
        let name = Name::new_or_slugify(installed_name);
        let is_new = |name: &Name| self.servers.iter().all(|(other, _)| other != name);
        let Some(name) = name.filter(is_new) else { return };
        match &setup.server_table {
            None => _ = self.takeover.servers.insert(name.clone()),
            Some(ServerTable { writer, .. }) if name.as_str() == installed_name => {
                self.takeover.native_servers.insert(name.clone(), writer.clone());
            }
            Some(table) => {
                let ServerTable { writer, path, keys } = table.clone();
                let slot = Some(Slot::Key([keys, vec![installed_name.to_owned()]].concat()));
                let owner = ComponentId { package: None, kind: Kind::Mcp, name: name.clone() };
                let key = OutputKey { path, slot };
                self.takeover.replaced_entries.push((writer, key, owner));
            }
        }
        let filter =
            setup.server_harnesses.get(installed_name).and_then(|ids| to_harness_filter(ids));
        self.server_harnesses.extend(filter.map(|ids| (name.clone(), ids)));
        self.get_layer(setup.has_personal_servers).servers.insert(name.clone());
        self.servers.push((name, server));
    }

    /// Enables the harnesses of `setup` in each layer to which an item was added since
    /// `item_counts`.
    fn add_harnesses(&mut self, setup: &ForeignSetup, item_counts: [usize; 2]) {
        let layers = [&mut self.shared, &mut self.personal].into_iter().zip(item_counts);
        for (layer, _) in layers.filter(|(layer, count)| layer.count_items() > *count) {
            for id in BTreeSet::from_iter(&setup.harnesses) {
                match find_harness(id) {
                    Some(id) if layer.harnesses.contains(&id) => {}
                    Some(id) => layer.harnesses.push(id),
                    None => {
                        let message = format!(
                            "`{id}` is not a built-in harness, so its files stay unmanaged"
                        );
                        self.warnings.push(Diagnostic::warning(message).in_file(&setup.file));
                    }
                }
            }
        }
    }
}

/// Returns the built-in harness for the `id` of another tool.
fn find_harness(id: &str) -> Option<Name> {
    Name::new(harness::find_builtin_id(id)?).ok()
}

/// Returns the built-in harnesses among `ids`, or `None` if there is none.
fn to_harness_filter(ids: &[String]) -> Option<Vec<Name>> {
    Some(Vec::from_iter(ids.iter().filter_map(|id| find_harness(id)))).filter(|ids| !ids.is_empty())
}
