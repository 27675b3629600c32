//! Checks a remote server, and detects whether it requires OAuth.

use std::iter;

use diagnostics::{Error, Result};
use package::Template;
use serde_json::{Value, json};
use ureq::{
    Body,
    http::{
        HeaderValue, Method, Response, StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
};

use super::{
    CheckOptions, CheckOutcome, MAX_STREAM_BYTES, create_io_error, create_size_error,
    handshake::{Channel, Request, is_error_response, perform_handshake},
};
use crate::{
    Values,
    remote::{
        Connection, METHOD_HEADER, Messages, VERSION_HEADER, parse_events, parse_messages,
        read_text,
    },
};

pub(super) struct HttpChannel {
    connection: Connection,
    incoming: Messages,
    /// `true` if all responses arrive on one event stream instead of in the HTTP responses.
    has_stream: bool,
    /// `true` if the server's definition supplies a token.
    has_credentials: bool,
    /// The `WWW-Authenticate` headers, once the server has returned HTTP 401.
    challenge: Option<String>,
    /// Total size of the received messages.
    received_bytes: u64,
}

impl HttpChannel {
    pub(super) fn new(
        url: &Template,
        headers: &[(String, Template)],
        values: &Values,
        options: &CheckOptions,
    ) -> Result<Self> {
        let connection =
            Connection::new(url, headers, values, options.caller, Some(options.timeout))?;
        Ok(Self {
            has_credentials: connection.client.headers.contains_key(AUTHORIZATION)
                || values.secrets().next().is_some(),
            connection,
            incoming: Box::new(iter::empty()),
            has_stream: false,
            challenge: None,
            received_bytes: 0,
        })
    }

    pub(super) fn check_server(mut self, sse: bool) -> Result<CheckOutcome> {
        let open_result = if sse { self.open_stream() } else { Ok(()) };
        let handshake = open_result.and_then(|()| perform_handshake(&mut self));
        self.connection.close_session();
        match handshake {
            Err(_) if self.requires_oauth() => Ok(CheckOutcome::RequiresOAuth),
            handshake => handshake.map(CheckOutcome::Connected),
        }
    }

    /// Returns `true` if the server refused an anonymous request and publishes OAuth metadata.
    fn requires_oauth(&self) -> bool {
        let Some(challenge) = self.challenge.as_ref().filter(|_| !self.has_credentials) else {
            return false;
        };
        let has_metadata = |path: &str| {
            let mut url = self.connection.url.join(&format!("/.well-known/{path}")).ok()?;
            let response = self.connection.client.send_request(&Method::GET, &mut url, "").ok()?;
            let metadata: Value =
                serde_json::from_str(&read_text(response.into_body()).ok()?).ok()?;
            metadata.get("authorization_servers").or(metadata.get("issuer")).map(drop)
        };
        let resource_path = format!("oauth-protected-resource{}", self.connection.url.path());
        challenge.contains("resource_metadata")
            || [resource_path.as_str(), "oauth-protected-resource", "oauth-authorization-server"]
                .into_iter()
                .any(|path| has_metadata(path).is_some())
    }

    /// Opens the event stream, whose first event gives the endpoint for requests.
    fn open_stream(&mut self) -> Result<()> {
        let response = self.connection.send_request(&Method::GET, "")?;
        if !response.status().is_success() {
            return Err(self.report_status(&response));
        }
        self.incoming = parse_events(response.into_body());
        self.has_stream = true;
        self.connection.read_endpoint(&mut self.incoming)
    }

    /// Converts the status of `response` to an error, and records its authentication challenge.
    fn report_status(&mut self, response: &Response<Body>) -> Error {
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
            self.challenge = Some(values.filter_map(|value| value.to_str().ok()).collect());
        }
        let error = create_io_error(format!("the server returned HTTP {status}"));
        match status.as_u16() {
            401 | 403 if self.has_credentials => error.hint("check its token"),
            401 | 403 => error.hint("if it needs a token, add the token to its `headers`"),
            _ => error,
        }
    }
}

impl Channel for HttpChannel {
    fn send(&mut self, request: &Request) -> Result<()> {
        self.connection
            .client
            .headers
            .insert(METHOD_HEADER, HeaderValue::from_static(request.method));
        let body = json!(request).to_string();
        let response = self.connection.send_request(&Method::POST, &body)?;
        let status = response.status();
        // A stateless server refuses a revision or a method with one of these statuses.
        if request.id.is_some() && matches!(status.as_u16(), 400 | 404) {
            let message =
                read_text(response.into_body()).ok().filter(|text| is_error_response(text));
            let message = message.unwrap_or_else(|| {
                json!({ "error": { "message": format!("HTTP {status}") } }).to_string()
            });
            let remaining_messages = std::mem::replace(&mut self.incoming, Box::new(iter::empty()));
            self.incoming = Box::new(iter::once(Ok(message)).chain(remaining_messages));
            return Ok(());
        }
        if !status.is_success() {
            return Err(self.report_status(&response));
        }
        self.connection.join_session(&response);
        if !self.has_stream {
            self.incoming = parse_messages(response.into_body());
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<String> {
        let message = self
            .incoming
            .next()
            .ok_or_else(|| create_io_error("the response has no MCP message"))?;
        let message = message.map_err(|cause| self.connection.convert_error(cause))?;
        self.received_bytes += message.len() as u64;
        if self.received_bytes > MAX_STREAM_BYTES {
            return Err(create_size_error());
        }
        Ok(message)
    }

    fn set_protocol_version(&mut self, version: &str) {
        let header = HeaderValue::try_from(version).map(|version| (VERSION_HEADER, version));
        self.connection.client.headers.extend(header);
    }
}
