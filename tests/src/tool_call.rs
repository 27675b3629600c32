//! The tool calls that `mock-model` makes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// One model turn that calls a tool.
///
/// Harnesses name their tools differently, so a call lists candidates. The mock calls the first
/// candidate that a request offers. If a request offers no candidate, the mock answers with text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs of tool name and input. A string is the input of a free-form tool. `NAMESPACE/NAME`
    /// is a deferred tool of Codex, which counts as offered if the request offers the tool search.
    pub candidates: Vec<(String, Value)>,
}

impl ToolCall {
    /// The environment variable that passes a JSON array of calls to `mock-model`.
    pub const VARIABLE: &str = "MOCK_MODEL_CALLS";

    /// Creates a call of the tool `name`.
    pub fn new(name: &str, input: Value) -> Self {
        Self { candidates: vec![(name.into(), input)] }
    }

    /// Adds the tool `name` as another candidate.
    pub fn with_candidate(mut self, name: &str, input: Value) -> Self {
        self.candidates.push((name.into(), input));
        self
    }

    /// Creates a call that runs `command` with the harness's shell tool.
    pub fn run_shell(command: &str) -> Self {
        let described_command = json!({"command": command, "description": "test"});
        Self::new("Bash", json!({"command": command}))
            .with_candidate("bash", described_command.clone())
            .with_candidate("bash", json!({"command": command}))
            .with_candidate("run_shell_command", json!({"command": command}))
            .with_candidate("exec_command", json!({"cmd": command}))
            .with_candidate("shell_command", json!({"command": command}))
            .with_candidate("run_terminal_command", described_command)
            .with_candidate("terminal", json!({"command": command, "security_risk": "LOW"}))
    }

    /// Creates a call that creates the file at the absolute `path` with the single line `line`.
    pub fn write_file(path: &str, line: &str) -> Self {
        let content = format!("{line}\n");
        let input = json!({"file_path": path, "content": content});
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n");
        let creation = json!({"command": "create", "path": path, "file_text": content, "security_risk": "LOW"});
        Self::new("Write", input.clone())
            .with_candidate("Write", json!({"path": path, "content": content}))
            .with_candidate("write_file", input.clone())
            .with_candidate("write_file", json!({"path": path, "content": content}))
            .with_candidate("write", input)
            .with_candidate("create", json!({"path": path, "file_text": content}))
            .with_candidate("file_editor", creation)
            .with_candidate("apply_patch", patch.into())
    }
}
