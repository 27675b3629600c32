//! Checks a flow for unknown stages, cycles, and unused agents and tools.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use diagnostics::{Diagnostic, Severity};

use super::definition::AgentDefinition;
use crate::{format::validation::get_children, parse::strip_suffix, syntax::Node};

/// Checks the flow `root` and the flows in `stages`, resolving all agent names against `stages`.
pub(super) fn check(
    root: &AgentDefinition,
    stages: &[AgentDefinition],
    problems: &mut Vec<Diagnostic>,
) {
    let stages_by_name: HashMap<_, _> =
        stages.iter().map(|stage| (stage.files.name(), stage)).collect();
    for flow in stages.iter().chain([root]).filter(|agent| agent.flow.is_some()) {
        check_names(flow, &stages_by_name, problems);
    }
    let reachable_stages = find_reachable_stages(root, &stages_by_name, problems);
    for stage in stages.iter().filter(|stage| !reachable_stages.contains(stage.files.name())) {
        let message =
            format!("the agent `{}` is unused: the flow never runs it", stage.files.name());
        problems.push(stage.front_matter().create_diagnostic(Severity::Warning, message));
    }
}

fn check_names(
    flow: &AgentDefinition,
    stages: &HashMap<&str, &AgentDefinition>,
    problems: &mut Vec<Diagnostic>,
) {
    for (node, name) in
        find_leaves(flow, "agent").into_iter().filter(|(_, name)| !stages.contains_key(name))
    {
        problems.push(node.error(format!(
            "unknown stage `{name}`: there is no `agents/{name}` beside the root flow"
        )));
    }
    let used_tools = find_leaves(flow, "tool");
    for (node, name) in used_tools.iter().filter(|(_, name)| !flow.has_tool(name)) {
        problems.push(node.error(format!(
            "unknown stage `{name}`: there is no `tools/{name}.json` beside this flow"
        )));
    }
    let used_tools: HashSet<_> = used_tools.into_iter().map(|(_, name)| name).collect();
    for path in flow.list_files("tools", ".json").unwrap_or_default() {
        let name = strip_suffix(&path, ".json")
            .and_then(|stem| stem.strip_prefix("tools/"))
            .unwrap_or_default();
        if !used_tools.contains(name) {
            problems.push(
                flow.files
                    .error(&path, format!("the tool `{name}` is unused: the flow never runs it")),
            );
        }
    }
}

/// Returns the stages reachable from `root` and reports the first cycle. Uses an explicit stack,
/// because the nesting depth is bounded only by the number of files.
fn find_reachable_stages<'a>(
    root: &'a AgentDefinition,
    stages: &HashMap<&str, &'a AgentDefinition>,
    problems: &mut Vec<Diagnostic>,
) -> HashSet<&'a str> {
    let (mut visited, mut on_stack) = (HashSet::new(), HashSet::new());
    let mut has_cycle = false;
    let mut stack = vec![("", find_leaves(root, "agent"))];
    while let Some((flow, pending_leaves)) = stack.last_mut() {
        let Some((node, name)) = pending_leaves.pop() else {
            on_stack.remove(flow);
            stack.pop();
            continue;
        };
        if on_stack.contains(name) && !mem::replace(&mut has_cycle, true) {
            let cycle: Vec<_> = stack
                .iter()
                .map(|(flow, _)| *flow)
                .skip_while(|flow| *flow != name)
                .chain([name])
                .collect();
            problems.push(node.error(format!("the flows form a cycle: {}", cycle.join(" -> "))));
        } else if let Some(stage) = stages.get(name).filter(|_| visited.insert(name)) {
            on_stack.insert(name);
            stack.push((name, find_leaves(stage, "agent")));
        }
    }
    visited
}

/// Returns the node and name of each leaf of `kind` (`agent` or `tool`) in the flow of `agent`.
fn find_leaves<'a>(agent: &'a AgentDefinition, kind: &str) -> Vec<(Node<'a>, &'a str)> {
    let mut pending_nodes: Vec<_> = agent.flow.iter().map(|flow| flow.root()).collect();
    let mut leaves = Vec::new();
    while let Some(node) = pending_nodes.pop() {
        leaves.extend(node.get(kind).zip(node.get_str(kind)));
        pending_nodes.extend(
            ["chain", "parallel", "map", "loop"].iter().flat_map(|key| get_children(node, key)),
        );
        if let Some(switch) = node.get("switch") {
            pending_nodes
                .extend(get_children(switch, "cases").into_iter().chain(switch.get("default")));
        }
    }
    leaves
}
