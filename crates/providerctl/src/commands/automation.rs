//! Implements `providerctl automation`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use package::{Automation, CreateRequest, FormInput};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl automation render automations/catalog/triage --set repository=acme/app"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Validate an automation's form, and print the request body that creates the automation
    #[command(
        after_help = "Example:\n  providerctl automation render automations/catalog/triage --set repository=acme/app"
    )]
    Render(Render),
}

#[derive(clap::Args)]
struct Render {
    /// The directory of the catalog entry
    dir: PathBuf,
    /// Set a form field; repeat the option, or use commas, for a list of repositories
    #[arg(long, value_name = "FIELD=VALUE", value_parser = parse_field)]
    set: Vec<(String, String)>,
    /// Select the trigger, `cron` or `event` [default: the first that has every `--set` field]
    #[arg(long, value_name = "KIND")]
    trigger: Option<String>,
    /// Select the action, `prompt`, `plugin` or `upload` [default: the first that has every `--set` field]
    #[arg(long, value_name = "KIND")]
    action: Option<String>,
    /// Also write a bundle's tarball, as `ID.tar.gz` in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The `tarball_path` that uploading the tarball returned
    #[arg(long, value_name = "URL")]
    tarball_path: Option<String>,
    /// Print the request body that only validates the automation
    #[arg(long)]
    preflight: bool,
    /// Print the setup message for a conversation instead
    #[arg(long, conflicts_with_all = ["preflight", "capabilities"])]
    message: bool,
    /// Fail unless this response of `GET /v1/capabilities` lists every required capability
    #[arg(long, value_name = "FILE")]
    capabilities: Option<PathBuf>,
    /// Map the errors in this service response to form fields
    #[arg(long, value_name = "FILE")]
    reply: Option<PathBuf>,
}

fn parse_field(text: &str) -> Result<(String, String), &'static str> {
    let (field, value) = text.split_once('=').ok_or("expected `FIELD=VALUE`")?;
    Ok((field.to_owned(), value.to_owned()))
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Action::Render(args) = args.action;
    let deployment = args.capabilities.as_deref().map(read_service_response).transpose()?;
    let reply = args.reply.as_deref().map(read_service_response).transpose()?;
    let input = FormInput { fields: args.set, trigger: args.trigger, action: args.action };
    let Automation { id, mut request, message, tarball } =
        Automation::render(&args.dir, &input, deployment.as_ref(), reply.as_ref())
            .map_err(|problems| Error { kind: ErrorKind::Invalid, problems })?;
    let create_missing_error = |item: &str| Error::new_invalid(format!("`{id}` has no {item}"));
    if args.preflight {
        request.iter_mut().for_each(CreateRequest::clear_upload);
    }
    if let Some(path) = &args.tarball_path
        && !request.as_mut().is_some_and(|request| request.set_upload(path))
    {
        return Err(create_missing_error("bundle").hint("omit `--tarball-path`"));
    }
    let body = match request.filter(|_| !args.message) {
        Some(draft) if args.preflight => {
            json!({ "automationId": id, "endpoint": draft.endpoint(), "draft": draft })
        }
        Some(request) => json!(request),
        None if args.preflight => {
            return Err(create_missing_error("request to validate: its setup is assisted"));
        }
        None => json!({ "message": message.ok_or_else(|| create_missing_error("`message`"))? }),
    };
    match (&args.out, tarball) {
        (Some(dir), Some(tarball)) => {
            let (bytes, path) = (tarball?, dir.join(format!("{id}.tar.gz")));
            fs::create_dir_all(dir)
                .and_then(|()| fs::write(&path, bytes))
                .path_context("write", &path)?;
        }
        (Some(_), None) => context
            .ui
            .warn(&Diagnostic::warning(format!("`{id}` has no bundle, so no tarball is written"))),
        (None, _) => {}
    }
    context.ui.print_as_json(&body);
    Ok(Exit::Success)
}

fn read_service_response<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).path_context("read", path)?;
    serde_json::from_slice(&bytes).map_err(|cause| {
        Diagnostic::error(format!("invalid service response: {cause}")).in_file(path).into()
    })
}
