//! Implements `providerctl validate`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use diagnostics::{Code, Diagnostic, Error, ErrorKind, IoContext, Result, Severity};
use package::{
    Component, Format, Kind, LoadedPackage, Loader, Name, Permissions, Request, Source, secret,
};
use serde::Serialize;

use crate::{
    Exit,
    context::Context,
    ui::{ERROR, SUCCESS, StyledText, pluralize},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl validate plugins/*")]
pub(crate) struct Args {
    /// The package's directory, its manifest, or an npm tarball
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail on warnings and repairs too
    #[arg(long)]
    strict: bool,
}

#[derive(Serialize)]
struct ValidateOutput<'a> {
    valid: bool,
    packages: &'a [Report],
}

#[derive(Default, Serialize)]
struct Report {
    path: String,
    valid: bool,
    format: Option<Format>,
    components: BTreeMap<Kind, Vec<Name>>,
    /// The permissions that a user must grant.
    permissions: Permissions,
    signed: bool,
    problems: Vec<Diagnostic>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let reports: Vec<_> =
        args.paths.iter().map(|path| Report::new(path, args.strict, context)).collect();
    let valid = reports.iter().all(|report| report.valid);
    if context.options.json {
        context.ui.print_as_json(&ValidateOutput { valid, packages: &reports });
    } else {
        reports.iter().for_each(|report| report.print(context));
    }
    Ok(if valid { Exit::Success } else { Exit::Failed })
}

/// Loads all local content of the package at `path`, for validation.
pub(super) fn load_package(path: &Path, context: &Context) -> Result<LoadedPackage> {
    let real_path = path.canonicalize().path_context("read", path)?;
    let source = match Source::parse(&real_path.to_string_lossy(), &real_path) {
        Ok(tarball @ Source::Npm(_)) => tarball,
        _ => Source::Path(real_path.clone()),
    };
    let name = Name::for_package(&real_path.file_stem().unwrap_or_default().to_string_lossy());
    Ok(Loader::new(&context.resolve_dirs()?.cache).validate(&Request::new(name, source))?)
}

impl Report {
    fn new(path: &Path, strict: bool, context: &Context) -> Self {
        let mut report = Self { path: path.display().to_string(), ..Self::default() };
        match load_package(path, context) {
            Ok(loaded_package) => report.add_package(&loaded_package),
            Err(error) => report.problems = error.problems,
        }
        report.problems.extend(secret::find_leaks_in_package(path));
        for problem in &mut report.problems {
            if strict && problem.code == Some(Code::UnknownKey) {
                problem.severity = Severity::Warning;
                problem.hints.push("the format has no such key: correct it or delete it".into());
            }
        }
        let threshold = if strict { Severity::Unsupported } else { Severity::Warning };
        report.valid = report.problems.iter().all(|problem| problem.severity >= threshold);
        report
    }

    fn add_package(&mut self, LoadedPackage { package, signature, .. }: &LoadedPackage) {
        self.format = Some(package.format);
        self.signed = signature.signer().is_some();
        self.problems =
            signature.to_error().into_iter().chain(package.iter_diagnostics().cloned()).collect();
        self.permissions =
            package.components.iter().flat_map(Component::compute_required_permissions).collect();
        self.permissions.extend(package.declared.iter().flatten());
        for component in package
            .components
            .iter()
            .filter(|item| !matches!(item.kind(), Kind::Root | Kind::Plugin))
        {
            self.components.entry(component.kind()).or_default().push(component.name.clone());
        }
    }

    fn print(&self, context: &Context) {
        let (errors, non_errors): (Vec<_>, Vec<_>) =
            self.problems.iter().cloned().partition(|problem| problem.severity == Severity::Error);
        non_errors.iter().for_each(|warning| context.ui.warn(warning));
        if !errors.is_empty() {
            context.ui.print_error(&Error { kind: ErrorKind::Invalid, problems: errors });
        }
        context.ui.print_info(|buf| self.write_summary(buf));
    }

    fn write_summary(&self, buf: &mut StyledText) {
        let (style, label) = if self.valid { (SUCCESS, "valid") } else { (ERROR, "invalid") };
        buf.push(&self.path).push(": ").push_styled(style, label);
        if let Some(format) = self.format {
            buf.push(" ").push(format).push(if self.signed { ", signed" } else { "" });
        }
        let severities = [
            (Severity::Error, "error"),
            (Severity::Warning, "warning"),
            (Severity::Repaired, "repair"),
        ];
        let problem_counts = severities.map(|(severity, noun)| {
            (
                self.problems.iter().filter(|problem| problem.severity == severity).count(),
                noun.to_owned(),
            )
        });
        let format_kind = |kind: &Kind| {
            if *kind == Kind::Mcp { "MCP server".to_owned() } else { kind.to_string() }
        };
        let component_counts =
            self.components.iter().map(|(kind, names)| (names.len(), format_kind(kind)));
        for (count, noun) in component_counts.chain(problem_counts).filter(|(count, _)| *count > 0)
        {
            buf.push(", ").push(pluralize(count, noun));
        }
        buf.end_line();
        if self.valid && !self.permissions.is_empty() {
            let names: Vec<_> = self.permissions.iter().map(ToString::to_string).collect();
            buf.push_line(format!("  its users pass `--allow {}`", names.join(",")));
        }
    }
}
