//! The layout of Mistral Vibe.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, new_record, to_name,
    to_optional_path, to_pairs, to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, Filter, Inherits, Layout,
    Markup, References, Scope, ScopePaths, ServerDialect, ToolNames, TrustRecord,
};

const TOOLS: [(&str, &str); 9] = [
    ("Read", "read_file"),
    ("Grep", "grep"),
    ("Edit", "edit"),
    ("Write", "write_file"),
    ("Bash", "bash"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
    ("TodoWrite", "todo"),
    ("Skill", "skill"),
];

pub(super) fn build_layout() -> Layout {
    let gated_kinds =
        [Kind::Skill, Kind::Agent, Kind::Command, Kind::Instruction, Kind::Mcp, Kind::Hook];
    let trust_record =
        new_record("trusted_folders.toml", Syntax::Toml, &["trusted"], TrustRecord::PROJECT);
    Layout {
        id: to_name("vibe"),
        programs: vec!["vibe".into()],
        home: new_home(".vibe", [new_override("VIBE_HOME")]),
        project: ScopePaths {
            skills: to_optional_path(".vibe/skills"),
            agents: to_optional_path(".vibe/agents"),
            servers: Some(new_file(".vibe/config.toml", Syntax::Toml)),
            hooks: Some(new_file(".vibe/hooks.toml", Syntax::Toml)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED]), (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            instructions: to_optional_path("AGENTS.md"),
            servers: Some(new_file("config.toml", Syntax::Toml)),
            hooks: Some(new_file("hooks.toml", Syntax::Toml)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![new_gate(
            Scope::Project,
            &gated_kinds,
            trust_record,
            "start `vibe` in the project and trust the directory",
        )],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: None },
        agent: AgentDialect {
            format: AgentFormat::Profile,
            suffix: ".toml".into(),
            ignores_empty_tool_list: true,
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::Skill, markup: Markup::Plain },
        server: ServerDialect {
            key: "mcp_servers".into(),
            name_key: Some("name".into()),
            type_key: "transport".into(),
            stdio_type: Some("stdio".into()),
            http_type: Some("streamable-http".into()),
            sse_type: None,
            // Vibe splits a `command` that is a string as a shell does.
            command_list: true,
            references: References::Literal,
            bearer_key: Some("api_key_env".into()),
            inherits: Inherits::Basics,
            except_tools: Some(Filter::Key("disabled_tools".into())),
            ..ServerDialect::default()
        },
        hook: hooks::build_vibe_dialect().into(),
        ..Dialect::default()
    }
}
