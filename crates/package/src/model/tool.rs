//! Parses and classifies the names of tools.

use crate::Tool;

impl Tool {
    /// The names of the tools that a read-only agent has.
    pub const READ_ONLY_NAMES: [&str; 3] = ["Read", "Grep", "Glob"];

    /// Parses the tools in `text`, separated by commas or whitespace outside parentheses.
    pub fn parse_list(text: &str) -> Vec<Self> {
        let mut depth = 0_usize;
        let tokens = text.split(|c: char| {
            match c {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && (c == ',' || c.is_whitespace())
        });
        let tokens = tokens.map(|token| token.trim_matches(['[', ']', '"', '\'']));
        tokens.filter(|token| !token.is_empty()).map(Self::parse).collect()
    }

    fn parse(token: &str) -> Self {
        match token.split_once('(') {
            Some((name, rest)) => {
                let pattern = rest.strip_suffix(')').unwrap_or(rest);
                Self { name: name.to_owned(), pattern: Some(pattern.to_owned()) }
            }
            None => Self::from_name(token),
        }
    }

    /// Creates a tool with no pattern.
    pub(crate) fn from_name(name: &str) -> Self {
        Self { name: name.to_owned(), pattern: None }
    }

    /// Returns `true` if the tool runs shell commands.
    pub fn is_shell(&self) -> bool {
        ["Bash", "PowerShell", "shell", "*"].iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }
}
