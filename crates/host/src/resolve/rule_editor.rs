//! Decides how `disable`, `enable` and `add` change the `disabled` list of a manifest.

use std::collections::BTreeSet;

use diagnostics::Result;
use package::Name;
use workspace::{
    Manifest,
    manifest::{DisabledRule, Selector},
};

use super::{
    disabled::{Packages, build_index},
    names::NameIndex,
};

/// The rules of a manifest, edited in memory so that the manifest's text is rewritten once.
pub(crate) struct RuleEditor<'a> {
    index: NameIndex<'a>,
    /// The rules of the manifest and then the appended rules, each with the occurrences that it
    /// matches.
    rules: Vec<(DisabledRule, BTreeSet<usize>)>,
    /// The indexes in `rules` of the rules that match each occurrence, in ascending order.
    matching_rules: Vec<Vec<usize>>,
    removed_indexes: BTreeSet<usize>,
    /// The number of rules that the manifest has.
    original_count: usize,
}

/// The changes to the `disabled` list of the highest layer.
pub(crate) struct RuleChanges {
    pub removed_rules: Vec<DisabledRule>,
    pub added_rules: Vec<DisabledRule>,
}

impl<'a> RuleEditor<'a> {
    /// Creates an editor of the rules of `manifest`, whose methods accept only `selectors`.
    pub(crate) fn new(
        manifest: &'a Manifest,
        packages: &Packages<'a>,
        selectors: &[Selector],
    ) -> Self {
        let index = build_index(manifest, packages, selectors);
        let mut editor = Self {
            matching_rules: vec![Vec::new(); index.occurrences.len()],
            index,
            rules: Vec::new(),
            removed_indexes: BTreeSet::new(),
            original_count: manifest.disabled.len(),
        };
        manifest.disabled.iter().for_each(|rule| editor.append_rule(rule.clone()));
        editor
    }

    /// Returns `true` if `selector` matches a component, and the rules disable each match.
    pub(crate) fn is_disabled(&self, selector: &Selector) -> bool {
        let matches = self.index.find_matches(selector);
        !matches.is_empty() && self.are_all_disabled(&matches)
    }

    /// Makes `rule` take effect. The first `inherited_count` rules belong to lower layers, and are
    /// never removed.
    pub(crate) fn set_rule(&mut self, rule: DisabledRule, inherited_count: usize) -> Result<()> {
        let matches = self.index.find_matches(&rule.selector);
        let mut equivalent_indexes = self.find_equivalent_rules(&rule.selector, &matches);
        equivalent_indexes
            .retain(|index| *index >= inherited_count && !self.removed_indexes.contains(index));
        let has_equivalent = !equivalent_indexes.is_empty();
        if matches.is_empty() && (rule.is_disabled || !has_equivalent) {
            return Err(self.index.create_not_found_error(&rule.selector));
        }
        if rule.is_disabled && has_equivalent && self.are_all_disabled(&matches) {
            return Ok(());
        }
        let is_enabled = !has_equivalent && !self.are_all_disabled(&matches);
        if !rule.is_disabled && is_enabled && rule.selector.qualifier.is_none() {
            return self.enable_components(&rule.selector.name, inherited_count);
        }
        self.removed_indexes.extend(equivalent_indexes);
        // Enabling a package keeps the components that were disabled individually.
        let is_in_effect = match rule.is_disabled {
            true => has_equivalent && self.are_all_disabled(&matches),
            false => matches.is_empty() || !self.are_all_disabled(&matches),
        };
        if !is_in_effect {
            self.append_rule(rule);
        }
        Ok(())
    }

    /// Enables the disabled components called `name`, which a package or entry of that name shadows.
    fn enable_components(&mut self, name: &Name, inherited_count: usize) -> Result<()> {
        for selector in self.index.list_component_selectors(name) {
            if self.is_disabled(&selector) {
                self.set_rule(DisabledRule { selector, is_disabled: false }, inherited_count)?;
            }
        }
        Ok(())
    }

    /// Returns the combined effect of the calls of [`set_rule`](Self::set_rule).
    pub(crate) fn into_changes(self) -> RuleChanges {
        let (mut removed_rules, mut added_rules) = (Vec::new(), Vec::new());
        for (index, (rule, _)) in self.rules.into_iter().enumerate() {
            match (index < self.original_count, self.removed_indexes.contains(&index)) {
                (true, true) => removed_rules.push(rule),
                (false, false) => added_rules.push(rule),
                _ => {}
            }
        }
        RuleChanges { removed_rules, added_rules }
    }

    fn append_rule(&mut self, rule: DisabledRule) {
        let matches = self.index.find_matches(&rule.selector);
        for &occurrence in &matches {
            self.matching_rules[occurrence].push(self.rules.len());
        }
        self.rules.push((rule, matches));
    }

    /// Returns the indexes of the rules that match exactly `matches`, or that have `selector` if
    /// `matches` is empty.
    fn find_equivalent_rules(&self, selector: &Selector, matches: &BTreeSet<usize>) -> Vec<usize> {
        let Some(&occurrence) = matches.first() else {
            let has_selector = |index: &usize| self.rules[*index].0.selector == *selector;
            return (0..self.rules.len()).filter(has_selector).collect();
        };
        let candidates = self.matching_rules[occurrence].iter().copied();
        candidates.filter(|&index| self.rules[index].1 == *matches).collect()
    }

    /// Returns `true` if the last rule that matches each of `occurrences` disables it.
    fn are_all_disabled(&self, occurrences: &BTreeSet<usize>) -> bool {
        occurrences.iter().all(|&occurrence| {
            let mut indexes = self.matching_rules[occurrence].iter();
            let last_index = indexes.rfind(|index| !self.removed_indexes.contains(index));
            last_index.is_some_and(|&index| self.rules[index].0.is_disabled)
        })
    }
}
