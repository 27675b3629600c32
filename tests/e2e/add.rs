//! Tests the source syntaxes that `add` accepts. Git maps each host to local repositories.

#[cfg(target_os = "linux")]
mod picker;
mod site;

use providerctl_tests::{TestEnv, format_skill, test_env};
use serde_json::json;

/// Creates a project for Claude Code, in which git redirects every HTTPS URL to `../hosts`.
pub(crate) fn create_project() -> TestEnv {
    let env = create_hosts();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    env
}

/// Creates an empty project, in which git redirects every HTTPS URL to `../hosts`.
pub(crate) fn create_hosts() -> TestEnv {
    let env = test_env!();
    let hosts = env.get_path("../hosts").display().to_string();
    let rewrite = format!("[url \"file://{hosts}/\"]\ninsteadOf = https://\n");
    env.write("~/.gitconfig", rewrite + "[uploadpack]\nallowFilter = true\n");
    env
}

/// Commits the files under `../hosts/<repository>`, and returns the commit.
pub(crate) fn commit_hosted(env: &TestEnv, repository: &str) -> String {
    let directory = format!("../hosts/{repository}");
    env.commit_all(&directory);
    env.run_git(&directory, "rev-parse HEAD")
}

/// Commits the skills `names`, each with `body`, and returns the commit.
pub(crate) fn publish_skills(
    env: &TestEnv,
    repository: &str,
    names: &[&str],
    body: &str,
) -> String {
    for name in names {
        env.write(
            &format!("../hosts/{repository}/skills/{name}/SKILL.md"),
            format_skill(name, body),
        );
    }
    commit_hosted(env, repository)
}

/// Commits the marketplace `acme`, whose entry `office` has the skills `pdf` and `xlsx`, and whose
/// entry `review` has the skill `checklist` and a server. Returns the commit.
pub(crate) fn publish_marketplace(env: &TestEnv, body: &str) -> String {
    let write_file = |path: &str, text: String| {
        env.write(&format!("../hosts/github.com/acme/market/{path}"), text)
    };
    let plugins =
        [("office", "Edit documents."), ("review", "Review code.")].map(|(name, description)| {
            write_file(
                &format!("{name}/.claude-plugin/plugin.json"),
                json!({ "name": name }).to_string(),
            );
            json!({ "name": name, "source": format!("./{name}"), "description": description })
        });
    write_file(
        ".claude-plugin/marketplace.json",
        json!({ "name": "acme", "plugins": plugins }).to_string(),
    );
    for (entry, name) in [("office", "pdf"), ("office", "xlsx"), ("review", "checklist")] {
        write_file(&format!("{entry}/skills/{name}/SKILL.md"), format_skill(name, body));
    }
    write_file(
        "review/.mcp.json",
        json!({ "mcpServers": { "linter": { "command": "lint" } } }).to_string(),
    );
    commit_hosted(env, "github.com/acme/market")
}

/// Registers the marketplace `acme` as `claude plugin marketplace add` does.
pub(crate) fn register_marketplace(env: &TestEnv) {
    let record = json!({ "acme": { "source": { "source": "github", "repo": "acme/market" } } });
    env.write("~/.claude/plugins/known_marketplaces.json", record.to_string());
}

/// Lists the installed skills.
pub(crate) fn list_skills(env: &TestEnv) -> Vec<String> {
    let inventory = env.run("list --json").assert_success().parse_json();
    let components = inventory["components"].as_array().unwrap().iter();
    let skills = components.filter(|component| component["kind"] == "skill");
    let mut names: Vec<_> =
        skills.map(|skill| skill["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

/// Asserts that each of `forms` installs only `pdf`, with its body, from `repository`, in which the
/// tags `v1` and `pdf` and the branch `feature/new` differ from the default branch.
fn assert_forms_install(repository: &str, forms: &[(&str, &str)]) {
    let env = create_project();
    let directory = format!("../hosts/{repository}");
    for (body, command) in [("old", "tag v1"), ("next", "branch feature/new"), ("other", "tag pdf")]
    {
        publish_skills(&env, repository, &["pdf"], body);
        env.run_git(&directory, command);
    }
    publish_skills(&env, repository, &["pdf", "xlsx"], "main");
    for (args, body) in forms {
        env.run(&format!("{args} --yes")).assert_success();
        assert_eq!(env.read(".claude/skills/pdf/SKILL.md"), format_skill("pdf", body), "{args}");
        assert!(!env.exists(".claude/skills/xlsx"), "{args}");
        env.run("undo --yes").assert_success();
    }
}

#[test]
fn a_shorthand_selects_a_component_a_path_or_a_revision() {
    assert_forms_install(
        "github.com/acme/skills",
        &[
            ("install acme/skills --skill pdf", "main"),
            ("add acme/skills@pdf", "main"),
            ("add acme/skills@v1", "old"),
            ("add acme/skills@feature/new", "next"),
            ("add acme/skills@pdf#v1", "old"),
            ("add acme/skills/skills/pdf", "main"),
        ],
    );
}

#[test]
fn a_github_page_selects_its_revision_and_path() {
    assert_forms_install(
        "github.com/acme/skills",
        &[
            ("add https://github.com/acme/skills/tree/v1?tab=readme-ov-file#usage", "old"),
            ("add https://github.com/acme/skills/tree/feature/new/skills/pdf", "next"),
            ("add github.com/acme/skills/blob/main/skills/pdf/SKILL.md?plain=1#L2", "main"),
        ],
    );
}

#[test]
fn another_host_may_have_nested_groups() {
    assert_forms_install(
        "git.example/acme/team/skills",
        &[
            ("add git.example/acme/team/skills#feature/new", "next"),
            ("add git.example/acme/team/skills@pdf", "main"),
            ("add https://git.example/acme/team/skills/-/tree/feature/new?ref_type=heads", "next"),
            ("add https://git.example/acme/team/skills/-/blob/v1/skills/pdf/SKILL.md", "old"),
        ],
    );
}

#[test]
fn a_local_path_takes_a_name_a_revision_and_backslashes() {
    assert_forms_install(
        "team",
        &[
            ("add ../hosts/team@pdf", "main"),
            ("add ../hosts/team@v1", "old"),
            (r"add ..\hosts\team\skills\pdf", "main"),
        ],
    );
}

#[test]
fn several_sources_are_one_generation_with_distinct_names() {
    let env = create_project();
    publish_skills(&env, "github.com/acme/skills", &["pdf", "xlsx", "docx"], "");
    publish_skills(&env, "github.com/other/skills", &["lint", "test"], "");
    env.run("add acme/skills@pdf other/skills acme/skills@xlsx --yes").assert_success();
    assert_eq!(list_skills(&env), ["lint", "pdf", "test", "xlsx"]);
    env.run("show other-skills").assert_success().assert_contains("github.com/other/skills");
    env.run("log").assert_contains("add other-skills skills");

    // Adding one component of a fully installed package does not narrow the selection.
    let manifest = env.read("providerctl.toml");
    env.run("add other/skills@lint --yes").assert_success();
    assert_eq!(env.read("providerctl.toml"), manifest);
}

#[test]
fn a_plugin_is_found_by_the_name_of_its_marketplace() {
    let env = create_project();
    publish_marketplace(&env, "");
    env.run("add office@acme --yes").assert_exit_code(1).assert_contains("no marketplace `acme`");
    register_marketplace(&env);
    env.run("add office@acne --yes").assert_exit_code(1).assert_contains("did you mean `acme`?");
    env.run("add office@acme --yes").assert_success();
    env.run("add acme/market@xlsx --yes").assert_success();
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);

    // The manifest's package `market` declares the name `acme`.
    env.delete("~/.claude").run("add review@acme --allow mcp.start --yes").assert_success();
    assert_eq!(list_skills(&env), ["checklist", "pdf", "xlsx"]);
}

#[test]
fn an_entry_is_installed_in_full_after_one_of_its_components() {
    let env = create_project();
    publish_marketplace(&env, "");
    env.run("add acme/market@xlsx acme/market@checklist --yes").assert_success();
    env.run("add acme/market@office --yes").assert_success();
    assert_eq!(list_skills(&env), ["checklist", "pdf", "xlsx"]);
    assert!(env.read("providerctl.toml").contains(r#"only = ["checklist", "office"]"#));
}

#[test]
fn an_invalid_source_names_its_cause_and_changes_nothing() {
    let env = create_project();
    publish_skills(&env, "github.com/acme/skills", &["pdf"], "");
    let before = env.snapshot_tree();
    for (sources, cause) in [
        ("acme/skills@pdff", "no component, entry or revision `pdff`"),
        ("acme/skills@", "lacks a name"),
        ("acme/skills/missing", "there is no `missing`"),
        ("acme/skills/../x", "invalid `subdir`"),
        ("https://github.com/acme/skills/tree/gone/skills/pdf", "#gone`"),
        ("https://github.com/acme", "is not a repository"),
        ("acme/skills git.example/acme/missing", "cannot fetch `https://git.example/acme/missing`"),
        ("acme/skills ../missing", "there is no file or directory"),
        ("acme/skills acme/other --name x", "requires a single source"),
    ] {
        env.run(&format!("add {sources} --yes")).assert_exit_code(1).assert_contains(cause);
    }
    assert_eq!(env.snapshot_tree(), before);
}

#[test]
fn the_forms_of_other_installers_are_accepted() {
    let env = create_hosts();
    let agent = "---\nname: critic\ndescription: Reviews.\n---\nReview.\n";
    env.write("../hosts/github.com/acme/skills/agents/critic.agent.md", agent);
    publish_skills(&env, "github.com/acme/skills", &["pdf", "xlsx", "docx"], "one");
    env.run("add acme/skills --skill pdf xlsx").assert_exit_code(1).assert_contains("with commas");
    env.run("add https://skills.sh/acme/skills/pdf -a claude-code --yes").assert_success();
    env.run("add git+https://github.com/acme/skills@xlsx --yes").assert_success();
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
    env.run("add acme/skills/agents/critic.agent.md --yes").assert_success();
    assert!(env.read("providerctl.toml").contains("[packages.critic]"));
}
