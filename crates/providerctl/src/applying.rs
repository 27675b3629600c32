//! Steps shared by the commands that apply: recover, plan, print, confirm and apply.

use diagnostics::{Error, ErrorKind, Result};
use host::{OnConflict, Outcome, PinChoices, PinConflict, Plan, PlannerOptions, Recovery};
use mcp::Caller;
use protocol::RelPath;
use serde::Serialize;
use workspace::{ManifestEdit, Observer, Side, Workspace};

use crate::{
    Exit,
    context::Context,
    render::{self, PlanOutput},
    stored_secrets::find_stored_secrets,
    sys::root_guard,
    ui::StyledText,
};

// Planning options.
#[derive(clap::Args)]
pub(crate) struct PlanOptions {
    /// Show each changed file as a diff
    #[arg(long)]
    pub diff: bool,
    /// Print the plan as Markdown, for a pull request
    #[arg(long)]
    pub markdown: bool,
    /// Set the action for a file or entry that is unmanaged or was edited
    #[arg(long, value_enum, value_name = "ACTION", default_value = "fail")]
    on_conflict: Resolution,
    /// Use this side where a merge conflict in the lockfile pins different versions
    #[arg(long, value_enum, value_name = "SIDE")]
    pins: Option<PinSide>,
    /// Allow following this symlink in the project to its current destination, now and later
    #[arg(long, value_name = "PATH")]
    allow_link: Vec<RelPath>,
    /// Use only the sources that are already cached
    #[arg(long)]
    offline: bool,
}

// Options shared by the commands that apply.
#[derive(clap::Args)]
pub(crate) struct ApplyOptions {
    /// Approve the plan without prompting
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub plan: PlanOptions,
}

// The option of the commands that edit a manifest.
#[derive(clap::Args)]
pub(crate) struct LayerOption {
    /// Edit providerctl.local.toml, which is personal and never committed
    #[arg(long = "local")]
    pub is_local: bool,
}

impl LayerOption {
    /// Returns `base` with `edit` as the change to the selected manifest.
    pub(crate) fn add_edit(&self, edit: ManifestEdit, base: PlannerOptions) -> PlannerOptions {
        match self.is_local {
            true => PlannerOptions { local_edit: Some(edit), ..base },
            false => PlannerOptions { edit: Some(edit), ..base },
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Resolution {
    /// Fail without changing anything
    Fail,
    /// Keep the existing content, and apply the other changes
    Keep,
    /// Overwrite the existing content, after saving it for `undo`
    Overwrite,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PinSide {
    /// The side after `<<<<<<<`
    Ours,
    /// The side before `>>>>>>>`
    Theirs,
}

impl PlanOptions {
    pub(crate) fn to_planner_options(&self, context: &Context) -> PlannerOptions {
        PlannerOptions {
            on_conflict: match self.on_conflict {
                Resolution::Fail => OnConflict::Fail,
                Resolution::Keep => OnConflict::Keep,
                Resolution::Overwrite => OnConflict::Overwrite,
            },
            pin_choices: PinChoices {
                default: self.pins.map(|side| match side {
                    PinSide::Ours => Side::Ours,
                    PinSide::Theirs => Side::Theirs,
                }),
                ..PinChoices::default()
            },
            allow_links: self.allow_link.clone(),
            offline: self.offline,
            all_notes: context.ui.verbosity.is_verbose(),
            find_stored_secrets: Some(find_stored_secrets),
            ..PlannerOptions::default()
        }
    }

    /// Writes `output` in the selected format.
    pub(crate) fn write_plan(&self, buf: &mut StyledText, output: &PlanOutput, context: &Context) {
        match self.markdown {
            true => render::markdown::write_plan(buf, output, context.ui.verbosity),
            false => render::write_plan(buf, output, context.ui.verbosity),
        }
    }
}

/// Prompts for a side of each lockfile merge conflict that `planner_options` does not decide.
fn choose_pins(
    context: &Context,
    workspace: &Workspace,
    planner_options: &mut PlannerOptions,
) -> Result<()> {
    for PinConflict { name, ours, theirs } in host::list_pin_conflicts(workspace, planner_options)?
    {
        let question = format!(
            "The merge pins `{name}` at {ours} (ours) and at {theirs} (theirs). Keep which one?"
        );
        let side = match context.ui.prompt(&question, "ours/theirs")?.as_str() {
            "o" | "ours" => Side::Ours,
            "t" | "theirs" => Side::Theirs,
            _ => {
                let error =
                    Error::new(ErrorKind::Cancelled, "no side was chosen; nothing was changed");
                return Err(error.hint("answer `ours` or `theirs`"));
            }
        };
        planner_options.pin_choices.by_name.insert(name, side);
    }
    Ok(())
}

#[derive(Serialize)]
struct ApplyOutput {
    #[serde(flatten)]
    plan: PlanOutput,
    #[serde(flatten)]
    outcome: Outcome,
}

impl ApplyOptions {
    /// Plans with `planner_options` and applies the plan.
    pub(crate) fn apply(
        &self,
        context: &Context,
        workspace: &Workspace,
        planner_options: &PlannerOptions,
    ) -> Result<Exit> {
        let mut planner_options = planner_options.clone();
        if context.ui.is_interactive() {
            choose_pins(context, workspace, &mut planner_options)?;
        }
        self.apply_with_retry(context, workspace, |observer| {
            host::plan_manifest(workspace, &planner_options, observer)
        })
    }

    /// Applies the plan that `build_plan` returns, and replans if it is stale.
    pub(crate) fn apply_with_retry(
        &self,
        context: &Context,
        workspace: &Workspace,
        build_plan: impl Fn(&dyn Observer) -> Result<Plan>,
    ) -> Result<Exit> {
        root_guard::check_project_owner(&workspace.root)?;
        let apply_result = host::retry_if_stale(|is_retry| {
            if is_retry {
                context.ui.print_info(|buf| {
                    buf.push_line("the workspace changed concurrently; replanning");
                    buf.end_line();
                });
            }
            let recovery = host::recover_workspace(workspace, &context.ui.new_progress())?;
            if recovery != Recovery::default() {
                context.ui.print_info(|buf| render::write_recovery(buf, &recovery));
            }
            let plan = build_plan(&context.ui.new_progress())?;
            Ok(self.try_apply(context, plan))
        })?;
        context.ui.print_summary(&apply_result, |buf| {
            if !self.plan.markdown {
                render::write_outcome(buf, &apply_result.outcome);
            }
        });
        Ok(if apply_result.outcome.skip_warnings.is_empty() {
            Exit::Success
        } else {
            Exit::Partial
        })
    }

    fn try_apply(&self, context: &Context, plan: Plan) -> Result<ApplyOutput> {
        if plan.report.interrupted {
            return Err(Error::new(ErrorKind::Overtaken, "another apply was interrupted"));
        }
        let output = PlanOutput::new(&plan, self.plan.diff)?;
        if let Err(conflicts) = plan.check_conflicts() {
            context.ui.print_info(|buf| render::write_diffs(buf, output.differences.as_deref()));
            return Err(conflicts);
        }
        context.ui.print_info(|buf| self.plan.write_plan(buf, &output, context));
        if !plan.is_empty() && !self.yes {
            let granted_permissions =
                output.report.packages.iter().flat_map(|package| &package.granted);
            context.ui.confirm(&match render::join(granted_permissions) {
                names if names.is_empty() => "Apply these changes?".to_owned(),
                names => format!("Allow {names}, and apply these changes?"),
            })?;
        }
        let gc = host::AutomaticGc::prepare(&plan);
        let workspace = plan.workspace().clone();
        let outcome = daemon::apply(plan, &context.ui.new_progress())?;
        outcome
            .skip_warnings
            .iter()
            .chain(&outcome.warnings)
            .for_each(|warning| context.ui.warn(warning));
        let caller = Caller { dir: workspace.root.clone(), ..context.build_caller()? };
        host::run_install_scripts(&workspace, &output.report, &caller, &context.ui.new_progress())?;
        if let Some(gc) = gc {
            gc.run();
        }
        Ok(ApplyOutput { plan: output, outcome })
    }
}
