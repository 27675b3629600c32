//! Tests of `migrate` on the files that kasetto writes.

use protocol::Digest;
use providerctl_tests::{TestEnv, format_skill};
use serde_json::json;

use super::{PDF, REPOSITORY, assert_migrates};
use crate::add::{commit_hosted, create_hosts, list_skills, publish_skills};
use crate::mcp::http_server::{HttpResponse, HttpServer};

#[test]
fn a_kasetto_project_keeps_its_wildcard_commands_and_servers() {
    let env = create_hosts();
    let servers = r#"{"mcpServers": {"docs": {"url": "https://docs.example/mcp"}}}"#;
    let command = "---\ndescription: Explains.\n---\nExplain.\n";
    env.write(&format!("../hosts/{REPOSITORY}/mcps/docs.json"), servers)
        .write(&format!("../hosts/{REPOSITORY}/commands/explain.md"), command);
    let commit = publish_skills(&env, REPOSITORY, &["pdf"], "one");
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "two");
    let source = format!("https://{REPOSITORY}");
    let lists = ["skills", "mcps", "commands"]
        .map(|key| format!("{key}:\n  - source: {source}\n    {key}: '*'\n"));
    let lockfile = json!({
        "skills": { "1": { "skill": "pdf", "source": source, "destination": ".claude/skills/pdf" } },
        "assets": {
            "2": { "kind": "mcp", "name": "docs.json", "source": source, "destination": "docs" },
            "3": { "kind": "command", "name": "explain", "source": source, "destination": ".claude/commands/explain.md" },
        },
    });
    env.write("kasetto.yaml", format!("scope: project\nagent: claude-code\n{}", lists.concat()));
    env.write("kasetto.lock", lockfile.to_string()).write(PDF, format_skill("pdf", "one"));
    env.write(".mcp.json", servers).write(".claude/commands/explain.md", command);
    assert_migrates(&env, "", &commit);
    env.run("list").assert_contains("explain").assert_contains("mcp");
    assert_eq!(list_skills(&env), ["pdf"]);
    env.run("update --yes").assert_success();
    assert_eq!(list_skills(&env), ["pdf", "xlsx"]);
}

#[test]
fn the_bases_of_a_kasetto_config_are_merged() {
    let env = create_hosts();
    env.write(&format!("../hosts/{REPOSITORY}/instructions/tone.md"), "Be brief.\n");
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx", "docx"], "one");
    let source = format!("https://{REPOSITORY}");
    let remote_config = format!(
        "agent: cursor\nskills: [{{source: '{source}', skills: [docx]}}]
instructions: [{{source: '{source}', instructions: '*'}}]\n"
    );
    let server = HttpServer::start(move |path, _, _| match path {
        "/org.yaml" => HttpResponse::new(200, &remote_config),
        _ => HttpResponse::new(404, ""),
    });
    let team_config = format!(
        "extends: {}/org.yaml\nskills: [{{source: '{source}', skills: [pdf, xlsx]}}]\n",
        server.url
    );
    let rule = ".cursor/rules/tone.mdc";
    let asset = json!({ "kind": "instructions", "name": "tone", "source": source, "destination": format!("file:{rule}") });
    env.write("config/team.yaml", team_config)
        .write("config/loop.yaml", "extends: loop.yaml\n")
        .write("kasetto.yaml", "extends: [config/team.yaml, config/loop.yaml, gone.yaml]\n")
        .write("kasetto.lock", json!({ "assets": { "1": asset } }).to_string())
        .write(rule, "Be brief.\n");
    env.run("migrate --yes")
        .assert_success()
        .assert_contains("new packages: pdf, skills-instructions, xlsx")
        .assert_contains("has a cycle")
        .assert_contains("gone.yaml` does not exist");
    env.run("list").assert_contains("tone").assert_contains("cursor");
}

#[test]
fn the_blocks_of_kasetto_are_replaced_and_other_text_is_kept() {
    let env = create_hosts();
    env.write(&format!("../hosts/{REPOSITORY}/instructions/tone.md"), "Be brief.\n")
        .write(&format!("../hosts/{REPOSITORY}/instructions/Code_Style.md"), "Use tabs.\n");
    let commit = commit_hosted(&env, REPOSITORY);
    let source = format!("https://{REPOSITORY}");
    let format_block = |name: &str, text: &str| {
        let id = format!(
            "kasetto:instruction:{name}-{:.8}",
            Digest::of(format!("{source}::{name}")).to_hex()
        );
        format!("<!-- {id} START -->\n<!-- {id} source-sha256:0 -->\n{text}\n<!-- {id} END -->\n")
    };
    let blocks = format!(
        "{}\n{}",
        format_block("Code_Style", "Use tabs."),
        format_block("tone", "Be brief.")
    );
    let own_text = format!(
        "# Mine\n\n{}\n<!-- kasetto:instruction:open-1 START -->\n",
        format_block("other", "Stay.")
    );
    let build_asset = |name: &str| {
        let destination = "agg:CLAUDE.md,agg:AGENTS.md,agg:GEMINI.md";
        json!({ "kind": "instructions", "name": name, "source": source, "destination": destination })
    };
    let config = format!(
        "agent: [claude-code, opencode, gemini-cli]\ninstructions: [{{source: '{source}', instructions: '*'}}]\n"
    );
    env.write("kasetto.yaml", config)
        .write(
            "kasetto.lock",
            json!({ "assets": { "1": build_asset("Code_Style"), "2": build_asset("tone") } })
                .to_string(),
        )
        .write("CLAUDE.md", format!("{own_text}\n{blocks}").replace('\n', "\r\n"))
        .write("AGENTS.md", &blocks)
        .write("GEMINI.md", &blocks);
    env.run("migrate").assert_contains("~ instruction  tone").assert_not_contains("- instruction");
    assert_migrates(&env, "", &commit);
    assert_eq!(env.read("CLAUDE.md"), own_text.replace('\n', "\r\n"));
    let shared_text = env.read("AGENTS.md");
    assert_eq!(shared_text.matches("Be brief.").count(), 1);
    assert!(!(shared_text + &env.read("GEMINI.md")).contains("kasetto"));
    env.run("remove skills-instructions --yes").assert_success();
    assert!(!env.exists("AGENTS.md") && !env.exists("GEMINI.md"));
}

/// Installs a command, an instruction and a server from `../kit`, as kasetto renders them.
fn install_kasetto_assets() -> TestEnv {
    let env = create_hosts();
    let command = "---\ndescription: Explains.\nmodel: sonnet\n---\nExplain.\n";
    let instruction = "---\nglobs: ['*.rs', '*.py']\nowner: me\n---\n\nBe brief.\n";
    let servers = r#"{"mcpServers": {"docs": {"command": "docs", "args": ["--safe"]}}}"#;
    let id = format!("kasetto:instruction:tone-{:.8}", Digest::of("../kit::tone").to_hex());
    let build_asset = |kind: &str, name: &str, text: &str, destination: &str| json!({ "kind": kind, "name": name, "hash": Digest::of(text).to_hex(), "source": "../kit", "destination": destination });
    let command_paths =
        ".claude/commands/explain.md,.cursor/commands/explain.md,.gemini/commands/explain.toml";
    let assets = json!({
        "1": build_asset("command", "explain", command, command_paths),
        "2": build_asset("instructions", "tone", instruction, "agg:CLAUDE.md,file:.cursor/rules/tone.mdc"),
        "3": build_asset("mcp", "docs.json", servers, "docs"),
    });
    let lists = ["commands", "instructions", "mcps"]
        .map(|key| format!("{key}: [{{source: ../kit, {key}: '*'}}]\n"));
    env.write("../kit/commands/explain.md", command)
        .write("../kit/instructions/tone.md", instruction)
        .write("../kit/mcps/docs.json", servers)
        .write(
            "kasetto.yaml",
            format!("agent: [claude-code, cursor, gemini-cli]\n{}", lists.concat()),
        )
        .write("kasetto.lock", json!({ "assets": assets }).to_string())
        .write(".claude/commands/explain.md", command)
        .write(".cursor/commands/explain.md", "Explain.\n")
        .write(
            ".gemini/commands/explain.toml",
            "description = \"Explains.\"\nprompt = \"\"\"\nExplain.\n\"\"\"\n",
        )
        .write(".cursor/rules/tone.mdc", "---\nglobs: *.rs, *.py\n---\n\nBe brief.\n")
        .write("CLAUDE.md", format!("<!-- {id} START -->\nBe brief.\n<!-- {id} END -->\n"))
        .write(".mcp.json", servers);
    env
}

#[test]
fn an_edit_of_a_kasetto_command_instruction_or_server_is_a_conflict() {
    const RULE: &str = ".cursor/rules/tone.mdc";
    let env = install_kasetto_assets();
    for (path, old_text, new_text) in [
        (".claude/commands/explain.md", "Explain.", "Explain more."),
        (".claude/commands/explain.md", "model: sonnet\n", ""),
        (".gemini/commands/explain.toml", "Explain.", "Explain more."),
        ("CLAUDE.md", "brief", "verbose"),
        (".mcp.json", r#""--safe""#, r#""--safe", "--mine""#),
        (".mcp.json", r#""--safe""#, ""),
    ] {
        let original_text = env.read(path);
        env.write(path, original_text.replace(old_text, new_text));
        env.assert_refused("migrate --yes", path);
        env.write(path, original_text);
    }
    // The locked hash identifies the installed version after the source has changed.
    env.write("../kit/commands/explain.md", "Explain again.\n");
    env.run("migrate --yes").assert_success();
    assert!(env.read(".gemini/commands/explain.toml").contains("Explain again."));
    assert!(!env.exists(RULE));

    // Cursor now reads `AGENTS.md`, so an edited rule needs no replacement.
    env.run("undo --yes").assert_success();
    env.write(RULE, env.read(RULE).replace("*.py", "*.go"));
    env.run("migrate --yes").assert_success();
    assert!(env.read(RULE).contains("*.go"));
}

#[test]
fn an_edited_kasetto_block_is_kept_or_overwritten_on_request() {
    let env = install_kasetto_assets();
    let edited_text = env.read("CLAUDE.md").replace("brief", "verbose");
    env.write("CLAUDE.md", &edited_text);
    for (resolution, is_kept) in [("keep", true), ("overwrite", false)] {
        env.run(&format!("migrate --yes --on-conflict {resolution}")).assert_success();
        assert_eq!(env.exists("CLAUDE.md") && env.read("CLAUDE.md").contains("verbose"), is_kept);
        env.run("plan --check").assert_success();
        env.run("undo --yes").assert_success();
        assert_eq!(env.read("CLAUDE.md"), edited_text);
    }
}

#[test]
fn a_skill_of_a_kasetto_wildcard_can_be_excluded() {
    let env = create_hosts();
    let commit = publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "one");
    publish_skills(&env, REPOSITORY, &["pdf", "xlsx"], "two");
    let source = format!("https://{REPOSITORY}");
    let records = ["pdf", "xlsx"].map(|name| json!({ "skill": name, "source": source, "destination": format!(".claude/skills/{name}") }));
    env.write(
        "kasetto.yaml",
        format!("agent: claude-code\nskills: [{{source: '{source}', skills: '*'}}]\n"),
    )
    .write("kasetto.lock", json!({ "skills": { "1": records[0], "2": records[1] } }).to_string())
    .write(PDF, format_skill("pdf", "mine"))
    .write(".claude/skills/xlsx/SKILL.md", format_skill("xlsx", "one"));
    env.run("migrate --yes --exclude pdf").assert_success();
    assert!(env.read("providerctl.lock").contains(&commit));
    env.run("update --yes").assert_success();
    assert_eq!(env.read(PDF), format_skill("pdf", "mine"));
    assert_eq!(env.read(".claude/skills/xlsx/SKILL.md"), format_skill("xlsx", "two"));
}
