//! Evaluates the `disabled` list of a manifest.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use diagnostics::{Diagnostic, Result};
use foldhash::HashSet;
use package::{Body, Component, Kind, Name, Package};
use workspace::{
    ComponentId, Manifest, ManifestFile, Workspace,
    manifest::{DisabledRule, Selector},
};

use super::{dependencies::DependencyGraph, names::NameIndex, sources::SourceCache};

/// The loaded packages of a manifest, by name.
pub(crate) type Packages<'a> = BTreeMap<&'a Name, &'a Package>;

/// The components that a manifest disables.
#[derive(Default)]
pub(crate) struct DisabledSet {
    /// Each disabled component, with the index of the rule that disables it.
    pub components: BTreeMap<ComponentId, usize>,
    /// The components of dependencies that no enabled package needs, or that another package has.
    omitted_components: BTreeSet<ComponentId>,
    /// The rules that match nothing.
    pub unused_rules: Vec<DisabledRule>,
}

/// Indexes `packages` for the rules of `manifest`, and for `selectors`.
pub(crate) fn build_index<'a>(
    manifest: &'a Manifest,
    packages: &Packages<'a>,
    selectors: &[Selector],
) -> NameIndex<'a> {
    let selectors = manifest.disabled.iter().map(|rule| &rule.selector).chain(selectors);
    NameIndex::new(manifest, packages.iter().map(|(name, package)| (*name, *package)), selectors)
}

/// Returns the index of the last of `rules` that matches each occurrence, if that rule disables it.
fn apply_rules(rules: &[DisabledRule], index: &NameIndex<'_>) -> Vec<Option<usize>> {
    let mut deciding_rules = vec![None; index.occurrences.len()];
    for (rule_index, rule) in rules.iter().enumerate() {
        for occurrence in index.find_matches(&rule.selector) {
            deciding_rules[occurrence] = rule.is_disabled.then_some(rule_index);
        }
    }
    deciding_rules
}

impl DisabledSet {
    /// Applies the rules of `manifest` to its servers and to `packages`.
    pub(crate) fn evaluate(manifest: &Manifest, packages: &Packages<'_>) -> Self {
        if manifest.disabled.is_empty() {
            return Self::default();
        }
        let index = build_index(manifest, packages, &[]);
        let decisions: Vec<_> =
            index.occurrences.iter().zip(apply_rules(&manifest.disabled, &index)).collect();
        // The occurrences of one component are adjacent, and the component is enabled if any of
        // them is.
        let groups = decisions
            .chunk_by(|(a, _), (b, _)| (a.name, a.kind, a.package) == (b.name, b.kind, b.package));
        let components = groups.filter(|group| group.iter().all(|(_, rule)| rule.is_some()));
        let unused_rules =
            manifest.disabled.iter().filter(|rule| index.find_matches(&rule.selector).is_empty());
        Self {
            components: components
                .filter_map(|group| Some((group[0].0.to_id(), group[0].1?)))
                .collect(),
            omitted_components: BTreeSet::new(),
            unused_rules: unused_rules.cloned().collect(),
        }
    }

    /// Omits the duplicates in `graph`, and each dependency whose roots are all disabled.
    pub(crate) fn omit_dependencies(&mut self, graph: &DependencyGraph, packages: &Packages<'_>) {
        let list_ids = |name: &Name| -> Vec<_> {
            let components = packages.get(name).into_iter().flat_map(|package| &package.components);
            let to_id = |item: &Component| ComponentId::new(Some(name), item.kind(), &item.name);
            components.filter(|item| item.kind() != Kind::Root).map(to_id).collect()
        };
        let is_disabled = |root: &Name| {
            let ids = list_ids(root);
            !ids.is_empty() && ids.iter().all(|id| self.components.contains_key(id))
        };
        let unneeded_dependencies = (graph.specs.keys()).filter(|name| {
            !self.components.is_empty() && graph.list_roots(name).iter().all(is_disabled)
        });
        let omitted_ids: Vec<_> = unneeded_dependencies
            .flat_map(list_ids)
            .chain(graph.duplicates.iter().cloned())
            .collect();
        self.omitted_components.extend(omitted_ids);
    }

    /// Returns the enabled `components` of `package`, which is `None` for the manifest's servers.
    /// The disabled members of a plugin are removed, and a root that nothing refers to is omitted.
    pub(crate) fn filter_components<'a>(
        &self,
        package: Option<&Name>,
        components: &'a [Component],
    ) -> Result<Vec<Cow<'a, Component>>> {
        let disabled_keys = self
            .components
            .keys()
            .chain(&self.omitted_components)
            .filter(|id| id.package.as_ref() == package);
        let disabled_keys: HashSet<_> = disabled_keys.map(|id| (id.kind, &id.name)).collect();
        if disabled_keys.is_empty() {
            return Ok(components.iter().map(Cow::Borrowed).collect());
        }
        let is_disabled = |kind: Kind, name: &Name| disabled_keys.contains(&(kind, name));
        let mut enabled_components: Vec<_> =
            components.iter().filter(|item| !is_disabled(item.kind(), &item.name)).collect();
        let roots: HashSet<_> =
            enabled_components.iter().filter_map(|item| item.root.as_ref()).collect();
        enabled_components.retain(|item| item.kind() != Kind::Root || roots.contains(&item.name));
        let remove_disabled_members = |component: &'a Component| {
            let Body::Plugin(plugin) = &component.body else { return Ok(Cow::Borrowed(component)) };
            Ok(match plugin.remove_members(&component.name, is_disabled)? {
                Some(plugin) => Cow::Owned(Component {
                    body: Body::Plugin(Box::new(plugin)),
                    ..component.clone()
                }),
                None => Cow::Borrowed(component),
            })
        };
        enabled_components.into_iter().map(remove_disabled_members).collect()
    }

    /// Returns a warning for each unused rule in the highest layer of `manifest`.
    pub(crate) fn list_warnings(&self, manifest: &ManifestFile) -> Result<Vec<Diagnostic>> {
        let to_warning = |rule: &DisabledRule| {
            let message = format!("`disabled` names `{}`, which matches nothing", rule.selector);
            Diagnostic::warning(message).in_file(&manifest.file.path).hint(format!(
                "correct it, or delete it with `providerctl enable {}`",
                rule.selector
            ))
        };
        Ok(self.list_own_unused_rules(manifest)?.iter().map(to_warning).collect())
    }

    /// Lists the unused rules in the highest layer of `manifest`.
    pub(crate) fn list_own_unused_rules(
        &self,
        manifest: &ManifestFile,
    ) -> Result<Vec<DisabledRule>> {
        if self.unused_rules.is_empty() {
            return Ok(Vec::new());
        }
        let mut rules = manifest.parse_own_layer()?.disabled;
        rules.retain(|rule| self.unused_rules.contains(rule));
        Ok(rules)
    }
}

/// Lists the servers that `manifest` disables: its own, and those of the packages that `workspace`
/// last loaded.
pub fn list_disabled_servers(workspace: &Workspace, manifest: &Manifest) -> BTreeSet<Name> {
    if manifest.disabled.is_empty() {
        return BTreeSet::new();
    }
    let sources = SourceCache::load_or_default(workspace);
    let packages = sources.packages.iter().map(|(name, loaded)| (name, &loaded.package));
    let ids = DisabledSet::evaluate(manifest, &packages.collect()).components.into_keys();
    ids.filter(|id| id.kind == Kind::Mcp).map(|id| id.name).collect()
}
