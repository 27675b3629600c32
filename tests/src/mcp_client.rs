//! A minimal MCP client of either era, for a server on a child's standard streams.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};

/// Timeout for one message; only a failing test reaches it.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A generation of MCP revisions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Era {
    /// The revisions that start with `initialize`.
    Session,
    /// The revision 2026-07-28.
    Stateless,
}

/// One client, whose server process is killed on drop.
pub struct McpClient {
    /// The process that the client started.
    pub process: Child,
    /// The result of the handshake.
    pub handshake: Value,
    era: Era,
    /// Both standard streams. A socket has a read timeout, which a pipe lacks.
    stream: BufReader<UnixStream>,
    last_id: u64,
    /// The messages that were received while a different message was awaited.
    pub unread_messages: VecDeque<Value>,
}

impl McpClient {
    /// Starts `command`, without a handshake.
    pub fn spawn(mut command: Command, era: Era) -> Self {
        let (stream, child_stream) = UnixStream::pair().unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        command.stdin(OwnedFd::from(child_stream.try_clone().unwrap()));
        command.stdout(OwnedFd::from(child_stream)).stderr(Stdio::null());
        let (process, stream) = (command.spawn().unwrap(), BufReader::new(stream));
        Self {
            process,
            handshake: Value::Null,
            era,
            stream,
            last_id: 0,
            unread_messages: VecDeque::new(),
        }
    }

    /// Starts `command`, and completes the handshake.
    #[track_caller]
    pub fn start(command: Command, era: Era) -> Self {
        let mut client = Self::spawn(command, era);
        if era == Era::Stateless {
            client.handshake = client.request_result("server/discover", json!({}));
            return client;
        }
        let params = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "elicitation": {} },
            "clientInfo": { "name": "test", "version": "1" },
        });
        client.handshake = client.request_result("initialize", params);
        client.send_message(json!({ "method": "notifications/initialized" }));
        client
    }

    /// Sends `message` with the `jsonrpc` member.
    pub fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.stream.get_mut().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Sends a request, and returns its ID. Every client counts from 1, so their IDs collide.
    pub fn send_request(&mut self, method: &str, mut params: Value) -> u64 {
        if self.era == Era::Stateless {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "elicitation": {} });
        }
        self.last_id += 1;
        self.send_message(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Starts a call of the tool `name`, and returns its ID.
    pub fn start_call(&mut self, name: &str, arguments: Value) -> u64 {
        self.send_request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Returns the response to the request `id`.
    #[track_caller]
    pub fn wait_for_response(&mut self, id: u64) -> Value {
        self.wait_for_message(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Returns the next request or notification with `method`.
    #[track_caller]
    pub fn wait_for_method(&mut self, method: &str) -> Value {
        self.wait_for_message(|message| message["method"] == method)
    }

    /// Sends a request that must succeed, and returns its result.
    #[track_caller]
    pub fn request_result(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        let mut response = self.wait_for_response(id);
        assert!(response.get("result").is_some(), "`{method}` failed: {response}");
        response["result"].take()
    }

    /// Calls the tool `name`, which must succeed.
    #[track_caller]
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        self.request_result("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Lists the names of the tools.
    #[track_caller]
    pub fn list_tools(&mut self) -> Vec<String> {
        let result = self.request_result("tools/list", json!({}));
        let tools = result["tools"].as_array().unwrap().iter();
        tools.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Closes the server's input, and returns its exit code.
    pub fn close(mut self) -> Option<i32> {
        self.stream.get_ref().shutdown(Shutdown::Write).unwrap();
        self.process.wait().unwrap().code()
    }

    #[track_caller]
    fn wait_for_message(&mut self, is_expected: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread_messages.iter().position(&is_expected) {
                return self.unread_messages.remove(index).unwrap();
            }
            let mut line = String::new();
            let result = self.stream.read_line(&mut line);
            assert!(matches!(result, Ok(1..)), "{result:?} after {:?}", self.unread_messages);
            self.unread_messages.push_back(serde_json::from_str(&line).unwrap());
        }
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
