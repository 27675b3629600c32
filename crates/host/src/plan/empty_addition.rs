//! Refuses to add a package that would install nothing.

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use harness::NoteKind;
use package::Name;
use workspace::ManifestEdit;

use super::desired::DesiredState;
use crate::resolve::packages::Resolution;

/// Fails if `edit` adds a package that has no output in any harness. The error lists the reasons.
pub(super) fn check_addition(
    edit: Option<&ManifestEdit>,
    resolution: &Resolution,
    desired: &DesiredState<'_>,
) -> Result<()> {
    let mut additions = edit.into_iter().flat_map(ManifestEdit::list_additions);
    additions.try_for_each(|(name, _)| check_package(name, resolution, desired))
}

fn check_package(name: &Name, resolution: &Resolution, desired: &DesiredState<'_>) -> Result<()> {
    let components: Vec<_> = (desired.components.iter())
        .filter(|projected| projected.owner.package.as_ref() == Some(name))
        .collect();
    let has_dependency =
        resolution.dependencies.edges.get(name).is_some_and(|edges| !edges.is_empty());
    if has_dependency || components.iter().any(|projected| !projected.outputs.is_empty()) {
        return Ok(());
    }
    let mut error = Diagnostic::error(format!("package `{name}` would install nothing"));
    let mut is_waivable = false;
    for projected in &components {
        for note in projected.notes.iter().filter(|note| note.kind == NoteKind::Skipped) {
            let (kind, component) = (projected.component.kind(), &projected.component.name);
            error = error.hint(format!(
                "{kind} `{component}` is skipped for {}, which {}",
                note.harness, note.message
            ));
            is_waivable |= note.waivable;
        }
    }
    let hint = match (components.is_empty(), is_waivable) {
        (true, _) => "no component is selected: check `--subdir`, `--only` and `--exclude`",
        (false, true) => "`--accept-loss` installs a component without its restrictions",
        (false, false) => "add a harness that supports its components to `harnesses`",
    };
    let loaded_package = resolution.sources.packages.get(name);
    let remarks = loaded_package
        .into_iter()
        .flat_map(|loaded_package| loaded_package.package.diagnostics.iter().cloned());
    let problems = [error.hint(hint)].into_iter().chain(remarks).collect();
    Err(Error { kind: ErrorKind::Invalid, problems })
}
