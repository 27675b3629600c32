//! Trust prompts that a harness requires before loading components. providerctl never writes a
//! trust record.

use package::Kind;
use protocol::{RelPath, delta::Syntax};
use serde::{Deserialize, Serialize};

use crate::Scope;

/// A user approval that a harness requires before it loads installed components.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    /// Scope of the blocked components.
    pub scope: Scope,
    /// Kinds of the blocked components.
    pub hides: Vec<Kind>,
    /// Location where the harness stores the approval, if readable.
    #[serde(default)]
    pub record: Option<TrustRecord>,
    /// Instruction that tells the user how to approve.
    pub fix: String,
}

/// The value that a harness stores once a project is trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustRecord {
    /// The file, in the harness's target for [`Scope::User`].
    pub file: RelPath,
    /// Syntax of the file.
    pub syntax: Syntax,
    /// Key path, in which [`TrustRecord::PROJECT`] is replaced by the project's absolute path.
    pub key: Vec<String>,
    /// The value, as JSON, or [`TrustRecord::PROJECT`] for a list that contains the project's path.
    pub value: String,
}

impl TrustRecord {
    /// The placeholder in [`TrustRecord::key`].
    pub const PROJECT: &str = "{project}";
}
