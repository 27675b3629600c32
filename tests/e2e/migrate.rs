//! Tests of `migrate` that apply to every tool, and to the files of `skills` and Claude Code.

mod apm;
mod kasetto;

use protocol::Digest;
use providerctl_tests::{CommandOutput, TestEnv, Tree, format_skill};
use serde_json::{Value, json};

use crate::add::{
    commit_hosted, create_hosts, list_skills, publish_marketplace, publish_skills,
    register_marketplace,
};
use crate::personal::read_local_servers;

const REPOSITORY: &str = "github.com/acme/skills";
const PDF: &str = ".claude/skills/pdf/SKILL.md";

/// Migrates with `options`, and asserts that the plan is then empty and `commit` is pinned, that a
/// second migration changes nothing, and that `undo` restores every file. Then migrates again.
#[track_caller]
fn assert_migrates(env: &TestEnv, options: &str, commit: &str) {
    let run_with_options = |args: &str| env.run(&format!("{args} {options}")).assert_success();
    let take_snapshot = || {
        let mut tree = env.snapshot_tree();
        tree.0.retain(|path, _| !path.starts_with("~/.config"));
        tree
    };
    let before = take_snapshot();
    run_with_options("migrate --yes");
    run_with_options("plan --check");
    run_with_options("status").assert_contains(&commit[..10]);
    let migrated_tree = take_snapshot();
    run_with_options("migrate --yes");
    assert_eq!(take_snapshot(), migrated_tree);
    run_with_options("undo --yes");
    assert_eq!(take_snapshot(), before);
    run_with_options("migrate --yes");
}

/// Installs `name` as `skills add` does for Claude Code and Codex.
fn install_linked_skill(env: &TestEnv, name: &str, body: &str) {
    env.write(&format!(".agents/skills/{name}/SKILL.md"), format_skill(name, body));
    env.symlink(&format!(".claude/skills/{name}"), format!("../../.agents/skills/{name}"));
}

fn build_skills_entry(name: &str) -> Value {
    json!({ "source": "acme/skills", "sourceType": "github", "skillPath": format!("skills/{name}/SKILL.md") })
}

#[test]
fn skills_without_a_recorded_commit_are_pinned_to_a_commit_with_their_content() {
    let env = create_hosts();
    let first_commit = publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "one");
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "two");
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx", "docx"], "three");
    install_linked_skill(&env, "pdf", "one");
    install_linked_skill(&env, "xlsx", "two");
    let skills = json!({ "pdf": build_skills_entry("pdf"), "xlsx": build_skills_entry("xlsx") });
    env.write("skills-lock.json", format!("\u{feff}{}", json!({ "version": 1, "skills": skills })));
    assert_migrates(&env, "", &first_commit);
    assert_eq!(env.read(PDF), format_skill("pdf", "one"));
    assert_eq!(env.read(".claude/skills/xlsx/SKILL.md"), format_skill("xlsx", "two"));

    env.run("update --yes").assert_success();
    assert_eq!(env.read(PDF), format_skill("pdf", "three"));
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
    env.run("remove pdf --yes").assert_success();
    assert!(!env.exists(".agents/skills/pdf/SKILL.md"));
}

#[test]
fn an_edited_skill_is_a_conflict_and_an_unreachable_source_can_be_excluded() {
    let env = create_hosts();
    let mut entry = build_skills_entry("pdf");
    entry["commit"] = publish_skills(&env, REPOSITORY, &["pdf"], "one").into();
    let text = format_skill("pdf", "one");
    entry["computedHash"] = Digest::of(format!("SKILL.md\0{}\0{text}", text.len())).to_hex().into();
    let skills = json!({
        "pdf": entry,
        "gone": { "source": "acme/gone", "sourceType": "github" },
        "odd": { "source": "x", "sourceType": "download" },
    });
    env.run("migrate --yes").assert_exit_code(1).assert_contains("found nothing to migrate");
    env.write("skills-lock.json", "{")
        .run("migrate --yes")
        .assert_exit_code(1)
        .assert_contains("skills-lock.json:1");
    env.write("skills-lock.json", json!({ "version": 2, "skills": skills }).to_string());
    install_linked_skill(&env, "pdf", "mine");
    let before = env.snapshot_tree();
    env.run("migrate --yes").assert_exit_code(1).assert_contains("--exclude gone");
    env.run("migrate --yes --exclude gone")
        .assert_exit_code(1)
        .assert_contains("`odd` is not migrated")
        .assert_contains("--on-conflict");
    assert_eq!(env.snapshot_tree(), before);

    // The recorded hash proves that this copy is the tool's, so removal deletes it.
    env.write(PDF, text).run("migrate --yes --exclude gone").assert_success();
    env.run("remove pdf --yes").assert_success();
    assert!(!env.exists(".agents/skills/pdf/SKILL.md"));
}

#[test]
fn a_kept_edit_blocks_no_other_command_and_becomes_a_patch() {
    // The installed skill has a repair in the last line, which the other tool's copy lacks.
    const BODY: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n`#REF!`, `#NAME?`";
    let env = create_hosts();
    let mut entry = build_skills_entry("pdf");
    entry["commit"] = publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], BODY).into();
    env.write("skills-lock.json", json!({ "version": 2, "skills": { "pdf": entry } }).to_string());
    install_linked_skill(&env, "pdf", &BODY.replace("one", "mine"));
    env.assert_refused("migrate --yes", "providerctl patch");
    env.run("migrate --yes --on-conflict keep").assert_success();
    for args in ["add acme/skills@xlsx --yes", "mcp add docs --yes -- docs-server"] {
        env.run(args).assert_success().assert_contains("kept:");
    }
    env.run("disable pdf --yes").assert_success();
    env.assert_refused("enable pdf --yes", "is not managed");
    env.run("enable pdf --yes --on-conflict keep").assert_success();

    let kept_tree = env.snapshot_tree();
    env.run("patch pdf --yes").assert_success();
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&kept_tree);
    env.run("patch pdf --yes").assert_success();
    env.run("status --check").assert_success();
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], &BODY.replace("five", "theirs"));
    env.run("update --yes").assert_success();
    assert!(env.read(PDF).contains("mine") && env.read(PDF).contains("theirs"));
    assert!(env.read(PDF).contains("#REF! `"));
    env.run("remove pdf --yes").assert_success();
    assert!(!env.exists(".agents/skills/pdf/SKILL.md"));
}

#[test]
fn a_plugin_in_another_repository_is_pinned_at_its_own_commit() {
    let env = create_hosts();
    let commit = publish_skills(&env, REPOSITORY, &["pdf"], "one");
    publish_skills(&env, REPOSITORY, &["pdf"], "two");
    let entry =
        json!({ "name": "office", "source": { "source": "github", "repo": "acme/skills" } });
    let marketplace = json!({ "name": "acme", "plugins": [entry] }).to_string();
    env.write("../hosts/github.com/acme/market/.claude-plugin/marketplace.json", marketplace);
    commit_hosted(&env, "github.com/acme/market");
    register_marketplace(&env);
    let plugins =
        json!({ "office@acme": [{ "projectPath": env.get_path(""), "gitCommitSha": commit }] });
    env.write(
        "~/.claude/plugins/installed_plugins.json",
        json!({ "plugins": plugins }).to_string(),
    );
    env.write(".claude/settings.json", r#"{"enabledPlugins": {"office@acme": true}}"#);
    env.run("migrate --yes").assert_success();
    assert!(env.read("providerctl.lock").contains(&commit));
    env.run("plan --check").assert_success();
}

#[test]
fn a_claude_code_plugin_is_replaced_and_a_private_servers_token_is_never_lost() {
    const TOKEN: &str = "tk9Qm2Xv7Lp4Zr8Wn3Bd6";
    let env = create_hosts();
    let commit = publish_marketplace(&env, "one");
    publish_marketplace(&env, "two");
    register_marketplace(&env);
    let plugins = json!({ "office@acme": [{ "scope": "user", "gitCommitSha": commit }] });
    let enabled_plugins = json!({ "office@acme": true, "review@acme": false });
    let server = json!({ "type": "stdio", "command": "track", "env": { "API_TOKEN": TOKEN } });
    let projects =
        json!({ env.get_path("").to_str().unwrap(): { "mcpServers": { "tracker": server } } });
    env.write(
        "~/.claude/plugins/installed_plugins.json",
        json!({ "plugins": plugins }).to_string(),
    )
    .write("~/.claude/settings.json", json!({ "enabledPlugins": enabled_plugins }).to_string())
    .write("~/.claude.json", json!({ "projects": projects }).to_string());
    assert_migrates(&env, "--global", &commit);
    assert_eq!(
        env.read_json("~/.claude/settings.json")["enabledPlugins"],
        json!({ "review@acme": false })
    );
    let count_copies = |body| {
        Tree::snapshot(&env.get_path("~")).find_files_containing(&format_skill("pdf", body)).len()
    };
    assert_eq!((count_copies("one"), count_copies("two")), (1, 0));
    env.run("update --global --yes").assert_success();
    assert_eq!((count_copies("one"), count_copies("two")), (0, 1));

    let original_tree = env.snapshot_tree();
    env.assert_refused("migrate --yes", "export it as `API_TOKEN`");
    env.snapshot_tree().assert_equals(&original_tree);
    let mut config = env.read_json("~/.claude.json");
    config["projects"][env.get_path("").to_str().unwrap()]["mcpServers"]["diary"] =
        json!({ "command": "diary" });
    env.write("~/.claude.json", config.to_string());
    env.run("migrate --yes --diff")
        .assert_success()
        .assert_contains("`tracker` is not migrated")
        .assert_contains("providerctl.local.toml: diary\n")
        .assert_not_contains(TOKEN);
    assert_eq!(read_local_servers(&env)["tracker"], server);

    let mut command = env.build_command("migrate --yes --diff");
    CommandOutput::capture(command.env("API_TOKEN", TOKEN))
        .assert_success()
        .assert_not_contains(TOKEN);
    assert_eq!(read_local_servers(&env)["tracker"]["env"]["API_TOKEN"], "${API_TOKEN}");
    assert!(!env.exists("providerctl.toml") && !env.exists(".mcp.json"));
    assert_eq!(Tree::snapshot(&env.get_path("")).find_files_containing(TOKEN), [""; 0]);
    env.run("migrate --yes").assert_success().assert_contains("nothing to do");
}

#[test]
fn private_servers_and_plugins_of_claude_code_are_migrated_to_the_personal_manifest() {
    let env = create_hosts();
    publish_marketplace(&env, "one");
    register_marketplace(&env);
    let servers =
        json!({ "diary": { "command": "diary-server" }, "My Notes": { "command": "jot" } });
    let projects = json!({ env.get_path("").to_str().unwrap(): { "mcpServers": servers } });
    env.write("~/.claude.json", json!({ "projects": projects }).to_string())
        .write(".claude/settings.json", r#"{"enabledPlugins": {"office@acme": true}}"#)
        .write(".claude/settings.local.json", r#"{"enabledPlugins": {"review@acme": true}}"#)
        .write(".gitignore", "settings.local.json\n.codex\n")
        .write("providerctl.toml", "harnesses = ['codex']\n")
        .write(".codex/config.toml", "[mcp_servers.diary]\ncommand = 'other'\n");
    env.run_git("", "init -q");
    let before = env.snapshot_tree();
    env.run("migrate --yes").assert_exit_code(1).assert_contains(".codex/config.toml");
    env.run("migrate --yes --on-conflict overwrite").assert_success();
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&before);

    env.delete(".codex").run("migrate --yes").assert_success();
    env.run("status --check").assert_success();
    let installed_servers = read_local_servers(&env);
    let names = Vec::from_iter(installed_servers.as_object().unwrap().keys());
    assert_eq!(names, ["diary", "my-notes", "plugin:review:linter"]);
    assert!(!env.exists(".claude/settings.local.json"));
    env.run_git("", "add -A");
    let staged_diff = env.run_git("", "diff --cached");
    assert!(staged_diff.contains("[packages.office]") && staged_diff.contains("\"claude-code\""));
    for private_name in ["diary", "jot", "review"] {
        assert!(!staged_diff.contains(private_name), "{private_name}: {staged_diff}");
    }
}

#[test]
fn an_unedited_copy_at_a_path_that_is_no_longer_used_is_deleted() {
    let env = create_hosts();
    let commit = publish_skills(&env, "git.example/acme/skills", &["pdf", "xlsx", "docx"], "one");
    let mut dependencies = Vec::new();
    for name in ["pdf", "xlsx", "docx"] {
        let (path, skill) = (format!(".cursor/skills/{name}/SKILL.md"), format_skill(name, "one"));
        env.write(&path, &skill);
        dependencies.push(json!({
            "repo_url": "acme/skills", "virtual_path": format!("skills/{name}"),
            "resolved_commit": commit, "deployed_file_hashes": { path: Digest::of(&skill) },
        }));
    }
    let manifest = "targets: [cursor, codex]\ndependencies:\n  apm:
    - git.example/acme/skills/skills/pdf\n    - git.example/acme/skills/skills/xlsx\n";
    env.write("apm.yml", manifest)
        .write("apm.lock.yaml", json!({ "dependencies": dependencies }).to_string())
        .write(".cursor/skills/xlsx/SKILL.md", format_skill("xlsx", "mine"));
    assert_migrates(&env, "", &commit);
    let has_cursor_copy = |name: &str| env.exists(&format!(".cursor/skills/{name}/SKILL.md"));
    assert_eq!(["pdf", "xlsx", "docx"].map(has_cursor_copy), [false, true, true]);
    assert!(env.exists(".agents/skills/pdf/SKILL.md"));
}

#[test]
fn a_path_in_another_tools_lockfile_is_read_only_if_it_is_a_skill_or_a_regular_file() {
    const RULE: &str = ".claude/rules/tone.md";
    let env = create_hosts();
    env.write("../kit/instructions/tone.md", "Be brief.\n").write(RULE, "Mine.\n");
    let skill = json!({ "destination": ".claude/rules", "hash": Digest::of("tone.md\0Mine.\n\0").to_hex() });
    env.write(
        "kasetto.yaml",
        "agent: claude-code\ninstructions: [{source: ../kit, instructions: [tone]}]\n",
    )
    .write("kasetto.lock", json!({ "skills": { "1": skill } }).to_string());
    env.assert_refused("migrate --yes", RULE);

    // The repository ends before the segments of `virtual_path`, regardless of their length in
    // bytes.
    let commit = publish_skills(&env, "git.example/acme/skills", &["pdf"], "one");
    // A read of a FIFO would never return.
    assert!(
        std::process::Command::new("mkfifo").arg(env.get_path("pipe")).status().unwrap().success()
    );
    let record = json!({
        "repo_url": "acme/skills", "virtual_path": "skills/pdf/", "resolved_commit": commit,
        "deployed_file_hashes": { "pipe": Digest::of("") },
    });
    env.write(
        "apm.yml",
        "targets: [claude]\ndependencies: { apm: [git.example/acme/skills/skills/pdf] }\n",
    )
    .write("apm.lock.yaml", json!({ "dependencies": [record] }).to_string());
    env.run("migrate --yes --from apm").assert_success();
    assert_eq!(env.read(PDF), format_skill("pdf", "one"));
}

#[test]
fn a_skill_that_a_package_already_installs_from_the_same_source_is_not_added_again() {
    let env = create_hosts();
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "one");
    install_linked_skill(&env, "pdf", "one");
    install_linked_skill(&env, "xlsx", "one");
    let skills = json!({ "pdf": build_skills_entry("pdf"), "xlsx": build_skills_entry("xlsx") });
    env.write("skills-lock.json", json!({ "version": 1, "skills": skills }).to_string());
    env.run("add acme/skills@pdf --yes").assert_success();
    env.run("migrate --yes").assert_success().assert_contains("new packages: xlsx\n");
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
    env.run("plan --check").assert_success();
}
