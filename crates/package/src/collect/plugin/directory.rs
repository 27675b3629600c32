//! Reduces a plugin's directory to the components that were selected and can be approved.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Diagnostic;
use protocol::RelPath;
use serde_json::{Value, json};

use super::{
    Member,
    copilot_agent::{is_copilot_agent, translate_front_matter},
    name_map::{NameMap, edit_text},
};
use crate::{
    Agent, Blob, Body, FileList, Kind, Name, Prompt, SKILL_FILE,
    parse::strip_suffix,
    syntax::{Markdown, YamlMode},
    tree::{SourceDir, WalkMode},
};

pub(super) const MANIFEST_PATH: &str = ".claude-plugin/plugin.json";

/// Files that define servers, settings or other plugins, none of which may load unchecked.
const OMITTED_FILES: [&str; 4] =
    [".mcp.json", "mcp.json", "settings.json", ".claude-plugin/marketplace.json"];

/// Manifest keys that define servers, or that would prevent the plugin from loading.
const OMITTED_KEYS: [&str; 4] = ["mcpServers", "settings", "dependencies", "defaultEnabled"];

/// The manifest key, default path and description of the content that only a plugin can have.
const FEATURES: [(&str, &str, &str); 5] = [
    ("lspServers", ".lsp.json", "language servers"),
    ("outputStyles", "output-styles/", "output styles"),
    ("workflows", "workflows/", "workflows"),
    ("monitors", "monitors/", "monitors"),
    ("bin", "bin/", "programs in `bin`"),
];

/// The content of a plugin's directory.
pub(super) struct PluginDirectory {
    pub(super) manifest: Value,
    pub(super) files: BTreeMap<String, Blob>,
    /// The paths of the commands and of each skill's main file.
    pub(super) prompt_paths: Vec<String>,
}

impl PluginDirectory {
    /// Reads `source`, except for the files for which `is_omitted` returns `true`.
    pub(super) fn read(
        source: &SourceDir,
        manifest: &Value,
        is_omitted: impl Fn(&str) -> bool,
    ) -> Result<Self, Diagnostic> {
        let server_files: Vec<_> = list_paths(&manifest["mcpServers"]).collect();
        let files = (source.hash_dir("", WalkMode::Complete)?.iter())
            .map(|(path, blob)| (path.to_string(), blob.clone()))
            .filter(|(path, _)| {
                let path = path.as_str();
                !OMITTED_FILES.contains(&path)
                    && !server_files.iter().any(|file| file == path)
                    && !is_omitted(path)
            })
            .collect();
        let mut directory = Self { manifest: manifest.clone(), files, prompt_paths: Vec::new() };
        OMITTED_KEYS.iter().for_each(|key| directory.remove_key(key));
        if let Some(author) = manifest["author"].as_str() {
            directory.manifest["author"] = json!({"name": author});
        }
        Ok(directory)
    }

    pub(super) fn remove_key(&mut self, key: &str) {
        if let Some(members) = self.manifest.as_object_mut() {
            members.retain(|name, _| name != key);
        }
    }

    /// Removes the hooks.
    pub(super) fn remove_hooks(&mut self) {
        for path in list_paths(&self.manifest["hooks"]).chain(["hooks/hooks.json".into()]) {
            self.files.remove(&path);
        }
        self.remove_key("hooks");
    }

    /// Removes the directory `path`.
    pub(super) fn remove_directory(&mut self, path: &str) {
        // `0` is the character after `/`.
        self.files.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).for_each(drop);
    }

    /// Replaces every skill, agent and command with `members`, and lists their paths in the
    /// manifest.
    pub(super) fn set_members(&mut self, members: &[(&Member, &Body)]) -> Result<(), Diagnostic> {
        let mut added_files = Vec::new();
        for (member, body) in members {
            if let Body::Skill(skill) = body {
                self.remove_directory(&member.source_path);
                let files = skill.files.iter();
                added_files.extend(
                    files.map(|file| (format!("{}/{}", member.path, file.0), file.1.clone())),
                );
                self.prompt_paths.push(format!("{}/{}", member.path, SKILL_FILE));
            } else if matches!(member.kind, Kind::Agent | Kind::Command)
                && let Some(mut blob) = self.files.remove(&member.source_path)
            {
                edit_text(&mut blob, repair_front_matter);
                if member.kind == Kind::Command {
                    edit_text(&mut blob, escape_fences);
                    self.prompt_paths.push(member.path.clone());
                } else if let Body::Agent(agent) = body
                    && (member.is_renamed || is_copilot_agent(agent))
                {
                    blob = rewrite_agent(&blob, &member.name, agent)?;
                }
                added_files.push((member.path.clone(), blob));
            }
        }
        self.remove_unparsed_prompts();
        self.files.extend(added_files);
        for (key, kind) in [("skills", Kind::Skill), ("agents", Kind::Agent)] {
            self.set_manifest_paths(
                key,
                members.iter().map(|(member, _)| *member).filter(|member| member.kind == kind),
            );
        }
        let commands =
            members.iter().map(|(member, _)| *member).filter(|member| member.kind == Kind::Command);
        self.set_manifest_paths("commands", commands);
        Ok(())
    }

    /// Removes the remaining files that a harness would load as a skill, an agent or a command.
    fn remove_unparsed_prompts(&mut self) {
        self.files.retain(|path, _| {
            let is_prompt = ["agents/", "commands/"].iter().any(|prefix| path.starts_with(prefix))
                && strip_suffix(path, ".md").is_some();
            let file_name = path.rsplit('/').next().unwrap_or_default();
            !is_prompt && !file_name.eq_ignore_ascii_case(SKILL_FILE)
        });
    }

    /// Sets the manifest's `key` to the paths of `members`, unless all are at their default path.
    fn set_manifest_paths<'a>(&mut self, key: &str, members: impl Iterator<Item = &'a Member>) {
        let mut members: Vec<_> = members.collect();
        self.remove_key(key);
        if members.iter().all(|member| member.is_at_default_path()) {
            return;
        }
        // Listed skills add to the default directory; listed agents and commands replace it.
        members.retain(|member| member.kind != Kind::Skill || !member.is_at_default_path());
        let paths: BTreeSet<_> =
            members.iter().map(|member| format!("./{}", member.path)).collect();
        self.manifest[key] = json!(paths);
    }

    /// Rewrites the references in the Markdown files and the hooks.
    pub(super) fn rewrite_references(&mut self, names: &NameMap) {
        for (path, blob) in &mut self.files {
            if path.ends_with(".md") || path.ends_with("hooks.json") {
                edit_text(blob, |text| names.rewrite(text));
            }
        }
    }

    /// Describes the content that only a plugin can have.
    pub(super) fn list_features(&self) -> Vec<String> {
        let is_present = |(key, prefix, _): &&(&str, &str, &str)| {
            self.manifest.get(key).is_some()
                || self.files.keys().any(|path| path.starts_with(prefix))
        };
        FEATURES.iter().filter(is_present).map(|feature| feature.2.to_owned()).collect()
    }

    /// Returns the files, with a manifest that has the plugin's installed `name`.
    pub(super) fn into_files(mut self, name: &Name) -> Result<FileList, Diagnostic> {
        self.manifest["name"] = name.as_str().into();
        self.files.insert(MANIFEST_PATH.into(), Blob::from_text(format!("{:#}\n", self.manifest)));
        let files = self.files.into_iter().map(|(path, blob)| Ok((RelPath::new(&path)?, blob)));
        let mut files = (files.collect::<Result<Vec<_>, protocol::PathError>>())
            .map_err(|error| Diagnostic::error(error.to_string()))?;
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files.into())
    }
}

/// Iterates over the normalized paths in the manifest's `value`, which is one item or a list.
pub(super) fn list_paths(value: &Value) -> impl Iterator<Item = String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).filter_map(|path| crate::tree::normalize_path("", path))
}

/// Returns `text` with the repairs with which it was read, so that Claude Code reads the same fields.
fn repair_front_matter(text: &str) -> String {
    let source = text.trim_start_matches('\u{feff}').to_owned();
    match Markdown::parse(Default::default(), source, YamlMode::Lenient) {
        Ok(markdown) if !markdown.repairs.is_empty() => markdown.text,
        _ => text.to_owned(),
    }
}

/// Returns the command `text` without the shell fences that an empty argument would complete.
fn escape_fences(text: &str) -> String {
    let source = text.trim_start_matches('\u{feff}').to_owned();
    let escape_body = |mut markdown: Markdown| {
        markdown.set_body(&Prompt::escape_incomplete_fences(markdown.body())?);
        Some(markdown.text)
    };
    let markdown = Markdown::parse(Default::default(), source, YamlMode::Lenient).ok();
    markdown.and_then(escape_body).unwrap_or_else(|| text.to_owned())
}

/// Returns `blob`, the file of `agent`, with `name` and in the format of Claude Code.
fn rewrite_agent(blob: &Blob, name: &Name, agent: &Agent) -> Result<Blob, Diagnostic> {
    let bytes = blob.read().map_err(|error| Diagnostic::error(error.to_string()))?;
    let text = crate::syntax::decode(&bytes)?.to_string();
    let mut markdown = Markdown::parse(Default::default(), text, YamlMode::Lenient)?;
    markdown.set("name", name.as_str())?;
    if is_copilot_agent(agent) {
        translate_front_matter(&mut markdown, agent)?;
    }
    Ok(Blob::from_text(markdown.text))
}
