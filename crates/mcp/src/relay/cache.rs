//! Stores a lazy server's handshake and lists, for each server identity and kind of client.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use protocol::Digest;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use super::{
    era::ClientProfile,
    json::Json,
    message::{METHOD_NOT_FOUND, Outcome},
};
use crate::Secrets;

const FORMAT_VERSION: u32 = 1;

/// Maximum number of files for one server. The least recently written files are deleted.
const MAX_FILE_COUNT: usize = 64;

/// Maximum size of the responses in one file.
const MAX_FILE_BYTES: usize = 16 << 20;

/// Minimum length of a secret to search for. A shorter value, such as `1` or `true`, also occurs in
/// responses as ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// The cached responses of one server identity.
pub(super) struct ResponseCache {
    dir: PathBuf,
    identity: Digest,
    /// The server's secrets, as they appear in a JSON string.
    escaped_secrets: Vec<String>,
    /// The file of the selected client profile.
    path: Option<PathBuf>,
    responses: BTreeMap<String, Outcome>,
}

#[derive(Serialize, Deserialize)]
struct CacheFile<T> {
    version: u32,
    responses: T,
}

impl ResponseCache {
    pub(super) fn new(dir: PathBuf, identity: Digest, secrets: &Secrets) -> Self {
        let values = secrets.values().filter(|value| value.len() >= MIN_SECRET_BYTES);
        let quoted_values = values.map(|value| Json::new(&value.to_string_lossy()));
        let escaped_secrets =
            quoted_values.map(|json| json.as_str().trim_matches('"').into()).collect();
        Self { dir, identity, escaped_secrets, path: None, responses: BTreeMap::new() }
    }

    /// Loads the responses cached for a client with `profile`. A corrupt file counts as empty.
    pub(super) fn select_profile(&mut self, profile: &ClientProfile) {
        let key = Digest::of(Json::new(&(self.identity, profile)).as_str());
        let path = self.dir.join(format!("{}.json", key.to_hex()));
        let bytes = durable::read_file(&path).ok().flatten().unwrap_or_default();
        let file = serde_json::from_slice::<CacheFile<_>>(&bytes).ok();
        let file = file.filter(|file| file.version == FORMAT_VERSION);
        self.responses = file.map(|file| file.responses).unwrap_or_default();
        self.path = Some(path);
    }

    pub(super) fn get(&self, key: &str) -> Option<&Outcome> {
        self.responses.get(key)
    }

    /// Replaces the response for `key`. Transient errors and secrets are never stored.
    pub(super) fn update(&mut self, key: &str, outcome: &Outcome) {
        let text = get_outcome_text(outcome);
        if self.get(key).map(get_outcome_text) == Some(text) {
            return;
        }
        let was_stored = self.responses.remove(key).is_some();
        let stored_bytes: usize =
            self.responses.values().map(|other| get_outcome_text(other).len()).sum();
        let is_storable = stored_bytes + text.len() <= MAX_FILE_BYTES
            && outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.get(&["code"]) == Some(METHOD_NOT_FOUND))
            && !self.may_contain_secret(text);
        if is_storable {
            self.responses.insert(key.to_owned(), outcome.clone());
        }
        if let Some(path) = self.path.as_ref().filter(|_| is_storable || was_stored) {
            // A write error is ignored: on a cache miss, the next session starts the server.
            let _ = self.write_file(path);
        }
    }

    /// Returns `true` unless the JSON `text` is known to have no secret, however it is escaped.
    fn may_contain_secret(&self, text: &str) -> bool {
        let has_secret = |value: serde_json::Value| {
            let normalized_text = value.to_string();
            self.escaped_secrets.iter().any(|secret| normalized_text.contains(secret))
        };
        !self.escaped_secrets.is_empty() && serde_json::from_str(text).map_or(true, has_secret)
    }

    fn write_file(&self, path: &Path) -> Result<()> {
        durable::create_private_dir(&self.dir)?;
        let mut files = durable::list_dir(&self.dir)?;
        if files.len() >= MAX_FILE_COUNT && !path.exists() {
            files.sort_by_cached_key(|file| file.metadata().and_then(|stat| stat.modified()).ok());
            let excess = &files[..=files.len() - MAX_FILE_COUNT];
            excess.iter().try_for_each(|file| durable::remove_file(file))?;
        }
        let file = CacheFile { version: FORMAT_VERSION, responses: &self.responses };
        // Concurrent sessions write the same file, so each one stages it under its own name.
        let staged_path = path.with_added_extension(std::process::id().to_string());
        durable::write_unsynced(&staged_path, Json::new(&file).as_str().as_bytes())?;
        std::fs::rename(staged_path, path).path_context("write", path)
    }
}

/// Returns the text of a result or an error.
pub(super) fn get_outcome_text(outcome: &Outcome) -> &str {
    let (Ok(json) | Err(json)) = outcome;
    json.as_str()
}
