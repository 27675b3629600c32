//! Starts one headless session of a real harness against the mock model.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
};

use protocol::Digest;
use providerctl_tests::{CommandOutput, MOCK_ADDRESS, TestEnv, ToolCall};
use serde_json::{Map, json};

use super::{Session, build_offline_command, find_peer};

/// Mutex that serializes sessions. Each harness uses all CPUs, so concurrent sessions time out.
static SESSION_LOCK: Mutex<()> = Mutex::new(());

/// Placeholder API key. Copilot masks this text wherever it occurs in its output.
const API_KEY: &str = "not-a-real-key";

/// A harness that runs without a login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Harness {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    Copilot,
    Pi,
    Grok,
    OpenHands,
    Qwen,
    Kilo,
    Kimi,
    Vibe,
}

/// Builder for a session.
pub(crate) struct SessionBuilder<'a> {
    harness: Harness,
    env: &'a TestEnv,
    command: Command,
    project: PathBuf,
    should_lock: bool,
}

/// Blocks the sessions of other tests until the guard is dropped.
pub(crate) fn lock_sessions() -> MutexGuard<'static, ()> {
    SESSION_LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Harness {
    /// The harnesses whose sessions list their components.
    pub(crate) const INSPECTABLE: [Self; 5] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Copilot];

    /// Returns the harness's ID in a manifest.
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Claude => "claude-code",
            Self::Grok => "grok-build",
            _ => self.program(),
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
            Self::Pi => "pi",
            Self::Grok => "grok",
            Self::OpenHands => "openhands",
            Self::Qwen => "qwen",
            Self::Kilo => "kilo",
            Self::Kimi => "kimi",
            Self::Vibe => "vibe",
        }
    }

    /// Returns a builder for a session in the project of `env`, which the harness trusts.
    pub(crate) fn prepare_session(self, env: &TestEnv) -> SessionBuilder<'_> {
        let mut command = build_offline_command(env, env!("CARGO_BIN_EXE_mock-model"));
        command.arg(env.get_path(&self.format_log_path())).arg(find_peer(self.program()));
        SessionBuilder { harness: self, env, command, project: env.get_path(""), should_lock: true }
    }

    fn format_log_path(self) -> String {
        format!("../requests-{}.jsonl", self.id())
    }

    /// Runs a session with a plain prompt.
    pub(crate) fn run_session(self, env: &TestEnv) -> Session {
        self.prepare_session(env).run()
    }
}

impl SessionBuilder<'_> {
    /// Sets the environment variable `name`.
    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the project directory to `path` in the test environment.
    pub(crate) fn project(mut self, path: &str) -> Self {
        self.project = self.env.get_path(path);
        self
    }

    /// Lets the session run concurrently with others, for a caller that holds [`lock_sessions`].
    pub(crate) fn skip_lock(mut self) -> Self {
        self.should_lock = false;
        self
    }

    /// Sends a plain prompt.
    pub(crate) fn run(self) -> Session {
        self.send_prompt(&[], "hello")
    }

    /// Runs a session in which the model makes `calls`, one per turn, and then answers with text.
    /// The harness runs tools without confirmation, and trusts the installed hooks.
    pub(crate) fn call_tools(self, calls: &[ToolCall]) -> Session {
        self.call_tools_with(&[], "hello", calls)
    }

    /// Runs [`Self::call_tools`] with the additional harness arguments `options` and with `prompt`.
    pub(crate) fn call_tools_with(
        mut self,
        options: &[&str],
        prompt: &str,
        calls: &[ToolCall],
    ) -> Session {
        self.command.env(ToolCall::VARIABLE, json!(calls).to_string());
        let approval_args: &[&str] = match self.harness {
            Harness::Claude => &["--allowedTools=Bash,Edit,Write,Skill"],
            // Codex offers `apply_patch` only to a model in its built-in list.
            Harness::Codex => &[
                "--sandbox=danger-full-access",
                "--dangerously-bypass-hook-trust",
                "-m",
                "gpt-5.5",
            ],
            Harness::Gemini | Harness::Qwen => &["--yolo"],
            Harness::Grok => &["--always-approve"],
            Harness::Vibe => &["--auto-approve"],
            Harness::OpenCode
            | Harness::Pi
            | Harness::OpenHands
            | Harness::Kilo
            | Harness::Kimi => &[],
            Harness::Copilot => &["--allow-all-tools"],
        };
        self.send_prompt(&[approval_args, options].concat(), prompt)
    }

    /// Invokes a command as a user of the harness would.
    pub(crate) fn invoke_command(self, name: &str, arguments: &str) -> Session {
        match self.harness {
            Harness::OpenCode => self.send_prompt(&["--command", name], arguments),
            Harness::Codex => self.send_prompt(&[], &format!("${name} {arguments}")),
            _ => self.send_prompt(&[], &format!("/{name} {arguments}")),
        }
    }

    /// Runs the session as the agent `name`. Only Claude Code and Copilot support this.
    pub(crate) fn run_as_agent(self, name: &str) -> Session {
        self.send_prompt(&["--agent", name], "hello")
    }

    /// Runs one of the harness's own subcommands instead of a session.
    pub(crate) fn run_subcommand(mut self, args: &[&str]) -> CommandOutput {
        self.command.args(args);
        self.execute().output
    }

    fn send_prompt(mut self, options: &[&str], prompt: &str) -> Session {
        let mode_args: &[&str] = match self.harness {
            Harness::Claude => &["--output-format", "stream-json", "--verbose"],
            Harness::Codex => &["exec", "--skip-git-repo-check"],
            Harness::Gemini => &["-m", "gemini-2.5-flash"],
            Harness::Pi => &["--provider", "m", "--model", "m", "--approve"],
            Harness::Grok => &["--model", "m", "--trust"],
            Harness::OpenHands => &["--headless", "--override-with-envs"],
            Harness::Qwen => &["--auth-type", "openai"],
            Harness::Kimi => &[],
            Harness::Vibe => &["--trust"],
            Harness::OpenCode | Harness::Kilo => &["run", "--pure", "--title", "test"],
            Harness::Copilot => &["--trust-folder", "--output-format", "json"],
        };
        self.command.args(mode_args).args(options);
        match self.harness {
            Harness::Codex => self.command.args(build_codex_options(&self.project)).arg(prompt),
            Harness::OpenCode | Harness::Kilo => self.command.args(prompt.split(' ')),
            Harness::OpenHands => self.command.args(["--task", prompt]),
            _ => self.command.args(["-p", prompt]),
        };
        self.execute()
    }

    fn execute(mut self) -> Session {
        self.configure_mock();
        if self.harness == Harness::Gemini {
            self.accept_gemini_agents();
        }
        let _guard = self.should_lock.then(lock_sessions);
        let output = CommandOutput::capture(self.command.current_dir(&self.project));
        Session::new(self.harness, output, &self.env.read(&self.harness.format_log_path()))
    }

    fn configure_mock(&mut self) {
        let (url, api_url) =
            (format!("http://{MOCK_ADDRESS}"), format!("http://{MOCK_ADDRESS}/v1"));
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": api_url}, "models": {"m": {}}});
        let opencode_config = json!({"model": "m/m", "provider": {"m": provider}}).to_string();
        let vibe_providers = json!([{"name": "m", "api_base": api_url}]).to_string();
        self.write_model_config(&api_url);
        let variables: &[(&str, &str)] = match self.harness {
            Harness::Claude => &[
                ("ANTHROPIC_BASE_URL", &url),
                ("ANTHROPIC_API_KEY", API_KEY),
                ("MCP_CONNECTION_NONBLOCKING", "false"),
            ],
            Harness::Codex => &[],
            Harness::Gemini => &[
                ("GOOGLE_GENAI_USE_VERTEXAI", "true"),
                ("GOOGLE_API_KEY", API_KEY),
                ("GOOGLE_VERTEX_BASE_URL", &url),
                ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                ("GEMINI_CLI_NO_RELAUNCH", "true"),
            ],
            Harness::OpenCode => &[("OPENCODE_CONFIG_CONTENT", &opencode_config)],
            Harness::Copilot => &[
                ("COPILOT_OFFLINE", "true"),
                ("COPILOT_PROVIDER_BASE_URL", &api_url),
                ("COPILOT_MODEL", "gpt-4.1"),
            ],
            Harness::Pi => &[("PI_OFFLINE", "1")],
            Harness::Grok => &[("XAI_API_KEY", API_KEY)],
            Harness::OpenHands => &[
                ("LLM_API_KEY", API_KEY),
                ("LLM_BASE_URL", &api_url),
                ("LLM_MODEL", "openai/gpt-4o"),
                ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
            ],
            Harness::Qwen => &[
                ("OPENAI_API_KEY", API_KEY),
                ("OPENAI_BASE_URL", &api_url),
                ("OPENAI_MODEL", "m"),
                ("QWEN_CODE_LEGACY_MCP_BLOCKING", "1"),
            ],
            Harness::Kilo => &[("KILO_CONFIG_CONTENT", &opencode_config)],
            Harness::Kimi => &[
                ("KIMI_MODEL_API_KEY", API_KEY),
                ("KIMI_MODEL_BASE_URL", &api_url),
                ("KIMI_MODEL_NAME", "m"),
                ("KIMI_MODEL_PROVIDER_TYPE", "openai"),
                ("KIMI_CODE_TRUST_WORKSPACE", "1"),
            ],
            Harness::Vibe => &[
                ("VIBE_ACTIVE_MODEL", "m"),
                ("VIBE_MODELS", r#"[{"name": "m", "provider": "m", "alias": "m"}]"#),
                ("VIBE_PROVIDERS", &vibe_providers),
            ],
        };
        self.command.envs(variables.iter().copied());
    }

    /// Defines the model `m` at `base_url`, for the harnesses that read models only from a file.
    fn write_model_config(&self, base_url: &str) {
        if self.harness == Harness::Pi {
            let provider = json!({"baseUrl": base_url, "api": "openai-completions", "apiKey": API_KEY, "models": [{"id": "m"}]});
            self.env.write(
                "~/.pi/agent/models.json",
                json!({"providers": {"m": provider}}).to_string(),
            );
        } else if self.harness == Harness::Grok {
            let path = "~/.grok/config.toml";
            let config = fs::read_to_string(self.env.get_path(path)).unwrap_or_default();
            if !config.contains("[model.m]") {
                let model = format!("model = 'm'\nbase_url = '{base_url}'\napi_key = '{API_KEY}'");
                self.env.write(path, format!("{config}\n[model.m]\n{model}\n"));
            }
        }
    }

    /// Writes the acknowledgments that Gemini requires for each of the project's agents.
    fn accept_gemini_agents(&self) {
        let Ok(files) = fs::read_dir(self.project.join(".gemini/agents")) else { return };
        let digests: Map<_, _> = (files.map(|file| file.unwrap().path()))
            .map(|path| {
                let name = path.file_stem().unwrap().display().to_string();
                (name, Digest::of(fs::read(path).unwrap()).to_hex().into())
            })
            .collect();
        let acknowledgments = json!({self.project.to_str().unwrap(): digests});
        self.env.write("~/.gemini/acknowledgments/agents.json", acknowledgments.to_string());
    }
}

fn build_codex_options(project: &Path) -> [String; 4] {
    let provider =
        format!(r#"{{name="m",base_url="http://{MOCK_ADDRESS}/v1",wire_api="responses"}}"#);
    [
        // By default, Codex omits a server that takes over a second to start.
        "--config=mcp_optional_startup_grace_ms=30000".into(),
        "--config=model_provider=m".into(),
        format!("--config=model_providers.m={provider}"),
        format!(r#"--config=projects={{{project:?}={{trust_level="trusted"}}}}"#),
    ]
}
