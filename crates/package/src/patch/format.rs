//! Reads and writes patch files: a unified diff, in which each file is followed by its merge base.
//!
//! `base` and `content` lines contain deflated bytes in base64. With the base in the patch, a merge
//! needs no older revision, which a `path` source and a fresh clone do not have.

use std::{
    io::{Read, Write},
    iter::Peekable,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use diagnostics::{Diagnostic, Position};
use flate2::{Compression, bufread::DeflateDecoder, write::DeflateEncoder};
use protocol::RelPath;
use similar::TextDiff;

use super::{
    Changes, PatchFile,
    change::{Base, FileChange, decode_text},
};

const HEADER: &str = "providerctl patch 1";
const FILE_PREFIX: &str = "diff --git a/";

/// Number of bytes that one `base` or `content` line encodes.
const BYTES_PER_LINE: usize = 84;

/// Renders `changes`, or returns `None` if there are none.
pub(super) fn render_changes(changes: &Changes) -> Option<String> {
    let sections = changes.iter().map(|(path, change)| render_change(path, change));
    (!changes.is_empty()).then(|| format!("{HEADER}\n{}", sections.collect::<String>()))
}

fn render_change(path: &RelPath, FileChange { base, bytes, executable }: &FileChange) -> String {
    let mut text = format!("{FILE_PREFIX}{path} b/{path}\n");
    let (label, old_text) = match base {
        Base::Absent => ("new file mode", Some("")),
        Base::Text(old_text) => ("new mode", Some(old_text.as_str())),
        Base::Digest(_) => ("new mode", None),
    };
    text.extend(executable.map(|bit| format!("{label} {}\n", if bit { 100755 } else { 100644 })));
    match (bytes, old_text.zip(bytes.as_deref().and_then(decode_text))) {
        (None, _) => text.push_str("deleted file\n"),
        (Some(bytes), None) => text.push_str(&encode_lines("content", bytes)),
        (Some(_), Some((old_text, new_text))) => {
            let old_name =
                if *base == Base::Absent { "/dev/null".into() } else { format!("a/{path}") };
            let diff = TextDiff::from_lines(old_text, &new_text);
            text.push_str(&diff.unified_diff().header(&old_name, &format!("b/{path}")).to_string());
        }
    }
    match base {
        Base::Absent => {}
        Base::Digest(digest) => text.push_str(&format!("base-digest {digest}\n")),
        Base::Text(old_text) => text.push_str(&encode_lines("base", old_text.as_bytes())),
    }
    text
}

fn encode_lines(label: &str, bytes: &[u8]) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::best());
    // Writing to a vector cannot fail.
    let deflated_bytes =
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default();
    let lines = deflated_bytes.chunks(BYTES_PER_LINE);
    lines.map(|chunk| format!("{label} {}\n", BASE64_STANDARD.encode(chunk))).collect()
}

/// Parses `text`, which is untrusted and has LF line endings.
pub(super) fn parse_changes(text: &str) -> Result<Changes, Diagnostic> {
    let create_error = |line: &str, message: String| {
        let offset = line.as_ptr().addr() - text.as_ptr().addr();
        Diagnostic::error(message).at(Position::from_offset(text, offset))
    };
    let mut lines = text.trim_start_matches('\n').lines().peekable();
    if lines.next().map(str::trim_end) != Some(HEADER) {
        return Err(Diagnostic::error(format!("the first line is not `{HEADER}`")));
    }
    let (mut changes, mut remaining_len) = (Changes::new(), PatchFile::MAX_LEN);
    while let Some(first_line) = lines.find(|line| !line.is_empty()) {
        let path = parse_path(first_line).map_err(|cause| create_error(first_line, cause))?;
        let mut section = Section::default();
        while let Some(line) = lines.next_if(|line| !line.starts_with(FILE_PREFIX)) {
            section.add_line(line, &path, &mut lines).map_err(|cause| create_error(line, cause))?;
        }
        let change = (section.into_change(&mut remaining_len))
            .map_err(|cause| create_error(first_line, format!("the change to `{path}` {cause}")))?;
        if changes.insert(path, change).is_some() {
            return Err(create_error(first_line, "the patch changes this file twice".into()));
        }
    }
    Ok(changes)
}

fn parse_path(line: &str) -> Result<RelPath, String> {
    let names = line.strip_prefix(FILE_PREFIX).unwrap_or_default();
    let path = names.get(..names.len().saturating_sub(" b/".len()) / 2).unwrap_or_default();
    if names != format!("{path} b/{path}") {
        return Err(format!("expected `{FILE_PREFIX}PATH b/PATH`"));
    }
    let is_in_git = path.split('/').any(|segment| segment.eq_ignore_ascii_case(".git"));
    (RelPath::new(path).ok().filter(|_| !is_in_git))
        .ok_or_else(|| format!("`{path}` is not a path inside the component"))
}

/// The lines of a patch for one file.
#[derive(Default)]
struct Section<'a> {
    is_new: bool,
    is_deleted: bool,
    executable: Option<bool>,
    base_digest: Option<&'a str>,
    base: String,
    content: String,
    hunks: Vec<Hunk>,
}

/// Consecutive lines of a file, before and after a change.
#[derive(Default)]
struct Hunk {
    /// The zero-based index of the first of `old_lines` in the base.
    start: usize,
    old_lines: Vec<String>,
    new_lines: Vec<String>,
}

impl<'a> Section<'a> {
    /// Adds `line`, and for a hunk header the hunk's lines from `rest`.
    fn add_line(
        &mut self,
        line: &'a str,
        path: &RelPath,
        rest: &mut Peekable<impl Iterator<Item = &'a str>>,
    ) -> Result<(), String> {
        let is_name = |name: &str, prefix| name.strip_prefix(prefix) == Some(path.as_str());
        match line.split_once(' ').unwrap_or((line, "")) {
            ("", "") | ("---", "/dev/null") => {}
            ("---", name) if is_name(name, "a/") => {}
            ("+++", name) if is_name(name, "b/") => {}
            ("new", mode @ ("mode 100644" | "mode 100755")) => {
                self.executable = Some(mode.ends_with("755"));
            }
            ("new", mode @ ("file mode 100644" | "file mode 100755")) => {
                (self.is_new, self.executable) = (true, Some(mode.ends_with("755")));
            }
            ("deleted", "file") => self.is_deleted = true,
            ("base-digest", digest) => self.base_digest = Some(digest),
            ("base", data) => self.base.push_str(data),
            ("content", data) => self.content.push_str(data),
            ("@@", ranges) => {
                self.hunks.push(Hunk::parse(ranges, rest).ok_or("invalid hunk header")?)
            }
            _ => return Err(format!("unexpected line in the change to `{path}`")),
        }
        Ok(())
    }

    fn into_change(self, remaining_len: &mut u64) -> Result<FileChange, String> {
        let base = match (self.is_new, self.base_digest, self.base.is_empty()) {
            (true, None, true) => Base::Absent,
            (false, Some(digest), true) => {
                Base::Digest(digest.parse().map_err(|_| "has an invalid `base-digest`")?)
            }
            (false, None, false) => {
                let bytes = inflate_data(&self.base, remaining_len)?;
                Base::Text(decode_text(&bytes).ok_or("has a `base` that is not text")?)
            }
            _ => return Err("needs one of `new file mode`, `base` and `base-digest`".into()),
        };
        let bytes = match (&base, self.is_deleted, self.content.is_empty(), self.hunks.is_empty()) {
            (Base::Digest(_), true, true, true) => None,
            (Base::Absent | Base::Digest(_), false, false, true) => {
                Some(inflate_data(&self.content, remaining_len)?)
            }
            (Base::Absent, false, true, _) => Some(apply_hunks("", self.hunks)?),
            (Base::Text(text), false, true, _) => Some(apply_hunks(text, self.hunks)?),
            _ => return Err("has lines that contradict each other".into()),
        };
        Ok(FileChange { base, bytes, executable: self.executable })
    }
}

impl Hunk {
    /// Reads a hunk whose header has `ranges`. Line counts are ignored, so a user may add lines.
    fn parse<'a>(ranges: &str, rest: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Self> {
        let old_range = ranges.strip_prefix('-')?.split(' ').next()?;
        let line_number: usize = old_range.split(',').next()?.parse().ok()?;
        let (mut hunk, mut blank_count) = (Self::default(), 0);
        let is_hunk_line = |line: &&str| line.is_empty() || line.starts_with([' ', '-', '+']);
        while let Some(line) = rest.next_if(is_hunk_line) {
            // An editor may have trimmed the space of a blank context line.
            let Some((sign, text)) = line.split_at_checked(1) else {
                blank_count += 1;
                continue;
            };
            let ending = rest.next_if(|line| line.starts_with('\\')).map_or("\n", |_| "");
            for (lines, other_sign) in [(&mut hunk.old_lines, "+"), (&mut hunk.new_lines, "-")] {
                lines.extend(std::iter::repeat_n("\n".to_owned(), blank_count));
                lines.extend((sign != other_sign).then(|| [text, ending].concat()));
            }
            blank_count = 0;
        }
        hunk.start =
            if old_range.ends_with(",0") { line_number } else { line_number.saturating_sub(1) };
        Some(hunk)
    }
}

fn apply_hunks(base: &str, hunks: Vec<Hunk>) -> Result<Vec<u8>, &'static str> {
    let lines: Vec<_> = base.split_inclusive('\n').collect();
    let (mut text, mut copied_count) = (String::new(), 0);
    for Hunk { start, old_lines, new_lines } in hunks {
        let end = start.saturating_add(old_lines.len());
        let skipped_lines = lines.get(copied_count..start);
        let (skipped_lines, _) = (skipped_lines
            .zip(lines.get(start..end).filter(|old| **old == old_lines)))
        .ok_or("has a hunk that does not match its `base`")?;
        text.extend(skipped_lines.iter().copied());
        text.extend(new_lines);
        copied_count = end;
    }
    text.extend(lines[copied_count..].iter().copied());
    Ok(text.into_bytes())
}

/// Decodes `data`, and subtracts the length of the result from `remaining_len`.
fn inflate_data(data: &str, remaining_len: &mut u64) -> Result<Vec<u8>, String> {
    let deflated_bytes = BASE64_STANDARD.decode(data).map_err(|_| "has invalid base64 data")?;
    let mut bytes = Vec::new();
    (DeflateDecoder::new(&deflated_bytes[..]).take(*remaining_len + 1).read_to_end(&mut bytes))
        .map_err(|_| "has invalid deflate data")?;
    *remaining_len = (remaining_len.checked_sub(bytes.len() as u64))
        .ok_or_else(|| format!("expands past the limit of {} MiB", PatchFile::MAX_LEN >> 20))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::patch::FileContent;

    fn generate_file() -> impl Strategy<Value = Option<FileContent>> {
        let text =
            r"(a|é| |\n|\n|\n|\r\n|\+\+ b/x|-- a/x|@@ -1 |base |\\|diff --git a/){0,24}\x00?";
        proptest::option::of(
            (text, any::<bool>())
                .prop_map(|(text, executable)| FileContent { bytes: text.into(), executable }),
        )
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_change_round_trips(files in [(generate_file(), generate_file()), (generate_file(), generate_file())]) {
            let changes: Changes = (["x", "y b/z"].into_iter().zip(&files))
                .filter_map(|(path, (old, new))| {
                    Some((path.parse().unwrap(), FileChange::compute(old.as_ref(), new.as_ref())?))
                })
                .collect();
            if let Some(text) = render_changes(&changes) {
                prop_assert_eq!(parse_changes(&text).unwrap(), changes);
            }
        }
    }
}
