//! Tests of `mcp check` with local and remote servers.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    process::Command,
    thread,
};

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::{Value, json};

use super::{
    CANARY, HARNESSES, create_project,
    http_server::{HttpResponse, HttpServer, read_request},
};

#[test]
fn check_lists_tools_explains_failures_and_shows_no_secret() {
    let env = create_project();
    let build_server = |name: &str| {
        format!("[mcp.{name}]\ncommand = 'probe'\nargs = ['{name}']\nsecrets = ['TOKEN']\n")
    };
    let servers =
        [build_server("crash"), build_server("fine") + "permissions = []\n", build_server("stall")]
            .concat();
    env.write("providerctl.toml", format!("{HARNESSES}{servers}"));
    let run_command = |args| {
        CommandOutput::capture(env.build_command(args).env("TOKEN", CANARY))
            .assert_not_contains(CANARY)
    };
    run_command("apply --yes --diff -vv").assert_success();

    run_command("mcp check fine")
        .assert_success()
        .assert_contains("probe 1.0, 2 tools, confined with no permissions")
        .assert_contains("uses $TOKEN");
    run_command("mcp check crash -vv")
        .assert_exit_code(1)
        .assert_contains("exit status 7")
        .assert_contains("cannot log in with $TOKEN");
    run_command("mcp check stall --timeout 1")
        .assert_exit_code(1)
        .assert_contains("did not respond within 1s");
    let report = run_command("mcp check fine --json").assert_success().parse_json();
    assert_eq!(
        report["servers"][0]["tools"][1],
        json!({ "name": "second", "description": "uses $TOKEN" })
    );

    for args in ["plan --json", "status -vv", "log -vv", "list --json"] {
        run_command(args).assert_success();
    }
    CommandOutput::capture(Command::new("grep").args(["-r", CANARY]).arg(env.root()))
        .assert_exit_code(1);
}

/// Serves MCP with bearer authentication: streamable HTTP at `/mcp`, legacy SSE at `/sse`.
fn serve_http(listener: &TcpListener) {
    let mut event_stream: Option<TcpStream> = None;
    for mut stream in listener.incoming().map(Result::unwrap) {
        let (head, request) = read_request(&stream);
        let result = json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "tools": [{ "name": "search" }] });
        let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        let (status, header, body) =
            match (head.split(' ').nth(1).unwrap(), request["method"].as_str()) {
                _ if !head.contains(&format!("Bearer {CANARY}")) => (401, "x: y", String::new()),
                ("/moved", _) => (307, "location: /mcp", String::new()),
                ("/sse", _) => {
                    event_stream = stream.try_clone().ok();
                    (
                        200,
                        "content-type: text/event-stream",
                        "event: endpoint\ndata: /post\n\n".to_owned(),
                    )
                }
                ("/post", _) => {
                    let _ = write!(event_stream.as_ref().unwrap(), "data: {response}\n\n");
                    (202, "x: y", String::new())
                }
                (_, Some("initialize")) => (200, "mcp-session-id: s1", response.to_string()),
                _ if !head.contains("mcp-session-id: s1") => (400, "x: y", String::new()),
                _ => (
                    200,
                    "content-type: text/event-stream",
                    format!(": ping\r\n\r\ndata: {response}\r\n\r\n"),
                ),
            };
        let _ = write!(stream, "HTTP/1.1 {status} \r\n{header}\r\nconnection: close\r\n\r\n{body}");
    }
}

#[test]
fn check_names_the_size_limit_of_a_local_server() {
    let env = test_env!();
    let server = "[mcp.endless]\ncommand = 'cat'\nargs = ['/dev/zero']";
    env.write("providerctl.toml", format!("{HARNESSES}{server}"));
    env.run("apply --yes").assert_success();
    env.run("mcp check endless").assert_exit_code(1).assert_contains("sent over 32 MiB");
}

#[test]
fn check_reaches_remote_servers() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || serve_http(&listener));
    let env = test_env!();
    let build_server = |kind: &str, path: &str| json!({ "type": kind, "url": format!("http://{address}/{path}"), "headers": { "Authorization": "Bearer ${TOKEN}" } });
    let servers = json!({ "new": build_server("http", "mcp"), "old": build_server("sse", "sse"), "moved": build_server("http", "moved") });
    env.write("../kit/.mcp.json", json!({ "mcpServers": servers }).to_string());
    let package = "[packages.kit]\npath = '../kit'\nallow = ['network.access', 'credentials.read']";
    env.write("providerctl.toml", format!("{HARNESSES}{package}"))
        .run("apply --yes")
        .assert_success();

    let check_with_token = |name: &str, token| {
        CommandOutput::capture(env.build_command("mcp check").arg(name).env("TOKEN", token))
            .assert_not_contains(token)
    };
    check_with_token("new", CANARY)
        .assert_success()
        .assert_contains("1 tool, remote")
        .assert_contains("search");
    check_with_token("old", CANARY).assert_success().assert_contains("search");
    check_with_token("new", "wrong-token").assert_exit_code(1).assert_contains("HTTP 401");
    check_with_token("moved", CANARY).assert_success().assert_contains("search");
    env.run("mcp check").assert_exit_code(1).assert_contains("secret `TOKEN`");
}

/// Responds as a server that supports only the revision `version`, which has no `initialize`.
fn respond_as_stateless_server(head: &str, request: &Value, version: &str) -> HttpResponse {
    let method = request["method"].as_str().unwrap();
    let has_header = |header: String| head.lines().any(|line| line == header);
    let is_valid = request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == version
        && has_header(format!("mcp-protocol-version: {version}"))
        && has_header(format!("mcp-method: {method}"));
    let result = match method {
        _ if !is_valid => {
            let error =
                json!({ "code": -32022, "message": "no", "data": { "supported": [version] } });
            return HttpResponse::new(400, json!({ "id": request["id"], "error": error }));
        }
        "server/discover" => json!({
            "supportedVersions": [version],
            "capabilities": { "tools": {} },
            "_meta": { "io.modelcontextprotocol/serverInfo": { "name": "stateless", "version": "2" } },
        }),
        _ => json!({ "tools": [{ "name": "search" }] }),
    };
    HttpResponse::new(200, json!({ "id": request["id"], "result": result }))
}

/// Creates a project with one remote server for each of `paths` on `server`.
fn approve_remote_servers(server: &HttpServer, paths: &[&str]) -> TestEnv {
    let env = test_env!();
    let tables = paths.iter().map(|path| format!("[mcp.{path}]\nurl = '{}/{path}'\n", server.url));
    env.write("providerctl.toml", format!("{HARNESSES}{}", tables.collect::<String>()));
    env.run("apply --yes").assert_success();
    env
}

#[test]
fn check_negotiates_the_stateless_revision() {
    let server = HttpServer::start(|path, head, request| match path {
        "/current" => respond_as_stateless_server(head, request, "2026-07-28"),
        "/future" => respond_as_stateless_server(head, request, "2099-01-01"),
        _ => HttpResponse::new(404, "not found"),
    });
    let env = approve_remote_servers(&server, &["current", "future", "absent"]);
    env.run("mcp check current").assert_success().assert_contains("stateless 2, 1 tool");
    let report = env.run("mcp check current --json").parse_json();
    assert_eq!(report["servers"][0]["protocol_version"], "2026-07-28");
    env.run("mcp check future").assert_exit_code(1).assert_contains("revisions `2099-01-01`");
    env.run("mcp check absent").assert_exit_code(1).assert_contains("HTTP 404");
}

#[test]
fn check_distinguishes_oauth_from_a_missing_token() {
    let server = HttpServer::start(|path, _, _| match path {
        "/challenge" => HttpResponse::new(401, "")
            .with_header("www-authenticate: Bearer resource_metadata=\"/metadata\""),
        "/.well-known/oauth-protected-resource/metadata" => {
            HttpResponse::new(200, json!({ "authorization_servers": [] }))
        }
        _ => HttpResponse::new(401, "").with_header("www-authenticate: Bearer"),
    });
    let env = approve_remote_servers(&server, &["challenge", "metadata", "token"]);
    env.run("mcp check challenge").assert_success().assert_contains("requires OAuth");
    let report = env.run("mcp check metadata --json").assert_success().parse_json();
    assert_eq!(report["servers"][0]["requires_oauth"], true);
    env.run("mcp check token").assert_exit_code(1).assert_contains("if it needs a token");
}

#[test]
fn check_stops_at_a_redirect_loop_or_another_origin() {
    let other_server = HttpServer::start(|_, head, request| {
        respond_as_stateless_server(head, request, "2026-07-28")
    });
    let server = HttpServer::start(move |path, _, _| {
        let location = if path == "/loop" { path } else { other_server.url.as_str() };
        HttpResponse::new(307, "").with_header(&format!("location: {location}"))
    });
    let env = approve_remote_servers(&server, &["loop", "external"]);
    env.run("mcp check loop").assert_exit_code(1).assert_contains("more than 10 times");
    env.run("mcp check external").assert_exit_code(1).assert_contains("another origin");
}

#[test]
fn check_uses_the_proxy_unless_no_proxy_matches() {
    let server = HttpServer::start(|_, head, request| {
        respond_as_stateless_server(head, request, "2026-07-28")
    });
    let proxy = HttpServer::start(|_, _, _| HttpResponse::new(502, ""));
    let env = approve_remote_servers(&server, &["mcp"]);
    for (variable, no_proxy, exit_code) in [
        ("HTTP_PROXY", "example.com", 1),
        ("all_proxy", "", 1),
        ("HTTPS_PROXY", "", 0),
        ("HTTP_PROXY", "example.com, 127.0.0.0/8", 0),
    ] {
        let mut command = env.build_command("mcp check");
        CommandOutput::capture(command.env(variable, &proxy.url).env("NO_PROXY", no_proxy))
            .assert_exit_code(exit_code);
    }
}
