//! Tests the manifest's `gitignore`, and the prompt of `init`.

use providerctl_tests::{TestEnv, format_skill, test_env};

use crate::terminal::Terminal;

const MANIFEST: &str = "harnesses = ['claude-code', 'codex']\n[packages.team]\npath = '../team'\n";

fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", format!("gitignore = true\n{MANIFEST}"))
        .write_skill("pdf", "Read.")
        .write("../team/agents/critic.md", "---\ndescription: Reviews\n---\nReview.\n")
        .write("../team/instructions/style.md", "Be brief.\n")
        .run_git("", "init -q");
    env
}

#[test]
fn git_ignores_all_outputs_except_shared_and_adopted_files() {
    let env = create_project();
    env.write_skill("adopted", "Text.")
        .write(".claude/skills/adopted/SKILL.md", format_skill("adopted", "Text."))
        .write(".claude/skills/pdf-mine/SKILL.md", format_skill("pdf-mine", "Text."))
        .write("web/.claude/skills/pdf/SKILL.md", format_skill("pdf", "Text."));
    env.run("apply --yes").assert_success();
    let untracked_files = env.run_git("", "ls-files --others --exclude-standard");
    let expected = [
        ".claude/skills/adopted/SKILL.md",
        ".claude/skills/pdf-mine/SKILL.md",
        ".gitignore",
        "AGENTS.md",
        "providerctl.lock",
        "providerctl.toml",
        "web/.claude/skills/pdf/SKILL.md",
    ];
    assert_eq!(Vec::from_iter(untracked_files.lines()), expected);
    env.run("status --check").assert_success();

    env.write(".gitignore", "").run("status --check").assert_exit_code(3);
    env.delete("../team/agents").run("apply --yes").assert_success();
    assert!(
        env.read(".gitignore").contains("/pdf\n") && !env.read(".gitignore").contains("critic")
    );
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".gitignore"));
}

#[test]
fn the_users_rules_keep_every_byte_through_undo_and_removal_of_the_key() {
    for rules in ["target\n", "\u{feff}target\r\n*.log", "# providerctl: installed files\nmine\n"] {
        let env = create_project();
        env.write(".gitignore", rules).run("apply --yes").assert_success();
        env.run_git("", "check-ignore .agents/skills/pdf/SKILL.md");
        env.run("status --check").assert_success();
        env.write(".gitignore", env.read(".gitignore") + "later");
        env.run("undo --yes").assert_success();
        assert_eq!(env.read(".gitignore"), format!("{rules}later"));

        env.run("apply --yes").assert_success();
        env.write("providerctl.toml", MANIFEST).run("apply --yes").assert_success();
        assert_eq!(env.read(".gitignore"), format!("{rules}later"));
    }
}

#[test]
fn a_symlinked_file_is_an_error_only_with_the_key() {
    let env = create_project();
    env.write("../rules", "target\n").symlink(".gitignore", "../rules");
    env.run("apply --yes").assert_exit_code(1).assert_contains("regular file");
    env.write("providerctl.toml", MANIFEST).run("apply --yes").assert_success();
    assert_eq!(env.read("../rules"), "target\n");
}

#[test]
fn init_prompts_only_on_a_terminal() {
    let env = test_env!();
    let has_key = || {
        let manifest = env.read("providerctl.toml");
        env.delete("providerctl.toml");
        manifest.contains("gitignore = true")
    };
    for (answer, expected) in [("y\n", true), ("\n", false)] {
        let mut terminal = Terminal::start(&env, "init --harness codex");
        terminal.wait_for_text("out of git?");
        terminal.send_keys(answer, "wrote");
        assert_eq!((terminal.wait_for_exit(), has_key()), (Some(0), expected));
    }
    for (args, expected) in [("init", false), ("init --gitignore", true)] {
        env.run(args).assert_success();
        assert_eq!(has_key(), expected);
    }
}
