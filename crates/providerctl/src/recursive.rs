//! Runs a command in every workspace at and below the working directory.

use std::{borrow::Borrow, collections::BTreeMap};

use diagnostics::{Error, ErrorKind, Result};
use package::Name;
use serde::Serialize;
use serde_json::{Value, json};
use workspace::Workspace;

use crate::{Exit, context::Context, name_argument::NameArgument, ui::BOLD};

// The option of the commands that can run in several workspaces.
#[derive(clap::Args)]
pub(crate) struct RecursiveOption {
    /// Run in every workspace at and below this directory
    #[arg(short, long)]
    recursive: bool,
}

#[derive(Serialize)]
struct WorkspaceOutput {
    root: String,
    #[serde(flatten)]
    document: Value,
}

impl RecursiveOption {
    /// Calls `run` with the current workspace, or with `--recursive` with every workspace found.
    pub(crate) fn run(
        &self,
        context: &Context,
        run: impl Fn(&Workspace) -> Result<Exit>,
    ) -> Result<Exit> {
        match self.recursive {
            true => run_in_workspaces(context, &find_workspaces(context)?, run),
            false => run(&context.open_workspace()?),
        }
    }

    /// Calls `run` like [`run`](Self::run). Passes the packages that `arguments` refer to, and
    /// with `--recursive` visits only the workspaces that have one.
    pub(crate) fn run_with_names(
        &self,
        context: &Context,
        arguments: &[NameArgument<Name>],
        run: impl Fn(&Workspace, Vec<Name>) -> Result<Exit>,
    ) -> Result<Exit> {
        if !self.recursive || arguments.is_empty() {
            return self.run(context, |workspace| {
                let names =
                    arguments.iter().map(|argument| argument.resolve_packages(workspace, context));
                run(workspace, names.collect::<Result<Vec<_>>>()?.concat())
            });
        }
        let mut workspaces = find_workspaces(context)?;
        let mut names_by_root = BTreeMap::<_, Vec<_>>::new();
        for argument in arguments {
            let mut is_known = false;
            for workspace in &workspaces {
                let packages = match argument.resolve_packages(workspace, context) {
                    Err(error) if error.kind == ErrorKind::NotFound => continue,
                    result => result?,
                };
                for name in select_known_names(workspace, &packages) {
                    names_by_root.entry(workspace.root.clone()).or_default().push(name);
                    is_known = true;
                }
            }
            if !is_known {
                let message = match argument {
                    NameArgument::Name(name) => {
                        format!("no workspace has a package called `{name}`")
                    }
                    NameArgument::Source(_) => "no workspace has a package from that source".into(),
                };
                return Err(Error::new(ErrorKind::NotFound, message));
            }
        }
        workspaces.retain(|workspace| names_by_root.contains_key(&workspace.root));
        run_in_workspaces(context, &workspaces, |workspace| {
            run(workspace, names_by_root[&workspace.root].clone())
        })
    }
}

/// Returns the `names` that `workspace` defines. Returns all of them if its manifest is invalid, so
/// that the command reports the error.
fn select_known_names(workspace: &Workspace, names: &[Name]) -> Vec<Name> {
    let Ok(file) = host::load_merged_manifest(workspace) else { return names.to_vec() };
    let locked_packages = host::read_inventory(workspace, &()).unwrap_or_default().packages;
    let is_known = |name: &&Name| {
        file.manifest.packages.contains_key(*name)
            || file.manifest.mcp.contains_key(*name)
            || file.find_base(name).is_some()
            || locked_packages.contains_key(*name)
    };
    names.iter().filter(is_known).cloned().collect()
}

/// Finds the workspaces for `--recursive`.
fn find_workspaces(context: &Context) -> Result<Vec<Workspace>> {
    if context.options.global {
        return Err(Error::new_invalid("`--recursive` searches for projects")
            .hint("run the command again for `--global`"));
    }
    host::find_workspaces(&context.load_machine()?, &context.current_dir()?)
}

/// Calls `run` with each of `items`, even after a failure. Returns the most severe exit status.
pub(crate) fn run_in_workspaces<T: Borrow<Workspace>>(
    context: &Context,
    items: &[T],
    run: impl Fn(&T) -> Result<Exit>,
) -> Result<Exit> {
    let start_dir = context.current_dir()?;
    let (mut outputs, mut exits, mut failed_labels) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        let workspace: &Workspace = item.borrow();
        let relative_path = workspace.root.strip_prefix(&start_dir).unwrap_or(&workspace.root);
        let label = std::path::Path::new(".").join(relative_path).display().to_string();
        context.ui.print_info(|buf| {
            if !outputs.is_empty() {
                buf.end_line();
            }
            buf.push_styled(BOLD, format_args!("# {label}")).end_line();
        });
        let mut is_interrupted = false;
        let (exit, document) = context.ui.capture_document(|| {
            run(item).unwrap_or_else(|error| {
                context.ui.print_error(&error);
                is_interrupted = error.problems == Error::new_interrupted().problems;
                failed_labels.push(label);
                Exit::Failed
            })
        });
        exits.push(exit);
        outputs.push(WorkspaceOutput { root: workspace.root.display().to_string(), document });
        if is_interrupted {
            break;
        }
    }
    context.ui.print_result(&json!({ "workspaces": outputs }), |buf| {
        if !failed_labels.is_empty() {
            buf.end_line();
            buf.push_styled(BOLD, format_args!("failed in {}", failed_labels.join(", ")))
                .end_line();
        }
    });
    let by_severity = [Exit::Failed, Exit::Partial, Exit::Differences];
    Ok(by_severity.into_iter().find(|exit| exits.contains(exit)).unwrap_or(Exit::Success))
}
