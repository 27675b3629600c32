//! Measures the start of a lazy server, and the call overhead and the memory of a shared server.

use std::{path::Path, process::Command};

use providerctl_tests::{
    TestEnv,
    daemon::Daemon,
    mcp_client::{Era, McpClient},
};
use serde_json::json;

use crate::measure::{
    find_peer, measure_medians, print_header, print_row, read_memory_kib, time_fn,
};

const SERVER: &str = "mcp-server-everything";
const SESSION_COUNT: usize = 5;

/// The other sharing proxies. Each script shares the server `$1` over HTTP through the program
/// `$0`, and connects the standard streams to it through a second process of that program.
const PROXY_SCRIPTS: [(&str, &str); 2] = [
    (
        "mcp-proxy",
        r#""$0" --port 8642 --pass-environment "$1" < /dev/null >&2 &
        until "$0" http://127.0.0.1:8642/sse; do sleep 1; done"#,
    ),
    (
        "1mcp",
        r#"echo '{"mcpServers": {"shared": {"command": "'"$1"'"}}}' > 1mcp.json
        "$0" serve --config 1mcp.json --port 8642 < /dev/null >&2 &
        until curl -sf http://127.0.0.1:8642/health/ready >&2; do sleep 1; done
        "$0" proxy --config 1mcp.json --url http://127.0.0.1:8642/mcp"#,
    ),
];

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    let command = format!("command = '{}'", find_peer(SERVER).display());
    let tables =
        format!("[mcp.lazy]\n{command}\nlazy = true\n[mcp.shared]\n{command}\nshared = true");
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n{tables}"));
    env.run("apply --yes").assert_success();
    let daemon = Daemon::start(&env);
    measure_listing(&env);
    println!();
    measure_memory(&env, &daemon);
    println!();
    measure_calls(&env);
}

/// Returns a client of `command` and its name for the tool `echo`, which a proxy may prefix.
fn start_session(command: Command) -> (McpClient, String) {
    let mut client = McpClient::start(command, Era::Session);
    let echo_tool = client.list_tools().into_iter().find(|name| name.ends_with("echo"));
    (client, echo_tool.unwrap())
}

fn build_npx_command(env: &TestEnv) -> Command {
    let mut npx = env.build_program_command("npx");
    // The package is installed in that directory, so `npx` sends no request to the registry.
    npx.args(["--offline", SERVER]).current_dir(find_peer("../harnesses"));
    npx
}

fn measure_listing(env: &TestEnv) {
    let time_listing = |command| {
        let ((client, _), elapsed) = time_fn(|| start_session(command));
        client.close();
        elapsed
    };
    let [npx, lazy] = measure_medians(5, |_| {
        [time_listing(build_npx_command(env)), time_listing(env.build_command("mcp run lazy"))]
    });
    print_header(&["Start and `tools/list`", "Time, ms", "Times faster than `npx`"]);
    for (label, time) in [("Warm `npx`", npx), ("`lazy`", lazy)] {
        print_row(label, &[time, npx / time]);
    }
}

fn measure_memory(env: &TestEnv, daemon: &Daemon) {
    let measure_sessions = |build_command: &dyn Fn() -> Command, daemon: Option<&Daemon>| {
        let clients = [(); SESSION_COUNT].map(|()| start_session(build_command()).0);
        let processes = clients.iter().map(|client| &client.process);
        let processes = processes.chain(daemon.map(Daemon::process));
        let pids: Vec<_> = processes.map(|process| process.id().to_string()).collect();
        ["Rss:", "Pss:", "Pss_Anon:"].map(|field| {
            pids.iter().map(|pid| read_memory_kib(pid, field)).sum::<u64>() as f64 / 1024.0
        })
    };
    let copies = measure_sessions(&|| env.build_program_command(find_peer(SERVER)), None);
    let shared = measure_sessions(&|| env.build_command("mcp run shared"), Some(daemon));
    let npx = measure_sessions(&|| build_npx_command(env), None);
    print_header(&["Five sessions", "RSS, MiB", "PSS, MiB", "Private, MiB"]);
    print_row("Five copies through `npx`", &npx);
    print_row("Five copies", &copies);
    print_row("`shared`, with the daemon", &shared);
    print_row(
        "As a fraction of five copies",
        &[0, 1, 2].map(|index| shared[index] / copies[index]),
    );
}

fn measure_calls(env: &TestEnv) {
    let [mcp_proxy, one_mcp] = PROXY_SCRIPTS.map(|(program, script)| {
        // The namespaces provide a loopback interface for the proxy, and terminate its processes.
        let mut proxy = env.build_program_command("bwrap");
        proxy.args(["--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]);
        proxy.args(["sh", "-c", script]).args([find_peer(program), find_peer(SERVER)]);
        proxy
    });
    let commands = [
        env.build_program_command(find_peer(SERVER)),
        env.build_command("mcp run shared"),
        mcp_proxy,
        one_mcp,
    ];
    let mut sessions = commands.map(start_session);
    let times = measure_medians(501, |_| {
        sessions.each_mut().map(|(client, echo_tool)| {
            time_fn(|| client.call_tool(echo_tool, json!({ "message": "a" }))).1
        })
    });
    print_header(&["Call of `echo`", "Time, ms", "Added, ms"]);
    let labels = ["Direct", "`shared`", "PyPI's `mcp-proxy`", "npm's `@1mcp/agent`"];
    for (label, time) in labels.into_iter().zip(times) {
        print_row(label, &[time, time - times[0]]);
    }
}
