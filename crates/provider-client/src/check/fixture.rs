//! Provides a temporary target with a provider client, and the steps that conformance cases use.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use harness::{Layout, Scope};
use protocol::{
    Applied, BundleFile, ComponentKind, Digest, Operation, PlanOptions, Profile, RecoveryMode,
    RelPath, Step, TargetScope, bundle::Manifest, delta::FileState,
};

use super::ensure;
use crate::{
    driver::compose,
    process::{
        access_policy::{AccessPolicy, StateFileMatcher},
        client::{Client, PlanFile},
        command::ProviderCommand,
    },
    registry::RegisteredProvider,
    software::create_real_dir,
    target::backup::{FileContent, PathState},
};

/// The files of a test case, keyed by path.
pub(super) type Sample = BTreeMap<RelPath, FileContent>;

/// The kind of component that the cases use, and its namespace.
pub(super) type Route = (ComponentKind, RelPath);

/// Selects the skills directory if there is one, else any directory, else any file.
pub(super) fn select_route(profile: &Profile, layout: Option<&Layout>) -> Option<Route> {
    let scope = if profile.target_scope == Some(TargetScope::Project) {
        Scope::Project
    } else {
        Scope::User
    };
    let layout_directory = layout.and_then(|layout| layout.get_paths(scope).skills.as_ref());
    let iter_namespaces = || profile.native_namespaces.iter();
    let skills_directory = iter_namespaces()
        .find(|path| Some(*path) == layout_directory || path.file_name() == "skills");
    if let Some(directory) =
        skills_directory.filter(|_| profile.component_kinds.contains(&ComponentKind::Skill))
    {
        return Some((ComponentKind::Skill, directory.clone()));
    }
    let namespace = iter_namespaces().find(|path| !is_file(path)).or(iter_namespaces().next())?;
    Some((*profile.component_kinds.first()?, namespace.clone()))
}

fn is_file(namespace: &RelPath) -> bool {
    Path::new(namespace.as_str()).extension().is_some()
}

pub(super) struct Fixture<'a> {
    pub client: Client<'a>,
    pub work_dir: PathBuf,
    route: &'a Route,
}

impl<'a> Fixture<'a> {
    pub(super) fn new(
        provider: &RegisteredProvider,
        program: &ProviderCommand<'a>,
        profile: &Profile,
        route: &'a Route,
        dir: &Path,
    ) -> Result<Self> {
        let target = create_real_dir(&dir.join("target"))?;
        let access_policy = Some(AccessPolicy::new(
            &target,
            profile,
            StateFileMatcher::new(provider.id.as_str(), &provider.state_files),
        ));
        let (info, release_digest) = (provider.info.clone(), provider.digest);
        let client = Client {
            program: program.clone(),
            info,
            release_digest,
            target,
            scope: profile.target_scope,
            access_policy,
        };
        Ok(Self { client, work_dir: create_real_dir(&dir.join("work"))?, route })
    }

    /// Builds one component at `version` for each of `names`. A file namespace contains only one
    /// component.
    pub(super) fn build_sample(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        version: u32,
    ) -> Sample {
        let build_component = |name: &str| {
            let path = match self.route {
                (_, file) if is_file(file) => file.clone(),
                (ComponentKind::Skill, directory) => {
                    directory.join(format!("{name}/SKILL.md")).ok()?
                }
                (_, directory) => directory.join(format!("{name}.md")).ok()?,
            };
            let text = match path.as_str().rsplit('.').next() {
                Some("json") => format!("{{\"version\":{version}}}"),
                Some("toml") => format!("version = {version}\n"),
                _ => format!(
                    "---\nname: {name}\ndescription: Checks a provider.\n---\nVersion {version}.\n"
                ),
            };
            let state = FileState { digest: Digest::of(&text), executable: false };
            Some((path, FileContent { state, mode: None, bytes: text.into_bytes() }))
        };
        names.into_iter().filter_map(|name| build_component(name.as_ref())).collect()
    }

    /// Writes a bundle of `sample`, after applying `mutate` to the manifest.
    pub(super) fn write_mutated_bundle(
        &self,
        sample: &Sample,
        mutate: impl FnOnce(&mut Manifest),
    ) -> Result<BundleFile> {
        let files = sample.iter().collect();
        let (info, routes) = (&self.client.info, std::slice::from_ref(self.route));
        let mut manifest = compose::build_manifest(
            info,
            self.client.profile()?,
            routes,
            compose::build_records(&files),
        )?;
        mutate(&mut manifest);
        compose::write_bundle(&manifest, &files, &self.work_dir.join("bundle.zip"))
    }

    pub(super) fn write_bundle(&self, sample: &Sample) -> Result<BundleFile> {
        self.write_mutated_bundle(sample, |_| {})
    }

    /// Plans `operation`, with a bundle of `sample` unless `sample` is empty.
    pub(super) fn plan_operation(
        &self,
        operation: Operation,
        sample: &Sample,
        recovery_mode: Option<RecoveryMode>,
    ) -> Result<PlanFile> {
        let bundle = (!sample.is_empty()).then(|| self.write_bundle(sample)).transpose()?;
        let options = PlanOptions { bundle, recovery_mode, ..PlanOptions::default() };
        PlanFile::save(
            self.client.plan(&self.client.build_plan_request(operation, options))?,
            &self.work_dir,
        )
    }

    pub(super) fn apply_plan(&self, plan_file: &PlanFile) -> Result<Applied> {
        self.apply_with_client(&self.client, plan_file)
    }

    pub(super) fn apply_with_client(
        &self,
        client: &Client<'_>,
        plan_file: &PlanFile,
    ) -> Result<Applied> {
        client.apply(
            plan_file.build_request(Step::Commit, Some(&self.work_dir.join("bundle.zip"))),
            &plan_file.plan,
        )
    }

    /// Writes `sample` as the user would.
    pub(super) fn write_files(&self, sample: &Sample) -> Result<()> {
        for (path, content) in sample {
            let path = self.client.target.join(path);
            let directory = path.parent().unwrap_or(&path);
            fs::create_dir_all(directory)
                .and_then(|()| fs::write(&path, &content.bytes))
                .path_context("write", &path)?;
        }
        Ok(())
    }

    /// Fails if the target has a path outside the namespaces, other than the provider's state
    /// files.
    pub(super) fn assert_clean(&self) -> Result<()> {
        self.client.reject_unexpected_paths(
            &self.client.list_restricted_paths()?.iter().collect::<Vec<_>>(),
        )
    }

    /// Fails unless the files of `sample` exist and those listed only in `removed` do not.
    pub(super) fn assert_files(&self, sample: &Sample, removed: &Sample) -> Result<()> {
        for path in sample.keys().chain(removed.keys()) {
            let expected = sample.get(path).map(|content| content.state);
            let problem = if expected.is_some() {
                "is missing or has the wrong content"
            } else {
                "should not exist"
            };
            ensure(
                PathState::read(&self.client.target, path)?.matches(expected),
                format!("`{path}` {problem}"),
            )?;
        }
        Ok(())
    }
}
