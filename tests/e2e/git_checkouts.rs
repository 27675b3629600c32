//! Tests of sources in git repositories: ignored files, LFS, submodules and line endings.

use std::fs;

use providerctl_tests::{TestEnv, format_skill, test_env};

const SOURCE_SKILL: &str = "../team/skills/pdf";
const SIGNATURE: &str = "../team/providerctl.sig";

/// The Git LFS pointer to a file whose text is `content`.
const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1
oid sha256:ed7002b439e9ac845f22357d822bac1444730fbdb6016d3ec9432297b9ec9f73
size 7
";

/// Creates the package `../team` with the skills `pdf` and `gif`.
fn create_env() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    for name in ["pdf", "gif"] {
        env.write_skill(name, "Text.");
    }
    env
}

fn write_skill_files(env: &TestEnv, paths: &[&str]) {
    for path in paths {
        env.write(&format!("{SOURCE_SKILL}/{path}"), "text\n");
    }
}

fn sign_source(env: &TestEnv) {
    env.run("key generate release").assert_success();
    env.trust_key("release");
    env.run("sign ../team --key release").assert_success();
}

/// Asserts which files of the skill `pdf` are installed, besides `SKILL.md`.
#[track_caller]
fn assert_installed(env: &TestEnv, expected: &[&str]) {
    let entries = fs::read_dir(env.get_path(".claude/skills/pdf")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != "SKILL.md");
    names.sort();
    assert_eq!(names, expected);
}

#[test]
fn ignored_files_are_not_installed_locked_or_signed() {
    let env = create_env();
    env.write(
        "../team/.gitignore",
        "\u{feff}.env\r\n__pycache__/\r\n*.log\r\n!kept.log\r\ndraft\r\n",
    );
    env.write("~/.config/git/ignore", ".DS_Store\n");
    env.write_skill("draft", "Text.");
    write_skill_files(&env, &[".env", ".DS_Store", "__pycache__/a.pyc", "kept.log", "tracked.log"]);
    env.commit_all("../team");
    env.run_git("../team", "add --force skills/pdf/tracked.log");
    env.write("../team/.git/info/exclude", "private\n");
    write_skill_files(&env, &["private", "untracked"]);
    sign_source(&env);
    env.run("add ../team --yes").assert_success();
    assert_installed(&env, &["kept.log", "tracked.log", "untracked"]);
    for name in [".env", ".DS_Store", "pycache", "draft", "private"] {
        assert!(!env.read("providerctl.lock").contains(name), "{name} is locked");
        assert!(!env.read(SIGNATURE).contains(name), "{name} is signed");
    }
    write_skill_files(&env, &["new.log"]);
    env.run("verify ../team").assert_success();
}

#[test]
fn changed_rules_and_index_invalidate_the_cache() {
    let env = create_env();
    env.commit_all("../team");
    write_skill_files(&env, &["notes"]);
    env.run("add ../team/skills --yes").assert_success();
    let assert_applies = |expected: &[&str]| {
        env.run("apply --yes").assert_success();
        assert_installed(&env, expected);
    };
    for file in [".gitignore", "skills/.gitignore", "skills/pdf/.gitignore", ".git/info/exclude"] {
        let file = format!("../team/{file}");
        env.write(&file, ".gitignore\nnotes\n");
        assert_applies(&[]);
        env.write(&file, ".gitignore\n");
        assert_applies(&["notes"]);
        env.delete(&file);
    }
    env.write("../team/.gitignore", "notes\n");
    assert_applies(&[]);
    env.run_git("../team", "add --force skills/pdf/notes");
    assert_applies(&["notes"]);

    env.write("../bin/git", "#!/bin/sh\nexit 1\n").chmod("../bin/git", 0o755);
    assert_applies(&["notes"]);
    write_skill_files(&env, &["notes"]);
    env.run("apply --yes").assert_exit_code(1).assert_contains("files that git tracks");
}

#[test]
fn source_that_is_ignored_or_outside_git_installs() {
    let outer_rules = [None, Some("team/\n"), Some("*\n"), Some("team/*\n")];
    for (rules, arguments) in outer_rules.into_iter().flat_map(|rules| {
        ["../team", "../ --subdir team --name team"].map(|arguments| (rules, arguments))
    }) {
        let env = create_env();
        if let Some(rules) = rules {
            env.write("../.gitignore", rules).run_git("../", "init -q");
        }
        env.write("../team/.gitignore", ".env\n");
        write_skill_files(&env, &[".env", "notes"]);
        env.run(&format!("add {arguments} --yes")).assert_success();
        assert_installed(&env, &["notes"]);
    }
}

#[test]
fn symlink_does_not_expose_an_ignored_file() {
    let env = create_env();
    env.write("../team/.gitignore", ".env\n").write("../team/.env", "KEY=secret\n");
    env.symlink("../team/skills/pdf/config", "../../.env");
    env.run("add ../team --yes").assert_success().assert_contains("git ignores");
    assert!(!env.exists(".claude/skills/pdf"));
}

#[test]
fn ignore_rules_cannot_hide_a_signed_file() {
    let env = create_env();
    write_skill_files(&env, &["notes"]);
    sign_source(&env);
    env.write("../team/skills/.gitignore", ".gitignore\nnotes\n");
    env.run("add ../team --yes").assert_success();
    assert_installed(&env, &["notes"]);
    env.write("../team/skills/pdf/notes", "changed");
    env.run("verify ../team").assert_exit_code(1).assert_contains("notes` was changed");
}

#[test]
fn lfs_pointer_invalidates_only_its_component() {
    for is_fetched in [true, false] {
        let env = create_env();
        env.write("../team/skills/pdf/form.docx", LFS_POINTER);
        let url = env.commit_all("../team");
        let source = if is_fetched { &url } else { "../team" };
        env.run(&format!("add {source} --only pdf --yes")).assert_exit_code(1);
        env.run(&format!("add {source} --yes"))
            .assert_success()
            .assert_contains("form.docx")
            .assert_contains("Git LFS pointer");
        assert!(env.exists(".claude/skills/gif") && !env.exists(".claude/skills/pdf"));
    }
}

#[test]
fn lfs_pointer_does_not_substitute_for_a_signed_file() {
    let env = create_env();
    env.write("../team/skills/pdf/form.docx", "content");
    sign_source(&env);
    env.write("../team/skills/pdf/form.docx", LFS_POINTER);
    env.run("add ../team --yes").assert_exit_code(1).assert_contains("its signed content is not");
}

#[test]
fn lfs_pointer_is_refused_as_a_prompt_and_in_a_package_root() {
    let env = create_env();
    env.write("../team/commands/ship.md", LFS_POINTER).write("../team/bin/server", LFS_POINTER);
    env.write("../team/.mcp.json", r#"{"db": {"command": "${CLAUDE_PLUGIN_ROOT}/bin/server"}}"#);
    env.run("add ../team --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"exclude = ["command:ship", "mcp:db"]"#));
}

#[test]
fn missing_submodule_invalidates_its_component() {
    for (path, selector) in [
        ("skills/pdf/deps/lib", "skill:pdf"),
        ("skills/lib", "skill:lib"),
        ("agents", "file:agents"),
    ] {
        let env = create_env();
        env.write("../team/.gitmodules", format!("[submodule \"lib\"]\n\tpath = {path}\n"));
        env.write(&format!("../team/{path}/SKILL.md"), format_skill("lib", "Text."));
        env.commit_all(&format!("../team/{path}"));
        let url = env.commit_all("../team");
        env.run_git("", "clone -q ../team ../clone");
        env.run("validate ../team").assert_success();
        env.run("validate ../clone").assert_exit_code(1).assert_contains(selector);
        env.run(&format!("add {url} --yes")).assert_success().assert_contains("git submodule");
        let (manifest, exclusion) =
            (env.read("providerctl.toml"), format!("exclude = [\"{selector}\"]"));
        assert!(manifest.contains(&exclusion), "{manifest}");

        // Version 0.1.0 cached no directory for a submodule.
        for pin in fs::read_dir(env.get_path("../cache/providerctl/sources-v1")).unwrap() {
            _ = fs::remove_dir(pin.unwrap().path().join("team").join(path));
        }
        env.write("providerctl.toml", manifest.replace(&exclusion, ""));
        env.run("apply --offline --yes").assert_exit_code(1).assert_contains(selector);
    }
}

#[test]
fn signature_is_the_same_in_lf_and_crlf_checkouts() {
    for (autocrlf, attributes) in [("true", ""), ("false", "*.md text eol=crlf\n")] {
        let env = create_env();
        env.write("../team/.gitattributes", format!("{attributes}*.bin -text\n"));
        env.write("../team/skills/pdf/data.bin", "a\r\nb\n");
        sign_source(&env);
        env.commit_all("../team");
        env.run_git("", &format!("clone -q -c core.autocrlf={autocrlf} ../team ../clone"));
        assert!(env.read("../clone/skills/pdf/SKILL.md").contains("\r\n"));
        env.run("verify ../clone").assert_success();
        env.run("sign ../clone --key release").assert_success();
        assert_eq!(env.read("../clone/providerctl.sig"), env.read(SIGNATURE));

        env.write("../clone/skills/pdf/data.bin", "a\r\nb\r\n");
        env.run("verify ../clone").assert_exit_code(1).assert_contains("data.bin` was changed");
    }
}

#[test]
fn line_endings_that_git_does_not_convert_are_signed() {
    let env = create_env();
    sign_source(&env);
    env.write("../team/skills/pdf/SKILL.md", format_skill("pdf", "Text.").replace('\n', "\r\n"));
    env.run("verify ../team").assert_exit_code(1).assert_contains("SKILL.md` was changed");
    let url = env.commit_all("../team");
    env.run("verify ../team").assert_exit_code(1);
    env.run(&format!("add {url} --yes")).assert_exit_code(1).assert_contains("was changed");
}

/// Version 0.1.0 ignored nothing and converted nothing, as `sign` does outside a repository.
#[test]
fn signature_of_the_working_tree_bytes_still_verifies() {
    let env = create_env();
    env.write("../team/skills/pdf/debug.log", "a\r\n").write("../team/skills/pdf/notes", "a\r\n");
    sign_source(&env);
    env.write("~/.gitconfig", "[core]\nautocrlf = true\n").write("~/.config/git/ignore", "*.log\n");
    env.commit_all("../team");
    env.run("verify ../team").assert_success();
    env.run("add ../team --yes").assert_success();
    assert_eq!(env.read(".claude/skills/pdf/notes"), "a\r\n");
}

#[test]
fn signature_covers_what_npm_packs_from_a_checkout() {
    let env = create_env();
    let files = ["package.json", "providerctl.sig", "skills/pdf/SKILL.md", "skills/pdf/built.js"];
    let packed_files = files.map(|path| serde_json::json!({"path": path, "mode": 0o644}));
    let report = serde_json::json!([{"files": packed_files}]);
    env.write("../bin/npm", format!("#!/bin/sh\necho '{report}'\n")).chmod("../bin/npm", 0o755);
    env.write("~/.gitconfig", "[core]\nautocrlf = true\n");
    env.write("../team/package.json", "{\"name\": \"team\", \"version\": \"1.0.0\"}\r\n");
    env.write("../team/.gitignore", ".env\n*.js\n");
    write_skill_files(&env, &[".env", "built.js"]);
    env.commit_all("../team");
    sign_source(&env);
    assert!(!env.read(SIGNATURE).contains(".env"));
    let url = env.commit_all("../team");
    for path in files {
        env.write(&format!("../unpacked/{path}"), env.read(&format!("../team/{path}")));
    }
    env.run("verify ../team").assert_success();
    env.run("verify ../unpacked").assert_success();
    env.run(&format!("add {url} --yes")).assert_success();
    env.run("remove team --yes").assert_success();
    env.run("add ../unpacked --yes").assert_success();
    assert_installed(&env, &["built.js"]);
}
