//! Parses the `#!` line of a script.

use std::{fs::File, io::Read, path::Path};

/// The number of bytes of a `#!` line that the kernel reads.
const MAX_LINE_LEN: u64 = 256;

/// Returns the interpreter and arguments in the `#!` line of `path`. The result is empty if the
/// file is unreadable or is not a script.
pub fn read_shebang(path: &Path) -> Vec<String> {
    let mut prefix = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(MAX_LINE_LEN).read_to_end(&mut prefix));
    let text = String::from_utf8_lossy(prefix.strip_prefix(b"#!").unwrap_or_default());
    text.lines().take(1).flat_map(str::split_whitespace).map(str::to_owned).collect()
}
