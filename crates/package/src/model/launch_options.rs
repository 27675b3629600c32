//! The settings of a local server that only `mcp run` implements.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DependencyPin, HostRule};

/// The options with which `mcp run` starts a local server. Any value but the default requires `mcp
/// run`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchOptions {
    /// The registry package that provides the program, which the transport's `command` then only names.
    pub package: Option<ServerPackage>,
    /// The installed packages of the server. The planner sets this from the lockfile.
    pub pin: Option<DependencyPin>,
    /// The only allowed network destinations. Any list, even if empty, confines the server.
    pub hosts: Option<Vec<HostRule>>,
    /// `true` if a base sets `hosts`, whose names then never allow a private address.
    pub inherits_hosts: bool,
    /// `true` if the server starts at the first request that a cached response cannot answer.
    pub lazy: bool,
    /// `true` if one process in the daemon serves every session of the workspace.
    pub shared: bool,
}

/// The npm or PyPI package of a locked server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerPackage {
    /// The registry that has the package.
    pub ecosystem: Ecosystem,
    /// The package name with an optional version range, as the manifest has it.
    pub requirement: String,
    /// The program to start, if it is not the default of the package.
    pub bin: Option<String>,
}

/// A package registry with its package manager.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    /// npm packages, which `npm` installs.
    Npm,
    /// Python packages, which `uv` installs.
    Pypi,
}

serde_plain::derive_display_from_serialize!(Ecosystem);

impl ServerPackage {
    /// Parses `source`, which is `npm:REQUIREMENT` or `pypi:REQUIREMENT`.
    pub fn parse(source: &str) -> Option<Self> {
        let (ecosystem, requirement) = source.split_once(':')?;
        let ecosystem = serde_plain::from_str(ecosystem).ok()?;
        Some(Self { ecosystem, requirement: requirement.to_owned(), bin: None })
    }

    /// Returns the name of the package.
    pub fn get_name(&self) -> &str {
        // Only the scope of an npm package starts with `@`.
        let is_end = |(index, c): &(usize, char)| *index > 0 && "@[<>=!~ ".contains(*c);
        let end = self.requirement.char_indices().find(is_end);
        end.map_or(&self.requirement, |(index, _)| &self.requirement[..index])
    }

    /// Formats the package without its range, as a policy's `allowed-sources` matches it.
    pub fn format_origin(&self) -> String {
        format!("{}:{}", self.ecosystem, self.get_name())
    }

    /// Formats the release `version` of the package, with the program if one is selected.
    pub fn format_release(&self, version: &str) -> String {
        let bin = self.bin.as_ref().map(|bin| format!("/{bin}")).unwrap_or_default();
        format!("{}@{version}{bin}", self.format_origin())
    }
}

/// Formats the package as a source, such as `npm:server@^1`.
impl fmt::Display for ServerPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ecosystem, self.requirement)
    }
}
