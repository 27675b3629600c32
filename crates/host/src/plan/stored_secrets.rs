//! Routes the servers whose secrets are not in the environment through `mcp run`.
//!
//! A secret's location differs between machines, but outputs must not. So the first plan that finds
//! a stored secret adds its name to the manifest, which alone determines the outputs.

use std::{borrow::Cow, collections::BTreeSet};

use diagnostics::{Diagnostic, Result};
use package::{Body, Component, OAuthClient, Server, Transport};
use workspace::{Machine, Manifest, ManifestFile};

use crate::resolve::packages::Resolution;

/// A function that returns those of the given secrets that only `mcp run` can read on a machine.
pub type FindStoredSecrets = fn(&Machine, BTreeSet<&str>) -> Vec<String>;

/// Adds each secret that a harness cannot read to `stored-secrets`. Returns `true` if it adds a
/// name.
pub(super) fn record_stored_secrets(
    manifest: &mut ManifestFile,
    resolution: &mut Resolution,
    find_stored_secrets: impl FnOnce(BTreeSet<&str>) -> Vec<String>,
) -> Result<bool> {
    let Manifest { packages, stored_secrets, .. } = &manifest.manifest;
    let unconfined_packages = (resolution.sources.packages.iter())
        .filter(|(name, _)| packages.get(*name).is_none_or(|spec| spec.permissions.is_none()));
    let components = unconfined_packages.flat_map(|(_, loaded)| &loaded.package.components);
    let servers = resolution.servers.iter().chain(components).filter_map(get_direct_server);
    let mut names: BTreeSet<_> = servers.flat_map(iter_secret_names).collect();
    names.retain(|name| !stored_secrets.iter().any(|stored| stored == name));
    let stored_names = if names.is_empty() { Vec::new() } else { find_stored_secrets(names) };
    if stored_names.is_empty() {
        return Ok(false);
    }
    manifest.add_stored_secrets(&stored_names)?;
    resolution.warnings.extend(stored_names.iter().map(|name| {
        let message = format!(
            "`{name}` is added to `stored-secrets` in the manifest, because only `mcp run` can read it here"
        );
        Diagnostic::warning(message).hint("its servers now need `providerctl` on each harness's `PATH`")
    }));
    Ok(true)
}

/// Makes `component` require the launcher if it is a server that references one of
/// `stored_secrets`.
pub(super) fn route_server(component: &mut Cow<'_, Component>, stored_secrets: &[String]) {
    let is_stored = |name: &str| stored_secrets.iter().any(|stored| stored == name);
    if get_direct_server(component).is_some_and(|server| iter_secret_names(server).any(is_stored))
        && let Body::Mcp(server) = &mut component.to_mut().body
    {
        server.options.requires_launcher = true;
    }
}

/// Returns the server of `component` if a harness uses it directly, and `mcp run` could run it
/// instead.
fn get_direct_server(component: &Component) -> Option<&Server> {
    let Body::Mcp(server) = &component.body else { return None };
    let options = &server.options;
    let is_direct = match server.transport {
        Transport::Stdio { .. } => {
            server.confinement.is_none()
                && component.root.is_none()
                && options.launch == Default::default()
        }
        // Only a harness performs an OAuth sign-in, or runs `headers_helper`.
        Transport::Http { .. } => {
            options.oauth == OAuthClient::default() && options.headers_helper.is_none()
        }
    };
    (is_direct && !options.requires_launcher).then_some(server)
}

fn iter_secret_names(server: &Server) -> impl Iterator<Item = &str> {
    server
        .iter_variables()
        .filter(|variable| variable.secret)
        .map(|variable| variable.name.as_str())
}
