//! Locates a component in its plugin, and derives the names by which it is referenced.

use std::path::Path;

use protocol::RelPath;

use super::{
    copilot_agent::is_copilot_agent,
    directory::PluginDirectory,
    name_map::{NameMap, read_text},
    options::OptionDefaults,
};
use crate::{
    Blob, Body, HiddenSkill, Kind, Name, Native, Plugin, ROOT_VARIABLE, SKILL_FILE,
    collect::ParsedComponent,
    parse::{get_stem, strip_suffix},
    syntax::{Markdown, YamlMode},
};

/// The variable that Claude Code replaces with the directory of a `SKILL.md`.
const SKILL_DIR_VARIABLE: &str = "${CLAUDE_SKILL_DIR}";

/// A selected component that Claude Code loads from a plugin.
pub(super) struct Member {
    /// The index among the selected components.
    pub(super) index: usize,
    pub(super) kind: Kind,
    /// The name in the plugin, without the names of enclosing directories.
    pub(super) name: Name,
    pub(super) is_renamed: bool,
    /// The directory of a skill or the file of another component, relative to the source plugin.
    pub(super) source_path: String,
    /// The same path in the installed plugin.
    pub(super) path: String,
}

impl Member {
    /// Returns `None` if Claude Code would not load `parsed` from the plugin in `root`.
    pub(super) fn locate(
        index: usize,
        parsed: &ParsedComponent,
        root: &Path,
        new_name: Option<&Name>,
    ) -> Option<Self> {
        let component = parsed.result.as_ref().ok()?;
        let file = parsed.file.as_ref()?.strip_prefix(root).ok().and_then(Path::to_str);
        let is_claude_file = |native: &Option<Native>| {
            native.as_ref().is_none_or(|native| native.harness.as_str() == "claude-code")
                && file.is_some_and(|file| strip_suffix(file, ".md").is_some())
        };
        let source_path = match &component.body {
            Body::Skill(_) => file?.rsplit_once('/')?.0,
            Body::Agent(agent) if is_claude_file(&agent.native) || is_copilot_agent(agent) => file?,
            Body::Command(command) if is_claude_file(&command.native) => file?,
            Body::Hook(hooks) if hooks.iter().all(|hook| hook.origin.is_none()) => "",
            Body::Mcp(_) => "",
            _ => return None,
        };
        // Harnesses that also search the plugin's directory deduplicate skills by name.
        let is_skill = parsed.kind == Kind::Skill;
        let is_renamed =
            if is_skill { component.name.as_str() != parsed.name } else { new_name.is_some() };
        let name =
            if is_renamed { component.name.clone() } else { Name::new(&parsed.name).ok()? };
        let path = match parsed.kind {
            Kind::Skill if is_renamed => format!("skills/{name}"),
            Kind::Agent | Kind::Command if is_renamed => format!("{}s/{name}.md", parsed.kind),
            _ => source_path.to_owned(),
        };
        let (kind, source_path) = (parsed.kind, source_path.to_owned());
        Some(Self { index, kind, name, is_renamed, source_path, path })
    }

    /// Returns `true` if Claude Code finds the component without an entry in the manifest.
    pub(super) fn is_at_default_path(&self) -> bool {
        let rest = self.path.strip_prefix(&format!("{}s/", self.kind));
        rest.is_some_and(|rest| self.kind != Kind::Skill || !rest.contains('/'))
    }

    /// Builds the forms of a skill's `SKILL.md` in `directory` that OpenCode skips.
    pub(super) fn build_hidden_skill(&self, directory: &PluginDirectory) -> Option<HiddenSkill> {
        if self.kind != Kind::Skill {
            return None;
        }
        let path = format!("{}/{}", self.path, SKILL_FILE);
        let text = read_text(directory.files.get(&path)?)?;
        let mut markdown = Markdown::parse(Default::default(), text, YamlMode::Lenient).ok()?;
        let has_directory_name = self.path.rsplit('/').next() == Some(self.name.as_str());
        let without_name = markdown.omit_key("name").filter(|_| has_directory_name);
        markdown.set("name", [self.name.as_str()]).ok()?;
        Some(HiddenSkill {
            path: RelPath::new(&path).ok()?,
            without_name: Blob::from_text(without_name.as_deref().unwrap_or(&markdown.text)),
            with_name_in_list: Blob::from_text(markdown.text),
        })
    }

    /// Builds a `SKILL.md` from the component's `text`, for the directory `commands/NAME` beside
    /// the directory `skills/PLUGIN`.
    pub(super) fn build_standalone_skill(
        &self,
        text: &str,
        (plugin, name): (&Name, &Name),
        names: &NameMap,
        defaults: &OptionDefaults,
    ) -> Option<Blob> {
        let text = names.rewrite(text.trim_start_matches('\u{feff}'));
        let mut markdown = Markdown::parse(Default::default(), text, YamlMode::Lenient).ok()?;
        if self.kind == Kind::Skill && *name != self.name {
            markdown.set("name", name.as_str()).ok()?;
        }
        let root = format!("{SKILL_DIR_VARIABLE}/../../skills/{plugin}");
        if self.kind == Kind::Skill {
            let notice = format!("Relative paths in this skill start at {SKILL_DIR_VARIABLE}");
            markdown.set_body(&format!("{notice}\n\n{}", markdown.body()));
            markdown.text =
                markdown.text.replace(SKILL_DIR_VARIABLE, &format!("{root}/{}", self.path));
        }
        let text = defaults.substitute_in_body(&markdown.text);
        Some(Blob::from_text(text.replace(ROOT_VARIABLE, &root)))
    }
}

/// Lists the references by which the files of the plugin `plugin` in `root` may name `parsed`.
pub(super) fn list_references(parsed: &ParsedComponent, plugin: &Name, root: &Path) -> Vec<String> {
    let mut names = match parsed.kind {
        Kind::Mcp => return vec![Plugin::format_tool_prefix(plugin.as_str(), &parsed.name)],
        Kind::Skill | Kind::Agent => vec![parsed.name.clone(), parsed.alias.clone()],
        Kind::Command => vec![parsed.name.clone()],
        _ => return Vec::new(),
    };
    // The file `commands/a/b.md` is `PLUGIN:a:b`.
    let default_directory = root.join(format!("{}s", parsed.kind));
    let nested_path =
        parsed.file.as_ref().and_then(|file| file.strip_prefix(default_directory).ok());
    if let Some((parents, file)) = nested_path.and_then(|path| path.to_str()?.rsplit_once('/'))
        && parsed.kind != Kind::Skill
    {
        let last_segment =
            if parsed.kind == Kind::Agent { parsed.name.as_str() } else { get_stem(file) };
        names.push(format!("{}:{last_segment}", parents.replace('/', ":")));
    }
    names.iter().map(|name| format!("{plugin}:{name}")).collect()
}
