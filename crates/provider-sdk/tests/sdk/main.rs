//! Tests the SDK's public API with one small provider and `TestHost`.

#![allow(clippy::unwrap_used, reason = "a test that cannot set itself up should panic")]

mod backups;
mod forward;
mod layout;
mod shared_files;
mod software;

use std::{fs, path::Path};

use providerctl_sdk::{
    ComponentKind::{Instruction, Setting, Skill},
    Declaration, Download, Incoming, Problem, Provider, RelPath, Software, Surface, TargetScope,
    protocol::Digest,
    testing::TestHost,
};

const SKILL_PATH: &str = "skills/tea/SKILL.md";

struct Quill;

impl Provider for Quill {
    fn declaration(&self) -> Declaration {
        Declaration {
            provider_id: "quill".into(),
            provider_version: "1.0.0".into(),
            harness_id: "quill".into(),
            global: Surface::of(&[
                (Skill, "skills"),
                (Instruction, "QUILL.md"),
                (Setting, "config.toml"),
            ]),
            scoped: vec![(TargetScope::Project, Surface::of(&[(Skill, ".quill/skills")]))],
            instruction_file: "QUILL.md".parse().ok(),
        }
    }

    fn validate(&self, file: &Incoming<'_>) -> Result<(), Problem> {
        if file.text()?.contains("coffee") { Err("it mentions coffee".into()) } else { Ok(()) }
    }

    fn software(&self) -> Option<&dyn Software> {
        Some(self)
    }
}

/// The artifact of each version contains only the version string.
impl Software for Quill {
    fn name(&self) -> &str {
        "quill"
    }

    fn downloads(&self) -> Vec<Download> {
        let new_download = |version: &str| Download {
            version: version.into(),
            url: format!("https://example.com/quill-{version}"),
            digest: Digest::of(version),
            size: version.len() as u64,
        };
        vec![new_download("2.0"), new_download("1.0")]
    }

    fn unpack(&self, artifact: &Path, dir: &Path) -> Result<RelPath, Problem> {
        fs::copy(artifact, dir.join("program"))?;
        Ok("program".parse()?)
    }
}

/// Lists the entry names in `dir`, sorted.
fn list_names(dir: &Path) -> Vec<String> {
    let get_name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = fs::read_dir(dir).unwrap().map(Result::unwrap).map(get_name).collect();
    names.sort();
    names
}

fn create_host() -> TestHost<'static> {
    TestHost::new(&Quill)
}
