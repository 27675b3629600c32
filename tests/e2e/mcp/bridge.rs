//! Tests of `mcp run` with a remote server.

use std::{
    fs::File,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
};

use providerctl_tests::{
    CommandOutput, TestEnv,
    mcp_client::{Era, McpClient},
};
use serde_json::{Value, json};

use super::{
    create_project,
    http_server::{HttpResponse, HttpServer},
};

/// Approves `server` as `docs`, with `extra_keys`.
fn approve_server(server: &HttpServer, extra_keys: &str) -> TestEnv {
    let env = create_project();
    let table = format!("[mcp.docs]\nurl = '{}'\n{extra_keys}", server.url);
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{table}"));
    env.run("apply --yes").assert_success();
    env
}

fn build_result(request: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} })
}

fn build_event_stream(text: &str) -> HttpResponse {
    HttpResponse::new(200, text).with_header("content-type: text/event-stream")
}

#[test]
fn mcp_run_exits_when_a_remote_event_stream_ends() {
    let server =
        HttpServer::start(|_, _, _| build_event_stream("event: endpoint\ndata: /post\n\n"));
    let env = approve_server(&server, "transport = 'sse'");
    let (input, _open_writer) = std::io::pipe().unwrap();
    CommandOutput::capture(env.build_command("mcp run docs").stdin(input))
        .assert_exit_code(1)
        .assert_contains("closed its event stream");
}

#[test]
fn an_expired_session_is_replaced_with_its_subscriptions() {
    let (session_count, (sender, subscriptions)) = (AtomicUsize::new(0), mpsc::channel());
    let server = HttpServer::start(move |_, head, request| {
        let (response, is_renewed) = (build_result(request), head.contains("mcp-session-id: s1"));
        match request["method"].as_str() {
            Some("initialize") if !head.contains("mcp-session-id") => {
                let number = session_count.fetch_add(1, Ordering::Relaxed);
                HttpResponse::new(200, response).with_header(&format!("mcp-session-id: s{number}"))
            }
            Some("notifications/initialized") => HttpResponse::new(202, ""),
            Some("resources/subscribe") => {
                sender.send(is_renewed).unwrap();
                HttpResponse::new(200, response)
            }
            Some("ping") if is_renewed => HttpResponse::new(200, response),
            _ => HttpResponse::new(404, ""),
        }
    });
    let env = approve_server(&server, "");
    let mut client = McpClient::start(env.build_command("mcp run docs"), Era::Session);
    client.request_result("resources/subscribe", json!({ "uri": "file:///a" }));
    for id in [(); 2].map(|()| client.send_request("ping", json!({}))) {
        assert_eq!(client.wait_for_response(id)["result"], json!({}));
    }
    assert_eq!(Vec::from_iter(subscriptions.try_iter()), [false, true]);
    assert!(client.unread_messages.is_empty(), "{:?}", client.unread_messages);
}

#[test]
fn a_stream_that_ends_early_is_resumed_after_its_last_event() {
    let server = HttpServer::start(|_, head, request| {
        let last_id = head.lines().find_map(|line| line.strip_prefix("last-event-id: "));
        match (request["method"].as_str(), last_id.map(|id| id.split_once(' '))) {
            (Some("ping"), _) => {
                build_event_stream(&format!("id: ping {}\nretry: 1\ndata:\n\n", request["id"]))
            }
            (Some(_), _) => HttpResponse::new(200, build_result(request)),
            (None, None) => build_event_stream("id: first\nretry: 1\n\n"),
            (None, Some(None)) => build_event_stream("data: {\"method\":\"resumed\"}\n\n"),
            (None, Some(Some((_, id)))) => {
                build_event_stream(&format!("data: {{\"id\":{id},\"result\":{{}}}}\n\n"))
            }
        }
    });
    let env = approve_server(&server, "");
    let mut client = McpClient::start(env.build_command("mcp run docs"), Era::Session);
    assert_eq!(client.request_result("ping", json!({})), json!({}));
    assert_eq!(client.wait_for_method("resumed")["jsonrpc"], "2.0");
}

#[test]
fn an_unpaired_surrogate_is_forwarded_and_an_invalid_line_is_answered() {
    let server = HttpServer::start(|_, _, _| {
        HttpResponse::new(200, "{\"id\":1,\"result\":{\n\"text\":\"\\ud83d\"}}")
    });
    let env = approve_server(&server, "");
    env.write("input", "{\n{\"id\":1,\"method\":\"echo\",\"params\":[\"\\ud83d\"]}\n");
    let input = File::open(env.get_path("input")).unwrap();
    CommandOutput::capture(env.build_command("mcp run docs").stdin(input))
        .assert_success()
        .assert_contains(r#""id":null,"error""#)
        .assert_contains(r#""id":1,"result":{"text":"\ud83d"}"#);
}
