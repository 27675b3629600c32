//! Reads the lockfile of the `skills` command: a project's `skills-lock.json`, or the user's.

use std::path::{Path, PathBuf};

use diagnostics::{Diagnostic, Result};
use harness::{Layout, SHARED, Scope};
use package::{Name, SKILL_FILE, Source, SourceSpec};
use serde_json::Value;
use workspace::Workspace;

use super::{
    hashes::DirectoryHashAlgorithm,
    setup::{ForeignPackage, ForeignSetup, parse_remote_spec, read_data_file, to_local_spec},
};

/// The fallback harness for the shared skills directory, if no other harness reads it.
const SHARED_DIRECTORY_READER: &str = "codex";

pub(super) fn read_setup(workspace: &Workspace) -> Result<Option<ForeignSetup>> {
    let dirs = &workspace.machine.dirs;
    let paths = match workspace.scope {
        Scope::Project => vec![workspace.root.join("skills-lock.json")],
        Scope::User => vec![
            dirs.state.with_file_name("skills").join(".skill-lock.json"),
            dirs.home.join(".agents/.skill-lock.json"),
        ],
    };
    let Some(path) = paths.into_iter().find(|path| path.is_file()) else { return Ok(None) };
    let lock = read_data_file(&path)?.unwrap_or_default();
    let skills = (lock["skills"].as_object())
        .ok_or_else(|| Diagnostic::error("the file has no `skills` object").in_file(&path))?;
    let mut setup = ForeignSetup::new(path);
    let roots = list_skill_roots(workspace);
    for (name, entry) in skills {
        let mut package = match read_package(name, entry, workspace) {
            Ok(package) => package,
            Err(cause) => {
                setup.skip_item(name, cause);
                continue;
            }
        };
        let directory_name = Name::slugify(name).filter(|_| Name::new(name).is_err());
        for (harness, root) in &roots {
            let directory = root.join(directory_name.as_ref().map_or(name.as_str(), Name::as_str));
            let Ok(directory) = directory.canonicalize() else { continue };
            setup.harnesses.push(harness.clone());
            let expected = entry["computedHash"].as_str().unwrap_or_default();
            let hash = if lock["version"] == 1 {
                DirectoryHashAlgorithm::SkillsV1
            } else {
                DirectoryHashAlgorithm::SkillsV2
            };
            setup.unedited_files.extend(hash.list_matching_files(&directory, expected));
            package.skill_directories.push(directory);
        }
        package.skill_directories.dedup();
        setup.packages.push(package);
    }
    Ok(Some(setup))
}

/// Lists each harness with its directory of skills.
fn list_skill_roots(workspace: &Workspace) -> Vec<(String, PathBuf)> {
    let (scope, homes) = (workspace.scope, &workspace.machine.homes);
    let to_root = |layout: &Layout| {
        let target = layout.resolve_target(scope, homes, &workspace.root)?;
        let id =
            if layout.id.as_str() == SHARED { SHARED_DIRECTORY_READER } else { layout.id.as_str() };
        Some((id.to_owned(), target.resolve_path(layout.get_paths(scope).skills.as_ref()?)))
    };
    harness::list_builtin_writers().filter_map(to_root).collect()
}

fn read_package(
    name: &str,
    entry: &Value,
    workspace: &Workspace,
) -> Result<ForeignPackage, Diagnostic> {
    let get_text = |key: &str| entry[key].as_str().filter(|text| !text.is_empty());
    let source = get_text("source").ok_or_else(|| Diagnostic::error("it has no `source`"))?;
    let (url, rev) = (get_text("sourceUrl"), get_text("ref"));
    let kind = get_text("sourceType").unwrap_or("git");
    let spec = match kind {
        "local" => to_local_spec(source, &workspace.root, &workspace.machine.dirs.home),
        "node_modules" => {
            to_local_spec(source, &workspace.root.join("node_modules"), Path::new(""))
        }
        "well-known" => {
            let url = get_text("sourceBaseUrl").or(url.filter(|url| url.contains("/.well-known/")));
            let host = source.trim_start_matches("wellknown/");
            parse_remote_spec(
                &format!("site:{}", url.map_or(format!("https://{host}"), str::to_owned)),
                None,
            )?
        }
        "gitlab" if url.is_none() && !source.contains(':') => {
            parse_remote_spec(&format!("gitlab.com/{source}"), rev)?
        }
        "github" | "gitlab" | "git" => parse_remote_spec(url.unwrap_or(source), rev)?,
        other => {
            return Err(Diagnostic::error(format!(
                "sources of the type `{other}` are not supported"
            )));
        }
    };
    let original_name = get_text("skillName").unwrap_or(name);
    let mut package = ForeignPackage::new(name, spec);
    match get_text("skillPath").filter(|_| !is_site(&package.spec)) {
        Some(path) => {
            package.candidate_paths =
                vec![path.strip_suffix(SKILL_FILE).unwrap_or(path).to_owned()];
        }
        None => package.only = vec![format!("skill:{original_name}")],
    }
    if let Some(new_name) = Name::new(name).ok().filter(|_| original_name != name) {
        package.rename.insert(format!("skill:{original_name}"), new_name);
    }
    package.revision =
        get_text("commit").map(|commit| package::Revision { commit: commit.to_owned(), tag: None });
    Ok(package)
}

fn is_site(spec: &SourceSpec) -> bool {
    matches!(spec.source, Source::Site(_))
}
