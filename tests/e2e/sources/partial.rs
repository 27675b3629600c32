//! Tests that only the needed files of a git source are fetched, and that pins still cover them.

use std::{fs, path::PathBuf, process::Stdio};

use protocol::{Digest, Hasher};
use providerctl_tests::{CommandOutput, TestEnv, Tree, format_skill};
use serde_json::json;

use super::{INSTALLED_SKILL, clear_local_state, create_project, publish_skill, write_script};

/// Creates a project and a repository with three skills, whose server supports filters.
fn create_remote() -> (TestEnv, String) {
    let env = create_project();
    for (directory, name) in [("pdf", "pdf"), ("gif", "gif"), ("images", "png")] {
        env.write(&format!("../repo/skills/{directory}/SKILL.md"), format_skill(name, "one"));
        env.write(&format!("../repo/skills/{directory}/data.txt"), format!("data of {name}"));
    }
    let url = env.commit_all("../repo");
    env.run_git("../repo", "config uploadpack.allowFilter true");
    write_script(&env, "git", r#"echo "$*" >> ~/commands; PATH=${PATH#*:} exec git "$@""#);
    (env, url)
}

/// Runs providerctl with `args`, and returns the git commands that contacted the remote.
fn list_round_trips(env: &TestEnv, args: &str) -> Vec<String> {
    env.write("~/commands", "").run(args).assert_success();
    let log = env.read("~/commands");
    let commands = log.split_whitespace().filter(|word| ["fetch", "ls-remote"].contains(word));
    commands.map(str::to_owned).collect()
}

fn find_clone(env: &TestEnv) -> PathBuf {
    let entries = fs::read_dir(env.get_path("../cache/providerctl/sources-v1")).unwrap();
    entries
        .map(|entry| entry.unwrap().path().join("repository"))
        .find(|path| path.exists())
        .unwrap()
}

fn is_fetched(env: &TestEnv, path: &str) -> bool {
    let id = env.run_git("../repo", &format!("rev-parse HEAD:{path}"));
    let args = format!(
        "--git-dir {} cat-file --batch-all-objects --batch-check",
        find_clone(env).display()
    );
    env.run_git("", &args).contains(&id)
}

#[test]
fn subdir_fetches_only_its_files_and_a_no_op_update_only_lists_refs() {
    let (env, url) = create_remote();
    assert_eq!(
        list_round_trips(&env, &format!("add {url} --subdir skills/pdf --yes")),
        ["fetch"; 2]
    );
    assert!(is_fetched(&env, "skills/pdf/data.txt") && !is_fetched(&env, "skills/gif/SKILL.md"));
    assert_eq!(list_round_trips(&env, "update --check"), ["ls-remote"]);

    publish_skill(&env, "two");
    assert_eq!(list_round_trips(&env, "update --yes"), ["ls-remote", "fetch", "fetch"]);
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "two"));
    assert!(!is_fetched(&env, "skills/gif/SKILL.md"));
    env.run("undo --yes").assert_success();
    env.delete(".claude").run("apply --offline --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn unselected_skills_are_fetched_only_to_find_a_declared_name() {
    let (env, url) = create_remote();
    assert_eq!(list_round_trips(&env, &format!("add {url} --only pdf --yes")), ["fetch"; 2]);
    assert!(!is_fetched(&env, "skills/gif/SKILL.md"));
    assert!(env.read("providerctl.lock").contains(r#"paths = ["skills/pdf"]"#));

    let manifest = env.read("providerctl.toml").replace("\"pdf\"", "\"pdf\", \"png\"");
    env.write("providerctl.toml", manifest);
    env.run("apply --offline --yes").assert_exit_code(1).assert_contains("not in the cache");
    assert_eq!(list_round_trips(&env, "apply --yes"), ["fetch"; 2]);
    assert!(is_fetched(&env, "skills/gif/SKILL.md") && !is_fetched(&env, "skills/gif/data.txt"));
    assert_eq!(env.read(".claude/skills/png/data.txt"), "data of png");
    env.delete("../state").delete(".claude").write("~/commands", "");
    env.run("apply --locked --yes").assert_success();
    assert_eq!(env.read("~/commands"), "");
}

#[test]
fn marketplace_fetches_only_the_selected_entry() {
    let (env, url) = create_remote();
    let entries =
        ["pdf", "gif"].map(|name| json!({ "name": name, "source": format!("./skills/{name}") }));
    env.write("../repo/.claude-plugin/marketplace.json", json!({ "plugins": entries }).to_string());
    env.commit_all("../repo");
    assert_eq!(list_round_trips(&env, &format!("add {url} --only pdf --yes")), ["fetch"; 2]);
    assert!(is_fetched(&env, "skills/pdf/data.txt") && !is_fetched(&env, "skills/gif/SKILL.md"));
}

#[test]
fn git_and_path_sources_select_the_same_components() {
    let cases = [
        ("pdf", &["agents/pdf.md", "commands/pdf-command.md", "skills/pdf"][..]),
        ("skill:pdf", &["skills/pdf"]),
        ("png", &["agents/png.md", "skills/png"]),
        ("gif,png", &["agents/png.md", "skills/gif", "skills/png"]),
        ("painter", &["agents/png.md"]),
    ];
    let (env, url) = create_remote();
    let format_agent = |name: &str| format!("---\nname: {name}\ndescription: d\n---\nWork.\n");
    env.write("../repo/skills/old/SKILL.md", format_skill("pdf", "old"))
        .write("../repo/agents/PDF.md", format_agent("pdf"))
        .write("../repo/agents/painter.md", format_agent("png"))
        .write("../repo/agents/animator.md", format_agent("gif"))
        .write("../repo/commands/pdf.md", "Print.\n");
    env.commit_all("../repo");
    for (only, expected) in cases {
        for source in [&url, "../repo"] {
            env.run(&format!("add {source} --only {only} --yes")).assert_success();
            let tree = Tree::snapshot(&env.get_path(".claude"));
            let files = tree.0.keys().filter(|path| path.ends_with(".md"));
            let actual: Vec<_> = files.map(|path| path.trim_end_matches("/SKILL.md")).collect();
            assert_eq!(actual, expected, "`{only}` of {source}");
            env.run("undo --yes").assert_success();
        }
    }
}

#[test]
fn unfetched_sibling_of_a_selected_skill_is_offered() {
    let (env, url) = create_remote();
    env.write("../repo/skills/pdf/SKILL.md", format_skill("pdf", "Then use repo:gif."));
    env.commit_all("../repo");
    let output = env.run(&format!("add {url} --only pdf --yes"));
    output.assert_success().assert_contains("--only skill:gif");
}

#[test]
fn packages_of_one_repository_resolve_it_once() {
    let (env, url) = create_remote();
    let tables = ["pdf", "gif", "images"]
        .map(|name| format!("[packages.{name}]\ngit = \"{url}\"\nsubdir = \"skills/{name}\"\n"));
    env.write("providerctl.toml", env.read("providerctl.toml") + &tables.concat());
    env.run("apply --yes").assert_success();
    assert_eq!(env.read("~/commands").matches("--depth=1").count(), 1);
    assert_eq!(list_round_trips(&env, "update --yes"), ["ls-remote"]);
}

#[test]
fn symlinks_are_followed_to_files_that_are_not_fetched_yet() {
    let (env, url) = create_remote();
    env.write("../repo/shared/run.sh", "exit").chmod("../repo/shared/run.sh", 0o755);
    env.symlink("../repo/alias", "shared").symlink("../repo/skills/pdf/scripts", "../../alias");
    env.commit_all("../repo");
    env.run(&format!("add {url} --only pdf --yes")).assert_success();
    assert_eq!(env.read(".claude/skills/pdf/scripts/run.sh"), "exit");
}

#[test]
fn digest_is_verified_for_a_partial_pin_and_for_a_pin_of_the_whole_commit() {
    let (env, url) = create_remote();
    env.run(&format!("add {url} --only pdf --yes")).assert_success();
    let lockfile = env.read("providerctl.lock");
    let pin = lockfile.lines().find_map(|line| line.split_once(", paths = ")).unwrap().1;
    let mut hasher = Hasher::default();
    for path in env.run_git("../repo", "ls-files").lines() {
        let digest = Digest::of(env.read(&format!("../repo/{path}")));
        hasher.update(path).update("\0f").update(digest.as_bytes());
    }
    let tree_digest = hasher.finish();

    let partial_pin = format!("[\"skills/pdf\"], digest = \"{tree_digest}\" }},");
    env.write("providerctl.lock", lockfile.replace(pin, &partial_pin));
    clear_local_state(&env);
    env.run("apply --yes").assert_exit_code(1).assert_contains("but the lockfile has");
    env.run("update --yes").assert_success();
    assert_eq!(env.read("providerctl.lock"), lockfile);

    let released_lockfile =
        lockfile.replace(&format!("paths = {pin}"), &format!("digest = \"{tree_digest}\" }},"));
    env.write("providerctl.lock", &released_lockfile);
    clear_local_state(&env);
    env.run("apply --locked --yes").assert_success();
    env.run("update --check").assert_success();
    assert_eq!(env.read("providerctl.lock"), released_lockfile);
}

#[test]
fn corrupt_clone_is_replaced() {
    let (env, url) = create_remote();
    env.run(&format!("add {url} --only pdf --yes")).assert_success();
    for file in ["shallow.lock", "refs/fetched.lock", "HEAD"] {
        fs::write(find_clone(&env).join(file), "corrupt").unwrap();
        publish_skill(&env, file);
        env.run("update --yes").assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", file));
    }
}

#[test]
fn concurrent_processes_fetch_different_files_of_one_commit() {
    let (env, url) = create_remote();
    let children = ["pdf", "gif", "png"].map(|name| {
        env.write(&format!("../{name}/providerctl.toml"), env.read("providerctl.toml"));
        let mut add = env.build_command(&format!("-C ../{name} add {url} --only {name} --yes"));
        (name, add.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    });
    for (name, child) in children {
        CommandOutput::from(child.wait_with_output().unwrap()).assert_success();
        let installed_tree =
            Tree::snapshot(&env.get_path(&format!("../{name}/.claude/skills/{name}")));
        assert_eq!(installed_tree.find_files_containing(&format!("data of {name}")), ["data.txt"]);
    }
}

#[test]
fn server_that_refuses_blobs_by_id_sends_the_whole_commit() {
    let (env, url) = create_remote();
    env.write("~/.gitconfig", "[protocol]\nversion = 0\n");
    env.run(&format!("add {url} --only pdf --yes")).assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn object_format_follows_the_remote_and_not_the_users_default() {
    for (remote, default) in [("sha256", "sha1"), ("sha1", "sha256")] {
        let env = create_project();
        env.run_git("..", &format!("init -q --object-format={remote} repo"));
        let url = publish_skill(&env, "one");
        env.write("~/.gitconfig", format!("[init]\ndefaultObjectFormat = {default}\n"));
        env.run(&format!("add {url} --yes")).assert_success();
        clear_local_state(&env);
        env.run("apply --locked --yes").assert_success();
        env.write("../repo/skills/pdf/SKILL.md", format_skill("pdf", "two"));
        env.run_git("../repo", "commit -q -a -m change");
        env.run("update --yes").assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "two"));
    }
}

#[test]
fn conditional_settings_of_the_project_apply() {
    let (env, url) = create_remote();
    env.write("~/work.inc", format!("[url \"{url}\"]\ninsteadOf = file:///work\n"));
    let project = env.root().join("project");
    env.write(
        "~/.gitconfig",
        format!("[includeIf \"gitdir:{}/\"]\npath = work.inc\n", project.display()),
    );
    env.run("add file:///work --yes").assert_exit_code(1);
    env.run_git("", "init -q");
    env.run("add file:///work --yes").assert_success();
}

#[test]
fn ownership_error_includes_the_command_that_git_suggests() {
    let (env, url) = create_remote();
    let mut add = env.build_command(&format!("add {url} --yes"));
    CommandOutput::capture(add.env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1"))
        .assert_exit_code(1)
        .assert_contains("git config --global --add safe.directory");
}
