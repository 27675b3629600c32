//! Finds the installed packages that one key has signed.

use std::borrow::Borrow;

use diagnostics::Result;
use package::{Name, PublicKey};
use serde::Serialize;
use workspace::{Machine, Workspace};

use super::workspace_index::list_workspaces;

/// The packages of one signer in one layer of a workspace.
#[derive(Debug, Serialize)]
pub struct SignedPackages {
    /// The workspace, which is serialized as its root.
    #[serde(rename = "root", serialize_with = "serialize_root")]
    pub workspace: Workspace,
    /// `true` for the personal layer.
    #[serde(rename = "local")]
    pub is_local: bool,
    /// The names of the packages.
    pub packages: Vec<Name>,
}

impl Borrow<Workspace> for SignedPackages {
    fn borrow(&self) -> &Workspace {
        &self.workspace
    }
}

fn serialize_root<S: serde::Serializer>(
    workspace: &Workspace,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    workspace.root.serialize(serializer)
}

/// Lists the packages that `key` has signed in every workspace of `machine`. A workspace whose
/// records are unreadable is passed to `report_error`, so that the other workspaces are still
/// listed.
pub fn list_signed_packages(
    machine: &Machine,
    key: PublicKey,
    mut report_error: impl FnMut(diagnostics::Error),
) -> Result<Vec<SignedPackages>> {
    let mut groups = Vec::new();
    for workspace in list_workspaces(machine)? {
        let shared_records = workspace.load_ledger().map(|ledger| ledger.lockfile.packages);
        let local_records = workspace.load_local_lockfile().map(|lockfile| lockfile.packages);
        let mut listed_names = Vec::new();
        for (is_local, records) in [(false, shared_records), (true, local_records)] {
            let Ok(records) = records.map_err(&mut report_error) else { continue };
            let signed_records =
                records.into_iter().filter(|(_, record)| record.signer == Some(key));
            let packages: Vec<_> = signed_records
                .map(|(name, _)| name)
                .filter(|name| !listed_names.contains(name))
                .collect();
            if !packages.is_empty() {
                listed_names.clone_from(&packages);
                groups.push(SignedPackages { workspace: workspace.clone(), is_local, packages });
            }
        }
    }
    Ok(groups)
}
