//! Converts the input and output of a hook that runs in a harness it was not written for.
//!
//! Every conversion goes through Claude Code's dialect, by the tables in [`HookProtocol`]. This
//! module starts no process; `providerctl hook run` starts the hook.

mod input;
mod matcher;
mod outcome;
mod patch;

pub use matcher::Matcher;
pub(crate) use outcome::CONTEXT_EVENTS;
pub use outcome::HookOutcome;
pub(crate) use outcome::is_guard_event;
use serde_json::Value;

use crate::{HookDialect, HookProtocol, HookSignal};

/// The input keys that a matcher is compared with. An event has at most one.
const MATCHED_KEYS: [&str; 5] =
    ["tool_name", "source", "trigger", "notification_type", "agent_type"];

/// The conversion for one hook at one event.
pub struct HookAdapter<'a> {
    /// The dialect of the harness that fires the event.
    pub dialect: &'a HookDialect,
    /// The dialect that the hook is written in, or `None` for Claude Code's.
    pub origin: Option<&'a HookDialect>,
    /// Claude Code's name for the event.
    pub event: &'a str,
    /// The hook's matcher.
    pub matcher: Matcher,
    /// The hook's `if`.
    pub condition: Option<&'a str>,
}

impl HookAdapter<'_> {
    /// Converts the harness's `input`, a JSON object, to the input of each run of the hook.
    pub fn convert_input(&self, input: &Value) -> Vec<Value> {
        let mut inputs = match &self.dialect.protocol {
            Some(protocol) => protocol.to_claude_inputs(input.clone(), &self.matcher),
            None => vec![input.clone()],
        };
        if let Some(condition) = self.condition {
            inputs.retain(|input| matcher::matches_condition(condition, input));
        }
        let origin_event = self.origin.and_then(|origin| origin.to_native_event(self.event));
        for input in &mut inputs {
            input["hook_event_name"] = origin_event.unwrap_or(self.event).into();
            if let Some(protocol) = self.origin.and_then(|origin| origin.protocol.as_ref()) {
                *input = protocol.to_native_input(input.take());
            }
        }
        inputs.retain(|input| self.is_selected(input));
        inputs
    }

    fn is_selected(&self, input: &Value) -> bool {
        match (self.event, MATCHED_KEYS.iter().find_map(|key| input[key].as_str())) {
            ("UserPromptSubmit" | "Stop", _) => true,
            ("SessionEnd", _) => {
                input["reason"].as_str().is_none_or(|text| self.matcher.is_match(text))
            }
            ("SessionStart", None) => self.matcher.is_match("startup"),
            (_, subject) => subject.is_none_or(|subject| self.matcher.is_match(subject)),
        }
    }

    /// Converts the `outcome` of the runs for the harness's `input` to the harness's output.
    pub fn convert_outcome(&self, input: &Value, mut outcome: HookOutcome) -> Value {
        let default_protocol = HookProtocol::default();
        let protocol = self.dialect.protocol.as_ref().unwrap_or(&default_protocol);
        let update = outcome.0.remove(&HookSignal::UpdatedInput);
        let update = update.and_then(|update| protocol.to_native_update(input, &update));
        outcome.0.extend(update.map(|update| (HookSignal::UpdatedInput, update)));
        let native_event = self.dialect.to_native_event(self.event).unwrap_or(self.event);
        outcome.build_reply(protocol, self.event, native_event)
    }
}
