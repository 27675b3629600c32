//! Resolves the targets of a workspace: the layout and the real directory of each writer.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Index,
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::{BUILTIN_IDS, ConfigFile, Layout, SHARED, Scope, TargetProbe};
use package::Name;
use protocol::{RelPath, delta::Syntax};
use providerctl_fs::resolve_path;
use workspace::{ManifestFile, Target, Workspace};

use super::{reader::TargetReader, symlink_policy::SymlinkPolicy};

/// The identifier of a target within its [`TargetSet`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct TargetId(usize);

/// The target of one writer, with its layout and reader.
pub(crate) struct TargetContext {
    pub id: TargetId,
    pub layout: Cow<'static, Layout>,
    pub scope: Scope,
    pub target: Target,
    pub namespaces: Vec<RelPath>,
    pub reader: TargetReader,
}

impl TargetContext {
    /// Returns the namespace that contains `path`. A nested instruction file is its own namespace.
    pub(crate) fn find_namespace(&self, path: &RelPath) -> Option<Cow<'_, RelPath>> {
        let declared_namespace = self.namespaces.iter().find(|namespace| path.is_within(namespace));
        let is_nested = || self.layout.is_nested_instruction_file(self.scope, path);
        declared_namespace
            .map(Cow::Borrowed)
            .or_else(|| is_nested().then(|| Cow::Owned(path.clone())))
    }
}

/// The targets of all known writers, including disabled harnesses.
pub(crate) struct TargetSet {
    pub contexts: Vec<TargetContext>,
    /// The alternate config files with personal entries, by writer. A projection treats them as
    /// absent.
    pub personal_files: BTreeMap<Name, RelPath>,
    /// The real path and the name of each block of another tool that a migration deletes. A
    /// projection treats them as absent.
    pub replaced_blocks: Vec<(PathBuf, String)>,
}

impl TargetSet {
    /// Resolves the targets of the built-in writers and `other_writers`, allowing the symlinks in
    /// `approved_links`.
    pub(crate) fn new<'a>(
        workspace: &Workspace,
        other_writers: impl IntoIterator<Item = &'a Name>,
        approved_links: BTreeMap<RelPath, PathBuf>,
    ) -> Result<Self> {
        let Workspace { machine, scope, root, .. } = workspace;
        let mut layouts: Vec<_> = harness::list_builtin_writers().map(Cow::Borrowed).collect();
        for name in other_writers {
            if !layouts.iter().any(|layout| layout.id == *name) {
                layouts.extend(provider_client::find_layout(&machine.dirs, name)?.map(Cow::Owned));
            }
        }
        let layouts: Vec<_> =
            layouts.into_iter().map(|layout| (layout.list_namespaces(*scope), layout)).collect();
        let namespaces = layouts.iter().flat_map(|(namespaces, _)| namespaces).cloned().collect();
        let policy = Arc::new(SymlinkPolicy::new(workspace, namespaces, approved_links));
        let mut contexts = Vec::new();
        for (namespaces, layout) in layouts {
            let Some(location) = layout.resolve_target(*scope, &machine.homes, root) else {
                continue;
            };
            let dir = if location.dir == *root {
                location.dir
            } else {
                resolve_path(&location.dir).path_context("find", &location.dir)?
            };
            let reader = TargetReader::new(dir.clone(), location.external_paths, policy.clone());
            let target = Target { harness: layout.id.clone(), dir, scope: location.scope };
            let id = TargetId(contexts.len());
            contexts.push(TargetContext { id, layout, scope: *scope, target, namespaces, reader });
        }
        Ok(Self { contexts, personal_files: BTreeMap::new(), replaced_blocks: Vec::new() })
    }

    /// Returns the context of the target of `writer`.
    pub(crate) fn find_by_harness(&self, writer: &Name) -> Option<&TargetContext> {
        self.contexts.iter().find(|context| context.target.harness == *writer)
    }

    /// Returns the context of `target`, or `None` if its home has been relocated.
    pub(crate) fn find_by_target(&self, target: &Target) -> Option<&TargetContext> {
        self.contexts.iter().find(|context| context.target == *target)
    }

    fn get_reader(&self, writer: &Name) -> Option<&TargetReader> {
        self.find_by_harness(writer).map(|context| &context.reader)
    }

    /// Returns the absolute form of `path` of `writer` for messages, without resolving symlinks.
    pub(crate) fn get_display_path(&self, writer: &Name, path: &RelPath) -> PathBuf {
        self.get_reader(writer).map_or_else(
            || Path::new(path.as_str()).to_owned(),
            |reader| reader.get_display_path(path),
        )
    }
}

impl Index<TargetId> for TargetSet {
    type Output = TargetContext;

    fn index(&self, id: TargetId) -> &TargetContext {
        &self.contexts[id.0]
    }
}

/// An unreadable path counts as absent here. The comparison reports the error if it is relevant.
impl TargetProbe for TargetSet {
    fn read_setting(
        &self,
        writer: &Name,
        file: &ConfigFile,
        key: &[String],
    ) -> Option<serde_json::Value> {
        let reader = self.get_reader(writer).filter(|_| self.exists(writer, &file.path))?;
        let document = reader.read_shared_file(&file.path, file.syntax).ok()?.document;
        document.get_value(&protocol::delta::Slot::Key(key.into())).ok()?
    }

    fn exists(&self, writer: &Name, path: &RelPath) -> bool {
        self.personal_files.get(writer) != Some(path)
            && self.get_reader(writer).is_some_and(|reader| reader.stat(path, None).is_some())
    }

    fn has_user_text(&self, writer: &Name, path: &RelPath) -> bool {
        let Some(reader) = self.get_reader(writer).filter(|_| self.exists(writer, path)) else {
            return false;
        };
        reader.read_shared_file(path, Syntax::Markdown).map_or(true, |file| {
            let blocks =
                self.replaced_blocks.iter().filter(|(path, _)| *path == file.resolved.real);
            let names: Vec<_> = blocks.map(|(_, name)| name.clone()).collect();
            file.document.has_foreign_text(&names)
        })
    }

    fn is_same_file(&self, a: (&Name, &RelPath), b: (&Name, &RelPath)) -> bool {
        let resolve_real_path =
            |(writer, path)| Some(self.get_reader(writer)?.resolve_without_policy(path).ok()?.real);
        resolve_real_path(a).is_some_and(|a| Some(a) == resolve_real_path(b))
    }
}

/// Returns the layouts of the harnesses that `manifest` enables.
pub(crate) fn load_enabled_layouts(
    workspace: &Workspace,
    manifest: &ManifestFile,
) -> Result<Vec<Layout>> {
    let mut layouts: Vec<Layout> = Vec::new();
    for name in &manifest.manifest.harnesses {
        let layout = provider_client::find_layout(&workspace.machine.dirs, name)?
            .filter(|_| ![SHARED, harness::CLAUDE_LOCAL].contains(&name.as_str()));
        let layout = layout.ok_or_else(|| {
            let problem = manifest
                .create_diagnostic(&["harnesses"], format!("`{name}` is not a known harness"));
            Error::from_diagnostic(ErrorKind::Invalid, problem)
                .with_suggestion(
                    harness::find_builtin_id(name.as_str()).unwrap_or(name.as_str()),
                    BUILTIN_IDS,
                )
                .hint(format!("the built-in harnesses are {}", BUILTIN_IDS.join(", ")))
        })?;
        if !layouts.iter().any(|other| other.id == layout.id) {
            layouts.push(layout);
        }
    }
    Ok(layouts)
}

/// Lists all paths that providerctl may write in a project.
pub(crate) fn list_output_paths(workspace: &Workspace, targets: &TargetSet) -> Vec<PathBuf> {
    let namespaces = targets
        .contexts
        .iter()
        .filter(|_| workspace.scope == Scope::Project)
        .flat_map(|context| &context.namespaces);
    let paths: BTreeSet<_> = namespaces.map(|path| workspace.root.join(path)).collect();
    paths
        .into_iter()
        .chain(workspace.list_host_file_paths())
        .chain([workspace.patches_path()])
        .collect()
}
