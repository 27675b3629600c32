//! Searches the sources of the manifests, and the known marketplaces.

use std::{cmp::Reverse, collections::HashSet, time::Duration};

use diagnostics::{Diagnostic, Result};
use harness::Scope;
use package::{IndexItem, Pin, Request, Source, SourceIndex};
use rayon::prelude::*;
use workspace::{Observer, Workspace};

use super::{
    DeclaredPackages, SearchQuery, SourceBrowser, index_cache::MAX_INDEX_AGE, normalize_origin,
};
use crate::ops::claude_code::{Marketplace, get_official_marketplace};

/// The settings of a search.
pub struct SearchOptions {
    /// The sources to search instead of the default sources.
    pub sources: Vec<Request>,
    /// `true` to fetch each unpinned source, regardless of the age of its cached index.
    pub refresh: bool,
    /// Maximum number of hits.
    pub limit: usize,
}

/// The outcome of a search.
#[derive(Default)]
pub struct SearchResults {
    /// The best matches, in descending order of relevance.
    pub hits: Vec<SearchHit>,
    /// The number of matches, including those beyond the limit.
    pub match_count: usize,
    /// The number of entries and components that were searched.
    pub item_count: usize,
    /// The number of sources that were searched.
    pub source_count: usize,
    /// The reasons for which a source was not searched in full.
    pub warnings: Vec<Diagnostic>,
}

/// An entry or component that matches a search.
pub struct SearchHit {
    /// The entry or component.
    pub item: IndexItem,
    /// The request that installs only this item.
    pub request: Request,
    /// `true` if the workspace has installed the item.
    pub is_installed: bool,
}

struct SearchedSource {
    request: Request,
    pins: Vec<Pin>,
    /// A local copy that is read instead of the source.
    local_copy: Option<Request>,
}

impl SourceBrowser<'_> {
    /// Finds the entries and components that match `query`.
    pub fn search(
        &self,
        query: &SearchQuery,
        options: SearchOptions,
        observer: &dyn Observer,
    ) -> Result<SearchResults> {
        let packages = self.declared.list_requests(self.workspace);
        let sources = self.list_searched_sources(options.sources, &packages)?;
        let max_age = if options.refresh { Duration::ZERO } else { MAX_INDEX_AGE };
        let load_index = |source: &SearchedSource| {
            let request = source.local_copy.as_ref().filter(|_| !options.refresh);
            self.load_index(request.unwrap_or(&source.request), &source.pins, max_age, observer)
        };
        let (indexes, warnings): (Vec<Option<SourceIndex>>, Vec<_>) =
            package::map_concurrently(sources.len(), &sources, load_index).into_iter().unzip();
        let searched_sources: Vec<_> = (sources.iter().zip(&indexes))
            .filter_map(|(source, index)| Some((source, index.as_ref()?)))
            .collect();
        let mut matches = Vec::new();
        for &(source, index) in &searched_sources {
            matches.par_extend(index.items.par_iter().enumerate().with_min_len(512).filter_map(
                |(position, item)| Some((query.score_item(item)?, source, index, position)),
            ));
        }
        matches.sort_by_key(|&(score, _, index, position)| {
            let name = &index.items[position].name;
            (Reverse(score), name.len(), name)
        });
        let to_hit = |&(_, source, index, position): &(_, &SearchedSource, &SourceIndex, usize)| {
            let (item, only) = (index.items[position].clone(), index.build_selectors(position));
            let is_installed = packages.iter().any(|(package, _)| {
                to_location(package) == to_location(&source.request)
                    && self.is_item_installed(package, &item)
            });
            SearchHit { item, request: Request { only, ..source.request.clone() }, is_installed }
        };
        Ok(SearchResults {
            hits: matches.iter().take(options.limit).map(to_hit).collect(),
            match_count: matches.len(),
            item_count: searched_sources.iter().map(|(_, index)| index.items.len()).sum(),
            source_count: searched_sources.len(),
            warnings: warnings.into_iter().flatten().collect(),
        })
    }

    /// Lists `requested`, or else `packages`, the user's packages and the known marketplaces.
    fn list_searched_sources(
        &self,
        requested: Vec<Request>,
        packages: &[(Request, Vec<Pin>)],
    ) -> Result<Vec<SearchedSource>> {
        let to_source = |(request, pins)| SearchedSource { request, pins, local_copy: None };
        if !requested.is_empty() {
            let attach_pins = |request: Request| {
                let package = packages.iter().find(|(package, _)| package.source == request.source);
                (request, package.map(|(_, pins)| pins.clone()).unwrap_or_default())
            };
            return Ok(requested.into_iter().map(attach_pins).map(to_source).collect());
        }
        let mut sources: Vec<_> = packages.iter().cloned().map(to_source).collect();
        if self.workspace.scope == Scope::Project {
            let user_workspace = Workspace::new_user(self.workspace.machine.clone());
            let user_packages =
                DeclaredPackages::load(&user_workspace)?.list_requests(&user_workspace);
            sources.extend(user_packages.into_iter().map(to_source));
        }
        sources.extend(self.list_marketplaces().into_iter().map(SearchedSource::from));
        // The official marketplace is first fetched only if there is nothing else to search.
        let official_source = SearchedSource::from(get_official_marketplace());
        if sources.is_empty() || self.get_index_path(&official_source.request).exists() {
            sources.push(official_source);
        }
        let mut locations = HashSet::new();
        sources.retain(|source| locations.insert(to_location(&source.request)));
        Ok(sources)
    }

    fn is_item_installed(&self, package: &Request, item: &IndexItem) -> bool {
        match item.kind {
            Some(kind) => {
                self.declared.has_installed(&package.name, &format!("{kind}:{}", item.name))
            }
            None if package.exclude.contains(&item.name) => false,
            None => {
                package.only.is_empty()
                    || package.only.iter().any(|selector| selector == "*" || *selector == item.name)
            }
        }
    }
}

impl From<Marketplace> for SearchedSource {
    fn from(marketplace: Marketplace) -> Self {
        let (source, subdir) = marketplace.spec.into_location();
        let local_copy =
            marketplace.clone_directory.map(|path| Request::from_source(Source::Path(path)));
        Self {
            request: Request { subdir, ..Request::from_source(source) },
            pins: Vec::new(),
            local_copy,
        }
    }
}

fn to_location(request: &Request) -> (String, Option<String>) {
    (normalize_origin(&request.source), request.subdir.as_ref().map(ToString::to_string))
}
