//! Reads the OpenHands automation catalog. Each entry is a package and a form for a request.

mod components;
mod cron;
mod form;
mod integration;
mod model;
mod placeholder;
mod render;
mod reply;
mod repository;
mod request;
mod rules;
mod schema;
mod tarball;

use diagnostics::Diagnostic;

use self::{model::Entry, repository::Repository};
pub use self::{
    render::{Automation, Capabilities, FormInput},
    reply::Reply,
    request::CreateRequest,
};
use super::validation::{Validated, sort_problems, to_validated};
use crate::{
    Listing, LoadError,
    collect::{PackageScope, to_scope_name},
    syntax::Document,
    tree::{SourceDir, join},
};

const MANIFEST_FILE: &str = "manifest.json";
/// Keys that no other `manifest.json` has, so that even an invalid entry is detected.
const MARKER_KEYS: &[&str] = &["exampleImplementation", "estimatedSetupMinutes", "popularityRank"];
/// The catalog path relative to the repository root and to each directory below it.
const CATALOG_DIRS: &[&str] = &["automations/catalog", "catalog", ""];

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    match scope.file.as_deref() {
        Some(file) => file == MANIFEST_FILE && is_entry(&scope.files, ""),
        None => is_entry(&scope.files, "") || !find_entries(&scope.files).is_empty(),
    }
}

/// Returns `true` if `dir` is an entry. In a catalog, an unparsable manifest also counts.
fn is_entry(files: &SourceDir, dir: &str) -> bool {
    let path = join(dir, MANIFEST_FILE);
    files.is_file(&path)
        && match files.read_json(&path) {
            Ok(document) => MARKER_KEYS.iter().any(|key| document.value.get(key).is_some()),
            Err(_) => files
                .get_absolute_path(dir)
                .parent()
                .is_some_and(|parent| parent.ends_with(CATALOG_DIRS[0])),
        }
}

/// Returns the directories of the catalog's entries.
fn find_entries(files: &SourceDir) -> Vec<String> {
    let catalogs = CATALOG_DIRS.iter().filter(|dir| !dir.is_empty() || files.name() == "catalog");
    let dirs = catalogs.flat_map(|dir| {
        files.list(dir).unwrap_or_default().into_iter().map(|entry| join(dir, &entry.name))
    });
    dirs.filter(|dir| is_entry(files, dir)).collect()
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    if is_entry(&scope.files, "") {
        return read_entry(scope).map_err(LoadError::Invalid);
    }
    let dirs = find_entries(&scope.files)
        .iter()
        .map(|dir| scope.files.open_subdir(dir))
        .collect::<Result<Vec<_>, _>>()?;
    for index in scope.select_entries(dirs.iter().map(read_listing).collect())? {
        let dir = &dirs[index];
        let name = to_scope_name(dir.name()).ok_or_else(|| {
            dir.error("", format!("the directory name `{}` is not a valid id", dir.name()))
        })?;
        if let Err(problems) = scope.read_nested_package(dir.clone(), name, read_entry) {
            scope.package.diagnostics.extend(problems);
        }
    }
    Ok(())
}

fn read_listing(dir: &SourceDir) -> Listing {
    let document = dir.read_json(MANIFEST_FILE).ok();
    let get_text = |key| Some(document.as_ref()?.root().get_str(key)?.to_owned());
    Listing {
        name: dir.name().to_owned(),
        title: get_text("name"),
        version: get_text("version"),
        description: get_text("description"),
        keywords: get_text("category").into_iter().collect(),
        remote: None,
    }
}

fn read_entry(scope: &mut PackageScope<'_>) -> Result<(), Vec<Diagnostic>> {
    let document = scope.files.read_json(MANIFEST_FILE).map_err(|error| vec![error])?;
    let repository = Repository::locate(&scope.files);
    let (entry, warnings) = check_entry(&document, &scope.files, &repository)?;
    let package = &mut scope.package;
    package.diagnostics.extend(warnings);
    package.title = Some(entry.name.to_owned());
    package.version = entry.root.get_str("version").map(str::to_owned);
    package.description = entry.root.get_str("description").map(str::to_owned);
    components::add(scope, &entry, &repository);
    Ok(())
}

fn check_entry<'a>(
    document: &'a Document,
    dir: &SourceDir,
    repository: &Repository,
) -> Validated<Entry<'a>> {
    let mut problems = Vec::new();
    let is_valid = schema::ENTRY.check(document.root(), &mut problems);
    let entry = match Entry::new(document.root()) {
        Ok(entry) => entry,
        Err(error) => return Err(if is_valid { vec![error] } else { sort_problems(problems) }),
    };
    rules::check(&entry, dir.name(), &mut problems);
    repository.check(&entry, &mut problems);
    to_validated(entry, problems)
}
