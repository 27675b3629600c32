//! Renders a hook as an item of a harness's list for its event.

mod adapter;
mod script;

use package::Hook;
use protocol::Digest;
use serde_json::{Map, Value, json};

pub(crate) use self::script::quote_variables;
use self::script::{build_exports, build_script};
use super::{RenderContext, Skip, shell::quote_without_expansion};
use crate::{
    HookFormat, HookProtocol, Scope, get_builtin_layout,
    hook_adapter::{CONTEXT_EVENTS, Matcher},
};

/// Claude Code's default timeout. Other harnesses have a shorter default timeout, after which they
/// allow the action.
const DEFAULT_TIMEOUT_SECONDS: u32 = 600;

/// One hook in a harness's dialect.
pub(crate) struct HookEntry {
    /// The native name of the event.
    pub(crate) event: String,
    pub(crate) command: String,
    matcher: Option<String>,
    timeout_seconds: Option<u32>,
    fields: Map<String, Value>,
}

/// Returns Claude Code's name for the event of `hook`, if it has that event.
pub(crate) fn get_claude_event(hook: &Hook) -> Option<String> {
    let Some(origin) = &hook.origin else { return Some(hook.event.clone()) };
    let layout = get_builtin_layout(origin.harness.as_str())?;
    layout.dialect.hook.to_claude_event(&origin.event).map(str::to_owned)
}

/// Returns `true` if `hook` decides whether a tool call runs.
pub(crate) fn is_guard(hook: &Hook) -> bool {
    let is_cursor_guard =
        matches!(&*hook.event, "beforeShellExecution" | "beforeMCPExecution" | "beforeReadFile");
    !hook.is_async && (is_cursor_guard || get_claude_event(hook).as_deref() == Some("PreToolUse"))
}

/// Renders `hook` for a harness with `protocol`, through the adapter if necessary.
///
/// Returns `None`, and records a loss, if the harness has no tool that the hook applies to.
pub(crate) fn render(
    hook: &Hook,
    protocol: &HookProtocol,
    context: &mut RenderContext,
) -> Result<Option<HookEntry>, Skip> {
    let layout = context.layout;
    let own_origin = hook.origin.as_ref().filter(|origin| origin.harness == layout.id);
    let is_native = own_origin.is_some() || hook.origin.is_none() && layout.dialect.claude_settings;
    let mut fields = Map::new();
    if hook.is_async && (is_native || protocol.supports_async) {
        fields.insert("async".into(), true.into());
    }
    if let Some(condition) = hook.condition.as_ref().filter(|_| protocol.supports_condition) {
        fields.insert("if".into(), condition.as_str().into());
    }
    if is_native {
        let values = hook.fields.iter();
        fields.extend(values.filter_map(|(key, value)| Some((key.clone(), value.parse().ok()?))));
    }
    let new_direct_entry = |event: &str, fields, context: &RenderContext| HookEntry {
        event: event.into(),
        command: build_direct_command(hook, build_script(hook, context), context),
        matcher: get_matcher(hook).map(str::to_owned),
        timeout_seconds: hook.timeout,
        fields,
    };
    if let Some(origin) = own_origin {
        return Ok(Some(new_direct_entry(&origin.event, fields, context)));
    }
    let event = get_claude_event(hook).ok_or_else(|| new_event_skip(hook))?;
    let native_event =
        layout.dialect.hook.to_native_event(&event).ok_or_else(|| new_event_skip(hook))?;
    if !adapter::is_needed(hook, protocol) {
        return Ok(Some(new_direct_entry(native_event, fields, context)));
    }
    if context.is_standalone {
        return Ok(render_standalone_hook(hook, &event, context));
    }
    let matcher = Matcher::parse(hook.matcher.as_deref()).map_err(Skip::new)?;
    if protocol.mcp_tool.is_none() && adapter::selects_mcp_tools(hook) {
        let message = format!("does not pass the MCP server's name to a `{event}` hook");
        if is_guard(hook) {
            context.record_lost_restriction(&message)?;
        }
        context.record_loss(message);
    }
    let prefilter = match adapter::build_prefilter(hook, &matcher, protocol) {
        Ok(prefilter) => prefilter.filter(|_| layout.dialect.hook.format == HookFormat::Grouped),
        Err(skip) => {
            context.record_loss(skip.message);
            return Ok(None);
        }
    };
    if protocol.ignores_context.contains(&event) && CONTEXT_EVENTS.contains(&event.as_str()) {
        context.record_loss(format!("does not give the model the output of a `{event}` hook"));
    }
    // The adapter evaluates the condition, on the converted tool call.
    fields.remove("if");
    Ok(Some(HookEntry {
        event: native_event.into(),
        command: adapter::build_command(hook, &event, protocol, context),
        matcher: prefilter,
        timeout_seconds: hook.timeout.or(Some(DEFAULT_TIMEOUT_SECONDS)),
        fields,
    }))
}

/// Renders `hook` at Claude Code's `event` without the adapter that it needs, if possible.
fn render_standalone_hook(
    hook: &Hook,
    event: &str,
    context: &mut RenderContext,
) -> Option<HookEntry> {
    let entry = render_unadapted_hook(hook, context).ok();
    let message = match entry {
        Some(_) => {
            format!("does not convert a `{event}` hook's input and output without providerctl")
        }
        None => format!("cannot run the `{event}` hook without providerctl"),
    };
    if is_guard(hook) || (event == "UserPromptSubmit" && !hook.is_async) {
        context.record_dropped_restriction(message);
    } else {
        context.record_loss(message);
    }
    entry
}

/// Renders `hook` without the adapter, for a harness whose hook protocol is unknown.
pub(crate) fn render_unadapted_hook(
    hook: &Hook,
    context: &RenderContext,
) -> Result<HookEntry, Skip> {
    let matcher = translate_matcher(hook, context)?;
    build_unadapted_entry(hook, matcher, build_script(hook, context), context)
}

/// Renders the entry that an approval of `hook` is bound to. This entry is never installed.
///
/// `approvals.json` stores its digest, so the text is a stored format and must not change.
pub(crate) fn render_for_approval(hook: &Hook, context: &RenderContext) -> Result<HookEntry, Skip> {
    let layout = context.layout;
    let is_translated = layout.id.as_str() == "gemini" || layout.dialect.hook.protocol.is_none();
    let matcher = if is_translated {
        translate_matcher(hook, context)?
    } else {
        get_matcher(hook).map(str::to_owned)
    };
    let command = (hook.command.replace("${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PLUGIN_ROOT:?}"))
        .replace("${CLAUDE_PLUGIN_DATA}", "${CLAUDE_PLUGIN_DATA:?}");
    build_unadapted_entry(hook, matcher, build_exports(hook, context) + &command, context)
}

fn build_unadapted_entry(
    hook: &Hook,
    matcher: Option<String>,
    script: String,
    context: &RenderContext,
) -> Result<HookEntry, Skip> {
    let dialect = &context.layout.dialect.hook;
    let event = dialect.to_native_event(&hook.event).ok_or_else(|| new_event_skip(hook))?;
    if hook.condition.is_some() || matcher.is_some() && dialect.format != HookFormat::Grouped {
        let message = format!("cannot narrow a `{}` hook by a matcher or condition", hook.event);
        return Err(Skip::new(message));
    }
    Ok(HookEntry {
        event: event.into(),
        command: build_direct_command(hook, script, context),
        matcher,
        timeout_seconds: hook.timeout,
        fields: Map::new(),
    })
}

/// Renders, for each event, an entry that runs the user's own hooks.
pub(crate) fn render_user_hook_forwarders(context: &RenderContext) -> Vec<HookEntry> {
    let layout = context.layout;
    let Some(file) = &layout.user.hooks else { return Vec::new() };
    let file = format!("{}/{}", layout.home.path, file.path);
    let new_entry = |(claude, native): &(String, String)| HookEntry {
        event: native.clone(),
        command: adapter::build_user_hooks_command(claude, &file, context),
        matcher: None,
        timeout_seconds: Some(DEFAULT_TIMEOUT_SECONDS),
        fields: Map::new(),
    };
    layout.dialect.hook.events.iter().map(new_entry).collect()
}

impl HookEntry {
    /// Returns the keys of the list that the entry belongs to, and its item.
    pub(crate) fn into_item(self, context: &RenderContext) -> (Vec<String>, Value) {
        let dialect = &context.layout.dialect.hook;
        let (command_key, timeout_key) = dialect.format.get_keys();
        let mut list = vec!["hooks".to_owned()];
        let mut timeout_seconds = self.timeout_seconds;
        let mut handler = Map::new();
        if let HookFormat::Listed { event, name, strict, max_timeout } = &dialect.format {
            // A name must be unique across scopes, and not depend on the hook's position.
            let identity =
                format!("{}{}{}", context.scope == Scope::User, self.event, self.command);
            let unique_name = format!("{}-{}", context.name, &Digest::of(identity).to_hex()[..8]);
            handler.extend(name.clone().map(|key| (key, Value::from(unique_name))));
            handler.insert(event.clone(), self.event.as_str().into());
            if dialect.to_claude_event(&self.event) == Some("PreToolUse") {
                handler.extend(strict.clone().map(|key| (key, Value::Bool(true))));
            }
            timeout_seconds =
                timeout_seconds.map(|seconds| seconds.min(max_timeout.unwrap_or(seconds)).max(1));
        } else {
            list.push(self.event);
            handler.insert("type".into(), "command".into());
        }
        handler.insert(command_key.into(), self.command.into());
        if let Some(seconds) = timeout_seconds {
            let unit = if dialect.milliseconds { 1000 } else { 1 };
            handler.insert(timeout_key.into(), (u64::from(seconds) * unit).into());
        }
        handler.extend(self.fields);
        let mut item = Map::new();
        item.extend(self.matcher.map(|matcher| ("matcher".to_owned(), Value::from(matcher))));
        if dialect.format == HookFormat::Grouped {
            item.insert("hooks".into(), json!([handler]));
        } else {
            item.extend(handler);
        }
        (list, item.into())
    }
}

fn new_event_skip(hook: &Hook) -> Skip {
    Skip::new(format!("has no event like `{}`", hook.event))
}

/// Returns the matcher of `hook`, unless it matches everything.
fn get_matcher(hook: &Hook) -> Option<&str> {
    hook.matcher.as_deref().filter(|text| !Matcher::matches_all(text))
}

/// Builds the command for a harness that runs `script`, the shell text of `hook`, itself.
fn build_direct_command(hook: &Hook, mut script: String, context: &RenderContext) -> String {
    let dialect = &context.layout.dialect.hook;
    if !dialect.events.is_empty() && hook.command.contains("CLAUDE_PROJECT_DIR") {
        script.insert_str(0, r#"export CLAUDE_PROJECT_DIR="${CLAUDE_PROJECT_DIR:-$PWD}"; "#);
    }
    if dialect.expands && script.contains('$') {
        return format!("eval {}", quote_without_expansion(&script));
    }
    script
}

fn translate_matcher(hook: &Hook, context: &RenderContext) -> Result<Option<String>, Skip> {
    let Some(matcher) = get_matcher(hook) else {
        return Ok(None);
    };
    let names = &context.layout.dialect.tools;
    if names.builtin.is_empty() || !adapter::TOOL_EVENTS.contains(&hook.event.as_str()) {
        return Ok(Some(matcher.into()));
    }
    let create_unsupported_error = || Skip::new(format!("has no tools that match `{matcher}`"));
    let mut native_names = Vec::new();
    for name in matcher.split('|').map(str::trim) {
        // Only a list of names can be translated; a name that the harness lacks never matches.
        let name = name.strip_suffix("__.*").unwrap_or(name);
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(create_unsupported_error());
        }
        native_names.extend(names.translate(name).into_iter().map(|name| name.replace('*', ".*")));
    }
    native_names.sort();
    native_names.dedup();
    if native_names.is_empty() {
        Err(create_unsupported_error())
    } else {
        Ok(Some(format!("^({})$", native_names.join("|"))))
    }
}
