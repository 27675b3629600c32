//! Snapshot tests of every command that prints a JSON document.

use std::fs;

use protocol::Digest;
use providerctl_tests::{
    CommandOutput, KILLED_EXIT_CODE, TestEnv, faulty::FaultConfig, format_skill, formats, test_env,
};
use serde_json::json;

use super::transcript::Transcript;
use crate::providers;

const SKILL_OUTPUT: &str = ".claude/skills/tea/SKILL.md";

/// Creates a project for Claude Code whose manifest has the package `../team`, with one skill.
pub(super) fn create_project() -> TestEnv {
    let env = test_env!();
    env.write(
        "providerctl.toml",
        "harnesses = ['claude-code']\n[packages.team]\npath = '../team'\n",
    );
    env.write_skill("tea", "Boil water.");
    env
}

/// Runs an `apply` that crashes at `fail_point`.
fn interrupt_apply(env: &TestEnv, fail_point: &str) {
    env.run_with_crash("apply --yes", fail_point).assert_exit_code(KILLED_EXIT_CODE);
}

#[test]
fn output_of_package_lifecycle_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    let hook = json!({ "type": "command", "command": "echo done" });
    let servers = json!({
        "local": { "command": "local-mcp", "args": ["--stdio"], "env": { "TOKEN": "${TOKEN}" } },
        "remote": { "type": "http", "url": "https://example.com/mcp" },
    });
    let command = "---\ndescription: Ships.\nallowed-tools: Bash(git add:*)\n---\nShip !`date`.\n";
    env.write_skill("tea", "Boil water.");
    env.write("../team/commands/ship.md", command)
        .write(
            "../team/agents/critic.md",
            "---\nname: critic\ndescription: Reviews.\n---\nReview.\n",
        )
        .write("../team/instructions/style.md", "Be brief.\n")
        .write("../team/.mcp.json", json!({ "mcpServers": servers }).to_string())
        .write("../team/settings.json", json!({ "env": { "MODE": "fast" } }).to_string());
    env.write(
        "../team/hooks/hooks.json",
        json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } }).to_string(),
    );

    transcript.record_json("init --harness claude-code,codex");
    transcript.record_text_and_json("add ../team --yes");
    let add_args = "add ../team --allow shell.execute,mcp.start,network.access,credentials.read";
    transcript.record_text(add_args);
    transcript.record_json(&format!("{add_args} --yes"));
    for args in
        ["status", "list", "list --tokens", "show team", "why .claude/skills/tea", "why .mcp.json"]
    {
        transcript.record_text_and_json(args);
    }
    transcript.record_json("apply");

    env.write_skill("tea", "Warm the pot.");
    env.write("../team/.mcp.json", env.read("../team/.mcp.json").replace("--stdio", "--quiet"));
    env.delete(".claude/commands/ship.md").delete("../team/agents");
    transcript.record_text_and_json("plan --check --diff");
    transcript.record_text("apply --yes");
    transcript.record_json("remove team --yes");
    transcript.record_text("undo --yes");
    transcript.record_text_and_json("log");
    transcript.assert_snapshots("package_lifecycle");
}

#[test]
fn output_of_bases_and_disabled_components_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    env.write("../base/providerctl.toml", "[mcp.docs]\nurl = 'https://example.com/mcp'\n");
    env.write(
        "providerctl.toml",
        format!("extends = ['../base']\n{}", env.read("providerctl.toml")),
    );
    transcript.record_text("apply --yes");
    transcript.record_json("disable tea --yes");
    for args in ["list", "show tea", "show docs", "show base", "why .mcp.json"] {
        transcript.record_text_and_json(args);
    }
    transcript.record_json("enable tea --yes");
    transcript.record_json("disable docs --local --yes");
    transcript.assert_snapshots("bases_and_disabled_components");
}

#[test]
fn output_of_conflicts_and_adoption_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    for name in ["adopted", "crlf", "foreign", "obstacle"] {
        env.write_skill(name, "Text.");
    }
    env.write(".claude/skills/adopted/SKILL.md", format_skill("adopted", "Text."))
        .write(".claude/skills/foreign/SKILL.md", "Mine.\n")
        .write(".claude/skills/obstacle", "Mine.\n");
    transcript.record_text_and_json("apply --yes");
    transcript.record_json("apply --yes --on-conflict keep");

    env.delete(".claude/skills/obstacle").write(SKILL_OUTPUT, "Edited.\n");
    env.write(".claude/skills/crlf/SKILL.md", format_skill("crlf", "Text.").replace('\n', "\r\n"));
    transcript.record_text_and_json("status --check");
    env.delete("../team/skills/adopted");
    transcript.record_json("apply --yes --on-conflict overwrite");
    transcript.record_json("undo --yes");

    env.run("plan --on-conflict keep --out ../plan.json").assert_success();
    env.write_skill("new", "Text.");
    transcript.record_text_and_json("apply ../plan.json");
    transcript.assert_snapshots("conflicts_and_adoption");
}

#[test]
fn output_of_patches_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    env.run("apply --yes").assert_success();
    env.write(SKILL_OUTPUT, format_skill("tea", "Warm the pot."));
    transcript.record_text("patch tea");
    transcript.record_json("patch tea --yes");
    env.write_skill("tea", "Boil milk.");
    transcript.record_text_and_json("update --yes");
    transcript.record_text("patch --remove tea --yes");
    transcript.assert_snapshots("patches");
}

#[test]
fn output_of_search_and_migration_matches_snapshot() {
    let env = crate::add::create_hosts();
    let mut transcript = Transcript::new(&env);
    let commit = crate::add::publish_marketplace(&env, "");
    transcript.redact(&commit[..10], "[commit]");
    crate::add::register_marketplace(&env);
    transcript.record_text_and_json("search review");
    env.write(
        ".claude/settings.json",
        json!({ "enabledPlugins": { "office@acme": true } }).to_string(),
    );
    transcript.record_text("migrate");
    transcript.record_json("migrate --yes");
    transcript.assert_snapshots("search_and_migration");
}

#[test]
fn output_of_recursive_and_eject_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    let server = "[mcp.own]\ncommand = 'own-mcp'\npermissions = []\n";
    env.write("web/providerctl.toml", format!("harnesses = ['codex']\n{server}"));
    transcript.record_text("apply --recursive --yes");
    transcript.record_json("status --recursive");
    transcript.record_text("-C web eject --yes");
    transcript.record_text("-C web eject --yes --accept-loss");
    transcript.record_json("eject --yes");
    transcript.assert_snapshots("recursive_and_eject");
}

#[test]
fn output_of_git_source_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    let commit_version = |version: &str| {
        let plugin = json!({ "name": "team", "version": version, "description": "Tools." });
        env.write("../team/.claude-plugin/plugin.json", plugin.to_string());
        env.write_skill("tea", version);
        env.run_git("../team", "init -q");
        env.run_git("../team", "add -A");
        let mut git = env.build_program_command("git");
        git.current_dir(env.get_path("../team"));
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm."]);
        for variable in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
            git.env(variable, "2020-01-01T00:00:00Z");
        }
        CommandOutput::capture(&mut git).assert_success();
    };
    commit_version("1.0.0");
    let source = format!("git = 'file://{}'", env.get_path("../team").display());
    env.write(
        "providerctl.toml",
        format!("harnesses = ['claude-code']\n[packages.team]\n{source}"),
    );
    transcript.record_json("status");
    env.run("apply --yes").assert_success();
    commit_version("2.0.0");
    transcript.record_text_and_json("outdated");
    transcript.record_text("update --check --markdown");
    transcript.record_text_and_json("update --check");
    transcript.record_json("update --yes");
    transcript.record_json("show team");
    transcript.assert_snapshots("git_source");
}

#[test]
fn output_of_recovery_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    interrupt_apply(&env, "host.packed");
    transcript.record_text_and_json("status");
    transcript.record_json("recover");
    interrupt_apply(&env, "host.commit-point");
    transcript.record_json("recover");
    env.write_skill("tea", "Warm the pot.");
    interrupt_apply(&env, "host.commit-point");
    env.write(SKILL_OUTPUT, "Edited.\n");
    transcript.record_json("recover --abandon");
    transcript.record_text_and_json("recover");
    transcript.assert_snapshots("recovery");
}

#[test]
fn output_of_package_formats_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    let entry =
        formats::write_automation(&env, "../catalog", &formats::edit_json(formats::BUNDLE, &[]));
    env.write("../desk/plugin.json", formats::MANIFEST)
        .write("../sloppy/skills/tea/SKILL.md", "---\ndescription: Tea: hot.\n---\nBoil.\n")
        .write("../sloppy/agents/a.md", "---\nname: a\ndescription: A.\nunknown: 1\n---\nA.\n")
        .write("../broken/.mcp.json", "{ \"mcpServers\": ");
    transcript.record_text_and_json("validate ../desk ../sloppy ../broken");
    transcript.record_text_and_json("catalog search ../sloppy");
    transcript.record_json(&format!("automation render {entry} --set repositories=a/b"));
    let allow = "--allow workspace.read,git.read,mcp.start,credentials.read";
    env.run(&format!("add ../desk --name desk --harness claude-code --yes {allow}"))
        .assert_success();
    transcript.record_text_and_json("show desk");
    transcript.assert_snapshots("package_formats");
}

#[test]
fn output_of_import_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    let server = json!({ "command": "tracker-mcp", "env": { "API_TOKEN": "not-a-real-token" } });
    env.write("providerctl.toml", "harnesses = ['claude-code']\n")
        .write(".claude/skills/own/SKILL.md", format_skill("own", "Mine."))
        .write(".mcp.json", json!({ "mcpServers": { "tracker": server } }).to_string());
    transcript.record_text("import ../first");
    transcript.record_json("import ../second");
    env.delete(".mcp.json");
    transcript.record_json("import ../third --adopt --yes");
    transcript.assert_snapshots("import");
}

#[test]
fn output_of_signing_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    transcript.record_json("verify ../team");
    let key = transcript.record_json("key generate mine")["public_key"].take();
    let key = key.as_str().unwrap();
    transcript.redact(key, "[key]");
    for args in [
        "key export mine",
        "key list",
        "sign ../team --key mine",
        "verify ../team",
        "plan",
        &format!("trust add author {key}"),
        "verify ../team",
        "plan",
        "trust revoke author",
        "trust list",
        "verify ../team",
        "plan",
        &format!("trust remove {key}"),
    ] {
        transcript.record_json(args);
    }
    env.write_skill("tea", "Altered.");
    transcript.record_text_and_json("verify ../team");
    transcript.assert_snapshots("signing");
}

#[test]
fn output_of_servers_and_doctor_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    let manifest = "harnesses = ['claude-code']\n\
        [mcp.crash]\ncommand = 'probe'\nargs = ['crash']\n\
        [mcp.fine]\ncommand = 'probe'\npermissions = ['network.access']\n";
    env.symlink("../bin/probe", env!("CARGO_BIN_EXE_probe-server"))
        .write("providerctl.toml", manifest);
    env.run("apply --yes").assert_success();
    transcript.record_text_and_json("mcp check");
    transcript.record_text_and_json("mcp logs fine");
    env.delete("../state");
    transcript.record_json("status");

    env.write("providerctl.toml", "harnesses = ['claude-code']\n");
    let mut doctor = env.build_command("doctor --json");
    let mut report =
        CommandOutput::capture(doctor.env("PATH", env.get_path("../bin"))).parse_json();
    // The count and the statuses of the `sandbox` findings depend on the kernel.
    let findings = report["findings"].as_array_mut().unwrap();
    assert_eq!(findings[0]["topic"], "sandbox");
    findings.retain(|finding| finding["topic"] != "sandbox");
    report["problems"] = report["problems"].is_u64().into();
    transcript.record_value("$ doctor", report);
    transcript.assert_snapshots("servers_and_doctor");
}

#[test]
fn output_of_providers_and_software_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    env.write("../program", "#!/bin/sh\n");
    let download = Some(("https://example.invalid/program".to_owned(), env.read("../program")));
    let digest = providers::install_faulty_provider(
        &env,
        &FaultConfig { download, ..FaultConfig::default() },
    );
    transcript
        .record_json(&format!("provider add ../faulty --digest {digest} --grant whole-target"));
    transcript.record_json("provider grant faulty whole-target");
    transcript.record_json("provider list");
    transcript.record_json("provider call faulty status --target .");
    transcript.record_json("provider call faulty remove --target ../home --yes");
    transcript.record_json("software install claude-code --artifact ../program --yes");
    transcript.record_text_and_json("software update claude-code --yes");
    transcript.record_json("software remove claude-code --yes");
    env.write(
        "providerctl.toml",
        env.read("providerctl.toml") + "[providers]\nclaude-code = 'faulty'",
    );
    transcript.record_text_and_json("plan");
    transcript.record_json("provider remove faulty");
    transcript.assert_snapshots("providers_and_software");
}

#[test]
fn output_of_provider_publishing_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    env.symlink("../quill", env!("CARGO_BIN_EXE_example-provider-under-test"));
    env.run("key generate mine").assert_success();
    let mut check_report =
        env.run("provider check ../quill --grant whole-target --json").parse_json();
    check_report["cases"].as_array_mut().unwrap().truncate(1);
    transcript.record_value("$ provider check ../quill", check_report);

    let mut release =
        env.run("provider sign ../quill --key mine --grant whole-target --json").parse_json();
    // The values describe the test build; the member names are the interface.
    release.as_object_mut().unwrap().values_mut().for_each(|value| *value = json!("[value]"));
    transcript.record_value("$ provider sign ../quill --key mine", release);

    let digest = Digest::of(fs::read(env.get_path("../quill")).unwrap());
    env.run(&format!("provider add ../quill --digest {digest} --grant whole-target"))
        .assert_success();
    transcript.record_json("provider info quill-provider");
    transcript.assert_snapshots("provider_publishing");
}

#[test]
fn output_of_errors_and_completions_matches_snapshot() {
    let env = test_env!();
    let mut transcript = Transcript::new(&env);
    transcript.record_json("completions bash");
    for args in ["plan", "add ../missing", "init --harness claud-code", "key export mine", "undo"] {
        transcript.record_text_and_json(args);
    }
    transcript.record_json("plan --no-such-option");
    transcript.record_json("-C ../missing status");
    for manifest in ["harnesses = [", "harneses = []", "[packages.a]\npath = 'a'\nallow = ['mcp']"]
    {
        env.write("providerctl.toml", manifest);
        transcript.record_text_and_json("plan");
    }
    transcript.assert_snapshots("errors_and_completions");
}
