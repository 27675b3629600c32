//! Implements `providerctl catalog`.

use diagnostics::Result;
use package::{Listing, Loader, Request, Source, SourceSpec};
use protocol::RelPath;
use serde_json::json;
use workspace::{Event, Observer, Policy};

use super::search::quote_word;
use crate::{
    Exit,
    context::Context,
    ui::{BOLD, DIM, StyledText, Verbosity},
};

/// Maximum number of description characters printed without `-v`.
const MAX_SUMMARY_LEN: usize = 70;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl catalog search owner/repo code review")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List or search the entries of a marketplace or catalog, or the components of a package
    #[command(after_help = "Example:\n  providerctl catalog search owner/repo code review")]
    Search(Search),
}

#[derive(clap::Args)]
struct Search {
    /// A source, in the syntax of `add`
    source: String,
    /// Show only the entries, and the components in them, whose name, description or keywords contain all of these terms
    words: Vec<String>,
    /// The directory or file to read in the source
    #[arg(long, value_name = "PATH")]
    subdir: Option<RelPath>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Action::Search(search) = args.action;
    let mut spec = SourceSpec::parse(&search.source, &context.current_dir()?)?;
    if let Some(subdir) = &search.subdir {
        spec = spec.with_subdir(subdir.as_str())?;
    }
    let (request, mut entries) = list_entries(spec, !search.words.is_empty(), context)?;
    let label = match request.source {
        Source::Path(_) => search.source,
        _ => request.source.to_string(),
    };
    let total = entries.len();
    entries.retain(|entry| entry.matches(&search.words));
    context.ui.print_result(&json!({ "total": total, "entries": entries }), |buf| {
        let width = entries.iter().map(|entry| entry.name.chars().count()).max().unwrap_or(0);
        entries.iter().for_each(|entry| write_row(buf, entry, width, context.ui.verbosity));
    });
    context.ui.print_info(|buf| match entries.first() {
        Some(first) => {
            let subdir = request
                .subdir
                .map(|dir| format!(" --subdir {}", quote_word(dir.as_str())))
                .unwrap_or_default();
            buf.end_line();
            buf.push_line(format!("{} of {total}", entries.len()));
            buf.push_hint(format!(
                "install one with `providerctl add {}{subdir} --only {}`",
                quote_word(&label),
                quote_word(&first.name)
            ));
        }
        None => buf.push_line(format!("none of {total} matches")),
    });
    Ok(Exit::Success)
}

/// Lists the entries of `spec`, and their components too if `includes_components`.
fn list_entries(
    spec: SourceSpec,
    includes_components: bool,
    context: &Context,
) -> Result<(Request, Vec<Listing>)> {
    let machine = context.load_machine()?;
    let (policy, progress) = (Policy::load(&machine)?, context.ui.new_progress());
    let loader = Loader {
        admit_source: &|source| policy.check_source(source),
        progress: &|detail| progress.handle_event(Event::Fetching { detail: detail.to_owned() }),
        ..Loader::new(&machine.dirs.cache)
    };
    let request = Request { only: Vec::new(), ..loader.resolve_spec(spec)? };
    let mut listings = loader.list(&request)?;
    if includes_components {
        let nested_items =
            loader.index(&request, &[])?.items.into_iter().filter(|item| item.entry.is_some());
        listings.extend(nested_items.filter_map(|item| {
            let (name, description) =
                (format!("{}:{}", item.kind?, item.name), Some(item.description));
            Some(Listing { name, description, ..Listing::default() })
        }));
    }
    Ok((request, listings))
}

fn write_row(buf: &mut StyledText, entry: &Listing, width: usize, verbosity: Verbosity) {
    let description = entry.description.as_deref().unwrap_or_default();
    let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    buf.push_styled(BOLD, format!("{:width$}  ", entry.name));
    match description.char_indices().nth(MAX_SUMMARY_LEN).filter(|_| !verbosity.is_verbose()) {
        Some((end, _)) => buf.push(description[..end].trim_end()).push("..."),
        None => buf.push(description),
    };
    for detail in entry.version.iter().chain(entry.remote.iter().filter(|_| verbosity.is_verbose()))
    {
        buf.push("  ").push_styled(DIM, detail);
    }
    buf.end_line();
}
