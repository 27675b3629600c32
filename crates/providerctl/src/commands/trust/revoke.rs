//! Implements `providerctl trust revoke`.
//!
//! A harness runs hooks and connects to remote servers without calling providerctl, so only
//! removing a package stops them.

use diagnostics::{Error, ErrorKind, Result, join_quoted};
use harness::Scope;
use host::{Change, SignedPackages};
use serde_json::{Value, json};
use workspace::{
    TrustStore,
    manifest::{Qualifier, Selector},
};

use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    context::Context,
    recursive::run_in_workspaces,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The key's name, or the key itself
    name: String,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let key = TrustStore::edit(&context.resolve_dirs()?, |trust| trust.revoke(&args.name))?;
    context.ui.print_info(|buf| buf.push_line(format!("revoked {key}")));
    let signed_packages = host::list_signed_packages(&context.load_machine()?, key, |error| {
        error.problems.iter().for_each(|problem| context.ui.warn(problem));
    })?;
    let mut document = json!({ "revoked": key, "installed": signed_packages });
    if args.options.yes || context.ui.is_interactive() {
        let (exit, mut removals) = context.ui.capture_document(|| {
            run_in_workspaces(context, &signed_packages, |item| {
                remove_packages(item, &args.options, context)
            })
        });
        document["workspaces"] = removals.get_mut("workspaces").map(Value::take).into();
        context.ui.print_summary(&document, |_| {});
        return exit;
    }
    context.ui.print_summary(&document, |buf| {
        for SignedPackages { workspace, packages, .. } in &signed_packages {
            let location = match workspace.scope {
                Scope::Project => format!("`{}`", workspace.root.display()),
                Scope::User => "your home".to_owned(),
            };
            buf.push_line(format!("still installed in {location}: {}", join_quoted(packages)));
        }
        if !signed_packages.is_empty() {
            buf.push_hint("repeat the command with `--yes` to remove them, with their hooks");
        }
    });
    Ok(Exit::Success)
}

fn remove_packages(
    signed_packages: &SignedPackages,
    options: &ApplyOptions,
    context: &Context,
) -> Result<Exit> {
    let SignedPackages { workspace, is_local, packages } = signed_packages;
    let to_selector = |name| Selector { qualifier: Some(Qualifier::Package), name };
    let selectors: Vec<_> = packages.iter().cloned().map(to_selector).collect();
    let edit = host::build_removal(workspace, &selectors, *is_local, &context.ui.new_progress())?;
    let planner_options = LayerOption { is_local: *is_local }
        .add_edit(edit, options.plan.to_planner_options(context));
    options.apply_with_retry(context, workspace, |observer| {
        let plan = host::plan_manifest(workspace, &planner_options, observer)?;
        // `--yes` must not approve a pulled change in a workspace that the user has not reviewed.
        let unapproved_change = plan.report.changes().find(|change| !change.effects.is_empty());
        if let Some(Change { kind, name, .. }) = unapproved_change.filter(|_| options.yes) {
            let message = format!("the removal would also approve the pending {kind} `{name}`");
            return Err(Error::new(ErrorKind::Refused, message)
                .hint("review it: repeat the command on a terminal, without `--yes`"));
        }
        Ok(plan)
    })
}
