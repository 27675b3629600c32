//! Renders one component in one dialect, and records the features that are lost.

pub(crate) mod agent;
pub(crate) mod command;
mod deny_rules;
pub(crate) mod document;
mod escape;
pub(crate) mod hook;
pub(crate) mod instruction;
pub(crate) mod prompt;
pub(crate) mod server;
pub(crate) mod server_options;
pub(crate) mod shell;
mod standalone_server;
mod tools;

use package::{Name, ROOT_VARIABLE};

use crate::{Layout, Scope};

/// The state for rendering one component for one harness.
pub(crate) struct RenderContext<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) scope: Scope,
    /// Installed name of the component.
    pub(crate) name: &'a Name,
    pub(crate) root: Option<&'a Root>,
    pub(crate) accept_loss: bool,
    /// `true` if the result may not call providerctl.
    pub(crate) is_standalone: bool,
    /// Unsupported features, each phrased like [`crate::Note::message`].
    pub(crate) losses: Vec<(LossGrade, String)>,
}

/// The severity of a loss with which a component is still installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum LossGrade {
    /// The component behaves differently.
    Function,
    /// The component behaves the same.
    Cosmetic,
    /// The component runs without a restriction that only providerctl enforces.
    Restriction,
}

/// The installed directory of a component's whole package.
pub(crate) struct Root {
    pub(crate) name: Name,
    /// Path relative to the project root, or absolute in user scope.
    pub(crate) dir: String,
}

/// The reason why a component is not installed for a harness.
#[derive(Debug, Clone)]
pub(crate) struct Skip {
    pub(crate) message: String,
    pub(crate) is_restriction: bool,
}

impl Skip {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_restriction: false }
    }
}

impl RenderContext<'_> {
    /// Returns the shell text of the package's data directory.
    pub(super) fn format_data_directory(&self) -> String {
        let name = self.root.map_or(self.name, |root| &root.name);
        format!("${{XDG_DATA_HOME:-$HOME/.local/share}}/providerctl/data/{name}")
    }

    pub(crate) fn record_loss(&mut self, message: impl Into<String>) {
        self.record_graded_loss(LossGrade::Function, message);
    }

    pub(crate) fn record_cosmetic_loss(&mut self, message: impl Into<String>) {
        self.record_graded_loss(LossGrade::Cosmetic, message);
    }

    /// Records that a standalone result lacks a restriction.
    pub(crate) fn record_dropped_restriction(&mut self, message: impl Into<String>) {
        self.record_graded_loss(LossGrade::Restriction, message);
    }

    fn record_graded_loss(&mut self, grade: LossGrade, message: impl Into<String>) {
        self.losses.push((grade, message.into()));
    }

    /// Records the loss of a restriction. Fails unless the manifest sets `accept_loss`.
    pub(crate) fn record_lost_restriction(&mut self, message: &str) -> Result<(), Skip> {
        if !self.accept_loss {
            return Err(Skip { message: message.into(), is_restriction: true });
        }
        self.record_loss(message);
        Ok(())
    }

    /// Returns `text` with the package root variable replaced by the package's directory.
    pub(crate) fn expand_root(&self, text: &str) -> String {
        self.root.map_or_else(|| text.into(), |root| text.replace(ROOT_VARIABLE, &root.dir))
    }

    /// Returns the shell text `script` with the package's directory, quoted, in place of its variable.
    pub(crate) fn expand_root_in_shell(&self, script: &str) -> String {
        let substitute_root =
            |root: &Root| shell::substitute_literal(script, ROOT_VARIABLE, &root.dir);
        self.root.map_or_else(|| script.into(), substitute_root)
    }
}
