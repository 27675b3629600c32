//! Projects hooks, so that each harness runs each hook once.

use package::{Blob, Hook, Kind};
use serde_json::{Value, json};

use super::{
    OutputContent,
    builder::{PathContent, ProjectionBuilder, join_name, new_item, new_key, require_path},
    resolved_layout::ResolvedLayout,
};
use crate::{
    HookFormat, HookProtocol, Scope,
    render::{
        RenderContext, Skip,
        hook::{self, HookEntry},
    },
};

impl<'a> ProjectionBuilder<'a> {
    pub(super) fn add_hooks(&mut self, hooks: &[Hook]) {
        for reader_index in self.selected.clone() {
            let protocol =
                self.get_resolved_layout(reader_index).layout.dialect.hook.protocol.as_ref();
            let has_marker = protocol.is_some_and(|protocol| protocol.marker_variable.is_some());
            if has_marker || !self.try_reuse_output(reader_index) {
                self.add_hook_entries(reader_index, hooks, "");
            }
        }
    }

    /// Adds `hooks` to the file of `reader_index`. Each command starts with the shell text `prefix`.
    pub(super) fn add_hook_entries(&mut self, reader_index: usize, hooks: &[Hook], prefix: &str) {
        let other_readers = self.list_other_readers(reader_index);
        self.add_own_copy(reader_index, Kind::Hook, |resolved, context| {
            check_hook_support(hooks, resolved)?;
            let protocol = resolved.layout.dialect.hook.protocol.as_ref();
            let mut entries = render_hooks(hooks, protocol, &other_readers, context)?;
            entries.iter_mut().for_each(|entry| entry.command.insert_str(0, prefix));
            build_outputs(entries, resolved, context)
        });
    }

    /// Adds the entries that an approval of `hooks` is bound to.
    pub(super) fn add_unadapted_hooks(&mut self, hooks: &[Hook]) {
        for reader_index in self.selected.clone() {
            if !self.try_reuse_output(reader_index) {
                self.add_own_copy(reader_index, Kind::Hook, |resolved, context| {
                    let render_entry = |hook| hook::render_for_approval(hook, context).ok();
                    let entries: Vec<_> = hooks.iter().filter_map(render_entry).collect();
                    if entries.is_empty() {
                        return Err(Skip::new("supports none of the hooks"));
                    }
                    build_outputs(entries, resolved, context)
                });
            }
        }
    }

    /// Returns the selected harnesses that also run the hook file of `writer_index`.
    fn list_other_readers(&self, writer_index: usize) -> Vec<&'a ResolvedLayout> {
        let id = self.get_resolved_layout(writer_index).id().as_str();
        let runs_file = |resolved: &&ResolvedLayout| {
            let protocol = resolved.layout.dialect.hook.protocol.as_ref();
            resolved.get_sources(Kind::Hook).contains(&writer_index)
                || protocol
                    .is_some_and(|protocol| protocol.runs_hooks_of.iter().any(|other| other == id))
        };
        self.selected
            .iter()
            .map(|&index| self.get_resolved_layout(index))
            .filter(runs_file)
            .collect()
    }
}

/// Fails if the harness has no hooks and one of `hooks` is a guard.
fn check_hook_support(hooks: &[Hook], resolved: &ResolvedLayout) -> Result<(), Skip> {
    let has_hooks = resolved.paths.hooks.is_some() || resolved.paths.hook_files.is_some();
    match hooks.iter().find(|hook| !has_hooks && hook::is_guard(hook)) {
        Some(guard) => Err(Skip::new(format!(
            "has no path for hooks in this scope, so the `{}` guard cannot block tool calls there",
            guard.event
        ))),
        None => Ok(()),
    }
}

/// Renders the supported `hooks` and records the others as losses. Fails if no hook is supported.
fn render_hooks(
    hooks: &[Hook],
    protocol: Option<&HookProtocol>,
    other_readers: &[&ResolvedLayout],
    context: &mut RenderContext,
) -> Result<Vec<HookEntry>, Skip> {
    let (mut entries, mut first_loss) = (Vec::new(), None);
    for hook in hooks {
        let rendered_hook = match protocol {
            Some(protocol) => hook::render(hook, protocol, context),
            None => hook::render_unadapted_hook(hook, context).map(Some),
        };
        if let Err(skip) = &rendered_hook {
            first_loss.get_or_insert_with(|| skip.message.clone());
        }
        match rendered_hook {
            Ok(Some(mut entry)) => {
                entry.command.insert_str(0, &build_reader_exit_check(hook, other_readers));
                entries.push(entry);
            }
            Ok(None) => {}
            Err(skip) if skip.is_restriction => return Err(skip),
            Err(skip) if protocol.is_some() && hook::is_guard(hook) => {
                let message = format!("{}, so the guard cannot block tool calls", skip.message);
                context.record_lost_restriction(&message)?;
            }
            Err(skip) => context.record_loss(skip.message),
        }
    }
    if entries.is_empty() {
        return Err(Skip::new(
            first_loss.unwrap_or_else(|| "has no tools that the hooks apply to".to_owned()),
        ));
    }
    if context.scope == Scope::Project
        && protocol.is_some_and(|protocol| protocol.project_shadows_user)
    {
        if context.is_standalone {
            context.record_dropped_restriction(
                "runs a project's hooks in place of your own without providerctl",
            );
        } else {
            entries.extend(hook::render_user_hook_forwarders(context));
        }
    }
    Ok(entries)
}

/// Builds shell text that exits in each of `readers` that has a separate entry for `hook`.
fn build_reader_exit_check(hook: &Hook, readers: &[&ResolvedLayout]) -> String {
    let build_check = |resolved: &&ResolvedLayout| {
        let dialect = &resolved.layout.dialect.hook;
        dialect.to_native_event(&hook::get_claude_event(hook)?)?;
        // A harness may substitute `$NAME` before the shell starts.
        let variable = dialect.protocol.as_ref()?.marker_variable.as_ref()?;
        Some(format!("printenv {variable} >/dev/null && exit 0; "))
    };
    readers.iter().filter_map(build_check).collect()
}

fn build_outputs(
    entries: Vec<HookEntry>,
    resolved: &ResolvedLayout,
    context: &RenderContext,
) -> Result<Vec<PathContent>, Skip> {
    let dialect = &resolved.layout.dialect.hook;
    let is_versioned = matches!(dialect.format, HookFormat::Flat { .. });
    let items = entries.into_iter().map(|entry| entry.into_item(context));
    if let Some(directory) = &resolved.paths.hook_files {
        let mut document = if is_versioned { json!({"version": 1}) } else { json!({}) };
        for (keys, item) in items {
            match keys.iter().fold(&mut document, |parent, key| &mut parent[key]) {
                Value::Array(list) => list.push(item),
                absent => *absent = json!([item]),
            }
        }
        let content = OutputContent::File(Blob::from_text(format!("{document:#}\n")));
        return Ok(vec![(join_name(directory, context.name, ".json")?, content)]);
    }
    let file = require_path(&resolved.paths.hooks, "hooks")?;
    let items = items.map(|(keys, item)| new_item(file, keys, &item));
    items.chain(is_versioned.then(|| new_key(file, vec!["version".into()], &1.into()))).collect()
}
