//! Loads a package of another tool at the revision that is installed.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use diagnostics::{Error, Result};
use package::{
    CommitHistory, LoadError, LoadedPackage, Loader, Name, Pin, Request, Revision, Source,
};
use workspace::Observer;

use super::setup::{ForeignPackage, RegistryRelease};
use crate::ops::browse::SourceBrowser;

/// A loader that fetches the history of each repository at most once.
pub(super) struct InstalledLoader<'a> {
    pub browser: &'a SourceBrowser<'a>,
    pub observer: &'a dyn Observer,
    pub histories: BTreeMap<Source, CommitHistory>,
}

impl InstalledLoader<'_> {
    /// Returns the commit whose skills equal the installed copies of `package`, if there is one.
    pub(super) fn find_copied_commit(
        &mut self,
        package: &ForeignPackage,
    ) -> Result<Option<String>> {
        let source = &package.spec.source;
        if package.skill_directories.is_empty() || !matches!(source, Source::Git { .. }) {
            return Ok(None);
        }
        let history = match self.histories.entry(source.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(
                self.browser.with_loader(self.observer, |loader| loader.fetch_history(source))?,
            ),
        };
        Ok(history.find_commit(&package.skill_directories).map(str::to_owned))
    }

    /// Returns the tag of the version of `release` in the repository of `package`. Fails unless it
    /// has the components of the download.
    pub(super) fn find_release(
        &self,
        package: &ForeignPackage,
        release: &RegistryRelease,
    ) -> Result<Revision> {
        let RegistryRelease { version, directory } = release;
        let Source::Git { url, .. } = &package.spec.source else {
            return Err(Error::new_invalid("its `repository` is not a git repository"));
        };
        let load_from = |source, subdir| {
            let request = Request { subdir, ..Request::new(package.choose_name(), source) };
            self.load_request(&request, None)
        };
        let source = Source::Git { url: url.clone(), rev: Some(format!("={version}")) };
        let tagged_package = load_from(source, package.spec.subdir.clone())?;
        let downloaded_package = load_from(Source::Path(directory.clone()), None)?;
        let list_components = |loaded: &LoadedPackage| -> BTreeSet<_> {
            let components = loaded.package.components.iter();
            components.map(|item| (item.kind(), item.name.clone())).collect()
        };
        let has_same_components =
            list_components(&tagged_package) == list_components(&downloaded_package);
        let pin = tagged_package.pins.into_iter().next().filter(|_| has_same_components);
        pin.map(|pin| Revision { commit: pin.resolved, tag: pin.tag }).ok_or_else(|| {
            Error::new_invalid(format!(
                "the components of version {version} in its `repository` differ from the registry's"
            ))
        })
    }

    /// Loads the first of `requests` that exists at `revision`, or else at the latest one.
    pub(super) fn load_first_existing_package(
        &self,
        requests: Vec<Request>,
        revision: Option<&Revision>,
    ) -> Result<(Request, LoadedPackage), LoadError> {
        let mut first_error = None;
        for request in requests {
            match self.load_request(&request, revision) {
                Ok(loaded) => return Ok((request, loaded)),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or(LoadError::Invalid(Vec::new())))
    }

    fn load_request(
        &self,
        request: &Request,
        revision: Option<&Revision>,
    ) -> Result<LoadedPackage, LoadError> {
        let load_at = |url: Option<&str>| {
            let commits = url.map(str::to_owned).zip(revision.cloned());
            let session = self.browser.get_session().with_commits(commits);
            self.browser.with_loader(self.observer, |loader| {
                Loader { session: Some(&session), ..*loader }.load(request, &[], None)
            })
        };
        let root_name = request.source.to_string();
        let root_url = match &request.source {
            Source::Git { url, .. } => Some(url.as_str()),
            _ => None,
        };
        // For an entry hosted in another repository, the recorded commit belongs to that
        // repository.
        let find_entry_url = |loaded: &LoadedPackage| {
            let pin =
                loaded.pins.iter().find(|pin| pin.source != root_name && revision.is_some())?;
            Some(Pin::strip_revision(&pin.source).to_owned())
        };
        match load_at(root_url) {
            Ok(loaded) if root_url.is_some() => Ok(loaded),
            Ok(loaded) => find_entry_url(&loaded).map_or(Ok(loaded), |url| load_at(Some(&url))),
            Err(error) if revision.is_none() => Err(error),
            Err(error) => match load_at(None).ok().as_ref().and_then(find_entry_url) {
                Some(url) => load_at(Some(&url)),
                None => Err(error),
            },
        }
    }
}

/// Lists the load request for each candidate path of `package`.
pub(super) fn list_requests(package: &ForeignPackage, name: &Name) -> Result<Vec<Request>> {
    let to_request = |path: &String| {
        let (source, subdir) = package.spec.clone().with_subdir(path)?.into_location();
        let (only, rename) = (package.only.clone(), package.rename.clone());
        Ok(Request { subdir, only, rename, ..Request::new(name.clone(), source) })
    };
    package.candidate_paths.iter().map(to_request).collect()
}
