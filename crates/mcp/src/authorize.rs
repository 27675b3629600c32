//! Refuses an approved server that a later revocation or policy forbids.

use diagnostics::{Error, ErrorKind, Result};
use package::Name;
use workspace::{Authorizer, LockedPackage, check_server};

use crate::McpServer;

impl McpServer<'_> {
    /// Checks the server and its package against the current revocations and policy.
    pub(super) fn authorize(&self) -> Result<()> {
        let authorizer = Authorizer::load(&self.workspace.machine)?;
        if !authorizer.has_restrictions() {
            return Ok(());
        }
        let package = self.approved.package.as_ref();
        if let Some(name) = package {
            for record in self.find_locked_packages(name)? {
                authorizer.check_package(self.workspace, name, &record).map_err(|problem| {
                    Error::from_diagnostic(ErrorKind::Refused, problem)
                        .hint(format!("uninstall it with `providerctl remove {name}`"))
                })?;
            }
        }
        check_server(&authorizer.policy, package, &self.name, &self.approved.server)
            .map_err(|problem| Error::from_diagnostic(ErrorKind::Refused, problem))
    }

    /// Finds the records of the installed package `name`, of which there is at least one.
    ///
    /// The ledger's record takes precedence, because a `git pull` can change the lockfile. A ledger
    /// that is marked incomplete may be outdated, so the lockfile is then checked as well.
    fn find_locked_packages(&self, name: &Name) -> Result<Vec<LockedPackage>> {
        let mut summary = self.workspace.load_ledger()?.lockfile;
        let mut records = Vec::from_iter(summary.packages.remove(name));
        if records.is_empty() || !summary.complete {
            records.extend(self.workspace.load_lockfile()?.packages.remove(name));
        }
        records.extend(self.workspace.load_local_lockfile()?.packages.remove(name));
        if records.is_empty() {
            let message = format!("neither the ledger nor the lockfile records package `{name}`");
            return Err(Error::new(ErrorKind::Refused, message).hint("run `providerctl apply`"));
        }
        Ok(records)
    }
}
