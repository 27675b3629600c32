//! Applies `only`, `exclude` and `rename` to the entries and components of a package.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use diagnostics::{Code, Diagnostic};

use super::{ParsedComponent, name_index::NameIndex, to_scope_name};
use crate::{
    Kind, Listing, LoadError, Name, Request,
    parse::{get_stem, strip_suffix},
};

/// The selector that matches every entry.
const WILDCARD: &str = "*";

/// The prefix of an `exclude` selector that skips the invalid components of one file.
pub(super) const FILE_PREFIX: &str = "file:";

/// The selectors of a request. A selector is `name` or `kind:name`.
pub(super) struct Selection {
    only: BTreeSet<String>,
    exclude: BTreeSet<String>,
    rename: BTreeMap<String, Name>,
    /// The selected entries, if the source has entries. Their selectors are removed from the sets.
    selected_entries: Option<BTreeSet<Name>>,
    /// `true` if the source has an entry that is not selected.
    omits_entry: bool,
    /// The entries that `only` names.
    named_entries: BTreeSet<String>,
    /// The names of all entries, for suggestions.
    entry_names: Vec<String>,
    /// The valid selectors that match no parsed component: those of plugins and dependencies.
    extra_selectors: Vec<String>,
}

impl Selection {
    pub(super) fn new(request: &Request) -> Self {
        Self {
            only: request.only.iter().cloned().collect(),
            exclude: request.exclude.iter().cloned().collect(),
            rename: request.rename.clone(),
            selected_entries: None,
            omits_entry: false,
            named_entries: BTreeSet::new(),
            entry_names: Vec::new(),
            extra_selectors: Vec::new(),
        }
    }

    /// Returns the indexes of the selected entries. With no selector, a sole entry is selected.
    pub(super) fn select_entries(
        &mut self,
        entries: Vec<Listing>,
    ) -> Result<Vec<usize>, LoadError> {
        let find_entries = |selectors: &mut BTreeSet<String>| -> BTreeSet<usize> {
            (0..entries.len()).filter(|&index| selectors.remove(&entries[index].name)).collect()
        };
        let (is_unset, has_wildcard) = (self.only.is_empty(), self.only.remove(WILDCARD));
        let (mut selected, excluded) =
            (find_entries(&mut self.only), find_entries(&mut self.exclude));
        self.named_entries = selected.iter().map(|&index| entries[index].name.clone()).collect();
        if has_wildcard || (is_unset && !excluded.is_empty()) || (is_unset && entries.len() == 1) {
            selected = (0..entries.len()).collect();
        } else if is_unset && entries.len() > 1 {
            return Err(LoadError::SelectionRequired(entries));
        }
        selected.retain(|index| !excluded.contains(index));
        self.omits_entry = selected.len() < entries.len();
        self.selected_entries = Some(
            selected.iter().filter_map(|&index| to_scope_name(&entries[index].name)).collect(),
        );
        self.entry_names = entries.into_iter().map(|entry| entry.name).collect();
        Ok(selected.into_iter().collect())
    }

    /// Returns `true` if `only` has the selector `name`.
    pub(super) fn has_selector(&self, name: &str) -> bool {
        self.only.contains(name)
    }

    /// Returns `true` if the source is a marketplace or catalog.
    pub(super) fn has_entries(&self) -> bool {
        self.selected_entries.is_some()
    }

    /// Returns `true` if `only` lists names, and so does not select everything.
    pub(super) fn is_explicit(&self) -> bool {
        !self.only.is_empty() && !self.only.contains(WILDCARD)
    }

    /// Returns `true` if the source has no entries, or if every entry is selected.
    pub(super) fn selects_all_entries(&self) -> bool {
        !self.omits_entry
    }

    /// Returns `true` if `only` names the entry `name`.
    pub(super) fn names_entry(&self, name: &str) -> bool {
        self.named_entries.contains(name)
    }

    /// Returns `true` if the entry `name` is selected, and not just searched for a component.
    pub(super) fn selects_entry(&self, name: &str) -> bool {
        let scope = to_scope_name(name);
        self.selected_entries
            .as_ref()
            .is_none_or(|selected| scope.is_some_and(|key| selected.contains(&key)))
    }

    /// Returns `false` if no `kind` of `scope` with these `names` can be selected.
    pub(super) fn may_select(&self, kind: Kind, scope: &Name, names: &[&str]) -> bool {
        let has_matching_selector = |selectors: &BTreeSet<String>| {
            names.iter().any(|name| {
                selectors.contains(*name) || selectors.contains(&format!("{kind}:{name}"))
            })
        };
        (self.is_scope_selected(scope) || has_matching_selector(&self.only))
            && !has_matching_selector(&self.exclude)
    }

    /// Returns `true` if the package or entry `scope` is selected, rather than only searched.
    fn is_scope_selected(&self, scope: &Name) -> bool {
        match &self.selected_entries {
            Some(selected) => selected.contains(scope),
            None => !self.is_explicit(),
        }
    }

    pub(super) fn excludes(&self, selector: &str) -> bool {
        self.exclude.contains(selector)
    }

    /// Accepts `selector` in `exclude` and `rename`, although it matches no parsed component.
    pub(super) fn add_known_selector(&mut self, selector: String) {
        self.extra_selectors.push(selector);
    }

    pub(super) fn find_rename(&self, selector: &str) -> Option<&Name> {
        self.rename.get(selector)
    }

    pub(super) fn replace_selector(&mut self, old: &str, new: &str) -> bool {
        let mut is_replaced = false;
        for selectors in [&mut self.only, &mut self.exclude] {
            if selectors.remove(old) {
                selectors.insert(new.to_owned());
                is_replaced = true;
            }
        }
        is_replaced
    }

    pub(super) fn require_entry(&mut self, entry: Name) {
        self.selected_entries.get_or_insert_default().insert(entry);
    }

    /// Iterates over the selectors of `only` that match none of `parsed`.
    pub(super) fn find_unmatched_selectors(
        &self,
        parsed: &[ParsedComponent],
    ) -> impl Iterator<Item = &String> {
        let known_selectors: HashSet<_> =
            if self.only.is_empty() { HashSet::new() } else { list_selectors(parsed).collect() };
        self.only
            .iter()
            .filter(move |selector| *selector != WILDCARD && !known_selectors.contains(*selector))
    }

    /// Returns `true` if each selector of `only` is the file or directory name of one of `parsed`.
    pub(super) fn has_only_aliases(&self, parsed: &[ParsedComponent]) -> bool {
        self.find_aliases(parsed).len() == self.only.len()
    }

    /// Returns the selectors of `only` that are the file or directory name of one of `parsed`.
    fn find_aliases(&self, parsed: &[ParsedComponent]) -> HashSet<&String> {
        let parsed = if self.only.is_empty() { &[] } else { parsed };
        let selectors = parsed
            .iter()
            .filter(|item| !item.alias.is_empty())
            .flat_map(|item| [format!("{}:{}", item.kind, item.alias), item.alias.clone()]);
        selectors.filter_map(|selector| self.only.get(&selector)).collect()
    }

    /// Returns errors for unmatched `only` or mistyped selectors, and warnings for other unused
    /// selectors.
    pub(super) fn check_selectors(
        &self,
        parsed: &[ParsedComponent],
    ) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
        if self.only.is_empty() && self.exclude.is_empty() && self.rename.is_empty() {
            return Default::default();
        }
        let known_selectors: BTreeSet<_> = list_selectors(parsed)
            .chain(self.entry_names.iter().chain(&self.extra_selectors).cloned())
            .collect();
        let index = NameIndex::new(known_selectors.iter().map(String::as_str));
        let create_unknown_error = |key: &str, selector: &String| {
            let error = Diagnostic::error(format!(
                "`{key}` names `{selector}`, which is not in the package"
            ));
            error.hint(match index.find_most_similar_name(selector) {
                Some(similar) => format!("did you mean `{similar}`?"),
                None => {
                    "`providerctl catalog search SOURCE` lists the contents of a source".to_owned()
                }
            })
        };
        let only_errors = self.find_unmatched_selectors(parsed).map(|selector| {
            create_unknown_error("only", selector).with_code(Code::UnmatchedSelector)
        });
        // A mistyped exclusion would install the component that it is meant to exclude.
        let (mistyped_selectors, stale_selectors): (Vec<_>, Vec<_>) =
            (self.exclude.iter().map(|key| ("exclude", key)))
                .chain(self.rename.keys().map(|key| ("rename", key)))
                .filter(|(_, selector)| {
                    !known_selectors.contains(*selector) && !selector.starts_with(FILE_PREFIX)
                })
                .partition(|(_, selector)| index.find_most_similar_name(selector).is_some());
        let errors = only_errors.chain(
            mistyped_selectors
                .into_iter()
                .map(|(key, selector)| create_unknown_error(key, selector)),
        );
        let to_warning = |(key, selector)| create_unknown_error(key, selector).into_warning();
        (errors.collect(), stale_selectors.into_iter().map(to_warning).collect())
    }

    /// Partitions `parsed` into selected and excluded components.
    ///
    /// A selected entry is included in full, unless `only` also names some of its components.
    pub(super) fn partition(
        &self,
        parsed: Vec<ParsedComponent>,
    ) -> (Vec<ParsedComponent>, Vec<ParsedComponent>) {
        let aliases = self.find_aliases(&parsed);
        // A file or directory name takes precedence, so that it selects without reading other files.
        let is_overridden = |item: &ParsedComponent, selector: &String| {
            aliases.contains(selector) && item.is_named_only_in_front_matter(selector)
        };
        let is_named = |item: &ParsedComponent| {
            !self.only.is_empty()
                && (item.iter_selectors()).any(|selector| {
                    self.only.contains(&selector) && !is_overridden(item, &selector)
                })
        };
        let is_excluded = |item: &ParsedComponent| {
            !self.exclude.is_empty()
                && item.iter_selectors().any(|selector| self.excludes(&selector))
        };
        let narrowed_scopes: HashSet<_> =
            parsed.iter().filter(|item| is_named(item)).map(|item| item.scope.clone()).collect();
        let is_fully_selected = |scope: &Name| match &self.selected_entries {
            Some(selected) => selected.contains(scope) && !narrowed_scopes.contains(scope),
            None => self.only.is_empty() || self.only.contains(WILDCARD),
        };
        (parsed.into_iter()).partition(|item| {
            (is_fully_selected(&item.scope) || is_named(item)) && !is_excluded(item)
        })
    }

    /// Returns `true` if `only` selects `parsed` by name.
    pub(super) fn is_explicitly_selected(&self, parsed: &ParsedComponent) -> bool {
        !self.only.is_empty()
            && parsed.iter_selectors().any(|selector| self.only.contains(&selector))
    }

    /// Returns the name that `rename` assigns to `parsed`.
    pub(super) fn get_new_name(&self, parsed: &ParsedComponent) -> Option<&Name> {
        if self.rename.is_empty() {
            return None;
        }
        parsed.iter_selectors().find_map(|selector| self.rename.get(&selector))
    }
}

impl ParsedComponent {
    /// Iterates over the selectors that match the component, the most specific first.
    pub(super) fn iter_selectors(&self) -> impl Iterator<Item = String> {
        let names = [&self.name, &self.alias].into_iter().filter(|name| !name.is_empty());
        let qualified_names = names.clone().map(|name| format!("{}:{name}", self.kind));
        qualified_names.chain(names.cloned())
    }

    /// Returns `true` if the matching `selector` uses a name that differs from the component's file
    /// or directory name.
    fn is_named_only_in_front_matter(&self, selector: &str) -> bool {
        let file = self.file.as_ref().and_then(|file| file.to_str()).unwrap_or_default();
        let path_name = if self.alias.is_empty() { get_stem(file) } else { &self.alias };
        let name = selector.strip_prefix(&format!("{}:", self.kind)).unwrap_or(selector);
        !matches!(self.kind, Kind::Command | Kind::Instruction)
            && strip_suffix(file, ".md").is_some()
            && name != path_name
            && Name::slugify(path_name).is_none_or(|slug| slug.as_str() != name)
    }
}

fn list_selectors(parsed: &[ParsedComponent]) -> impl Iterator<Item = String> {
    parsed.iter().flat_map(ParsedComponent::iter_selectors)
}
