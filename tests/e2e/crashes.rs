//! Tests that kills, power loss, concurrent applies and disk errors result in the old or new tree.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use providerctl_tests::{CommandOutput, Node, Tree, format_skill, test_env};
use rustix::process::{Pid, Signal, kill_process};

use crate::scenario::{Scenario, for_each_scope};

const FAIL_POINTS: [&str; 16] = [
    "host.intended",
    "host.packed",
    "host.prepared",
    "host.commit-point",
    "host.committed",
    "host.document",
    "host.recorded",
    "sdk.staging",
    "sdk.staged",
    "sdk.committing",
    "sdk.deleted",
    "sdk.published",
    "sdk.locked",
    "sdk.written",
    "sdk.replaced",
    "sdk.committed",
];

/// An install, an update, a removal and an undo of each, which restores the initial tree.
struct Cycle<'a> {
    scenario: &'a Scenario,
    commands: Vec<String>,
    /// Snapshot of the tree before each command.
    trees: Vec<Tree>,
    durations: Vec<Duration>,
}

impl<'a> Cycle<'a> {
    fn record_baseline(scenario: &'a Scenario) -> Self {
        scenario
            .write(&scenario.claude_mcp_path(), "{\"mcpServers\": {\"mine\": {}}}\n")
            .write(&scenario.agents_md_path(), "Mine.\n");
        scenario.write(&scenario.get_scoped_path(".claude/commands/ship.md"), "mine");
        let install_args = format!("{} --on-conflict overwrite", scenario.build_add_args());
        let commands = [
            &install_args,
            "apply --yes",
            "remove team --yes",
            "undo --yes",
            "undo --yes",
            "undo --yes",
        ];
        Self::record(scenario, &commands)
    }

    /// Records a cycle that changes a base's package, a patch and the personal layer.
    fn record_layered_baseline(scenario: &'a Scenario) -> Self {
        let base = "harnesses = ['claude-code', 'codex']\n[packages.team]\npath = '../team'\n\
                    allow = ['mcp.start', 'credentials.read']\n";
        scenario.write("../base/providerctl.toml", base);
        scenario.write(
            &scenario.manifest_path(),
            format!("extends = [{:?}]\n", scenario.get_path("../base")),
        );
        write_source(scenario, 0);
        scenario.run("apply --yes").assert_success();
        scenario.write(&scenario.get_scoped_path(".claude/skills/pdf/notes.md"), "patched\n");
        scenario.run("patch pdf --yes").assert_success();
        scenario.commit_all("");
        let changes = [
            "mcp add diary https://example.com/mcp --local --yes",
            "apply --yes",
            "disable planner --local --yes",
            "patch --remove pdf --yes",
        ];
        Self::record(scenario, &[changes, ["undo --yes"; 4]].concat())
    }

    fn record(scenario: &'a Scenario, commands: &[&str]) -> Self {
        let mut cycle = Self {
            scenario,
            commands: commands.iter().map(|args| scenario.add_scope_flag(args)).collect(),
            trees: Vec::new(),
            durations: Vec::new(),
        };
        for step in 0..cycle.commands.len() {
            write_source(scenario, step);
            cycle.trees.push(scenario.snapshot_tree());
            let start_time = Instant::now();
            scenario.env.run(&cycle.commands[step]).assert_success();
            cycle.durations.push(start_time.elapsed());
        }
        scenario.snapshot_tree().assert_equals(&cycle.trees[0]);
        cycle
    }

    /// Passes each command to `run_with_fault`, recovers, and checks the tree. Returns the number
    /// of commands for which `run_with_fault` returned `false`.
    fn run_cycle(&self, mut run_with_fault: impl FnMut(usize, &str) -> bool) -> usize {
        let mut failure_count = 0;
        for (step, command) in self.commands.iter().enumerate() {
            write_source(self.scenario, step);
            failure_count += usize::from(!run_with_fault(step, command));
            self.scenario.run("recover").assert_success();
            if self.scenario.snapshot_tree() == self.trees[step] {
                self.scenario.env.run(command).assert_success();
            }
            self.scenario.snapshot_tree().assert_equals(&self.trees[(step + 1) % self.trees.len()]);
        }
        let state = Tree::snapshot(&self.scenario.get_path("../state"));
        let is_leftover =
            |path: &&String| ["preparing", "committing"].iter().any(|name| path.ends_with(name));
        assert_eq!(state.0.keys().find(is_leftover), None);
        failure_count
    }
}

/// Writes the version of the package `../team` that command number `step` of a cycle reads.
fn write_source(scenario: &Scenario, step: usize) {
    let (current_version, other_version) = if step == 0 { ("one", "two") } else { ("two", "one") };
    scenario.write_package(current_version);
    scenario
        .write(&format!("../team/skills/only-{other_version}/SKILL.md"), "")
        .delete(&format!("../team/skills/only-{other_version}"));
    scenario.write(
        &format!("../team/skills/only-{current_version}/SKILL.md"),
        format_skill(&format!("only-{current_version}"), ""),
    );
}

#[test]
fn a_kill_at_every_durable_step_leaves_the_old_tree_or_the_new() {
    for_each_scope(|scenario| {
        let cycle = Cycle::record_baseline(scenario);
        for point in FAIL_POINTS {
            // A step that repeats is also killed on its second iteration.
            let is_repeated =
                ["host.document", "sdk.published", "sdk.deleted", "sdk.replaced"].contains(&point);
            for action in ["panic", "1*off->panic"].iter().take(1 + usize::from(is_repeated)) {
                println!("{point}={action}");
                let kill_count = cycle.run_cycle(|_, command| {
                    CommandOutput::capture(
                        scenario
                            .build_command(command)
                            .env("FAILPOINTS", format!("{point}={action}")),
                    )
                    .code
                        == Some(0)
                });
                assert!(kill_count > 0 || *action != "panic", "`{point}` is never reached");
            }
        }
    });
}

#[test]
fn recovery_can_be_killed_too() {
    let scenario = Scenario::new(test_env!(), false);
    let cycle = Cycle::record_baseline(&scenario);
    for (apply_point, recovery_point) in [
        ("host.prepared", "host.cancelled"),
        ("host.commit-point", "sdk.published"),
        ("host.committed", "host.document"),
    ] {
        let crashes_at =
            |command: &str, point| scenario.run_with_crash(command, point).code != Some(0);
        assert!(
            cycle.run_cycle(|_, command| !(crashes_at(command, apply_point)
                && crashes_at("recover", recovery_point)))
                > 0
        );
    }
}

/// The plans and deltas of built-in providers are not fsynced.
#[test]
fn recovery_tolerates_lost_torn_or_stale_provider_files() {
    let scenario = Scenario::new(test_env!(), false);
    let cycle = Cycle::record_baseline(&scenario);
    let mut previous_contents = BTreeMap::new();
    for point in ["host.prepared", "host.commit-point", "host.document"] {
        for fault in ["lost", "torn", "stale"] {
            println!("{point}: {fault}");
            let mut corrupt_count = 0;
            cycle.run_cycle(|_, command| {
                let output = scenario.run_with_crash(command, point);
                for (path, node) in Tree::snapshot(&scenario.get_path("../state")).0 {
                    let (true, Node::File(_, bytes)) = (path.contains("/job-"), node) else {
                        continue;
                    };
                    let path = format!("../state/{path}");
                    match (fault, previous_contents.insert(path.clone(), bytes.clone())) {
                        ("torn", _) => scenario.write(&path, &bytes[..bytes.len() / 2]),
                        ("stale", Some(old)) => scenario.write(&path, old),
                        _ => scenario.delete(&path),
                    };
                    corrupt_count += 1;
                }
                output.code == Some(0)
            });
            assert!(corrupt_count > 0);
        }
    }
}

pub(crate) fn list_provider_pids(host: &Child) -> Vec<Pid> {
    let tasks = fs::read_dir(format!("/proc/{}/task", host.id())).into_iter().flatten().flatten();
    let lists: Vec<_> =
        tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    lists
        .iter()
        .flat_map(|list| list.split_whitespace())
        .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
        .collect()
}

#[test]
fn kills_at_random_times_leave_the_old_tree_or_the_new() {
    kill_at_random_times(|scenario| Cycle::record_baseline(scenario));
}

#[test]
fn kills_at_random_times_leave_layers_and_patches_consistent() {
    kill_at_random_times(|scenario| Cycle::record_layered_baseline(scenario));
}

/// Repeats the cycle, and kills the host or a provider after a random delay in each command.
///
/// `PROVIDERCTL_KILLS` sets the number of killed processes, half in each scope.
fn kill_at_random_times(record_cycle: impl Fn(&Scenario) -> Cycle<'_>) {
    let max_kills: usize = env::var("PROVIDERCTL_KILLS").map_or(40, |text| text.parse().unwrap());
    for_each_scope(|scenario| {
        let (cycle, mut rng, mut kill_count) =
            (record_cycle(scenario), Rng::with_seed(u64::from(scenario.is_global)), 0);
        for _ in 0..max_kills {
            cycle.run_cycle(|step, command| {
                let mut host = scenario
                    .build_command(command)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                thread::sleep(cycle.durations[step] * rng.usize(..1000) as u32 / 1000);
                let provider = list_provider_pids(&host).pop().filter(|_| rng.usize(..2) == 0);
                let is_running = host.try_wait().unwrap().is_none();
                kill_count += usize::from(
                    is_running
                        && kill_process(provider.unwrap_or(Pid::from_child(&host)), Signal::KILL)
                            .is_ok(),
                );
                host.wait().unwrap().success()
            });
            if kill_count >= max_kills / 2 {
                return println!("{kill_count} kills");
            }
        }
        panic!("only {kill_count} processes were killed");
    });
}

#[test]
fn recovery_waits_for_a_provider_that_outlives_its_host() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.run_with_crash(&scenario.build_add_args(), "host.commit-point");
    // Providers are signalled when the host exits, but a writing provider still holds this lock.
    let state = Tree::snapshot(&scenario.get_path("../state"));
    let lock_path = state.0.keys().find(|path| path.ends_with("providers.lock")).unwrap();
    let lock_file = File::open(scenario.get_path("../state").join(lock_path)).unwrap();
    lock_file.lock().unwrap();
    let mut recovery = scenario.build_command("recover").stdout(Stdio::null()).spawn().unwrap();
    thread::sleep(Duration::from_millis(200));
    assert!(recovery.try_wait().unwrap().is_none() && !scenario.exists(".claude"));
    lock_file.unlock().unwrap();
    assert!(recovery.wait().unwrap().success());
    scenario.run("status --check").assert_success();
}

#[test]
fn writing_commands_recover_first_and_others_report_the_interruption() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    scenario.write_package("two");
    scenario.run_with_crash("apply --yes", "host.committed");
    scenario.run("status --check").assert_exit_code(3).assert_contains("providerctl recover");
    scenario
        .run("remove team --yes")
        .assert_success()
        .assert_contains("finished an interrupted apply");
    assert_eq!(scenario.snapshot_tree().0.len(), 1);
}

#[test]
fn an_apply_that_cannot_be_finished_can_be_abandoned() {
    let scenario = Scenario::new(test_env!().with_unprivileged_user(), false);
    scenario.write(".claude/commands/mine.md", "");
    scenario.run_with_crash(&scenario.build_add_args(), "host.commit-point");
    scenario.chmod(".claude/commands", 0o555);
    scenario.run("recover").assert_exit_code(1).assert_contains("--abandon");
    scenario.run("recover --abandon").assert_exit_code(4).assert_contains("ship.md");
    scenario.chmod(".claude/commands", 0o755);
    scenario.run("apply --yes").assert_success();
    scenario.run("status --check").assert_success();
    assert!(!scenario.snapshot_tree().0.keys().any(|path| path.contains(".providerctl")));
}

#[test]
fn a_file_torn_by_power_loss_is_repaired_and_a_later_edit_is_kept() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let (torn_path, edited_path) = (
            scenario.get_scoped_path(".claude/skills/pdf/scripts/run.sh"),
            scenario.get_scoped_path(".agents/skills/pdf/SKILL.md"),
        );
        scenario.edit_file(&edited_path, "one", "mine");
        let expected = scenario.snapshot_tree();
        let mtime = scenario.get_path(&torn_path).metadata().unwrap().modified().unwrap();
        File::create(scenario.get_path(&torn_path)).unwrap().set_modified(mtime).unwrap();
        scenario.run("status").assert_success().assert_contains("2 conflicts");
        // Changing the source proves that the content is restored from the store.
        scenario.write_package("two");
        scenario.run_after_reboot("status").assert_success().assert_contains("1 conflict");
        scenario
            .run_after_reboot("recover")
            .assert_success()
            .assert_contains("rewrote 1 component");
        scenario.snapshot_tree().assert_equals(&expected);
        scenario.run_after_reboot("recover").assert_success().assert_contains("nothing to recover");
    });
}

#[test]
fn a_read_only_directory_fails_the_apply_and_changes_nothing() {
    for is_global in [false, true] {
        for directory in [".claude/agents", ".codex", ".agents/skills"] {
            let scenario = Scenario::new(test_env!().with_unprivileged_user(), is_global);
            scenario
                .write(&scenario.get_scoped_path(&format!("{directory}/mine")), "")
                .chmod(&scenario.get_scoped_path(directory), 0o555);
            let before = scenario.snapshot_tree();
            scenario.add_package("").assert_exit_code(1).assert_contains("ermission denied");
            scenario.snapshot_tree().assert_equals(&before);
            scenario.chmod(&scenario.get_scoped_path(directory), 0o755);
        }
    }
}

#[test]
fn a_full_disk_changes_nothing() {
    // A file size limit fails writes as a full disk does, and needs no privilege.
    let scenario = Scenario::new(test_env!(), false);
    scenario
        .write("../team/skills/pdf/big", vec![1; 60_000])
        .write(".mcp.json", format!("{{\"a\": \"{}\"}}", "x".repeat(150_000)));
    let before = scenario.snapshot_tree();
    for block_count in [1, 40, 200] {
        let script = format!(
            "trap '' XFSZ; ulimit -f {block_count}; exec providerctl {}",
            scenario.build_add_args()
        );
        let output =
            CommandOutput::capture(scenario.build_program_command("sh").args(["-c", &script]))
                .assert_exit_code(1);
        scenario.snapshot_tree().assert_equals(&before);
        output.assert_contains("error");
    }
    scenario.add_package("").assert_success();
}

#[test]
fn concurrent_applies_all_commit() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.write("../linked.json", "{}");
    let mut children = Vec::new();
    for index in 0..6 {
        scenario.write(
            &format!("../p{index}/.mcp.json"),
            format!("{{\"s{index}\": {{\"command\": \"x\"}}}}"),
        );
        scenario
            .write(&format!("../w{index}/.keep"), "")
            .symlink(&format!("../w{index}/.mcp.json"), "../linked.json");
    }
    scenario.run("init --harness claude-code").assert_success();
    for index in 0..6 {
        let add_args = format!("add ../p{index} --yes --allow mcp.start");
        for args in [
            add_args.clone(),
            format!("-C ../w{index} {add_args} --harness claude-code --allow-link .mcp.json"),
        ] {
            children.push(
                scenario
                    .build_command(&args)
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped())
                    .spawn()
                    .unwrap(),
            );
        }
    }
    children.into_iter().for_each(|child| {
        _ = CommandOutput::from(child.wait_with_output().unwrap()).assert_success()
    });
    for path in [".mcp.json", "../linked.json"] {
        assert_eq!(scenario.read_json(path)["mcpServers"].as_object().unwrap().len(), 6, "{path}");
    }
    scenario.run("status --check").assert_success();
}
