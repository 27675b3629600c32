//! Communicates with a local server over its standard streams.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use diagnostics::{IoContext, Result};
use sandbox::process::{kill_process_group, set_process_group};

use super::{
    HandshakeResult, MAX_STREAM_BYTES, create_io_error, create_size_error,
    handshake::{Channel, Request, perform_handshake},
};
use crate::{Values, deadline::Deadline};

/// Time allowed for a server to exit after stdin closes, and then to flush stderr.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// Limits on the stderr output shown for a failing server.
const MAX_TAIL_LINES: usize = 20;
const MAX_LINE_CHARS: usize = 300;

struct StdioChannel {
    input: ChildStdin,
    output: Receiver<Result<String>>,
    deadline: Deadline,
}

impl Channel for StdioChannel {
    fn send(&mut self, request: &Request) -> Result<()> {
        // If the server has exited, `receive` reports the error.
        let _ = writeln!(self.input, "{}", serde_json::json!(request));
        Ok(())
    }

    fn receive(&mut self) -> Result<String> {
        self.output.recv_timeout(self.deadline.remaining()).map_err(|cause| match cause {
            RecvTimeoutError::Timeout => self
                .deadline
                .to_timeout_error()
                .hint("if its first start downloads something, pass a longer `--timeout`"),
            RecvTimeoutError::Disconnected => create_io_error("stdout closed before a response"),
        })?
    }
}

pub(super) fn check_server(
    mut launcher: Command,
    values: &Values,
    deadline: Deadline,
) -> Result<HandshakeResult> {
    set_process_group(&mut launcher)
        .envs(values.secrets())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = launcher.spawn().path_context("start", launcher.get_program())?;
    let (Some(input), Some(output), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three streams are piped");
    };
    let (stderr, output) = (spawn_reader(stderr)
        .and_then(|stderr| Ok((stderr, spawn_reader(output)?))))
    .inspect_err(|_| _ = kill_server(&mut child))?;
    let mut channel = StdioChannel { input, output, deadline };
    let handshake = perform_handshake(&mut channel);
    drop(channel.input);
    // Stdout closes when the server exits.
    let _ = channel.output.recv_timeout(EXIT_TIMEOUT);
    let code = kill_server(&mut child);
    handshake.map_err(|mut error| {
        for problem in &mut error.problems {
            problem.message.extend(code.map(|code| format!(" (exit status {code})")));
            problem.hints.splice(0..0, read_stderr_tail(&stderr, values));
        }
        error
    })
}

/// Reads the lines of `stream` on a separate thread, so that receiving them can time out. After
/// [`MAX_STREAM_BYTES`], the last item is an error.
fn spawn_reader(stream: impl Read + Send + 'static) -> Result<Receiver<Result<String>>> {
    let (sender, receiver) = mpsc::channel();
    let thread = thread::Builder::new().spawn(move || {
        let mut reader = BufReader::new(stream).take(MAX_STREAM_BYTES);
        for line in reader.by_ref().split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            if !line.trim().is_empty() {
                sender.send(Ok(line.trim_end_matches('\r').to_owned()))?;
            }
        }
        if reader.limit() == 0 { sender.send(Err(create_size_error())) } else { Ok(()) }
    });
    thread.map(|_| receiver).path_context("start", "a thread")
}

/// Kills the process group of `child`. Returns the exit code if `child` had already exited.
fn kill_server(child: &mut Child) -> Option<i32> {
    // The process group may have exited already.
    let _ = kill_process_group(child.id());
    child.wait().ok()?.code()
}

fn read_stderr_tail(stderr: &Receiver<Result<String>>, values: &Values) -> Vec<String> {
    let mut tail = VecDeque::new();
    while let Ok(Ok(line)) = stderr.recv_timeout(EXIT_TIMEOUT) {
        tail.push_back(line);
        if tail.len() > MAX_TAIL_LINES {
            tail.pop_front();
        }
    }
    // Redact before truncating, because a truncated secret would no longer match.
    let sanitize_line =
        |line: String| values.redact(&line).chars().take(MAX_LINE_CHARS).collect::<String>();
    tail.into_iter().map(|line| format!("stderr: {}", sanitize_line(line))).collect()
}
