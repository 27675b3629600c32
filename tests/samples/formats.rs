//! Tests `validate` against the JSON Schemas in `PROVIDERCTL_SCHEMAS` and on published agent
//! folders.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use providerctl_tests::{
    CommandOutput, TestEnv,
    formats::{AGENT, BUNDLE, EVENT, MANIFEST, edit_json, write_agent_folder, write_automation},
    test_env,
};
use serde_json::{Value, json};

use crate::get_sample_path;

const MUTATION_COUNT: usize = 2000;

fn get_schema_path(name: &str) -> PathBuf {
    let schemas =
        env::var_os("PROVIDERCTL_SCHEMAS").expect("PROVIDERCTL_SCHEMAS names the schema directory");
    Path::new(&schemas).join(name)
}

/// Asserts that `validate --strict` rejects the documents that `schema` rejects, and otherwise only
/// violations of `rules`. `write_document` writes a document to a directory and returns the path to
/// validate. `is_newer` selects the documents of a later format than `schema`, which may be
/// accepted.
fn assert_matches_schema(
    schema: &Path,
    documents: &[Value],
    rules: &[&str],
    is_newer: fn(&Value) -> bool,
    write_document: impl Fn(&TestEnv, &str, &Value) -> String,
) {
    let mut oracle = Command::new("python3");
    oracle.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/mutate.py"));
    oracle.arg(schema).arg(MUTATION_COUNT.to_string());
    let cases = CommandOutput::capture(oracle.args(documents.iter().map(Value::to_string)))
        .assert_success()
        .parse_json();
    let cases: Vec<(Value, bool)> = serde_json::from_value(cases).unwrap();

    let env = test_env!();
    let paths: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(index, (document, _))| write_document(&env, &index.to_string(), document))
        .collect();
    let reports =
        CommandOutput::capture(env.build_command("validate --strict --json").args(&paths))
            .assert_exit_code(1)
            .parse_json();
    let reports = reports["packages"].as_array().unwrap();
    assert_eq!(reports.len(), MUTATION_COUNT);

    let (mut accepted_count, mut rule_rejection_count, mut mismatches) = (0, 0, Vec::new());
    for ((document, matches_schema), report) in cases.iter().zip(reports) {
        let problems = report["problems"].as_array().unwrap().iter();
        let errors: Vec<_> = problems
            .filter(|problem| {
                let message = problem["message"].as_str().unwrap();
                problem["severity"] == "error" || message.starts_with("unknown ")
            })
            .map(|problem| problem["message"].as_str().unwrap())
            .collect();
        let is_structural =
            errors.iter().any(|error| !rules.iter().any(|rule| error.contains(rule)));
        if is_structural == *matches_schema && (is_structural || !is_newer(document)) {
            mismatches.push(format!(
                "matches the schema: {matches_schema}; errors: {errors:?}\n{:.3000}",
                document.to_string()
            ));
        }
        accepted_count += usize::from(errors.is_empty());
        rule_rejection_count += usize::from(!errors.is_empty() && !is_structural);
    }
    println!(
        "{schema:?}: of {MUTATION_COUNT}, {accepted_count} accepted and {rule_rejection_count} refused by a rule beyond the schema"
    );
    assert!(
        mismatches.is_empty(),
        "{} mismatches:\n{}",
        mismatches.len(),
        mismatches[..mismatches.len().min(8)].join("\n\n")
    );
    assert!(
        (MUTATION_COUNT / 10..MUTATION_COUNT * 9 / 10).contains(&accepted_count),
        "accepted mutation count is outside 10-90%: {accepted_count}"
    );
}

#[test]
fn manifest_validation_matches_its_schema() {
    let signature = json!({ "algorithm": "ed25519", "publicKey": "key", "value": "c2ln" });
    let documents = [
        edit_json(MANIFEST, &[]),
        edit_json(MANIFEST, &[]),
        edit_json(MANIFEST, &[("/signature", signature)]),
    ];
    let rules = [
        "is not unique",
        "the plugin does not declare",
        "`contributions` does not list",
        "this plugin does not define",
        "without its permission",
        "targets another alias",
        "the signature is invalid",
    ];
    assert_matches_schema(
        &get_schema_path("plugin-manifest-v1.schema.json"),
        &documents,
        &rules,
        |_| false,
        |env, dir, manifest| {
            env.write(&format!("{dir}/plugin.json"), manifest.to_string());
            dir.to_owned()
        },
    );
}

#[test]
fn agent_front_matter_validation_matches_its_schema() {
    let documents =
        [edit_json(AGENT, &[]), edit_json(AGENT, &[("/outputSchema", json!("./out.schema.json"))])];
    let rules = [
        "this agent does not have",
        "`credential` is only for",
        "not a flow cannot have",
        "the schema `",
        "is already bound",
    ];
    assert_matches_schema(
        &get_schema_path("agent-md-frontmatter.schema.json"),
        &documents,
        &rules,
        // The schema describes format 1, and 2 is the only later format that a mutation declares.
        |front_matter| front_matter["format"] == 2,
        |env, dir, front_matter| {
            write_agent_folder(env, dir, front_matter);
            env.write(&format!("{dir}/out.schema.json"), "{}");
            dir.to_owned()
        },
    );
}

#[test]
fn automation_entry_validation_matches_its_schema() {
    let assisted_edits = [
        ("/setup/mode", json!("assisted")),
        ("/setup/bundle", Value::Null),
        ("/requires/features", Value::Null),
    ];
    let documents =
        [edit_json(BUNDLE, &[]), edit_json(EVENT, &[]), edit_json(BUNDLE, &assisted_edits)];
    let rules = [
        "differs from its directory's name",
        "does not exist",
        "is not unique",
        "the placeholder `",
        "has no `options`",
        "needs a trigger",
        "needs a `repo-picker`",
        "the feature `",
        "names no packed file",
        "cannot be packed",
    ];
    assert_matches_schema(
        &get_sample_path("automations-current/catalog.schema.json"),
        &documents,
        &rules,
        |_| false,
        write_automation,
    );
}

#[test]
fn published_agent_folders_validate_and_apply() {
    let env = test_env!();
    env.write(
        "providerctl.toml",
        "harnesses = [\"claude-code\", \"codex\", \"gemini\", \"opencode\"]\n",
    );
    for (directory, name) in [("triage", "triage"), ("repo-brief-folder", "brief")] {
        let path = get_sample_path("agent-folders").join(directory);
        CommandOutput::capture(env.build_command("validate --strict").arg(&path)).assert_success();
        let add_args = format!("add --yes --allow network.access,credentials.read --name {name}");
        CommandOutput::capture(env.build_command(&add_args).arg(&path)).assert_success();
        let servers = env.read_json(".mcp.json")["mcpServers"].clone();
        if name == "triage" {
            assert_eq!(servers["github"]["headers"]["Authorization"], "Bearer ${GITHUB_TOKEN}");
            assert!(env.read(".claude/agents/triage.md").contains("Change nothing on GitHub."));
        } else {
            assert_eq!(servers["deepwiki"]["url"], "https://mcp.deepwiki.com/mcp");
            assert_eq!(env.get_path(".claude/agents").read_dir().unwrap().count(), 7);
        }
        env.run(&format!("remove {name} --yes")).assert_success();
    }
}
