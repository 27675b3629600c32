//! Tests backup mode, `backup` and `restore`.

use providerctl_sdk::{
    protocol::{Applied, Operation, PlanOptions, Reason, Recovered, Request, Step},
    testing::{TestHost, build_forward_options},
};

use crate::{SKILL_PATH, create_host};

fn install_files(host: &TestHost<'_>, files: &[(&str, &str)]) -> Applied {
    let options = PlanOptions { bundle: Some(host.write_bundle(files)), ..PlanOptions::default() };
    host.run(Operation::Install, options).unwrap()
}

fn restore_backup(host: &TestHost<'_>, backup_ref: Option<String>) {
    let options = PlanOptions { backup_ref, ..PlanOptions::default() };
    let pending_plan = host.plan(Operation::Restore, options).unwrap();
    host.apply(&pending_plan, Step::Commit).unwrap();
    let status = host.get_status().unwrap();
    assert_eq!(pending_plan.plan.restore_target_digest, Some(status.target_digest));
    assert!(status.record.is_some(), "a restored target has not drifted");
}

#[test]
fn restore_reverts_the_last_operation_by_default() {
    let host = create_host();
    install_files(&host, &[(SKILL_PATH, "one")]);
    install_files(&host, &[(SKILL_PATH, "two"), ("skills/new/SKILL.md", "new")]);
    restore_backup(&host, None);
    assert_eq!(host.read(SKILL_PATH).unwrap(), "one");
    assert!(!host.target().join("skills/new").exists());
}

#[test]
fn a_backup_with_user_data_is_never_pruned() {
    let host = create_host();
    host.write(SKILL_PATH, "mine");
    let first = install_files(&host, &[(SKILL_PATH, "theirs")]).backup_ref;
    for version in 0..12 {
        install_files(&host, &[(SKILL_PATH, &version.to_string())]);
    }
    let held_flags: Vec<_> =
        host.get_status().unwrap().backups.iter().map(|slot| slot.held).collect();
    assert_eq!(held_flags, [[false; 10].as_slice(), &[true]].concat());

    restore_backup(&host, first);
    host.remove().unwrap();
    assert_eq!(host.read(SKILL_PATH).unwrap(), "mine");
}

#[test]
fn an_unmanaged_target_is_fully_backed_up_and_stays_unowned() {
    let host = create_host();
    host.write(SKILL_PATH, "mine");
    host.run(Operation::Backup, PlanOptions::default()).unwrap();
    host.write(SKILL_PATH, "later");
    restore_backup(&host, None);
    host.remove().unwrap();
    assert_eq!(host.read(SKILL_PATH).unwrap(), "mine");
    restore_backup(&host, None);
    assert_eq!(host.read(SKILL_PATH).unwrap(), "later");
}

#[test]
fn removal_with_a_bundle_leaves_its_files_unowned() {
    let host = create_host();
    install_files(&host, &[(SKILL_PATH, "tea"), ("config.toml", "a = 1\n")]);
    let bundle = Some(host.write_bundle(&[("config.toml", "b = 2\n")]));
    let pending_plan =
        host.plan(Operation::Remove, PlanOptions { bundle, ..PlanOptions::default() }).unwrap();
    assert_eq!(pending_plan.plan.end_state.len(), 2);
    host.apply(&pending_plan, Step::Commit).unwrap();
    host.remove().unwrap();
    assert_eq!(
        (host.read(SKILL_PATH), host.read("config.toml").unwrap()),
        (None, "b = 2\n".to_owned())
    );
}

#[test]
fn a_missing_backup_or_unsupported_operation_is_refused() {
    let get_reason =
        |operation| create_host().run(operation, PlanOptions::default()).unwrap_err().reason;
    assert_eq!(get_reason(Operation::Restore), Reason::ProviderUnavailable);
    assert_eq!(get_reason(Operation::Reset), Reason::UnsupportedOperation);
}

#[test]
fn recovery_deletes_no_file_that_a_forged_backup_name_refers_to() {
    const JOURNAL_PATH: &str = ".quill-state/journal.json";
    let host = create_host();
    host.write("notes.json", "mine");
    let options = PlanOptions {
        bundle: Some(host.write_bundle(&[(SKILL_PATH, "tea")])),
        ..build_forward_options()
    };
    host.apply(&host.plan(Operation::Install, options).unwrap(), Step::Prepare).unwrap();
    let mut journal: serde_json::Value =
        serde_json::from_str(&host.read(JOURNAL_PATH).unwrap()).unwrap();
    *journal.pointer_mut("/content/next/backup_ref").unwrap() = "../notes".into();
    host.write(JOURNAL_PATH, &journal.to_string());

    let request = Request::Recover { target: host.target().to_owned() };
    assert!(host.send_request::<Recovered>(&request).unwrap().recovered);
    assert_eq!(host.read("notes.json").as_deref(), Some("mine"));
    assert_eq!(host.read(JOURNAL_PATH), None);
}
