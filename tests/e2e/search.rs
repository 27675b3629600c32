//! Tests of `search`, in local repositories and in a registry on a loopback port.

use providerctl_tests::{CommandOutput, TestEnv, format_skill};
use serde_json::{Value, json};

use crate::{
    add::{create_project, list_skills, publish_marketplace, publish_skills, register_marketplace},
    mcp::http_server::{HttpResponse, HttpServer},
};

/// Runs `search` with `args`, and returns the value of `key` in each result.
fn list_results(env: &TestEnv, args: &str, key: &str) -> Vec<Value> {
    let output = env.run(&format!("search {args} --json")).assert_success().parse_json();
    output["results"].as_array().unwrap().iter().map(|result| result[key].clone()).collect()
}

#[test]
fn a_component_inside_an_entry_is_found_and_its_command_installs_it() {
    let env = create_project();
    publish_marketplace(&env, "");
    register_marketplace(&env);
    assert_eq!(list_results(&env, "XLSX", "add"), ["providerctl add acme/market@xlsx"]);
    env.run("catalog search acme/market xlsx").assert_success().assert_contains("skill:xlsx");
    env.run("add acme/market@xlsx --yes").assert_success();
    assert_eq!(list_skills(&env), ["xlsx"]);
    assert_eq!(list_results(&env, "office", "name"), ["office", "pdf", "xlsx"]);
    assert_eq!(list_results(&env, "office", "installed"), [false, false, true]);
    assert_eq!(list_results(&env, "review --limit 1", "permissions"), [json!(["mcp.start"])]);
    env.run("search missing")
        .assert_success()
        .assert_contains("nothing matches in 6 items of 1 source");
}

#[test]
fn a_cached_index_needs_no_git_until_it_is_refreshed() {
    let env = create_project();
    publish_skills(&env, "github.com/anthropics/claude-plugins-official", &["pdf"], "");
    env.run("search pdf --offline").assert_exit_code(1).assert_contains("is not in the cache");
    assert_eq!(list_results(&env, "skill", "name"), ["pdf"]);
    publish_skills(&env, "github.com/anthropics/claude-plugins-official", &["xlsx"], "");
    assert_eq!(list_results(&env, "skill", "name"), ["pdf"]);
    assert_eq!(list_results(&env, "skill --refresh", "name"), ["pdf", "xlsx"]);

    env.write("../bin/git", "#!/bin/sh\nexit 1\n").chmod("../bin/git", 0o755);
    assert_eq!(env.run("search xlsx").assert_success().stderr, "");
    env.run("search xlsx --refresh")
        .assert_success()
        .assert_contains("cannot fetch")
        .assert_contains("@xlsx");
}

#[test]
fn an_offline_search_covers_the_cached_part_of_an_installed_source() {
    let env = create_project();
    env.write("../hosts/github.com/acme/skills/skills/xlsx/notes.md", "Not fetched.");
    publish_skills(&env, "github.com/acme/skills", &["pdf", "xlsx"], "");
    env.run("add acme/skills --only pdf --yes").assert_success();
    env.delete("../hosts");
    assert_eq!(list_results(&env, "skill --offline", "name"), ["pdf", "xlsx"]);
    assert_eq!(list_results(&env, "skill", "name"), ["pdf", "xlsx"]);
}

#[test]
fn a_local_source_is_read_again_when_it_changes_and_its_command_is_quoted() {
    let env = create_project();
    env.write("../it's here/skills/pdf/SKILL.md", format_skill("pdf", ""));
    env.write(
        "providerctl.toml",
        "harnesses = ['claude-code']\n[packages.team]\npath = \"../it's here\"\nonly = ['pdf']\n",
    );
    assert_eq!(list_results(&env, "skill", "name"), ["pdf"]);
    env.write("../it's here/skills/xlsx/SKILL.md", format_skill("xlsx", ""));
    let command = format!("{} --yes", list_results(&env, "xlsx", "add")[0].as_str().unwrap());
    CommandOutput::capture(env.build_program_command("sh").args(["-c", &command])).assert_success();
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
}

#[test]
fn a_directory_and_its_repository_have_separate_indexes() {
    let env = create_project();
    publish_skills(&env, "team", &["pdf"], "");
    env.write("../hosts/team/skills/uncommitted/SKILL.md", format_skill("uncommitted", ""));
    for (key, expected) in [("git", &["pdf"][..]), ("path", &["pdf", "uncommitted"])] {
        env.write("providerctl.toml", format!("[packages.team]\n{key} = '../hosts/team'\n"));
        assert_eq!(list_results(&env, "skill", "name"), expected);
    }
}

#[test]
fn the_registry_is_paged_ranked_and_bounded() {
    let build_page = |servers: &[(&str, &str)], cursor: Value| {
        let to_record = |(name, status): &(&str, &str)| {
            let state =
                json!({ "io.modelcontextprotocol.registry/official": { "status": status } });
            json!({ "server": { "name": name, "description": "Tracks \u{1b}issues." }, "_meta": state })
        };
        let servers: Vec<_> = servers.iter().map(to_record).collect();
        HttpResponse::new(200, json!({ "servers": servers, "metadata": { "nextCursor": cursor } }))
    };
    let registry = HttpServer::start(move |target, _, _| {
        let query = target.strip_prefix("/v0.1/servers?search=").unwrap();
        match query.split_once("&version=latest&limit=100").unwrap() {
            ("tracker", "") => build_page(
                &[("a.b/old-tracker", "deprecated"), ("a.b/tracker", "deleted")],
                json!("a/b c"),
            ),
            ("tracker", "&cursor=a%2Fb+c") => {
                build_page(&[("com.example/tracker", "active")], json!(""))
            }
            ("endless", _) => build_page(&[("a.b/endless", "active")], json!("again")),
            ("failing", _) => HttpResponse::new(503, ""),
            ("blank", _) => HttpResponse::new(200, ""),
            ("large", _) => HttpResponse::new(200, " ".repeat((16 << 20) + 1)),
            _ => build_page(&[], Value::Null),
        }
    });
    let (env, options) = (create_project(), format!("--mcp --registry {}", registry.url));
    let run_query = |words: &str| env.run(&format!("search {words} {options}"));
    let names = list_results(&env, &format!("tracker issues {options}"), "name");
    assert_eq!(names, ["com.example/tracker", "a.b/old-tracker"]);
    run_query("tracker")
        .assert_contains(&format!(
            "providerctl mcp add com.example/tracker --registry {}",
            registry.url
        ))
        .assert_contains("(deprecated)")
        .assert_not_contains("\u{1b}");
    run_query("nothing").assert_success().assert_contains("nothing matches");
    run_query("endless")
        .assert_success()
        .assert_contains("first 20 pages")
        .assert_contains("1 result");
    for (words, cause) in [
        ("failing", "HTTP 503"),
        ("blank", "no list"),
        ("large", "over 16 MiB"),
        ("ab", "3 characters"),
    ] {
        run_query(words).assert_exit_code(1).assert_contains(cause);
    }
}
