//! Lists the installed packages and components, from the lockfile and the ledger.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, Result};
use package::{LoadedPackage, Name, Permissions};
use protocol::RelPath;
use providerctl_fs::RealPathCache;
use serde::Serialize;
use workspace::{
    Approvals, ComponentId, Lockfile, Observer, OutputKey, PackageSpec, Policy, TomlFile,
    TrustStore, Workspace,
};

use crate::{
    plan::{
        SignatureStatus, UpdateScope, format_slot, format_version,
        planner::{LayerSet, load_merged_manifest, resolve_manifest},
    },
    resolve::{
        admission::{self, Admission},
        disabled::DisabledSet,
        patches::PatchSet,
        sources::{SourceCache, SourceLoader},
    },
    target::{context::TargetSet, symlink_policy::SymlinkPolicy},
};

/// The packages and components installed in a workspace.
#[derive(Debug, Default, Serialize)]
pub struct Inventory {
    /// The packages, by name.
    pub packages: BTreeMap<Name, InstalledPackage>,
    /// The components of the packages, and the servers that the manifest defines.
    pub components: Vec<InstalledComponent>,
    /// The bases, by the name of their record in the lockfile.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bases: BTreeMap<Name, InstalledPackage>,
    /// The rules of `disabled`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disabled: Vec<String>,
}

/// One package of an [`Inventory`].
#[derive(Debug, Serialize)]
pub struct InstalledPackage {
    /// Source of the package, as written in the manifest.
    pub source: String,
    /// Version and commit, if the package has them.
    pub version: Option<String>,
    /// The packages that need this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<Name>,
}

/// One component of an [`Inventory`].
#[derive(Debug, Serialize)]
pub struct InstalledComponent {
    /// Identifier of the component.
    #[serde(flatten)]
    pub owner: ComponentId,
    /// Harnesses that read the component. Before the first local apply, the writers of its outputs.
    pub harnesses: BTreeSet<Name>,
    /// Installed outputs of the component.
    pub outputs: Vec<InstalledOutput>,
}

/// One directory, file or entry of an [`InstalledComponent`].
#[derive(Debug, Clone, Serialize)]
pub struct InstalledOutput {
    /// Path of the directory or file.
    pub path: PathBuf,
    /// Entry within a shared file; `None` if the output is the whole file or directory.
    pub entry: Option<String>,
    /// Files of a directory. Any other file in it belongs to the user.
    pub files: Vec<RelPath>,
    /// `true` if the output existed before the package, so that removal keeps it.
    pub adopted: bool,
}

/// A loaded package of the manifest, with its signature status and permissions.
#[derive(Debug)]
pub struct PackageDetails {
    /// Table of the package in the manifest.
    pub spec: PackageSpec,
    /// Content of the package.
    pub loaded_package: LoadedPackage,
    /// Signature status of the package.
    pub signature: SignatureStatus,
    /// Permissions that the package requires.
    pub permissions: Permissions,
    /// The layer that sets each key of `spec`, if there are several layers.
    pub origins: BTreeMap<String, String>,
    /// Each disabled component, with the layer that disables it.
    pub disabled: BTreeMap<ComponentId, String>,
}

/// Reads the installed packages and components, without reading any source.
pub fn read_inventory(workspace: &Workspace, observer: &dyn Observer) -> Result<Inventory> {
    let (lockfile, ledger) = workspace.with_shared_lock(observer, || {
        let (lockfile, ledger) =
            rayon::join(|| read_lockfile(workspace), || workspace.load_ledger());
        Ok((lockfile?, ledger?))
    })?;
    let writers = lockfile
        .components
        .values()
        .flatten()
        .map(|output| &output.writer)
        .collect::<BTreeSet<_>>();
    let targets = TargetSet::new(workspace, writers, BTreeMap::new())?;
    let find_applied_output = |writer: &Name, key: &OutputKey| {
        ledger.get_target(&targets.find_by_harness(writer)?.target)?.outputs.get(key)
    };
    let mut inventory = Inventory { disabled: lockfile.disabled, ..Inventory::default() };
    let has_personal_layer =
        ledger.head.generation_number > 0 && workspace.local_lockfile_path().exists();
    for (owner, mut outputs) in lockfile.components {
        if has_personal_layer && !outputs.is_empty() {
            // The personal layer may suppress outputs that the lockfile lists.
            outputs.retain(|output| find_applied_output(&output.writer, &output.key).is_some());
            if outputs.is_empty() {
                continue;
            }
        }
        let mut component =
            InstalledComponent { owner, harnesses: BTreeSet::new(), outputs: Vec::new() };
        for output in outputs {
            let writer = std::slice::from_ref(&output.writer);
            component.harnesses.extend(
                find_applied_output(&output.writer, &output.key)
                    .map_or(writer, |applied| &applied.readers)
                    .iter()
                    .cloned(),
            );
            component.outputs.push(InstalledOutput {
                path: targets.get_display_path(&output.writer, &output.key.path),
                entry: output.key.slot.as_ref().map(format_slot),
                files: output.files,
                adopted: output.adopted,
            });
        }
        inventory.components.push(component);
    }
    add_plugin_harnesses(&mut inventory.components);
    for (name, package) in lockfile.packages {
        let version = format_version(package.version.as_deref(), &package.pins);
        let is_base = lockfile.base_manifests.contains_key(&name);
        let records = if is_base { &mut inventory.bases } else { &mut inventory.packages };
        let required_by = workspace::list_dependents(&lockfile.dependencies, &name);
        records.insert(name, InstalledPackage { source: package.source, version, required_by });
    }
    Ok(inventory)
}

/// Adds the harness that loads a package's plugin to the components that have no output outside it.
fn add_plugin_harnesses(components: &mut [InstalledComponent]) {
    use package::Kind;
    for package in components.chunk_by_mut(|a, b| a.owner.package == b.owner.package) {
        let plugin = package.iter().find(|component| component.owner.kind == Kind::Plugin);
        let Some(harnesses) = plugin.map(|plugin| plugin.harnesses.clone()) else { continue };
        for component in package {
            if !matches!(component.owner.kind, Kind::Instruction | Kind::Setting | Kind::Plugin) {
                component.harnesses.extend(harnesses.iter().cloned());
            }
        }
    }
}

/// Loads the package `name` as the lockfile pins it, and checks its signature.
pub fn load_package(
    workspace: &Workspace,
    name: &Name,
    observer: &dyn Observer,
) -> Result<PackageDetails> {
    let (mut manifest, mut lockfile) =
        (load_merged_manifest(workspace)?, read_lockfile(workspace)?);
    let is_incomplete = match manifest.manifest.packages.get(name) {
        // The base is not cached.
        Some(spec) => spec.inherited_patches.iter().any(|patches| patches.files.is_none()),
        // A dependency has no table in the manifest; resolution derives one from its dependents.
        None => lockfile.packages.contains_key(name),
    };
    if is_incomplete {
        (manifest, _) = resolve_manifest(workspace, LayerSet::All, observer)?;
    }
    let spec = manifest.get_package(name)?;
    let locked_package = lockfile.packages.remove(name);
    let pins = locked_package.as_ref().map_or(&[][..], |package| package.get_pins(spec));
    let policy = Policy::load(&workspace.machine)?;
    let targets = TargetSet::new(workspace, &manifest.manifest.harnesses, BTreeMap::new())?;

    let loader = SourceLoader {
        workspace,
        policy: &policy,
        patches: &PatchSet::read(workspace)?,
        observer,
        offline: false,
        update: &UpdateScope::None,
        session: &package::FetchSession::new(&workspace.root),
        skip_unavailable: false,
        targets: Some(&targets),
    };
    let loaded_package = loader
        .load(name, spec, pins, SourceCache::load_or_default(workspace).packages.remove(name))?
        .ok_or_else(|| manifest.create_no_package_error(name))?;
    let admission = Admission {
        manifest: &manifest,
        policy: &policy,
        trust: &TrustStore::load(&workspace.machine.dirs)?,
    };
    let signature = (admission.check_signature(
        name,
        spec,
        &loaded_package.signature,
        locked_package.and_then(|package| package.signer),
    ))
    .map_err(|problem| Error::from_diagnostic(ErrorKind::Refused, problem))?;
    let disabled =
        DisabledSet::evaluate(&manifest.manifest, &[(name, &loaded_package.package)].into());
    let to_origin = |(id, rule)| (id, manifest.find_rule_origin(rule).to_owned());
    Ok(PackageDetails {
        origins: manifest.list_origins("packages", name),
        disabled: disabled.components.into_iter().map(to_origin).collect(),
        spec: spec.clone(),
        permissions: admission::collect_permissions(&loaded_package),
        loaded_package,
        signature,
    })
}

/// Reads the lockfile, with the records of the personal one.
pub(super) fn read_lockfile(workspace: &Workspace) -> Result<Lockfile> {
    let path = SymlinkPolicy::new(workspace, Vec::new(), Approvals::load(workspace)?.links)
        .resolve_host_file(&workspace.lockfile_path())?;
    let mut lockfile = match TomlFile::read(&path)? {
        Some(file) => Lockfile::parse(&file)?,
        None if workspace.has_any_manifest() => Lockfile::default(),
        None => return Err(workspace.create_no_manifest_error()),
    };
    lockfile.add_local_records(workspace.load_local_lockfile()?);
    Ok(lockfile)
}

impl Inventory {
    /// Returns the components that own `path` or a path under it, with only those outputs.
    pub fn take_owners(&mut self, path: &Path) -> Vec<InstalledComponent> {
        let mut real_paths = RealPathCache::default();
        let path = real_paths.resolve(path);
        let mut owns_path = |output: &InstalledOutput| {
            let output_path = real_paths.resolve(&output.path);
            output_path.starts_with(&path)
                || path.strip_prefix(&output_path).is_ok_and(|rest| {
                    output.files.iter().any(|file| Path::new(file.as_str()).starts_with(rest))
                })
        };
        let mut components = std::mem::take(&mut self.components);
        components.retain_mut(|component| {
            component.outputs.retain(&mut owns_path);
            !component.outputs.is_empty()
        });
        components
    }
}
