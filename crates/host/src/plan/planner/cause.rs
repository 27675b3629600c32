//! Names the command of a plan, as `log` prints it.

use package::Name;
use workspace::ManifestEdit;

use crate::{
    plan::{PatchEdit, PlanMode, PlannerOptions, UpdateScope},
    state::transaction::Cause,
};

const MAX_LISTED_NAMES: usize = 8;

pub(super) fn build_cause(options: &PlannerOptions) -> Cause {
    let command = match (&options.patch, &options.edit, &options.local_edit, &options.update) {
        _ if options.takeover.is_some() => "migrate".to_owned(),
        (Some(PatchEdit::Save(names)), ..) => format!("patch {}", names.join(" ")),
        (Some(PatchEdit::Remove(names)), ..) => format!("patch --remove {}", names.join(" ")),
        (_, Some(edit), ..) => format_edit(edit),
        (_, _, Some(edit), _) => format!("{} --local", format_edit(edit)),
        (.., update) if *update != UpdateScope::None => format_command("update", update.names()),
        _ if matches!(options.mode, PlanMode::AutoApply { .. }) => "auto-apply".to_owned(),
        _ => "apply".to_owned(),
    };
    Cause::Command(command)
}

fn format_edit(edit: &ManifestEdit) -> String {
    match edit {
        ManifestEdit::AddServers { servers, .. } => format_command("mcp add", servers.keys()),
        ManifestEdit::RemoveServers(names) => format_command("mcp remove", names),
        ManifestEdit::Remove { names, .. } => format_command("remove", names),
        ManifestEdit::RemoveAll => "remove --all".to_owned(),
        ManifestEdit::SetDisabled { selectors, is_disabled } => format_command(
            if *is_disabled { "disable" } else { "enable" },
            selectors.iter().map(|selector| &selector.name),
        ),
        _ => format_command("add", edit.list_additions().into_iter().map(|(name, _)| name)),
    }
}

fn format_command<'a>(verb: &str, names: impl IntoIterator<Item = &'a Name>) -> String {
    names
        .into_iter()
        .take(MAX_LISTED_NAMES)
        .fold(verb.to_owned(), |text, name| format!("{text} {name}"))
}
