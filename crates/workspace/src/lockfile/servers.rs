//! Writes `[servers.NAME]`, the dependency tree of a locked server, with one line per package.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use package::{DependencyTree, Name};
use serde::Serialize;
use toml_edit::ser::ValueSerializer;
use toml_writer::TomlWrite;

pub(super) fn write_tree(out: &mut String, name: &Name, tree: &DependencyTree) -> fmt::Result {
    let DependencyTree { source, version, python, npm, pypi } = tree;
    write!(out, "\n[servers.{name}]\n")?;
    let fields =
        [("source", Some(source)), ("version", version.as_ref()), ("python", python.as_ref())];
    for (key, value) in fields {
        value.map_or(Ok(()), |value| write_pair(out, key, value))?;
    }
    write_table(out, format_args!("servers.{name}.npm"), npm)?;
    write_table(out, format_args!("servers.{name}.pypi"), pypi)
}

fn write_table(
    out: &mut String,
    heading: fmt::Arguments<'_>,
    entries: &BTreeMap<String, impl Serialize>,
) -> fmt::Result {
    if !entries.is_empty() {
        write!(out, "\n[{heading}]\n")?;
    }
    entries.iter().try_for_each(|(key, value)| write_pair(out, key, value))
}

fn write_pair(out: &mut String, key: &str, value: &impl Serialize) -> fmt::Result {
    out.key(key)?;
    writeln!(out, " = {}", value.serialize(ValueSerializer::new()).map_err(|_| fmt::Error)?)
}
