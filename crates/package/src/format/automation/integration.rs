//! Reads an integration as the first MCP server that it offers.

use diagnostics::Diagnostic;
use serde::Deserialize;

use crate::{
    Input, Piece, Server, Template, Transport, Variable, format::validation::get_children,
    syntax::Node,
};

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Connection<'a> {
    Stdio {
        command: &'a str,
        #[serde(default)]
        args: Vec<&'a str>,
        #[serde(default)]
        arg_fields: Vec<InputField<'a>>,
        #[serde(default)]
        env_fields: Vec<InputField<'a>>,
    },
    Shttp(Remote<'a>),
    Sse(Remote<'a>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remote<'a> {
    url: &'a str,
    #[serde(default)]
    header_fields: Vec<InputField<'a>>,
}

/// A value that the user must supply.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputField<'a> {
    key: &'a str,
    label: Option<&'a str>,
    helper_text: Option<&'a str>,
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    #[serde(default)]
    required: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Auth<'a> {
    strategy: &'a str,
    credential_secret_name: Option<&'a str>,
    credential_label: Option<&'a str>,
    credential_help: Option<&'a str>,
    api_key_header_name: Option<&'a str>,
    api_key_optional: bool,
}

/// Collector of the variables that one integration's server refers to.
struct VariableCollector<'a> {
    id: &'a str,
    inputs: &'a mut Vec<Input>,
}

/// Reads the server of the integration `id`, if any, and appends its user inputs to `inputs`.
pub(super) fn read_server(
    id: &str,
    integration: Node<'_>,
    inputs: &mut Vec<Input>,
) -> Result<Option<Server>, Diagnostic> {
    let options = get_children(integration, "connectionOptions");
    let Some(option) = options.into_iter().find(|option| option.get_str("provider") == Some("mcp"))
    else {
        return Ok(None);
    };
    let auth: Auth<'_> = option.get("auth").map(Node::parse).transpose()?.unwrap_or_default();
    let mut variables = VariableCollector { id, inputs };
    let transport = match option.require("transport")?.parse()? {
        Connection::Stdio { command, args, arg_fields, env_fields } => {
            let mut args: Vec<_> = args.into_iter().map(Template::literal).collect();
            args.extend(
                arg_fields
                    .iter()
                    .map(|field| variables.add_field(variables.derive_name(field.key), field)),
            );
            let env = env_fields.iter().map(|field| {
                (
                    field.key.to_owned(),
                    variables.add_field(Variable::sanitize_name(field.key), field),
                )
            });
            Transport::Stdio {
                command: Template::literal(command),
                args,
                env: env.collect(),
                cwd: None,
            }
        }
        Connection::Shttp(remote) => variables.build_http_transport(&remote, &auth, false),
        Connection::Sse(remote) => variables.build_http_transport(&remote, &auth, true),
    };
    Ok(Some(Server::new(transport)))
}

impl VariableCollector<'_> {
    fn build_http_transport(
        &mut self,
        remote: &Remote<'_>,
        auth: &Auth<'_>,
        sse: bool,
    ) -> Transport {
        let mut headers = Vec::new();
        // With OAuth, the harness performs the authentication.
        if matches!(auth.strategy, "api_key" | "bearer") {
            let token = self.add_input(Input {
                name: auth
                    .credential_secret_name
                    .map_or_else(|| self.derive_name("token"), Variable::sanitize_name),
                label: auth.credential_label.unwrap_or(self.id).to_owned(),
                description: auth.credential_help.map(str::to_owned),
                required: !auth.api_key_optional,
                secret: true,
            });
            headers.push(match auth.api_key_header_name {
                Some(header) => (header.to_owned(), Template(vec![token])),
                None => (
                    "Authorization".to_owned(),
                    Template(vec![Piece::Literal("Bearer ".into()), token]),
                ),
            });
        }
        for field in &remote.header_fields {
            headers
                .push((field.key.to_owned(), self.add_field(self.derive_name(field.key), field)));
        }
        Transport::Http { url: Template::literal(remote.url), headers, sse }
    }

    /// Derives a variable name from the integration id and `key`.
    fn derive_name(&self, key: &str) -> String {
        Variable::sanitize_name(&format!("{}_{key}", self.id)).to_ascii_uppercase()
    }

    fn add_field(&mut self, name: String, field: &InputField<'_>) -> Template {
        Template(vec![self.add_input(Input {
            name,
            label: field.label.unwrap_or(field.key).to_owned(),
            description: field.helper_text.map(str::to_owned),
            required: field.required,
            secret: field.kind == Some("password"),
        })])
    }

    fn add_input(&mut self, input: Input) -> Piece {
        let variable = input.to_variable();
        self.inputs.push(input);
        Piece::Variable(variable)
    }
}
