//! Scans the paths of each layout for components.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use diagnostics::Diagnostic;
use entry::Document;
use package::{Body, Kind, Loader, Request, Source};
use protocol::{
    RelPath,
    delta::{Slot, Syntax},
};
use serde_json::Value;

use super::{Converted, ImportedBody, Importer, Origin, ScannedCopy, config, prose, server};
use crate::{AgentFormat, CLAUDE_CODE, ConfigFile, Layout, Scope, Target, builtin};

/// Maximum size in bytes of a scanned file. `~/.claude.json` grows with a user's history.
const MAX_FILE_SIZE: u64 = 64 << 20;
const MAX_NESTING_DEPTH: usize = 4;
const PERMISSION_LISTS: [&str; 3] = ["allow", "ask", "deny"];

/// The scanned copies, before merging.
#[derive(Default)]
pub(super) struct ScanResults {
    pub(super) copies: Vec<ScannedCopy>,
    pub(super) skipped: Vec<Diagnostic>,
    pub(super) secrets: package::secret::Variables,
}

struct Scanner<'a> {
    importer: &'a Importer<'a>,
    layout: &'a Layout,
    target: Target,
    results: &'a mut ScanResults,
}

/// Scans the shared layout first, then the layouts in Claude Code's dialect, which need no
/// translation.
pub(super) fn scan_layouts(importer: &Importer) -> ScanResults {
    let mut layouts: Vec<_> =
        std::iter::once(builtin::get_shared_layout()).chain(importer.layouts).collect();
    layouts[1..].sort_by_key(|layout| !layout.dialect.claude_settings);
    let mut results = ScanResults::default();
    for layout in layouts {
        if let Some(target) =
            layout.resolve_target(importer.scope, importer.homes, importer.project_root)
        {
            Scanner { importer, layout, target, results: &mut results }.scan_layout();
        }
    }
    results
}

impl Scanner<'_> {
    fn scan_layout(&mut self) {
        let (paths, dialect) = (self.layout.get_paths(self.importer.scope), &self.layout.dialect);
        paths.skills.iter().for_each(|directory| self.scan_skills(directory));
        let directories = [
            (Kind::Agent, &paths.agents, dialect.agent.suffix.as_str()),
            (Kind::Command, &paths.commands, dialect.command.format.suffix()),
            (Kind::Instruction, &paths.rules, dialect.instruction.rule.suffix()),
        ];
        for (kind, directory, suffix) in directories {
            directory
                .iter()
                .for_each(|directory| self.scan_documents(kind, directory, suffix, &[]));
        }
        paths.instructions.iter().for_each(|file| self.scan_user_text(file));
        if self.layout.id.as_str() == CLAUDE_CODE && self.importer.scope == Scope::Project {
            self.scan_user_text(&builtin::to_path(".claude/CLAUDE.md"));
        }
        if dialect.agent.format == AgentFormat::Permissions {
            paths.settings.iter().for_each(|file| self.scan_inline_components(file));
            let directories = [
                (Kind::Skill, &paths.skills),
                (Kind::Agent, &paths.agents),
                (Kind::Command, &paths.commands),
            ];
            for (kind, directory) in directories {
                directory
                    .iter()
                    .for_each(|directory| self.scan_singular_directory(kind, directory));
            }
        }
        paths.servers.iter().for_each(|file| self.scan_servers(file));
        paths.hooks.iter().for_each(|file| self.scan_hooks(file));
        paths.hook_files.iter().for_each(|directory| self.scan_hook_files(directory));
        if dialect.claude_settings {
            paths.settings.iter().for_each(|file| self.scan_permissions(file));
        }
    }

    /// Scans the directory that OpenCode reads besides `plural`, such as `agent` besides `agents`.
    /// No layout contains it, so its components cannot be adopted.
    fn scan_singular_directory(&mut self, kind: Kind, plural: &RelPath) {
        let singular = plural.as_str().strip_suffix('s').and_then(|path| RelPath::new(path).ok());
        let to_real_path = |path| self.target.resolve_path(path).canonicalize().ok();
        let Some(singular) = singular else { return };
        if self.target.resolve_path(&singular).is_symlink()
            && to_real_path(&singular) == to_real_path(plural)
        {
            return;
        }
        let first_index = self.results.copies.len();
        match kind {
            Kind::Skill => self.scan_skills(&singular),
            _ => self.scan_documents(kind, &singular, ".md", &[]),
        }
        let reason = format!("it is in `{singular}`, and only `{plural}` is managed");
        let copies = self.results.copies[first_index..].iter_mut();
        for converted in copies.flat_map(|copy| &mut copy.converted) {
            converted.keep_reason.get_or_insert_with(|| reason.clone());
        }
    }

    fn scan_skills(&mut self, directory: &RelPath) {
        for path in self.list_dir(directory) {
            let is_skill =
                |dir: &PathBuf| ["SKILL.md", "skill.md"].iter().any(|name| dir.join(name).exists());
            if self.is_managed(&path, None) {
                continue;
            }
            let Some(dir) = self.resolve_real_path(&path).filter(is_skill) else { continue };
            let request = Request::new(self.importer.name.clone(), Source::Path(dir.clone()));
            let load_result =
                Loader::new(&dir).load(&request, &[], None).map_err(|error| error.to_string());
            let (name, converted) =
                match load_result.and_then(|loaded| convert_skill(loaded.package)) {
                    Ok((name, converted)) => (name, Ok(converted)),
                    Err(reason) => (path.file_name().to_owned(), Err(reason)),
                };
            self.add_copy(Kind::Skill, name, &path, None, converted);
        }
    }

    fn scan_documents(&mut self, kind: Kind, directory: &RelPath, suffix: &str, parents: &[&str]) {
        for path in self.list_dir(directory) {
            let name = path.file_name();
            // Copilot also loads an agent whose name ends in plain `.md`.
            let markdown_stem =
                name.strip_suffix(".md").filter(|_| kind == Kind::Agent && suffix.ends_with(".md"));
            let Some(stem) = name.strip_suffix(suffix).or(markdown_stem) else {
                if parents.len() < MAX_NESTING_DEPTH && self.target.resolve_path(&path).is_dir() {
                    self.scan_documents(kind, &path, suffix, &[parents, &[name]].concat());
                }
                continue;
            };
            if stem.eq_ignore_ascii_case("readme") || self.is_managed(&path, None) {
                continue;
            }
            let Some(bytes) = self.read_file(&path) else { continue };
            let qualified_name = [parents, &[stem]].concat().join(":");
            let name = if kind == Kind::Command { qualified_name } else { stem.to_owned() };
            let (name, converted) = prose::parse_component(kind, name, &bytes, self.layout);
            self.add_copy(kind, name, &path, None, converted);
        }
    }

    /// Scans the user's text outside the managed regions of an instruction file.
    fn scan_user_text(&mut self, path: &RelPath) {
        let Some(document) = self.parse_file(path, Syntax::Markdown) else { return };
        let Some(converted) = prose::convert_user_text(&document.extract_foreign_text()) else {
            return;
        };
        let name = match self.importer.scope {
            Scope::Project if path.as_str().starts_with(".claude/") => "claude-directory".into(),
            Scope::Project => path.file_name().trim_end_matches(".md").to_ascii_lowercase(),
            Scope::User => self.layout.id.to_string(),
        };
        self.add_copy(Kind::Instruction, name, path, None, Ok(converted));
    }

    /// Scans the agents and commands that OpenCode's config file defines.
    fn scan_inline_components(&mut self, file: &ConfigFile) {
        for path in file.paths() {
            for (kind, key) in [(Kind::Agent, "agent"), (Kind::Command, "command")] {
                let Some(Value::Object(entries)) = self.read_value(path, file.syntax, &[key])
                else {
                    continue;
                };
                for (name, entry) in entries {
                    let slot = Some(Slot::Key(vec![key.to_owned(), name.clone()]));
                    if !self.is_managed(path, slot.clone()) {
                        let converted =
                            prose::convert_inline_entry(kind, &name, entry, self.layout);
                        self.add_copy(kind, name, path, slot, converted);
                    }
                }
            }
        }
    }

    fn scan_servers(&mut self, file: &ConfigFile) {
        let key = &self.layout.dialect.server.key;
        for path in file.paths() {
            let Some(servers) = self.read_value(path, file.syntax, &[key]) else { continue };
            for (name, slot, value) in server::list_servers(servers, file.syntax, self.layout) {
                let slot = Some(slot);
                if !self.is_managed(path, slot.clone()) {
                    let converted_server = server::convert_server(
                        &name,
                        value,
                        self.layout,
                        &mut self.results.secrets,
                    );
                    self.add_copy(Kind::Mcp, name, path, slot, converted_server);
                }
            }
        }
    }

    fn scan_hooks(&mut self, file: &ConfigFile) {
        let Some(events) = self.read_value(&file.path, file.syntax, &["hooks"]) else { return };
        for (event, item) in config::list_items(&events) {
            let converted_hooks = config::convert_hooks(event, item, self.layout);
            self.add_item(Kind::Hook, file, ["hooks", event], item, converted_hooks);
        }
    }

    /// Scans hook files. Each is replaced whole, so it is imported only if all its hooks convert.
    fn scan_hook_files(&mut self, directory: &RelPath) {
        for path in self.list_dir(directory) {
            if !path.as_str().ends_with(".json") || self.is_managed(&path, None) {
                continue;
            }
            let Some(events) = self.read_value(&path, Syntax::Jsonc, &["hooks"]) else { continue };
            let conversions = config::list_items(&events)
                .map(|(event, item)| config::convert_hooks(event, item, self.layout));
            let hooks = match conversions.collect::<Result<Vec<_>, _>>() {
                Ok(hooks) => hooks.into_iter().map(Ok).collect(),
                Err(reason) => vec![Err(reason)],
            };
            for converted in hooks {
                self.add_copy(Kind::Hook, self.importer.name.to_string(), &path, None, converted);
            }
        }
    }

    /// Scans permission rules only: other settings are personal, and the harness rewrites them.
    fn scan_permissions(&mut self, file: &ConfigFile) {
        let Some(lists) = self.read_value(&file.path, file.syntax, &["permissions"]) else {
            return;
        };
        for (list, rule) in
            config::list_items(&lists).filter(|(list, _)| PERMISSION_LISTS.contains(list))
        {
            self.add_item(
                Kind::Setting,
                file,
                ["permissions", list],
                rule,
                config::convert_rule(list, rule),
            );
        }
    }

    fn add_item(
        &mut self,
        kind: Kind,
        file: &ConfigFile,
        list: [&str; 2],
        item: &Value,
        converted: Result<Converted, String>,
    ) {
        let Ok(value) = entry::compute_digest(file.syntax, &item.to_string()) else { return };
        let slot = Some(Slot::Item { list: list.map(str::to_owned).into(), value });
        if !self.is_managed(&file.path, slot.clone()) {
            self.add_copy(kind, self.importer.name.to_string(), &file.path, slot, converted);
        }
    }

    fn add_copy(
        &mut self,
        kind: Kind,
        name: String,
        path: &RelPath,
        slot: Option<Slot>,
        converted: Result<Converted, String>,
    ) {
        let file = self.target.resolve_path(path);
        let link = file.canonicalize().ok().filter(|_| slot.is_none() && file.is_symlink());
        let origin = self.build_origin(path, slot);
        self.results.copies.push(ScannedCopy { kind, name, origin, file, link, converted });
    }

    fn build_origin(&self, path: &RelPath, slot: Option<Slot>) -> Origin {
        Origin { writer: self.layout.id.clone(), path: path.clone(), slot }
    }

    fn is_managed(&self, path: &RelPath, slot: Option<Slot>) -> bool {
        (self.importer.is_managed)(&self.build_origin(path, slot))
    }

    fn skip_path(&mut self, path: &RelPath, reason: impl std::fmt::Display) {
        let warning = Diagnostic::warning(format!("not imported: {reason}"));
        let warning = warning.in_file(self.target.resolve_path(path));
        // A config file is read once for each kind.
        if !self.results.skipped.contains(&warning) {
            self.results.skipped.push(warning);
        }
    }

    fn check_io<T>(&mut self, path: &RelPath, result: io::Result<T>) -> Option<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            result => result.map_err(|error| self.skip_path(path, error)).ok(),
        }
    }

    /// Returns the real path. A project is untrusted, so its symlinks must resolve to a layout path.
    fn resolve_real_path(&mut self, path: &RelPath) -> Option<PathBuf> {
        let real_path = self.check_io(path, self.target.resolve_path(path).canonicalize())?;
        let root = self.importer.project_root;
        if self.importer.scope == Scope::User
            || real_path == root.join(path)
            || is_in_namespace(&real_path, root)
        {
            return Some(real_path);
        }
        self.skip_path(path, "it is a symlink that resolves outside the project's harness paths");
        None
    }

    /// Lists the entries of `directory`, sorted, except hidden ones.
    fn list_dir(&mut self, directory: &RelPath) -> Vec<RelPath> {
        let entries = self
            .resolve_real_path(directory)
            .and_then(|dir| self.check_io(directory, fs::read_dir(dir)));
        let names = entries
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let mut paths: Vec<_> = names
            .filter(|name| !name.starts_with('.'))
            .filter_map(|name| directory.join(name).ok())
            .collect();
        paths.sort();
        paths
    }

    fn read_file(&mut self, path: &RelPath) -> Option<Vec<u8>> {
        let real_path = self.resolve_real_path(path)?;
        self.check_io(path, read_limited_file(&real_path))
    }

    fn parse_file(&mut self, path: &RelPath, syntax: Syntax) -> Option<Document> {
        let parsed = Document::parse(syntax, Some(&self.read_file(path)?));
        parsed.map_err(|error| self.skip_path(path, error)).ok()
    }

    fn read_value(&mut self, path: &RelPath, syntax: Syntax, key: &[&str]) -> Option<Value> {
        let slot = Slot::Key(key.iter().map(|&part| part.into()).collect());
        self.parse_file(path, syntax)?
            .get_value(&slot)
            .map_err(|error| self.skip_path(path, error))
            .ok()?
    }
}

fn is_in_namespace(real_path: &Path, root: &Path) -> bool {
    builtin::list_builtin_writers()
        .flat_map(|layout| layout.list_namespaces(Scope::Project))
        .any(|namespace| real_path.starts_with(root.join(namespace)))
}

fn read_limited_file(file: &Path) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
        return Err(io::Error::other(format!(
            "it is not a file of at most {} MiB",
            MAX_FILE_SIZE >> 20
        )));
    }
    fs::read(file)
}

/// Converts the only skill of `package`, and returns it with the name that harnesses use.
fn convert_skill(package: package::Package) -> Result<(String, Converted), String> {
    let reason = package.diagnostics.first().map(|error| error.message.clone());
    let mut components = package.components.into_iter();
    match (components.next(), components.next()) {
        (Some(package::Component { name, body: Body::Skill(skill), .. }), None) => {
            let states =
                skill.files.iter().map(|(path, blob)| format!("{path} {:?}\n", blob.state));
            let fingerprint = states.collect::<String>();
            Ok((name.to_string(), Converted::new(ImportedBody::Skill(skill.files), fingerprint)))
        }
        _ => Err(reason.unwrap_or_else(|| "it is not a single skill".into())),
    }
}
