//! Reads `providerctl.patches`, which has a file `PACKAGE/KIND-NAME.patch` for each patched
//! component. A *personal* patch, `PACKAGE/local.KIND-NAME.patch`, changes a component that only
//! the personal layer selects.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use harness::Scope;
use package::{
    Name, Stat,
    patch::{ComponentKey, MergeStrategy, PatchFile, PatchFiles, PatchName, Patches},
};
use protocol::Digest;
use providerctl_fs::{FileType, durable};
use workspace::{Policy, Workspace};

/// The patches of a workspace, with the changes that a plan makes to them.
#[derive(Debug, Clone, Default)]
pub(crate) struct PatchSet {
    directory: PathBuf,
    packages: BTreeMap<Name, PatchFiles>,
    /// The patches that differ from their files.
    changed_keys: BTreeSet<(Name, ComponentKey)>,
    personal_keys: BTreeSet<(Name, ComponentKey)>,
    /// The patches that have a file, each with `true` if that file is personal.
    stored_keys: BTreeMap<(Name, ComponentKey), bool>,
    /// The files of the personal patches that are not applied, because the shared layer selects
    /// their component.
    inactive_paths: BTreeMap<(Name, ComponentKey), PathBuf>,
    /// The former path of each patch that becomes personal, with the patch at its new path.
    renamed_patches: Vec<(PathBuf, PatchFile)>,
    /// `true` if [`admit`](Self::admit) includes the personal patches.
    pub admits_personal: bool,
    pub strategy: MergeStrategy,
}

impl PatchSet {
    /// Reads the patches of `workspace`. Makes one system call if the workspace has no patches.
    pub(crate) fn read(workspace: &Workspace) -> Result<Self> {
        let mut patches = Self { directory: workspace.patches_path(), ..Self::default() };
        let is_directory = |path: &Path| -> Result<bool> {
            let stat = stat_entry(path, workspace.scope)?;
            Ok(stat.is_some_and(|stat| stat.file_type() == FileType::Directory))
        };
        if !is_directory(&patches.directory)? {
            return Ok(patches);
        }
        for directory in durable::list_dir(&patches.directory)? {
            let Ok(package) = Name::new(get_file_name(&directory)) else { continue };
            if !is_directory(&directory)? {
                continue;
            }
            for path in durable::list_dir(&directory)? {
                if let Some(name) = PatchName::parse(&path)?
                    && let Some(patch) = read_patch(&path, workspace.scope)?
                {
                    patches.insert_stored_patch(&package, name, patch);
                }
            }
        }
        patches.merge_conflicts();
        Ok(patches)
    }

    /// Replaces each patch that has a merge conflict with the changes of both sides, if possible.
    fn merge_conflicts(&mut self) {
        let merged_patches = self.iter().filter_map(|(package, key, patch)| {
            Some((package.clone(), key.clone(), patch.merge_conflict_sides()?))
        });
        for (package, key, text) in Vec::from_iter(merged_patches) {
            self.set(&package, &key, Some(&text));
        }
    }

    /// Adds a `patch` that was read from its file. A shared patch replaces a personal one.
    fn insert_stored_patch(&mut self, package: &Name, name: PatchName, patch: PatchFile) {
        let PatchName { key, is_personal } = name;
        let id = (package.clone(), key.clone());
        if self.stored_keys.contains_key(&id) {
            self.inactive_paths.insert(id.clone(), self.build_personal_path(package, &key));
            if is_personal {
                return;
            }
            self.personal_keys.remove(&id);
        } else if is_personal {
            self.personal_keys.insert(id.clone());
        }
        self.stored_keys.insert(id, is_personal);
        self.packages.entry(package.clone()).or_default().insert(key, patch);
    }

    /// Makes each changed patch personal if `is_personal` returns `true` for it, and else shared. A
    /// shared file may be committed, so its patch stays shared.
    pub(crate) fn assign_layers(&mut self, is_personal: impl Fn(&Name, &ComponentKey) -> bool) {
        for id @ (package, key) in &self.changed_keys {
            if self.stored_keys.get(id) != Some(&false) && is_personal(package, key) {
                self.personal_keys.insert(id.clone());
            } else {
                self.personal_keys.remove(id);
            }
            let path = self.get_path(package, key);
            if let Some(patch) = self.packages.get_mut(package).and_then(|files| files.get_mut(key))
            {
                patch.path = path;
            }
        }
    }

    /// Renames the shared patch of a component to a personal one, unless that file exists.
    pub(crate) fn rename_to_personal(&mut self, package: &Name, key: &ComponentKey) {
        let (id, path) = ((package.clone(), key.clone()), self.build_personal_path(package, key));
        if !self.inactive_paths.contains_key(&id)
            && let Some(patch) = self.packages.get_mut(package).and_then(|files| files.get_mut(key))
        {
            self.renamed_patches.push((mem::replace(&mut patch.path, path), patch.clone()));
            self.stored_keys.insert(id.clone(), true);
            self.personal_keys.insert(id);
        }
    }

    /// Stops applying each personal patch of a component for which `is_committed` returns `true`.
    /// Its files would differ from those in the shared lockfile, and so could not be committed.
    pub(crate) fn deactivate_personal_patches(
        &mut self,
        is_committed: impl Fn(&Name, &ComponentKey) -> bool,
    ) {
        for id @ (package, key) in &self.personal_keys.clone() {
            if is_committed(package, key)
                && let Some(patch) =
                    self.packages.get_mut(package).and_then(|files| files.remove(key))
            {
                self.personal_keys.remove(id);
                self.stored_keys.remove(id);
                self.inactive_paths.insert(id.clone(), patch.path);
            }
        }
    }

    /// Iterates over a warning for each inactive patch, unless a shared patch replaces it.
    pub(crate) fn iter_inactive_warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let inactive_patches = self.inactive_paths.iter().filter(|((package, key), _)| {
            !self.iter_components(package).any(|patched_key| patched_key == key)
        });
        inactive_patches.map(|((_, (kind, name)), path)| {
            let message = format!("your personal patch has no effect: the team now selects {kind} `{name}`");
            let prefix = PatchName::PERSONAL_PREFIX;
            Diagnostic::warning(message).in_file(path).hint(format!(
                "to share the patch, delete `{prefix}` from its name; to drop it, run `providerctl patch --remove {name}`"
            ))
        })
    }

    /// Iterates over the paths of the personal patches, including inactive patches.
    pub(crate) fn iter_personal_paths(&self) -> impl Iterator<Item = PathBuf> {
        let patches = self.iter().filter(|(package, key, _)| self.is_personal(package, key));
        patches.map(|(_, _, patch)| &patch.path).chain(self.inactive_paths.values()).cloned()
    }

    /// Iterates over the patches whose file name lacks the personal prefix.
    pub(crate) fn iter_shared(&self) -> impl Iterator<Item = (&Name, &ComponentKey, &PatchFile)> {
        self.iter().filter(|(package, key, _)| !self.is_personal(package, key))
    }

    /// Iterates over the patches, each with its package and component.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &ComponentKey, &PatchFile)> {
        (self.packages.iter())
            .flat_map(|(name, files)| files.iter().map(move |(key, patch)| (name, key, patch)))
    }

    /// Iterates over the components of `package` that have a patch.
    pub(crate) fn iter_components(&self, package: &Name) -> impl Iterator<Item = &ComponentKey> {
        self.packages.get(package).into_iter().flat_map(BTreeMap::keys)
    }

    /// Returns the patches to load `package` with, unless `policy` forbids changes to packages.
    pub(crate) fn admit(&self, package: &Name, policy: &Policy) -> Result<Patches> {
        let mut files = self.packages.get(package).cloned().unwrap_or_default();
        files.retain(|key, _| self.admits_personal || !self.is_personal(package, key));
        if files.is_empty() {
            return Ok(Patches::default());
        }
        let refuse_patches = |problem: Diagnostic| {
            Error::from_diagnostic(ErrorKind::Refused, problem)
                .hint(format!("`providerctl patch --remove {package}` deletes the patches"))
        };
        if let Some(file) = policy.find_signature_requirement() {
            return Err(refuse_patches(Diagnostic::error(format!(
                "no signature covers the patches of package `{package}`, and `{}` has `require-signatures`",
                file.display()
            ))));
        }
        let source = format!("path:{}", self.directory.join(package.as_str()).display());
        policy.check_source(&source).map_err(refuse_patches)?;
        Ok(Patches { files, strategy: self.strategy, ..Patches::default() })
    }

    /// Sets the patch of a component to `text`, or deletes it if `text` is `None`.
    pub(crate) fn set(&mut self, package: &Name, key: &ComponentKey, text: Option<&str>) {
        let path = self.get_path(package, key);
        let files = self.packages.entry(package.clone()).or_default();
        match text {
            Some(text) => files.insert(key.clone(), PatchFile { path, text: text.into() }),
            None => files.remove(key),
        };
        self.changed_keys.insert((package.clone(), key.clone()));
    }

    /// Iterates over the path and the new content of each patch that was set or renamed.
    pub(crate) fn iter_changes(&self) -> impl Iterator<Item = (PathBuf, Option<&PatchFile>)> {
        let renames = (self.renamed_patches.iter()).flat_map(|(old_path, patch)| {
            [(old_path.clone(), None), (patch.path.clone(), Some(patch))]
        });
        let changes = self.changed_keys.iter().flat_map(|id @ (package, key)| {
            // The personal file of a patch that has become shared is deleted.
            let is_moved =
                self.stored_keys.get(id) == Some(&true) && !self.personal_keys.contains(id);
            let deletion = is_moved.then(|| (self.build_personal_path(package, key), None));
            let change = (self.get_path(package, key), self.packages[package].get(key));
            [change].into_iter().chain(deletion)
        });
        // A change replaces a rename of the same path.
        let mut contents = BTreeMap::new();
        contents.extend(renames.chain(changes));
        contents.into_iter()
    }

    /// Hashes each shared patch of `package`.
    pub(crate) fn iter_digests(&self, package: &Name) -> impl Iterator<Item = Digest> {
        let files = self.packages.get(package).into_iter().flatten();
        let files = files.filter(move |(key, _)| !self.is_personal(package, key));
        files.map(|(key, patch)| patch.compute_digest(key))
    }

    fn is_personal(&self, package: &Name, key: &ComponentKey) -> bool {
        self.personal_keys.contains(&(package.clone(), key.clone()))
    }

    fn get_path(&self, package: &Name, key: &ComponentKey) -> PathBuf {
        self.build_path(
            package,
            &PatchName { key: key.clone(), is_personal: self.is_personal(package, key) },
        )
    }

    fn build_personal_path(&self, package: &Name, key: &ComponentKey) -> PathBuf {
        self.build_path(package, &PatchName { key: key.clone(), is_personal: true })
    }

    fn build_path(&self, package: &Name, name: &PatchName) -> PathBuf {
        self.directory.join(package.as_str()).join(name.to_string())
    }
}

/// Reads the patch at `path`, if it exists.
fn read_patch(path: &Path, scope: Scope) -> Result<Option<PatchFile>> {
    let Some(stat) = stat_entry(path, scope)? else { return Ok(None) };
    if stat.file_type() != FileType::RegularFile || stat.len > PatchFile::MAX_LEN {
        return Err(PatchFile::create_size_error(path).into());
    }
    let bytes = durable::read_file(path)?.unwrap_or_default();
    Ok(Some(PatchFile::decode(path, &bytes)?))
}

/// Returns the stat of `path`. In a project, a symlink could redirect a write and is an error.
fn stat_entry(path: &Path, scope: Scope) -> Result<Option<Stat>> {
    let stat = match scope {
        Scope::Project => Stat::read_nofollow(path),
        Scope::User => Stat::read(path),
    };
    let stat = durable::ignore_not_found(stat).path_context("inspect", path)?;
    if stat.is_some_and(|stat| stat.file_type() == FileType::Symlink) {
        let message =
            format!("`{}` is a symlink, and patches are not read through symlinks", path.display());
        return Err(Error::new(ErrorKind::Refused, message).hint("replace the link with a copy"));
    }
    Ok(stat)
}

fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
