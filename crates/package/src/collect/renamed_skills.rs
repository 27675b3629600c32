//! Redirects the relative paths between skills when a skill's directory is renamed.

use std::collections::HashMap;

use diagnostics::{Diagnostic, Severity};

use super::{ParsedComponent, plugin::edit_text};
use crate::{
    Body, Kind,
    parse::skill_links::{is_markdown, redirect_sibling_paths},
};

/// A rule for the name of a skill's directory.
#[derive(Clone, Copy)]
pub(super) enum DirectoryName {
    /// The directory's name in the source.
    Source,
    /// The name in a plugin: that of the source, unless the skill was renamed.
    InPlugin,
    /// The skill's installed name.
    Installed,
}

impl DirectoryName {
    /// Returns the directory's name, or `None` if `parsed` is not a valid skill.
    fn get_name(self, parsed: &ParsedComponent) -> Option<&str> {
        let component = parsed.result.as_ref().ok().filter(|_| parsed.kind == Kind::Skill)?;
        let installed_name = component.name.as_str();
        Some(match self {
            Self::Source => &parsed.alias,
            Self::InPlugin if installed_name == parsed.name => &parsed.alias,
            Self::InPlugin | Self::Installed => installed_name,
        })
    }
}

/// Rewrites the paths in the `selected` skills from the directory names of `from` to those of `to`.
/// A name that several skills of one entry share is ambiguous, and is not rewritten.
pub(super) fn redirect_paths(
    selected: &mut [ParsedComponent],
    from: DirectoryName,
    to: DirectoryName,
) {
    if selected.iter().all(|parsed| from.get_name(parsed) == to.get_name(parsed)) {
        return;
    }
    let mut new_names = HashMap::new();
    for parsed in selected.iter() {
        if let Some((old_name, new_name)) = from.get_name(parsed).zip(to.get_name(parsed)) {
            (new_names.entry((parsed.scope.clone(), old_name.to_owned())))
                .and_modify(|name| *name = None)
                .or_insert_with(|| (old_name != new_name).then(|| new_name.to_owned()));
        }
    }
    for parsed in selected {
        let scope = parsed.scope.clone();
        redirect_in_skill(parsed, |name| new_names.get(&(scope.clone(), name.into()))?.as_deref());
    }
}

fn redirect_in_skill<'a>(
    parsed: &mut ParsedComponent,
    get_new_name: impl Fn(&str) -> Option<&'a str>,
) {
    if !parsed.references.iter().any(|reference| reference.starts_with("../")) {
        return;
    }
    let Ok(component) = &mut parsed.result else { return };
    let Body::Skill(skill) = &mut component.body else { return };
    let mut files = skill.files.to_vec();
    for (path, blob) in files.iter_mut().filter(|(path, _)| is_markdown(path.as_str())) {
        edit_text(blob, |text| redirect_sibling_paths(path, text, &get_new_name));
    }
    if files[..] == skill.files[..] {
        return;
    }
    skill.files = files.into();
    for reference in &mut parsed.references {
        if let Some(new_name) = reference.strip_prefix("../").and_then(&get_new_name) {
            *reference = format!("../{new_name}");
        }
    }
    let message = "redirected the paths into skills that are installed under another name";
    parsed.add_remark(Diagnostic::new(Severity::Repaired, message));
}
