//! Tests of formats with their own validation rules, through `validate`, `add` and `show`.

mod agent_collection;
mod agent_folder;
mod automation;
mod empty_package;
mod gemini_extension;
mod manifest;
mod published_layouts;

use providerctl_tests::{TestEnv, test_env};

fn create_project(harnesses: &str) -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", format!("harnesses = [{harnesses}]\n"));
    env
}
