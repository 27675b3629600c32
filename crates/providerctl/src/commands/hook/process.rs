//! Starts a hook's command with the environment that Claude Code sets.

use std::{
    env,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
};

use diagnostics::{IoContext, Result};
use serde_json::Value;

const PROJECT_DIR_VARIABLE: &str = "CLAUDE_PROJECT_DIR";

/// One execution of a hook.
pub(super) struct HookRun {
    pub(super) shell: &'static str,
    pub(super) script: String,
    pub(super) input: Value,
    pub(super) is_async: bool,
}

/// Starts all `runs`, and returns the outputs of those that are not asynchronous.
pub(super) fn run_concurrently(runs: &[HookRun], project: &Path) -> Result<Vec<Output>> {
    let mut children = Vec::new();
    for run in runs {
        let child = run.spawn(project).path_context("start", run.shell)?;
        if !run.is_async {
            children.push((run.shell, child));
        }
    }
    (children.into_iter())
        .map(|(shell, child)| child.wait_with_output().path_context("wait for", shell))
        .collect()
}

impl HookRun {
    fn spawn(&self, project: &Path) -> io::Result<Child> {
        // With a pipe, a large input would block this process until the hook reads it.
        let mut input = tempfile::tempfile()?;
        input.write_all(format!("{}\n", self.input).as_bytes())?;
        input.rewind()?;
        let open_output = || if self.is_async { Stdio::null() } else { Stdio::piped() };
        let mut command = Command::new(self.shell);
        command.args(["-c", &self.script]).stdin(input).stdout(open_output()).stderr(open_output());
        command.env("GEMINI_PROJECT_DIR", project).env(PROJECT_DIR_VARIABLE, project).spawn()
    }
}

/// Returns `$CLAUDE_PROJECT_DIR`, or else the nearest directory of the enclosing repository that has
/// the hook file of `harness`. Defaults to that repository's root, or to the working directory.
pub(super) fn find_project_dir(harness: &str) -> io::Result<PathBuf> {
    if let Some(project) = env::var_os(PROJECT_DIR_VARIABLE) {
        return Ok(project.into());
    }
    let directory = env::current_dir()?;
    let Some(work_tree) = package::WorkTree::find(&directory) else { return Ok(directory) };
    let layout = harness::get_builtin_layout(harness);
    let hook_file = layout.as_ref().and_then(|layout| layout.project.hooks.as_ref());
    let project = (directory.ancestors())
        .take_while(|ancestor| ancestor.starts_with(work_tree.root()))
        .find(|ancestor| hook_file.is_some_and(|file| ancestor.join(&file.path).is_file()));
    Ok(project.unwrap_or(work_tree.root()).to_owned())
}
