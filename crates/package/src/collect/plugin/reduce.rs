//! Removes components from a plugin that is already built, without reading its source again.

use diagnostics::Diagnostic;
use serde_json::Value;

use super::{
    directory::{MANIFEST_PATH, PluginDirectory},
    name_map::read_text,
};
use crate::{Kind, Name, Plugin};

impl Plugin {
    /// Returns the plugin `name` without the members that `is_removed` selects, or `None` if it
    /// selects no member.
    pub fn remove_members(
        &self,
        name: &Name,
        is_removed: impl Fn(Kind, &Name) -> bool,
    ) -> Result<Option<Self>, Diagnostic> {
        let (removed_members, members): (Vec<_>, Vec<_>) =
            self.members.iter().cloned().partition(|(kind, name, _)| is_removed(*kind, name));
        if removed_members.is_empty() {
            return Ok(None);
        }
        let mut directory = PluginDirectory {
            manifest: Value::Null,
            files: self.files.iter().map(|(path, blob)| (path.to_string(), blob.clone())).collect(),
            prompt_paths: Vec::new(),
        };
        let text = directory.files.get(MANIFEST_PATH).and_then(read_text).unwrap_or_default();
        directory.manifest = serde_json::from_str(&text).map_err(|cause| {
            Diagnostic::error(format!("cannot parse the manifest of plugin `{name}`: {cause}"))
        })?;
        for (kind, _, path) in &removed_members {
            match kind {
                Kind::Hook => directory.remove_hooks(),
                Kind::Skill | Kind::Agent | Kind::Command => {
                    remove_prompt(&mut directory, *kind, path)
                }
                _ => {}
            }
        }
        Ok(Some(Self { files: directory.into_files(name)?, members, ..self.clone() }))
    }
}

/// Removes the skill, agent or command at `path` from the files and the manifest of `directory`.
fn remove_prompt(directory: &mut PluginDirectory, kind: Kind, path: &str) {
    directory.remove_directory(path);
    directory.files.remove(path);
    let (key, listed_path) = (format!("{kind}s"), format!("./{path}"));
    if let Some(Value::Array(paths)) = directory.manifest.get_mut(&key) {
        paths.retain(|item| *item != *listed_path);
        if paths.is_empty() {
            directory.remove_key(&key);
        }
    }
}
