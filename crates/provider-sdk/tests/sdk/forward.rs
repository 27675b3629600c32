//! Tests `ai-stp-bundle/2` in forward mode.

use std::{fs, os::unix::fs::symlink};

use providerctl_sdk::{
    TargetScope,
    protocol::{
        Operation, PlanOptions, Reason, Recovered, Request, Step,
        status::{Cleanup, Drift, TargetState},
    },
    testing::{PlannedOperation, TestHost, build_forward_options},
};

use crate::{SKILL_PATH, create_host, list_names};

fn plan_install(host: &TestHost<'_>, files: &[(&str, &str)]) -> PlannedOperation {
    host.plan(
        Operation::Install,
        PlanOptions { bundle: Some(host.write_bundle(files)), ..build_forward_options() },
    )
    .unwrap()
}

#[test]
fn each_bundle_replaces_the_previous_and_removal_deletes_its_files() {
    let host = create_host().in_scope(TargetScope::Project);
    assert_eq!(host.get_status().unwrap().state, TargetState::Missing);
    host.install(&[(".quill/skills/a/SKILL.md", "a"), (".quill/skills/b/SKILL.md", "b")]).unwrap();
    let apply_reply = host.install(&[(".quill/skills/b/SKILL.md", "b2")]).unwrap();
    assert_eq!(list_names(&host.target().join(".quill/skills")), ["b"]);

    let status = host.get_status().unwrap();
    assert_eq!(apply_reply.target_identity_digest, Some(status.target_digest));
    let record = status.record.unwrap();
    assert_eq!(record.provider_plan_digest, Some(apply_reply.plan_digest));
    assert_eq!(record.written_paths, [".quill/skills/b/SKILL.md".parse().unwrap()]);

    host.remove().unwrap();
    assert_eq!(list_names(host.target()), [".quill-state"]);
    assert_eq!(host.get_status().unwrap().record.unwrap().setup_stable_id, None);
}

#[test]
fn a_file_and_a_directory_can_replace_each_other() {
    let host = create_host();
    for path in ["skills/tea/notes", "skills/tea/notes/deep/one.md", "skills/tea/notes"] {
        host.install(&[(path, "notes")]).unwrap();
        assert_eq!(host.read(path).unwrap(), "notes");
    }
}

#[test]
fn a_users_file_is_neither_overwritten_nor_removed() {
    let host = create_host();
    host.write(SKILL_PATH, "mine");
    assert_eq!(host.install(&[(SKILL_PATH, "theirs")]).unwrap_err().reason, Reason::Stale);
    host.install(&[(SKILL_PATH, "mine")]).unwrap();
    host.remove().unwrap();
    assert_eq!(host.read(SKILL_PATH).unwrap(), "mine");
}

#[test]
fn an_edit_is_reported_as_drift_and_preserved_on_removal() {
    let host = create_host();
    host.install(&[(SKILL_PATH, "one"), ("skills/tea/more.md", "more")]).unwrap();
    host.write(SKILL_PATH, "edited");
    let status = host.get_status().unwrap();
    assert_eq!(status.provider_state.summary.unwrap().drift_state, Drift::LocalDrift);
    assert_eq!(status.record, None);
    assert_eq!(host.install(&[(SKILL_PATH, "two")]).unwrap_err().reason, Reason::Stale);
    host.remove().unwrap();
    assert_eq!(list_names(&host.target().join("skills/tea")), ["SKILL.md"]);
}

#[test]
fn a_prepared_operation_is_not_visible_and_cancel_leaves_no_files() {
    let host = create_host();
    let pending_plan = plan_install(&host, &[(SKILL_PATH, "tea")]);
    host.apply(&pending_plan, Step::Prepare).unwrap();
    assert_eq!(host.read(SKILL_PATH), None);
    assert_eq!(host.get_status().unwrap().cleanup_state, Cleanup::Required);
    assert_eq!(host.remove().unwrap_err().reason, Reason::RecoveryRequired);
    for _ in 0..2 {
        host.apply(&pending_plan, Step::Cancel).unwrap();
        assert_eq!(list_names(host.target()), [""; 0]);
    }

    host.apply(&pending_plan, Step::Prepare).unwrap();
    let recovery_reply: Recovered =
        host.send_request(&Request::Recover { target: host.target().into() }).unwrap();
    assert!(recovery_reply.recovered);
    assert_eq!(list_names(host.target()), [""; 0]);
}

#[test]
fn commit_after_prepare_needs_no_bundle_and_is_idempotent() {
    let host = create_host();
    let pending_plan = plan_install(&host, &[(SKILL_PATH, "tea")]);
    host.apply(&pending_plan, Step::Prepare).unwrap();
    fs::remove_file(&pending_plan.request.bundle.as_ref().unwrap().path).unwrap();
    let apply_reply = host.apply(&pending_plan, Step::Commit).unwrap();
    assert_eq!(host.read(SKILL_PATH).unwrap(), "tea");
    assert_eq!(host.apply(&pending_plan, Step::Commit).unwrap(), apply_reply);
}

#[test]
fn a_plan_is_stale_if_its_bundle_or_target_changes() {
    let host = create_host();
    let pending_plan = plan_install(&host, &[(SKILL_PATH, "tea")]);
    let mut tampered_plan = pending_plan.clone();
    tampered_plan.request.bundle = Some(host.write_bundle(&[(SKILL_PATH, "other")]));
    assert_eq!(host.apply(&tampered_plan, Step::Commit).unwrap_err().reason, Reason::Stale);
    host.write(SKILL_PATH, "arrived later");
    assert_eq!(host.apply(&pending_plan, Step::Commit).unwrap_err().reason, Reason::Stale);
    assert_eq!(list_names(host.target()), ["skills"]);
}

#[test]
fn a_symlink_is_not_followed() {
    let (host, outside_dir) = (create_host(), tempfile::tempdir().unwrap());
    symlink(outside_dir.path(), host.target().join("skills")).unwrap();
    assert_eq!(host.install(&[(SKILL_PATH, "tea")]).unwrap_err().reason, Reason::Stale);
    symlink(outside_dir.path(), host.target().join(".quill-state")).unwrap();
    assert_eq!(host.install(&[("QUILL.md", "tea")]).unwrap_err().reason, Reason::Stale);
    assert_eq!(list_names(outside_dir.path()), [""; 0]);
}

#[test]
fn every_problem_that_validation_finds_is_reported() {
    let refusal = create_host().install(&[
        ("skills/a", "coffee"),
        ("skills/b", "tea"),
        ("skills/c", "coffee"),
    ]);
    let detail = "`skills/a`: it mentions coffee; `skills/c`: it mentions coffee";
    assert_eq!(refusal.unwrap_err(), Reason::UnsupportedNativeSurface.with_detail(detail));
}

#[test]
fn empty_file_is_torn_only_if_unmodified_since_install() {
    for is_edited in [false, true] {
        let host = create_host();
        host.install(&[(SKILL_PATH, "tea")]).unwrap();
        let path = host.target().join(SKILL_PATH);
        let install_time = path.metadata().unwrap().modified().unwrap();
        let file = fs::File::create(&path).unwrap();
        if !is_edited {
            file.set_modified(install_time).unwrap();
        }
        host.remove().unwrap();
        assert_eq!(path.exists(), is_edited);
    }
}
