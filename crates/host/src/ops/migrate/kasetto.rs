//! Reads `kasetto.yaml` and `kasetto.lock`, which records content hashes and no commits.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Result};
use entry::KASETTO_REGION_PREFIX;
use harness::Scope;
use package::{Name, Request, SourceSpec};
use protocol::{Digest, RelPath};
use serde_json::Value;
use workspace::Workspace;

use super::{
    hashes::DirectoryHashAlgorithm,
    kasetto_bases::{LIST_KEYS, merge_bases},
    kasetto_copies::SourceVersions,
    setup::{
        ForeignPackage, ForeignSetup, format_revision, list_items, list_strings, parse_remote_spec,
        read_data_file, to_local_spec,
    },
};
use crate::{ops::browse::SourceBrowser, plan::ForeignBlock};

/// The lists of Markdown components, each with its kind. A list's key is also its directory.
const MARKDOWN_LISTS: [(&str, &str); 3] =
    [("commands", "command"), ("agents", "agent"), ("instructions", "instruction")];

/// The lockfile of one scope, and the directories that paths are relative to.
struct KasettoFiles<'a> {
    directory: &'a Path,
    output_root: &'a Path,
    home: &'a Path,
    lock: Value,
}

/// One item of a list in the config: a source, and what is selected from it.
struct Selection<'a> {
    source: &'a str,
    spec: SourceSpec,
    /// The names, each with its directory; `None` for `*`.
    items: Option<Vec<(&'a str, Option<&'a str>)>>,
}

pub(super) fn read_setup(
    browser: &SourceBrowser<'_>,
    workspace: &Workspace,
    data_home: &Path,
) -> Result<Option<ForeignSetup>> {
    let (dirs, root) = (&workspace.machine.dirs, workspace.root.as_path());
    let (directory, lock_directory, output_root) = match workspace.scope {
        Scope::Project => (root.to_owned(), root.to_owned(), root),
        Scope::User => {
            (dirs.config.with_file_name("kasetto"), data_home.join("kasetto"), dirs.home.as_path())
        }
    };
    let mut setup = ForeignSetup::new(directory.join("kasetto.yaml"));
    let Some(config) = read_data_file(&setup.file)? else { return Ok(None) };
    let lock = read_data_file(&lock_directory.join("kasetto.lock"))?.unwrap_or_default();
    let files = KasettoFiles { directory: &directory, output_root, home: &dirs.home, lock };
    let download_file = |url: &str| browser.with_loader(&(), |loader| loader.download_file(url));
    let config = merge_bases(config, &download_file, &mut setup);
    setup.harnesses = list_strings(&config["agent"]);
    for key in LIST_KEYS {
        for item in list_items(&config[key]) {
            if let Some(servers) = item["servers"].as_object() {
                setup.servers.extend(servers.clone());
                continue;
            }
            match files.read_selection(item, key) {
                Ok(selection) => match files.list_packages(key, &selection) {
                    packages if packages.is_empty() && selection.items.is_none() => {
                        let cause = format!("`kasetto.lock` lists none of its {key}");
                        let hint = "run `kasetto sync`, and migrate again";
                        setup.skip_item(selection.source, Diagnostic::error(cause).hint(hint));
                    }
                    packages => {
                        let blocks = files.read_assets(key, &selection, browser, &mut setup);
                        let add_blocks =
                            |package| ForeignPackage { blocks: blocks.clone(), ..package };
                        setup.packages.extend(packages.into_iter().map(add_blocks));
                    }
                },
                Err(cause) => setup.skip_item(item["source"].as_str().unwrap_or(key), cause),
            }
        }
    }
    files.read_installed_state(&mut setup);
    Ok(Some(setup))
}

impl KasettoFiles<'_> {
    fn read_selection<'a>(&self, item: &'a Value, key: &str) -> Result<Selection<'a>, Diagnostic> {
        let source =
            item["source"].as_str().ok_or_else(|| Diagnostic::error("it has no `source`"))?;
        let rev = format_revision(&item["ref"]).or_else(|| format_revision(&item["branch"]));
        let spec = match source.contains("://") {
            true => parse_remote_spec(source, rev.as_deref())?,
            false => to_local_spec(source, self.directory, self.home),
        };
        let subdir = item["sub-dir"].as_str().or(item["sub_dir"].as_str());
        let to_item = |entry: &'a Value| {
            Some((entry.as_str().or(entry["name"].as_str())?, entry["path"].as_str()))
        };
        let items =
            (item[key] != "*").then(|| list_items(&item[key]).iter().filter_map(to_item).collect());
        Ok(Selection { source, spec: spec.with_subdir(subdir.unwrap_or_default())?, items })
    }

    fn list_packages(&self, key: &str, selection: &Selection<'_>) -> Vec<ForeignPackage> {
        let Selection { source, spec, items } = selection;
        let create_package = |name: &str, candidate_paths: &[String]| ForeignPackage {
            candidate_paths: candidate_paths.to_vec(),
            ..ForeignPackage::new(name, spec.clone())
        };
        let source_name = spec.source.name();
        let list_selected_items = |kind: &str| {
            let assets = self
                .iter_records("assets")
                .filter(|asset| asset["source"] == *source && get_kind(asset) == Some(kind));
            let locked_assets = assets.filter_map(|asset| Some((asset["name"].as_str()?, None)));
            items.clone().unwrap_or_else(|| locked_assets.collect())
        };
        match (key, items) {
            ("skills", None) => vec![ForeignPackage {
                skill_directories: self.list_skill_directories(source, None),
                ..create_package(source_name.as_str(), &["skills".to_owned(), String::new()])
            }],
            ("skills", Some(items)) => {
                let to_package = |&(name, path): &(&str, Option<&str>)| {
                    let parents = path.map_or(vec!["skills", ""], |path| vec![path]);
                    let paths = parents.iter().map(|parent| format!("./{parent}/{name}"));
                    let paths: Vec<_> = paths.chain(path.is_none().then(String::new)).collect();
                    let skill_directories = self.list_skill_directories(source, Some(name));
                    ForeignPackage { skill_directories, ..create_package(name, &paths) }
                };
                items.iter().map(to_package).collect()
            }
            ("mcps", _) => {
                let to_package = |(name, path): (&str, Option<&str>)| {
                    let stem = name.strip_suffix(".json").unwrap_or(name);
                    let parents = path.map_or(vec!["mcps", "."], |path| vec![path]);
                    let paths: Vec<_> =
                        parents.iter().map(|parent| format!("{parent}/{stem}.json")).collect();
                    create_package(stem, &paths)
                };
                list_selected_items("mcp").into_iter().map(to_package).collect()
            }
            ("plugins", _) => {
                let to_package = |(name, _): (&str, _)| ForeignPackage {
                    only: vec![name.to_owned()],
                    is_plugin: true,
                    ..ForeignPackage::new(name, spec.clone())
                };
                let select_all = || {
                    vec![ForeignPackage {
                        name: source_name.to_string(),
                        ..to_package(("*", None))
                    }]
                };
                items.as_ref().map_or_else(select_all, |items| {
                    items.iter().copied().map(to_package).collect()
                })
            }
            _ => {
                let kind = MARKDOWN_LISTS
                    .iter()
                    .find(|(list, _)| *list == key)
                    .map_or(key, |(_, kind)| kind);
                let (items_with_path, items_without_path): (Vec<_>, Vec<_>) =
                    list_selected_items(kind).into_iter().partition(|(_, path)| path.is_some());
                let to_package = |(name, path): (&str, Option<&str>)| {
                    let paths = ["md", "mdc"]
                        .map(|extension| format!("{}/{name}.{extension}", path.unwrap_or(key)));
                    create_package(name, &paths)
                };
                let to_selector =
                    |(name, _): (&str, _)| Some(format!("{kind}:{}", Name::slugify(name)?));
                let only: Vec<_> = items_without_path.into_iter().filter_map(to_selector).collect();
                let named_package = (!only.is_empty()).then(|| ForeignPackage {
                    only,
                    ..ForeignPackage::new(&format!("{source_name}-{key}"), spec.clone())
                });
                items_with_path.into_iter().map(to_package).chain(named_package).collect()
            }
        }
    }

    /// Lists the installed copies of the skill `name` of `source`, or of all its skills.
    fn list_skill_directories(&self, source: &str, name: Option<&str>) -> Vec<PathBuf> {
        (self.iter_records("skills"))
            .filter(|skill| {
                skill["source"] == source && name.is_none_or(|name| skill["skill"] == name)
            })
            .flat_map(|skill| self.list_destinations(skill))
            .filter(|directory| directory.is_dir())
            .collect()
    }

    fn read_installed_state(&self, setup: &mut ForeignSetup) {
        for skill in self.iter_records("skills") {
            let expected = skill["hash"].as_str().unwrap_or_default();
            for directory in self.list_destinations(skill) {
                setup.unedited_files.extend(
                    DirectoryHashAlgorithm::Kasetto.list_matching_files(&directory, expected),
                );
            }
        }
        for asset in self.iter_records("assets").filter(|asset| get_kind(asset) == Some("mcp")) {
            for name in split_destinations(asset) {
                setup.installed_servers.insert(name.to_owned());
                // Without a definition, every entry counts as edited.
                setup.declared_servers.entry(name.to_owned()).or_default();
            }
        }
    }

    /// Compares the installed assets of `selection`, an item of the list `key`, with their source
    /// files. Adds the unedited files and the server definitions to `setup`, and returns the blocks.
    fn read_assets(
        &self,
        key: &str,
        selection: &Selection<'_>,
        browser: &SourceBrowser<'_>,
        setup: &mut ForeignSetup,
    ) -> Vec<ForeignBlock> {
        let kind = key.trim_end_matches('s');
        let assets: Vec<_> = (self.iter_records("assets"))
            .filter(|asset| asset["source"] == selection.source && get_kind(asset) == Some(kind))
            .filter_map(|asset| Some((asset, selection.list_source_paths(key, asset)?)))
            .collect();
        if assets.is_empty() || key == "plugins" {
            return Vec::new();
        }
        let paths: Vec<_> = assets.iter().flat_map(|(_, paths)| paths.clone()).collect();
        let (source, subdir) = selection.spec.clone().into_location();
        let request = Request { subdir, ..Request::from_source(source) };
        // The load of the package reports an unreachable source, unless the package is excluded.
        let source_files = browser.with_loader(&(), |loader| loader.read_files(&request, &paths));
        let (source_files, mut blocks) = (source_files.unwrap_or_default(), Vec::new());
        for (asset, paths) in assets {
            let source_file = paths.iter().find_map(|path| source_files.get(path));
            if kind == "mcp" {
                let parse_pack =
                    |bytes: &Vec<u8>| package::parse_data_file(Path::new("pack.json"), bytes).ok();
                let pack = source_file.and_then(parse_pack).unwrap_or_default();
                let servers = pack["mcpServers"].as_object().cloned();
                setup.declared_servers.extend(servers.unwrap_or_default());
                continue;
            }
            let mut copies: Vec<_> = (split_destinations(asset))
                .filter(|path| !path.starts_with("agg:"))
                .map(|path| self.output_root.join(path.trim_start_matches("file:")))
                .collect();
            let locked_hash = asset["hash"].as_str().unwrap_or_default();
            let versions =
                SourceVersions::collect(source_file.map(Vec::as_slice), locked_hash, &copies);
            copies.retain(|path| versions.matches_file(path, kind));
            setup.unedited_files.append(&mut copies);
            blocks.extend(self.list_blocks(selection.source, asset, &versions));
        }
        blocks
    }

    /// Lists the blocks in shared files of `asset`, which is from `source`.
    fn list_blocks(
        &self,
        source: &str,
        asset: &Value,
        versions: &SourceVersions<'_>,
    ) -> Vec<ForeignBlock> {
        let name = asset["name"].as_str().unwrap_or_default();
        let Some(instruction) = Name::slugify(name) else { return Vec::new() };
        let suffix = Digest::of(format!("{source}::{name}")).to_hex();
        let name = format!("{KASETTO_REGION_PREFIX}{name}-{suffix:.8}");
        let files: BTreeSet<_> = (split_destinations(asset))
            .filter_map(|path| {
                self.output_root.join(path.strip_prefix("agg:")?).canonicalize().ok()
            })
            .collect();
        let to_block = |file: PathBuf| ForeignBlock {
            is_edited: !versions.matches_block(&file, &name),
            file,
            name: name.clone(),
            instruction: instruction.clone(),
        };
        files.into_iter().map(to_block).collect()
    }

    fn iter_records(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.lock[key].as_object().into_iter().flat_map(|records| records.values())
    }

    fn list_destinations(&self, record: &Value) -> Vec<PathBuf> {
        split_destinations(record).map(|path| self.output_root.join(path)).collect()
    }
}

impl Selection<'_> {
    /// Lists the candidate paths of the source file of `asset` in the list `key`. Returns `None` if
    /// the asset is not selected.
    fn list_source_paths(&self, key: &str, asset: &Value) -> Option<Vec<String>> {
        let name = asset["name"].as_str()?.trim_end_matches(".json");
        let directory = match &self.items {
            Some(items) => items.iter().find(|(item, _)| item.trim_end_matches(".json") == name)?.1,
            None => None,
        };
        let stem = name.replace(':', "/");
        let extensions: &[&str] = if key == "mcps" { &["json"] } else { &["md", "mdc"] };
        let paths = [directory.unwrap_or(key), "."].into_iter().flat_map(|directory| {
            let stem = &stem;
            extensions.iter().map(move |extension| format!("{directory}/{stem}.{extension}"))
        });
        let to_relative = |path: String| RelPath::new(path.trim_start_matches("./")).ok();
        Some(paths.filter_map(to_relative).map(|path| path.to_string()).collect())
    }
}

fn split_destinations(record: &Value) -> impl Iterator<Item = &str> {
    record["destination"].as_str().unwrap_or_default().split(',').filter(|path| !path.is_empty())
}

/// Returns the kind of the lockfile's `asset`, in the singular.
fn get_kind(asset: &Value) -> Option<&str> {
    asset["kind"].as_str().map(|kind| kind.trim_end_matches('s'))
}
