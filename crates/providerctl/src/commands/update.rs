//! Implements `providerctl update`.

use diagnostics::{Error, Result};
use host::{PackageReport, PlannerOptions, UpdateScope, VersionReport};
use package::Name;
use serde::Serialize;
use workspace::Workspace;

use crate::{
    Exit,
    applying::{ApplyOptions, PlanOptions},
    context::Context,
    name_argument::NameArgument,
    recursive::RecursiveOption,
    render::{self, PlanOutput},
    ui::StyledText,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl update review
  providerctl update --check
  providerctl update --yes --markdown > pull-request.md")]
pub(crate) struct Args {
    /// The packages and locked servers to update with their dependencies, by name, source or component [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<NameArgument<Name>>,
    /// Change nothing, and exit with 3 if a source has an update. Local changes are ignored
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    recursive: RecursiveOption,
    #[command(flatten)]
    options: ApplyOptions,
}

#[derive(Serialize)]
struct CheckOutput<'a> {
    #[serde(flatten)]
    plan: &'a PlanOutput,
    versions: &'a [VersionReport],
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let update_workspace = |workspace: &Workspace, names: Vec<Name>| {
        let update = if names.is_empty() { UpdateScope::All } else { UpdateScope::Named(names) };
        let planner_options =
            PlannerOptions { update, ..args.options.plan.to_planner_options(context) };
        match args.check {
            true => check_updates(workspace, planner_options, &args.options.plan, context),
            false => args.options.apply(context, workspace, &planner_options),
        }
    };
    args.recursive.run_with_names(context, &args.names, update_workspace)
}

/// Prints what the update in `planner_options` would change because of upstream changes.
fn check_updates(
    workspace: &Workspace,
    mut planner_options: PlannerOptions,
    options: &PlanOptions,
    context: &Context,
) -> Result<Exit> {
    if planner_options.offline {
        let error = Error::new_invalid("`update --check` must query the sources");
        return Err(error.hint("run it without `--offline`"));
    }
    let names = planner_options.update.names();
    let versions = host::check_versions(workspace, names, &context.ui.new_progress())?;
    if let Some(error) = versions.iter().find_map(|report| report.error.clone()) {
        return Err(error);
    }
    let has_update = versions.iter().any(VersionReport::has_update);
    if !has_update {
        (planner_options.update, planner_options.mode) =
            (UpdateScope::None, host::PlanMode::Status);
    }
    let plan = host::plan_manifest(workspace, &planner_options, &context.ui.new_progress())?;
    let mut output = PlanOutput::new(&plan, options.diff)?;
    output.report =
        plan.report.to_upstream_changes(|package| has_update && is_updated(package, &versions));
    let paths: Vec<_> = output.report.changes().flat_map(|change| &change.paths).collect();
    if let Some(differences) = &mut output.differences {
        differences.retain(|difference| paths.iter().any(|path| difference.path.starts_with(path)));
    }
    context.ui.print_summary(&CheckOutput { plan: &output, versions: &versions }, |buf| {
        options.write_plan(buf, &output, context);
        let write_excluded = |buf: &mut StyledText| write_excluded_versions(buf, &versions);
        if options.markdown {
            return render::markdown::write_code_block(
                buf,
                "Newer versions",
                "text",
                write_excluded,
            );
        }
        write_excluded(buf);
        if has_update {
            buf.push_hint("run the command again without `--check` to apply the update");
        }
    });
    // A newer version counts as a difference only if the source specifies an exact version, because
    // a range excludes it deliberately.
    let is_outdated =
        |report: &VersionReport| report.is_exact() && report.get_excluded_version().is_some();
    Ok(if has_update || versions.iter().any(is_outdated) {
        Exit::Differences
    } else {
        Exit::Success
    })
}

/// Returns `true` if `package` has a new revision, or an update adds or removes it.
fn is_updated(package: &PackageReport, versions: &[VersionReport]) -> bool {
    let reports: Vec<_> =
        versions.iter().filter(|report| Some(&report.name) == package.name.as_ref()).collect();
    let is_remote = reports.iter().any(|report| report.versions.is_some());
    reports.iter().any(|report| report.has_update())
        || (is_remote && (package.previous_version.is_some() || package.source.is_none()))
        || reports.is_empty()
}

fn write_excluded_versions(buf: &mut StyledText, versions: &[VersionReport]) {
    for report in versions {
        if let Some(newest) = report.get_excluded_version() {
            let VersionReport { name, source, .. } = report;
            buf.push_line(format_args!(
                "{name} has the newer version {newest}, which `{source}` does not allow"
            ));
        }
    }
}
