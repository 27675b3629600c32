//! Tests of `hosts`. Every connection targets a listener of the test, on loopback.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    net::{TcpListener, UdpSocket},
    thread,
};

use providerctl_tests::{CommandOutput, TestEnv};
use serde_json::json;

use super::{HARNESSES, approve_server, create_project, filter_granted_attempts, run_probe};

const POLICY: &str = "~/.config/providerctl/policy.toml";

/// Binds a loopback listener without accepting connections, and returns it with its port.
fn bind_listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn has_pending_connection(listener: &TcpListener) -> bool {
    listener.set_nonblocking(true).unwrap();
    listener.accept().is_ok()
}

fn run_attempts(env: &TestEnv, attempts: &[&str]) -> CommandOutput {
    env.write("../attempts", attempts.join("\n"));
    let input = File::open(env.get_path("../attempts")).unwrap();
    CommandOutput::capture(env.build_command("mcp run probe").stdin(input)).assert_success()
}

#[test]
fn only_the_listed_host_and_port_are_reachable() {
    let env = create_project();
    for (host, extra_keys) in [
        ("localhost", ""),
        ("127.0.0.1", "permissions = ['network.access']"),
        ("localhost", "permissions = ['workspace.write']"),
    ] {
        let ((allowed_listener, port), (denied_listener, denied_port)) =
            (bind_listener(), bind_listener());
        let udp_socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let datagram_port = udp_socket.local_addr().unwrap().port();
        let hosts = format!("hosts = ['{host}:{port}', '{host}:{datagram_port}']");
        approve_server(&env, &format!("{hosts}\n{extra_keys}"));
        let attempts = [
            &*format!("connect localhost:{port}"),
            &format!("connect 127.0.0.1:{port}"),
            &format!("connect localhost:{denied_port}"),
            "read ../home/.ssh/key",
        ];
        assert_eq!(filter_granted_attempts(&env, &attempts), attempts[..2], "{host} {extra_keys}");
        assert!(
            has_pending_connection(&allowed_listener) && !has_pending_connection(&denied_listener)
        );

        run_attempts(&env, &[&format!("datagram 127.0.0.1:{datagram_port}")]);
        udp_socket.set_nonblocking(true).unwrap();
        assert_eq!(udp_socket.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn all_data_is_forwarded_in_both_directions_and_after_an_exit() {
    let env = create_project();
    let (listener, port) = bind_listener();
    approve_server(&env, &format!("hosts = ['localhost:{port}']"));
    let host_thread = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let request = io::read_to_string(&stream).unwrap();
        stream.write_all(request.to_uppercase().as_bytes()).unwrap();
        drop(stream);
        io::read_to_string(listener.accept().unwrap().0).unwrap()
    });
    let text = "a".repeat(1 << 20);
    let attempts =
        [&*format!("request localhost:{port} {text}"), &format!("send localhost:{port} last")];
    let replies = run_probe(&env, &mut env.build_command("mcp run probe"), &attempts);
    assert!(replies == [&text.to_uppercase(), "granted"]);
    assert_eq!(host_thread.join().unwrap(), "last");
}

#[test]
fn denial_is_reported_once_with_the_line_that_allows_it() {
    let env = create_project();
    let ((_allowed, allowed_port), (_denied, port)) = (bind_listener(), bind_listener());
    approve_server(&env, &format!("hosts = ['localhost:{allowed_port}']"));
    let connect = format!("connect 127.0.0.1:{port}");
    let line = format!(r#"hosts = ["localhost:{allowed_port}", "localhost:{port}"]"#);
    let output = run_attempts(&env, &[&connect, &connect]);
    let expected = format!(
        "providerctl: server `probe` was denied a connection to localhost:{port}; to allow it, set `{line}` under `[mcp.probe]`, and apply\n"
    );
    assert_eq!(output.stderr, expected);
    env.run("doctor").assert_contains(&line);

    approve_server(&env, &line);
    assert_eq!(run_attempts(&env, &[&connect]).text().trim(), "granted");
    env.run("doctor").assert_not_contains("was denied");

    let output = run_attempts(&env, &["resolve Denied.Invalid"]);
    assert_eq!(output.stdout, "denied\n");
    output.assert_contains(r#", "denied.invalid"]"#);

    run_attempts(&env, &["resolve cdn.denied.invalid", "resolve denied.123"]);
    env.run("doctor").assert_contains("connection to cdn.denied.invalid");
    approve_server(&env, "hosts = ['*.denied.invalid']");
    env.run("doctor").assert_not_contains("was denied");
}

#[test]
fn plan_shows_the_hosts_and_a_change_needs_approval() {
    let env = create_project();
    let ((_first, first_port), (_second, second_port)) = (bind_listener(), bind_listener());
    approve_server(&env, &format!("hosts = ['localhost:{first_port}', '*.Example.test']"))
        .assert_contains(&format!("can connect only to localhost:{first_port}, *.example.test"));
    let listing = env.run("mcp list --json").parse_json();
    assert_eq!(listing["servers"][0]["hosts"][1], "*.example.test");

    let manifest = env.read("providerctl.toml");
    env.write(
        "providerctl.toml",
        manifest.replace(&first_port.to_string(), &second_port.to_string()),
    );
    let connect = format!("connect localhost:{second_port}");
    assert!(filter_granted_attempts(&env, &[&connect]).is_empty());
    env.run("apply --yes").assert_success().assert_contains("needs your approval");
    assert_eq!(filter_granted_attempts(&env, &[&connect]), [&connect]);

    approve_server(&env, "hosts = []\npermissions = ['network.access']");
    assert!(filter_granted_attempts(&env, &[&connect]).is_empty());
}

#[test]
fn hosts_of_a_package_confine_its_servers() {
    let env = create_project();
    let ((_allowed, port), (_denied, denied_port)) = (bind_listener(), bind_listener());
    env.write(
        "kit/.mcp.json",
        json!({ "mcpServers": { "probe": { "command": "probe" } } }).to_string(),
    );
    let table = format!("path = 'kit'\nallow = ['mcp.start']\nhosts = ['localhost:{port}']");
    env.write("providerctl.toml", format!("{HARNESSES}[packages.kit]\n{table}"));
    env.run("apply --yes").assert_success();
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["probe"]["command"], "providerctl");
    let attempts =
        [&*format!("connect localhost:{port}"), &format!("connect localhost:{denied_port}")];
    let output = run_attempts(&env, &attempts).assert_contains("under `[packages.kit]`");
    assert_eq!(output.stdout, "granted\ndenied\n");
}

#[test]
fn policy_limits_the_hosts_at_apply_and_at_each_start() {
    let env = create_project();
    for (policy, keys, expected_error) in [
        ("allowed-mcp-hosts = ['*.a.test']", "hosts = ['x.a.test:1', '*.y.a.test']", None),
        ("allowed-mcp-hosts = ['*.a.test']", "hosts = ['*.test']", Some("`*.test` is not among")),
        ("allowed-mcp-hosts = ['?.a.test']", "hosts = ['*.a.test']", Some("is not among")),
        ("denied-permissions = ['network.access']", "hosts = ['a.test']", Some("denies")),
        ("require-hosts = true", "permissions = ['network.access']", Some("every host")),
        ("require-hosts = true", "", Some("every host")),
        ("require-hosts = true", "permissions = []", None),
    ] {
        env.write(POLICY, "");
        approve_server(&env, keys);
        env.write(POLICY, policy);
        for output in [env.run("plan"), env.run("mcp run probe")] {
            match expected_error {
                Some(error) => output.assert_exit_code(1).assert_contains(error),
                None => output.assert_success(),
            };
        }
    }
}

#[test]
fn invalid_hosts_are_rejected() {
    let env = create_project();
    for (keys, expected) in [
        ("command = 'probe'\nhosts = ['https://a.test/']", "takes no scheme"),
        ("command = 'probe'\nhosts = ['*']", "`network.access`"),
        ("url = 'https://a.test'\nhosts = ['a.test']", "not with `url`"),
    ] {
        env.write("providerctl.toml", format!("{HARNESSES}[mcp.probe]\n{keys}\n"));
        env.run("plan").assert_exit_code(1).assert_contains(expected);
    }
}
