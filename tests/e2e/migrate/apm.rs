//! Tests of `migrate` on the files that APM writes.

use protocol::Digest;
use providerctl_tests::format_skill;
use serde_json::{Value, json};

use super::{PDF, REPOSITORY, assert_migrates};
use crate::add::{commit_hosted, create_hosts, publish_skills};
use crate::mcp::http_server::{HttpResponse, HttpServer};

#[test]
fn an_apm_project_keeps_its_commit_and_has_its_renderings_replaced() {
    let env = create_hosts();
    let agent = "---\nname: critic\ndescription: Reviews.\n---\nReview.\n";
    env.write("../hosts/git.example/acme/kit/apm.yml", "name: kit\nversion: 1.0.0\n")
        .write("../hosts/git.example/acme/kit/.apm/agents/critic.agent.md", agent);
    let kit_commit = commit_hosted(&env, "git.example/acme/kit");
    let commit = publish_skills(&env, "git.example/acme/skills", &["pdf"], "one");
    publish_skills(&env, "git.example/acme/skills", &["pdf"], "two");
    let (rendered_agent, skill) =
        (format!("{agent}<!-- rendered -->\n"), format_skill("pdf", "one"));
    let manifest = "name: project\nversion: 1.0.0\ntargets: [claude]\ndependencies:\n  apm:
    - { git: 'https://git.example/acme/kit', ref: main }
    - git.example/acme/skills/skills/pdf
  mcp:
    - { name: docs, registry: false, transport: http, url: 'https://docs.example/mcp' }\n";
    let lockfile = json!({ "lockfile_version": "4", "mcp_servers": ["docs"], "dependencies": [
        { "repo_url": "acme/kit", "resolved_commit": kit_commit,
          "deployed_file_hashes": { ".claude/agents/critic.md": Digest::of(&rendered_agent) } },
        { "repo_url": "acme/skills", "virtual_path": "skills/pdf", "resolved_commit": commit,
          "deployed_file_hashes": { PDF: Digest::of(&skill) } },
    ]});
    env.write("apm.yml", manifest.replace('\n', "\r\n"))
        .write("apm.lock.yaml", lockfile.to_string());
    env.write(".claude/agents/critic.md", rendered_agent).write(PDF, &skill);
    env.write(".mcp.json", r#"{"mcpServers": {"docs": {"url": "https://docs.example/mcp"}}}"#);
    assert_migrates(&env, "", &commit);
    assert!(env.read(".claude/agents/critic.md").ends_with("Review.\n"));
    assert_eq!(env.read(PDF), skill);
    env.run("update --yes").assert_success();
    assert_eq!(env.read(PDF), format_skill("pdf", "two"));
}

#[test]
fn the_hooks_of_apm_are_replaced_and_its_targets_are_kept() {
    let env = create_hosts();
    let build_group =
        |command: &str| json!({ "hooks": [{ "type": "command", "command": command }] });
    let build_marked_group = |command: &str, source: &str| json!({ "hooks": build_group(command)["hooks"], "_apm_source": source });
    let hooks = json!({ "hooks": { "Stop": [build_group("./scripts/done.sh")] } });
    env.write("../kit/apm.yml", "name: kit\nversion: 1.0.0\n")
        .write("../kit/.apm/hooks/stop.json", hooks.to_string())
        .write("../kit/.apm/hooks/scripts/done.sh", "echo done\n");
    let manifest = "targets: [claude, copilot, gemini]\ndependencies:
  apm: [{ path: ../kit, targets: [claude, copilot] }]
  mcp: [{ name: docs, registry: false, command: docs, targets: [gemini] }]\n";
    let (copilot_file, deployed_script) =
        (".github/hooks/kit-stop.json", ".claude/hooks/kit/done.sh");
    let hashes = json!({ copilot_file: Digest::of("{}") });
    let lockfile =
        json!({ "dependencies": [{ "repo_url": "_local/kit", "deployed_file_hashes": hashes }] });
    let groups = [
        build_group(deployed_script),
        build_group("mine"),
        build_marked_group("other", "acme/other"),
    ];
    let sidecar = json!({ "Stop": [build_marked_group(deployed_script, "_local/kit")] });
    env.write("apm.yml", manifest)
        .write("apm.lock.yaml", lockfile.to_string())
        .write(copilot_file, "{}")
        .write(".claude/settings.json", json!({ "hooks": { "Stop": groups } }).to_string())
        .write(".claude/apm-hooks.json", sidecar.to_string());
    let before = env.snapshot_tree();
    env.run("migrate --yes").assert_success().assert_contains("hooks of `other` stay unmanaged");
    env.run("plan --check").assert_success();
    let settings = env.read(".claude/settings.json");
    assert!(settings.contains("mine") && settings.contains("acme/other"), "{settings}");
    assert!(
        settings.contains("/.apm/hooks/scripts/done.sh") && !settings.contains(deployed_script)
    );
    assert!(!env.exists(copilot_file) && !env.exists(".mcp.json"));
    assert!(env.read_json(".gemini/settings.json")["hooks"].is_null());
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&before);

    let edited_settings = env.read(".claude/settings.json").replace(deployed_script, "edited.sh");
    env.write(".claude/settings.json", edited_settings);
    env.run("migrate --yes").assert_success().assert_contains("`_local/kit` was edited");
    assert!(env.read(".claude/settings.json").contains("edited.sh"));
}

#[test]
fn apm_dependencies_of_a_registry_and_a_marketplace_are_migrated() {
    let env = create_hosts();
    let commit = publish_skills(&env, REPOSITORY, &["pdf"], "one");
    publish_skills(&env, REPOSITORY, &["pdf"], "two");
    let registry = HttpServer::start(|path, _, _| {
        let remotes = json!([{ "type": "streamable-http", "url": "https://docs.example/mcp" }]);
        let server = json!({ "name": "com.example/docs", "version": "1.0.0", "remotes": remotes });
        match path.contains("docs/versions/1.0.0") {
            true => HttpResponse::new(200, json!({ "server": server })),
            false => HttpResponse::new(404, ""),
        }
    });
    let manifest = "targets: [claude]\ndependencies:\n  apm: [{ name: paper, marketplace: acme }]
  mcp:
    - { name: com.example/docs, version: 1.0.0, headers: { X-Team: '${env:TEAM}' } }
    - com.example/gone\n";
    let lockfile = json!({ "dependencies": [{
        "repo_url": "acme/skills", "virtual_path": "skills/pdf", "resolved_commit": commit,
        "discovered_via": "acme", "marketplace_plugin_name": "paper",
    }]});
    env.write("apm.yml", manifest).write("apm.lock.yaml", lockfile.to_string());
    let migrate_with_url = |url: &str| {
        env.write(".mcp.json", json!({ "mcpServers": { "docs": { "url": url } } }).to_string());
        env.run(&format!("migrate --yes --registry {}", registry.url))
    };
    migrate_with_url("https://edited.example/mcp").assert_exit_code(1).assert_contains(".mcp.json");
    assert!(env.read(".mcp.json").contains("edited.example"));
    migrate_with_url("https://docs.example/mcp")
        .assert_success()
        .assert_contains("`gone` is not migrated");
    assert_eq!(env.read(PDF), format_skill("pdf", "one"));
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["docs"]["headers"]["X-Team"], "${TEAM}");
}

#[test]
fn a_package_of_an_apm_registry_is_migrated_to_the_tag_of_its_repository() {
    let env = create_hosts();
    let publish_version = |body: &str, tag: &str| {
        let commit = publish_skills(&env, REPOSITORY, &["pdf"], body);
        env.run_git(&format!("../hosts/{REPOSITORY}"), &format!("tag {tag}"));
        commit
    };
    let commit = publish_version("one", "v1.4.0");
    publish_version("two", "v1.5.0");
    publish_version("three", "v2.0.0");
    let repository_line = format!("repository: https://{REPOSITORY}\n");
    let mut records = Vec::new();
    for (name, skill, line) in [
        ("paper", "pdf", &*repository_line),
        ("other", "gif", &repository_line),
        ("closed", "css", ""),
    ] {
        env.write(
            &format!("apm_modules/corp/{name}/apm.yml"),
            format!("name: {name}\nversion: 1.4.0\n{line}"),
        )
        .write(
            &format!("apm_modules/corp/{name}/skills/{skill}/SKILL.md"),
            format_skill(skill, "one"),
        );
        records.push(
            json!({ "repo_url": format!("corp/{name}"), "source": "registry", "version": "1.4.0" }),
        );
    }
    let manifest = "targets: [claude]\nregistries: { default: corp }\ndependencies:\n  apm:
    - { id: corp/paper, version: ^1.0.0 }
    - { id: corp/other, version: 1.4.0 }
    - { id: corp/closed, version: 1.4.0, path: skills/css }
    - acme/skills#1.4.0\n";
    env.write("apm.yml", manifest)
        .write("apm.lock.yaml", json!({ "dependencies": records }).to_string());
    env.write(PDF, format_skill("pdf", "one"));
    assert_migrates(&env, "", &commit);
    env.run("migrate --yes")
        .assert_contains("differ from the registry's")
        .assert_contains("names no `repository`")
        .assert_contains("`acme/skills#1.4.0` is not migrated");
    env.run("update --yes").assert_success();
    assert_eq!(env.read(PDF), format_skill("pdf", "two"));
}

#[test]
fn an_edited_server_of_apm_is_a_conflict() {
    let env = create_hosts();
    let server = "{ name: docs, registry: false, command: docs, env: { KEY: '${KEY}' } }";
    let format_config = |variables: Value| {
        let entry = json!({ "type": "stdio", "command": "docs", "args": [], "env": variables });
        json!({ "mcpServers": { "docs": entry } }).to_string()
    };
    env.write("apm.yml", format!("targets: [claude]\ndependencies: {{ mcp: [{server}] }}\n"));
    env.write(".mcp.json", format_config(json!({ "KEY": "expanded", "LOG": "debug" })));
    env.assert_refused("migrate --yes", ".mcp.json");
    env.write(".mcp.json", format_config(json!({ "KEY": "expanded" })));
    env.run("migrate --yes").assert_success();
}
