//! Reads a server from a command line or a URL, and applies the options common to all input forms.

use diagnostics::{Error, Result};
use package::{Name, Variable};
use url::{Host, Url};

use super::{Endpoint, ServerDefinition, TransportKind};

/// The options `-e`, `-H` and `--transport`.
pub struct DefinitionOptions {
    pub(super) variables: Vec<(String, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) transport: Option<TransportKind>,
}

impl DefinitionOptions {
    /// Parses `variables`, each `KEY=VALUE` or `KEY`, and `headers`, each `NAME: VALUE`.
    pub fn parse(
        variables: &[String],
        headers: &[String],
        transport: Option<TransportKind>,
    ) -> Result<Self> {
        let parse_variable = |text: &String| match text.split_once('=') {
            Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
            None if Variable::is_name(text) && !package::secret::resembles_token(text) => {
                Ok((text.clone(), format!("${{{text}}}")))
            }
            None => Err(Error::new_invalid("`-e` takes `KEY=VALUE`, or the name of a variable")),
        };
        let parse_header = |text: &String| match text.split_once(':') {
            Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
            None => Err(Error::new_invalid("`-H` takes `NAME: VALUE`")),
        };
        Ok(Self {
            variables: variables.iter().map(parse_variable).collect::<Result<_>>()?,
            headers: headers.iter().map(parse_header).collect::<Result<_>>()?,
            transport,
        })
    }

    /// Reads the server that `words` define: a URL, or a program and its arguments.
    pub fn build_definition(&self, words: Vec<String>) -> Result<ServerDefinition> {
        let is_remote = self.transport.is_some_and(|kind| kind != TransportKind::Stdio);
        let mut definition = match &words[..] {
            [url] if url.contains("://") && !url.contains(' ') => ServerDefinition {
                name: derive_name(url),
                ..ServerDefinition::new_remote(url.clone(), self.transport)
            },
            [first, ..] if is_remote || (first.contains("://") && !first.contains(' ')) => {
                return Err(Error::new_invalid("a remote server takes exactly one URL")
                    .hint("start it with `https://`, and pass headers with `-H 'NAME: VALUE'`"));
            }
            [address] if has_port(address) => {
                return Err(Error::new_invalid("the server's address has no scheme")
                    .hint("start it with `http://` or `https://`"));
            }
            _ => build_local_definition(&words)?,
        };
        self.apply(&mut definition, |_| false)?;
        Ok(definition)
    }

    /// Adds the headers to `definition`, and the variables for which `is_consumed` returns `false`.
    pub(super) fn apply(
        &self,
        definition: &mut ServerDefinition,
        is_consumed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let variables: Vec<_> =
            self.variables.iter().filter(|(key, _)| !is_consumed(key)).cloned().collect();
        let is_local = matches!(definition.endpoint, Endpoint::Local(_));
        if self.transport.is_some_and(|kind| (kind == TransportKind::Stdio) != is_local) {
            return Err(Error::new_invalid(
                "`--transport` must be `stdio` for a command, and `http` or `sse` for a URL",
            ));
        }
        if is_local && !self.headers.is_empty() {
            return Err(Error::new_invalid("`-H` is valid with a URL, not with a command")
                .hint("pass a variable with `-e KEY=VALUE`"));
        }
        if !is_local && !variables.is_empty() {
            return Err(Error::new_invalid(
                "`-e` sets a variable that this remote server does not have",
            )
            .hint("pass a header with `-H 'NAME: VALUE'`"));
        }
        for (name, value) in variables.into_iter().chain(self.headers.iter().cloned()) {
            definition.set_entry(name, value);
        }
        Ok(())
    }
}

/// Reads a program and its arguments. As in a shell, leading `KEY=VALUE` words set variables.
fn build_local_definition(words: &[String]) -> Result<ServerDefinition> {
    let assignments: Vec<_> = (words.iter())
        .map_while(|word| word.split_once('=').filter(|(key, _)| Variable::is_name(key)))
        .collect();
    let command = &words[assignments.len()..];
    if command.is_empty() {
        return Err(Error::new_invalid("the command has a variable assignment, but no program")
            .hint("write `NAME -e KEY=VALUE -- COMMAND...`, without quotes around the command"));
    }
    let mut definition = ServerDefinition::new(Endpoint::Local(command.to_vec()));
    for (key, value) in assignments {
        definition.set_entry(key.to_owned(), value.to_owned());
    }
    Ok(definition)
}

/// Returns `true` if `word` is `HOST:PORT`, with an optional path.
fn has_port(word: &str) -> bool {
    let authority = word.split('/').next().filter(|_| !word.contains(' '));
    let port = authority.and_then(|authority| authority.rsplit_once(':'));
    port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Derives a name from the host of `url`: `tracker` for `mcp.tracker.example`.
fn derive_name(url: &str) -> Option<Name> {
    let url = Url::parse(url).ok()?;
    let Host::Domain(domain) = url.host()? else { return None };
    Name::slugify(domain.split('.').find(|label| !matches!(*label, "mcp" | "api" | "www"))?)
}
