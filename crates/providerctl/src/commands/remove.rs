//! Implements `providerctl remove`.

use diagnostics::Result;
use workspace::{ManifestEdit, manifest::Selector};

use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    context::Context,
    name_argument::{NameArgument, resolve_selectors},
};

#[derive(clap::Args)]
#[command(override_usage = "providerctl remove [OPTIONS] <NAME... | --all>")]
#[command(
    after_help = "Examples:\n  providerctl remove team\n  providerctl remove skill:pdf\n  providerctl remove --all"
)]
pub(crate) struct Args {
    /// Packages, servers, entries or components, as NAME, KIND:NAME or the source that you added
    #[arg(value_name = "NAME", value_delimiter = ',', required_unless_present = "all")]
    names: Vec<NameArgument<Selector>>,
    /// Remove every package, server and base
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    layer: LayerOption,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let edit = match args.all {
        true => ManifestEdit::RemoveAll,
        false => host::build_removal(
            &workspace,
            &resolve_selectors(&args.names, &workspace, context)?,
            args.layer.is_local,
            &context.ui.new_progress(),
        )?,
    };
    let planner_options = args.layer.add_edit(edit, args.options.plan.to_planner_options(context));
    args.options.apply(context, &workspace, &planner_options)
}
