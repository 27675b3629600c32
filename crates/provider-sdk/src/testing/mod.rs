//! Tests a provider as a host would drive it, in this process, on a temporary target.
//!
//! ```
//! # use providerctl_sdk::*;
//! # struct Quill;
//! # impl Provider for Quill {
//! #     fn declaration(&self) -> Declaration {
//! #         Declaration {
//! #             provider_id: "quill-provider".into(),
//! #             provider_version: "1.0.0".into(),
//! #             harness_id: "quill".into(),
//! #             global: Surface::of(&[(ComponentKind::Skill, "skills")]),
//! #             scoped: Vec::new(),
//! #             instruction_file: None,
//! #         }
//! #     }
//! # }
//! use providerctl_sdk::{protocol::Reason, testing::TestHost};
//!
//! let host = TestHost::new(&Quill);
//! host.install(&[("skills/tea/SKILL.md", "Boil water.")])?;
//! assert_eq!(host.read("skills/tea/SKILL.md").as_deref(), Some("Boil water."));
//!
//! let refusal = host.install(&[("elsewhere.md", "")]).unwrap_err();
//! assert_eq!(refusal.reason, Reason::UnsupportedNativeSurface);
//!
//! host.remove()?;
//! assert_eq!(host.read("skills/tea/SKILL.md"), None);
//! # Ok::<(), protocol::Refusal>(())
//! ```
//!
//! Every method panics if test setup fails, or if a response violates the protocol.

mod layout_check;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
    time::Duration,
};

use protocol::{
    Applied, ApplyRequest, BundleFile, Digest, Expiry, Operation, PlanOptions, PlanRequest,
    Planned, RecoveryMode, Refusal, RelPath, Request, SealedPlan, Step, TargetScope,
    bundle::{Contribution, FileRecord, Manifest, Setup},
    delta::FileState,
    parse_reply,
    status::Status,
};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::{Provider, context::ProviderContext, dispatch::handle_request};

/// A host with one provider and one empty target, which is deleted on drop.
pub struct TestHost<'a> {
    provider: ProviderContext<'a>,
    scope: Option<TargetScope>,
    target: PathBuf,
    temp_dir: TempDir,
    temp_path_count: Cell<u32>,
    warnings: RefCell<Vec<String>>,
}

/// A planned operation, which [`TestHost::apply`] accepts any number of times.
#[derive(Debug, Clone)]
pub struct PlannedOperation {
    /// The provider's plan.
    pub plan: SealedPlan,
    /// The request that applies the plan. For software operations, add the artifacts to it.
    pub request: ApplyRequest,
}

impl<'a> TestHost<'a> {
    /// Creates a host whose target is the harness's home.
    ///
    /// # Panics
    /// If the provider's layout has invalid or overlapping paths, or contradicts its declaration.
    pub fn new(provider: &'a dyn Provider) -> Self {
        let context = ProviderContext::new(provider, None);
        if let Some(layout) = provider.layout()
            && let Err(cause) = layout_check::check_layout(&layout, &context.info)
        {
            panic!("the layout is invalid: {cause}");
        }
        let temp_dir = TempDir::new().expect("a temporary directory can be created");
        let target = temp_dir.path().canonicalize().expect("the directory exists").join("target");
        fs::create_dir(&target).expect("the target can be created");
        Self {
            provider: context,
            scope: None,
            target,
            temp_dir,
            temp_path_count: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    /// Sets the scope of the target.
    pub fn in_scope(self, scope: TargetScope) -> Self {
        Self { scope: Some(scope), ..self }
    }

    /// Returns the path of the target.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Writes `text` to `path` in the target, simulating a user's edit.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.target.join(path);
        let dir = path.parent().expect("the path is in the target");
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(&path, text))
            .expect("the file can be written");
    }

    /// Reads the file at `path` in the target, if it exists.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.target.join(path)).ok()
    }

    /// Replaces all owned files with `files`, pairs of path and text, in forward mode.
    pub fn install(&self, files: &[(&str, &str)]) -> Result<Applied, Refusal> {
        let bundle = Some(self.write_bundle(files));
        self.run(Operation::Install, PlanOptions { bundle, ..build_forward_options() })
    }

    /// Removes all owned files and keys, in forward mode.
    pub fn remove(&self) -> Result<Applied, Refusal> {
        self.run(Operation::Remove, build_forward_options())
    }

    /// Lists the warnings of the latest plan, each as the file's path and the message.
    pub fn list_warnings(&self) -> Vec<String> {
        self.warnings.borrow().clone()
    }

    /// Requests the target's status.
    pub fn get_status(&self) -> Result<Status, Refusal> {
        self.send_request(&Request::Status { target: self.target.clone(), scope: self.scope })
    }

    /// Plans and applies any operation.
    pub fn run(&self, operation: Operation, options: PlanOptions) -> Result<Applied, Refusal> {
        self.apply(&self.plan(operation, options)?, Step::Commit)
    }

    /// Plans `operation`, and checks the response's echoed fields.
    pub fn plan(
        &self,
        operation: Operation,
        options: PlanOptions,
    ) -> Result<PlannedOperation, Refusal> {
        let path = self.allocate_temp_path();
        let request = PlanRequest {
            target: self.target.clone(),
            operation,
            release_digest: Digest::of("test"),
            operation_id: format!("test-{}", self.temp_path_count.get()),
            expires_at: Expiry::after(Duration::from_hours(1)),
            options: PlanOptions { scope: self.scope, ..options },
        };
        let plan_reply: Planned = self.send_request(&Request::Plan(request.clone()))?;
        plan_reply.check(&request, &self.provider.info).expect("the plan echoes its request");
        self.warnings.replace(plan_reply.plan.list_warnings().map(str::to_owned).collect());
        fs::write(&path, plan_reply.plan.to_json()).expect("the plan can be written");
        let bundle = request.options.bundle.map(|bundle| bundle.path);
        let request = ApplyRequest::new_commit(&plan_reply.plan, path, bundle);
        Ok(PlannedOperation { plan: plan_reply.plan, request })
    }

    /// Runs one `step` of `operation`, and checks the response's echoed fields.
    pub fn apply(&self, operation: &PlannedOperation, step: Step) -> Result<Applied, Refusal> {
        let request = ApplyRequest { step, ..operation.request.clone() };
        let apply_reply: Applied = self.send_request(&Request::Apply(request.clone()))?;
        apply_reply.check(&request, &operation.plan).expect("the response echoes its plan");
        Ok(apply_reply)
    }

    /// Sends `request`, which must not be `launch`, since its `exec` would replace the test
    /// process.
    pub fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Refusal> {
        assert!(!matches!(request, Request::Launch { .. }), "test `Launch::command` directly");
        parse_reply(handle_request(&self.provider, request).as_bytes())
            .expect("the response matches its schema")
    }

    /// Writes an `ai-stp-bundle/2` of whole `files`, pairs of path and text.
    pub fn write_bundle(&self, files: &[(&str, &str)]) -> BundleFile {
        self.write_bundle_with_contributions(files, |_| None)
    }

    /// Writes a bundle in which `contribution` may turn the file at a path into a shared file's
    /// key.
    pub fn write_bundle_with_contributions(
        &self,
        files: &[(&str, &str)],
        contribution: impl Fn(&str) -> Option<Contribution>,
    ) -> BundleFile {
        let profile = self.provider.get_profile(self.scope).expect("the scope is declared");
        let to_record = |(path, text): &(&str, &str)| {
            let state = FileState { digest: Digest::of(text), executable: false };
            let rel_path = RelPath::new(path).expect("the path is relative");
            FileRecord {
                contribution: contribution(path),
                ..FileRecord::new(&rel_path, state, text.len() as u64)
            }
        };
        let mut manifest = Manifest::new(&self.provider.info.harness_id, profile);
        let kind = profile.component_kinds.first().expect("the scope has a kind");
        manifest.add_component("test", *kind, files.iter().map(to_record).collect());

        let texts: HashMap<_, _> = files.iter().copied().collect();
        let setup = Setup { stable_id: Some("test".to_owned()), version: Some("1".to_owned()) };
        let path = self.allocate_temp_path();
        let write_archive = |output| {
            manifest.write(&setup, BufWriter::new(output), |file| Ok(texts[file.path.as_str()]))
        };
        let echo = File::create(&path).and_then(write_archive).expect("the bundle can be written");
        BundleFile { path, echo }
    }

    fn allocate_temp_path(&self) -> PathBuf {
        self.temp_path_count.update(|count| count + 1);
        self.temp_dir.path().join(self.temp_path_count.get().to_string())
    }
}

/// Returns the options of an operation in forward mode.
pub fn build_forward_options() -> PlanOptions {
    PlanOptions { recovery_mode: Some(RecoveryMode::Forward), ..PlanOptions::default() }
}
