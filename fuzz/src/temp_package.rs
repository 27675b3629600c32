//! Creates a package in a temporary directory.

use std::{fs, path::PathBuf};

use package::{Component, Loader, Package, Request, Source};
use tempfile::TempDir;

/// A source directory that is deleted on drop.
pub struct TempPackage(TempDir);

impl TempPackage {
    /// Creates a directory with `files`, which are pairs of path and content.
    pub fn with_files(files: &[(&str, &[u8])]) -> Self {
        let source = Self(TempDir::new().unwrap());
        for (path, content) in files {
            let path = source.get_path(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        source
    }

    /// Returns the absolute path of the package-relative `path`.
    pub fn get_path(&self, path: &str) -> PathBuf {
        self.0.path().join("team").join(path)
    }

    /// Loads the package, or returns `None` if it is rejected.
    pub fn load(&self) -> Option<Package> {
        let request = Request::from_source(Source::Path(self.get_path("")));
        let load_result = Loader::new(&self.0.path().join("cache")).load(&request, &[], None);
        load_result.ok().map(|loaded_package| loaded_package.package)
    }

    /// Loads the components of the package. A rejected package has none.
    pub fn load_components(&self) -> Vec<Component> {
        self.load().map(|package| package.components).unwrap_or_default()
    }
}
