//! Serves one client connection, with size, concurrency and time limits that isolate clients.

use std::{io, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    select,
    sync::{Semaphore, mpsc},
    time::timeout,
};

use super::{
    MAX_CLIENTS, api::Session, cancellation::CancellationToken, outbox::Outbox, state::DaemonState,
};
use crate::{
    sys::socket::ServerStream,
    wire::rpc::{self, ErrorCode, Request, Response},
};

const MAX_REQUEST_BYTES: u64 = 64 * 1024;
const MAX_BATCH_SIZE: usize = 64;

/// Maximum number of concurrent requests per client. Further requests stay unread.
const MAX_IN_FLIGHT_REQUESTS: usize = 16;

/// Timeout for a client to send its first request, finish a later request, or read one line.
const IO_TIMEOUT: Duration = Duration::from_secs(10);

/// Timeout for a rejected client to read the reason and disconnect.
const REJECTION_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves the client on `stream`, or rejects it if `permits` is exhausted.
pub(crate) async fn serve_client(
    state: Arc<DaemonState>,
    mut stream: ServerStream,
    permits: Arc<Semaphore>,
) {
    let _shutdown_guard = state.stopping.subscribe();
    if !stream.is_peer_current_user() {
        return reject_connection(stream, "this daemon serves only the user that runs it").await;
    }
    let Ok(_permit) = permits.try_acquire() else {
        let reason = format!("the daemon has too many clients: the limit is {MAX_CLIENTS}");
        return reject_connection(stream, &reason).await;
    };
    let (mut reader, writer) = stream.split();
    let (outbox, queue) = mpsc::channel(MAX_IN_FLIGHT_REQUESTS * 4);
    let session = Session::new(state.clone(), Outbox(outbox));
    let read_task = async {
        select! { () = read_requests(reader.as_buffered(), session) => {}, () = state.wait_for_shutdown() => {} }
        // A client that closes only its write side, as `socat` does, still receives its responses.
        reader.wait_for_disconnect().await;
    };
    select! { () = read_task => {}, () = write_lines(writer, queue) => {} }
}

async fn reject_connection(mut stream: ServerStream, reason: &str) {
    tracing::warn!(reason, "refused a client");
    let line =
        rpc::to_line(&Response::from_error(ErrorCode::Unavailable, reason)).unwrap_or_default();
    let (mut reader, mut writer) = stream.split();
    let _ = timeout(REJECTION_TIMEOUT, async {
        writer.write_all(line.as_bytes()).await?;
        writer.shutdown().await?;
        // Closing immediately would fail the client's write, so it might never read `reason`.
        tokio::io::copy(reader.as_buffered(), &mut tokio::io::sink()).await
    })
    .await;
}

async fn write_lines(mut writer: impl AsyncWrite + Unpin, mut queue: mpsc::Receiver<String>) {
    while let Some(line) = queue.recv().await {
        if !matches!(timeout(IO_TIMEOUT, writer.write_all(line.as_bytes())).await, Ok(Ok(()))) {
            return;
        }
    }
}

async fn read_requests(reader: &mut (impl AsyncBufRead + Unpin), session: Session) {
    let (session, permits) = (Arc::new(session), Arc::new(Semaphore::new(MAX_IN_FLIGHT_REQUESTS)));
    let send_error = async |message: String| {
        session.outbox.send(&Response::from_error(ErrorCode::InvalidRequest, message)).await;
    };
    loop {
        let line = match timeout(IO_TIMEOUT, read_line(reader)).await {
            Ok(Ok(line)) => line,
            Ok(Err(_)) => return,
            Err(_) => {
                return send_error(format!("no complete request received within {IO_TIMEOUT:?}"))
                    .await;
            }
        };
        if is_oversized(&line) {
            send_error(format!("a request may have at most {MAX_REQUEST_BYTES} bytes")).await;
            if timeout(IO_TIMEOUT, skip_line(reader)).await.is_err() {
                return;
            }
        } else if is_cancellation(&line) {
            // The requests that it cancels may hold every permit.
            handle_line(&session, line, &session.cancellations.register_line()).await;
        } else if !line.trim_ascii().is_empty() {
            let Ok(permit) = permits.clone().acquire_owned().await else { return };
            // Register before spawning, so that a `cancel` on a later line applies to this request.
            let (session, token) = (session.clone(), session.cancellations.register_line());
            tokio::spawn(async move {
                handle_line(&session, line, &token).await;
                drop(permit);
            });
        }
        if !reader.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
            return;
        }
    }
}

/// Reads one line, stopping one byte past `MAX_REQUEST_BYTES`.
async fn read_line(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MAX_REQUEST_BYTES + 1).read_until(b'\n', &mut line).await?;
    Ok(line)
}

fn is_oversized(line: &[u8]) -> bool {
    line.len() as u64 > MAX_REQUEST_BYTES && !line.ends_with(b"\n")
}

fn is_cancellation(line: &[u8]) -> bool {
    serde_json::from_slice::<Value>(line).is_ok_and(|message| message["method"] == "cancel")
}

async fn skip_line(reader: &mut (impl AsyncBufRead + Unpin)) {
    while read_line(reader).await.is_ok_and(|part| is_oversized(&part)) {}
}

async fn handle_line(session: &Session, line: Vec<u8>, token: &CancellationToken) {
    let outbox = &session.outbox;
    match serde_json::from_slice(&line) {
        Err(cause) => outbox.send(&Response::from_error(ErrorCode::Parse, cause.to_string())).await,
        Ok(Value::Array(batch)) if !(1..=MAX_BATCH_SIZE).contains(&batch.len()) => {
            let message =
                format!("a batch must have 1 to {MAX_BATCH_SIZE} requests, not {}", batch.len());
            outbox.send(&Response::from_error(ErrorCode::InvalidRequest, message)).await;
        }
        Ok(Value::Array(batch)) => {
            let mut responses = Vec::new();
            for message in batch {
                responses.extend(handle_message(session, message, token).await);
            }
            if !responses.is_empty() {
                outbox.send(&responses).await;
            }
        }
        Ok(message) => {
            if let Some(response) = handle_message(session, message, token).await {
                outbox.send(&response).await;
            }
        }
    }
}

/// Handles one message. Returns `None` for a notification.
async fn handle_message(
    session: &Session,
    message: Value,
    token: &CancellationToken,
) -> Option<Response> {
    match Request::from_json(message) {
        Ok(request) => {
            let result = session.handle_request(&request, token).await;
            request.id.map(|id| Response::new(id, result))
        }
        Err(response) => Some(*response),
    }
}
