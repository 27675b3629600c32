//! Shared test fixture: one package, in either scope, for four harnesses.

use providerctl_tests::{CommandOutput, TestEnv, test_env};

pub(crate) const HARNESSES: &str = "claude-code,codex,gemini,opencode";

/// A test environment with the package `../team`, and the file paths of one scope.
pub(crate) struct Scenario {
    pub env: TestEnv,
    pub is_global: bool,
}

/// Runs `test` once in the project scope and once in the global scope.
pub(crate) fn for_each_scope(test: impl Fn(&Scenario)) {
    for is_global in [false, true] {
        println!("global: {is_global}");
        test(&Scenario::new(test_env!(), is_global));
    }
}

impl Scenario {
    pub(crate) fn new(env: TestEnv, is_global: bool) -> Self {
        let scenario = Self { env, is_global };
        scenario.write_package("one");
        scenario
    }

    /// Runs `args` in this scope as if the machine had rebooted.
    pub(crate) fn run_after_reboot(&self, args: &str) -> CommandOutput {
        let mut command = self.build_command(&self.add_scope_flag(args));
        CommandOutput::capture(command.env("FAILPOINTS", "machine.boot-id=return(next)"))
    }

    /// Writes the package `../team`, in which every component contains `version`.
    pub(crate) fn write_package(&self, version: &str) {
        let agent = format!("---\nname: planner\ndescription: Plans.\n---\nPlan {version}.\n");
        let servers = format!(
            r#"{{"tracker": {{"command": "tracker-{version}", "env": {{"TOKEN": "${{TOKEN}}"}}}}}}"#
        );
        self.write_skill("pdf", version)
            .write("../team/skills/pdf/scripts/run.sh", format!("echo {version}\n"))
            .chmod("../team/skills/pdf/scripts/run.sh", 0o755)
            .write("../team/skills/pdf/notes.md", "the same in every version\n")
            .write("../team/agents/planner.md", agent)
            .write("../team/commands/ship.md", format!("Ship {version}.\n"))
            .write("../team/instructions/style.md", format!("Style {version}.\n"))
            .write("../team/.mcp.json", servers);
    }

    /// Returns `args`, with `--global` appended in the global scope.
    pub(crate) fn add_scope_flag(&self, args: &str) -> String {
        format!("{args}{}", if self.is_global { " --global" } else { "" })
    }

    pub(crate) fn run(&self, args: &str) -> CommandOutput {
        self.env.run(&self.add_scope_flag(args))
    }

    /// Returns the arguments that add the package.
    pub(crate) fn build_add_args(&self) -> String {
        let harnesses = if self.exists(&self.manifest_path()) {
            String::new()
        } else {
            format!("--harness {HARNESSES}")
        };
        format!("add ../team --yes --allow mcp.start,credentials.read {harnesses}")
    }

    pub(crate) fn add_package(&self, extra_args: &str) -> CommandOutput {
        self.run(&format!("{} {extra_args}", self.build_add_args()))
    }

    pub(crate) fn run_init(&self) {
        self.run(&format!("init --harness {HARNESSES}")).assert_success();
    }

    fn select_path(&self, project_path: &str, home_path: &str) -> String {
        if self.is_global { format!("~/{home_path}") } else { project_path.to_owned() }
    }

    /// Returns `path` relative to the project, or to the home directory in the global scope.
    pub(crate) fn get_scoped_path(&self, path: &str) -> String {
        self.select_path(path, path)
    }

    pub(crate) fn manifest_path(&self) -> String {
        self.select_path("providerctl.toml", ".config/providerctl/providerctl.toml")
    }

    pub(crate) fn claude_mcp_path(&self) -> String {
        self.select_path(".mcp.json", ".claude.json")
    }

    pub(crate) fn opencode_config_path(&self) -> String {
        self.select_path("opencode.json", ".config/opencode/opencode.json")
    }

    pub(crate) fn agents_md_path(&self) -> String {
        self.select_path("AGENTS.md", ".codex/AGENTS.md")
    }

    /// Replaces `from` with `to` in the file at `path`. Panics if the file does not contain `from`.
    #[track_caller]
    pub(crate) fn edit_file(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "no `{from}` in {path}:\n{text}");
        self.write(path, text.replace(from, to));
    }
}

impl std::ops::Deref for Scenario {
    type Target = TestEnv;

    fn deref(&self) -> &TestEnv {
        &self.env
    }
}
