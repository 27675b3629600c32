//! Reads instructions: Claude Code's rules and Copilot's instruction files.

use diagnostics::Diagnostic;

use super::{prompt, read_markdown, slugify_name, trim_body};
use crate::{Body, Component, Instruction, syntax::Node, tree::SourceDir};

/// The keys in which Claude Code, Copilot and Cursor list the files that instructions apply to.
const GLOB_KEYS: [&str; 3] = ["paths", "applyTo", "globs"];

/// Reads the instructions `name` from the file `path`.
pub(crate) fn read(files: &SourceDir, path: &str, name: &str) -> Result<Component, Diagnostic> {
    let (markdown, mut remarks) = read_markdown(files, path)?;
    let front_matter = markdown.front_matter.root();
    let name = slugify_name(name, front_matter, &mut remarks)?;
    remarks.extend(front_matter.report_unknown_keys(&[GLOB_KEYS.as_slice(), &["name"]].concat()));
    let body = build_body(trim_body(markdown.body()), read_globs(front_matter)?);
    Ok(Component { remarks, ..Component::new(name, body) })
}

/// Builds instructions that apply to the files of `applies_to`, or to all files if the list is
/// empty.
pub(super) fn build_body(text: &str, mut applies_to: Vec<String>) -> Body {
    if applies_to.iter().any(|glob| matches!(glob.as_str(), "**" | "**/*" | "*")) {
        applies_to.clear();
    }
    let text = prompt::parse(text, prompt::Dialect::Instruction);
    Body::Instruction(Box::new(Instruction { text, applies_to }))
}

/// Reads the globs in `front_matter`.
pub(super) fn read_globs(front_matter: Node<'_>) -> Result<Vec<String>, Diagnostic> {
    let mut globs = Vec::new();
    for node in GLOB_KEYS.iter().filter_map(|key| front_matter.get(key)) {
        globs.extend(node.to_strs()?.into_iter().flat_map(split_globs).map(str::to_owned));
    }
    Ok(globs)
}

/// Splits `text` into globs at commas outside braces and brackets. A list that is not valid YAML,
/// such as `[*.ts, "*.tsx"]`, is parsed as one string.
fn split_globs(text: &str) -> impl Iterator<Item = &str> {
    let is_list = |inner: &&str| {
        let mut depth = 0;
        inner.chars().all(|character| update_depth(&mut depth, character) >= 0)
    };
    let list = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(is_list);
    let mut depth = 0;
    let parts = (list.unwrap_or(text))
        .split(move |character| update_depth(&mut depth, character) <= 0 && character == ',');
    parts.map(|part| part.trim().trim_matches(['"', '\''])).filter(|glob| !glob.is_empty())
}

/// Updates the nesting `depth` of braces and brackets for `character`, and returns it.
fn update_depth(depth: &mut isize, character: char) -> isize {
    match character {
        '{' | '[' => *depth += 1,
        '}' | ']' => *depth -= 1,
        _ => {}
    }
    *depth
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_are_split_only_at_top_level_commas() {
        for (text, expected) in [
            ("*.ts, *.tsx", &["*.ts", "*.tsx"][..]),
            (r#"[*.[ch], "*.tsx"]"#, &["*.[ch]", "*.tsx"]),
            ("[A-Z]*.[ch]", &["[A-Z]*.[ch]"]),
            ("src/{a,{b,c},d}/*.rs,*.md", &["src/{a,{b,c},d}/*.rs", "*.md"]),
        ] {
            assert_eq!(Vec::from_iter(split_globs(text)), expected);
        }
    }
}
