//! Reads a collection that stores its agents or commands in directories of any name.

use diagnostics::{Diagnostic, Severity, join_truncated};

use super::{nested_plugin::is_plugin, plain};
use crate::{
    Kind,
    collect::{PackageScope, unused_paths::is_repository_document},
    parse::{codex_agent, get_stem, strip_suffix},
    tree::join,
};

/// Maximum number of directories above a component's file.
const MAX_DEPTH: usize = 3;

/// Maximum number of file names in a remark.
const MAX_LISTED_NAMES: usize = 10;

/// Directories whose files are samples or variants, and not part of the collection.
const IGNORED_DIRS: [&str; 8] =
    ["docs", "examples", "integrations", "node_modules", "template", "templates", "test", "tests"];

/// Front matter keys that mark a Markdown file as a command, if the package has no agent.
const COMMAND_KEYS: [&str; 3] = ["allowed-tools", "argument-hint", "model"];

/// Adds each file of the package that is an agent, or else each file that is a command.
pub(super) fn add_components(scope: &mut PackageScope<'_>) {
    let initial_count = scope.count_results();
    add_dir(scope, Kind::Agent, "", 0);
    if scope.count_results() == initial_count {
        add_dir(scope, Kind::Command, "", 0);
    }
}

fn add_dir(scope: &mut PackageScope<'_>, kind: Kind, dir: &str, depth: usize) {
    let (try_add, markers): (fn(&mut PackageScope<'_>, &str) -> bool, _) = match kind {
        Kind::Command => (try_add_command, "a command's `$ARGUMENTS` or front matter"),
        _ => (try_add_agent, "an agent's `name` and `description`"),
    };
    let entries = scope.files.list(dir).unwrap_or_default();
    let (mut has_components, mut documents) = (false, Vec::new());
    for entry in entries.iter().filter(|entry| !entry.name.starts_with('.')) {
        let path = join(dir, &entry.name);
        if entry.is_dir {
            let is_ignored = depth == MAX_DEPTH
                || IGNORED_DIRS.contains(&entry.name.as_str())
                // The names of a plugin's commands do not include the path of the plugin.
                || (kind == Kind::Command && is_plugin(&scope.files, &path));
            if !is_ignored && !scope.files.links_to_ancestor(&path) {
                add_dir(scope, kind, &path, depth + 1);
            }
        } else if try_add(scope, &path) {
            has_components = true;
        } else if strip_suffix(&entry.name, ".md")
            .is_some_and(|stem| !stem.eq_ignore_ascii_case("README"))
        {
            documents.push(&entry.name);
        }
    }
    if has_components && !documents.is_empty() {
        let names = join_truncated(documents.iter(), MAX_LISTED_NAMES);
        let message = format!("files without {markers}: {names}");
        scope.report(
            Diagnostic::new(Severity::Unsupported, message)
                .in_file(scope.files.get_absolute_path(dir)),
        );
    }
}

/// Adds the file `path` and returns `true` if it is a command. The file `a/b.md` is named `a-b`.
fn try_add_command(scope: &mut PackageScope<'_>, path: &str) -> bool {
    let has_marker = |text: String| {
        text.contains("$ARGUMENTS")
            || COMMAND_KEYS.iter().any(|key| has_front_matter_key(&text, key))
    };
    let (dir, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_document = match dir {
        "" => is_repository_document(name),
        _ => name.eq_ignore_ascii_case("README.md"),
    };
    let is_command = strip_suffix(name, ".md").is_some()
        && !is_document
        && scope.files.read_text(path).is_ok_and(has_marker);
    if is_command {
        let name = join(dir, get_stem(name)).replace('/', "-");
        plain::add_markdown(scope, Kind::Command, path, &name);
    }
    is_command
}

/// Adds the file `path` and returns `true` if it has the keys of an agent, even if they are
/// invalid.
pub(super) fn try_add_agent(scope: &mut PackageScope<'_>, path: &str) -> bool {
    let read_text_if =
        |suffix| strip_suffix(path, suffix).and_then(|_| scope.files.read_text(path).ok());
    if read_text_if(".md").is_some_and(|text| has_agent_front_matter(&text)) {
        scope.add_agent(path);
    } else if read_text_if(".toml")
        .is_some_and(|text| text.lines().any(|line| line.starts_with(codex_agent::PROMPT_KEY)))
    {
        let result = codex_agent::read(&scope.files, path);
        scope.add_result(path, (Kind::Agent, get_stem(path)), result);
    } else {
        return false;
    }
    true
}

fn has_agent_front_matter(text: &str) -> bool {
    has_front_matter_key(text, "name") && has_front_matter_key(text, "description")
}

fn has_front_matter_key(text: &str, key: &str) -> bool {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.trim_start().lines();
    let has_start = lines.next().as_ref().is_some_and(is_fence);
    let mut front_matter = lines.take_while(|line| !is_fence(line));
    has_start && front_matter.any(|line| line.split_once(':').is_some_and(|(name, _)| name == key))
}
