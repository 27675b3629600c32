//! Implements `providerctl provider check`.

use std::path::PathBuf;

use diagnostics::Result;
use provider_client::{CaseResult, ConformanceReport, UnverifiedProvider};

use super::run_options::RunArgs;
use crate::{
    Exit,
    context::Context,
    ui::{BOLD, ERROR, SUCCESS, StyledText, Verbosity, pluralize},
};

/// Test a provider's conformance: its responses, a full lifecycle, and crash recovery
#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl provider check target/release/acme-provider")]
pub(super) struct Args {
    /// The provider executable, which runs confined in temporary directories
    path: PathBuf,
    #[command(flatten)]
    run_args: RunArgs,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let dirs = context.resolve_dirs()?;
    let report =
        UnverifiedProvider::from_file(&dirs, &args.path)?.check(&dirs, &args.run_args.into())?;
    context.ui.print_result(&report, |buf| write_report(&report, context.ui.verbosity, buf));
    Ok(if report.conforms { Exit::Success } else { Exit::Failed })
}

fn write_report(report: &ConformanceReport, verbosity: Verbosity, buf: &mut StyledText) {
    let count_passed =
        |cases: &[CaseResult]| cases.iter().filter(|case| case.failure.is_none()).count();
    for cases in report.cases.chunk_by(|a, b| a.scope == b.scope) {
        let title =
            cases[0].scope.as_ref().map_or("provider".to_owned(), |scope| format!("{scope} scope"));
        buf.push_styled(BOLD, title).push_line(format!(
            ": {} of {} passed",
            count_passed(cases),
            cases.len()
        ));
        for CaseResult { name, failure, .. } in cases {
            match failure {
                Some(cause) => {
                    buf.push_styled(ERROR, "  failed ").push_line(format!("{name}: {cause}"))
                }
                None if verbosity.is_verbose() => {
                    buf.push_styled(SUCCESS, "  passed ").push_line(name)
                }
                None => {}
            }
        }
    }
    match report.cases.len() - count_passed(&report.cases) {
        0 => buf.push_line(format!(
            "the provider conforms: {} passed",
            pluralize(report.cases.len(), "case")
        )),
        failure_count => buf.push_line(format!(
            "the provider does not conform: {} failed",
            pluralize(failure_count, "case")
        )),
    }
}
