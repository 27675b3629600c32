//! Accepts or rejects a package by its signature, its permissions and the policy.

use diagnostics::{Diagnostic, Result};
use package::{Body, Component, LoadedPackage, Name, Permissions, PublicKey, Signature};
use provider_client::RegisteredProvider;
use serde::{Deserialize, Serialize};
use workspace::{
    KeyStatus, Machine, ManifestFile, PackageSpec, Policy, ProviderBinding, Signer, TrustStore,
    check_server,
};

/// The status of a package that passed the signature check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignatureStatus {
    /// The package has no signature.
    Unsigned,
    /// The signature is valid, but the key is not trusted.
    UnknownKey(PublicKey),
    /// The signature is valid, and made with the trusted key of this name.
    Trusted(Name),
}

/// The manifest, policy and trust store that packages are checked against.
pub(crate) struct Admission<'a> {
    pub manifest: &'a ManifestFile,
    pub policy: &'a Policy,
    pub trust: &'a TrustStore,
}

/// Returns every permission that `loaded_package` requires or declares.
pub(crate) fn collect_permissions(loaded_package: &LoadedPackage) -> Permissions {
    let package = &loaded_package.package;
    package
        .components
        .iter()
        .flat_map(Component::compute_required_permissions)
        .chain(package.declared.iter().flatten().copied())
        .collect()
}

/// Fails unless the provider of `binding` is registered and its signer is still trusted.
pub(crate) fn check_provider(machine: &Machine, binding: &ProviderBinding) -> Result<()> {
    RegisteredProvider::load(&machine.dirs, &binding.provider)?.check_signer(machine)
}

impl Admission<'_> {
    /// Checks `signature` against the expected signer. `pinned_signer` comes from the lockfile.
    pub(crate) fn check_signature(
        &self,
        name: &Name,
        spec: &PackageSpec,
        signature: &Signature,
        pinned_signer: Option<PublicKey>,
    ) -> Result<SignatureStatus, Diagnostic> {
        let create_problem = |text: String| {
            self.create_diagnostic(name, "signer", format!("package `{name}` {text}"))
        };
        let (key, status) = match signature {
            Signature::Unsigned => (None, SignatureStatus::Unsigned),
            Signature::Invalid(cause) => {
                return Err(create_problem(format!("has an invalid signature: {cause}"))
                    .hint("the package differs from the signed version; if you are the author, run `providerctl sign` again"));
            }
            Signature::Valid(key) => match self.policy.get_key_status(self.trust, key) {
                KeyStatus::Revoked => {
                    return Err(create_problem(format!("is signed by the revoked key `{key}`")).hint("if it is installed, its hooks and servers stay active until you `providerctl remove` it"));
                }
                KeyStatus::Unknown => (Some(*key), SignatureStatus::UnknownKey(*key)),
                KeyStatus::Trusted(name) => (Some(*key), SignatureStatus::Trusted(name)),
            },
        };
        let (expected, origin) = match spec.signer {
            Some(Signer::Key(key)) => (Some(key), "its `signer` is"),
            Some(Signer::None) => (None, ""),
            None => (pinned_signer, "the lockfile pins its signer to"),
        };
        match expected {
            Some(expected) if key != Some(expected) => {
                let actual =
                    key.map_or_else(|| "unsigned".to_owned(), |key| format!("signed by `{key}`"));
                let signer = key.map_or(Signer::None, Signer::Key);
                Err(create_problem(format!("is {actual}, but {origin} `{expected}`")).hint(
                    format!(
                        "if the change of signer is expected, set `signer = \"{signer}\"` under `[packages.{name}]`"
                    ),
                ))
            }
            _ => Ok(status),
        }
    }

    /// Rejects an untrusted or missing signature if the manifest or a policy requires signatures.
    pub(crate) fn check_required_signature(
        &self,
        name: &Name,
        status: &SignatureStatus,
    ) -> Result<(), Diagnostic> {
        let origin = match self.policy.find_signature_requirement() {
            Some(file) => format!("`{}`", file.display()),
            None if self.manifest.manifest.require_signatures => "the manifest".to_owned(),
            None => return Ok(()),
        };
        let create_problem = |actual: String| {
            self.create_diagnostic(
                name,
                "",
                format!("package `{name}` is {actual}, and {origin} has `require-signatures`"),
            )
        };
        match status {
            SignatureStatus::Trusted(_) => Ok(()),
            SignatureStatus::Unsigned => {
                Err(create_problem("unsigned".into())
                    .hint("ask its author to run `providerctl sign`"))
            }
            SignatureStatus::UnknownKey(key) => Err(create_problem(format!(
                "signed by the unknown key `{key}`"
            ))
            .hint(format!("if that is its author's key, run `providerctl trust add NAME {key}`"))),
        }
    }

    /// Returns an error for each required permission that is undeclared, denied or not in `allow`.
    ///
    /// A package that `is_locked` is not refused for a permission that only its plugin requires:
    /// the plugin is withheld, and its components stay installed.
    pub(crate) fn check_permissions(
        &self,
        name: &Name,
        spec: &PackageSpec,
        loaded_package: &LoadedPackage,
        is_locked: bool,
    ) -> Vec<Diagnostic> {
        let allow = &spec.allow;
        let package = &loaded_package.package;
        let mut required_permissions = collect_permissions(loaded_package);
        required_permissions.retain(|permission| {
            let is_required = |component: &Component| {
                component.kind() != package::Kind::Plugin
                    && component.compute_required_permissions().contains(permission)
            };
            !is_locked
                || allow.contains(permission)
                || package.declared.iter().any(|declared| declared.contains(permission))
                || package.components.iter().any(is_required)
        });
        let describe_requirement = |permission| match package
            .components
            .iter()
            .find(|component| component.compute_required_permissions().contains(permission))
        {
            Some(component) => format!(
                "{} `{}` of package `{name}` needs `{permission}`",
                component.kind(),
                component.name
            ),
            None => format!("package `{name}` declares `{permission}`"),
        };
        let (mut problems, mut ungranted_problems) = (Vec::new(), Vec::new());
        for permission in &required_permissions {
            let reject_permission = |reason: &str| {
                self.create_diagnostic(
                    name,
                    "allow",
                    format!("{}, which {reason}", describe_requirement(permission)),
                )
            };
            if package.declared.as_ref().is_some_and(|declared| !declared.contains(permission)) {
                problems.push(
                    reject_permission("the package does not declare")
                        .hint("its author must add the permission to `permissions`"),
                );
            } else if let Some(file) = self.policy.find_denial(*permission) {
                problems.push(reject_permission(&format!("`{}` denies", file.display())));
            } else if !allow.contains(permission) {
                ungranted_problems.push(reject_permission("its `allow` does not grant"));
            }
        }
        if let Some(last_problem) = ungranted_problems.last_mut() {
            last_problem.hints.push(format_allow_hint(name, &(&required_permissions | allow)));
        }
        if problems.is_empty() {
            problems.extend(package.components.iter().filter_map(|component| {
                let confined_server = spec.confine_server(component);
                self.check_server(Some(name), confined_server.as_ref().unwrap_or(component)).err()
            }));
        }
        problems.into_iter().chain(ungranted_problems).collect()
    }

    /// Checks `component` against the policy if it is a server of `package` or of the manifest.
    pub(crate) fn check_server(
        &self,
        package: Option<&Name>,
        component: &Component,
    ) -> Result<(), Diagnostic> {
        let Body::Mcp(server) = &component.body else { return Ok(()) };
        check_server(self.policy, package, &component.name, server).map_err(|problem| {
            let keys = package
                .map_or(["mcp", component.name.as_str()], |name| ["packages", name.as_str()]);
            match problem.file {
                Some(_) => problem,
                None => self.manifest.find_file(&keys).locate_problem(&keys, problem),
            }
        })
    }

    fn create_diagnostic(&self, package: &Name, key: &str, message: String) -> Diagnostic {
        self.manifest.create_diagnostic(&["packages", package.as_str(), key], message)
    }
}

/// Formats the hint that sets the `allow` list of `package` to `permissions`.
pub(super) fn format_allow_hint(package: &Name, permissions: &Permissions) -> String {
    let names: Vec<_> = permissions.iter().map(ToString::to_string).collect();
    let (line, flag) = (names.join("\", \""), names.join(","));
    format!(
        "add `allow = [\"{line}\"]` under `[packages.{package}]`, or pass `--allow {flag}` to `add`"
    )
}
