//! Implements `providerctl provider call`.

use std::{path::PathBuf, str::FromStr};

use diagnostics::Result;
use package::Name;
use protocol::{Operation, PlanOptions, SealedPlan, TargetScope};
use provider_client::{ManualCall, RegisteredProvider};
use serde::Serialize;
use serde_json::json;

use crate::{
    Exit,
    context::Context,
    ui::{BOLD, StyledText},
};

/// Run one protocol operation manually, on a directory that no manifest manages
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl provider call claude-setup-system backup --target ~/.claude"
)]
pub(super) struct Args {
    /// The provider id
    id: Name,
    /// `status`, `recover`, or an operation that `provider info` lists
    operation: Action,
    /// The target directory
    #[arg(long, value_name = "DIR")]
    target: PathBuf,
    /// `project` or `user_root`, if the directory is not the harness's home
    #[arg(long, visible_alias = "target-scope")]
    scope: Option<TargetScope>,
    /// The `ai-stp-bundle/2` to install
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// The backup to restore [default: the newest]
    #[arg(long, value_name = "BACKUP_REF")]
    backup_ref: Option<String>,
    /// The text of the instruction region, with its markers
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instruction_section: Option<String>,
    /// Do not prompt for confirmation
    #[arg(short, long)]
    yes: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Status,
    Recover,
    Operation(Operation),
}

impl FromStr for Action {
    type Err = <Operation as FromStr>::Err;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "status" => Ok(Self::Status),
            "recover" => Ok(Self::Recover),
            _ => name.replace('-', "_").parse().map(Self::Operation),
        }
    }
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let machine = context.load_machine()?;
    let provider = RegisteredProvider::load(&machine.dirs, &args.id)?;
    let call = ManualCall::new(&machine, &provider, &args.target, args.scope)?;
    let confirm_unless_approved =
        |question: &str| if args.yes { Ok(()) } else { context.ui.confirm(question) };
    match args.operation {
        Action::Status => print_response(&call.get_status()?, context),
        Action::Recover => {
            call.check_target_is_unmanaged()?;
            confirm_unless_approved("Let the provider recover its interrupted operation?")?;
            print_response(&call.recover()?, context);
        }
        Action::Operation(operation) => {
            let (backup_ref, instruction_section) = (args.backup_ref, args.instruction_section);
            let options = PlanOptions { backup_ref, instruction_section, ..PlanOptions::default() };
            let plan_reply = call.plan(operation, args.bundle.as_deref(), options)?;
            let plan = plan_reply.plan.clone();
            context.ui.print_info(|buf| render_plan(&plan, buf));
            confirm_unless_approved("Continue? `providerctl undo` cannot revert this.")?;
            let apply_reply = call.apply(plan_reply)?;
            context.ui.print_summary(&json!({ "plan": plan, "result": apply_reply }), |buf| {
                let backup =
                    apply_reply.backup_ref.iter().map(|id| format!("; its backup is `{id}`"));
                buf.push_line(format!(
                    "{operation}: {}{}",
                    apply_reply.state,
                    backup.collect::<String>()
                ));
            });
        }
    }
    Ok(Exit::Success)
}

fn print_response(response: &impl Serialize, context: &Context) {
    context.ui.print_result(response, |buf| buf.push_block("", &format!("{:#}", json!(response))));
}

/// Writes the effects that the provider declares in `plan`.
pub(in crate::commands) fn render_plan(plan: &SealedPlan, buf: &mut StyledText) {
    buf.push_styled(BOLD, &plan.provider_id)
        .push_line(format!(" plans `{}`, with these declared effects:", plan.operation));
    for effect in &plan.effects {
        buf.push("  - ").push_line(effect);
    }
}
