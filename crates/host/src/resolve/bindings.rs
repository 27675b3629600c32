//! Resolves a workspace's `[providers]` table to the directories that each provider writes.

use diagnostics::{Diagnostic, ErrorKind, Result};
use harness::SHARED;
use package::Name;
use provider_client::RegisteredProvider;
use workspace::{Dirs, ManifestFile, ProviderBinding};

use crate::target::context::{TargetContext, TargetSet};

/// Resolves the bindings that `manifest` declares.
pub(crate) fn resolve_bindings(
    dirs: &Dirs,
    manifest: &ManifestFile,
    targets: &TargetSet,
) -> Result<Vec<ProviderBinding>> {
    let providers = manifest.manifest.providers.iter();
    let providers: Vec<_> = providers
        .map(|(writer, id)| Ok((writer, load_provider(dirs, manifest, writer, id)?)))
        .collect::<Result<_>>()?;
    let mut bindings: Vec<ProviderBinding> = Vec::new();
    for context in targets.contexts.iter().filter(|_| !providers.is_empty()) {
        let writer = &context.target.harness;
        let binding = match providers.iter().find(|(name, _)| *name == writer) {
            Some((_, provider)) => bind_provider(context, provider),
            // Most harnesses get their skills from the shared directory, and their providers
            // declare it.
            None if writer.as_str() == SHARED => {
                providers.iter().find_map(|(_, provider)| bind_provider(context, provider))
            }
            None => None,
        };
        let Some(binding) = binding else { continue };
        match bindings.iter_mut().find(|other| other.shares_state_with(&binding)) {
            Some(other) => other.routes.extend(binding.routes),
            None => bindings.push(binding),
        }
    }
    Ok(bindings)
}

fn load_provider(
    dirs: &Dirs,
    manifest: &ManifestFile,
    writer: &Name,
    id: &Name,
) -> Result<RegisteredProvider> {
    let locate_problem =
        |problem| manifest.file.locate_problem(&["providers", writer.as_str()], problem);
    let provider = RegisteredProvider::load(dirs, id).map_err(|mut error| {
        for problem in error.problems.iter_mut().filter(|problem| problem.file.is_none()) {
            *problem = locate_problem(problem.clone());
        }
        if error.kind != ErrorKind::NotFound
            || harness::get_builtin_layout(writer.as_str()).is_none()
        {
            return error;
        }
        error.hint(format!("to use the built-in provider, delete `{writer}` from `[providers]`"))
    })?;
    if provider.harness != *writer && writer.as_str() != SHARED {
        let message = format!("provider `{id}` is for `{}`, not `{writer}`", provider.harness);
        return Err(locate_problem(Diagnostic::error(message)).into());
    }
    Ok(provider)
}

/// Binds `provider` to the directories of `context` that it can write, if there are any.
fn bind_provider(
    context: &TargetContext,
    provider: &RegisteredProvider,
) -> Option<ProviderBinding> {
    let profile = provider.info.find_profile(context.target.scope)?;
    let mut routes = context.layout.list_protocol_routes(context.scope);
    routes.retain(|(kind, path)| {
        let is_whole_file = context.layout.find_shared_file(context.scope, path).is_none();
        let is_linked = context
            .reader
            .resolve_dir(path.as_str())
            .is_ok_and(|directory| directory.link.is_some());
        is_whole_file
            && !is_linked
            && profile.component_kinds.contains(kind)
            && profile.contains_path(path)
    });
    let (provider, dir) = (provider.id.clone(), context.target.dir.clone());
    (!routes.is_empty()).then_some(ProviderBinding {
        provider,
        dir,
        scope: context.target.scope,
        routes,
    })
}
