//! The level of detail of text output.

/// The level of detail that `-v` selects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verbosity {
    /// Long lists are grouped or truncated.
    Normal,
    /// Every item is listed.
    Verbose,
}

impl Verbosity {
    pub(crate) fn is_verbose(self) -> bool {
        self == Self::Verbose
    }

    /// Returns `normal_limit`, or no limit if the output is verbose.
    pub(crate) fn select_limit(self, normal_limit: usize) -> usize {
        if self.is_verbose() { usize::MAX } else { normal_limit }
    }
}
