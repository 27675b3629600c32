//! Tests of the methods that an editor needs besides planning and applying.

use providerctl_tests::daemon::Daemon;
use serde_json::{Value, json};

use super::{MANIFEST, SERVER, block_applies, create_applied_project, has_skill};

const OUTPUT_PATH: &str = ".claude/skills/a/SKILL.md";

#[test]
fn read_only_methods_return_the_json_of_their_commands() {
    let env = create_applied_project();
    env.write("providerctl.toml", format!("{MANIFEST}{SERVER}lazy = true\n"));
    env.run("apply --yes").assert_success();
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let mut client = daemon.connect();
    for (method, mut params, args) in [
        ("list", json!({}), "list".to_owned()),
        ("why", json!({ "path": OUTPUT_PATH }), format!("why {OUTPUT_PATH}")),
        ("why", json!({ "path": env.get_path(OUTPUT_PATH) }), format!("why {OUTPUT_PATH}")),
        ("log", json!({ "limit": 1 }), "log -n 1".to_owned()),
        ("doctor", json!({}), "doctor".to_owned()),
        ("servers", json!({}), "mcp list".to_owned()),
        ("server_log", json!({ "name": "tracker" }), "mcp logs tracker".to_owned()),
    ] {
        params["workspace"] = json!(root);
        let expected = env.run(&format!("{args} --json")).parse_json();
        assert_eq!(client.call_ok(method, params), expected, "{method}");
    }
    assert_eq!(client.call_ok("log", json!({ "workspace": "global" }))["generations"], json!([]));
    let error = client.call_err("why", json!({ "workspace": root, "path": "--help" }));
    assert_eq!(error["data"]["kind"], "not_found");
}

#[test]
fn a_conflict_is_shown_as_a_diff_and_resolved_by_on_conflict() {
    let env = create_applied_project();
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let mut client = daemon.connect();
    env.write(OUTPUT_PATH, "Mine.\n");
    env.write_skill("a", "two");
    env.write_skill("b", "two");
    let params = client.prepare_apply(&root);
    assert_eq!(client.call_err("apply", params)["data"]["kind"], "conflict");

    let mut apply_resolution = |resolution: &str| {
        let mut params = json!({ "workspace": root, "on_conflict": resolution, "diff": true });
        let plan = client.call_ok("plan", params.clone());
        params.as_object_mut().unwrap().remove("diff");
        params["plan"] = plan["plan"].clone();
        client.call_ok("apply", params);
        plan["differences"].as_array().unwrap().clone()
    };
    apply_resolution("keep");
    assert!(env.read(OUTPUT_PATH) == "Mine.\n" && has_skill(&env, "b", "two"));
    let differences = apply_resolution("overwrite");
    assert!(differences.iter().any(|change| change["before"] == "Mine.\n"), "{differences:?}");
    assert!(has_skill(&env, "a", "two"));
}

#[test]
fn a_subscription_gets_the_events_of_its_watched_workspaces_only() {
    let env = create_applied_project();
    env.write("../other/providerctl.toml", "harnesses = [\"codex\"]\n");
    let (daemon, root, other_root) =
        (Daemon::start(&env), env.get_path(""), env.get_path("../other"));
    let (mut client, mut subscriber) = (daemon.connect(), daemon.connect());
    subscriber.call_ok("subscribe", json!({ "workspace": env.get_path(".claude") }));
    client.call_ok("watch", json!({ "workspace": other_root }));
    let info = client.call_ok("watch", json!({ "workspace": root, "auto_apply": true }));
    assert_eq!(info["watch"]["auto_apply"], true);
    assert_eq!(subscriber.read_message()["params"]["workspace"], json!(root));
    env.write_skill("a", "two");
    subscriber.wait_for_event("applied");

    assert_eq!(client.call_ok("unwatch", json!({ "workspace": root }))["watch"], Value::Null);
    subscriber.wait_for_event("unwatched");
    assert_eq!(env.run("status --json").parse_json()["watch"], Value::Null);
    subscriber.call_ok("subscribe", json!({ "workspace": other_root }));
    assert_eq!(subscriber.read_message()["params"]["workspace"], json!(other_root));
}

#[test]
fn cancel_ends_only_the_selected_requests() {
    let env = create_applied_project();
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let mut client = daemon.connect();
    env.write_skill("a", "two");
    let params = client.prepare_apply(&root);
    let lock = block_applies(&env);
    for id in [1, 2] {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": "apply", "params": params });
        client.write(format!("{request}\n")).wait_for_notification("step", "waiting");
    }
    client.call_ok("cancel", json!({ "workspace": "global" }));
    client.call_ok("cancel", json!({ "id": 1, "workspace": root }));
    let response = client.read_response();
    assert_eq!(
        (&response["id"], &response["error"]["data"]["kind"]),
        (&json!(1), &json!("cancelled"))
    );
    drop(lock);
    assert_eq!(client.read_response()["result"]["generation"], 2);
}

#[test]
fn cancel_is_read_while_the_connection_is_at_its_request_limit() {
    let env = create_applied_project();
    let daemon = Daemon::start(&env);
    let mut client = daemon.connect();
    env.write_skill("a", "two");
    let params = client.prepare_apply(&env.get_path(""));
    let _lock = block_applies(&env);
    for _ in 0..16 {
        client.send("apply", params.clone());
    }
    client.send("cancel", json!({}));
    let responses = [(); 17].map(|()| client.read_response());
    let is_cancelled = |response: &&Value| response["error"]["data"]["kind"] == "cancelled";
    assert_eq!(responses.iter().filter(is_cancelled).count(), 16);
}

#[test]
fn the_daemon_has_each_method_of_its_schema_with_the_required_parameters() {
    let env = create_applied_project();
    let daemon = Daemon::start(&env);
    let mut client = daemon.connect();
    let schema = client.call_ok("rpc.discover", json!({}));
    assert_eq!(schema, env.run("schema --api").parse_json());
    for method in schema["methods"].as_array().unwrap() {
        let name = method["name"].as_str().unwrap();
        let mut parameters = method["params"].as_array().unwrap().iter();
        if parameters.any(|parameter| parameter["required"] == true) {
            assert_eq!(client.call_err(name, json!({}))["code"], -32602, "{name}");
        } else {
            client.call_ok(name, json!({}));
        }
    }
}
