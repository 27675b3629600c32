//! Locates the source files of components, and stores their patched content.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::PathBuf,
};

use diagnostics::{Diagnostic, join_quoted, join_truncated};
use protocol::RelPath;

use super::{
    Changes, ComponentKey, FileContent, MergeStrategy, PatchFile, PatchFiles, Patches,
    change::FileChange,
    format::render_changes,
    merge::{MergeConflict, transfer_edit},
};
use crate::{
    Blob, Kind, SKILL_FILE,
    parse::skill,
    secret,
    syntax::move_leading_comments,
    tree::{Overlays, SourceDir, join, strip_dir},
};

/// The root of a source, and the path of a file in it.
type SourceFileId = (PathBuf, String);

/// The source of one component.
pub(crate) struct Location {
    pub(crate) dir: SourceDir,
    /// The files; empty if the component is the whole of `dir`.
    pub(crate) files: Vec<SourceFile>,
}

/// A file of a [`Location`].
pub(crate) struct SourceFile {
    /// The directory of the location, or the file's own if the file is outside it, as a
    /// marketplace's manifest is.
    pub(crate) dir: SourceDir,
    /// The path in `dir`, by which a patch names the file.
    pub(crate) path: String,
    /// The keys and list indexes of the value that defines a server or hooks.
    pub(crate) keys: Option<Vec<String>>,
}

/// A file of a source, named relative to the component whose patch changes it.
#[derive(Debug, Clone)]
pub struct SourcePath {
    /// The component.
    pub component: ComponentKey,
    path: RelPath,
}

/// A user's edit of an installed file. `None` is a file that does not exist.
#[derive(Debug)]
pub struct FileEdit {
    /// The content that was installed.
    pub installed: Option<FileContent>,
    /// The current content.
    pub edited: Option<FileContent>,
}

/// The source files of a package's components, with the changes of its patches.
pub struct ComponentSources {
    locations: BTreeMap<ComponentKey, Location>,
    /// The content of each file that a base changes. Later patches apply to this content.
    inherited: BTreeMap<SourceFileId, Option<FileContent>>,
    /// The content of each changed file, by component. `None` is a deleted file.
    patched: BTreeMap<ComponentKey, BTreeMap<RelPath, Option<FileContent>>>,
    /// The components whose patch had a conflict that the strategy resolved.
    pub(crate) rebased: BTreeSet<ComponentKey>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl SourcePath {
    /// Returns the path by which the patch names the file.
    pub fn path(&self) -> &RelPath {
        &self.path
    }
}

impl Location {
    /// Returns the directory to which `path` is relative.
    fn get_directory(&self, path: &RelPath) -> &SourceDir {
        self.files
            .iter()
            .find(|file| file.path == path.as_str())
            .map_or(&self.dir, |file| &file.dir)
    }

    fn read_file(&self, path: &RelPath) -> Result<Option<FileContent>, Diagnostic> {
        let dir = self.get_directory(path);
        if !dir.is_file(path.as_str()) {
            return Ok(None);
        }
        let (blob, _) = dir.hash_file(path.as_str())?;
        let bytes = blob.read().map_err(|error| dir.error(path.as_str(), error.to_string()))?;
        Ok(Some(FileContent { bytes, executable: blob.state.executable }))
    }

    fn identify_file(&self, path: &RelPath) -> SourceFileId {
        let dir = self.get_directory(path);
        (dir.root().to_owned(), join(dir.base(), path.as_str()))
    }

    fn contains(&self, path: &str) -> bool {
        self.files.is_empty() || self.files.iter().any(|file| file.path == path)
    }

    /// Returns the path of the file `path` of `other` relative to this location, if it is inside.
    fn find_relative_path(&self, other: &Self, path: &RelPath) -> Option<RelPath> {
        let other_dir = other.get_directory(path);
        let tree_path = join(other_dir.base(), path.as_str());
        let find_in = |dir: &SourceDir| {
            strip_dir(&tree_path, dir.base()).filter(|_| dir.is_same_source(other_dir))
        };
        let relative_path = match self.files.is_empty() {
            true => find_in(&self.dir),
            false => self
                .files
                .iter()
                .find_map(|file| find_in(&file.dir).filter(|path| *path == file.path)),
        };
        RelPath::new(relative_path?).ok()
    }
}

impl ComponentSources {
    /// Merges each of `patches` into the files at `locations`.
    pub(crate) fn new(
        locations: BTreeMap<ComponentKey, Location>,
        patches: &Patches,
    ) -> Result<Self, Vec<Diagnostic>> {
        let (inherited, patched, rebased, warnings) = Default::default();
        let mut sources = Self { locations, inherited, patched, rebased, warnings };
        for files in &patches.inherited {
            // A resolved conflict could not be saved, because the patch belongs to another
            // repository.
            (sources.apply_patches(files, MergeStrategy::Fail))
                .map_err(|errors| Vec::from_iter(errors.into_iter().map(to_inherited_error)))?;
            for (key, files) in mem::take(&mut sources.patched) {
                let location = &sources.locations[&key];
                let files =
                    files.into_iter().map(|(path, file)| (location.identify_file(&path), file));
                sources.inherited.extend(files);
            }
        }
        // A workspace may deselect a component that its base patches.
        sources.warnings.clear();
        sources.apply_patches(&patches.files, patches.strategy).map(|()| sources)
    }

    fn apply_patches(
        &mut self,
        files: &PatchFiles,
        strategy: MergeStrategy,
    ) -> Result<(), Vec<Diagnostic>> {
        let errors: Vec<_> = files
            .iter()
            .filter_map(|(key, patch)| self.apply_patch(key, patch, strategy).err())
            .collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// Reads the file `path` of `location`, with only the changes of the inherited patches.
    fn read_unpatched_file(
        &self,
        location: &Location,
        path: &RelPath,
    ) -> Result<Option<FileContent>, Diagnostic> {
        match self.inherited.get(&location.identify_file(path)) {
            Some(file) => Ok(file.clone()),
            None => location.read_file(path),
        }
    }

    fn apply_patch(
        &mut self,
        key: &ComponentKey,
        patch: &PatchFile,
        strategy: MergeStrategy,
    ) -> Result<(), Diagnostic> {
        let (changes, (kind, name)) = (patch.parse()?, key);
        let create_warning = |reason: &str| {
            Diagnostic::warning(format!("the patch has no effect: {reason}"))
                .in_file(&patch.path)
                .hint(format!("`providerctl patch --remove {kind}:{name}` deletes it"))
        };
        let Some(location) = self.locations.get(key) else {
            self.warnings.push(create_warning(&format!("{kind} `{name}` is not installed")));
            return Ok(());
        };
        let (mut files, mut has_effect) = (BTreeMap::new(), false);
        for (path, change) in &changes {
            (self.check_path(location, path, &changes)).map_err(|cause| {
                Diagnostic::error(format!("`{path}` {cause}")).in_file(&patch.path)
            })?;
            let source = self.read_unpatched_file(location, path)?;
            let merge_result = change.apply(source.as_ref(), MergeStrategy::Fail).or_else(|_| {
                self.rebased.insert(key.clone());
                change.apply(source.as_ref(), strategy)
            });
            let merge_result = merge_result.map_err(|conflict| {
                create_conflict_error(key, path, conflict).in_file(&patch.path)
            })?;
            has_effect |= merge_result != source;
            files.insert(path.clone(), merge_result);
        }
        if !has_effect && !self.rebased.contains(key) {
            self.warnings.push(create_warning("the source has the same changes"));
        }
        self.patched.insert(key.clone(), files);
        Ok(())
    }

    /// Rejects a `path` among `changes` that cannot be a file of `location`, or is already patched.
    fn check_path(
        &self,
        location: &Location,
        path: &RelPath,
        changes: &Changes,
    ) -> Result<(), String> {
        let is_file = |path: RelPath| {
            let is_written = |change: &FileChange| change.bytes.is_some();
            changes.get(&path).map_or_else(|| location.dir.is_file(path.as_str()), is_written)
        };
        if !location.contains(path.as_str()) {
            let files = join_quoted(location.files.iter().map(|file| &file.path));
            Err(format!("is not a path inside the component, which has only {files}"))
        } else if location.get_directory(path).is_dir(path.as_str())
            || path.ancestors().any(is_file)
        {
            Err("is a directory, or is below a file".into())
        } else if let Some(SourcePath { component: (kind, name), .. }) =
            self.find_patched_source(location, path)
        {
            Err(format!("is also changed by the patch of {kind} `{name}`"))
        } else {
            Ok(())
        }
    }

    /// Finds the file `path` of `location` among the patched files.
    fn find_patched_source(&self, location: &Location, path: &RelPath) -> Option<SourcePath> {
        self.patched.iter().find_map(|(key, files)| {
            let path = self.locations[key].find_relative_path(location, path)?;
            files.contains_key(&path).then(|| SourcePath { component: key.clone(), path })
        })
    }

    /// Returns the changed files, for a load of the patched package.
    pub(crate) fn build_overlays(&self) -> Overlays {
        let mut overlays = Overlays::new();
        let to_blob = |file: &FileContent| Blob::from_bytes(&file.bytes, file.executable);
        let own_files = self.patched.iter().flat_map(|(key, files)| {
            files.iter().map(move |(path, file)| (self.locations[key].identify_file(path), file))
        });
        let inherited_files = self.inherited.iter().map(|(id, file)| (id.clone(), file));
        for ((root, path), file) in inherited_files.chain(own_files) {
            overlays.entry(root).or_default().insert(path, file.as_ref().map(to_blob));
        }
        overlays
    }

    /// Finds the source of the output file `name` of `component`, or of its whole output for
    /// `None`.
    ///
    /// A file of a plugin or root belongs to the skill, agent, command or instruction that contains
    /// it.
    pub fn find_source(
        &self,
        component: &ComponentKey,
        name: Option<&RelPath>,
    ) -> Option<SourcePath> {
        let location = self.locations.get(component)?;
        let is_main_file = name.is_none_or(|name| name.as_str() == SKILL_FILE);
        let path = match location.files.first() {
            Some(file) => RelPath::new(&file.path).ok().filter(|_| is_main_file)?,
            None if is_main_file && !location.dir.is_file(SKILL_FILE) => {
                let mut entries = location.dir.list("").ok()?.into_iter();
                RelPath::new(&entries.find(skill::is_skill_file)?.name)
                    .ok()
                    .filter(|_| name.is_some())?
            }
            None => name?.clone(),
        };
        if let Some(source) = self.find_patched_source(location, &path) {
            return Some(source);
        }
        let is_container = matches!(component.0, Kind::Root | Kind::Plugin);
        let members = self.locations.iter().filter(|((kind, _), _)| {
            is_container
                && matches!(kind, Kind::Skill | Kind::Agent | Kind::Command | Kind::Instruction)
        });
        let innermost_member = members
            .filter_map(|(key, member)| Some((key, member.find_relative_path(location, &path)?)))
            .min_by_key(|(_, path)| path.as_str().len());
        let (component, path) = innermost_member.unwrap_or((component, path));
        Some(SourcePath { component: component.clone(), path })
    }

    /// Lists the values that define the server or hooks `component`, in order, each as its file and
    /// its keys in that file.
    pub fn list_definitions(&self, component: &ComponentKey) -> Vec<(SourcePath, Vec<String>)> {
        let Some(location) = self.locations.get(component) else { return Vec::new() };
        let to_definition = |file: &SourceFile| {
            let path = RelPath::new(&file.path).ok()?;
            let source = (self.find_patched_source(location, &path))
                .unwrap_or_else(|| SourcePath { component: component.clone(), path });
            Some((source, file.keys.clone()?))
        };
        location.files.iter().filter_map(to_definition).collect()
    }

    /// Reads the file `source`, with the changes of its patch.
    pub fn read_file(&self, source: &SourcePath) -> Result<Option<FileContent>, Diagnostic> {
        let SourcePath { component, path } = source;
        match self.patched.get(component).and_then(|files| files.get(path)) {
            Some(file) => Ok(file.clone()),
            None => self.read_unpatched_file(&self.locations[component], path),
        }
    }

    /// Applies `edit` to the file `source`. Returns `true` if the file had the installed content,
    /// so that the edit needed no translation. The error continues "cannot save the edit: ".
    pub fn add_edit(&mut self, source: &SourcePath, edit: &FileEdit) -> Result<bool, String> {
        let SourcePath { component, path } = source;
        let current = self.read_file(source).map_err(|error| error.message)?;
        let FileEdit { installed, edited } = edit;
        let is_current = |file: &Option<FileContent>| {
            FileChange::compute(current.as_ref(), file.as_ref()).is_none()
        };
        let is_verbatim = is_current(installed) || is_current(edited);
        let result = match (installed, edited, &current) {
            _ if is_verbatim => edited.clone(),
            (Some(installed), Some(edited), Some(current)) => {
                Some(transfer_content(installed, edited, current).ok_or(
                    "the source, or another edited copy, has different text at the edited lines",
                )?)
            }
            (Some(_), _, None) => return Err(format!("the source has no file `{path}`")),
            _ => return Err("the source, or another edited copy, has different content".into()),
        };
        let has_credential = |file: &Option<FileContent>| {
            file.iter()
                .filter_map(FileContent::to_text)
                .any(|text| secret::contains_credential(&text))
        };
        if has_credential(&result) && !has_credential(&current) {
            return Err(
                "the edited file has a token or a private key, and a patch is meant to be committed".into()
            );
        }
        self.patched.entry(component.clone()).or_default().insert(path.clone(), result);
        Ok(is_verbatim)
    }

    /// Renders the patch of `component` against its current source, or `None` if it has no change.
    pub fn render_patch(&self, component: &ComponentKey) -> Result<Option<String>, Diagnostic> {
        let mut changes = Changes::new();
        for (path, file) in self.patched.get(component).into_iter().flatten() {
            let source = self.read_unpatched_file(&self.locations[component], path)?;
            let change = FileChange::compute(source.as_ref(), file.as_ref());
            changes.extend(change.map(|change| (path.clone(), change)));
        }
        let text = render_changes(&changes);
        if text.as_ref().is_some_and(|text| text.len() as u64 > PatchFile::MAX_LEN) {
            let (paths, limit) = (join_truncated(changes.keys(), 8), PatchFile::MAX_LEN >> 20);
            return Err(Diagnostic::error(format!(
                "the patch of {paths} is over the limit of {limit} MiB"
            )));
        }
        Ok(text)
    }
}

fn transfer_content(
    installed: &FileContent,
    edited: &FileContent,
    source: &FileContent,
) -> Option<FileContent> {
    let (installed_text, edited_text) = (installed.to_text()?, edited.to_text()?);
    let transfer_to = |text: &str| transfer_edit(&installed_text, &edited_text, text);
    let source_text = source.to_text()?;
    // An edit of lines that a repair has moved applies only after the same move.
    let text =
        transfer_to(&source_text).or_else(|| transfer_to(&move_leading_comments(&source_text)?))?;
    let is_mode_edited = installed.executable != edited.executable;
    let executable = if is_mode_edited { edited.executable } else { source.executable };
    Some(FileContent { bytes: text.into_bytes(), executable })
}

fn create_conflict_error(
    (kind, name): &ComponentKey,
    path: &RelPath,
    conflict: MergeConflict,
) -> Diagnostic {
    let subject = format!("the patch of {kind} `{name}` conflicts with its source in `{path}`");
    let error = Diagnostic::error(match conflict {
        MergeConflict::File => {
            format!("{subject}, which the source has added, deleted or replaced")
        }
        MergeConflict::Lines { line_number, patched, source } => format!(
            "{subject} at line {line_number}: the patch has `{patched:.80}`, and the source `{source:.80}`"
        ),
    });
    error
        .hint("nothing was changed; `--on-conflict keep` takes the patch's lines and `overwrite` the source's, and `undo` reverts either")
        .hint(format!("`providerctl patch --remove {kind}:{name}` deletes the whole patch"))
}

/// Replaces the hints of `error`, which assume that the patch is the workspace's own.
fn to_inherited_error(error: Diagnostic) -> Diagnostic {
    Diagnostic { hints: Vec::new(), ..error }
        .hint("the patch is from a base: correct it there, or use the `rev` that it was made for")
        .hint("a package inherits no patch if your manifest names its source")
}
