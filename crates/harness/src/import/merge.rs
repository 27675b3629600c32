//! Merges the copies of each component, and builds a plain package from the result.

use std::collections::{BTreeMap, HashMap, HashSet};

use diagnostics::Diagnostic;
use package::{
    Blob, Kind, Name,
    secret::{self, Variables},
};
use protocol::{Digest, RelPath};
use serde_json::{Value, json};

use super::{Converted, Import, ImportedBody, Item, ScannedCopy, scan::ScanResults};
use crate::builtin::to_path;

/// The package under construction.
#[derive(Default)]
struct PackageBuilder {
    import: Import,
    /// The JSON files that several components share.
    documents: BTreeMap<&'static str, Value>,
}

pub(super) fn merge_copies(
    ScanResults { copies: scanned_copies, skipped, secrets }: ScanResults,
) -> Import {
    let mut builder = PackageBuilder::default();
    builder.import.skipped = skipped;
    let mut groups: BTreeMap<(Kind, Name), Vec<ScannedCopy>> = BTreeMap::new();
    // Each harness names its instruction file differently, so copies are matched by content.
    let mut instruction_names: HashMap<Digest, Name> = HashMap::new();
    for mut copy in scanned_copies {
        copy.converted = copy.converted.and_then(|converted| reject_secrets(converted, &secrets));
        let exact_name =
            Name::new(&copy.name).ok().filter(|_| !needs_slugification(copy.kind, &copy.name));
        let Some(mut name) = exact_name.or_else(|| Name::slugify(&copy.name)) else {
            builder.skip_copy(&copy, "its name has no letter or digit");
            continue;
        };
        if let (Kind::Instruction, Ok(converted)) = (copy.kind, &copy.converted) {
            name = instruction_names.entry(converted.fingerprint).or_insert(name).clone();
        }
        groups.entry((copy.kind, name)).or_default().push(copy);
    }
    for ((kind, name), copies) in groups {
        builder.add_item(
            Item { kind, name, origins: Vec::new(), secrets: Vec::new(), keep_reason: None },
            &copies,
        );
    }
    let PackageBuilder { mut import, documents } = builder;
    mark_name_collisions(&mut import.items);
    let documents = documents.into_iter();
    import.files.extend(
        documents.map(|(name, json)| (to_path(name), Blob::from_text(format!("{json:#}\n")))),
    );
    import
}

/// Returns `true` if the package reader would slugify `name` although it is valid.
fn needs_slugification(kind: Kind, name: &str) -> bool {
    matches!(kind, Kind::Agent | Kind::Instruction) && name.contains(char::is_uppercase)
}

/// Keeps the original files of a skill and a command with the same name, because installing the
/// skill in every harness would shadow or rename the command.
fn mark_name_collisions(items: &mut [Item]) {
    let collect_names = |kind| -> HashSet<_> {
        items.iter().filter(|item| item.kind == kind).map(|item| item.name.clone()).collect()
    };
    let collisions = &collect_names(Kind::Skill) & &collect_names(Kind::Command);
    for item in items.iter_mut().filter(|item| matches!(item.kind, Kind::Skill | Kind::Command)) {
        if collisions.contains(&item.name) {
            item.keep_reason = Some("a skill and a command have this name".into());
        }
    }
}

/// Rejects a component that still contains a secret. Prompts and scripts cannot use variable
/// references instead.
fn reject_secrets(converted: Converted, secrets: &Variables) -> Result<Converted, String> {
    let contains_secret =
        |text: &str| secrets.has_value_in(text) || secret::contains_credential(text);
    let text = match &converted.body {
        ImportedBody::Markdown(text) => text.clone(),
        ImportedBody::Server(json) | ImportedBody::Hooks(_, json) | ImportedBody::Rule(_, json) => {
            json.to_string()
        }
        ImportedBody::Skill(files) => {
            for (path, blob) in files.iter() {
                let bytes = blob.read().map_err(|error| error.to_string())?;
                let has_secret = str::from_utf8(&bytes).is_ok_and(contains_secret);
                if has_secret || secret::is_credential_file(path.file_name()) {
                    return Err(format!("`{path}` appears to contain a secret"));
                }
            }
            return Ok(converted);
        }
    };
    if contains_secret(&text) {
        Err("it appears to contain a secret".into())
    } else {
        Ok(converted)
    }
}

impl PackageBuilder {
    fn skip_copy(&mut self, copy: &ScannedCopy, reason: &str) {
        let subject = match copy.kind {
            Kind::Hook | Kind::Setting => format!("a {}", copy.kind),
            kind => format!("{kind} `{}`", copy.name),
        };
        let warning = Diagnostic::warning(format!("{subject} is not imported: {reason}"));
        self.import.skipped.push(warning.in_file(&copy.file));
    }

    /// Accumulates hooks and settings. For other kinds, imports the first copy and its equivalents.
    fn add_item(&mut self, mut item: Item, copies: &[ScannedCopy]) {
        let is_cumulative = matches!(item.kind, Kind::Hook | Kind::Setting);
        let (mut first, mut fingerprints) = (None::<&ScannedCopy>, HashSet::new());
        for copy in copies {
            let converted_body =
                copy.converted.as_ref().map_err(String::clone).and_then(|converted| match first {
                    Some(first)
                        if !is_cumulative && !fingerprints.contains(&converted.fingerprint) =>
                    {
                        Err(format!("it differs from the copy in `{}`", first.origin.path))
                    }
                    _ => Ok(converted),
                });
            match converted_body {
                Ok(converted_body) => {
                    first.get_or_insert(copy);
                    if fingerprints.insert(converted_body.fingerprint) {
                        self.add_files(&item, &converted_body.body);
                    }
                    item.add_copy(copy, converted_body, copies);
                }
                Err(reason) => {
                    self.skip_copy(copy, &reason);
                    if !is_cumulative {
                        item.keep_reason =
                            Some(format!("the copy in `{}` is not imported", copy.origin.path));
                    }
                }
            }
        }
        self.import.items.extend(first.map(|_| item));
    }

    fn add_files(&mut self, item: &Item, body: &ImportedBody) {
        let build_path =
            |suffix: &str| RelPath::new(&format!("{}s/{}{suffix}", item.kind, item.name)).ok();
        let files = &mut self.import.files;
        match body {
            ImportedBody::Skill(directory) => {
                files.extend(directory.iter().filter_map(|(path, blob)| {
                    Some((build_path(&format!("/{path}"))?, blob.clone()))
                }))
            }
            ImportedBody::Markdown(text) => {
                files.extend(build_path(".md").map(|path| (path, Blob::from_text(text.as_str()))))
            }
            ImportedBody::Server(server) => {
                self.documents.entry(".mcp.json").or_default()["mcpServers"][item.name.as_str()] =
                    server.clone();
            }
            ImportedBody::Hooks(event, group) => {
                self.append_to_list("hooks/hooks.json", ["hooks", event], group)
            }
            ImportedBody::Rule(list, rule) => {
                self.append_to_list("settings.json", ["permissions", list], rule)
            }
        }
    }

    fn append_to_list(
        &mut self,
        file: &'static str,
        [table_key, list_key]: [&str; 2],
        item: &Value,
    ) {
        match &mut self.documents.entry(file).or_default()[table_key][list_key] {
            Value::Array(list) => list.push(item.clone()),
            absent => *absent = json!([item]),
        }
    }
}

impl Item {
    fn add_copy(&mut self, copy: &ScannedCopy, converted: &Converted, copies: &[ScannedCopy]) {
        if self.origins.last() != Some(&copy.origin) {
            self.origins.push(copy.origin.clone());
        }
        self.secrets.extend(converted.secrets.iter().cloned());
        self.secrets.sort();
        self.secrets.dedup();
        let is_renamed = self.kind != Kind::Instruction && copy.name != self.name.as_str();
        let rename_reason = is_renamed.then(|| format!("`{}` would get another name", copy.name));
        let is_copy = |real_path| {
            copies.iter().any(|other| {
                other.link.is_none()
                    && other.file.canonicalize().is_ok_and(|path| path == real_path)
            })
        };
        let link_target = copy.link.as_deref().filter(|&real_path| !is_copy(real_path));
        let link_reason = link_target
            .map(|_| format!("`{}` is a symlink to a user-managed path", copy.origin.path));
        self.keep_reason = self
            .keep_reason
            .take()
            .or(converted.keep_reason.clone())
            .or(rename_reason)
            .or(link_reason);
    }
}
