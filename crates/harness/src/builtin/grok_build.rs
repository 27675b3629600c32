//! The layout of Grok Build.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, new_record, to_identity_pairs,
    to_name, to_optional_path, to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, InstructionDialect, Layout,
    Markup, References, RuleFormat, Scope, ScopePaths, ServerDialect, ToolNames, TrustRecord,
};

/// The names of Claude Code's tools that Grok accepts. One unknown name grants every tool.
const TOOLS: [&str; 10] = [
    "Read",
    "Grep",
    "Glob",
    "Edit",
    "Write",
    "Bash",
    "WebFetch",
    "WebSearch",
    "TodoWrite",
    "AskUserQuestion",
];

const SKILL_WRITERS: (Kind, &[&str]) = (Kind::Skill, &[SHARED, "claude-code", "cursor"]);
const AGENT_WRITERS: (Kind, &[&str]) = (Kind::Agent, &["claude-code"]);
const GATED_KINDS: [Kind; 6] =
    [Kind::Skill, Kind::Agent, Kind::Command, Kind::Instruction, Kind::Mcp, Kind::Hook];

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("grok-build"),
        programs: vec!["grok".into()],
        home: new_home(".grok", [new_override("GROK_HOME")]),
        project: ScopePaths {
            skills: to_optional_path(".grok/skills"),
            agents: to_optional_path(".grok/agents"),
            commands: to_optional_path(".grok/commands"),
            personal_instructions: to_optional_path(".grok/rules/AGENTS.local.md"),
            servers: Some(new_file(".grok/config.toml", Syntax::Toml)),
            hook_files: to_optional_path(".grok/hooks"),
            reads: to_read_map(&[
                SKILL_WRITERS,
                AGENT_WRITERS,
                (Kind::Instruction, &[SHARED, "claude-code"]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            rules: to_optional_path("rules"),
            instructions: to_optional_path("AGENTS.md"),
            servers: Some(new_file("config.toml", Syntax::Toml)),
            hook_files: to_optional_path("hooks"),
            reads: to_read_map(&[
                SKILL_WRITERS,
                AGENT_WRITERS,
                (Kind::Instruction, &["claude-code"]),
            ]),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            tools: ToolNames { builtin: to_identity_pairs(&TOOLS), mcp: None },
            agent: AgentDialect {
                format: AgentFormat::ToolList,
                ignores_empty_tool_list: true,
                server_inheritance_key: Some("mcpInheritance".into()),
                ..AgentDialect::default()
            },
            command: CommandDialect { format: CommandFormat::Described, markup: Markup::Indexed },
            instruction: InstructionDialect {
                rule: RuleFormat::Bare,
                reads_nested: true,
                ..InstructionDialect::default()
            },
            server: ServerDialect {
                key: "mcp_servers".into(),
                http_type: None,
                references: References::Shell,
                ..ServerDialect::default()
            },
            hook: hooks::build_grok_dialect().into(),
            ..Dialect::default()
        },
        gates: vec![new_gate(
            Scope::Project,
            &GATED_KINDS,
            new_record(
                "trusted_folders.toml",
                Syntax::Toml,
                &["folders", TrustRecord::PROJECT, "trusted"],
                "true",
            ),
            "start `grok` in the project and trust the directory",
        )],
    }
}
