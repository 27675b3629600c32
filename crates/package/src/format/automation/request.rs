//! Builds the body of the request that creates an automation.

use serde::Serialize;
use serde_json::Value;

use super::{
    form::Form,
    model::{Bundle, Entry, Mode, Setup},
};
use crate::syntax::Node;

/// The placeholder for `tarball_path` until the tarball has been uploaded.
const PLACEHOLDER_UPLOAD: &str = "oh-internal://uploads/00000000-0000-0000-0000-000000000000";

/// The providers whose repositories every deployment clones.
const DEFAULT_REPO_PROVIDERS: [&str; 3] = ["github", "gitlab", "bitbucket"];

/// A request that creates an automation. It serializes as its body.
#[derive(Debug, Serialize)]
pub struct CreateRequest {
    name: String,
    #[serde(flatten)]
    payload: Payload,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Value>,
    trigger: Trigger,
    #[serde(skip_serializing_if = "Option::is_none")]
    template: Option<Provenance>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Payload {
    Prompt {
        prompt: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        plugins: Option<Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        repos: Vec<Repo>,
    },
    Bundle {
        tarball_path: String,
        entrypoint: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        setup_script_path: Option<Value>,
    },
}

#[derive(Debug, Serialize)]
struct Repo {
    url: String,
    provider: Option<String>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    branch: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Trigger {
    Cron {
        #[serde(skip_serializing_if = "Option::is_none")]
        schedule: Option<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        timezone: Option<Value>,
    },
    Event {
        source: Option<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        on: Option<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        filter: Option<String>,
    },
}

/// The entry and configuration that an automation was created from.
#[derive(Debug, Serialize)]
struct Provenance {
    id: String,
    version: String,
    config: Value,
}

impl CreateRequest {
    /// Returns the URL path that the request is posted to.
    pub fn endpoint(&self) -> &'static str {
        match self.payload {
            Payload::Prompt { plugins: None, .. } => "/v1/preset/prompt",
            Payload::Prompt { .. } => "/v1/preset/plugin",
            Payload::Bundle { .. } => "/v1",
        }
    }

    /// Replaces the upload path with its placeholder, since a preflight precedes the upload.
    pub fn clear_upload(&mut self) {
        self.set_upload(PLACEHOLDER_UPLOAD);
    }

    /// Sets the upload path of the tarball. Returns `false` if the request has no tarball.
    pub fn set_upload(&mut self, path: &str) -> bool {
        let Payload::Bundle { tarball_path, .. } = &mut self.payload else { return false };
        path.clone_into(tarball_path);
        true
    }
}

/// The inputs from which a request is built.
pub(super) struct RequestBuilder<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) setup: &'a Setup<'a>,
    pub(super) form: &'a Form<'a>,
    /// The providers whose repositories the deployment clones, if it reports them.
    pub(super) repo_providers: Option<&'a [String]>,
}

impl RequestBuilder<'_> {
    /// Builds the request, or returns `None` for an assisted setup.
    pub(super) fn build(&self) -> Option<CreateRequest> {
        match &self.setup.mode {
            Mode::Prompt { prompt, plugins } => Some(self.build_prompt_request(*prompt, *plugins)),
            Mode::Upload(action) => Some(self.build_upload_request(*action)),
            Mode::Bundle(bundle) => Some(self.build_bundle_request(bundle)),
            Mode::Assisted => None,
        }
    }

    fn build_prompt_request(&self, prompt: Node<'_>, plugins: Option<Node<'_>>) -> CreateRequest {
        let branch = self.form.get_values("ref").first().map(|name| (*name).to_owned());
        let new_repo = |url: &str| Repo {
            url: url.to_owned(),
            provider: self.get_provider(),
            branch: branch.clone(),
        };
        let is_cloned = self.get_provider().is_some_and(|provider| match self.repo_providers {
            Some(providers) => providers.contains(&provider),
            None => DEFAULT_REPO_PROVIDERS.contains(&provider.as_str()),
        });
        let repos =
            self.get_repositories().into_iter().filter(|_| is_cloned).map(new_repo).collect();
        let plugins = plugins.map(|template| self.form.render_config(template.value));
        let template = self
            .entry
            .root
            .get_str("version")
            .map(|version| (version, self.form.values.clone().into()));
        self.build_request(
            Payload::Prompt { prompt: self.form.render_text(prompt.value), plugins, repos },
            template,
        )
    }

    fn build_upload_request(&self, action: Node<'_>) -> CreateRequest {
        let render_field =
            |key| action.get(key).map(|template| self.form.render_text(template.value));
        let payload = Payload::Bundle {
            tarball_path: render_field("tarballPath").unwrap_or_default(),
            entrypoint: render_field("entrypoint").into(),
            setup_script_path: render_field("setupScript")
                .filter(|path| !path.is_empty())
                .map(Value::from),
        };
        self.build_request(payload, None)
    }

    fn build_bundle_request(&self, bundle: &Bundle<'_>) -> CreateRequest {
        let payload = Payload::Bundle {
            tarball_path: PLACEHOLDER_UPLOAD.to_owned(),
            entrypoint: bundle.entrypoint.value.clone(),
            setup_script_path: bundle.setup_script.map(|script| script.value.clone()),
        };
        let template = (bundle.version, self.form.render_config(bundle.config.value));
        let request = self.build_request(payload, Some(template));
        CreateRequest { model: None, timeout: bundle.timeout.map(Value::from), ..request }
    }

    fn build_request(&self, payload: Payload, template: Option<(&str, Value)>) -> CreateRequest {
        let title = self.entry.name;
        let name = match self.get_repositories()[..] {
            _ if let [name] = self.form.get_values("name")[..] => name.to_owned(),
            [] => title.to_owned(),
            [repository] => format!("{title} - {repository}"),
            ref repos => format!("{title} - {} repositories", repos.len()),
        };
        let template = template.map(|(version, config)| Provenance {
            id: self.entry.id.to_owned(),
            version: version.to_owned(),
            config,
        });
        let (model, timeout) = (self.form.get_value("model"), self.form.get_value("timeout"));
        CreateRequest { name, payload, model, timeout, trigger: self.build_trigger(), template }
    }

    fn build_trigger(&self) -> Trigger {
        let get_value = |name: &str| {
            let is_trigger_field =
                self.setup.fields.iter().any(|field| field.is_trigger && field.name == name);
            self.form.get_value(name).filter(|_| is_trigger_field)
        };
        if self.setup.has_trigger("event") {
            let filter = self.setup.filter().map(|filter| self.form.render_filter(filter.value));
            Trigger::Event {
                source: get_value("source").or_else(|| self.get_provider().map(Value::from)),
                on: get_value("on"),
                filter: filter.filter(|filter| !filter.trim().is_empty()),
            }
        } else {
            Trigger::Cron { schedule: get_value("schedule"), timezone: get_value("timezone") }
        }
    }

    fn get_repositories(&self) -> Vec<&str> {
        self.setup
            .find_repo_picker()
            .map(|picker| self.form.get_values(picker.name))
            .unwrap_or_default()
    }

    fn get_provider(&self) -> Option<String> {
        self.setup.find_repo_picker()?.spec.provider.map(str::to_owned)
    }
}
