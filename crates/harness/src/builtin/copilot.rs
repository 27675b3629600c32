//! The layout of GitHub Copilot CLI.

use package::Kind;
use protocol::delta::{Locking, Syntax};

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, to_name, to_optional_path, to_pairs,
    to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, ConfigFile, Dialect, Filter,
    HomeOverride, InstructionDialect, Layout, Markup, OAuthFormat, References, RuleFormat, Scope,
    ScopePaths, ServerDialect, ServerOptionKeys, ToolNames,
};

const TOOLS: [(&str, &str); 11] = [
    ("Read", "read"),
    ("Grep", "search"),
    ("Glob", "search"),
    ("Edit", "edit"),
    ("Write", "edit"),
    ("NotebookEdit", "edit"),
    ("Bash", "execute"),
    ("WebFetch", "web"),
    ("WebSearch", "web"),
    ("TodoWrite", "todo"),
    ("Agent", "agent"),
];

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("copilot"),
        programs: vec!["copilot".into()],
        home: new_home(
            ".copilot",
            [HomeOverride { isolates: true, ..new_override("COPILOT_HOME") }],
        ),
        project: ScopePaths {
            skills: to_optional_path(".github/skills"),
            agents: to_optional_path(".github/agents"),
            rules: to_optional_path(".github/instructions"),
            instructions: to_optional_path(".github/copilot-instructions.md"),
            servers: Some(new_file(".github/mcp.json", Syntax::Jsonc)),
            hook_files: to_optional_path(".github/hooks"),
            reads: to_read_map(&[
                (Kind::Skill, &[SHARED, "claude-code"]),
                (Kind::Agent, &["claude-code"]),
                (Kind::Command, &["claude-code"]),
                (Kind::Instruction, &[SHARED, "claude-code", "gemini"]),
                (Kind::Mcp, &[SHARED]),
                (Kind::Hook, &["claude-code"]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            rules: to_optional_path("instructions"),
            instructions: to_optional_path("copilot-instructions.md"),
            servers: Some(ConfigFile {
                locking: Locking::Flock,
                ..new_file("mcp-config.json", Syntax::Jsonc)
            }),
            hook_files: to_optional_path("hooks"),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![new_gate(
            Scope::Project,
            &[Kind::Mcp, Kind::Agent],
            None,
            "start `copilot` in the project and trust the directory",
        )],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: Some("{server}/{tool}".into()) },
        agent: AgentDialect {
            format: AgentFormat::ToolList,
            suffix: ".agent.md".into(),
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::Skill, markup: Markup::Guarded },
        instruction: InstructionDialect {
            rule: RuleFormat::ApplyTo,
            imports: true,
            reads_nested: true,
            ..InstructionDialect::default()
        },
        server: ServerDialect {
            references: References::Shell,
            only_tools: Some(Filter::Key("tools".into())),
            options: ServerOptionKeys::with_oauth(OAuthFormat::Copilot),
            ..ServerDialect::default()
        },
        hook: hooks::build_copilot_dialect().into(),
        ..Dialect::default()
    }
}
