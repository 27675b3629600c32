//! Performs three-way merges. Every text has LF line endings.

use std::ops::Range;

use similar::{Algorithm, DiffTag, MergeResolution, TextMerge, capture_diff_slices};

use super::{FileContent, MergeStrategy};

/// The first part of a file that a patch and its source both change.
#[derive(Debug)]
pub(super) enum MergeConflict {
    /// A side adds, deletes or replaces the whole file.
    File,
    /// The first conflicting line of each side, at the one-based `line_number` of the source.
    Lines { line_number: usize, patched: String, source: String },
}

/// Merges the changes from `base` to `patched` into `source`.
pub(super) fn merge_lines(
    base: &str,
    patched: &str,
    source: &str,
    strategy: MergeStrategy,
) -> Result<String, MergeConflict> {
    let merge = TextMerge::from_lines(base, patched, source);
    let mut merged_text = String::with_capacity(source.len());
    for region in merge.regions() {
        let mut patched_lines = region.ours_range().filter_map(|index| merge.ours_line(index));
        let mut source_lines = region.theirs_range().filter_map(|index| merge.theirs_line(index));
        let lines: Vec<_> = match (region.resolution(), strategy) {
            (MergeResolution::Conflict, MergeStrategy::Fail) => {
                return Err(MergeConflict::Lines {
                    line_number: region.theirs_range().start + 1,
                    patched: patched_lines.next().unwrap_or_default().trim().to_owned(),
                    source: source_lines.next().unwrap_or_default().trim().to_owned(),
                });
            }
            (MergeResolution::Ours, _)
            | (MergeResolution::Conflict, MergeStrategy::PreferPatch) => patched_lines.collect(),
            _ => source_lines.collect(),
        };
        for line in lines {
            // The last line of one side may be followed by lines of the other.
            merged_text
                .extend((!merged_text.is_empty() && !merged_text.ends_with('\n')).then_some('\n'));
            merged_text.push_str(line);
        }
    }
    Ok(merged_text)
}

/// Applies the edit from `installed` to `edited` to `source`, from which `installed` was rendered.
///
/// Rendering changes the lines around an edit and the quoting within a line, which a line merge
/// reports as a conflict. The result of the fallbacks must be checked with [`includes_edit`].
pub(super) fn transfer_edit(installed: &str, edited: &str, source: &str) -> Option<String> {
    let transfer_split = |split: fn(&str) -> Vec<&str>| {
        transfer_tokens(&split(installed), &split(edited), &split(source))
    };
    (merge_lines(installed, edited, source, MergeStrategy::Fail).ok())
        .or_else(|| transfer_split(|text| text.split_inclusive('\n').collect()))
        .or_else(|| transfer_split(split_words))
}

/// Splits `text` into runs of alphanumeric characters, and single other characters.
fn split_words(text: &str) -> Vec<&str> {
    let parts = text.split_inclusive(|character: char| !character.is_alphanumeric());
    let pairs = parts
        .map(|part| part.split_at(part.find(|c: char| !c.is_alphanumeric()).unwrap_or(part.len())));
    pairs.flat_map(<[_; 2]>::from).filter(|token| !token.is_empty()).collect()
}

/// Applies each change from `installed` to `edited` to `source`, if it has the changed tokens.
fn transfer_tokens(installed: &[&str], edited: &[&str], source: &[&str]) -> Option<String> {
    let mut source_indexes = vec![None; installed.len()];
    for operation in capture_diff_slices(Algorithm::Myers, installed, source) {
        if let (DiffTag::Equal, old, new) = operation.as_tag_tuple() {
            old.zip(new).for_each(|(old, new)| source_indexes[old] = Some(new));
        }
    }
    let get_index = |index: usize| source_indexes.get(index).copied().flatten();
    let map_range = |range: Range<usize>| {
        if range.is_empty() {
            let after_previous = range.start.checked_sub(1).and_then(get_index).map(|i| i + 1);
            return after_previous.or(get_index(range.start)).map(|index| index..index);
        }
        let start = get_index(range.start)?;
        let mapped_range = start..start + range.len();
        range.map(get_index).eq(mapped_range.clone().map(Some)).then_some(mapped_range)
    };
    let (mut result, mut copied_count) = (Vec::new(), 0);
    for operation in capture_diff_slices(Algorithm::Myers, installed, edited) {
        let (tag, old, new) = operation.as_tag_tuple();
        if tag != DiffTag::Equal {
            let replaced_range = map_range(old)?;
            result.extend_from_slice(source.get(copied_count..replaced_range.start)?);
            result.extend_from_slice(&edited[new]);
            copied_count = replaced_range.end;
        }
    }
    result.extend_from_slice(&source[copied_count..]);
    Some(result.concat())
}

/// Returns `true` if `result` has every change from `installed` to `edited`, ignoring whitespace
/// at the end of the file.
pub fn includes_edit(installed: &FileContent, edited: &FileContent, result: &FileContent) -> bool {
    let to_text = |file: &FileContent| Some(format!("{}\n", file.to_text()?.trim_end()));
    match [installed, edited, result].map(to_text) {
        [Some(installed), Some(edited), Some(result)] => {
            merge_lines(&installed, &edited, &result, MergeStrategy::Fail)
                .is_ok_and(|merged| merged == result)
        }
        _ => edited.bytes == result.bytes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_of_a_rendered_file_is_transferred_to_its_source() {
        let source = "---\ndescription: Reads code\n---\nOne.\nTwo.\n";
        let installed_text = "description = \"Reads code\"\nprompt = '''\nOne.\nTwo.\n'''\n";
        let cases = [
            ("One.\n", "First.\n", Some("---\ndescription: Reads code\n---\nFirst.\nTwo.\n")),
            (
                "Two.\n",
                "Two.\nSix.\n",
                Some("---\ndescription: Reads code\n---\nOne.\nTwo.\nSix.\n"),
            ),
            ("code", "tests", Some("---\ndescription: Reads tests\n---\nOne.\nTwo.\n")),
            ("prompt", "text", None),
        ];
        for (old, new, expected) in cases {
            let result = transfer_edit(installed_text, &installed_text.replace(old, new), source);
            assert_eq!(result.as_deref(), expected, "{old:?} to {new:?}");
        }
    }
}
