//! Tests sites with a `.well-known` index of skills, which a loopback server serves from `../site`.

use std::fs;

use protocol::Digest;
use providerctl_tests::{TestEnv, format_skill};
use serde_json::{Value, json};

use super::{commit_hosted, create_project, list_skills};
use crate::mcp::http_server::{HttpResponse, HttpServer};

const SCHEMA: &str = "https://schemas.agentskills.io/discovery/0.2.0/schema.json";
const INDEX: &str = "../site/.well-known/agent-skills/index.json";
const INSTALLED_SKILL: &str = ".claude/skills/pdf/SKILL.md";

/// Serves `../site`, and returns its URL. `/moved/PATH` redirects to `/PATH`.
fn serve_site(env: &TestEnv) -> String {
    let root = env.get_path("../site");
    let server = HttpServer::start(move |target, _, _| match target.strip_prefix("/moved") {
        Some(path) => HttpResponse::new(302, "").with_header(&format!("location: {path}")),
        None if target == "/loop" => HttpResponse::new(302, "").with_header("location: /loop"),
        None if target == "/failing" => HttpResponse::new(500, ""),
        None => fs::read(root.join(&target[1..]))
            .map_or(HttpResponse::new(404, ""), HttpResponse::from_bytes),
    });
    server.url
}

/// Publishes `content` as the artifact of the skill `name`, and returns its entry.
fn publish_artifact(env: &TestEnv, name: &str, kind: &str, content: impl AsRef<[u8]>) -> Value {
    env.write(&format!("../site/files/{name}"), &content);
    let (url, digest) = (format!("/moved/files/{name}"), Digest::of(content).to_string());
    json!({ "name": name, "description": "A skill.", "type": kind, "url": url, "digest": digest })
}

fn publish_index(env: &TestEnv, skills: &[Value]) {
    env.write(INDEX, format!("\u{feff}{}", json!({ "$schema": SCHEMA, "skills": skills })));
}

fn publish_skills(env: &TestEnv, skills: &[(&str, &str)]) {
    let publish_skill = |(name, body): &(&str, &str)| {
        publish_artifact(env, name, "skill-md", format_skill(name, body))
    };
    publish_index(env, &Vec::from_iter(skills.iter().map(publish_skill)));
}

/// Returns an archive in `format` of the skill `name`, with a script, under `prefix`.
fn build_archive(env: &TestEnv, name: &str, format: &str, prefix: &str) -> Vec<u8> {
    let directory = format!("../hosts/{name}");
    env.write(&format!("{directory}/SKILL.md"), format_skill(name, ""));
    env.write(&format!("{directory}/bin/run"), "true\n")
        .chmod(&format!("{directory}/bin/run"), 0o755);
    commit_hosted(env, name);
    env.run_git(
        &directory,
        &format!("archive --format={format} --prefix={prefix} -o ../archive HEAD"),
    );
    fs::read(env.get_path("../hosts/archive")).unwrap()
}

#[test]
fn a_pin_covers_the_selected_skills_until_an_update() {
    let env = create_project();
    let url = serve_site(&env);
    publish_skills(&env, &[("pdf", "one"), ("xlsx", "one")]);
    env.run(&format!("add {url}@pdf --yes")).assert_success();
    assert!(env.read("providerctl.toml").contains(&format!("site = \"{url}\"")));

    publish_skills(&env, &[("pdf", "one"), ("xlsx", "two")]);
    env.delete("../cache").delete("../state").delete(".claude");
    env.run("apply --locked --yes").assert_success();
    env.run("search xlsx").assert_success().assert_contains(&format!("add site:{url}@xlsx"));
    env.run(&format!("add site:{url}@xlsx --yes")).assert_success();
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
    // Unchanged digests need no download.
    env.delete("../site/files").run("update --check").assert_success();

    publish_skills(&env, &[("pdf", "two"), ("xlsx", "two")]);
    env.run("outdated --check").assert_exit_code(3);
    env.delete("../state").delete(".claude").run("apply --offline --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
    env.delete("../cache")
        .run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("since they were locked");
    env.run("update --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "two"));
}

#[test]
fn archives_are_unpacked_and_unknown_types_are_skipped() {
    let env = create_project();
    let skills = [
        publish_artifact(&env, "zipped", "archive", build_archive(&env, "zipped", "zip", "")),
        publish_artifact(&env, "packed", "archive", build_archive(&env, "packed", "tar.gz", "./")),
        json!({ "name": "Future!", "type": "container" }),
    ];
    publish_index(&env, &skills);
    // The path is not a repository and has no index, so the index of the origin is used.
    env.run(&format!("add {}/docs/start --yes", serve_site(&env))).assert_success();
    assert_eq!(list_skills(&env), ["packed", "zipped"]);
    for name in ["packed", "zipped"] {
        let mut test_command = env.build_program_command("test");
        assert!(
            test_command
                .args(["-x", &format!(".claude/skills/{name}/bin/run")])
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
fn an_index_of_the_first_version_lists_files() {
    let env = create_project();
    let skill = json!({ "name": "pdf", "description": "", "files": ["SKILL.md", "notes/a.md"] });
    env.write(INDEX, "<!doctype html>")
        .write("../site/.well-known/skills/index.json", json!({ "skills": [skill] }).to_string())
        .write("../site/.well-known/skills/pdf/SKILL.md", format_skill("pdf", ""))
        .write("../site/.well-known/skills/pdf/notes/a.md", "one");
    env.run(&format!("add {}/.well-known/skills/index.json --yes", serve_site(&env)))
        .assert_success();
    env.write("../site/.well-known/skills/pdf/notes/a.md", "two")
        .run("update --yes")
        .assert_success();
    assert_eq!(env.read(".claude/skills/pdf/notes/a.md"), "two");
}

#[test]
fn an_invalid_site_names_its_cause_and_changes_nothing() {
    let env = create_project();
    let (url, before) = (serve_site(&env), env.snapshot_tree());
    let assert_refused = |cause: &str| {
        env.run(&format!("add {url} --yes")).assert_exit_code(1).assert_contains(cause);
        assert_eq!(env.snapshot_tree(), before, "{cause}");
    };
    assert_refused("it has no `.well-known/agent-skills/index.json`");
    let oversized_body = " ".repeat((4 << 20) + 1);
    let escaping_index =
        json!({ "skills": [{ "name": "pdf", "files": ["../SKILL.md"] }] }).to_string();
    for (index, cause) in [
        ("", "its index is invalid"),
        (r#"{"skills": []}"#, "lists no skill"),
        (r#"{"$schema": "9", "skills": []}"#, "unknown `$schema`"),
        (&escaping_index, "resolves outside"),
        (&oversized_body, "over the limit of 4 MiB"),
    ] {
        env.write(INDEX, index);
        assert_refused(cause);
    }
    let valid_entry = publish_artifact(&env, "pdf", "skill-md", format_skill("pdf", ""));
    env.write("../site/large", oversized_body);
    for (key, value, cause) in [
        ("digest", json!(Digest::of("other")), "but the index has"),
        ("digest", Value::Null, "needs a `url` and a `digest`"),
        ("name", json!("../pdf"), "not a valid name"),
        ("url", json!("/large"), "over the limit of 4 MiB"),
        ("url", json!("/missing"), "the site has no `/missing`"),
        ("url", json!("/failing"), "HTTP 500"),
        ("url", json!("/loop"), "redirects more than 10 times"),
    ] {
        let mut entry = valid_entry.clone();
        entry[key] = value;
        publish_index(&env, &[entry]);
        assert_refused(cause);
    }
    for (name, prefix, cause) in
        [("up", "../", "resolves outside"), ("nested", "a/", "at its root")]
    {
        publish_index(
            &env,
            &[publish_artifact(&env, name, "archive", build_archive(&env, name, "zip", prefix))],
        );
        assert_refused(cause);
    }
    env.write("../policy.toml", "allowed-sources = ['site:https://*']");
    env.run(&format!("add {url} --yes --policy ../policy.toml"))
        .assert_exit_code(1)
        .assert_contains("allowed-sources");
}
