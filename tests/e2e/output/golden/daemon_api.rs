//! Snapshot tests of the daemon's commands, results, errors and events.

use providerctl_tests::daemon::{Connection, Daemon};
use serde_json::{Value, json};

use super::{commands::create_project, transcript::Transcript};

/// Calls `method`, records the whole response, and returns its result.
fn record_call(
    transcript: &mut Transcript<'_>,
    client: &mut Connection,
    method: &str,
    params: Value,
) -> Value {
    let mut response = client.send(method, params).read_response();
    transcript.record_value(&format!("> {method}"), response.clone());
    response["result"].take()
}

#[test]
fn output_of_methods_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let (mut client, mut events) = (daemon.connect(), daemon.subscribe());
    let version = client.call_ok("hello", json!({}))["version"].to_string();
    transcript.redact(version, "\"[version]\"");
    let mut call_method =
        |method, params| record_call(&mut transcript, &mut client, method, params);
    call_method("hello", json!({ "api": 1 }));
    call_method("hello", json!({ "api": 2 }));
    call_method("unknown", json!({}));
    call_method("providers", json!({}));
    call_method("status", json!({ "workspace": root }));
    let plan = call_method("plan", json!({ "workspace": root }));
    call_method("apply", json!({ "workspace": root, "plan": plan["plan"] }));
    call_method("apply", json!({ "workspace": root, "plan": plan["plan"] }));
    call_method("workspaces", json!({}));
    call_method("processes", json!({}));
    call_method("unwatch", json!({ "workspace": root }));
    call_method("refresh", json!({ "workspace": root }));
    let plan = call_method("plan", json!({ "workspace": root, "undo": true }));
    call_method("undo", json!({ "workspace": root, "plan": plan["plan"] }));
    call_method("cancel", json!({}));

    let params = client.prepare_apply(&root);
    let progress = client.send("apply", params).wait_for_notification("step", "committing");
    transcript.record_value("< progress", progress);
    client.read_response();
    transcript.record_value("< event", events.read_message());
    record_call(&mut transcript, &mut client, "subscribe", json!({}));
    record_call(&mut transcript, &mut client, "stop", json!({}));
    transcript.record_value("< stopping", events.wait_for_event("stopping"));
    transcript.assert_snapshots("daemon_methods");
}

#[test]
fn output_of_commands_and_events_matches_snapshot() {
    let env = create_project();
    let mut transcript = Transcript::new(&env);
    env.write("../bin/systemctl", "#!/bin/sh\n").chmod("../bin/systemctl", 0o755);
    env.run("apply --yes").assert_success();
    for args in ["daemon status", "daemon install", "daemon uninstall", "daemon stop"] {
        transcript.record_json(args);
    }
    let daemon = Daemon::start(&env);
    let mut events = daemon.subscribe();
    let version = daemon.connect().call_ok("hello", json!({}))["version"].to_string();
    transcript.redact(version, "\"[version]\"");
    for args in ["daemon start", "watch", "daemon status"] {
        transcript.record_json(args);
    }
    let mut record_event = |transcript: &mut Transcript<'_>, kind: &str| {
        transcript.record_value(&format!("< {kind}"), events.wait_for_event(kind));
    };
    // A rename is atomic, so the daemon never reads a partly written file.
    let replace_file = |path: &str, content: &str| {
        env.write("../staged", content);
        std::fs::rename(env.get_path("../staged"), env.get_path(path)).unwrap();
    };
    record_event(&mut transcript, "clean");
    let (output_path, manifest) = (".claude/skills/tea/SKILL.md", env.read("providerctl.toml"));
    let installed_text = env.read(output_path);
    replace_file(output_path, "Edited.\n");
    record_event(&mut transcript, "drift");
    replace_file(output_path, &installed_text);
    record_event(&mut transcript, "clean");
    replace_file("providerctl.toml", "harnesses = [");
    record_event(&mut transcript, "failed");
    replace_file("providerctl.toml", &format!("{manifest}[mcp.tracker]\ncommand = 'tracker'\n"));
    record_event(&mut transcript, "pending");
    transcript.record_json("watch --auto-apply");
    transcript.record_text_and_json("status");
    transcript.record_json("unwatch");
    record_event(&mut transcript, "unwatched");
    transcript.assert_snapshots("daemon_commands_and_events");
}
