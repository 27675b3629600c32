//! Converts a server that `npx` or `uvx` starts to a locked server.

use std::path::Path;

use package::{Ecosystem, ServerPackage};
use serde_json::{Map, Value};

/// Returns the manifest's `table` with `npm` or `pypi` in place of its `command`, unless the
/// conversion could change which program runs. `directory` is the server's working directory.
pub fn convert_runner(table: &Map<String, Value>, directory: &Path) -> Option<Map<String, Value>> {
    let get_list = |key| table.get(key).and_then(Value::as_array).into_iter().flatten();
    let args: Vec<_> = get_list("args").map(Value::as_str).collect::<Option<_>>()?;
    let command = table.get("command")?.as_str()?;
    let words: Vec<_> = match command.contains(['"', '\'', '\\']) {
        true => return None,
        false => command.split_whitespace().chain(args).collect(),
    };
    let (package, args) = parse_command_line(&words)?;
    let mut variables = table.get("env").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let configures_runner = variables.any(|name| {
        name.to_ascii_lowercase().starts_with("npm_config_") || name.starts_with("UV_")
    });
    // `npx` prefers a dependency of the project.
    let is_local = package.ecosystem == Ecosystem::Npm
        && directory
            .ancestors()
            .any(|parent| parent.join("node_modules").join(package.get_name()).exists());
    if configures_runner || is_local || package.check().is_err() {
        return None;
    }
    let mut converted_table = Map::new();
    converted_table.insert(package.ecosystem.to_string(), package.requirement.into());
    converted_table.extend(package.bin.map(|bin| ("bin".to_owned(), bin.into())));
    converted_table.extend((!args.is_empty()).then(|| ("args".to_owned(), args.into())));
    let other_fields = table.iter().filter(|(key, _)| !matches!(key.as_str(), "command" | "args"));
    converted_table.extend(other_fields.map(|(key, value)| (key.clone(), value.clone())));
    Some(converted_table)
}

/// Splits `words` into the package and the server's arguments. An unknown option yields `None`.
fn parse_command_line<'a>(words: &'a [&'a str]) -> Option<(ServerPackage, &'a [&'a str])> {
    let (ecosystem, package_options, mut rest): (_, &[&str], _) = match words {
        ["npx", rest @ ..] | ["cmd", "/c", "npx", rest @ ..] => {
            (Ecosystem::Npm, &["-p", "--package"], rest)
        }
        ["uvx", rest @ ..] | ["uv", "tool", "run", rest @ ..] => {
            (Ecosystem::Pypi, &["--from"], rest)
        }
        _ => return None,
    };
    let mut explicit_package = None;
    let (operand, args) = loop {
        let (word, tail) = rest.split_first()?;
        let (option, inline_value) =
            word.split_once('=').map_or((*word, None), |(option, value)| (option, Some(value)));
        rest = tail;
        if package_options.contains(&option) && explicit_package.is_none() {
            explicit_package = Some(inline_value.or_else(|| rest.split_off_first().copied())?);
        } else if !word.starts_with('-') {
            break (*word, tail);
        } else if !["-y", "--yes", "-q", "--quiet", "--silent", "--"].contains(word) {
            return None;
        }
    };
    let requirement = explicit_package.unwrap_or(operand);
    let requirement = requirement.strip_suffix("@latest").unwrap_or(requirement).to_owned();
    let bin = explicit_package.map(|_| operand.to_owned());
    Some((ServerPackage { ecosystem, requirement, bin }, args))
}
