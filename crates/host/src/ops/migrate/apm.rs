//! Reads the `apm.yml` and `apm.lock.yaml` of the Agent Package Manager.

use std::path::Path;

use diagnostics::{Diagnostic, Result};
use harness::Scope;
use mcp::DefinitionOptions;
use package::{Revision, Source, SourceSpec};
use protocol::RelPath;
use serde_json::Value;
use workspace::Workspace;

use super::{
    apm_hooks::{list_merged_hooks, to_hook_file},
    hashes::has_text_digest,
    setup::{
        ForeignPackage, ForeignSetup, RegistryRelease, RegistryServer, format_revision, list_items,
        list_strings, parse_remote_spec, read_data_file, to_local_spec,
    },
};

const DEFAULT_HOST: &str = "github.com";

/// The files of one APM project, or of the user's installation.
struct ApmFiles<'a> {
    /// The directory of the manifest.
    directory: &'a Path,
    home: &'a Path,
    manifest: Value,
    lock: Value,
}

pub(super) fn read_setup(workspace: &Workspace) -> Result<Option<ForeignSetup>> {
    let home = &workspace.machine.dirs.home;
    let (directory, output_root) = match workspace.scope {
        Scope::Project => (workspace.root.clone(), workspace.root.as_path()),
        Scope::User => (home.join(".apm"), home.as_path()),
    };
    let mut setup = ForeignSetup::new(directory.join("apm.yml"));
    let Some(manifest) = read_data_file(&setup.file)? else { return Ok(None) };
    let lock = read_data_file(&directory.join("apm.lock.yaml"))?.unwrap_or_default();
    let files = ApmFiles { directory: &directory, home, manifest, lock };
    for section in ["dependencies", "devDependencies"].map(|key| &files.manifest[key]) {
        for dependency in list_items(&section["apm"]) {
            match files.read_package(dependency) {
                Ok(package) => {
                    let harnesses = list_harnesses(&dependency["targets"]);
                    setup.packages.push(ForeignPackage { harnesses, ..package });
                }
                Err(cause) => setup.skip_item(get_dependency_name(dependency), cause),
            }
        }
        list_items(&section["mcp"]).iter().for_each(|server| add_server(&mut setup, server));
    }
    files.add_project_components(&mut setup);
    files.read_installed_state(&mut setup, output_root);
    setup.hooks.extend(list_merged_hooks(workspace, &mut setup.warnings));
    Ok(Some(setup))
}

impl ApmFiles<'_> {
    fn read_package(&self, dependency: &Value) -> Result<ForeignPackage, Diagnostic> {
        if let Some(id) = self.find_registry_id(dependency) {
            return self.read_registry_package(id, dependency);
        }
        let (address, path) =
            match (dependency.as_str().or(dependency["git"].as_str()), dependency["path"].as_str())
            {
                (Some(address), path) => (address, path),
                (None, Some(path)) => return Ok(self.create_local_package(path)),
                (None, None) => return self.read_locked_package(dependency),
            };
        if dependency.is_string() && address.starts_with(['.', '/', '~']) {
            return Ok(self.create_local_package(address));
        }
        let has_host = address.split('/').next().is_some_and(|first| first.contains(['.', ':']));
        let address = match self.manifest["default_host"].as_str().filter(|_| !has_host) {
            Some(host) => format!("{host}/{address}"),
            None => address.to_owned(),
        };
        let spec = parse_remote_spec(&address, format_revision(&dependency["ref"]).as_deref())?;
        let mut spec = spec.with_subdir(path.unwrap_or_default())?;
        let lock_record = self
            .list_lock_records()
            .iter()
            .find(|lock_record| matches_lock_record(&spec, lock_record));
        if let (Some(lock_record), Source::Git { url, .. }, None) =
            (lock_record, &mut spec.source, &spec.subdir)
            && let Some(path) = lock_record["virtual_path"].as_str()
        {
            // Only the lockfile records where the repository of `HOST/GROUP/NAME/PATH` ends.
            let segment_count = path.trim_matches('/').split('/').count();
            let repository = url.trim_end_matches('/').rsplitn(segment_count + 1, '/').last();
            *url = repository.unwrap_or_default().to_owned();
            spec = spec.with_subdir(path)?;
        }
        let last_segment = spec.subdir.as_ref().and_then(|path| path.file_name().split('.').next());
        let name = dependency["alias"].as_str().or(last_segment).map(str::to_owned);
        let mut package =
            ForeignPackage::new(&name.unwrap_or_else(|| spec.source.name().to_string()), spec);
        let skills = list_strings(&dependency["skills"]).into_iter().filter(|name| name != "*");
        package.only = skills.map(|name| format!("skill:{name}")).collect();
        package.revision = lock_record.and_then(get_revision);
        Ok(package)
    }

    /// Returns the `OWNER/NAME` of `dependency`, if APM resolves it from a registry and not from
    /// git.
    fn find_registry_id<'d>(&self, dependency: &'d Value) -> Option<&'d str> {
        let shorthand = dependency.as_str().and_then(|text| Some(text.split_once('#')?.0));
        let is_registry_id = |id: &&str| {
            let has_default = self.manifest["registries"]["default"].is_string();
            self.find_registry_record(id).is_some()
                || has_default
                    && id.matches('/').count() == 1
                    && !id.contains(':')
                    && !id.starts_with(['.', '/', '~'])
        };
        dependency["id"].as_str().or(shorthand.filter(is_registry_id))
    }

    fn find_registry_record(&self, id: &str) -> Option<&Value> {
        (self.list_lock_records().iter())
            .find(|record| record["source"] == "registry" && record["repo_url"] == id)
    }

    /// Reads the registry's package `id` as the repository that its downloaded manifest names.
    fn read_registry_package(
        &self,
        id: &str,
        dependency: &Value,
    ) -> Result<ForeignPackage, Diagnostic> {
        let create_missing_error = || {
            Diagnostic::error(
                "it is from a registry, and is not in `apm.lock.yaml` and `apm_modules`",
            )
            .hint("run `apm install`, and migrate again")
        };
        let version =
            self.find_registry_record(id).and_then(|record| format_revision(&record["version"]));
        let alias = dependency["alias"].as_str();
        let directory = (alias.into_iter().chain([id]).filter_map(|name| RelPath::new(name).ok()))
            .map(|name| self.directory.join("apm_modules").join(name))
            .find(|directory| directory.is_dir());
        let (version, directory) = version.zip(directory).ok_or_else(create_missing_error)?;
        let manifest =
            read_data_file(&directory.join("apm.yml")).ok().flatten().unwrap_or_default();
        let release = RegistryRelease { version, directory };
        let url = manifest["repository"].as_str().or(manifest["repository"]["url"].as_str());
        let url = url.ok_or_else(|| {
            Diagnostic::error("it is from a registry, and its `apm.yml` names no `repository`")
                .hint(release.format_hint())
        })?;
        let range = dependency.as_str().and_then(|text| Some(text.split_once('#')?.1.to_owned()));
        let range = range.or_else(|| format_revision(&dependency["version"]));
        // APM reads a bare version as an exact version, whereas a `rev` would treat it as a tag
        // name.
        let range =
            range.map(|range| match range.starts_with(|first: char| first.is_ascii_digit()) {
                true => format!("={range}"),
                false => range,
            });
        let spec = parse_remote_spec(url.trim_start_matches("git+"), range.as_deref())?;
        let name = alias.or(id.rsplit('/').next()).unwrap_or(id);
        Ok(ForeignPackage {
            candidate_paths: vec![dependency["path"].as_str().unwrap_or_default().to_owned()],
            release: Some(release),
            ..ForeignPackage::new(name, spec)
        })
    }

    /// Reads a dependency on a marketplace's plugin, whose source only the lockfile records.
    fn read_locked_package(&self, dependency: &Value) -> Result<ForeignPackage, Diagnostic> {
        let matches_dependency = |lock_record: &&Value| {
            dependency["marketplace"].is_string()
                && (&lock_record["discovered_via"], &lock_record["marketplace_plugin_name"])
                    == (&dependency["marketplace"], &dependency["name"])
        };
        let lock_record =
            self.list_lock_records().iter().find(matches_dependency).unwrap_or(&Value::Null);
        let spec = match (lock_record["local_path"].as_str(), format_url(lock_record)) {
            (Some(path), _) => to_local_spec(path, self.directory, self.home),
            (None, Some(url)) => {
                let path = lock_record["virtual_path"].as_str().unwrap_or_default();
                let rev = format_revision(&lock_record["resolved_ref"]);
                let source = Source::Git { url, rev };
                source.check()?;
                SourceSpec::from(source).with_subdir(path)?
            }
            (None, None) => {
                return Err(Diagnostic::error("`apm.lock.yaml` records no repository for it")
                    .hint("add its repository with `providerctl add`"));
            }
        };
        let revision = get_revision(lock_record);
        Ok(ForeignPackage {
            revision,
            ..ForeignPackage::new(get_dependency_name(dependency), spec)
        })
    }

    fn create_local_package(&self, path: &str) -> ForeignPackage {
        let spec = to_local_spec(path, self.directory, self.home);
        ForeignPackage::new(spec.source.name().as_str(), spec.clone())
    }

    /// Adds the components that the project itself stores in `.apm`.
    fn add_project_components(&self, setup: &mut ForeignSetup) {
        let content = self.directory.join(".apm");
        let has_components =
            ["skills", "agents", "instructions"].iter().any(|name| content.join(name).is_dir());
        let prompts = content.join("prompts");
        let packages =
            [(has_components, "apm", content), (prompts.is_dir(), "apm-prompts", prompts)];
        for (_, name, path) in packages.into_iter().filter(|(exists, ..)| *exists) {
            setup.packages.push(ForeignPackage::new(name, Source::Path(path).into()));
        }
    }

    /// Adds the harnesses, files, servers and commits that the lockfile records.
    fn read_installed_state(&self, setup: &mut ForeignSetup, output_root: &Path) {
        let deployed_files =
            list_items(&self.lock["deployments"]).iter().filter(|item| item["target"] != "mcp");
        let lists = [&self.manifest["targets"], &self.manifest["target"]];
        setup.harnesses.extend(
            lists
                .into_iter()
                .chain(deployed_files.map(|item| &item["target"]))
                .flat_map(list_harnesses),
        );
        setup.installed_servers.extend(list_strings(&self.lock["mcp_servers"]));
        let configs = self.lock["mcp_configs"].as_object().into_iter().flatten();
        let definitions = configs.filter(|(_, config)| is_self_defined(config));
        setup
            .declared_servers
            .extend(definitions.map(|(name, config)| (get_server_name(name), config.clone())));
        let records = self
            .list_lock_records()
            .iter()
            .map(|lock_record| (lock_record, "deployed_file_hashes"));
        for (record, key) in records.chain([(&self.lock, "local_deployed_file_hashes")]) {
            for (relative_path, digest) in record[key].as_object().into_iter().flatten() {
                let path = output_root.join(relative_path);
                if has_text_digest(&path, digest.as_str().unwrap_or_default()) {
                    setup.unedited_files.push(path);
                    setup.hooks.extend(to_hook_file(relative_path, record));
                }
            }
        }
        for lock_record in self
            .list_lock_records()
            .iter()
            .filter(|lock_record| lock_record["depth"].as_u64() > Some(1))
        {
            setup.dependency_commits.extend(format_url(lock_record).zip(get_revision(lock_record)));
        }
    }

    fn list_lock_records(&self) -> &[Value] {
        list_items(&self.lock["dependencies"])
    }
}

fn add_server(setup: &mut ForeignSetup, dependency: &Value) {
    let name = get_dependency_name(dependency);
    setup.server_harnesses.insert(get_server_name(name), list_harnesses(&dependency["targets"]));
    let fields = dependency.as_object().filter(|_| is_self_defined(dependency));
    let Some(mut fields) = fields.cloned() else {
        return match read_registry_server(dependency) {
            Ok(server) => setup.registry_servers.push(server),
            Err(error) => error.problems.into_iter().for_each(|cause| setup.skip_item(name, cause)),
        };
    };
    fields.retain(|key, _| !["name", "registry", "targets"].contains(&key.as_str()));
    setup.servers.insert(get_server_name(name), fields.into());
}

/// Returns `true` if `server` has its own definition, and is not from a registry.
fn is_self_defined(server: &Value) -> bool {
    ["command", "url"].iter().any(|key| server.get(key).is_some())
}

fn read_registry_server(dependency: &Value) -> Result<RegistryServer> {
    let list_pairs = |key: &str, separator: &str| -> Vec<_> {
        let members = dependency[key].as_object().into_iter().flatten();
        let format_pair = |(name, value): (&String, &Value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("{name}{separator}{}", text.replace("${env:", "${"))
        };
        members.map(format_pair).collect()
    };
    let full_name = get_dependency_name(dependency);
    let version = format_revision(&dependency["version"]).map(|version| format!("@{version}"));
    Ok(RegistryServer {
        reference: format!("{full_name}{}", version.unwrap_or_default()),
        registry_url: dependency["registry"].as_str().map(str::to_owned),
        options: DefinitionOptions::parse(
            &list_pairs("env", "="),
            &list_pairs("headers", ":"),
            None,
        )?,
        name: get_server_name(full_name),
    })
}

/// Returns the name under which APM installs the server `full_name`.
fn get_server_name(full_name: &str) -> String {
    full_name.rsplit('/').next().unwrap_or(full_name).to_owned()
}

/// Lists the harnesses in `targets`, a list or a comma-separated string.
fn list_harnesses(targets: &Value) -> Vec<String> {
    let to_harness = |target: &str| match target.trim() {
        "vscode" | "agents" => "copilot".to_owned(),
        "agy" => "antigravity".to_owned(),
        other => other.to_owned(),
    };
    list_strings(targets).iter().flat_map(|list| list.split(',')).map(to_harness).collect()
}

/// Returns the URL of the repository of `lock_record`.
fn format_url(lock_record: &Value) -> Option<String> {
    let host = lock_record["host"].as_str().unwrap_or(DEFAULT_HOST);
    let port = lock_record["port"].as_u64().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("https://{host}{port}/{}", lock_record["repo_url"].as_str()?))
}

fn get_dependency_name(dependency: &Value) -> &str {
    let field = ["git", "name", "id", "path"].into_iter().find_map(|key| dependency[key].as_str());
    dependency.as_str().or(field).unwrap_or_default()
}

fn get_revision(lock_record: &Value) -> Option<Revision> {
    let tag = ["resolved_tag", "resolved_ref"]
        .into_iter()
        .find_map(|key| format_revision(&lock_record[key]));
    Some(Revision { commit: lock_record["resolved_commit"].as_str()?.to_owned(), tag })
}

/// Returns `true` if `lock_record` has the repository and path of `spec`.
fn matches_lock_record(spec: &SourceSpec, lock_record: &Value) -> bool {
    let (Source::Git { url, .. }, Some(repository)) =
        (&spec.source, lock_record["repo_url"].as_str())
    else {
        return false;
    };
    let format_location = |base: &str, path: Option<&str>| {
        let base = base.trim_end_matches('/').trim_end_matches(".git");
        format!("/{base}/{}", path.unwrap_or_default())
            .replace(':', "/")
            .trim_end_matches('/')
            .to_lowercase()
    };
    let actual = format_location(url, spec.subdir.as_ref().map(|path| path.as_str()));
    actual.ends_with(&format_location(repository, lock_record["virtual_path"].as_str()))
}
