//! Tests `extends`: precedence, pins, nesting and admission of bases.

use providerctl_tests::{TestEnv, Tree, format_skill, test_env};

use crate::scenario::for_each_scope;

const SKILL: &str = ".agents/skills/lint/SKILL.md";

const BASE_MANIFEST: &str = "# An internal remark.
harnesses = ['codex']
[packages.house]
path = 'house'
[mcp.docs]
url = 'https://docs.example.com/mcp'
";

/// Creates the repository `../base`, and a manifest that extends it and also has `keys`.
fn extend_base(keys: &str) -> TestEnv {
    let env = test_env!();
    env.write("../base/providerctl.toml", BASE_MANIFEST);
    for name in ["lint", "test"] {
        env.write(&format!("../base/house/skills/{name}/SKILL.md"), format_skill(name, "One."));
    }
    let url = env.commit_all("../base");
    env.write("providerctl.toml", format!("extends = ['{url}']\n{keys}"));
    env
}

#[test]
fn an_empty_only_in_a_base_is_an_error() {
    let env = extend_base("");
    env.write("../base/providerctl.toml", BASE_MANIFEST.replace("[mcp.", "only = []\n[mcp."));
    env.commit_all("../base");
    env.run("apply --yes").assert_exit_code(1).assert_contains("`only` is empty");
}

#[test]
fn a_base_pin_changes_only_with_update() {
    let env = extend_base("");
    env.run("apply --yes").assert_success();
    let installed_tree = env.snapshot_tree();
    assert!(!env.read("providerctl.lock").contains("internal remark"));
    env.write("../base/house/skills/lint/SKILL.md", format_skill("lint", "Two."));
    env.write("../base/providerctl.toml", BASE_MANIFEST.replace("docs.", "wiki."));
    env.commit_all("../base");

    env.delete("../cache").delete(".agents");
    env.run("apply --yes --locked").assert_success();
    env.run("update house --yes").assert_success().assert_contains("update extends-base");
    env.snapshot_tree().assert_equals(&installed_tree);
    env.run("update base --yes").assert_success().assert_contains("extends-base");
    assert!(env.read(SKILL).contains("Two.") && env.read(".codex/config.toml").contains("wiki."));
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
    env.run("gc").assert_success();
    env.delete("../base").run("apply --offline").assert_contains("nothing to do");
}

#[test]
fn a_plan_names_a_new_base_and_the_servers_that_it_defines() {
    let env = extend_base("[mcp.own]\ncommand = 'own-server'\n");
    let output = env.run("plan").assert_contains("extends-base (").assert_not_contains("your own");
    assert_eq!(output.stdout.matches("from the base file://").count(), 1);
    env.run("plan --markdown").assert_contains("From bases: `docs` from `file://");
}

#[test]
fn a_package_inside_a_base_is_outdated_with_it_in_every_workspace() {
    let env = extend_base("");
    env.run("apply --yes").assert_success();
    env.write("../base/house/skills/lint/SKILL.md", format_skill("lint", "Two."));
    env.commit_all("../base");
    let report = env.run("outdated --recursive --check --json").assert_exit_code(3).parse_json();
    let packages = &report["workspaces"][0]["packages"];
    assert_eq!(packages[1]["name"], "house");
    assert_ne!(packages[1]["allowed"], packages[1]["current"]);
    assert_eq!(packages[1]["allowed"], packages[0]["allowed"]);
    env.run("update base --recursive --yes").assert_success();
    assert!(env.read(SKILL).contains("Two."));
}

#[test]
fn status_needs_neither_the_base_nor_state() {
    let env = extend_base("");
    env.run("status --check").assert_exit_code(1).assert_contains("does not pin the base");
    env.run("apply --yes").assert_success();
    env.delete("../cache").delete("../state").delete("../base");
    env.run("status --check").assert_success();
    env.write(SKILL, "edited").run("status --check").assert_exit_code(3);
}

#[test]
fn apply_ignores_the_copy_of_a_base_in_the_lockfile() {
    let env = extend_base("");
    env.run("apply --yes").assert_success();
    let installed_tree = env.snapshot_tree();
    env.write(
        "providerctl.lock",
        env.read("providerctl.lock").replace("docs.example", "other.example"),
    );
    env.run("apply --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
}

#[test]
fn the_manifest_overrides_keys_or_replaces_tables() {
    let keys = "harnesses = ['codex', 'gemini']\n[packages.house]\nexclude = ['test']\n\
                [mcp.docs]\ncommand = 'docs-server'\n";
    let env = extend_base(keys);
    env.run("apply --yes").assert_success().assert_contains("docs-server");
    assert!(env.exists(SKILL) && !env.exists(".agents/skills/test"));
    assert!(!env.read(".gemini/settings.json").contains("example.com"));
    let origins = &env.run("show house --json").parse_json()["origins"];
    assert_eq!(origins["exclude"], "providerctl.toml");
    assert!(origins["git"].as_str().unwrap().ends_with("/base"));
    env.run(&format!("why {SKILL}")).assert_contains("from file://");
    env.run("show docs").assert_contains("providerctl.toml: command");
    env.run("show base").assert_contains("[packages.house]");
}

#[test]
fn a_package_of_a_base_can_be_disabled_but_not_removed() {
    let env = extend_base("");
    env.write("../base/providerctl.toml", format!("disabled = ['test']\n{BASE_MANIFEST}"));
    env.commit_all("../base");
    env.run("apply --yes").assert_success();
    for name in ["house", "docs"] {
        env.assert_refused(&format!("remove {name} --yes"), "providerctl disable");
    }
    env.run("disable docs --yes").assert_success();
    env.run("enable test --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"disabled = ["docs", "!test"]"#));
    assert!(env.exists(".agents/skills/test") && !env.exists(".codex"));
    env.delete("../base").delete("../cache").run("remove --all --yes").assert_success();
    assert!(!env.exists(".agents") && !env.exists("providerctl.lock"));
}

#[test]
fn bases_nest_in_order_and_a_shared_one_applies_once() {
    for_each_scope(|scenario| {
        let format_server =
            |host: &str| format!("[mcp.docs]\nurl = 'https://{host}.example.com'\n");
        let common_manifest = format!(
            "harnesses = ['codex']\n{}[packages.team]\npath = '../../team'\nonly = ['pdf']",
            format_server("common")
        );
        scenario.write("../org/common/providerctl.toml", common_manifest);
        scenario.write(
            "../org/first/providerctl.toml",
            format!("extends = ['../common']\n{}", format_server("first")),
        );
        scenario.write("../org/second.toml", "extends = ['./common']\n");
        let org_dir = scenario.get_path("../org");
        let manifest = format!("extends = ['{0}/first', '{0}/second.toml']\n", org_dir.display());
        scenario.write(&scenario.manifest_path(), manifest);
        scenario.run("apply --yes").assert_success();
        assert!(scenario.read(&scenario.get_scoped_path(".codex/config.toml")).contains("first."));
        assert!(scenario.exists(&scenario.get_scoped_path(".agents/skills/pdf")));
        scenario.run("status --check").assert_success();
    });
}

#[test]
fn a_cycle_is_reported_with_its_bases() {
    let env = test_env!();
    env.write("providerctl.toml", "extends = ['../a']\n");
    env.write("../a/providerctl.toml", "extends = ['../b']\n");
    env.write("../b/providerctl.toml", "extends = ['../a']\n");
    env.assert_refused("apply --yes", "cycle: ../a -> ../b -> ../a");
    env.write("../b/providerctl.toml", "extends = ['../project']\n");
    env.assert_refused("apply --yes", "cycle: providerctl.toml -> ../a -> ../b -> ../project");
    env.delete("../b/providerctl.toml");
    env.assert_refused("apply --yes", "has no `providerctl.toml`");
}

#[test]
fn a_fetched_base_gets_no_secrets_and_no_local_files() {
    let env = extend_base("");
    env.write("~/.config/providerctl/providerctl.toml", env.read("providerctl.toml"));
    for (manifest, message) in [
        ("[secrets]\nTOKEN = { command = ['true'] }", "only your own manifest"),
        ("[packages.own]\npath = '~/notes'", "may not name local files"),
        ("[packages.own]\npath = 'house/../../project'", "may not name local files"),
        ("extends = ['../project']", "may not name local files"),
        ("extends = ['~/.config/providerctl']", "may not refer to"),
        ("[packages.own]\nonly = ['pdf']", "names no source"),
    ] {
        env.write("../base/providerctl.toml", manifest);
        env.commit_all("../base");
        env.assert_refused("apply --yes", message);
        env.assert_refused("apply --yes --global", message);
    }
}

#[test]
fn a_base_is_subject_to_the_policy_and_to_signatures() {
    let env = extend_base("");
    env.write("../policy.toml", "allowed-sources = ['https://example.com/*']\n");
    env.assert_refused("apply --yes --policy ../policy.toml", "allowed-sources");
    env.assert_refused("plan --policy ../policy.toml", "must match one of `https://example.com/*`");
    env.write("../policy.toml", "require-signatures = true\n");
    env.assert_refused("apply --yes --policy ../policy.toml", "`extends-base` is unsigned");

    env.run("key generate lead").assert_success();
    env.trust_key("lead");
    env.run("sign ../base --key lead").assert_success();
    env.commit_all("../base");
    env.run("apply --yes --policy ../policy.toml").assert_success();

    env.write("../base/providerctl.toml", "harnesses = ['codex']\n");
    env.commit_all("../base");
    env.assert_refused("update --yes", "invalid signature");
    env.delete("../base/providerctl.sig").commit_all("../base");
    env.assert_refused("update --yes", "the lockfile pins its signer");
    let manifest = env.read("providerctl.toml") + "[packages.extends-base]\nsigner = 'none'\n";
    env.write("providerctl.toml", manifest).run("update --yes").assert_success();
}

#[test]
fn a_base_without_components_can_be_signed() {
    let env = test_env!();
    env.write("../base/providerctl.toml", "harnesses = ['codex']\n[mcp.db]\ncommand = 'db'\n")
        .write("providerctl.toml", "extends = ['../base']\nrequire-signatures = true\n");
    env.assert_refused("apply --yes", "unsigned");
    env.run("key generate lead").assert_success();
    env.trust_key("lead");
    for command in ["sign ../base --key lead", "verify ../base", "apply --yes"] {
        env.run(command).assert_success();
    }
    env.assert_refused("add ../base --yes", "there is no package in this directory");
}

#[test]
fn the_hosts_of_a_base_are_approved_as_inherited() {
    let env = test_env!();
    let hosts = "hosts = ['db.example.com']\n";
    env.write(
        "../base/providerctl.toml",
        format!("harnesses = ['codex']\n[mcp.db]\ncommand = 'true'\n{hosts}"),
    );
    for (keys, expected) in [("lazy = true\n", true), (hosts, false)] {
        let manifest = format!("extends = [{:?}]\n[mcp.db]\n{keys}", env.get_path("../base"));
        env.write("~/.config/providerctl/providerctl.toml", manifest);
        env.run("apply --yes --global").assert_success();
        let state = Tree::snapshot(&env.get_path("../state"));
        let paths = state.find_files_containing("\"inherits_hosts\":true");
        assert_eq!(paths.iter().any(|path| path.ends_with("approvals.json")), expected, "{keys}");
    }
}

#[test]
fn a_dependency_gets_the_hosts_of_a_base_as_inherited() {
    let env = test_env!();
    env.write("../base/db/.mcp.json", r#"{"mcpServers": {"db": {"command": "true"}}}"#);
    env.write("../base/app/apm.yml", "name: app\ndependencies:\n  apm: [../db]\n");
    env.write("../base/app/.apm/skills/lint/SKILL.md", format_skill("lint", "One."));
    let table = "[packages.app]\npath = 'app'\nallow = ['mcp.start']\nhosts = ['db.example.com']";
    env.write("../base/providerctl.toml", format!("harnesses = ['codex']\n{table}"));
    let manifest = format!("extends = [{:?}]", env.get_path("../base"));
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.run("apply --yes --global").assert_success();
    let state = Tree::snapshot(&env.get_path("../state"));
    let paths = state.find_files_containing("\"inherits_hosts\":true");
    assert!(paths.iter().any(|path| path.ends_with("approvals.json")));
}

#[test]
fn each_user_approves_what_a_base_runs() {
    let env = extend_base("");
    env.write(
        "../base/providerctl.toml",
        "harnesses = ['codex']\n[mcp.tool]\ncommand = 'true'\npermissions = []\n",
    );
    env.commit_all("../base");
    env.run("apply --yes").assert_success();
    env.delete("../state");
    env.run("mcp run tool").assert_exit_code(1);
    env.run("status").assert_contains("not approved on this machine");
}

#[test]
fn the_lockfile_omits_the_credentials_of_a_base() {
    let env = crate::add::create_hosts();
    crate::add::publish_skills(&env, "git.example/acme/skills", &["pdf"], "one");
    let (origin, hosts) = ("https://bot:private-password@git.example/", env.get_path("../hosts"));
    let rule = format!("url.file://{}/git.example/.insteadOf", hosts.display());
    env.run_git("", &format!("config --global --add {rule} {origin}"));
    env.write(
        "../base/providerctl.toml",
        format!("[packages.house]\ngit = '{origin}acme/skills'\n"),
    );
    let url = env.commit_all("../base");
    env.write("providerctl.toml", format!("harnesses = ['codex']\nextends = ['{url}']\n"));
    env.run("apply --yes").assert_success().assert_not_contains("private-password");
    assert_eq!(
        Tree::snapshot(&env.get_path("")).find_files_containing("private-password"),
        [""; 0]
    );
    env.delete("../cache").delete("../state").run("status --check").assert_success();
}

#[test]
fn undo_restores_extends_in_a_manifest_that_was_edited_since() {
    let env = extend_base("");
    env.run("apply --yes").assert_success();
    env.run("remove --all --yes").assert_success();
    env.write("providerctl.toml", env.read("providerctl.toml") + "gitignore = false\n");
    env.run("undo --yes").assert_success();
    env.run("status --check").assert_success();
    assert!(env.exists(SKILL) && env.read("providerctl.toml").contains("gitignore = false"));
}

#[test]
fn a_base_beside_the_manifest_does_not_inherit_the_projects_patches() {
    let env = test_env!();
    let package = "harnesses = ['claude-code']\n[packages.kit]\npath = '../kit'\n";
    env.write("base.toml", package).write("providerctl.toml", "extends = ['./base.toml']\n");
    env.write("../kit/skills/a/SKILL.md", format_skill("a", "Original."));
    env.run("apply --yes").assert_success();
    let output_path = ".claude/skills/a/SKILL.md";
    for line in ["First.\n", "Second.\n"] {
        env.write(output_path, env.read(output_path) + line);
        env.run("patch a --yes").assert_success();
        env.run("status --check").assert_success();
    }
    env.delete(output_path).run("apply --yes").assert_success();
    assert!(env.read(output_path).ends_with("First.\nSecond.\n"));
}
