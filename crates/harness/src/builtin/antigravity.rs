//! The layout of Antigravity, from its documentation. Its home is inside Gemini's, and its hook
//! format is unknown.

use package::Kind;
use protocol::delta::Syntax;

use super::{SHARED, new_file, new_home, to_name, to_optional_path, to_read_map};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, InstructionDialect, Layout,
    Markup, References, RuleFormat, ScopePaths, ServerDialect,
};

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("antigravity"),
        programs: vec!["antigravity".into(), "agy".into()],
        home: new_home(".gemini", []),
        project: ScopePaths {
            agents: to_optional_path(".agents/agents"),
            commands: to_optional_path(".agents/workflows"),
            rules: to_optional_path(".agents/rules"),
            servers: Some(new_file(".agents/mcp_config.json", Syntax::Json)),
            reads: to_read_map(&[
                (Kind::Skill, &[SHARED]),
                (Kind::Instruction, &[SHARED, "gemini"]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("config/skills"),
            agents: to_optional_path("config/agents"),
            commands: to_optional_path("config/global_workflows"),
            rules: to_optional_path("config/rules"),
            servers: Some(new_file("config/mcp_config.json", Syntax::Json)),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            agent: AgentDialect { format: AgentFormat::Unrestricted, ..AgentDialect::default() },
            command: CommandDialect { format: CommandFormat::Described, markup: Markup::Guarded },
            instruction: InstructionDialect {
                rule: RuleFormat::Trigger,
                limit: Some(24_000),
                ..InstructionDialect::default()
            },
            server: ServerDialect {
                http_type: None,
                sse_type: None,
                url_key: "serverUrl".into(),
                references: References::Unknown,
                ..ServerDialect::default()
            },
            ..Dialect::default()
        },
        gates: Vec::new(),
    }
}
