//! Decides whether an undo reverts an entry, and collects the conflicts.

use std::path::PathBuf;

use protocol::{Classification, Digest, classify};
use workspace::ComponentId;

use crate::plan::{Conflict, ConflictCause, OnConflict};

/// The states of one entry.
pub(super) struct States<T> {
    pub actual: Option<T>,
    /// The state that the generation wrote.
    pub applied: Option<T>,
    /// The state before the generation.
    pub prior: Option<T>,
}

/// The origin of the content that a generation wrote to an entry.
#[derive(Default)]
pub(super) struct Provenance {
    pub owner: Option<ComponentId>,
    /// `true` if the generation recorded the content in the ledger.
    pub is_output: bool,
    /// `true` if the ledger has since dropped or adopted the output, so equal content is the
    /// user's.
    pub is_disowned: bool,
    /// `true` if the generation replaced an output of a package or server that was later removed.
    pub is_prior_obsolete: bool,
}

/// The undo's decision for one entry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Revert,
    /// The entry is already in its prior state, or stays removed.
    Skip,
    /// The entry is left unchanged because of a conflict.
    Keep,
}

pub(super) struct ConflictCollector {
    pub on_conflict: OnConflict,
    /// `true` if the generation is an undo that restored user content.
    pub restored_user_content: bool,
    pub conflicts: Vec<Conflict>,
}

impl ConflictCollector {
    /// Decides whether to revert one entry. `describe_conflict` returns its path, label and digest.
    pub(super) fn decide_entry<T: PartialEq>(
        &mut self,
        States { actual, applied, prior }: States<T>,
        provenance: Provenance,
        describe_conflict: impl FnOnce() -> (PathBuf, Option<String>, Option<Digest>),
    ) -> Decision {
        if provenance.is_prior_obsolete && actual.is_none() {
            return Decision::Skip;
        }
        let was_deleted = applied.is_none();
        let (cause, resolution) = match classify(applied, prior, actual) {
            Classification::UpToDate => return Decision::Skip,
            Classification::Missing => return Decision::Revert,
            Classification::AsExpected if was_deleted => return Decision::Revert,
            Classification::AsExpected if provenance.is_disowned => {
                (ConflictCause::Unmanaged, self.on_conflict)
            }
            // A redo repeats an overwrite that the user has requested, and reports it again.
            Classification::AsExpected if self.restored_user_content && !provenance.is_output => {
                let keeps_conflicts = self.on_conflict == OnConflict::Keep;
                (
                    ConflictCause::Unmanaged,
                    if keeps_conflicts { OnConflict::Keep } else { OnConflict::Overwrite },
                )
            }
            Classification::AsExpected => return Decision::Revert,
            Classification::Diverged if was_deleted => (ConflictCause::Unmanaged, self.on_conflict),
            Classification::Diverged => (ConflictCause::Edited, self.on_conflict),
        };
        let (path, entry, actual) = describe_conflict();
        let owner = provenance.owner;
        self.conflicts.push(Conflict {
            owner,
            path,
            entry,
            cause,
            actual,
            resolution,
            is_patchable: false,
        });
        if resolution == OnConflict::Keep { Decision::Keep } else { Decision::Revert }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_the_generation_did_not_write_is_a_conflict() {
        use ConflictCause::{Edited, Unmanaged};
        let (old, new, other) = (Some("old"), Some("new"), Some("other"));
        // (prior, applied, actual, is_disowned, expected decision, expected cause)
        let cases = [
            (old, new, old, false, Decision::Skip, None),
            (None, new, None, false, Decision::Skip, None),
            (old, new, new, false, Decision::Revert, None),
            (old, new, None, false, Decision::Revert, None),
            (old, None, None, true, Decision::Revert, None),
            (old, new, other, false, Decision::Keep, Some(Edited)),
            (old, None, other, false, Decision::Keep, Some(Unmanaged)),
            (None, new, new, true, Decision::Keep, Some(Unmanaged)),
        ];
        for case @ (prior, applied, actual, is_disowned, expected, expected_cause) in cases {
            let on_conflict = OnConflict::Keep;
            let mut collector =
                ConflictCollector { on_conflict, restored_user_content: false, conflicts: vec![] };
            let states = States { actual, applied, prior };
            let provenance = Provenance { is_disowned, ..Provenance::default() };
            let decision = collector.decide_entry(states, provenance, Default::default);
            let cause = collector.conflicts.first().map(|conflict| conflict.cause);
            assert_eq!((decision, cause), (expected, expected_cause), "{case:?}");
        }
    }

    #[test]
    fn a_redo_reports_the_overwrite_unless_it_replaces_an_output() {
        let cases = [
            (OnConflict::Fail, true, Decision::Revert, None),
            (OnConflict::Fail, false, Decision::Revert, Some(OnConflict::Overwrite)),
            (OnConflict::Keep, false, Decision::Keep, Some(OnConflict::Keep)),
        ];
        for (on_conflict, is_output, expected_decision, expected_resolution) in cases {
            let mut collector =
                ConflictCollector { on_conflict, restored_user_content: true, conflicts: vec![] };
            let states = States { actual: Some(1), applied: Some(1), prior: Some(0) };
            let provenance = Provenance { is_output, ..Provenance::default() };
            assert_eq!(
                collector.decide_entry(states, provenance, Default::default),
                expected_decision
            );
            assert_eq!(
                collector.conflicts.first().map(|conflict| conflict.resolution),
                expected_resolution
            );
        }
    }
}
