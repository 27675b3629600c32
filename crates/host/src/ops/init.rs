//! Creates a manifest.

use diagnostics::{Error, ErrorKind, Result};
use package::Name;
use providerctl_fs::durable;
use workspace::{ManifestFile, Workspace};

/// Writes a manifest that has only `harnesses`, and the key `gitignore` if `gitignore` is `true`.
pub fn init_manifest(workspace: &Workspace, harnesses: &[Name], gitignore: bool) -> Result<()> {
    let path = workspace.manifest_path();
    if path.symlink_metadata().is_ok() {
        let message = format!("`{}` already exists", path.display());
        return Err(Error::new(ErrorKind::Conflict, message)
            .hint("edit its `harnesses` to change the enabled harnesses"));
    }
    let mut file = workspace::render_new_manifest(workspace, harnesses);
    file.text.extend(gitignore.then_some("gitignore = true\n"));
    let manifest = ManifestFile::parse(file)?;
    crate::target::context::load_enabled_layouts(workspace, &manifest)?;
    durable::create_dirs(&workspace.root)?;
    durable::stage_file(&path, manifest.file.text.as_bytes(), 0o666)?;
    durable::publish_file(&path)
}
