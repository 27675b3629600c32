//! An MCP server of either era, whose tools trigger each kind of message.
//!
//! The argument `stateless` selects the era of 2026-07-28. In its working directory, the server
//! appends its process ID to `starts`, and each input line to `received`. It lists the tools that
//! the file `tools` names, and fails to start if the file `broken` exists.

#![allow(clippy::unwrap_used, reason = "invalid input from a test should panic")]

use std::{
    collections::HashMap,
    env, fs,
    io::{self, Write},
    process::{self, Command, Stdio},
    thread,
};

use serde_json::{Value, json};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const SUBSCRIPTION_ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Default)]
struct Server {
    is_stateless: bool,
    is_initialized: bool,
    /// Maps the ID of each request to the client to the ID of the call that awaits its response.
    waiting_calls: HashMap<String, Value>,
    /// The calls of `wait` that no `release` has ended.
    suspended_calls: Vec<Value>,
    subscriptions: Vec<Value>,
    ignores_eof: bool,
    has_roots: bool,
}

fn main() {
    append_line("starts", &process::id().to_string());
    eprintln!("starting with {}", env::var("TOKEN").unwrap_or_default());
    if fs::exists("broken").unwrap() {
        process::exit(3);
    }
    let is_stateless = env::args().any(|arg| arg == "stateless");
    let mut server = Server { is_stateless, ..Server::default() };
    for line in io::stdin().lines().map_while(Result::ok) {
        append_line("received", &line);
        server.handle_message(&serde_json::from_str(&line).unwrap());
    }
    if server.ignores_eof {
        loop {
            thread::park();
        }
    }
}

fn append_line(path: &str, line: &str) {
    // A confined server may lack write access.
    if let Ok(mut file) = fs::File::options().append(true).create(true).open(path) {
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

fn send_message(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

impl Server {
    fn handle_message(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str() else {
            let Some(call_id) = self.waiting_calls.remove(id.as_str().unwrap()) else { return };
            let answer = message.get("result").unwrap_or(&message["error"]);
            return self.send_result(&call_id, json!({ "answer": answer }));
        };
        let has_version = params["_meta"][VERSION_KEY] == "2026-07-28";
        let is_valid = match method {
            "initialize" => !self.is_stateless && !self.is_initialized,
            _ if self.is_stateless => has_version,
            _ => self.is_initialized && !has_version,
        };
        let capabilities = json!({
            "tools": if self.is_stateless { json!({ "listChanged": true }) } else { json!({}) },
            "resources": { "subscribe": true },
        });
        self.has_roots |= params["capabilities"].get("roots").is_some();
        let info = json!({ "name": "mock", "version": "1" });
        let result = match method {
            "notifications/initialized" => {
                if self.has_roots {
                    send_message(json!({ "id": "roots", "method": "roots/list" }));
                }
                return self.is_initialized = true;
            }
            _ if id.is_null() => return,
            "initialize" if is_valid => json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": capabilities,
                "serverInfo": info,
            }),
            "server/discover" if is_valid => json!({
                "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities,
                "_meta": { "io.modelcontextprotocol/serverInfo": info },
            }),
            "tools/list" if is_valid => {
                let names = fs::read_to_string("tools").unwrap_or("echo".into());
                let tools = names.split_whitespace().map(|name| json!({ "name": name }));
                json!({ "tools": tools.collect::<Value>() })
            }
            "resources/subscribe" | "resources/unsubscribe" if is_valid => json!({}),
            "subscriptions/listen" if is_valid => {
                self.subscriptions.push(id.clone());
                let filter = &params["notifications"];
                let params =
                    json!({ "_meta": { SUBSCRIPTION_ID_KEY: id }, "notifications": filter });
                let method = "notifications/subscriptions/acknowledged";
                return send_message(json!({ "method": method, "params": params }));
            }
            "tools/call" if is_valid => match self.call_tool(id, params) {
                Some(result) => result,
                None => return,
            },
            _ => {
                let error = json!({ "code": -32601, "message": format!("unexpected `{method}`") });
                return send_message(json!({ "id": id, "error": error }));
            }
        };
        self.send_result(id, result);
    }

    /// Returns the result of the call, or `None` if the response is deferred or already sent.
    fn call_tool(&mut self, id: &Value, params: &Value) -> Option<Value> {
        let arguments = &params["arguments"];
        if let Some(token) = params["_meta"].get("progressToken") {
            let params = json!({ "progressToken": token, "progress": 1, "message": arguments });
            send_message(json!({ "method": "notifications/progress", "params": params }));
        }
        let elicitation = json!({ "method": "elicitation/create", "params": arguments });
        match params["name"].as_str().unwrap() {
            "ask" if !self.is_stateless => {
                let request_id = format!("question {id}");
                send_message(
                    json!({ "id": request_id, "method": elicitation["method"], "params": arguments }),
                );
                self.waiting_calls.insert(request_id, id.clone());
                return None;
            }
            "ask" if params["requestState"] == "asked" => {
                return Some(json!({ "answer": params["inputResponses"]["question"] }));
            }
            "ask" => {
                return Some(json!({
                    "resultType": "input_required",
                    "inputRequests": { "question": elicitation },
                    "requestState": "asked",
                }));
            }
            "wait" => {
                self.suspended_calls.push(id.clone());
                return None;
            }
            "release" => {
                for call_id in std::mem::take(&mut self.suspended_calls) {
                    self.send_result(&call_id, json!({}));
                }
            }
            "notify" if self.is_stateless => self.subscriptions.iter().for_each(|id| {
                let mut notification = arguments.clone();
                notification["params"]["_meta"] = json!({ SUBSCRIPTION_ID_KEY: id });
                send_message(notification);
            }),
            "notify" => send_message(arguments.clone()),
            "print" => {
                let count = arguments["count"].as_u64().unwrap();
                let line = format!("{}\n", arguments["text"].as_str().unwrap());
                io::stderr().write_all(line.repeat(count as usize).as_bytes()).unwrap();
            }
            "fill" => {
                let text = "x".repeat(arguments["size"].as_u64().unwrap() as usize);
                println!(r#"{{"result":{{"text":"{text}"}},"jsonrpc":"2.0","id":{id}}}"#);
                return None;
            }
            "fork" => {
                self.ignores_eof = true;
                #[expect(clippy::zombie_processes, reason = "providerctl must end the child")]
                let child = Command::new("sleep").arg("600").stdin(Stdio::null()).spawn().unwrap();
                return Some(json!({ "pid": process::id(), "child": child.id() }));
            }
            "crash" => process::exit(7),
            _ => {}
        }
        let (token, undeclared) = (env::var("TOKEN").ok(), env::var("UNDECLARED").ok());
        Some(
            json!({ "pid": process::id(), "echo": arguments, "token": token, "undeclared": undeclared }),
        )
    }

    fn send_result(&self, id: &Value, mut result: Value) {
        if self.is_stateless && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        send_message(json!({ "id": id, "result": result }));
    }
}
