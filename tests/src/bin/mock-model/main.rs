//! `mock-model LOG PROGRAM [ARG]...` runs a program with a mock server for every model API.
//!
//! The server appends each request to `LOG` as a JSON line. If [`ToolCall::VARIABLE`] is set, it
//! makes those calls, one per turn, and then answers with text. Otherwise it rejects each request,
//! which ends the harness session. The port is fixed, because the server runs in its own network
//! namespace.

mod reply;

use std::{
    collections::VecDeque,
    env,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, ExitCode},
    sync::{Arc, Mutex},
    thread,
};

use providerctl_tests::ToolCall;
use serde_json::{Map, Value, json};

use crate::reply::{Api, Reply, select_call};

/// The state that all connections share.
struct Model {
    log: File,
    /// The remaining calls, or `None` if every request is rejected.
    pending_calls: Option<VecDeque<ToolCall>>,
}

fn main() -> io::Result<ExitCode> {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let [log, program, rest @ ..] = args.as_slice() else {
        return Err(io::Error::other("usage: mock-model LOG PROGRAM [ARG]..."));
    };
    let calls = env::var(ToolCall::VARIABLE).ok();
    let pending_calls = calls.as_deref().map(serde_json::from_str).transpose()?;
    let model = Arc::new(Mutex::new(Model { log: File::create(log)?, pending_calls }));
    let listener = TcpListener::bind(providerctl_tests::MOCK_ADDRESS)?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let model = model.clone();
            thread::spawn(move || handle_request(&stream, &model));
        }
    });
    let status = Command::new(program).args(rest).env_remove(ToolCall::VARIABLE).status()?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

fn handle_request(mut stream: &TcpStream, model: &Mutex<Model>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut head =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next().unwrap_or_default();
    let headers: Map<_, _> = head
        .filter_map(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_ascii_lowercase(), value.trim().into()))
        })
        .collect();
    let length = headers.get("content-length").and_then(|value| value.as_str()?.parse().ok());
    let body: Value = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let record = format!("{}\n", json!({"line": line, "headers": headers, "body": body}));
    let mut model = model.lock().map_err(|_| io::Error::other("a request handler panicked"))?;
    model.log.write_all(record.as_bytes())?;
    let reply = model.answer_request(&line, &body);
    drop(model);
    let status = if reply.is_some() { "200 OK" } else { "400 Bad Request" };
    let error = json!({"error": {"type": "invalid_request_error", "message": "this is a mock"}});
    let (content_type, body) = reply.unwrap_or(Reply::Json(error)).encode();
    write!(
        stream,
        "HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\nconnection: close\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

impl Model {
    /// Returns the response to the HTTP request line `line` with `body`, or `None` to reject it.
    fn answer_request(&mut self, line: &str, body: &Value) -> Option<Reply> {
        let calls = self.pending_calls.as_mut()?;
        if line.contains("count_tokens") || line.contains(":countTokens") {
            return Some(Reply::Json(json!({"input_tokens": 1, "totalTokens": 1})));
        }
        if line.starts_with("GET ") && line.contains("/models") {
            return Some(Reply::Json(json!({"data": [], "models": []})));
        }
        let api = Api::detect(line)?;
        let call = calls.front().and_then(|call| select_call(call, body));
        if call.is_some() {
            calls.pop_front();
        }
        Some(api.build_reply(body, call))
    }
}
