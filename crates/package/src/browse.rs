//! Inspects a source before it is installed: resolves its ambiguous parts, and indexes it.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Code, Diagnostic};
use protocol::RelPath;

use crate::{
    CommitHistory, IndexItem, Kind, LoadError, Loader, Pin, Request, Source, SourceIndex,
    SourceSpec,
    collect::{Collector, LoadCache, LoadContext, PackageScope, Purpose},
    fetch::{Ambiguity, FetchError, SiteIndex, download_file, is_url_rewritten},
    format,
};

/// Maximum number of slashes in a branch name that is parsed from a web URL.
const MAX_REVISION_SLASHES: usize = 4;

impl Loader<'_> {
    /// Returns the load request for `spec`. Contacts the source only if `spec` is ambiguous.
    pub fn resolve_spec(&self, spec: SourceSpec) -> Result<Request, LoadError> {
        let mut spec = match spec.ambiguity.filter(|_| !self.offline) {
            Some(Ambiguity::RevisionEnd) => self.find_revision_end(spec)?,
            Some(Ambiguity::Site) => self.choose_repository_or_site(spec)?,
            None => spec,
        };
        let request = Request { subdir: spec.subdir, ..Request::from_source(spec.source) };
        match spec.name.take() {
            Some(name) => self.choose_selector_or_revision(request, name),
            None => Ok(request),
        }
    }

    /// Indexes the whole source of `request`, at its revision in `pins` or else at its latest
    /// revision. Entries in other sources are not fetched.
    pub fn index(&self, request: &Request, pins: &[Pin]) -> Result<SourceIndex, LoadError> {
        let request = &Request {
            subdir: request.subdir.clone(),
            ..Request::new(request.name.clone(), request.source.clone())
        };
        if let (Source::Site(url), false) = (&request.source, self.offline) {
            return self.index_site(&request.source, url);
        }
        let fetcher = self.create_fetcher(request, pins);
        let context = LoadContext { purpose: Purpose::Index, fetcher };
        loop {
            let mut cache = LoadCache::default();
            let result =
                self.open(request, &context.fetcher, &mut cache).and_then(|(files, file)| {
                    let mut collector = Collector::new(request, cache);
                    let name = request.name.clone();
                    let mut scope = PackageScope::new(&context, &mut collector, name, files, file);
                    format::read(&mut scope)?;
                    let package = scope.package;
                    Ok((collector, package))
                });
            let is_partial = match context.fetcher.finish_reading() {
                Ok(None) => continue,
                Ok(Some(_)) => false,
                Err(FetchError::Offline(_)) if result.is_ok() => true,
                Err(error) => return Err(error.into()),
            };
            let (collector, package) = result?;
            return Ok(collector.into_source_index(package, is_partial));
        }
    }

    /// Sets the `subdir` of each of `requests` whose repository publishes one plugin in a
    /// subdirectory, and has no other component.
    pub fn locate_plugins(&self, requests: Vec<&mut Request>) -> Result<(), LoadError> {
        let subdirs = crate::map_concurrently(requests.len(), &requests, |request| {
            self.find_plugin_subdir(request)
        });
        for (request, subdir) in requests.into_iter().zip(subdirs) {
            request.subdir = subdir?.or(request.subdir.take());
        }
        Ok(())
    }

    fn find_plugin_subdir(&self, request: &Request) -> Result<Option<RelPath>, LoadError> {
        let is_repository = matches!(request.source, Source::Git { .. } | Source::Path(_));
        if !is_repository || request.subdir.is_some() {
            return Ok(None);
        }
        let Some(subdir) = self.find_nested_plugin(request)? else { return Ok(None) };
        let list_components = |request: &Request| {
            let items = self.index(request, &[]).map(|index| index.items).unwrap_or_default();
            BTreeSet::from_iter(items.into_iter().map(|item| (item.kind, item.name)))
        };
        let plugin_request = Request { subdir: Some(subdir), ..request.clone() };
        let is_complete = list_components(request).is_subset(&list_components(&plugin_request));
        Ok(plugin_request.subdir.filter(|_| is_complete))
    }

    /// Finds the only plugin below the root of `request`, from the list of files alone.
    fn find_nested_plugin(&self, request: &Request) -> Result<Option<RelPath>, LoadError> {
        let context =
            LoadContext { purpose: Purpose::Index, fetcher: self.create_fetcher(request, &[]) };
        let mut collector = Collector::new(request, LoadCache::default());
        let (files, file) = self.open(request, &context.fetcher, &mut collector.cache)?;
        let scope = PackageScope::new(&context, &mut collector, request.name.clone(), files, file);
        Ok(format::nested_plugin::find_directory(&scope))
    }

    /// Reads the files at `paths` in the directory of `request`, at its latest revision. Omits
    /// those that cannot be read.
    pub fn read_files(
        &self,
        request: &Request,
        paths: &[String],
    ) -> Result<BTreeMap<String, Vec<u8>>, LoadError> {
        let fetcher = self.create_fetcher(request, &[]);
        loop {
            let result =
                self.open(request, &fetcher, &mut LoadCache::default()).map(|(files, _)| {
                    let read_file =
                        |path: &String| Some((path.clone(), files.read_bytes(path).ok()?));
                    paths.iter().filter_map(read_file).collect()
                });
            if fetcher.finish_reading()?.is_some() {
                return result;
            }
        }
    }

    /// Fetches the recent commits of the git `source`, without their files.
    pub fn fetch_history(&self, source: &Source) -> Result<CommitHistory, LoadError> {
        let request = Request::from_source(source.clone());
        Ok(self.create_fetcher(&request, &[]).fetch_history()?)
    }

    /// Downloads the small file at the HTTP address `url`, if the policy admits its site.
    pub fn download_file(&self, url: &str) -> Result<Vec<u8>, LoadError> {
        let source = Source::Site(url.to_owned());
        source.check().and_then(|()| (self.admit_source)(&source.to_string()))?;
        if self.offline {
            return Err(Diagnostic::error("`--offline` forbids a download").into());
        }
        Ok(download_file(url).map_err(|error| error.with_source(&source.to_string()))?)
    }

    fn index_site(&self, source: &Source, url: &str) -> Result<SourceIndex, LoadError> {
        let label = source.to_string();
        source.check().and_then(|()| (self.admit_source)(&label))?;
        (self.progress)(&format!("fetching {label}"));
        let skills = SiteIndex::fetch(url).map_err(|error| error.with_source(&label))?.skills;
        let items = (skills.into_iter())
            .map(|(name, skill)| IndexItem::new(name, Some(Kind::Skill), &skill.description));
        Ok(SourceIndex::from_items(items.collect()))
    }

    /// Fetches the file list of a remote `source`, and records its commit in the session.
    fn probe_source(&self, source: &Source) -> Result<(), FetchError> {
        let request = Request::from_source(source.clone());
        self.create_fetcher(&request, &[]).fetch(source).map(drop)
    }

    /// Moves segments from the subdirectory of `spec` to its revision, until that revision exists.
    fn find_revision_end(&self, spec: SourceSpec) -> Result<SourceSpec, LoadError> {
        let (Source::Git { url, rev: Some(rev) }, Some(subdir)) = (&spec.source, &spec.subdir)
        else {
            return Ok(spec);
        };
        let first_error = match self.probe_source(&spec.source) {
            Ok(()) => return Ok(spec),
            Err(FetchError::Unavailable(error)) => error,
            Err(error) => return Err(error.into()),
        };
        // An unreachable repository must not prompt for a password once for each candidate.
        self.probe_source(&Source::Git { url: url.clone(), rev: None })?;
        let segments: Vec<_> = subdir.as_str().split('/').collect();
        for segment_count in 1..=segments.len().min(MAX_REVISION_SLASHES) {
            let rev = format!("{rev}/{}", segments[..segment_count].join("/"));
            let candidate = SourceSpec { subdir: None, ..spec.clone() }.with_rev(Some(&rev))?;
            if self.probe_source(&candidate.source).is_ok() {
                return Ok(candidate.with_subdir(&segments[segment_count..].join("/"))?);
            }
        }
        Err(first_error.into())
    }

    /// Returns `spec` if git can read it, or else the site at its URL.
    fn choose_repository_or_site(&self, spec: SourceSpec) -> Result<SourceSpec, LoadError> {
        let Source::Git { url, .. } = &spec.source else { return Ok(spec) };
        let site = Source::Site(url.clone());
        let site_admission = site.check().and_then(|()| (self.admit_source)(&site.to_string()));
        let error = match self.probe_source(&spec.source) {
            Ok(()) => return Ok(spec),
            Err(error) if site_admission.is_err() || is_url_rewritten(url) => error,
            Err(error) => match SiteIndex::find(url) {
                Ok(Some(_)) => return Ok(SourceSpec { source: site, ..spec }),
                Err(invalid @ FetchError::Rejected(_)) => invalid.with_source(&site.to_string()),
                Ok(None) => {
                    error.with_hint("the address has no `.well-known` index of skills either")
                }
                Err(_) => error,
            },
        };
        Err(error.into())
    }

    /// Adds `name` to `request`: as a selector if the package has it, or else as the revision.
    fn choose_selector_or_revision(
        &self,
        request: Request,
        name: String,
    ) -> Result<Request, LoadError> {
        let narrowed_request = Request { only: vec![name.clone()], ..request.clone() };
        let may_be_revision = match &request.source {
            Source::Git { rev, .. } => rev.is_none(),
            Source::Path(path) => path.join(".git").exists(),
            Source::Npm(_) | Source::Site(_) => false,
        };
        let revision = request.source.with_rev(&name).filter(|source| source.check().is_ok());
        let Some(source) = revision.filter(|_| may_be_revision && !self.offline) else {
            return Ok(narrowed_request);
        };
        if !matches!(request.source, Source::Path(_)) {
            self.probe_source(&request.source)?;
        }
        let Err(error) = self.load(&narrowed_request, &[], None) else {
            return Ok(narrowed_request);
        };
        if self.probe_source(&source).is_ok() {
            return Ok(Request { source, ..request });
        }
        let mut problems = error.into_diagnostics();
        let is_unmatched =
            |problem: &&mut Diagnostic| problem.code == Some(Code::UnmatchedSelector);
        if let Some(problem) = problems.iter_mut().find(is_unmatched) {
            let message =
                format!("`{}` has no component, entry or revision `{name}`", request.source);
            *problem = Diagnostic { message, ..problem.clone() };
        }
        Err(LoadError::Invalid(problems))
    }
}
