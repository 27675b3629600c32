//! Caches the shared files of targets, so that each is parsed once for all of its entries.

use std::collections::{BTreeMap, btree_map::Entry};

use diagnostics::Result;
use protocol::RelPath;

use super::{
    context::{TargetContext, TargetId},
    reader::SharedDocument,
};

/// The shared files that are already parsed, by target and path.
#[derive(Default)]
pub(crate) struct DocumentCache(BTreeMap<(TargetId, RelPath), SharedDocument>);

impl DocumentCache {
    /// Returns the file `path` of `context`, or `None` if its layout has no such shared file.
    pub(crate) fn read(
        &mut self,
        context: &TargetContext,
        path: &RelPath,
    ) -> Result<Option<&SharedDocument>> {
        let Some((syntax, _)) = context.layout.find_shared_file(context.scope, path) else {
            return Ok(None);
        };
        Ok(Some(match self.0.entry((context.id, path.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(context.reader.read_shared_file(path, syntax)?),
        }))
    }
}
