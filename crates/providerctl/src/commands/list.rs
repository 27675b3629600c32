//! Implements `providerctl list`.

use diagnostics::Result;
use host::InstalledComponent;

use crate::{
    Exit,
    context::Context,
    render,
    ui::{BOLD, DIM, StyledText, Verbosity, pluralize},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl list -v           Include the paths of every component
  providerctl list --tokens     Find the components that use the most context")]
pub(crate) struct Args {
    /// Estimate the tokens that each component adds to every session of each harness
    #[arg(long)]
    tokens: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    if args.tokens {
        let cost = host::estimate_context(&context.open_workspace()?, &context.ui.new_progress())?;
        context.ui.print_result(&cost, |buf| render::write_context_cost(buf, &cost));
        return Ok(Exit::Success);
    }
    let inventory = host::read_inventory(&context.open_workspace()?, &context.ui.new_progress())?;
    context.ui.print_result(&inventory, |buf| {
        if inventory.components.is_empty() {
            buf.push_line("nothing is installed");
        }
        for package in inventory.components.chunk_by(|a, b| a.owner.package == b.owner.package) {
            let name = package[0].owner.package.as_ref();
            match name.and_then(|name| inventory.packages.get_key_value(name)) {
                Some((name, info)) => {
                    let dependents = render::format_dependents(&info.required_by);
                    let details =
                        [&info.source].into_iter().chain(&info.version).chain(&dependents);
                    buf.push_styled(BOLD, name)
                        .push_line(format_args!(" ({})", render::join(details)));
                }
                None if inventory.bases.is_empty() => {
                    buf.push_styled(BOLD, "your own servers").end_line()
                }
                None => buf.push_styled(BOLD, "servers").end_line(),
            }
            write_components(buf, package, context.ui.verbosity);
        }
        for base in inventory.bases.values() {
            buf.push_styled(BOLD, "extends ")
                .push_line(render::join([&base.source].into_iter().chain(&base.version)));
        }
        if !inventory.disabled.is_empty() {
            buf.push_styled(BOLD, "disabled ").push_line(render::join(&inventory.disabled));
        }
    });
    Ok(Exit::Success)
}

fn write_components(buf: &mut StyledText, components: &[InstalledComponent], verbosity: Verbosity) {
    let mut sorted_components: Vec<_> = components.iter().collect();
    sorted_components.sort_by_key(|item| (item.owner.kind, &item.harnesses));
    for group in sorted_components.chunk_by(|a, b| {
        !verbosity.is_verbose() && (a.owner.kind, &a.harnesses) == (b.owner.kind, &b.harnesses)
    }) {
        let InstalledComponent { owner, harnesses, outputs } = group[0];
        let harnesses =
            if harnesses.is_empty() { "no harness".to_owned() } else { render::join(harnesses) };
        let subject = if group.len() == 1 {
            format!("{} {}", owner.kind, owner.name)
        } else {
            pluralize(group.len(), owner.kind)
        };
        buf.push(format_args!("  {subject:28} ")).push_styled(DIM, harnesses).end_line();
        if group.len() > 1 {
            render::write_wrapped_names(
                buf,
                "      ",
                &group.iter().map(|item| &item.owner.name).collect::<Vec<_>>(),
                Verbosity::Verbose,
            );
        }
        outputs
            .iter()
            .filter(|_| verbosity.is_verbose())
            .for_each(|output| super::why::write_output(buf.push("      "), output));
    }
}
