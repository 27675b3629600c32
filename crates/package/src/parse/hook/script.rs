//! Finds the scripts that a hook names by a path relative to its package.

use crate::{Hook, ROOT_VARIABLE};

/// Programs whose first operand is a script, and words that precede a program or such an operand.
const INTERPRETERS: [&str; 20] = [
    ".", "bash", "bun", "dash", "deno", "env", "exec", "node", "npx", "perl", "php", "pwsh",
    "python", "python3", "ruby", "run", "sh", "source", "tsx", "uv",
];

/// Rewrites each script path in the command of `hook` to start at the package directory.
///
/// Harnesses run hooks in the project, where the script does not exist. A path that is not a file of
/// the package, according to `is_file`, or that is only an argument, still refers to the project.
pub(crate) fn anchor_scripts(hook: &mut Hook, is_file: impl Fn(&str) -> bool) {
    let working_directory = hook.fields.iter().find(|(key, _)| key == "cwd");
    let working_directory: Option<String> =
        working_directory.and_then(|(_, value)| serde_json::from_str(value).ok());
    let mut command = String::new();
    let mut expects_program = true;
    let mut is_anchored = false;
    for piece in hook.command.split_inclusive([' ', '\t', '\n', ';', '&', '|', '(', ')']) {
        let word = piece.trim_end_matches([' ', '\t', '\n', ';', '&', '|', '(', ')']);
        let (path, delimiter) = (word.trim_matches(['"', '\'']), &piece[word.len()..]);
        let script =
            expects_program.then(|| find_script(path, working_directory.as_deref(), &is_file));
        match script.flatten() {
            Some(script) => {
                command.push_str(&piece.replacen(path, &format!("{ROOT_VARIABLE}/{script}"), 1));
                is_anchored = true;
            }
            None => command.push_str(piece),
        }
        // After `cd`, a relative path no longer starts where the hook started.
        if expects_program && path == "cd" {
            return;
        }
        let program = path.rsplit('/').next().unwrap_or(path);
        let is_prefix = path.is_empty() || path.starts_with('-') || path.contains('=');
        expects_program = !matches!(delimiter, "" | " " | "\t")
            || expects_program && (is_prefix || INTERPRETERS.contains(&program));
    }
    if is_anchored {
        hook.command = command;
        hook.fields.retain(|(key, _)| key != "cwd");
    }
}

/// Returns the path in the package of the script that `word` names.
fn find_script(
    word: &str,
    working_directory: Option<&str>,
    is_file: impl Fn(&str) -> bool,
) -> Option<String> {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if !is_plain || !word.contains(['/', '.']) || word.starts_with('/') || word.contains("..") {
        return None;
    }
    let path = word.trim_start_matches("./");
    let mut candidates =
        vec![path.to_owned(), format!("hooks/{path}"), format!(".apm/hooks/{path}")];
    if let Some(directory) = working_directory.filter(|directory| *directory != ".") {
        candidates.insert(0, format!("{}/{path}", directory.trim_start_matches("./")));
    }
    // A path such as `.github/hooks/NAME/run.sh` names the package's installation directory.
    if path.starts_with('.') {
        candidates.extend(path.match_indices('/').map(|(index, _)| path[index + 1..].to_owned()));
    }
    candidates.into_iter().find(|candidate| is_file(candidate))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_scripts_of_the_package_are_anchored() {
        for (command, expected) in [
            ("./hooks/a.sh x", "ROOT/hooks/a.sh x"),
            ("A=1 python3 -u \"hooks/a.sh\"", "A=1 python3 -u \"ROOT/hooks/a.sh\""),
            ("true && sh ./a.sh; true", "true && sh ROOT/hooks/a.sh; true"),
            (".github/hooks/a.sh", "ROOT/hooks/a.sh"),
            ("cat hooks/a.sh", "cat hooks/a.sh"),
            ("./scripts/lint.sh hooks/a.sh", "./scripts/lint.sh hooks/a.sh"),
            ("cd web && ./hooks/a.sh", "cd web && ./hooks/a.sh"),
        ] {
            let mut hook = Hook { command: command.into(), ..Hook::default() };
            anchor_scripts(&mut hook, |path| path == "hooks/a.sh");
            assert_eq!(hook.command, expected.replace("ROOT", ROOT_VARIABLE));
        }
    }
}
