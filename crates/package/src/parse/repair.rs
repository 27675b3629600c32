//! Reads a `SKILL.md`, and makes the smallest edits after which every harness loads it.

use std::path::PathBuf;

use diagnostics::{Diagnostic, Severity};
use protocol::RelPath;

use super::{find_summary, prompt, reference, to_text, tool};
use crate::{
    Blob, Body, Component, FileList, Name, ROOT_VARIABLE, SKILL_FILE, Skill, Tool,
    syntax::{self, Markdown, YamlMode, hidden},
};

/// Maximum description length in UTF-16 code units, as the strictest loader counts it.
const MAX_DESCRIPTION_LEN: usize = 1024;

/// A repaired `SKILL.md` that is ready to install.
pub(crate) struct SkillFile {
    pub(crate) name: Name,
    pub(super) blob: Blob,
    shell: Vec<String>,
    allowed_tools: Vec<Tool>,
    pub(super) uses_root: bool,
    pub(super) is_user_only: bool,
    description_len: usize,
    pub(super) references: Vec<String>,
    pub(super) remarks: Vec<Diagnostic>,
}

impl SkillFile {
    /// Builds the skill that has this main file among its `files`.
    pub(super) fn into_component(self, files: FileList) -> Component {
        let Self { name, shell, allowed_tools, is_user_only, description_len, remarks, .. } = self;
        let skill = Skill { files, shell, allowed_tools, is_user_only, description_len };
        Component { remarks, ..Component::new(name, Body::Skill(skill)) }
    }
}

/// Parses and repairs `bytes`, the content of `blob`, read from `file` in the directory `dir_name`.
pub(crate) fn read(
    file: PathBuf,
    dir_name: &str,
    blob: Blob,
    bytes: &[u8],
) -> Result<SkillFile, Diagnostic> {
    let mut repairer = Repairer::open(file, bytes)?;
    let name = repairer.repair_name(dir_name)?;
    repairer.repair_description(&name)?;
    repairer.escape_shell_markers();
    let Repairer { markdown, mut remarks } = repairer;
    remarks.extend(hidden::find(&markdown.text).map(|remark| remark.in_file(markdown.file())));
    let front_matter = markdown.front_matter.root();
    let allowed_tools = tool::read_allowed_tools(front_matter);
    let is_user_only = front_matter
        .get("disable-model-invocation")
        .is_some_and(|flag| to_text(flag.value) == "true");
    let descriptions = ["description", "when_to_use"].map(|key| front_matter.get_str(key));
    let description_len = descriptions.into_iter().flatten().map(str::len).sum();
    let mut shell = prompt::find_shell_commands(markdown.body());
    shell.extend(
        front_matter
            .get("hooks")
            .into_iter()
            .flat_map(|hooks| super::hook::collect_commands(hooks.value)),
    );
    let uses_root = markdown.text.contains(ROOT_VARIABLE);
    let references = reference::find_references(markdown.body());
    // A harness substitutes the package directory only into in-memory text.
    let is_unchanged = markdown.text.as_bytes() == bytes && !uses_root;
    let blob = if is_unchanged { blob } else { blob.with_text(markdown.text) };
    Ok(SkillFile {
        name,
        blob,
        shell,
        allowed_tools,
        uses_root,
        is_user_only,
        description_len,
        references,
        remarks,
    })
}

/// Returns the canonical path of the skill file, regardless of the case of `actual_path`.
pub(super) fn get_main_path(actual_path: &RelPath) -> RelPath {
    RelPath::new(SKILL_FILE).unwrap_or_else(|_| actual_path.clone())
}

/// Renames `component`, including the `name` in a skill's front matter.
pub(crate) fn rename(component: &mut Component, name: Name) -> Result<(), Diagnostic> {
    if let Body::Skill(skill) = &mut component.body {
        if Name::slugify(name.as_str()).as_ref() != Some(&name) {
            return Err(Diagnostic::error(format!("some harnesses ignore a skill named `{name}`"))
                .hint("use lower-case words joined by single hyphens"));
        }
        let mut files = skill.files.to_vec();
        for (_, blob) in files.iter_mut().filter(|(path, _)| path.as_str() == SKILL_FILE) {
            let bytes = blob.read().map_err(|error| Diagnostic::error(error.to_string()))?;
            let mut markdown = Repairer::open(SKILL_FILE.into(), &bytes)?.markdown;
            markdown.set("name", name.as_str())?;
            *blob = blob.with_text(markdown.text);
        }
        skill.files = files.into();
    }
    component.name = name;
    Ok(())
}

struct Repairer {
    markdown: Markdown,
    remarks: Vec<Diagnostic>,
}

impl Repairer {
    fn open(file: PathBuf, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let decoded_text = syntax::decode(bytes).map_err(|error| error.in_file(&file))?;
        let is_cr_only = !decoded_text.contains('\n') && decoded_text.contains('\r');
        let text = if is_cr_only {
            syntax::normalize_newlines(&decoded_text)
        } else {
            decoded_text.to_string()
        };
        let mut markdown = Markdown::parse(file, text, YamlMode::Lenient)?;
        let mut repairer = Self { remarks: std::mem::take(&mut markdown.repairs), markdown };
        if decoded_text.as_bytes() != bytes {
            repairer
                .record_repair("", "removed the byte order mark and wrote plain UTF-8".to_owned());
        }
        if is_cr_only {
            repairer.record_repair("", "converted the line endings to line feeds".to_owned());
        }
        if !repairer.markdown.file().ends_with(SKILL_FILE) {
            repairer.record_repair("", format!("installed as `{SKILL_FILE}`, in upper case"));
        }
        Ok(repairer)
    }

    /// Repairs `name`. Loaders use `name`, so it takes precedence over a different `dir_name`.
    fn repair_name(&mut self, dir_name: &str) -> Result<Name, Diagnostic> {
        let front_matter = self.markdown.front_matter.root();
        let declared_name = front_matter.get("name").map(|name| to_text(name.value));
        // A directory name in ASCII takes precedence over a transliteration.
        let is_usable = |text: &&str| {
            text.contains(|c: char| c.is_ascii_alphanumeric()) || !dir_name.is_ascii()
        };
        let usable_name = declared_name.as_deref().filter(is_usable);
        let name = [usable_name, Some(dir_name), declared_name.as_deref()]
            .into_iter()
            .flatten()
            .find_map(Name::slugify);
        let name = name.ok_or_else(|| {
            let error = front_matter
                .get("name")
                .unwrap_or(front_matter)
                .error("the skill has no usable name");
            error.hint("set `name` to lower-case words joined by hyphens")
        })?;
        if front_matter.get_str("name") != Some(name.as_str()) {
            self.record_repair(
                "name",
                match declared_name {
                    Some(declared_name) => {
                        format!("changed the name `{declared_name}` to `{name}`")
                    }
                    None => format!("added the missing name `{name}`"),
                },
            );
            self.markdown.set("name", name.as_str())?;
        } else if dir_name != name.as_str() && !dir_name.is_empty() {
            self.record_repair(
                "name",
                format!("the directory `{dir_name}` is installed under its name, `{name}`"),
            );
        }
        Ok(name)
    }

    fn repair_description(&mut self, name: &Name) -> Result<(), Diagnostic> {
        let declared_value =
            self.markdown.front_matter.root().get("description").map(|node| node.value);
        let text = declared_value.map(to_text).filter(|text| !text.is_empty());

        let (text, message) = match (declared_value.and_then(|value| value.as_str()), text) {
            (Some(raw_text), Some(_)) if raw_text.len() <= MAX_DESCRIPTION_LEN => return Ok(()),
            (Some(raw_text), Some(text)) => match raw_text.encode_utf16().count() {
                ..=MAX_DESCRIPTION_LEN => return Ok(()),
                unit_count => {
                    let counts = format!("{unit_count} to {MAX_DESCRIPTION_LEN} characters");
                    (text, format!("truncated the description from {counts}"))
                }
            },
            (None, Some(text)) => {
                (text, "quoted the description, which was not a string".to_owned())
            }
            (_, None) => {
                let text = find_summary(self.markdown.body()).unwrap_or(name.as_str()).to_owned();
                (text, "added the missing description, from the first line of text".to_owned())
            }
        };
        self.record_repair("description", message);
        self.markdown.set("description", truncate_description(&text))
    }

    fn escape_shell_markers(&mut self) {
        if let Some(body) = prompt::escape_shell_markers(self.markdown.body()) {
            let message = "inserted a space between `!` and a backtick, where a harness could have run a command";
            let common_prefix =
                self.markdown.body().bytes().zip(body.bytes()).take_while(|(a, b)| a == b);
            let offset =
                self.markdown.text.len() - self.markdown.body().len() + common_prefix.count();
            let remark = Diagnostic::new(Severity::Repaired, message).in_file(self.markdown.file());
            self.remarks.push(
                remark.at(diagnostics::Position::from_offset(&self.markdown.text, offset - 1)),
            );
            self.markdown.set_body(&body);
        }
    }

    fn record_repair(&mut self, key: &str, message: String) {
        let remark = Diagnostic::new(Severity::Repaired, message).in_file(self.markdown.file());
        let position = self.markdown.front_matter.root().get(key).map(|node| node.position());
        self.remarks.push(remark.at(position));
    }
}

fn truncate_description(text: &str) -> String {
    let mut unit_count = 0;
    let fits_in_limit = |c: &char| {
        unit_count += c.len_utf16();
        unit_count <= MAX_DESCRIPTION_LEN
    };
    text.chars().take_while(fits_in_limit).collect()
}
