//! Loads and evaluates policy files. An action is allowed only if every file allows it.

use std::path::{Path, PathBuf};

use diagnostics::{Diagnostic, Error, ErrorKind, Result, join_quoted};
use package::{Permission, Permissions, PublicKey};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::{
    machine::Machine,
    toml_file::TomlFile,
    trust::{KeyStatus, TrustStore},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct PolicyRules {
    version: Option<u32>,
    allowed_sources: Option<Vec<String>>,
    allowed_mcp_hosts: Option<Vec<String>>,
    denied_permissions: Permissions,
    trusted_keys: Option<Vec<PublicKey>>,
    revoked_keys: Vec<PublicKey>,
    require_signatures: bool,
    require_hosts: bool,
}

/// Every policy file that applies.
#[derive(Debug)]
pub struct Policy(Vec<(PathBuf, PolicyRules)>);

impl Policy {
    /// Reads the policy files of `machine` that exist.
    pub fn load(machine: &Machine) -> Result<Self> {
        let mut files = Vec::new();
        for path in &machine.policy_files {
            let Some(file) = TomlFile::read(path)? else { continue };
            let rules: PolicyRules = file.parse()?;
            file.check_version(rules.version.unwrap_or(1), 1)?;
            files.push((file.path, rules));
        }
        Ok(Self(files))
    }

    /// Returns the status of `key` in `trust`, restricted by the policy.
    pub fn get_key_status(&self, trust: &TrustStore, key: &PublicKey) -> KeyStatus {
        let is_unlisted = |rules: &PolicyRules| {
            rules.trusted_keys.as_ref().is_some_and(|keys| !keys.contains(key))
        };
        match trust.get_key_status(key) {
            _ if self.find_file(|rules| rules.revoked_keys.contains(key)).is_some() => {
                KeyStatus::Revoked
            }
            KeyStatus::Trusted(_) if self.find_file(is_unlisted).is_some() => KeyStatus::Unknown,
            status => status,
        }
    }

    /// Returns the first file that requires signatures, if any.
    pub fn find_signature_requirement(&self) -> Option<&Path> {
        self.find_file(|rules| rules.require_signatures)
    }

    /// Returns the first file that requires `hosts` on each local server with network access, if
    /// any.
    pub(crate) fn find_hosts_requirement(&self) -> Option<&Path> {
        self.find_file(|rules| rules.require_hosts)
    }

    /// Returns `true` if a file denies `network.access` or limits the hosts of servers.
    pub fn restricts_network(&self) -> bool {
        self.find_denial(Permission::NetworkAccess).is_some()
            || self
                .find_file(|rules| rules.require_hosts || rules.allowed_mcp_hosts.is_some())
                .is_some()
    }

    /// Returns `true` if no policy file exists.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lists each denied permission with the file that denies it.
    pub(crate) fn list_denials(&self) -> impl Iterator<Item = (Permission, &Path)> {
        self.0.iter().flat_map(|(file, rules)| {
            rules.denied_permissions.iter().map(|permission| (*permission, file.as_path()))
        })
    }

    /// Returns the first file that denies `permission`, if any.
    pub fn find_denial(&self, permission: Permission) -> Option<&Path> {
        self.find_file(|rules| rules.denied_permissions.contains(&permission))
    }

    /// Rejects a `source` that is not allowed: a git URL, `npm:NAME` or `path:DIR`.
    pub fn check_source(&self, source: &str) -> Result<(), Diagnostic> {
        // A server resolves `%` and `..`, so the result could be outside an allowed pattern.
        let may_escape =
            source.contains('%') || source.split(['/', '\\']).any(|segment| segment == "..");
        self.check_patterns(
            |rules| rules.allowed_sources.as_deref(),
            |patterns| !may_escape && matches_source(patterns, source),
            || format!("the source `{source}` is not among the `allowed-sources`"),
        )
    }

    /// Fails with [`ErrorKind::Refused`] if [`check_source`](Self::check_source) rejects `source`.
    pub fn admit_source(&self, source: &str) -> Result<()> {
        self.check_source(source)
            .map_err(|problem| Error::from_diagnostic(ErrorKind::Refused, problem))
    }

    /// Rejects a server's `host` that is not allowed. `None` is a host that is not known yet.
    pub(crate) fn check_host(&self, host: Option<&str>) -> Result<(), Diagnostic> {
        self.check_patterns(
            |rules| rules.allowed_mcp_hosts.as_deref(),
            |patterns| host.is_some_and(|host| matches_any(patterns, host)),
            || match host {
                Some(host) => format!("`{host}` is not among the `allowed-mcp-hosts`"),
                None => "a host that a variable names cannot be among the `allowed-mcp-hosts`"
                    .to_owned(),
            },
        )
    }

    /// Fails for the first file that has a list of patterns which `is_allowed` rejects.
    fn check_patterns(
        &self,
        get_patterns: impl Fn(&PolicyRules) -> Option<&[String]>,
        is_allowed: impl Fn(&[String]) -> bool,
        format_message: impl Fn() -> String,
    ) -> Result<(), Diagnostic> {
        for (file, rules) in &self.0 {
            if let Some(patterns) = get_patterns(rules).filter(|patterns| !is_allowed(patterns)) {
                let hint = match patterns {
                    [] => "the policy's list is empty".to_owned(),
                    _ => format!("the whole value must match one of {}", join_quoted(patterns)),
                };
                return Err(Diagnostic::error(format_message()).in_file(file).hint(hint));
            }
        }
        Ok(())
    }

    fn find_file(&self, predicate: impl Fn(&PolicyRules) -> bool) -> Option<&Path> {
        self.0.iter().find(|(_, rules)| predicate(rules)).map(|(path, _)| path.as_path())
    }
}

fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(text))
}

/// Matches like [`matches_any`], but treats the git URLs `repo`, `repo.git` and `repo.git/` alike.
fn matches_source(patterns: &[String], source: &str) -> bool {
    if source.starts_with("npm:") || source.starts_with("path:") {
        return matches_any(patterns, source);
    }
    let url = source.trim_end_matches('/');
    let url = url.strip_suffix(".git").unwrap_or(url);
    let url_variants = ["", ".git", ".git/"].map(|suffix| format!("{url}{suffix}"));
    matches_any(patterns, source) || url_variants.iter().any(|url| matches_any(patterns, url))
}

/// Returns `true` if `permissions` grant `permission`. Write access includes read access.
pub fn is_granted(permissions: &Permissions, permission: Permission) -> bool {
    let superset = match permission {
        Permission::WorkspaceRead => Permission::WorkspaceWrite,
        Permission::GitRead => Permission::GitWrite,
        Permission::ArtifactRead => Permission::ArtifactWrite,
        other => other,
    };
    permissions.contains(&permission) || permissions.contains(&superset)
}

#[cfg(test)]
mod tests {
    use super::matches_source;

    #[test]
    fn variants_of_one_git_url_match_the_same_patterns() {
        for (pattern, source, expected) in [
            ("https://example.com/org/repo", "https://example.com/org/repo.git", true),
            ("https://example.com/org/repo", "https://example.com/org/repo.git/", true),
            ("https://example.com/org/repo.git", "https://example.com/org/repo", true),
            ("https://example.com/org/repo.git/", "https://example.com/org/repo/", true),
            ("https://example.com/org/repo", "https://example.com/org/repo.git.git", false),
            ("https://example.com/org/repo", "https://example.com/org/repo2.git", false),
            ("npm:tool", "npm:tool.git", false),
            ("path:/srv/tool", "path:/srv/tool.git", false),
        ] {
            assert_eq!(matches_source(&[pattern.into()], source), expected, "{pattern} {source}");
        }
    }
}
