//! Defines `[packages.NAME]`, a package that the manifest installs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use package::{
    Body, Component, HostRule, KeyError, Name, Permission, Permissions, PublicKey, Server, Source,
    Transport,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{InheritedPatches, inherited_list, normalize_path, schema};
use crate::policy::is_granted;

/// One package. It has exactly one of `path`, `git`, `npm` and `site`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "a table with `path`, `git`, `npm` or `site`")]
pub struct PackageSpec {
    /// A directory or file, relative to the manifest or starting with `~/`.
    pub path: Option<PathBuf>,
    /// The URL of a git repository.
    pub git: Option<String>,
    /// An npm package, with an optional version.
    pub npm: Option<String>,
    /// The URL of a site with a `.well-known` index of skills.
    pub site: Option<String>,
    /// The branch, tag or commit of `git`, or a range of version tags such as `^2.1`. The lockfile pins the commit.
    pub rev: Option<String>,
    /// The directory inside the source that is the package.
    pub subdir: Option<String>,
    /// Install only these components, or these entries of a marketplace or catalog. `...` stands for the list of a lower layer.
    #[serde(deserialize_with = "deserialize_only")]
    pub only: Vec<String>,
    /// Components to exclude. `...` stands for the list of a lower layer.
    pub exclude: Vec<String>,
    /// New names for components, to resolve a name collision.
    #[schemars(with = "BTreeMap<String, String>")]
    pub rename: BTreeMap<String, Name>,
    /// Install the package into only these of the manifest's harnesses.
    #[schemars(with = "Option<Vec<schema::Harness>>")]
    pub harnesses: Option<Vec<Name>>,
    /// The permissions that the package may require. A package that requires more is refused. `...`
    /// stands for the list of a lower layer.
    #[schemars(with = "Vec<schema::AllowItem>")]
    #[serde(deserialize_with = "inherited_list::deserialize_allow")]
    pub allow: Permissions,
    /// When present, even empty, the package's local servers run confined to these permissions.
    #[schemars(with = "Option<Vec<schema::Permission>>")]
    pub permissions: Option<Permissions>,
    /// When present, even empty, the package's local servers run confined, and can connect only to these hosts.
    #[schemars(with = "Option<Vec<String>>")]
    pub hosts: Option<Vec<HostRule>>,
    /// `true` if a base sets `hosts`.
    #[serde(skip)]
    pub inherits_hosts: bool,
    /// The patches of each base that has any for this package, lowest first.
    #[serde(skip)]
    pub inherited_patches: Vec<InheritedPatches>,
    /// The npm dependencies of the package's servers that may run their install scripts, confined.
    pub install_scripts: BTreeSet<String>,
    /// The key that must have signed the package, or `none` to accept it unsigned again.
    #[schemars(with = "Option<String>")]
    pub signer: Option<Signer>,
    /// Install a component even where a harness cannot enforce its restrictions.
    pub accept_loss: bool,
}

/// The required signer of a package.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signer {
    /// No signature is required, even if the lockfile pins a signer.
    None,
    /// The package must be signed by this key.
    Key(PublicKey),
}

impl FromStr for Signer {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        if text == "none" { Ok(Self::None) } else { text.parse().map(Self::Key) }
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Key(key) => key.fmt(f),
        }
    }
}

serde_plain::derive_serialize_from_display!(Signer);
serde_plain::derive_deserialize_from_fromstr!(
    Signer,
    "a line from `providerctl key export`, or `none`"
);

impl PackageSpec {
    /// Returns the name that the installed component `name` has in its source.
    pub fn find_original_name<'a>(&'a self, name: &'a Name) -> &'a str {
        let rename_entry = self.rename.iter().find(|(_, new_name)| *new_name == name);
        rename_entry.and_then(|(selector, _)| selector.rsplit(':').next()).unwrap_or(name.as_str())
    }

    /// Returns `component` confined to `permissions` and `hosts`, if either key is set and `component`
    /// is a local server. A confinement that the package declares is only narrowed.
    pub fn confine_server(&self, component: &Component) -> Option<Component> {
        let Body::Mcp(server) = &component.body else { return None };
        let is_confined = self.permissions.is_some() || self.hosts.is_some();
        if !is_confined || matches!(server.transport, Transport::Http { .. }) {
            return None;
        }
        let mut server = Server::clone(server);
        let declared_permissions = server.confinement.take();
        let may_connect = declared_permissions
            .as_ref()
            .is_none_or(|set| set.contains(&Permission::NetworkAccess));
        server.options.launch.hosts = self.hosts.clone().filter(|_| may_connect);
        server.options.launch.inherits_hosts = self.inherits_hosts && may_connect;
        server.confinement = Some(match (self.permissions.clone(), declared_permissions) {
            (Some(allowed), Some(declared_permissions)) => (allowed
                .union(&declared_permissions)
                .copied())
            .filter(|permission| {
                is_granted(&allowed, *permission) && is_granted(&declared_permissions, *permission)
            })
            .collect(),
            (allowed, declared_permissions) => allowed.or(declared_permissions).unwrap_or_default(),
        });
        Some(Component { body: Body::Mcp(Box::new(server)), ..component.clone() })
    }

    /// Returns the source at `path`, which is relative to `directory`: a local path, or a
    /// subdirectory of a fetched source. Returns `None` if `path` escapes a fetched source.
    pub fn join_path(&self, directory: &Path, path: &Path) -> Option<Self> {
        let is_absolute = path.is_absolute() || path.starts_with("~");
        let joined_path = normalize_path(&directory.join(path));
        if self.path.is_some() {
            let path = if is_absolute { path.to_owned() } else { joined_path };
            return Some(Self { path: Some(path), ..Self::default() });
        }
        let subdir = Some(joined_path.display().to_string()).filter(|subdir| subdir != ".");
        (!is_absolute && !joined_path.starts_with("..")).then(|| Self { subdir, ..self.clone() })
    }

    /// Formats the source as the user wrote it.
    pub fn format_source(&self) -> String {
        match (&self.path, &self.git, &self.npm, &self.rev) {
            (Some(path), ..) => path.display().to_string(),
            (_, Some(url), _, rev) => {
                Source::Git { url: url.clone(), rev: rev.clone() }.to_string()
            }
            _ if let Some(url) = &self.site => Source::Site(url.clone()).to_string(),
            (_, _, npm, _) => format!("npm:{}", npm.as_deref().unwrap_or_default()),
        }
    }
}

/// Rejects an empty `only`, which would be indistinguishable from an absent one.
fn deserialize_only<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let message = "`only` is empty: name what to install, or delete `only` to install everything";
    let selectors = Vec::deserialize(deserializer)?;
    if selectors.is_empty() { Err(serde::de::Error::custom(message)) } else { Ok(selectors) }
}
