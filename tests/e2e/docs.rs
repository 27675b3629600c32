//! Tests that the docs match the binary. `PROVIDERCTL_BLESS=1` rewrites the generated pages.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use providerctl_tests::{CommandOutput, Node, TestEnv, Tree, test_env};

fn get_repo_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub(crate) fn read_page(path: &str) -> String {
    fs::read_to_string(get_repo_path(path)).unwrap()
}

/// Returns the fenced code blocks of `language` in the page at `path`.
pub(crate) fn read_code_blocks(path: &str, language: &str) -> Vec<String> {
    let text = read_page(path);
    let fenced_blocks = text.split("```").skip(1).step_by(2);
    fenced_blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect()
}

fn assert_generated(path: &str, expected: &str) {
    if env::var_os("PROVIDERCTL_BLESS").is_some() {
        fs::write(get_repo_path(path), expected).unwrap();
    }
    assert!(
        read_page(path) == expected,
        "{path} is out of date: run this with PROVIDERCTL_BLESS=1"
    );
}

/// Creates an environment whose project is a copy of `examples/project`.
fn create_example_env() -> TestEnv {
    let env = test_env!();
    for (path, node) in &Tree::snapshot(&get_repo_path("examples/project")).0 {
        match node {
            Node::File(_, bytes)
                if path.starts_with("team/") || path.starts_with("providerctl.") =>
            {
                _ = env.write(path, bytes)
            }
            _ => {}
        }
    }
    env
}

#[test]
fn the_example_applies_and_does_not_modify_the_home_directory() {
    let env = create_example_env();
    let lockfile = env.read("providerctl.lock");
    env.run("apply --yes").assert_success();
    assert_eq!(Tree::snapshot(&env.get_path("~")), Tree::default());
    assert_eq!(env.read("providerctl.lock"), lockfile, "the example lockfile is out of date");
}

/// Commits the repository of the README's transcript, with a commit id that never varies.
fn publish_readme_skills(env: &TestEnv) {
    let directory = "../hosts/github.com/acme/skills";
    for (name, description) in
        [("pdf", "Reads and fills in PDF forms."), ("xlsx", "Edits a spreadsheet.")]
    {
        let text = format!("---\nname: {name}\ndescription: {description}\n---\n");
        env.write(&format!("{directory}/skills/{name}/SKILL.md"), text);
    }
    let script = "git init -q && git add -A && git -c user.name=acme -c user.email=acme@example.com commit -qm skills";
    let mut shell = env.build_program_command("sh");
    shell
        .envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2026-01-01T00:00:00Z")));
    CommandOutput::capture(shell.args(["-c", script]).current_dir(env.get_path(directory)))
        .assert_success();
}

#[test]
fn the_readme_transcript_is_what_the_commands_print() {
    let env = crate::add::create_hosts();
    publish_readme_skills(&env);
    // Exactly two harnesses are detected, regardless of the programs on this machine.
    let git_path =
        CommandOutput::capture(env.build_program_command("sh").args(["-c", "command -v git"]))
            .stdout;
    env.symlink("../bin/git", git_path.trim());
    for program in ["../bin/claude", "../bin/codex"] {
        env.write(program, "").chmod(program, 0o755);
    }
    let packages = serde_json::json!({ "packages": {
        "node_modules/@acme/tracker-mcp":
            { "version": "1.4.0", "integrity": "sha512-a", "bin": { "tracker-mcp": "index.js" } },
        "node_modules/@acme/client": { "version": "2.0.0", "integrity": "sha512-b" },
    } });
    env.write("../bin/npm", format!("#!/bin/sh\necho '{packages}' > package-lock.json"));
    env.chmod("../bin/npm", 0o755);
    let transcript = read_code_blocks("README.md", "console").concat();
    assert!(transcript.starts_with("$ providerctl "));
    let commands = transcript.lines().filter_map(|line| line.strip_prefix("$ providerctl "));
    let run_command = |args| {
        let mut command = env.build_command(args);
        command.env("PATH", env.get_path("../bin")).env("TRACKER_TOKEN", "secret");
        format!(
            "$ providerctl {args}\n{}",
            CommandOutput::capture(&mut command).assert_success().text()
        )
    };
    let actual = Vec::from_iter(commands.map(run_command)).join("\n");
    assert_generated("README.md", &read_page("README.md").replace(&transcript, &actual));
}

#[test]
fn the_manifest_and_the_policy_in_the_reference_work() {
    let [manifest, policy] = &read_code_blocks("docs/manifest.md", "toml")[..] else {
        panic!("expected two examples")
    };
    let env = create_example_env();
    env.write("providerctl.toml", manifest).write("../policy.toml", policy);
    env.run("apply --yes --policy ../policy.toml")
        .assert_success()
        .assert_contains("team-notes")
        .assert_contains("confined to network.access")
        .assert_not_contains("explain");
}

#[test]
fn the_manifest_schema_is_up_to_date() {
    assert_generated(
        "docs/manifest.schema.json",
        &test_env!().run("schema").assert_success().stdout,
    );
}

#[test]
fn the_api_schema_is_up_to_date() {
    assert_generated(
        "docs/daemon.openrpc.json",
        &test_env!().run("schema --api").assert_success().stdout,
    );
}

/// Returns every leaf subcommand with its help text.
pub(crate) fn list_commands(env: &TestEnv) -> Vec<(String, String)> {
    let (mut pending_commands, mut leaf_commands) = (vec![String::new()], Vec::new());
    while let Some(command) = pending_commands.pop() {
        let help = env.run(&format!("{command} -h")).assert_success().stdout;
        let section_text: String = (help.split_inclusive("\n\n"))
            .filter_map(|section| Some(section.split_once("ommands:\n")?.1))
            .collect();
        if section_text.is_empty() {
            leaf_commands.push((command.trim().to_owned(), help));
            continue;
        }
        let names =
            section_text.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        pending_commands.extend(names.rev().map(|name| format!("{command} {name}")));
    }
    leaf_commands
}

/// Returns `help` without the options that all commands share.
fn strip_shared_options(help: &str) -> String {
    let lines = help.lines().map(str::trim_end).filter(|line| !line.starts_with("  -h, --help"));
    let text = lines.collect::<Vec<_>>().join("\n");
    let is_shared = |section: &str| section == "Options:" || section.starts_with("Global options:");
    text.split("\n\n").filter(|section| !is_shared(section)).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn every_command_has_an_example_and_is_in_the_reference() {
    let mut reference = "# Commands\n\nThis page is generated from `--help`. [Output](output.md) has the options that \
        every command takes,\nthe exit statuses and the JSON documents.\n"
        .to_owned();
    for (command, help) in list_commands(&test_env!()) {
        assert!(help.contains("\nExample"), "`{command} --help` has no example");
        reference +=
            &format!("\n## `{command}`\n\n```text\n{}\n```\n", strip_shared_options(&help));
    }
    assert_generated("docs/commands.md", &reference);
}

#[test]
fn every_link_between_pages_resolves() {
    let pages = ["", "docs"]
        .into_iter()
        .flat_map(|dir| fs::read_dir(get_repo_path(dir)).unwrap())
        .map(|entry| entry.unwrap().path());
    for path in pages.filter(|path| path.extension().is_some_and(|ext| ext == "md")) {
        let text = fs::read_to_string(&path).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.is_empty() && !link.contains("://")) {
            assert!(path.with_file_name(link).exists(), "{} links to {link}", path.display());
        }
    }
}
