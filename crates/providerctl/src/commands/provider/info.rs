//! Implements `providerctl provider info` and `provider list`.

use std::path::PathBuf;

use diagnostics::Result;
use harness::Layout;
use package::Name;
use protocol::TargetScope;
use provider_client::{self, Grant, RegisteredProvider};
use serde::Serialize;
use serde_json::json;
use workspace::Dirs;

use crate::{
    Exit,
    context::Context,
    render,
    ui::{BOLD, DIM, StyledText},
};

/// The details of a registered provider.
#[derive(Serialize)]
pub(super) struct Description<'a> {
    #[serde(flatten)]
    provider: &'a RegisteredProvider,
    executable: PathBuf,
    grant: Grant,
    /// The harness layout, unless it is built in.
    layout: Option<Layout>,
}

impl<'a> Description<'a> {
    pub(super) fn load(provider: &'a RegisteredProvider, dirs: &Dirs) -> Result<Self> {
        let is_custom = |layout: &Layout| harness::get_builtin_layout(layout.id.as_str()).is_none();
        let layout = provider_client::find_layout(dirs, &provider.harness)?.filter(is_custom);
        let grant = Grant::load(dirs, provider.id.as_str());
        Ok(Self { provider, executable: provider.get_executable_path(dirs), grant, layout })
    }

    pub(super) fn render(&self, buf: &mut StyledText) {
        let RegisteredProvider { id, harness, digest, info, .. } = self.provider;
        buf.push_styled(BOLD, id).push_line(format!(" {}, for {harness}", info.provider_version));
        let mut add_row = |label: &str, value: String| {
            buf.push_styled(DIM, format!("  {label:<11}")).push_line(value)
        };
        add_row("digest", digest.to_string());
        add_row("admitted", describe_admission(self.provider));
        add_row("access", self.grant.describe_access().to_owned());
        if let Some(layout) = &self.layout {
            add_row("home", format!("~/{}", layout.home.path));
        }
        for profile in info.profiles().filter(|profile| !profile.native_namespaces.is_empty()) {
            add_row(
                &TargetScope::format_name(profile.target_scope),
                render::join(&profile.native_namespaces),
            );
        }
        add_row("operations", render::join(&info.supported_operations));
    }
}

fn describe_admission(provider: &RegisteredProvider) -> String {
    provider
        .signer
        .map_or_else(|| "by its pinned digest".to_owned(), |key| format!("by a release from {key}"))
}

pub(super) fn print_info(id: &Name, context: &Context) -> Result<Exit> {
    let dirs = context.resolve_dirs()?;
    let provider = RegisteredProvider::load(&dirs, id)?;
    let description = Description::load(&provider, &dirs)?;
    context.ui.print_result(&description, |buf| description.render(buf));
    Ok(Exit::Success)
}

pub(super) fn list_providers(context: &Context) -> Result<Exit> {
    let providers = RegisteredProvider::load_all(&context.resolve_dirs()?)?;
    context.ui.print_result(
        &json!({ "providers": providers, "built_in": harness::BUILTIN_IDS }),
        |buf| {
            let width =
                providers.iter().map(|provider| provider.id.as_str().len()).max().unwrap_or(0);
            for provider @ RegisteredProvider { id, harness, info, .. } in &providers {
                buf.push_styled(BOLD, format!("{id:<width$}"));
                buf.push_line(format!(
                    "  {}  for {harness}, admitted {}",
                    info.provider_version,
                    describe_admission(provider)
                ));
            }
            if providers.is_empty() {
                buf.push_line("no third-party provider is registered");
            }
            buf.push_styled(DIM, format!("built in: {}", harness::BUILTIN_IDS.join(", ")))
                .end_line();
        },
    );
    Ok(Exit::Success)
}
