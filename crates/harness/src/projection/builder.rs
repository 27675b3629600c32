//! Builds the projection of one component, with as few copies as the selected harnesses allow.

use std::{collections::HashSet, sync::Arc};

use package::{Component, FileList, Kind, Name};
use protocol::{
    RelPath,
    delta::{Slot, Syntax},
};
use serde_json::Value;

use super::{
    Note, NoteKind, Output, OutputContent, Projection, ProjectionOptions, Projector,
    resolved_layout::{ResolvedLayout, SHARED_INDEX},
};
use crate::{
    ConfigFile,
    render::{LossGrade, RenderContext, Root, Skip},
};

/// A path in a writer's target, and its content.
pub(super) type PathContent = (RelPath, OutputContent);

/// The outputs of one writer for a component.
pub(super) struct OutputGroup {
    pub(super) writer_index: usize,
    /// Kind of the layout path that contains the outputs, if other harnesses can read it.
    pub(super) path_kind: Option<Kind>,
    pub(super) contents: Vec<PathContent>,
    pub(super) readers: Vec<usize>,
}

pub(super) struct ProjectionBuilder<'a> {
    pub(super) projector: &'a Projector,
    pub(super) name: &'a Name,
    pub(super) root: Option<Root>,
    accept_loss: bool,
    pub(super) require_launcher: bool,
    /// Indices of the selected harnesses. Harnesses that can reuse an output are sorted last.
    pub(super) selected: Vec<usize>,
    pub(super) groups: Vec<OutputGroup>,
    pub(super) notes: Vec<Note>,
    pub(super) uses_launcher: bool,
}

impl<'a> ProjectionBuilder<'a> {
    pub(super) fn new(
        projector: &'a Projector,
        component: &'a Component,
        options: &ProjectionOptions,
    ) -> Self {
        let root = component.root.clone().map(|name| Root {
            dir: projector.packages_dir.join(name.as_str()).to_string_lossy().into_owned(),
            name,
        });
        let mut builder = Self {
            projector,
            name: &component.name,
            root,
            accept_loss: options.accept_loss,
            require_launcher: options.require_launcher,
            selected: Vec::new(),
            groups: Vec::new(),
            notes: Vec::new(),
            uses_launcher: false,
        };
        for (index, resolved) in builder.iter_harnesses() {
            if options.harnesses.is_some_and(|ids| !ids.contains(resolved.id())) {
                continue;
            }
            if component.unsupported.contains(resolved.id()) {
                builder.add_skip(index, Skip::new("its package does not support"));
            } else {
                builder.selected.push(index);
            }
        }
        let kind = component.kind();
        builder.selected.sort_by_key(|&index| {
            let resolved_layout = &projector.layouts[index];
            let source_count = resolved_layout
                .get_sources(kind)
                .iter()
                .filter(|&&source| source != SHARED_INDEX)
                .count();
            (source_count, resolved_layout.get_sources(Kind::Skill).len(), resolved_layout.id())
        });
        builder
    }

    pub(super) fn get_resolved_layout(&self, index: usize) -> &'a ResolvedLayout {
        &self.projector.layouts[index]
    }

    /// Iterates over all enabled harnesses, selected or not.
    pub(super) fn iter_harnesses(
        &self,
    ) -> impl Iterator<Item = (usize, &'a ResolvedLayout)> + use<'a> {
        self.projector.layouts.iter().enumerate().skip(1)
    }

    /// Runs `render` in the dialect of `writer_index`, and records the losses for `reader_index`.
    pub(super) fn run_renderer<T>(
        &mut self,
        writer_index: usize,
        reader_index: usize,
        render: impl FnOnce(&mut RenderContext) -> Result<T, Skip>,
    ) -> Option<T> {
        let mut context = RenderContext {
            layout: &self.get_resolved_layout(writer_index).layout,
            scope: self.projector.scope,
            name: self.name,
            root: self.root.as_ref(),
            accept_loss: self.accept_loss,
            is_standalone: self.projector.is_standalone,
            losses: Vec::new(),
        };
        let (rendered, mut losses) = (render(&mut context), context.losses);
        let mut seen_losses = HashSet::new();
        losses.retain(|loss| seen_losses.insert(loss.clone()));
        let rendered = rendered.map_err(|skip| self.add_skip(reader_index, skip)).ok();
        for (grade, message) in losses {
            let (kind, waivable) = match grade {
                LossGrade::Restriction => (NoteKind::Lost, true),
                _ if rendered.is_none() => continue,
                LossGrade::Function => (NoteKind::Lost, false),
                LossGrade::Cosmetic => (NoteKind::Cosmetic, false),
            };
            let harness = self.get_resolved_layout(reader_index).id().clone();
            self.notes.push(Note { harness, kind, message, waivable });
        }
        rendered
    }

    /// Renders a separate copy in the paths of `reader_index`.
    pub(super) fn add_own_copy(
        &mut self,
        reader_index: usize,
        path_kind: Kind,
        render: impl FnOnce(&ResolvedLayout, &mut RenderContext) -> Result<Vec<PathContent>, Skip>,
    ) {
        let resolved_layout = self.get_resolved_layout(reader_index);
        if let Some(contents) = self
            .run_renderer(reader_index, reader_index, |context| render(resolved_layout, context))
        {
            self.add_output(reader_index, Some(path_kind), contents, reader_index);
        }
    }

    pub(super) fn add_output(
        &mut self,
        writer_index: usize,
        path_kind: Option<Kind>,
        contents: Vec<PathContent>,
        reader_index: usize,
    ) {
        let readers = vec![reader_index];
        self.groups.push(OutputGroup { writer_index, path_kind, contents, readers });
    }

    /// Adds the output in `result`, or records why `reader_index` skips the component.
    pub(super) fn add_result(
        &mut self,
        writer_index: usize,
        path_kind: Option<Kind>,
        result: Result<PathContent, Skip>,
        reader_index: usize,
    ) {
        match result {
            Ok(output) => self.add_output(writer_index, path_kind, vec![output], reader_index),
            Err(skip) => self.add_skip(reader_index, skip),
        }
    }

    /// Adds `reader_index` to an existing copy in a path that it reads. Returns `true` on success.
    pub(super) fn try_reuse_output(&mut self, reader_index: usize) -> bool {
        let resolved_layout = self.get_resolved_layout(reader_index);
        let group = self.groups.iter_mut().find(|group| group.is_read_by(resolved_layout));
        group.map(|group| group.readers.push(reader_index)).is_some()
    }

    /// Adds `reader_index` to the shared writer's copy. Returns `true` if that copy exists.
    pub(super) fn try_reuse_shared_output(&mut self, reader_index: usize) -> bool {
        let group = self.groups.iter_mut().find(|group| group.writer_index == SHARED_INDEX);
        group.map(|group| group.readers.push(reader_index)).is_some()
    }

    pub(super) fn add_note(&mut self, index: usize, kind: NoteKind, message: impl Into<String>) {
        let harness = self.get_resolved_layout(index).id().clone();
        self.notes.push(Note { harness, kind, message: message.into(), waivable: false });
    }

    pub(super) fn add_skip(&mut self, index: usize, Skip { message, is_restriction }: Skip) {
        let harness = self.get_resolved_layout(index).id().clone();
        self.notes.push(Note {
            harness,
            kind: NoteKind::Skipped,
            message,
            waivable: is_restriction,
        });
    }

    pub(super) fn has_output(&self, index: usize) -> bool {
        self.groups.iter().any(|group| group.readers.contains(&index))
    }

    pub(super) fn build(mut self) -> Projection {
        for (index, resolved) in self.iter_harnesses() {
            let visible_group = self.groups.iter().find(|group| group.is_read_by(resolved));
            if let Some((path, _)) = visible_group.and_then(|group| group.contents.first())
                && !self.has_output(index)
            {
                self.add_note(index, NoteKind::AlsoRead, format!("also reads `{path}`"));
            }
        }
        let layouts = &self.projector.layouts;
        let mut outputs = Vec::new();
        self.groups.sort_by_key(|group| group.writer_index);
        for mut group in self.groups {
            group.readers.sort_unstable();
            let readers: Arc<[Name]> =
                group.readers.iter().map(|&index| layouts[index].id().clone()).collect();
            outputs.extend(group.contents.into_iter().map(|(path, content)| {
                let writer = layouts[group.writer_index].id().clone();
                Output { writer, path, content, readers: readers.clone() }
            }));
        }
        Projection { outputs, notes: self.notes, uses_launcher: self.uses_launcher }
    }
}

impl OutputGroup {
    pub(super) fn is_read_by(&self, resolved: &ResolvedLayout) -> bool {
        self.path_kind.is_some_and(|kind| resolved.get_sources(kind).contains(&self.writer_index))
    }
}

/// Returns the value of `location`, or a [`Skip`] that reports no path for `label`.
pub(super) fn require_path<'a, T>(location: &'a Option<T>, label: &str) -> Result<&'a T, Skip> {
    location.as_ref().ok_or_else(|| Skip::new(format!("has no path for {label} in this scope")))
}

pub(super) fn join_name(directory: &RelPath, name: &Name, suffix: &str) -> Result<RelPath, Skip> {
    let path = directory.join([name.as_str(), suffix].concat());
    path.map_err(|error| Skip::new(format!("has no valid path for it in `{directory}`: {error}")))
}

/// Creates the directory `name` in `parent`, which is a layout's path for `label`.
pub(super) fn new_directory(
    parent: &Option<RelPath>,
    label: &str,
    name: &Name,
    files: FileList,
) -> Result<PathContent, Skip> {
    Ok((join_name(require_path(parent, label)?, name, "")?, OutputContent::Directory(files)))
}

pub(super) fn new_key(
    file: &ConfigFile,
    key: Vec<String>,
    value: &Value,
) -> Result<PathContent, Skip> {
    new_entry(&file.path, file.syntax, value.to_string(), |_| Slot::Key(key))
}

pub(super) fn new_item(
    file: &ConfigFile,
    list: Vec<String>,
    value: &Value,
) -> Result<PathContent, Skip> {
    new_entry(&file.path, file.syntax, value.to_string(), |value| Slot::Item { list, value })
}

pub(super) fn new_region(file: &RelPath, name: &str, text: String) -> Result<PathContent, Skip> {
    new_entry(file, Syntax::Markdown, text, |_| Slot::Region(name.into()))
}

fn new_entry(
    path: &RelPath,
    syntax: Syntax,
    value: String,
    build_slot: impl FnOnce(protocol::Digest) -> Slot,
) -> Result<PathContent, Skip> {
    let digest = entry::compute_digest(syntax, &value)
        .map_err(|error| Skip::new(format!("cannot store it in `{path}`: {error}")))?;
    Ok((path.clone(), OutputContent::Entry { syntax, slot: build_slot(digest), value, digest }))
}
