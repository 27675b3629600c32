//! Finds the components that the name of a package, an entry or a component selects.

use std::collections::BTreeSet;

use diagnostics::{Error, ErrorKind};
use foldhash::{HashMap, HashSet};
use package::{Kind, Name, Package};
use workspace::{
    ComponentId, Manifest,
    manifest::{Qualifier, Selector},
};

/// One occurrence of a component. Several entries may contain the same component.
pub(crate) struct Occurrence<'a> {
    pub package: Option<&'a Name>,
    pub entry: Option<&'a Name>,
    pub kind: Kind,
    pub name: &'a Name,
    /// The component's names in its source, if they differ from `name`.
    source_names: &'a [String],
    /// The plugin that the component is a member of.
    plugin: Option<&'a Name>,
}

impl Occurrence<'_> {
    pub(crate) fn to_id(&self) -> ComponentId {
        ComponentId::new(self.package, self.kind, self.name)
    }

    /// Returns `true` if the item `selector` of a package's `only` or `exclude` names this
    /// component by its installed name.
    pub(crate) fn matches_installed_name(&self, selector: &str) -> bool {
        self.strip_kind(selector) == self.name.as_str()
    }

    /// Returns `true` if `selector` names this component by a name that only its source uses.
    pub(crate) fn matches_source_name(&self, selector: &str) -> bool {
        self.source_names.iter().any(|name| name == self.strip_kind(selector))
    }

    fn strip_kind<'s>(&self, selector: &'s str) -> &'s str {
        selector.strip_prefix(&format!("{}:", self.kind)).unwrap_or(selector)
    }

    /// Iterates over the selectors that match this occurrence.
    fn iter_selectors(&self) -> impl Iterator<Item = (Qualifier, &Name)> {
        let selectors = [
            (Qualifier::Package, self.package),
            (Qualifier::Entry, self.entry),
            (Qualifier::Component(self.kind), Some(self.name)),
            (Qualifier::Component(Kind::Plugin), self.plugin),
        ];
        selectors.into_iter().filter_map(|(qualifier, name)| Some((qualifier, name?)))
    }
}

/// The components of a manifest, indexed for a set of selectors.
pub(crate) struct NameIndex<'a> {
    pub occurrences: Vec<Occurrence<'a>>,
    /// The indexes of the occurrences that each name matches, with the qualifier that it needs.
    matches: HashMap<Name, Vec<(Qualifier, usize)>>,
}

impl<'a> NameIndex<'a> {
    /// Indexes the servers of `manifest` and the components of `packages`, for `selectors` only.
    pub(crate) fn new<'s>(
        manifest: &'a Manifest,
        packages: impl Iterator<Item = (&'a Name, &'a Package)>,
        selectors: impl Iterator<Item = &'s Selector>,
    ) -> Self {
        let to_server = |name| Occurrence {
            package: None,
            entry: None,
            kind: Kind::Mcp,
            name,
            source_names: &[],
            plugin: None,
        };
        let mut occurrences: Vec<_> = manifest.mcp.keys().map(to_server).collect();
        packages.for_each(|(name, package)| add_occurrences(name, package, &mut occurrences));
        let mut matches: HashMap<_, _> =
            selectors.map(|selector| (selector.name.clone(), Vec::new())).collect();
        for (index, occurrence) in occurrences.iter().enumerate() {
            for (qualifier, name) in occurrence.iter_selectors() {
                if let Some(list) = matches.get_mut(name) {
                    list.push((qualifier, index));
                }
            }
        }
        Self { occurrences, matches }
    }

    /// Returns the qualifier of `selector`, or else that of the package or entry with its name.
    pub(crate) fn infer_qualifier(&self, selector: &Selector) -> Option<Qualifier> {
        let matches = self.matches.get(&selector.name)?;
        let is_used = |qualifier: &Qualifier| matches.iter().any(|(other, _)| other == qualifier);
        selector
            .qualifier
            .or_else(|| [Qualifier::Package, Qualifier::Entry].into_iter().find(is_used))
    }

    /// Returns the indexes of the occurrences that `selector` matches.
    pub(crate) fn find_matches(&self, selector: &Selector) -> BTreeSet<usize> {
        let expected = self.infer_qualifier(selector);
        let matches = self.matches.get(&selector.name).into_iter().flatten();
        (matches.filter(|(qualifier, _)| expected.is_none_or(|expected| expected == *qualifier)))
            .map(|(_, index)| *index)
            .collect()
    }

    /// Lists `KIND:NAME` for each kind of component that is called `name`.
    pub(crate) fn list_component_selectors(&self, name: &Name) -> Vec<Selector> {
        let qualifiers = self.matches.get(name).into_iter().flatten();
        let kinds: BTreeSet<_> = qualifiers
            .filter_map(|(qualifier, _)| match qualifier {
                Qualifier::Component(kind) => Some(*kind),
                Qualifier::Package | Qualifier::Entry => None,
            })
            .collect();
        let to_selector =
            |kind| Selector { qualifier: Some(Qualifier::Component(kind)), name: name.clone() };
        kinds.into_iter().map(to_selector).collect()
    }

    /// Returns the error for a `selector` that matches nothing.
    pub(crate) fn create_not_found_error(&self, selector: &Selector) -> Error {
        let known_selectors = self.occurrences.iter().flat_map(Occurrence::iter_selectors);
        let known_selectors: BTreeSet<_> = (known_selectors.map(|(qualifier, name)| {
            let qualifier = selector.qualifier.map(|_| qualifier);
            Selector { qualifier, name: name.clone() }.to_string()
        }))
        .collect();
        let message = format!("the manifest has no package, entry or component named `{selector}`");
        Error::new(ErrorKind::NotFound, message)
            .with_suggestion(&selector.to_string(), known_selectors)
    }
}

fn add_occurrences<'a>(
    name: &'a Name,
    package: &'a Package,
    occurrences: &mut Vec<Occurrence<'a>>,
) {
    let iter_components =
        || package.components.iter().filter(|component| component.kind() != Kind::Root);
    let mut entries: HashMap<_, HashSet<_>> = HashMap::default();
    for (entry, kind, name) in &package.entry_members {
        entries.entry((*kind, name)).or_default().insert(entry);
    }
    for component in iter_components() {
        let (kind, plugin) =
            (component.kind(), component.plugin.as_ref().map(|member| &member.plugin));
        let source_names = package
            .source_names
            .get(&(kind, component.name.clone()))
            .map_or(&[][..], Vec::as_slice);
        let create_occurrence = |entry| Occurrence {
            package: Some(name),
            entry,
            kind,
            name: &component.name,
            source_names,
            plugin,
        };
        match entries.get(&(kind, &component.name)) {
            Some(entries) => {
                occurrences.extend(entries.iter().map(|entry| create_occurrence(Some(*entry))))
            }
            None => occurrences.push(create_occurrence(None)),
        }
    }
}
