//! Merges two lockfiles that descend from a common one.

use std::collections::{BTreeMap, BTreeSet};

use super::Lockfile;

impl Lockfile {
    /// Adds the records of the personal lockfile `local`, which take precedence.
    pub fn add_local_records(&mut self, local: Self) {
        let Self {
            packages,
            servers,
            components,
            dependencies,
            disabled,
            base_manifests,
            base_patches,
            inherited: _,
        } = local;
        self.dependencies.extend(dependencies);
        self.packages.extend(packages);
        self.servers.extend(servers);
        self.base_manifests.extend(base_manifests);
        self.base_patches.extend(base_patches);
        self.disabled.extend(disabled);
        for (owner, outputs) in components {
            let merged_outputs = self.components.entry(owner).or_default();
            merged_outputs.retain(|shared_output| {
                !outputs.iter().any(|local_output| {
                    (&local_output.writer, &local_output.key)
                        == (&shared_output.writer, &shared_output.key)
                })
            });
            merged_outputs.extend(outputs);
        }
    }

    /// Applies the changes from `base` to `other`, one package or component at a time.
    ///
    /// Returns `true` if this lockfile had changed one of them differently. That record then has
    /// the value of `other`.
    pub fn merge(&mut self, base: &Self, other: &Self) -> bool {
        let Self {
            packages,
            servers,
            components,
            dependencies,
            disabled,
            base_manifests,
            base_patches,
            inherited,
        } = self;
        inherited.extend(other.inherited.iter().cloned());
        disabled.retain(|rule| other.disabled.contains(rule) || !base.disabled.contains(rule));
        for rule in other.disabled.iter().filter(|rule| !base.disabled.contains(rule)) {
            if !disabled.contains(rule) {
                disabled.push(rule.clone());
            }
        }
        let has_package_conflict = merge_map(packages, &base.packages, &other.packages);
        inherited.retain(|name| !packages.contains_key(name));
        has_package_conflict
            | merge_map(servers, &base.servers, &other.servers)
            | merge_map(dependencies, &base.dependencies, &other.dependencies)
            | merge_map(components, &base.components, &other.components)
            | merge_map(base_manifests, &base.base_manifests, &other.base_manifests)
            | merge_map(base_patches, &base.base_patches, &other.base_patches)
    }
}

fn merge_map<K: Ord + Clone, V: PartialEq + Clone>(
    current: &mut BTreeMap<K, V>,
    base: &BTreeMap<K, V>,
    other: &BTreeMap<K, V>,
) -> bool {
    let mut has_conflict = false;
    for key in base.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
        let (base_value, other_value) = (base.get(key), other.get(key));
        if base_value == other_value {
            continue;
        }
        let replaced_value = match other_value {
            Some(value) => current.insert(key.clone(), value.clone()),
            None => current.remove(key),
        };
        has_conflict |= ![base_value, other_value].contains(&replaced_value.as_ref());
    }
    has_conflict
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TomlFile;

    #[test]
    fn a_merged_package_is_no_longer_inherited() -> diagnostics::Result<()> {
        let parse_lockfile = |text: String| Lockfile::parse(&TomlFile::new("lock", text));
        let digest = protocol::Digest::of("");
        let base = Lockfile::default();
        let other = parse_lockfile(format!(
            "version = 1\n[packages.team]\nsource = 'path:team'\nrequest = '{digest}'\n"
        ))?;
        let mut merged =
            Lockfile { inherited: other.packages.keys().cloned().collect(), ..Lockfile::default() };
        merged.merge(&base, &other);
        assert_eq!((merged.packages.len(), merged.inherited.len()), (1, 0));
        Ok(())
    }

    #[test]
    fn only_a_record_that_both_sides_changed_differently_conflicts() {
        let (old, new, third) = (Some("old"), Some("new"), Some("third"));
        // (base, current, other, expected value, expected conflict)
        let cases = [
            (old, third, old, third, false),
            (None, third, None, third, false),
            (old, old, new, new, false),
            (old, old, None, None, false),
            (None, None, new, new, false),
            (old, new, new, new, false),
            (old, third, new, new, true),
            (old, third, None, None, true),
            (old, None, new, new, true),
        ];
        let to_map =
            |value: Option<&'static str>| BTreeMap::from_iter(value.map(|text| ("key", text)));
        for case @ (base, current, other, expected, expected_conflict) in cases {
            let mut merged = to_map(current);
            let has_conflict = merge_map(&mut merged, &to_map(base), &to_map(other));
            assert_eq!((merged, has_conflict), (to_map(expected), expected_conflict), "{case:?}");
        }
    }
}
