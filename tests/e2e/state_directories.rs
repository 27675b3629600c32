//! Tests that commands with different state directories (host and dev container) are serialized.

use std::process::Stdio;

use providerctl_tests::{CommandOutput, format_skill};

use crate::scenario::for_each_scope;

const ROUND_COUNT: usize = 5;

#[test]
fn concurrent_adds_are_all_kept() {
    for_each_scope(|scenario| {
        scenario.run("init --harness claude-code").assert_success();
        for round in 0..ROUND_COUNT {
            let names = ["host", "container"].map(|side| (side, format!("{side}-{round}")));
            let children = names.each_ref().map(|(side, name)| {
                scenario.write(
                    &format!("../{name}/skills/{name}/SKILL.md"),
                    format_skill(name, "Text."),
                );
                let mut command = scenario
                    .build_command(&scenario.add_scope_flag(&format!("add ../{name} --yes")));
                command.env("XDG_STATE_HOME", scenario.root().join(side));
                command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
            });
            for child in children {
                CommandOutput::from(child.wait_with_output().unwrap()).assert_success();
            }
            let manifest = scenario.read(&scenario.manifest_path());
            assert_eq!(manifest.matches("[packages.").count(), 2 * (round + 1), "{manifest}");
        }
        scenario.run("status --check").assert_success();
    });
}
