//! The layout of Claude Code.

use package::Kind;
use protocol::delta::{Locking, Syntax};

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, new_record, to_name,
    to_optional_path, to_read_map,
};
use crate::{
    ConfigFile, Dialect, Filter, InstructionDialect, Layout, OAuthFormat, Scope, ScopePaths,
    ServerDialect, ServerOptionKeys, SkillDialect, ToolNames, TrustRecord,
};

/// Builds the keys of a server's optional settings in `.mcp.json`.
pub(super) fn build_server_option_keys() -> ServerOptionKeys {
    ServerOptionKeys {
        headers_helper: Some("headersHelper".into()),
        ..ServerOptionKeys::with_oauth(OAuthFormat::Claude)
    }
}

pub(super) fn build_layout() -> Layout {
    let trust_key = ["projects", TrustRecord::PROJECT, "hasTrustDialogAccepted"];
    Layout {
        id: to_name("claude-code"),
        programs: vec!["claude".into()],
        home: new_home(".claude", [new_override("CLAUDE_CONFIG_DIR")]),
        project: ScopePaths {
            skills: to_optional_path(".claude/skills"),
            agents: to_optional_path(".claude/agents"),
            commands: to_optional_path(".claude/commands"),
            rules: to_optional_path(".claude/rules"),
            instructions: to_optional_path("CLAUDE.md"),
            hooks: Some(new_file(".claude/settings.json", Syntax::Json)),
            settings: Some(new_file(".claude/settings.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Mcp, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            rules: to_optional_path("rules"),
            instructions: to_optional_path("CLAUDE.md"),
            servers: Some(ConfigFile {
                locking: Locking::Directory,
                beside_home: true,
                ..new_file(".claude.json", Syntax::Json)
            }),
            hooks: Some(new_file("settings.json", Syntax::Json)),
            settings: Some(new_file("settings.json", Syntax::Json)),
            ..ScopePaths::default()
        },
        dialect: Dialect {
            tools: ToolNames { builtin: Vec::new(), mcp: Some("mcp__{server}__{tool}".into()) },
            // The skill list is limited to 1% of the default model's context window, minus the
            // bundled skills.
            skill: SkillDialect {
                entry_size: Some(5),
                description_limit: Some(23_500),
                ..SkillDialect::default()
            },
            instruction: InstructionDialect {
                imports: true,
                strips_comments: true,
                ..InstructionDialect::default()
            },
            server: ServerDialect {
                except_tools: Some(Filter::DenyRules),
                options: build_server_option_keys(),
                ..ServerDialect::default()
            },
            claude_settings: true,
            hook: hooks::build_claude_code_dialect().into(),
            ..Dialect::default()
        },
        gates: vec![new_gate(
            Scope::Project,
            &[Kind::Mcp, Kind::Plugin],
            new_record(".claude.json", Syntax::Json, &trust_key, "true"),
            "start `claude` in the project, trust the directory and approve its MCP servers",
        )],
    }
}
