//! Checks the rules of an automation entry that its schema cannot express.

use std::collections::{HashMap, HashSet};

use diagnostics::Diagnostic;

use super::{
    form::format_value,
    model::{Bundle, Entry, FieldKind, Mode, Setup, Spec, parse_template},
    placeholder::Part,
    schema::collect_strings,
    tarball::{CONFIG_FILE, MAX_NAME_LEN},
};
use crate::syntax::Node;

const MAX_PLACEHOLDERS: usize = 1_000;
const MAX_EXPANDED_BYTES: usize = 1 << 20;
const TARBALL_FEATURE: &str = "customTarball";
const PROMPT_FEATURE: &str = "presetPrompt";

/// Checks `entry`, which was read from the directory named `dir_name`.
pub(super) fn check(entry: &Entry<'_>, dir_name: &str, problems: &mut Vec<Diagnostic>) {
    let get_node = |key| entry.root.get(key).unwrap_or(entry.root);
    if entry.id != dir_name {
        let message =
            format!("the id `{}` differs from its directory's name, `{dir_name}`", entry.id);
        problems.push(get_node("id").error(message).hint("change the id or rename the directory"));
    }
    let bundle = entry.bundle();
    if bundle.is_some() != entry.features.contains(&TARBALL_FEATURE) {
        let message =
            format!("every bundle, and nothing else, requires the feature `{TARBALL_FEATURE}`");
        problems.push(get_node("requires").error(message));
    }
    if bundle.is_some() && entry.features.contains(&PROMPT_FEATURE) {
        problems.push(
            get_node("requires")
                .error(format!("a bundle cannot require the feature `{PROMPT_FEATURE}`")),
        );
    }
    let mut setup_problems = Vec::new();
    for setup in &entry.setups {
        check_fields(setup, &mut setup_problems);
        check_placeholders(entry, setup, &mut setup_problems);
        check_triggers(setup, &mut setup_problems);
    }
    // Setups share most of their fields and templates.
    let mut seen_messages = HashSet::new();
    problems.extend(
        setup_problems.into_iter().filter(|problem| seen_messages.insert(problem.to_string())),
    );
    if let Some(bundle) = bundle {
        check_bundle_files(bundle, problems);
    }
}

fn check_fields(setup: &Setup<'_>, problems: &mut Vec<Diagnostic>) {
    let mut names = HashSet::new();
    for field in &setup.fields {
        if !names.insert(field.name) {
            problems.push(
                field
                    .node
                    .error(format!("the field name `{}` is not unique in the form", field.name)),
            );
        }
        if field.spec.kind == FieldKind::Select && field.spec.options.is_empty() {
            problems
                .push(field.node.error(format!("the select `{}` has no `options`", field.name)));
        }
    }
}

fn check_placeholders(entry: &Entry<'_>, setup: &Setup<'_>, problems: &mut Vec<Diagnostic>) {
    let get_default_len = |spec: &Spec<'_>| {
        spec.default.as_ref().map_or(spec.label.len(), |default| format_value(default).len())
    };
    let all_fields = entry.setups.iter().flat_map(|setup| &setup.fields);
    let default_lengths: HashMap<_, _> =
        all_fields.map(|field| (field.name, get_default_len(&field.spec))).collect();
    let keys =
        ["prompt", "filter", "message", "plugins", "tarballPath", "entrypoint", "setupScript"];
    let parents = [setup.node].into_iter().chain(setup.action);
    let texts = parents.flat_map(|parent| keys.into_iter().filter_map(move |key| parent.get(key)));
    let (mut placeholder_count, mut expanded_len) = (0, 0);
    for template in
        texts.chain(setup.bundle().map(|bundle| bundle.config)).flat_map(collect_strings)
    {
        for part in parse_template(template.value) {
            let len = match part {
                Part::Text(_) => continue,
                Part::Form(name) => default_lengths
                    .get(name)
                    .copied()
                    .ok_or_else(|| format!("`form.{name}` names no field of the form")),
                Part::Automation(path) => {
                    (entry.lookup_value(path).map(|value| format_value(value).len()))
                        .ok_or_else(|| format!("`automation.{path}` names no text of this entry"))
                }
            };
            match len {
                Ok(len) => expanded_len += len,
                Err(cause) => problems.push(template.error(format!("the placeholder {cause}"))),
            }
            placeholder_count += 1;
            if placeholder_count > MAX_PLACEHOLDERS || expanded_len > MAX_EXPANDED_BYTES {
                let message = format!(
                    "an entry is limited to {MAX_PLACEHOLDERS} placeholders, expanding to 1 MiB of text"
                );
                return problems.push(template.error(message));
            }
        }
    }
}

fn check_triggers(setup: &Setup<'_>, problems: &mut Vec<Diagnostic>) {
    if !matches!(setup.mode, Mode::Assisted) && setup.triggers.is_empty() {
        let error = setup.node.error("a direct setup needs a trigger");
        problems.push(error.hint("add `cron`, `event` or both to `form.triggers`"));
    }
    if let Some(event) = setup.triggers.iter().find(|trigger| {
        trigger.key == "event"
            && trigger.get("source").is_none()
            && setup.find_repo_picker().is_none()
    }) {
        problems.push(event.error(
            "an event trigger needs a `repo-picker` or a `source` field, to name the sender of the events",
        ));
    }
}

fn check_bundle_files(bundle: &Bundle<'_>, problems: &mut Vec<Diagnostic>) {
    for file in &bundle.files {
        if file.key == CONFIG_FILE {
            problems.push(
                file.error(format!(
                    "`{CONFIG_FILE}` cannot be packed: it is rendered from `config`"
                )),
            );
        }
        if file.key.len() > MAX_NAME_LEN {
            problems
                .push(file.error(format!("a name of over {MAX_NAME_LEN} bytes cannot be packed")));
        }
    }
    let packed_names: HashSet<_> = bundle.files.iter().map(|file| file.key).collect();
    let is_packed = |arg: &str| packed_names.contains(arg.trim_start_matches("./"));
    let refers_to_file = |node: &Node<'_>| {
        node.value.as_str().is_some_and(|command| command.split(' ').any(is_packed))
    };
    for node in [bundle.entrypoint]
        .into_iter()
        .chain(bundle.setup_script)
        .filter(|node| !refers_to_file(node))
    {
        problems.push(
            node.error(format!("`{}` names no packed file", node.key))
                .hint("add the file to `files`"),
        );
    }
}
