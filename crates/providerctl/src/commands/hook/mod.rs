//! Implements `providerctl hook run`, which harnesses start for every adapted hook.
//!
//! The command reads no manifest or state. It reports every decision of the hook as JSON with exit
//! status 0, so any other status means that the adapter itself failed.

mod process;
mod user_hooks;

use std::{
    io::{self, Write},
    sync::Arc,
};

use diagnostics::{Error, IoContext, Result};
use harness::{
    HookDialect,
    hook_adapter::{HookAdapter, HookOutcome, Matcher},
};
use serde_json::{Map, Value};

use self::process::HookRun;
use crate::Exit;

/// The maximum number of concurrent runs of a guard, for a patch that changes several files.
const MAX_CONCURRENT_RUNS: usize = 16;

const EXAMPLE: &str =
    "Example:\n  providerctl hook run gemini PreToolUse --matcher=Bash -- ./guard.sh";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a hook, and convert its input and output between two harnesses' formats
    #[command(after_help = EXAMPLE)]
    Run(RunArgs),
}

#[derive(clap::Args)]
struct RunArgs {
    /// The harness that fires the event: a built-in id, or a layout's `dialect.hook` as JSON
    harness: String,
    /// The event, as Claude Code names it
    event: String,
    /// The harness that the hook is written for, if not Claude Code
    #[arg(long, value_name = "HARNESS")]
    from: Option<String>,
    /// Run the hook only for the tools or sources that this pattern matches
    #[arg(long, value_name = "PATTERN")]
    matcher: Option<String>,
    /// Run the hook only for the tool calls that this permission rule matches
    #[arg(long = "if", value_name = "RULE")]
    condition: Option<String>,
    /// Start the hook, and do not wait for it
    #[arg(long = "async")]
    is_async: bool,
    /// Run the hooks in this file of the harness, instead of a command
    #[arg(long, value_name = "FILE", conflicts_with = "script")]
    user_hooks: Option<std::path::PathBuf>,
    /// The hook's shell command
    #[arg(last = true, required_unless_present = "user_hooks")]
    script: Option<String>,
}

pub(crate) fn run(Args { command: Command::Run(args) }: Args) -> Result<Exit> {
    let dialect = load_dialect(&args.harness)?;
    let origin = args.from.as_deref().map(load_dialect).transpose()?;
    let adapter = HookAdapter {
        dialect: &dialect,
        origin: origin.as_deref(),
        event: &args.event,
        matcher: Matcher::parse(args.matcher.as_deref()).map_err(Error::new_invalid)?,
        condition: args.condition.as_deref(),
    };
    let input = read_input()?;
    let runs = match &args.user_hooks {
        Some(file) => user_hooks::list_runs(file, &args.event, &input)?,
        None => {
            // Gemini and Copilot run their hooks with Bash.
            let shell = if origin.is_some() { "bash" } else { "sh" };
            let script = args.script.clone().unwrap_or_default();
            let new_run =
                |input| HookRun { shell, script: script.clone(), input, is_async: args.is_async };
            adapter.convert_input(&input).into_iter().map(new_run).collect()
        }
    };
    // The runs of a guard share one timeout, after which a harness continues the tool call.
    let batch_size = if args.event == "PreToolUse" { MAX_CONCURRENT_RUNS } else { 1 };
    let project =
        process::find_project_dir(&args.harness).path_context("find", "the project directory")?;
    let mut outcome = HookOutcome::default();
    for batch in runs.chunks(batch_size) {
        for output in process::run_concurrently(batch, &project)? {
            let (stdout, stderr) =
                (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            outcome.add_run(&args.event, output.status.code(), &stdout, &stderr);
        }
    }
    let reply = adapter.convert_outcome(&input, outcome);
    writeln!(io::stdout(), "{reply}").path_context("write", "stdout")?;
    Ok(Exit::Success)
}

fn load_dialect(harness: &str) -> Result<Arc<HookDialect>> {
    match harness::get_builtin_layout(harness) {
        Some(layout) => Ok(layout.dialect.hook.clone()),
        None => serde_json::from_str(harness).map_err(|_| {
            Error::new_invalid(format!("`{harness}` is not a built-in harness or a hook dialect"))
        }),
    }
}

fn read_input() -> Result<Value> {
    let text = io::read_to_string(io::stdin()).path_context("read", "stdin")?;
    serde_json::from_str::<Map<_, _>>(&text).map(Value::Object).map_err(|error| {
        Error::new_invalid(format!("expected the hook's event as a JSON object on stdin: {error}"))
    })
}
