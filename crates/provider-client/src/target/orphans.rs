//! Removes the built-in providers' staging directories of a transaction whose intent is corrupt.

use std::path::Path;

use diagnostics::Result;
use protocol::STAGING_PREFIX;
use providerctl_fs::durable;

use crate::process::client::PlanFile;

/// The number of hexadecimal digits in the name of a staging directory.
const STAGING_ID_LEN: usize = 16;

/// Removes the staging directories in the target of the plan in `job_dir`, if there is a plan. The
/// workspace must be locked.
pub fn remove_orphaned_staging(job_dir: &Path) -> Result<()> {
    let Some(plan_file) = PlanFile::load(job_dir)? else { return Ok(()) };
    let entries = durable::list_dir(&plan_file.plan.canonical_target)?;
    entries
        .iter()
        .filter(|path| is_staging_directory(path))
        .try_for_each(|path| durable::remove_dir_all(path))
}

fn is_staging_directory(path: &Path) -> bool {
    let id = path.file_name().and_then(|name| name.to_str()?.strip_prefix(STAGING_PREFIX));
    id.is_some_and(|id| {
        id.len() == STAGING_ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    }) && path.is_dir()
}
