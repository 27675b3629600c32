//! Indexes the entries and components of a source, for a search or a selection.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use providerctl_fs::Dir;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Collector, ParsedComponent, to_scope_name};
use crate::{
    Body, Component, Format, Kind, Listing, Package, Permissions, parse::skill,
    tree::StatFingerprint,
};

/// The entries of a source and the components in them, or else the components of a package.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SourceIndex {
    /// The name that a marketplace or package declares.
    pub title: Option<String>,
    /// The format of the source.
    pub format: Format,
    /// The items. Each entry precedes its components.
    pub items: Vec<IndexItem>,
    /// `true` if some files were not cached, so that descriptions or components are missing.
    pub is_partial: bool,
    /// The stats of the files that were read, by local directory.
    fingerprints: Vec<(PathBuf, Vec<StatFingerprint>)>,
}

/// An entry or a component.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexItem {
    /// The name of the entry or component.
    pub name: String,
    /// The kind of a component; `None` for an entry.
    pub kind: Option<Kind>,
    /// The entry that contains the component.
    pub entry: Option<String>,
    /// The declared description, on one line.
    pub description: String,
    /// Additional search text: the title, categories and translations.
    pub keywords: Vec<String>,
    /// The required permissions, unless the content is in another source.
    pub permissions: Option<Permissions>,
}

impl SourceIndex {
    /// Creates the index of a plain package from its `items`.
    pub(crate) fn from_items(items: Vec<IndexItem>) -> Self {
        Self { items, ..Self::default() }
    }

    /// Returns `true` if `stat` shows that no local file of the index has changed.
    pub fn is_fresh(&self) -> bool {
        self.fingerprints.iter().all(|(root, fingerprints)| {
            Dir::open(root).is_ok_and(|root| {
                fingerprints.par_iter().with_min_len(32).all(|entry| entry.is_fresh(&root))
            })
        })
    }

    /// Returns the selectors for `only` that select the item at `index`, but no other item with the
    /// same name.
    pub fn build_selectors(&self, index: usize) -> Vec<String> {
        let item = &self.items[index];
        let mut same_name_items = self.items.iter().filter(|other| other.name == item.name);
        let Some(kind) = item.kind.filter(|_| same_name_items.clone().count() > 1) else {
            return vec![item.name.clone()];
        };
        let is_ambiguous = same_name_items.any(|other| other.kind == item.kind && other != item);
        let entry = item.entry.clone().filter(|_| is_ambiguous);
        entry.into_iter().chain([format!("{kind}:{}", item.name)]).collect()
    }
}

impl IndexItem {
    /// Creates an item without keywords or permissions.
    pub fn new(name: String, kind: Option<Kind>, description: &str) -> Self {
        let description = Vec::from_iter(description.split_whitespace()).join(" ");
        Self { name, kind, description, ..Self::default() }
    }

    fn from_entry(listing: Listing, components: &[Self]) -> Self {
        let permissions = components.iter().flat_map(|item| item.permissions.iter().flatten());
        Self {
            keywords: listing.title.into_iter().chain(listing.keywords).collect(),
            permissions: listing.remote.is_none().then(|| permissions.copied().collect()),
            ..Self::new(listing.name, None, &listing.description.unwrap_or_default())
        }
    }

    /// Describes `parsed`. An unreadable component has only its name, and only if `keeps_unread`.
    fn from_component(parsed: &ParsedComponent, keeps_unread: bool) -> Option<Self> {
        let new_item = |description| Self::new(parsed.name.clone(), Some(parsed.kind), description);
        let Ok(component) = &parsed.result else { return keeps_unread.then(|| new_item("")) };
        let description = describe_component(component).unwrap_or_default();
        Some(Self {
            permissions: Some(component.compute_required_permissions()),
            ..new_item(&description)
        })
    }
}

/// Returns the description that `component` declares.
pub(crate) fn describe_component(component: &Component) -> Option<String> {
    match &component.body {
        Body::Skill(skill) => skill::read_description(skill),
        Body::Agent(agent) => Some(agent.description.clone()),
        Body::Command(command) => command.description.clone(),
        _ => None,
    }
}

impl Collector {
    /// Builds the index of everything that was read for `package`.
    pub(crate) fn into_source_index(self, package: Package, is_partial: bool) -> SourceIndex {
        let to_scoped_item = |parsed: &ParsedComponent| {
            Some((parsed.scope.clone(), IndexItem::from_component(parsed, is_partial)?))
        };
        let components: Vec<_> = self.parsed.par_iter().filter_map(to_scoped_item).collect();
        let (mut items_by_scope, mut seen_keys) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (scope, item) in components {
            if seen_keys.insert((scope.clone(), item.kind, item.name.clone())) {
                items_by_scope.entry(scope).or_default().push(item);
            }
        }
        let mut items = Vec::new();
        for listing in self.listings {
            let components =
                to_scope_name(&listing.name).and_then(|name| items_by_scope.remove(&name));
            let mut entry = IndexItem::from_entry(listing, components.as_deref().unwrap_or(&[]));
            // One item represents an entry and a component that have the same name.
            let (same_name_items, other_items): (Vec<_>, Vec<_>) =
                components.into_iter().flatten().partition(|item| item.name == entry.name);
            entry.keywords.extend(same_name_items.into_iter().map(|item| item.description));
            let name = entry.name.clone();
            items.push(entry);
            items.extend(
                other_items.into_iter().map(|item| IndexItem { entry: Some(name.clone()), ..item }),
            );
        }
        items.extend(items_by_scope.into_values().flatten());
        let (title, format) = (package.title, package.format);
        SourceIndex {
            title,
            format,
            items,
            is_partial,
            fingerprints: self.cache.into_fingerprints(),
        }
    }
}
