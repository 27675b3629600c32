//! Reads the current state of a target in one scope.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use diagnostics::IoContext;
use entry::Document;
use protocol::{
    Digest, Profile, Reason, RelPath, TargetScope,
    delta::{DesiredValue, FileState},
    status::compute_target_digest,
};

use super::{
    journal::Journal,
    record::{Key, OwnedState, Record, SavedKey},
    region::compute_owned_state,
};
use crate::{
    context::{ProviderContext, resolve_target},
    dir::{Dir, DirLookup, FileLookup, split_path},
    error::{Result, create_edit_error, create_stale_error},
    state::StateDir,
    transaction::ActualState,
};

pub(crate) struct OperationContext<'a> {
    pub(crate) provider: &'a ProviderContext<'a>,
    pub(crate) profile: &'a Profile,
    pub(crate) target: PathBuf,
    pub(crate) state: StateDir,
}

/// The current state of a file.
#[derive(Clone, Copy, Default)]
pub(super) struct ObservedFile {
    pub full: Option<FileState>,
    /// The state without the instruction region, which is owned separately from its file.
    pub owned: Option<FileState>,
}

impl<'a> OperationContext<'a> {
    pub(crate) fn new(
        provider: &'a ProviderContext<'a>,
        target: &Path,
        scope: Option<TargetScope>,
    ) -> Result<Self> {
        let target = resolve_target(target)?;
        let state =
            StateDir::new(provider.state_dir.as_deref(), &target, &provider.info.provider_id);
        Ok(Self { provider, profile: provider.get_profile(scope)?, target, state })
    }

    pub(super) fn read_record(&self) -> Result<Option<Record>> {
        self.state.read(&Record::format_file_name(self.profile.target_scope))
    }

    pub(super) fn read_owned_state(&self) -> Result<OwnedState> {
        Ok(self.read_record()?.map(|record| record.owned_state).unwrap_or_default())
    }

    /// Returns `true` if `path` was last modified before the last operation was recorded.
    pub(super) fn predates_record(&self, path: &RelPath) -> bool {
        let get_modified =
            |path: PathBuf| path.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
        let record_path =
            self.state.get_file_path(&Record::format_file_name(self.profile.target_scope));
        let times = get_modified(self.target.join(path)).zip(get_modified(record_path));
        times.is_some_and(|(modified, recorded)| modified < recorded)
    }

    /// Fails if an operation is pending.
    pub(crate) fn check_idle(&self) -> Result<()> {
        let Some(journal) = Journal::read(self)? else { return Ok(()) };
        let id = &journal.next.plan.operation_id;
        Err(Reason::RecoveryRequired.with_detail(format!("the operation {id:?} is still pending")))
    }

    /// Computes the current digest of the owned files and keys.
    pub(crate) fn read_digest(&self) -> Result<Digest> {
        Ok(self.compute_digest(&self.read_owned_state()?))
    }

    /// Computes the current digest of `owned_state`. Unreadable entries count as absent, hence as
    /// drift.
    pub(super) fn compute_digest(&self, owned_state: &OwnedState) -> Digest {
        let files = owned_state
            .files
            .keys()
            .filter_map(|path| Some((path, self.read_file_state(path).ok()?.owned?)));
        let keys = owned_state.keys.iter().filter_map(|(path, owned)| {
            let digest = self.snapshot_key(path, &owned.before.key).ok()?.digest?;
            Some((path, FileState { digest, executable: false }))
        });
        compute_target_digest(files.chain(keys).collect::<BTreeMap<_, _>>())
    }

    /// Returns the file that contains the instruction region in this scope.
    pub(super) fn instruction_file(&self) -> Option<&RelPath> {
        let file = self.provider.declaration.instruction_file.as_ref();
        file.filter(|_| self.profile.target_scope.is_none())
    }

    /// Reads the state of `path`. Fails if it or an ancestor is a symlink.
    pub(super) fn read_file_state(&self, path: &RelPath) -> Result<ObservedFile> {
        let Some(dir) = self.open_parent(path)? else { return Ok(ObservedFile::default()) };
        let full_state = match ActualState::read(&dir, path.file_name().as_ref())? {
            ActualState::File(state, _) => state,
            ActualState::Missing | ActualState::Directory => return Ok(ObservedFile::default()),
            ActualState::Other => {
                return Err(create_stale_error(path.as_ref(), "is not a regular file"));
            }
        };
        let owned = match self.instruction_file() {
            Some(file) if file == path => {
                compute_owned_state(&self.read(path)?.unwrap_or_default(), full_state.executable)
            }
            _ => Some(full_state),
        };
        Ok(ObservedFile { full: Some(full_state), owned })
    }

    pub(super) fn open(&self, path: &RelPath) -> Result<FileLookup> {
        self.open_parent(path)?
            .map_or(Ok(FileLookup::Missing), |dir| dir.open(path.file_name().as_ref()))
    }

    /// Reads the file at `path`, if it exists.
    pub(super) fn read(&self, path: &RelPath) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.open(path)? {
            FileLookup::File(mut file, _) => {
                file.read_to_end(&mut bytes).path_context("read", path)?
            }
            FileLookup::Missing => return Ok(None),
            FileLookup::Directory | FileLookup::Other => {
                return Err(create_stale_error(path.as_ref(), "is not a regular file"));
            }
        };
        Ok(Some(bytes))
    }

    pub(super) fn snapshot_key(&self, path: &RelPath, key: &Key) -> Result<SavedKey> {
        let bytes = self.read(path)?;
        let to_refusal = |error| create_edit_error(path.as_ref(), &error);
        let document = Document::parse(key.parser.into(), bytes.as_deref()).map_err(to_refusal)?;
        let fragment = document.save_entry(&key.slot()).map_err(to_refusal)?;
        Ok(SavedKey {
            key: key.clone(),
            digest: fragment.as_ref().map(|fragment| fragment.digest),
            desired: fragment.map_or_else(
                || DesiredValue::Absent(document.snapshot_container(&key.slot())),
                DesiredValue::Saved,
            ),
            had_file: bytes.is_some(),
        })
    }

    fn open_parent(&self, path: &RelPath) -> Result<Option<Dir>> {
        match Dir::open_nofollow(split_path(&self.target.join(path)).0)? {
            DirLookup::Symlink => {
                Err(create_stale_error(path.as_ref(), "has a symlink among its ancestors"))
            }
            lookup => Ok(lookup.into_dir()),
        }
    }
}
