//! Maps the components of a load to their source files.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use protocol::RelPath;

use super::Collector;
use crate::{
    Kind, SKILL_FILE,
    patch::{ComponentKey, Location, SourceFile},
    syntax::Node,
    tree::{SourceDir, split_file},
};

/// A JSON or YAML value that defines a server or hooks.
pub(crate) struct Definition {
    file: PathBuf,
    keys: Vec<String>,
}

impl Definition {
    /// Returns the location of `node`, unless it is reached through a YAML alias.
    pub(crate) fn locate(node: Node<'_>) -> Option<Self> {
        Some(Self { file: node.file().to_owned(), keys: node.find_keys()? })
    }
}

impl Collector {
    /// Returns the source of each selected component, and of each root and plugin.
    pub(crate) fn locate_components(&self) -> BTreeMap<ComponentKey, Location> {
        let to_location = |dir: &SourceDir| Location { dir: dir.clone(), files: Vec::new() };
        let roots =
            self.roots.iter().map(|(name, dir)| ((Kind::Root, name.clone()), to_location(dir)));
        let plugins = self.roots.iter().filter_map(|(scope, dir)| {
            Some(((Kind::Plugin, self.find_plugin_name(scope)?.clone()), to_location(dir)))
        });
        let other_files = (self.source_files.iter()).filter_map(|(key, file, definitions)| {
            Some((key.clone(), self.locate_component(key.0, file, definitions)?))
        });
        roots.chain(plugins).chain(other_files).collect()
    }

    fn locate_component(
        &self,
        kind: Kind,
        file: &Path,
        definitions: &[Definition],
    ) -> Option<Location> {
        let file = match (kind, definitions) {
            (Kind::Mcp, [definition]) => &definition.file,
            _ => file,
        };
        let main_file = self.locate_file(file)?;
        let dir = main_file.dir.clone();
        let locate_definition = |definition: &Definition| {
            let inner_path =
                definition.file.strip_prefix(dir.get_absolute_path("")).ok().and_then(Path::to_str);
            let source_file = match inner_path.filter(|path| RelPath::new(path).is_ok()) {
                Some(path) => SourceFile { dir: dir.clone(), path: path.into(), keys: None },
                None => self.locate_file(&definition.file)?,
            };
            Some(SourceFile { keys: Some(definition.keys.clone()), ..source_file })
        };
        let files = match definitions {
            [] if kind == Kind::Skill && main_file.path == SKILL_FILE => Vec::new(),
            [] => vec![main_file],
            _ => definitions.iter().map(locate_definition).collect::<Option<_>>()?,
        };
        Some(Location { dir, files })
    }

    fn locate_file(&self, file: &Path) -> Option<SourceFile> {
        let candidates = (self.cache.iter_sources())
            .filter_map(|tree| Some((tree, file.strip_prefix(tree.root()).ok()?.to_str()?)));
        let (tree, path) = candidates.min_by_key(|(_, path)| path.len())?;
        let (dir, name) = split_file(path);
        Some(SourceFile { dir: tree.open_subdir(dir).ok()?, path: name.into(), keys: None })
    }
}
