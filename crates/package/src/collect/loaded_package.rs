//! A loaded package, with the index that allows it to be reloaded incrementally.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::Diagnostic;
use protocol::Digest;
use providerctl_fs::{Dir, FileType, RealPathCache};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Component, Kind, Package, Pin, Signature, Stat,
    fetch::FetchedSource,
    patch::ComponentKey,
    tree::{
        Hashes, Origin, Overlays, SourceDir, StatFingerprint, create_read_error, sparse::SparseTree,
    },
};

/// Minimum number of skills per parallel task.
const MIN_BATCH_SIZE: usize = 8;

/// The result of loading a package.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoadedPackage {
    /// The content of the package.
    pub package: Package,
    /// The pins of the fetched sources.
    pub pins: Vec<Pin>,
    /// The result of signature verification.
    pub signature: Signature,
    /// The new text of each patch that had a conflict; `None` if no change remains.
    pub rebased_patches: Vec<(ComponentKey, Option<String>)>,
    /// Digest of the request and of every other input except the files and the patches.
    pub(crate) key: Digest,
    /// Digest of the patches.
    pub(crate) patch_key: Digest,
    pub(crate) trees: Vec<TreeIndex>,
    #[serde(skip)]
    pub(crate) unchanged: bool,
}

/// The index of the paths that were accessed in one source.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TreeIndex {
    root: PathBuf,
    is_fetched: bool,
    /// Fingerprint of all paths except those of skills.
    fingerprint: StatFingerprint,
    /// Fingerprint of the ignore rules, on which all other results depend.
    rule_fingerprint: StatFingerprint,
    skills: Vec<SkillIndex>,
    hashes: Vec<(Stat, Digest)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct SkillIndex {
    fingerprint: StatFingerprint,
    references: Vec<String>,
    component: SkillStorage,
}

/// The location of the cached, unmodified component of a skill.
#[derive(Debug, Clone, Serialize, Deserialize)]
enum SkillStorage {
    /// An index into the package's components.
    InPackage(usize),
    /// The component itself, because the skill was not selected or was modified after reading.
    Inline(Box<Component>),
    /// No stored component, because a patch may have changed the skill.
    Patched,
}

/// A parsed skill and the fingerprint of its files, whose first path is the skill directory.
pub(crate) struct CachedSkill {
    pub(crate) fingerprint: StatFingerprint,
    pub(crate) references: Vec<String>,
    pub(crate) component: Component,
}

/// The parts of a [`LoadedPackage`] that still match the disk.
pub(crate) struct Freshness {
    trees: Vec<TreeFreshness>,
}

/// The parts of one [`TreeIndex`] that still match the disk.
#[derive(Default)]
struct TreeFreshness {
    /// `true` if every path outside the skills is unchanged.
    is_fresh_outside_skills: bool,
    /// `true` for each unchanged skill.
    skills: Vec<bool>,
}

impl Freshness {
    pub(crate) fn is_complete(&self) -> bool {
        self.trees.iter().all(|tree| tree.is_fresh_outside_skills && !tree.skills.contains(&false))
    }
}

impl LoadedPackage {
    /// Returns `true` if nothing changed since the `previous` package passed to the load.
    pub fn is_unchanged(&self) -> bool {
        self.unchanged
    }

    /// Returns the local directories to watch, non-recursively, for changes to the package.
    pub fn list_watch_paths(&self) -> Vec<PathBuf> {
        let (mut real_paths, mut directories) = (RealPathCache::default(), HashSet::new());
        for tree in self.trees.iter().filter(|tree| !tree.is_fetched) {
            let Ok(root) = Dir::open(&tree.root) else { continue };
            let paths = Vec::from_iter(tree.iter_fingerprints().flat_map(StatFingerprint::paths));
            let mut tree_directories: Vec<_> = (paths.par_iter().with_min_len(MIN_BATCH_SIZE))
                .filter_map(|path| find_watch_directory((&root, &tree.root), path))
                .collect();
            // The files of one directory are adjacent.
            tree_directories.dedup();
            tree_directories.push(Path::new("").into());
            directories.extend(
                tree_directories.iter().map(|path| real_paths.resolve(&tree.root.join(path))),
            );
        }
        directories.into_iter().collect()
    }

    /// Compares the package with the disk, using only `stat`.
    pub(crate) fn check_freshness(&self) -> Freshness {
        let check_tree = |tree: &TreeIndex| {
            let Ok(root) = Dir::open(&tree.root) else { return TreeFreshness::default() };
            if !tree.rule_fingerprint.is_fresh(&root) {
                return TreeFreshness::default();
            }
            let is_fresh = |skill: &SkillIndex| skill.fingerprint.is_fresh(&root);
            let skills =
                tree.skills.par_iter().with_min_len(MIN_BATCH_SIZE).map(is_fresh).collect();
            TreeFreshness { is_fresh_outside_skills: tree.fingerprint.is_fresh(&root), skills }
        };
        Freshness { trees: self.trees.iter().map(check_tree).collect() }
    }

    /// Returns `true` if `stat` shows that a local file has changed since it was read.
    pub(crate) fn has_changed_on_disk(&self) -> bool {
        // Other loads add files to a fetched source, whose content its pin guarantees.
        self.trees.iter().filter(|tree| !tree.is_fetched).any(|tree| {
            let Ok(root) = Dir::open(&tree.root) else { return true };
            !Vec::from_iter(tree.iter_fingerprints()).par_iter().all(|entry| entry.matches(&root))
        })
    }

    /// Converts the package into a cache for another read of the same pass, with `overlays`.
    pub(crate) fn into_patched_cache(self, overlays: Overlays) -> LoadCache {
        let to_fresh = |tree: &TreeIndex| TreeFreshness {
            is_fresh_outside_skills: true,
            skills: vec![true; tree.skills.len()],
        };
        let freshness = Freshness { trees: self.trees.iter().map(to_fresh).collect() };
        LoadCache { overlays, reuses_sparse_sources: true, ..self.into_cache(freshness) }
    }

    /// Copies the parts that are still fresh into a cache for a read that computes no pins.
    pub(crate) fn to_lookup_cache(&self) -> LoadCache {
        LoadCache { reuses_sparse_sources: true, ..self.clone().into_cache(self.check_freshness()) }
    }

    /// Converts the parts that are still fresh into a cache for the next load.
    pub(crate) fn into_cache(self, freshness: Freshness) -> LoadCache {
        let mut installed_components: Vec<_> =
            self.package.components.into_iter().map(Some).collect();
        let mut cache = LoadCache::default();
        for (tree, tree_freshness) in self.trees.into_iter().zip(freshness.trees) {
            let skills = tree
                .skills
                .into_iter()
                .zip(tree_freshness.skills)
                .filter(|(_, is_fresh)| *is_fresh);
            let skills =
                skills.filter_map(|(SkillIndex { fingerprint, references, component }, _)| {
                    let component = match component {
                        SkillStorage::InPackage(index) => {
                            installed_components.get_mut(index)?.take()?
                        }
                        SkillStorage::Inline(component) => *component,
                        SkillStorage::Patched => return None,
                    };
                    let dir = fingerprint.paths().next()?.to_owned();
                    Some((dir, CachedSkill { fingerprint, references, component }))
                });
            let cached_tree =
                CachedTree { skills: skills.collect(), hashes: tree.hashes.into_iter().collect() };
            cache.previous.insert(tree.root, cached_tree);
        }
        cache
    }
}

/// Returns the directory whose events report a change of `path`, which is relative to `root`.
fn find_watch_directory<'a>(
    (root, root_path): (&Dir, &Path),
    path: &'a str,
) -> Option<Cow<'a, Path>> {
    match root.lstat(path).ok()?.file_type() {
        FileType::Directory => Some(Path::new(path).into()),
        FileType::Symlink => {
            let mut destination = root_path.join(path).canonicalize().ok()?;
            if !destination.is_dir() {
                destination.pop();
            }
            Some(destination.into())
        }
        _ => Path::new(path).parent().map(Cow::Borrowed),
    }
}

fn get_directories(skills: &[CachedSkill]) -> HashSet<&Path> {
    skills.iter().filter_map(|skill| skill.fingerprint.paths().next()).map(Path::new).collect()
}

impl TreeIndex {
    fn iter_fingerprints(&self) -> impl Iterator<Item = &StatFingerprint> {
        self.skills.iter().map(|skill| &skill.fingerprint).chain([&self.fingerprint])
    }
}

/// Results reused from the previous load, and results collected by the current load.
#[derive(Default)]
pub(crate) struct LoadCache {
    previous: BTreeMap<PathBuf, CachedTree>,
    current: Vec<OpenSource>,
    overlays: Overlays,
    /// `true` if no pin depends on the files that this read accesses.
    reuses_sparse_sources: bool,
}

#[derive(Default)]
struct CachedTree {
    skills: HashMap<String, CachedSkill>,
    hashes: Hashes,
}

struct OpenSource {
    files: SourceDir,
    is_fetched: bool,
    skills: Vec<CachedSkill>,
    /// Skills from the previous load that are still fresh, by directory.
    cached: HashMap<String, CachedSkill>,
}

impl LoadCache {
    /// Returns `true` if the sources are opened with patched files.
    pub(crate) fn has_overlays(&self) -> bool {
        !self.overlays.is_empty()
    }

    /// Opens a local directory.
    pub(crate) fn open_local_source(
        &mut self,
        root: &Path,
        ignore: &[PathBuf],
    ) -> Result<SourceDir, Diagnostic> {
        self.open(root, ignore, Origin::Local, None)
    }

    /// Opens a source in the cache.
    pub(crate) fn open_fetched_source(
        &mut self,
        source: &FetchedSource,
    ) -> Result<SourceDir, Diagnostic> {
        self.open(&source.root, &[], Origin::Fetched, source.sparse.clone())
    }

    fn open(
        &mut self,
        root: &Path,
        ignore: &[PathBuf],
        origin: Origin,
        sparse: Option<Arc<SparseTree>>,
    ) -> Result<SourceDir, Diagnostic> {
        let real_root = root.canonicalize().map_err(|error| create_read_error(root, &error))?;
        if let Some(files) = self.iter_sources().find(|files| files.root() == real_root) {
            return Ok(files.clone());
        }
        // A pin covers the files that are read, so no file of a sparse source may be skipped.
        let cached_tree = self
            .previous
            .remove(&real_root)
            .filter(|_| sparse.is_none() || self.reuses_sparse_sources);
        let CachedTree { skills, hashes } = cached_tree.unwrap_or_default();
        let files = SourceDir::open_with_options(root, origin, ignore, hashes, sparse)?;
        if let Some(overlay) = self.overlays.get(&real_root) {
            files.set_overlay(overlay.clone());
        }
        self.current.push(OpenSource {
            files: files.clone(),
            is_fetched: origin == Origin::Fetched,
            skills: Vec::new(),
            cached: skills,
        });
        Ok(files)
    }

    /// Iterates over the opened sources.
    pub(crate) fn iter_sources(&self) -> impl Iterator<Item = &SourceDir> {
        self.current.iter().map(|source| &source.files)
    }

    /// Returns `true` if any accessed path is outside the directory `files`.
    pub(crate) fn has_access_outside(&self, files: &SourceDir) -> bool {
        let is_inside = |fingerprint: &StatFingerprint| {
            fingerprint.paths().all(|path| Path::new(path).starts_with(files.base()))
        };
        !self.current.iter().all(|source| {
            source.files.is_same_source(files)
                && is_inside(&source.files.build_fingerprint())
                && source.skills.iter().all(|skill| is_inside(&skill.fingerprint))
        })
    }

    /// Removes and returns the cached skill in `files`, if unchanged since the previous load.
    pub(crate) fn take_skill(&mut self, files: &SourceDir) -> Option<CachedSkill> {
        let skill = self.find_source(files)?.cached.remove(files.base());
        skill.filter(|skill| !files.has_replacement_in(&skill.fingerprint))
    }

    /// Caches the skill in the directory `files` for the next load.
    pub(crate) fn insert_skill(&mut self, files: &SourceDir, skill: CachedSkill) {
        if let Some(source) = self.find_source(files) {
            source.skills.push(skill);
        }
    }

    /// Converts the cache into the index that is stored with `package`.
    pub(crate) fn into_index(self, package: &Package) -> Vec<TreeIndex> {
        let skills =
            package.components.iter().enumerate().filter(|(_, item)| item.kind() == Kind::Skill);
        let mut indexes: HashMap<_, _> = skills.map(|(index, item)| (&item.name, index)).collect();
        let mut index_skill =
            |files: &SourceDir, CachedSkill { fingerprint, references, component }| {
                let is_equal = |index: &usize| package.components[*index] == component;
                let component = match indexes.get(&component.name).copied().filter(is_equal) {
                    _ if files.has_replacement_in(&fingerprint) => SkillStorage::Patched,
                    Some(index) => {
                        indexes.remove(&component.name);
                        SkillStorage::InPackage(index)
                    }
                    None => SkillStorage::Inline(Box::new(component)),
                };
                SkillIndex { fingerprint, references, component }
            };
        let index_tree = |OpenSource { files, is_fetched, skills, .. }| TreeIndex {
            root: files.root().to_owned(),
            is_fetched,
            fingerprint: files.build_fingerprint(),
            rule_fingerprint: files.get_rule_fingerprint(&get_directories(&skills)),
            skills: skills.into_iter().map(|skill| index_skill(&files, skill)).collect(),
            hashes: files.clone_hashes().into_iter().collect(),
        };
        self.current.into_iter().map(index_tree).collect()
    }

    /// Converts the cache into the fingerprints of each local source.
    pub(super) fn into_fingerprints(self) -> Vec<(PathBuf, Vec<StatFingerprint>)> {
        let to_fingerprints = |OpenSource { files, skills, .. }| {
            let rules = files.get_rule_fingerprint(&get_directories(&skills));
            let skills = skills.into_iter().map(|skill| skill.fingerprint);
            (files.root().to_owned(), skills.chain([files.build_fingerprint(), rules]).collect())
        };
        self.current.into_iter().filter(|source| !source.is_fetched).map(to_fingerprints).collect()
    }

    fn find_source(&mut self, files: &SourceDir) -> Option<&mut OpenSource> {
        self.current.iter_mut().find(|source| source.files.is_same_source(files))
    }
}
