//! Merges a `kasetto.yaml` with the configs that its `extends` names.

use std::path::Path;

use diagnostics::{Diagnostic, Error, Result};
use package::LoadError;
use serde_json::Value;

use super::setup::{ForeignSetup, list_items, list_strings, read_data_file};

/// The keys of the lists of sources.
pub(super) const LIST_KEYS: [&str; 6] =
    ["skills", "commands", "agents", "instructions", "mcps", "plugins"];

/// Maximum length of a chain of `extends`, as in kasetto.
const MAX_DEPTH: usize = 8;

/// Maximum number of configs that are read, which also bounds a cycle of `extends`.
const MAX_BASE_COUNT: usize = 64;

type Download<'a> = &'a dyn Fn(&str) -> Result<Vec<u8>, LoadError>;

struct BaseMerger<'a> {
    download: Download<'a>,
    setup: &'a mut ForeignSetup,
    base_count: usize,
}

/// Returns `config`, the content of the file of `setup`, with the entries that it inherits. A base
/// that cannot be read gets a warning in `setup`.
pub(super) fn merge_bases(
    config: Value,
    download: Download<'_>,
    setup: &mut ForeignSetup,
) -> Value {
    let location = setup.file.display().to_string();
    BaseMerger { download, setup, base_count: 0 }.merge(config, &location, 0)
}

impl BaseMerger<'_> {
    fn merge(&mut self, config: Value, location: &str, depth: usize) -> Value {
        let mut merged_config = Value::Null;
        for reference in list_strings(&config["extends"]) {
            let base_location = resolve_reference(&reference, location);
            match self.read_base(&base_location, depth) {
                Ok(base) => {
                    merge_config(&mut merged_config, self.merge(base, &base_location, depth + 1))
                }
                Err(error) => error.problems.into_iter().take(1).for_each(|cause| {
                    let hint = "copy its entries into this file, and migrate again";
                    self.setup.skip_item(&reference, cause.hint(hint));
                }),
            }
        }
        merge_config(&mut merged_config, config);
        merged_config
    }

    fn read_base(&mut self, location: &str, depth: usize) -> Result<Value> {
        self.base_count += 1;
        if depth >= MAX_DEPTH || self.base_count > MAX_BASE_COUNT {
            let message = format!(
                "`extends` has a cycle, over {MAX_DEPTH} levels or over {MAX_BASE_COUNT} configs"
            );
            return Err(Diagnostic::error(message).into());
        }
        if !location.contains("://") {
            let create_missing_error =
                || Error::from(Diagnostic::error(format!("`{location}` does not exist")));
            return read_data_file(Path::new(location))?.ok_or_else(create_missing_error);
        }
        // GitHub and GitLab serve the raw content of a `/blob/` page under `/raw/`.
        let bytes = (self.download)(&location.replacen("/blob/", "/raw/", 1))?;
        Ok(package::parse_data_file(Path::new("kasetto.yaml"), &bytes)?)
    }
}

/// Returns the path or URL of `reference`, which the config at `location` names.
fn resolve_reference(reference: &str, location: &str) -> String {
    let is_absolute =
        reference.contains("://") || (reference.starts_with('/') && !location.contains("://"));
    match location.rsplit_once('/').filter(|_| !is_absolute) {
        Some((directory, _)) => format!("{directory}/{reference}"),
        None => reference.to_owned(),
    }
}

/// Merges `overlay` into `merged_config`. A list item replaces the item with the same identity.
fn merge_config(merged_config: &mut Value, overlay: Value) {
    let Value::Object(members) = overlay else { return };
    for (key, value) in members.into_iter().filter(|(_, value)| !value.is_null()) {
        let is_list = LIST_KEYS.contains(&key.as_str());
        let is_kept = |item: &&Value| {
            list_items(&value).iter().all(|other| get_identity(other) != get_identity(item))
        };
        let kept_items = list_items(&merged_config[&key]).iter().filter(is_kept);
        merged_config[key.as_str()] =
            if is_list { kept_items.chain(list_items(&value)).cloned().collect() } else { value };
    }
}

/// Returns the source, revision and directory of `item`, or the name of an inline one.
fn get_identity(item: &Value) -> [Option<&Value>; 3] {
    [["source", "name"], ["ref", "branch"], ["sub-dir", "sub_dir"]]
        .map(|keys| keys.into_iter().find_map(|key| item.get(key)))
}
