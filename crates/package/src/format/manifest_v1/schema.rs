//! Defines the schema of a plugin manifest, version 1.

use diagnostics::Diagnostic;

use crate::{
    Permission,
    format::validation::{
        Field, Rule, Schema, VARIABLE, integer, is_alphanumeric_or, is_identifier, list, optional,
        required, set, string,
    },
    syntax::Node,
};

/// The keys of the sections that a plugin can contribute.
pub(super) const SECTIONS: &[&str] =
    &["instructions", "tools", "skills", "commands", "agents", "ui", "mcp"];

pub(super) const MANIFEST: Schema = Schema::Object(&[
    optional("manifestVersion", integer(1..=1)),
    ID_FIELD,
    NAME_FIELD,
    required("version", string(1..=64, &[VERSION])),
    DESCRIPTION,
    optional(
        "publisher",
        Schema::Object(&[NAME_FIELD, optional("url", string(1..=500, &[HTTPS]))]),
    ),
    optional("permissions", PERMISSIONS),
    optional("contributions", set(&Schema::Enum(SECTIONS), 0..=16)),
    optional("instructions", string(1..=40_000, &[])),
    optional("tools", list(&ALIAS, 1..=16)),
    optional("skills", list(&SKILL_OR_AGENT, 1..=16)),
    optional("commands", list(&COMMAND, 1..=24)),
    optional("agents", list(&SKILL_OR_AGENT, 1..=16)),
    optional("ui", list(&PANEL, 1..=12)),
    optional("mcp", list(&SERVER, 1..=8)),
    optional("sandbox", Schema::Object(&[required("mode", Schema::Enum(&["declarative"]))])),
    optional("signature", SIGNATURE),
]);

const ID: Schema = string(
    1..=64,
    &[Rule {
        requirement: "be letters, digits and `-`, starting with a letter or digit",
        is_valid: |text| is_identifier(text, "-"),
    }],
);
const TOOL_NAME: Schema = string(
    1..=128,
    &[Rule {
        requirement: "be letters, digits and `_.:-`, starting with a letter or digit",
        is_valid: |text| is_identifier(text, "_.:-"),
    }],
);
const VERSION: Rule = Rule {
    requirement: "be letters, digits and `.+-`, starting with a letter or digit",
    is_valid: |text| is_identifier(text, ".+-"),
};
const HTTPS: Rule =
    Rule { requirement: "start with `https://`", is_valid: |text| text.starts_with("https://") };
const ONE_LINE: Rule =
    Rule { requirement: "be one line", is_valid: |text| !text.contains(['\0', '\r', '\n']) };
const BASE64: Rule = Rule {
    requirement: "be standard base64",
    is_valid: |text| {
        let digits = text.trim_end_matches('=');
        is_alphanumeric_or(digits, "+/") && text.len() - digits.len() <= 2
    },
};

const PERMISSIONS: Schema = set(&Schema::And(&Schema::Any, check_permission), 0..=16);
const SHORT_TEXT: Schema = string(1..=120, &[]);
const ID_FIELD: Field = required("id", ID);
const NAME_FIELD: Field = required("name", SHORT_TEXT);
const TITLE: Field = required("title", SHORT_TEXT);
const LABEL: Field = required("label", SHORT_TEXT);
const DESCRIPTION: Field = optional("description", string(1..=2_000, &[]));

const ALIAS: Schema = Schema::Object(&[
    ID_FIELD,
    NAME_FIELD,
    DESCRIPTION,
    required("target", TOOL_NAME),
    required("permissions", PERMISSIONS),
]);

/// A skill or an agent.
const SKILL_OR_AGENT: Schema = Schema::Object(&[
    ID_FIELD,
    NAME_FIELD,
    DESCRIPTION,
    required("tools", set(&TOOL_NAME, 0..=32)),
    required("permissions", PERMISSIONS),
    required("instructions", string(1..=20_000, &[])),
]);

const COMMAND: Schema =
    Schema::Object(&[ID_FIELD, TITLE, DESCRIPTION, required("prompt", string(1..=12_000, &[]))]);

const PANEL: Schema = Schema::Object(&[
    ID_FIELD,
    TITLE,
    DESCRIPTION,
    required("placements", set(&Schema::Enum(&["plugin-manager", "command-palette"]), 1..=2)),
    required("elements", list(&Schema::And(&Schema::Any, check_element), 1..=24)),
]);

const SERVER: Schema = Schema::Object(&[
    ID_FIELD,
    NAME_FIELD,
    DESCRIPTION,
    required("command", string(1..=500, &[ONE_LINE])),
    optional("args", list(&string(0..=1_000, &[]), 0..=32)),
    optional("environment", list(&ENVIRONMENT, 0..=16)),
    required("permissions", list(&Schema::Enum(&["mcp.start"]), 1..=1)),
]);

const ENVIRONMENT: Schema = Schema::Object(&[
    required("name", string(1..=128, &[VARIABLE])),
    LABEL,
    optional("description", string(1..=500, &[])),
    optional("required", Schema::Bool),
    optional("secret", Schema::Bool),
]);

const SIGNATURE: Schema = Schema::Object(&[
    required("algorithm", Schema::Enum(&["ed25519"])),
    required("publicKey", string(1..=4_096, &[])),
    required("value", string(1..=256, &[BASE64])),
]);

const KIND: Field =
    required("kind", Schema::Enum(&["text", "key_value", "badge", "command", "agent"]));
const TEXT: Schema = Schema::Object(&[KIND, required("text", string(1..=4_000, &[]))]);
const KEY_VALUE: Schema = Schema::Object(&[KIND, LABEL, required("value", string(1..=500, &[]))]);
const BADGE: Schema = Schema::Object(&[
    KIND,
    LABEL,
    required("tone", Schema::Enum(&["neutral", "success", "warning"])),
]);
const RUN_COMMAND: Schema = Schema::Object(&[KIND, LABEL, required("commandId", ID)]);
const RUN_AGENT: Schema = Schema::Object(&[KIND, LABEL, required("agentId", ID)]);

fn check_element(element: Node<'_>, problems: &mut Vec<Diagnostic>) {
    let schema = match element.get_str("kind") {
        Some("text") => TEXT,
        Some("key_value") => KEY_VALUE,
        Some("badge") => BADGE,
        Some("command") => RUN_COMMAND,
        Some("agent") => RUN_AGENT,
        _ => {
            let kinds = "`text`, `key_value`, `badge`, `command` or `agent`";
            return problems
                .push(element.error(format!("an element must have the `kind` {kinds}")));
        }
    };
    schema.check(element, problems);
}

fn check_permission(permission: Node<'_>, problems: &mut Vec<Diagnostic>) {
    let parsed = permission.as_str().and_then(|_| permission.parse::<Permission>());
    problems.extend(parsed.err());
}
