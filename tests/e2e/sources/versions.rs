//! Tests version ranges over git tags, `outdated` and `update --check`.

use providerctl_tests::{TestEnv, format_skill};
use serde_json::{Value, json};

use super::{INSTALLED_SKILL, clear_local_state, create_project, publish_skill, write_script};

/// Publishes a commit for each of `tags`, whose skill has the tag as its body. Returns the URL.
fn publish_tags(env: &TestEnv, tags: &[&str]) -> String {
    let mut url = String::new();
    for tag in tags {
        url = publish_skill(env, tag);
        env.run_git("../repo", &format!("tag -a -m release {tag}"));
    }
    url
}

fn request_rev(env: &TestEnv, url: &str, rev: &str) {
    let package = format!("[packages.kit]\ngit = '{url}'\nrev = '{rev}'\n");
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{package}"));
}

/// Returns the current, allowed and newest version of the first package.
fn read_versions(env: &TestEnv) -> Value {
    let row = &env.run("outdated --json").assert_success().parse_json()["packages"][0];
    json!([row["current"], row["allowed"], row["newest"]])
}

#[test]
fn range_selects_the_highest_tag_and_moves_only_with_update() {
    let env = create_project();
    let url = publish_tags(&env, &["v1.10.0", "v1.9.0", "v1.11.0-rc.1", "v2.0.0"]);
    env.run(&format!("add {url}#^1 --yes")).assert_success().assert_contains("v1.10.0 at ");
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "v1.10.0"));
    env.run("update --check").assert_success().assert_contains("newer version v2.0.0");
    env.run("outdated --check").assert_exit_code(3);

    publish_tags(&env, &["v1.12.0"]);
    clear_local_state(&env);
    env.run("apply --locked --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "v1.10.0"));
    assert_eq!(read_versions(&env), json!(["v1.10.0", "v1.12.0", "v2.0.0"]));
    env.run("update --check").assert_exit_code(3).assert_contains("-> v1.12.0");
    env.run("update --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "v1.12.0"));

    write_script(&env, "git", "exit 1");
    env.run("apply --locked").assert_success().assert_contains("nothing to do");
}

#[test]
fn branch_or_tag_takes_precedence_over_a_range_with_the_same_text() {
    let env = create_project();
    let url = publish_tags(&env, &["v1.4.1", "1.4", "v2.3.0"]);
    publish_skill(&env, "branch");
    env.run_git("../repo", "branch 1.x");
    let cases = [("1.x", "branch"), ("1.4", "1.4"), ("2.x", "v2.3.0"), (">=1.2 <2", "v1.4.1")];
    for (rev, expected) in cases {
        request_rev(&env, &url, rev);
        env.run("apply --yes").assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", expected), "{rev}");
    }
    let before = env.snapshot_tree();
    for (rev, cause) in [("^3", "highest versions are v2.3.0"), ("^one", "or a version range")] {
        env.run(&format!("add {url}#{rev} --name other --yes"))
            .assert_exit_code(1)
            .assert_contains(cause);
    }
    assert_eq!(env.snapshot_tree(), before);
}

#[test]
fn range_prefers_the_tags_of_the_selected_directory() {
    let env = create_project();
    let url = publish_tags(&env, &["pdf--v1.1.0", "gif--v1.7.0", "v1.5.0", "pdf--v2.0.0"]);
    env.run(&format!("add {url}#^1 --subdir skills/pdf --yes")).assert_success();
    assert_eq!(read_versions(&env), json!(["pdf--v1.1.0", "pdf--v1.1.0", "pdf--v2.0.0"]));
}

#[test]
fn update_check_reports_a_newer_tag_and_no_local_change() {
    let env = create_project();
    request_rev(&env, &publish_tags(&env, &["v1.0.0"]), "v1.0.0");
    env.write_skill("tea", "one");
    env.run("add ../team --yes").assert_success();
    env.write(INSTALLED_SKILL, "edited").write_skill("tea", "two");
    env.run("update --check --diff").assert_success().assert_not_contains("tea");
    env.run("outdated --check").assert_success().assert_contains("local");

    publish_tags(&env, &["v1.1.0"]);
    env.run("update --check").assert_exit_code(3).assert_contains("newer version v1.1.0");
    assert_eq!(read_versions(&env), json!(["v1.0.0", "v1.0.0", "v1.1.0"]));
    env.run_git("../repo", "tag -f v1.0.0");
    env.run("update --check").assert_exit_code(3).assert_not_contains("tea");
}

#[test]
fn outdated_tracks_a_branch_and_continues_after_an_unreachable_source() {
    let env = create_project();
    env.write("../zip/SKILL.md", format_skill("zip", "one"));
    for url in [publish_skill(&env, "one"), env.commit_all("../zip")] {
        env.run(&format!("add {url} --yes")).assert_success();
    }
    let get_commit = || env.run_git("../repo", "rev-parse HEAD")[..10].to_owned();
    let locked_commit = get_commit();
    publish_skill(&env, "two");
    clear_local_state(&env);
    assert_eq!(read_versions(&env), json!([locked_commit, get_commit(), get_commit()]));
    env.run("outdated --check zip").assert_success();
    env.run("outdated zap").assert_exit_code(1).assert_contains("did you mean `zip`");

    env.delete("../zip");
    let output = env.run("outdated").assert_exit_code(1);
    output.assert_contains(&get_commit()).assert_contains("cannot fetch");
    env.run("update --check").assert_exit_code(1);
}

#[test]
fn outdated_queries_npm_for_the_published_versions() {
    let env = create_project();
    let view = json!({
        "versions": ["1.0.0", "1.2.0", "2.0.0", "3.0.0-beta.1"],
        "dist-tags": { "latest": "2.0.0", "next": "3.0.0-beta.1" },
    });
    write_script(&env, "npm", &format!("echo '{view}'"));
    let cases = [
        ("pdf@^1", ["1.0.0", "1.2.0", "2.0.0"]),
        ("pdf@1.0.0", ["1.0.0", "1.0.0", "2.0.0"]),
        ("pdf", ["1.0.0", "2.0.0", "2.0.0"]),
        ("pdf@next", ["1.0.0", "3.0.0-beta.1", "3.0.0-beta.1"]),
    ];
    for (spec, expected) in cases {
        let digest = protocol::Digest::of("files");
        let pin = format!(
            "{{ source = 'npm:{spec}', resolved = '1.0.0 sha512-x', digest = '{digest}' }}"
        );
        let package = format!("source = 'npm:{spec}'\nrequest = '{digest}'\npins = [{pin}]");
        env.write("providerctl.lock", format!("version = 1\n[packages.pdf]\n{package}"));
        assert_eq!(read_versions(&env), json!(expected), "{spec}");
    }
}

#[test]
fn outdated_queries_all_remotes_concurrently() {
    const REMOTE_COUNT: usize = 12;
    let env = create_project();
    let (commit, digest) = ("1".repeat(40), protocol::Digest::of("files"));
    let format_package = |index| {
        let source = format!("source = 'file:///remote-{index}'");
        let pin = format!("{{ {source}, resolved = '{commit}', digest = '{digest}' }}");
        format!("[packages.p{index}]\n{source}\nrequest = '{digest}'\npins = [{pin}]\n")
    };
    let packages: String = (0..REMOTE_COUNT).map(format_package).collect();
    env.write("providerctl.lock", format!("version = 1\n{packages}")).write("~/started", "");
    // Each `ls-remote` responds only after all have started.
    let script = format!(
        r#"case "$*" in *ls-remote*) echo >> ~/started ;; *) exit ;; esac
        for attempt in $(seq 200); do
            [ $(wc -l < ~/started) -lt {REMOTE_COUNT} ] || exec printf '{commit}\tHEAD\n'
            sleep 0.2
        done
        exit 1"#
    );
    write_script(&env, "git", &script);
    env.run("outdated --check").assert_success();
    assert_eq!(env.read("~/started").len(), REMOTE_COUNT);
}

#[test]
fn markdown_plan_keeps_package_text_in_code_spans_and_blocks() {
    let env = create_project();
    let publish_version = |version: &str, command: &str| {
        let manifest = json!({ "name": "kit", "version": version });
        env.write("../repo/plugin.json", manifest.to_string());
        env.write("../repo/.mcp.json", json!({ "db": { "command": command } }).to_string());
        publish_skill(&env, &format!("```\n{version}"))
    };
    env.run(&format!("add {} --allow mcp.start --yes", publish_version("1", "db")))
        .assert_success();
    publish_version("2`\n# @team <img>", "a``|[b](c)");
    let markdown = env.run("update --yes --diff --markdown").assert_success().stdout;
    for expected in [
        "**providerctl: 0 to add, 2 to change, 0 to remove**\n\n### `repo`\n",
        " → `` 2`\\n# @team <img> at ",
        "| update | skill | `pdf` | `claude-code` |\n",
        "- mcp `db`: ``` runs `",
        "\n````diff\n",
    ] {
        assert!(markdown.contains(expected), "expected `{expected}` in:\n{markdown}");
    }
    assert!(markdown.ends_with("\n````\n"), "{markdown}");
}

#[test]
fn floating_tag_is_not_a_version() {
    let env = create_project();
    let url = publish_tags(&env, &["1.0.0", "1.5.0"]);
    env.run_git("../repo", "tag v1");
    ["tag v0.1", "tag v0.2"].iter().for_each(|args| _ = env.run_git("../repo", args));
    for (rev, expected) in [("=1.0.0", "1.0.0"), ("~0.1", "1.5.0"), ("v1", "1.5.0")] {
        request_rev(&env, &url, rev);
        env.run("apply --yes").assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", expected));
    }
    env.run("outdated --check").assert_success();
}
