//! Measures every command and API call that depends on package size, at four sizes.

use std::{path::Path, process::Stdio};

use providerctl_tests::{TestEnv, daemon::Daemon};
use serde_json::json;

use crate::{
    corpus::{Corpus, Project, SOURCE, TWO_HARNESSES, format_skill_path, render_skill},
    measure::{measure_medians, print_header, print_row, time_call, time_command},
};

const SIZES: [usize; 4] = [1, 60, 1000, 10_000];

/// The file that is edited before a command.
#[derive(Clone, Copy)]
enum Edit {
    None,
    Source,
    Output,
}

const OUTPUT_PATH: &str = ".claude/skills/skill-0/SKILL.md";

/// Labels, edits and arguments, in execution order.
const COMMANDS: [(&str, Edit, &str); 25] = [
    ("`validate`", Edit::None, "validate SOURCE"),
    ("`add`", Edit::None, "add SOURCE --harness claude-code,codex --yes"),
    ("`apply`, no-op", Edit::None, "apply"),
    ("`status`", Edit::None, "status"),
    ("`list`", Edit::None, "list"),
    ("`list --tokens`", Edit::None, "list --tokens"),
    ("`show`", Edit::None, "show source"),
    ("`why`", Edit::None, "why .claude/skills/skill-0/SKILL.md"),
    ("`doctor`", Edit::None, "doctor"),
    ("`plan --diff`, one skill changed", Edit::Source, "plan --diff"),
    ("`apply`, one skill changed", Edit::None, "apply --yes"),
    ("`mcp add`", Edit::None, "mcp add tracker --yes -- /bin/true"),
    ("`mcp list`", Edit::None, "mcp list"),
    ("`disable`", Edit::None, "disable skill-0 --yes"),
    ("`enable`", Edit::None, "enable skill-0 --yes"),
    ("`patch`", Edit::Output, "patch skill-0 --yes"),
    ("`patch --remove`", Edit::None, "patch --remove skill-0 --yes"),
    ("`search`, not cached", Edit::None, "search part --source SOURCE"),
    ("`sign`", Edit::None, "sign SOURCE --key bench"),
    ("`verify`", Edit::None, "verify SOURCE"),
    ("`remove`", Edit::None, "remove source --yes"),
    ("`undo` of that", Edit::None, "undo --yes"),
    ("`log`", Edit::None, "log"),
    ("`gc`", Edit::None, "gc"),
    ("`eject`", Edit::None, "eject --yes"),
];

/// Labels of the API calls, in the order that [`run_calls`] makes them.
const CALLS: [&str; 12] = [
    "`plan`, fresh",
    "`apply`, fresh",
    "`status`",
    "`list`",
    "`why`",
    "`doctor`",
    "`watch`",
    "`plan`, one skill changed",
    "`apply`, one skill changed",
    "`undo` of that",
    "`providerctl apply`, one skill changed, run by the daemon",
    "`workspaces`",
];

pub(crate) fn measure_commands(binary: &Path) {
    print_by_size("Command, ms", COMMANDS.map(|(label, ..)| label), binary, |env, round_count| {
        env.run("key generate bench").assert_success();
        env.run(&format!(
            "trust add bench {}",
            env.run("key export bench").assert_success().stdout
        ))
        .assert_success();
        measure_medians(round_count, |round| run_commands(env, round))
    });
}

pub(crate) fn measure_api(binary: &Path) {
    print_by_size("Call, ms", CALLS, binary, |env, round_count| {
        let daemon = Daemon::start(env);
        measure_medians(round_count, |round| run_calls(env, &daemon, round))
    });
}

/// Prints a table with one column per size. `measure` receives the environment and a round count.
fn print_by_size<const N: usize>(
    heading: &str,
    labels: [&str; N],
    binary: &Path,
    measure: impl Fn(&TestEnv, usize) -> [f64; N],
) {
    // No file is deleted until the last measurement, because file creation is slower directly after
    // deletions.
    let fixtures = SIZES.map(|size| (TestEnv::new(binary), size));
    let columns = fixtures.each_ref().map(|(env, size)| {
        Corpus::new(*size).write(env);
        measure(env, if *size > 1000 { 1 } else { 5 })
    });
    print_header(&[heading, "1 skill", "60", "1,000", "10,000", "Growth"]);
    for (index, label) in labels.iter().enumerate() {
        let [single, small, medium, large] = columns.map(|column| column[index]);
        print_row(label, &[single, small, medium, large, large / medium]);
    }
}

fn run_commands(env: &TestEnv, round: usize) -> [f64; COMMANDS.len()] {
    let project = Project { env, dir: format!("../project-{round}") };
    env.write(&format!("{}/.keep", project.dir), "");
    // A round is long enough for the kernel to evict the source from the page cache.
    env.run(&format!("validate {SOURCE}")).assert_success();
    let times = COMMANDS.map(|(label, edit, args)| {
        let text = render_skill(0, &format!("Round {round}: {label}.\n"));
        match edit {
            Edit::None => {}
            Edit::Source => _ = env.write(&format_skill_path(0), text),
            Edit::Output => _ = env.write(&format!("{}/{OUTPUT_PATH}", project.dir), text),
        }
        time_command(project.build_command(&args.replace("SOURCE", SOURCE)).stderr(Stdio::null()))
    });
    env.delete(&format!("{SOURCE}/providerctl.sig"));
    times
}

fn run_calls(env: &TestEnv, daemon: &Daemon, round: usize) -> [f64; CALLS.len()] {
    let project = Project::new(env, &format!("project-{round}"), TWO_HARNESSES, "");
    let workspace = env.get_path(&project.dir);
    let change_skill =
        |text: &str| env.write(&format_skill_path(0), render_skill(0, &format!("{text} {round}.")));
    let plan_and_call = |method: &str| {
        let params = json!({ "workspace": workspace, "undo": method == "undo" });
        let (planned, plan_ms) = time_call(daemon, "plan", params);
        let params = json!({ "workspace": workspace, "plan": planned["plan"] });
        let (outcome, apply_ms) = time_call(daemon, method, params);
        assert!(outcome["generation"].is_u64(), "{outcome}");
        [plan_ms, apply_ms]
    };
    let [plan, apply] = plan_and_call("apply");
    let time_method = |method| time_call(daemon, method, json!({ "workspace": workspace })).1;
    let [status, list, doctor, watch, _] =
        ["status", "list", "doctor", "watch", "unwatch"].map(time_method);
    let (_, why) = time_call(daemon, "why", json!({ "workspace": workspace, "path": OUTPUT_PATH }));
    change_skill("Called");
    let ([plan_one, apply_one], [_, undo]) = (plan_and_call("apply"), plan_and_call("undo"));
    change_skill("Delegated");
    let delegated_ms = time_command(&mut project.build_command("apply --yes"));
    let (_, workspaces) = time_call(daemon, "workspaces", json!({}));
    [
        plan,
        apply,
        status,
        list,
        why,
        doctor,
        watch,
        plan_one,
        apply_one,
        undo,
        delegated_ms,
        workspaces,
    ]
}
