//! Checks that harnesses can start the adapter of the installed hooks.

use std::{collections::BTreeSet, fs};

use harness::LAUNCHER;
use package::Kind;

use super::{CheckStatus, CheckedWorkspace, Doctor, Finding, Topic, format_truncated_list};

impl Doctor<'_> {
    pub(super) fn check_hook_adapter(&self, checked: &CheckedWorkspace<'_>) -> Option<Finding> {
        if self.find_program(LAUNCHER).is_some() {
            return None;
        }
        // The workspace check has already reported any error in reading the ledger.
        let ledger = checked.workspace.load_ledger().ok()?;
        let invocation = format!("{LAUNCHER} hook run ");
        let calls_adapter =
            |path| fs::read_to_string(path).is_ok_and(|text| text.contains(&invocation));
        let mut harnesses = BTreeSet::new();
        for target_ledger in &ledger.targets {
            let hooks =
                target_ledger.outputs.iter().filter(|(_, output)| output.owner.kind == Kind::Hook);
            let paths: BTreeSet<_> = hooks.map(|(key, _)| key.path.as_str()).collect();
            if paths.into_iter().map(|path| target_ledger.target.dir.join(path)).any(calls_adapter)
            {
                harnesses.insert(&target_ledger.target.harness);
            }
        }
        harnesses.first()?;
        let message = format!(
            "the hooks of {} run through `{LAUNCHER}`, which is not on `PATH`, so guards block every call",
            format_truncated_list(harnesses)
        );
        let finding = Finding::new(Topic::Hooks, CheckStatus::Problem, message);
        Some(finding.with_fix("add its directory to the `PATH` that your harnesses start with"))
    }
}
