//! Wraps the streams that carry messages.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The number of bytes that a writable pipe accepts without blocking.
const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// A stream with one writer, which can detect whether a write would block.
pub(crate) trait Sink: Write + Send {
    /// Returns `true` if a write of `byte_count` bytes is certain not to block.
    fn can_accept(&self, byte_count: usize) -> bool;
}

/// A connection between `mcp run` and the daemon, with blocking I/O.
pub struct Socket(Arc<UnixStream>);

/// The writing side of a [`Socket`]. Dropping it closes both directions, which ends a blocked read.
pub(crate) struct SocketWriter(Arc<UnixStream>);

impl<T: Write + Send + AsFd> Sink for T {
    fn can_accept(&self, byte_count: usize) -> bool {
        let mut descriptors = [PollFd::new(self, PollFlags::OUT)];
        byte_count <= PIPE_BUF
            && poll(&mut descriptors, Some(&Timespec::default())).is_ok()
            && descriptors[0].revents() == PollFlags::OUT
    }
}

/// Returns `true` if stdin has no writer, although it may still have unread input.
pub(crate) fn is_stdin_closed() -> bool {
    let stdin = io::stdin();
    let mut descriptors = [PollFd::new(&stdin, PollFlags::IN)];
    poll(&mut descriptors, Some(&Timespec::default())).is_ok()
        && descriptors[0].revents().contains(PollFlags::HUP)
}

impl Socket {
    pub(crate) fn create_writer(&self) -> SocketWriter {
        SocketWriter(self.0.clone())
    }

    pub(crate) fn set_timeouts(
        &self,
        read: Option<Duration>,
        write: Option<Duration>,
    ) -> io::Result<()> {
        self.0.set_read_timeout(read).and_then(|()| self.0.set_write_timeout(write))
    }
}

impl From<UnixStream> for Socket {
    fn from(stream: UnixStream) -> Self {
        Self(Arc::new(stream))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for SocketWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for SocketWriter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for SocketWriter {
    fn drop(&mut self) {
        // The peer may have closed the connection already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
