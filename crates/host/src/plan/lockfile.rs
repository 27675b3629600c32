//! Reads the current lockfile for a plan, and builds the next lockfile.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::Result;
use package::{DependencyTree, Name, Pin};
use protocol::Digest;
use rayon::prelude::*;
use workspace::{
    ComponentId, DependencyEdges, LineEndingVariants, LockedOutput, LockedPackage, Lockfile,
    LockfileConflict, LockfileSummary, Manifest, PackageSpec, TomlFile, Workspace,
    compute_output_digest, create_parse_error, matches_output_digest,
};

use super::{
    Action, Conflict, ConflictCause, OnConflict, PlannerOptions,
    desired::{DesiredState, ProjectedComponent},
    find_entry_digest, format_slot, pin_conflicts,
    reconcile::{OwnershipOverrides, Reconciliation},
};
use crate::resolve::packages::Resolution;
use crate::target::{
    context::{TargetContext, TargetSet},
    documents::DocumentCache,
};

/// The lockfile on disk, which is parsed only if the ledger's summary is stale or incomplete.
pub(crate) struct CurrentLockfile {
    /// Real path of the lockfile.
    pub path: PathBuf,
    pub summary: LockfileSummary,
    /// `true` if the lockfile differs from the version that the last apply wrote.
    pub is_changed: bool,
    /// `true` for the lockfile of the personal layer.
    pub is_local: bool,
    file: Option<TomlFile>,
    parsed: Option<Lockfile>,
}

impl CurrentLockfile {
    pub(crate) fn read(path: PathBuf, recorded_summary: &LockfileSummary) -> Result<Self> {
        let file = TomlFile::read(&path)?;
        let digest = file.as_ref().map(|file| Digest::of(&file.text));
        let mut lockfile = Self {
            path,
            summary: recorded_summary.clone(),
            is_changed: digest != recorded_summary.file_digest,
            is_local: false,
            file,
            parsed: None,
        };
        if lockfile.is_changed || !recorded_summary.complete {
            lockfile.summary =
                LockfileSummary { file_digest: digest, ..lockfile.parse()?.render().1 };
        }
        Ok(lockfile)
    }

    /// Resolves any merge conflict in the file, which the plan then rewrites.
    pub(super) fn resolve_conflict(
        &mut self,
        workspace: &Workspace,
        options: &PlannerOptions,
    ) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let Some(conflict) = LockfileConflict::parse(file)? else { return Ok(()) };
        let resolved_lockfile =
            pin_conflicts::resolve_conflict(&conflict, file, workspace, options)?;
        let digest = self.summary.file_digest;
        self.summary = LockfileSummary {
            file_digest: digest,
            rendered_digest: digest,
            ..resolved_lockfile.render().1
        };
        (self.parsed, self.is_changed) = (Some(resolved_lockfile), true);
        Ok(())
    }

    pub(super) fn parse(&mut self) -> Result<&Lockfile> {
        let parsed = match self.parsed.take() {
            Some(parsed) => parsed,
            None => self.file.as_ref().map(Lockfile::parse).transpose()?.unwrap_or_default(),
        };
        Ok(self.parsed.insert(parsed))
    }

    /// Returns the trees of the locked servers, which the summary omits.
    pub(super) fn read_server_trees(&mut self) -> Result<BTreeMap<Name, DependencyTree>> {
        match &self.file {
            Some(file) if file.text.contains("[servers") => Ok(self.parse()?.servers.clone()),
            _ => Ok(BTreeMap::new()),
        }
    }

    /// Returns the edges of the dependency graph, which the summary omits.
    pub(super) fn read_dependency_edges(&mut self) -> Result<DependencyEdges> {
        match &self.file {
            Some(file) if file.text.contains("dependencies = {") => {
                Ok(self.parse()?.dependencies.clone())
            }
            _ => Ok(DependencyEdges::new()),
        }
    }

    fn iter_components(&self) -> impl Iterator<Item = (&ComponentId, &Vec<LockedOutput>)> {
        self.parsed.iter().flat_map(|lockfile| &lockfile.components)
    }

    pub(super) fn iter_writers(&self) -> impl Iterator<Item = &Name> {
        let writers: BTreeSet<_> = self
            .iter_components()
            .flat_map(|(_, outputs)| outputs)
            .map(|output| &output.writer)
            .collect();
        writers.into_iter()
    }

    /// Returns the locked outputs that the ledger may lack. The lockfile is untrusted input, so an
    /// output outside the paths of its harness is an error.
    pub(super) fn list_outputs(
        &self,
        targets: &TargetSet,
    ) -> Result<Vec<(&ComponentId, &LockedOutput)>> {
        let mut valid_outputs = Vec::new();
        for (owner, outputs) in self.iter_components() {
            for output in outputs {
                let Some(context) = targets.find_by_harness(&output.writer) else {
                    continue;
                };
                // Only the ledger proves that an entry in the user's own files is managed.
                if output.writer.as_str() == harness::CLAUDE_LOCAL
                    && (!self.is_local
                        || context.reader.find_external_path(&output.key.path).is_some())
                {
                    continue;
                }
                let is_shared =
                    context.layout.find_shared_file(context.scope, &output.key.path).is_some();
                match &self.file {
                    Some(file)
                        if context.find_namespace(&output.key.path).is_none()
                            || is_shared != output.key.slot.is_some() =>
                    {
                        let message = format!(
                            "{owner} claims `{}`, which is not a valid output path",
                            output.key.path
                        );
                        return Err(file
                            .create_diagnostic(&[], message)
                            .hint("restore the lockfile from git, or delete it")
                            .into());
                    }
                    _ => valid_outputs.push((owner, output)),
                }
            }
        }
        Ok(valid_outputs)
    }

    /// Builds the lockfile that describes `desired`. The entries of absent packages are unchanged.
    pub(super) fn build_next_lockfile(
        &self,
        workspace: &Workspace,
        manifest: &Manifest,
        resolution: &Resolution,
        desired: &DesiredState<'_>,
        targets: &TargetSet,
        overrides: &OwnershipOverrides,
    ) -> Lockfile {
        let is_absent = |owner| {
            resolution
                .iter_layers()
                .take(1 + usize::from(self.is_local))
                .any(|layer| layer.is_absent(owner))
        };
        let resolution =
            resolution.personal.as_deref().filter(|_| self.is_local).unwrap_or(resolution);
        let components = (desired.components.par_iter().with_min_len(64))
            .filter(|component| self.lists_component(component, manifest, desired))
            .map(|component| {
                (component.owner.clone(), self.lock_outputs(component, desired, targets, overrides))
            });
        let absent_components = self.iter_components().filter(|(owner, _)| is_absent(owner));
        let components: BTreeMap<_, _> = (components.collect::<Vec<_>>().into_iter())
            .chain(absent_components.map(|(owner, outputs)| (owner.clone(), outputs.clone())))
            .collect();
        let disabled = manifest.disabled.iter().map(ToString::to_string).collect();
        let iter_bases = || resolution.bases.iter().map(|(name, base)| (name.clone(), base));
        let owners =
            components.keys().filter(|_| self.is_local).filter_map(|owner| owner.package.as_ref());
        Lockfile {
            inherited: owners
                .filter(|name| !manifest.packages.contains_key(*name))
                .cloned()
                .collect(),
            packages: self
                .lock_packages(workspace, manifest, resolution)
                .into_iter()
                .chain(iter_bases().map(|(name, base)| (name, base.record.clone())))
                .collect(),
            servers: match self.is_local {
                true => desired.locked_servers.local_trees.clone(),
                false => desired.locked_servers.trees.clone(),
            },
            components,
            dependencies: resolution.dependencies.edges.clone(),
            disabled,
            base_manifests: iter_bases().map(|(name, base)| (name, base.text.clone())).collect(),
            base_patches: iter_bases()
                .filter(|(_, base)| !base.patch_digests.is_empty())
                .map(|(name, base)| (name, base.patch_digests.clone()))
                .collect(),
        }
    }

    /// Builds the record of each package. A package that is not loaded keeps its current record.
    fn lock_packages(
        &self,
        workspace: &Workspace,
        manifest: &Manifest,
        resolution: &Resolution,
    ) -> BTreeMap<Name, LockedPackage> {
        let find_current_record =
            |name: &Name| Some((name.clone(), self.summary.packages.get(name)?.clone()));
        let packages = manifest.packages.iter().filter_map(|(name, spec)| {
            let Some(loaded_package) = resolution.sources.packages.get(name) else {
                return find_current_record(name);
            };
            let patches = resolution.patches.iter_digests(name);
            let package = LockedPackage {
                source: spec.format_source(),
                request: compute_request_digest(manifest, spec, patches),
                version: loaded_package.package.version.clone(),
                signer: loaded_package.signature.signer(),
                pins: workspace.source_resolver().to_portable_pins(
                    name,
                    spec,
                    &loaded_package.pins,
                ),
            };
            Some((name.clone(), package))
        });
        packages
            .chain(resolution.dependencies.retained.iter().filter_map(find_current_record))
            .collect()
    }

    /// Returns `true` if `component` belongs in this lockfile, and not in that of the other layer.
    fn lists_component(
        &self,
        component: &ProjectedComponent<'_>,
        manifest: &Manifest,
        desired: &DesiredState<'_>,
    ) -> bool {
        if component.layering.is_committed() {
            return !self.is_local;
        }
        let is_in_manifest = match &component.owner.package {
            Some(package) => manifest.packages.contains_key(package),
            None => manifest.mcp.contains_key(&component.owner.name),
        };
        let has_personal_output =
            component.outputs.iter().any(|key| desired.overlay.added.contains(key));
        self.is_local && (is_in_manifest || has_personal_output)
    }

    /// Builds the record of each output of `component` that is managed and in this layer.
    fn lock_outputs(
        &self,
        component: &ProjectedComponent<'_>,
        desired: &DesiredState<'_>,
        targets: &TargetSet,
        overrides: &OwnershipOverrides,
    ) -> Vec<LockedOutput> {
        let mut locked_outputs = Vec::new();
        for (target_id, key, output) in desired.get_outputs(component) {
            let location = (target_id, key.clone());
            let is_in_layer = !self.is_local || desired.overlay.added.contains(&location);
            if !is_in_layer || overrides.user_owned.contains(&location) {
                continue;
            }
            let writer = targets[target_id].target.harness.clone();
            let adopted = overrides.adopted.contains(&location)
                || self.summary.adopted.contains(&(writer.clone(), key.clone()));
            let files = output.entries().filter_map(|entry| entry.name.cloned()).collect();
            locked_outputs.push(LockedOutput {
                writer,
                key: location.1,
                digest: output.digest,
                files,
                adopted,
            });
        }
        locked_outputs
    }
}

/// Hashes the parts of `manifest` that determine the outputs of the package `spec`, and the
/// digests of its `patches`.
pub(super) fn compute_request_digest(
    manifest: &Manifest,
    spec: &PackageSpec,
    patches: impl Iterator<Item = Digest>,
) -> Digest {
    let harnesses = [Some(&manifest.harnesses), spec.harnesses.as_ref()]
        .map(|names| names.map(BTreeSet::from_iter));
    let request = (
        spec.format_source(),
        &spec.subdir,
        &spec.only,
        &spec.exclude,
        &spec.rename,
        harnesses,
        spec.accept_loss,
    );
    let mut text = serde_json::json!(request).to_string();
    // Appended only when set, so that the digests in existing lockfiles stay valid.
    text.extend(
        spec.permissions.iter().map(|permissions| serde_json::json!(permissions).to_string()),
    );
    text.extend(spec.hosts.as_ref().map(|_| "hosts"));
    text.extend(spec.inherited_patches.iter().map(|patches| patches.digest.to_string()));
    text.extend(patches.map(|digest| digest.to_string()));
    Digest::of(text)
}

/// Formats a package's version and abbreviated commit. A tag that a range selected is its version.
pub(crate) fn format_version(version: Option<&str>, pins: &[Pin]) -> Option<String> {
    if let Some((tag, commit)) =
        pins.iter().find_map(|pin| Some((pin.tag.as_ref()?, &pin.resolved)))
    {
        return Some(format!("{tag} at {commit:.10}"));
    }
    let resolved_revision = pins.first().map(Pin::format_revision);
    match (version, resolved_revision) {
        (Some(version), Some(resolved_revision)) if version != resolved_revision => {
            Some(format!("{version} at {resolved_revision}"))
        }
        _ => version.or(resolved_revision).map(str::to_owned),
    }
}

/// Reports each of `outputs`, whose package is not loaded, that differs from the lockfile.
pub(super) fn verify_locked_outputs(
    outputs: &[(&ComponentId, &LockedOutput)],
    targets: &TargetSet,
    reconciliation: &mut Reconciliation<'_>,
) -> Result<()> {
    let mut documents = DocumentCache::default();
    for &(owner, output) in outputs {
        let Some(context) = targets.find_by_harness(&output.writer) else {
            continue;
        };
        let path = context.reader.get_display_path(&output.key.path);
        match read_actual_digest(context, output, &mut documents)? {
            None => reconciliation.changes.add(
                owner,
                Action::Restore,
                std::slice::from_ref(&output.writer),
                path,
            ),
            Some(actual) if actual == output.digest => {}
            actual => reconciliation.builder.report.conflicts.push(Conflict {
                owner: Some(owner.clone()),
                path,
                entry: output.key.slot.as_ref().map(format_slot),
                cause: ConflictCause::Edited,
                actual,
                resolution: OnConflict::Fail,
                is_patchable: true,
            }),
        }
    }
    Ok(())
}

/// Reads the digest of `output` on disk. Returns `None` if any of its entries is missing.
///
/// Files that differ from the lockfile only in line endings have the locked digest.
fn read_actual_digest(
    context: &TargetContext,
    output: &LockedOutput,
    documents: &mut DocumentCache,
) -> Result<Option<Digest>> {
    let key = &output.key;
    if let Some(slot) = &key.slot
        && let Some(file) = documents.read(context, &key.path)?
    {
        return find_entry_digest(&file.document, slot)
            .map_err(|cause| create_parse_error(&file.resolved.real, &cause));
    }
    let mut files = Vec::new();
    for name in output.iter_entry_names() {
        let Ok(path) = key.get_file_path(name) else { return Ok(None) };
        let resolved = context.reader.resolve(&path)?;
        let Some(state) = resolved.read_state()? else { return Ok(None) };
        files.push((name, state, resolved.real));
    }
    let digest = compute_output_digest(files.iter().map(|(name, state, _)| (*name, *state)));
    if digest == output.digest {
        return Ok(Some(digest));
    }
    let variants = files
        .iter()
        .map(|(name, state, path)| Ok((*name, LineEndingVariants::read(path, *state)?)));
    let is_converted = matches_output_digest(&variants.collect::<Result<Vec<_>>>()?, output.digest);
    Ok(Some(if is_converted { output.digest } else { digest }))
}
