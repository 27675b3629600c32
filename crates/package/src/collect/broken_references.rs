//! Reports references between components that selection or renaming breaks.

use std::collections::{BTreeSet, HashMap};

use diagnostics::Diagnostic;

use super::{ParsedComponent, select::Selection};
use crate::{
    Kind,
    parse::reference::{find_references, is_name_char, iter_texts},
};

/// Adds a warning to each of `selected` that refers to an `excluded` or renamed component.
///
/// Returns the selectors of the referenced skills that `selection` omits without naming them in
/// `exclude`.
pub(super) fn report_broken_references(
    selected: &mut [ParsedComponent],
    excluded: &[ParsedComponent],
    selection: &Selection,
) -> BTreeSet<String> {
    let mut referenced_skills = BTreeSet::new();
    let mut broken_references = HashMap::new();
    for parsed in excluded {
        let is_suggested = parsed.kind == Kind::Skill
            && (parsed.result.is_ok() || parsed.is_unread)
            && !parsed.iter_selectors().any(|selector| selection.excludes(&selector));
        record_broken_references(&mut broken_references, parsed, None, is_suggested);
    }
    for parsed in selected.iter() {
        if let Ok(component) = &parsed.result {
            record_broken_references(
                &mut broken_references,
                parsed,
                Some(component.name.as_str()),
                false,
            );
        }
    }
    if broken_references.is_empty() {
        return referenced_skills;
    }
    for parsed in selected {
        let Ok(component) = &parsed.result else { continue };
        let prompt_references: Vec<_> = iter_texts(component).flat_map(find_references).collect();
        let unqualified_words =
            iter_texts(component).flat_map(|text| text.split(|c| !is_name_char(c)));
        let words = parsed
            .references
            .iter()
            .chain(&prompt_references)
            .map(String::as_str)
            .chain(unqualified_words);
        let reasons: BTreeSet<_> = words
            .filter_map(|word| broken_references.get(&(parsed.scope.to_string(), word.to_owned())))
            .filter(|(name, ..)| *name != parsed.name)
            .collect();
        for (_, reason, selector) in reasons {
            let mut warning = Diagnostic::warning(format!("it refers to {reason}"));
            if let Some(selector) = selector {
                warning = warning
                    .hint(format!("to install it too, `add` the source with `--only {selector}`"));
                referenced_skills.insert(selector.clone());
            }
            parsed.add_remark(warning);
        }
    }
    referenced_skills
}

/// Map from entry and reference to the name of the unresolved component, the reason, and the
/// selector that would add the component.
type BrokenReferences = HashMap<(String, String), (String, String, Option<String>)>;

fn record_broken_references(
    broken_references: &mut BrokenReferences,
    parsed: &ParsedComponent,
    installed_name: Option<&str>,
    is_suggested: bool,
) {
    let ParsedComponent { kind, name, alias, scope, .. } = parsed;
    let mut record_reference = |prefix: &str, word: &str| {
        let reason = match installed_name {
            Some(new) if new == word => return,
            Some(new) => format!("{kind} `{word}`, which is installed as `{new}`"),
            None => format!("{kind} `{name}`, which is not selected"),
        };
        let selector = is_suggested.then(|| format!("{kind}:{name}"));
        broken_references
            .insert((scope.to_string(), [prefix, word].concat()), (name.clone(), reason, selector));
    };
    match kind {
        Kind::Skill => {
            record_reference("../", alias);
            record_reference(":", name);
        }
        // An agent is referenced by its unqualified name; a one-word name could be ordinary prose.
        Kind::Agent if name.contains('-') => record_reference("", name),
        Kind::Agent | Kind::Command => record_reference(":", name),
        _ => {}
    }
}
