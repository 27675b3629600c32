//! Collects the components that a format reads, and selects those that the request names.

mod broken_references;
mod builtin_commands;
mod failures;
mod finish;
mod index;
mod loaded_package;
mod locations;
mod name_index;
mod plugin;
mod renamed_skills;
mod request;
mod scope;
mod select;
pub(crate) mod skills;
mod unselected;
pub(crate) mod unused_paths;

use std::{collections::BTreeMap, path::PathBuf};

use diagnostics::Diagnostic;

use self::select::Selection;
pub(crate) use self::{
    index::describe_component, loaded_package::LoadCache, locations::Definition,
    scope::PackageScope,
};
pub use self::{
    index::{IndexItem, SourceIndex},
    loaded_package::LoadedPackage,
    request::Request,
};
use crate::{Component, Kind, Listing, Name, fetch::Fetcher, patch::ComponentKey, tree::SourceDir};

/// The purpose of a load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Installing the selected components.
    Install,
    /// Validating all local content of the source.
    Validate,
    /// Listing the entries of a marketplace or catalog.
    List,
    /// Reading only the manifest of a base.
    Extend,
    /// Describing the entries of the source, and all local components.
    Index,
}

/// The source of the names of a sparse source's unselected components.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NameLookup {
    /// File and directory names, which need no fetch.
    Path,
    FrontMatter,
}

/// The immutable inputs that every [`PackageScope`] of one load shares.
pub(crate) struct LoadContext<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) fetcher: Fetcher<'a>,
}

/// The components and errors of all packages and entries of one load.
pub(crate) struct Collector {
    pub(crate) cache: LoadCache,
    selection: Selection,
    name_lookup: NameLookup,
    parsed: Vec<ParsedComponent>,
    /// The entries of the source, if it is read in full.
    listings: Vec<Listing>,
    /// Errors that invalidate a whole marketplace entry, each with the entry's name.
    entry_errors: Vec<(String, Diagnostic)>,
    /// The directory of the package and of each entry, by name.
    roots: BTreeMap<Name, SourceDir>,
    /// The package and the entries that are plugins, by name.
    plugins: BTreeMap<Name, plugin::DeclaredPlugin>,
    /// The file from which each selected component was read, and its definitions.
    source_files: Vec<(ComponentKey, PathBuf, Vec<Definition>)>,
}

/// A component, or the failure to read one, before selection.
struct ParsedComponent {
    kind: Kind,
    /// The declared name.
    name: String,
    /// The file or directory name, which is also a selector.
    alias: String,
    /// The package or entry that contains the component.
    scope: Name,
    file: Option<PathBuf>,
    /// The values that define a server or hooks.
    definitions: Vec<Definition>,
    /// References to other components.
    references: Vec<String>,
    /// `true` if the component is not selected, and only its names are known.
    is_unread: bool,
    result: Result<Component, Diagnostic>,
}

impl ParsedComponent {
    /// Creates a component of `scope` that has no file and no alias.
    fn new(kind: Kind, name: &str, scope: &Name, result: Result<Component, Diagnostic>) -> Self {
        let (alias, file, definitions, references, is_unread) = Default::default();
        let (name, scope) = (name.to_owned(), scope.clone());
        Self { kind, name, alias, scope, file, definitions, references, is_unread, result }
    }
}

impl Collector {
    pub(crate) fn new(request: &Request, cache: LoadCache) -> Self {
        let (parsed, listings, entry_errors, roots, plugins, source_files) = Default::default();
        // `exclude` is checked against every declared name.
        let name_lookup =
            if request.exclude.is_empty() { NameLookup::Path } else { NameLookup::FrontMatter };
        Self {
            cache,
            selection: Selection::new(request),
            name_lookup,
            parsed,
            listings,
            entry_errors,
            roots,
            plugins,
            source_files,
        }
    }

    /// Replaces `old` with `new` in `only` and `exclude`. Returns `true` if either contained `old`.
    pub(crate) fn replace_selector(&mut self, old: &str, new: &str) -> bool {
        self.selection.replace_selector(old, new)
    }

    /// Accepts `selector` in `exclude`, although it names no component. Returns `false` if
    /// `exclude` contains `selector`.
    pub(crate) fn register_optional_selector(&mut self, selector: String) -> bool {
        let is_excluded = self.selection.excludes(&selector);
        self.selection.add_known_selector(selector);
        !is_excluded
    }

    /// Records that the entry `name` cannot be read. `error` is reported if the entry is selected.
    pub(crate) fn reject_entry(&mut self, name: &str, error: Diagnostic) {
        self.entry_errors.push((name.to_owned(), error));
    }

    /// Returns `true` if the entry `name` is selected, and not just searched for a component.
    pub(crate) fn selects_entry(&self, name: &str) -> bool {
        self.selection.selects_entry(name)
    }

    /// Returns `true` if `only` has the selector `name`, which no entry has consumed yet.
    pub(crate) fn has_selector(&self, name: &str) -> bool {
        self.selection.has_selector(name)
    }

    /// Selects the whole entry `name`, although the request does not.
    pub(crate) fn require_entry(&mut self, name: Name) {
        self.selection.require_entry(name);
    }

    /// Returns `true` if `only` has a selector that matches nothing read so far.
    pub(crate) fn has_unmatched_selectors(&self) -> bool {
        self.selection.find_unmatched_selectors(&self.parsed).next().is_some()
    }
}

/// Returns the name under which the entry `name` of a marketplace or catalog is read.
pub(crate) fn to_scope_name(name: &str) -> Option<Name> {
    Name::new_or_slugify(name)
}
