//! Implements `providerctl verify`.

use std::path::PathBuf;

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{Name, PublicKey};
use serde::Serialize;
use workspace::{KeyStatus, Policy, TrustStore};

use super::validate::load_package;
use crate::{Exit, context::Context, ui::SUCCESS};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl verify ../team")]
pub(crate) struct Args {
    /// The package's directory, its manifest, or an npm tarball
    path: PathBuf,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Unsigned,
    Invalid,
    UnknownKey,
    Revoked,
    Trusted,
}

#[derive(Serialize)]
struct VerifyReport {
    outcome: Outcome,
    signer: Option<PublicKey>,
    /// The name of the signer in the trust store.
    name: Option<Name>,
    /// Present unless the outcome is `trusted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let machine = context.load_machine()?;
    let (policy, trust) = (Policy::load(&machine)?, TrustStore::load(&machine.dirs)?);
    let loaded_package = load_package(&args.path, context)?;
    let signer = loaded_package.signature.signer();
    let (outcome, problem) = match (signer, loaded_package.signature.to_error()) {
        (Some(key), _) => check_signer(&key, &policy, &trust),
        (None, Some(problem)) => (Outcome::Invalid, Some(problem)),
        (None, None) => {
            let hint = "its author can sign it with `providerctl sign`";
            (Outcome::Unsigned, Some(Diagnostic::error("the package is unsigned").hint(hint)))
        }
    };
    let error = problem
        .map(|problem| Error::from_diagnostic(ErrorKind::Refused, problem.in_file(&args.path)));
    let report = VerifyReport {
        outcome,
        signer,
        name: signer.and_then(|key| trust.find_name(&key).cloned()),
        error,
    };
    if let Some(error) = report.error.clone().filter(|_| !context.options.json) {
        return Err(error);
    }
    context.ui.print_summary(&report, |buf| {
        buf.push(args.path.display()).push(": ").push_styled(SUCCESS, "trusted");
        if let Some((name, key)) = report.name.as_ref().zip(signer) {
            buf.push_line(format!(", signed by `{name}` ({key})"));
        }
    });
    Ok(if report.error.is_none() { Exit::Success } else { Exit::Failed })
}

fn check_signer(
    key: &PublicKey,
    policy: &Policy,
    trust: &TrustStore,
) -> (Outcome, Option<Diagnostic>) {
    match policy.get_key_status(trust, key) {
        KeyStatus::Trusted(_) => (Outcome::Trusted, None),
        KeyStatus::Revoked => {
            let error = Diagnostic::error(format!("the package is signed by a revoked key, {key}"));
            (
                Outcome::Revoked,
                Some(error.hint("ask its author for a version signed with another key")),
            )
        }
        KeyStatus::Unknown => {
            let hint = match trust.get_key_status(key) {
                KeyStatus::Trusted(name) => {
                    format!(
                        "the key is trusted as `{name}`, but a policy's `trusted-keys` excludes it"
                    )
                }
                _ => format!(
                    "once its author confirms the key, run `providerctl trust add NAME {key}`"
                ),
            };
            let error = Diagnostic::error(format!(
                "the package is intact, but signed by an unknown key, {key}"
            ));
            (Outcome::UnknownKey, Some(error.hint(hint)))
        }
    }
}
