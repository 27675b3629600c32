//! The built-in providers, which serve a harness layout through the SDK.

use std::{env, ffi::OsString, path::Path, process::ExitCode};

use diagnostics::{Error, Result};
use harness::Layout;
use providerctl_sdk::{Declaration, Provider};

use crate::{Exit, options::GlobalOptions, ui::Ui};

struct Builtin(Layout);

impl Provider for Builtin {
    fn declaration(&self) -> Declaration {
        self.0.build_declaration()
    }

    fn layout(&self) -> Option<String> {
        serde_json::to_string(&self.0).ok()
    }
}

/// Serves a request if the process arguments are `provider serve HARNESS ...`. Every apply starts
/// several such processes, so this path skips the command-line parser.
pub(crate) fn serve_if_requested() -> Option<ExitCode> {
    let mut args = env::args_os().skip(1);
    let is_requested = args.next()? == "provider" && args.next()? == "serve";
    let harness = args.next()?.into_string().ok().filter(|arg| !arg.starts_with('-'))?;
    is_requested.then(|| serve_harness(&harness, args))
}

/// Serves one request as the provider of `harness`: a built-in id or the path of a layout file.
pub(crate) fn serve_harness(harness: &str, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    match load_layout(harness) {
        Ok(layout) => providerctl_sdk::serve_args(&Builtin(layout), args),
        Err(error) => {
            Ui::new(&GlobalOptions::default()).print_error(&error);
            ExitCode::from(Exit::Failed as u8)
        }
    }
}

fn load_layout(harness: &str) -> Result<Layout> {
    if harness.contains('/') {
        return provider_client::read_layout(Path::new(harness));
    }
    harness::get_builtin_layout(harness).cloned().ok_or_else(|| {
        Error::new_invalid(format!("there is no built-in provider `{harness}`"))
            .hint(format!("pass one of {}, or a layout file", harness::BUILTIN_IDS.join(", ")))
    })
}
