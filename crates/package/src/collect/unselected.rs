//! Adds the unselected components of a sparse source by name, so that their files are not fetched.

use std::{mem, path::PathBuf};

use diagnostics::Diagnostic;
use rayon::prelude::*;

use super::{Collector, NameLookup, PackageScope, ParsedComponent};
use crate::{
    Blob, Body, Kind, LoadError, Name, Package, Request, SKILL_FILE, Signature,
    parse::{get_stem, repair},
    tree::SourceDir,
};

/// The files that decide which components a plugin has.
const MANIFEST_FILES: &[&str] =
    &["marketplace.json", "plugin.json", "mcp.json", ".mcp.json", "hooks.json"];

impl PackageScope<'_> {
    /// Marks the skills that `selectors` name and the manifests for prefetching, which avoids the
    /// round trips that would discover them.
    pub(crate) fn prefetch_named_skills(&self, selectors: &[String]) {
        let names: Vec<_> =
            selectors.iter().map(|name| name.strip_prefix("skill:").unwrap_or(name)).collect();
        let mut skill_count = 0;
        for path in self.files.find_sparse_files(&[SKILL_FILE]) {
            let directory = path.trim_end_matches(SKILL_FILE).trim_end_matches('/');
            if directory.rsplit('/').next().is_some_and(|name| names.contains(&name)) {
                self.files.prefetch(directory);
                skill_count += 1;
            }
        }
        if skill_count > 0 {
            let manifests = self.files.find_sparse_files(MANIFEST_FILES);
            manifests.iter().for_each(|path| self.files.prefetch(path));
        }
    }

    /// Returns `dirs` without the unselected skills of a sparse source, which are added unread.
    pub(super) fn skip_unselected_skills<'a>(&mut self, dirs: &'a [String]) -> Vec<&'a String> {
        if !self.files.is_sparse() {
            return dirs.iter().collect();
        }
        let (package, scope, selection) = (&self.files, &self.name, &self.collector.selection);
        let name_lookup = self.collector.name_lookup;
        let find_unselected = |dir: &String| {
            let files = package.open_subdir(dir).ok().filter(|files| files.has_file(SKILL_FILE))?;
            let alias = files.name();
            let find_name = || match name_lookup {
                NameLookup::Path => Name::slugify(alias),
                NameLookup::FrontMatter => read_skill_name(&files),
            };
            let name = (!selection.may_select(Kind::Skill, scope, &[alias]))
                .then(|| find_name().map_or_else(|| alias.to_owned(), |name| name.to_string()))
                .filter(|name| !selection.may_select(Kind::Skill, scope, &[name, alias]));
            if name.is_none() {
                files.prefetch("");
            }
            Some((name?, files))
        };
        let unselected_skills: Vec<_> = dirs.par_iter().map(find_unselected).collect();
        let mut remaining_dirs = Vec::new();
        for (dir, skill) in dirs.iter().zip(unselected_skills) {
            match skill {
                Some((name, files)) => {
                    files.mark_used("");
                    self.add_unread_component(
                        Kind::Skill,
                        (&name, files.name()),
                        files.get_absolute_path(SKILL_FILE),
                    );
                }
                None => remaining_dirs.push(dir),
            }
        }
        remaining_dirs
    }

    /// Adds the `kind` called `name` in the file `path` unread, if its names show that it is not
    /// selected. Returns `false` if the file must be read.
    pub(crate) fn skip_unselected_file(&mut self, kind: Kind, path: &str, name: &str) -> bool {
        let alias = get_stem(path);
        let name = if kind == Kind::Agent { alias } else { name };
        let slug = Name::slugify(name);
        let slug = slug.as_ref().map_or(name, Name::as_str);
        let is_skipped = self.files.is_sparse()
            && self.collector.name_lookup == NameLookup::Path
            && !self.collector.selection.may_select(kind, &self.name, &[alias, name, slug]);
        if is_skipped {
            self.add_unread_component(kind, (slug, alias), self.files.get_absolute_path(path));
        }
        is_skipped
    }

    /// Calls `read`, and builds the package that `request` selects. Repeats both with
    /// [`NameLookup::FrontMatter`] if the result may depend on a component that was not read.
    pub(crate) fn build_package(
        &mut self,
        request: &Request,
        read: fn(&mut Self) -> Result<(), LoadError>,
    ) -> Result<(), LoadError> {
        let result = read(self);
        let collector = &mut *self.collector;
        let has_assumed_names = collector.name_lookup == NameLookup::Path
            && collector.parsed.iter().any(|parsed| parsed.is_unread);
        let needs_names =
            has_assumed_names && !collector.selection.has_only_aliases(&collector.parsed);
        let result =
            result.and_then(|()| collector.finish(&mut self.package, self.context.purpose));
        // A copy of a whole directory omits the files that contain a secret, selected or not.
        let has_directory = (self.package.components.iter())
            .any(|component| matches!(component.body, Body::Root(_) | Body::Plugin(_)));
        let needs_second_pass =
            has_assumed_names && (needs_names || has_directory || result.is_err());
        // The loader repeats every pass that has missing files.
        if !needs_second_pass || self.context.fetcher.has_missing_files() {
            return result;
        }
        *collector = Collector::new(request, mem::take(&mut collector.cache));
        collector.name_lookup = NameLookup::FrontMatter;
        collector.roots.insert(self.name.clone(), self.files.clone());
        (self.package, self.signature) = (Package::default(), Signature::Unsigned);
        self.build_package(request, read)
    }

    fn add_unread_component(&mut self, kind: Kind, (name, alias): (&str, &str), file: PathBuf) {
        let error = Diagnostic::error(format!("the {kind} is not selected"));
        let parsed = ParsedComponent::new(kind, name, &self.name, Err(error));
        let (alias, file) = (alias.to_owned(), Some(file));
        self.collector.parsed.push(ParsedComponent { alias, file, is_unread: true, ..parsed });
    }
}

fn read_skill_name(files: &SourceDir) -> Option<Name> {
    let bytes = files.peek_file(SKILL_FILE)?;
    Some(
        repair::read(
            files.get_absolute_path(SKILL_FILE),
            files.name(),
            Blob::from_text(""),
            &bytes,
        )
        .ok()?
        .name,
    )
}
