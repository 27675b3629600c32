//! Decides which symlinks may be followed: all in user scope, and only approved or internal
//! symlinks in a project.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Scope;
use protocol::{RelPath, delta::Redirect};
use providerctl_fs::resolve_path;
use workspace::Workspace;

pub(crate) struct SymlinkPolicy {
    /// Root of the project; `None` if any symlink may be followed.
    project_root: Option<PathBuf>,
    namespaces: Vec<RelPath>,
    approved_links: BTreeMap<RelPath, PathBuf>,
}

impl SymlinkPolicy {
    pub(crate) fn new(
        workspace: &Workspace,
        namespaces: Vec<RelPath>,
        approved_links: BTreeMap<RelPath, PathBuf>,
    ) -> Self {
        Self {
            project_root: (workspace.scope == Scope::Project).then(|| workspace.root.clone()),
            namespaces,
            approved_links,
        }
    }

    /// Rejects `real`, reached through `link`, unless it is in a harness namespace of the project.
    pub(crate) fn check_symlink(&self, link: &Redirect, real: &Path) -> Result<()> {
        self.check_destination(link, real, |relative_path| {
            self.namespaces.iter().any(|namespace| relative_path.starts_with(namespace))
        })
    }

    /// Resolves the manifest or lockfile at `path`, which may be a symlink to any path in the
    /// project.
    pub(crate) fn resolve_host_file(&self, path: &Path) -> Result<PathBuf> {
        let real_path = resolve_path(path).path_context("find", path)?;
        if let Some(Ok(name)) = path.file_name().map(|name| RelPath::new(&name.to_string_lossy())) {
            self.check_destination(
                &Redirect { path: name, real: real_path.clone() },
                &real_path,
                |_| true,
            )?;
        }
        Ok(real_path)
    }

    fn check_destination(
        &self,
        link: &Redirect,
        real: &Path,
        is_allowed: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        let Some(project_root) = &self.project_root else { return Ok(()) };
        let relative_path = real.strip_prefix(project_root).ok();
        let is_in_git = relative_path
            .is_some_and(|path| path.iter().any(|part| part.eq_ignore_ascii_case(".git")));
        if (relative_path.is_some_and(is_allowed) && !is_in_git)
            || self.approved_links.get(&link.path) == Some(&link.real)
        {
            return Ok(());
        }
        let location = match relative_path {
            None => "outside the project",
            Some(_) if is_in_git => "inside `.git`",
            Some(_) => "not a path that a harness reads",
        };
        let message = format!(
            "`{}` is a symlink to `{}`, which is {location}",
            link.path,
            link.real.display()
        );
        Err(Error::new(ErrorKind::Refused, message).hint(format!(
            "if you created that symlink, approve it with `--allow-link {}`",
            link.path
        )))
    }
}

/// Resolves the project's symlink at `path`, and returns the pair to record as approved.
pub(crate) fn approve_symlink(workspace: &Workspace, path: &RelPath) -> Result<(RelPath, PathBuf)> {
    let link = workspace.root.join(path);
    if !link.is_symlink() {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("`{}` is not a symlink", link.display()),
        )
        .hint("`--allow-link` takes a path relative to the manifest"));
    }
    Ok((path.clone(), resolve_path(&link).path_context("follow", &link)?))
}
