//! Fetches and searches the records of an MCP registry, with the API `v0.1`.

use std::{collections::BTreeMap, io::Read, time::Duration};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{IndexItem, Kind};
use serde_json::Value;
use ureq::{
    Body,
    http::{Method, Response},
};
use url::Url;

use super::{DefinitionOptions, MAX_DEFINITION_BYTES, ServerDefinition, server_json};
use crate::{Caller, http_client::HttpClient};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The key of a record's `_meta` that holds its status.
const OFFICIAL_META_KEY: &str = "io.modelcontextprotocol.registry/official";

/// The minimum length of a search term, below which the official registry refuses it.
const MIN_TERM_LEN: usize = 3;

/// Maximum number of pages, of 100 servers each, that are read for one term.
const MAX_PAGE_COUNT: usize = 20;

/// Maximum size of a page, in which the official registry allows 128 KiB for each record.
const MAX_PAGE_BYTES: u64 = 16 << 20;

/// The servers that a search of a registry found.
#[derive(Default)]
pub struct RegistryListing {
    /// The latest version of each server, sorted by name.
    pub servers: Vec<IndexItem>,
    /// The reasons for which `servers` is incomplete.
    pub warnings: Vec<Diagnostic>,
}

/// Fetches `reference`, which is `NAMESPACE/NAME[@VERSION]`, from the registry at `base_url`.
pub fn fetch_definition(
    base_url: &str,
    reference: &str,
    options: &DefinitionOptions,
    caller: &Caller,
) -> Result<ServerDefinition> {
    let (name, version) = reference.split_once('@').unwrap_or((reference, "latest"));
    let mut url = build_url(base_url, &[name, "versions", version])?;
    let client = HttpClient::new(&url, caller, Some(REQUEST_TIMEOUT))?;
    let response = client.send_request(&Method::GET, &mut url, "")?;
    let registry = describe_registry(&url);
    if response.status() == 404 {
        return Err(Error::new(ErrorKind::NotFound, format!("{registry} has no `{reference}`"))
            .hint("a name is written in full, as in `com.example/tracker`"));
    }
    let root = read_json(&client, &url, response, MAX_DEFINITION_BYTES)?;
    let record = server_json::find_record(&root)
        .ok_or_else(|| Error::new_invalid(format!("{registry} sent no `server.json`")))?;
    let metadata = &root["_meta"][OFFICIAL_META_KEY];
    let notice = metadata["status"].as_str().filter(|status| *status != "active").map(|status| {
        let hints = Vec::from_iter(metadata["statusMessage"].as_str().map(str::to_owned));
        Diagnostic { hints, ..Diagnostic::warning(format!("`{reference}` is {status}")) }
    });
    if let Some(Diagnostic { message, .. }) =
        notice.as_ref().filter(|_| metadata["status"] == "deleted")
    {
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let mut definition = server_json::read_record(record, options)?;
    definition.warnings.extend(notice);
    Ok(definition)
}

/// Lists the servers of the registry at `base_url` whose name contains one of `terms`.
pub fn search_registry(
    base_url: &str,
    terms: &[String],
    caller: &Caller,
) -> Result<RegistryListing> {
    let terms: Vec<_> = terms.iter().filter(|term| term.chars().count() >= MIN_TERM_LEN).collect();
    if terms.is_empty() {
        return Err(Error::new_invalid(format!(
            "the registry needs a word of {MIN_TERM_LEN} characters or more"
        )));
    }
    let list_url = build_url(base_url, &[])?;
    let (mut servers, mut warnings) = (BTreeMap::new(), Vec::new());
    for term in terms {
        let client = HttpClient::new(&list_url, caller, Some(REQUEST_TIMEOUT))?;
        let mut cursor = None;
        for _ in 0..MAX_PAGE_COUNT {
            let mut url = list_url.clone();
            url.query_pairs_mut()
                .extend_pairs([("search", term.as_str()), ("version", "latest"), ("limit", "100")])
                .extend_pairs(cursor.take().map(|cursor: String| ("cursor", cursor)));
            let response = client.send_request(&Method::GET, &mut url, "")?;
            let page = read_json(&client, &url, response, MAX_PAGE_BYTES)?;
            let records = match page.get("servers") {
                Some(Value::Array(records)) => &records[..],
                Some(Value::Null) => &[],
                _ => {
                    return Err(Error::new_invalid(format!(
                        "{} sent no list of servers",
                        describe_registry(&url)
                    )));
                }
            };
            servers.extend(
                records.iter().filter_map(to_index_item).map(|item| (item.name.clone(), item)),
            );
            cursor = page["metadata"]["nextCursor"]
                .as_str()
                .filter(|next| !next.is_empty())
                .map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        warnings.extend(cursor.map(|_| {
            Diagnostic::warning(format!(
                "only the first {MAX_PAGE_COUNT} pages for `{term}` were searched"
            ))
            .hint("use a more specific word")
        }));
    }
    Ok(RegistryListing { servers: servers.into_values().collect(), warnings })
}

/// Converts `record` to an index item, unless the server is deleted or has no valid name.
fn to_index_item(record: &Value) -> Option<IndexItem> {
    let (server, status) = (&record["server"], &record["_meta"][OFFICIAL_META_KEY]["status"]);
    let is_valid =
        |name: &&str| name.contains('/') && !name.starts_with('-') && status != "deleted";
    let name = server["name"].as_str().filter(is_valid)?;
    let notice = if status == "deprecated" { "(deprecated)" } else { "" };
    let description = format!("{notice} {}", server["description"].as_str().unwrap_or_default());
    Some(IndexItem {
        keywords: Vec::from_iter(server["title"].as_str().map(str::to_owned)),
        ..IndexItem::new(name.to_owned(), Some(Kind::Mcp), &description)
    })
}

/// Reads the body of a successful `response` from `url`. A body that is not JSON is `null`.
fn read_json(
    client: &HttpClient,
    url: &Url,
    response: Response<Body>,
    max_len: u64,
) -> Result<Value> {
    let (registry, status) = (describe_registry(url), response.status());
    if !status.is_success() {
        return Err(Error::new(ErrorKind::Io, format!("{registry} returned HTTP {status}")));
    }
    // The limit applies to the decompressed body.
    let mut body = Vec::new();
    (response.into_body().into_reader().take(max_len + 1).read_to_end(&mut body))
        .map_err(|cause| client.convert_error(url, cause.into()))?;
    if body.len() as u64 > max_len {
        return Err(Error::new_invalid(format!("{registry} sent over {} MiB", max_len >> 20)));
    }
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

fn describe_registry(url: &Url) -> String {
    format!("the registry `{}`", url.host_str().unwrap_or_default())
}

/// Builds the URL of the list of servers at `base_url`, followed by `segments`.
fn build_url(base_url: &str, segments: &[&str]) -> Result<Url> {
    let try_build_url = || {
        let mut url =
            Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.path_segments_mut().ok()?.pop_if_empty().extend(["v0.1", "servers"]).extend(segments);
        Some(url)
    };
    try_build_url().ok_or_else(|| {
        Error::new_invalid("the registry's address is not an `https://` or `http://` URL")
    })
}
