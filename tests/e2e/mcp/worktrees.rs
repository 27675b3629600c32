//! Tests `mcp run` in a linked git worktree in which `apply` has not run.

use providerctl_tests::test_env;

use super::HARNESSES;

#[test]
fn a_worktree_runs_the_main_worktrees_approved_servers_until_it_has_its_own() {
    let env = test_env!();
    let format_manifest = |label: &str| {
        format!("{HARNESSES}[mcp.where]\ncommand = 'sh'\nargs = ['-c', 'echo {label}; pwd']\n")
    };
    env.write("app/providerctl.toml", format_manifest("approved"));
    env.run("-C app apply --yes").assert_success();
    env.commit_all("");
    env.run_git("", "worktree add ../task");
    env.write("../task/app/providerctl.toml", format_manifest("changed"));
    let run_server = || env.run("-C ../task/app mcp run where").assert_success().stdout;
    let directory = env.root().join("task/app");
    assert_eq!(run_server(), format!("approved\n{}\n", directory.display()));
    env.run("-C ../task/app mcp list").assert_contains("echo approved");
    assert_eq!(env.list_state_dirs().len(), 1);

    // git does not list a copy as a worktree, although its `.git` names the same directory.
    env.write("../copy/.git", env.read("../task/.git"));
    env.write("../copy/app/providerctl.toml", format_manifest("approved"));
    env.run("-C ../copy/app mcp run where")
        .assert_exit_code(1)
        .assert_contains("approved no server");

    env.run("-C ../task/app apply --yes").assert_success();
    assert!(run_server().starts_with("changed\n"));
}
