//! Fuzzes the daemon's request parsing up to dispatch. Each response must be one line of JSON.

#![no_main]

#[expect(dead_code, reason = "the client side is not under test")]
#[path = "../../../crates/daemon/src/wire/rpc.rs"]
mod rpc;

use std::path::PathBuf;

use rpc::{ErrorCode, Request, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One parameter of each type that the methods take.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    workspace: Option<PathBuf>,
    plan: Option<protocol::Digest>,
    undo: Option<bool>,
    api: Option<u32>,
}

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let responses = match serde_json::from_slice(line) {
        Err(cause) => vec![Response::from_error(ErrorCode::Parse, cause.to_string())],
        Ok(Value::Array(batch)) => batch.into_iter().map(echo_params).collect(),
        Ok(message) => vec![echo_params(message)],
    };
    for response in responses {
        let line = rpc::to_line(&response).unwrap();
        assert_eq!(line.find('\n'), Some(line.len() - 1));
        let result: Value = rpc::parse(&line).unwrap();
        assert_ne!(result.get("result").is_some(), result.get("error").is_some());
    }
});

fn echo_params(message: Value) -> Response {
    match Request::from_json(message) {
        Ok(request) => {
            let result =
                request.parse_params::<Params>().map(|params| rpc::to_json(&params).unwrap());
            Response::new(request.id.unwrap_or_default(), result)
        }
        Err(response) => *response,
    }
}
