//! Compares the files of an output with the lockfile's digest, exactly or ignoring line endings.

use diagnostics::Result;
use workspace::{LineEndingVariants, compute_output_digest, matches_output_digest};

use super::{EntryStates, OutputStates};

impl OutputStates<'_> {
    /// Returns `true` if `entries` have exactly the locked digest. A missing file is assumed to
    /// have its desired state.
    pub(super) fn has_locked_digest(&self, entries: &[EntryStates<'_>]) -> bool {
        let states: Option<Vec<_>> = (entries.iter().filter(|entry| entry.is_locked))
            .map(|entry| {
                Some((entry.name, entry.actual.or(entry.desired.map(|desired| desired.state))?))
            })
            .collect();
        self.locked
            .zip(states)
            .is_some_and(|((_, locked), states)| compute_output_digest(states) == locked.digest)
    }

    /// Sets `normalized` in `entries`, and returns `true` if they have the locked digest, ignoring
    /// line endings.
    ///
    /// An exact match takes precedence, so an update that changes only line endings is still
    /// written.
    pub(super) fn normalize_line_endings(
        &self,
        entries: &mut [EntryStates<'_>],
        matches_lockfile: bool,
    ) -> Result<bool> {
        let mut locked_files = Vec::new();
        for entry in entries.iter_mut().filter(|entry| !(entry.is_locked && matches_lockfile)) {
            let (desired, applied) = (
                entry.desired.map(|version| version.state),
                entry.applied.map(|version| version.state),
            );
            let variants = match entry.actual {
                Some(actual) if entry.actual != desired && entry.actual != applied => {
                    let variants = LineEndingVariants::read(&entry.resolved.real, actual)?;
                    let mut expected_states = desired.into_iter().chain(applied);
                    let matched_state = expected_states.find(|state| variants.contains(*state));
                    entry.normalized = matched_state.or(entry.actual);
                    Some(matched_state.map_or(variants, LineEndingVariants::from_exact))
                }
                actual => actual.or(desired).map(LineEndingVariants::from_exact),
            };
            if entry.is_locked {
                locked_files.push(variants.map(|variants| (entry.name, variants)));
            }
        }
        let files =
            locked_files.into_iter().collect::<Option<Vec<_>>>().filter(|_| !matches_lockfile);
        Ok(self
            .locked
            .zip(files)
            .is_some_and(|((_, locked), files)| matches_output_digest(&files, locked.digest)))
    }
}
