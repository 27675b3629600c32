//! The tool-independent description of the packages and servers that another tool has installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Result};
use mcp::DefinitionOptions;
use package::{Name, Revision, Source, SourceSpec};
use protocol::RelPath;
use providerctl_fs::durable;
use serde_json::Value;
use workspace::OutputKey;

use crate::plan::{ForeignBlock, ForeignHook};

/// The content of one tool's manifest and lockfile.
#[derive(Default)]
pub(super) struct ForeignSetup {
    /// The file that lists what the tool installs.
    pub file: PathBuf,
    pub packages: Vec<ForeignPackage>,
    /// The servers that the tool defines itself, in the JSON of `.mcp.json`.
    pub servers: BTreeMap<String, Value>,
    /// The servers that the tool takes from an MCP registry.
    pub registry_servers: Vec<RegistryServer>,
    /// The only table that contains `servers`, if the tool is a harness.
    pub server_table: Option<ServerTable>,
    /// `true` if `servers` are private to the user.
    pub has_personal_servers: bool,
    /// The tool's names of the harnesses that it installs into.
    pub harnesses: Vec<String>,
    /// The only harnesses that get each server; an empty list selects all.
    pub server_harnesses: BTreeMap<String, Vec<String>>,
    pub hooks: Vec<ForeignHook>,
    /// The installed files that the user has not edited.
    pub unedited_files: Vec<PathBuf>,
    /// The servers that the tool has installed from its packages.
    pub installed_servers: BTreeSet<String>,
    /// The definitions from which the tool has written the entries of those servers.
    pub declared_servers: BTreeMap<String, Value>,
    /// The URL and commit of each repository that a package depends on.
    pub dependency_commits: Vec<(String, Revision)>,
    pub warnings: Vec<Diagnostic>,
}

/// The location of the servers in a harness's config file.
#[derive(Clone)]
pub(super) struct ServerTable {
    pub writer: Name,
    pub path: RelPath,
    pub keys: Vec<String>,
}

/// A server of an MCP registry, with the inputs that a tool passes to it.
pub struct RegistryServer {
    /// The name in the registry, followed by any `@VERSION`.
    pub reference: String,
    /// The base address of the registry, unless it is the default registry.
    pub registry_url: Option<String>,
    /// The variables and headers.
    pub options: DefinitionOptions,
    /// The name under which the tool installs the server.
    pub(super) name: String,
}

/// One package of another tool.
pub(super) struct ForeignPackage {
    /// The preferred name of the package.
    pub name: String,
    pub spec: SourceSpec,
    /// The paths in `spec` at which the tool searches for the package, in order.
    pub candidate_paths: Vec<String>,
    pub only: Vec<String>,
    /// The names of the components that are not migrated.
    pub excluded_names: Vec<String>,
    pub rename: BTreeMap<String, Name>,
    /// The only harnesses that get the package; an empty list selects all.
    pub harnesses: Vec<String>,
    /// The installed revision, if the tool records it.
    pub revision: Option<Revision>,
    /// The release to find in `spec`, if the tool has installed the package from a registry.
    pub release: Option<RegistryRelease>,
    /// The blocks that the tool has written for the instructions of the package's source.
    pub blocks: Vec<ForeignBlock>,
    /// The installed copies of the package's skills, from which an unrecorded revision is found.
    pub skill_directories: Vec<PathBuf>,
    /// `true` if Claude Code loads the package as a plugin, and not as separate components.
    pub is_plugin: bool,
    /// The entries of Claude Code's settings that enable that plugin, each with its writer.
    pub enabling_entries: Vec<(Name, OutputKey)>,
    /// `true` if only the user's private settings have the package.
    pub is_personal: bool,
}

/// A version of a package that a tool has downloaded from a registry.
pub(super) struct RegistryRelease {
    pub version: String,
    /// The directory of the download.
    pub directory: PathBuf,
}

impl RegistryRelease {
    /// Formats the hint for a release that is in no known repository.
    pub(super) fn format_hint(&self) -> String {
        format!(
            "run `providerctl add` on its repository, or on a committed copy of `{}`",
            self.directory.display()
        )
    }
}

impl ForeignPackage {
    pub(super) fn new(name: &str, spec: SourceSpec) -> Self {
        Self {
            name: name.to_owned(),
            spec,
            candidate_paths: vec![String::new()],
            only: Vec::new(),
            excluded_names: Vec::new(),
            rename: BTreeMap::new(),
            harnesses: Vec::new(),
            revision: None,
            release: None,
            blocks: Vec::new(),
            skill_directories: Vec::new(),
            is_plugin: false,
            enabling_entries: Vec::new(),
            is_personal: false,
        }
    }

    /// Excludes the components `names` from the migration. A plugin is migrated whole, since its
    /// entry in the settings is deleted.
    pub(super) fn exclude_components(&mut self, names: &[String]) {
        if self.is_plugin {
            return;
        }
        self.excluded_names = names.to_vec();
        self.skill_directories.retain(|path| !names.iter().any(|name| path.ends_with(name)));
        self.blocks.retain(|block| !names.iter().any(|name| block.instruction.as_str() == name));
    }

    pub(super) fn is_excluded(&self, component_name: &str) -> bool {
        self.excluded_names.iter().any(|name| name == component_name)
    }

    /// Returns the preferred name, as a valid name of a package.
    pub(super) fn choose_name(&self) -> Name {
        Name::slugify(&self.name).unwrap_or_else(|| self.spec.source.name())
    }
}

impl ForeignSetup {
    pub(super) fn new(file: PathBuf) -> Self {
        Self { file, ..Self::default() }
    }

    /// Records that `name` cannot be migrated because of `cause`.
    pub(super) fn skip_item(&mut self, name: &str, cause: Diagnostic) {
        let warning = cause.with_prefix(format!("`{name}` is not migrated")).into_warning();
        self.warnings.push(warning.in_file(&self.file).at(None));
    }
}

/// Parses a remote `address`. Unlike an argument of `add`, it never names a local directory.
pub(super) fn parse_remote_spec(
    address: &str,
    rev: Option<&str>,
) -> Result<SourceSpec, Diagnostic> {
    let spec = SourceSpec::parse(address, Path::new("/nonexistent"))?.with_rev(rev)?;
    let (source, subdir) = spec.into_location();
    let mut spec = SourceSpec::from(source);
    spec.subdir = subdir;
    Ok(spec)
}

/// Returns the source at `path`, which is relative to `directory` or starts with `~`.
pub(super) fn to_local_spec(path: &str, directory: &Path, home: &Path) -> SourceSpec {
    Source::Path(
        path.strip_prefix("~/").map_or_else(|| directory.join(path), |rest| home.join(rest)),
    )
    .into()
}

/// Reads the JSON or YAML file at `path`, if it exists.
pub(super) fn read_data_file(path: &Path) -> Result<Option<Value>> {
    let parse_file = |bytes: Vec<u8>| package::parse_data_file(path, &bytes);
    Ok(durable::read_file(path)?.map(parse_file).transpose()?)
}

/// Returns the items of a list, a single value as one item, or nothing for `null`.
pub(super) fn list_items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

pub(super) fn list_strings(value: &Value) -> Vec<String> {
    list_items(value).iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Returns the text of a revision, which YAML reads as a number if it has the form `1.4`.
pub(super) fn format_revision(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}
