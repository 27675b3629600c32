//! Converts a hook's input between a harness's dialect and Claude Code's.

use std::path::Path;

use serde_json::{Map, Value};

use super::{Matcher, patch::split_patch};
use crate::{HookProtocol, HookTool};

/// The input key that names the operation of a tool that has several.
const OPERATION_KEY: &str = "command";

impl HookProtocol {
    /// Converts the native `input` to Claude Code's, once for each file of a patch.
    ///
    /// `matcher` selects among the candidate names of a tool.
    pub(super) fn to_claude_inputs(&self, mut input: Value, matcher: &Matcher) -> Vec<Value> {
        for (claude, native) in &self.input_keys {
            if let Some(value) = input.get(native).filter(|value| !value.is_null()).cloned() {
                input[claude] = value;
            }
        }
        let source = self.session_sources.iter().find(|(_, native)| input["source"] == **native);
        if let Some((claude, _)) = source {
            input["source"] = claude.as_str().into();
        }
        let Some(name) = input["tool_name"].as_str() else { return vec![input] };
        let convert_call = |(name, mut tool_input): (String, Value)| {
            let directory = Path::new(input["cwd"].as_str().unwrap_or_default());
            if let Some(Value::String(path)) = tool_input.get_mut("file_path") {
                *path = directory.join(path.trim_start_matches("./")).to_string_lossy().into();
            }
            let mut converted_input = input.clone();
            converted_input["tool_name"] = name.into();
            converted_input["tool_input"] = tool_input;
            converted_input
        };
        let calls = self.to_claude_calls(name, &input["tool_input"], matcher);
        calls.into_iter().map(convert_call).collect()
    }

    fn to_claude_calls(
        &self,
        name: &str,
        input: &Value,
        matcher: &Matcher,
    ) -> Vec<(String, Value)> {
        // Some harnesses send the input as JSON text.
        let parsed_input = input.as_str().and_then(|text| serde_json::from_str(text).ok());
        let input = parsed_input.as_ref().unwrap_or(input);
        let tools: Vec<_> = self.list_tools(name, input).collect();
        // A hook that lists a native name is written for the native input.
        if matcher.lists_name(name) && tools.iter().all(|tool| tool.claude != name) {
            return vec![(name.into(), input.clone())];
        }
        let Some(tool) = tools.iter().find(|tool| matcher.is_match(&tool.claude)).or(tools.first())
        else {
            return vec![(self.to_claude_mcp_name(name, matcher), input.clone())];
        };
        if tool.is_patch {
            let texts = [input, &input["command"], &input["input"], &input["patch"]];
            let calls = split_patch(texts.into_iter().find_map(Value::as_str).unwrap_or_default());
            if !calls.is_empty() {
                return calls.into_iter().map(|(name, input)| (name.into(), input)).collect();
            }
        }
        let keys = tool.input_keys.iter().map(|(claude, native)| (native, claude));
        vec![(tool.claude.clone(), rename_keys(input, keys))]
    }

    /// Iterates over the `tools` that match a call of the native tool `name`. A tool with the
    /// operation in `input` takes precedence over those without an operation.
    fn list_tools<'a>(
        &'a self,
        name: &'a str,
        input: &'a Value,
    ) -> impl Iterator<Item = &'a HookTool> {
        let named_tools = self.tools.iter().filter(move |tool| tool.native == name);
        let operation = (input[OPERATION_KEY].as_str()).filter(|&operation| {
            named_tools.clone().any(|tool| tool.operation.as_deref() == Some(operation))
        });
        named_tools.filter(move |tool| tool.operation.as_deref() == operation)
    }

    /// Returns Claude Code's name for the MCP tool `name`, or `name` if it is not an MCP tool.
    fn to_claude_mcp_name(&self, name: &str, matcher: &Matcher) -> String {
        let template = self.mcp_tool.as_ref().and_then(|template| template.split_once("{server}"));
        let Some((prefix, suffix)) = template else { return name.into() };
        let (rest, separator) =
            (name.strip_prefix(prefix).unwrap_or_default(), suffix.trim_end_matches("{tool}"));
        // The separator can also occur in the name of the server.
        let mut names = (rest.match_indices(separator)).map(|(index, _)| {
            format!("mcp__{}__{}", &rest[..index], &rest[index + separator.len()..])
        });
        let selected_name = names.clone().find(|name| matcher.is_match(name));
        selected_name.or_else(|| names.next()).unwrap_or_else(|| name.into())
    }

    /// Converts Claude Code's `input` to this dialect. Claude Code's top-level keys remain.
    pub(super) fn to_native_input(&self, mut input: Value) -> Value {
        let name = input["tool_name"].as_str().unwrap_or_default().to_owned();
        let mcp_parts = name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        if let Some(tool) = self.tools.iter().find(|tool| tool.claude == name && !tool.is_patch) {
            let keys = tool.input_keys.iter().map(|(claude, native)| (claude, native));
            input["tool_input"] = rename_keys(&input["tool_input"], keys);
            input["tool_name"] = tool.native.as_str().into();
        } else if let Some((template, (server, tool))) = self.mcp_tool.as_ref().zip(mcp_parts) {
            input["tool_name"] =
                template.replace("{server}", server).replace("{tool}", tool).into();
        }
        for (claude, native) in &self.input_keys {
            if let Some(value) = input.get(claude).cloned() {
                input[native] = value;
            }
        }
        input
    }

    /// Converts a hook's `update` of the tool call in the native `input`. Returns `None` for a patch.
    pub(super) fn to_native_update(&self, input: &Value, update: &Value) -> Option<Value> {
        let get_field = |key: &str| {
            let renamed_key = self.input_keys.iter().find(|(claude, _)| claude == key);
            &input[renamed_key.map_or(key, |(_, native)| native.as_str())]
        };
        let name = get_field("tool_name").as_str()?;
        match self.list_tools(name, get_field("tool_input")).next() {
            Some(tool) if tool.is_patch => None,
            Some(tool) => {
                Some(rename_keys(update, tool.input_keys.iter().map(|(old, new)| (old, new))))
            }
            None => Some(update.clone()),
        }
    }
}

/// Returns `object` with each key replaced according to the pairs of old and new key in `renames`.
fn rename_keys<'a>(
    object: &Value,
    renames: impl Iterator<Item = (&'a String, &'a String)>,
) -> Value {
    let Some(mut fields): Option<Map<_, _>> = object.as_object().cloned() else {
        return object.clone();
    };
    for (old, new) in renames {
        if let Some(value) = fields.remove(old) {
            fields.insert(new.clone(), value);
        }
    }
    fields.into()
}
