//! Implements `providerctl import`.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::{Diagnostic, Result};
use harness::import::Item;
use host::ImportedPackage;
use package::{Name, Source};

use crate::{
    Exit,
    applying::ApplyOptions,
    context::Context,
    render,
    ui::{DIM, StyledText, Verbosity, pluralize},
};

/// Maximum number of components of one kind listed without `-v`; more are only counted.
const MAX_LISTED_COMPONENTS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl import team
  providerctl import --global --adopt ~/dotfiles/agents")]
pub(crate) struct Args {
    /// A new or empty directory for the package
    dir: PathBuf,
    /// Add the package to the manifest, and make it the owner of the original files
    #[arg(long)]
    adopt: bool,
    /// The package name [default: the last segment of DIR]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let dir = context.resolve_path(&args.dir)?;
    let name = args.name.unwrap_or_else(|| Source::Path(dir.clone()).name());
    let mut imported_package = host::import_package(&workspace, &dir, name, || {
        super::init::detect_harnesses(&workspace, context)
    })?;
    imported_package.skipped.iter().for_each(|warning| context.ui.warn(warning));
    if !args.adopt {
        warn_about_secrets(imported_package.components.iter(), context);
        context.ui.print_summary(&imported_package, |buf| {
            write_summary(buf, &imported_package, context.ui.verbosity);
            buf.push_hint("the originals are unchanged; with `--adopt` the package replaces them");
        });
        return Ok(Exit::Success);
    }
    let planner_options = imported_package
        .build_adoption_options(&workspace, args.options.plan.to_planner_options(context));
    let adoption_result = planner_options.and_then(|planner_options| {
        context.ui.print_info(|buf| {
            write_summary(buf, &imported_package, context.ui.verbosity);
            buf.end_line();
        });
        warn_about_secrets(
            imported_package.components.iter().filter(|item| item.keep_reason.is_none()),
            context,
        );
        args.options.apply(context, &workspace, &planner_options)
    });
    // Once the manifest references the package, its directory must be kept even on error.
    if adoption_result.is_err() && !imported_package.is_in_use(&workspace) {
        imported_package.remove_files()?;
    }
    adoption_result
}

fn write_summary(buf: &mut StyledText, imported_package: &ImportedPackage, verbosity: Verbosity) {
    let total = pluralize(imported_package.components.len(), "component");
    buf.push(format_args!("imported {total} into ")).push_path(&imported_package.dir).end_line();
    for items in imported_package.components.chunk_by(|a, b| a.kind == b.kind) {
        let is_collapsed = items.len() > MAX_LISTED_COMPONENTS && !verbosity.is_verbose();
        if is_collapsed {
            buf.push_line(format_args!("  {}", pluralize(items.len(), items[0].kind)));
        }
        for item in items.iter().filter(|item| !is_collapsed || item.keep_reason.is_some()) {
            let writers: BTreeSet<_> = item.origins.iter().map(|origin| &origin.writer).collect();
            buf.push(format_args!("  {:<12} {:<24} ", item.kind.to_string(), item.name));
            buf.push_styled(DIM, format_args!("from {}", render::join(writers))).end_line();
            if let Some(reason) = &item.keep_reason {
                buf.push_line(format_args!("      the original stays unmanaged: {reason}"));
            }
        }
    }
}

fn warn_about_secrets<'a>(items: impl Iterator<Item = &'a Item>, context: &Context) {
    for Item { name, secrets, .. } in items.filter(|item| !item.secrets.is_empty()) {
        let variables = diagnostics::join_quoted(secrets);
        let warning =
            format!("server `{name}` contained a literal secret, and now references {variables}");
        context.ui.warn(
            &Diagnostic::warning(warning).hint("export the value wherever you start a harness"),
        );
    }
}
