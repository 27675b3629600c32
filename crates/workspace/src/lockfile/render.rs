//! Renders a lockfile as text.
//!
//! Each component is one line between blank lines, so that git can merge changes to different
//! components.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use package::{Blob, Name};
use protocol::{RelPath, delta::Slot};
use toml_writer::TomlWrite;

use super::{LockedOutput, LockedPackage, Lockfile, LockfileSummary, VERSION, servers};
use crate::output::ComponentId;

impl Lockfile {
    /// Returns the text and the summary. The text is `None` for an empty lockfile, which has no
    /// file.
    pub fn render(&self) -> (Option<Blob>, LockfileSummary) {
        let text = (*self != Self::default()).then(|| {
            let mut text = String::with_capacity(320 * (self.components.len() + 1));
            // Writing to a string cannot fail.
            let _ = self.write(&mut text);
            Blob::from_text(text)
        });
        let digest = text.as_ref().map(|text| text.state.digest);
        let adopted_outputs = self.components.values().flatten().filter(|output| output.adopted);
        let summary = LockfileSummary {
            file_digest: digest,
            rendered_digest: digest,
            complete: true,
            packages: self.packages.clone(),
            adopted: adopted_outputs
                .map(|output| (output.writer.clone(), output.key.clone()))
                .collect(),
        };
        (text, summary)
    }

    pub(super) fn write(&self, out: &mut String) -> fmt::Result {
        writeln!(
            out,
            "# Written by providerctl. Commit it with the manifest.\nversion = {VERSION}"
        )?;
        if !self.disabled.is_empty() {
            write_multiline_list(out, "disabled", self.disabled.iter().map(String::as_str))?;
        }
        let components = Vec::from_iter(&self.components);
        let write_components = |out: &mut String, package: Option<&Name>| {
            let start = components.partition_point(|(id, _)| id.package.as_ref() < package);
            let end = components.partition_point(|(id, _)| id.package.as_ref() <= package);
            match package {
                _ if start == end => return Ok(()),
                Some(name) if self.inherited.contains(name) => {
                    write!(out, "\n[inherited.{name}]\n")?
                }
                Some(name) => write!(out, "\n[packages.{name}.components]\n")?,
                None => out.push_str("\n[mcp]\n"),
            }
            components[start..end]
                .iter()
                .try_for_each(|(id, outputs)| write_component_line(out, id, outputs))
        };
        write_components(out, None)?;
        self.inherited.iter().try_for_each(|name| write_components(out, Some(name)))?;
        for (name, package) in &self.packages {
            write!(out, "\n[packages.{name}]\n")?;
            package.write(out)?;
            if let Some(edges) = self.dependencies.get(name) {
                write_inline_table(out, "dependencies", edges)?;
            }
            if let Some(digests) = self.base_patches.get(name) {
                write_inline_table(out, "patches", digests)?;
            }
            if let Some(text) = self.base_manifests.get(name) {
                write_multiline_list(out, "manifest", text.split('\n'))?;
            }
            write_components(out, Some(name))?;
        }
        self.servers.iter().try_for_each(|(name, tree)| servers::write_tree(out, name, tree))
    }
}

impl LockedPackage {
    fn write(&self, out: &mut String) -> fmt::Result {
        let signer = self.signer.map(|key| key.to_string());
        let request = self.request.to_string();
        let fields = [
            ("source", Some(&self.source)),
            ("request", Some(&request)),
            ("version", self.version.as_ref()),
            ("signer", signer.as_ref()),
        ];
        for (key, value) in fields.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            write!(out, "{key} = ")?;
            out.value(value)?;
            out.push('\n');
        }
        if !self.pins.is_empty() {
            out.push_str("pins = [\n");
            for pin in &self.pins {
                out.push_str("  { source = ");
                out.value(&pin.source)?;
                out.push_str(", resolved = ");
                out.value(&pin.resolved)?;
                if let Some(tag) = &pin.tag {
                    out.push_str(", tag = ");
                    out.value(tag)?;
                }
                if !pin.paths.is_empty() {
                    out.push_str(", paths = ");
                    write_list(out, &pin.paths)?;
                }
                writeln!(out, ", digest = \"{}\" }},", pin.digest)?;
            }
            out.push_str("]\n");
        }
        Ok(())
    }
}

fn write_component_line(
    out: &mut String,
    owner: &ComponentId,
    outputs: &[LockedOutput],
) -> fmt::Result {
    let is_same_group = |a: &LockedOutput, b: &LockedOutput| {
        (a.digest, &a.key.slot, a.adopted) == (b.digest, &b.key.slot, b.adopted)
    };
    write!(out, "\n\"{}:{}\" = [", owner.kind, owner.name)?;
    for (index, group) in outputs.chunk_by(is_same_group).enumerate() {
        out.push_str(if index == 0 { "{ at = " } else { ", { at = " });
        write_list(
            out,
            group.iter().map(|output| format!("{}:{}", output.writer, output.key.path)),
        )?;
        let first = &group[0];
        let (key, list): (_, Vec<&str>) = match &first.key.slot {
            None => ("files", first.files.iter().map(RelPath::as_str).collect()),
            Some(Slot::Key(keys)) => ("key", keys.iter().map(String::as_str).collect()),
            Some(Slot::Item { list, .. }) => ("item", list.iter().map(String::as_str).collect()),
            Some(Slot::Region(name)) => ("region", vec![name]),
        };
        if !list.is_empty() {
            write!(out, ", {key} = ")?;
            write_list(out, list)?;
        }
        write!(
            out,
            ", digest = \"{}\"{} }}",
            first.digest,
            if first.adopted { ", adopted = true" } else { "" }
        )?;
    }
    out.write_str("]\n")
}

fn write_list(out: &mut String, items: impl IntoIterator<Item = impl AsRef<str>>) -> fmt::Result {
    out.push('[');
    for (index, item) in items.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { ", " });
        out.value(item.as_ref())?;
    }
    out.write_char(']')
}

fn write_inline_table(
    out: &mut String,
    key: &str,
    table: &BTreeMap<Name, impl ToString>,
) -> fmt::Result {
    write!(out, "{key} = {{")?;
    for (index, (name, value)) in table.iter().enumerate() {
        write!(out, "{} {name} = ", if index == 0 { "" } else { "," })?;
        out.value(value.to_string())?;
    }
    out.write_str(" }\n")
}

fn write_multiline_list<'a>(
    out: &mut String,
    key: &str,
    items: impl Iterator<Item = &'a str>,
) -> fmt::Result {
    writeln!(out, "{key} = [")?;
    for item in items {
        out.push_str("  ");
        out.value(item)?;
        out.push_str(",\n");
    }
    out.write_str("]\n")
}
