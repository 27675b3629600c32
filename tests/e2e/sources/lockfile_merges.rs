//! Tests `apply` after git merges that leave conflict markers in the lockfile.

use providerctl_tests::{CommandOutput, TestEnv, format_skill};

use super::{INSTALLED_SKILL, create_project, publish_skill};
use crate::terminal::Terminal;

const LOCKFILE: &str = "providerctl.lock";

/// Commits the project, with `ignore_rules` as its `.gitignore`.
fn create_repository(env: &TestEnv, ignore_rules: &str) {
    env.write(".gitignore", ignore_rules).run("apply --yes").assert_success();
    env.commit_all("");
}

/// Runs `edit_ours` and `edit_theirs` on two branches, and merges them with the conflict `style`.
fn merge_branches(env: &TestEnv, style: &str, edit_ours: impl Fn(), edit_theirs: impl Fn()) {
    env.run_git("", "checkout -q -b topic");
    edit_theirs();
    env.commit_all("");
    env.run_git("", "checkout -q main");
    edit_ours();
    env.commit_all("");
    let mut git = env.build_program_command("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c"]);
    git.args([&format!("merge.conflictStyle={style}"), "merge", "topic"]);
    CommandOutput::capture(&mut git).assert_exit_code(1);
    assert!(env.read(LOCKFILE).contains("\n<<<<<<< "));
}

fn publish_named_skill(env: &TestEnv, name: &str, body: &str) -> String {
    env.write(&format!("../{name}/SKILL.md"), format_skill(name, body));
    env.commit_all(&format!("../{name}"))
}

#[test]
fn two_branches_that_each_add_a_package_keep_both_pins() {
    for (style, ignore_rules) in [("merge", ""), ("diff3", ".claude"), ("zdiff3", "")] {
        let env = create_project();
        env.run(&format!("add {} --yes", publish_skill(&env, "one"))).assert_success();
        create_repository(&env, ignore_rules);
        let add_package = |name: &str| {
            env.run(&format!("add {} --yes", publish_named_skill(&env, name, "pinned")))
                .assert_success();
            publish_named_skill(&env, name, "newer");
        };
        merge_branches(&env, style, || add_package("tea"), || add_package("zip"));
        env.run("apply --yes").assert_exit_code(1).assert_contains("providerctl.toml");
        let zip_table =
            format!("[packages.zip]\ngit = 'file://{}'\n", env.get_path("../zip").display());
        env.run_git("", "checkout --ours providerctl.toml");
        env.write("providerctl.toml", env.read("providerctl.toml") + &zip_table);

        env.run("list").assert_success().assert_contains("tea").assert_contains("zip");
        env.run("status --check").assert_exit_code(3);
        env.run("apply --locked --yes").assert_exit_code(1);
        let conflicted_text = env.read(LOCKFILE);
        env.run("apply --yes").assert_success();
        env.run("undo --yes").assert_success();
        assert_eq!(env.read(LOCKFILE), conflicted_text);
        env.run("apply --yes").assert_success();
        assert!(!env.read(LOCKFILE).contains("<<<"));
        for name in ["tea", "zip"] {
            let path = format!(".claude/skills/{name}/SKILL.md");
            assert_eq!(env.read(&path), format_skill(name, "pinned"), "{style}");
        }
        env.run("status --check").assert_success();
        env.delete("../state").run("remove tea zip --yes").assert_success();
        assert!(!env.exists(".claude/skills/tea") && !env.exists(".claude/skills/zip"));
    }
}

#[test]
fn two_branches_that_each_select_a_skill_of_one_package_keep_its_commit() {
    let env = create_project();
    for name in ["tea", "zip"] {
        env.write(&format!("../repo/skills/{name}/SKILL.md"), format_skill(name, "pinned"));
        env.write(&format!("../repo/skills/{name}/data.txt"), name);
    }
    let url = publish_skill(&env, "pinned");
    let select_skills = |only: &str| {
        let package = format!("[packages.repo]\ngit = '{url}'\nonly = [{only}]\n");
        env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{package}"));
        env.run("apply --yes").assert_success();
    };
    select_skills("'pdf'");
    create_repository(&env, "");
    publish_skill(&env, "newer");
    merge_branches(
        &env,
        "diff3",
        || select_skills("'pdf', 'tea'"),
        || select_skills("'pdf', 'zip'"),
    );
    env.delete("../state").delete("../cache");
    select_skills("'pdf', 'tea', 'zip'");
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "pinned"));
    env.run("status --check").assert_success();
    env.run("remove repo --yes").assert_success();
    assert!(!env.exists(".claude/skills/zip"));
}

#[test]
fn different_pins_need_a_choice() {
    let env = create_project();
    env.run(&format!("add {} --yes", publish_skill(&env, "base"))).assert_success();
    create_repository(&env, ".claude");
    let update_to = |body| {
        publish_skill(&env, body);
        env.run("update --yes").assert_success();
    };
    merge_branches(&env, "merge", || update_to("ours"), || update_to("theirs"));
    publish_skill(&env, "newest");
    let (before, conflicted_text) = (env.snapshot_tree(), env.read(LOCKFILE));
    let commit = env.run_git("../repo", "rev-parse --short=10 HEAD~2");
    let output = env.run("apply --yes").assert_exit_code(1);
    output.assert_contains(&format!("`{commit}` on theirs")).assert_contains("--pins ours");
    env.run("status --check").assert_exit_code(3);
    assert_eq!(env.snapshot_tree(), before);

    let mut terminal = Terminal::start(&env, "apply");
    terminal.wait_for_text("[ours/theirs]");
    terminal.send_keys("theirs\n", "Apply these changes?");
    terminal.send_keys("y\n", "applied");
    assert_eq!(terminal.wait_for_exit(), Some(0));
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "theirs"));

    let cases = [
        ("apply --pins theirs", "theirs"),
        ("apply --pins ours", "ours"),
        ("update repo", "newest"),
    ];
    for (command, expected) in cases {
        env.write(LOCKFILE, conflicted_text.replace('\n', "\r\n"));
        env.run(&format!("{command} --yes")).assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", expected));
        env.run("status --check").assert_success();
    }
}

#[test]
fn different_versions_of_a_locked_server_need_a_choice() {
    let env = create_project();
    let conflict = "<<<<<<< HEAD\nversion = '1.1.0'\n=======\nversion = '1.2.0'\n>>>>>>> topic\n";
    env.write(LOCKFILE, format!("version = 1\n[servers.db]\nsource = 'npm:db@^1'\n{conflict}"));
    let output = env.run("apply --yes").assert_exit_code(1);
    output.assert_contains("pins `db` at `1.1.0` on our side, and at `1.2.0` on theirs");
}

#[test]
fn manifest_decides_between_different_revisions() {
    let env = create_project();
    let url = publish_skill(&env, "base");
    env.run(&format!("add {url} --yes")).assert_success();
    create_repository(&env, ".claude");
    let follow_branch = |branch: &str| {
        env.run_git("../repo", &format!("checkout -q -b {branch}"));
        publish_skill(&env, branch);
        env.run(&format!("add {url} --rev {branch} --yes")).assert_success();
        publish_skill(&env, "newer");
    };
    merge_branches(&env, "merge", || follow_branch("stable"), || follow_branch("beta"));
    env.run_git("", "checkout --theirs providerctl.toml");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "beta"));
}

#[test]
fn updating_a_base_resolves_its_conflict_and_that_of_its_packages() {
    let env = create_project();
    let publish_base = |body: &str| {
        env.write("../base/skills/lint/SKILL.md", format_skill("lint", body))
            .write("../base/providerctl.toml", "[packages.house]\npath = '.'\n")
            .commit_all("../base")
    };
    let url = publish_base("first");
    env.write("providerctl.toml", format!("extends = ['{url}']\nharnesses = ['codex']\n"));
    create_repository(&env, ".agents");
    let update_base = |body: &str| {
        publish_base(body);
        env.run("update base --yes").assert_success();
    };
    merge_branches(&env, "merge", || update_base("ours"), || update_base("theirs"));
    env.assert_refused("apply --yes", "providerctl update NAME");
    update_base("newest");
    assert!(env.read(".agents/skills/lint/SKILL.md").contains("newest"));
    env.run("status --check").assert_success();
}
