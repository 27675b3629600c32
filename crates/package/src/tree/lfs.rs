//! Recognizes Git LFS pointers, which a repository stores in place of a file's content.

use diagnostics::Diagnostic;
use protocol::Digest;

/// The size limit of a pointer in the Git LFS specification.
const MAX_POINTER_BYTES: usize = 1024;

const VERSION_LINES: [&str; 2] =
    ["version https://git-lfs.github.com/spec/v1", "version https://hawser.github.com/spec/v1"];

/// Returns the digest of the content that `bytes` point to, if they are a pointer.
pub(crate) fn parse_pointer(bytes: &[u8]) -> Option<Digest> {
    if bytes.len() >= MAX_POINTER_BYTES || !bytes.starts_with(b"version ") {
        return None;
    }
    let mut lines = str::from_utf8(bytes).ok()?.trim_end().lines();
    lines.next().filter(|line| VERSION_LINES.contains(line))?;
    lines.next_back()?.strip_prefix("size ")?.parse::<u64>().ok()?;
    let digest = lines.next_back()?.strip_prefix("oid ")?.parse().ok()?;
    lines.all(|line| line.starts_with("ext-")).then_some(digest)
}

/// Fails if `bytes` are a pointer.
pub(super) fn reject_pointer(bytes: &[u8]) -> Result<(), Diagnostic> {
    if parse_pointer(bytes).is_none() {
        return Ok(());
    }
    Err(Diagnostic::error("the file is a Git LFS pointer, and its content is not in the source")
        .hint(
            "run `git lfs pull` in a clone of the repository, and use the clone as a `path` source",
        ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complete_pointer_is_recognized() {
        let digest = Digest::of("content");
        let pointer = format!("{}\noid {digest}\nsize 7\n", VERSION_LINES[0]);
        for (text, is_pointer) in [
            (pointer.clone(), true),
            (pointer.replace('\n', "\r\n"), true),
            (pointer.replace("oid", "ext-0-gzip sha256:00\noid"), true),
            (format!("A pointer looks like this:\n{pointer}"), false),
            (format!("{pointer}is what a pointer looks like\n"), false),
            (VERSION_LINES[0].to_owned(), false),
        ] {
            assert_eq!(parse_pointer(text.as_bytes()), is_pointer.then_some(digest), "{text}");
        }
    }
}
