//! Converts the edit of a hook's entry, without the shell text that a projection adds to it.

use entry::set_field;
use package::Hook;
use serde_json::{Map, Value};

use super::SourceEdit;
use crate::{
    HookDialect, HookFormat, HookProtocol, LAUNCHER,
    hook_adapter::Matcher,
    projection::PLUGIN_SESSION_TEST,
    render::hook::{get_claude_event, quote_variables},
};

/// The end of each statement that skips a hook in a session which has another copy of it.
const EXIT_CHECK_END: &str = "&& exit 0; ";

const GENERATED_TEXT_ERROR: &str = "it changes the shell text that providerctl adds around the hook's command; edit only that command, or replace all of the text";

/// A list item with one handler, split into the hook's own fields and the generated text.
struct HookItem {
    /// The fields besides the command, under Claude Code's keys and in its units.
    fields: Map<String, Value>,
    /// The exports of the package's directories, followed by the hook's command.
    script: String,
    adapter: Option<AdapterCall>,
}

/// The parts of an entry that calls `hook run` which are not fields of the hook.
struct AdapterCall {
    words: Vec<String>,
    /// The native matcher, with native tool names.
    prefilter: Option<Value>,
}

pub(super) fn convert_edit(
    dialect: &HookDialect,
    hooks: &[Hook],
    list: &[String],
    [installed, edited]: [&Value; 2],
) -> Result<SourceEdit, String> {
    let event = match &dialect.format {
        HookFormat::Listed { event, .. } => installed[event].as_str(),
        _ => list.last().map(String::as_str),
    };
    let (old_item, mut new_item) =
        (HookItem::parse(installed, dialect)?, HookItem::parse(edited, dialect)?);
    let index = old_item.find_hook(hooks, event.unwrap_or_default(), dialect)?;
    match (&old_item.adapter, &new_item.adapter) {
        (Some(old), Some(new)) if old.words != new.words => return Err(GENERATED_TEXT_ERROR.into()),
        (Some(old), Some(new)) if old.prefilter != new.prefilter => {
            let matcher = old_item.fields.get("matcher");
            if matcher == new_item.fields.get("matcher") {
                let matcher = convert_prefilter(new.prefilter.as_ref(), matcher, dialect)?;
                set_field(&mut new_item.fields, "matcher", matcher);
            }
        }
        // A command that replaces the call keeps the hook's matcher and condition.
        (Some(old), None) if new_item.fields.get("matcher") == old.prefilter.as_ref() => {
            for key in ["matcher", "if", "async"] {
                set_field(&mut new_item.fields, key, old_item.fields.get(key).cloned());
            }
        }
        (Some(_), None) | (None, Some(_)) => return Err(GENERATED_TEXT_ERROR.into()),
        _ => {}
    }
    let exports = old_item.find_exports(&hooks[index]).unwrap_or_default().to_owned();
    Ok(SourceEdit {
        index,
        installed: old_item.into_handler(&exports)?,
        edited: new_item.into_handler(&exports)?,
    })
}

impl HookItem {
    fn parse(item: &Value, dialect: &HookDialect) -> Result<Self, String> {
        let mut fields = item.as_object().cloned().unwrap_or_default();
        if let Some(handlers) = fields.shift_remove("hooks") {
            let Some([Value::Object(handler)]) = handlers.as_array().map(Vec::as_slice) else {
                return Err("its group must have exactly one handler".into());
            };
            fields.extend(handler.clone());
        }
        let (command_key, timeout_key) = dialect.format.get_keys();
        if let HookFormat::Listed { name: Some(key), .. } = &dialect.format {
            fields.shift_remove(key);
        }
        if let Some(timeout) = fields.shift_remove(timeout_key) {
            let unit = if dialect.milliseconds { 1000.0 } else { 1.0 };
            let seconds = timeout.as_f64().map(|timeout| timeout / unit);
            let seconds = seconds.filter(|seconds| seconds.fract() == 0.0 && *seconds >= 0.0);
            let seconds = seconds.ok_or("a hook's timeout must be a whole number of seconds")?;
            fields.insert("timeout".into(), (seconds as u64).into());
        }
        let Some(Value::String(command)) = fields.shift_remove(command_key) else {
            return Err(format!("its `{command_key}` is not a string"));
        };
        fields.retain(|key, value| match key.as_str() {
            "matcher" => !value.as_str().is_some_and(Matcher::matches_all),
            "async" => *value != false,
            _ => true,
        });
        let command = strip_exit_checks(&command)?;
        let mut item = Self { fields, script: command.to_owned(), adapter: None };
        if command.contains(&format!("{LAUNCHER} hook run ")) {
            item.parse_adapter_call().ok_or(GENERATED_TEXT_ERROR)?;
        } else if dialect.expands && command.starts_with("eval '") {
            let words = shlex::split(command).and_then(|words| <[_; 2]>::try_from(words).ok());
            [_, item.script] = words.ok_or(GENERATED_TEXT_ERROR)?;
        }
        Ok(item)
    }

    /// Replaces the script, a call of `hook run`, with the script that it runs.
    fn parse_adapter_call(&mut self) -> Option<()> {
        let mut words = shlex::split(&self.script)?;
        let separator_index = words.iter().position(|word| word == "--")?;
        self.script = words.get(separator_index + 1)?.clone();
        words.remove(separator_index + 1);
        let prefilter = self.fields.shift_remove("matcher");
        words.retain(|word| {
            let (key, value) = match word.split_once('=') {
                Some(("--matcher", matcher)) => ("matcher", matcher.into()),
                Some(("--if", condition)) => ("if", condition.into()),
                None if word == "--async" => ("async", true.into()),
                _ => return true,
            };
            self.fields.insert(key.into(), value);
            false
        });
        self.adapter = Some(AdapterCall { words, prefilter });
        Some(())
    }

    /// Returns the statements before the command of `hook`, if the script ends with that command.
    fn find_exports(&self, hook: &Hook) -> Option<&str> {
        let exports = self.script.strip_suffix(&quote_variables(hook))?;
        (exports.is_empty() || exports.starts_with("export ") && exports.ends_with("; "))
            .then_some(exports)
    }

    /// Returns the index of the only hook among `hooks` that this item of `event` was rendered
    /// from.
    fn find_hook(
        &self,
        hooks: &[Hook],
        event: &str,
        dialect: &HookDialect,
    ) -> Result<usize, String> {
        let get_text = |key| self.fields.get(key).and_then(Value::as_str);
        let rank_hook = |(index, hook): (usize, &Hook)| {
            self.find_exports(hook)?;
            let has_event = hook.origin.as_ref().is_some_and(|origin| origin.event == event)
                || get_claude_event(hook)
                    .is_some_and(|name| dialect.to_native_event(&name) == Some(event));
            let rank = (
                hook.command.len(),
                hook.matcher.as_deref() == get_text("matcher"),
                hook.condition.as_deref() == get_text("if"),
                hook.timeout.map(Value::from).as_ref() == self.fields.get("timeout"),
            );
            has_event.then_some((rank, index))
        };
        let mut candidates: Vec<_> = hooks.iter().enumerate().filter_map(rank_hook).collect();
        candidates.sort_unstable();
        match candidates[..] {
            [] => Err("providerctl generates this entry, and the package does not have it".into()),
            [.., (second_rank, _), (rank, _)] if second_rank == rank => {
                Err(format!("the package has several `{event}` hooks with this command"))
            }
            [.., (_, index)] => Ok(index),
        }
    }

    /// Returns the handler with its matcher. Its command has the `args` and `env`, and no `exports`.
    fn into_handler(mut self, exports: &str) -> Result<Value, String> {
        if !self.script.contains(exports) && self.script.contains("export ") {
            return Err(GENERATED_TEXT_ERROR.into());
        }
        let [args, env] =
            ["args", "env"].map(|key| self.fields.shift_remove(key).unwrap_or_default());
        let args = args.as_array().map(|args| args.iter().map(Value::as_str).collect());
        let args =
            args.map(|args: Option<_>| args.ok_or("its `args` are not strings")).transpose()?;
        let env = env.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        let command = Hook::format_command(&self.script.replacen(exports, "", 1), args, env);
        // Quoting is applied first, so that a reference which the user has added is in the same form.
        let hook = Hook { command, ..Hook::default() };
        let variables = hook.list_directory_variables().into_iter();
        let command = variables.fold(quote_variables(&hook), |command, name| {
            command.replace(&format!("${{{name}:?}}"), &format!("${{{name}}}"))
        });
        self.fields.insert("command".into(), command.into());
        Ok(self.fields.into())
    }
}

/// Returns `command` without its leading exit checks. Fails if other text precedes an exit check.
fn strip_exit_checks(mut command: &str) -> Result<&str, String> {
    while let Some((check, rest)) = command.split_once(EXIT_CHECK_END) {
        if (check.starts_with("printenv ") && check.ends_with(" >/dev/null "))
            || command.starts_with(PLUGIN_SESSION_TEST)
        {
            command = rest;
        } else if check.contains(PLUGIN_SESSION_TEST.trim_end_matches(EXIT_CHECK_END))
            || check.contains("printenv ") && check.ends_with(" >/dev/null ")
        {
            return Err(GENERATED_TEXT_ERROR.into());
        } else {
            break;
        }
    }
    Ok(command)
}

/// Converts the native `prefilter` to a matcher with Claude Code's tool names. The names
/// of the hook's `matcher` that the harness does not have are kept.
fn convert_prefilter(
    prefilter: Option<&Value>,
    matcher: Option<&Value>,
    dialect: &HookDialect,
) -> Result<Option<Value>, String> {
    let (Some(prefilter), Some(HookProtocol { tools, .. })) = (prefilter, &dialect.protocol) else {
        return Ok(None);
    };
    let prefilter = prefilter.as_str().unwrap_or_default();
    let pattern = prefilter.strip_prefix("^(").and_then(|rest| rest.strip_suffix(")$"));
    let native_names: Vec<_> = pattern.unwrap_or(prefilter).split('|').collect();
    let mut names: Vec<_> =
        matcher.and_then(Value::as_str).into_iter().flat_map(|text| text.split('|')).collect();
    names.retain(|name| {
        let mut same_tools = tools.iter().filter(|tool| tool.claude == *name).peekable();
        same_tools.peek().is_none() || same_tools.any(|tool| native_names.contains(&&*tool.native))
    });
    for native_name in native_names {
        let same_tools = tools.iter().filter(|tool| tool.native == native_name);
        let mut claude_names: Vec<_> = same_tools.map(|tool| tool.claude.as_str()).collect();
        if claude_names.is_empty() {
            if !names.contains(&native_name) && tools.iter().all(|tool| tool.claude != native_name)
            {
                return Err(format!(
                    "`{native_name}` is not a tool that other harnesses have; edit `--matcher` in the command instead"
                ));
            }
            claude_names.push(native_name);
        }
        if !claude_names.iter().any(|name| names.contains(name)) {
            claude_names.dedup();
            names.append(&mut claude_names);
        }
    }
    Ok(Some(names.join("|").into()))
}
