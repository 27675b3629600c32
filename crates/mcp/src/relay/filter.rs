//! Enforces a server's tool filter on the messages of one client.

use package::ToolFilter;
use serde::Deserialize;

use super::{
    json::Json,
    message::{CALL_TOOL, INVALID_PARAMS, Message, Notification, Request, Response},
};

/// The `name` of a tool or a call. The derived `Deserialize` rejects a duplicate key, because a
/// server might use the unchecked value.
#[derive(Deserialize)]
struct ToolName {
    name: String,
}

/// The handling of one message from the client.
pub(super) enum Decision {
    Forward(Message),
    Discard,
    Reject(Message),
}

/// Decides whether the server receives `message`. A call that cannot be checked is never forwarded.
pub(super) fn check_client_message(filter: &ToolFilter, message: Message) -> Decision {
    match &message {
        _ if *filter == ToolFilter::All => {}
        Message::Notification(Notification { method, .. }) if method == CALL_TOOL => {
            return Decision::Discard;
        }
        Message::Request(Request { id, method, params }) if method == CALL_TOOL => {
            let reason = match params.get(&[]) {
                Some(ToolName { name }) if filter.allows(&name) => None,
                Some(ToolName { name }) => {
                    Some(format!("the server's tool filter excludes `{name}`"))
                }
                None => Some("`params` must have one `name`, which is a string".to_owned()),
            };
            if let Some(reason) = reason {
                return Decision::Reject(Message::new_error(id.clone(), INVALID_PARAMS, &reason));
            }
        }
        _ => {}
    }
    Decision::Forward(message)
}

/// Removes the tools that `filter` excludes from `message`, if it lists tools.
pub(super) fn remove_excluded_tools(filter: &ToolFilter, message: &mut Message) {
    if *filter != ToolFilter::All
        && let Message::Response(Response { outcome: Ok(result), .. }) = message
        && let Some(mut tools) = result.get::<Vec<Json>>(&["tools"])
    {
        tools.retain(|tool| tool.get(&[]).is_some_and(|ToolName { name }| filter.allows(&name)));
        result.set(&["tools"], &tools);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checked_requests_are_forwarded() {
        let filter = ToolFilter::Only(vec!["find".into()]);
        for (line, expected) in [
            (r#"{"id":1,"method":"tools/call","params":{"name":"find"}}"#, true),
            (r#"{"id":1,"method":"prompts/get","params":{"name":"drop"}}"#, true),
            (r#"{"id":1,"result":{}}"#, true),
            (r#"{"id":1,"method":"tools/call","params":{"name":"drop"}}"#, false),
            (r#"{"method":"tools\/call","params":{"name":"drop"}}"#, false),
            (r#"{"id":1,"method":"tools/call","params":{"name":"drop","name":"find"}}"#, false),
            (r#"{"id":1,"method":"tools/call"}"#, false),
            (r#"[{"id":1,"method":"tools/call","params":{"name":"drop"}}]"#, false),
            ("{", false),
        ] {
            let decision = Message::parse(line).map(|call| check_client_message(&filter, call));
            assert_eq!(matches!(decision, Ok(Decision::Forward(_))), expected, "{line}");
        }
    }
}
