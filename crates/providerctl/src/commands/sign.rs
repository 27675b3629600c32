//! Implements `providerctl sign`.

use std::{env, path::PathBuf};

use diagnostics::{Code, Error, ErrorKind, Result};
use package::{Name, PrivateKey, secret};
use providerctl_fs::durable;
use serde_json::json;
use workspace::keys;

use super::{key::open_key_store, validate::load_package};
use crate::{Exit, context::Context, ui::pluralize};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl sign . --key release")]
pub(crate) struct Args {
    /// The package's directory, or a plugin manifest
    path: PathBuf,
    #[command(flatten)]
    key: KeyArgs,
}

// Options that select the private key.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct KeyArgs {
    /// Sign with the stored key of this name
    #[arg(long, value_name = "NAME")]
    key: Option<Name>,
    /// Sign with the PKCS#8 PEM key in this environment variable
    #[arg(long, value_name = "VARIABLE")]
    key_env: Option<String>,
}

impl KeyArgs {
    pub(super) fn load(&self, context: &Context) -> Result<PrivateKey> {
        if let Some(name) = &self.key {
            return keys::load(&open_key_store(context)?, name);
        }
        // Errors omit the argument, because it may be the key itself, passed by mistake.
        let create_key_error = |cause: String| {
            Error::new(
                ErrorKind::Invalid,
                format!("the variable that `--key-env` names is {cause}"),
            )
            .hint("pass the name of a variable that contains the whole `.pem` file of the key")
        };
        let text = self
            .key_env
            .as_ref()
            .and_then(|name| env::var(name).ok())
            .filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| create_key_error("not set".to_owned()))?;
        PrivateKey::from_pem(&text).map_err(|cause| create_key_error(cause.to_string()))
    }
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let key = args.key.load(context)?;
    let package = load_package(&args.path, context)?.package;
    let secret_diagnostics = package
        .iter_diagnostics()
        .filter(|diagnostic| diagnostic.code == Some(Code::LiteralSecret))
        .cloned();
    let secret_diagnostics = secret_diagnostics.chain(secret::find_leaks_in_package(&args.path));
    Error::check_problems(ErrorKind::Refused, secret_diagnostics.collect())?;
    let signed_package = package::sign(&args.path, package.format, &key)?;
    durable::stage_file(&signed_package.file, signed_package.text.as_bytes(), 0o644)?;
    durable::publish_file(&signed_package.file)?;
    signed_package.warnings.iter().for_each(|warning| context.ui.warn(warning));
    let report = json!({ "file": signed_package.file.to_string_lossy(), "files": signed_package.file_count, "signer": key.public_key(), "warnings": signed_package.warnings });
    context.ui.print_summary(&report, |buf| {
        buf.push(format!("signed {} in ", pluralize(signed_package.file_count, "file")))
            .push_path(&signed_package.file)
            .end_line();
        buf.push_hint(format!("its users run `providerctl trust add NAME {}`", key.public_key()));
    });
    Ok(Exit::Success)
}
