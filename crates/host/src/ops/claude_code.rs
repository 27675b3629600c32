//! Reads Claude Code's records of its marketplaces, plugins and servers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    slice,
};

use harness::{CLAUDE_CODE, Scope};
use package::{Source, SourceSpec};
use protocol::RelPath;
use providerctl_fs::durable;
use serde_json::{Map, Value};
use workspace::Workspace;

/// The name and repository of the marketplace that is built into Claude Code.
const OFFICIAL_MARKETPLACE: (&str, &str) =
    ("claude-plugins-official", "https://github.com/anthropics/claude-plugins-official");

/// The files of Claude Code that apply to one workspace.
pub(crate) struct ClaudeCodeFiles<'a> {
    workspace: &'a Workspace,
    /// The directory of the user's configuration.
    home: PathBuf,
    /// The file that stores the servers of the user and the private servers of each project.
    pub state_file: PathBuf,
}

/// A marketplace that is registered in Claude Code.
pub(crate) struct Marketplace {
    pub name: String,
    pub spec: SourceSpec,
    /// The directory of Claude Code's clone, if it exists.
    pub clone_directory: Option<PathBuf>,
}

impl<'a> ClaudeCodeFiles<'a> {
    pub(crate) fn new(workspace: &'a Workspace) -> Self {
        let homes = &workspace.machine.homes;
        let target = harness::get_builtin_layout(CLAUDE_CODE)
            .and_then(|layout| layout.resolve_target(Scope::User, homes, &workspace.root));
        let state_file = target.as_ref().zip(RelPath::new(".claude.json").ok());
        let state_file = state_file.map(|(target, path)| target.resolve_path(&path));
        let home = target.map(|target| target.dir).unwrap_or_default();
        Self { workspace, home, state_file: state_file.unwrap_or_default() }
    }

    /// Returns the absolute form of `path`, which is relative to Claude Code's directory of the
    /// scope.
    pub(crate) fn resolve_path(&self, path: &RelPath) -> PathBuf {
        match self.workspace.scope {
            Scope::Project => self.workspace.root.join(path),
            Scope::User => self.home.join(path),
        }
    }

    /// Returns the record of each installed plugin of the workspace, by `PLUGIN@MARKETPLACE`.
    pub(crate) fn list_installations(&self) -> BTreeMap<String, Value> {
        let file = read_json(&self.home.join("plugins/installed_plugins.json"));
        let is_in_workspace = |record: &&Value| match record["projectPath"].as_str() {
            Some(path) => self.is_project(path),
            None => self.workspace.scope == Scope::User,
        };
        let find_record = |(id, records): (&String, &Value)| {
            // Version 1 of the file has one record for each plugin.
            let records = records.as_array().map_or(slice::from_ref(records), Vec::as_slice);
            Some((id.clone(), records.iter().find(is_in_workspace)?.clone()))
        };
        file["plugins"].as_object().into_iter().flatten().filter_map(find_record).collect()
    }

    /// Returns the servers that `claude mcp add` has written for the user, or privately for the
    /// project.
    pub(crate) fn list_servers(&self) -> Map<String, Value> {
        let state = read_json(&self.state_file);
        let mut projects = state["projects"].as_object().into_iter().flatten();
        let table = match self.workspace.scope {
            Scope::Project => {
                projects.find(|(path, _)| self.is_project(path)).map(|(_, table)| table)
            }
            Scope::User => Some(&state),
        };
        table.and_then(|table| table["mcpServers"].as_object()).cloned().unwrap_or_default()
    }

    fn is_project(&self, path: &str) -> bool {
        self.workspace.scope == Scope::Project
            && Path::new(path).canonicalize().is_ok_and(|path| path == self.workspace.root)
    }

    /// Lists the registered marketplaces, and then those that only a settings file declares.
    pub(crate) fn list_marketplaces(&self) -> Vec<Marketplace> {
        let mut settings_files = vec![self.home.join("settings.json")];
        if self.workspace.scope == Scope::Project {
            let names = [".claude/settings.local.json", ".claude/settings.json"];
            settings_files.extend(names.map(|name| self.workspace.root.join(name)));
        }
        let declared_marketplaces =
            settings_files.iter().map(|path| read_json(path)["extraKnownMarketplaces"].clone());
        let registered_marketplaces = read_json(&self.home.join("plugins/known_marketplaces.json"));
        let mut marketplaces: Vec<Marketplace> = Vec::new();
        for table in [registered_marketplaces].into_iter().chain(declared_marketplaces) {
            for (name, record) in table.as_object().into_iter().flatten() {
                let is_new = marketplaces.iter().all(|marketplace| marketplace.name != *name);
                let Some(spec) = self.parse_source(&record["source"]).filter(|_| is_new) else {
                    continue;
                };
                let clone_directory = (record["installLocation"].as_str().map(PathBuf::from))
                    .filter(|path| !matches!(spec.source, Source::Path(_)) && path.is_dir());
                marketplaces.push(Marketplace { name: name.clone(), spec, clone_directory });
            }
        }
        marketplaces
    }

    /// Parses the `source` of a marketplace, unless it is a bare `marketplace.json` on a server.
    fn parse_source(&self, source: &Value) -> Option<SourceSpec> {
        let subdir = source["path"]
            .as_str()
            .filter(|_| source["source"] == "github" || source["source"] == "git");
        let rev = source["ref"].as_str().map(str::to_owned);
        let source = match source["source"].as_str()? {
            "github" => {
                Source::Git { url: format!("https://github.com/{}", source["repo"].as_str()?), rev }
            }
            "git" => Source::Git { url: source["url"].as_str()?.to_owned(), rev },
            "npm" => Source::Npm(source["package"].as_str()?.to_owned()),
            "directory" | "file" => {
                Source::Path(self.workspace.root.join(source["path"].as_str()?))
            }
            _ => return None,
        };
        source.check().ok()?;
        let subdir = subdir.map(|path| path.trim_end_matches(".claude-plugin/marketplace.json"));
        SourceSpec::from(source).with_subdir(subdir.unwrap_or_default()).ok()
    }
}

pub(crate) fn get_official_marketplace() -> Marketplace {
    let (name, url) = OFFICIAL_MARKETPLACE;
    let source = Source::Git { url: url.to_owned(), rev: None };
    Marketplace { name: name.to_owned(), spec: source.into(), clone_directory: None }
}

/// Reads the JSON file at `path`. A missing or malformed file is `null`.
pub(crate) fn read_json(path: &Path) -> Value {
    let bytes = durable::read_file(path).ok().flatten().unwrap_or_default();
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .unwrap_or_default()
}
