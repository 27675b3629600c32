//! Compares `outdated` for many slow remotes with `git ls-remote` for one remote.

use std::path::Path;

use providerctl_tests::{TestEnv, format_skill};

use crate::measure::{measure_medians, print_header, print_row, time_unsynced};

const REPOSITORY_COUNT: usize = 30;
const ROUND_COUNT: usize = 3;

/// An `ssh` that serves a local repository after one second.
const DELAYED_SSH: &str = "#!/bin/sh\nfor command; do :; done\nsleep 1\nexec sh -c \"$command\"\n";

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    let mut manifest = String::from("harnesses = [\"claude-code\"]\n");
    for index in 0..REPOSITORY_COUNT {
        let name = format!("skill-{index}");
        env.write(&format!("../remotes/{name}/SKILL.md"), format_skill(&name, "Text."));
        for args in ["init -q", "add -A", "commit -q -m skill", "tag v1.0.0"] {
            env.run_git(&format!("../remotes/{name}"), args);
        }
        manifest +=
            &format!("[packages.{name}]\ngit = \"https://git.invalid/{name}\"\nrev = \"^1\"\n");
    }
    let redirect_to = |prefix: &str| {
        let base = format!("{prefix}{}/", env.get_path("../remotes").display());
        let config =
            format!("[url \"{base}\"]\ninsteadOf = https://git.invalid/\n[ssh]\nvariant = ssh\n");
        env.write("~/.gitconfig", config);
    };
    redirect_to("file://");
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    env.write("../bin/ssh", DELAYED_SSH).chmod("../bin/ssh", 0o755);
    redirect_to("ssh://delayed.invalid");
    let [outdated, ls_remote] = measure_medians(ROUND_COUNT, |_| {
        [
            time_unsynced(&mut env.build_command("outdated --check")),
            time_unsynced(
                env.build_program_command("git").args(["ls-remote", "https://git.invalid/skill-0"]),
            ),
        ]
    });
    print_header(&["Case", "providerctl, ms", "One `git ls-remote`, ms", "Ratio"]);
    let label = format!("`outdated`, {REPOSITORY_COUNT} repositories with 1 s latency");
    print_row(&label, &[outdated, ls_remote, outdated / ls_remote]);
}
