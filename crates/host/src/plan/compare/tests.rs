//! Table tests for the decision about one entry and the action for one output.

use harness::OutputContent;
use package::{Blob, Kind};

use super::*;

/// The states of a single-file output, each given by its content.
#[derive(Debug, Clone, Copy, Default)]
struct Case {
    desired: Option<&'static str>,
    applied: Option<&'static str>,
    actual: Option<&'static str>,
    locked: Option<&'static str>,
    adopted: bool,
    lockfile_changed: bool,
}

const A: Option<&str> = Some("a");
const B: Option<&str> = Some("b");
const C: Option<&str> = Some("c");

fn create_case(
    desired: Option<&'static str>,
    applied: Option<&'static str>,
    actual: Option<&'static str>,
) -> Case {
    Case { desired, applied, actual, ..Case::default() }
}

/// Returns the decision for `case`, and the action if that decision is applied.
fn decide_case(case: Case) -> (EntryDecision, Option<Action>) {
    let to_state = |text: &str| to_entry_state(Digest::of(text));
    let to_digest = |text| compute_output_digest([(None, to_state(text))]);
    let owner = ComponentId { package: None, kind: Kind::Agent, name: "agent".parse().unwrap() };
    let key = OutputKey { path: RelPath::new("agent.md").unwrap(), slot: None };
    let desired = case.desired.map(|text| DesiredOutput {
        owner: owner.clone(),
        readers: [].into(),
        content: OutputContent::File(Blob::from_text(text.to_owned())),
        digest: to_digest(text),
    });
    let applied = case.applied.map(|text| {
        let entry = AppliedEntry {
            name: None,
            state: to_state(text),
            adopted: case.adopted,
            cached_stat: None,
            unsynced_write_time: None,
        };
        AppliedOutput { owner: owner.clone(), readers: [].into(), entries: vec![entry] }
    });
    let locked = case.locked.map(|text| LockedOutput {
        writer: "codex".parse().unwrap(),
        key: key.clone(),
        digest: to_digest(text),
        files: Vec::new(),
        adopted: case.adopted,
    });
    let states = OutputStates {
        key: &key,
        desired: desired.as_ref(),
        applied: applied.as_ref(),
        locked: locked.as_ref().map(|locked| (&owner, locked)),
        hook_variant: None,
    };
    let entries = [EntryStates {
        name: None,
        path: key.path.clone(),
        desired: desired.as_ref().and_then(|desired| desired.entries().next()),
        applied: applied.as_ref().map(|applied| &applied.entries[0]),
        is_locked: locked.is_some(),
        resolved: ResolvedPath {
            real: "/agent.md".into(),
            link: None,
            stat: None,
            blocking_file: None,
        },
        actual: case.actual.map(to_state),
        normalized: case.actual.map(to_state),
    }];
    let options = CompareOptions {
        on_conflict: OnConflict::Overwrite,
        now: Time::default(),
        store_after_reboot: None,
        lockfile_changed: case.lockfile_changed,
        scope: None,
        captured_edits: &CapturedEdits::default(),
        modified_outputs: &ModifiedOutputs::default(),
    };
    let decision = states.decide_entry(&entries[0], states.has_locked_digest(&entries), options);
    let needs_write = matches!(decision, EntryDecision::Write | EntryDecision::Conflict(_));
    let writes = entries.into_iter().filter(|_| needs_write).collect();
    (decision, states.select_action(&OutputDecision { writes, ..OutputDecision::default() }))
}

#[test]
fn decides_each_combination_of_states() {
    use Action::{Add, Adopt, Release, Remove, Restore, Update};
    use EntryDecision::{Conflict, Unmanaged, UpToDate, Write};
    let (edited, unmanaged) = (ConflictCause::Edited, ConflictCause::Unmanaged);
    let cases = [
        // The arguments are the desired, applied and actual contents.
        (create_case(A, None, None), Write, Some(Add)),
        (create_case(A, None, A), UpToDate, Some(Adopt)),
        (create_case(A, None, B), Conflict(unmanaged), Some(Add)),
        (create_case(A, A, A), UpToDate, None),
        (create_case(A, A, None), Write, Some(Restore)),
        (create_case(A, A, B), Conflict(edited), Some(Restore)),
        (create_case(B, A, A), Write, Some(Update)),
        (create_case(B, A, B), UpToDate, None),
        (create_case(B, A, C), Conflict(edited), Some(Update)),
        (create_case(None, A, A), Write, Some(Remove)),
        (create_case(None, A, None), Unmanaged, None),
        (create_case(None, A, B), Conflict(edited), Some(Remove)),
        (Case { adopted: true, ..create_case(None, A, A) }, Unmanaged, Some(Release)),
        (Case { adopted: true, ..create_case(B, A, A) }, Write, Some(Update)),
        (Case { lockfile_changed: true, ..create_case(None, A, B) }, Unmanaged, None),
        // A fresh clone has a lockfile, and no ledger.
        (Case { locked: A, ..create_case(A, None, A) }, UpToDate, None),
        (Case { locked: A, ..create_case(A, None, None) }, Write, Some(Add)),
        (Case { locked: A, ..create_case(B, None, A) }, Write, Some(Update)),
        (Case { locked: A, ..create_case(B, None, C) }, Conflict(edited), Some(Update)),
        (Case { locked: A, ..create_case(None, None, A) }, Write, Some(Remove)),
        (Case { locked: A, adopted: true, ..create_case(None, None, A) }, Unmanaged, None),
    ];
    for (case, expected_decision, expected_action) in cases {
        assert_eq!(decide_case(case), (expected_decision, expected_action), "{case:?}");
    }
}
