//! The layout of Qwen Code.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, to_name, to_optional_path, to_pairs,
    to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, Filter, InstructionDialect,
    Layout, Markup, References, Scope, ScopePaths, ServerDialect, ToolNames,
};

const TOOLS: [(&str, &str); 12] = [
    ("Read", "read_file"),
    ("Read", "list_directory"),
    ("Grep", "grep_search"),
    ("Glob", "glob"),
    ("Edit", "edit"),
    ("Write", "write_file"),
    ("Bash", "run_shell_command"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "web_search"),
    ("TodoWrite", "todo_write"),
    ("Skill", "skill"),
    ("AskUserQuestion", "ask_user_question"),
];

const APPROVE_HOOKS: &str = "start `qwen` in the project and approve its hooks";
const APPROVE_SERVERS: &str = "run `qwen mcp approve NAME` in the project for each server";

pub(super) fn build_layout() -> Layout {
    Layout {
        id: to_name("qwen"),
        programs: vec!["qwen".into()],
        home: new_home(".qwen", [new_override("QWEN_HOME")]),
        project: ScopePaths {
            skills: to_optional_path(".qwen/skills"),
            agents: to_optional_path(".qwen/agents"),
            commands: to_optional_path(".qwen/commands"),
            rules: to_optional_path(".qwen/rules"),
            instructions: to_optional_path("QWEN.md"),
            servers: Some(new_file(".qwen/settings.json", Syntax::Jsonc)),
            hooks: Some(new_file(".qwen/settings.json", Syntax::Jsonc)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED]), (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            rules: to_optional_path("rules"),
            instructions: to_optional_path("QWEN.md"),
            servers: Some(new_file("settings.json", Syntax::Jsonc)),
            hooks: Some(new_file("settings.json", Syntax::Jsonc)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![
            new_gate(Scope::Project, &[Kind::Mcp], None, APPROVE_SERVERS),
            new_gate(Scope::Project, &[Kind::Hook], None, APPROVE_HOOKS),
        ],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: Some("mcp__{server}__{tool}".into()) },
        agent: AgentDialect {
            format: AgentFormat::ToolList,
            markup: Markup::Inputs,
            ignores_empty_tool_list: true,
            min_prompt_length: 10,
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::Described, markup: Markup::Gemini },
        instruction: InstructionDialect { imports: true, ..InstructionDialect::default() },
        server: ServerDialect {
            http_type: None,
            url_key: "httpUrl".into(),
            sse_url_key: Some("url".into()),
            references: References::ShellWithoutDefaults,
            only_tools: Some(Filter::Key("includeTools".into())),
            except_tools: Some(Filter::Key("excludeTools".into())),
            ..ServerDialect::default()
        },
        hook: hooks::build_qwen_dialect().into(),
        ..Dialect::default()
    }
}
