//! Downloads the files of a site, with limits on size, time and redirects.

use std::{env, io::Read, path::PathBuf, time::Duration};

use diagnostics::Diagnostic;
use ureq::{Agent, http::header::LOCATION};
use url::Url;

use crate::fetch::{FetchError, git::redact_url, unpack::create_rejection_error};

const MAX_REDIRECTS: usize = 10;
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const BODY_TIMEOUT: Duration = Duration::from_secs(600);

/// A client with the proxy and the root certificates of the process environment.
pub(super) struct HttpClient(Agent);

impl HttpClient {
    pub(super) fn new() -> Result<Self, FetchError> {
        let roots = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(RESPONSE_TIMEOUT))
            .timeout_recv_response(Some(RESPONSE_TIMEOUT))
            .timeout_recv_body(Some(BODY_TIMEOUT))
            .tls_config(net::build_tls_config(roots.as_deref()).map_err(to_unavailable_error)?);
        Ok(Self(config.build().into()))
    }

    /// Returns the body at `url`, or `None` if the resource does not exist. Sets `url` to the
    /// target of each redirect.
    pub(super) fn get(&self, url: &mut Url, max_len: u64) -> Result<Option<Vec<u8>>, FetchError> {
        for _ in 0..=MAX_REDIRECTS {
            let label = redact_url(url.as_str());
            let proxy =
                net::select_proxy(url, |name| env::var(name).ok()).map_err(to_unavailable_error)?;
            let response = (self.0.get(url.as_str()).config().proxy(proxy).build().call())
                .map_err(|cause| {
                    to_unavailable_error(format!("cannot reach `{label}`: {cause}"))
                })?;
            let status = response.status();
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            if let Some(location) = location.filter(|_| status.is_redirection()) {
                *url = join_url(url, location)?;
                continue;
            }
            // An object store returns 403 for a missing file.
            if matches!(status.as_u16(), 403 | 404 | 410) {
                return Ok(None);
            }
            if !status.is_success() {
                return Err(to_unavailable_error(format!("`{label}` returned HTTP {status}")));
            }
            let mut body = Vec::new();
            (response.into_body().into_reader().take(max_len + 1).read_to_end(&mut body))
                .map_err(|cause| to_unavailable_error(format!("cannot read `{label}`: {cause}")))?;
            if body.len() as u64 > max_len {
                let max_mib = max_len >> 20;
                return Err(create_rejection_error(format!(
                    "`{label}` is over the limit of {max_mib} MiB"
                )));
            }
            return Ok(Some(body));
        }
        Err(to_unavailable_error(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }
}

/// Resolves `reference` against `base`, and rejects a scheme that is less secure than that of `base`.
pub(super) fn join_url(base: &Url, reference: &str) -> Result<Url, FetchError> {
    let url = base.join(reference).ok();
    url.filter(|url| url.scheme() == "https" || url.scheme() == base.scheme()).ok_or_else(|| {
        create_rejection_error(format!(
            "it refers to `{}`, which is not HTTPS",
            redact_url(reference)
        ))
    })
}

fn to_unavailable_error(cause: impl ToString) -> FetchError {
    FetchError::Unavailable(Diagnostic::error(cause.to_string()))
}

#[cfg(test)]
mod tests {
    use super::join_url;

    #[test]
    fn a_reference_cannot_downgrade_from_https() {
        for (base, reference, is_allowed) in [
            ("https://a.example/index.json", "pdf/SKILL.md", true),
            ("https://a.example", "https://b.example/pdf.zip", true),
            ("https://a.example", "http://a.example/pdf.zip", false),
            ("http://a.example", "http://b.example/pdf.zip", true),
            ("http://a.example", "file:///pdf.zip", false),
        ] {
            let base = base.parse().expect("the URL is valid");
            assert_eq!(join_url(&base, reference).is_ok(), is_allowed, "{base} {reference}");
        }
    }
}
