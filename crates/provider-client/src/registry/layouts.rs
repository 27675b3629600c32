//! Stores the layouts of harnesses that are not built in, which their providers supply.
//!
//! A layout outlives its provider's registration, so that installed files can still be removed.

use std::path::{Path, PathBuf};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use harness::{Homes, Layout, Scope};
use package::Name;
use providerctl_fs::durable;
use workspace::Dirs;

use crate::registry::json;

/// Finds the layout of `harness`: the built-in one, or one registered with a provider.
pub fn find_layout(dirs: &Dirs, harness: &Name) -> Result<Option<Layout>> {
    Ok(find_layout_with_path(dirs, harness)?.map(|(layout, _)| layout))
}

/// Lists every readable layout that was registered with a provider.
pub fn list_registered_layouts(dirs: &Dirs) -> impl Iterator<Item = Layout> + use<> {
    let files = durable::list_dir(&get_layouts_dir(dirs)).unwrap_or_default();
    files.into_iter().filter_map(|file| read_layout(&file).ok())
}

/// Reads and checks a layout that is written as JSON.
pub fn read_layout(path: &Path) -> Result<Layout> {
    let layout: Layout = json::read(path)?;
    layout.validate().map_err(|cause| Diagnostic::error(cause.to_string()).in_file(path))?;
    Ok(layout)
}

/// Returns the layout of `harness`, and its file unless it is built in.
pub fn require_layout(dirs: &Dirs, harness: &Name) -> Result<(Layout, Option<PathBuf>)> {
    find_layout_with_path(dirs, harness)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("there is no harness named `{harness}`"))
            .with_suggestion(
                harness::find_builtin_id(harness.as_str()).unwrap_or(harness.as_str()),
                harness::BUILTIN_IDS,
            )
    })
}

/// Replaces each of `names` that is not a registered harness with the built-in ID that it aliases.
/// Fails for a name that no harness has.
pub fn resolve_aliases(dirs: &Dirs, names: Vec<Name>) -> Result<Vec<Name>> {
    let resolve_name = |name: Name| {
        let id = harness::find_builtin_id(name.as_str());
        let id = id.filter(|_| !get_layout_path(dirs, &name).exists());
        let id = id.and_then(|id| id.parse().ok()).unwrap_or(name);
        require_layout(dirs, &id).map(|_| id).map_err(|mut error| {
            error.kind = ErrorKind::Invalid;
            error.hint(format!("the built-in harnesses are {}", harness::BUILTIN_IDS.join(", ")))
        })
    };
    names.into_iter().map(resolve_name).collect()
}

/// Returns the user-scope configuration directory of `harness`.
pub(crate) fn resolve_home(dirs: &Dirs, harness: &Name, homes: &Homes) -> Result<PathBuf> {
    let (layout, _) = require_layout(dirs, harness)?;
    let target = layout.resolve_target(Scope::User, homes, &homes.home);
    Ok(target.map_or_else(|| homes.home.join(&layout.home.path), |target| target.dir))
}

fn find_layout_with_path(dirs: &Dirs, harness: &Name) -> Result<Option<(Layout, Option<PathBuf>)>> {
    if let Some(layout) = harness::get_builtin_layout(harness.as_str()) {
        return Ok(Some((layout.clone(), None)));
    }
    let path = get_layout_path(dirs, harness);
    path.exists().then(|| Ok((read_layout(&path)?, Some(path)))).transpose()
}

pub(crate) fn save(dirs: &Dirs, layout: &Layout) -> Result<()> {
    json::write(&get_layout_path(dirs, &layout.id), layout)
}

fn get_layout_path(dirs: &Dirs, harness: &Name) -> PathBuf {
    get_layouts_dir(dirs).join(format!("{harness}.json"))
}

fn get_layouts_dir(dirs: &Dirs) -> PathBuf {
    dirs.state.join("layouts/v1")
}
