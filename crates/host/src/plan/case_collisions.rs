//! Refuses outputs whose paths differ only by letter case or Unicode normalization.
//!
//! The default file systems of macOS and Windows store such paths as one file, and a repository is
//! shared between systems, so the rule is the same on every platform.

use std::collections::BTreeMap;

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use harness::OutputContent;
use icu_normalizer::DecomposingNormalizerBorrowed;
use rayon::prelude::*;
use workspace::ComponentId;

use super::desired::{DesiredState, create_collision_error};
use crate::target::case_folding::fold_path;

/// A path or one of its ancestors, with the owner of its output.
type PathWithOwner<'a, T> = (&'a str, T);

/// Fails if two paths in `desired` would collide on a case-insensitive file system.
pub(super) fn check_outputs(desired: &DesiredState<'_>) -> Result<()> {
    // Each owner is reported once, although its collision recurs in every harness.
    let mut problems = BTreeMap::new();
    for outputs in desired.outputs.values() {
        let paths = outputs.iter().map(|(key, output)| (key.path.as_str(), &output.owner));
        for [(first, first_owner), (second, owner)] in find_collisions(paths) {
            let reason = format!("write {}", describe_collision(first, second));
            problems
                .entry(owner)
                .or_insert_with(|| create_collision_error(first_owner, owner, reason));
        }
    }
    let outputs: Vec<_> = desired.outputs.values().flat_map(BTreeMap::values).collect();
    let inner_problems = outputs.par_iter().with_min_len(256).filter_map(|output| {
        let OutputContent::Directory(files) = &output.content else { return None };
        let paths = files.iter().map(|(name, _)| (name.as_str(), ()));
        let [(first, ()), (second, ())] = *find_collisions(paths).first()?;
        Some((&output.owner, build_inner_error(&output.owner, first, second)))
    });
    problems.extend(inner_problems.collect::<Vec<_>>());
    Error::check_problems(ErrorKind::Conflict, problems.into_values().collect())
}

/// Returns the pairs among `paths` and their ancestors that differ only by case or normalization.
fn find_collisions<'a, T: Copy>(
    paths: impl Iterator<Item = PathWithOwner<'a, T>>,
) -> Vec<[PathWithOwner<'a, T>; 2]> {
    let mut folded_paths = Vec::new();
    let mut previous_path = "";
    for (path, owner) in paths {
        let ancestor_ends = path.match_indices('/').map(|(index, _)| index);
        let new_ends = ancestor_ends.filter(|&end| !previous_path.starts_with(&path[..=end]));
        for end in new_ends.chain([path.len()]) {
            folded_paths.push((fold_path(&path[..end]), (&path[..end], owner)));
        }
        previous_path = path;
    }
    folded_paths.sort_by(|(first, _), (second, _)| first.cmp(second));
    (folded_paths.array_windows())
        .filter(|[(first_key, first), (second_key, second)]| {
            first_key == second_key && first.0 != second.0
        })
        .map(|[(_, first), (_, second)]| [*first, *second])
        .collect()
}

fn describe_collision(first: &str, second: &str) -> String {
    let normalizer = DecomposingNormalizerBorrowed::new_nfd();
    let is_same_case = normalizer.normalize(first) == normalizer.normalize(second);
    let difference = if is_same_case { "Unicode normalization" } else { "letter case" };
    format!("`{first}` and `{second}`, which differ only by {difference} and are one path on macOS")
}

/// Builds the error for the paths `first` and `second` within one directory of `owner`.
fn build_inner_error(owner: &ComponentId, first: &str, second: &str) -> Diagnostic {
    let problem =
        Diagnostic::error(format!("{owner} contains {}", describe_collision(first, second)))
            .hint("rename or delete one of them in the source");
    let ComponentId { package: Some(package), kind, name } = owner else { return problem };
    problem.hint(format!(
        "or add `exclude = [\"{kind}:{name}\"]` under `[packages.{package}]`; `add` takes `--exclude {kind}:{name}`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_case_and_normalization_variants_collide() {
        let cases: [(&[&str], Option<[&str; 2]>); 8] = [
            (&["A.md", "b.md", "c/A.md"], None),
            (&["a.json", "a.json"], None),
            (&["e.md", "\u{e9}.md"], None),
            (&["README.md", "SKILL.md", "readme.md"], Some(["README.md", "readme.md"])),
            (&["Docs/a.md", "docs/b.md"], Some(["Docs", "docs"])),
            (&["a/Run", "a/run/b"], Some(["a/Run", "a/run"])),
            (&["e\u{301}", "\u{e9}"], Some(["e\u{301}", "\u{e9}"])),
            (&["E\u{301}ς", "\u{e9}σ"], Some(["E\u{301}ς", "\u{e9}σ"])),
        ];
        for (paths, expected) in cases {
            let collisions = find_collisions(paths.iter().map(|&path| (path, ())));
            assert_eq!(
                collisions.first().map(|pair| pair.map(|(path, ())| path)),
                expected,
                "{paths:?}"
            );
        }
    }
}
