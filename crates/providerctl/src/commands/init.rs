//! Implements `providerctl init`.

use std::env;

use diagnostics::{Diagnostic, Result};
use package::Name;
use serde_json::json;
use workspace::Workspace;

use crate::{Exit, context::Context, render};

/// Default harnesses. Together they cover the two skill directories that every harness reads.
const DEFAULT_HARNESSES: [&str; 2] = ["claude-code", "codex"];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl init\n  providerctl init --global --harness claude-code,codex"
)]
pub(crate) struct Args {
    /// Use these harnesses instead of detecting them
    #[arg(long = "harness", value_name = "HARNESSES", value_delimiter = ',')]
    harnesses: Vec<Name>,
    /// Keep the installed files out of git [default: prompt on a terminal]
    #[arg(long, conflicts_with = "no_gitignore")]
    gitignore: bool,
    /// Leave the installed files for you to commit
    #[arg(long)]
    no_gitignore: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = match context.options.global {
        true => context.open_workspace()?,
        false => Workspace::new_project(context.load_machine()?, &context.current_dir()?)?,
    };
    let harnesses = if args.harnesses.is_empty() {
        detect_harnesses(&workspace, context)
    } else {
        provider_client::layouts::resolve_aliases(&workspace.machine.dirs, args.harnesses)?
    };
    let should_prompt = !(args.no_gitignore || context.options.global || workspace.has_manifest())
        && context.ui.is_interactive();
    let question = "Keep installed files out of git? Teammates then need providerctl to get them.";
    let gitignore = args.gitignore || (should_prompt && context.ui.prompt_yes_or_no(question)?);
    host::init_manifest(&workspace, &harnesses, gitignore)?;
    let manifest = workspace.manifest_path();
    context.ui.print_summary(
        &json!({ "manifest": manifest.to_string_lossy(), "harnesses": harnesses }),
        |buf| {
            buf.push("wrote ")
                .push_path(&manifest)
                .push_line(format_args!(" for {}", render::join(&harnesses)));
            let flag = workspace.scope.get_flag();
            buf.push_hint(format_args!("install a package with `providerctl add SOURCE{flag}`"));
            buf.push_hint(format_args!(
                "or import existing components with `providerctl import DIR --adopt{flag}`"
            ));
        },
    );
    Ok(Exit::Success)
}

/// Detects the harnesses for a new manifest, falling back to the defaults.
pub(super) fn detect_harnesses(workspace: &Workspace, context: &Context) -> Vec<Name> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let present_layouts = harness::list_builtin_layouts().filter(|layout| {
        layout.is_present(&workspace.machine.homes, &workspace.root, &search_path)
    });
    let detected_ids: Vec<_> = present_layouts.map(|layout| layout.id.clone()).collect();
    if !detected_ids.is_empty() {
        return detected_ids;
    }
    let warning = Diagnostic::warning(format!(
        "found no harness, so the manifest names {}",
        DEFAULT_HARNESSES.join(" and ")
    ));
    context.ui.warn(&warning.hint("edit its `harnesses` to select other harnesses"));
    DEFAULT_HARNESSES.iter().filter_map(|id| id.parse().ok()).collect()
}
