//! Measures the time that `hook run` adds to a hook.

use std::{fs::File, path::Path};

use providerctl_tests::TestEnv;

use crate::measure::{measure_medians, print_header, print_row, time_unsynced};

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    env.run_git("", "init -q");
    env.write(
        "input.json",
        r#"{"tool_name": "run_shell_command", "tool_input": {"command": "ls"}}"#,
    );
    let open_input = || File::open(env.get_path("input.json")).unwrap();
    print_header(&["Matcher", "Bare, ms", "Through `hook run`, ms", "Added, ms"]);
    for matcher in ["Bash", "^(Bash|mcp__.*)$"] {
        let args = format!("hook run gemini PreToolUse --matcher={matcher} -- true");
        let [bare, adapted] = measure_medians(101, |_| {
            [
                time_unsynced(
                    env.build_program_command("sh").args(["-c", "true"]).stdin(open_input()),
                ),
                time_unsynced(env.build_command(&args).stdin(open_input())),
            ]
        });
        print_row(&format!("`{}`", matcher.replace('|', "\\|")), &[bare, adapted, adapted - bare]);
    }
}
