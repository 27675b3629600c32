//! Converts the edit of an installed server or hook to the schema in which packages define them.

mod hook;
mod server;

use package::Body;
use serde_json::Value;

use crate::{Layout, Scope, ServerDialect};

/// The edit of a server's entry or of a hook's handler, in the schema of Claude Code.
#[derive(Debug, Clone, PartialEq)]
pub struct SourceEdit {
    /// The index of the hook in its component; 0 for a server.
    pub index: usize,
    /// The fields before the edit.
    pub installed: Value,
    /// The fields after the edit.
    pub edited: Value,
}

impl SourceEdit {
    /// Converts the edit from `installed` to `edited` of an entry that `layout` has for `body`.
    /// `keys` is the key path of the entry or of its list.
    ///
    /// The error states why the edit has no equivalent in a package.
    pub fn convert(
        (layout, scope): (&Layout, Scope),
        body: &Body,
        keys: &[String],
        [installed, edited]: [&Value; 2],
    ) -> Result<Self, String> {
        match body {
            Body::Hook(hooks) => {
                hook::convert_edit(&layout.dialect.hook, hooks, keys, [installed, edited])
            }
            Body::Mcp(server) => {
                let references = layout.dialect.server.get_references(scope);
                let dialect = ServerDialect { references, ..layout.dialect.server.clone() };
                server::convert_edit(&dialect, server, [installed, edited])
            }
            _ => Err("the entry is not a server or a hook".into()),
        }
    }
}
