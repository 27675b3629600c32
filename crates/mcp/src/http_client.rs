//! Sends HTTP requests through the proxy that the environment selects, and follows redirects
//! within one origin.

use std::{path::Path, time::Duration};

use diagnostics::{Error, ErrorKind, Result};
use net::{build_tls_config, select_proxy};
use ureq::{
    Agent, Body,
    http::{HeaderMap, Method, Request, Response, header::LOCATION},
};
use url::Url;

use crate::{Caller, deadline::Deadline};

const MAX_REDIRECTS: usize = 10;

/// A client for the origin of one URL.
#[derive(Clone)]
pub(crate) struct HttpClient {
    agent: Agent,
    deadline: Option<Deadline>,
    /// The headers that are sent with every request.
    pub(crate) headers: HeaderMap,
}

impl HttpClient {
    /// Creates a client for the origin of `url`, with the proxy and root certificates of `caller`.
    /// `timeout` covers all its requests together.
    pub(crate) fn new(url: &Url, caller: &Caller, timeout: Option<Duration>) -> Result<Self> {
        let certificate_file = caller.get_var("SSL_CERT_FILE").map(Path::new);
        let config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .proxy(select_proxy(url, |name| Some(caller.get_var(name)?.to_str()?.to_owned()))?)
            .tls_config(build_tls_config(certificate_file)?);
        let deadline = timeout.map(Deadline::after);
        Ok(Self { agent: config.build().into(), deadline, headers: HeaderMap::new() })
    }

    /// Sends a request to `url`, and sets `url` to the target of each redirect. A redirect to
    /// another origin is an error, because the headers may contain secrets.
    pub(crate) fn send_request(
        &self,
        method: &Method,
        url: &mut Url,
        body: &str,
    ) -> Result<Response<Body>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self
                .send_once(method, url, body)
                .map_err(|cause| self.convert_error(url, cause))?;
            let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
            let location = response.headers().get(LOCATION).filter(|_| is_redirect);
            let Some(target) = location.and_then(|value| url.join(value.to_str().ok()?).ok())
            else {
                return Ok(response);
            };
            if target.origin() != url.origin() {
                let origin = target.origin().ascii_serialization();
                let message = format!("the server redirects to another origin, `{origin}`");
                return Err(Error::new(ErrorKind::Io, message)
                    .hint("if you trust that origin, use its URL instead"));
            }
            *url = target;
        }
        let message = format!("the server redirects more than {MAX_REDIRECTS} times");
        Err(Error::new(ErrorKind::Io, message))
    }

    fn send_once(
        &self,
        method: &Method,
        url: &Url,
        body: &str,
    ) -> Result<Response<Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url.as_str()).body(body)?;
        request.headers_mut().clone_from(&self.headers);
        let timeout = self.deadline.map(Deadline::remaining);
        self.agent.run(self.agent.configure_request(request).timeout_global(timeout).build())
    }

    /// Converts `cause`, an error of a request to `url`.
    pub(crate) fn convert_error(&self, url: &Url, cause: ureq::Error) -> Error {
        let host = url.host_str().unwrap_or_default();
        let message = match (cause, self.agent.config().proxy()) {
            (ureq::Error::Timeout(_), _) if let Some(deadline) = self.deadline => {
                return deadline.to_timeout_error();
            }
            // These errors quote the URL, where a percent-encoded secret would escape redaction.
            (ureq::Error::BadUri(_) | ureq::Error::Http(_), _) => {
                "the server URL is invalid".to_owned()
            }
            (cause, Some(proxy)) => {
                format!("cannot reach `{host}` through the proxy `{}`: {cause}", proxy.host())
            }
            (cause, None) => format!("cannot reach `{host}`: {cause}"),
        };
        Error::new(ErrorKind::Io, message)
    }
}
