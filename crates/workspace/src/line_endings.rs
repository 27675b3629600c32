//! Compares outputs across git's line ending conversion, as with `core.autocrlf`.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use diagnostics::{IoContext, Result};
use protocol::{Digest, Hasher, RelPath, delta::FileState};

use crate::output::compute_output_digest;

/// The number of file extensions that [`matches_output_digest`] tries. Bounds its running time.
const MAX_EXTENSION_COUNT: usize = 16;

/// The state of a file as it is on disk, and with each kind of line ending.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LineEndingVariants {
    /// The state of the unconverted file.
    pub raw: FileState,
    lf: FileState,
    crlf: FileState,
}

impl LineEndingVariants {
    /// Creates the variants of content that is not converted.
    pub fn from_exact(state: FileState) -> Self {
        Self { raw: state, lf: state, crlf: state }
    }

    /// Reads the file at `path`, whose state is `raw`.
    pub fn read(path: &Path, raw: FileState) -> Result<Self> {
        let convert_file = |file| Self::from_reader(BufReader::new(file), raw);
        File::open(path).and_then(convert_file).path_context("read", path)
    }

    fn from_reader(mut reader: impl BufRead, raw: FileState) -> io::Result<Self> {
        let (mut lf, mut crlf, mut line) = (Hasher::default(), Hasher::default(), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 {
            // Git does not convert binary files.
            if line.contains(&0) {
                return Ok(Self::from_exact(raw));
            }
            let text = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n"));
            for (hasher, terminator) in [(&mut lf, "\n"), (&mut crlf, "\r\n")] {
                match text {
                    Some(text) => hasher.update(text).update(terminator),
                    None => hasher.update(&line),
                };
            }
            line.clear();
        }
        let [lf, crlf] = [lf, crlf].map(|hasher| FileState { digest: hasher.finish(), ..raw });
        Ok(Self { raw, lf, crlf })
    }

    /// Returns `true` if the file differs from `state` at most in its line endings.
    pub fn contains(&self, state: FileState) -> bool {
        [self.raw, self.lf, self.crlf].contains(&state)
    }
}

/// Returns the first of `expected` that the file at `path` differs from only in line endings.
///
/// Returns its `actual` digest if that is itself expected, or if none matches.
pub fn normalize_digest(
    path: &Path,
    actual: Digest,
    expected: &[Option<Digest>],
) -> Result<Digest> {
    if expected.contains(&Some(actual)) {
        return Ok(actual);
    }
    let to_state = |digest| FileState { digest, executable: false };
    let variants = LineEndingVariants::read(path, to_state(actual))?;
    Ok(expected
        .iter()
        .flatten()
        .copied()
        .find(|digest| variants.contains(to_state(*digest)))
        .unwrap_or(actual))
}

/// Returns `true` if `files` have the output digest `expected`, ignoring line endings.
///
/// One digest covers all files, so their original line endings are unknown. The candidates are LF
/// throughout, CRLF throughout, and CRLF for one extension only, such as `.bat`.
pub fn matches_output_digest(
    files: &[(Option<&RelPath>, LineEndingVariants)],
    expected: Digest,
) -> bool {
    let matches_selection = |select: &dyn Fn(&str, &LineEndingVariants) -> FileState| {
        let states = files.iter().map(|(name, file)| (*name, select(get_extension(*name), file)));
        compute_output_digest(states) == expected
    };
    if matches_selection(&|_, file| file.raw)
        || matches_selection(&|_, file| file.lf)
        || matches_selection(&|_, file| file.crlf)
    {
        return true;
    }
    let text_files = files.iter().filter(|(_, file)| file.lf != file.crlf);
    let extensions: BTreeSet<_> = text_files.map(|(name, _)| get_extension(*name)).collect();
    extensions.into_iter().take(MAX_EXTENSION_COUNT).any(|crlf_extension| {
        matches_selection(&|extension, file| {
            if extension == crlf_extension { file.crlf } else { file.lf }
        })
    })
}

fn get_extension(name: Option<&RelPath>) -> &str {
    name.and_then(|name| name.file_name().rsplit_once('.')).map_or("", |(_, extension)| extension)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_state(text: &str) -> FileState {
        FileState { digest: Digest::of(text), executable: false }
    }

    #[test]
    fn variants_differ_only_in_line_endings() -> io::Result<()> {
        let cases = [
            ("a\r\nb\r\n", "a\nb\n", true),
            ("a\nb", "a\r\nb", true),
            ("a\r\nb\n", "a\nb\n", true),
            ("a\r\nb\r\n", "a\nb", false),
            ("a\rb\r", "a\nb\n", false),
            ("a\r\n\0", "a\n\0", false),
        ];
        for (actual, other, expected) in cases {
            let variants =
                LineEndingVariants::from_reader(actual.as_bytes(), compute_state(actual))?;
            assert_eq!(variants.contains(compute_state(other)), expected, "{actual:?} {other:?}");
        }
        Ok(())
    }
}
