//! Runs `providerctl` on a pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::FromRawFd,
    process::Child,
    ptr,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use providerctl_tests::TestEnv;

/// The time after which missing output fails a test that would otherwise hang.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(120);

/// A `providerctl` process whose standard streams are a terminal.
pub(crate) struct Terminal {
    child: Child,
    input: File,
    chunks: Receiver<Vec<u8>>,
    /// The received output that `wait_for_text` has not returned yet.
    unread_output: String,
}

impl Terminal {
    pub(crate) fn start(env: &TestEnv, args: &str) -> Self {
        let (input, device) = open_terminal();
        let open_stream = || device.try_clone().unwrap();
        let mut command = env.build_command(args);
        command
            .env("TERM", "xterm")
            .stdin(open_stream())
            .stdout(open_stream())
            .stderr(open_stream());
        let (mut output, (sender, chunks)) = (input.try_clone().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = output.read(&mut buffer) {
                _ = sender.send(buffer[..len].to_vec());
            }
        });
        Self { child: command.spawn().unwrap(), input, chunks, unread_output: String::new() }
    }

    /// Waits until the process has printed `text`, and returns the output up to its end.
    #[track_caller]
    pub(crate) fn wait_for_text(&mut self, text: &str) -> String {
        while !self.unread_output.contains(text) {
            let Ok(chunk) = self.chunks.recv_timeout(OUTPUT_TIMEOUT) else {
                panic!("expected `{text}` in:\n{}", self.unread_output)
            };
            self.unread_output += &String::from_utf8_lossy(&chunk);
        }
        self.unread_output.drain(..self.unread_output.find(text).unwrap() + text.len()).collect()
    }

    /// Types `keys`, and waits until the process has printed `text`.
    #[track_caller]
    pub(crate) fn send_keys(&mut self, keys: &str, text: &str) -> String {
        self.input.write_all(keys.as_bytes()).unwrap();
        self.wait_for_text(text)
    }

    pub(crate) fn wait_for_exit(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

/// Returns the controlling side and the device of a new terminal.
#[allow(unsafe_code, reason = "the standard library cannot open a pseudo-terminal")]
fn open_terminal() -> (File, File) {
    let (mut controller, mut device) = (0, 0);
    let mut size = libc::winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: Each pointer is valid or null, and nothing else owns the two new descriptors.
    unsafe {
        assert_eq!(
            libc::openpty(
                &mut controller,
                &mut device,
                ptr::null_mut(),
                ptr::null_mut(),
                &raw mut size
            ),
            0
        );
        (File::from_raw_fd(controller), File::from_raw_fd(device))
    }
}
