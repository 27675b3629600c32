//! Builds each plugin as one directory for Claude Code, and as components for other harnesses.

mod copilot_agent;
mod directory;
mod member;
mod name_map;
mod options;
mod programs;
mod reduce;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::Diagnostic;
use serde_json::Value;

pub(super) use self::name_map::edit_text;
use self::{
    directory::PluginDirectory,
    member::{Member, list_references},
    name_map::{NameMap, read_text},
    options::OptionDefaults,
};
use super::{
    Collector, PackageScope, ParsedComponent, Purpose, builtin_commands::choose_copy_name,
};
use crate::{Body, Component, Kind, Name, Plugin, PluginMember, SKILL_FILE, tree::SourceDir};

/// Maximum number of entries that share one directory and are each installed as a plugin.
const MAX_PLUGINS_PER_DIRECTORY: usize = 8;

/// A package or entry whose components are referenced as `PLUGIN:NAME`.
pub(super) struct DeclaredPlugin {
    pub(super) name: Name,
    manifest: Value,
    files: SourceDir,
    /// `true` if Claude Code can load the directory as one plugin.
    is_loadable: bool,
}

/// The components of one load, after selection.
pub(super) struct Partition<'a> {
    pub(super) selected: &'a mut [ParsedComponent],
    pub(super) excluded: &'a [ParsedComponent],
    /// The files that contain a literal secret.
    pub(super) secret_files: &'a BTreeSet<PathBuf>,
}

/// The components of one package or entry.
#[derive(Default)]
struct ScopeComponents<'a> {
    /// The indexes among the selected components.
    selected_indexes: Vec<usize>,
    excluded: Vec<&'a ParsedComponent>,
}

/// The replacements of the references in each form of a component.
#[derive(Default)]
struct NameMaps {
    /// The installed names, for a separate component.
    flat: NameMap,
    /// The names in Claude Code, for a file of the plugin.
    in_plugin: NameMap,
    /// The names for Claude Code's copy of a component: `in_plugin` for servers, else `flat`.
    in_copy: NameMap,
    /// `true` if `in_plugin` can change any text.
    changes_plugin_files: bool,
}

impl PackageScope<'_> {
    /// Declares this package a plugin with the object `manifest`.
    pub(crate) fn declare_plugin(&mut self, manifest: Value, is_loadable: bool) {
        let name = manifest["name"].as_str().and_then(super::to_scope_name);
        let name = name.unwrap_or_else(|| self.name.clone());
        self.collector.selection.add_known_selector(format_selector(&name));
        let plugin = DeclaredPlugin { name, manifest, files: self.files.clone(), is_loadable };
        self.collector.plugins.insert(self.name.clone(), plugin);
    }

    /// Returns `true` if this package was declared a plugin that Claude Code can load.
    pub(crate) fn is_loadable_plugin(&self) -> bool {
        self.collector.plugins.get(&self.name).is_some_and(|plugin| plugin.is_loadable)
    }
}

fn format_selector(plugin: &Name) -> String {
    format!("{}:{plugin}", Kind::Plugin)
}

impl Collector {
    /// Rewrites the references of the selected components, and returns the plugins to install whole.
    pub(super) fn build_plugins(
        &self,
        partition: Partition<'_>,
        purpose: Purpose,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Vec<Component> {
        if self.plugins.is_empty() || purpose == Purpose::List {
            return Vec::new();
        }
        let Partition { selected, excluded, secret_files } = partition;
        let names = self.build_name_maps(selected);
        let scopes = self.group_by_plugin(selected, excluded);
        let whole_plugins = self.list_whole_plugins(&scopes, selected, diagnostics);
        let mut plugins = Vec::new();
        for (scope, declared) in &self.plugins {
            let components = &scopes[scope];
            let defaults = OptionDefaults::from_manifest(&declared.manifest);
            if whole_plugins.contains(scope) {
                let builder = PluginBuilder {
                    components,
                    secret_files,
                    declared,
                    name: self.get_installed_name(declared),
                    members: self.list_members(declared, &components.selected_indexes, selected),
                    names: &names,
                    defaults: &defaults,
                };
                match builder.build(selected) {
                    Ok(plugin) => plugins.push(plugin),
                    Err(error) => diagnostics.push(to_fallback_warning(&declared.name, error)),
                }
            }
            for &index in &components.selected_indexes {
                let parsed = &mut selected[index];
                let Ok(component) = &mut parsed.result else { continue };
                rewrite_for_separate_use(component, &names, &defaults);
                parsed.references.retain(|reference| {
                    let qualified_name = format!("{}{reference}", declared.name);
                    names.flat.rewrite(&qualified_name) == qualified_name
                });
            }
        }
        plugins
    }

    /// Returns the components of each package or entry that is a plugin.
    fn group_by_plugin<'a>(
        &self,
        selected: &[ParsedComponent],
        excluded: &'a [ParsedComponent],
    ) -> BTreeMap<&Name, ScopeComponents<'a>> {
        let mut scopes: BTreeMap<_, _> =
            self.plugins.keys().map(|scope| (scope, ScopeComponents::default())).collect();
        for (index, parsed) in selected.iter().enumerate() {
            if let Some(components) = scopes.get_mut(&parsed.scope) {
                components.selected_indexes.push(index);
            }
        }
        for parsed in excluded {
            if let Some(components) = scopes.get_mut(&parsed.scope) {
                components.excluded.push(parsed);
            }
        }
        scopes
    }

    /// Iterates over the directories of the plugins that Claude Code can load and `exclude` keeps.
    pub(super) fn iter_plugin_directories(&self) -> impl Iterator<Item = &SourceDir> {
        self.plugins.values().filter(|plugin| self.is_enabled(plugin)).map(|plugin| &plugin.files)
    }

    fn is_enabled(&self, declared: &DeclaredPlugin) -> bool {
        declared.is_loadable && !self.selection.excludes(&format_selector(&declared.name))
    }

    /// Lists the packages and entries that are installed whole.
    fn list_whole_plugins(
        &self,
        scopes: &BTreeMap<&Name, ScopeComponents<'_>>,
        selected: &[ParsedComponent],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> BTreeSet<&Name> {
        let mut scopes_by_directory = BTreeMap::<_, Vec<_>>::new();
        for (scope, declared) in &self.plugins {
            let components = scopes[scope].selected_indexes.iter().map(|&index| &selected[index]);
            if self.is_installed_whole(scope, declared, components) {
                scopes_by_directory
                    .entry(declared.files.get_absolute_path(""))
                    .or_default()
                    .push(scope);
            }
        }
        let directories_over_limit = scopes_by_directory
            .extract_if(.., |_, scopes| scopes.len() > MAX_PLUGINS_PER_DIRECTORY);
        diagnostics.extend(directories_over_limit.map(|(directory, scopes)| {
            let message = format!(
                "Claude Code gets only the components of the {} entries that share this directory",
                scopes.len()
            );
            let hint =
                format!("select at most {MAX_PLUGINS_PER_DIRECTORY} to install them as plugins");
            Diagnostic::warning(message).in_file(directory).hint(hint)
        }));
        scopes_by_directory.into_values().flatten().collect()
    }

    /// Returns `false` if the plugin is excluded, or if `only` selects individual components from
    /// it.
    fn is_installed_whole<'a>(
        &self,
        scope: &Name,
        declared: &DeclaredPlugin,
        mut components: impl Iterator<Item = &'a ParsedComponent>,
    ) -> bool {
        // Claude Code would load a `SKILL.md` at the root both as a skill and from the plugin.
        let root_skill = declared.files.get_absolute_path(SKILL_FILE);
        let prevents_plugin = |parsed: &ParsedComponent| {
            self.selection.is_explicitly_selected(parsed)
                || parsed.file.as_ref() == Some(&root_skill)
        };
        self.is_enabled(declared)
            && self.selection.selects_entry(scope.as_str())
            && !components.any(prevents_plugin)
    }

    /// Returns the name under which the plugin of the package or entry `scope` is installed.
    pub(super) fn find_plugin_name(&self, scope: &Name) -> Option<&Name> {
        self.plugins.get(scope).map(|declared| self.get_installed_name(declared))
    }

    fn get_installed_name<'a>(&'a self, declared: &'a DeclaredPlugin) -> &'a Name {
        self.selection.find_rename(&format_selector(&declared.name)).unwrap_or(&declared.name)
    }

    fn list_members(
        &self,
        declared: &DeclaredPlugin,
        indexes: &[usize],
        selected: &[ParsedComponent],
    ) -> Vec<Member> {
        let root = declared.files.get_absolute_path("");
        let locate_member = |&index: &usize| {
            let parsed = &selected[index];
            Member::locate(index, parsed, &root, self.selection.get_new_name(parsed))
        };
        // Hooks from any other file are installed in Claude Code's settings.
        let has_hooks =
            declared.files.is_file("hooks/hooks.json") || declared.manifest.get("hooks").is_some();
        indexes
            .iter()
            .filter_map(locate_member)
            .filter(|member| has_hooks || member.kind != Kind::Hook)
            .collect()
    }

    fn build_name_maps(&self, selected: &[ParsedComponent]) -> NameMaps {
        let mut names = NameMaps::default();
        for (index, parsed) in selected.iter().enumerate() {
            let (Some(declared), Ok(component)) = (self.plugins.get(&parsed.scope), &parsed.result)
            else {
                continue;
            };
            let (root, plugin) =
                (declared.files.get_absolute_path(""), self.get_installed_name(declared));
            let member = Member::locate(index, parsed, &root, self.selection.get_new_name(parsed));
            let references = list_references(parsed, &declared.name, &root).into_iter();
            for (reference, in_plugin) in references.zip(list_references(parsed, plugin, &root)) {
                let name = component.name.as_str();
                let (flat, renamed_reference) = match parsed.kind {
                    Kind::Mcp => {
                        (format!("mcp__{name}"), Plugin::format_tool_prefix(plugin.as_str(), name))
                    }
                    _ => (name.to_owned(), format!("{plugin}:{name}")),
                };
                let in_plugin = match &member {
                    // This component is installed separately in Claude Code.
                    None if parsed.kind != Kind::Mcp => flat.clone(),
                    Some(member) if member.is_renamed => renamed_reference,
                    _ => in_plugin,
                };
                if parsed.kind == Kind::Mcp {
                    let prefix = Plugin::format_tool_prefix(declared.name.as_str(), "");
                    names.flat.add_wildcard_server(prefix.clone(), name);
                    for map in [&mut names.in_plugin, &mut names.in_copy] {
                        map.insert(prefix.clone(), Plugin::format_tool_prefix(plugin.as_str(), ""));
                    }
                }
                let in_copy = match parsed.kind {
                    Kind::Mcp => in_plugin.clone(),
                    Kind::Skill | Kind::Command if member.is_some() => {
                        choose_copy_name(plugin, &component.name).to_string()
                    }
                    _ => flat.clone(),
                };
                names.in_copy.insert(reference.clone(), in_copy);
                names.flat.insert(reference.clone(), flat);
                names.in_plugin.insert(reference, in_plugin);
            }
        }
        names.changes_plugin_files = names.in_plugin.has_changes();
        names
    }
}

/// Rewrites `component` for other harnesses, and records how Claude Code's copy differs.
fn rewrite_for_separate_use(
    component: &mut Component,
    names: &NameMaps,
    defaults: &OptionDefaults,
) {
    let rewrite_member_body = |body: &mut Body, names: &NameMap| {
        names.rewrite_body(body);
        defaults.apply(body);
    };
    let Some(member) = &mut component.plugin else {
        return rewrite_member_body(&mut component.body, &names.flat);
    };
    let mut original = component.body.clone();
    rewrite_member_body(&mut component.body, &names.flat);
    let is_rewritten = original != component.body;
    if !is_rewritten && component.root.is_none() {
        member.hidden_skill = None;
    }
    if is_rewritten && matches!(original, Body::Agent(_) | Body::Hook(_)) {
        rewrite_member_body(&mut original, &names.in_copy);
        member.copy = Some(original).filter(|copy| *copy != component.body);
    }
}

fn to_fallback_warning(plugin: &Name, error: Diagnostic) -> Diagnostic {
    let message = format!("Claude Code gets only the components of `{plugin}`: {}", error.message);
    Diagnostic { file: error.file, ..Diagnostic::warning(message) }
}

/// Builds the [`Plugin`] component of one package or entry.
struct PluginBuilder<'a> {
    components: &'a ScopeComponents<'a>,
    /// The files that contain a literal secret.
    secret_files: &'a BTreeSet<PathBuf>,
    declared: &'a DeclaredPlugin,
    /// The installed name.
    name: &'a Name,
    members: Vec<Member>,
    names: &'a NameMaps,
    defaults: &'a OptionDefaults,
}

impl PluginBuilder<'_> {
    /// Builds the plugin, and marks its members. No component changes if this fails.
    fn build(self, selected: &mut [ParsedComponent]) -> Result<Component, Diagnostic> {
        let mut directory = self.read_directory(selected)?;
        let mut memberships: Vec<_> = (self.members.iter())
            .map(|member| self.build_membership(member, &directory, &selected[member.index]))
            .collect();
        if self.names.changes_plugin_files {
            directory.rewrite_references(&self.names.in_plugin);
        }
        for (member, membership) in self.members.iter().zip(&mut memberships) {
            membership.hidden_skill = member.build_hidden_skill(&directory);
        }
        let mut programs = programs::list_programs(&directory, self.defaults);
        for body in self.iter_bodies(selected) {
            let commands: Vec<_> = match body {
                Body::Hook(hooks) => hooks.iter().map(|hook| &hook.command).collect(),
                Body::Skill(skill) => skill.shell.iter().collect(),
                _ => continue,
            };
            programs.retain(|program| !commands.contains(&&program.command));
        }
        let options = self.declared.manifest["userConfig"].as_object().into_iter().flatten();
        let to_record = |member: &Member| {
            let component = selected[member.index].result.as_ref().ok()?;
            Some((member.kind, component.name.clone(), member.path.clone()))
        };
        let plugin = Plugin {
            programs: programs.into_iter().collect(),
            features: directory.list_features(),
            option_keys: options.map(|(key, _)| key.clone()).collect(),
            files: directory.into_files(self.name)?,
            members: self.members.iter().filter_map(to_record).collect(),
        };
        for (member, membership) in self.members.iter().zip(memberships) {
            if let Ok(component) = &mut selected[member.index].result {
                component.plugin = Some(Box::new(membership));
            }
        }
        Ok(Component::new(self.name.clone(), Body::Plugin(Box::new(plugin))))
    }

    fn iter_bodies<'a>(
        &'a self,
        selected: &'a [ParsedComponent],
    ) -> impl Iterator<Item = &'a Body> {
        let components = self.members.iter().flat_map(|member| &selected[member.index].result);
        components.map(|component| &component.body)
    }

    fn read_directory(&self, selected: &[ParsedComponent]) -> Result<PluginDirectory, Diagnostic> {
        let DeclaredPlugin { files, manifest, .. } = self.declared;
        let has_secret = |path: &str| self.secret_files.contains(&files.get_absolute_path(path));
        let mut directory = PluginDirectory::read(files, manifest, has_secret)?;
        let root = files.get_absolute_path("");
        let members: BTreeSet<_> = self.members.iter().map(|member| member.index).collect();
        let non_members = (self.components.selected_indexes.iter())
            .filter(|index| !members.contains(index))
            .map(|&index| &selected[index]);
        for parsed in self.components.excluded.iter().copied().chain(non_members) {
            let path =
                parsed.file.as_ref().and_then(|file| file.strip_prefix(&root).ok()?.to_str());
            match (parsed.kind, path.unwrap_or_default().rsplit_once('/')) {
                (Kind::Hook, _) => directory.remove_hooks(),
                (Kind::Skill, Some((skill_directory, _))) => {
                    directory.remove_directory(skill_directory)
                }
                (Kind::Agent | Kind::Command, _) => {
                    _ = directory.files.remove(path.unwrap_or_default())
                }
                _ => {}
            }
        }
        let members: Vec<_> = self.members.iter().zip(self.iter_bodies(selected)).collect();
        directory.set_members(&members)?;
        Ok(directory)
    }

    fn build_membership(
        &self,
        member: &Member,
        directory: &PluginDirectory,
        parsed: &ParsedComponent,
    ) -> PluginMember {
        let prompt = match member.kind {
            Kind::Skill => directory.files.get(&format!("{}/{}", member.path, SKILL_FILE)),
            Kind::Command => directory.files.get(&member.path),
            _ => None,
        };
        let standalone = prompt.and_then(read_text).and_then(|text| {
            let name = choose_copy_name(self.name, &parsed.result.as_ref().ok()?.name);
            let NameMaps { in_copy, .. } = self.names;
            let blob =
                member.build_standalone_skill(&text, (self.name, &name), in_copy, self.defaults)?;
            Some((name, blob))
        });
        let root = self.declared.files.get_absolute_path("");
        let nested_reference = list_references(parsed, self.name, &root).pop();
        let reference =
            nested_reference.filter(|_| member.kind != Kind::Skill && !member.is_renamed);
        PluginMember {
            plugin: self.name.clone(),
            name: member.name.clone(),
            reference: reference.unwrap_or_else(|| format!("{}:{}", self.name, member.name)),
            standalone,
            copy: None,
            hidden_skill: None,
            uses_options: (parsed.result.as_ref()).is_ok_and(|component| {
                options::uses_options(&component.body, &self.declared.manifest)
            }),
        }
    }
}
