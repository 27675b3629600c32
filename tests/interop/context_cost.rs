//! Compares `list --tokens` with the requests of the real Claude Code.

use providerctl_tests::{TestEnv, test_env};

use crate::support::Harness;

fn write_skills(env: &TestEnv, indexes: std::ops::Range<usize>) {
    let description = "Converts documents and explains the result. ".repeat(7);
    for name in indexes.map(|index| format!("skill-{index}")) {
        let text = format!("---\nname: {name}\ndescription: {description}\n---\n");
        env.write(&format!("../team/skills/{name}/SKILL.md"), text + &"Body. ".repeat(300));
    }
}

#[test]
fn the_estimate_is_within_ten_percent_of_what_claude_code_sends() {
    let env = test_env!();
    let measure_context = || Harness::Claude.run_session(&env).get_context().len();
    let empty_len = measure_context();
    let text = "Name every function with a verb. ".repeat(40);
    let prompt = format!("---\ndescription: {}\n---\n{text}\n", "Reviews a change. ".repeat(20));
    env.write(
        "providerctl.toml",
        "harnesses = ['claude-code']\n[packages.team]\npath = '../team'\n",
    )
    .write("../team/instructions/style.md", &text)
    .write("../team/instructions/rust.md", format!("---\npaths: '**/*.rs'\n---\n{text}"))
    .write("../team/agents/critic.md", &prompt)
    .write("../team/commands/review.md", &prompt);
    // The second list of skills is over Claude Code's budget for descriptions.
    for indexes in [0..10, 10..150] {
        write_skills(&env, indexes);
        env.run("apply --yes").assert_success();
        let cost = env.run("list --tokens --json").assert_success().parse_json();
        let estimate = cost["totals"]["claude-code"].as_u64().unwrap() as usize;
        let sent_tokens = (measure_context() - empty_len) / 4;
        assert!(
            estimate.abs_diff(sent_tokens) * 10 <= sent_tokens,
            "estimated {estimate}, sent {sent_tokens}"
        );
    }
}
