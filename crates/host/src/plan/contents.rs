//! Provides the file contents that a plan refers to by digest.

use std::{path::PathBuf, sync::OnceLock};

use diagnostics::Result;
use foldhash::HashMap;
use package::{Blob, BlobSource};
use protocol::Digest;
use serde::{Deserialize, Serialize};

use crate::state::store::{Bytes, Store};

/// The new contents of a plan, backed by the workspace's store, which is opened on first use.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ContentStore {
    planned: HashMap<Digest, Bytes>,
    store_dir: PathBuf,
    #[serde(skip)]
    store: OnceLock<Store>,
}

impl ContentStore {
    pub(super) fn new(store_dir: PathBuf) -> Self {
        Self { planned: HashMap::default(), store_dir, store: OnceLock::new() }
    }

    pub(super) fn add_blob(&mut self, blob: Blob) {
        self.planned.insert(blob.state.digest, Bytes::Data(blob.data, blob.len));
    }

    /// Adds the current content of the file at `path`, unless `digest` already has a source.
    pub(super) fn add_file(&mut self, digest: Digest, path: PathBuf, len: u64) {
        let to_bytes = || Bytes::Data(BlobSource::File(path.into()), len);
        self.planned.entry(digest).or_insert_with(to_bytes);
    }

    /// Returns the content with `digest` if the plan has it, without opening the store.
    pub(super) fn find_planned_content(&self, digest: &Digest) -> Option<&Bytes> {
        self.planned.get(digest)
    }

    /// Returns the content with `digest` from the plan, or else from the store.
    pub(crate) fn get(&self, digest: &Digest) -> Result<Bytes> {
        self.find_planned_content(digest)
            .cloned()
            .map_or_else(|| self.open_store()?.get(digest), Ok)
    }

    pub(crate) fn open_store(&self) -> Result<&Store> {
        match self.store.get() {
            Some(store) => Ok(store),
            None => Store::open(&self.store_dir).map(|store| self.store.get_or_init(|| store)),
        }
    }
}
