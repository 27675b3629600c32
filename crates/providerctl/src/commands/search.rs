//! Implements `providerctl search`.

use std::{cmp::Reverse, path::Path};

use diagnostics::{Error, ErrorKind, Result};
use host::{SearchHit, SearchOptions, SearchQuery, SourceBrowser};
use package::{IndexItem, Kind, Name, Permissions, Request, Source};
use serde::Serialize;

use super::mcp::RegistryOption;
use crate::{
    Exit,
    context::Context,
    render,
    ui::{BOLD, DIM, SUCCESS, StyledText, Verbosity, pluralize},
};

/// Maximum width of a description printed without `-v`.
const MAX_DESCRIPTION_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl search code review
  providerctl search xlsx --source owner/repo
  providerctl search --mcp tracker")]
pub(crate) struct Args {
    /// The terms that a name, a description or keywords must contain
    #[arg(required = true)]
    words: Vec<String>,
    /// Search this source instead of the manifests' sources and the known marketplaces
    #[arg(long = "source", value_name = "SOURCE")]
    sources: Vec<String>,
    /// Search the servers of the MCP Registry by name
    #[arg(long, conflicts_with_all = ["sources", "offline", "refresh"])]
    mcp: bool,
    #[command(flatten)]
    registry: RegistryOption,
    /// Show at most this many results
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    /// Use only what is already cached
    #[arg(long)]
    offline: bool,
    /// Fetch each source that no lockfile pins, even if it was fetched in the last 24 hours
    #[arg(long, conflicts_with = "offline")]
    refresh: bool,
}

#[derive(Serialize)]
struct SearchOutput {
    /// The number of matches before `--limit` truncates them.
    #[serde(rename = "total")]
    match_count: usize,
    results: Vec<ResultRow>,
}

#[derive(Serialize)]
struct ResultRow {
    name: String,
    /// The kind of a component; `None` for an entry.
    kind: Option<Kind>,
    entry: Option<String>,
    description: String,
    permissions: Option<Permissions>,
    source: String,
    installed: bool,
    /// The command that installs the result.
    #[serde(rename = "add")]
    add_command: String,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let query = SearchQuery::new(&args.words);
    if query.get_terms().is_empty() {
        return Err(Error::new_invalid("the query has no search term"));
    }
    let (mut output, search_scope) = match args.mcp {
        true => (search_registry(&args, &query, context)?, "the MCP Registry".to_owned()),
        false => search_sources(&args, &query, context)?,
    };
    if context.options.global {
        output.results.iter_mut().for_each(|row| row.add_command.push_str(" --global"));
    }
    context.ui.print_result(&output, |buf| {
        output.results.iter().for_each(|row| write_row(buf, row, context.ui.verbosity));
    });
    context.ui.print_info(|buf| {
        let (shown_count, match_count) = (output.results.len(), output.match_count);
        match match_count {
            0 => buf.push_line(format!("nothing matches in {search_scope}")),
            _ if shown_count < match_count => buf.push_line(format!(
                "{shown_count} of {match_count} results in {search_scope}; `--limit` shows more"
            )),
            _ => buf.push_line(format!("{} in {search_scope}", pluralize(match_count, "result"))),
        }
        if match_count == 0 && !args.mcp {
            buf.push_hint(
                "`--source SOURCE` searches another source, and `--mcp` the MCP Registry",
            );
        }
    });
    Ok(Exit::Success)
}

/// Returns the results, and a description of the search scope.
fn search_sources(
    args: &Args,
    query: &SearchQuery,
    context: &Context,
) -> Result<(SearchOutput, String)> {
    let (workspace, directory) = (context.open_workspace()?, context.current_dir()?);
    let browser = SourceBrowser::open(&workspace, args.offline)?;
    let results = {
        let progress = context.ui.new_progress();
        let resolve_source = |text: &String| {
            browser.resolve_spec(browser.parse_source(text, &directory)?, &progress)
        };
        let sources = args.sources.iter().map(resolve_source).collect::<Result<_>>()?;
        let options = SearchOptions { sources, refresh: args.refresh, limit: args.limit };
        browser.search(query, options, &progress)?
    };
    results.warnings.iter().for_each(|warning| context.ui.warn(warning));
    if results.source_count == 0 {
        return Err(Error::new(ErrorKind::Io, "no source could be searched")
            .hint("specify a source with `--source SOURCE`"));
    }
    let to_row = |SearchHit { item, request, is_installed }| {
        let add_command = format_add_command(&request, &directory);
        ResultRow {
            installed: is_installed,
            ..ResultRow::new(item, request.source.to_string(), add_command)
        }
    };
    let search_scope = format!(
        "{} of {}",
        pluralize(results.item_count, "item"),
        pluralize(results.source_count, "source")
    );
    let rows = results.hits.into_iter().map(to_row).collect();
    Ok((SearchOutput { match_count: results.match_count, results: rows }, search_scope))
}

fn search_registry(args: &Args, query: &SearchQuery, context: &Context) -> Result<SearchOutput> {
    let caller = context.build_caller()?;
    let base_url = args.registry.get_base_url(&caller);
    let listing = mcp::search_registry(base_url, query.get_terms(), &caller)?;
    listing.warnings.iter().for_each(|warning| context.ui.warn(warning));
    let mut matches: Vec<_> = (listing.servers.into_iter())
        .filter_map(|server| Some((query.score_item(&server)?, server)))
        .collect();
    matches.sort_by_key(|(score, server)| (Reverse(*score), server.name.len()));
    let registry_option =
        args.registry.url.as_deref().map(|url| format!(" --registry {}", quote_word(url)));
    let to_row = |(_, server): (_, IndexItem)| {
        let name = quote_word(&server.name);
        let add_command =
            format!("providerctl mcp add {name}{}", registry_option.as_deref().unwrap_or_default());
        ResultRow::new(server, "mcp-registry".to_owned(), add_command)
    };
    let match_count = matches.len();
    Ok(SearchOutput {
        match_count,
        results: matches.into_iter().take(args.limit).map(to_row).collect(),
    })
}

impl ResultRow {
    fn new(item: IndexItem, source: String, add_command: String) -> Self {
        let IndexItem { name, kind, entry, description, permissions, .. } = item;
        Self { name, kind, entry, description, permissions, source, installed: false, add_command }
    }
}

/// Formats the command that adds `request`, for a shell in `directory`.
fn format_add_command(request: &Request, directory: &Path) -> String {
    let (mut address, rev) = match &request.source {
        Source::Path(path) => (format_path(path, directory), None),
        Source::Git { url, rev } => {
            let url = Source::Git { url: url.clone(), rev: None }.to_string();
            let is_shorthand = |path: &&str| {
                path.split_once('/').is_some_and(|(owner, _)| !directory.join(owner).exists())
            };
            let shorthand = url.strip_prefix("https://github.com/").filter(is_shorthand);
            (shorthand.unwrap_or(&url).to_owned(), rev.as_deref())
        }
        other => (other.to_string(), None),
    };
    let mut options = Vec::new();
    let is_plain = |selector: &str| selector.splitn(2, ':').all(|part| Name::new(part).is_ok());
    match &request.only[..] {
        [selector] if is_plain(selector) && !matches!(request.source, Source::Npm(_)) => {
            address = format!("{address}@{selector}");
        }
        selectors => options.push(format!("--only={}", quote_word(&selectors.join(",")))),
    }
    options.extend(rev.map(|rev| format!("--rev {}", quote_word(rev))));
    options
        .extend(request.subdir.iter().map(|dir| format!("--subdir {}", quote_word(dir.as_str()))));
    options.insert(0, format!("providerctl add {}", quote_word(&address)));
    options.join(" ")
}

/// Returns `text` as one shell word, in quotes only if it needs them.
pub(super) fn quote_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-@:,+".contains(c));
    if is_plain { text.to_owned() } else { harness::quote_word(text) }
}

/// Formats `path` relative to `directory` if `path` is under the parent of `directory`.
fn format_path(path: &Path, directory: &Path) -> String {
    let to_sibling_path =
        || Some(Path::new("..").join(path.strip_prefix(directory.parent()?).ok()?));
    let nested_path = path.strip_prefix(directory).ok().map(|rest| Path::new(".").join(rest));
    let relative = nested_path.or_else(to_sibling_path).unwrap_or_else(|| path.to_owned());
    relative.display().to_string().trim_end_matches('/').to_owned()
}

fn write_row(buf: &mut StyledText, row: &ResultRow, verbosity: Verbosity) {
    buf.push_styled(BOLD, &row.name).push("  ");
    buf.push_styled(DIM, row.kind.map_or("entry".to_owned(), |kind| kind.to_string()));
    if let Some(entry) = &row.entry {
        buf.push_styled(DIM, format_args!(" in {entry}"));
    }
    if let Some(permissions) = row.permissions.as_ref().filter(|set| !set.is_empty()) {
        buf.push_styled(DIM, format_args!("; needs {}", render::join(permissions)));
    }
    if row.installed {
        buf.push("  ").push_styled(SUCCESS, "installed");
    }
    buf.end_line();
    if !row.description.is_empty() {
        let max_width = verbosity.select_limit(MAX_DESCRIPTION_WIDTH);
        buf.push("  ").push_line(console::truncate_str(&row.description, max_width, "..."));
    }
    buf.push("  ").push_line(&row.add_command);
}
