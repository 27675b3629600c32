//! Tests `disabled`, and the commands that take the name of an entry or a component.

use providerctl_tests::{
    TestEnv, Tree,
    claude_plugin::{ALLOW, write_plugin},
    format_skill, test_env,
};
use serde_json::json;

use crate::scenario::for_each_scope;

fn has_skill(env: &TestEnv, name: &str) -> bool {
    env.exists(&format!(".agents/skills/{name}/SKILL.md"))
}

/// Installs the entries `docs` (skills `pdf` and `xlsx`) and `web` (skill `css`) from git.
fn install_marketplace() -> TestEnv {
    let env = test_env!();
    let plugins = json!([{"name": "docs", "source": "./docs"}, {"name": "web", "source": "./web"}]);
    let marketplace = json!({"name": "market", "owner": {"name": "Team"}, "plugins": plugins});
    env.write("../market/.claude-plugin/marketplace.json", marketplace.to_string());
    for (entry, skill) in [("docs", "pdf"), ("docs", "xlsx"), ("web", "css")] {
        env.write(
            &format!("../market/{entry}/skills/{skill}/SKILL.md"),
            format_skill(skill, "Go."),
        );
    }
    let url = env.commit_all("../market");
    env.run(&format!("add {url} --only docs,web --harness codex --yes")).assert_success();
    env
}

#[test]
fn disable_and_enable_restore_every_byte() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let installed_tree = scenario.snapshot_tree();
        let skill = scenario.get_scoped_path(".claude/skills/pdf");
        for name in ["team", "pdf", "skill:pdf mcp:tracker", "pdf,tracker"] {
            scenario.run(&format!("disable {name} --yes")).assert_success();
            assert!(!scenario.exists(&skill), "{name}");
            scenario.run("status --check").assert_success();
            scenario.run(&format!("disable {name}")).assert_contains("nothing to do");
            scenario.run("show pdf").assert_contains("disabled by");
            scenario.run("list").assert_contains("disabled ");
            scenario.run(&format!("enable {name} --yes")).assert_success();
            scenario.snapshot_tree().assert_equals(&installed_tree);
        }
    });
}

#[test]
fn an_entry_stays_pinned_and_needs_no_network() {
    let env = install_marketplace();
    let commit = env.run_git("../market", "rev-parse HEAD");
    env.delete("../market");
    env.run("disable docs --yes").assert_success();
    assert_eq!(["pdf", "xlsx", "css"].map(|name| has_skill(&env, name)), [false, false, true]);
    env.run("enable xlsx --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"disabled = ["docs", "!xlsx"]"#));
    assert_eq!(["pdf", "xlsx"].map(|name| has_skill(&env, name)), [false, true]);
    env.run("disable market --yes").assert_success();
    assert!(!env.exists(".agents") && env.read("providerctl.lock").contains(&commit));
    env.run("enable market --yes").assert_success();
    env.run("enable docs --yes").assert_success();
    assert!(["pdf", "xlsx", "css"].iter().all(|name| has_skill(&env, name)));
}

#[test]
fn status_without_a_cache_detects_an_edited_list() {
    let env = install_marketplace();
    env.run("disable pdf --yes").assert_success();
    env.delete("../cache").delete("../state");
    env.run("status --check").assert_success();
    env.write("providerctl.toml", env.read("providerctl.toml").replace("\"pdf\"", "\"css\""));
    env.run("status --check").assert_exit_code(3);
}

#[test]
fn a_disabled_component_is_removed_from_the_plugin() {
    let env = test_env!();
    write_plugin(&env);
    let manifest =
        format!("harnesses = ['claude-code']\n[packages.team]\npath = '../kit'\n{ALLOW}\n");
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    let installed_tree = Tree::snapshot(&env.get_path(".claude/skills"));
    let names = "alpha agent:safe command:git-push mcp:db hook:team";
    env.run(&format!("disable {names} --yes")).assert_success();
    for path in ["skills/alpha", "agents/safe.md", "commands/git", ".mcp.json", "hooks/hooks.json"]
    {
        assert!(!env.exists(&format!(".claude/skills/kit/{path}")), "{path}");
    }
    assert!(env.exists(".claude/skills/kit/skills/beta") && !env.exists(".claude/commands/alpha"));
    assert!(!env.read(".claude/skills/kit/.claude-plugin/plugin.json").contains("push"));
    env.run(&format!("enable {names} --yes")).assert_success();
    Tree::snapshot(&env.get_path(".claude/skills")).assert_equals(&installed_tree);
    env.run("disable plugin:kit --yes").assert_success();
    assert!(!env.exists(".claude"));
}

#[test]
fn an_unknown_name_changes_nothing() {
    let env = install_marketplace();
    let installed_tree = env.snapshot_tree();
    for command in ["disable xlxs --yes", "enable xlxs --yes", "remove xlxs --yes", "show xlxs"] {
        env.run(command).assert_exit_code(1).assert_contains("did you mean `xlsx`?");
    }
    env.run("disable skil:pdf --yes").assert_exit_code(2).assert_contains("`skil` is not a kind");
    env.snapshot_tree().assert_equals(&installed_tree);

    env.write("providerctl.toml", format!("disabled = ['gone']\n{}", env.read("providerctl.toml")));
    env.run("apply --yes").assert_success().assert_contains("`gone`, which matches nothing");
    env.run("enable gone --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
}

#[test]
fn an_edit_keeps_the_comments_of_the_list_and_can_be_undone_out_of_order() {
    let env = install_marketplace();
    let manifest =
        format!("disabled = [\n  \"css\", # too long\n]\n{}", env.read("providerctl.toml"));
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    env.run("disable pdf --yes").assert_success();
    env.run("disable xlsx --yes").assert_success();
    env.run("undo 3 --yes").assert_success();
    assert!(env.read("providerctl.toml").contains("\"css\", # too long\n"));
    assert_eq!(["pdf", "xlsx"].map(|name| has_skill(&env, name)), [true, false]);
    env.run("status --check").assert_success();
}

#[test]
fn several_names_have_the_effect_of_one_command_each() {
    let env = install_marketplace();
    let manifest = env.read("providerctl.toml");
    for (rules, command, names) in [
        ("", "disable", "xlsx pdf skill:pdf web css docs"),
        ("disabled = ['pdf', 'css', 'pdf', 'gone']", "enable", "pdf gone"),
        ("disabled = ['docs', '!pdf', 'css']", "disable", "pdf docs web"),
        ("disabled = ['docs', 'web']", "enable", "xlsx css pdf docs"),
    ] {
        let run_commands = |argument_lists: Vec<&str>| {
            env.write("providerctl.toml", format!("{rules}\n{manifest}"));
            for arguments in argument_lists {
                env.run(&format!("{command} {arguments} --yes")).assert_success();
            }
            assert_eq!(has_skill(&env, "pdf"), command == "enable", "{rules}");
            env.read("providerctl.toml")
        };
        assert_eq!(run_commands(vec![names]), run_commands(names.split(' ').collect()));
    }
}

#[test]
fn remove_takes_a_component_or_an_entry() {
    let env = install_marketplace();
    env.run("disable css --yes").assert_success();
    let details = env.run("show docs --json").assert_success().parse_json();
    assert!(
        details["components"].to_string().contains("xlsx")
            && !details["components"].to_string().contains("css")
    );
    env.run("remove pdf --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"exclude = ["skill:pdf"]"#));
    assert_eq!(["pdf", "xlsx"].map(|name| has_skill(&env, name)), [false, true]);
    env.run("remove web --yes").assert_success();
    let manifest = env.read("providerctl.toml");
    assert!(
        manifest.contains(r#"only = ["docs"]"#) && !manifest.contains("disabled"),
        "{manifest}"
    );
    env.run("remove docs --yes").assert_success();
    assert!(!env.read("providerctl.toml").contains("market") && !env.exists(".agents"));
}

#[test]
fn add_selects_a_removed_component_again() {
    let env = test_env!();
    for name in ["pdf", "xlsx"] {
        env.write_skill(name, "Go.");
    }
    env.run("add ../team --harness codex --yes").assert_success();
    let installed_tree = env.snapshot_tree();
    for removal in ["remove skill:pdf", "disable pdf"] {
        for source in ["../team --only pdf", "../team@pdf"] {
            env.run(&format!("{removal} --yes")).assert_success();
            env.run(&format!("add {source} --yes")).assert_success();
            env.snapshot_tree().assert_equals(&installed_tree);
        }
    }
}

#[test]
fn add_selects_a_component_of_an_entry_again_and_keeps_the_others() {
    let env = install_marketplace();
    let (installed_tree, market_path) = (env.snapshot_tree(), env.get_path("../market"));
    for removal in ["remove pdf", "disable pdf"] {
        for selection in [" --only pdf", "@pdf"] {
            env.run(&format!("{removal} --yes")).assert_success();
            env.run(&format!("add file://{}{selection} --yes", market_path.display()))
                .assert_success();
            env.snapshot_tree().assert_equals(&installed_tree);
        }
    }
}

#[test]
fn add_enables_a_disabled_package_in_the_layer_that_it_edits() {
    let env = test_env!();
    for name in ["pdf", "xlsx"] {
        env.write_skill(name, "Go.");
    }
    let add_package =
        |options: &str| env.run(&format!("add ../team --yes {options}")).assert_success();
    let list_installed = || ["pdf", "xlsx"].map(|name| has_skill(&env, name));
    add_package("--harness codex");
    env.run("disable pdf --yes").assert_success();
    env.run("disable team --yes").assert_success();
    add_package("");
    assert_eq!(list_installed(), [false, true]);

    env.run("disable team --yes").assert_success();
    let manifest = env.read("providerctl.toml");
    add_package("--local");
    assert_eq!((list_installed(), env.read("providerctl.toml")), ([true, true], manifest));
    add_package("");
    env.run("disable team --local --yes").assert_success();
    add_package("").assert_contains("enable package:team --local");
    assert_eq!(list_installed(), [false, false]);
}

#[test]
fn remove_distinguishes_a_package_from_a_server_of_the_same_name() {
    let env = test_env!();
    env.write("../kit/skills/pdf/SKILL.md", format_skill("pdf", "Go."));
    let (package, server) = ("[packages.kit]\npath = '../kit'\n", "[mcp.kit]\ncommand = 'true'\n");
    env.write("providerctl.toml", format!("harnesses = ['codex']\n{package}{server}"));
    env.run("apply --yes").assert_success();
    for (name, kept_table) in
        [("mcp:kit", package), ("package:kit", server), ("skill:pdf", server), ("kit", server)]
    {
        env.run(&format!("remove {name} --yes")).assert_success();
        assert_eq!(env.read("providerctl.toml"), format!("harnesses = ['codex']\n{kept_table}"));
        env.run("undo --yes").assert_success();
    }
}

#[test]
fn enable_finds_a_component_that_has_the_name_of_its_entry() {
    let env = install_marketplace();
    env.write("../market/docs/skills/docs/SKILL.md", format_skill("docs", "Go."));
    env.commit_all("../market");
    env.run("update --yes").assert_success();
    env.run("disable skill:docs skill:pdf --yes").assert_success();
    env.run("enable docs --yes").assert_success();
    assert_eq!(["docs", "pdf", "xlsx"].map(|name| has_skill(&env, name)), [true, false, true]);
}
