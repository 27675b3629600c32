//! Tests published automation entries against the requests that their fixtures expect.

use std::{fs, path::Path, process::Command};

use providerctl_tests::{CommandOutput, Node, TestEnv, Tree, format_skill, test_env};
use serde_json::{Value, json};

use crate::get_sample_path;

/// The sample catalogs, each with the sample directory whose fixtures describe its deployments.
const CATALOGS: [(&str, &str); 3] = [
    ("automations", "automations"),
    ("automations/event-trigger", "automations"),
    ("automations-current", "automations-current"),
];

fn read_deployments(directory: &str) -> Value {
    let bytes = fs::read(get_sample_path(directory).join("fixtures/capabilities.json")).unwrap();
    serde_json::from_slice::<Value>(&bytes).unwrap()["responses"].take()
}

fn read_json_files(dir: &Path) -> impl Iterator<Item = (String, Value)> {
    Tree::snapshot(dir).0.into_iter().filter_map(|(path, node)| match node {
        Node::File(_, bytes) => Some((path, serde_json::from_slice(&bytes).unwrap())),
        _ => None,
    })
}

/// Writes `catalog` in its repository's layout, with stubs for missing files. Returns its entries.
fn write_repository(env: &TestEnv, catalog: &str) -> Vec<Value> {
    for (path, integration) in read_json_files(&get_sample_path("automations/integrations")) {
        env.write(&format!("../repo/integrations/catalog/{path}"), integration.to_string());
    }
    let entries: Vec<_> = read_json_files(&get_sample_path(catalog).join("catalog")).collect();
    for (path, entry) in &entries {
        env.write(
            &format!("../repo/automations/catalog/{path}"),
            fs::read(get_sample_path(catalog).join("catalog").join(path)).unwrap(),
        );
        for integration in entry["requires"]["integrations"].as_object().unwrap().keys() {
            let path = format!("../repo/integrations/catalog/{integration}.json");
            if !env.exists(&path) {
                let transport = json!({ "kind": "stdio", "command": "stub" });
                let option = json!({ "provider": "mcp", "transport": transport });
                env.write(&path, json!({ "connectionOptions": [option] }).to_string());
            }
        }
        let name = entry.get("skill").unwrap_or(&entry["id"]).as_str().unwrap();
        env.write(&format!("../repo/skills/{name}/SKILL.md"), format_skill(name, "A stub."));
        for (_, source) in entry["setup"]["bundle"]["files"].as_object().into_iter().flatten() {
            env.write(&format!("../repo/{}", source.as_str().unwrap()), "pass\n");
        }
    }
    entries.into_iter().map(|(_, entry)| entry).collect()
}

fn run_render(env: &TestEnv, fixture: &Value, scenario: &Value, options: &str) -> CommandOutput {
    let id = fixture["automationId"].as_str().unwrap();
    let mut command =
        env.build_command(&format!("automation render ../repo/automations/catalog/{id} {options}"));
    for (field, value) in scenario["formValues"].as_object().into_iter().flatten() {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = item.as_str().map_or_else(|| item.to_string(), str::to_owned);
            command.arg(format!("--set={field}={text}"));
        }
    }
    for (key, option) in [("selectedTrigger", "trigger"), ("selectedAction", "action")] {
        command.args(scenario[key].as_str().map(|kind| format!("--{option}={kind}")));
    }
    CommandOutput::capture(&mut command)
}

/// Checks `scenario` and returns its number of expectations.
fn check_scenario(env: &TestEnv, fixture: &Value, scenario: &Value, deployments: &Value) -> usize {
    let deployment = scenario["capabilities"].as_str().map_or("", |name| {
        env.write("deployment.json", deployments[name]["body"].to_string());
        "--capabilities deployment.json"
    });
    let render_with =
        |options: &str| run_render(env, fixture, scenario, &format!("{options} {deployment}"));
    let get_request = |step: &str| &scenario[step]["request"];
    if let Some(expected) = get_request("create").get("body") {
        let upload = expected["tarball_path"].as_str().map(|path| format!("--tarball-path {path}"));
        assert_eq!(
            &render_with(&upload.unwrap_or_default()).assert_success().parse_json(),
            expected,
            "{}",
            scenario["id"]
        );
    }
    if let Some(expected) = get_request("preflight").get("body") {
        assert_eq!(
            &render_with("--preflight").assert_success().parse_json(),
            expected,
            "{}",
            scenario["id"]
        );
    }
    if let Some(expected) = get_request("conversation").get("message") {
        assert_eq!(
            &render_with("--message").assert_success().parse_json()["message"],
            expected,
            "{}",
            scenario["id"]
        );
    }
    if let Some(expected) = get_request("upload").get("packs") {
        render_with("--out out").assert_success();
        let tarball = env.get_path(&format!(
            "out/{}.tar.gz",
            get_request("upload")["query"]["name"].as_str().unwrap()
        ));
        let listing = CommandOutput::capture(Command::new("tar").arg("-tzf").arg(tarball))
            .assert_success()
            .stdout;
        // One fixture predates two of its bundle's files.
        for name in expected.as_array().unwrap() {
            assert!(listing.lines().any(|packed| name == packed), "{name} is not packed");
        }
    }
    let replies = ["create", "preflight"].map(|step| &scenario[step]["response"]["body"]);
    if let Some(reply) = replies.into_iter().find(|reply| !reply.is_null()) {
        env.write("reply.json", reply.to_string());
        let field_errors = scenario["expectedFieldErrors"].as_object().cloned().unwrap_or_default();
        let output =
            render_with("--reply reply.json").assert_exit_code((!field_errors.is_empty()).into());
        for (field, message) in &field_errors {
            let expected = format!("the field `{field}`: {}", message.as_str().unwrap());
            assert!(output.stderr.contains(&expected), "{}", output.stderr);
        }
    }
    let errors = scenario["localValidation"]["errors"].as_array().cloned().unwrap_or_default();
    for error in &errors {
        render_with("")
            .assert_exit_code(1)
            .assert_contains(&format!("the field `{}` must", error["field"].as_str().unwrap()));
    }
    errors.len()
        + ["create", "preflight", "conversation", "upload"]
            .iter()
            .filter(|step| !get_request(step).is_null())
            .count()
}

#[test]
fn render_reproduces_every_expected_request() {
    let mut check_count = 0;
    for (catalog, deployments) in CATALOGS {
        let deployments = read_deployments(deployments);
        let env = test_env!();
        write_repository(&env, catalog);
        for (_, fixture) in read_json_files(&get_sample_path(catalog).join("fixtures")) {
            let scenarios = fixture["scenarios"].as_array().into_iter().flatten();
            let applicable_scenarios =
                scenarios.filter(|scenario| scenario["matchesSetupPayload"] != false);
            check_count += applicable_scenarios
                .map(|scenario| check_scenario(&env, &fixture, scenario, &deployments))
                .sum::<usize>();
        }
    }
    assert_eq!(check_count, 50);
}

#[test]
fn a_deployment_that_lacks_a_feature_or_a_trigger_is_refused() {
    for (catalog, deployments) in CATALOGS {
        let deployments = read_deployments(deployments);
        let env = test_env!();
        write_repository(&env, catalog);
        for (_, fixture) in read_json_files(&get_sample_path(catalog).join("fixtures"))
            .filter(|(_, fixture)| fixture.get("blockedBy").is_some())
        {
            for (name, response) in deployments.as_object().unwrap() {
                env.write("deployment.json", response["body"].to_string());
                let is_blocked =
                    fixture["blockedBy"].as_array().unwrap().contains(&name.as_str().into());
                run_render(
                    &env,
                    &fixture,
                    &fixture["scenarios"][0],
                    "--capabilities deployment.json",
                )
                .assert_exit_code(is_blocked.into());
            }
        }
    }
}

#[test]
fn every_entry_validates_and_applies() {
    for (catalog, _) in CATALOGS {
        let env = test_env!();
        env.write(
            "providerctl.toml",
            "harnesses = [\"claude-code\", \"codex\", \"gemini\", \"opencode\"]\n",
        );
        for entry in write_repository(&env, catalog) {
            let id = entry["id"].as_str().unwrap();
            CommandOutput::capture(
                env.build_command("validate")
                    .arg(get_sample_path(catalog).join("catalog").join(id)),
            )
            .assert_success();
            let path = format!("../repo/automations/catalog/{id}");
            env.run(&format!("validate --strict {path}")).assert_success();
            env.run(&format!(
                "add {path} --name it --yes --allow network.access,mcp.start,credentials.read"
            ))
            .assert_success();

            let skill = entry.get("skill").unwrap_or(&entry["id"]).as_str().unwrap();
            assert!(env.exists(&format!(".claude/skills/{skill}/SKILL.md")), "{id}");
            for (integration, _) in entry["requires"]["integrations"].as_object().unwrap() {
                assert!(
                    env.read_json(".mcp.json")["mcpServers"][integration].is_object(),
                    "{id}: {integration}"
                );
            }
            assert_eq!(env.exists(".claude/commands"), entry.get("setup").is_some(), "{id}");
            env.run("remove it --yes").assert_success();
        }
    }
}
