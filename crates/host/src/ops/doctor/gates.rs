//! Checks the trust gates with which harnesses hide installed components.
//!
//! The files that record trust may contain tokens. Only the trust value is looked up, and no
//! finding includes their content.

use std::{collections::BTreeSet, path::Path};

use diagnostics::Result;
use harness::{Gate, Layout, Scope, TrustRecord};
use protocol::delta::Slot;
use serde_json::Value;

use super::{CheckStatus, CheckedWorkspace, Doctor, Finding, Topic, format_truncated_list};
use crate::target::context::TargetContext;

/// The trust that a harness has recorded for a directory.
enum TrustStatus<'a> {
    Trusted,
    /// Only an ancestor directory is trusted, which only some harnesses accept.
    AncestorTrusted(&'a Path),
    Untrusted,
}

impl Doctor<'_> {
    pub(super) fn check_gates(
        &self,
        layouts: &[Layout],
        workspaces: &[CheckedWorkspace<'_>],
    ) -> Vec<Finding> {
        let find_by_scope =
            |scope| workspaces.iter().find(|checked| checked.workspace.scope == scope);
        let dir = find_by_scope(Scope::Project)
            .map_or(&self.caller.dir, |checked| &checked.workspace.root);
        let mut findings = Vec::new();
        for layout in layouts {
            let targets = find_by_scope(Scope::User).map(|user| &user.targets);
            let home = targets.and_then(|targets| targets.find_by_harness(&layout.id));
            for gate in &layout.gates {
                let Some(hidden_components) = find_by_scope(gate.scope)
                    .and_then(|checked| checked.format_hidden_components(gate, layout))
                else {
                    continue;
                };
                let trust = gate
                    .record
                    .as_ref()
                    .zip(home)
                    .map(|(record, home)| read_trust_status(record, home, dir));
                findings.push(create_finding(layout, gate, &hidden_components, dir, trust));
            }
        }
        findings
    }
}

impl CheckedWorkspace<'_> {
    /// Formats the installed components that `gate` can hide, or returns `None` if there are none.
    fn format_hidden_components(&self, gate: &Gate, layout: &Layout) -> Option<String> {
        let hidden_components: BTreeSet<_> = (self.inventory.components.iter())
            .filter(|component| {
                gate.hides.contains(&component.owner.kind)
                    && component.harnesses.contains(&layout.id)
            })
            .map(|component| format!("{} `{}`", component.owner.kind, component.owner.name))
            .collect();
        (!hidden_components.is_empty()).then(|| format_truncated_list(hidden_components))
    }
}

fn read_trust_status<'a>(
    record: &TrustRecord,
    home: &TargetContext,
    directory: &'a Path,
) -> Result<TrustStatus<'a>> {
    let document = home.reader.read_shared_file(&record.file, record.syntax)?.document;
    let is_list = record.value == TrustRecord::PROJECT;
    let expected_value: Option<Value> =
        if is_list { Some(true.into()) } else { record.value.parse().ok() };
    let get_value = |directory: &Path| {
        let key = record
            .key
            .iter()
            .map(|segment| segment.replace(TrustRecord::PROJECT, &directory.to_string_lossy()));
        let value = document.get_value(&Slot::Key(key.collect())).ok().flatten()?;
        if !is_list {
            return Some(value);
        }
        value.as_array()?.contains(&directory.to_str()?.into()).then_some(Value::Bool(true))
    };
    Ok(match directory.ancestors().find_map(|directory| Some((directory, get_value(directory)?))) {
        Some((_, value)) if Some(&value) != expected_value.as_ref() => TrustStatus::Untrusted,
        Some((trusted_dir, _)) if trusted_dir == directory => TrustStatus::Trusted,
        Some((trusted_dir, _)) => TrustStatus::AncestorTrusted(trusted_dir),
        None => TrustStatus::Untrusted,
    })
}

fn create_finding(
    layout: &Layout,
    gate: &Gate,
    hidden: &str,
    directory: &Path,
    trust: Option<Result<TrustStatus<'_>>>,
) -> Finding {
    let (id, directory) = (&layout.id, directory.display());
    let (status, message) = match trust {
        Some(Ok(TrustStatus::Trusted)) => {
            return Finding::new(
                Topic::Trust,
                CheckStatus::Ok,
                format!("{id} trusts `{directory}`"),
            );
        }
        Some(Ok(TrustStatus::AncestorTrusted(ancestor))) => (
            CheckStatus::Note,
            format!(
                "{id} hides {hidden} unless its trust in `{}` covers `{directory}`",
                ancestor.display()
            ),
        ),
        Some(Ok(TrustStatus::Untrusted)) => (
            CheckStatus::Problem,
            format!("{id} does not trust `{directory}`, so it hides {hidden}"),
        ),
        Some(Err(error)) => (
            CheckStatus::Problem,
            format!("{id} may hide {hidden}, and its trust record cannot be read: {error}"),
        ),
        None => (
            CheckStatus::Note,
            format!(
                "{id} hides {hidden} until you approve it; providerctl cannot read that approval"
            ),
        ),
    };
    Finding::new(Topic::Trust, status, message).with_fix(&gate.fix)
}
