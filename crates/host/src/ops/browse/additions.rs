//! Collects the packages of one command, and gives each a name that no other source has.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use package::{Body, Name, Pin, Request, Source};
use protocol::RelPath;
use workspace::{Manifest, ManifestEdit, Observer, PackageSpec};

use super::{SourceBrowser, normalize_origin, to_unversioned_origin};

/// A repository, package, site or path at any version, and the directory in it.
type Location = (String, Option<RelPath>);

/// The packages that a command adds to the manifest.
pub struct Additions<'a> {
    browser: &'a SourceBrowser<'a>,
    /// The manifest that is edited, merged with the layers below it.
    manifest: &'a Manifest,
    /// `true` if `manifest` is the personal manifest.
    is_local: bool,
    /// The packages of a higher layer, whose tables would replace a new package of the same name.
    overriding_packages: BTreeMap<Name, Location>,
    /// The requests of the manifest's packages, with their pins, and of those added so far.
    known_requests: BTreeMap<Location, Vec<(Request, Vec<Pin>)>>,
    packages: BTreeMap<Name, PackageSpec>,
    /// The selectors of the manifest that an added entry makes redundant, by package.
    redundant_selectors: BTreeMap<Name, Vec<String>>,
    /// The edits that revert a `remove` or `disable` of what the command names.
    reselections: Vec<ManifestEdit>,
}

impl<'a> Additions<'a> {
    /// Creates an empty set of additions to the workspace of `browser`: to its personal manifest if
    /// `is_local`, and else to the shared one.
    pub fn new(browser: &'a SourceBrowser<'a>, is_local: bool) -> Self {
        let declared = &browser.declared;
        let list_requests = |manifest| declared.list_layer_requests(manifest, browser.workspace);
        let (manifest, overriding_requests) =
            match declared.shared_manifest.as_ref().filter(|_| !is_local) {
                Some(shared_manifest) => (shared_manifest, list_requests(&declared.manifest)),
                None => (&declared.manifest, Vec::new()),
            };
        let (packages, redundant_selectors, reselections) = Default::default();
        let overriding_packages = (overriding_requests.iter())
            .map(|(request, _)| (request.name.clone(), to_location(request)))
            .collect();
        let mut known_requests = BTreeMap::<_, Vec<_>>::new();
        for (request, pins) in list_requests(manifest) {
            known_requests.entry(to_location(&request)).or_default().push((request, pins));
        }
        Self {
            browser,
            manifest,
            is_local,
            overriding_packages,
            known_requests,
            packages,
            redundant_selectors,
            reselections,
        }
    }

    /// Returns the request and the pins of the known package that `request` would extend.
    pub fn find_package(&self, request: &Request) -> Option<&(Request, Vec<Pin>)> {
        self.list_requests_at_location(request)
            .iter()
            .find(|(known, _)| is_same_version(known, request))
    }

    /// Lists the known requests that have the location of `request`.
    fn list_requests_at_location(&self, request: &Request) -> &[(Request, Vec<Pin>)] {
        self.known_requests.get(&to_location(request)).map_or(&[], Vec::as_slice)
    }

    /// Narrows each of `requests` that selects a whole new source to the plugin in its
    /// subdirectory, if the source consists of that plugin. A known package keeps its directory.
    pub fn locate_plugins(&self, requests: &mut [Request], observer: &dyn Observer) -> Result<()> {
        let is_new = |request: &&mut Request| {
            request.only.is_empty() && self.list_requests_at_location(request).is_empty()
        };
        let new_requests = requests.iter_mut().filter(is_new).collect();
        self.browser.with_loader(observer, |loader| Ok(loader.locate_plugins(new_requests)?))
    }

    /// Adds the package of `request` as `name` or else under an unused name, with the other keys of
    /// `settings`. The selectors of `request` never reduce what a known package installs.
    pub fn insert(
        &mut self,
        mut request: Request,
        name: Option<Name>,
        mut settings: PackageSpec,
    ) -> Result<&PackageSpec> {
        request.name = name.unwrap_or_else(|| self.choose_name(&request));
        let (name, workspace) = (request.name.clone(), self.browser.workspace);
        let location = workspace.source_resolver().build_package_spec(request.source.clone())?;
        let PackageSpec { mut path, mut git, npm, site, rev, .. } = location;
        let mut only = [&request.only[..], &settings.only].concat();
        let declared_specs = &self.manifest.packages;
        let is_extension =
            self.list_requests_at_location(&request).iter().any(|(known, _)| known.name == name);
        if let Some(existing_spec) = declared_specs.get(&name).filter(|_| is_extension) {
            (path, git) = (existing_spec.path.clone(), existing_spec.git.clone());
            // Only `--harness` for a whole package uninstalls it from other harnesses.
            let is_whole =
                request.only.is_empty() && (only.is_empty() || existing_spec.only.is_empty());
            settings.harnesses = match (&existing_spec.harnesses, settings.harnesses) {
                (_, ids) if is_whole => ids,
                (Some(existing_ids), Some(mut ids)) => {
                    ids.retain(|id| !existing_ids.contains(id));
                    Some([&existing_ids[..], &ids].concat())
                }
                (_, ids) => {
                    ids.filter(|ids| ids.iter().any(|id| !self.manifest.harnesses.contains(id)))
                }
            };
            let mut selectors = only.clone();
            selectors.retain(|selector| !settings.exclude.contains(selector));
            self.reselections.push(ManifestEdit::Reselect { name: name.clone(), selectors });
            only = self.list_new_selectors(&name, &request.only, &settings.only);
            let redundant_selectors = self.list_redundant_selectors(&name, &only);
            self.redundant_selectors.entry(name.clone()).or_default().extend(redundant_selectors);
        }
        if let Some(earlier_spec) = self.packages.get(&name) {
            git.clone_from(&earlier_spec.git);
            let is_new = !declared_specs.contains_key(&name);
            only.retain(|selector| !earlier_spec.only.contains(selector));
            only.splice(..0, earlier_spec.only.iter().cloned());
            if is_new
                && (earlier_spec.only.is_empty()
                    || (request.only.is_empty() && settings.only.is_empty()))
            {
                only.clear();
            }
        }
        let subdir = request.subdir.as_ref().map(RelPath::to_string);
        let spec = PackageSpec { path, git, npm, site, rev, subdir, only, ..settings };
        self.packages.insert(name.clone(), spec);
        self.known_requests.entry(to_location(&request)).or_default().push((request, Vec::new()));
        Ok(&self.packages[&name])
    }

    /// Returns the edits that add the packages. `harnesses` are those of a new manifest.
    pub fn into_edits(self, harnesses: &[Name]) -> Vec<ManifestEdit> {
        let to_edit = |(name, spec)| ManifestEdit::Add {
            name,
            spec: Box::new(spec),
            harnesses: harnesses.to_vec(),
        };
        let declared_specs = &self.manifest.packages;
        let to_selection = |(name, redundant): (Name, Vec<String>)| {
            let kept_selectors =
                declared_specs[&name].only.iter().filter(|selector| !redundant.contains(selector));
            let added_selectors = self.packages[&name]
                .only
                .iter()
                .filter(|selector| !declared_specs[&name].only.contains(selector));
            let only = kept_selectors.chain(added_selectors).cloned().collect();
            (!redundant.is_empty()).then_some((name, (only, Vec::new())))
        };
        let selections: BTreeMap<_, _> =
            self.redundant_selectors.into_iter().filter_map(to_selection).collect();
        let removal = (!selections.is_empty()).then(|| ManifestEdit::Remove {
            packages: Vec::new(),
            servers: Vec::new(),
            selections,
            names: Vec::new(),
        });
        self.packages.into_iter().map(to_edit).chain(removal).chain(self.reselections).collect()
    }

    /// Lists the selectors in `named_selectors` and `only` to add to the declared package `name`.
    /// `only` may narrow the package, unless it reverts a `remove` or `disable`.
    fn list_new_selectors(
        &self,
        name: &Name,
        named_selectors: &[String],
        only: &[String],
    ) -> Vec<String> {
        let mut selectors = [named_selectors, only].concat();
        if selectors.is_empty() {
            return selectors;
        }
        let existing_spec = &self.manifest.packages[name];
        let current_selectors = self.load_selectors(name, &existing_spec.only);
        let is_hidden = |selector: &String| {
            let component = selector.rsplit(':').next();
            let is_same = |other: &str| other.rsplit(':').next() == component;
            existing_spec.exclude.iter().any(|excluded| is_same(excluded))
                || (current_selectors.contains(selector)
                    && !self.manifest.disabled.is_empty()
                    && !self.browser.declared.has_installed(name, selector))
        };
        let may_narrow = !only.iter().any(is_hidden);
        selectors.retain(|selector| {
            let is_selected = existing_spec.only.is_empty() || current_selectors.contains(selector);
            !is_selected || (may_narrow && only.contains(selector))
        });
        selectors
    }

    /// Lists the selectors of the package `name` that name a component of an entry in `added`. Such
    /// selectors would restrict the entry to the components that they name.
    fn list_redundant_selectors(&self, name: &Name, added: &[String]) -> Vec<String> {
        let only = &self.manifest.packages[name].only;
        if added.is_empty() || only.is_empty() {
            return Vec::new();
        }
        let selectors = self.load_selectors(name, added);
        let is_redundant =
            |selector: &&String| selectors.contains(*selector) && !added.contains(selector);
        only.iter().filter(is_redundant).cloned().collect()
    }

    /// Returns `NAME` and `KIND:NAME` for each component of the package `name` that `only` selects.
    fn load_selectors(&self, name: &Name, only: &[String]) -> BTreeSet<String> {
        let known_request =
            self.known_requests.values().flatten().find(|(known, _)| known.name == *name);
        // The plan reports a package that cannot be loaded.
        let loaded_package = known_request.and_then(|(known, pins)| {
            let (exclude, rename) = Default::default();
            let request = Request { only: only.to_vec(), exclude, rename, ..known.clone() };
            self.browser.with_loader(&(), |loader| loader.load(&request, pins, None)).ok()
        });
        (loaded_package.iter().flat_map(|loaded| &loaded.package.components))
            .filter(|component| !matches!(component.body, Body::Root(_) | Body::Plugin(_)))
            .flat_map(|component| {
                [component.name.to_string(), format!("{}:{}", component.kind(), component.name)]
            })
            .collect()
    }

    /// Returns the known package that already installs everything that `request` selects.
    pub(crate) fn find_covering_package(&self, request: &Request) -> Option<Name> {
        let covers_request = |known: &Request| {
            known.only.is_empty()
                || (!request.only.is_empty()
                    && request.only.iter().all(|name| known.only.contains(name)))
        };
        let mut requests = self.list_requests_at_location(request).iter().map(|(known, _)| known);
        requests.find(|known| covers_request(known)).map(|known| known.name.clone())
    }

    /// Returns the first of `preferred` and the default names of `request` that no package has.
    pub(crate) fn choose_unused_name(&self, request: &Request, preferred: Option<Name>) -> Name {
        let location = to_location(request);
        let is_unused = |name: &Name| {
            self.known_requests.values().flatten().all(|(known, _)| known.name != *name)
                && self.overriding_packages.get(name).is_none_or(|other| *other == location)
        };
        // A personal selection would replace the team's dependency of the same name.
        let is_dependency = |name: &Name| {
            self.is_local
                && !request.only.is_empty()
                && self.browser.declared.lockfile.packages.contains_key(name)
        };
        let is_available = |name: &Name| is_unused(name) && !is_dependency(name);
        let mut names = preferred.into_iter().chain(iter_default_names(request));
        names.find(is_available).unwrap_or_else(|| request.name.clone())
    }

    fn choose_name(&self, request: &Request) -> Name {
        // A new revision replaces that of the manifest, but not one from the same command.
        let is_replaced = |known: &&(Request, _)| !self.packages.contains_key(&known.0.name);
        let default_name = iter_default_names(request).next();
        let has_default_name = |known: &&(Request, _)| Some(&known.0.name) == default_name.as_ref();
        let iter_replaced = || self.list_requests_at_location(request).iter().filter(is_replaced);
        let matching_request = (iter_replaced().find(has_default_name))
            .or_else(|| self.find_package(request))
            .or_else(|| iter_replaced().next());
        matching_request
            .map_or_else(|| self.choose_unused_name(request, None), |(known, _)| known.name.clone())
    }
}

fn to_location(request: &Request) -> Location {
    (to_unversioned_origin(&request.source), request.subdir.clone())
}

/// Returns `true` unless `request` names another revision than `known`.
fn is_same_version(known: &Request, request: &Request) -> bool {
    match (&known.source, &request.source) {
        (Source::Git { rev: known, .. }, Source::Git { rev, .. }) => rev.is_none() || rev == known,
        (Source::Npm(known), Source::Npm(spec)) => known == spec,
        _ => true,
    }
}

/// Iterates over `NAME`, `OWNER-NAME`, `NAME-2`, `NAME-3` and so on.
fn iter_default_names(request: &Request) -> impl Iterator<Item = Name> {
    let last_segment = request.subdir.as_ref().and_then(|dir| dir.as_str().rsplit('/').next());
    let last_segment = last_segment.map(|segment| match segment.rsplit_once('.') {
        Some((stem, "md" | "mdc" | "json" | "toml")) => stem.split('.').next().unwrap_or(stem),
        _ => segment,
    });
    let base = last_segment.and_then(Name::slugify).unwrap_or_else(|| request.source.name());
    let origin = normalize_origin(&request.source);
    let owner = origin.rsplit(['/', ':']).nth(1).filter(|owner| !owner.is_empty());
    let qualified_name = owner.and_then(|owner| Name::slugify(&format!("{owner}-{base}")));
    let stem = base.as_str().chars().take(56).collect::<String>();
    let numbered_names = (2..).filter_map(move |number| Name::slugify(&format!("{stem}-{number}")));
    [base].into_iter().chain(qualified_name).chain(numbered_names)
}
