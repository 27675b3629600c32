//! Loads packages from real directories and checks the resulting components.

#![allow(clippy::unwrap_used, reason = "a test that cannot set itself up should panic")]

mod components;
mod ecosystems;
mod incremental;
mod layouts;
mod limits;
mod never_panics;
mod repairs;
mod selection;
mod skill_trees;

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use providerctl_package::{
    Body, Component, LoadError, LoadedPackage, Loader, Package, Request, Source,
};
use tempfile::TempDir;

/// A source directory, and a request for it that a test may adjust.
struct Fixture {
    dir: TempDir,
    request: Request,
}

fn format_skill(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Does {name}.\n---\nSteps.\n")
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("source");
        fs::create_dir(&source).unwrap();
        let request = Request::new("team".parse().unwrap(), Source::Path(source));
        let fixture = Self { dir, request };
        files.iter().for_each(|(path, text)| fixture.write(path, text));
        fixture
    }

    /// Writes a valid skill to each of `dirs`.
    fn with_skills(self, dirs: &[&str]) -> Self {
        for dir in dirs {
            self.write(&format!("{dir}/SKILL.md"), format_skill(dir.rsplit('/').next().unwrap()));
        }
        self
    }

    fn with_only(mut self, selectors: &[&str]) -> Self {
        self.request.only = selectors.iter().map(|&selector| selector.to_owned()).collect();
        self
    }

    fn prepare_path(&self, path: &str) -> PathBuf {
        let path = self.dir.path().join("source").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.prepare_path(path), content).unwrap();
    }

    fn create_symlink(&self, path: &str, destination: &str) {
        symlink(destination, self.prepare_path(path)).unwrap();
    }

    fn reload(&self, previous: Option<LoadedPackage>) -> Result<LoadedPackage, LoadError> {
        Loader::new(&self.dir.path().join("cache")).load(&self.request, &[], previous)
    }

    #[track_caller]
    fn load(&self) -> Package {
        self.reload(None).unwrap().package
    }

    /// Returns each component, except for whole plugins, as `kind:name`, sorted.
    #[track_caller]
    fn list_names(&self) -> Vec<String> {
        let components = self.load().components;
        let mut names: Vec<_> = components
            .iter()
            .filter(|component| !matches!(component.body, Body::Plugin(_)))
            .map(|component| format!("{}:{}", component.kind(), component.name))
            .collect();
        names.sort();
        names
    }

    #[track_caller]
    fn get_component(&self, name: &str) -> Component {
        let is_match =
            |component: &Component| format!("{}:{}", component.kind(), component.name) == name;
        self.load()
            .components
            .into_iter()
            .find(is_match)
            .unwrap_or_else(|| panic!("no {name}: {}", self.format_diagnostics()))
    }

    /// Returns every diagnostic and hint, whether or not the load succeeds.
    fn format_diagnostics(&self) -> String {
        let diagnostics = match self.reload(None) {
            Ok(loaded) => loaded.package.iter_diagnostics().cloned().collect(),
            Err(LoadError::Invalid(errors)) => errors,
            Err(other) => return other.to_string(),
        };
        diagnostics
            .iter()
            .map(|diagnostic| {
                format!("{:?} {diagnostic} {}\n", diagnostic.severity, diagnostic.hints.join(" "))
            })
            .collect()
    }

    #[track_caller]
    fn assert_reports(&self, text: &str) -> &Self {
        assert!(
            self.format_diagnostics().contains(text),
            "expected `{text}` in:\n{}",
            self.format_diagnostics()
        );
        self
    }

    #[track_caller]
    fn assert_rejected(&self, text: &str) {
        assert!(
            matches!(self.reload(None), Err(LoadError::Invalid(_))),
            "expected `LoadError::Invalid`, got: {}",
            self.format_diagnostics()
        );
        self.assert_reports(text);
    }
}

/// Reads the file `path` of a skill or root component as text.
#[track_caller]
fn read_file(component: &Component, path: &str) -> String {
    let files = match &component.body {
        Body::Skill(skill) => &skill.files,
        Body::Root(files) => files,
        other => panic!("{other:?} has no files"),
    };
    let (_, blob) = files.iter().find(|(name, _)| name.as_str() == path).unwrap();
    String::from_utf8(blob.read().unwrap()).unwrap()
}
