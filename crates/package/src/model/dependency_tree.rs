//! The pinned npm or Python packages of a server.

use std::collections::{BTreeMap, BTreeSet};

use protocol::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Every package that one server needs, on any platform, without registry URLs.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct DependencyTree {
    /// The request that was resolved. The tree is valid only while it is unchanged.
    pub source: String,
    /// The version of the server's own package, unless the server is part of an installed package.
    pub version: Option<String>,
    /// The oldest Python version that `pypi` supports, such as `3.10`.
    pub python: Option<String>,
    /// The entries of a `package-lock.json`, by path. The empty path is the root project.
    #[serde(default)]
    pub npm: BTreeMap<String, NpmEntry>,
    /// The Python distributions, by `NAME==VERSION`.
    #[serde(default)]
    pub pypi: BTreeMap<String, PythonDistribution>,
}

/// The fields of one package in a `package-lock.json`.
pub type NpmEntry = BTreeMap<String, Value>;

/// One release of a Python package.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PythonDistribution {
    /// The environments that need the release, as a PEP 508 marker, unless all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
    /// The hashes of its files for all platforms.
    pub hashes: Vec<String>,
}

/// The part of an approved server that identifies its [`DependencyTree`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DependencyPin {
    /// The digest of the tree's packages.
    pub digest: Digest,
    /// The number of packages in the tree.
    pub package_count: usize,
    /// The packages whose install scripts run.
    pub install_scripts: BTreeSet<String>,
}

impl DependencyTree {
    /// Creates the pin of the tree, in which only the `allowed` packages run their install scripts.
    pub fn create_pin(&self, allowed: &BTreeSet<String>) -> DependencyPin {
        let packages_with_scripts = self.list_packages_with_scripts();
        DependencyPin {
            digest: self.compute_digest(),
            package_count: self.npm.len().saturating_sub(1) + self.pypi.len(),
            install_scripts: packages_with_scripts.intersection(allowed).cloned().collect(),
        }
    }

    /// Hashes the packages. The `source` is omitted, so that equal trees share an installation.
    pub fn compute_digest(&self) -> Digest {
        let mut content = serde_json::json!([self.version, self.python, self.npm, self.pypi]);
        content.sort_all_objects();
        Digest::of(content.to_string())
    }

    /// Lists the names of the packages that have an install script on this operating system.
    pub fn list_packages_with_scripts(&self) -> BTreeSet<String> {
        let system = match std::env::consts::OS {
            "macos" => "darwin",
            other => other,
        };
        let entries = self.npm.iter().filter(|(_, entry)| {
            entry.get("hasInstallScript") == Some(&Value::Bool(true))
                && supports_system(entry, system)
        });
        entries.filter_map(|(path, _)| Some(path.rsplit_once("node_modules/")?.1.into())).collect()
    }
}

/// Returns `true` unless the `os` list of `entry`, in which `!` negates a name, excludes `system`.
fn supports_system(entry: &NpmEntry, system: &str) -> bool {
    let names = entry.get("os").and_then(Value::as_array).into_iter().flatten();
    let (excluded, included): (Vec<_>, Vec<_>) =
        names.filter_map(Value::as_str).partition(|name| name.starts_with('!'));
    excluded.iter().all(|name| name[1..] != *system)
        && (included.is_empty() || included.contains(&system))
}
