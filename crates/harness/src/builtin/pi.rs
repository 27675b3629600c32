//! The layout of Pi. Subagents and hooks require extensions.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, new_file, new_gate, new_home, new_override, new_record, to_name, to_optional_path,
    to_path, to_read_map,
};
use crate::{
    CommandDialect, CommandFormat, Dialect, Fallback, InstructionDialect, Layout, Markup,
    References, Scope, ScopePaths, ServerDialect, TrustRecord,
};

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("pi"),
        programs: vec!["pi".into()],
        home: new_home(".pi/agent", [new_override("PI_CODING_AGENT_DIR")]),
        project: ScopePaths {
            skills: to_optional_path(".pi/skills"),
            commands: to_optional_path(".pi/prompts"),
            instructions: to_optional_path(".pi/APPEND_SYSTEM.md"),
            instructions_extension: to_optional_path(".pi/extensions/providerctl-append-system.js"),
            overridden_by: to_optional_path("AGENTS.override.md"),
            fallback: new_fallback("claude-code"),
            servers: Some(new_file(".pi/mcp.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED]), (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            commands: to_optional_path("prompts"),
            instructions: to_optional_path("AGENTS.md"),
            overridden_by: to_optional_path("AGENTS.override.md"),
            fallback: new_fallback("pi"),
            servers: Some(new_file("mcp.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            command: CommandDialect {
                format: CommandFormat::Described,
                markup: Markup::Positional,
            },
            instruction: InstructionDialect { reads_nested: true, ..InstructionDialect::default() },
            server: ServerDialect {
                sse_type: None,
                references: References::ValuesOnly,
                ..ServerDialect::default()
            },
            ..Dialect::default()
        },
        gates: vec![new_gate(
            Scope::Project,
            &[Kind::Skill, Kind::Command, Kind::Mcp],
            new_record("trust.json", Syntax::Json, &[TrustRecord::PROJECT], "true"),
            "start `pi` in the project and trust the directory",
        )],
    }
}

fn new_fallback(writer: &'static str) -> Option<Fallback> {
    let (writer, path) = (to_name(writer), to_path("CLAUDE.md"));
    Some(Fallback { writer, item: path.to_string(), path, list: None })
}
