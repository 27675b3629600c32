//! Replaces `mcp run` with a plain command line, or with shell text if the harness requires a
//! shell.

use package::{Ecosystem, Piece, Server, ServerPackage, Template, Transport, Variable};

use super::{
    RenderContext,
    shell::{quote_without_expansion, quote_word},
};
use crate::Scope;

/// Returns the command line of the local `server`, and records each feature of `mcp run` that is
/// lost.
pub(super) fn build_argv(server: &Server, context: &mut RenderContext) -> Vec<Template> {
    let Transport::Stdio { command, args, .. } = &server.transport else { return Vec::new() };
    let launch = &server.options.launch;
    if server.confinement.is_some() || launch.hosts.is_some() {
        context.record_dropped_restriction("would run it unconfined without providerctl");
    }
    if launch.shared {
        context.record_loss("starts a process of its own for each session without providerctl");
    }
    let program = match &launch.package {
        Some(package) => {
            context
                .record_loss("downloads the pinned version, and no longer pins its dependencies");
            build_runner(package, &command.to_string()).into_iter().map(Template::literal).collect()
        }
        None => vec![command.clone()],
    };
    [program, args.clone()].concat()
}

/// Builds the `npx` or `uvx` command for `package`, whose `label` is `ECOSYSTEM:NAME@VERSION[/BIN]`.
fn build_runner(package: &ServerPackage, label: &str) -> Vec<String> {
    let label = label.split_once(':').map_or(label, |(_, rest)| rest);
    let (name, rest) = label.rsplit_once('@').unwrap_or((label, "latest"));
    let (version, bin) =
        rest.split_once('/').map_or((rest, None), |(version, bin)| (version, Some(bin)));
    match package.ecosystem {
        Ecosystem::Npm => {
            let pinned_requirement = format!("{name}@{version}");
            let selection = bin.map_or(vec![&*pinned_requirement], |bin| {
                vec!["--package", &pinned_requirement, bin]
            });
            ["npx", "--yes"].into_iter().chain(selection).map(str::to_owned).collect()
        }
        Ecosystem::Pypi => {
            let requirement = &package.requirement;
            let bounds = requirement.find('[').zip(requirement.find(']'));
            let extras = bounds.and_then(|(start, end)| requirement.get(start..=end));
            let pinned_requirement = format!("{name}{}=={version}", extras.unwrap_or_default());
            ["uvx", "--from", &pinned_requirement, bin.unwrap_or(name)].map(str::to_owned).into()
        }
    }
}

/// Builds a command line that starts `argv` from the project's root, with `env` and in `cwd`.
pub(super) fn build_shell_command(
    argv: &[Template],
    env: &[(String, Template)],
    cwd: Option<&Template>,
    context: &RenderContext,
) -> Vec<String> {
    let mut script = String::new();
    if context.scope == Scope::Project {
        let files = context.layout.project.servers.iter().flat_map(|file| file.paths());
        let tests = files.map(|path| format!("[ -e {} ] || ", quote_word(path.as_str())));
        script += &format!("until {}[ . -ef .. ]; do cd ..; done; ", tests.collect::<String>());
    }
    if let Some(root) = context.root {
        let prefix = if context.scope == Scope::Project { "\"$PWD\"/" } else { "" };
        script += &format!("package_root={prefix}{}; ", quote_word(&root.dir));
    }
    let templates = argv.iter().chain(env.iter().map(|(_, value)| value)).chain(cwd);
    if templates.flat_map(|template| &template.0).any(|piece| *piece == Piece::PackageData) {
        let directory = context.format_data_directory();
        script += &format!(r#"package_data="{directory}"; mkdir -p "$package_data"; "#);
    }
    script.extend(cwd.map(|cwd| format!("cd {} || exit; ", format_word(cwd))));
    // A value in the arguments of `env` is visible to other users, so every variable with a valid
    // shell name is set with `export`.
    let (exported_env, other_env): (Vec<_>, Vec<_>) =
        env.iter().partition(|pair| Variable::is_name(&pair.0));
    let mut words = Vec::from_iter((!other_env.is_empty()).then(|| "env".to_owned()));
    words.extend(
        other_env.iter().map(|(key, value)| format!("{}={}", quote_word(key), format_word(value))),
    );
    words.extend(argv.iter().map(format_word));
    script += &format!("set -- {}; ", words.join(" "));
    if !exported_env.is_empty() {
        let pairs =
            exported_env.iter().map(|(key, value)| format!(" {key}={}", format_word(value)));
        script += &format!("export{}; ", pairs.collect::<String>());
    }
    let word = quote_without_expansion(&(script + r#"exec "$@""#));
    let word = word.replace("{env:", "{''env:").replace("{file:", "{''file:");
    vec!["sh".into(), "-c".into(), format!("eval {word}")]
}

/// Formats `template` as one shell word.
fn format_word(template: &Template) -> String {
    let escape_character = |character: char| {
        "\\$`\"}".contains(character).then_some('\\').into_iter().chain([character])
    };
    let pieces = template.0.iter().map(|piece| match piece {
        Piece::Literal(text) => quote_word(text),
        Piece::Variable(Variable { name, default: None, .. }) => format!("\"${{{name}:?}}\""),
        Piece::Variable(Variable { name, default: Some(default), .. }) => {
            format!(
                "\"${{{name}:-{}}}\"",
                default.chars().flat_map(escape_character).collect::<String>()
            )
        }
        Piece::PackageRoot => "\"$package_root\"".into(),
        Piece::PackageData => "\"$package_data\"".into(),
    });
    Some(pieces.collect::<String>()).filter(|word| !word.is_empty()).unwrap_or("''".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locked_server_runs_its_pinned_version() {
        let cases = [
            (Ecosystem::Npm, "@a/b@^1", "npm:@a/b@1.2.0", "npx --yes @a/b@1.2.0"),
            (Ecosystem::Npm, "b", "npm:b@1.2.0/serve", "npx --yes --package b@1.2.0 serve"),
            (Ecosystem::Pypi, "b>=1", "pypi:b@1.2", "uvx --from b==1.2 b"),
            (Ecosystem::Pypi, "b[cli]", "pypi:b@1.2/serve", "uvx --from b[cli]==1.2 serve"),
        ];
        for (ecosystem, requirement, label, expected) in cases {
            let package = ServerPackage { ecosystem, requirement: requirement.into(), bin: None };
            assert_eq!(build_runner(&package, label).join(" "), expected);
        }
    }
}
