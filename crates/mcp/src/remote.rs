//! Exchanges MCP messages with a remote server, over streamable HTTP or server-sent events.

use std::{
    io::{self, BufRead, BufReader, Read},
    iter,
    time::Duration,
};

use diagnostics::{Error, ErrorKind, Result};
use package::Template;
use ureq::{
    Body, BodyReader,
    http::{
        HeaderName, HeaderValue, Method, Response,
        header::{ACCEPT, CONTENT_TYPE},
    },
};
use url::Url;

use crate::{Caller, Values, http_client::HttpClient};

pub(crate) const METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
pub(crate) const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const VERSION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");

const EVENT_STREAM_TYPE: &str = "text/event-stream";

/// Maximum size of one message, in bytes.
const MAX_MESSAGE_BYTES: u64 = 32 << 20;

/// The texts of the messages in one response.
pub(crate) type Messages = Box<dyn Iterator<Item = io::Result<String>> + Send>;

/// The endpoint of a server, and a client with the server's headers.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: HttpClient,
    pub(crate) url: Url,
}

impl Connection {
    /// Expands `url` and `declared_headers`. `timeout` covers all requests together.
    pub(crate) fn new(
        url: &Template,
        declared_headers: &[(String, Template)],
        values: &Values,
        caller: &Caller,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let to_error = |message: String| Error::new(ErrorKind::Io, message);
        let url = Url::parse(&values.expand(url).to_string_lossy())
            .map_err(|cause| to_error(format!("the server URL is invalid: {cause}")))?;
        let mut client = HttpClient::new(&url, caller, timeout)?;
        let headers = &mut client.headers;
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in declared_headers {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(values.expand(value).as_encoded_bytes().try_into().ok());
            let (name, value) =
                header.ok_or_else(|| to_error(format!("header `{name}` is not valid in HTTP")))?;
            headers.insert(name, value);
        }
        Ok(Self { client, url })
    }

    pub(crate) fn send_request(&mut self, method: &Method, body: &str) -> Result<Response<Body>> {
        self.client.send_request(method, &mut self.url, body)
    }

    /// Switches to the endpoint that the first of `events` names, in the legacy transport.
    pub(crate) fn read_endpoint(&mut self, events: &mut Messages) -> Result<()> {
        let path = events.next().transpose().map_err(|cause| self.convert_error(cause))?;
        let endpoint = path.and_then(|path| self.url.join(&path).ok());
        self.url = (endpoint.filter(|endpoint| endpoint.origin() == self.url.origin()))
            .ok_or_else(|| {
                Error::new(ErrorKind::Io, "the server's endpoint is missing or on another host")
            })?;
        Ok(())
    }

    /// Adds the session ID of `response`, if it has one, to the following requests.
    pub(crate) fn join_session(&mut self, response: &Response<Body>) {
        let session = response.headers().get(SESSION_HEADER);
        self.client.headers.extend(session.map(|session| (SESSION_HEADER, session.clone())));
    }

    /// Terminates the session, if there is one.
    pub(crate) fn close_session(&mut self) {
        if self.client.headers.contains_key(SESSION_HEADER) {
            // Servers are not required to support session termination.
            let _ = self.send_request(&Method::DELETE, "");
        }
    }

    /// Converts `cause`, an error from reading a response.
    pub(crate) fn convert_error(&self, cause: io::Error) -> Error {
        self.client.convert_error(&self.url, cause.into())
    }
}

/// Returns the messages in `body`, which is an event stream or one message.
pub(crate) fn parse_messages(body: Body) -> Messages {
    match body.mime_type() {
        Some(EVENT_STREAM_TYPE) => parse_events(body),
        _ => Box::new(iter::once_with(|| read_text(body))),
    }
}

/// Returns `true` if `response` is successful, and its body is an event stream.
pub(crate) fn is_event_stream(response: &Response<Body>) -> bool {
    response.status().is_success() && response.body().mime_type() == Some(EVENT_STREAM_TYPE)
}

pub(crate) fn read_text(body: Body) -> io::Result<String> {
    io::read_to_string(body.into_with_config().limit(MAX_MESSAGE_BYTES).reader())
}

/// Returns the data of each server-sent event in `body`.
pub(crate) fn parse_events(body: Body) -> Messages {
    Box::new(EventStream::new(body))
}

/// An iterator over the data of server-sent events.
pub(crate) struct EventStream {
    reader: BufReader<BodyReader<'static>>,
    resumption: Resumption,
}

/// The fields with which a server controls the reconnection of a stream.
#[derive(Default)]
struct Resumption {
    last_id: Option<String>,
    retry_delay: Option<Duration>,
}

impl EventStream {
    pub(crate) fn new(body: Body) -> Self {
        Self { reader: BufReader::new(body.into_reader()), resumption: Resumption::default() }
    }

    /// Reads the following events from `body`.
    pub(crate) fn continue_with(&mut self, body: Body) {
        self.reader = BufReader::new(body.into_reader());
    }

    /// Returns the ID of the last complete event that had one.
    pub(crate) fn get_last_id(&self) -> Option<&str> {
        self.resumption.last_id.as_deref()
    }

    pub(crate) fn get_retry_delay(&self) -> Option<Duration> {
        self.resumption.retry_delay
    }
}

impl Iterator for EventStream {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        read_event(self.reader.by_ref().take(MAX_MESSAGE_BYTES), &mut self.resumption).transpose()
    }
}

fn read_event(
    mut reader: io::Take<impl BufRead>,
    resumption: &mut Resumption,
) -> io::Result<Option<String>> {
    let (mut data_lines, mut id) = (Vec::new(), None);
    for line in reader.by_ref().lines() {
        let line = line?;
        match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
            Some(("data", text)) => data_lines.push(text.to_owned()),
            Some(("id", text)) => id = Some(text.to_owned()),
            Some(("retry", text)) => {
                resumption.retry_delay = text.parse().ok().map(Duration::from_millis);
            }
            None if line.is_empty() => {
                resumption.last_id = id.take().or(resumption.last_id.take());
                if !data_lines.is_empty() {
                    return Ok(Some(data_lines.join("\n")));
                }
            }
            _ => {}
        }
    }
    if reader.limit() == 0 {
        let message = format!("an event exceeds {} MiB", MAX_MESSAGE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_read_whole_or_refused() {
        let stream = ": comment\r\nid: 7\r\ndata: a\r\ndata: b\r\n\r\n".as_bytes();
        let mut resumption = Resumption::default();
        assert_eq!(read_event(stream[..27].take(100), &mut resumption).unwrap(), None);
        let error = read_event(stream.take(27), &mut resumption).unwrap_err();
        assert!(error.to_string().contains("exceeds"));
        assert_eq!(resumption.last_id, None);
        assert_eq!(read_event(stream.take(100), &mut resumption).unwrap().unwrap(), "a\nb");
        assert_eq!(resumption.last_id.unwrap(), "7");
    }
}
