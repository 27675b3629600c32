//! Parses and validates `providerctl.toml`, the desired state of a workspace.

mod base;
mod inherited_list;
mod inherited_patches;
mod layer;
mod local;
mod package_spec;
mod revert;
mod schema;
mod selector;
mod server;

use std::collections::BTreeMap;

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::Name;
use protocol::RelPath;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::toml_file::TomlFile;
pub use base::{
    BASE_PREFIX, Base, BaseLocation, format_local_address, is_base_name, normalize_path,
};
pub use inherited_patches::InheritedPatches;
pub use layer::Layer;
pub use package_spec::{PackageSpec, Signer};
pub(crate) use revert::locate_rule;
pub use revert::revert_change;
pub use selector::{DisabledRule, Qualifier, Selector};
pub(crate) use server::ServerSpec;

/// The packages and servers that providerctl keeps installed in a project, or for a user.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "providerctl.toml")]
pub struct Manifest {
    /// The version of this format. Defaults to 1.
    #[schemars(range(min = 1, max = 1))]
    version: Option<u32>,
    /// The harnesses to install into.
    #[schemars(with = "Vec<schema::Harness>")]
    pub harnesses: Vec<Name>,
    /// The sources of other manifests that this one builds on, lowest precedence first.
    pub extends: Vec<String>,
    /// Packages, entries and components that stay pinned but are not installed. `!NAME` enables one again.
    #[schemars(with = "Vec<String>")]
    pub disabled: Vec<DisabledRule>,
    /// Keep the installed directories and whole files out of git, in a marked block of `.gitignore`.
    pub gitignore: bool,
    /// Refuse every package that is not signed by a trusted key.
    pub require_signatures: bool,
    /// The secrets that are stored in a keyring or read from a command. Servers that reference
    /// one start through `mcp run`.
    pub stored_secrets: Vec<String>,
    /// The packages, by the name you give them.
    #[schemars(with = "BTreeMap<String, PackageSpec>")]
    pub packages: BTreeMap<Name, PackageSpec>,
    /// Your own MCP servers, which need no package.
    #[schemars(with = "BTreeMap<String, ServerSpec>")]
    pub mcp: BTreeMap<Name, ServerSpec>,
    /// The registered provider that writes a harness's files instead of the built-in one, by harness.
    #[schemars(with = "BTreeMap<String, String>")]
    pub providers: BTreeMap<Name, Name>,
    /// The sources of secrets, by variable name. Allowed only in your own manifest, not in a project's.
    pub secrets: BTreeMap<String, SecretSource>,
    /// The patches of the bases for each name that is not in `packages`, and may be a dependency.
    #[serde(skip)]
    pub dependency_patches: BTreeMap<Name, Vec<InheritedPatches>>,
}

/// The source of one secret.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSource {
    /// The program that prints the secret, and its arguments. It never passes through a shell.
    pub command: Vec<String>,
}

/// A parsed manifest with its source text, merged with the layers below it.
#[derive(Debug)]
pub struct ManifestFile {
    /// The path and source text of the highest layer, which an edit changes.
    pub file: TomlFile,
    /// The merged content.
    pub manifest: Manifest,
    /// All layers, lowest first; empty if `file` is the only layer.
    layers: Vec<Layer>,
    /// The index in `layers` of the first personal layer, if `file` is the personal manifest.
    personal_start_index: Option<usize>,
}

impl ManifestFile {
    /// Parses and validates `file`, and reports all validation errors together.
    ///
    /// A manifest that has `extends` is incomplete, so only [`merge`](Self::merge) validates it.
    pub fn parse(file: TomlFile) -> Result<Self> {
        let manifest_file = Self {
            manifest: file.normalize_newlines().parse()?,
            file,
            layers: Vec::new(),
            personal_start_index: None,
        };
        let has_bases = !manifest_file.manifest.extends.is_empty();
        if has_bases { Ok(manifest_file) } else { manifest_file.finish() }
    }

    /// Merges this manifest with `layers`, lowest first, and validates the result.
    pub fn merge(self, mut layers: Vec<Layer>) -> Result<Self> {
        if layers.is_empty() {
            return Ok(self);
        }
        layers.push(Layer::parse(&self.file)?);
        Self { manifest: layer::merge_layers(&layers)?, layers, ..self }.finish()
    }

    /// Returns the manifest in which `file` replaces the highest layer.
    pub(crate) fn replace_file(&self, file: TomlFile) -> Result<Self> {
        let lower_layers = self.layers.split_last().map_or(&[][..], |(_, lower)| lower);
        match self.personal_start_index {
            Some(start_index) => {
                Self::from_personal_layers(file, lower_layers.to_vec(), start_index)
            }
            None => Self::parse(file)?.merge(lower_layers.to_vec()),
        }
    }

    /// Parses the highest layer alone.
    pub fn parse_own_layer(&self) -> Result<Manifest> {
        self.file.normalize_newlines().parse()
    }

    fn finish(mut self) -> Result<Self> {
        let Manifest { mcp, secrets, .. } = &mut self.manifest;
        for server in mcp.values_mut() {
            server.base_directory.extend(self.file.path.parent());
            if !secrets.is_empty() {
                server.infer_launcher(|name| secrets.contains_key(name));
            }
        }
        Error::check_problems(ErrorKind::Invalid, self.validate())?;
        Ok(self)
    }

    /// Rejects the keys that a manifest of `scope` must not have.
    pub fn check_scope(&self, scope: harness::Scope) -> Result<()> {
        if scope == harness::Scope::User || self.manifest.secrets.is_empty() {
            return Ok(());
        }
        let message = "`secrets` runs commands, so it is allowed only in your own manifest";
        let problem = self.file.create_diagnostic(&["secrets"], message.to_owned());
        Err(Error::from_diagnostic(ErrorKind::Invalid, problem)
            .hint("move it to the manifest that `--global` uses"))
    }

    /// Returns the table of the package `name`.
    pub fn get_package(&self, name: &Name) -> Result<&PackageSpec> {
        let hint = "`providerctl list` shows each package and its components";
        self.manifest
            .packages
            .get(name)
            .ok_or_else(|| self.create_no_package_error(name).hint(hint))
    }

    /// Returns the error for a `name` that is not among the packages.
    pub fn create_no_package_error(&self, name: &Name) -> Error {
        Error::new(ErrorKind::NotFound, format!("the manifest has no package called `{name}`"))
            .with_suggestion(name.as_str(), self.manifest.packages.keys())
    }

    fn validate(&self) -> Vec<Diagnostic> {
        let Self { file, manifest, .. } = self;
        let mut problems = Vec::new();
        problems.extend(file.check_version(manifest.version.unwrap_or(1), 1).err());
        for (name, spec) in &manifest.packages {
            if self.is_orphan("packages", name) {
                problems.push(self.create_orphan_diagnostic("packages", name));
                continue;
            }
            let mut report_problem = |key, message: String| {
                problems.push(self.create_diagnostic(&["packages", name.as_str(), key], message));
            };
            let sources =
                [spec.path.is_some(), spec.git.is_some(), spec.npm.is_some(), spec.site.is_some()];
            if sources.iter().filter(|is_set| **is_set).count() != 1 {
                report_problem(
                    "",
                    format!(
                        "package `{name}` needs exactly one of `path`, `git`, `npm` and `site`"
                    ),
                );
            }
            if spec.rev.is_some() && spec.git.is_none() {
                report_problem("rev", "`rev` requires `git`".into());
            }
            if let Some(Err(cause)) = spec.subdir.as_deref().map(parse_subdir) {
                report_problem("subdir", format!("invalid `subdir`: {cause}"));
            }
        }
        for (name, source) in &manifest.secrets {
            if !package::Variable::is_name(name) || source.command.is_empty() {
                let message = "a secret needs a variable's name, and a `command` that is not empty";
                problems.push(file.create_diagnostic(&["secrets", name], message.to_owned()));
            }
        }
        for (name, spec) in &manifest.mcp {
            match self.is_orphan("mcp", name) {
                true => problems.push(self.create_orphan_diagnostic("mcp", name)),
                false => {
                    problems.extend(spec.validate(name, self.find_file(&["mcp", name.as_str()])))
                }
            }
        }
        self.check_harnesses(&mut problems);
        problems
    }

    /// Reports each item of a table's `harnesses` that the manifest does not enable.
    fn check_harnesses(&self, problems: &mut Vec<Diagnostic>) {
        let Self { file, manifest, .. } = self;
        let format_enabled_harnesses =
            || manifest.harnesses.iter().map(Name::as_str).collect::<Vec<_>>().join(", ");
        let packages =
            manifest.packages.iter().map(|(name, spec)| ("packages", name, &spec.harnesses));
        let servers = manifest.mcp.iter().map(|(name, spec)| ("mcp", name, &spec.harnesses));
        for (table, name, harnesses) in packages.chain(servers) {
            // A base is independent of the harnesses that the extending manifest enables.
            if self.find_file(&[table, name.as_str(), "harnesses"]).path != file.path {
                continue;
            }
            for harness in harnesses.iter().flatten().filter(|id| !manifest.harnesses.contains(id))
            {
                let message = format!(
                    "`{harness}` is not among the manifest's `harnesses` ({})",
                    format_enabled_harnesses()
                );
                let problem = file.create_diagnostic(&[table, name.as_str(), "harnesses"], message);
                problems.push(problem.hint(format!(
                    "to use it, add `{harness}` to the `harnesses` at the top of the file"
                )));
            }
        }
    }
}

/// Parses the `subdir` value `text`. `None` is the root of the source.
pub(crate) fn parse_subdir(text: &str) -> Result<Option<RelPath>, protocol::PathError> {
    match text.trim_start_matches("./").trim_end_matches('/') {
        "" | "." => Ok(None),
        path => RelPath::new(path).map(Some),
    }
}
