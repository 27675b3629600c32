//! The layout of Gemini CLI.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, hooks, new_file, new_gate, new_home, new_override, new_record, to_name,
    to_optional_path, to_pairs, to_read_map,
};
use crate::{
    AgentDialect, AgentFormat, CommandDialect, CommandFormat, Dialect, Filter, HomeOverride,
    Inherits, InstructionDialect, Layout, Markup, OAuthFormat, References, Scope, ScopePaths,
    ServerDialect, ServerOptionKeys, SkillDialect, ToolNames, TrustRecord,
};

const TOOLS: [(&str, &str); 13] = [
    ("Read", "read_file"),
    ("Read", "read_many_files"),
    ("Read", "list_directory"),
    ("Grep", "grep_search"),
    ("Glob", "glob"),
    ("Edit", "replace"),
    ("Write", "write_file"),
    ("Bash", "run_shell_command"),
    ("WebFetch", "web_fetch"),
    ("WebSearch", "google_web_search"),
    ("TodoWrite", "write_todos"),
    ("Skill", "activate_skill"),
    ("AskUserQuestion", "ask_user"),
];

const TRUST_HINT: &str = "start `gemini` in the project and trust the directory";
const AGENT_APPROVAL_HINT: &str =
    "start `gemini` in the project and accept each new or changed agent";

pub(super) fn build_layout() -> Layout {
    let home_override = HomeOverride {
        beneath: to_optional_path(".gemini"),
        isolates: true,
        ..new_override("GEMINI_CLI_HOME")
    };
    let trust_record = new_record(
        "trustedFolders.json",
        Syntax::Jsonc,
        &[TrustRecord::PROJECT],
        r#""TRUST_FOLDER""#,
    );
    let gated_kinds =
        [Kind::Skill, Kind::Agent, Kind::Command, Kind::Instruction, Kind::Hook, Kind::Mcp];
    Layout {
        id: to_name("gemini"),
        programs: vec!["gemini".into()],
        home: new_home(".gemini", [home_override]),
        project: ScopePaths {
            skills: to_optional_path(".gemini/skills"),
            agents: to_optional_path(".gemini/agents"),
            commands: to_optional_path(".gemini/commands"),
            personal_instructions: to_optional_path(".gemini/local/GEMINI.md"),
            instructions: to_optional_path("GEMINI.md"),
            servers: Some(new_file(".gemini/settings.json", Syntax::Jsonc)),
            hooks: Some(new_file(".gemini/settings.json", Syntax::Jsonc)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            instructions: to_optional_path("GEMINI.md"),
            alternate_instructions: to_optional_path("AGENTS.md"),
            servers: Some(new_file("settings.json", Syntax::Jsonc)),
            hooks: Some(new_file("settings.json", Syntax::Jsonc)),
            reads: to_read_map(&[(Kind::Skill, &[SHARED])]),
            ..ScopePaths::default()
        },
        dialect: build_dialect(),
        gates: vec![
            new_gate(Scope::Project, &gated_kinds, trust_record.clone(), TRUST_HINT),
            new_gate(Scope::User, &[Kind::Hook, Kind::Mcp], trust_record, TRUST_HINT),
            new_gate(Scope::Project, &[Kind::Agent], None, AGENT_APPROVAL_HINT),
        ],
    }
}

fn build_dialect() -> Dialect {
    Dialect {
        tools: ToolNames { builtin: to_pairs(&TOOLS), mcp: Some("mcp_{server}_{tool}".into()) },
        skill: SkillDialect { ignores_user_only: true, ..SkillDialect::default() },
        agent: AgentDialect {
            format: AgentFormat::ToolList,
            markup: Markup::Inputs,
            lower_case: true,
            ..AgentDialect::default()
        },
        command: CommandDialect { format: CommandFormat::Toml, markup: Markup::Gemini },
        instruction: InstructionDialect {
            imports: true,
            file_names_key: vec!["context".into(), "fileName".into()],
            ..InstructionDialect::default()
        },
        server: ServerDialect {
            references: References::Shell,
            inherits: Inherits::NoSecrets,
            only_tools: Some(Filter::Key("includeTools".into())),
            except_tools: Some(Filter::Key("excludeTools".into())),
            options: ServerOptionKeys::with_oauth(OAuthFormat::Gemini),
            ..ServerDialect::default()
        },
        hook: hooks::build_gemini_dialect().into(),
        ..Dialect::default()
    }
}
