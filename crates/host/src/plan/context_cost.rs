//! Estimates the tokens that the installed components add to every session of each harness.

use std::{collections::BTreeMap, path::PathBuf};

use diagnostics::Result;
use foldhash::HashSet;
use harness::{ContextSize, Layout, Loading, RuleFormat};
use package::{Body, Kind, Name};
use protocol::delta::Slot;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use workspace::{ComponentId, OutputKey, Workspace, state_json};

use super::desired::{DesiredState, ProjectedComponent};
use crate::state::transaction::{Cause, HostFile, Transaction};

/// Number of generations whose totals are kept.
const MAX_GENERATION_COUNT: usize = 64;

/// A number of tokens for each harness.
pub(super) type TokenCounts = BTreeMap<Name, usize>;

/// The estimated cost of one component.
#[derive(Debug, Serialize)]
pub struct ComponentCost {
    /// The component.
    #[serde(flatten)]
    pub owner: ComponentId,
    /// The tokens in each harness that gets the component; `None` if the count is known only at run
    /// time.
    pub tokens: BTreeMap<Name, Option<usize>>,
}

/// The estimated cost of a workspace.
#[derive(Debug, Serialize)]
pub struct ContextCost {
    /// The sum over all components.
    pub totals: TokenCounts,
    /// The components, in the order of the lockfile.
    pub components: Vec<ComponentCost>,
}

/// The estimated tokens of one harness, before and after a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenChange {
    /// The harness.
    pub harness: Name,
    /// The tokens before the plan, unless this machine has no record of them.
    pub before: Option<usize>,
    /// The tokens after the plan.
    pub after: usize,
}

/// Iterates over the outputs of `component` that the harness of `layout` reads.
fn iter_keys<'a>(
    desired: &'a DesiredState<'_>,
    component: &'a ProjectedComponent<'_>,
    layout: &'a Layout,
) -> impl Iterator<Item = &'a OutputKey> {
    let outputs = desired.get_outputs(component);
    outputs.filter(|(_, _, output)| output.readers.contains(&layout.id)).map(|(_, key, _)| key)
}

/// Returns the tokens of each component that the harness of `layout` gets, with its index.
fn count_tokens(desired: &DesiredState<'_>, layout: &Layout) -> Vec<(usize, Option<usize>)> {
    let plugins: HashSet<_> = (desired.components.iter())
        .filter(|item| {
            item.owner.kind == Kind::Plugin && iter_keys(desired, item, layout).next().is_some()
        })
        .map(|plugin| &plugin.owner.name)
        .collect();
    let get_loading = |projected: &'_ ProjectedComponent<'_>| {
        let component = &projected.component;
        if component.plugin.as_ref().is_some_and(|member| plugins.contains(&member.plugin)) {
            return Some(Loading::InPlugin);
        }
        let iter_output_keys = || iter_keys(desired, projected, layout);
        iter_output_keys().next()?;
        let is_rule = || {
            layout.dialect.instruction.rule != RuleFormat::Bare
                && iter_output_keys().all(|key| key.slot.is_none())
        };
        // A nested instruction has a region in its directory and one in the root.
        let is_nested = || {
            iter_output_keys()
                .filter(|key| key.slot == Some(Slot::Region(component.name.to_string())))
                .count()
                > 1
        };
        let is_scoped = matches!(&component.body, Body::Instruction(item) if !item.applies_to.is_empty())
            && (is_rule() || is_nested());
        Some(if is_scoped { Loading::OnDemand } else { Loading::Always })
    };
    // The personal layer's projection of a component replaces the shared projection.
    let personal_components =
        desired.components.iter().filter(|item| !item.layering.is_committed());
    let replaced_components: HashSet<_> = personal_components
        .filter(|item| get_loading(item).is_some())
        .map(|item| &item.owner)
        .collect();
    let is_loaded = |item: &ProjectedComponent<'_>| {
        item.layering.is_installed()
            && !(item.layering.is_committed() && replaced_components.contains(&item.owner))
    };
    let measured_components: Vec<_> = (desired.components.iter().enumerate())
        .filter_map(|(index, projected)| {
            let loading = get_loading(projected).filter(|_| is_loaded(projected))?;
            Some((index, ContextSize::measure(&projected.component, layout, loading)))
        })
        .collect();
    let sizes: Vec<_> =
        measured_components.iter().map(|(_, size)| size.unwrap_or_default()).collect();
    let counts = measured_components.into_iter().zip(ContextSize::count_tokens(&sizes, layout));
    counts.map(|((index, size), count)| (index, size.map(|_| count))).collect()
}

/// Sums the tokens of `desired` for each of `layouts`.
pub(super) fn sum_tokens(desired: &DesiredState<'_>, layouts: &[Layout]) -> TokenCounts {
    let sum_layout_tokens =
        |layout| count_tokens(desired, layout).into_iter().filter_map(|(_, count)| count).sum();
    layouts.iter().map(|layout| (layout.id.clone(), sum_layout_tokens(layout))).collect()
}

impl ContextCost {
    pub(super) fn new(desired: &DesiredState<'_>, layouts: &[Layout]) -> Self {
        let mut components: Vec<_> = (desired.components.iter())
            .map(|item| ComponentCost { owner: item.owner.clone(), tokens: BTreeMap::new() })
            .collect();
        for layout in layouts {
            for (index, count) in count_tokens(desired, layout) {
                components[index].tokens.insert(layout.id.clone(), count);
            }
        }
        components
            .retain(|item| !matches!(item.owner.kind, Kind::Root | Kind::Plugin | Kind::Setting));
        components.sort_by(|a, b| a.owner.cmp(&b.owner));
        components.dedup_by(|personal, shared| {
            let is_same = personal.owner == shared.owner;
            if is_same {
                shared.tokens.append(&mut personal.tokens);
            }
            is_same
        });
        Self { totals: sum_tokens(desired, layouts), components }
    }
}

/// The contents of `tokens.json` in the state directory. A corrupt file is treated as empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TokenHistory {
    /// The totals after each generation.
    generations: BTreeMap<String, TokenCounts>,
}

impl TokenHistory {
    /// Returns the history after `transaction`, which follows generation `current_number`, and the
    /// changes to report. `totals` is `Some` only for a plan of the manifest.
    pub(super) fn advance(
        workspace: &Workspace,
        transaction: &Transaction,
        cause: &Cause,
        current_number: u64,
        totals: Option<TokenCounts>,
    ) -> (Self, Vec<TokenChange>) {
        let stored_history = state_json::read_json(&Self::get_path(workspace)).ok().flatten();
        let mut history: Self = stored_history.unwrap_or_default();
        if !transaction.has_steps() {
            history.set_totals(current_number, totals);
            return (history, Vec::new());
        }
        let mut steps = transaction.host_files.iter();
        if steps.any(|step| step.file == HostFile::Lock && step.prior.is_none()) {
            history.set_totals(current_number, Some(TokenCounts::new()));
        }
        let totals = match cause {
            Cause::Undo(undone_number) => history.revert_totals(current_number, *undone_number),
            Cause::Command(_) | Cause::Repair => {
                totals.or_else(|| history.get_totals(current_number).cloned())
            }
        };
        history.set_totals(current_number + 1, totals);
        let changes = history.list_changes(current_number);
        (history, changes)
    }

    /// Returns the totals after the generation `number`.
    fn get_totals(&self, number: u64) -> Option<&TokenCounts> {
        self.generations.get(&format_key(number))
    }

    /// Sets the totals after the generation `number`.
    fn set_totals(&mut self, number: u64, totals: Option<TokenCounts>) {
        match totals {
            Some(totals) => self.generations.insert(format_key(number), totals),
            None => self.generations.remove(&format_key(number)),
        };
        if self.generations.len() > MAX_GENERATION_COUNT {
            self.generations.pop_first();
        }
    }

    /// Returns the totals after generation `current_number`, minus the change of `undone_number`.
    fn revert_totals(&self, current_number: u64, undone_number: u64) -> Option<TokenCounts> {
        let (before, after) =
            (self.get_totals(undone_number.checked_sub(1)?)?, self.get_totals(undone_number)?);
        let mut totals = self.get_totals(current_number)?.clone();
        for (harness, count) in before {
            *totals.entry(harness.clone()).or_default() += count;
        }
        for (harness, total) in &mut totals {
            *total = total.saturating_sub(after.get(harness).copied().unwrap_or(0));
        }
        Some(totals)
    }

    /// Lists the harnesses whose totals differ between the generation `number` and the next.
    fn list_changes(&self, number: u64) -> Vec<TokenChange> {
        let changes = self.get_totals(number + 1).into_iter().flatten().map(|(harness, after)| {
            let before =
                self.get_totals(number).map(|totals| totals.get(harness).copied().unwrap_or(0));
            TokenChange { harness: harness.clone(), before, after: *after }
        });
        changes.filter(|change| change.before.unwrap_or(0) != change.after).collect()
    }

    pub(crate) fn store(self, workspace: &Workspace) -> Result<()> {
        let path = Self::get_path(workspace);
        durable::replace_unsynced(&path, &state_json::encode_json(self, &path)?)
    }

    fn get_path(workspace: &Workspace) -> PathBuf {
        workspace.state_dir().join("tokens.json")
    }
}

/// Formats `number` so that keys sort by number.
fn format_key(number: u64) -> String {
    format!("{number:010}")
}
