//! Measures the space that deleting files frees.

use std::path::Path;

use foldhash::HashMap;
use providerctl_fs::{FileId, get_link_count};
use walkdir::WalkDir;

/// A counter that attributes the size of a hard-linked file to the deletion of its last link.
#[derive(Default)]
pub(super) struct SizeCounter {
    /// The number of links of each hard-linked file that have not been measured.
    remaining_links: HashMap<FileId, u64>,
}

impl SizeCounter {
    /// Returns the bytes that deleting `path` frees, after the paths that were measured earlier.
    /// Follows no symlink.
    pub(super) fn measure_path(&mut self, path: &Path) -> u64 {
        let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        let mut bytes = 0;
        for metadata in files.filter_map(|file| file.metadata().ok()) {
            let id = FileId::from(&metadata);
            match self.remaining_links.remove(&id).unwrap_or_else(|| get_link_count(&metadata)) {
                0 | 1 => bytes += metadata.len(),
                link_count => _ = self.remaining_links.insert(id, link_count - 1),
            }
        }
        bytes
    }
}
