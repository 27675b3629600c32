//! Reads a remote server of an agent folder, with its secret slot and its tool filter.

use diagnostics::{Diagnostic, Severity};

use super::{schema, slots::Slots};
use crate::{
    Body, Component, Piece, Template, ToolFilter, Transport, Variable,
    format::validation::get_children,
    parse::server::{self, Expansion},
    secret,
    syntax::Node,
};

const AUTHORIZATION: &str = "Authorization";
const BEARER: &str = "Bearer ";

/// A server definition that has passed schema validation.
pub(super) struct ServerDefinition<'a> {
    pub(super) node: Node<'a>,
    /// The server's settings in `AGENT.md`.
    pub(super) settings: Option<Node<'a>>,
    pub(super) in_plugin: bool,
}

/// A reference to a secret slot from a server.
struct SlotRef<'a> {
    node: Node<'a>,
    header: &'a str,
    is_bearer: bool,
    slot: &'a str,
}

impl ServerDefinition<'_> {
    pub(super) fn read(&self, slots: &mut Slots) -> Result<Component, Diagnostic> {
        let url_node = self.node.require("url")?;
        let url = url_node.as_str()?;
        if url.contains("${") {
            return Err(url_node.error("a slot cannot be in the URL").hint("put it in a header"));
        }
        let mut component = server::read(self.node, Expansion::None)?;
        let mut secret = None;
        if let Some(SlotRef { node, header, is_bearer, slot }) = self.find_slot_ref()? {
            let usage = if is_bearer { "as a bearer token" } else { "as a header" };
            let variable = slots.bind(slot, format!("sent to {url} {usage}"), node)?;
            secret = Some((header.to_owned(), build_header_value(is_bearer, variable)));
        }
        if let Body::Mcp(server) = &mut component.body {
            server.tools = self.build_tool_filter();
            if let (Transport::Http { headers, .. }, Some(secret)) = (&mut server.transport, secret)
            {
                headers.retain(|(name, _)| !name.eq_ignore_ascii_case(&secret.0));
                headers.push(secret);
            }
        }
        component.remarks.extend(self.collect_diagnostics());
        Ok(component)
    }

    fn find_slot_ref(&self) -> Result<Option<SlotRef<'_>>, Diagnostic> {
        let mut slot_ref = None;
        for header in get_children(self.node, "headers").into_iter().filter(has_slot_ref) {
            if slot_ref.replace(parse_slot_ref(header)?).is_some() {
                return Err(header.error("a server can name only one slot"));
            }
        }
        match self.settings.and_then(|settings| settings.get("credential")) {
            Some(credential) if slot_ref.is_some() || !self.in_plugin => Err(credential
                .error("`credential` is only for a plugin's server that names no slot itself")
                .hint("in `mcp.json`, write `\"Authorization\": \"Bearer ${NAME}\"`")),
            Some(node) => Ok(Some(SlotRef {
                node,
                header: AUTHORIZATION,
                is_bearer: true,
                slot: node.as_str()?,
            })),
            None => Ok(slot_ref),
        }
    }

    fn list_tools(&self) -> Vec<Node<'_>> {
        self.settings.map(|settings| get_children(settings, "tools")).unwrap_or_default()
    }

    /// Builds the tool filter. An explicitly named tool takes precedence over `*`.
    fn build_tool_filter(&self) -> ToolFilter {
        let get_enabled = |tool: &Node<'_>| tool.get("enabled")?.value.as_bool();
        let (wildcard_tools, named_tools): (Vec<_>, Vec<_>) =
            self.list_tools().into_iter().partition(|tool| tool.key == "*");
        let is_enabled_by_default = wildcard_tools.first().and_then(get_enabled).unwrap_or(true);
        let exceptions: Vec<_> = named_tools
            .iter()
            .filter(|tool| get_enabled(tool) == Some(!is_enabled_by_default))
            .map(|tool| tool.key.to_owned())
            .collect();
        match is_enabled_by_default {
            false => ToolFilter::Only(exceptions),
            true if exceptions.is_empty() => ToolFilter::All,
            true => ToolFilter::Except(exceptions),
        }
    }

    fn collect_diagnostics(&self) -> Vec<Diagnostic> {
        let deferred_nodes = self
            .settings
            .into_iter()
            .chain(self.list_tools())
            .filter_map(|node| node.get("deferred"));
        // A likely secret rejects the server, so only a possible secret is reported here.
        let is_credential = |header: &Node<'_>| {
            header.as_str().is_ok_and(|value| !secret::scan_value(header.key, value).is_empty())
        };
        let literal_headers = get_children(self.node, "headers")
            .into_iter()
            .filter(|header| is_credential(header) && !has_slot_ref(header));
        let to_warning = |header: Node<'_>| {
            let warning = header.create_diagnostic(
                Severity::Warning,
                format!("`{}` appears to contain a literal token", header.key),
            );
            warning.hint("name a slot instead, as in `${NAME}`")
        };
        deferred_nodes
            .map(Node::to_unsupported_remark)
            .chain(literal_headers.map(to_warning))
            .collect()
    }
}

fn has_slot_ref(header: &Node<'_>) -> bool {
    header.as_str().is_ok_and(|value| value.contains("${"))
}

fn parse_slot_ref(header: Node<'_>) -> Result<SlotRef<'_>, Diagnostic> {
    let value = header.as_str()?;
    let bearer =
        value.strip_prefix(BEARER).filter(|_| header.key.eq_ignore_ascii_case(AUTHORIZATION));
    let slot = bearer.unwrap_or(value).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let slot = slot.filter(|slot| (schema::SLOT.is_valid)(slot)).ok_or_else(|| {
        header
            .error(format!("the slot in `{}` is malformed", header.key))
            .hint("write `Bearer ${NAME}` in `Authorization`, or `${NAME}` as the whole value, with no default")
    })?;
    Ok(SlotRef { node: header, header: header.key, is_bearer: bearer.is_some(), slot })
}

fn build_header_value(is_bearer: bool, variable: Variable) -> Template {
    let prefix = is_bearer.then(|| Piece::Literal(BEARER.to_owned()));
    Template(prefix.into_iter().chain([Piece::Variable(variable)]).collect())
}
