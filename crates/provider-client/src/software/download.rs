//! Fetches a software artifact, over HTTPS or from a file, and checks its length and digest.

use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use net::{build_tls_config, select_proxy};
use protocol::{Hasher, SoftwareArtifact};
use providerctl_fs::durable;
use ureq::Agent;
use url::Url;
use workspace::{Event, Observer};

use crate::process::command::format_excerpt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3600);

/// Downloads `artifact` to `path`. The file `root_certificates`, if given, replaces the bundled
/// certificates.
pub(crate) fn download_artifact(
    artifact: &SoftwareArtifact,
    root_certificates: Option<&Path>,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    let url = format_excerpt(&artifact.url);
    let response = build_agent(&artifact.url, root_certificates)?
        .get(&artifact.url)
        .header("accept-encoding", "identity")
        .call()
        .map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot download `{url}`: {cause}"))
                .hint("download the file manually, and pass it with `--artifact FILE`")
        })?;
    write_verified_artifact(response.into_body().into_reader(), &url, artifact, path, observer)
}

/// Copies `source` to `path`, so that the bytes that are checked are the bytes that are installed.
pub(crate) fn copy_artifact(artifact: &SoftwareArtifact, source: &Path, path: &Path) -> Result<()> {
    let file = File::open(source).path_context("read", source)?;
    write_verified_artifact(file, &source.to_string_lossy(), artifact, path, &())
}

fn build_agent(url: &str, root_certificates: Option<&Path>) -> Result<Agent> {
    // The request reports an invalid URL.
    let proxy =
        Url::parse(url).map_or(Ok(None), |url| select_proxy(&url, |name| env::var(name).ok()))?;
    let config = Agent::config_builder()
        .https_only(true)
        .proxy(proxy)
        .tls_config(build_tls_config(root_certificates)?);
    let config =
        config.timeout_connect(Some(CONNECT_TIMEOUT)).timeout_recv_response(Some(CONNECT_TIMEOUT));
    Ok(config.timeout_recv_body(Some(TRANSFER_TIMEOUT)).build().into())
}

fn write_verified_artifact(
    source: impl Read,
    name: &str,
    artifact: &SoftwareArtifact,
    path: &Path,
    observer: &dyn Observer,
) -> Result<()> {
    let expected_len = artifact.byte_length;
    let file = durable::create_private_file(path)?;
    let mut writer =
        HashingWriter { file, hasher: Hasher::default(), written_len: 0, expected_len, observer };
    let mut source =
        io::BufReader::with_capacity(1 << 18, source.take(expected_len.saturating_add(1)));
    let actual_len = io::copy(&mut source, &mut writer).path_context("fetch", name)?;
    let digest = writer.hasher.finish();
    let difference = if actual_len > expected_len {
        format!("more than the {expected_len} bytes")
    } else if actual_len < expected_len {
        format!("{actual_len} bytes, not the {expected_len}")
    } else if digest != artifact.sha256 {
        format!("the digest {digest}, not the {}", artifact.sha256)
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Refused,
        format!("`{name}` has {difference} that the provider expects"),
    ))
}

/// A file writer that hashes its input and reports progress.
struct HashingWriter<'a> {
    file: File,
    hasher: Hasher,
    written_len: u64,
    expected_len: u64,
    observer: &'a dyn Observer,
}

impl Write for HashingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.written_len += bytes.len() as u64;
        self.observer.handle_event(Event::Downloading {
            received_bytes: self.written_len,
            total_bytes: self.expected_len,
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
