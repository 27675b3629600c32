//! Tests installing, updating and removing the harness program.

use std::{fs, path::Path};

use providerctl_sdk::protocol::{Applied, Operation, PlanOptions, Reason, Refusal, Step};

use crate::{create_host, list_names};

fn run_operation(
    prefix: &Path,
    operation: Operation,
    version: Option<&str>,
    download: &str,
) -> Result<Applied, Refusal> {
    let host = create_host();
    let (prefix, software_version) = (Some(prefix.to_owned()), version.map(str::to_owned));
    let mut pending_plan =
        host.plan(operation, PlanOptions { prefix, software_version, ..PlanOptions::default() })?;
    host.write("download", download);
    pending_plan.request.software_artifacts = vec![host.target().join("download")];
    host.apply(&pending_plan, Step::Commit)
}

#[test]
fn one_version_is_installed_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let (prefix, program) = (dir.path(), dir.path().join("bin/quill"));
    for _ in 0..2 {
        run_operation(prefix, Operation::SoftwareInstall, Some("1.0"), "1.0").unwrap();
        assert_eq!(fs::read_to_string(&program).unwrap(), "1.0");
    }
    fs::remove_dir_all(prefix.join("1.0")).unwrap();
    run_operation(prefix, Operation::SoftwareInstall, Some("1.0"), "1.0").unwrap();
    let update_reply =
        run_operation(prefix, Operation::SoftwareUpdate, None, "2.0").unwrap().software.unwrap();
    assert_eq!(fs::read_to_string(update_reply.executable.unwrap()).unwrap(), "2.0");
    assert_eq!(list_names(prefix), ["2.0", "bin"]);
    for was_installed in [true, false] {
        let removal_reply =
            run_operation(prefix, Operation::SoftwareRemove, None, "").unwrap().software.unwrap();
        assert_eq!(removal_reply.removed, Some(was_installed));
        assert_eq!(list_names(prefix), ["bin"]);
    }
}

#[test]
fn an_invalid_download_version_or_prefix_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let get_reason = |operation, version, download| {
        run_operation(dir.path(), operation, version, download).unwrap_err().reason
    };
    assert_eq!(get_reason(Operation::SoftwareInstall, None, "bad"), Reason::DigestMismatch);
    assert_eq!(
        get_reason(Operation::SoftwareInstall, Some("9"), "9"),
        Reason::UnsupportedOperation
    );
    assert_eq!(get_reason(Operation::SoftwareUpdate, None, "2.0"), Reason::ProviderUnavailable);
    assert_eq!(list_names(dir.path()), [""; 0]);

    fs::create_dir(dir.path().join("bin")).unwrap();
    fs::write(dir.path().join("bin/quill"), "the user's own").unwrap();
    assert_eq!(get_reason(Operation::SoftwareRemove, None, ""), Reason::Stale);
}
