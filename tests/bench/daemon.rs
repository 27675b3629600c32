//! Measures the daemon's latency and resource usage with ten watched workspaces of 60 skills.

use std::{fs, path::Path, thread, time::Duration};

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::{Daemon, wait_until},
};
use serde_json::json;

use crate::{
    corpus::{Corpus, Project, SOURCE, TWO_HARNESSES, render_skill},
    measure::{print_header, print_row, time_fn},
};

const ROUND_COUNT: usize = 20;

/// Delay that lets the daemon finish processing the events of its own writes.
const IDLE_DELAY: Duration = Duration::from_millis(400);

const IDLE_DURATION: Duration = Duration::from_secs(20);

/// A function that writes a text to a path.
type SaveFn<'a> = &'a dyn Fn(&str, &str);

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    Corpus::SIXTY_SKILLS.write(&env);
    let daemon = Daemon::start(&env);
    let projects: Vec<_> = (0..10).map(|index| create_watched_project(&env, index)).collect();
    measure_latencies(&env, &daemon, &projects[0], &projects[1]);

    println!();
    print_header(&["Daemon", "Resident MiB", "Of that, heap and stacks", "Open files"]);
    print_footprint(&daemon, "Ten workspaces watched");
    let root = env.get_path(&projects[2].dir);
    let methods = ["hello", "workspaces", "providers", "status"];
    for index in 0..10_000 {
        let params = if index % 4 == 3 { json!({ "workspace": root }) } else { json!({}) };
        daemon.connect().call_ok(methods[index % 4], params);
        if index == 999 {
            print_footprint(&daemon, "After 1,000 requests");
        }
    }
    print_footprint(&daemon, "After 10,000 requests");
    let mut client = daemon.connect();
    for index in 1..=1000 {
        env.write(&get_source_path(&projects[2]), render_skill(0, &index.to_string()));
        let apply = client.prepare_apply(&root);
        assert!(client.call_ok("apply", apply)["generation"].is_u64());
        if index == 100 {
            print_footprint(&daemon, "After 100 applies");
        }
    }
    print_footprint(&daemon, "After 1,000 applies");

    // Idle threads exit after ten seconds.
    thread::sleep(Duration::from_secs(11));
    let before = read_cpu_nanos(&daemon);
    thread::sleep(IDLE_DURATION);
    println!(
        "\nCPU time in {IDLE_DURATION:?} idle: {} µs",
        (read_cpu_nanos(&daemon) - before) / 1000
    );
}

/// Creates a watched workspace with its own source. Only `index` 0 has auto-apply.
fn create_watched_project(env: &TestEnv, index: usize) -> Project<'_> {
    let project = Project::new(env, &format!("pair-{index}/project"), TWO_HARNESSES, "");
    let copy = env.get_path(&format!("../pair-{index}"));
    CommandOutput::capture(
        env.build_program_command("cp").arg("-r").arg(env.get_path(SOURCE)).arg(copy),
    )
    .assert_success();
    CommandOutput::capture(&mut project.build_command("apply --yes")).assert_success();
    CommandOutput::capture(&mut project.build_command(if index == 0 {
        "watch --auto-apply"
    } else {
        "watch"
    }))
    .assert_success();
    project
}

fn get_source_path(project: &Project<'_>) -> String {
    format!("{}/{SOURCE}/skills/skill-0/SKILL.md", project.dir)
}

fn measure_latencies(env: &TestEnv, daemon: &Daemon, auto: &Project<'_>, manual: &Project<'_>) {
    let write_in_place = |file: &str, text: &str| _ = env.write(file, text);
    let write_by_rename = |file: &str, text: &str| {
        let temp_path = format!("{file}.new");
        fs::rename(env.write(&temp_path, text).get_path(&temp_path), env.get_path(file)).unwrap();
    };
    let write_by_recreate = |file: &str, text: &str| {
        env.delete(file.trim_end_matches("/SKILL.md")).write(file, text);
    };
    let strategies: [(&str, SaveFn); 3] = [
        ("In place", &write_in_place),
        ("By rename", &write_by_rename),
        ("Directory deleted and made again", &write_by_recreate),
    ];
    let get_output_path =
        |project: &Project<'_>, dir| format!("{}/{dir}/skills/skill-0/SKILL.md", project.dir);
    print_header(&[
        "Saved",
        "Edit arrives, median ms",
        "Worst",
        "Drift reported, median ms",
        "Worst",
    ]);
    for (label, save) in strategies {
        let apply_times = measure_rounds(label, |text| {
            save(&get_source_path(auto), text);
            let is_updated = |dir| {
                fs::read_to_string(env.get_path(&get_output_path(auto, dir)))
                    .is_ok_and(|actual| actual == text)
            };
            wait_until("the edit is applied", || is_updated(".claude") && is_updated(".agents"));
        });
        let mut events = daemon.subscribe();
        let drift_times = measure_rounds(label, |text| {
            let file = get_output_path(manual, ".claude");
            save(&file, text);
            let digest = json!(protocol::Digest::of(text));
            while events.wait_for_event("drift")["conflicts"][0]["actual"] != digest {}
        });
        print_row(label, &[apply_times, drift_times].concat());
    }
}

/// Returns the median and maximum duration of `round` in milliseconds. Each call gets a new text.
fn measure_rounds(label: &str, mut round: impl FnMut(&str)) -> [f64; 2] {
    let time_round = |index| {
        thread::sleep(IDLE_DELAY);
        time_fn(|| round(&render_skill(0, &format!("{label} {index}")))).1
    };
    let mut times: Vec<_> = (0..ROUND_COUNT).map(time_round).collect();
    times.sort_by(f64::total_cmp);
    [times[ROUND_COUNT / 2], times[ROUND_COUNT - 1]]
}

fn print_footprint(daemon: &Daemon, label: &str) {
    thread::sleep(IDLE_DELAY);
    let process = Path::new("/proc").join(daemon.process().id().to_string());
    let status = fs::read_to_string(process.join("status")).unwrap();
    let read_mib = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    };
    let fd_count = process.join("fd").read_dir().unwrap().count();
    print_row(label, &[read_mib("VmRSS:"), read_mib("RssAnon:"), fd_count as f64]);
}

fn read_cpu_nanos(daemon: &Daemon) -> u64 {
    let tasks = fs::read_dir(format!("/proc/{}/task", daemon.process().id())).unwrap();
    let stats =
        tasks.map(|task| fs::read_to_string(task.unwrap().path().join("schedstat")).unwrap());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
