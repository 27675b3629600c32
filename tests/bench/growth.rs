//! Measures how time and memory grow with ten times the input, for inputs other than skills.

use std::{
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use providerctl_tests::{CommandOutput, TestEnv, daemon::Daemon, format_skill};
use serde_json::{Map, json};

use crate::{
    corpus::{Corpus, Project, TWO_HARNESSES, format_skill_path, render_skill},
    measure::{
        measure_medians, measure_peak_memory, print_header, print_row, read_memory_kib,
        time_command, time_fn,
    },
};

const ROUND_COUNT: usize = 5;
const WORKSPACE_COUNT: usize = 20;

/// Delay that lets the daemon finish the inspections that follow its own writes.
const IDLE_DELAY: Duration = Duration::from_secs(2);

/// Writes an input of the given size, and returns the arguments of the measured command.
type Setup = fn(&TestEnv, usize) -> &'static str;

const CASES: [(&str, usize, Setup); 3] = [
    ("`import --adopt`, servers", 100, write_servers),
    ("`apply`, skills and stale `exclude` words", 100, write_stale_exclusions),
    ("`add`, marketplace entries with one root", 20, write_marketplace),
];

pub(crate) fn run(binary: &Path) {
    print_header(&["Case", "N, ms", "10 N, ms", "Growth", "N, MiB", "10 N, MiB", "Growth"]);
    for (label, size, setup) in CASES {
        // No file is deleted until the last measurement, because file creation is slower directly
        // after deletions.
        let mut envs = Vec::new();
        let mut build_command = |size| -> Command {
            let env = TestEnv::new(binary);
            env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
            let mut command = env.build_command(setup(&env, size));
            command.stderr(Stdio::null());
            envs.push(env);
            command
        };
        let [small_time, large_time, small_memory, large_memory] =
            measure_medians(ROUND_COUNT, |_| {
                [
                    time_command(&mut build_command(size)),
                    time_command(&mut build_command(size * 10)),
                    measure_peak_memory(&mut build_command(size)),
                    measure_peak_memory(&mut build_command(size * 10)),
                ]
            });
        print_growth(label, size, [small_time, small_memory], [large_time, large_memory]);
    }
    let [small, large] =
        [WORKSPACE_COUNT, WORKSPACE_COUNT * 10].map(|count| measure_shared_source(binary, count));
    print_growth("An edit in a source of watched workspaces", WORKSPACE_COUNT, small, large);
}

/// Prints one case. `small` and `large` are the time and memory at `size` and at `10 * size`.
fn print_growth(label: &str, size: usize, small: [f64; 2], large: [f64; 2]) {
    let columns = [0, 1].map(|index| [small[index], large[index], large[index] / small[index]]);
    print_row(&format!("{label}, N = {size}"), columns.as_flattened());
}

/// Returns the time in which the daemon applies one edit to `count` workspaces, and its final PSS.
fn measure_shared_source(binary: &Path, count: usize) -> [f64; 2] {
    let env = TestEnv::new(binary);
    Corpus::new(1).write(&env);
    let daemon = Daemon::start(&env);
    for index in 0..count {
        let project = Project::new(&env, &format!("project-{index}"), TWO_HARNESSES, "");
        for args in ["apply --yes", "watch --auto-apply"] {
            CommandOutput::capture(&mut project.build_command(args)).assert_success();
        }
    }
    let mut events = daemon.subscribe();
    measure_medians(3, |round| {
        thread::sleep(IDLE_DELAY);
        let ((), elapsed) = time_fn(|| {
            env.write(&format_skill_path(0), render_skill(0, &format!("Round {round}.")));
            (0..count).for_each(|_| _ = events.wait_for_event("applied"));
        });
        [elapsed, read_memory_kib(&daemon.process().id().to_string(), "Pss:") as f64 / 1024.0]
    })
}

fn write_servers(env: &TestEnv, count: usize) -> &'static str {
    let build_server =
        |index| (format!("server-{index}"), json!({"command": format!("server-{index}")}));
    let servers: Map<_, _> = (0..count).map(build_server).collect();
    env.write(".mcp.json", format!("{:#}", json!({ "mcpServers": servers })));
    "import team --adopt --yes"
}

fn write_skills(env: &TestEnv, count: usize) {
    for name in (0..count).map(|index| format!("skill-{index}")) {
        env.write(&format!("../source/skills/{name}/SKILL.md"), format_skill(&name, "Text."));
    }
}

fn write_stale_exclusions(env: &TestEnv, count: usize) -> &'static str {
    write_skills(env, count);
    let selectors: Vec<_> = (0..count).map(|index| format!("removed-{index}")).collect();
    let package = format!("[packages.source]\npath = \"../source\"\nexclude = {selectors:?}\n");
    env.write("providerctl.toml", env.read("providerctl.toml") + &package);
    "apply --yes"
}

fn write_marketplace(env: &TestEnv, count: usize) -> &'static str {
    write_skills(env, count);
    let build_entry = |index| {
        let skills = [format!("./skills/skill-{index}")];
        json!({"name": format!("entry-{index}"), "source": "./", "strict": false, "skills": skills})
    };
    let plugins: Vec<_> = (0..count).map(build_entry).collect();
    let marketplace = json!({"name": "source", "owner": {"name": "Owner"}, "plugins": plugins});
    env.write("../source/.claude-plugin/marketplace.json", marketplace.to_string());
    "add ../source --only * --yes"
}
