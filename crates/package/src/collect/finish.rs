//! Builds the package from parsed components: selects, resolves names, adds roots, checks references.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use diagnostics::{Code, Diagnostic, Severity};

use super::{
    Collector, ParsedComponent, Purpose, broken_references,
    plugin::Partition,
    renamed_skills::{DirectoryName, redirect_paths},
};
use crate::{Body, Component, Kind, LoadError, Name, Package, parse::repair, tree::WalkMode};

impl Collector {
    /// Fills `package.components`.
    pub(crate) fn finish(
        &mut self,
        package: &mut Package,
        purpose: Purpose,
    ) -> Result<(), LoadError> {
        self.entry_errors.retain(|(name, _)| self.selection.selects_entry(name));
        let (errors, warnings) = self.selection.check_selectors(&self.parsed);
        if !errors.is_empty() {
            let entry_errors = self.entry_errors.drain(..).map(|(_, error)| error);
            let failures = package.diagnostics.drain(..).chain(entry_errors);
            let failures = failures.filter(|error| error.severity == Severity::Error);
            return Err(LoadError::Invalid(failures.chain(errors).collect()));
        }
        package.diagnostics.extend(warnings);
        let (mut selected, excluded) = self.selection.partition(std::mem::take(&mut self.parsed));
        for parsed in &mut selected {
            if let Some(name) = self.selection.get_new_name(parsed) {
                parsed.rename(name.clone());
            }
        }
        self.rename_builtin_commands(&mut selected);
        let duplicate_indexes = self.resolve_name_collisions(&mut selected, purpose);
        let secret_files = &list_secret_files(selected.iter().chain(&excluded));
        redirect_paths(&mut selected, DirectoryName::Source, DirectoryName::InPlugin);
        // Each plugin keeps its own copy of a duplicate.
        let partition = Partition { selected: &mut selected, excluded: &excluded, secret_files };
        let plugins = self.build_plugins(partition, purpose, &mut package.diagnostics);
        redirect_paths(&mut selected, DirectoryName::InPlugin, DirectoryName::Installed);
        package.entry_members = self.list_entry_members(&selected);
        let mut indexes = 0..;
        selected
            .retain(|_| indexes.next().is_some_and(|index| !duplicate_indexes.contains(&index)));
        package.referenced_skills =
            broken_references::report_broken_references(&mut selected, &excluded, &self.selection);
        let roots = self.read_roots(&mut selected, secret_files);
        let result = self.check_fatal_errors(&selected, package, purpose);
        for ParsedComponent { result, file, definitions, name, alias, .. } in selected {
            let Ok(component) = result else { continue };
            let key = (component.kind(), component.name.clone());
            let mut source_names = vec![name, alias];
            source_names.retain(|name| !name.is_empty() && name != component.name.as_str());
            if !source_names.is_empty() {
                package.source_names.insert(key.clone(), source_names);
            }
            self.source_files.extend(file.map(|file| (key, file, definitions)));
            package.components.push(component);
        }
        package.components.extend(roots);
        package.components.extend(plugins);
        result
    }

    /// Lists each of `selected`, and each plugin, with the entry that contains it.
    fn list_entry_members(&self, selected: &[ParsedComponent]) -> Vec<(Name, Kind, Name)> {
        if !self.selection.has_entries() {
            return Vec::new();
        }
        let components = selected.iter().filter_map(|parsed| {
            Some((parsed.scope.clone(), parsed.kind, parsed.result.as_ref().ok()?.name.clone()))
        });
        let plugins = self.plugins.keys().filter_map(|entry| {
            Some((entry.clone(), Kind::Plugin, self.find_plugin_name(entry)?.clone()))
        });
        components.chain(plugins).collect()
    }

    /// Gives each component a unique name. Components named after their file have priority.
    /// Returns the indexes of the components that duplicate another component.
    fn resolve_name_collisions(
        &self,
        selected: &mut [ParsedComponent],
        purpose: Purpose,
    ) -> BTreeSet<usize> {
        // During validation, components of different entries may share a name.
        let get_collision_key = |parsed: &ParsedComponent, name: &Name| {
            (
                parsed.kind,
                name.clone(),
                (purpose == Purpose::Validate).then(|| parsed.scope.clone()),
            )
        };
        let mut owners = HashMap::with_capacity(selected.len());
        let mut order: Vec<_> = (0..selected.len()).collect();
        order.sort_by_key(|&index| {
            (selected[index].is_toml_command(), selected[index].alias != selected[index].name)
        });
        let mut duplicate_indexes = BTreeSet::new();
        for index in order {
            let parsed = &selected[index];
            let Ok(component) = &parsed.result else { continue };
            let owner = *owners.entry(get_collision_key(parsed, &component.name)).or_insert(index);
            if owner == index {
                continue;
            }
            let owner = &selected[owner];
            // A package for several harnesses has each command in Markdown and in Gemini's TOML.
            let is_variant =
                parsed.is_toml_command() && !owner.is_toml_command() && owner.scope == parsed.scope;
            if is_variant || owner.is_same_as(parsed) {
                duplicate_indexes.insert(index);
                continue;
            }
            let other_file = owner.file.clone().unwrap_or_default();
            let relative_path = self
                .cache
                .iter_sources()
                .find_map(|files| other_file.strip_prefix(files.root()).ok());
            let other_file = relative_path.unwrap_or(&other_file);
            let conflict =
                format!("`{}` is also the name of `{}`", component.name, other_file.display());
            let mut names = parsed.list_fallback_names(owner).into_iter();
            let unused_name =
                names.find(|name| !owners.contains_key(&get_collision_key(parsed, name)));
            let unused_name = unused_name.filter(|_| self.selection.get_new_name(parsed).is_none());
            owners.extend(unused_name.iter().map(|name| (get_collision_key(parsed, name), index)));
            selected[index].rename_or_reject(conflict, unused_name);
        }
        duplicate_indexes
    }

    /// Makes the entries that have the same directory refer to the root of the first such entry.
    fn merge_shared_roots(&self, selected: &mut [ParsedComponent]) {
        let mut names = HashMap::new();
        let components = selected.iter_mut().flat_map(|parsed| &mut parsed.result);
        for root in components.flat_map(|component| &mut component.root) {
            if let Some(files) = self.roots.get(root) {
                *root = names
                    .entry(files.get_absolute_path(""))
                    .or_insert_with(|| root.clone())
                    .clone();
            }
        }
    }

    /// Reads the directory of each package that one of `selected` refers to. A read error fails
    /// each component that refers to that directory.
    ///
    /// The directories omit `secret_files`, which contain a literal secret.
    fn read_roots(
        &self,
        selected: &mut [ParsedComponent],
        secret_files: &BTreeSet<PathBuf>,
    ) -> Vec<Component> {
        let get_root = |parsed: &ParsedComponent| parsed.result.as_ref().ok()?.root.clone();
        self.merge_shared_roots(selected);
        let used_roots: BTreeSet<_> = selected.iter().filter_map(get_root).collect();
        let mut roots = Vec::new();
        for name in used_roots {
            let Some(files) = self.roots.get(&name) else { continue };
            match files.hash_dir("", WalkMode::Complete) {
                Ok(list) => {
                    let is_safe = |path: &str| {
                        secret_files.is_empty()
                            || !secret_files.contains(&files.get_absolute_path(path))
                    };
                    let safe_files = list.iter().filter(|(path, _)| is_safe(path.as_str()));
                    roots.push(Component::new(name, Body::Root(safe_files.cloned().collect())));
                }
                Err(error) => {
                    for parsed in
                        selected.iter_mut().filter(|item| get_root(item).as_ref() == Some(&name))
                    {
                        parsed.result = Err(error.clone());
                    }
                }
            }
        }
        roots
    }
}

/// Lists the files of the servers in `parsed` that were rejected for a literal secret.
fn list_secret_files<'a>(parsed: impl Iterator<Item = &'a ParsedComponent>) -> BTreeSet<PathBuf> {
    (parsed.filter_map(|parsed| parsed.result.as_ref().err()))
        .filter(|error| error.code == Some(Code::LiteralSecret))
        .filter_map(|error| error.file.clone())
        .collect()
}

impl ParsedComponent {
    pub(super) fn add_remark(&mut self, remark: Diagnostic) {
        if let Ok(component) = &mut self.result {
            component.remarks.push(Diagnostic { file: self.file.clone(), ..remark });
        }
    }

    fn is_toml_command(&self) -> bool {
        let extension = self.file.as_ref().and_then(|file| file.extension());
        self.kind == Kind::Command
            && extension.is_some_and(|text| text.eq_ignore_ascii_case("toml"))
    }

    fn fail(&mut self, error: Diagnostic) {
        self.result = Err(Diagnostic { file: self.file.clone(), ..error });
    }

    pub(super) fn rename(&mut self, name: Name) {
        if let Ok(component) = &mut self.result
            && let Err(error) = repair::rename(component, name)
        {
            self.fail(error);
        }
    }

    fn rename_or_reject(&mut self, conflict: String, unused_name: Option<Name>) {
        let Some(name) = unused_name else {
            return self.fail(Diagnostic::error(conflict).hint("rename one of the two components"));
        };
        self.add_remark(Diagnostic::new(
            Severity::Repaired,
            format!("{conflict}, so this component is named `{name}`"),
        ));
        self.rename(name);
    }

    /// Returns fallback names: the file name, then the name prefixed with the entry's name.
    fn list_fallback_names(&self, owner: &ParsedComponent) -> Vec<Name> {
        let qualified_name =
            (owner.scope != self.scope).then(|| format!("{}-{}", self.scope, self.name));
        [Some(&self.alias), qualified_name.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(|name| Name::slugify(name))
            .collect()
    }

    /// Returns `true` if `other` is the same component, or a copy with the same file name.
    fn is_same_as(&self, other: &ParsedComponent) -> bool {
        let (Ok(a), Ok(b)) = (&self.result, &other.result) else { return false };
        let is_equal = match (&a.body, &b.body) {
            (Body::Skill(a), Body::Skill(b)) => {
                let list_states = |skill: &crate::Skill| -> Vec<_> {
                    skill.files.iter().map(|(path, blob)| (path.clone(), blob.state)).collect()
                };
                list_states(a) == list_states(b)
            }
            (a, b) => a == b,
        };
        is_equal && a.root == b.root && self.alias == other.alias
    }
}
