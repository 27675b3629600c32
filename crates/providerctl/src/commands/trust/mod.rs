//! Implements `providerctl trust`.

mod revoke;

use std::{fs, path::Path};

use diagnostics::{Error, IoContext, Result};
use package::{Name, PublicKey};
use serde::Serialize;
use serde_json::json;
use workspace::{KeyStatus, TrustStore};

use crate::{
    Exit,
    context::Context,
    ui::{BOLD, ERROR, SUCCESS},
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl trust add release \"$(providerctl key export release)\""
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Trust a public key
    #[command(after_help = "Example:\n  providerctl trust add acme ed25519:BASE64")]
    Add {
        /// The name to store the key under
        name: Name,
        /// The line that `key export` prints, a public key in PEM, or a file that contains either
        #[arg(allow_hyphen_values = true)]
        public_key: String,
    },
    /// List the keys that you trust or have revoked
    #[command(after_help = "Example:\n  providerctl trust list")]
    List,
    /// Revoke a key, and remove the packages that it has signed from every workspace
    #[command(after_help = "Example:\n  providerctl trust revoke acme")]
    Revoke(revoke::Args),
    /// Remove a key, whether it is trusted or revoked
    #[command(after_help = "Example:\n  providerctl trust remove acme")]
    Remove {
        /// The key's name, or the key itself
        name: String,
    },
}

#[derive(Serialize)]
struct KeyRow<'a> {
    name: Option<&'a Name>,
    public_key: &'a PublicKey,
    revoked: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let dirs = context.resolve_dirs()?;
    match args.action {
        Action::Add { name, public_key } => {
            // Parsed here, because a usage error would echo a private key pasted by mistake.
            let path = Path::new(&public_key);
            let text = match path.is_file() {
                true => fs::read_to_string(path).path_context("read", path)?,
                false => public_key,
            };
            let key = PublicKey::import(text.trim_start_matches('\u{feff}'))
                .map_err(|cause| Error::new_invalid(cause.to_string()))?;
            TrustStore::edit(&dirs, |trust| trust.add(name.clone(), key))?;
            let row = KeyRow { name: Some(&name), public_key: &key, revoked: false };
            context
                .ui
                .print_summary(&row, |buf| buf.push_line(format!("trusting {key} as `{name}`")));
        }
        Action::List => list_keys(&TrustStore::load(&dirs)?, context),
        Action::Revoke(args) => return revoke::run(args, context),
        Action::Remove { name } => {
            let key = TrustStore::edit(&dirs, |trust| trust.remove(&name))?;
            context.ui.print_summary(&json!({ "removed": key }), |buf| {
                buf.push_line(format!("removed {key}"))
            });
        }
    }
    Ok(Exit::Success)
}

fn list_keys(trust: &TrustStore, context: &Context) {
    let to_row = |(public_key, status)| KeyRow {
        name: trust.find_name(public_key),
        public_key,
        revoked: status == KeyStatus::Revoked,
    };
    let rows: Vec<_> = trust.list_keys().map(to_row).collect();
    context.ui.print_result(&json!({ "keys": rows }), |buf| {
        for row in &rows {
            let (style, label) =
                if row.revoked { (ERROR, "revoked") } else { (SUCCESS, "trusted") };
            buf.push_styled(style, label).push("  ").push(row.public_key);
            if let Some(name) = row.name {
                buf.push("  ").push_styled(BOLD, name);
            }
            buf.end_line();
        }
        if rows.is_empty() {
            buf.push_line("you trust no keys");
            buf.push_hint("add a key with `providerctl trust add NAME PUBLIC_KEY`");
        }
    });
}
