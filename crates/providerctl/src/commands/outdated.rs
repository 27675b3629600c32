//! Implements `providerctl outdated`.

use diagnostics::Result;
use host::VersionReport;
use package::Name;
use serde_json::json;
use workspace::Workspace;

use crate::{
    Exit,
    context::Context,
    name_argument::NameArgument,
    recursive::RecursiveOption,
    ui::{BOLD, DIM, StyledText, WARN},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  providerctl outdated\n  providerctl outdated --check review")]
pub(crate) struct Args {
    /// The packages to check, by name, source or component [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<NameArgument<Name>>,
    /// Exit with 3 if a newer version exists, even one that the manifest does not allow
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    recursive: RecursiveOption,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    args.recursive.run_with_names(context, &args.names, |workspace, names| {
        report_versions(workspace, &names, args.check, context)
    })
}

fn report_versions(
    workspace: &Workspace,
    names: &[Name],
    is_check: bool,
    context: &Context,
) -> Result<Exit> {
    let reports = host::check_versions(workspace, names, &context.ui.new_progress())?;
    let has_update = reports.iter().any(VersionReport::has_update);
    let has_excluded = reports.iter().any(|report| report.get_excluded_version().is_some());
    let errors: Vec<_> = reports.iter().filter_map(|report| report.error.as_ref()).collect();
    context.ui.print_result(&json!({ "packages": reports }), |buf| {
        write_table(buf, &reports);
        if has_update {
            let flag = workspace.scope.get_flag();
            buf.push_hint(format_args!("`providerctl update{flag}` installs the allowed versions"));
        }
        if has_excluded {
            buf.push_hint(
                "to allow the newest version, change the package's `rev` or version in the manifest",
            );
        }
    });
    errors.iter().flat_map(|error| &error.problems).for_each(|problem| context.ui.warn(problem));
    Ok(match errors.is_empty() {
        false => Exit::Failed,
        true if is_check && (has_update || has_excluded) => Exit::Differences,
        true => Exit::Success,
    })
}

fn write_table(buf: &mut StyledText, reports: &[VersionReport]) {
    if reports.is_empty() {
        return buf.push_line("no package is installed");
    }
    let header = ["name", "current", "allowed", "newest", "source"];
    let rows: Vec<_> = reports.iter().map(list_cells).collect();
    let widths = [0, 1, 2, 3].map(|column| {
        rows.iter().chain([&header]).map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    for (cell, width) in header.iter().zip(widths) {
        buf.push_styled(BOLD, format_args!("{cell:width$}  "));
    }
    buf.push_styled(BOLD, header[4]).end_line();
    for row in rows {
        for (column, width) in widths.into_iter().enumerate() {
            let cell = format!("{:width$}  ", row[column]);
            let is_newer = column > 1 && row[column] != row[1] && row[column] != "-";
            if is_newer {
                buf.push_styled(WARN, cell)
            } else {
                buf.push(cell)
            };
        }
        buf.push_styled(DIM, row[4]).end_line();
    }
}

fn list_cells(report: &VersionReport) -> [&str; 5] {
    let [current, allowed, newest] = match (&report.versions, &report.error) {
        (Some(versions), _) => [&*versions.current, &versions.allowed, &versions.newest],
        (None, Some(_)) => ["failed", "-", "-"],
        (None, None) => ["local", "-", "-"],
    };
    [report.name.as_str(), current, allowed, newest, &report.source]
}
