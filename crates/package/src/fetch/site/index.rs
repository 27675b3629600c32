//! Reads the `.well-known` index of Agent Skills, versions 0.2.0 and 0.1, and downloads its skills.

use std::{collections::BTreeMap, fs, io::Cursor, path::Path};

use diagnostics::Diagnostic;
use protocol::Digest;
use serde::Deserialize;
use url::Url;

use super::{
    WELL_KNOWN,
    http::{HttpClient, join_url},
};
use crate::{
    Name, SKILL_FILE,
    fetch::{
        FetchError,
        unpack::{Unpacker, check_path, create_rejection_error},
    },
    tree::limits::{MAX_FILE_LEN, MAX_PARSED_LEN, Quota},
};

const SCHEMA_URL: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";

/// Maximum number of files of one skill in version 0.1, where each file is a request.
const MAX_LISTED_FILES: usize = 1000;

/// The skills that a site publishes.
pub(crate) struct SiteIndex {
    /// The URL of the index, after redirects.
    url: Url,
    client: HttpClient,
    pub(crate) skills: BTreeMap<String, SiteSkill>,
}

/// One entry of an index.
#[derive(Deserialize)]
pub(crate) struct SiteSkill {
    name: Name,
    #[serde(default)]
    pub(crate) description: String,
    /// The kind of artifact, which version 0.1 lacks.
    #[serde(rename = "type")]
    kind: Option<String>,
    url: Option<String>,
    pub(super) digest: Option<String>,
    /// The files of the skill, in version 0.1.
    #[serde(default)]
    files: Vec<String>,
}

#[derive(Deserialize)]
struct IndexFile {
    #[serde(rename = "$schema")]
    schema: Option<String>,
    skills: Vec<serde_json::Value>,
}

impl SiteIndex {
    /// Fetches the index below the path of `site`, or else at its origin. Returns `None` if neither
    /// location has an index.
    pub(crate) fn find(site: &str) -> Result<Option<Self>, FetchError> {
        let client = HttpClient::new()?;
        let site = Url::parse(&format!("{}/", site.trim_end_matches('/')))
            .map_err(|cause| create_rejection_error(format!("its URL is invalid: {cause}")))?;
        let prefixes = if site.path() == "/" { &[""][..] } else { &["", "/"] };
        for prefix in prefixes {
            for directory in ["agent-skills", "skills"] {
                let path = format!("{prefix}{WELL_KNOWN}/{directory}/index.json");
                let mut url = join_url(&site, &path)?;
                let Some(body) = client.get(&mut url, MAX_PARSED_LEN)? else { continue };
                let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
                // A single-page application serves its HTML at every path.
                if !json.trim_ascii_start().starts_with(b"<") {
                    return Ok(Some(Self { skills: parse_skills(json)?, url, client }));
                }
            }
        }
        Ok(None)
    }

    /// Fetches the index of `site`. Fails if the site has no index.
    pub(crate) fn fetch(site: &str) -> Result<Self, FetchError> {
        Self::find(site)?.ok_or_else(|| {
            let message = format!("it has no `{WELL_KNOWN}/agent-skills/index.json`");
            FetchError::Unavailable(Diagnostic::error(message))
        })
    }

    /// Writes the files of `skill` to the new `directory`.
    pub(super) fn download_skill(
        &self,
        skill: &SiteSkill,
        directory: &Path,
        quota: &Quota,
    ) -> Result<(), FetchError> {
        let mut unpacker = Unpacker::new(directory, quota)?;
        let write_file = |path: &str, content: &[u8]| {
            unpacker.check_entry(path.as_ref(), content.len() as u64)?;
            Ok::<_, FetchError>(unpacker.write_file(path.as_ref(), false, content)?)
        };
        match skill.kind.as_deref() {
            None => {
                for file in &skill.files {
                    check_path(file.as_ref())?;
                    let mut url = join_url(&self.url, skill.name.as_str())?;
                    _ = url.path_segments_mut().map(|mut path| _ = path.extend(file.split('/')));
                    write_file(file, &self.download_file(url, MAX_FILE_LEN)?)?;
                }
            }
            Some("skill-md") => {
                write_file(SKILL_FILE, &self.download_artifact(skill, MAX_PARSED_LEN)?)?;
            }
            Some(_) => match self.download_artifact(skill, MAX_FILE_LEN)? {
                zip if zip.starts_with(b"PK") => unpacker.unpack_zip(Cursor::new(zip))?,
                tarball => unpacker.unpack_tarball(&tarball[..], 0)?,
            },
        }
        unpacker.finish()?;
        match fs::symlink_metadata(directory.join(SKILL_FILE)) {
            Ok(_) => Ok(()),
            Err(_) => Err(create_rejection_error(format!("it has no `{SKILL_FILE}` at its root"))),
        }
    }

    fn download_artifact(&self, skill: &SiteSkill, max_len: u64) -> Result<Vec<u8>, FetchError> {
        let (Some(url), Some(expected)) = (&skill.url, &skill.digest) else {
            return Err(create_rejection_error("its entry needs a `url` and a `digest`".into()));
        };
        let bytes = self.download_file(join_url(&self.url, url)?, max_len)?;
        let actual = format!("sha256:{}", Digest::of(&bytes).to_hex());
        if !actual.eq_ignore_ascii_case(expected) {
            let message = format!("its digest is {actual}, but the index has {expected}");
            return Err(create_rejection_error(message));
        }
        Ok(bytes)
    }

    fn download_file(&self, mut url: Url, max_len: u64) -> Result<Vec<u8>, FetchError> {
        self.client.get(&mut url, max_len)?.ok_or_else(|| {
            FetchError::Unavailable(Diagnostic::error(format!("the site has no `{}`", url.path())))
        })
    }
}

fn parse_skills(json: &[u8]) -> Result<BTreeMap<String, SiteSkill>, FetchError> {
    let to_error = |cause| create_rejection_error(format!("its index is invalid: {cause}"));
    let index: IndexFile =
        serde_json::from_slice(json).map_err(|cause| to_error(cause.to_string()))?;
    if let Some(schema) = index.schema.as_ref().filter(|schema| *schema != SCHEMA_URL) {
        return Err(create_rejection_error(format!(
            "its index has the unknown `$schema` `{schema}`"
        )));
    }
    let mut skills = BTreeMap::new();
    for entry in index.skills {
        let is_known_type = matches!(entry["type"].as_str(), Some("skill-md" | "archive"));
        if index.schema.is_some() && !is_known_type {
            continue;
        }
        let mut skill =
            SiteSkill::deserialize(entry).map_err(|cause| to_error(cause.to_string()))?;
        if !is_known_type {
            (skill.kind, skill.digest) = (None, None);
        }
        let name = skill.name.to_string();
        if skill.files.len() > MAX_LISTED_FILES {
            return Err(to_error(format!(
                "`{name}` is over the limit of {MAX_LISTED_FILES} files"
            )));
        }
        if skills.insert(name.clone(), skill).is_some() {
            return Err(to_error(format!("it lists `{name}` twice")));
        }
    }
    Ok(skills)
}
