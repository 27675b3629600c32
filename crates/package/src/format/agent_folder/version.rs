//! Determines the format of an agent folder, and reports keys and files of other formats.

use diagnostics::{Diagnostic, Severity};

use super::{AGENT_FILE, PLUGIN_FILE};
use crate::{
    syntax::{Node, YamlMode},
    tree::SourceDir,
};

const ENVIRONMENT_FILE: &str = "environment.json";

/// The keys of `AGENT.md` that only some formats have, with the first and last such format.
const VERSIONED_KEYS: [(&str, Version, Version); 4] = [
    ("engine", Version::Two, Version::Four),
    ("plugins", Version::Three, Version::Plugin),
    ("tools", Version::Four, Version::Plugin),
    ("disallowedTools", Version::Four, Version::Plugin),
];

/// The format of an agent folder, in order of publication.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    #[default]
    One = 1,
    Two,
    Three,
    Four,
    /// `agent-plugin/1`, which a file at the root selects instead of `format`.
    Plugin,
}

impl Version {
    /// Parses the value of `format`.
    pub(super) fn parse(format: Node<'_>) -> Option<Self> {
        [Self::One, Self::Two, Self::Three, Self::Four].into_iter().find(|version| {
            *format.value == *version as u64 || *format.value == version.format_name()
        })
    }

    /// Returns the format of the package `files`, whose `AGENT.md` has `front_matter`.
    pub(super) fn detect(files: &SourceDir, front_matter: Node<'_>) -> Self {
        match front_matter.get("format") {
            Some(format) => Self::parse(format).unwrap_or_default(),
            None if files.is_file(ENVIRONMENT_FILE) || has_own_plugin_manifest(files) => {
                Self::Plugin
            }
            None => Self::default(),
        }
    }

    fn format_name(self) -> String {
        match self {
            Self::Plugin => "agent-plugin/1".to_owned(),
            _ => format!("agent-folder/{}", self as u8),
        }
    }

    /// Reports the keys of an agent's `front_matter` that this format lacks. Such keys are still
    /// read, because some are restrictions.
    pub(super) fn check_keys(self, front_matter: Node<'_>, problems: &mut Vec<Diagnostic>) {
        let members = front_matter.entries().unwrap_or_default();
        for (key, first, last) in VERSIONED_KEYS {
            let member = members.iter().find(|member| member.key == key);
            if let Some(node) = member.filter(|_| !(first..=last).contains(&self)) {
                let message = format!("unknown key `{key}` in the format `{}`", self.format_name());
                let warning = node.create_diagnostic(Severity::Warning, message);
                problems.push(warning.hint(format_upgrade_hint(self.clamp(first, last))));
            }
        }
        let harness = front_matter.get("harness").filter(|node| node.value.is_object());
        if let Some(node) = harness.filter(|_| self != Self::Plugin) {
            let message =
                format!("`harness` must be a string in the format `{}`", self.format_name());
            problems.push(node.error(message));
        }
    }

    /// Reports the file `agents/ID.md` with `front_matter`, unless this format has such files.
    pub(super) fn check_subagent_file(self, front_matter: Node<'_>) -> Option<Diagnostic> {
        (self < Self::Four).then(|| {
            let message =
                format!("a subagent is a directory in the format `{}`", self.format_name());
            let warning = front_matter.create_diagnostic(Severity::Warning, message);
            warning.hint(format_upgrade_hint(Self::Four))
        })
    }
}

fn format_upgrade_hint(version: Version) -> String {
    format!("set `format: {}` in the package's `{AGENT_FILE}`", version.format_name())
}

/// Returns `true` if the root of `files` has an `AGENT.md` and a `plugin.json` with the same `name`.
pub(super) fn has_own_plugin_manifest(files: &SourceDir) -> bool {
    let compare_names = || {
        let manifest = files.read_json(PLUGIN_FILE).ok()?;
        let markdown = files.read_markdown(AGENT_FILE, YamlMode::Strict).ok()?;
        Some(manifest.root().get_str("name")? == markdown.front_matter.root().get_str("name")?)
    };
    files.is_file(AGENT_FILE) && files.is_file(PLUGIN_FILE) && compare_names() == Some(true)
}
