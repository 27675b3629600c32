//! Tests grouped help, command aliases, and hints for common usage errors.

use providerctl_tests::test_env;

#[test]
fn help_lists_the_daily_commands_first() {
    let env = test_env!();
    let help = env.run("--help").assert_success().stdout;
    let headings: Vec<_> = help.lines().filter(|line| line.ends_with("ommands:")).collect();
    assert_eq!((headings[0], headings.len()), ("Daily commands:", 6), "{help}");
    assert!(help.contains("Daily commands:\n  add "), "{help}");
    env.run("").assert_exit_code(2).assert_contains("Daily commands:");
    env.run("help undo").assert_success().assert_contains("Usage: providerctl undo");
}

#[test]
fn common_command_names_are_aliases() {
    let env = test_env!();
    env.write_skill("pdf", "");
    env.run("add ../team --yes --harness codex").assert_success();
    env.run("ls").assert_success().assert_contains("skill pdf");
    for args in ["info team", "sync --yes", "upgrade --yes"] {
        env.run(args).assert_success();
    }
    env.run("uninstall team --yes").assert_success();
    assert!(!env.exists(".agents"));
}

#[test]
fn a_misplaced_key_or_a_missing_table_or_scheme_is_named() {
    let env = test_env!();
    for (manifest, message) in [
        ("[packages.team]\npath = '../team'\ndisabled = ['pdf']", "move it above the first table"),
        ("[mcp.docs]\ncommand = 'docs'\ngitignore = true", "move it above the first table"),
        ("[packages]\nteam = 'acme/team'", "expected a table with `path`"),
        ("[mcp]\ndocs = 'docs-server'", "expected a table with `command`"),
    ] {
        env.write("providerctl.toml", manifest).assert_refused("plan", message);
    }
    env.write("providerctl.toml", "harnesses = ['codex']\n");
    env.assert_refused("mcp add docs localhost:3000/mcp --yes", "start it with `http://`");
}

#[test]
fn a_servers_command_and_directory_may_start_with_a_tilde() {
    let env = test_env!();
    env.write("~/bin/serve", "#!/bin/sh\necho \"$1\"; pwd\n").chmod("~/bin/serve", 0o755);
    let table = "[mcp.own]\ncommand = '~/bin/serve --stdio'\ncwd = '~/bin'\n";
    env.write("providerctl.toml", format!("harnesses = ['codex']\n{table}"));
    env.run("apply --yes").assert_success();
    let output = env.run("mcp run own").assert_success();
    assert_eq!(output.stdout, format!("--stdio\n{}\n", env.get_path("~/bin").display()));
}

#[test]
fn a_branch_or_tag_key_gets_a_hint_to_use_rev() {
    let env = test_env!();
    for key in ["branch", "tag"] {
        env.write("providerctl.toml", format!("[packages.team]\ngit = '../team'\n{key} = 'v1'\n"));
        env.run("plan")
            .assert_exit_code(1)
            .assert_contains(&format!("write `rev` instead of `{key}`"));
    }
}

#[test]
fn mcp_add_takes_the_alias_of_a_harness() {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = ['claude-code', 'codex']\n");
    env.run("mcp add docs --harness claude --yes -- docs-server").assert_success();
    assert!(env.exists(".mcp.json") && !env.exists(".codex"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_to_stdout_fails_the_command() {
    let env = test_env!();
    for args in ["schema", "completions bash", "key list --json"] {
        let full_device = std::fs::File::create("/dev/full").unwrap();
        providerctl_tests::CommandOutput::capture(env.build_command(args).stdout(full_device))
            .assert_exit_code(1)
            .assert_contains("cannot write to standard output");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_directory_whose_name_is_not_utf8_causes_no_panic() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let env = test_env!();
    let directory = env.get_path(".").join(OsStr::from_bytes(b"\xff"));
    std::fs::create_dir(&directory).unwrap();
    for (args, exit_code) in [("init --harness codex", 0), ("unwatch", 0), ("status -r", 1)] {
        providerctl_tests::CommandOutput::capture(env.build_command(args).current_dir(&directory))
            .assert_exit_code(exit_code);
    }
    // The manifest has no components, which causes a warning with its path.
    providerctl_tests::CommandOutput::capture(
        env.build_command("validate --json .").current_dir(&directory),
    )
    .assert_success()
    .assert_contains("\u{fffd}/providerctl.toml");
}

#[test]
fn a_layout_with_the_obsolete_key_shadowed_user_file_opens() {
    let env = test_env!();
    let mut layout = env.run("provider serve pi layout").parse_json();
    layout["dialect"]["instruction"]["shadowed_user_file"] = "APPEND_SYSTEM.md".into();
    env.write("layout.json", layout.to_string());
    env.run("provider serve ./layout.json layout").assert_success().assert_not_contains("shadowed");
}

#[test]
fn an_invalid_argument_gets_a_hint_with_the_intended_command_or_name() {
    let env = test_env!();
    env.write_skill("pdf", "").run("add ../team --yes --harness codex").assert_success();
    env.run("install").assert_exit_code(2).assert_contains("run `providerctl apply`");
    env.assert_refused("add xlsx --yes", "`providerctl search xlsx`");
    env.assert_refused("why pdf", "`providerctl show pdf`");
    for args in ["add ../team --harness codx --yes", "mcp add docs --harness codx --yes -- docs"] {
        env.assert_refused(args, "did you mean `codex`?").assert_not_contains("providerctl.toml");
    }
}

#[test]
fn a_directory_in_a_harness_home_is_a_project_only_if_it_is_a_repository() {
    let env = test_env!();
    env.write("~/.claude/skills/notes.txt", "").write("~/.codex/worktrees/app/notes.txt", "");
    let init_in = |directory: &str| format!("-C {} init", env.get_path(directory).display());
    env.assert_refused(&init_in("~/.claude/skills"), "pass `--global`");
    env.run_git("~/.codex/worktrees/app", "init");
    env.run(&init_in("~/.codex/worktrees/app")).assert_success();
}
