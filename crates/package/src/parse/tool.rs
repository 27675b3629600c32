//! Parses tool lists in the syntax of Claude Code, Copilot, Gemini and Antigravity.

use std::collections::HashSet;

use diagnostics::Diagnostic;

use crate::{Tool, syntax::Node};

/// Reads the tools in a string or in a list of strings.
pub(crate) fn read(node: Node<'_>) -> Result<Vec<Tool>, Diagnostic> {
    Ok(node.to_strs()?.into_iter().flat_map(Tool::parse_list).collect())
}

/// Reads `allowed-tools`. Includes `Bash(a: b)` in a list, although YAML parses it as a map.
pub(super) fn read_allowed_tools(front_matter: Node<'_>) -> Vec<Tool> {
    front_matter
        .get("allowed-tools")
        .map_or_else(Vec::new, |node| Tool::parse_list(&super::to_text(node.value)))
}

/// Reads the tools of a Copilot agent under their neutral names. Returns `None` for all tools.
///
/// A name without a neutral equivalent is kept, and grants nothing outside Copilot.
pub(super) fn read_copilot_tools(node: Node<'_>) -> Result<Option<Vec<Tool>>, Diagnostic> {
    let mut tools = Vec::new();
    for name in node.to_strs()?.into_iter().flat_map(|text| text.split(',')).map(str::trim) {
        if name == "*" {
            return Ok(None);
        }
        let neutral_tools: Vec<_> = match (get_neutral_names(name), name.split_once('/')) {
            ([], Some((server, _))) if is_built_in_set(server) => vec![Tool::from_name(name)],
            ([], Some((server, "*"))) => vec![Tool::from_name(&format!("mcp__{server}"))],
            ([], Some((server, tool))) => vec![Tool::from_name(&format!("mcp__{server}__{tool}"))],
            ([], None) => vec![Tool::from_name(name)],
            (names, _) => names.iter().copied().map(Tool::from_name).collect(),
        };
        tools.extend(neutral_tools.into_iter().filter(|tool| !tool.name.is_empty()));
    }
    Ok(Some(remove_duplicates(tools)))
}

/// Reads the tools of a Gemini agent under their neutral names. Returns `None` for all tools.
pub(super) fn read_gemini_tools(node: Node<'_>) -> Result<Option<Vec<Tool>>, Diagnostic> {
    let mut tools = Vec::new();
    for tool in read(node)? {
        let server_tool = tool.name.strip_prefix("mcp_").and_then(|rest| rest.split_once('_'));
        let name = match (get_neutral_gemini_name(&tool.name), server_tool) {
            _ if tool.name == "*" => return Ok(None),
            (Some(name), _) => name.to_owned(),
            (None, None | Some(("", _))) => tool.name.clone(),
            (None, Some((server, "*"))) => format!("mcp__{server}"),
            (None, Some((server, name))) => format!("mcp__{server}__{name}"),
        };
        tools.push(Tool { name, ..tool });
    }
    Ok(Some(remove_duplicates(tools)))
}

/// Reads the tools of an Antigravity agent under their neutral names.
pub(super) fn read_antigravity_tools(node: Node<'_>) -> Result<Vec<Tool>, Diagnostic> {
    let to_neutral_tool = |tool: Tool| {
        let name = get_neutral_antigravity_name(&tool.name).or(get_neutral_gemini_name(&tool.name));
        Tool { name: name.map_or(tool.name, str::to_owned), ..tool }
    };
    Ok(remove_duplicates(read(node)?.into_iter().map(to_neutral_tool).collect()))
}

/// Returns `true` if `tools` has a name that only Antigravity uses, and none of Claude Code's.
pub(super) fn is_antigravity_list(tools: &[Tool]) -> bool {
    tools.iter().any(|tool| get_neutral_antigravity_name(&tool.name).is_some())
        && !tools.iter().any(|tool| tool.name.starts_with(char::is_uppercase))
}

/// Returns the neutral name of the tool `name`, if only Antigravity has that tool.
fn get_neutral_antigravity_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "view_file" => "Read",
        "find_by_name" | "list_dir" => "Glob",
        "replace_file_content" | "multi_replace_file_content" => "Edit",
        "write_to_file" => "Write",
        "run_command" => "Bash",
        "read_url_content" => "WebFetch",
        "search_web" => "WebSearch",
        _ => return None,
    })
}

fn remove_duplicates(mut tools: Vec<Tool>) -> Vec<Tool> {
    let mut seen_tools = HashSet::new();
    tools.retain(|tool| seen_tools.insert(tool.clone()));
    tools
}

/// Returns `true` if `tool` has a name that only Gemini uses.
pub(super) fn is_gemini_only(tool: &Tool) -> bool {
    tool.name.contains('_') && get_neutral_gemini_name(&tool.name).is_some()
}

/// Returns the neutral name of Gemini's built-in tool `name`.
pub(crate) fn get_neutral_gemini_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "read_file" | "read_many_files" => "Read",
        "grep_search" | "search_file_content" => "Grep",
        "glob" | "list_directory" => "Glob",
        "replace" => "Edit",
        "write_file" => "Write",
        "run_shell_command" => "Bash",
        "web_fetch" => "WebFetch",
        "google_web_search" => "WebSearch",
        "write_todos" => "TodoWrite",
        "activate_skill" => "Skill",
        "ask_user" => "AskUserQuestion",
        _ => return None,
    })
}

fn is_built_in_set(name: &str) -> bool {
    matches!(name, "read" | "search" | "edit" | "execute" | "web" | "agent" | "vscode")
}

/// Maps a Copilot alias, or a name that VS Code has used, to the neutral tool names.
fn get_neutral_names(name: &str) -> &'static [&'static str] {
    let name = name.to_ascii_lowercase();
    let member = name.split_once('/').filter(|(set, _)| is_built_in_set(set));
    match member.map_or(name.as_str(), |(set, tool)| if tool == "*" { set } else { tool }) {
        "read" | "view" | "readfile" | "notebookread" => &["Read"],
        "search" => &["Grep", "Glob"],
        "codebase" => &["Read", "Grep", "Glob"],
        "grep" | "textsearch" => &["Grep"],
        "glob" | "filesearch" | "listdirectory" => &["Glob"],
        "edit" | "editfiles" | "multiedit" => &["Edit", "Write"],
        "write" | "create" | "createfile" => &["Write"],
        "notebookedit" | "editnotebook" => &["NotebookEdit"],
        "execute" | "shell" | "bash" | "powershell" => &["Bash"],
        "runcommands" | "runinterminal" | "runcommands/runinterminal" => &["Bash"],
        "web" => &["WebFetch", "WebSearch"],
        "fetch" | "webfetch" => &["WebFetch"],
        "websearch" => &["WebSearch"],
        "agent" | "custom-agent" | "task" | "runsubagent" => &["Task"],
        "todo" | "todos" | "todowrite" => &["TodoWrite"],
        _ => &[],
    }
}
