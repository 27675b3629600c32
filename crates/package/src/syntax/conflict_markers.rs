//! Reads text that has git's merge conflict markers.

/// The shortest conflict marker that git writes by default.
const OPENING_MARKER: &str = "<<<<<<<";

/// Returns `true` if a line of `text` starts a merge conflict.
pub(crate) fn has_conflict_markers(text: &str) -> bool {
    let is_line_start = |(index, _)| index == 0 || text[..index].ends_with('\n');
    text.contains('<') && text.match_indices(OPENING_MARKER).any(is_line_start)
}

/// Returns `text` with our side of each conflict, and with theirs. Omits the base that diff3 adds.
pub fn split_conflict_sides(text: &str) -> Option<[String; 2]> {
    #[derive(Clone, Copy, PartialEq)]
    enum Section {
        Common,
        Ours,
        Base,
        Theirs,
    }

    if !has_conflict_markers(text) {
        return None;
    }
    let (mut ours, mut theirs) = (String::new(), String::new());
    let (mut section, mut marker_len) = (Section::Common, 0);
    for line in text.split_inclusive('\n') {
        let first_char = line.chars().next()?;
        let run_len = line.chars().take_while(|c| *c == first_char).count();
        // A conflict that is nested in the base has longer markers.
        match (section, first_char, run_len == marker_len) {
            (Section::Common, ..) if line.starts_with(OPENING_MARKER) => {
                (section, marker_len) = (Section::Ours, run_len);
            }
            (Section::Ours, '|', true) => section = Section::Base,
            (Section::Ours | Section::Base, '=', true) => section = Section::Theirs,
            (Section::Theirs, '>', true) => section = Section::Common,
            (Section::Common, ..) => {
                [&mut ours, &mut theirs].into_iter().for_each(|side| *side += line)
            }
            (Section::Ours, ..) => ours += line,
            (Section::Base, ..) => {}
            (Section::Theirs, ..) => theirs += line,
        }
    }
    (section == Section::Common).then_some([ours, theirs])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_has_the_common_lines_and_its_conflicting_lines() {
        let nested_conflict = "<<<<<<<<< a\nx\n=========\ny\n>>>>>>>>> b\n";
        let cases = [
            (
                "a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> topic\nd\n".into(),
                Some(["a\nb\nd\n", "a\nc\nd\n"]),
            ),
            ("<<<<<<< HEAD\r\n=======\r\nc\r\n>>>>>>> topic".into(), Some(["", "c\r\n"])),
            (
                format!("<<<<<<< a\nb\n||||||| base\n{nested_conflict}=======\nc\n>>>>>>> b\n"),
                Some(["b\n", "c\n"]),
            ),
            ("<<<<<<< HEAD\nb\n=======\nc\n".into(), None),
            ("version = \"<<<<<<< text\"\n".into(), None),
        ];
        for (text, expected) in cases {
            assert_eq!(
                split_conflict_sides(&text),
                expected.map(|sides| sides.map(String::from)),
                "{text}"
            );
        }
    }
}
