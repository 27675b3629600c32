//! Populates an automation's form and renders the request for the automation service.

use std::path::Path;

use diagnostics::{Diagnostic, join_quoted};
use serde::Deserialize;

use super::{
    MANIFEST_FILE, check_entry,
    form::Form,
    model::{Bundle, Entry, Setup},
    reply::Reply,
    repository::Repository,
    request::{CreateRequest, RequestBuilder},
    tarball,
};
use crate::{
    format::validation::get_children, signature::DetachedSignature, tree::open_local_package,
};

/// An automation whose form has been populated.
#[derive(Debug)]
pub struct Automation {
    /// The id of the catalog entry.
    pub id: String,
    /// The request that creates the automation; `None` for an assisted setup.
    pub request: Option<CreateRequest>,
    /// The first message of a conversation that sets up the automation instead.
    pub message: Option<String>,
    /// The gzipped tarball of a bundle, or the error from packing it.
    pub tarball: Option<Result<Vec<u8>, Diagnostic>>,
}

/// The features and trigger kinds that a deployment of the automation service supports.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    features: Vec<String>,
    trigger_kinds: Vec<String>,
    repo_providers: Option<Vec<String>>,
}

/// The choices that a user makes in an automation's form.
#[derive(Debug, Default)]
pub struct FormInput {
    /// Pairs of field name and value.
    pub fields: Vec<(String, String)>,
    /// The kind of trigger; by default, the first that has all of `fields`.
    pub trigger: Option<String>,
    /// The kind of action; by default, the first that has all of `fields`.
    pub action: Option<String>,
}

impl Automation {
    /// Renders the entry at `path` with `input`. Fails if `deployment` cannot run the entry or if
    /// `reply` contains errors.
    pub fn render(
        path: &Path,
        input: &FormInput,
        deployment: Option<&Capabilities>,
        reply: Option<&Reply>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let (files, _) = open_local_package(path).map_err(|error| vec![error])?;
        if let Some(problem) = DetachedSignature::find_nearest_signature(&files)
            .and_then(|detached| detached.signature.to_error())
        {
            return Err(vec![problem]);
        }
        let document = files
            .read_json(MANIFEST_FILE)
            .map_err(|error| vec![error.hint("name the directory of one automation")])?;
        let repository = Repository::locate(&files);
        let (entry, _) = check_entry(&document, &files, &repository)?;
        if entry.setups.is_empty() {
            let error = entry
                .root
                .error(format!("`{}` has no `setup`, so there is nothing to render", entry.id));
            return Err(vec![
                error.hint("install it with `providerctl add`: its skill builds the automation"),
            ]);
        }
        let setup = input.select_setup(&entry, deployment).map_err(|error| vec![error])?;
        let form = Form::from_inputs(&entry, setup, &input.fields)?;
        let repo_providers = deployment.and_then(|deployment| deployment.repo_providers.as_deref());
        let builder = RequestBuilder { entry: &entry, setup, form: &form, repo_providers };
        let errors = reply.map(|reply| reply.to_diagnostics(&builder)).unwrap_or_default();
        if !errors.is_empty() {
            return Err(errors);
        }
        let pack_bundle = |bundle: &Bundle<'_>| {
            tarball::pack(bundle, &form.render_config(bundle.config.value), &repository)
        };
        let (request, tarball) = (builder.build(), setup.bundle().map(pack_bundle));
        let message = setup.node.get("message").map(|message| form.render_text(message.value));
        Ok(Self { id: entry.id.to_owned(), request, message, tarball })
    }
}

impl FormInput {
    /// Selects the setup of `entry` that has the most of `fields`, preferring a setup that
    /// `deployment` supports.
    fn select_setup<'e, 'a>(
        &self,
        entry: &'e Entry<'a>,
        deployment: Option<&Capabilities>,
    ) -> Result<&'e Setup<'a>, Diagnostic> {
        let is_selected = |setup: &&Setup<'_>| {
            self.trigger.as_ref().is_none_or(|kind| setup.has_trigger(kind))
                && self
                    .action
                    .as_ref()
                    .is_none_or(|kind| setup.action.is_some_and(|action| action.key == kind))
        };
        let check_support = |setup: &Setup<'_>| deployment?.check_support(entry, setup);
        let preferred_setup = entry.setups.iter().filter(is_selected).min_by_key(|setup| {
            let unknown_fields = self.fields.iter().filter(|(name, _)| !setup.has_field(name));
            (unknown_fields.count(), check_support(setup).is_some())
        });
        let setup = preferred_setup.ok_or_else(|| {
            let choices = entry.setups.iter().map(|setup| {
                let action = setup.action.map(|action| format!("--action {}", action.key));
                let triggers = setup.triggers.iter().map(|node| format!("--trigger {}", node.key));
                action.into_iter().chain(triggers).collect::<Vec<_>>().join(" ")
            });
            let error = Diagnostic::error(format!("`{}` has no such trigger or action", entry.id));
            match join_quoted(choices.filter(|choice| !choice.is_empty())) {
                choices if choices.is_empty() => error.hint("omit `--trigger` and `--action`"),
                choices => error.hint(format!("pass one of {choices}")),
            }
        })?;
        check_support(setup).map_or(Ok(setup), Err)
    }
}

impl Capabilities {
    fn check_support(&self, entry: &Entry<'_>, setup: &Setup<'_>) -> Option<Diagnostic> {
        let is_missing = |supported_names: &[String], required_name: &str| {
            !supported_names.iter().any(|name| name == required_name)
        };
        let action_features =
            setup.action.into_iter().flat_map(|node| get_children(node, "features"));
        let features = (entry.features.iter().copied())
            .chain(action_features.filter_map(|feature| feature.value.as_str()))
            .filter(|name| is_missing(&self.features, name));
        let triggers = setup.triggers.iter().map(|trigger| trigger.key);
        let missing_features: Vec<_> =
            features.chain(triggers.filter(|kind| is_missing(&self.trigger_kinds, kind))).collect();
        (!missing_features.is_empty()).then(|| {
            Diagnostic::error(format!(
                "`{}` requires features or triggers that the deployment does not support: {}",
                entry.id,
                join_quoted(missing_features)
            ))
            .hint("`--message` prints the prompt for an interactive setup instead")
        })
    }
}
