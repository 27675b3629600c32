//! Reads and prunes the generations of a workspace.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use diagnostics::{Error, ErrorKind, Result};
use foldhash::HashSet;
use package::Time;
use providerctl_fs::durable;
use workspace::{Ledger, LoadOutcome, StateDir, Stored, Workspace};

use super::{
    store::Store,
    transaction::{Cause, Generation, Intent},
};

/// Minimum number of generations that are retained for undo.
const MIN_RETAINED_COUNT: usize = 100;

/// Number of generations between two prunes, since pruning reads the whole history.
const PRUNE_INTERVAL: u64 = 25;

/// Size of a written pack from which its generation checks the store for duplicates.
const LARGE_PACK_BYTES: u64 = 1 << 20;

/// Retention period of a generation that overwrote user content, and of all later generations.
const OVERWRITE_RETENTION: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// The retained generations of a workspace.
#[derive(Debug)]
pub struct History<'a> {
    state: &'a StateDir,
}

/// The result of [`History::list_generations`].
#[derive(Debug, Default)]
pub struct GenerationList {
    /// The intact generations, newest first.
    pub generations: Vec<Generation>,
    /// The numbers of the generations whose files are corrupt, newest first.
    pub corrupt: Vec<u64>,
}

impl<'a> History<'a> {
    /// Opens the history of `workspace`, without reading it.
    pub fn open(workspace: &'a Workspace) -> Self {
        Self { state: &workspace.state }
    }

    /// Lists the generations, reading only the head of each.
    pub fn list_generations(&self) -> Result<GenerationList> {
        let mut history = GenerationList::default();
        for number in self.state.list_generation_numbers()? {
            match Intent::load_head(&self.state.get_generation_path(number))? {
                LoadOutcome::Intact(generation) => history.generations.push(generation),
                LoadOutcome::Corrupt => history.corrupt.push(number),
                LoadOutcome::Missing => {}
            }
        }
        Ok(history)
    }

    /// Loads the intact generations whose number exceeds `number`, oldest first.
    pub(crate) fn load_intents_after(self, number: u64) -> impl DoubleEndedIterator<Item = Intent> {
        let numbers = self.state.list_generation_numbers().unwrap_or_default().into_iter().rev();
        numbers
            .filter(move |later_number| *later_number > number)
            .filter_map(move |later_number| self.load_intent(later_number).ok())
    }

    pub(crate) fn load_intent(&self, number: u64) -> Result<Intent> {
        match Intent::load_checked(&self.state.get_generation_path(number))? {
            LoadOutcome::Intact(intent) => Ok(intent),
            LoadOutcome::Corrupt => Err(create_corruption_error(number)),
            LoadOutcome::Missing => {
                Err(Error::new(ErrorKind::NotFound, format!("there is no generation {number}"))
                    .hint("`providerctl log` lists the generations"))
            }
        }
    }

    /// Returns the number of the newest generation that a command created and that is not undone.
    pub(crate) fn find_undoable_generation(&self) -> Result<u64> {
        let history = self.list_generations()?;
        let undone_numbers = history.find_undone_numbers();
        let latest_number = history
            .generations
            .iter()
            .find(|generation| {
                matches!(generation.cause, Cause::Command(_))
                    && !undone_numbers.contains(&generation.number)
            })
            .map(|generation| generation.number);
        // Skipping a corrupt generation would undo an older generation, which the user did not
        // intend.
        match history.corrupt.iter().find(|number| !undone_numbers.contains(number)) {
            Some(&number) if Some(number) > latest_number => Err(create_corruption_error(number)),
            _ => latest_number
                .ok_or_else(|| Error::new(ErrorKind::NotFound, "there is nothing to undo")),
        }
    }

    /// Returns `true` if a generation within the retention period overwrote user content.
    pub(crate) fn has_overwritten_content(&self) -> Result<bool> {
        Ok(self.list_generations()?.generations.iter().any(is_protected))
    }

    /// Returns the number of bytes that [`Self::remove_duplicates`] would free.
    pub(crate) fn measure_duplicates(&self) -> Result<u64> {
        Ok(Store::open(&self.state.store_dir())?.measure_usage().duplicate_bytes)
    }

    /// Keeps one copy of each content. Requires the exclusive lock and no open transaction.
    pub(crate) fn remove_duplicates(&self) -> Result<()> {
        let store = Store::open(&self.state.store_dir())?;
        store.retain(&store.list_digests(), self.choose_compacted_path())
    }

    /// Bounds the history and the store, after `ledger` has recorded a generation.
    pub(crate) fn prune(&self, ledger: &Ledger) -> Result<()> {
        let number = ledger.head.generation_number;
        let is_periodic = number.is_multiple_of(PRUNE_INTERVAL);
        if is_periodic {
            self.remove_old_generations(ledger)?;
        }
        let [write_pack_path, _] = self.state.get_pack_paths(number);
        let is_large =
            || write_pack_path.metadata().is_ok_and(|pack| pack.len() >= LARGE_PACK_BYTES);
        if is_periodic || number > 1 && is_large() {
            let usage = Store::open(&self.state.store_dir())?.measure_usage();
            if usage.duplicate_bytes > usage.unique_bytes {
                self.remove_duplicates()?;
            }
        }
        Ok(())
    }

    /// Returns a path for a compacted pack that neither a pack nor a killed compaction uses.
    fn choose_compacted_path(&self) -> PathBuf {
        let mut paths = (1_u64..).map(|index| self.state.store_dir().join(format!("{index}.kept")));
        let is_unused = |path: &PathBuf| !path.exists() && !durable::get_staged_path(path).exists();
        paths.find(is_unused).unwrap_or_default()
    }

    /// Deletes old generations, and content that no other generation nor `ledger` references.
    fn remove_old_generations(&self, ledger: &Ledger) -> Result<()> {
        let GenerationList { generations: history, corrupt } = self.list_generations()?;
        let protected_count = history.iter().rposition(is_protected).map_or(0, |index| index + 1);
        let Some((retained_generations, old_generations)) = history
            .split_at_checked(MIN_RETAINED_COUNT.max(protected_count))
            .filter(|(_, old_generations)| !old_generations.is_empty())
        else {
            return Ok(());
        };
        let entries = ledger
            .targets
            .iter()
            .flat_map(|target| target.outputs.values())
            .flat_map(|output| &output.entries);
        let mut live_digests: HashSet<_> = entries.map(|entry| entry.state.digest).collect();
        for generation in retained_generations {
            live_digests.extend(self.load_intent(generation.number)?.transaction.list_digests());
        }
        let old_numbers = old_generations.iter().rev().map(|generation| generation.number);
        let old_corrupt_numbers =
            corrupt.into_iter().filter(|number| *number < old_generations[0].number);
        for number in old_numbers.chain(old_corrupt_numbers) {
            durable::remove_file(&self.state.get_generation_path(number))?;
        }
        Store::open(&self.state.store_dir())?.retain(&live_digests, self.choose_compacted_path())
    }
}

/// Returns `true` if `generation` overwrote user content within the retention period.
fn is_protected(generation: &Generation) -> bool {
    let cutoff = Time(Time::now().0 - OVERWRITE_RETENTION.as_nanos() as i64);
    generation.overwrote_user_content && generation.time > cutoff
}

fn create_corruption_error(number: u64) -> Error {
    Error::new_invalid(format!("generation {number} is corrupt, and cannot be undone"))
        .hint("`providerctl log` lists the other generations, and `providerctl undo N` reverts one of them")
}

impl GenerationList {
    /// Returns the numbers of the generations that remain undone.
    pub fn find_undone_numbers(&self) -> BTreeSet<u64> {
        let mut undone_numbers = BTreeSet::new();
        for generation in &self.generations {
            match generation.cause {
                Cause::Undo(number) if !undone_numbers.contains(&generation.number) => {
                    _ = undone_numbers.insert(number)
                }
                _ => {}
            }
        }
        undone_numbers
    }
}
