//! Implements `providerctl disable` and `providerctl enable`.

use diagnostics::Result;
use workspace::{ManifestEdit, manifest::Selector};

use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    context::Context,
    name_argument::{NameArgument, resolve_selectors},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Packages, entries or components, as NAME, KIND:NAME or the source that you added
    #[arg(value_name = "NAME", value_delimiter = ',', required = true)]
    names: Vec<NameArgument<Selector>>,
    #[command(flatten)]
    layer: LayerOption,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, is_disabled: bool, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let selectors = resolve_selectors(&args.names, &workspace, context)?;
    let edit = ManifestEdit::SetDisabled { selectors, is_disabled };
    let planner_options = args.layer.add_edit(edit, args.options.plan.to_planner_options(context));
    args.options.apply(context, &workspace, &planner_options)
}
