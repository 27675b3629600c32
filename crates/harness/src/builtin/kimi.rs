//! The layout of Kimi Code.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, to_name, to_optional_path, to_pairs,
    to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, Filter, Layout, Markup,
    References, Scope, ScopePaths, ServerDialect, ToolNames,
};

const TOOLS: [(&str, &str); 12] = [
    ("Read", "Read"),
    ("Grep", "Grep"),
    ("Glob", "Glob"),
    ("Edit", "Edit"),
    ("Write", "Write"),
    ("Bash", "Bash"),
    ("WebFetch", "FetchURL"),
    ("WebSearch", "WebSearch"),
    ("TodoWrite", "TodoList"),
    ("Agent", "Agent"),
    ("Skill", "Skill"),
    ("AskUserQuestion", "AskUserQuestion"),
];

const TRUST_HINT: &str = "start `kimi` in the project and trust the directory";

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("kimi"),
        programs: vec!["kimi".into()],
        home: new_home(".kimi-code", [new_override("KIMI_CODE_HOME")]),
        project: ScopePaths {
            skills: to_optional_path(".kimi-code/skills"),
            agents: to_optional_path(".kimi-code/agents"),
            servers: Some(new_file(".kimi-code/mcp.json", Syntax::Json)),
            reads: to_read_map(&[
                (Kind::Skill, &[SHARED]),
                (Kind::Agent, &["antigravity"]),
                (Kind::Instruction, &[SHARED]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            instructions: to_optional_path("AGENTS.md"),
            servers: Some(new_file("mcp.json", Syntax::Json)),
            hooks: Some(new_file("config.toml", Syntax::Toml)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![new_gate(Scope::Project, &[Kind::Mcp], None, TRUST_HINT)],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: Some("mcp__{server}__{tool}".into()) },
        agent: AgentDialect {
            format: AgentFormat::ToolList,
            markup: Markup::Inputs,
            kebab_case: true,
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::Skill, markup: Markup::Indexed },
        server: ServerDialect {
            type_key: "transport".into(),
            references: References::Literal,
            bearer_key: Some("bearerTokenEnvVar".into()),
            only_tools: Some(Filter::Key("enabledTools".into())),
            except_tools: Some(Filter::Key("disabledTools".into())),
            ..ServerDialect::default()
        },
        hook: hooks::build_kimi_dialect().into(),
        ..Dialect::default()
    }
}
