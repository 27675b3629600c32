//! Captures a child's output, and kills the child when it exceeds a limit.

use std::{
    fs::File,
    io::{self, PipeReader, Read},
    mem,
    os::fd::OwnedFd,
    process::{ExitStatus, Output},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, ioctl_fionbio},
};

use super::{child::Child, paths::NULL_DEVICE};
use crate::{Confinement, Error, Limits, Stream, invocation::Invocation, sys::spawn_confined};

/// Interval between checks for the exit of a child that has closed its output and has no `exit_fd`.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Interval between checks for an interruption, whose signal may have woken another thread.
const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A child and its captured output. Dropping the supervisor kills the child.
pub(crate) struct Supervisor {
    child: Child,
    captures: [Capture; 2],
    timeout: Duration,
}

impl Supervisor {
    /// Starts `invocation` under `confinement`. Its standard input is `stdin`, or else empty.
    pub(crate) fn spawn(
        invocation: &Invocation<'_>,
        stdin: Option<PipeReader>,
        confinement: &Confinement,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let stdin: OwnedFd = match stdin {
            Some(pipe) => pipe.into(),
            None => File::open(NULL_DEVICE).map_err(Error::with_action("open `/dev/null`"))?.into(),
        };
        let create_pipe = || io::pipe().map_err(Error::with_action("create a pipe"));
        let ((stdout, child_stdout), (stderr, child_stderr)) = (create_pipe()?, create_pipe()?);
        let streams = [stdin, child_stdout.into(), child_stderr.into()];
        let child = spawn_confined(invocation, confinement, streams)?;
        let captures = [
            Capture::new(Stream::Stdout, stdout, limits.max_stdout_bytes)?,
            Capture::new(Stream::Stderr, stderr, limits.max_stderr_bytes)?,
        ];
        Ok(Self { child, captures, timeout: limits.timeout })
    }

    /// Waits until the child exits or `is_complete` accepts its stdout. Returns `true` in the
    /// latter case.
    pub(crate) fn wait_until(
        &mut self,
        is_complete: impl Fn(&[u8]) -> bool,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<bool, Error> {
        let start_time = Instant::now();
        loop {
            if is_interrupted() {
                return Err(Error::Interrupted);
            }
            let remaining_time = self
                .timeout
                .checked_sub(start_time.elapsed())
                .ok_or(Error::TimedOut(self.timeout))?;
            let has_exited = poll_child(
                &self.child,
                &self.captures,
                remaining_time.min(INTERRUPT_POLL_INTERVAL),
            )
            .map_err(Error::with_action("watch a child"))?;
            self.captures.iter_mut().try_for_each(Capture::drain)?;
            let is_output_complete = is_complete(&self.captures[0].bytes);
            if is_output_complete || has_exited {
                return Ok(is_output_complete);
            }
        }
    }

    /// Takes the captured output, with a success status.
    pub(crate) fn take_output(&mut self) -> Output {
        let [stdout, stderr] =
            self.captures.each_mut().map(|capture| mem::take(&mut capture.bytes));
        Output { status: ExitStatus::default(), stdout, stderr }
    }

    /// Reaps the child, and returns its exit status and remaining output.
    pub(crate) fn finish(mut self) -> Result<Output, Error> {
        let output = self.take_output();
        let status = self.child.kill_and_wait().map_err(Error::with_action("wait for a child"))?;
        Ok(Output { status, ..output })
    }
}

/// Waits for output, the child's exit or `timeout`. Returns `true` if the child has exited.
fn poll_child(child: &Child, captures: &[Capture], timeout: Duration) -> Result<bool, Errno> {
    let pipes = captures.iter().filter_map(|capture| capture.pipe.as_ref());
    let mut poll_fds: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    poll_fds.extend(child.exit_fd.iter().map(|fd| PollFd::new(fd, PollFlags::IN)));
    let timeout = if poll_fds.is_empty() { EXIT_POLL_INTERVAL } else { timeout };
    match poll(&mut poll_fds, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => child.has_exited(),
        Err(error) => Err(error),
    }
}

/// The captured output of one stream.
struct Capture {
    stream: Stream,
    /// `None` once the child has closed its end.
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl Capture {
    fn new(stream: Stream, pipe: PipeReader, max_bytes: usize) -> Result<Self, Error> {
        ioctl_fionbio(&pipe, true).map_err(Error::with_action("set up a pipe"))?;
        Ok(Self { stream, pipe: Some(pipe), bytes: Vec::new(), max_bytes })
    }

    /// Reads the available bytes from the pipe without blocking.
    fn drain(&mut self) -> Result<(), Error> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        let remaining_len = (self.max_bytes - self.bytes.len()) as u64;
        match pipe.take(remaining_len.saturating_add(1)).read_to_end(&mut self.bytes) {
            Ok(_) => self.pipe = None,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(Error::with_action("read a child's output")(error)),
        }
        if self.bytes.len() > self.max_bytes {
            return Err(Error::OutputLimitExceeded {
                stream: self.stream,
                max_bytes: self.max_bytes,
            });
        }
        Ok(())
    }
}
