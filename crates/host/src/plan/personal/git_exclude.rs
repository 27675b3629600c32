//! Makes git ignore the personal files of a workspace, in a marked block of `info/exclude`.
//!
//! The block of the workspace's own work tree lists every path. A nested work tree, such as a
//! submodule, does not read that file, and gets a block with its part of the paths.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, IoContext, Result};
use package::{Blob, IgnoreMatcher, IgnoreRule, WorkTree, WorkTrees};
use providerctl_fs::{FileType, resolve_path};
use workspace::{Ledger, TomlFile};

use crate::{
    plan::{
        builder::PlanBuilder,
        desired::DesiredState,
        ignore_block::{IgnoreBlock, format_pattern, parse_pattern},
    },
    state::transaction::HostFile,
    target::context::TargetSet,
};

const MARKER_PREFIX: &str = "# providerctl: personal files of ";

/// The type of each real path that git must ignore.
type PersonalPaths = BTreeMap<PathBuf, FileType>;

/// The desired outputs, and the targets that locate them.
type Outputs<'a> = (&'a DesiredState<'a>, &'a TargetSet);

/// Returns the first line of the block of the workspace at `root`. Several workspaces and linked
/// work trees may share the file.
fn format_start_marker(root: &Path) -> String {
    format!("{MARKER_PREFIX}{}", root.display().to_string().escape_debug())
}

/// Returns the root in `marker`, unless it has an unprintable character.
fn parse_start_marker(marker: &str) -> Option<PathBuf> {
    let root = Path::new("/").join(parse_pattern(marker.strip_prefix(MARKER_PREFIX)?));
    (format_start_marker(&root) == marker).then_some(root)
}

fn iter_start_markers(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.starts_with(MARKER_PREFIX))
}

/// Returns `text` without the blocks that start with `markers`.
fn remove_blocks<'a>(text: &str, markers: impl IntoIterator<Item = &'a str>) -> String {
    markers.into_iter().fold(text.to_owned(), |text, marker| {
        IgnoreBlock(marker).replace_patterns(&text, &BTreeSet::new())
    })
}

/// The content of the `info/exclude` of a work tree.
struct ExcludeFile<'a> {
    work_tree: &'a WorkTree,
    path: PathBuf,
    text: String,
}

impl<'a> ExcludeFile<'a> {
    fn read(work_tree: &'a WorkTree) -> Result<Self> {
        let path = work_tree.get_exclude_file();
        let text = TomlFile::read(&path)?.map(|file| file.text).unwrap_or_default();
        Ok(Self { work_tree, path, text })
    }

    /// Lists the paths in the block that starts with `marker`.
    fn list_paths(&self, marker: &str) -> BTreeSet<PathBuf> {
        let patterns = IgnoreBlock(marker).list_patterns(&self.text).into_iter();
        patterns.map(|pattern| self.work_tree.root().join(parse_pattern(pattern))).collect()
    }

    /// Adds a step that makes the workspace's block list those of `paths` that are in the work tree,
    /// and removes the blocks of `stale_markers`. Returns `true` if the file changes.
    fn update(
        &self,
        builder: &mut PlanBuilder<'_>,
        work_trees: &WorkTrees,
        paths: &PersonalPaths,
        stale_markers: &[&str],
    ) -> Result<bool> {
        let root = self.work_tree.root();
        let patterns = paths.keys().filter_map(|path| path.strip_prefix(root).ok());
        let patterns: Vec<_> = patterns.map(format_pattern).collect();
        let patterns = patterns.iter().map(String::as_str).collect();
        let block = IgnoreBlock(&format_start_marker(&builder.workspace.root));
        if stale_markers.is_empty() && block.list_patterns(&self.text) == patterns {
            return Ok(false);
        }
        let text = remove_blocks(&self.text, stale_markers.iter().copied());
        let text = block.replace_patterns(&text, &patterns);
        let own_paths = paths.iter().filter(|(path, _)| {
            work_trees.find_innermost(path).is_some_and(|work_tree| work_tree.root() == root)
        });
        let matcher = IgnoreMatcher::new(self.work_tree, &text);
        builder.report.remarks.extend(warn_about_negations(matcher, own_paths, root));
        let path = resolve_path(&self.path).path_context("find", &self.path)?;
        builder.write_host_file(HostFile::GitExclude, path, Some(Blob::from_text(text)))?;
        Ok(true)
    }
}

/// Loads the ignore rules of `work_tree`, except those for personal files.
pub(super) fn load_user_rules(work_tree: &WorkTree) -> IgnoreMatcher {
    let text = ExcludeFile::read(work_tree).map(|file| file.text).unwrap_or_default();
    IgnoreMatcher::new(work_tree, &remove_blocks(&text, iter_start_markers(&text)))
}

/// Lists the paths in the block of the workspace at `root`.
pub(super) fn list_excluded_paths(work_trees: &WorkTrees, root: &Path) -> BTreeSet<PathBuf> {
    let file = ExcludeFile::read(work_trees.outer());
    file.map(|file| file.list_paths(&format_start_marker(root))).unwrap_or_default()
}

/// Returns `current_text` with the patterns that `earlier_text` has for the workspace at `root`. No
/// pattern is removed, because a later generation may rely on it.
pub(in crate::plan) fn restore_patterns(
    current_text: &str,
    earlier_text: &str,
    root: &Path,
) -> String {
    let block = IgnoreBlock(&format_start_marker(root));
    block.replace_patterns(
        current_text,
        &(&block.list_patterns(current_text) | &block.list_patterns(earlier_text)),
    )
}

/// Adds the steps that make the blocks list exactly those of `paths` that are in `work_trees`.
pub(super) fn write_block(
    builder: &mut PlanBuilder<'_>,
    work_trees: &WorkTrees,
    paths: &PersonalPaths,
    outputs: Outputs<'_>,
) -> Result<()> {
    update_files(builder, work_trees, &ExcludeFile::read(work_trees.outer())?, paths, outputs)
}

/// Adds the steps that remove the stale patterns of a workspace without a personal layer. An
/// unmanaged file, such as an ejected output, keeps its pattern.
pub(in crate::plan) fn prune_block(
    builder: &mut PlanBuilder<'_>,
    ledger: &Ledger,
    outputs @ (_, targets): Outputs<'_>,
) -> Result<()> {
    let root = &builder.workspace.root;
    let Some(work_trees) = WorkTrees::find(root) else { return Ok(()) };
    // An unreadable file has no block, because the block could not have been written.
    let Ok(file) = ExcludeFile::read(work_trees.outer()) else { return Ok(()) };
    let mut paths = file.list_paths(&format_start_marker(root));
    for context in &targets.contexts {
        for key in ledger.get_target(&context.target).iter().flat_map(|item| item.outputs.keys()) {
            if paths.is_empty() {
                break;
            }
            paths.remove(&context.reader.resolve_without_policy(&key.path)?.real);
        }
    }
    let add_file_type = |path: PathBuf| {
        let file_type = package::Stat::read(&path).ok()?.file_type();
        Some((path, file_type))
    };
    let paths = paths.into_iter().filter_map(add_file_type).collect();
    update_files(builder, &work_trees, &file, &paths, outputs)
}

/// Updates `outer_file`, and the file of each nested work tree that has or had one of `paths`.
fn update_files(
    builder: &mut PlanBuilder<'_>,
    work_trees: &WorkTrees,
    outer_file: &ExcludeFile<'_>,
    paths: &PersonalPaths,
    outputs: Outputs<'_>,
) -> Result<()> {
    let stale_markers = inspect_other_blocks(builder, work_trees, outer_file, paths, outputs)?;
    let mut former_paths = BTreeSet::new();
    if outer_file.update(builder, work_trees, paths, &stale_markers)? {
        former_paths = outer_file.list_paths(&format_start_marker(&builder.workspace.root));
        former_paths.extend(stale_markers.iter().flat_map(|marker| outer_file.list_paths(marker)));
    }
    let nested_work_trees: BTreeMap<_, _> = (paths.keys().chain(&former_paths))
        .filter_map(|path| work_trees.find_innermost(path))
        .filter(|work_tree| work_tree.root() != work_trees.outer().root())
        .map(|work_tree| (work_tree.root().to_owned(), work_tree))
        .collect();
    for work_tree in nested_work_trees.values() {
        ExcludeFile::read(work_tree)?.update(builder, work_trees, paths, &stale_markers)?;
    }
    Ok(())
}

/// Returns the marker of each block in `file` whose workspace no longer exists, and warns about each
/// shared output that the block of an existing workspace hides.
///
/// A container may mount the repository at another path, where every other workspace appears to be
/// missing. So a block is removed only if it has other paths than `own_paths`, and if it hides an
/// output or the plan changes one.
fn inspect_other_blocks<'a>(
    builder: &mut PlanBuilder<'_>,
    work_trees: &WorkTrees,
    file: &'a ExcludeFile<'_>,
    own_paths: &PersonalPaths,
    outputs: Outputs<'_>,
) -> Result<Vec<&'a str>> {
    let own_marker = format_start_marker(&builder.workspace.root);
    let changes_outputs = builder.target_changes.values().any(|target| target.has_steps());
    let mut stale_markers = Vec::new();
    for marker in iter_start_markers(&file.text).filter(|marker| *marker != own_marker) {
        let mut paths = file.list_paths(marker);
        paths.retain(|path| !own_paths.contains_key(path));
        let hidden_paths = list_hidden_outputs(&paths, work_trees, outputs)?;
        if paths.is_empty() || (hidden_paths.is_empty() && !changes_outputs) {
            continue;
        }
        if parse_start_marker(marker).is_some_and(|root| matches!(root.try_exists(), Ok(false))) {
            stale_markers.push(marker);
            continue;
        }
        let root = &marker[MARKER_PREFIX.len()..];
        let create_warning = |path: &PathBuf| {
            let path = path.strip_prefix(&builder.workspace.root).unwrap_or(path).display();
            Diagnostic::warning(format!(
                "git ignores `{path}`, because it is a personal path of `{root}`"
            ))
            .hint(format!("run `git add -f {path}` to commit it"))
        };
        let warnings = Vec::from_iter(hidden_paths.iter().map(create_warning));
        builder.report.remarks.extend(warnings);
    }
    Ok(stale_markers)
}

/// Lists those of the excluded `paths` that are untracked outputs, and that no rule of the user
/// ignores.
fn list_hidden_outputs(
    paths: &BTreeSet<PathBuf>,
    work_trees: &WorkTrees,
    (desired, targets): Outputs<'_>,
) -> Result<BTreeSet<PathBuf>> {
    let names: BTreeSet<_> = paths.iter().filter_map(|path| path.file_name()?.to_str()).collect();
    let (mut hidden_paths, mut user_rules) = (BTreeSet::new(), None);
    for (id, outputs) in &desired.outputs {
        // Resolving a path is a system call, so the names are compared first.
        for (key, output) in outputs.iter().filter(|(key, _)| names.contains(key.path.file_name()))
        {
            let path = targets[*id].reader.resolve_without_policy(&key.path)?.real;
            if paths.contains(&path)
                && !work_trees.is_tracked(&path)?
                && !(user_rules.get_or_insert_with(|| load_user_rules(work_trees.outer())))
                    .is_ignored(&path, output.get_file_type() == FileType::Directory)
            {
                hidden_paths.insert(path);
            }
        }
    }
    Ok(hidden_paths)
}

/// Returns a warning for each rule of `matcher` that makes git report one of `paths` below `root`.
fn warn_about_negations<'a>(
    mut matcher: IgnoreMatcher,
    paths: impl Iterator<Item = (&'a PathBuf, &'a FileType)>,
    root: &Path,
) -> Vec<Diagnostic> {
    let mut paths_by_rule = BTreeMap::<_, Vec<_>>::new();
    for (path, file_type) in paths {
        if let Some(IgnoreRule { file, pattern }) =
            matcher.find_negation(path, *file_type == FileType::Directory)
        {
            paths_by_rule
                .entry((file, pattern))
                .or_default()
                .push(path.strip_prefix(root).unwrap_or(path));
        }
    }
    let create_warning = |((file, pattern), paths): ((PathBuf, String), Vec<&Path>)| {
        let paths = diagnostics::join_quoted(paths.iter().map(|path| path.display().to_string()));
        Diagnostic::warning(format!("the rule `{pattern}` overrides `info/exclude`, so `git add` would commit your personal {paths}"))
            .in_file(&file)
            .hint("make the rule match only the parent directory, or use `--global` instead of `--local`")
    };
    paths_by_rule.into_iter().map(create_warning).collect()
}
