//! Tests every documented variant name, even if only a race or a kernel limit produces it.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// Asserts that each item of `documents` deserializes as a `T` whose serialization contains it.
#[track_caller]
fn assert_round_trips<T: Serialize + DeserializeOwned>(documents: Value) {
    for expected in documents.as_array().unwrap() {
        let parsed: T = serde_json::from_value(expected.clone())
            .unwrap_or_else(|error| panic!("cannot deserialize {expected}: {error}"));
        let mut actual = json!(parsed);
        if let Value::Object(members) = &mut actual {
            members.retain(|name, _| expected.get(name).is_some());
        }
        assert_eq!(&actual, expected);
    }
}

/// Asserts that each of the space-separated `names` is a variant of `T`.
#[track_caller]
fn assert_variants<T: Serialize + DeserializeOwned>(names: &str) {
    assert_round_trips::<T>(names.split_whitespace().collect());
}

#[test]
fn report_variants_keep_their_serialized_names() {
    assert_variants::<diagnostics::ErrorKind>(
        "invalid not_found refused conflict stale overtaken provider io cancelled",
    );
    assert_variants::<host::Action>("add update restore adopt approve remove release");
    assert_variants::<host::ConflictCause>("foreign edited obstacle");
    assert_variants::<host::OnConflict>("fail keep overwrite");
    assert_variants::<host::HostFile>("manifest lock approvals");
    assert_variants::<host::Role>("writes takes_over hands_back");
    assert_variants::<provider_client::Grant>("full whole-target all-files");
    assert_variants::<harness::NoteKind>("skipped lost also_read cosmetic");
    assert_variants::<harness::Scope>("project user");
    assert_variants::<diagnostics::Severity>("error warning repaired not_carried");
    assert_variants::<package::Kind>("skill agent command instruction mcp hook setting root");
    assert_variants::<package::Tone>("neutral success warning");
    assert_variants::<package::Format>(
        "plain skill claude-plugin marketplace agent-plugin manifest-v1 agent-folder \
         skills-catalog automation",
    );
    assert_round_trips::<host::Cause>(json!([{ "command": "apply" }, { "undo": 1 }, "repair"]));
    let outcome = json!({ "generation": 1, "left_alone": [], "warnings": [] });
    assert_round_trips::<host::RecoveryOutcome>(
        json!(["withdrawn", { "finished": outcome }, { "abandoned": outcome }]),
    );
}

#[test]
fn doctor_variants_keep_their_serialized_names() {
    use host::doctor::{CheckStatus, Topic};
    let topics = json!([
        Topic::Sandbox,
        Topic::Harnesses,
        Topic::Workspace,
        Topic::Trust,
        Topic::Skills,
        Topic::Servers,
        Topic::Daemon,
    ]);
    let expected = ["sandbox", "harnesses", "workspace", "trust", "skills", "servers", "daemon"];
    assert_eq!(topics, json!(expected));
    let statuses = json!([CheckStatus::Ok, CheckStatus::Note, CheckStatus::Problem]);
    assert_eq!(statuses, json!(["ok", "note", "problem"]));
}

#[test]
fn daemon_variants_keep_their_serialized_names() {
    assert_round_trips::<::daemon::EventKind>(json!([
        { "kind": "recovered", "recovery": { "interrupted": null, "repaired": 1, "set_aside": [] } },
        { "kind": "gone" },
        { "kind": "rescan" },
        { "kind": "polling" },
        { "kind": "lagged" },
    ]));
    assert_round_trips::<host::BlockReason>(json!([
        { "reason": "approval" },
        { "reason": "conflict" },
        { "reason": "git", "marker": ".git/MERGE_HEAD" },
        { "reason": "paused" },
        { "reason": "unpinned" },
        { "reason": "empty_manifest" },
    ]));
    assert_round_trips::<workspace::Event>(json!([
        { "step": "waiting" },
        { "step": "fetching", "detail": "team" },
        { "step": "downloading", "done": 1, "total": 2 },
        { "step": "recovering" },
        { "step": "preparing" },
        { "step": "committing" },
    ]));
}
