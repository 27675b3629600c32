//! Evaluates a hook's `matcher` and `if` as Claude Code does.

use package::Tool;
use regex_lite::Regex;
use serde_json::Value;
use wildmatch::WildMatch;

/// The pattern that selects the events of a hook.
#[derive(Debug, Clone)]
pub enum Matcher {
    /// Matches everything.
    All,
    /// Matches exactly these names.
    Names(Vec<String>),
    /// Matches the names that contain a match of the expression.
    Pattern(Regex),
}

impl Matcher {
    /// Returns `true` if the matcher `text` matches everything.
    pub(crate) fn matches_all(text: &str) -> bool {
        matches!(text, "" | "*" | ".*")
    }

    /// Parses `text`: names separated by `|` or `,`, or else a regular expression.
    pub fn parse(text: Option<&str>) -> Result<Self, String> {
        let Some(text) = text.filter(|text| !Self::matches_all(text)) else {
            return Ok(Self::All);
        };
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
            return Ok(Self::Names(
                text.split(['|', ',']).map(|name| name.trim().into()).collect(),
            ));
        }
        let format_error = |error| format!("cannot evaluate the matcher `{text}`: {error}");
        Regex::new(text).map(Self::Pattern).map_err(format_error)
    }

    /// Returns `true` if the pattern selects `name`, or a former name of that tool.
    pub fn is_match(&self, name: &str) -> bool {
        let is_selected = |name: &str| match self {
            Self::All => true,
            Self::Names(_) => self.lists_name(name),
            Self::Pattern(pattern) => pattern.is_match(name),
        };
        is_selected(name) || name == "Agent" && is_selected("Task")
    }

    /// Returns `true` if the pattern is a list that contains `name`.
    pub(crate) fn lists_name(&self, name: &str) -> bool {
        matches!(self, Self::Names(names) if names.iter().any(|listed| listed == name))
    }
}

/// Returns `true` if the tool call in `event` may match the permission rule `condition`.
///
/// A call that cannot be analyzed matches, so that a guard receives it.
pub(super) fn matches_condition(condition: &str, event: &Value) -> bool {
    let (name, input) = (event["tool_name"].as_str().unwrap_or_default(), &event["tool_input"]);
    Tool::parse_list(condition).iter().any(|rule| {
        let is_same_tool = WildMatch::new(&rule.name).matches(name)
            || rule.name == "Edit" && name == "Write"
            || name.strip_prefix(&rule.name).is_some_and(|rest| rest.starts_with("__"));
        is_same_tool
            && match (&rule.pattern, input["command"].as_str(), input["file_path"].as_str()) {
                (Some(pattern), _, Some(path)) => matches_path(pattern, path),
                (Some(pattern), Some(command), _) => matches_command(pattern, command),
                _ => true,
            }
    })
}

fn matches_path(pattern: &str, path: &str) -> bool {
    let pattern =
        pattern.trim_start_matches("./").trim_start_matches(['~', '/']).replace("**/", "*");
    WildMatch::new(&format!("*/{pattern}")).matches(path)
}

/// Tests `pattern` at every word of `command`, since any word may start a subcommand.
fn matches_command(pattern: &str, command: &str) -> bool {
    let pattern = pattern.trim_end_matches(":*").trim_end_matches(" *");
    let normalize = |text: &str| {
        let is_separator = |c: char| c.is_whitespace() || ";&|()".contains(c);
        let words: Vec<_> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
        format!(" {}", words.join(" ")).replace(['"', '\'', '\\'], "")
    };
    command.contains(['$', '`'])
        || WildMatch::new(&format!("*{}*", normalize(pattern))).matches(&normalize(command))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_exact_and_an_expression_is_unanchored() {
        for (text, name, expected) in [
            ("Edit|Write", "Write", true),
            ("Edit, Write", "TodoWrite", false),
            ("Task", "Agent", true),
            ("mcp__db__.*", "mcp__db__query", true),
            ("^Edit$", "NotebookEdit", false),
        ] {
            assert_eq!(Matcher::parse(Some(text)).unwrap().is_match(name), expected, "{text}");
        }
        assert!(Matcher::parse(Some("(")).is_err());
    }

    #[test]
    fn a_condition_selects_subcommands_and_paths() {
        for (condition, name, input, expected) in [
            ("Bash(git push *)", "Bash", json!({"command": "ls&&A=1 git  push"}), true),
            ("Bash(git push:*)", "Bash", json!({"command": "git status"}), false),
            ("Bash(git push *)", "Bash", json!({"command": "$GIT push"}), true),
            ("Edit(src/**/*.ts)", "Write", json!({"file_path": "/p/src/a.ts"}), true),
            ("Edit(*.ts)", "Edit", json!({"file_path": "/p/a.rs"}), false),
            ("Read", "Bash", json!({"command": "ls"}), false),
        ] {
            let event = json!({"tool_name": name, "tool_input": input});
            assert_eq!(matches_condition(condition, &event), expected, "{condition}: {event}");
        }
    }
}
