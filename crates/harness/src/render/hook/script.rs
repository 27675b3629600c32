//! Builds the shell text of a hook, with the variables that a plugin loader sets.

use package::Hook;

use crate::{
    Scope,
    render::{
        RenderContext, Root,
        shell::{Quoting, quote_word, replace_variable},
    },
};

/// Builds the command of `hook`, prefixed with the exports of its package's directories.
pub(super) fn build_script(hook: &Hook, context: &RenderContext) -> String {
    let project_export = build_project_export(hook, context).unwrap_or_default();
    project_export + &build_exports(hook, context) + &quote_variables(hook)
}

/// Builds the statement that sets `CLAUDE_PROJECT_DIR` to the directory that has the hook's entry,
/// for a harness that also runs the entry in a subdirectory.
///
/// The statement searches for text that it contains itself, which skips a nested workspace.
fn build_project_export(hook: &Hook, context: &RenderContext) -> Option<String> {
    let layout = context.layout;
    let file = quote_word(layout.project.hooks.as_ref()?.path.as_str());
    let is_needed = layout.dialect.hook.protocol.as_ref()?.searches_ancestors
        && context.scope == Scope::Project
        && hook.command.contains("CLAUDE_PROJECT_DIR");
    let name = context.name;
    is_needed.then(|| {
        format!(
            r#"export CLAUDE_PROJECT_DIR="$(d=$PWD; until [ -z "$d" ] || grep -qs hook:{name}: "$d"/{file}; do d=${{d%/*}}; done; printf %s "${{d:-$CLAUDE_PROJECT_DIR}}")"; "#
        )
    })
}

/// Returns the command of `hook`, in which each of its package's directories stays one word.
pub(crate) fn quote_variables(hook: &Hook) -> String {
    let variables = hook.list_directory_variables().into_iter();
    variables.fold(hook.command.clone(), quote_variable)
}

/// Builds the statements that export the package's directories for `hook`.
pub(super) fn build_exports(hook: &Hook, context: &RenderContext) -> String {
    let (root_variables, data_variables) = (hook.list_root_variables(), hook.list_data_variables());
    let mut script = String::new();
    if let Some(root) = context.root {
        let directory = build_root_expression(root, context.scope);
        script.push_str(&format!("export CLAUDE_PLUGIN_ROOT={directory}; "));
        for name in root_variables.iter().filter(|&&name| name != "CLAUDE_PLUGIN_ROOT") {
            script.push_str(&format!(r#"export {name}="$CLAUDE_PLUGIN_ROOT"; "#));
        }
    }
    for variable in &data_variables {
        let dir = context.format_data_directory();
        script.push_str(&format!(r#"export {variable}="{dir}"; mkdir -p "{dir}"; "#));
    }
    script
}

/// Rewrites the references to the variable `name` in `script` so that a path with spaces stays one word.
fn quote_variable(script: String, name: &str) -> String {
    // Claude Code refuses `${NAME}` in its settings, and accepts `${NAME:?}`.
    let reference = format!("${{{name}:?}}");
    // In `sh -c '...'` the inner shell expands the reference.
    let has_inner_shell = script.contains("sh -c '") || script.contains("sh -lc '");
    let script = replace_variable(&script, &format!("${{{name}}}"), |quoting| match quoting {
        Quoting::Unquoted => format!("\"{reference}\""),
        Quoting::Single if !has_inner_shell => format!("'\"{reference}\"'"),
        Quoting::Single | Quoting::Double => reference.clone(),
    });
    replace_variable(&script, &format!("${name}"), |quoting| match quoting {
        Quoting::Unquoted => format!("\"${name}\""),
        Quoting::Single | Quoting::Double => format!("${name}"),
    })
}

/// Returns a shell word for the package directory. In project scope it searches the ancestors, so
/// the project can be moved.
fn build_root_expression(root: &Root, scope: Scope) -> String {
    let dir = &root.dir;
    match scope {
        Scope::User => quote_word(dir),
        Scope::Project => format!(
            r#""$(cd "${{CLAUDE_PROJECT_DIR:-.}}"; until [ -d {dir} ] || [ . -ef .. ]; do cd ..; done; pwd)/{dir}""#
        ),
    }
}
