//! The output of a finished process, with assertions.

use std::process::{Command, Output};

use serde_json::Value;

/// The exit code and output of a finished process.
#[derive(Debug)]
pub struct CommandOutput {
    /// The exit code, or `None` if a signal terminated the process.
    pub code: Option<i32>,
    /// The captured stdout.
    pub stdout: String,
    /// The captured stderr.
    pub stderr: String,
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let decode_stream = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: decode_stream(&output.stdout),
            stderr: decode_stream(&output.stderr),
        }
    }
}

impl CommandOutput {
    /// Runs `command` to completion and captures its output.
    pub fn capture(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")).into()
    }

    /// Returns stdout followed by stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "unexpected exit code; output:\n{}", self.text());
        self
    }

    /// Asserts success.
    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit_code(0)
    }

    /// Asserts that stdout or stderr contains `text`.
    #[track_caller]
    pub fn assert_contains(self, text: &str) -> Self {
        assert!(self.text().contains(text), "expected `{text}` in:\n{}", self.text());
        self
    }

    /// Asserts that neither stdout nor stderr contains `text`.
    #[track_caller]
    pub fn assert_not_contains(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "did not expect `{text}` in:\n{}", self.text());
        self
    }

    /// Parses stdout, which must be one JSON document.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}
