//! The layout of Cursor, from its documentation.

use package::Kind;
use protocol::delta::Syntax;

use super::{SHARED, hooks, new_file, new_home, to_name, to_optional_path, to_read_map};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, InstructionDialect, Layout,
    Markup, References, RuleFormat, ScopePaths, ServerDialect,
};

const SKILL_WRITERS: (Kind, &[&str]) = (Kind::Skill, &[SHARED, "claude-code", "codex"]);
const AGENT_WRITERS: (Kind, &[&str]) = (Kind::Agent, &["claude-code", "grok-build"]);

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("cursor"),
        programs: vec!["cursor-agent".into(), "cursor".into()],
        home: new_home(".cursor", []),
        project: ScopePaths {
            skills: to_optional_path(".cursor/skills"),
            agents: to_optional_path(".cursor/agents"),
            commands: to_optional_path(".cursor/commands"),
            rules: to_optional_path(".cursor/rules"),
            servers: Some(new_file(".cursor/mcp.json", Syntax::Json)),
            hooks: Some(new_file(".cursor/hooks.json", Syntax::Json)),
            reads: to_read_map(&[SKILL_WRITERS, AGENT_WRITERS, (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            rules: to_optional_path("rules"),
            servers: Some(new_file("mcp.json", Syntax::Json)),
            hooks: Some(new_file("hooks.json", Syntax::Json)),
            reads: to_read_map(&[SKILL_WRITERS, AGENT_WRITERS]),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            agent: AgentDialect { format: AgentFormat::ReadOnlyFlag, ..AgentDialect::default() },
            command: CommandDialect { format: CommandFormat::Bare, markup: Markup::Guarded },
            instruction: InstructionDialect {
                rule: RuleFormat::Globs,
                reads_nested: true,
                ..InstructionDialect::default()
            },
            server: ServerDialect {
                http_type: None,
                references: References::DollarEnv,
                ..ServerDialect::default()
            },
            hook: hooks::build_cursor_dialect().into(),
            ..Dialect::default()
        },
        gates: Vec::new(),
    }
}
