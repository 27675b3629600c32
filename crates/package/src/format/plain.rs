//! Reads packages without a manifest: component directories, a single skill or a single file.

use diagnostics::Diagnostic;

use super::{collection, plugin};
use crate::{
    Format, Kind, LoadError, MANIFEST_NAME, SKILL_FILE,
    collect::{PackageScope, Purpose, skills},
    parse::{command, get_stem, instruction, rule, skill, strip_suffix},
    tree::join,
};

/// Maximum search depth in a directory of agents, commands or instructions.
const MAX_NESTING_DEPTH: usize = 4;

/// Subdirectories that mark a directory as a package, even if they are empty.
const MARKER_DIRS: [&str; 5] = ["skills", "agents", "commands", "instructions", "hooks"];

/// Top-level directories that never contain an installable skill.
const IGNORED_DIRS: [&str; 2] = ["template", "node_modules"];

/// Directories of the repository's own harness configuration, read only if nothing else is found.
const FALLBACK_DIRS: [(&str, Kind); 7] = [
    (".claude/agents", Kind::Agent),
    (".claude/commands", Kind::Command),
    (".claude/rules", Kind::Instruction),
    (".cursor/rules", Kind::Instruction),
    (".github/agents", Kind::Agent),
    (".github/prompts", Kind::Command),
    (".github/instructions", Kind::Instruction),
];

/// The directory of a collection of rules.
const RULES_DIR: &str = "rules";

/// The file in which older versions of Cursor store the rules that always apply.
const LEGACY_RULES_FILE: &str = ".cursorrules";

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    if let Some(file) = scope.file.clone().filter(|name| !name.eq_ignore_ascii_case(SKILL_FILE)) {
        return Ok(read_file(scope, &file)?);
    }
    let initial_count = scope.count_results();
    add_components(scope)?;
    if scope.count_results() == initial_count && scope.package.dependencies.is_empty() {
        collection::add_components(scope);
    }
    if scope.count_results() == initial_count
        && scope.package.dependencies.is_empty()
        && !MARKER_DIRS.iter().any(|dir| scope.files.is_dir(dir))
    {
        // `sign` and `verify` validate first, and a base needs no components.
        if scope.context.purpose == Purpose::Validate && scope.files.is_file(MANIFEST_NAME) {
            let warning = Diagnostic::warning("there are no components, so this is only a base");
            scope.report(warning.in_file(scope.files.get_absolute_path(MANIFEST_NAME)));
            return Ok(());
        }
        return Err((scope.files.error("", "there is no package in this directory"))
            .hint("a package has a `SKILL.md`, `skills/NAME/SKILL.md`, `agents/`, `commands/`, `instructions/`, `rules/`, `.mcp.json` or a plugin's manifest")
            .hint("if it is deeper in the source, name its directory with `subdir`")
            .into());
    }
    Ok(())
}

/// Adds the components of a directory in which no manifest lists them.
pub(super) fn add_components(scope: &mut PackageScope<'_>) -> Result<(), Diagnostic> {
    if skill::is_skill(&scope.files, "") {
        let nested_count = skills::add_root_and_nested_skills(scope, &["skills"]);
        if nested_count == 0 && scope.package.format == Format::Plain {
            scope.package.format = Format::Skill;
        }
        return Ok(());
    }
    let initial_count = scope.count_results();
    plugin::add_components(scope, &[], true);
    let entries = scope.files.list("")?;
    let dirs =
        entries.iter().filter(|entry| entry.is_dir && !IGNORED_DIRS.contains(&entry.name.as_str()));
    let (hidden_dirs, visible_dirs): (Vec<_>, Vec<_>) =
        dirs.map(|entry| entry.name.clone()).partition(|name| name.starts_with('.'));
    if skill::is_skill(&scope.files, "skills") || !scope.files.is_dir("skills") {
        skills::add_skill_groups(scope, &visible_dirs);
    }
    add_suffixed_files(scope)?;
    for name in visible_dirs.iter().filter(|name| !MARKER_DIRS.contains(&name.as_str())) {
        if let Some(expected) =
            MARKER_DIRS[1..].iter().find(|marker| marker.eq_ignore_ascii_case(name))
        {
            let warning = Diagnostic::warning(format!(
                "this directory is read only if it is named `{expected}`"
            ));
            scope.report(warning.in_file(scope.files.get_absolute_path(name)));
        }
    }
    if scope.count_results() == initial_count {
        skills::add_skill_groups(scope, &hidden_dirs);
        FALLBACK_DIRS.iter().for_each(|&(dir, kind)| add_dir(scope, kind, dir));
        if scope.files.is_file(LEGACY_RULES_FILE) {
            add_legacy_rules(scope);
        }
    }
    Ok(())
}

/// Adds the files at the package's root whose suffix indicates a kind of component.
pub(super) fn add_suffixed_files(scope: &mut PackageScope<'_>) -> Result<(), Diagnostic> {
    for entry in scope.files.list("")?.iter().filter(|entry| !entry.is_dir) {
        if let Some(kind) = infer_kind(&entry.name) {
            add_markdown(scope, kind, &entry.name, get_stem(&entry.name));
        }
    }
    Ok(())
}

/// Adds the files in `rules/`. Claude Code does not load that directory of a plugin, so only
/// Cursor's rules are read from a plugin.
pub(super) fn add_rules(scope: &mut PackageScope<'_>, is_plugin: bool) {
    let entries = scope.files.list(RULES_DIR).unwrap_or_default();
    if !is_plugin || entries.iter().any(|entry| rule::is_rule_file(&entry.name)) {
        add_dir(scope, Kind::Instruction, RULES_DIR);
    }
}

fn add_legacy_rules(scope: &mut PackageScope<'_>) {
    let name = scope.name.clone();
    add_markdown(scope, Kind::Instruction, LEGACY_RULES_FILE, name.as_str());
}

fn read_file(scope: &mut PackageScope<'_>, file: &str) -> Result<(), Diagnostic> {
    let kind_by_dir = match scope.files.name() {
        "agents" => Some(Kind::Agent),
        "commands" => Some(Kind::Command),
        "instructions" | "rules" => Some(Kind::Instruction),
        _ => ["AGENTS.md", "CLAUDE.md", "GEMINI.md"].contains(&file).then_some(Kind::Instruction),
    };
    match infer_kind(file).or(kind_by_dir.filter(|&kind| is_component_file(kind, file))) {
        Some(kind) => add_markdown(scope, kind, file, get_stem(file)),
        None if file == LEGACY_RULES_FILE => add_legacy_rules(scope),
        None if collection::try_add_agent(scope, file) => {}
        None if file.ends_with("mcp.json")
            || (scope.files.name() == "mcps" && file.ends_with(".json")) =>
        {
            plugin::add_servers(scope, file)
        }
        None => {
            if file.ends_with(".json") {
                scope.files.read_json(file)?;
            }
            return Err((scope.files.error(file, "this file is in no known package format"))
                .hint("specify the directory of the package instead"));
        }
    }
    Ok(())
}

/// Returns the component kind that the Copilot or Cursor suffix of the file `name` indicates.
pub(super) fn infer_kind(name: &str) -> Option<Kind> {
    let suffixes = [
        (".agent.md", Kind::Agent),
        (".chatmode.md", Kind::Agent),
        (".prompt.md", Kind::Command),
        (".instructions.md", Kind::Instruction),
        (rule::EXTENSION, Kind::Instruction),
    ];
    suffixes.iter().find(|(suffix, _)| strip_suffix(name, suffix).is_some()).map(|&(_, kind)| kind)
}

/// Returns `true` if the file `name` has a format in which a `kind` is written.
fn is_component_file(kind: Kind, name: &str) -> bool {
    strip_suffix(name, ".md").is_some_and(|stem| !stem.eq_ignore_ascii_case("readme"))
        || (kind == Kind::Command && strip_suffix(name, ".toml").is_some())
        || (kind == Kind::Instruction && rule::is_rule_file(name))
}

/// Adds each component file under `dir` as a `kind`. The file `a/b.md` is named `a-b`.
pub(super) fn add_dir(scope: &mut PackageScope<'_>, kind: Kind, dir: &str) {
    if !skill::is_skill(&scope.files, dir) {
        add_nested_files(scope, kind, dir, &[]);
    }
}

fn add_nested_files(scope: &mut PackageScope<'_>, kind: Kind, dir: &str, parents: &[&str]) {
    let entries = scope.ok_or_report(scope.files.list(dir)).unwrap_or_default();
    for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
        let path = join(dir, &entry.name);
        let segments = [parents, &[get_stem(&entry.name)]].concat();
        if !entry.is_dir && is_component_file(kind, &entry.name) {
            add_markdown(scope, kind, &path, &segments.join("-"));
        } else if entry.is_dir
            && parents.len() < MAX_NESTING_DEPTH
            && !skill::is_skill(&scope.files, &path)
            && !scope.files.links_to_ancestor(&path)
        {
            add_nested_files(scope, kind, &path, &segments);
        }
    }
}

/// Adds the file `path` as a `kind` called `name`. An agent determines its own name instead.
pub(super) fn add_markdown(scope: &mut PackageScope<'_>, kind: Kind, path: &str, name: &str) {
    if scope.skip_unselected_file(kind, path, name) {
        return;
    }
    let result = match kind {
        Kind::Agent => return scope.add_agent(path),
        Kind::Command => command::read(&scope.files, path, name),
        _ if rule::is_rule_file(path) => rule::read(&scope.files, path, name),
        _ => instruction::read(&scope.files, path, name),
    };
    scope.add_result(path, (kind, name), result);
}
