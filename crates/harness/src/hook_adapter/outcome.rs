//! Reads a hook's exit status and output, and writes them in a harness's dialect.

use std::collections::{BTreeMap, btree_map::Entry};

use serde_json::{Value, json};

use crate::{HookProtocol, HookSignal};

/// Returns `true` if a hook of `event` can block the action that follows it.
pub(crate) fn is_guard_event(event: &str) -> bool {
    matches!(event, "PreToolUse" | "UserPromptSubmit")
}

/// The exit status by which a hook blocks.
const BLOCKING_STATUS: i32 = 2;

/// The default reason of a denial. Some harnesses ignore a denial without a reason.
const DEFAULT_REASON: &str = "blocked by a hook";

/// The events at which plain text on stdout is context for the model.
pub(crate) const CONTEXT_EVENTS: [&str; 2] = ["SessionStart", "UserPromptSubmit"];

/// The signals of one or more runs of a hook.
#[derive(Debug, Default, PartialEq)]
pub struct HookOutcome(pub(super) BTreeMap<HookSignal, Value>);

impl HookOutcome {
    /// Adds the result of one run at Claude Code's `event`. `status` is `None` if a Unix signal
    /// terminated the hook.
    ///
    /// The output fields of all dialects are accepted, since they do not conflict.
    pub fn add_run(&mut self, event: &str, status: Option<i32>, stdout: &str, stderr: &str) {
        let stdout = stdout.trim_start_matches('\u{feff}').trim();
        if status == Some(BLOCKING_STATUS) {
            return self.add_text(HookSignal::Deny, stderr.trim());
        }
        match serde_json::from_str(stdout) {
            Ok(output @ Value::Object(_)) => self.add_output(&output),
            _ if status != Some(0) => {
                let message = format!("a `{event}` hook failed: {}", stderr.trim());
                self.add_text(HookSignal::Message, &message);
            }
            _ if CONTEXT_EVENTS.contains(&event) && !stdout.is_empty() => {
                self.add_text(HookSignal::Context, stdout);
            }
            _ => {}
        }
    }

    fn add_output(&mut self, output: &Value) {
        let objects = [&output["hookSpecificOutput"], output];
        let list_values = |keys: &[&str]| -> Vec<&Value> {
            keys.iter()
                .flat_map(|key| objects.iter().filter_map(move |object| object.get(key)))
                .collect()
        };
        let find_text = |keys: &[&str]| list_values(keys).into_iter().find_map(Value::as_str);
        let reason =
            find_text(&["permissionDecisionReason", "reason", "agent_message", "user_message"]);
        let decisions = list_values(&["permissionDecision", "decision", "permission"]);
        if decisions.iter().any(|&decision| decision == "deny" || decision == "block") {
            self.add_text(HookSignal::Deny, reason.unwrap_or_default());
        } else if decisions.iter().any(|&decision| decision == "ask") {
            self.add_text(HookSignal::Ask, reason.unwrap_or_default());
        }
        if output["continue"] == false {
            self.add_text(
                HookSignal::Halt,
                find_text(&["stopReason"]).or(reason).unwrap_or_default(),
            );
        }
        for (signal, keys) in [
            (HookSignal::Deny, &["followup_message"][..]),
            (HookSignal::Context, &["additionalContext", "additional_context"]),
            (HookSignal::Message, &["systemMessage"]),
        ] {
            if let Some(text) = find_text(keys).filter(|text| !text.is_empty()) {
                self.add_text(signal, text);
            }
        }
        let updates = list_values(&["updatedInput", "updated_input", "modifiedArgs"]);
        if let Some(update) = updates.into_iter().find(|update| update.is_object()) {
            self.0.insert(HookSignal::UpdatedInput, update.clone());
        }
    }

    fn add_text(&mut self, signal: HookSignal, text: &str) {
        let text = if text.is_empty() { DEFAULT_REASON } else { text };
        match self.0.entry(signal) {
            Entry::Vacant(entry) => drop(entry.insert(text.into())),
            Entry::Occupied(entry) => {
                if let Value::String(previous) = entry.into_mut() {
                    previous.extend(["\n", text]);
                }
            }
        }
    }

    /// Builds the output for `protocol` at Claude Code's `event`, whose native name is
    /// `native_event`.
    pub(super) fn build_reply(
        mut self,
        protocol: &HookProtocol,
        event: &str,
        native_event: &str,
    ) -> Value {
        let find_template = |signal: HookSignal| {
            let mut replies = protocol.replies.iter().filter(|reply| reply.signal == signal);
            let reply = replies.find(|reply| reply.event.as_ref().is_none_or(|name| name == event));
            reply.map(|reply| &reply.template)
        };
        // A harness without the signals `Ask` and `Halt` must not continue the action. At `Stop`, a
        // denial would have the opposite effect.
        let is_guard = is_guard_event(event);
        let must_deny = |signal| signal == HookSignal::Halt || find_template(signal).is_none();
        for signal in [HookSignal::Ask, HookSignal::Halt] {
            if let Some(reason) =
                self.0.get(&signal).filter(|_| is_guard && must_deny(signal)).cloned()
            {
                self.0.entry(HookSignal::Deny).or_insert(reason);
            }
        }
        if self.0.contains_key(&HookSignal::Deny) {
            self.0.remove(&HookSignal::UpdatedInput);
        }
        let mut reply = json!({});
        for (signal, value) in &self.0 {
            if let Some(template) = find_template(*signal) {
                fill_template(&mut reply, template, value, native_event);
            }
        }
        reply
    }
}

/// Merges `template` into `target`, with `value` and `event` in place of their placeholders.
fn fill_template(target: &mut Value, template: &Value, value: &Value, event: &str) {
    match template {
        Value::Object(fields) => {
            if !target.is_object() {
                *target = json!({});
            }
            for (key, field) in fields {
                fill_template(&mut target[key], field, value, event);
            }
        }
        _ if template == "{value}" => *target = value.clone(),
        _ if template == "{event}" => *target = event.into(),
        _ => *target = template.clone(),
    }
}
