//! Tests real harnesses with one lazy, shared and confined process of a real server.

use std::thread;

use providerctl_tests::{TestEnv, ToolCall, daemon::Daemon, test_env};
use serde_json::json;

use crate::support::{Harness, Session, find_peer, lock_sessions};

const HARNESSES: [Harness; 3] = [Harness::Claude, Harness::Codex, Harness::OpenCode];

/// A shell command that exits once all three harnesses have run it, so that their sessions overlap.
const BARRIER: &str = "echo >> arrivals; until [ $(wc -l < arrivals) = 3 ]; do sleep 0.1; done";

fn build_call(tool: &str, input: &serde_json::Value) -> ToolCall {
    ToolCall::new(&format!("mcp__real__{tool}"), input.clone())
        .with_candidate(&format!("real_{tool}"), input.clone())
        .with_candidate(&format!("mcp__real/{}", tool.replace('-', "_")), input.clone())
}

fn run_sessions(env: &TestEnv, build_calls: impl Fn(Harness) -> Vec<ToolCall>) -> [Session; 3] {
    thread::scope(|scope| {
        let threads = HARNESSES.map(|harness| {
            let builder =
                harness.prepare_session(env).env("ENABLE_TOOL_SEARCH", "false").skip_lock();
            let calls = build_calls(harness);
            let options: &[&str] =
                if harness == Harness::Claude { &["--allowedTools=Bash,mcp__real"] } else { &[] };
            scope.spawn(move || builder.call_tools_with(options, "hello", &calls))
        });
        threads.map(|thread| thread.join().unwrap())
    })
}

#[test]
fn three_harnesses_call_one_lazy_shared_confined_process() {
    let env = test_env!();
    let manifest = format!(
        "harnesses = ['claude-code', 'codex', 'opencode']\n\
         [mcp.real]\ncommand = '{}'\npermissions = []\nlazy = true\nshared = true\n",
        find_peer("mcp-server-everything").display()
    );
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    let daemon = Daemon::start(&env);
    let _guard = lock_sessions();
    let sessions = run_sessions(&env, |harness| {
        let message = json!({ "message": format!("from {}", harness.id()) });
        vec![
            build_call("get-env", &json!({})),
            ToolCall::run_shell(BARRIER),
            build_call("echo", &message),
        ]
    });

    let processes = daemon.connect().call_ok("processes", json!({}))["processes"].take();
    for (harness, session) in HARNESSES.into_iter().zip(sessions) {
        let context = session.get_context();
        // Only a confined server has a `TMPDIR` that is named after its process.
        assert!(
            context.contains(&format!("/real/tmp/{}", processes[0]["pid"])),
            "{harness:?}:\n{}",
            session.output.text()
        );
        assert_eq!(context.matches("Echo: from ").count(), 1, "{harness:?}");
        assert!(context.contains(&format!("Echo: from {}", harness.id())), "{harness:?}");
    }
    assert_eq!(env.run("mcp logs real").stdout.matches("Starting").count(), 1);
}
