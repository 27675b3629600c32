//! The layout of Codex CLI.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, new_record, to_name,
    to_optional_path, to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, Filter, Inherits,
    InstructionDialect, Layout, Markup, OAuthFormat, References, Scope, ScopePaths, ServerDialect,
    ServerOptionKeys, SkillDialect, TimeoutKey, TrustRecord,
};

const HOOK_APPROVAL_HINT: &str = "start `codex` and trust each hook with `/hooks`";

pub(super) fn build_layout() -> Layout {
    let trust_key = ["projects", TrustRecord::PROJECT, "trust_level"];
    Layout {
        id: to_name("codex"),
        programs: vec!["codex".into()],
        home: new_home(".codex", [new_override("CODEX_HOME")]),
        project: ScopePaths {
            skills: to_optional_path(".codex/skills"),
            agents: to_optional_path(".codex/agents"),
            overridden_by: to_optional_path("AGENTS.override.md"),
            servers: Some(new_file(".codex/config.toml", Syntax::Toml)),
            hooks: Some(new_file(".codex/hooks.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED]), (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            instructions: to_optional_path("AGENTS.md"),
            overridden_by: to_optional_path("AGENTS.override.md"),
            servers: Some(new_file("config.toml", Syntax::Toml)),
            hooks: Some(new_file("hooks.json", Syntax::Json)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![
            new_gate(
                Scope::Project,
                &[Kind::Mcp, Kind::Agent, Kind::Hook],
                new_record("config.toml", Syntax::Toml, &trust_key, r#""trusted""#),
                "start `codex` in the project and trust the directory",
            ),
            new_gate(Scope::Project, &[Kind::Hook], None, HOOK_APPROVAL_HINT),
            new_gate(Scope::User, &[Kind::Hook], None, HOOK_APPROVAL_HINT),
        ],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        // The skill list is limited to 2% of a context window of 272,000 tokens, minus its headings
        // and the bundled skills.
        skill: SkillDialect {
            list_limit: Some(20_500),
            list_limit_key: vec!["skills".into(), "max_context_tokens".into()],
            entry_size: Some(34),
            description_limit: Some(0),
            ..SkillDialect::default()
        },
        agent: AgentDialect {
            format: AgentFormat::Toml,
            suffix: ".toml".into(),
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::SkillWithPolicy, markup: Markup::Guarded },
        instruction: InstructionDialect {
            limit: Some(32 * 1024),
            limit_key: vec!["project_doc_max_bytes".into()],
            reads_nested: true,
            ..InstructionDialect::default()
        },
        server: ServerDialect {
            key: "mcp_servers".into(),
            http_type: None,
            sse_type: None,
            headers_key: "http_headers".into(),
            references: References::ByName,
            inherits: Inherits::Basics,
            only_tools: Some(Filter::Key("enabled_tools".into())),
            except_tools: Some(Filter::Key("disabled_tools".into())),
            options: ServerOptionKeys {
                timeout: Some(TimeoutKey::Seconds("tool_timeout_sec".into())),
                enabled: Some("enabled".into()),
                headers_helper: Some("http_headers_helper".into()),
                oauth: Some(OAuthFormat::Codex),
            },
            ..ServerDialect::default()
        },
        hook: hooks::build_codex_dialect().into(),
        ..Dialect::default()
    }
}
