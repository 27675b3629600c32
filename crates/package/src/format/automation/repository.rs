//! Resolves an automation entry's skill, integrations and scripts in the enclosing repository.

use diagnostics::{Diagnostic, Severity};

use super::model::Entry;
use crate::{
    syntax::{Document, Node},
    tree::SourceDir,
};

const SKILLS_DIR: &str = "skills";

/// The repository of an entry, limited to the part that is inside the source.
pub(super) struct Repository {
    /// The directory that contains `automations/catalog`.
    root: Option<SourceDir>,
    integrations: Option<SourceDir>,
}

impl Repository {
    /// Locates the repository that encloses the entry directory `entry`.
    pub(super) fn locate(entry: &SourceDir) -> Self {
        let get_ancestor = |level_count| entry.open_subdir(&"../".repeat(level_count)).ok();
        let find_subdir = |level_count, dir| {
            get_ancestor(level_count).filter(|parent| parent.is_dir(dir))?.open_subdir(dir).ok()
        };
        Self {
            root: get_ancestor(3),
            integrations: find_subdir(3, "integrations/catalog")
                .or_else(|| find_subdir(2, "integrations")),
        }
    }

    /// Reports files that `entry` refers to and the repository lacks. If their whole directory is
    /// missing, the entry was copied out of its repository, and the problem is only a warning.
    pub(super) fn check(&self, entry: &Entry<'_>, problems: &mut Vec<Diagnostic>) {
        let create_missing_error =
            |node: Node<'_>, dir_exists: bool, subject: String| match dir_exists {
                true => node.error(format!("{subject} does not exist")),
                false => node
                    .create_diagnostic(
                        Severity::Warning,
                        format!("{subject} is not in this source"),
                    )
                    .hint("use the entry in its repository, at `automations/catalog/ID`"),
            };
        for requirement in
            entry.integrations.iter().filter(|node| self.read_integration(node.key).is_none())
        {
            let subject =
                format!("the integration `integrations/catalog/{}.json`", requirement.key);
            problems.push(create_missing_error(*requirement, self.integrations.is_some(), subject));
        }
        let has_skills = self.root.as_ref().is_some_and(|root| root.is_dir(SKILLS_DIR));
        for file in entry.bundle().iter().flat_map(|bundle| &bundle.files) {
            let path = file.value.as_str().unwrap_or_default();
            if !self.root.as_ref().is_some_and(|root| root.is_file(path)) {
                problems.push(create_missing_error(
                    *file,
                    has_skills,
                    format!("the bundle's source `{path}`"),
                ));
            }
        }
        if self.find_skill(entry).is_none() {
            let subject = format!("the skill `{SKILLS_DIR}/{}`", entry.skill_name());
            let node = entry.root.get("skill").unwrap_or(entry.root);
            problems.push(create_missing_error(node, has_skills, subject).into_warning());
        }
    }

    /// Returns the directory of the skill of `entry`.
    pub(super) fn find_skill(&self, entry: &Entry<'_>) -> Option<SourceDir> {
        self.root
            .as_ref()?
            .open_subdir(&format!("{SKILLS_DIR}/{}", entry.skill_name()))
            .ok()
            .filter(|dir| dir.is_dir(""))
    }

    /// Reads the definition of the integration `id`, if it exists.
    pub(super) fn read_integration(&self, id: &str) -> Option<Result<Document, Diagnostic>> {
        let file = format!("{id}.json");
        self.integrations
            .as_ref()
            .filter(|dir| !id.contains('/') && dir.is_file(&file))
            .map(|dir| dir.read_json(&file))
    }

    /// Reads the file at the path in `source`.
    pub(super) fn read_bundle_file(&self, source: Node<'_>) -> Result<Vec<u8>, Diagnostic> {
        let path = source.as_str()?;
        let root = self.root.as_ref().filter(|root| root.is_file(path)).ok_or_else(|| {
            let error = source.error(format!("cannot pack `{path}`: there is no such file"));
            error.hint("render the entry in its repository, at `automations/catalog/ID`")
        })?;
        root.read_bytes(path)
    }
}
