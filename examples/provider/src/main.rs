//! Implements a complete provider for Quill, a fictional harness that providerctl does not include.

use std::{
    path::Path,
    process::{Command, ExitCode},
};

use providerctl_sdk::{Declaration, Incoming, Launch, Layout, Paths, Problem, Provider, Syntax};

/// Maximum line count of a skill. Quill silently ignores longer skills.
const MAX_SKILL_LINES: usize = 500;

/// The destination path of each kind of component.
const LAYOUT: Layout = Layout::new("quill", ".quill")
    .with_programs(&["quill"])
    .with_home_variable("QUILL_HOME")
    .with_user_paths(
        Paths::new()
            .with_skills("skills")
            .with_instructions("QUILL.md")
            .with_servers("mcp.json", Syntax::Json),
    )
    .with_project_paths(
        Paths::new()
            .with_skills(".quill/skills")
            .with_instructions("QUILL.md")
            .with_servers(".quill/mcp.json", Syntax::Json),
    );

struct Quill;

impl Provider for Quill {
    fn declaration(&self) -> Declaration {
        LAYOUT.to_declaration("quill-provider", env!("CARGO_PKG_VERSION"))
    }

    fn validate(&self, file: &Incoming<'_>) -> Result<(), Problem> {
        if file.path.file_name() == "SKILL.md" && file.text()?.lines().count() > MAX_SKILL_LINES {
            return Err(format!("Quill loads no skill of over {MAX_SKILL_LINES} lines").into());
        }
        if file.executable {
            file.warn("Quill runs no scripts");
        }
        Ok(())
    }

    fn layout(&self) -> Option<String> {
        Some(LAYOUT.to_json())
    }

    fn launcher(&self) -> Option<&dyn Launch> {
        Some(self)
    }
}

impl Launch for Quill {
    fn command(&self, home: &Path, prefix: &Path) -> Command {
        let mut command = Command::new(prefix.join("bin/quill"));
        command.env("QUILL_HOME", home);
        command
    }
}

fn main() -> ExitCode {
    providerctl_sdk::serve(&Quill)
}

#[test]
fn only_skills_that_quill_loads_are_installed() {
    let host = providerctl_sdk::testing::TestHost::new(&Quill);
    host.install(&[("skills/tea/SKILL.md", "Boil water.\n")]).unwrap();
    let refusal = host.install(&[("skills/tea/SKILL.md", &"Stir.\n".repeat(501))]).unwrap_err();
    assert!(refusal.detail.contains("over 500 lines"));
    assert_eq!(host.read("skills/tea/SKILL.md").unwrap(), "Boil water.\n");
}
