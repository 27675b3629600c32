//! Reads `server.json`, the record of a server in an MCP registry.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Error, Result, join_quoted};
use package::{Name, secret::to_variable_name};
use serde::Deserialize;
use serde_json::Value;

use super::{DefinitionOptions, Endpoint, ServerDefinition, TransportKind, format_scalar};

// The aliases are the keys of the schemas before 2025-09-16.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    name: String,
    #[serde(alias = "website_url")]
    website_url: Option<String>,
    packages: Option<Vec<Package>>,
    remotes: Option<Vec<Transport>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    #[serde(alias = "registry_type")]
    registry_type: String,
    #[serde(alias = "registry_base_url")]
    registry_base_url: Option<String>,
    identifier: String,
    version: Option<String>,
    #[serde(alias = "file_sha256")]
    file_sha256: Option<String>,
    transport: Option<Transport>,
    #[serde(alias = "runtime_arguments")]
    runtime_arguments: Vec<Input>,
    #[serde(alias = "package_arguments")]
    package_arguments: Vec<Input>,
    #[serde(alias = "environment_variables")]
    environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transport {
    #[serde(rename = "type")]
    kind: String,
    url: String,
    headers: Vec<Input>,
    variables: BTreeMap<String, Input>,
}

/// An argument, environment variable, header or placeholder.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Input {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(alias = "value_hint")]
    value_hint: String,
    value: Option<Value>,
    default: Option<Value>,
    #[serde(alias = "is_required")]
    is_required: bool,
    #[serde(alias = "is_secret")]
    is_secret: bool,
    variables: BTreeMap<String, Input>,
}

/// Returns the `server.json` in `root`, which is the record itself or a registry's response.
pub(super) fn find_record(root: &Value) -> Option<&Value> {
    let is_record = |value: &&Value| {
        let has_namespace = value["name"].as_str().is_some_and(|name| name.contains('/'));
        let keys = ["packages", "remotes", "version"];
        has_namespace && keys.iter().any(|key| value.get(key).is_some())
    };
    [root, &root["server"]].into_iter().find(is_record)
}

/// Selects the first remote of `record`, or else its first package that a runner can start.
pub(super) fn read_record(record: &Value, options: &DefinitionOptions) -> Result<ServerDefinition> {
    let record = Record::deserialize(record).map_err(|cause| {
        let cause = package::secret::redact(&cause.to_string());
        Error::new_invalid(format!("the `server.json` is invalid: {cause}"))
    })?;
    let short_name = record.name.rsplit('/').next().unwrap_or_default();
    let mut resolver = InputResolver::new(short_name, options);
    let is_requested = |kind| options.transport.is_none_or(|requested| requested == kind);
    let mut remotes = record.remotes.iter().flatten();
    let remote = remotes.find(|remote| remote.parse_kind().is_some_and(is_requested));
    let mut packages = record.packages.iter().flatten();
    let package = packages.find_map(|package| Some((package, package.find_runner()?)));
    let mut definition = match (remote, package.filter(|_| is_requested(TransportKind::Stdio))) {
        (Some(remote), _) => resolver.resolve_remote_server(remote)?,
        (None, Some((package, runner))) => resolver.resolve_package(package, runner)?,
        (None, None) => return Err(record.to_unsupported_error()),
    };
    if !resolver.missing_keys.is_empty() {
        let keys = join_quoted(&resolver.missing_keys);
        return Err(Error::new_invalid(format!("`{}` requires a value for {keys}", record.name))
            .hint("pass each with `-e KEY=VALUE`"));
    }
    options.apply(&mut definition, |key| resolver.consumed_keys.contains(key))?;
    definition.name = Name::slugify(short_name);
    definition.declared_secrets = resolver.secrets;
    Ok(definition)
}

impl Record {
    fn to_unsupported_error(&self) -> Error {
        let packages = self.packages.iter().flatten().map(|package| &package.registry_type);
        let offered_names =
            join_quoted(packages.chain(self.remotes.iter().flatten().map(|remote| &remote.kind)));
        let error = match offered_names.as_str() {
            "" => Error::new_invalid(format!("`{}` has no package and no remote", self.name)),
            _ => Error::new_invalid(format!("`{}` offers only {offered_names}", self.name)).hint(
                "supported are remotes, and `npm`, `pypi`, `nuget` and `oci` packages \
                 that use stdio and have no `fileSha256`",
            ),
        };
        self.website_url.iter().fold(error, |error, url| error.hint(format!("see {url}")))
    }
}

impl Transport {
    fn parse_kind(&self) -> Option<TransportKind> {
        match self.kind.as_str() {
            "streamable-http" | "streamable" | "http" => Some(TransportKind::Http),
            "sse" => Some(TransportKind::Sse),
            _ => None,
        }
    }
}

/// The program that starts the packages of one registry type.
struct Runner {
    registry_type: &'static str,
    words: &'static [&'static str],
    /// The option that selects another registry, and the domain label of the default one.
    registry_option: Option<(&'static str, &'static str)>,
}

const RUNNERS: &[Runner] = &[
    Runner {
        registry_type: "npm",
        words: &["npx", "-y"],
        registry_option: Some(("--registry", "npmjs")),
    },
    Runner { registry_type: "pypi", words: &["uvx"], registry_option: Some(("--index", "pypi")) },
    Runner {
        registry_type: "nuget",
        words: &["dnx", "--yes"],
        registry_option: Some(("--source", "nuget")),
    },
    Runner { registry_type: "oci", words: &["docker", "run", "-i", "--rm"], registry_option: None },
];

impl Package {
    /// Finds the package's runner. No runner verifies a digest or supports a network transport.
    fn find_runner(&self) -> Option<&'static Runner> {
        let is_supported =
            self.transport.as_ref().is_none_or(|transport| transport.kind == "stdio")
                && self.file_sha256.is_none()
                && self.identifier.starts_with(|first: char| first != '-');
        RUNNERS.iter().find(|runner| is_supported && runner.registry_type == self.registry_type)
    }

    fn format_reference(&self) -> String {
        let last_segment = self.identifier.rsplit('/').next().unwrap_or_default();
        match (&self.version, self.registry_type.as_str()) {
            (Some(version), "oci") if !last_segment.contains(':') => {
                format!("{}:{version}", self.identifier)
            }
            (None, _) | (_, "oci") => self.identifier.clone(),
            (Some(version), _) => format!("{}@{version}", self.identifier),
        }
    }
}

/// The resolver of a record's inputs, from the options, the defaults, or else by reference.
struct InputResolver<'a> {
    server_name: &'a str,
    options: &'a DefinitionOptions,
    consumed_keys: BTreeSet<String>,
    missing_keys: BTreeSet<String>,
    secrets: Vec<(String, String)>,
}

impl<'a> InputResolver<'a> {
    fn new(server_name: &'a str, options: &'a DefinitionOptions) -> Self {
        let (consumed_keys, missing_keys, secrets) = Default::default();
        Self { server_name, options, consumed_keys, missing_keys, secrets }
    }

    fn resolve_remote_server(&mut self, remote: &Transport) -> Result<ServerDefinition> {
        let url = self.expand_placeholders(&remote.url, &remote.variables, true)?;
        let mut definition =
            ServerDefinition::new_remote(url.unwrap_or_default(), remote.parse_kind());
        for header in &remote.headers {
            let mut header_options = self.options.headers.iter();
            if !header_options.any(|(name, _)| name.eq_ignore_ascii_case(&header.name)) {
                let value = self.resolve_input(&header.name, header, header.is_required)?;
                definition.entries.extend(value.map(|value| (header.name.clone(), value)));
            }
        }
        Ok(definition)
    }

    fn resolve_package(&mut self, package: &Package, runner: &Runner) -> Result<ServerDefinition> {
        let mut env = Vec::new();
        for input in &package.environment_variables {
            let variable = to_variable_name(&input.name);
            let value =
                self.resolve_with_variable(&input.name, &variable, input, input.is_required)?;
            env.extend(value.map(|value| (input.name.clone(), value)));
        }
        let mut argv: Vec<_> = runner.words.iter().map(|word| (*word).to_owned()).collect();
        if let (Some((option, label)), Some(url)) =
            (runner.registry_option, &package.registry_base_url)
            && !url
                .split('/')
                .nth(2)
                .is_some_and(|host| host.rsplit('.').take(2).eq(["org", label]))
        {
            argv.extend([option.to_owned(), escape_literal(url)]);
        }
        let runtime_arguments = self.resolve_arguments(&package.runtime_arguments)?;
        // Many records repeat the runner's own arguments.
        argv.extend(runtime_arguments.into_iter().filter(|word| !runner.words.contains(&&**word)));
        let arguments = self.resolve_arguments(&package.package_arguments)?;
        if runner.registry_type == "oci" {
            let variable_options = self.options.variables.iter();
            let extra_variables =
                variable_options.filter(|(key, _)| !self.consumed_keys.contains(key));
            argv.extend(
                env.iter().chain(extra_variables).flat_map(|(key, _)| ["-e".into(), key.clone()]),
            );
        }
        argv.push(escape_literal(&package.format_reference()));
        if runner.registry_type == "nuget" && !arguments.is_empty() {
            argv.push("--".to_owned());
        }
        argv.extend(arguments);
        Ok(ServerDefinition { entries: env, ..ServerDefinition::new(Endpoint::Local(argv)) })
    }

    fn resolve_arguments(&mut self, inputs: &[Input]) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for input in inputs {
            let option = Some(&input.name).filter(|_| input.kind == "named");
            let key = option.map_or(input.value_hint.as_str(), |name| name.trim_start_matches('-'));
            if let Some(value) = self.resolve_input(key, input, input.is_required)? {
                words.extend(option.map(|name| escape_literal(name)).into_iter().chain([value]));
            }
        }
        Ok(words)
    }

    fn resolve_input(
        &mut self,
        key: &str,
        input: &Input,
        is_required: bool,
    ) -> Result<Option<String>> {
        let variable = to_variable_name(&format!("{}_{key}", self.server_name));
        self.resolve_with_variable(key, &variable, input, is_required)
    }

    /// Returns the template for `input`, unless it is optional and has no value. `-e` sets it by
    /// `key`, and `variable` is the name by which it is referenced if it is a secret.
    fn resolve_with_variable(
        &mut self,
        key: &str,
        variable: &str,
        input: &Input,
        is_required: bool,
    ) -> Result<Option<String>> {
        let reference = format!("${{{variable}}}");
        if let Some((_, value)) = self.options.variables.iter().rfind(|(name, _)| name == key) {
            self.consumed_keys.insert(key.to_owned());
            if !input.is_secret || value.contains("${") {
                return Ok(Some(value.clone()));
            }
            self.secrets.push((variable.to_owned(), value.clone()));
            return Ok(Some(reference));
        }
        if let Some(value) = &input.value {
            let text = format_scalar("value", value)?;
            return self.expand_placeholders(&text, &input.variables, is_required);
        }
        if let Some(default) = &input.default {
            return Ok(Some(escape_literal(&format_scalar("default", default)?)));
        }
        if is_required && !input.is_secret {
            self.missing_keys.insert(key.to_owned());
        }
        Ok(is_required.then_some(reference))
    }

    /// Replaces each `{key}` of `variables` in `text`. Returns `None` if an optional variable is
    /// unset.
    fn expand_placeholders(
        &mut self,
        text: &str,
        variables: &BTreeMap<String, Input>,
        is_required: bool,
    ) -> Result<Option<String>> {
        let mut parts = text.split('{');
        let mut template = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let placeholder = part.split_once('}');
            match placeholder.and_then(|(key, rest)| Some((key, variables.get(key)?, rest))) {
                Some((key, input, rest)) => {
                    let is_required = is_required || input.is_required;
                    let Some(value) = self.resolve_input(key, input, is_required)? else {
                        return Ok(None);
                    };
                    template.extend([&value, rest]);
                }
                None if template.ends_with('$') => template.extend(["${", part]),
                None => template.extend(["{", part]),
            }
            if template.len() as u64 > super::MAX_DEFINITION_BYTES {
                return Err(Error::new_invalid(
                    "a value of the `server.json` expands to over 1 MiB",
                ));
            }
        }
        Ok(Some(template))
    }
}

/// Escapes a publisher's `text`, which must not refer to the user's variables.
fn escape_literal(text: &str) -> String {
    text.replace("${", "$${")
}
