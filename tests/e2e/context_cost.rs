//! Tests `list --tokens`, and the estimate in a plan's summary.

use providerctl_tests::{TestEnv, test_env};
use serde_json::{Value, json};

fn write_skill(env: &TestEnv, name: &str, description_len: usize, extra_keys: &str) {
    let description = "x".repeat(description_len);
    let text = format!("---\nname: {name}\ndescription: {description}\n{extra_keys}---\n");
    env.write(&format!("../team/skills/{name}/SKILL.md"), text + &"Body. ".repeat(500));
}

fn create_project(harnesses: &str) -> TestEnv {
    let env = test_env!();
    let manifest = format!("harnesses = [{harnesses}]\n[packages.team]\npath = '../team'\n");
    env.write("providerctl.toml", manifest);
    write_skill(&env, "pdf", 392, "");
    env
}

#[test]
fn each_estimate_counts_the_text_that_its_harness_loads_at_session_start() {
    let env = create_project("'claude-code', 'codex'");
    write_skill(&env, "manual", 400, "disable-model-invocation: true\n");
    let text = "x".repeat(700);
    env.write("../team/instructions/always.md", &text)
        .write("../team/instructions/rust.md", format!("---\npaths: '**/*.rs'\n---\n{text}"))
        .write("../team/commands/ship.md", "---\ndescription: Ships it all\n---\nShip.\n")
        .write("providerctl.toml", env.read("providerctl.toml") + "[mcp.docs]\ncommand = 'docs'\n");
    let cost = env.run("list --tokens --json").assert_success().parse_json();
    let rows =
        cost["components"].as_array().unwrap().iter().map(|item| {
            json!([item["name"], item["tokens"]["claude-code"], item["tokens"]["codex"]])
        });
    let expected = json!([
        ["docs", null, null],
        ["manual", 0, 0],
        ["pdf", 100, 9],
        ["ship", 5, 0],
        ["always", 200, 200],
        ["rust", 0, 200],
    ]);
    assert_eq!(rows.collect::<Value>(), expected);
    assert_eq!(cost["totals"], json!({"claude-code": 305, "codex": 409}));
}

#[test]
fn a_plan_has_no_estimate_while_an_installed_package_cannot_be_loaded() {
    let env = create_project("'claude-code'");
    env.write("../other/skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\n---\n");
    env.run("add ../other --yes").assert_success().assert_contains("estimated tokens");
    env.delete("../team");
    env.run("remove other --yes").assert_success().assert_not_contains("estimated tokens");
}

#[test]
fn the_estimate_for_many_skills_is_capped_at_the_harness_limit() {
    let env = create_project("'claude-code', 'pi'");
    (0..40).for_each(|index| write_skill(&env, &format!("s{index}"), 1000, ""));
    let cost = env.run("list --tokens --json").assert_success().parse_json();
    let get_total = |harness: &str| cost["totals"][harness].as_u64().unwrap();
    assert!(
        get_total("pi") > 10_000 && (5_800..5_950).contains(&get_total("claude-code")),
        "{cost}"
    );
}

#[test]
fn a_plan_shows_the_change_and_a_no_op_shows_nothing() {
    let env = create_project("'claude-code'");
    let assert_change = |args: &str, expected: &str| {
        let line = format!("estimated tokens per session: claude-code {expected}\n");
        env.run(args).assert_success().assert_contains(&line);
    };
    assert_change("apply --yes", "100 (+100)");
    env.run("apply --yes").assert_success().assert_not_contains("tokens");
    (0..5).for_each(|index| write_skill(&env, &format!("go{index}"), 792, ""));
    assert_change("apply --yes", "1,100 (+1,000)");
    assert_change("remove team --yes", "0 (-1,100)");
    assert_change("undo --yes", "1,100 (+1,100)");
    assert_change("undo --yes", "100 (-1,000)");
    env.delete("../state");
    assert_change("plan", "1,100");
}
