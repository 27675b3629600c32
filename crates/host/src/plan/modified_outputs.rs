//! Finds the file outputs that may have changed since they were applied, without reading them.

use foldhash::HashSet;
use rayon::prelude::*;
use workspace::{AppliedEntry, Ledger, OutputKey};

use crate::target::context::{TargetId, TargetSet};

/// The file outputs in which a file no longer has the stat that the ledger recorded.
#[derive(Default)]
pub(super) struct ModifiedOutputs<'a>(HashSet<(TargetId, &'a OutputKey)>);

impl<'a> ModifiedOutputs<'a> {
    /// Stats each file of `ledger`. Needs no desired state, and so can run concurrently with the
    /// projection.
    pub(super) fn find(ledger: &'a Ledger, targets: &TargetSet) -> Self {
        let mut outputs = Vec::new();
        for context in &targets.contexts {
            let applied_outputs =
                ledger.get_target(&context.target).into_iter().flat_map(|target| &target.outputs);
            let file_outputs = applied_outputs.filter(|(key, _)| key.slot.is_none());
            outputs.extend(file_outputs.map(|(key, output)| (context, key, output)));
        }
        let modified_outputs =
            outputs.into_par_iter().with_min_len(4).filter_map(|(context, key, output)| {
                let has_same_stat = |entry: &AppliedEntry| {
                    entry.cached_stat.is_some()
                        && entry.cached_stat == context.reader.stat(&key.path, entry.name.as_ref())
                };
                (!output.entries.iter().all(has_same_stat)).then_some((context.id, key))
            });
        Self(modified_outputs.collect())
    }

    pub(super) fn contains(&self, target_id: TargetId, key: &'a OutputKey) -> bool {
        self.0.contains(&(target_id, key))
    }
}
