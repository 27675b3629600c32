//! The format-independent content of one source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
};

use diagnostics::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::{Component, Dependency, Input, Kind, Name, Panel, Permissions};

/// The content of one source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    /// The detected format.
    pub format: Format,
    /// The declared display name.
    pub title: Option<String>,
    /// The declared publisher.
    pub publisher: Option<String>,
    /// The declared version.
    pub version: Option<String>,
    /// The declared description.
    pub description: Option<String>,
    /// The declared permissions, if the format supports declaring them.
    pub declared: Option<Permissions>,
    /// The selected components. No two have the same kind and name.
    pub components: Vec<Component>,
    /// Package-level diagnostics, and an error for each component that was skipped.
    #[serde(with = "diagnostics::with_codes")]
    pub diagnostics: Vec<Diagnostic>,
    /// The selectors for `exclude` that remove every error from `diagnostics`.
    pub invalid_selectors: BTreeSet<String>,
    /// Setup commands that the author suggests, each with its purpose. Displayed, never run.
    pub setup: Vec<(String, String)>,
    /// The packages that this package requires.
    pub dependencies: Vec<Dependency>,
    /// The name and the declared version of each selected plugin.
    pub plugins: BTreeMap<String, Option<String>>,
    /// The selectors of the skills that a selected component refers to, and that `only` omits.
    pub referenced_skills: BTreeSet<String>,
    /// Panels to display to the user.
    pub panels: Vec<Panel>,
    /// The values that the user supplies.
    pub inputs: Vec<Input>,
    /// Each entry of a marketplace or catalog, with the kind and name of one of its components.
    pub entry_members: Vec<(Name, Kind, Name)>,
    /// The declared name and the file name of each component, where they differ from its installed
    /// name. Both are selectors in `only`.
    pub source_names: BTreeMap<(Kind, Name), Vec<String>>,
    /// The path and text of the manifest, if the source was loaded as a base.
    pub base_manifest: Option<(PathBuf, String)>,
    /// The patches beside that manifest.
    pub base_patches: Vec<BasePatch>,
}

/// A file in the `providerctl.patches` of a base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BasePatch {
    /// The patched package.
    pub package: Name,
    /// The kind of the patched component, and its name in the base.
    pub component: (Kind, Name),
    /// The path of the file, for diagnostics.
    pub path: PathBuf,
    /// The text, with LF line endings.
    pub text: String,
}

impl Package {
    /// Iterates over the package-level diagnostics, then those of each component.
    pub fn iter_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let remarks = self.components.iter().flat_map(|component| &component.remarks);
        self.diagnostics.iter().chain(remarks)
    }
}

/// A package format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Directories of components, with no manifest.
    #[default]
    Plain,
    /// One skill.
    Skill,
    /// A Claude Code plugin.
    ClaudePlugin,
    /// A Claude Code marketplace.
    Marketplace,
    /// An Agent Plugin.
    AgentPlugin,
    /// A declarative plugin manifest, version 1.
    ManifestV1,
    /// A directory with an `AGENT.md`.
    AgentFolder,
    /// A `skills-catalog.json`.
    SkillsCatalog,
    /// An automation catalog, or one entry of it.
    Automation,
    /// A package of the Agent Package Manager.
    Apm,
    /// A Gemini CLI extension.
    GeminiExtension,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plain => "plain package",
            Self::Skill => "skill",
            Self::ClaudePlugin => "Claude Code plugin",
            Self::Marketplace => "marketplace",
            Self::AgentPlugin => "Agent Plugin",
            Self::ManifestV1 => "plugin manifest v1",
            Self::AgentFolder => "agent folder",
            Self::SkillsCatalog => "skills catalog",
            Self::Automation => "automation",
            Self::Apm => "APM package",
            Self::GeminiExtension => "Gemini CLI extension",
        })
    }
}

/// An entry of a marketplace or catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Listing {
    /// The selector for `only`.
    pub name: String,
    /// The declared display name.
    pub title: Option<String>,
    /// The declared version.
    pub version: Option<String>,
    /// The declared description.
    pub description: Option<String>,
    /// Additional search text: categories, capabilities, translations.
    pub keywords: Vec<String>,
    /// The remote source, if the entry is not in the same source.
    pub remote: Option<String>,
}

impl Listing {
    /// Returns `true` if each of `terms` occurs in the listing, ignoring case.
    pub fn matches(&self, terms: &[String]) -> bool {
        let fields = [&self.name].into_iter().chain(&self.title).chain(&self.description);
        let text: Vec<_> = fields.chain(&self.keywords).map(|text| text.to_lowercase()).collect();
        let text = text.join("\n");
        terms.iter().all(|term| text.contains(&term.to_lowercase()))
    }
}
