//! Connects clients to the server through a Unix socket, and identifies the user at each end.

use std::{
    fs::{self, Permissions},
    io::{self, Read, Write},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        net,
    },
    path::{Path, PathBuf},
    time::Duration,
};

use diagnostics::{IoContext, Result};
use tokio::{
    io::{AsyncBufRead, AsyncWrite, BufReader, Interest},
    net::{UnixListener, UnixStream, unix::ReadHalf},
    time::sleep,
};

use super::permissions::is_current_user;

/// Interval between disconnect checks for a client that has closed only its write side.
const DISCONNECT_POLL_INTERVAL: Duration = Duration::from_secs(1);

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The client's end of a connection, with blocking I/O.
pub(crate) struct ClientStream(net::UnixStream);

impl ClientStream {
    /// Connects to the socket at `path`, if the current user owns it.
    pub(crate) fn connect(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|metadata| is_current_user(metadata.uid()))?;
        with_short_path(path, net::UnixStream::connect).ok().map(Self)
    }

    pub(crate) fn into_mcp_socket(self) -> mcp::Socket {
        self.0.into()
    }

    /// Makes a read fail with `WouldBlock` after `timeout`.
    pub(crate) fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_read_timeout(timeout)
    }

    pub(crate) fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }
}

impl Read for ClientStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

pub(crate) struct Listener(UnixListener);

impl Listener {
    /// Creates a socket at `path` that only the current user can open.
    pub(crate) fn bind(path: &Path) -> Result<Self> {
        let listener = with_short_path(path, UnixListener::bind).path_context("listen on", path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).path_context("protect", path)?;
        Ok(Self(listener))
    }

    /// Waits for a connection. Retries after an error, such as a lack of descriptors.
    pub(crate) async fn accept(&self) -> ServerStream {
        loop {
            match self.0.accept().await {
                Ok((stream, _)) => return ServerStream(stream),
                Err(error) => tracing::warn!(%error, "cannot accept a client"),
            }
            sleep(ACCEPT_RETRY_DELAY).await;
        }
    }
}

/// The server's end of a connection.
pub(crate) struct ServerStream(UnixStream);

impl ServerStream {
    pub(crate) fn is_peer_current_user(&self) -> bool {
        self.0.peer_cred().is_ok_and(|peer| is_current_user(peer.uid()))
    }

    pub(crate) fn into_mcp_socket(self) -> io::Result<mcp::Socket> {
        let stream = self.0.into_std()?;
        stream.set_nonblocking(false).map(|()| stream.into())
    }

    pub(crate) fn split(&mut self) -> (ServerReader<'_>, impl AsyncWrite + Unpin) {
        let (reader, writer) = self.0.split();
        (ServerReader(BufReader::with_capacity(1024, reader)), writer)
    }
}

/// The read half of a [`ServerStream`].
pub(crate) struct ServerReader<'a>(BufReader<ReadHalf<'a>>);

impl<'a> ServerReader<'a> {
    pub(crate) fn as_buffered(&mut self) -> &mut (impl AsyncBufRead + Unpin + use<'a>) {
        &mut self.0
    }

    /// Resolves once the client can no longer receive data.
    pub(crate) async fn wait_for_disconnect(&self) {
        let half = self.0.get_ref();
        while half.ready(Interest::WRITABLE).await.is_ok_and(|ready| !ready.is_write_closed()) {
            sleep(DISCONNECT_POLL_INTERVAL).await;
        }
    }
}

/// Returns a number that changes when the socket at `path` is replaced, or `None` if it is absent.
pub(crate) fn read_socket_id(path: &Path) -> Option<u64> {
    path.metadata().map(|metadata| metadata.ino()).ok()
}

/// Calls `open` with a short alias of `path`, since a socket address is limited to 107 bytes.
#[cfg(all(target_os = "linux", not(feature = "posix")))]
fn with_short_path<T>(path: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    use std::os::fd::AsRawFd;

    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let dir = fs::File::open(parent)?;
    open(Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(name))
}

/// Calls `open` with `path`, or with an alias through a temporary symlink if `path` is too long for
/// a socket address, which macOS limits to 103 bytes.
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
fn with_short_path<T>(path: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    if net::SocketAddr::from_pathname(path).is_ok() {
        return open(path.to_owned());
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let private = Permissions::from_mode(0o700);
    let temp_dir = tempfile::Builder::new().permissions(private).tempdir_in("/tmp")?;
    let alias = temp_dir.path().join("run");
    std::os::unix::fs::symlink(parent, &alias)?;
    open(alias.join(name))
}
