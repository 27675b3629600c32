//! Implements `providerctl key`.

use std::path::PathBuf;

use diagnostics::Result;
use package::{Name, PrivateKey, PublicKey};
use serde::Serialize;
use serde_json::json;
use workspace::{Dirs, keys};

use crate::{Exit, context::Context, ui::BOLD};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl key generate release")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Generate an Ed25519 key, in a file that only you can read
    #[command(after_help = "Example:\n  providerctl key generate release")]
    Generate {
        /// The key name
        name: Name,
    },
    /// Print the public key on one line, for `trust add` and `signer`
    #[command(after_help = "Example:\n  providerctl key export release")]
    Export {
        /// The key name
        name: Name,
    },
    /// List your keys
    #[command(after_help = "Example:\n  providerctl key list")]
    List,
}

#[derive(Serialize)]
struct Key {
    name: Name,
    public_key: PublicKey,
    path: PathBuf,
}

impl Key {
    fn new(dirs: &Dirs, name: Name, private_key: &PrivateKey) -> Self {
        Self { public_key: private_key.public_key(), path: keys::get_path(dirs, &name), name }
    }

    fn load(dirs: &Dirs, name: Name) -> Result<Self> {
        keys::load(dirs, &name).map(|private_key| Self::new(dirs, name, &private_key))
    }
}

/// Migrates the keys that an earlier version stored, and returns the base directories.
pub(super) fn open_key_store(context: &Context) -> Result<Dirs> {
    let dirs = context.resolve_dirs()?;
    keys::migrate(&dirs)?.iter().for_each(|notice| context.ui.warn(notice));
    Ok(dirs)
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let dirs = open_key_store(context)?;
    match args.action {
        Action::Generate { name } => {
            let private_key = keys::generate(&dirs, &name)?;
            let key = Key::new(&dirs, name, &private_key);
            context.ui.print_summary(&key, |buf| {
                buf.push("generated key ")
                    .push_styled(BOLD, &key.name)
                    .push(" in ")
                    .push_path(&key.path)
                    .end_line();
                buf.push("public key: ").push_line(key.public_key);
                buf.push_hint(format!(
                    "sign a package with `providerctl sign PATH --key {}`",
                    key.name
                ));
            });
        }
        Action::Export { name } => {
            let key = Key::load(&dirs, name)?;
            context.ui.print_result(&key, |buf| buf.push_line(key.public_key));
        }
        Action::List => {
            let entries = keys::list_names(&dirs)?.into_iter().map(|name| Key::load(&dirs, name));
            let entries = entries.collect::<Result<Vec<_>>>()?;
            context.ui.print_result(&json!({ "keys": entries }), |buf| {
                for key in &entries {
                    buf.push(key.public_key).push("  ").push_styled(BOLD, &key.name).end_line();
                }
                if entries.is_empty() {
                    buf.push_line("you have no keys");
                    buf.push_hint("generate one with `providerctl key generate NAME`");
                }
            });
        }
    }
    Ok(Exit::Success)
}
