//! Reports the components that a harness will not load because of a limit on their total, or
//! because of a setting of the user.

use harness::{BYTES_PER_TOKEN, Layout, Note, NoteKind, OutputContent, Scope, lists_file_name};
use package::{Body, Kind};
use protocol::delta::{Slot, Syntax};
use providerctl_fs::durable;
use serde_json::Value;
use workspace::Workspace;

use super::desired::DesiredState;
use crate::target::context::TargetSet;

/// Size in bytes of a region's two markers and blank lines, without the name in each marker.
const REGION_OVERHEAD_BYTES: usize = 54;

/// Size in bytes of a line in the list of skills, without the two occurrences of the name.
const SKILL_LINE_OVERHEAD_BYTES: usize = 25;

/// The checks of one harness. Settings are read only once a default limit is exceeded.
struct LimitChecker<'a> {
    workspace: &'a Workspace,
    targets: &'a TargetSet,
    layout: &'a Layout,
}

/// The indices of the affected components, and the message of their note.
type Finding = (Vec<usize>, String);

/// Adds a note to each component of `desired` that one of `layouts` will not load completely.
pub(super) fn add_limit_notes(
    desired: &mut DesiredState<'_>,
    layouts: &[Layout],
    workspace: &Workspace,
    targets: &TargetSet,
) {
    for layout in layouts {
        let checker = LimitChecker { workspace, targets, layout };
        let findings = [
            checker.check_instruction_size(desired),
            checker.check_file_names(desired),
            checker.check_skill_list(desired),
        ];
        for (indices, message) in findings.into_iter().flatten() {
            let note =
                Note { harness: layout.id.clone(), kind: NoteKind::Lost, message, waivable: false };
            for index in indices {
                desired.components[index].notes.push(note.clone());
            }
        }
    }
}

impl LimitChecker<'_> {
    /// Checks the size of the instruction file: the user's text, followed by the regions.
    fn check_instruction_size(&self, desired: &DesiredState<'_>) -> Option<Finding> {
        let dialect = &self.layout.dialect.instruction;
        let default_limit = dialect.limit?;
        let (mut sizes, mut file) = (Vec::new(), None);
        for index in self.list_loaded_indices(desired, Kind::Instruction) {
            for (target_id, key, output) in desired.get_outputs(&desired.components[index]) {
                if let OutputContent::Entry { slot: Slot::Region(name), value, .. } =
                    &output.content
                    && output.readers.contains(&self.layout.id)
                    && !self.targets[target_id]
                        .layout
                        .is_nested_instruction_file(self.workspace.scope, &key.path)
                {
                    sizes.push((index, value.len() + 2 * name.len() + REGION_OVERHEAD_BYTES));
                    file = Some((&self.targets[target_id].reader, &key.path));
                }
            }
        }
        let (reader, path) = file?;
        let managed_size: usize = sizes.iter().map(|(_, size)| size).sum();
        let file_size = reader.stat(path, None).map_or(0, |stat| stat.len);
        if managed_size as u64 + file_size <= default_limit as u64 {
            return None;
        }
        let user_size = reader
            .read_shared_file(path, Syntax::Markdown)
            .ok()?
            .document
            .extract_foreign_text()
            .len();
        let limit = self.read_number(&dialect.limit_key).unwrap_or(default_limit);
        let mut message = format!(
            "reads only the first {} KiB of `{path}`, out of {} KiB",
            limit / 1024,
            (user_size + managed_size).div_ceil(1024)
        );
        message.extend(format_limit_hint(&dialect.limit_key));
        Some((list_indices_over_limit(sizes, limit.saturating_sub(user_size)), message))
    }

    /// Checks that the user's own list of instruction file names includes a file of the project.
    /// Outputs are the same for every member of a team, so they cannot depend on that list.
    fn check_file_names(&self, desired: &DesiredState<'_>) -> Option<Finding> {
        let key = &self.layout.dialect.instruction.file_names_key;
        if key.is_empty() || self.workspace.scope != Scope::Project {
            return None;
        }
        let mut indices = self.list_loaded_indices(desired, Kind::Instruction);
        let setting = indices.first().and_then(|_| self.read_setting(key))?;
        indices.retain(|&index| {
            let mut outputs = desired.get_outputs(&desired.components[index]);
            !outputs.any(|(_, key, _)| lists_file_name(&setting, &key.path))
        });
        let file = self.layout.project.instructions.as_ref()?;
        Some((
            indices,
            format!("does not load `{file}`: add it to your setting `{}`", key.join(".")),
        ))
    }

    fn check_skill_list(&self, desired: &DesiredState<'_>) -> Option<Finding> {
        let dialect = &self.layout.dialect.skill;
        let default_limit = dialect.list_limit?;
        let measure_line = |index: usize| {
            let component = &desired.components[index].component;
            let is_hidden = matches!(&component.body, Body::Skill(skill) if skill.is_user_only);
            (!is_hidden)
                .then(|| (index, 2 * component.name.as_str().len() + SKILL_LINE_OVERHEAD_BYTES))
        };
        let sizes: Vec<_> = self
            .list_loaded_indices(desired, Kind::Skill)
            .into_iter()
            .filter_map(measure_line)
            .collect();
        if sizes.iter().map(|(_, size)| size).sum::<usize>() <= default_limit {
            return None;
        }
        let token_count = self.read_number(&dialect.list_limit_key);
        let limit =
            token_count.map_or(default_limit, |count| count.saturating_mul(BYTES_PER_TOKEN));
        let skill_count = sizes.len();
        let indices = list_indices_over_limit(sizes, limit);
        let listed_count = skill_count - indices.len();
        let mut message =
            format!("shows the model only about {listed_count} of {skill_count} skills");
        message.extend(format_limit_hint(&dialect.list_limit_key));
        Some((indices, message))
    }

    /// Lists the indices of the components of `kind` that the harness gets, sorted by name.
    fn list_loaded_indices(&self, desired: &DesiredState<'_>, kind: Kind) -> Vec<usize> {
        let is_loaded = |&index: &usize| {
            let component = &desired.components[index];
            component.owner.kind == kind
                && (desired.get_outputs(component))
                    .any(|(_, _, output)| output.readers.contains(&self.layout.id))
        };
        let mut indices: Vec<_> = (0..desired.components.len()).filter(is_loaded).collect();
        indices.sort_by_key(|&index| &desired.components[index].owner.name);
        indices
    }

    fn read_number(&self, key: &[String]) -> Option<usize> {
        self.read_setting(key)?.as_u64()?.try_into().ok()
    }

    /// Reads `key` from the harness's settings in the workspace's scope, or else in user scope.
    fn read_setting(&self, key: &[String]) -> Option<Value> {
        let Workspace { machine, root, scope, .. } = self.workspace;
        [*scope, Scope::User].into_iter().filter(|_| !key.is_empty()).find_map(|scope| {
            let file = self.layout.get_paths(scope).get_settings_file()?;
            let path =
                self.layout.resolve_target(scope, &machine.homes, root)?.resolve_path(&file.path);
            let bytes = durable::read_file(&path).ok()??;
            let document = entry::Document::parse(file.syntax, Some(&bytes)).ok()?;
            document.get_value(&Slot::Key(key.into())).ok()?
        })
    }
}

/// Lists the indices in `sizes` from the first at which the running total exceeds `limit`.
fn list_indices_over_limit(sizes: Vec<(usize, usize)>, limit: usize) -> Vec<usize> {
    let mut total = 0;
    let excess_sizes = sizes.into_iter().skip_while(|(_, size)| {
        total += size;
        total <= limit
    });
    excess_sizes.map(|(index, _)| index).collect()
}

fn format_limit_hint(limit_key: &[String]) -> Option<String> {
    (!limit_key.is_empty())
        .then(|| format!(": raise its setting `{}`, or exclude some", limit_key.join(".")))
}
