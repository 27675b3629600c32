//! The layout of Kilo, a fork of OpenCode that has the same formats.

use package::Kind;
use protocol::delta::Syntax;

use super::{
    SHARED, new_file, new_home, new_override, opencode, to_name, to_optional_path, to_path,
    to_read_map,
};
use crate::{ConfigFile, HomeOverride, Layout, References, ScopePaths};

const SKILL_WRITERS: (Kind, &[&str]) = (Kind::Skill, &[SHARED, "claude-code"]);

pub(super) fn build_layout() -> Layout {
    let upstream = opencode::build_layout();
    let xdg_override =
        HomeOverride { beneath: to_optional_path("kilo"), ..new_override("XDG_CONFIG_HOME") };
    let project_config = new_config(&["kilo.jsonc", ".kilo/kilo.json", ".kilo/kilo.jsonc"]);
    let user_config = new_config(&["kilo.jsonc"]);
    let mut dialect = upstream.dialect;
    // Kilo rejects a project's config that contains `{env:V}`.
    dialect.server.project_references = Some(References::Unknown);
    Layout {
        id: to_name("kilo"),
        programs: vec!["kilo".into(), "kilocode".into()],
        home: new_home(".config/kilo", [new_override("KILO_CONFIG_DIR"), xdg_override]),
        project: ScopePaths {
            skills: to_optional_path(".kilo/skills"),
            agents: to_optional_path(".kilo/agents"),
            commands: to_optional_path(".kilo/commands"),
            fallback: upstream.project.fallback,
            servers: project_config.clone(),
            settings: project_config,
            reads: to_read_map(&[SKILL_WRITERS, (Kind::Instruction, &[SHARED])]),
            ..ScopePaths::default()
        },
        user: ScopePaths {
            skills: to_optional_path("skills"),
            agents: to_optional_path("agents"),
            commands: to_optional_path("commands"),
            instructions: to_optional_path("AGENTS.md"),
            fallback: upstream.user.fallback,
            servers: user_config.clone(),
            settings: user_config,
            reads: to_read_map(&[SKILL_WRITERS]),
            ..ScopePaths::default()
        },
        dialect,
        gates: Vec::new(),
    }
}

fn new_config(alternate_paths: &[&'static str]) -> Option<ConfigFile> {
    let alternate_paths = alternate_paths.iter().copied().map(to_path).collect();
    Some(ConfigFile { alternate_paths, ..new_file("kilo.json", Syntax::Jsonc) })
}
