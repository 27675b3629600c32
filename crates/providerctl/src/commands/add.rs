//! Implements `providerctl add`.

use std::collections::BTreeSet;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use diagnostics::{Error, Result};
use host::{Additions, PlannerOptions, SourceBrowser};
use package::{Format, Name, Permission, Request, SourceIndex};
use workspace::{ManifestEdit, PackageSpec, Signer, Workspace};

use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    context::Context,
    ui,
};

/// The number of components above which a package without entries opens the picker.
const MAX_UNPICKED_COUNT: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl add ../team
  providerctl add owner/repo@pdf code-review@claude-plugins-official
  providerctl add https://github.com/owner/repo/tree/main/skills/pdf
  providerctl add owner/repo --rev v2 --only pdf,agent:prd
  providerctl add npm:@example/wallet-skill --allow mcp.start,credentials.read")]
pub(crate) struct Args {
    /// A path, a git or web URL, `[HOST/]owner/repo[/PATH][@NAME][#REV]`, `PLUGIN@MARKETPLACE`, a site or `npm:NAME`
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// The package name [default: the last segment of SOURCE]
    #[arg(long)]
    name: Option<Name>,
    /// The branch, tag or commit of a git source
    #[arg(long)]
    rev: Option<String>,
    /// The package directory inside the source
    #[arg(long, value_name = "DIR")]
    subdir: Option<String>,
    /// Install only these components, or these entries of a marketplace or catalog
    #[arg(long, visible_alias = "skill", value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Exclude these components or entries
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Install a component under another name
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = parse_rename)]
    rename: Vec<(String, Name)>,
    /// Grant these permissions to the package
    #[arg(long, value_name = "PERMISSIONS", value_delimiter = ',', value_parser = build_permission_parser())]
    allow: Vec<Permission>,
    /// Require a signature by this key, in the format of `key export`
    #[arg(long, value_name = "KEY")]
    signer: Option<Signer>,
    /// Install the package into only these harnesses
    #[arg(
        short = 'a',
        long = "harness",
        alias = "agent",
        value_name = "HARNESSES",
        value_delimiter = ','
    )]
    harnesses: Vec<Name>,
    /// Install a component even where a harness cannot enforce its restrictions
    #[arg(long)]
    accept_loss: bool,
    #[command(flatten)]
    layer: LayerOption,
    #[command(flatten)]
    options: ApplyOptions,
}

fn build_permission_parser() -> impl TypedValueParser<Value = Permission> {
    PossibleValuesParser::new(Permission::NAMES).try_map(|name| name.parse::<Permission>())
}

fn parse_rename(text: &str) -> Result<(String, Name), String> {
    let (old, new) = text.split_once('=').ok_or("expected `OLD=NEW`")?;
    Ok((old.to_owned(), new.parse::<Name>().map_err(|cause| cause.to_string())?))
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    if args.name.is_some() && args.sources.len() > 1 {
        return Err(Error::new_invalid("`--name` requires a single source"));
    }
    let base_options = args.options.plan.to_planner_options(context);
    let browser = SourceBrowser::open(&workspace, base_options.offline)?;
    let mut requests = resolve_sources(&args, &browser, context)?;
    let ids = provider_client::layouts::resolve_aliases(&workspace.machine.dirs, args.harnesses)?;
    let (harnesses, harness_filter) = match (workspace.has_manifest(), ids) {
        (true, ids) => (Vec::new(), Some(ids).filter(|ids| !ids.is_empty())),
        (false, ids) if ids.is_empty() => {
            (super::init::detect_harnesses(&workspace, context), None)
        }
        (false, ids) => (ids, None),
    };
    let settings = PackageSpec {
        only: args.only,
        exclude: args.exclude,
        rename: args.rename.into_iter().collect(),
        harnesses: harness_filter,
        allow: args.allow.into_iter().collect(),
        signer: args.signer,
        accept_loss: args.accept_loss,
        ..PackageSpec::default()
    };
    let is_prompted = context.ui.is_interactive() && !args.options.yes;
    let may_pick = is_prompted && settings.only.is_empty() && settings.exclude.is_empty();
    let mut additions = Additions::new(&browser, args.layer.is_local);
    if settings.only.is_empty() {
        additions.locate_plugins(&mut requests, &context.ui.new_progress())?;
    }
    for mut request in requests {
        if may_pick && request.only.is_empty() {
            request.only = pick_selectors(&request, &browser, &additions, context)?;
        }
        additions.insert(request, args.name.clone(), settings.clone())?;
    }
    let edit = ManifestEdit::Batch(additions.into_edits(&harnesses));
    let base_options =
        PlannerOptions { grant: is_prompted, session: Some(browser.get_session()), ..base_options };
    let mut planner_options = args.layer.add_edit(edit, base_options);
    if is_prompted {
        offer_referenced_skills(&workspace, &mut planner_options, context)?;
    }
    args.options.apply(context, &workspace, &planner_options)
}

/// Offers each unselected skill that a selected component of an added package refers to.
fn offer_referenced_skills(
    workspace: &Workspace,
    planner_options: &mut PlannerOptions,
    context: &Context,
) -> Result<()> {
    let mut offered_selectors = BTreeSet::new();
    let additions = planner_options
        .edit
        .iter()
        .chain(&planner_options.local_edit)
        .flat_map(ManifestEdit::list_additions);
    let mut has_new_selection = additions.into_iter().any(|(_, spec)| !spec.only.is_empty());
    while std::mem::take(&mut has_new_selection) {
        // The plan that is applied next reports any error.
        let Ok(plan) = host::plan_manifest(workspace, planner_options, &context.ui.new_progress())
        else {
            break;
        };
        let edit = planner_options.edit.as_mut().or(planner_options.local_edit.as_mut());
        let Some(ManifestEdit::Batch(edits)) = edit else { break };
        for edit in edits {
            let ManifestEdit::Add { name, spec, .. } = edit else { continue };
            let reports =
                plan.report.packages.iter().filter(|report| report.name.as_ref() == Some(name));
            for selector in reports.flat_map(|report| &report.referenced_skills) {
                let question =
                    format!("The selection from `{name}` refers to `{selector}`. Add it too?");
                if offered_selectors.insert((name.clone(), selector.clone()))
                    && context.ui.prompt_yes_or_no(&question)?
                {
                    spec.only.push(selector.clone());
                    has_new_selection = true;
                }
            }
        }
    }
    Ok(())
}

/// Parses every source of `args`, and only then contacts those that are ambiguous.
fn resolve_sources(
    args: &Args,
    browser: &SourceBrowser<'_>,
    context: &Context,
) -> Result<Vec<Request>> {
    let directory = context.current_dir()?;
    let parse_request = |text: &String| {
        let suggest_search = |error: Error| match Name::new(text) {
            Ok(name) => error.hint(format!("`providerctl search {name}` finds components by name")),
            Err(_) => error,
        };
        let spec = browser.parse_source(text, &directory).map_err(suggest_search)?;
        let spec = spec.with_rev(args.rev.as_deref())?;
        Ok(spec.with_subdir(args.subdir.as_deref().unwrap_or_default())?)
    };
    let specs =
        args.sources.iter().map(parse_request).collect::<Result<Vec<_>>>().map_err(|error| {
            let has_list = !(args.only.is_empty() && args.harnesses.is_empty());
            match has_list && args.sources.len() > 1 {
                true => {
                    error.hint("separate the names of one option with commas, as in `--only a,b`")
                }
                false => error,
            }
        })?;
    let progress = context.ui.new_progress();
    specs.into_iter().map(|spec| browser.resolve_spec(spec, &progress)).collect()
}

/// Returns the selectors that the user selects in the picker, if the source of `request` needs one.
fn pick_selectors(
    request: &Request,
    browser: &SourceBrowser<'_>,
    additions: &Additions<'_>,
    context: &Context,
) -> Result<Vec<String>> {
    let (source, pins) = match additions.find_package(request) {
        Some((package, _)) if package.only.is_empty() => return Ok(Vec::new()),
        Some((package, pins)) => (package, &pins[..]),
        None => (request, &[][..]),
    };
    let index = browser.index_source(source, pins, &context.ui.new_progress())?;
    let entry_count = index.items.iter().filter(|item| item.kind.is_none()).count();
    let is_collection = index.format == Format::Plain && index.items.len() > MAX_UNPICKED_COUNT;
    let is_extension = !source.only.is_empty() && index.items.len() > 1;
    if entry_count < 2 && !is_collection && !is_extension {
        return Ok(Vec::new());
    }
    let picked_items = ui::pick_items(&source.source.to_string(), &index)?;
    Ok(match picked_items.len() == index.items.len() {
        true if entry_count == 0 && !is_extension => Vec::new(),
        true if !is_extension => vec!["*".to_owned()],
        _ => collect_selectors(&index, &picked_items),
    })
}

/// Returns the selectors of the items at `picked_positions`, without a picked entry's components.
fn collect_selectors(index: &SourceIndex, picked_positions: &[usize]) -> Vec<String> {
    let iter_items = || picked_positions.iter().map(|&position| (position, &index.items[position]));
    let entries: BTreeSet<_> =
        iter_items().filter(|(_, item)| item.kind.is_none()).map(|(_, item)| &item.name).collect();
    let selectors: BTreeSet<_> = iter_items()
        .filter(|(_, item)| item.entry.as_ref().is_none_or(|entry| !entries.contains(entry)))
        .flat_map(|(position, _)| index.build_selectors(position))
        .collect();
    selectors.into_iter().collect()
}
