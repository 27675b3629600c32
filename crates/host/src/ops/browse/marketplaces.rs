//! Finds a marketplace by its name: in the manifest, or in Claude Code's configuration.

use diagnostics::{Error, ErrorKind};
use package::{Format, Loader, Request, SourceSpec};

use super::SourceBrowser;
use crate::ops::claude_code::{ClaudeCodeFiles, Marketplace, get_official_marketplace};

impl SourceBrowser<'_> {
    /// Returns the marketplace that is registered in Claude Code as `name`, or declares that name.
    pub(super) fn find_marketplace(&self, name: &str) -> Option<SourceSpec> {
        let packages = self.declared.list_requests(self.workspace);
        let declares_name = |(request, pins): &&(Request, Vec<_>)| {
            let loaded = self.with_loader(&(), |loader| {
                Loader { offline: true, ..*loader }.load(request, pins, None)
            });
            loaded.is_ok_and(|loaded| {
                loaded.package.format == Format::Marketplace
                    && loaded.package.title.as_deref() == Some(name)
            })
        };
        let mut marketplaces =
            self.list_marketplaces().into_iter().chain([get_official_marketplace()]);
        (marketplaces
            .find(|marketplace| marketplace.name == name)
            .map(|marketplace| marketplace.spec))
        .or_else(|| packages.iter().find(declares_name).map(|(request, _)| to_spec(request)))
    }

    /// Returns the source of the manifest's package `name`.
    pub(super) fn find_package_source(&self, name: &str) -> Option<SourceSpec> {
        let (name, spec) = self.declared.manifest.packages.get_key_value(name)?;
        Some(to_spec(&self.workspace.source_resolver().build_load_request(name, spec)))
    }

    /// Lists the marketplaces that are configured in Claude Code.
    pub(super) fn list_marketplaces(&self) -> Vec<Marketplace> {
        ClaudeCodeFiles::new(self.workspace).list_marketplaces()
    }

    pub(super) fn create_unknown_marketplace_error(&self, plugin: &str, name: &str) -> Error {
        let marketplaces = self.list_marketplaces().into_iter().chain([get_official_marketplace()]);
        let packages = self.declared.manifest.packages.keys().map(ToString::to_string);
        let message = format!("there is no marketplace `{name}`, and no directory `{plugin}`");
        Error::new(ErrorKind::NotFound, message)
            .with_suggestion(name, marketplaces.map(|marketplace| marketplace.name).chain(packages))
            .hint(format!("name its repository, as in `owner/repo@{plugin}`"))
    }
}

fn to_spec(request: &Request) -> SourceSpec {
    let mut spec = SourceSpec::from(request.source.clone());
    spec.subdir.clone_from(&request.subdir);
    spec
}
