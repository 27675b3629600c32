//! Resolves the enabled layouts against the environment and the user's existing files.

use std::collections::BTreeMap;

use package::{Kind, Name};
use protocol::RelPath;

use super::TargetProbe;
use crate::{ConfigFile, Homes, Layout, Scope, ScopePaths, builtin, get_builtin_layout};

/// The index of the shared writer among the resolved layouts.
pub(super) const SHARED_INDEX: usize = 0;

pub(super) struct ResolvedLayout {
    pub(super) layout: Layout,
    /// Paths with the existing alternates selected, and only applicable overrides and fallbacks.
    pub(super) paths: ScopePaths,
    /// The indices of the other layouts whose path this harness reads, by kind.
    sources: BTreeMap<Kind, Vec<usize>>,
    /// Indices of the layouts whose instruction file resolves to this one's, or to its fallback.
    pub(super) linked: Vec<usize>,
    /// The harness's own server file, if it exists and the shared file would shadow it.
    pub(super) shadowed_server_file: Option<RelPath>,
    /// The reason that the harness's settings name no writable instruction file.
    pub(super) instruction_skip_reason: Option<String>,
    /// `true` if the harness reads the shared instructions only through an import, which it does
    /// not follow from a subdirectory. This applies to Claude Code in a project with a `CLAUDE.md`.
    pub(super) needs_subdirectory_rules: bool,
}

impl ResolvedLayout {
    pub(super) fn id(&self) -> &Name {
        &self.layout.id
    }

    pub(super) fn get_sources(&self, kind: Kind) -> &[usize] {
        self.sources.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub(super) fn reads_shared_path(&self, kind: Kind) -> bool {
        self.get_sources(kind).contains(&SHARED_INDEX)
    }

    fn instruction_file(&self) -> Option<(&Name, &RelPath)> {
        Some((self.id(), self.paths.instructions.as_ref()?))
    }

    /// Selects the instruction file from the names in the harness's settings, if those list any.
    fn apply_file_names_setting(&mut self, shared_file: Option<&RelPath>, probe: &dyn TargetProbe) {
        let dialect = &self.layout.dialect.instruction;
        let file = self.paths.get_settings_file().filter(|_| !dialect.file_names_key.is_empty());
        let Some(setting) =
            file.and_then(|file| probe.read_setting(self.id(), file, &dialect.file_names_key))
        else {
            return;
        };
        let is_listed = |path: &RelPath| lists_file_name(&setting, path);
        if shared_file.is_some_and(is_listed) {
            self.sources.entry(Kind::Instruction).or_default().push(SHARED_INDEX);
        } else if let Some(own_file) =
            self.paths.instructions.clone().filter(|path| !is_listed(path))
        {
            match self.paths.alternate_instructions.clone().filter(is_listed) {
                Some(path) => self.paths.instructions = Some(path),
                None => {
                    let key = dialect.file_names_key.join(".");
                    self.instruction_skip_reason =
                        Some(format!("does not load `{own_file}`: add it to the setting `{key}`"));
                }
            }
        }
    }

    /// Returns the path of the server file, if it exists.
    fn find_server_file(&self, probe: &dyn TargetProbe) -> Option<RelPath> {
        let file = self.paths.servers.as_ref()?;
        probe.exists(self.id(), &file.path).then(|| file.path.clone())
    }
}

/// Returns `true` if `setting`, a file name or a list of them, contains `path`.
pub fn lists_file_name(setting: &serde_json::Value, path: &RelPath) -> bool {
    let names = setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice);
    names.iter().any(|name| name.as_str().map(str::trim) == Some(path.as_str()))
}

/// Resolves the shared layout, followed by `enabled` in order.
pub(super) fn resolve_layouts(
    enabled: &[Layout],
    scope: Scope,
    homes: &Homes,
    probe: &dyn TargetProbe,
) -> Vec<ResolvedLayout> {
    let mut unique_layouts = vec![builtin::get_shared_layout().clone()];
    for layout in enabled {
        if unique_layouts.iter().all(|added| added.id != layout.id) {
            unique_layouts.push(layout.clone());
        }
    }
    let sources: Vec<_> = unique_layouts
        .iter()
        .map(|layout| find_sources(layout, &unique_layouts, scope, homes))
        .collect();
    let mut layouts: Vec<_> = (unique_layouts.into_iter().zip(sources))
        .map(|(mut layout, sources)| {
            layout.dialect.server.references = layout.dialect.server.get_references(scope);
            let paths = resolve_paths(&layout, scope, probe);
            let needs_subdirectory_rules = scope == Scope::Project
                && layout.dialect.claude_settings
                && paths.instructions.as_ref().is_some_and(|file| probe.exists(&layout.id, file));
            ResolvedLayout {
                needs_subdirectory_rules,
                layout,
                paths,
                sources,
                linked: Vec::new(),
                shadowed_server_file: None,
                instruction_skip_reason: None,
            }
        })
        .collect();
    if let Some((shared_layout, harnesses)) = layouts.split_first_mut() {
        for resolved in harnesses {
            resolved.apply_file_names_setting(shared_layout.paths.instructions.as_ref(), probe);
        }
    }
    for index in 1..layouts.len() {
        if !shadows_fallback(index, &layouts, scope, homes, probe) {
            layouts[index].paths.fallback = None;
        }
        if can_avoid_shared_instructions(index, &layouts) {
            layouts[index].sources.remove(&Kind::Instruction);
            layouts[index].paths.fallback = None;
        }
        layouts[index].linked = find_linked_layouts(index, &layouts, probe);
        if layouts[index].reads_shared_path(Kind::Mcp)
            && let Some(own_file) = layouts[index].find_server_file(probe)
            && layouts[SHARED_INDEX].find_server_file(probe).is_none()
        {
            layouts[index].shadowed_server_file = Some(own_file);
            layouts[index].sources.remove(&Kind::Mcp);
        }
    }
    layouts
}

/// Returns `true` if the shared file would shadow a fallback that no setting can restore, and the
/// harness can use its own instruction file because no other harness needs the shared one.
fn can_avoid_shared_instructions(index: usize, layouts: &[ResolvedLayout]) -> bool {
    let paths = &layouts[index].paths;
    let is_only_reader = |(other, resolved): (usize, &ResolvedLayout)| {
        resolved.reads_shared_path(Kind::Instruction) == (other == index)
    };
    paths.fallback.as_ref().is_some_and(|fallback| fallback.list.is_none())
        && paths.instructions.is_some()
        && layouts.iter().enumerate().all(is_only_reader)
}

fn find_sources(
    layout: &Layout,
    layouts: &[Layout],
    scope: Scope,
    homes: &Homes,
) -> BTreeMap<Kind, Vec<usize>> {
    let is_readable = |other: &Layout| layout.can_read(other, scope, homes);
    let find_index = |id: &Name| {
        layouts.iter().position(|other| other.id == *id && *id != layout.id && is_readable(other))
    };
    let read_kinds = layout.get_paths(scope).reads.iter();
    read_kinds
        .map(|(kind, writers)| (*kind, writers.iter().filter_map(find_index).collect()))
        .collect()
}

fn resolve_paths(layout: &Layout, scope: Scope, probe: &dyn TargetProbe) -> ScopePaths {
    let mut paths = layout.get_paths(scope).clone();
    let files = [&mut paths.servers, &mut paths.hooks, &mut paths.settings];
    for file in files.into_iter().flatten().filter(|file| !file.alternate_paths.is_empty()) {
        file.path = select_existing_path(file, &layout.id, probe);
    }
    paths.overridden_by.take_if(|file| !probe.exists(&layout.id, file));
    paths
}

/// Selects the first existing path. Only the primary path is ever created, so the choice is stable.
fn select_existing_path(file: &ConfigFile, writer: &Name, probe: &dyn TargetProbe) -> RelPath {
    file.paths().find(|path| probe.exists(writer, path)).unwrap_or(&file.path).clone()
}

fn find_linked_layouts(
    index: usize,
    layouts: &[ResolvedLayout],
    probe: &dyn TargetProbe,
) -> Vec<usize> {
    let fallback =
        layouts[index].paths.fallback.as_ref().map(|fallback| (&fallback.writer, &fallback.path));
    let read_files = || layouts[index].instruction_file().into_iter().chain(fallback);
    let has_same_file = |resolved: &ResolvedLayout| {
        resolved
            .instruction_file()
            .is_some_and(|file| read_files().any(|own_file| probe.is_same_file(own_file, file)))
    };
    (0..layouts.len()).filter(|&other| other != index && has_same_file(&layouts[other])).collect()
}

/// Returns `true` if installing instructions would shadow a fallback that has the user's text.
fn shadows_fallback(
    index: usize,
    layouts: &[ResolvedLayout],
    scope: Scope,
    homes: &Homes,
    probe: &dyn TargetProbe,
) -> bool {
    let resolved_layout = &layouts[index];
    let Some(fallback) = &resolved_layout.paths.fallback else { return false };
    let writer = if resolved_layout.reads_shared_path(Kind::Instruction) {
        &layouts[SHARED_INDEX]
    } else {
        resolved_layout
    };
    let Some((id, path)) = writer.instruction_file() else { return false };
    // With an overridden home, the fallback is outside every target. Listing a missing file has no
    // effect.
    let is_overridden = scope == Scope::User
        && fallback.writer != *resolved_layout.id()
        && get_builtin_layout(fallback.writer.as_str())
            .is_some_and(|owner| !owner.home.is_at_default_path(homes));
    (is_overridden || probe.has_user_text(&fallback.writer, &fallback.path))
        && !probe.has_user_text(id, path)
}
