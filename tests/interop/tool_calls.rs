//! Tests that the mock model can drive each harness's tools.

use providerctl_tests::{ToolCall, test_env};

use crate::support::Harness;

#[test]
fn each_harness_runs_the_calls_and_returns_their_output() {
    for harness in Harness::INSPECTABLE {
        let env = test_env!();
        env.run_git("", "init");
        let calls = ["touch first", "expr 123456 + 111111"].map(ToolCall::run_shell);
        let session = harness.prepare_session(&env).call_tools(&calls);
        assert!(env.exists("first"), "{harness:?} ran no tool:\n{}", session.output.text());
        assert!(session.get_context().contains("234567"), "{harness:?} returned no tool output");
    }
}
