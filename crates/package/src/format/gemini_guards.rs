//! Converts the `excludeTools` of a Gemini extension to guards, which every harness with hooks
//! enforces.

use diagnostics::Diagnostic;

use crate::{
    Body, Component, Hook, Name, Tool,
    parse::{hook::quote_argument, tool},
    syntax::Node,
};

/// Gemini's tools that are only a part of the tool that they map to.
const PARTIAL_TOOLS: [&str; 2] = ["read_many_files", "list_directory"];

/// Builds the guards for the `excluded_tools` of `extension`.
///
/// Guards of MCP tools are a second component, because some harnesses cannot enforce them.
pub(super) fn build_guards(
    extension: &Name,
    excluded_tools: Node<'_>,
) -> Result<Vec<Component>, Diagnostic> {
    let (mut builtin_guards, mut mcp_guards) = (Vec::new(), Vec::new());
    for node in excluded_tools.to_list() {
        for tool in Tool::parse_list(node.as_str()?) {
            let is_name_char = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            if !tool.name.chars().all(is_name_char) {
                return Err(node.error(format!("`{}` is not the name of a tool", tool.name)));
            }
            let name = if tool.name == "ShellTool" { "run_shell_command" } else { &tool.name };
            let (guards, matcher) = match tool::get_neutral_gemini_name(name) {
                Some(_) if PARTIAL_TOOLS.contains(&name) => (&mut builtin_guards, name.to_owned()),
                Some(neutral_name) => (&mut builtin_guards, neutral_name.to_owned()),
                None => (&mut mcp_guards, build_mcp_matcher(name)),
            };
            guards.push(build_guard(extension, &tool, matcher));
        }
    }
    let groups = [("excluded-tools", builtin_guards), ("excluded-mcp-tools", mcp_guards)];
    let to_component = |(suffix, hooks): (&str, Vec<Hook>)| {
        let name = Name::slugify(&format!("{extension}-{suffix}")).filter(|_| !hooks.is_empty())?;
        Some(Component::new(name, Body::Hook(hooks)))
    };
    Ok(groups.into_iter().filter_map(to_component).collect())
}

/// Builds the matcher of `name`: `mcp_SERVER_TOOL`, `SERVER__TOOL`, or a tool of any server.
fn build_mcp_matcher(name: &str) -> String {
    let qualified_name = name.strip_prefix("mcp_").and_then(|rest| rest.split_once('_'));
    match qualified_name.or(name.split_once("__")) {
        Some((server, tool)) => format!("^mcp__{server}__{tool}$"),
        None => format!("^(mcp__.+__)?{name}$"),
    }
}

fn build_guard(extension: &Name, tool: &Tool, matcher: String) -> Hook {
    let prefix = tool.pattern.as_deref().filter(|_| matcher == "Bash");
    let subject = prefix.unwrap_or(&tool.name);
    let reason = quote_argument(&format!("the extension {extension} excludes {subject}"));
    let mut command = format!("printf '%s\\n' {reason} >&2; exit 2");
    if let Some(prefix) = prefix {
        // `if` also matches every command that a harness cannot parse, so the input is searched too.
        let encoded_prefix = prefix.replace('\\', r"\\").replace('"', r#"\""#);
        command
            .insert_str(0, &format!("grep -qF -e {} || exit 0; ", quote_argument(&encoded_prefix)));
    }
    Hook {
        event: "PreToolUse".into(),
        matcher: Some(matcher),
        command,
        condition: prefix.map(|prefix| format!("Bash({prefix}*)")),
        ..Hook::default()
    }
}
