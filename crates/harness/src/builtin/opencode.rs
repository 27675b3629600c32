//! The layout of OpenCode.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, new_file, new_home, new_override, to_name, to_optional_path, to_pairs, to_path,
    to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, ConfigFile, Dialect, Fallback,
    Filter, HomeOverride, InstructionDialect, Layout, Markup, OAuthFormat, References, ScopePaths,
    ServerDialect, ServerOptionKeys, SkillDialect, ToolNames,
};

const TOOLS: [(&str, &str); 13] = [
    ("Read", "read"),
    ("Grep", "grep"),
    ("Glob", "glob"),
    ("Edit", "edit"),
    ("Write", "edit"),
    ("NotebookEdit", "edit"),
    ("Bash", "bash"),
    ("WebFetch", "webfetch"),
    ("WebSearch", "websearch"),
    ("TodoWrite", "todowrite"),
    ("Agent", "task"),
    ("Skill", "skill"),
    ("AskUserQuestion", "question"),
];

pub(super) fn build_layout() -> Layout {
    let xdg_override =
        HomeOverride { beneath: to_optional_path("opencode"), ..new_override("XDG_CONFIG_HOME") };
    let project_config =
        new_config(&["opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"]);
    let user_config = new_config(&["opencode.jsonc"]);
    Layout {
        id: to_name("opencode"),
        programs: vec!["opencode".into()],
        home: new_home(".config/opencode", [new_override("OPENCODE_CONFIG_DIR"), xdg_override]),
        project: ScopePaths {
            skills: to_optional_path(".opencode/skills"),
            agents: to_optional_path(".opencode/agents"),
            commands: to_optional_path(".opencode/commands"),
            fallback: new_fallback("CLAUDE.md"),
            servers: project_config.clone(),
            settings: project_config,
            reads: to_read_map(&[
                (Kind::Skill, &[SHARED, "claude-code"]),
                (Kind::Instruction, &[SHARED]),
            ]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            instructions: to_optional_path("AGENTS.md"),
            fallback: new_fallback("~/.claude/CLAUDE.md"),
            servers: user_config.clone(),
            settings: user_config,
            reads: to_read_map(&[(Kind::Skill, &[SHARED, "claude-code"])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: Vec::new(),
    }
}

fn new_config(alternate_paths: &[&'static str]) -> Option<ConfigFile> {
    let alternate_paths = alternate_paths.iter().copied().map(to_path).collect();
    Some(ConfigFile { alternate_paths, ..new_file("opencode.json", Syntax::Jsonc) })
}

fn new_fallback(item: &str) -> Option<Fallback> {
    let (writer, path) = (to_name("claude-code"), to_path("CLAUDE.md"));
    Some(Fallback { writer, path, list: Some("instructions".into()), item: item.into() })
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: Some("{server}_{tool}".into()) },
        skill: SkillDialect { ignores_user_only: true, ..SkillDialect::default() },
        agent: AgentDialect { format: AgentFormat::Permissions, ..AgentDialect::default() },
        command: CommandDialect { format: CommandFormat::Described, markup: Markup::OpenCode },
        instruction: InstructionDialect { reads_nested: true, ..InstructionDialect::default() },
        server: ServerDialect {
            key: "mcp".into(),
            stdio_type: Some("local".into()),
            http_type: Some("remote".into()),
            sse_type: Some("remote".into()),
            command_list: true,
            env_key: "environment".into(),
            references: References::BraceEnv,
            except_tools: Some(Filter::Permissions),
            options: ServerOptionKeys {
                enabled: Some("enabled".into()),
                ..ServerOptionKeys::with_oauth(OAuthFormat::OpenCode)
            },
            ..ServerDialect::default()
        },
        ..Dialect::default()
    }
}
