//! Computes the digests that decide which sessions share a server's process, and its cached lists.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use protocol::{Digest, Hasher};

use super::json::Json;
use crate::{Caller, McpServer, Values, local_command::LocalCommand, program::find_code_argument};

/// The variables that describe one terminal, shell or login session.
const SESSION_VARIABLES: [&str; 14] = [
    "ATUIN_HISTORY_ID",
    "COLUMNS",
    "DESKTOP_STARTUP_ID",
    "FNM_MULTISHELL_PATH",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LINES",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHLVL",
    "STY",
    "WINDOW",
    "WINDOWID",
];

/// Last words in the names of session variables.
const SESSION_SUFFIXES: [&str; 7] =
    ["_PID", "_SESSION", "_SESSION_ID", "_SESSION_KEY", "SESSIONID", "_TTY", "_WINDOW_ID"];

/// First words in the names of variables that a terminal or a harness sets for its own use.
const PROGRAM_WORDS: [&str; 20] = [
    "ALACRITTY",
    "ANTHROPIC",
    "CLAUDE",
    "CODEX",
    "COPILOT",
    "CURSOR",
    "GEMINI",
    "GHOSTTY",
    "GNOME",
    "KITTY",
    "KONSOLE",
    "OPENCODE",
    "QWEN",
    "SSH",
    "TERMINATOR",
    "TILIX",
    "TMUX",
    "VSCODE",
    "WEZTERM",
    "ZELLIJ",
];

impl McpServer<'_> {
    /// Hashes the inputs that determine the server's process: its workspace, definition and values,
    /// its working directory, and the versions of its program and script.
    pub(super) fn compute_identity(&self, caller: &Caller, values: &Values) -> Digest {
        let mut hasher = Hasher::default();
        add_field(&mut hasher, self.workspace.state_dir());
        add_field(&mut hasher, self.get_base_dir(caller));
        add_field(&mut hasher, Json::new(&(&self.name, &self.approved)).as_str());
        for variable in self.variables() {
            add_field(&mut hasher, Json::new(&values.get(&variable.name)).as_str());
        }
        for file in self.find_program_files(caller, values) {
            add_file_version(&mut hasher, &file);
        }
        hasher.finish()
    }

    /// Extends `identity` by the variables that the server inherits, which can change its lists.
    pub(super) fn compute_cache_key(&self, identity: Digest, caller: &Caller) -> Digest {
        let mut hasher = Hasher::default();
        hasher.update(identity.as_bytes());
        for (name, value) in self.list_inherited_variables(caller) {
            if !is_session_variable(&name.to_string_lossy()) {
                add_field(&mut hasher, name);
                add_field(&mut hasher, value);
            }
        }
        hasher.finish()
    }

    /// Finds the server's command and script. A locked server has its version in its definition.
    fn find_program_files(&self, caller: &Caller, values: &Values) -> Vec<PathBuf> {
        if self.approved.server.options.launch.package.is_some() {
            return Vec::new();
        }
        let Some(local_command) = LocalCommand::expand(self, caller, values) else {
            return Vec::new();
        };
        let program = local_command.to_program_search(caller).find_program(&local_command.command);
        program
            .into_iter()
            .chain(find_code_argument(&local_command.args, &local_command.dir))
            .collect()
    }
}

fn add_field(hasher: &mut Hasher, field: impl AsRef<OsStr>) {
    let bytes = field.as_ref().as_encoded_bytes();
    hasher.update(bytes.len().to_le_bytes()).update(bytes);
}

fn add_file_version(hasher: &mut Hasher, file: &Path) {
    add_field(hasher, file.canonicalize().unwrap_or_default());
    let version = file.metadata().ok().map(|stat| (stat.len(), stat.modified().ok()));
    add_field(hasher, Json::new(&version).as_str());
}

/// Returns `true` if the variable `name` is likely to differ between two otherwise equal sessions.
fn is_session_variable(name: &str) -> bool {
    let first_word = name.split('_').next().unwrap_or(name);
    first_word.is_empty()
        || SESSION_VARIABLES.contains(&name)
        || SESSION_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || (PROGRAM_WORDS.contains(&first_word) && !name.ends_with("_API_KEY"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn session_variables_are_recognized_by_whole_words() {
        for name in ["_", "KITTY_PID", "TERM_SESSION_ID", "CLAUDE_CODE_SSE_PORT", "SSH_TTY"] {
            assert!(is_session_variable(name), "{name}");
        }
        for name in [
            "GITHUB_TOOLSETS",
            "READ_ONLY",
            "MY_CLAUDE_MODE",
            "PROJECT_ID",
            "DB_PATH",
            "GEMINI_API_KEY",
        ] {
            assert!(!is_session_variable(name), "{name}");
        }
    }
}
