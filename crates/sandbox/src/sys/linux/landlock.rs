//! Builds the Landlock rules, which restrict file access and signals to other processes.

use std::{
    io,
    iter::repeat,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    ptr,
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope,
};
use rustix::{
    fs::{Mode, OFlags, open},
    io::Errno,
};

use super::errno::check_errno;
use crate::{Confinement, Error, IsolationLevel};

/// The first Landlock version that can block signals to other processes.
const SCOPED_SIGNALS_VERSION: u32 = 6;

/// The newest ABI whose access rights are requested. An older kernel enforces a subset.
const MAX_ABI: ABI = ABI::V9;

/// The oldest usable ABI. Version 1 forbids renames between directories, which atomic writes need.
const MIN_ABI_VERSION: u32 = 2;

/// Returns the kernel's Landlock ABI version, or an error if it is unusable.
pub(crate) fn query_version() -> Result<u32, Error> {
    const QUERY_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel requires a null pointer and a size of zero.
    let result = check_errno(unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, QUERY_VERSION)
    });
    result
        .and_then(|version| u32::try_from(version).map_err(|_| Errno::RANGE))
        .and_then(
            |version| if version < MIN_ABI_VERSION { Err(Errno::NOTSUP) } else { Ok(version) },
        )
        .map_err(Error::to_unavailable_error(IsolationLevel::Paths))
}

pub(super) fn build_ruleset(confinement: &Confinement) -> Result<OwnedFd, Error> {
    query_version()?;
    let read_access = AccessFs::ReadFile | AccessFs::ReadDir;
    let denied_access = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix;
    let grants = [
        (&confinement.readable, read_access),
        (&confinement.executable, read_access | AccessFs::Execute),
        (&confinement.writable, read_access | (AccessFs::from_write(MAX_ABI) & !denied_access)),
    ];
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(MAX_ABI))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(MAX_ABI)))
        .and_then(Ruleset::create)
        .map_err(to_build_error)?;
    let grants = grants.into_iter().flat_map(|(paths, access)| paths.iter().zip(repeat(access)));
    // The broker opens the files of a read scope, but not its directories.
    let scope_grant =
        confinement.read_scope.as_ref().map(|scope| (&scope.root, AccessFs::ReadDir.into()));
    for (path, access) in grants.chain(scope_grant) {
        if let Some(rule) = build_rule(path, access)? {
            ruleset = ruleset.add_rule(rule).map_err(to_build_error)?;
        }
    }
    Option::from(ruleset)
        .ok_or_else(|| Error::to_unavailable_error(IsolationLevel::Paths)(Errno::NOTSUP))
}

/// Builds the rule for `path`, or `None` if it is inaccessible, as it would be to the process.
fn build_rule(
    path: &Path,
    access: BitFlags<AccessFs>,
) -> Result<Option<PathBeneath<OwnedFd>>, Error> {
    match open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Ok(file) => Ok(Some(PathBeneath::new(file, access))),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
        Err(error) => Err(Error::with_action("open a granted path")(error)),
    }
}

fn to_build_error(error: RulesetError) -> Error {
    Error::with_action("build the Landlock rules")(io::Error::other(error))
}

pub(super) fn enforce_ruleset(ruleset: &OwnedFd) -> Result<(), Errno> {
    // SAFETY: the call takes an open ruleset and no pointer.
    check_errno(unsafe {
        libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
    })?;
    Ok(())
}

pub(crate) fn can_confine_signals(version: u32) -> bool {
    version >= SCOPED_SIGNALS_VERSION
}
