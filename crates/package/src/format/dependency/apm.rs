//! Reads the items of `dependencies.apm` in an `apm.yml`.

use diagnostics::Diagnostic;

use super::{add_result, from_remote_source, plugin};
use crate::{
    Dependency, DependencySource, Name, SourceSpec, collect::PackageScope, parse::get_stem,
    syntax::Node, tree::join,
};

/// Adds the dependency `item` of `manifest`.
pub(crate) fn add(scope: &mut PackageScope<'_>, manifest: Node<'_>, item: Node<'_>) {
    let depth = scope.files.get_depth();
    let result = parse_item(item, manifest, depth);
    add_result(scope, result.map_err(|error| item.attach_position(error)));
}

/// Parses `item` of a package that is `depth` directories below the root of its repository.
fn parse_item(item: Node<'_>, manifest: Node<'_>, depth: usize) -> Result<Dependency, Diagnostic> {
    if let Ok(text) = item.as_str() {
        return parse_text(text, manifest);
    }
    let path = item.get_str("path");
    let mut dependency = match (item.get_str("git"), path) {
        (Some("parent"), Some(path)) => from_path(&format!("{}{path}", "../".repeat(depth))),
        (Some(text), _) => {
            let mut dependency = parse_text(text, manifest)?;
            if let Some(path) = path.map(|path| path.trim_matches('/')).filter(|path| *path != ".")
            {
                dependency.name = derive_name(path);
                dependency.subdir = Some(join(&dependency.subdir.unwrap_or_default(), path));
            }
            let rev = item.get_str("ref").map(str::to_owned);
            Dependency { rev: rev.or(dependency.rev), ..dependency }
        }
        (None, Some(path)) => from_path(path),
        (None, None) if item.get("marketplace").is_some() => plugin::parse_item(item)?,
        (None, None) => {
            return Err(Diagnostic::error("it has no `git`, `path` or `marketplace`").hint(
                "APM's registries are not supported: add the package with `providerctl add`",
            ));
        }
    };
    if let Some(alias) = item.get_str("alias") {
        dependency.name = Name::for_package(alias);
    }
    let skills = item.get("skills").map(Node::to_strs).transpose()?.unwrap_or_default();
    if !skills.contains(&"*") {
        dependency.only.extend(skills.iter().map(|skill| format!("skill:{skill}")));
    }
    Ok(dependency)
}

fn parse_text(text: &str, manifest: Node<'_>) -> Result<Dependency, Diagnostic> {
    if text.starts_with(['.', '/', '~']) {
        return Ok(from_path(text));
    }
    let has_host = text.split('/').next().is_some_and(|segment| segment.contains(['.', ':']));
    let default_host = manifest.get_str("default_host");
    let text = join(default_host.filter(|_| !has_host).unwrap_or_default(), text);
    // No path exists below a file, so `owner/repo` never names a local directory.
    let (source, subdir) = SourceSpec::parse(&text, manifest.file())?.into_location();
    let subdir = subdir.map(|path| path.as_str().to_owned());
    let name = subdir.as_deref().map_or_else(|| source.name(), derive_name);
    Ok(Dependency { subdir, ..from_remote_source(name, source)? })
}

fn from_path(path: &str) -> Dependency {
    Dependency::new(derive_name(path), DependencySource::Path(path.to_owned()))
}

fn derive_name(path: &str) -> Name {
    Name::for_package(get_stem(path.trim_end_matches('/')))
}
