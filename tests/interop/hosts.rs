//! Tests `hosts` with real HTTP clients, in a network namespace that has only the test's listeners.

use providerctl_tests::{CommandOutput, test_env};
use serde_json::json;

const HOSTS: &str = "['api.example.test', '*.wild.test:8080', 'localhost:80']";

/// Each URL, with the status that a client gets from it, which is `000` without a response.
const EXPECTED_STATUSES: [(&str, &str); 10] = [
    ("http://203.0.113.7/", "000"),
    ("http://api.example.test/", "200"),
    ("http://api.example.test:8080/", "000"),
    ("http://denied.example.test/", "000"),
    ("http://a.b.wild.test:8080/", "200"),
    ("http://wild.test:8080/", "000"),
    ("http://internal.wild.test:8080/", "000"),
    ("http://localhost/", "200"),
    ("http://[::1]/", "200"),
    ("http://localhost:8080/", "000"),
];

const NODE_CLIENT: &str = "(async () => { for (const url of process.argv.slice(1))
    console.log(await fetch(url).then((response) => String(response.status), () => '000')) })()";

const PYTHON_CLIENT: &str = "import sys, urllib.request
for url in sys.argv[1:]:
    try: print(urllib.request.urlopen(url).status)
    except OSError: print('000')";

#[test]
fn node_python_and_curl_reach_only_the_declared_hosts() {
    let env = test_env!().with_unprivileged_user();
    let clients = [
        ("node", ["-e", NODE_CLIENT]),
        ("python3", ["-c", PYTHON_CLIENT]),
        ("curl", ["-sw", "%{http_code}\n"]),
    ];
    let mut manifest = "harnesses = ['claude-code']\n".to_owned();
    for (program, options) in clients {
        let args = json!([&options[..], &EXPECTED_STATUSES.map(|(url, _)| url)].concat());
        manifest += &format!("[mcp.{program}]\ncommand = '{program}'\nargs = {args}\n");
        manifest += &format!("hosts = {HOSTS}\n");
    }
    env.write("providerctl.toml", manifest)
        .write("resolv.conf", "nameserver 127.0.0.1\nsearch .\n");
    env.run("apply --yes").assert_success();

    let mut driver = env.build_program_command("unshare");
    driver.args(["--map-root-user", "--net", "--mount", "python3", "-c", include_str!("hosts.py")]);
    let report = CommandOutput::capture(driver.args(clients.map(|(program, _)| program)))
        .assert_success()
        .parse_json();
    for (program, _) in clients {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|stream| report["outputs"][program][stream].as_str().unwrap());
        let urls = EXPECTED_STATUSES.iter().map(|(url, _)| *url);
        assert_eq!(
            Vec::from_iter(urls.zip(stdout.lines())),
            EXPECTED_STATUSES,
            "{program}: {stderr}"
        );
        for entry in
            ["203.0.113.7", "api.example.test:8080", "denied.example.test", "127.0.0.1:8080"]
        {
            assert!(stderr.contains(&format!(", \"{entry}\"]")), "{program}, {entry}: {stderr}");
        }
    }
    assert_eq!(
        report["queried"],
        json!(["a.b.wild.test", "api.example.test", "internal.wild.test"])
    );
}
