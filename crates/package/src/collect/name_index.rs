//! Finds the name that a selector is a typo of, without comparing it to every name.

use diagnostics::find_similar_name;

/// The largest edit distance that [`find_similar_name`] accepts.
const MAX_EDIT_DISTANCE: usize = 3;

/// Names, sorted by their lowercase form, so that those with a common prefix are adjacent.
pub(super) struct NameIndex<'a>(Vec<(Vec<char>, &'a str)>);

impl<'a> NameIndex<'a> {
    pub(super) fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().map(|name| (to_key(name), name)).collect();
        names.sort_unstable();
        Self(names)
    }

    /// Returns the result of [`find_similar_name`] for `name` and all indexed names.
    pub(super) fn find_most_similar_name(&self, name: &str) -> Option<&'a str> {
        let (query, mut rest, mut candidates) = (to_key(name), &self.0[..], Vec::new());
        while let Some(((key, candidate), following)) = rest.split_first() {
            rest = match find_distant_prefix(key, &query) {
                Some(prefix) => &rest[rest.partition_point(|(key, _)| key.starts_with(prefix))..],
                None => {
                    candidates.push(*candidate);
                    following
                }
            };
        }
        find_similar_name(name, candidates)
    }
}

fn to_key(name: &str) -> Vec<char> {
    name.to_lowercase().chars().collect()
}

/// Returns a prefix of `key` that no name within [`MAX_EDIT_DISTANCE`] of `query` starts with.
fn find_distant_prefix<'k>(key: &'k [char], query: &[char]) -> Option<&'k [char]> {
    // The last three rows of the table of optimal string alignment distances, oldest first.
    let mut rows: [Vec<usize>; 3] = std::array::from_fn(|_| (0..=query.len()).collect());
    for (i, &key_char) in key.iter().enumerate() {
        rows.rotate_left(1);
        let [older, previous, row] = &mut rows;
        row[0] = i + 1;
        for (j, &query_char) in query.iter().enumerate() {
            let substitution_cost = previous[j] + usize::from(key_char != query_char);
            row[j + 1] = substitution_cost.min(previous[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && key_char == query[j - 1] && key[i - 1] == query_char {
                row[j + 1] = row[j + 1].min(older[j - 1] + 1);
            }
        }
        if row.iter().all(|distance| *distance > MAX_EDIT_DISTANCE) {
            return Some(&key[..=i]);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn index_agrees_with_a_full_scan(name in "[abcB]{1,12}", names in vec("[abcB]{0,12}", 0..40)) {
            let names = names.iter().map(String::as_str);
            let expected = find_similar_name(&name, names.clone());
            prop_assert_eq!(NameIndex::new(names).find_most_similar_name(&name), expected);
        }
    }
}
