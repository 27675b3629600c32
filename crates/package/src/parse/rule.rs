//! Reads Cursor's rules, whose front matter determines when they are loaded.

use diagnostics::Diagnostic;

use super::{instruction, read_markdown, skill, slugify_name, strip_suffix, trim_body};
use crate::{Body, Command, Component, Prompt, syntax::Node, tree::SourceDir};

/// The extension of Cursor's rule files.
pub(crate) const EXTENSION: &str = ".mdc";

/// The condition under which a rule is loaded.
enum Activation<'a> {
    /// The rule is loaded in every session.
    Always,
    /// The rule is loaded when a file matches one of these globs.
    Globs(Vec<String>),
    /// The rule is loaded when the model finds this description relevant.
    Description(&'a str),
    /// The rule is loaded when the user names it.
    Manual,
}

/// Returns `true` if `path` has the extension of a Cursor rule.
pub(crate) fn is_rule_file(path: &str) -> bool {
    strip_suffix(path, EXTENSION).is_some()
}

/// Reads the rule `name` from the file `path`, as the kind of component that is loaded under the
/// same condition: an instruction, a skill or a command.
pub(crate) fn read(files: &SourceDir, path: &str, name: &str) -> Result<Component, Diagnostic> {
    let (markdown, mut remarks) = read_markdown(files, path)?;
    // Cursor's front matter is not YAML, so unquoted globs are valid.
    remarks.retain(|remark| remark.severity != diagnostics::Severity::Repaired);
    let (front_matter, text) = (markdown.front_matter.root(), trim_body(markdown.body()));
    let name = slugify_name(name, front_matter, &mut remarks)?;
    remarks.extend(front_matter.report_unknown_keys(&[
        "description",
        "globs",
        "alwaysApply",
        "name",
    ]));
    let body = match parse_activation(front_matter)? {
        Activation::Always => instruction::build_body(text, Vec::new()),
        Activation::Globs(globs) => instruction::build_body(text, globs),
        Activation::Description(description) => {
            // The empty front matter keeps a leading `---` of `text` in the body.
            let mut skill = skill::generate(&name, description, &format!("---\n---\n{text}\n"))?;
            skill.remarks = remarks;
            return Ok(skill);
        }
        Activation::Manual => {
            Body::Command(Box::new(Command { prompt: Prompt::literal(text), ..Command::default() }))
        }
    };
    Ok(Component { remarks, ..Component::new(name, body) })
}

fn parse_activation(front_matter: Node<'_>) -> Result<Activation<'_>, Diagnostic> {
    if front_matter.get("alwaysApply").is_some_and(|node| *node.value == true) {
        return Ok(Activation::Always);
    }
    let globs = instruction::read_globs(front_matter)?;
    let description = front_matter.get_str("description").filter(|text| !text.trim().is_empty());
    Ok(match (globs.is_empty(), description) {
        (false, _) => Activation::Globs(globs),
        (true, Some(description)) => Activation::Description(description),
        (true, None) => Activation::Manual,
    })
}
