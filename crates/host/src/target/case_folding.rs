//! Relates paths that a case-insensitive file system treats as one.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use icu_normalizer::DecomposingNormalizerBorrowed;
use protocol::RelPath;

/// Returns `path` in a form that is equal for all of its case and normalization variants.
pub(crate) fn fold_path(path: &str) -> Cow<'_, str> {
    if !path.is_ascii() {
        let decomposed_text = DecomposingNormalizerBorrowed::new_nfd().normalize(path);
        // Converting to upper case first folds pairs such as `ς` and `σ`, or `ß` and `ss`.
        decomposed_text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
    } else if path.bytes().any(|byte| byte.is_ascii_uppercase()) {
        path.to_ascii_lowercase().into()
    } else {
        path.into()
    }
}

/// Returns those of `added` that differ from one of `removed` only by case or normalization, and
/// for which `is_same_file` returns `true`.
pub(super) fn find_equivalent_paths(
    removed: &[RelPath],
    added: impl Iterator<Item = RelPath>,
    is_same_file: impl Fn(&RelPath, &RelPath) -> bool,
) -> HashSet<RelPath> {
    let removed_paths: HashMap<_, _> =
        removed.iter().map(|path| (fold_path(path.as_str()), path)).collect();
    let is_equivalent = |new: &RelPath| {
        removed_paths
            .get(&*fold_path(new.as_str()))
            .is_some_and(|&old| old != new && is_same_file(old, new))
    };
    added.filter(is_equivalent).collect()
}
