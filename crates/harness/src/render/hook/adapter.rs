//! Decides whether a hook needs `providerctl hook run`, and builds that command line.

use package::Hook;
use serde_json::json;

use super::script::build_script;
use crate::{
    BUILTIN_IDS, HookProtocol, LAUNCHER,
    hook_adapter::{Matcher, is_guard_event},
    render::{
        RenderContext, Skip,
        shell::{quote_without_expansion, quote_word},
    },
};

/// The events whose matcher selects tools.
pub(super) const TOOL_EVENTS: [&str; 4] =
    ["PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"];

/// Returns `true` if a harness with `protocol` cannot run another harness's `hook` unconverted.
pub(super) fn is_needed(hook: &Hook, protocol: &HookProtocol) -> bool {
    let mut renamed_tools = protocol.tools.iter().filter(|tool| tool.claude != tool.native);
    let matches_renamed_tool = TOOL_EVENTS.contains(&hook.event.as_str())
        && renamed_tools.any(|tool| {
            Matcher::parse(hook.matcher.as_deref()).is_ok_and(|matcher| {
                matcher.is_match(&tool.claude) && !matcher.lists_name(&tool.native)
            })
        });
    !protocol.is_compatible
        || hook.origin.is_some()
        || matches_renamed_tool
        || hook.condition.is_some() && !protocol.supports_condition
        || hook.is_async && !protocol.supports_async
}

/// Builds the native matcher, so that calls of other tools do not start the adapter.
///
/// Returns `None` where only the adapter can decide, and fails if no tool can match.
pub(super) fn build_prefilter(
    hook: &Hook,
    matcher: &Matcher,
    protocol: &HookProtocol,
) -> Result<Option<String>, Skip> {
    let is_tool_list = hook.origin.is_none() && TOOL_EVENTS.contains(&hook.event.as_str());
    let names = match matcher {
        Matcher::Names(names) if is_tool_list && !selects_mcp_tools(hook) => names,
        _ => return Ok(None),
    };
    let tools = (protocol.tools.iter())
        .filter(|tool| matcher.is_match(&tool.claude) || matcher.lists_name(&tool.native));
    let mut native_names: Vec<_> = tools.map(|tool| tool.native.as_str()).collect();
    if protocol.is_compatible {
        native_names.extend(names.iter().map(String::as_str));
    }
    native_names.sort_unstable();
    native_names.dedup();
    if native_names.is_empty() {
        return Err(Skip::new(format!("has no tools that match `{}`", names.join("|"))));
    }
    Ok(Some(format!("^({})$", native_names.join("|"))))
}

/// Returns `true` if the matcher of `hook` names an MCP server or tool.
pub(super) fn selects_mcp_tools(hook: &Hook) -> bool {
    hook.matcher.as_ref().is_some_and(|matcher| matcher.contains("mcp__"))
}

/// Builds the command line that runs `hook` at Claude Code's `event`.
pub(super) fn build_command(
    hook: &Hook,
    event: &str,
    protocol: &HookProtocol,
    context: &RenderContext,
) -> String {
    let is_expanded = context.layout.dialect.hook.expands || protocol.checks_variables;
    let quote = if is_expanded { quote_without_expansion } else { quote_word };
    let mut options = Vec::new();
    options.extend(hook.origin.iter().map(|origin| format!("--from={}", origin.harness)));
    options.extend(hook.matcher.iter().map(|matcher| format!("--matcher={}", quote(matcher))));
    options.extend(hook.condition.iter().map(|condition| format!("--if={}", quote(condition))));
    options.extend((hook.is_async && !protocol.supports_async).then(|| "--async".to_owned()));
    options.push(format!("-- {}", quote(&build_script(hook, context))));
    build_invocation(event, &options.join(" "), !hook.is_async, context)
}

/// Builds the command line that runs the user's hooks for `event` in `file`, a path below the home.
pub(super) fn build_user_hooks_command(event: &str, file: &str, context: &RenderContext) -> String {
    let file = format!("~/{}", quote_word(file));
    let invocation = build_invocation(event, &format!("--user-hooks {file}"), true, context);
    format!("[ ! -f {file} ] || {invocation}")
}

/// Builds the adapter's command line. If `can_block` is set, a failure of the adapter blocks a tool
/// call or prompt.
fn build_invocation(
    event: &str,
    options: &str,
    can_block: bool,
    context: &RenderContext,
) -> String {
    let id = context.layout.id.as_str();
    // The adapter reads no state, so a third-party harness's dialect is passed as an argument.
    let harness = if BUILTIN_IDS.contains(&id) {
        id.to_owned()
    } else {
        quote_word(&json!(context.layout.dialect.hook).to_string())
    };
    let is_guard = can_block && is_guard_event(event);
    let exit_status = if is_guard { 2 } else { 1 };
    let is_plain = event.chars().all(|character| character.is_ascii_alphanumeric());
    let event = if is_plain { event.to_owned() } else { quote_word(event) };
    format!("{LAUNCHER} hook run {harness} {event} {options} || exit {exit_status}")
}
