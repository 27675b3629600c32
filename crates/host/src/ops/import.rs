//! Imports existing harness files into a package, and transfers their ownership to it.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result, Severity};
use harness::{
    Layout, NoteKind, Projection, ProjectionOptions, Projector,
    import::{Importer, Item, Origin},
};
use package::{Blob, Body, Component, Kind, Loader, Name, Request, Source};
use protocol::RelPath;
use providerctl_fs::{durable, resolve_path};
use serde::Serialize;
use workspace::{Approvals, ComponentId, ManifestEdit, OutputKey, PackageSpec, Workspace};

use crate::{
    plan::{ImportedOutput, PlannerOptions, drop_stale_entries},
    target::{
        context::{self, TargetContext, TargetSet},
        documents::DocumentCache,
    },
};

/// A package that an import has written.
#[derive(Debug, Serialize)]
pub struct ImportedPackage {
    /// Directory of the package.
    pub dir: PathBuf,
    /// Components of the package.
    pub components: Vec<Item>,
    /// Diagnostics for the items that were not imported.
    #[serde(rename = "left_out")]
    pub skipped: Vec<Diagnostic>,
    #[serde(skip)]
    name: Name,
    #[serde(skip)]
    layouts: Vec<Layout>,
    /// The paths of the files that the import has written, relative to `dir`.
    #[serde(skip)]
    file_paths: BTreeSet<RelPath>,
    /// `true` if the directory existed before the import, and was empty.
    #[serde(skip)]
    dir_existed: bool,
}

/// Writes the package `name` to `dir`, from everything that no package has installed. Reads the
/// harnesses of the manifest, or else those that `detect_harnesses` returns.
pub fn import_package(
    workspace: &Workspace,
    dir: &Path,
    name: Name,
    detect_harnesses: impl FnOnce() -> Vec<Name>,
) -> Result<ImportedPackage> {
    let layouts = match workspace.read_manifest()? {
        Some(_) => context::load_enabled_layouts(
            workspace,
            &crate::plan::planner::load_merged_manifest(workspace)?,
        )?,
        None => detect_harnesses()
            .iter()
            .filter_map(|id| harness::get_builtin_layout(id.as_str()).cloned())
            .collect(),
    };
    let targets = resolve_targets(workspace, &layouts)?;
    let dir = resolve_path(dir).path_context("find", dir)?;
    check_destination(&dir, &targets)?;
    let managed_outputs = list_managed_outputs(workspace, &targets)?;
    let importer = Importer {
        layouts: &layouts,
        scope: workspace.scope,
        homes: &workspace.machine.homes,
        project_root: &workspace.root,
        name: &name,
        is_managed: &|origin| {
            managed_outputs.contains(&(origin.writer.clone(), to_output_key(origin)))
        },
    };
    let import = importer.run();
    if import.items.is_empty() {
        let empty_error =
            Diagnostic::error("found nothing to import that no package has installed")
                .hint("the harnesses are the manifest's; your own homes are read with `--global`");
        let problems = import.skipped.into_iter().chain([empty_error]).collect();
        return Err(Error { kind: ErrorKind::NotFound, problems });
    }
    let (components, skipped, dir_existed) = (import.items, import.skipped, dir.exists());
    let file_paths = import.files.iter().map(|(path, _)| path.clone()).collect();
    let imported_package =
        ImportedPackage { dir, components, skipped, name, layouts, file_paths, dir_existed };
    let write_result = import
        .files
        .iter()
        .try_for_each(|(path, blob)| write_blob(&imported_package.dir, path, blob));
    match write_result {
        Ok(()) => Ok(imported_package),
        Err(error) => imported_package.remove_files().and(Err(error)),
    }
}

fn resolve_targets(workspace: &Workspace, layouts: &[Layout]) -> Result<TargetSet> {
    TargetSet::new(
        workspace,
        layouts.iter().map(|layout| &layout.id),
        Approvals::load(workspace)?.links,
    )
}

/// Returns every output key in the ledger or the lockfile, with its writer.
fn list_managed_outputs(
    workspace: &Workspace,
    targets: &TargetSet,
) -> Result<BTreeSet<(Name, OutputKey)>> {
    let mut ledger = workspace.load_ledger()?;
    let lockfile = workspace.load_lockfile()?;
    drop_stale_entries(&mut ledger, &lockfile, workspace, targets);
    let locked_outputs = lockfile.components.into_values().flatten();
    let mut managed_outputs: BTreeSet<_> =
        locked_outputs.map(|output| (output.writer, output.key)).collect();
    for target_ledger in
        targets.contexts.iter().filter_map(|context| ledger.get_target(&context.target))
    {
        let keys = target_ledger.outputs.keys().cloned();
        managed_outputs.extend(keys.map(|key| (target_ledger.target.harness.clone(), key)));
    }
    Ok(managed_outputs)
}

impl ImportedPackage {
    /// Builds the planner options that add the package and replace its originals. A component that
    /// cannot replace its originals is excluded, and the reason is recorded in its item.
    pub fn build_adoption_options(
        &mut self,
        workspace: &Workspace,
        base: PlannerOptions,
    ) -> Result<PlannerOptions> {
        let source = Source::Path(self.dir.clone());
        let request = Request::new(self.name.clone(), source.clone());
        let loaded_package = Loader::new(&workspace.machine.dirs.cache).load(&request, &[], None);
        let package = loaded_package.map_err(|cause| Diagnostic::error(cause.to_string()))?.package;
        let errors =
            package.diagnostics.iter().filter(|problem| problem.severity == Severity::Error);
        Error::check_problems(ErrorKind::Invalid, errors.cloned().collect())?;
        let components: foldhash::HashMap<_, _> = package
            .components
            .iter()
            .map(|component| ((component.kind(), component.name.clone()), component))
            .collect();

        let targets = resolve_targets(workspace, &self.layouts)?;
        let projector =
            Projector::new(&self.layouts, workspace.scope, &workspace.machine.homes, &targets);
        let (mut imported_outputs, mut exclude) = (Vec::new(), Vec::new());
        let mut documents = DocumentCache::default();
        for item in &mut self.components {
            let Some(component) = components.get(&(item.kind, item.name.clone())) else { continue };
            let projection = projector.project(component, &ProjectionOptions::default());
            item.keep_reason = (item.keep_reason.take())
                .or_else(|| describe_ignored_file(component, &self.file_paths))
                .or_else(|| describe_loss(item, component, &projection));
            if item.keep_reason.is_some() {
                exclude.push(format!("{}:{}", item.kind, item.name));
                continue;
            }
            let owner = ComponentId::new(Some(&self.name), item.kind, &item.name);
            for origin in &item.origins {
                let Some(context) = targets.find_by_harness(&origin.writer) else { continue };
                imported_outputs.extend(read_current_output(
                    origin,
                    &owner,
                    component,
                    context,
                    &mut documents,
                )?);
            }
        }
        let spec = Box::new(PackageSpec {
            exclude,
            ..workspace.source_resolver().build_package_spec(source)?
        });
        let harnesses = self.layouts.iter().map(|layout| layout.id.clone()).collect();
        let edit = Some(ManifestEdit::Add { name: self.name.clone(), spec, harnesses });
        // The package requires only permissions that the user's harnesses already use.
        Ok(PlannerOptions { edit, grant: true, imported_outputs, ..base })
    }

    /// Returns `true` if the manifest names the package, or an interrupted apply may add it.
    pub fn is_in_use(&self, workspace: &Workspace) -> bool {
        let packages = workspace.load_manifest().map(|file| file.manifest.packages);
        let path = workspace
            .source_resolver()
            .build_package_spec(Source::Path(self.dir.clone()))
            .ok()
            .and_then(|spec| spec.path);
        workspace.state.has_intent() || packages.iter().flatten().any(|(_, spec)| spec.path == path)
    }

    /// Deletes the files of the package.
    pub fn remove_files(self) -> Result<()> {
        if self.dir_existed {
            return durable::list_dir(&self.dir)?
                .iter()
                .try_for_each(|path| durable::remove_path(path));
        }
        durable::remove_dir_all(&self.dir)
    }
}

fn to_output_key(origin: &Origin) -> OutputKey {
    OutputKey { path: origin.path.clone(), slot: origin.slot.clone() }
}

fn check_destination(dir: &Path, targets: &TargetSet) -> Result<()> {
    let mut paths = targets.contexts.iter().flat_map(|context| {
        context.namespaces.iter().map(|path| context.reader.get_display_path(path))
    });
    let problem = if let Some(path) = paths.find(|path| dir.starts_with(path)) {
        format!("is in `{}`, where a harness would load it", path.display())
    } else if dir.exists() && (!dir.is_dir() || !durable::list_dir(dir)?.is_empty()) {
        "is not an empty directory".into()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Conflict, format!("`{}` {problem}", dir.display()))
        .hint("name a new directory for the package"))
}

fn write_blob(dir: &Path, path: &RelPath, blob: &Blob) -> Result<()> {
    let file = dir.join(path);
    durable::create_dirs(file.parent().unwrap_or(dir))?;
    let mode = if blob.state.executable { 0o777 } else { 0o666 };
    let copy_content = |mut new_file: fs::File| new_file.write_all(&blob.read()?);
    providerctl_fs::create_new_file(&file, mode).and_then(copy_content).path_context("write", &file)
}

/// Describes a file among `written_paths` that the skill `component` lacks, because git ignores it.
fn describe_ignored_file(
    component: &Component,
    written_paths: &BTreeSet<RelPath>,
) -> Option<String> {
    let Body::Skill(skill) = &component.body else { return None };
    let prefix = &format!("skills/{}/", component.name);
    let loaded_names: BTreeSet<_> = skill.files.iter().map(|(name, _)| name.as_str()).collect();
    let mut paths = written_paths.iter();
    let path = paths.find(|path| {
        path.as_str().strip_prefix(prefix).is_some_and(|name| !loaded_names.contains(name))
    })?;
    Some(format!("git ignores the package's `{path}`, so it would not be installed"))
}

/// Describes what a harness that has `item` would lose if `projection` replaced it.
fn describe_loss(item: &Item, component: &Component, projection: &Projection) -> Option<String> {
    if let Some(remark) =
        component.remarks.iter().find(|remark| remark.severity == Severity::Unsupported)
    {
        return Some(remark.message.clone());
    }
    item.origins.iter().find_map(|Origin { writer, path, .. }| {
        let mut notes = projection.notes.iter().filter(|note| note.harness == *writer);
        let is_loss = |kind| kind == NoteKind::Skipped || item.kind == Kind::Instruction;
        if let Some(note) = notes.find(|note| is_loss(note.kind)) {
            let outcome = if note.kind == NoteKind::Skipped { "skipped" } else { "partly lost" };
            return Some(format!("it would be {outcome} for {writer}, which {}", note.message));
        }
        let mut outputs = projection.outputs.iter();
        let is_installed =
            outputs.any(|output| output.writer == *writer || output.readers.contains(writer));
        (!is_installed)
            .then(|| format!("it would not be installed in `{path}` for these harnesses"))
    })
}

/// Reads the current output at `origin`. For a skill, only the files in the package are read.
fn read_current_output(
    origin: &Origin,
    owner: &ComponentId,
    component: &Component,
    context: &TargetContext,
    documents: &mut DocumentCache,
) -> Result<Option<ImportedOutput>> {
    let key = &to_output_key(origin);
    let Body::Skill(skill) = &component.body else {
        return ImportedOutput::read(context, key, owner, documents);
    };
    ImportedOutput::read_files(context, key, owner, skill.files.iter().map(|(name, _)| Some(name)))
}
