//! Tests a new user's first two commands, on a terminal, in real Claude Code and Codex.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use providerctl_tests::{CommandOutput, Tree, format_skill, test_env};

use crate::support::{Harness, build_offline_command};

const TOKEN: &str = "tk9Qm2Xv7Lp4Zr8Wn3Bd6";

/// Starts a keyring, prints the address of its bus, and runs until its input ends.
const KEYRING_SCRIPT: &str = "set -e
    printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
    echo \"$DBUS_SESSION_BUS_ADDRESS\"
    cat";

#[test]
fn a_skill_and_a_server_with_a_token_each_take_one_command() {
    let env = test_env!();
    env.write("../skills/skills/pdf/SKILL.md", format_skill("pdf", "Read the PDF."));
    env.commit_all("../skills");
    env.run_git("", "init -q");
    let reversed_token: String = TOKEN.chars().rev().collect();
    let server = format!(
        "#!/bin/sh\ntest \"$(echo \"$API_TOKEN\" | rev)\" = {reversed_token} && exec mcp-server-everything\n"
    );
    env.write("../bin/tracker-mcp", server).chmod("../bin/tracker-mcp", 0o755);

    let mut keyring = build_offline_command(&env, "dbus-run-session");
    keyring.args(["sh", "-c", KEYRING_SCRIPT]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut keyring = keyring.spawn().unwrap();
    let bus = BufReader::new(keyring.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let rewrite_key = format!("url.file://{}/.insteadOf", env.root().display());
    for args in
        ["add acme/skills@pdf", &format!("mcp add tracker -e API_TOKEN={TOKEN} -- tracker-mcp")]
    {
        let script = format!("printf 'y\\ny\\n' | script -qec 'providerctl {args}' /dev/null");
        let mut shell = build_offline_command(&env, "sh");
        shell.args(["-c", &script]).env("DBUS_SESSION_BUS_ADDRESS", &bus);
        shell.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", &rewrite_key)]);
        CommandOutput::capture(shell.env("GIT_CONFIG_VALUE_0", "https://github.com/acme/"))
            .assert_success()
            .assert_not_contains(TOKEN);
    }
    for harness in [Harness::Claude, Harness::Codex] {
        let session = harness.prepare_session(&env).env("DBUS_SESSION_BUS_ADDRESS", &bus).run();
        assert!(session.list_skills().contains(&"pdf".to_owned()), "{harness:?} lacks the skill");
        assert_eq!(session.list_servers(), ["tracker"], "{harness:?}: {}", session.output.text());
    }
    keyring.wait().unwrap();
    for directory in ["", "../state"] {
        assert_eq!(Tree::snapshot(&env.get_path(directory)).find_files_containing(TOKEN), [""; 0]);
    }
}
