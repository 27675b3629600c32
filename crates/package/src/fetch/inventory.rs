//! Lists and deletes the entries of the source cache that no pin needs.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use providerctl_fs::durable;

use super::{
    Pin,
    cache::{CLONE_PREFIX, Cache, LISTING_FILE},
};

/// The source cache, locked against every other process.
pub struct CacheInventory {
    cache: Cache,
    _lock: Option<File>,
}

/// A directory of the cache that no pin needs.
pub struct CacheEntry {
    /// The path of the directory.
    pub path: PathBuf,
    /// `true` if the entry is a clone or a whole source, which only a download can restore.
    pub is_download: bool,
}

impl CacheInventory {
    /// Locks the sources under `cache_directory`. Returns `None` if another process is using them.
    ///
    /// Files of packages that this process has loaded before may be deleted.
    pub fn try_lock(cache_directory: &Path) -> Result<Option<Self>> {
        let cache = Cache::new(cache_directory);
        let lock = durable::ignore_not_found(cache.try_lock_exclusive());
        Ok(match lock.path_context("lock", &cache.dir)? {
            Some(None) => None,
            lock => Some(Self { cache, _lock: lock.flatten() }),
        })
    }

    /// Lists the entries that none of `pins` needs.
    pub fn list_unused_entries(&self, pins: &[Pin]) -> Result<Vec<CacheEntry>> {
        let cache = &self.cache;
        let mut used_paths = HashSet::new();
        for pin in pins {
            let roots = [cache.get_path(pin), cache.get_checkout_path(&pin.source, &pin.resolved)];
            used_paths.extend(roots.iter().filter_map(|root| root.parent()).map(Path::to_owned));
            used_paths.insert(cache.get_clone_path(Pin::strip_revision(&pin.source)));
        }
        let temp_root = cache.get_temp_root();
        let mut entries = Vec::new();
        for path in durable::list_dir(&cache.dir)? {
            if path == temp_root {
                let to_entry = |path| CacheEntry { path, is_download: false };
                entries.extend(durable::list_dir(&path)?.into_iter().map(to_entry));
            } else if path.is_dir() && !used_paths.contains(&path) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                let is_download =
                    name.starts_with(CLONE_PREFIX) || !path.join(LISTING_FILE).exists();
                entries.push(CacheEntry { path, is_download });
            }
        }
        Ok(entries)
    }

    /// Renames `entry` and then deletes it, so that a killed process leaves no partial entry.
    pub fn remove(&self, entry: &CacheEntry) -> Result<()> {
        let path = &entry.path;
        let temp_dir = self.cache.create_temp_dir().path_context("write in", &self.cache.dir)?;
        fs::rename(path, temp_dir.path().join("entry")).path_context("delete", path)?;
        temp_dir.close().path_context("delete", path)
    }
}
