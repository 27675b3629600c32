//! Defines the schema of an automation's `manifest.json`.

use diagnostics::Diagnostic;
use serde_json::Value;

use super::placeholder;
use crate::{
    format::validation::{
        Field, NOT_EMPTY, Rule, Schema, UNBOUNDED, integer, is_alphanumeric_or, list, map,
        optional, required, set, string,
    },
    syntax::Node,
};

pub(super) const ENTRY: Schema = Schema::And(&ENTRY_FIELDS, check_trigger_list);
const ENTRY_FIELDS: Schema = Schema::Object(&[
    required("id", SLUG),
    optional("version", string(1..=UNBOUNDED, &[VERSION])),
    required("name", NOT_EMPTY),
    required("category", NOT_EMPTY),
    optional(
        "icon",
        Schema::OpenEnum(&[
            "layout-dashboard",
            "sparkles",
            "bot",
            "circle-alert",
            "activity",
            "timer",
            "shield-check",
        ]),
    ),
    required("description", NOT_EMPTY),
    optional("diagram", string(1..=1_500, &[])),
    required("requires", REQUIRES),
    required("popularityRank", integer(0..=UNBOUNDED)),
    required("estimatedSetupMinutes", integer(1..=UNBOUNDED)),
    optional("skill", SLUG),
    required("exampleImplementation", NOT_EMPTY),
    optional("impact", IMPACT),
    optional("setup", Schema::And(&SETUP, check_mode)),
    optional("triggers", set(&Schema::OpenEnum(TRIGGER_KINDS), 1..=UNBOUNDED)),
]);

pub(super) const TRIGGER_KINDS: &[&str] = &["cron", "event"];
pub(super) const ACTION_KINDS: &[&str] = &["prompt", "plugin", "upload"];

const SLUG: Schema = string(
    1..=UNBOUNDED,
    &[Rule {
        requirement: "be lower-case words joined by single hyphens",
        is_valid: |text| {
            text.split('-')
                .all(|word| is_alphanumeric_or(word, "") && !word.contains(char::is_uppercase))
        },
    }],
);
const VERSION: Rule = Rule {
    requirement: "be three numbers joined by dots",
    is_valid: |text| {
        let is_number =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        text.split('.').count() == 3 && text.split('.').all(is_number)
    },
};
const NO_MARKUP: Rule = Rule {
    requirement: "contain no markup: no `<` before a letter, `/` or `!`",
    is_valid: |text| {
        let opens_tag = |c: char| c.is_ascii_alphabetic() || c == '/' || c == '!';
        !text.split('<').skip(1).any(|rest| rest.starts_with(opens_tag))
    },
};
const PLACEHOLDERS: Rule = Rule {
    requirement: "use `{{` only in `{{form.NAME}}` and `{{automation.PATH}}`",
    is_valid: |text| placeholder::parse(text).is_some(),
};
const PATH: Rule = Rule {
    requirement: "be a relative path of at most 255 letters, digits and `._-/`, without `.` or `..`",
    is_valid: |text| {
        text.len() <= 255
            && text
                .split('/')
                .all(|part| is_alphanumeric_or(part, "._-") && part != "." && part != "..")
    },
};
const IN_REPOSITORY: Rule = Rule {
    requirement: "start with `skills/`, `plugins/` or `automations/`",
    is_valid: |text| {
        matches!(text.split_once('/'), Some(("skills" | "plugins" | "automations", _)))
    },
};
const PLAIN_COMMAND: Rule = Rule {
    requirement: "be letters, digits, spaces and `._/-`",
    is_valid: |text| is_alphanumeric_or(text, " ._/-"),
};
const FIELD_NAME: Rule = Rule {
    requirement: "be letters and digits, starting with a lower-case letter",
    is_valid: |text| {
        is_alphanumeric_or(text, "") && text.starts_with(|c: char| c.is_ascii_lowercase())
    },
};
const ONLY_COUNT: Rule = Rule {
    requirement: "use `{{` only in `{{count}}`",
    is_valid: |text| text.split("{{count}}").all(|part| !part.contains("{{")),
};
const HAS_COUNT: Rule =
    Rule { requirement: "contain `{{count}}`", is_valid: |text| text.contains("{{count}}") };
const NON_EMPTY_KEY: Rule = Rule { requirement: "not be empty", is_valid: |text| !text.is_empty() };

const UI_TEXT: Schema = string(1..=UNBOUNDED, &[NO_MARKUP]);
const TEMPLATE: Schema = string(1..=UNBOUNDED, &[PLACEHOLDERS]);

const IMPACT: Schema = Schema::Object(&[
    required("basis", Schema::OpenEnum(&["completed-runs"])),
    required("one", string(1..=UNBOUNDED, &[NO_MARKUP, ONLY_COUNT])),
    required("other", string(1..=UNBOUNDED, &[NO_MARKUP, ONLY_COUNT, HAS_COUNT])),
]);

const FEATURES: Schema = set(&NOT_EMPTY, 1..=UNBOUNDED);
const REQUIRES: Schema = Schema::Object(&[
    required("integrations", map(&[NON_EMPTY_KEY], &INTEGRATION, 0..=UNBOUNDED)),
    optional("features", FEATURES),
    optional("builtInIntegrations", set(&BUILT_IN_INTEGRATION, 1..=UNBOUNDED)),
]);
const BUILT_IN_INTEGRATION: Schema = Schema::OpenEnum(&[
    "github",
    "gitlab",
    "bitbucket",
    "bitbucket_data_center",
    "azure_devops",
    "jira",
    "jira_dc",
    "linear",
    "slack",
]);
const INTEGRATION: Schema =
    Schema::Object(&[required("message", UI_TEXT), optional("required", Schema::Const(false))]);

const SETUP: Schema = Schema::Object(&[
    required("version", Schema::Enum(&["1.0"])),
    required("mode", Schema::Enum(&["direct", "assisted"])),
    required("form", FORM),
    optional("prompt", TEMPLATE),
    optional("bundle", BUNDLE),
    optional("actions", Schema::And(&ACTIONS, check_not_empty)),
    optional("filter", TEMPLATE),
    optional("message", string(1..=2_000, &[NO_MARKUP, PLACEHOLDERS])),
]);

const LABEL: Field = required("label", UI_TEXT);
const HELP: Field = required("help", UI_TEXT);
const ACTION_FEATURES: Field = required("features", FEATURES);
const ARGS: Field = required("args", FIELDS);
const PROMPT: Field = required("prompt", TEMPLATE);
const ACTIONS: Schema = Schema::Object(&[
    optional("prompt", Schema::Object(&[LABEL, HELP, ACTION_FEATURES, ARGS, PROMPT])),
    optional(
        "plugin",
        Schema::Object(&[
            LABEL,
            HELP,
            ACTION_FEATURES,
            ARGS,
            PROMPT,
            required("plugins", TEMPLATE),
        ]),
    ),
    optional(
        "upload",
        Schema::Object(&[
            LABEL,
            HELP,
            ACTION_FEATURES,
            ARGS,
            required("tarballPath", TEMPLATE),
            required("entrypoint", TEMPLATE),
            optional("setupScript", TEMPLATE),
        ]),
    ),
]);

const BUNDLE: Schema = Schema::Object(&[
    required("version", string(1..=50, &[VERSION])),
    required("entrypoint", string(1..=500, &[PLAIN_COMMAND])),
    optional("setupScript", string(1..=UNBOUNDED, &[PATH])),
    optional("timeout", integer(1..=86_400)),
    required("files", map(&[PATH], &string(1..=UNBOUNDED, &[PATH, IN_REPOSITORY]), 1..=32)),
    required("config", map(&[], &Schema::And(&Schema::Any, check_config), 1..=UNBOUNDED)),
]);

const FORM: Schema = Schema::Object(&[
    optional("note", UI_TEXT),
    optional(
        "triggers",
        Schema::And(
            &Schema::Object(&[optional("cron", FIELDS), optional("event", FIELDS)]),
            check_not_empty,
        ),
    ),
    ARGS,
]);
const FIELDS: Schema = map(&[FIELD_NAME], &Schema::And(&FIELD, check_field), 1..=UNBOUNDED);
const FIELD: Schema = Schema::Object(&[
    required(
        "type",
        Schema::Enum(&[
            "text",
            "textarea",
            "select",
            "number",
            "cron",
            "timezone",
            "repo-picker",
            "llm-profile",
            "event-source",
            "event-type",
            "plugin-sources",
            "tarball-upload",
        ]),
    ),
    LABEL,
    HELP,
    optional("placeholder", UI_TEXT),
    optional("default", Schema::And(&Schema::Any, check_scalar)),
    required("required", Schema::Bool),
    optional(
        "provider",
        Schema::OpenEnum(&["github", "gitlab", "bitbucket", "bitbucket_data_center"]),
    ),
    optional("multiple", Schema::Const(true)),
    optional(
        "options",
        list(
            &Schema::Object(&[required("value", NOT_EMPTY), required("label", UI_TEXT)]),
            1..=UNBOUNDED,
        ),
    ),
    optional("constraints", Schema::And(&CONSTRAINTS, check_not_empty)),
]);
const CONSTRAINTS: Schema = Schema::Object(&[
    optional("minLength", integer(0..=UNBOUNDED)),
    optional("maxLength", integer(1..=UNBOUNDED)),
    optional("min", integer(0..=UNBOUNDED)),
    optional("max", integer(1..=UNBOUNDED)),
    optional("format", Schema::Enum(&["safeExpressionLiteral"])),
]);

/// Returns every string in `node`, at any depth.
pub(super) fn collect_strings(node: Node<'_>) -> Vec<Node<'_>> {
    let children = match node.value {
        Value::String(_) => return vec![node],
        Value::Array(_) => node.to_list(),
        _ => node.entries().unwrap_or_default(),
    };
    children.into_iter().flat_map(collect_strings).collect()
}

fn check_config(value: Node<'_>, problems: &mut Vec<Diagnostic>) {
    for string in collect_strings(value) {
        TEMPLATE.check(string, problems);
    }
}

fn check_not_empty(object: Node<'_>, problems: &mut Vec<Diagnostic>) {
    if object.value.as_object().is_some_and(|members| members.is_empty()) {
        problems.push(object.error(format!("`{}` must not be empty", object.key)));
    }
}

fn check_scalar(node: Node<'_>, problems: &mut Vec<Diagnostic>) {
    if node.value.is_array() || node.value.is_object() {
        problems.push(node.error(format!("`{}` must not be a list or an object", node.key)));
    }
}

fn check_trigger_list(entry: Node<'_>, problems: &mut Vec<Diagnostic>) {
    if entry.value.pointer("/setup/form/triggers").is_some() {
        let message = "`triggers` must not be combined with `setup.form.triggers`";
        problems.extend(entry.get("triggers").map(|triggers| triggers.error(message)));
    }
}

fn check_mode(setup: Node<'_>, problems: &mut Vec<Diagnostic>) {
    let has_key = |key: &str| setup.get(key).is_some();
    match setup.get_str("mode") {
        Some("direct")
            if ["prompt", "bundle", "actions"].into_iter().filter(|key| has_key(key)).count()
                != 1 =>
        {
            problems.push(
                setup.error(
                    "a direct setup must have exactly one of `prompt`, `bundle` and `actions`",
                ),
            );
        }
        Some("assisted") => {
            if !has_key("message") {
                problems.push(setup.error("an assisted setup must have `message`"));
            }
            let misplaced_keys = ["prompt", "bundle", "actions", "filter"]
                .into_iter()
                .filter_map(|key| setup.get(key));
            problems.extend(
                misplaced_keys.map(|node| {
                    node.error(format!("an assisted setup must not have `{}`", node.key))
                }),
            );
        }
        _ => {}
    }
    let triggers = setup.get("form").and_then(|form| form.get("triggers"));
    if triggers.is_some_and(|triggers| triggers.get("event").is_none()) {
        let message = "`filter` requires an `event` trigger";
        problems.extend(setup.get("filter").map(|filter| filter.error(message)));
    }
}

fn check_field(field: Node<'_>, problems: &mut Vec<Diagnostic>) {
    let Some(kind) = field.get_str("type") else { return };
    if kind == "repo-picker" && field.get("provider").is_none() {
        problems.push(field.error("a `repo-picker` must have `provider`"));
    }
    for (key, expected) in [("multiple", "repo-picker"), ("options", "select")] {
        if let Some(member) = field.get(key).filter(|_| kind != expected) {
            problems.push(member.error(format!("a field with `{key}` must be a `{expected}`")));
        }
    }
}
