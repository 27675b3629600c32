//! Tests a built-in provider directly through the provider protocol.

mod crashes;
mod deltas;

use std::{fs, process::Command, time::Duration};

use protocol::{
    Applied, ApplyRequest, BundleFile, Digest, Expiry, Operation, PlanOptions, PlanRequest,
    Planned, RecoveryMode, Refusal, Request, Step,
    delta::{
        self, Delta, DesiredValue, Edit, Extent, FileChange, FileState, Locking, NewFile, Redirect,
        SharedFile, Slot, Syntax,
    },
    parse_reply,
};
use providerctl_tests::{CommandOutput, TestEnv};
use serde::de::DeserializeOwned;

/// Returns the command that runs the Claude Code provider with `request`.
fn build_command(env: &TestEnv, request: &Request) -> Command {
    let mut command = env.build_command("provider serve claude-code");
    command.args(request.to_args()).env(delta::STATE_DIR_VAR, env.get_path("../provider-state"));
    command
}

fn send_request<T: DeserializeOwned>(env: &TestEnv, request: &Request) -> Result<T, Refusal> {
    parse_reply(
        CommandOutput::capture(&mut build_command(env, request)).assert_success().stdout.as_bytes(),
    )
    .unwrap()
}

/// An operation on `~/.claude` that has been planned.
struct PendingApply<'a> {
    env: &'a TestEnv,
    request: ApplyRequest,
}

impl<'a> PendingApply<'a> {
    fn from_bundle(
        env: &'a TestEnv,
        bundle: BundleFile,
        mode: Option<RecoveryMode>,
    ) -> Result<Self, Refusal> {
        let (target, release_digest) = (env.get_path("~/.claude"), Digest::of(""));
        fs::create_dir_all(&target).unwrap();
        let request = PlanRequest {
            target: target.clone(),
            operation: Operation::Replace,
            release_digest,
            operation_id: bundle.echo.bundle_digest.to_hex(),
            expires_at: Expiry::after(Duration::from_hours(1)),
            options: PlanOptions {
                bundle: Some(bundle.clone()),
                recovery_mode: mode,
                ..PlanOptions::default()
            },
        };
        let plan_reply: Planned = send_request(env, &Request::Plan(request))?;
        env.write("../plan.json", plan_reply.plan.to_json());
        assert_eq!(plan_reply.plan_digest, plan_reply.plan.digest());
        let request = ApplyRequest::new_commit(
            &plan_reply.plan,
            env.get_path("../plan.json"),
            Some(bundle.path),
        );
        Ok(Self { env, request })
    }

    fn build_request(&self, step: Step) -> Request {
        Request::Apply(ApplyRequest { step, ..self.request.clone() })
    }

    fn run_step(&self, step: Step) -> Result<Applied, Refusal> {
        send_request(self.env, &self.build_request(step))
    }
}

/// Builder of a delta for `~/.claude`.
struct DeltaBuilder<'a> {
    env: &'a TestEnv,
    delta: Delta,
    pack: Vec<u8>,
}

impl<'a> DeltaBuilder<'a> {
    fn new(env: &'a TestEnv) -> Self {
        let delta = Delta {
            harness_id: "claude-code".into(),
            pack: env.get_path("../pack"),
            redirects: Vec::new(),
            files: Vec::new(),
            shared: Vec::new(),
            prune_dirs: Vec::new(),
        };
        Self { env, delta, pack: Vec::new() }
    }

    fn file(mut self, path: &str, prior: Option<&str>, desired: Option<&str>) -> Self {
        let compute_state = |text| FileState { digest: Digest::of(text), executable: false };
        let desired = desired.map(|text| {
            let extent = Extent { offset: self.pack.len() as u64, len: text.len() as u64 };
            self.pack.extend(text.as_bytes());
            NewFile { state: compute_state(text), extent, mode: None }
        });
        self.delta.files.push(FileChange {
            path: path.parse().unwrap(),
            prior: prior.map(compute_state),
            desired,
        });
        self
    }

    fn prune_dir(mut self, directory: &str) -> Self {
        self.delta.prune_dirs.push(directory.parse().unwrap());
        self
    }

    fn redirect(mut self, path: &str, real_path: &str) -> Self {
        self.delta
            .redirects
            .push(Redirect { path: path.parse().unwrap(), real: self.env.get_path(real_path) });
        self
    }

    /// Adds a server to `~/.claude.json`.
    fn server(mut self, locking: Locking) -> Self {
        let slot = Slot::Key(vec!["mcpServers".into(), "tea".into()]);
        self.delta.shared.push(SharedFile {
            path: ".claude.json".parse().unwrap(),
            syntax: Syntax::Json,
            locking,
            lock_anchor: Some(self.env.get_path("~/.claude.json")),
            mode: Some(0o600),
            remove_if_blank: false,
            edits: vec![Edit {
                slot,
                prior: None,
                desired: DesiredValue::Value(r#"{"command":"tea"}"#.into()),
            }],
        });
        self.redirect(".claude.json", "~/.claude.json")
    }

    fn send_plan(self) -> Result<PendingApply<'a>, Refusal> {
        let json = serde_json::to_vec(&self.delta).unwrap();
        self.env.write("../pack", self.pack).write("../delta.json", &json);
        let bundle = BundleFile {
            path: self.env.get_path("../delta.json"),
            echo: delta::compute_bundle_ref(&json),
        };
        PendingApply::from_bundle(self.env, bundle, Some(RecoveryMode::Forward))
    }
}

#[test]
fn invalid_arguments_exit_with_an_error_and_a_refusal_exits_with_zero() {
    let env = providerctl_tests::test_env!();
    env.run("provider serve claude-code dance")
        .assert_exit_code(1)
        .assert_contains("providerctl-claude-code: invalid_arguments");
    env.run("provider serve nothing provider-info")
        .assert_exit_code(1)
        .assert_contains("no built-in provider `nothing`");
    let refusal = env
        .run("provider serve claude-code status --target relative --json")
        .assert_success()
        .parse_json();
    assert_eq!(
        (&refusal["state"], &refusal["reason"]),
        (&"refused".into(), &"provider_unavailable".into())
    );
    assert_eq!(env.run("provider serve codex layout").assert_success().parse_json()["id"], "codex");
}
