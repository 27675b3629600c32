//! Checks installed packages, servers and providers against the current revocations and policy.

use diagnostics::{Diagnostic, Result};
use package::{
    Body, Component, HostPattern, Name, Permission, Piece, Pin, Server, Source, Transport,
};

use crate::{
    lockfile::LockedPackage,
    machine::Machine,
    policy::{Policy, is_granted},
    source_resolver::SourceResolver,
    trust::{KeyStatus, TrustStore},
    workspace::Workspace,
};

/// The current revocations and policy, which may differ from those at installation.
pub struct Authorizer {
    /// The machine's policy.
    pub policy: Policy,
    /// The user's trusted and revoked keys.
    pub trust: TrustStore,
}

impl Authorizer {
    /// Loads the policy and the trust store of `machine`.
    pub fn load(machine: &Machine) -> Result<Self> {
        Ok(Self { policy: Policy::load(machine)?, trust: TrustStore::load(&machine.dirs)? })
    }

    /// Returns `true` if any package can be refused. Otherwise callers need not look up signers.
    pub fn has_restrictions(&self) -> bool {
        !self.policy.is_empty()
            || self.trust.list_keys().any(|(_, status)| status == KeyStatus::Revoked)
    }

    /// Checks the signer and the sources that `locked_package` records for the package `name`.
    pub fn check_package(
        &self,
        workspace: &Workspace,
        name: &Name,
        locked_package: &LockedPackage,
    ) -> Result<(), Diagnostic> {
        match locked_package.signer.map(|key| (key, self.policy.get_key_status(&self.trust, &key)))
        {
            Some((key, KeyStatus::Revoked)) => {
                let message = format!("package `{name}` is signed by the revoked key `{key}`");
                return Err(Diagnostic::error(message));
            }
            Some((_, KeyStatus::Trusted(_))) => {}
            Some((_, KeyStatus::Unknown)) | None => {
                if let Some(file) = self.policy.find_signature_requirement() {
                    return Err(Diagnostic::error(format!(
                        "package `{name}` has no trusted signature, and `{}` has `require-signatures`",
                        file.display()
                    )));
                }
            }
        }
        list_origins(&workspace.source_resolver(), locked_package)
            .iter()
            .try_for_each(|origin| self.policy.check_source(origin))
    }
}

/// Lists the sources of `locked_package` in the form that `allowed-sources` matches.
fn list_origins(resolver: &SourceResolver, locked_package: &LockedPackage) -> Vec<String> {
    let to_origin = |pin: &Pin| {
        let origin = Pin::strip_revision(&pin.source);
        match origin.strip_prefix("npm:") {
            Some(spec) => Source::Npm(resolver.to_absolute_address(spec)).to_string(),
            None => resolver.to_absolute_address(origin),
        }
    };
    // A `path` source has no pin of its own, only those of its remote entries.
    let is_path = locked_package.pins.iter().all(|pin| pin.source != locked_package.source);
    let path = is_path.then(|| {
        format!("path:{}", resolver.to_absolute_path(locked_package.source.as_ref()).display())
    });
    path.into_iter().chain(locked_package.pins.iter().map(to_origin)).collect()
}

/// Checks the server `name` of `package`, or of the manifest itself, against `policy`.
pub fn check_server(
    policy: &Policy,
    package: Option<&Name>,
    name: &Name,
    server: &Server,
) -> Result<(), Diagnostic> {
    let required_permissions = Component::new(name.clone(), Body::Mcp(Box::new(server.clone())))
        .compute_required_permissions();
    if let Some((permission, file)) =
        policy.list_denials().find(|denial| is_granted(&required_permissions, denial.0))
    {
        let file = file.display();
        let message = format!("server `{name}` needs `{permission}`, which `{file}` denies");
        return Err(Diagnostic::error(message));
    }
    let table = format_server_table(package, name);
    let prefix_server_name = |problem: Diagnostic| problem.with_prefix(format!("server `{name}`"));
    if let Some(package) = &server.options.launch.package {
        policy.check_source(&package.format_origin()).map_err(prefix_server_name)?;
    }
    match (&server.transport, policy.list_denials().next()) {
        (Transport::Stdio { .. }, Some((permission, file))) if server.confinement.is_none() => {
            Err(Diagnostic::error(format!(
                "server `{name}` is unconfined, so it would have `{permission}`, which `{}` denies",
                file.display()
            ))
            .hint(format!(
                "confine it: add `permissions = [...]` with what it needs under `[{table}]`, and run `providerctl apply`"
            )))
        }
        (Transport::Stdio { .. }, _) => {
            check_local_hosts(policy, server, &table).map_err(prefix_server_name)
        }
        (Transport::Http { url, .. }, _) => {
            // A variable could expand to any host, unless it occurs after the start of the URL path.
            let parse_host = |text: &str| Some(url::Url::parse(text).ok()?.host_str()?.to_owned());
            let host = parse_host(&url.to_string()).filter(|host| match &url.0[..] {
                [Piece::Literal(_)] => true,
                [Piece::Literal(start), ..] => {
                    start.matches('/').count() > 2 && parse_host(start).as_ref() == Some(host)
                }
                _ => false,
            });
            policy.check_host(host.as_deref()).map_err(prefix_server_name)
        }
    }
}

/// Checks the hosts that the local `server` can reach, whose settings are in the manifest's `table`.
fn check_local_hosts(policy: &Policy, server: &Server, table: &str) -> Result<(), Diagnostic> {
    let Some(rules) = &server.options.launch.hosts else {
        let is_offline = (server.confinement.as_ref())
            .is_some_and(|permissions| !permissions.contains(&Permission::NetworkAccess));
        return match policy.find_hosts_requirement().filter(|_| !is_offline) {
            Some(file) => Err(Diagnostic::error(format!(
                "it can reach every host, and `{}` has `require-hosts`",
                file.display()
            ))
            .hint(format!("add `hosts = [...]` with those that it needs under `[{table}]`"))),
            None => Ok(()),
        };
    };
    rules.iter().try_for_each(|rule| {
        policy.check_host(Some(&rule.host.to_string()))?;
        match &rule.host {
            // The pattern `?.example.org` matches the text `*.example.org`, but not every subdomain.
            HostPattern::Subdomains(domain) => policy.check_host(Some(&format!("**.{domain}"))),
            HostPattern::Name(_) | HostPattern::Address(_) => Ok(()),
        }
    })
}

/// Returns the manifest's table with the settings of the server `name` of `package`.
pub fn format_server_table(package: Option<&Name>, name: &Name) -> String {
    package.map_or_else(|| format!("mcp.{name}"), |package| format!("packages.{package}"))
}
