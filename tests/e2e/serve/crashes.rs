//! Tests recovery after the provider is killed at each hit of each fail point.

use std::fs::File;

use protocol::{
    BundleFile, ComponentKind, Digest, ProviderInfo, Recovered, RecoveryMode, Request, Step,
    bundle::{Contribution, FileRecord, Manifest, Parser, Setup},
    delta::{FileState, Locking},
    status::{Cleanup, Status},
};
use providerctl_tests::{CommandOutput, KILLED_EXIT_CODE, TestEnv, Tree, test_env};

use super::{DeltaBuilder, PendingApply, build_command, send_request};

const PREPARE_POINTS: [&str; 4] = ["locked", "written", "staging", "staged"];
const COMMIT_POINTS: [&str; 7] =
    ["committing", "deleted", "published", "locked", "written", "replaced", "committed"];
const JOURNAL_POINTS: [&str; 2] = ["journaled", "recorded"];

/// One change of every kind: the path, and its content before and after.
const FILES: [(&str, Option<&str>, Option<&str>); 9] = [
    ("skills/gone/SKILL.md", Some("gone"), None),
    ("skills/kept/SKILL.md", Some("one"), Some("two")),
    ("skills/kept/to-file/a.md", Some("a"), None),
    ("skills/kept/to-file", None, Some("file")),
    ("skills/kept/to-directory", Some("file"), None),
    ("skills/kept/to-directory/b.md", None, Some("b")),
    ("skills/new/SKILL.md", None, Some("new")),
    ("skills/new/deep/c.md", None, Some("c")),
    ("agents/d.md", None, Some("d")),
];

/// Runs `setup`, kills `step` and calls `check`, once for every hit of each of `points`.
fn kill_at_each_point(
    points: &[&str],
    step: Step,
    setup: impl Fn(&TestEnv) -> PendingApply<'_>,
    check: impl Fn(&PendingApply<'_>),
) {
    for point in points {
        for hit_index in 0.. {
            let env = test_env!();
            let pending_apply = setup(&env);
            let mut command = build_command(&env, &pending_apply.build_request(step));
            let output = CommandOutput::capture(
                command.env("FAILPOINTS", format!("sdk.{point}={hit_index}*off->panic")),
            );
            if output.code != Some(KILLED_EXIT_CODE) {
                assert!(hit_index > 0, "`{point}` was never reached: {}", output.text());
                break;
            }
            check(&pending_apply);
        }
    }
}

/// Returns the trees before and after an uninterrupted run of the operation that `setup` plans.
fn record_baseline(setup: impl Fn(&TestEnv) -> PendingApply<'_>) -> (Tree, Tree) {
    let env = test_env!();
    let pending_apply = setup(&env);
    let before = env.snapshot_tree();
    pending_apply.run_step(Step::Commit).unwrap();
    for (path, _, text) in FILES {
        let path = format!("~/.claude/{path}");
        assert_eq!(env.get_path(&path).is_file().then(|| env.read(&path)).as_deref(), text);
    }
    assert!(!env.exists("~/.claude/skills/gone"));
    (before, env.snapshot_tree())
}

fn plan_delta(env: &TestEnv) -> PendingApply<'_> {
    env.write("~/.claude.json", "{\n  \"starts\": 1\n}\n");
    let mut changes = DeltaBuilder::new(env).server(Locking::Directory).prune_dir("skills/gone");
    for (path, prior, desired) in FILES {
        prior.map(|text| env.write(&format!("~/.claude/{path}"), text));
        changes = changes.file(path, prior, desired);
    }
    changes.send_plan().unwrap()
}

#[test]
fn a_delta_killed_while_preparing_can_be_cancelled_or_committed() {
    let (before, after) = record_baseline(plan_delta);
    for (step, expected) in [(Step::Cancel, before), (Step::Commit, after)] {
        kill_at_each_point(&PREPARE_POINTS, Step::Prepare, plan_delta, |pending_apply| {
            pending_apply.run_step(step).unwrap();
            pending_apply.env.snapshot_tree().assert_equals(&expected);
        });
    }
}

#[test]
fn a_delta_killed_while_committing_is_finished() {
    fn prepare_delta(env: &TestEnv) -> PendingApply<'_> {
        let pending_apply = plan_delta(env);
        pending_apply.run_step(Step::Prepare).unwrap();
        pending_apply
    }
    let (_, after) = record_baseline(plan_delta);
    kill_at_each_point(&COMMIT_POINTS, Step::Commit, prepare_delta, |pending_apply| {
        let has_skill_file =
            |path| pending_apply.env.exists(&format!("~/.claude/skills/new/{path}"));
        assert_eq!(
            has_skill_file("SKILL.md"),
            has_skill_file("deep/c.md"),
            "a new skill is created atomically"
        );
        assert_eq!(pending_apply.run_step(Step::Commit).unwrap().skipped, []);
        pending_apply.env.snapshot_tree().assert_equals(&after);
    });
}

/// Writes an `ai-stp-bundle/2` of `files`, in which `settings.json` contributes a key.
fn write_bundle(env: &TestEnv, files: &[(&str, &str)]) -> BundleFile {
    let info: ProviderInfo = send_request(env, &Request::Info).unwrap();
    let build_record = |(path, text): &(&str, &str)| {
        let state = FileState { digest: Digest::of(text), executable: false };
        let contribution = (*path == "settings.json").then(|| Contribution {
            parser_id: Parser::Json,
            ownership_key: "env".into(),
            host_digest: Some(Digest::of(env.read("~/.claude/settings.json"))),
        });
        FileRecord {
            contribution,
            ..FileRecord::new(&path.parse().unwrap(), state, text.len() as u64)
        }
    };
    let mut manifest = Manifest::new(&info.harness_id, &info.projection_profile);
    manifest.add_component("all", ComponentKind::Skill, files.iter().map(build_record).collect());
    let path = env.get_path("../bundle.zip");
    let get_content =
        |file: &FileRecord| Ok(files.iter().find(|(path, _)| *path == file.path).unwrap().1);
    let echo =
        manifest.write(&Setup::default(), File::create(&path).unwrap(), get_content).unwrap();
    BundleFile { path, echo }
}

fn plan_replacement(env: &TestEnv, mode: Option<RecoveryMode>) -> PendingApply<'_> {
    env.write("~/.claude/settings.json", "{ \"env\": { \"A\":\"mine\" } }\n");
    let old_files: Vec<_> =
        FILES.iter().filter_map(|(path, old, _)| Some((*path, (*old)?))).collect();
    let mut new_files: Vec<_> =
        FILES.iter().filter_map(|(path, _, new)| Some((*path, (*new)?))).collect();
    new_files.push(("settings.json", r#"{"env":{"B":"ours"}}"#));
    PendingApply::from_bundle(env, write_bundle(env, &old_files), mode)
        .unwrap()
        .run_step(Step::Commit)
        .unwrap();
    PendingApply::from_bundle(env, write_bundle(env, &new_files), mode).unwrap()
}

fn assert_recovered(pending_apply: &PendingApply<'_>, expected: &Tree) {
    let request = Request::Status { target: pending_apply.request.target.clone(), scope: None };
    let status: Status = send_request(pending_apply.env, &request).unwrap();
    assert!(status.cleanup_state == Cleanup::None && status.record.is_some(), "{status:?}");
    pending_apply.env.snapshot_tree().assert_equals(expected);
}

#[test]
fn a_bundle_in_forward_mode_is_finished_by_the_same_apply() {
    fn plan_operation(env: &TestEnv) -> PendingApply<'_> {
        plan_replacement(env, Some(RecoveryMode::Forward))
    }
    let (_, after) = record_baseline(plan_operation);
    let points = [&JOURNAL_POINTS[..], &PREPARE_POINTS[2..], &COMMIT_POINTS].concat();
    kill_at_each_point(&points, Step::Commit, plan_operation, |pending_apply| {
        pending_apply.env.delete("../bundle.zip");
        pending_apply.run_step(Step::Commit).unwrap();
        assert_recovered(pending_apply, &after);
    });
}

#[test]
fn a_bundle_in_backup_mode_is_rolled_back_unless_it_was_recorded() {
    fn plan_operation(env: &TestEnv) -> PendingApply<'_> {
        plan_replacement(env, None)
    }
    let (before, after) = record_baseline(plan_operation);
    let unfinished_points =
        [&["saved", "journaled"][..], &PREPARE_POINTS[2..], &COMMIT_POINTS].concat();
    for (points, expected) in [(unfinished_points, before), (vec!["recorded"], after)] {
        kill_at_each_point(&points, Step::Commit, plan_operation, |pending_apply| {
            send_request::<Recovered>(
                pending_apply.env,
                &Request::Recover { target: pending_apply.request.target.clone() },
            )
            .unwrap();
            assert_recovered(pending_apply, &expected);
        });
    }
}
