//! Projects Claude Code plugins, which Claude Code loads as one directory from its skills
//! directory.

pub(super) mod copies;
mod servers;

use package::{Blob, Body, Component, FileList, Kind, Name, Plugin, PluginMember, SKILL_FILE};
use protocol::RelPath;
use serde_json::{Map, json};

use super::{
    NoteKind, ProjectionOptions,
    builder::{PathContent, ProjectionBuilder, new_directory, require_path},
};
use crate::{
    CLAUDE_CODE, ConfigFile, Markup, Scope,
    builtin::{to_name, to_path},
    render::Skip,
};

/// The form in which a plugin is installed.
#[derive(Debug, Clone, Copy, Default)]
pub enum PluginMode<'a> {
    /// Only the components are installed, because the plugin's programs lack permission.
    #[default]
    Withheld,
    /// The plugin is installed, with these members.
    Whole(&'a [InstalledMember<'a>]),
}

/// A component that Claude Code loads from a plugin.
#[derive(Debug, Clone, Copy)]
pub struct InstalledMember<'a> {
    /// The component.
    pub component: &'a Component,
    /// See [`ProjectionOptions::has_same_named_skill`].
    pub has_same_named_skill: bool,
}

impl ProjectionBuilder<'_> {
    fn find_plugin_host(&self) -> Option<usize> {
        self.selected
            .iter()
            .copied()
            .find(|&index| self.get_resolved_layout(index).id().as_str() == CLAUDE_CODE)
    }

    pub(super) fn add_plugin(&mut self, plugin: &Plugin, options: &ProjectionOptions) {
        let host_index = self.find_plugin_host();
        for reader_index in
            self.selected.clone().into_iter().filter(|&index| Some(index) != host_index)
        {
            if !plugin.features.is_empty() {
                let message = format!("cannot load its {}", plugin.features.join(", "));
                self.add_note(reader_index, NoteKind::Lost, message);
            }
        }
        let Some(host_index) = host_index else { return };
        let PluginMode::Whole(members) = options.plugin else {
            let message =
                "gets only its components until the package's `allow` has `shell.execute`";
            return self.add_skip(host_index, Skip::new(message));
        };
        let servers = self.build_server_file(host_index, plugin, members, options);
        let index = copies::build_index(members).filter(|_| self.projector.scope == Scope::Project);
        if index.is_some() {
            let name = to_name(copies::HIDING_PLUGIN);
            self.add_plugin_directory(host_index, &name, copies::build_hiding_plugin());
        }
        let mut files = plugin.files.to_vec();
        files.retain(|(path, _)| path.as_str() != copies::INDEX_PATH);
        self.hide_rewritten_skills(host_index, &mut files, members);
        for (path, blob) in [(".mcp.json", servers), (copies::INDEX_PATH, index)] {
            files.extend(blob.map(|blob| (to_path(path), blob)));
        }
        files.sort_by(|a, b| a.0.cmp(&b.0));
        self.add_plugin_directory(host_index, self.name, files.into());
        let has_skills = plugin.files.iter().any(|(path, _)| path.file_name() == SKILL_FILE);
        for (index, resolved) in self.iter_harnesses() {
            let reads_host = resolved.get_sources(Kind::Skill).contains(&host_index);
            if has_skills && reads_host && !self.selected.contains(&index) {
                self.add_note(index, NoteKind::AlsoRead, "may also read its skills");
            }
        }
    }

    /// Adds `files` as the first output of the harness at `host_index`, which a plan shows.
    fn add_plugin_directory(&mut self, host_index: usize, name: &Name, files: FileList) {
        let directory = &self.get_resolved_layout(host_index).paths.skills;
        let (output, group_count) =
            (new_directory(directory, "plugins", name, files), self.groups.len());
        self.add_result(host_index, None, output, host_index);
        let added_count = self.groups.len() - group_count;
        self.groups.rotate_right(added_count);
    }

    /// Builds the plugin's `.mcp.json` from the servers among `members`, and adds their deny rules.
    /// In a project, each server's copy has the deny rules, and the file has only the servers that
    /// use plugin options, which Claude Code substitutes only in this file.
    fn build_server_file(
        &mut self,
        host_index: usize,
        plugin: &Plugin,
        members: &[InstalledMember<'_>],
        options: &ProjectionOptions,
    ) -> Option<Blob> {
        let has_copies = self.projector.scope == Scope::Project;
        let mut definitions = Map::new();
        for InstalledMember { component: server, .. } in members {
            let (Body::Mcp(_), Some(member)) = (&server.body, &server.plugin) else { continue };
            if has_copies && !member.uses_options {
                continue;
            }
            let rendered_server = self.render_plugin_server(host_index, server, member, options);
            if !has_copies {
                for note in rendered_server.notes {
                    let message = format!("{} (server `{}`)", note.message, server.name);
                    let waivable = note.waivable && note.kind == NoteKind::Lost;
                    self.notes.push(super::Note {
                        kind: NoteKind::Lost,
                        message,
                        waivable,
                        ..note
                    });
                }
                self.add_output(host_index, None, rendered_server.rules, host_index);
            }
            if let Some(mut definition) = rendered_server.definition {
                servers::restore_options(&mut definition, server, plugin);
                if has_copies {
                    servers::distinguish_from_copy(&mut definition);
                }
                definitions.insert(member.name.to_string(), definition);
            }
        }
        (!definitions.is_empty())
            .then(|| Blob::from_text(format!("{:#}\n", json!({"mcpServers": definitions}))))
    }

    /// Adds the outputs of a plugin's `component` for Claude Code, and deselects Claude Code.
    pub(super) fn add_plugin_member(
        &mut self,
        component: &Component,
        member: &PluginMember,
        options: &ProjectionOptions,
    ) {
        let Some(host_index) = self.find_plugin_host() else { return };
        match (self.projector.scope, &component.body) {
            (Scope::Project, Body::Mcp(_)) => {
                self.add_project_server(host_index, component, member, options);
            }
            (Scope::Project, _) => {
                self.add_member_copy(host_index, component, member, options.has_same_named_skill);
            }
            (Scope::User, _) => {}
        }
        self.selected.retain(|&index| index != host_index);
    }

    /// Hides from OpenCode each skill in the plugin's `files` that has a rewritten copy, since
    /// OpenCode would choose between the two files nondeterministically.
    fn hide_rewritten_skills(
        &self,
        host_index: usize,
        files: &mut [(RelPath, Blob)],
        members: &[InstalledMember<'_>],
    ) {
        let searches_plugin = |&index: &usize| {
            let resolved = self.get_resolved_layout(index);
            resolved.layout.dialect.command.markup == Markup::OpenCode
                && resolved.get_sources(Kind::Skill).contains(&host_index)
        };
        if !self.selected.iter().any(searches_plugin) {
            return;
        }
        let members = members.iter().filter_map(|member| member.component.plugin.as_ref());
        for skill in members.filter_map(|member| member.hidden_skill.as_ref()) {
            if let Ok(index) = files.binary_search_by(|file| file.0.cmp(&skill.path)) {
                // Claude Code needs the name for `/NAME`, unless a project's copy provides that
                // command.
                files[index].1 = match self.projector.scope {
                    Scope::Project => skill.without_name.clone(),
                    Scope::User => skill.with_name_in_list.clone(),
                };
            }
        }
    }

    /// Adds the entry that `build` returns to the settings of `reader_index`.
    pub(super) fn add_setting(
        &mut self,
        reader_index: usize,
        build: impl FnOnce(&ConfigFile) -> Result<PathContent, Skip>,
    ) {
        let file = require_path(&self.get_resolved_layout(reader_index).paths.settings, "settings");
        self.add_result(reader_index, None, file.and_then(build), reader_index);
    }
}
