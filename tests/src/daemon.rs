//! A daemon in a [`TestEnv`], and a minimal client for its API.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::TestEnv;

/// Timeout for all waits; only a failing test reaches it.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A running daemon process, which is killed on drop.
pub struct Daemon {
    process: Child,
    socket: PathBuf,
}

/// One connection to a daemon.
pub struct Connection(pub BufReader<UnixStream>);

/// Polls until `condition` returns `true`, and panics with `description` on timeout.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Returns the path of the daemon socket in `env`.
pub fn get_socket_path(env: &TestEnv) -> PathBuf {
    env.root().join("state/providerctl/run/daemon.sock")
}

/// Sends `signal` to a process that the test started.
pub fn send_signal(process: &Child, signal: Signal) {
    kill_process(Pid::from_child(process), signal).unwrap();
}

impl Daemon {
    /// Runs `daemon run`, and waits until it listens.
    pub fn start(env: &TestEnv) -> Self {
        Self::spawn(env, &mut env.build_command("daemon run"))
    }

    /// Spawns `command` instead of `daemon run`, and waits until the daemon listens.
    pub fn spawn(env: &TestEnv, command: &mut Command) -> Self {
        let mut daemon = Self { process: command.spawn().unwrap(), socket: get_socket_path(env) };
        wait_until("the daemon listens", || {
            assert_eq!(daemon.process.try_wait().unwrap(), None, "the daemon exited");
            UnixStream::connect(&daemon.socket).is_ok()
        });
        daemon
    }

    /// Returns the daemon process.
    pub fn process(&self) -> &Child {
        &self.process
    }

    /// Waits for the daemon to exit, and returns its exit code.
    pub fn wait(mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    /// Opens a new connection.
    pub fn connect(&self) -> Connection {
        Connection::open(&self.socket)
    }

    /// Opens a new connection and subscribes to events.
    pub fn subscribe(&self) -> Connection {
        let mut connection = self.connect();
        connection.call_ok("subscribe", json!({}));
        connection
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Connection {
    /// Connects to `socket`.
    pub fn open(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends `bytes` unmodified.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends a request whose `id` is its method.
    pub fn send(&mut self, method: &str, params: Value) -> &mut Self {
        let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        self.write(format!("{request}\n"))
    }

    /// Reads the next message, or returns `null` at the end of the stream.
    #[track_caller]
    pub fn read_message(&mut self) -> Value {
        let mut line = String::new();
        match self.0.read_line(&mut line).expect("the daemon should send a message") {
            0 => Value::Null,
            _ => serde_json::from_str(&line).unwrap(),
        }
    }

    /// Reads the next message that is not a notification.
    #[track_caller]
    pub fn read_response(&mut self) -> Value {
        loop {
            let message = self.read_message();
            if message.get("method").is_none() {
                return message;
            }
        }
    }

    /// Calls `method`, which must succeed.
    #[track_caller]
    pub fn call_ok(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.send(method, params).read_response();
        assert!(response.get("result").is_some(), "`{method}` failed: {response}");
        response["result"].take()
    }

    /// Calls `method`, which must fail.
    #[track_caller]
    pub fn call_err(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.send(method, params).read_response();
        assert!(response.get("error").is_some(), "`{method}` succeeded: {response}");
        response["error"].take()
    }

    /// Calls `plan` for `workspace`, and returns the `apply` parameters for that plan.
    #[track_caller]
    pub fn prepare_apply(&mut self, workspace: &Path) -> Value {
        let result = self.call_ok("plan", json!({ "workspace": workspace }));
        json!({ "workspace": workspace, "plan": result["plan"] })
    }

    /// Returns the parameters of the next notification in which `member` is `value`.
    #[track_caller]
    pub fn wait_for_notification(&mut self, member: &str, value: &str) -> Value {
        loop {
            let mut message = self.read_message();
            assert!(!message.is_null(), "the stream ended before {member} `{value}`");
            if message["params"][member] == value {
                return message["params"].take();
            }
        }
    }

    /// Returns the next event of `kind`.
    #[track_caller]
    pub fn wait_for_event(&mut self, kind: &str) -> Value {
        self.wait_for_notification("kind", kind)
    }
}
