//! Implements `providerctl show`.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Display,
};

use diagnostics::{Diagnostic, Error, Result};
use host::{Effect, Inventory, NameMatch, PackageDetails, SignatureStatus};
use package::{
    Body, Component, Element, Format, Input, Kind, Listing, Name, Panel, Permissions, Pin,
    PublicKey, Tone, ToolFilter,
};
use serde::Serialize;
use serde_json::json;
use workspace::{ComponentId, manifest::Selector};

use crate::{
    Exit,
    context::Context,
    name_argument::{NameArgument, resolve_selectors},
    render,
    ui::{BOLD, DIM, NOTE, SUCCESS, StyledText, WARN},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  providerctl show team\n  providerctl show skill:pdf")]
pub(crate) struct Args {
    /// A package, entry, component or base, as NAME, KIND:NAME or the source that you added
    name: NameArgument<Selector>,
}

#[derive(Serialize)]
struct PackageView<'a> {
    name: &'a Name,
    title: Option<&'a str>,
    version: Option<&'a str>,
    description: Option<&'a str>,
    publisher: Option<&'a str>,
    format: Format,
    source: String,
    subdir: Option<&'a str>,
    pins: &'a [Pin],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    required_by: &'a [Name],
    signature: &'a SignatureStatus,
    signer: Option<PublicKey>,
    permissions: &'a Permissions,
    allow: &'a Permissions,
    components: Vec<ComponentView<'a>>,
    inputs: &'a [Input],
    panels: &'a [Panel],
    /// Pairs of a purpose and a command.
    setup: &'a [(String, String)],
    #[serde(rename = "remarks")]
    diagnostics: Vec<&'a Diagnostic>,
    /// The layer that sets each key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    origins: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct ComponentView<'a> {
    kind: Kind,
    name: &'a Name,
    description: Option<String>,
    /// The harnesses in which the component is installed.
    harnesses: Option<&'a BTreeSet<Name>>,
    effects: Vec<Effect>,
    restriction: Option<String>,
    /// The layer that disables the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_by: Option<&'a str>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let (workspace, progress) = (context.open_workspace()?, context.ui.new_progress());
    let mut matches = Vec::new();
    for selector in resolve_selectors(&[args.name], &workspace, context)? {
        matches.extend(host::look_up_name(&workspace, &selector, &progress)?);
    }
    if matches.len() > 1 {
        let names = matches.iter().map(|item| match item {
            NameMatch::Package(name, _) | NameMatch::Base(name, ..) => format!("package:{name}"),
            NameMatch::Server { component, .. } => format!("mcp:{}", component.name),
        });
        let message = format!("the name is ambiguous: it has {} matches", matches.len());
        return Err(Error::new_invalid(message)
            .hint(format!("write KIND:NAME, or one of {}", render::join(names))));
    }
    match matches.remove(0) {
        NameMatch::Package(name, selected_ids) => {
            let loaded_package = host::load_package(&workspace, &name, &progress)?;
            let inventory = host::read_inventory(&workspace, &progress)?;
            drop(progress);
            let mut view = PackageView::new(&name, &loaded_package, &inventory);
            if let Some(selected_ids) = selected_ids {
                view.components.retain(|item| {
                    selected_ids.contains(&ComponentId::new(Some(&name), item.kind, item.name))
                });
            }
            context.ui.print_result(&view, |buf| view.render(buf));
        }
        NameMatch::Server { component, origins, disabled_by } => {
            let inventory = host::read_inventory(&workspace, &progress)?;
            drop(progress);
            let is_server =
                |owner: &ComponentId| owner.package.is_none() && owner.name == component.name;
            let installed_server = inventory.components.iter().find(|item| is_server(&item.owner));
            let view = ComponentView {
                harnesses: installed_server.map(|item| &item.harnesses),
                disabled_by: disabled_by.as_deref(),
                ..ComponentView::new(&component)
            };
            let report =
                json!({ "name": component.name, "components": [&view], "origins": origins });
            context.ui.print_result(&report, |buf| {
                buf.push_styled(BOLD, &component.name).end_line();
                write_origins(buf, &origins);
                view.render(buf);
            });
        }
        NameMatch::Base(name, record, manifest) => {
            drop(progress);
            let report = json!({ "name": name, "source": record.source, "pins": record.pins, "signer": record.signer, "manifest": manifest });
            context.ui.print_result(&report, |buf| {
                buf.push_styled(BOLD, &name).end_line();
                write_field(buf, "source", Some(&record.source));
                write_field(buf, "pin", record.pins.first().map(|pin| &pin.resolved));
                write_field(buf, "signer", record.signer);
                buf.end_line();
                buf.push_block("  ", &manifest);
            });
        }
    }
    Ok(Exit::Success)
}

/// Writes one line for each layer in `origins`, with the keys that it sets.
fn write_origins(buf: &mut StyledText, origins: &BTreeMap<String, String>) {
    for layer in BTreeSet::from_iter(origins.values()) {
        let keys = origins.iter().filter(|(_, other)| *other == layer).map(|(key, _)| key);
        write_field(buf, "from", Some(format_args!("{layer}: {}", render::join(keys))));
    }
}

impl<'a> PackageView<'a> {
    fn new(name: &'a Name, details: &'a PackageDetails, inventory: &'a Inventory) -> Self {
        let package = &details.loaded_package.package;
        let owned_components =
            inventory.components.iter().filter(|item| item.owner.package.as_ref() == Some(name));
        let installed_components: HashMap<_, _> = owned_components
            .map(|item| ((item.owner.kind, &item.owner.name), &item.harnesses))
            .collect();
        let to_view = |(component, listing): (&'a Component, Option<Listing>)| ComponentView {
            description: listing.and_then(|listing| listing.description),
            harnesses: installed_components.get(&(component.kind(), &component.name)).copied(),
            disabled_by: details
                .disabled
                .get(&ComponentId::new(Some(name), component.kind(), &component.name))
                .map(String::as_str),
            ..ComponentView::new(component)
        };
        Self {
            name,
            title: package.title.as_deref(),
            version: package.version.as_deref(),
            description: package.description.as_deref(),
            publisher: package.publisher.as_deref(),
            format: package.format,
            source: details.spec.format_source(),
            subdir: details.spec.subdir.as_deref(),
            pins: &details.loaded_package.pins,
            required_by: inventory.packages.get(name).map_or(&[], |package| &package.required_by),
            signature: &details.signature,
            signer: details.loaded_package.signature.signer(),
            permissions: &details.permissions,
            allow: &details.spec.allow,
            components: package
                .components
                .iter()
                .zip(Listing::from_components(&package.components))
                .map(to_view)
                .collect(),
            inputs: &package.inputs,
            panels: &package.panels,
            setup: &package.setup,
            diagnostics: package.iter_diagnostics().collect(),
            origins: &details.origins,
        }
    }

    fn render(&self, buf: &mut StyledText) {
        buf.push_styled(BOLD, self.name).end_line();
        buf.push_block("  ", self.description.unwrap_or_default());
        self.write_metadata(buf);
        write_section(buf, "components", &self.components, ComponentView::render);
        write_section(buf, "inputs", self.inputs, write_input);
        for panel in self.panels {
            buf.end_line();
            buf.push_styled(BOLD, &panel.title).end_line();
            buf.push_block("  ", panel.description.as_deref().unwrap_or_default());
            panel.elements.iter().for_each(|item| write_element(item, buf));
        }
        write_section(
            buf,
            "setup commands, which providerctl never runs",
            self.setup,
            |(purpose, command), buf| {
                buf.push("  ").push_styled(DIM, format_args!("{purpose}: ")).push_line(command);
            },
        );
        write_section(buf, "remarks", &self.diagnostics, |diagnostic, buf| {
            buf.push("  ").push_diagnostic(diagnostic)
        });
    }

    fn write_metadata(&self, buf: &mut StyledText) {
        let format_set = |set: &Permissions| {
            Some(if set.is_empty() { "nothing".to_owned() } else { render::join(set) })
        };
        let signature = match (self.signature, self.signer) {
            (SignatureStatus::Trusted(name), Some(key)) => {
                format!("by the trusted key {name} ({key})")
            }
            (_, Some(key)) => format!("by the unknown key {key}"),
            (_, None) => "unsigned".to_owned(),
        };
        write_field(buf, "title", self.title);
        write_field(buf, "version", self.version);
        write_field(buf, "publisher", self.publisher);
        write_field(buf, "format", Some(self.format));
        write_field(buf, "source", Some(&self.source));
        write_field(buf, "subdir", self.subdir);
        for pin in self.pins {
            write_field(buf, "pin", Some(format_args!("{} at {}", pin.source, pin.resolved)));
        }
        write_origins(buf, self.origins);
        write_field(buf, "reason", render::format_dependents(self.required_by));
        write_field(buf, "signature", Some(signature));
        write_field(buf, "needs", format_set(self.permissions));
        write_field(
            buf,
            "allowed",
            format_set(self.allow).filter(|_| self.allow != self.permissions),
        );
    }
}

impl<'a> ComponentView<'a> {
    fn new(component: &'a Component) -> Self {
        Self {
            kind: component.kind(),
            name: &component.name,
            description: None,
            harnesses: None,
            effects: Effect::from_component(component),
            restriction: describe_restriction(&component.body),
            disabled_by: None,
        }
    }

    fn render(&self, buf: &mut StyledText) {
        let harnesses = match self.disabled_by {
            Some(layer) => format!("disabled by {layer}"),
            None => (self.harnesses.filter(|ids| !ids.is_empty()))
                .map_or("not installed".into(), render::join),
        };
        buf.push(format_args!("  {:28} ", format!("{} {}", self.kind, self.name)))
            .push_styled(DIM, harnesses)
            .end_line();
        buf.push_block("      ", self.description.as_deref().unwrap_or_default());
        for line in self.effects.iter().map(render::format_effect).chain(self.restriction.clone()) {
            buf.push("      ").push_styled(WARN, line).end_line();
        }
    }
}

/// Describes the tool restriction of an agent or a server.
fn describe_restriction(body: &Body) -> Option<String> {
    let format_allowed = |names: String| {
        if names.is_empty() { "no tools".to_owned() } else { format!("only the tools {names}") }
    };
    match body {
        Body::Agent(agent) => agent.tools.as_ref().map(|tools| format_allowed(render::join(tools))),
        Body::Mcp(server) => match &server.tools {
            ToolFilter::All => None,
            ToolFilter::Only(names) => Some(format_allowed(render::join(names))),
            ToolFilter::Except(names) => Some(format!("all tools except {}", render::join(names))),
        },
        _ => None,
    }
}

fn write_field(buf: &mut StyledText, label: &str, value: Option<impl Display>) {
    if let Some(value) = value {
        buf.push("  ").push_styled(DIM, format_args!("{label:11}")).push_line(value);
    }
}

fn write_section<T>(
    buf: &mut StyledText,
    heading: &str,
    items: &[T],
    render: impl Fn(&T, &mut StyledText),
) {
    if !items.is_empty() {
        buf.end_line();
        buf.push_styled(BOLD, heading).end_line();
        items.iter().for_each(|item| render(item, buf));
    }
}

fn write_input(input: &Input, buf: &mut StyledText) {
    let attributes = [
        Some(if input.required { "required" } else { "optional" }),
        input.secret.then_some("secret"),
    ];
    buf.push(format_args!("  {:28} ", input.name));
    buf.push_styled(
        DIM,
        format_args!("{} ({})", input.label, render::join(attributes.into_iter().flatten())),
    )
    .end_line();
    buf.push_block("      ", input.description.as_deref().unwrap_or_default());
}

fn write_element(element: &Element, buf: &mut StyledText) {
    match element {
        Element::Text(text) => buf.push_block("  ", text),
        Element::KeyValue(label, value) => buf.push_line(format_args!("  {label}: {value}")),
        Element::Badge(label, tone) => {
            let style = match tone {
                Tone::Neutral => NOTE,
                Tone::Success => SUCCESS,
                Tone::Warning => WARN,
            };
            buf.push("  ").push_styled(style, format_args!("[{label}]")).end_line();
        }
        Element::Command(label, name) => buf.push_line(format_args!("  {label}: /{name}")),
        Element::Agent(label, name) => buf.push_line(format_args!("  {label}: the agent {name}")),
    }
}
