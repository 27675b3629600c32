//! Defines the schema of each file of an agent folder.

use diagnostics::{Diagnostic, join_quoted};
use serde_json::Value;

use super::version::Version;
use crate::{
    format::validation::{
        ANY_OBJECT, Field, NOT_EMPTY, Rule, STRING, Schema, UNBOUNDED, VARIABLE, integer,
        is_alphanumeric_or, is_identifier, list, map, optional, required, string,
    },
    syntax::Node,
};

/// The name of a subagent or a server.
pub(super) const ID: Rule = Rule {
    requirement: "be 1 to 64 letters, digits, `_` or `-`",
    is_valid: |text| text.len() <= 64 && is_alphanumeric_or(text, "_-"),
};
pub(super) const SLOT: Rule = Rule {
    requirement: "be 1 to 64 letters, digits or `._-`",
    is_valid: |text| text.len() <= 64 && is_alphanumeric_or(text, "._-"),
};
const NAME: Rule = Rule {
    requirement: "be letters, digits and `._-`, starting with a letter or digit",
    is_valid: |text| is_identifier(text, "._-"),
};
const HARNESS: Rule = Rule {
    requirement: "be at least two lower-case letters, digits or `-`, starting with a letter",
    is_valid: |text| {
        let is_lower = is_alphanumeric_or(text, "-") && !text.contains(char::is_uppercase);
        is_lower && text.len() >= 2 && text.starts_with(char::is_alphabetic)
    },
};
const PLUGIN_NAME: Rule = Rule {
    requirement: "be lower-case words joined by `.` or `-`",
    is_valid: crate::format::agent_plugin::is_valid_name,
};

const EDITOR_SCHEMA: Field = optional("$schema", STRING);
const SCHEMA: Schema = Schema::And(&Schema::Any, check_schema);
const DEFERRED: Field = optional("deferred", Schema::Bool);
const CREDENTIAL: Field = optional("credential", string(1..=UNBOUNDED, &[SLOT]));

/// The front matter of `AGENT.md`.
pub(super) const AGENT: Schema = Schema::Object(&[
    required("name", string(1..=64, &[NAME])),
    required("description", NOT_EMPTY),
    optional("format", Schema::And(&Schema::Any, check_format)),
    optional("engine", ANY_OBJECT),
    optional("model", Schema::Any),
    optional("effort", Schema::Any),
    optional("roles", Schema::Any),
    optional("tools", Schema::Any),
    optional("disallowedTools", Schema::Any),
    optional("harness", Schema::And(&Schema::Any, check_harness)),
    optional("inputSchema", SCHEMA),
    optional("outputSchema", SCHEMA),
    optional("mcpServers", map(&[ID], &SERVER_SETTINGS, 0..=UNBOUNDED)),
    optional("skills", map(&[], &SKILL_SETTINGS, 0..=UNBOUNDED)),
    optional("plugins", list(&Schema::And(&Schema::Any, check_plugin), 0..=UNBOUNDED)),
    optional("memory", MEMORY),
    optional("loop", ANY_OBJECT),
    optional("metadata", ANY_OBJECT),
]);
const HARNESS_ID: Schema = string(1..=63, &[HARNESS]);
const HARNESS_SETTINGS: Schema = Schema::Object(&[
    optional("id", HARNESS_ID),
    optional("loop", ANY_OBJECT),
    optional("toolSearch", Schema::Any),
    optional("programmaticTools", Schema::Any),
]);
const PLUGIN_SETTINGS: Schema =
    map(&[], &Schema::Object(&[optional("tools", list(&NOT_EMPTY, 0..=UNBOUNDED))]), 1..=1);
const SERVER_SETTINGS: Schema = Schema::Object(&[
    DEFERRED,
    optional(
        "tools",
        map(&[], &Schema::Object(&[optional("enabled", Schema::Bool), DEFERRED]), 0..=UNBOUNDED),
    ),
    CREDENTIAL,
]);
const SKILL_SETTINGS: Schema = Schema::Object(&[optional(
    "secrets",
    list(&string(1..=UNBOUNDED, &[VARIABLE]), 0..=UNBOUNDED),
)]);
const MEMORY: Schema = Schema::Object(&[
    optional("access", Schema::Enum(&["read_write", "read_only"])),
    optional("instructions", string(0..=4_096, &[])),
]);

/// The schema of `mcp.json`, without the individual servers.
pub(super) const SERVERS: Schema = Schema::Object(&[
    EDITOR_SCHEMA,
    required("mcpServers", map(&[ID], &Schema::Any, 0..=UNBOUNDED)),
]);
pub(super) const SERVER: Schema = Schema::Object(&[
    required("type", Schema::Enum(&["streamable-http", "sse"])),
    required("url", NOT_EMPTY),
    optional("headers", map(&[], &STRING, 0..=UNBOUNDED)),
]);

/// The front matter of a `SKILL.md`.
pub(super) const SKILL: Schema = Schema::Object(&[
    required("name", NOT_EMPTY),
    required("description", string(1..=1_024, &[])),
    optional("license", Schema::Any),
    optional("compatibility", Schema::Any),
    optional("metadata", Schema::Any),
    optional("allowed-tools", Schema::Any),
    optional("disable-model-invocation", Schema::Bool),
]);

pub(super) const PLUGIN_SCHEMA_URL: &str =
    "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
pub(super) const PLUGIN_NAME_SCHEMA: Schema = string(1..=64, &[PLUGIN_NAME]);

/// The schema of `tools/NAME.json`.
pub(super) const TOOL: Schema = Schema::Object(&[
    EDITOR_SCHEMA,
    optional("description", STRING),
    required("inputSchema", SCHEMA),
    optional("outputSchema", SCHEMA),
    required(
        "http",
        Schema::And(&ANY_OBJECT, |http, problems| {
            problems.extend(http.require("url").and_then(Node::as_str).err())
        }),
    ),
]);

/// The front matter of `triggers/ID.md`.
pub(super) const TRIGGER: Schema = Schema::And(
    &Schema::Object(&[
        required("session", NOT_EMPTY),
        optional("schedule", NOT_EMPTY),
        optional("timezone", NOT_EMPTY),
        optional("at", NOT_EMPTY),
        optional("webhook", Schema::Any),
    ]),
    check_trigger,
);

/// The schema of `runtime.json`.
pub(super) const RUNTIME: Schema = Schema::Object(&[
    EDITOR_SCHEMA,
    optional("kind", Schema::Enum(&["none", "virtual", "pod"])),
    optional("extends", NOT_EMPTY),
    optional("secrets", Schema::Any),
    optional("triggers", Schema::Any),
    optional("image", Schema::Any),
    optional("network", Schema::Any),
    optional("resources", Schema::Any),
    optional("storage", Schema::Any),
    optional("setup", Schema::Any),
    optional("files", Schema::Any),
]);

/// The schema of `flow.json` and of each node in it.
pub(super) const FLOW: Schema = Schema::And(&Schema::Any, check_node);
const NODE: Schema = Schema::Object(&[
    EDITOR_SCHEMA,
    optional("id", NOT_EMPTY),
    optional("agent", NOT_EMPTY),
    optional("tool", NOT_EMPTY),
    optional("chain", list(&FLOW, 1..=UNBOUNDED)),
    optional(
        "switch",
        Schema::Object(&[
            required("cases", map(&[], &FLOW, 0..=UNBOUNDED)),
            optional("default", FLOW),
        ]),
    ),
    optional("parallel", map(&[], &FLOW, 1..=UNBOUNDED)),
    optional("map", Schema::Object(&[required("each", FLOW)])),
    optional(
        "loop",
        Schema::Object(&[
            required("run", FLOW),
            required("verify", FLOW),
            required("max", integer(1..=UNBOUNDED)),
        ]),
    ),
]);

/// Checks the front matter of `agents/ID.md`, which may also have the keys of other harnesses.
pub(super) fn check_subagent_file(front_matter: Node<'_>, problems: &mut Vec<Diagnostic>) {
    problems.extend(front_matter.require("description").and_then(Node::as_str).err());
    for (key, schema) in [("name", string(1..=64, &[ID])), ("readonly", Schema::Bool)] {
        if let Some(node) = front_matter.get(key) {
            schema.check(node, problems);
        }
    }
}

fn check_format(format: Node<'_>, problems: &mut Vec<Diagnostic>) {
    if Version::parse(format).is_none() {
        problems.push(format.error("`format` must be one of `agent-folder/1` to `agent-folder/4`"));
    }
}

fn check_harness(harness: Node<'_>, problems: &mut Vec<Diagnostic>) {
    (if harness.value.is_object() { HARNESS_SETTINGS } else { HARNESS_ID })
        .check(harness, problems);
}

fn check_plugin(plugin: Node<'_>, problems: &mut Vec<Diagnostic>) {
    (if plugin.value.is_object() { PLUGIN_SETTINGS } else { NOT_EMPTY }).check(plugin, problems);
}

fn check_node(node: Node<'_>, problems: &mut Vec<Diagnostic>) {
    NODE.check(node, problems);
    problems.extend(check_exactly_one_key(
        node,
        &["agent", "tool", "chain", "switch", "parallel", "map", "loop"],
    ));
}

fn check_trigger(trigger: Node<'_>, problems: &mut Vec<Diagnostic>) {
    problems.extend(check_exactly_one_key(trigger, &["schedule", "at", "webhook"]));
    let timezone = trigger.get("timezone").filter(|_| trigger.get("schedule").is_none());
    problems.extend(timezone.map(|node| node.error("`timezone` requires `schedule`")));
}

fn check_exactly_one_key(node: Node<'_>, keys: &[&str]) -> Option<Diagnostic> {
    let key_count = keys.iter().filter(|key| node.get(key).is_some()).count();
    (node.value.is_object() && key_count != 1)
        .then(|| node.error(format!("this must have exactly one of {}", join_quoted(keys))))
}

fn check_schema(schema: Node<'_>, problems: &mut Vec<Diagnostic>) {
    match schema.value {
        Value::Object(_) => {}
        Value::String(path) if path.ends_with(".json") => {}
        _ => problems.push(schema.error(format!(
            "`{}` must be a JSON Schema, or the path of a `.json` file",
            schema.key
        ))),
    }
}
