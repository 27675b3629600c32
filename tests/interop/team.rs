//! Tests a team with one base, three repositories, and two users on different harnesses.

use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};

use crate::support::Harness;

const REPOSITORIES: [&str; 3] = ["api", "web", "docs"];
const LINT: &str = ".claude/skills/lint/SKILL.md";

/// Returns the skill `lint`, whose first and last lines can change independently.
fn format_lint_skill(first_line: &str, last_line: &str) -> String {
    format_skill("lint", &format!("{first_line}\n\nTwo.\n\nThree.\n\nFour.\n\n{last_line}"))
}

/// Asserts that git reports no change in `directory`, and that `status --check` exits with `code`.
#[track_caller]
fn assert_status(user: &TestEnv, directory: &str, code: i32) {
    assert_eq!(user.run_git(directory, "status --porcelain"), "");
    user.run(&format!("-C {directory} status --check")).assert_exit_code(code);
}

/// Commits the version `tag` of the base, with `first_line` in its skill.
fn publish_base(author: &TestEnv, tag: &str, first_line: &str) {
    author.write("../base/house/skills/lint/SKILL.md", format_lint_skill(first_line, "Five."));
    author.commit_all("../base");
    author.run_git("../base", &format!("tag {tag}"));
}

#[test]
fn two_users_share_a_base_a_patch_and_two_branches() {
    let (alice, bob) = (test_env!(), test_env!());
    let to_url = |path: &str| format!("file://{}", alice.get_path(path).display());
    let base = "harnesses = ['claude-code']\n[packages.house]\npath = 'house'\n";
    alice.write("../base/providerctl.toml", base).run_git("../base", "init");
    publish_base(&alice, "v1.0.0", "One.");
    // The repository `api` is the project, in which each user starts a harness.
    let directories = [".", "../web", "../docs"];
    for (name, directory) in REPOSITORIES.into_iter().zip(directories) {
        let manifest = format!("# {name}\nextends = ['{}#^1']\n", to_url("../base"));
        alice.write(&format!("{directory}/providerctl.toml"), manifest).run_git(directory, "init");
        alice.run(&format!("-C {directory} apply --yes")).assert_success();
        alice.commit_all(directory);
        assert_status(&alice, directory, 0);
    }

    // Bob uses another harness, and each user has a personal server.
    bob.run_git(".", &format!("clone {} .", to_url("")));
    assert_status(&bob, ".", 0);
    bob.run("mcp add bobs --local --harness codex --yes -- mcp-server-everything").assert_success();
    alice.run("mcp add alices --local --yes -- mcp-server-everything").assert_success();
    assert_status(&bob, ".", 0);
    assert_status(&alice, ".", 0);

    // A patch is preserved by an update of the base, which applies to one repository at a time.
    alice.write(LINT, format_lint_skill("One.", "PATCHED"));
    alice.run("status --check").assert_exit_code(3);
    alice.run("patch lint --yes").assert_success();
    alice.commit_all(".");
    publish_base(&alice, "v1.1.0", "UPDATED");
    publish_base(&alice, "v2.0.0", "TOO-NEW");
    for directory in directories {
        assert_status(&alice, directory, 0);
        alice.run(&format!("-C {directory} update --check")).assert_exit_code(3);
        alice.run(&format!("-C {directory} update --yes")).assert_success();
        alice.commit_all(directory);
        assert_status(&alice, directory, 0);
        assert!(alice.read(&format!("{directory}/{LINT}")).contains("UPDATED"));
    }
    bob.run_git(".", "pull");
    bob.run("apply --yes --locked").assert_success();
    assert_status(&bob, ".", 0);
    assert_eq!(bob.read(".agents/skills/lint/SKILL.md"), format_lint_skill("UPDATED", "PATCHED"));

    // Each user adds a skill on a branch, and Bob merges them.
    for (user, name) in [(&alice, "deploy"), (&bob, "review")] {
        user.run_git(".", &format!("checkout -b {name}"));
        user.write(&format!("skills/{name}/SKILL.md"), format_skill(name, "Go."));
        user.run(&format!("add ./skills/{name} --yes")).assert_success();
        user.commit_all(".");
        assert_status(user, ".", 0);
    }
    let mut pull = bob.build_program_command("git");
    pull.args(
        "-c user.name=test -c user.email=test@example.com pull --no-rebase origin deploy"
            .split(' '),
    );
    CommandOutput::capture(&mut pull).assert_contains("CONFLICT");
    let manifest = bob.read("providerctl.toml");
    let is_marker = |line: &&str| {
        ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker))
    };
    bob.write(
        "providerctl.toml",
        manifest.split_inclusive('\n').filter(|line| !is_marker(line)).collect::<String>(),
    );
    bob.run("status --check").assert_exit_code(3);
    bob.run("apply --yes").assert_success();
    bob.commit_all(".");
    assert_status(&bob, ".", 0);
    alice.run_git(".", &format!("pull {} review", bob.get_path("").display()));
    assert_status(&alice, ".", 0);
    alice.run("disable deploy --local --yes").assert_success();
    assert_status(&alice, ".", 0);

    for (user, harness, server, skills) in [
        (&alice, Harness::Claude, "alices", [true, true, false]),
        (&bob, Harness::Codex, "bobs", [true, true, true]),
    ] {
        let session = harness.run_session(user);
        assert_eq!(session.list_servers(), [server], "{harness:?}");
        let is_listed = |name: &str| match harness {
            // Codex sends the names of skills without their descriptions.
            Harness::Codex => session.list_skills().iter().any(|skill| skill == name),
            _ => session.get_context().contains(&format!("The {name} skill.")),
        };
        assert_eq!(["lint", "review", "deploy"].map(is_listed), skills, "{harness:?}");
    }
}
