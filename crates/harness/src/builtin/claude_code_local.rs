//! The layout of the files in which Claude Code stores one user's configuration of a project.

use protocol::delta::Syntax;

use super::{claude_code, new_file, to_name};
use crate::{CLAUDE_LOCAL, Layout, ScopePaths};

pub(super) fn build_layout() -> Layout {
    let base_layout = claude_code::build_layout();
    let settings = Some(new_file(".claude/settings.local.json", Syntax::Json));
    let servers = base_layout.user.servers;
    Layout {
        id: to_name(CLAUDE_LOCAL),
        programs: Vec::new(),
        project: ScopePaths { servers, hooks: settings.clone(), settings, ..ScopePaths::default() },
        user: ScopePaths::default(),
        gates: Vec::new(),
        ..base_layout
    }
}
