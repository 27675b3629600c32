//! The layout of OpenHands.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_home, new_override, to_name, to_optional_path, to_pairs,
    to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, HomeOverride, Inherits,
    Layout, Markup, ScopePaths, ServerDialect, ToolNames,
};

/// `file_editor` also reads files. `Read` does not map to it, since that would grant writing.
const TOOLS: [(&str, &str); 4] = [
    ("Bash", "terminal"),
    ("Edit", "file_editor"),
    ("Write", "file_editor"),
    ("TodoWrite", "task_tracker"),
];

pub(super) fn build_layout() -> Layout {
    let overrides = [HomeOverride {
        only_file: to_optional_path("mcp.json"),
        ..new_override("OPENHANDS_PERSISTENCE_DIR")
    }];
    Layout {
        id: to_name("openhands"),
        programs: vec!["openhands".into()],
        home: new_home(".openhands", overrides),
        project: ScopePaths {
            skills: to_optional_path(".openhands/skills"),
            agents: to_optional_path(".openhands/agents"),
            hooks: Some(new_file(".openhands/hooks.json", Syntax::Json)),
            reads: to_read_map(&[
                (Kind::Skill, &[SHARED]),
                (Kind::Agent, &["antigravity"]),
                (Kind::Instruction, &[SHARED, "gemini"]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            servers: Some(new_file("mcp.json", Syntax::Json)),
            hooks: Some(new_file("hooks.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: None },
            agent: AgentDialect {
                format: AgentFormat::ToolList,
                requires_tool_list: true,
                ..AgentDialect::default()
            },
            command: CommandDialect {
                format: CommandFormat::SkillWithTrigger,
                markup: Markup::Guarded,
            },
            server: ServerDialect {
                http_type: None,
                type_key: "transport".into(),
                inherits: Inherits::Basics,
                ..ServerDialect::default()
            },
            hook: hooks::build_openhands_dialect().into(),
            ..Dialect::default()
        },
        gates: Vec::new(),
    }
}
