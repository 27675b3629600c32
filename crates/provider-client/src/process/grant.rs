//! Stores the user's permission for a provider to run at a lower isolation level if the system
//! lacks a higher level.

use std::{fmt, fs, path::PathBuf};

use diagnostics::Result;
use providerctl_fs::durable;
use sandbox::IsolationLevel;
use serde::{Deserialize, Serialize};
use workspace::Dirs;

/// The reserved id of the built-in providers.
pub const BUILT_IN_ID: &str = "built-in";

/// The minimum confinement that a provider may run under. The strongest available level is always
/// used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    /// Access to only the provider's own files in the target.
    #[default]
    Full,
    /// Access to the whole target.
    WholeTarget,
    /// Access to all of the user's files, but to neither the network nor other processes.
    AllFiles,
}

impl Grant {
    /// Every grant, the narrowest first.
    pub const ALL: [Self; 3] = [Self::Full, Self::WholeTarget, Self::AllFiles];

    /// Returns the name of the grant, as used on the command line and on disk.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::WholeTarget => "whole-target",
            Self::AllFiles => "all-files",
        }
    }

    /// Parses the grant called `name`. An unknown name yields the default, full confinement.
    pub fn from_name(name: &str) -> Self {
        Self::ALL.into_iter().find(|grant| grant.as_str() == name).unwrap_or_default()
    }

    /// Loads the grant of the provider `id`.
    pub fn load(dirs: &Dirs, id: &str) -> Self {
        Self::from_name(fs::read_to_string(get_grant_path(dirs, id)).unwrap_or_default().trim())
    }

    /// Saves this grant for the provider `id`.
    pub fn save(self, dirs: &Dirs, id: &str) -> Result<()> {
        durable::replace_private_file(&get_grant_path(dirs, id), format!("{self}\n").as_bytes())
    }

    /// Returns the grant required on a system that lacks `missing`, if any is sufficient.
    pub(crate) fn select_required_grant(missing: IsolationLevel) -> Option<Self> {
        match missing {
            IsolationLevel::Subpaths => Some(Self::WholeTarget),
            IsolationLevel::Paths => Some(Self::AllFiles),
            IsolationLevel::Process => None,
        }
    }

    pub(crate) fn isolation_level(self) -> IsolationLevel {
        match self {
            Self::Full => IsolationLevel::Subpaths,
            Self::WholeTarget => IsolationLevel::Paths,
            Self::AllFiles => IsolationLevel::Process,
        }
    }

    /// Describes the maximum access of a provider with this grant.
    pub fn describe_access(self) -> &'static str {
        match self {
            Self::Full => "only its own files",
            Self::WholeTarget => "every file in the directory that it configures",
            Self::AllFiles => "all of your files",
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

pub(crate) fn get_grant_path(dirs: &Dirs, id: &str) -> PathBuf {
    dirs.get_provider_dir(id).join("grant")
}
