//! Recognizes the result of a write that a power failure interrupted.

/// Returns `true` if `copy` is a prefix of `content`, except for zeros from a power failure.
pub fn is_partial_copy(copy: &[u8], content: &[u8]) -> bool {
    copy.len() <= content.len()
        && copy.iter().zip(content).all(|(actual, expected)| actual == expected || *actual == 0)
}

#[cfg(test)]
mod tests {
    use super::is_partial_copy;

    #[test]
    fn partial_copy_is_a_prefix_with_optional_zeros() {
        for (copy, expected) in [
            ("", true),
            ("ab", true),
            ("abc", true),
            ("a\0\0", true),
            ("ax", false),
            ("abcd", false),
        ] {
            assert_eq!(is_partial_copy(copy.as_bytes(), b"abc"), expected, "{copy:?}");
        }
    }
}
