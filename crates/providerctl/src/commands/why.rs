//! Implements `providerctl why`.

use std::path::PathBuf;

use diagnostics::{Error, ErrorKind, Result};
use host::{InstalledComponent, InstalledOutput};
use package::Name;
use serde::Serialize;
use serde_json::json;
use workspace::ComponentId;

use crate::{
    Exit,
    context::Context,
    ui::{BOLD, StyledText},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl why .claude/skills/pdf/SKILL.md")]
pub(crate) struct Args {
    /// A file or directory
    path: PathBuf,
}

#[derive(Serialize)]
struct Owner<'a> {
    #[serde(flatten)]
    component: &'a InstalledComponent,
    /// The layer that defines the component's package, if there are several layers.
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<&'a str>,
    /// The packages that need the component's package.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    required_by: &'a [Name],
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let (workspace, path) = (context.open_workspace()?, context.resolve_path(&args.path)?);
    let mut inventory = host::read_inventory(&workspace, &context.ui.new_progress())?;
    let components = inventory.take_owners(&path);
    if components.is_empty() {
        let error =
            Error::new(ErrorKind::NotFound, format!("no package owns `{}`", args.path.display()));
        let name = args.path.to_str().filter(|text| !path.exists() && Name::new(text).is_ok());
        return Err(if let Some(name) = name {
            error.hint(format!("`why` takes a path; for a name, run `providerctl show {name}`"))
        } else if context.options.global || path.starts_with(&workspace.root) {
            error
        } else {
            error.hint("pass `--global` for a path in your home")
        });
    }
    // The lockfile identifies the owner even if the manifest does not parse.
    let manifest = host::load_merged_manifest(&workspace).ok();
    let find_layer = |owner: &ComponentId| {
        let section = if owner.package.is_some() { "packages" } else { "mcp" };
        let layer = manifest
            .as_ref()?
            .find_origin(section, owner.package.as_ref().unwrap_or(&owner.name))?;
        Some(layer.label.as_str())
    };
    let list_dependents = |owner: &ComponentId| {
        let package = owner.package.as_ref().and_then(|name| inventory.packages.get(name));
        package.map_or(&[][..], |package| &package.required_by)
    };
    let owners: Vec<_> = components
        .iter()
        .map(|component| Owner {
            component,
            layer: find_layer(&component.owner),
            required_by: list_dependents(&component.owner),
        })
        .collect();
    context.ui.print_result(&json!({ "components": owners }), |buf| {
        for Owner { component, layer, required_by } in &owners {
            buf.push_styled(BOLD, &component.owner);
            if let Some(dependents) = crate::render::format_dependents(required_by) {
                buf.push(", ").push(dependents);
            }
            buf.push_line(layer.map(|layer| format!(", from {layer}")).unwrap_or_default());
            component.outputs.iter().for_each(|output| write_output(buf.push("  "), output));
        }
    });
    Ok(Exit::Success)
}

pub(super) fn write_output(buf: &mut StyledText, output: &InstalledOutput) {
    buf.push_path(&output.path);
    if let Some(entry) = &output.entry {
        buf.push(format_args!(" ({entry})"));
    }
    buf.push_line(if output.adopted {
        ", which already existed and is kept on removal"
    } else {
        ""
    });
}
