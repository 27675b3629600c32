//! Rejects an undo that would reinstall a component that a revocation or policy now forbids.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{Kind, Name, Permission};
use workspace::{
    Approvals, Authorizer, ComponentId, Ledger, LockedPackage, Lockfile, TomlFile, check_server,
};

use crate::plan::builder::PlanBuilder;
use crate::state::{
    history::History,
    transaction::{HostFile, Intent},
};

/// Checks the components that `builder` reinstalls by inverting `undone_intent`, and records each
/// package's signer in the ledger for later checks.
pub(super) fn authorize_undo(
    builder: &mut PlanBuilder<'_>,
    ledger: &Ledger,
    undone_intent: &Intent,
) -> Result<()> {
    let authorizer = Authorizer::load(&builder.workspace.machine)?;
    let records = builder.target_changes.values().flat_map(|changes| &changes.outputs);
    let mut owners: BTreeSet<ComponentId> =
        records.filter_map(|record| Some(record.after.as_ref()?.owner.clone())).collect();
    let mut problems = Vec::new();

    // A server that `mcp run` starts can change without a change to any output.
    let current_approvals = Approvals::load(builder.workspace)?;
    let restored_text = read_prior_host_file(builder, undone_intent, HostFile::Approvals)?;
    let restored_approvals: Option<Approvals> =
        restored_text.and_then(|text| serde_json::from_str(&text).ok());
    let restored_approvals = restored_approvals.as_ref().unwrap_or(&current_approvals);
    for (name, approved_server) in &restored_approvals.servers {
        let package = approved_server.package.as_ref();
        let owner = ComponentId::new(package, Kind::Mcp, name);
        if owners.contains(&owner) || current_approvals.servers.get(name) != Some(approved_server) {
            problems.extend(
                check_server(&authorizer.policy, package, name, &approved_server.server).err(),
            );
            owners.insert(owner);
        }
    }
    // Every approved component other than a server runs a shell command.
    let server_count = owners.iter().filter(|owner| owner.kind == Kind::Mcp).count();
    let runs_shell =
        restored_approvals.components.difference(&current_approvals.components).count()
            > server_count
            || owners.iter().any(|owner| owner.kind == Kind::Hook);
    if runs_shell && let Some(file) = authorizer.policy.find_denial(Permission::ShellExecute) {
        let file = file.display();
        let message = format!("a restored component needs `shell.execute`, which `{file}` denies");
        problems.push(Diagnostic::error(message));
    }

    let names: BTreeSet<&Name> = owners.iter().filter_map(|owner| owner.package.as_ref()).collect();
    if !names.is_empty() {
        let mut packages = find_prior_packages(builder, ledger, undone_intent)?;
        for (name, locked_package) in
            names.into_iter().filter_map(|name| packages.remove_entry(name))
        {
            problems
                .extend(authorizer.check_package(builder.workspace, &name, &locked_package).err());
            builder.transaction.lockfile.packages.insert(name, locked_package);
        }
    }
    Error::check_problems(ErrorKind::Refused, problems)
        .map_err(|error| error.hint("this undo would install it again; nothing was changed"))
}

/// Finds the record that each package had before `undone_intent`. Later sources override earlier
/// sources.
fn find_prior_packages(
    builder: &PlanBuilder<'_>,
    ledger: &Ledger,
    undone_intent: &Intent,
) -> Result<BTreeMap<Name, LockedPackage>> {
    let mut packages = ledger.lockfile.packages.clone();
    packages.extend(undone_intent.transaction.lockfile.packages.clone());
    // The previous generation may be pruned, and the prior lockfile may contain merge conflicts.
    let previous_number = undone_intent.generation.number.checked_sub(1);
    let previous_intent = previous_number
        .and_then(|number| History::open(builder.workspace).load_intent(number).ok());
    let previous_summary =
        previous_intent.map(|intent| intent.transaction.lockfile).unwrap_or_default();
    packages.extend(previous_summary.packages.clone());
    let text = read_prior_host_file(builder, undone_intent, HostFile::Lock)?;
    let lockfile = text.map(|text| TomlFile::new(builder.workspace.lockfile_path(), text));
    packages
        .extend(lockfile.and_then(|file| Lockfile::parse(&file).ok()).unwrap_or_default().packages);
    if previous_summary.complete {
        packages.extend(previous_summary.packages);
    }
    let text = read_prior_host_file(builder, undone_intent, HostFile::LocalLock)?;
    let file = text.map(|text| TomlFile::new(builder.workspace.local_lockfile_path(), text));
    let local_lockfile =
        file.as_ref().map_or_else(|| builder.workspace.load_local_lockfile(), Lockfile::parse);
    packages.extend(local_lockfile.unwrap_or_default().packages);
    Ok(packages)
}

/// Reads the content that `host_file` had before `undone_intent`, if that intent replaced it.
fn read_prior_host_file(
    builder: &PlanBuilder<'_>,
    undone_intent: &Intent,
    host_file: HostFile,
) -> Result<Option<String>> {
    let step = undone_intent.transaction.host_files.iter().find(|step| step.file == host_file);
    let Some(digest) = step.and_then(|step| step.prior) else {
        return Ok(None);
    };
    let bytes = builder.contents.get(&digest)?.read()?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}
