//! Compares the SDK's `ai-stp-bundle/2` path with a third-party provider, and measures the host's overhead.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::Duration,
};

use protocol::{
    ApplyRequest, BundleFile, ComponentKind, Digest, Expiry, Operation, PlanOptions, PlanRequest,
    Planned, ProviderInfo, RecoveryMode, RelPath, Request, TargetScope,
    bundle::{FileRecord, Manifest, Setup},
    delta::FileState,
};
use providerctl_tests::{CommandOutput, Node, TestEnv, Tree};

use crate::{
    corpus::{Corpus, Project, SOURCE},
    measure::{find_peer, measure_medians, print_header, print_row, time_command, time_fn},
};

const THIRD_PARTY_ID: &str = "claude-setup-system";

pub(crate) fn run(binary: &Path) {
    let corpora = [Corpus::new(1), Corpus::SIXTY_SKILLS, Corpus::new(500)]
        .map(|corpus| (TestEnv::new(binary), corpus));
    print_header(&[
        "Plan and apply, forward mode",
        "Built-in, ms",
        "`claude-setup-system`, ms",
        "Times faster",
        "`claude-setup-system` through the host, ms",
        "Host overhead, %",
    ]);
    for (env, corpus) in &corpora {
        corpus.write(env);
        let digest = Digest::of(fs::read(find_peer(THIRD_PARTY_ID)).unwrap());
        env.run(&format!("provider add {} --digest {digest}", find_peer(THIRD_PARTY_ID).display()))
            .assert_success();
        let builtin = DirectProvider::new(env, "builtin", |env| {
            env.build_command("provider serve claude-code")
        });
        let external = DirectProvider::new(env, "external", |env| {
            env.build_program_command(find_peer(THIRD_PARTY_ID))
        });
        let [builtin, external, hosted] =
            measure_medians(if corpus.skill_count > 60 { 3 } else { 11 }, |round| {
                let providers = format!("[providers]\nclaude-code = \"{THIRD_PARTY_ID}\"\n");
                let hosted_project =
                    Project::new(env, &format!("hosted-{round}"), &["claude-code"], &providers);
                [
                    builtin.time_install(round),
                    external.time_install(round),
                    time_command(&mut hosted_project.build_command("apply --yes")),
                ]
            });
        print_row(
            &format!("{} skills", corpus.skill_count),
            &[builtin, external, external / builtin, hosted, (hosted / external - 1.0) * 100.0],
        );
    }
}

/// A provider that runs without a host, and its bundle of the source.
struct DirectProvider<'a> {
    env: &'a TestEnv,
    name: &'a str,
    new_command: fn(&TestEnv) -> Command,
    bundle: BundleFile,
}

impl<'a> DirectProvider<'a> {
    fn new(env: &'a TestEnv, name: &'a str, new_command: fn(&TestEnv) -> Command) -> Self {
        let info: ProviderInfo = serde_json::from_str(
            &CommandOutput::capture(new_command(env).arg("provider-info")).assert_success().stdout,
        )
        .unwrap();
        let tree = Tree::snapshot(&env.get_path(SOURCE));
        let files = tree.0.iter().filter_map(|(path, node)| {
            let Node::File(_, bytes) = node else { return None };
            let state = FileState { digest: Digest::of(bytes), executable: false };
            Some(FileRecord::new(
                &RelPath::new(&format!(".claude/{path}")).unwrap(),
                state,
                bytes.len() as u64,
            ))
        });
        let mut manifest =
            Manifest::new(&info.harness_id, info.find_profile(Some(TargetScope::Project)).unwrap());
        manifest.add_component("skills", ComponentKind::Skill, files.collect());
        let path = env.get_path(&format!("../{name}.zip"));
        let read_content =
            |file: &FileRecord| fs::read(env.get_path(&file.path.replacen(".claude", SOURCE, 1)));
        let setup = Setup { stable_id: Some("bench".into()), version: Some("1".into()) };
        let reference = manifest.write(&setup, File::create(&path).unwrap(), read_content).unwrap();
        Self { env, name, new_command, bundle: BundleFile { path, echo: reference } }
    }

    /// Returns the milliseconds that `plan` and `apply` take in a new target.
    fn time_install(&self, round: usize) -> f64 {
        let target = self.env.get_path(&format!("../{}-{round}", self.name));
        fs::create_dir(&target).unwrap();
        let request = PlanRequest {
            target,
            operation: Operation::Install,
            release_digest: Digest::of(""),
            operation_id: "bench".into(),
            expires_at: Expiry::after(Duration::from_secs(600)),
            options: PlanOptions {
                bundle: Some(self.bundle.clone()),
                scope: Some(TargetScope::Project),
                recovery_mode: Some(RecoveryMode::Forward),
                ..PlanOptions::default()
            },
        };
        rustix::fs::sync();
        let (planned, plan_ms) = self.time_request(&Request::Plan(request.clone()));
        let planned: Planned = serde_json::from_str(&planned).unwrap();
        let plan = self.env.get_path("../plan.json");
        fs::write(&plan, planned.plan.to_json()).unwrap();
        let bundle = request.options.bundle.map(|bundle| bundle.path);
        let commit = ApplyRequest::new_commit(&planned.plan, plan, bundle);
        let (applied, apply_ms) = self.time_request(&Request::Apply(commit));
        assert!(applied.contains("\"verified\""), "{applied}");
        plan_ms + apply_ms
    }

    fn time_request(&self, request: &Request) -> (String, f64) {
        let mut command = (self.new_command)(self.env);
        command.args(request.to_args());
        time_fn(|| CommandOutput::capture(&mut command).assert_success().stdout)
    }
}
