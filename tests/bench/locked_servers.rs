//! Compares the start of a locked server with `npx`, and the overhead of `hosts` with `srt`.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use providerctl_tests::{CommandOutput, TestEnv};
use serde_json::json;

use crate::measure::{find_peer, measure_medians, print_header, print_row, time_fn, time_unsynced};

/// The package that `tests/bench/install` adds to its npm cache.
const PACKAGE: &str = "@modelcontextprotocol/server-everything@2026.8.31";

pub(crate) fn run(binary: &Path) {
    measure_locked_server(binary);
    println!();
    measure_hosts(binary);
}

/// Returns a command for `program` in which npm uses only the prepared cache. A warm `npx` thus
/// skips its usual request to the registry.
fn build_offline_command(env: &TestEnv, program: &str, args: &str) -> Command {
    let mut command = env.build_program_command(program);
    command.args(args.split(' ')).env("npm_config_offline", "true");
    command.env("npm_config_cache", find_peer("../npm-cache"));
    command
}

fn measure_locked_server(binary: &Path) {
    let env = TestEnv::new(binary);
    let server = format!("npm = '{PACKAGE}'\nlazy = false");
    let tables =
        format!("[mcp.locked]\n{server}\n[mcp.confined]\n{server}\nhosts = ['localhost:1']");
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{tables}"));
    CommandOutput::capture(&mut build_offline_command(&env, "providerctl", "apply --yes"))
        .assert_success();
    let [npx, locked, confined] = measure_medians(31, |_| {
        [
            time_handshake(&mut build_offline_command(&env, "npx", &format!("--yes {PACKAGE}"))),
            time_handshake(&mut env.build_command("mcp run locked")),
            time_handshake(&mut env.build_command("mcp run confined")),
        ]
    });
    print_header(&["Start of `server-everything`", "Ready, ms", "Times faster than `npx`"]);
    for (label, time) in [("Warm `npx`", npx), ("`npm`", locked), ("`npm` and `hosts`", confined)] {
        print_row(label, &[time, npx / time]);
    }
}

/// Returns the milliseconds from the start of the server `command` to its reply to `initialize`.
fn time_handshake(command: &mut Command) -> f64 {
    let client = json!({ "name": "bench", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let ((mut server, reply), elapsed) = time_fn(|| {
        let (mut server, mut reply) = (command.spawn().unwrap(), String::new());
        writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut reply).unwrap();
        (server, reply)
    });
    server.wait().unwrap();
    assert!(reply.contains("serverInfo"), "{command:?}: {reply}");
    elapsed
}

fn measure_hosts(binary: &Path) {
    let env = TestEnv::new(binary);
    let server =
        "[mcp.limited]\ncommand = '/bin/true'\nhosts = ['api.example.test', 'localhost:1']";
    let settings = json!({
        "network": { "allowedDomains": ["api.example.test"], "deniedDomains": [] },
        "filesystem": { "denyRead": [], "allowWrite": [], "denyWrite": [] },
    });
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{server}"));
    env.write("~/.srt-settings.json", settings.to_string()).run("apply --yes").assert_success();
    let [bare, hosts, srt] = measure_medians(21, |_| {
        [
            time_unsynced(&mut env.build_program_command("/bin/true")),
            time_unsynced(&mut env.build_command("mcp run limited")),
            time_unsynced(env.build_program_command(find_peer("srt")).arg("/bin/true")),
        ]
    });
    print_header(&["Start of `/bin/true`", "Time, ms", "Added, ms"]);
    for (label, time) in [("Bare", bare), ("`hosts`", hosts), ("`srt`", srt)] {
        print_row(label, &[time, time - bare]);
    }
}
