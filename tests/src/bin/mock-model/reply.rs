//! Builds the response to a model request in the format of its API.

use providerctl_tests::ToolCall;
use serde_json::{Value, json};

const FINAL_REPLY_TEXT: &str = "done";

/// A model API.
#[derive(Clone, Copy)]
pub(crate) enum Api {
    Anthropic,
    OpenAiChat,
    OpenAiResponses,
    Gemini { is_stream: bool },
}

/// A call of a tool that the request offers.
pub(crate) struct SelectedCall {
    id: String,
    name: String,
    input: Value,
}

/// The body of a response.
pub(crate) enum Reply {
    Json(Value),
    /// Server-sent events. A string is sent as raw data.
    Events(Vec<Value>),
}

impl Api {
    /// Returns the API whose generation endpoint is in the HTTP request line `line`.
    pub(crate) fn detect(line: &str) -> Option<Self> {
        let endpoints = [
            ("/messages", Self::Anthropic),
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
            (":streamGenerateContent", Self::Gemini { is_stream: true }),
            (":generateContent", Self::Gemini { is_stream: false }),
        ];
        let (_, api) = endpoints.into_iter().find(|(endpoint, _)| line.contains(endpoint))?;
        line.starts_with("POST ").then_some(api)
    }

    /// Builds the response to `request`: `call` if there is one, or else text that ends the turn.
    pub(crate) fn build_reply(self, request: &Value, call: Option<SelectedCall>) -> Reply {
        match self {
            Self::Anthropic => build_anthropic_reply(request, call),
            Self::OpenAiChat => build_chat_reply(request, call),
            Self::OpenAiResponses => build_responses_reply(call),
            Self::Gemini { is_stream } => build_gemini_reply(is_stream, call),
        }
    }
}

/// Selects the first candidate of `call` that `request` offers, preferably one that fits the
/// schema.
pub(crate) fn select_call(call: &ToolCall, request: &Value) -> Option<SelectedCall> {
    let list_items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut tools = list_items(&request["tools"]);
    tools.extend(tools.clone().iter().flat_map(|tool| list_items(&tool["functionDeclarations"])));
    let offered_tools = call.candidates.iter().filter_map(|candidate| {
        let mut functions = tools.iter().map(|tool| tool.get("function").unwrap_or(tool));
        let needs_search = candidate.0.contains('/');
        let is_match = |function: &&Value| {
            function["name"] == candidate.0 || (needs_search && function["type"] == "tool_search")
        };
        Some((candidate, functions.find(is_match)?))
    });
    // Two harnesses can have a tool of the same name with different parameters.
    let (candidate, _) = offered_tools.min_by_key(|((_, input), function)| {
        let schema = function.get("parameters").unwrap_or(&function["input_schema"]);
        let required_keys = list_items(&schema["required"]);
        let mut keys = input.as_object().into_iter().flat_map(|input| input.keys());
        (
            required_keys.iter().filter_map(Value::as_str).any(|key| input.get(key).is_none()),
            keys.any(|key| schema["properties"].get(key).is_none()),
        )
    })?;
    let (name, input) = candidate.clone();
    Some(SelectedCall { id: generate_id("call"), name, input })
}

fn generate_id(prefix: &str) -> String {
    format!("{prefix}_{:x}", fastrand::u64(..))
}

fn build_anthropic_reply(request: &Value, call: Option<SelectedCall>) -> Reply {
    let (block, delta, stop_reason) = match call {
        Some(SelectedCall { id, name, input }) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": FINAL_REPLY_TEXT}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": generate_id("msg"), "type": "message", "role": "assistant",
        "model": request["model"], "content": [], "usage": usage,
    });
    Reply::Events(vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

fn build_chat_reply(request: &Value, call: Option<SelectedCall>) -> Reply {
    let (message, finish_reason) = match call {
        Some(SelectedCall { id, name, input }) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"role": "assistant", "content": FINAL_REPLY_TEXT}), "stop"),
    };
    let id = generate_id("chat");
    let wrap_choice = |object: &str, choice: Value| {
        json!({
            "id": id, "object": object, "created": 1, "model": request["model"], "choices": [choice],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        })
    };
    if request["stream"] != true {
        let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
        return Reply::Json(wrap_choice("chat.completion", choice));
    }
    let choices = [
        json!({"index": 0, "delta": message, "finish_reason": null}),
        json!({"index": 0, "delta": {}, "finish_reason": finish_reason}),
    ];
    let chunks = choices.into_iter().map(|choice| wrap_choice("chat.completion.chunk", choice));
    Reply::Events(chunks.chain(["[DONE]".into()]).collect())
}

fn build_responses_reply(call: Option<SelectedCall>) -> Reply {
    let item = match call {
        Some(SelectedCall { id, name, input: Value::String(input) }) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
        }
        Some(SelectedCall { id, name, input }) => {
            let arguments = input.to_string();
            let mut item = json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
            if let Some((namespace, name)) = name.split_once('/') {
                (item["namespace"], item["name"]) = (namespace.into(), name.into());
            }
            item
        }
        None => json!({
            "type": "message", "role": "assistant", "id": generate_id("msg"),
            "content": [{"type": "output_text", "text": FINAL_REPLY_TEXT}],
        }),
    };
    let response = json!({"id": generate_id("resp")});
    Reply::Events(vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ])
}

fn build_gemini_reply(is_stream: bool, call: Option<SelectedCall>) -> Reply {
    let part = match call {
        Some(call) => json!({"functionCall": {"name": call.name, "args": call.input}}),
        None => json!({"text": FINAL_REPLY_TEXT}),
    };
    let response = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2},
    });
    if is_stream { Reply::Events(vec![response]) } else { Reply::Json(response) }
}

impl Reply {
    /// Returns the content type and the encoded body.
    pub(crate) fn encode(self) -> (&'static str, String) {
        let encode_event = |event: &Value| match (event.as_str(), event["type"].as_str()) {
            (Some(data), _) => format!("data: {data}\n\n"),
            (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            (None, None) => format!("data: {event}\n\n"),
        };
        match self {
            Self::Json(value) => ("application/json", value.to_string()),
            Self::Events(events) => {
                ("text/event-stream", events.iter().map(encode_event).collect())
            }
        }
    }
}
