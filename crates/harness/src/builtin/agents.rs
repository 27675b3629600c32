//! The layout of the paths that several harnesses share.

use protocol::delta::Syntax;

use super::{SHARED, claude_code, new_file, new_home, to_name, to_optional_path};
use crate::{Dialect, Layout, References, ScopePaths, ServerDialect};

pub(crate) fn build_layout() -> Layout {
    Layout {
        id: to_name(SHARED),
        programs: Vec::new(),
        home: new_home(".agents", []),
        project: ScopePaths {
            skills: to_optional_path(".agents/skills"),
            instructions: to_optional_path("AGENTS.md"),
            personal_instructions: to_optional_path("AGENTS.local.md"),
            servers: Some(new_file(".mcp.json", Syntax::Json)),
            packages: to_optional_path(".agents/packages"),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            packages: to_optional_path("packages"),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            // Copilot reads `.mcp.json` whether or not it is enabled, and expands `$V` there.
            server: ServerDialect {
                references: References::Shell,
                options: claude_code::build_server_option_keys(),
                ..ServerDialect::default()
            },
            ..Dialect::default()
        },
        gates: Vec::new(),
    }
}
