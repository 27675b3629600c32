//! Converts between a [`DependencyTree`] and a `package-lock.json`, which npm resolves and installs.

use std::{collections::BTreeMap, fs, io, path::Path, process::Command};

use diagnostics::Diagnostic;
use protocol::{Digest, RelPath};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{create_invalid_tree_error, installation::Programs};
use crate::{
    Blob, DependencyTree, FileList, NpmEntry, Piece, Server, ServerPackage, Template, Transport,
    fetch::{
        FetchError,
        npm::{Spec, create_npm_error, is_segment, is_version},
        run_command,
    },
};

/// The fields of a `package.json` that select packages at run time.
const REQUIREMENT_KEYS: [&str; 4] =
    ["dependencies", "optionalDependencies", "peerDependencies", "overrides"];

/// The other fields of a lock entry that affect an installation. `resolved` is omitted: without
/// that URL, npm downloads from the registry that each user has configured.
const ENTRY_KEYS: [&str; 15] = [
    "acceptDependencies",
    "bin",
    "bundleDependencies",
    "cpu",
    "devOptional",
    "hasInstallScript",
    "inBundle",
    "integrity",
    "libc",
    "name",
    "optional",
    "os",
    "peer",
    "peerDependenciesMeta",
    "version",
];

/// Settings that override the user's settings, so that no script runs and every user resolves the
/// same tree. As environment variables, the settings also reach a nested npm, and npm ignores
/// unknown settings.
const NPM_SETTINGS: [(&str, &str); 18] = [
    ("ignore_scripts", "true"),
    ("allow_git", "none"),
    ("audit", "false"),
    ("bin_links", "true"),
    ("color", "false"),
    ("dry_run", "false"),
    ("fetch_retries", "1"),
    ("fetch_retry_mintimeout", "500"),
    ("fund", "false"),
    ("global", "false"),
    ("install_strategy", "hoisted"),
    ("json", "false"),
    ("legacy_peer_deps", "false"),
    ("lockfile_version", "3"),
    ("loglevel", "error"),
    ("package_lock", "true"),
    ("save", "true"),
    ("update_notifier", "false"),
];

pub(super) const PROGRAM_DIRECTORY: &str = "node_modules/.bin";

const RUNTIMES: [&str; 8] = ["node", "bun", "deno", "tsx", "npx", "npm", "pnpm", "yarn"];
const SCRIPT_EXTENSIONS: [&str; 5] = [".js", ".mjs", ".cjs", ".ts", ".mts"];

/// The `package.json` of a server that is part of an installed package.
#[derive(Debug, Clone)]
pub struct NpmProject {
    requirements: NpmEntry,
    /// The package's own lockfile, whose versions are kept.
    lockfile: Option<Blob>,
}

impl NpmProject {
    /// Returns the project of `server`, whose package has `files`, if `server` is a JavaScript
    /// program with dependencies that the package does not contain.
    pub fn find(server: &Server, files: &FileList) -> Option<Self> {
        let Transport::Stdio { command, args, .. } = &server.transport else { return None };
        let iter_words = || [command].into_iter().chain(args);
        let is_script = |path: &&str| SCRIPT_EXTENSIONS.iter().any(|suffix| path.ends_with(suffix));
        let script = iter_words().filter_map(strip_package_root).find(is_script);
        if script.is_none() && !RUNTIMES.contains(&command.to_string().as_str()) {
            return None;
        }
        let path = script.or_else(|| iter_words().find_map(strip_package_root)).unwrap_or_default();
        let find_file = |directory: &Path, name: &str| {
            let expected_path = directory.join(name);
            let is_expected = |path: &RelPath| Path::new(path.as_str()) == expected_path;
            files.iter().find(|(path, _)| is_expected(path)).map(|(_, blob)| blob)
        };
        // A `package.json` in a build directory often has only a `type`.
        let (directory, requirements) = Path::new(path).ancestors().find_map(|directory| {
            let requirements = read_requirements(find_file(directory, "package.json")?)?;
            Some((directory, requirements))
        })?;
        let modules_directory = directory.join("node_modules");
        if files.iter().any(|(path, _)| Path::new(path.as_str()).starts_with(&modules_directory)) {
            return None;
        }
        let lockfile = ["npm-shrinkwrap.json", "package-lock.json"]
            .into_iter()
            .find_map(|name| find_file(directory, name).cloned());
        Some(Self { requirements, lockfile })
    }

    pub(super) fn format_source(&self) -> String {
        let lockfile = self.lockfile.as_ref().map(|blob| blob.state.digest);
        format!("package.json:{}", Digest::of(json!([self.requirements, lockfile]).to_string()))
    }
}

/// Returns the path that `word` names in the package, if it starts with the package's root.
fn strip_package_root(word: &Template) -> Option<&str> {
    match &word.0[..] {
        [Piece::PackageRoot, Piece::Literal(path)] => Some(path.trim_start_matches('/')),
        _ => None,
    }
}

fn read_requirements(manifest: &Blob) -> Option<NpmEntry> {
    let bytes = manifest.read().ok()?;
    let mut fields: NpmEntry =
        serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)).ok()?;
    fields.retain(|key, value| {
        value.as_object().is_some_and(|names| !names.is_empty())
            && (REQUIREMENT_KEYS.contains(&key.as_str()) || key == "peerDependenciesMeta")
    });
    fields.values_mut().for_each(Value::sort_all_objects);
    fields.contains_key("dependencies").then_some(fields)
}

pub(super) fn is_requirement(text: &str) -> bool {
    matches!(Spec::parse(text), Ok(Spec::Registry { .. }))
}

pub(super) fn resolve_package(
    package: &ServerPackage,
    directory: &Path,
) -> Result<DependencyTree, FetchError> {
    let name = package.get_name();
    let range = package.requirement[name.len()..].strip_prefix('@').unwrap_or("latest");
    let create_root =
        |range: &str| NpmEntry::from([("dependencies".into(), json!({ name: range }))]);
    let project = NpmProject { requirements: create_root(range), lockfile: None };
    let mut tree = resolve_project(&project, directory)?;
    let version = find_entry(&tree, name).and_then(|entry| entry.get("version")?.as_str());
    let version = version.ok_or_else(|| create_invalid_tree_error(name))?.to_owned();
    tree.npm.insert(String::new(), create_root(&version));
    Ok(DependencyTree { version: Some(version), ..tree })
}

pub(super) fn resolve_project(
    project: &NpmProject,
    directory: &Path,
) -> Result<DependencyTree, FetchError> {
    #[derive(Deserialize)]
    struct PackageLock {
        packages: BTreeMap<String, NpmEntry>,
    }
    check_requirements(&project.requirements)?;
    let lockfile = directory.join("package-lock.json");
    fs::write(directory.join("package.json"), json!(project.requirements).to_string())?;
    if let Some(blob) = &project.lockfile {
        fs::write(&lockfile, blob.read()?)?;
    }
    run_npm(&["install", "--package-lock-only", "--prefer-online"], directory)?;
    let PackageLock { packages: mut npm } =
        serde_json::from_slice(&fs::read(&lockfile)?).map_err(io::Error::from)?;
    // The shrinkwrap file of a dependency may list its development dependencies too.
    npm.retain(|_, entry| !entry.contains_key("extraneous") && !entry.contains_key("dev"));
    for entry in npm.values_mut() {
        entry.retain(|key, _| is_kept_key(key));
        entry.values_mut().for_each(Value::sort_all_objects);
    }
    npm.insert(String::new(), project.requirements.clone());
    check_entries(&npm)?;
    Ok(DependencyTree { npm, ..DependencyTree::default() })
}

/// Installs `tree` in `directory`, and returns the programs of its package `name`.
pub(super) fn install_tree(
    tree: &DependencyTree,
    name: Option<&str>,
    is_offline: bool,
    directory: &Path,
) -> Result<Programs, FetchError> {
    check_entries(&tree.npm)?;
    let root = tree.npm.get("").ok_or_else(|| create_invalid_tree_error(""))?;
    let lockfile = json!({ "lockfileVersion": 3, "requires": true, "packages": tree.npm });
    fs::create_dir(directory)?;
    fs::write(directory.join("package.json"), json!(root).to_string())?;
    fs::write(directory.join("package-lock.json"), lockfile.to_string())?;
    run_npm(if is_offline { &["ci", "--offline"] } else { &["ci"] }, directory)?;
    let Some(name) = name else { return Ok(Programs::new()) };
    // An entry with a `name` field would install a different package than the plan shows.
    let is_expected = |entry: &&NpmEntry| {
        !entry.contains_key("name") && entry.get("version") == Some(&json!(tree.version))
    };
    let entry = find_entry(tree, name)
        .filter(is_expected)
        .ok_or_else(|| create_invalid_tree_error(name))?;
    let mut programs =
        Vec::from_iter(entry.get("bin").and_then(Value::as_object).into_iter().flatten());
    programs.retain(|(program, _)| is_segment(program));
    // As in `npx`, several names for one file count as one program.
    let is_single_file = programs.windows(2).all(|pair| pair[0].1 == pair[1].1);
    let default = programs.first().filter(|_| is_single_file).map(|(program, _)| ("", *program));
    let names = programs.iter().map(|(program, _)| (program.as_str(), *program)).chain(default);
    Ok(names
        .map(|(key, name)| (key.into(), vec![Path::new(PROGRAM_DIRECTORY).join(name)]))
        .collect())
}

fn find_entry<'a>(tree: &'a DependencyTree, name: &str) -> Option<&'a NpmEntry> {
    tree.npm.get(&format!("node_modules/{name}"))
}

fn is_kept_key(key: &str) -> bool {
    ENTRY_KEYS.contains(&key) || REQUIREMENT_KEYS.contains(&key)
}

/// Rejects entries that are not registry packages with an integrity. A lockfile is untrusted input.
fn check_entries(entries: &BTreeMap<String, NpmEntry>) -> Result<(), FetchError> {
    entries.values().try_for_each(check_requirements)?;
    for (path, entry) in entries {
        let get_text = |key| entry.get(key).and_then(Value::as_str);
        let is_package = path.starts_with("node_modules/")
            && path.split('/').all(|segment| !segment.starts_with('.'))
            && get_text("version").is_some_and(is_version)
            && get_text("name").is_none_or(is_requirement)
            && (get_text("integrity").is_some() || entry.contains_key("inBundle"));
        if !(is_package || path.is_empty()) || !entry.keys().all(|key| is_kept_key(key)) {
            return Err(create_invalid_tree_error(path));
        }
    }
    Ok(())
}

/// Rejects a dependency on a repository, URL or path, which has no portable pin or runs scripts.
fn check_requirements(entry: &NpmEntry) -> Result<(), FetchError> {
    let mut pending_requirements: Vec<_> =
        entry.iter().filter(|(key, _)| REQUIREMENT_KEYS.contains(&key.as_str())).collect();
    while let Some((name, value)) = pending_requirements.pop() {
        match value {
            Value::Object(members) => pending_requirements.extend(members),
            Value::String(range) if is_registry_range(range) => {}
            _ => {
                let message = format!("the dependency `{name}` is not from an npm registry");
                return Err(FetchError::Rejected(Diagnostic::error(message)));
            }
        }
    }
    Ok(())
}

fn is_registry_range(range: &str) -> bool {
    // `$NAME` refers to a dependency in `overrides`.
    match range.strip_prefix("npm:").or(range.strip_prefix('$')) {
        Some(requirement) => is_requirement(requirement),
        // Published packages use `workspace:` ranges for optional peers, which npm does not
        // install.
        None => {
            range.is_empty() || is_version(range) || ["workspace:*", "workspace:^"].contains(&range)
        }
    }
}

fn run_npm(args: &[&str], directory: &Path) -> Result<(), FetchError> {
    let mut npm = Command::new("npm");
    npm.args(args).args(["--ignore-scripts", "--include=optional", "--include=peer", "--prefix"]);
    npm.arg(directory).current_dir(directory);
    npm.envs(NPM_SETTINGS.map(|(name, value)| (format!("npm_config_{name}"), value)));
    run_command(&mut npm)?.map(drop).map_err(|stderr| create_npm_error(&stderr))
}
