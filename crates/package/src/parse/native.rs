//! Detects the harness that an agent or command was written for, and collects its native fields.

use serde_json::Value;

use super::{permission_rules, strip_suffix, tool};
use crate::{Name, Native, syntax::Node};

/// A harness that has its own format for agents and commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SourceHarness {
    Antigravity,
    Claude,
    Codex,
    Copilot,
    Gemini,
    OpenCode,
}

impl SourceHarness {
    /// Detects the format of the agent with `front_matter` in the file `path` of its package.
    pub(super) fn detect_for_agent(path: &str, front_matter: Node<'_>) -> Self {
        let has_suffix = |suffix: &&str| strip_suffix(path, suffix).is_some();
        let tools = front_matter.get("tools").and_then(|tools| tool::read(tools).ok());
        let is_antigravity = tools.as_deref().is_some_and(tool::is_antigravity_list);
        let is_gemini = has_directory(path, ".gemini")
            || ["max_turns", "timeout_mins"].iter().any(|key| front_matter.get(key).is_some())
            || front_matter.get_str("kind") == Some("local")
            || front_matter.get_str("model").is_some_and(|model| model.starts_with("gemini-"))
            || tools.is_some_and(|tools| tools.iter().any(tool::is_gemini_only));
        if [".agent.md", ".chatmode.md"].iter().any(has_suffix) {
            Self::Copilot
        } else if permission_rules::is_opencode_agent(front_matter) {
            Self::OpenCode
        } else if is_antigravity {
            Self::Antigravity
        } else if is_gemini {
            Self::Gemini
        } else if has_opencode_traits(path, front_matter) {
            Self::OpenCode
        } else {
            Self::Claude
        }
    }

    /// Detects the format of the Markdown command with `front_matter` in the file `path`.
    pub(super) fn detect_for_command(path: &str, front_matter: Node<'_>) -> Self {
        let has_key = |key| front_matter.get(key).is_some();
        let is_claude = ["context", "allowed-tools", "argument-hint"].into_iter().any(has_key);
        let is_opencode = has_key("subtask")
            || matches!(front_matter.get_str("agent"), Some("build" | "plan"))
            || has_opencode_traits(path, front_matter);
        if strip_suffix(path, ".prompt.md").is_some() {
            Self::Copilot
        } else if is_opencode && !is_claude {
            Self::OpenCode
        } else {
            Self::Claude
        }
    }

    /// Collects the `members` whose keys are not in `known_keys`, and the `originals` of translated
    /// members.
    ///
    /// Returns `None` for Claude Code's format, which is the neutral format, if no member remains.
    pub(super) fn collect_fields(
        self,
        members: &Value,
        known_keys: &[&str],
        originals: Option<(&str, Value)>,
    ) -> Option<Native> {
        let fields: Vec<_> = (members.as_object().into_iter().flatten())
            .filter(|(key, value)| !known_keys.contains(&key.as_str()) && !value.is_null())
            .map(|(key, value)| (key.clone(), value.to_string()))
            .collect();
        let id = match self {
            Self::Claude if fields.is_empty() => return None,
            Self::Claude => "claude-code",
            Self::Antigravity => "antigravity",
            Self::Codex => "codex",
            Self::Copilot => "copilot",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
        };
        let originals = originals.iter().map(|(key, value)| ((*key).into(), value.to_string()));
        Some(Native { harness: Name::new(id).ok()?, fields, originals: originals.collect() })
    }
}

/// Returns `true` for a file in OpenCode's directory, or with its form of a model: `PROVIDER/MODEL`.
fn has_opencode_traits(path: &str, front_matter: Node<'_>) -> bool {
    let is_qualified = |model: &str| model.contains('/') && !model.starts_with("arn:");
    has_directory(path, ".opencode") || front_matter.get_str("model").is_some_and(is_qualified)
}

fn has_directory(path: &str, name: &str) -> bool {
    path.split('/').any(|segment| segment == name)
}
