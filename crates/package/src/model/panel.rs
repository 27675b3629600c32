//! Panels and user inputs that a package declares. No harness supports either.

use serde::{Deserialize, Serialize};

use crate::Variable;

/// A titled list of elements to display.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    /// The heading.
    pub title: String,
    /// The description below the heading.
    pub description: Option<String>,
    /// The elements to display.
    pub elements: Vec<Element>,
}

/// An element of a [`Panel`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    /// A paragraph.
    Text(String),
    /// A label and its value.
    KeyValue(String, String),
    /// A label in a colour.
    Badge(String, Tone),
    /// A label and the command that it refers to.
    Command(String, String),
    /// A label and the agent that it refers to.
    Agent(String, String),
}

/// The colour of a badge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    /// No colour.
    Neutral,
    /// The success colour.
    Success,
    /// The warning colour.
    Warning,
}

/// A value that the user supplies: an environment variable, or a field of a form.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// Name of the variable or field.
    pub name: String,
    /// The display label.
    pub label: String,
    /// Help text for the value.
    pub description: Option<String>,
    /// `true` if a value is required.
    pub required: bool,
    /// `true` if the value is a secret, which is passed only by reference.
    pub secret: bool,
}

impl Input {
    /// Returns a reference to the input's environment variable.
    pub(crate) fn to_variable(&self) -> Variable {
        let default = (!self.required).then(String::new);
        Variable { name: self.name.clone(), default, secret: self.secret }
    }
}

impl Variable {
    /// Converts `text` to a valid environment variable name.
    pub(crate) fn sanitize_name(text: &str) -> String {
        let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
    }
}
