//! Tests that a kill at any time during a fetch or `gc` leaves a usable cache.

use std::{
    os::unix::process::CommandExt,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use providerctl_tests::{TestEnv, format_skill};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{INSTALLED_SKILL, create_project, publish_skill};

const ROUND_COUNT: u32 = 8;

/// Starts providerctl with `args`, and kills it and its git processes after `delay`.
fn run_and_kill(env: &TestEnv, args: &str, delay: Duration) {
    let mut command = env.build_command(args);
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    thread::sleep(delay);
    // The command may have finished.
    _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait().unwrap();
}

/// Runs providerctl with `args`, and returns a random fraction of the elapsed time.
fn sample_delay(env: &TestEnv, args: &str, rng: &mut Rng) -> Duration {
    let start_time = Instant::now();
    env.run(args).assert_success();
    start_time.elapsed().mul_f64(rng.f64())
}

#[test]
fn cache_works_after_a_kill_during_a_fetch_or_gc() {
    let (env, mut rng) = (create_project(), Rng::with_seed(1));
    let url = publish_skill(&env, "first");
    env.run_git("../repo", "config uploadpack.allowFilter true");
    env.run(&format!("add {url} --yes")).assert_success();
    let fetch_args = format!("catalog search {url}");
    for round in 0..ROUND_COUNT {
        // Each search caches a commit that no lockfile pins.
        let [timed_body, killed_body, last_body] =
            ["timed", "killed", "last"].map(|tag| format!("{tag} {round}"));
        publish_skill(&env, &timed_body);
        let fetch_delay = sample_delay(&env, &fetch_args, &mut rng);
        let gc_delay = sample_delay(&env, "gc", &mut rng);
        publish_skill(&env, &killed_body);
        run_and_kill(&env, &fetch_args, fetch_delay);
        run_and_kill(&env, "gc", gc_delay);

        env.delete(".claude").run("apply --offline --yes").assert_success();
        publish_skill(&env, &last_body);
        env.run("update --yes").assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", &last_body));
    }
}
