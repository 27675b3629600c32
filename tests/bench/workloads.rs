//! Measures workspaces that are large in dimensions other than skill count.

use std::path::Path;

use fastrand::Rng;
use harness::BUILTIN_IDS;
use providerctl_tests::{TestEnv, daemon::Daemon};
use serde_json::json;

use crate::{
    corpus::{
        Corpus, Project, SOURCE, TWO_HARNESSES, format_skill_path, generate_text, render_skill,
    },
    measure::{
        measure_medians, measure_peak_memory, print_header, print_row, time_call, time_command,
        time_unsynced,
    },
};

const INSTALL_ARGS: &str = "apply --yes";
const REMOVE_ARGS: &str = "remove --all --yes";
const GLOBAL_FLAG: &str = "--global";

pub(crate) fn run(binary: &Path) {
    let envs: [_; 6] = std::array::from_fn(|_| TestEnv::new(binary));
    print_header(&[
        "Workload",
        "Install, ms",
        "No-op, ms",
        "Removal, ms",
        "Install, run by the daemon, ms",
        "The daemon's `status`, ms",
        "Peak memory of the install, MiB",
    ]);
    measure_ten_harnesses(&envs[0]);
    measure_many_servers(&envs[1]);
    measure_large_config(&envs[2]);
    measure_large_repository(&envs[3]);
    measure_long_history(&envs[4]);
    println!();
    measure_busy_disk(&envs[5]);
}

/// Measures install, no-op apply and removal in the projects that `create` returns.
fn measure_lifecycle<'a>(label: &str, flags: &str, create: impl Fn(usize) -> Project<'a>) {
    let results = measure_medians(5, |round| {
        let time_args = |project: &Project<'_>, args| {
            time_command(&mut project.build_command(&format!("{args} {flags}")))
        };
        let project = create(3 * round);
        let [install, noop, removal] =
            [INSTALL_ARGS, "apply", REMOVE_ARGS].map(|args| time_args(&project, args));

        let project = create(3 * round + 1);
        let memory =
            measure_peak_memory(&mut project.build_command(&format!("{INSTALL_ARGS} {flags}")));
        time_args(&project, REMOVE_ARGS);

        let project = create(3 * round + 2);
        let daemon = Daemon::start(project.env);
        let delegated_ms = time_args(&project, INSTALL_ARGS);
        let workspace =
            if flags == GLOBAL_FLAG { "global".into() } else { project.env.get_path(&project.dir) };
        let (_, status) = time_call(&daemon, "status", json!({ "workspace": workspace }));
        time_args(&project, REMOVE_ARGS);
        [install, noop, removal, delegated_ms, status, memory]
    });
    print_row(label, &results);
}

fn render_servers(count: usize) -> String {
    (0..count)
        .map(|index| {
            format!(
                "[mcp.server-{index}]\ncommand = \"server\"\nargs = [\"{index}\"]\nsecrets = [\"TOKEN\"]\n"
            )
        })
        .collect()
}

fn measure_ten_harnesses(env: &TestEnv) {
    Corpus::SIXTY_SKILLS.write(env);
    let mut rng = Rng::with_seed(0);
    for index in 0..20 {
        let front_matter = format!("---\nname: helper-{index}\ndescription: Helps.\n---\n");
        env.write(
            &format!("{SOURCE}/agents/helper-{index}.md"),
            front_matter + &generate_text(&mut rng, 5000),
        );
        env.write(
            &format!("{SOURCE}/commands/task-{index}.md"),
            generate_text(&mut rng, 3000) + " $ARGUMENTS",
        );
    }
    let label = "Ten harnesses: 60 skills, 20 agents, 20 commands, 5 servers";
    measure_lifecycle(label, "", |round| {
        Project::new(env, &round.to_string(), &BUILTIN_IDS, &render_servers(5))
    });
}

fn measure_many_servers(env: &TestEnv) {
    Corpus::new(1).write(env);
    measure_lifecycle("200 servers, four harnesses", "", |round| {
        Project::new(env, &round.to_string(), &BUILTIN_IDS[..4], &render_servers(200))
    });
}

fn measure_large_config(env: &TestEnv) {
    let mut rng = Rng::with_seed(0);
    let build_history = |index| {
        (
            format!("/work/project-{index}"),
            json!({ "history": vec![generate_text(&mut rng, 200); 20] }),
        )
    };
    let projects: serde_json::Map<_, _> = (0..2350).map(build_history).collect();
    env.write("~/.claude.json", format!("{:#}", json!({ "projects": projects })));
    measure_lifecycle("200 servers in a 10 MB `~/.claude.json`", GLOBAL_FLAG, |_| {
        env.write(
            "~/.config/providerctl/providerctl.toml",
            format!("harnesses = [\"claude-code\"]\n{}", render_servers(200)),
        );
        Project { env, dir: String::new() }
    });
}

fn measure_large_repository(env: &TestEnv) {
    Corpus { skill_count: 50, extra_file_counts: &[3], mean_bytes: 500_000 }.write(env);
    for step in ["init -q", "add -A", "commit -qm all", "gc -q"] {
        env.run_git(SOURCE, step);
    }
    let url = format!("file://{}", env.get_path(SOURCE).display());
    measure_lifecycle("A 100 MB git source, not cached", "", |round| {
        env.write("../cache/x", "").delete("../cache");
        let dir = format!("../{round}");
        env.write(
            &format!("{dir}/providerctl.toml"),
            format!("harnesses = {TWO_HARNESSES:?}\n[packages.big]\ngit = \"{url}\"\n"),
        );
        Project { env, dir }
    });
}

fn measure_long_history(env: &TestEnv) {
    Corpus::SIXTY_SKILLS.write(env);
    let create_project = || Project::new(env, "project", TWO_HARNESSES, "");
    for index in 0..500 {
        env.write(&format_skill_path(0), render_skill(0, &format!("Version {index}.")));
        time_unsynced(&mut create_project().build_command(INSTALL_ARGS));
    }
    time_command(&mut create_project().build_command(REMOVE_ARGS));
    measure_lifecycle("60 skills after 500 generations", "", |_| create_project());
}

fn measure_busy_disk(env: &TestEnv) {
    Corpus::SIXTY_SKILLS.write(env);
    let dirty_data = vec![1; 500 << 20];
    let [idle, busy] = measure_medians(7, |round| {
        let install_project = |name: &str| {
            Project::new(env, &format!("{name}-{round}"), TWO_HARNESSES, "")
                .build_command(INSTALL_ARGS)
        };
        let idle = time_command(&mut install_project("idle"));
        env.write(&format!("../dirty-{round}"), &dirty_data);
        [idle, time_unsynced(&mut install_project("busy"))]
    });
    print_header(&["Case", "Idle disk, ms", "With 500 MB of unflushed data, ms", "Ratio"]);
    print_row("Fresh install, 60 skills", &[idle, busy, busy / idle]);
}
