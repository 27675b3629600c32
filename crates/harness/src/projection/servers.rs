//! Projects MCP servers and their tool filters.

use package::{Kind, Server, ToolFilter, Transport};
use serde_json::{Map, Value};

use super::{
    builder::{PathContent, ProjectionBuilder, new_item, new_key, require_path},
    resolved_layout::{ResolvedLayout, SHARED_INDEX},
};
use crate::{
    ConfigFile, Filter, ServerDialect,
    render::{self, RenderContext, Skip},
};

/// A server's tool filter and options in one harness's format.
struct RenderedSettings {
    /// Fields for the server's entry.
    fields: Map<String, Value>,
    /// Entries for the harness's own settings.
    rules: Vec<PathContent>,
}

/// The mechanism by which one harness enforces a server's tool filter.
enum Enforcement<'a> {
    /// The filter allows every tool.
    Unneeded,
    /// A key of the server's entry lists the tools.
    Key(&'a str, &'a [String]),
    /// Items of `permissions.deny` in the settings name the denied tools.
    DenyRules(&'a ConfigFile, &'a [String]),
    /// Keys of `permission` in the settings name the denied tools.
    Permissions(&'a ConfigFile, &'a [String]),
    /// `mcp run` filters the messages of a local server.
    Launcher,
    /// The harness cannot filter this remote server.
    Unsupported,
}

impl ProjectionBuilder<'_> {
    pub(super) fn add_server(&mut self, server: &Server) {
        let (shared_readers, other_readers): (Vec<_>, Vec<_>) = self
            .selected
            .iter()
            .partition(|&&index| self.get_resolved_layout(index).reads_shared_path(Kind::Mcp));
        if !shared_readers.is_empty() {
            self.add_shared_server(server, &shared_readers);
        }
        for reader_index in other_readers {
            self.add_server_entry(server, reader_index, &[reader_index]);
        }
    }

    /// Adds `server` to the shared file for all `readers` or for no reader, since each loads every
    /// entry.
    fn add_shared_server(&mut self, server: &Server, readers: &[usize]) {
        let Some(file) = &self.get_resolved_layout(SHARED_INDEX).paths.servers else { return };
        let file = &file.path;
        let shadowed_file = self.iter_harnesses().find_map(|(_, resolved)| {
            Some((resolved.id(), resolved.shadowed_server_file.as_ref()?))
        });
        if let Some((other, own_file)) = shadowed_file {
            let message = format!(
                "needs `{file}`, and that would hide `{own_file}` from {other}: rename `{own_file}` to `{file}`"
            );
            return self.add_skips(readers, &Skip::new(message));
        }
        self.add_server_entry(server, SHARED_INDEX, readers);
    }

    fn add_server_entry(&mut self, server: &Server, writer_index: usize, readers: &[usize]) {
        let resolved = self.get_resolved_layout(writer_index);
        let require_launcher = self.require_launcher
            || self.list_file_readers(writer_index).iter().any(|&index| {
                matches!(
                    choose_enforcement(server, self.get_resolved_layout(index)),
                    Enforcement::Launcher
                )
            });
        let mut definition = None;
        for &reader_index in readers {
            definition = self.run_renderer(writer_index, reader_index, |context| {
                Ok((
                    require_path(&resolved.paths.servers, "MCP servers")?,
                    render::server::render_server(server, require_launcher, context)?,
                ))
            });
        }
        let Some((file, mut definition)) = definition else { return };
        let Some(settings) = self.render_settings(server, writer_index, readers) else { return };
        for (key, value) in settings.iter().flat_map(|(_, rendered)| &rendered.fields) {
            definition.fields.entry(key).or_insert_with(|| value.clone());
        }
        let ServerDialect { key, name_key, .. } = &resolved.layout.dialect.server;
        let output = if let Some(name_key) = name_key {
            definition.fields.shift_insert(0, name_key.clone(), self.name.as_str().into());
            new_item(file, vec![key.clone()], &definition.fields.into())
        } else {
            new_key(file, vec![key.clone(), self.name.to_string()], &definition.fields.into())
        };
        let output = match output {
            Ok(output) => output,
            Err(skip) => return self.add_skips(readers, &skip),
        };
        self.uses_launcher |= definition.uses_launcher;
        self.add_output(writer_index, Some(Kind::Mcp), vec![output], readers[0]);
        readers[1..]
            .iter()
            .for_each(|&reader_index| _ = self.try_reuse_shared_output(reader_index));
        for (reader_index, rendered) in
            settings.into_iter().filter(|(_, rendered)| !rendered.rules.is_empty())
        {
            self.add_output(reader_index, None, rendered.rules, reader_index);
        }
    }

    fn add_skips(&mut self, readers: &[usize], skip: &Skip) {
        readers.iter().for_each(|&reader_index| self.add_skip(reader_index, skip.clone()));
    }

    /// Lists the enabled harnesses, selected or not, that load the server file of `writer_index`.
    fn list_file_readers(&self, writer_index: usize) -> Vec<usize> {
        let readers = self.iter_harnesses().filter(|(index, resolved)| {
            *index == writer_index || resolved.get_sources(Kind::Mcp).contains(&writer_index)
        });
        readers.map(|(index, _)| index).collect()
    }

    /// Renders the settings of `server` for each reader of the file of `writer_index`; `None` if any
    /// fails.
    fn render_settings(
        &mut self,
        server: &Server,
        writer_index: usize,
        readers: &[usize],
    ) -> Option<Vec<(usize, RenderedSettings)>> {
        let mut settings = Vec::new();
        for index in self.list_file_readers(writer_index) {
            let resolved = self.get_resolved_layout(index);
            let Some(rendered) = self
                .run_renderer(index, index, |context| render_for_reader(server, resolved, context))
            else {
                let message = format!(
                    "shares its file with {}, where the tool filter is lost",
                    resolved.id()
                );
                for &other in readers.iter().filter(|&&other| other != index) {
                    self.add_skip(other, Skip { message: message.clone(), is_restriction: true });
                }
                return None;
            };
            settings.push((index, rendered));
        }
        Some(settings)
    }
}

/// Chooses how `resolved` enforces the filter of `server`. Settings get only denials, because a rule
/// that allows a tool would override the user's own `deny` or `ask`.
fn choose_enforcement<'a>(server: &'a Server, resolved: &'a ResolvedLayout) -> Enforcement<'a> {
    let dialect = &resolved.layout.dialect.server;
    let (location, tools) = match &server.tools {
        ToolFilter::All => return Enforcement::Unneeded,
        ToolFilter::Except(tools) if tools.is_empty() => return Enforcement::Unneeded,
        ToolFilter::Only(tools) => (&dialect.only_tools, tools),
        ToolFilter::Except(tools) => (&dialect.except_tools, tools),
    };
    let is_denylist = matches!(server.tools, ToolFilter::Except(_));
    let settings = resolved.paths.settings.as_ref().filter(|_| is_denylist);
    // A name that the harness would expand, or not treat as a pattern, would match the wrong tools.
    let are_plain = tools.iter().all(|tool| !tool.contains(['$', '{', '*']));
    match (location.as_ref().filter(|_| are_plain), settings) {
        (Some(Filter::Key(key)), _) => Enforcement::Key(key, tools),
        (Some(Filter::DenyRules), Some(file)) => Enforcement::DenyRules(file, tools),
        (Some(Filter::Permissions), Some(file)) => Enforcement::Permissions(file, tools),
        _ if matches!(server.transport, Transport::Stdio { .. }) => Enforcement::Launcher,
        _ => Enforcement::Unsupported,
    }
}

fn render_for_reader(
    server: &Server,
    resolved: &ResolvedLayout,
    context: &mut RenderContext,
) -> Result<RenderedSettings, Skip> {
    let mut fields = render::server_options::render(&server.options, context);
    let mut rules = Vec::new();
    let name = context.name.as_str();
    let qualify_tool = |tool: &String| resolved.layout.dialect.tools.format_mcp_name(name, tool);
    match choose_enforcement(server, resolved) {
        Enforcement::Launcher if context.is_standalone => {
            context.record_dropped_restriction("would offer all of its tools without providerctl");
        }
        Enforcement::Unneeded | Enforcement::Launcher => {}
        Enforcement::Key(key, tools) => _ = fields.insert(key.into(), tools.into()),
        Enforcement::DenyRules(file, tools) => {
            for tool in tools.iter().filter_map(qualify_tool) {
                rules.push(new_item(
                    file,
                    vec!["permissions".into(), "deny".into()],
                    &tool.into(),
                )?);
            }
        }
        Enforcement::Permissions(file, tools) => {
            for tool in tools.iter().filter_map(qualify_tool) {
                rules.push(new_key(file, vec!["permission".into(), tool], &"deny".into())?);
            }
        }
        Enforcement::Unsupported => {
            context
                .record_lost_restriction("cannot enforce this tool filter on a remote server")?;
        }
    }
    Ok(RenderedSettings { fields, rules })
}
