//! Tests of locked servers, with shell scripts in place of `npm` and `uv`.

mod data;

use std::net::TcpListener;

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::{Value, json};

use super::HARNESSES;

/// A mock `npm` that resolves to `../registry/lock.json`, and installs a program that prints its
/// version and arguments.
const FAKE_NPM: &str = r#"#!/bin/sh
if [ "$1" = rebuild ]; then
  echo "$5" > built
  cat ROOT/home/private >> built
  echo escaped > ROOT/project/escaped
  [ ! -e port ] || bash -c ": > /dev/tcp/127.0.0.1/$(cat port)" || exit 1
  exit "$(cat exit-code)"
fi
echo "$*" >> ROOT/calls
[ -e ROOT/registry/lock.json ] || { echo "npm error 404 Not Found" >&2; exit 1; }
case $1 in
  view) echo '{"versions": ["1.0.0", "1.1.0", "2.0.0"], "dist-tags": {"latest": "2.0.0"}}' ;;
  install) cp ROOT/registry/lock.json package-lock.json ;;
  ci)
    mkdir -p node_modules/.bin
    version=$(sed 's/.*:"\([^"]*\)"}}/\1/' package.json)
    printf '#!/bin/sh\nread built < %s/built\necho %s $built "$@"\necho "${0%%/.bin/*}" > ROOT/modules || :\n' "$PWD" "$version" > node_modules/.bin/kit
    chmod +x node_modules/.bin/kit
    : > built
    mkdir node_modules/kit; echo "$version" > node_modules/kit/db.json
    cp ROOT/registry/exit-code .
    [ ! -e ROOT/registry/port ] || cp ROOT/registry/port . ;;
esac
"#;

/// A mock `uv` that needs Python 3.11, and installs a `python` script that prints its arguments.
const FAKE_UV: &str = r#"#!/bin/sh
echo "$*" >> ROOT/calls
case "$*" in
  pip?compile*3.10*) echo "py-kit==1.0 depends on Python>=3.11" >&2; exit 1 ;;
  pip?compile*) printf '%s\n' '--index-url https://user:password@private.test/simple' \
    "colorama==0.4 ; sys_platform == 'win32' \\" '    --hash=sha256:aa' \
    'py-kit==1.0 \' '    --hash=sha256:bb \' '    --hash=sha256:cc' ;;
  venv*) mkdir bin; printf '#!/bin/sh\necho python "${1##*/}" "$2"\n' > bin/python; chmod +x bin/python ;;
  *install*)
    mkdir -p lib/python3.11/site-packages/py_kit-1.0.dist-info
    echo '../../../bin/serve,sha256=x,1' > lib/python3.11/site-packages/py_kit-1.0.dist-info/RECORD
    printf '#!%s/bin/python' "$PWD" > bin/serve
    cp requirements.txt ROOT/installed.txt ;;
esac
"#;

const SERVER: &str = "[mcp.kit]\nnpm = '@scope/kit@^1'\nargs = ['--stdio']\nlazy = false\n";

fn create_project(tables: &str) -> TestEnv {
    let env = test_env!();
    for (name, script) in [("../bin/npm", FAKE_NPM), ("../bin/uv", FAKE_UV)] {
        env.write(name, script.replace("ROOT", env.root().to_str().unwrap())).chmod(name, 0o755);
    }
    env.write("providerctl.toml", format!("{HARNESSES}{tables}"));
    env.write("../calls", "").write("../registry/exit-code", "0");
    publish_version(&env, "1.0.0", json!({}));
    env
}

/// Makes `@scope/kit` resolve to `version`, with `extra_fields` in the entry of its dependency.
fn publish_version(env: &TestEnv, version: &str, extra_fields: Value) {
    let mut dependency = json!({
        "version": "3.0.0",
        "integrity": "sha512-dependency",
        "resolved": "https://user:password@private.test/native.tgz",
    });
    dependency.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
    let packages = json!({
        "node_modules/@scope/kit": {
            "version": version,
            "integrity": format!("sha512-{version}"),
            "bin": { "kit": "index.js" },
            "dependencies": { "native": "^3" },
        },
        "node_modules/native": dependency,
    });
    env.write("../registry/lock.json", json!({ "packages": packages }).to_string());
}

/// Returns the logged subcommands of the mock package managers, and clears the log.
fn take_calls(env: &TestEnv) -> Vec<String> {
    let calls = env.read("../calls");
    env.write("../calls", "");
    calls.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

fn run_server(env: &TestEnv) -> String {
    env.run("mcp run kit").assert_success().stdout.trim().to_owned()
}

fn list_installations(env: &TestEnv) -> Vec<String> {
    let entries = std::fs::read_dir(env.get_path("../cache/providerctl/sources-v1")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path().to_str().unwrap().to_owned());
    paths.filter(|path| path.contains("/server-")).collect()
}

#[test]
fn npm_server_is_pinned_installed_once_and_started_without_npm() {
    for (manifest, scope) in
        [("providerctl.toml", ""), ("~/.config/providerctl/providerctl.toml", "--global")]
    {
        let env = create_project("");
        env.write(manifest, format!("{HARNESSES}{SERVER}"));
        env.run(&format!("status --check {scope}")).assert_exit_code(3);
        env.run(&format!("apply --yes {scope}"))
            .assert_success()
            .assert_contains("runs `npm:@scope/kit@1.0.0 --stdio`")
            .assert_contains("uses 2 pinned packages");
        assert!(env.read("../calls").lines().all(|call| call.contains("--ignore-scripts")));
        assert_eq!(take_calls(&env), ["install", "ci"]);
        let lockfile = env.read(&manifest.replace(".toml", ".lock"));
        assert!(
            lockfile.contains("sha512-dependency") && !lockfile.contains("private.test"),
            "{lockfile}"
        );

        publish_version(&env, "1.1.0", json!({}));
        env.run(&format!("status --check {scope}")).assert_success();
        env.run(&format!("apply --locked {scope}")).assert_success();
        let output = env.run(&format!("mcp run kit {scope}")).assert_success();
        assert_eq!(output.stdout, "1.0.0 --stdio\n");
        assert!(take_calls(&env).is_empty());
    }
}

#[test]
fn clone_installs_what_the_lockfile_pins() {
    let env = create_project(SERVER);
    env.run("apply --locked --yes").assert_exit_code(1).assert_contains("`--locked`");
    env.run("apply --offline --yes").assert_exit_code(1).assert_contains("`--offline`");
    env.run("apply --yes").assert_success();
    let lockfile = env.read("providerctl.lock");
    publish_version(&env, "1.1.0", json!({}));
    take_calls(&env);
    env.delete("../cache")
        .delete("../state")
        .write("providerctl.lock", lockfile.replace('\n', "\r\n"));
    env.run("status --check").assert_success();
    env.run("apply --locked --yes").assert_success().assert_contains("needs your approval");
    assert_eq!((run_server(&env), take_calls(&env)), ("1.0.0 --stdio".into(), vec!["ci".into()]));
}

/// Starts the server with `args`, and returns the path of the file `name` in its installation
/// directory.
fn locate_data_file(env: &TestEnv, args: &str, name: &str) -> String {
    env.run(&format!("{args} mcp run kit")).assert_success();
    format!("{}/kit/{name}", env.read("../modules").trim())
}

#[test]
fn gc_counts_a_hard_linked_file_only_with_its_last_link() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    env.run("mcp remove kit --yes").assert_success();
    let get_size = || {
        let report = env.run("gc --json --dry-run").assert_success().parse_json();
        let mut items = report["items"].as_array().unwrap().iter();
        items.find(|item| item["kind"] == "source").unwrap()["bytes"].as_u64().unwrap()
    };
    let total_size = get_size();
    let path = format!("{}/files/node_modules/kit/db.json", list_installations(&env)[0]);
    std::fs::hard_link(path, env.get_path("link")).unwrap();
    assert_eq!(get_size(), total_size - "1.0.0\n".len() as u64);
}

#[test]
fn update_changes_the_pin_and_undo_restores_it_after_gc() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    publish_version(&env, "1.1.0", json!({}));
    let outdated_report = env.run("outdated --json").parse_json();
    let versions =
        ["name", "current", "allowed", "newest"].map(|key| &outdated_report["packages"][0][key]);
    assert_eq!(versions, ["kit", "1.0.0", "1.1.0", "2.0.0"]);
    env.run("update --check").assert_exit_code(3).assert_contains("@1.1.0");
    env.run("update kit --yes")
        .assert_success()
        .assert_contains("previously: runs `npm:@scope/kit@1.0.0");
    assert_eq!(run_server(&env), "1.1.0 --stdio");

    assert_eq!(list_installations(&env).len(), 2);
    env.run("gc").assert_success();
    assert_eq!(list_installations(&env).len(), 1);
    env.run("undo --yes").assert_success();
    assert_eq!(run_server(&env), "1.0.0 --stdio");

    env.run("mcp remove kit --yes").assert_success();
    env.run("gc").assert_success();
    assert!(list_installations(&env).is_empty() && !env.exists("providerctl.lock"));
}

#[test]
fn pulled_lockfile_has_no_effect_until_it_is_approved() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let lockfile = env.read("providerctl.lock");
    env.write("providerctl.lock", lockfile.replace("sha512-dependency", "sha512-other"));
    env.run("gc").assert_success();
    assert_eq!(run_server(&env), "1.0.0 --stdio");
    env.delete("../cache");
    env.run("mcp run kit")
        .assert_exit_code(1)
        .assert_contains("the lockfile pins different packages");
    env.run("plan").assert_contains("needs your approval");

    for replacement in [
        r#"resolved = "https://other.test/a.tgz", integrity = "x""#,
        r#"dependencies = { a = "github:a/b" }, integrity = "x""#,
        "optional = true",
    ] {
        env.write(
            "providerctl.lock",
            lockfile.replace(r#"integrity = "sha512-dependency""#, replacement),
        );
        take_calls(&env);
        env.run("apply --yes").assert_exit_code(1).assert_contains("cannot install its packages");
        assert!(take_calls(&env).is_empty(), "{replacement}");
    }
}

#[test]
fn personal_server_is_pinned_only_in_the_personal_lockfile() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let lockfile = env.read("providerctl.lock");
    publish_version(&env, "1.1.0", json!({}));
    env.write("providerctl.local.toml", "[mcp.mine]\nnpm = '@scope/kit'\nlazy = false\n");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read("providerctl.lock"), lockfile);
    let local_lockfile = env.read("providerctl.local.lock");
    assert!(local_lockfile.contains("[servers.mine]") && !local_lockfile.contains("[servers.kit]"));

    publish_version(&env, "2.0.0", json!({}));
    env.run("apply --yes").assert_success().assert_contains("nothing to do");
    env.delete("../cache");
    assert_eq!(env.run("mcp run mine").assert_success().stdout, "1.1.0\n");
    assert_eq!(run_server(&env), "1.0.0 --stdio");
}

#[test]
fn corrupt_installation_is_rebuilt_at_the_next_start() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let cached_program = format!("{}/files/node_modules/.bin/kit", list_installations(&env)[0]);
    let program = locate_data_file(&env, "", "../.bin/kit").replace("kit/../", "");
    let text = env.read(&program);
    for (paths, content, expected_calls) in [
        (&[&program, &cached_program][..], text.clone(), &[][..]),
        (&[&program], text.replace("1.0.0", "6.6.6"), &[]),
        (&[&program, &cached_program], text.replace("1.0.0", "6.6.6"), &["ci"]),
        (&[&program, &cached_program], String::new(), &["ci"]),
    ] {
        take_calls(&env);
        paths.iter().for_each(|path| _ = env.write(path, &content));
        assert_eq!(run_server(&env), "1.0.0 --stdio");
        assert_eq!(take_calls(&env), expected_calls);
    }
    env.delete(&cached_program).run("doctor").assert_not_contains("corrupt");
    env.delete(&program).run("doctor").assert_contains("missing from the cache, or corrupt");
}

#[test]
fn install_scripts_are_named_and_run_confined_only_after_approval() {
    let env = create_project(SERVER);
    env.write("~/private", "leaked");
    publish_version(&env, "1.0.0", json!({ "hasInstallScript": true }));
    env.run("apply --yes").assert_success().assert_contains("`install-scripts = [\"native\"]`");
    assert_eq!(run_server(&env), "1.0.0 --stdio");

    let manifest = format!("{HARNESSES}{SERVER}install-scripts = ['native']\npermissions = []");
    env.write("providerctl.toml", manifest).write("../registry/exit-code", "1");
    env.run("plan").assert_contains("runs the install scripts of native");
    let read_build_logs = || {
        list_installations(&env)
            .iter()
            .map(|path| env.read(&format!("{path}/files/built")))
            .collect::<String>()
    };
    assert_eq!(read_build_logs(), "");
    env.run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("install scripts of `native` failed");

    env.write("../registry/exit-code", "0");
    assert_eq!(run_server(&env), "1.0.0 native --stdio");
    assert_eq!(read_build_logs(), "native\n");
    assert!(!env.exists("escaped"));
}

#[test]
fn a_policy_that_restricts_a_servers_network_denies_it_to_install_scripts() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for (policy, keys, expected_code) in [
        ("", "permissions = []", 0),
        ("denied-permissions = ['network.access']", "permissions = []", 1),
        ("require-hosts = true", "hosts = ['localhost:1']", 1),
        ("allowed-mcp-hosts = []", "permissions = ['network.access']", 0),
    ] {
        let env = create_project(&format!("{SERVER}install-scripts = ['native']\n{keys}"));
        publish_version(&env, "1.0.0", json!({ "hasInstallScript": true }));
        env.write("~/.config/providerctl/policy.toml", policy)
            .write("../registry/port", port.to_string());
        let output = env.run("apply --yes").assert_exit_code(expected_code);
        assert_eq!(output.text().contains("a policy restricts"), expected_code == 1);
    }
}

#[test]
fn pypi_server_is_pinned_for_every_platform() {
    let env =
        create_project("[mcp.kit]\npypi = 'Py.Kit[cli]>=1'\nargs = ['--stdio']\nlazy = false");
    env.run("apply --yes").assert_success().assert_contains("pypi:Py.Kit@1.0");
    assert!(
        env.read("../calls")
            .lines()
            .all(|call| call.starts_with("venv") || call.contains("--no-build"))
    );
    let lockfile = env.read("providerctl.lock");
    assert!(
        lockfile.contains("python = \"3.11\"") && !lockfile.contains("private.test"),
        "{lockfile}"
    );
    assert_eq!(
        env.read("../installed.txt"),
        "colorama==0.4 ; sys_platform == 'win32' --hash=sha256:aa\npy-kit==1.0 --hash=sha256:bb --hash=sha256:cc\n"
    );
    assert_eq!(run_server(&env), "python serve --stdio");
    env.run("outdated --check").assert_success().assert_contains("pypi:Py.Kit[cli]>=1");
}

#[test]
fn server_of_a_package_runs_with_its_pinned_dependencies() {
    let env = create_project("[packages.team]\npath = 'team'\nallow = ['mcp.start']\n");
    let server = json!({ "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/server/index.js"] });
    env.write("team/.mcp.json", json!({ "mcpServers": { "kit": server } }).to_string());
    env.write("team/server/index.js", "ls \"${0%/*}/../../node_modules/.bin\"");
    env.write("team/server/package.json", r#"{"dependencies": {"@scope/kit": "^1"}}"#);

    env.delete("../registry/lock.json");
    env.run("apply --yes")
        .assert_success()
        .assert_contains("warning: server `kit`: cannot resolve");
    env.run("status --check").assert_success();
    env.run("apply --locked").assert_success();

    publish_version(&env, "1.0.0", json!({}));
    env.run("apply --yes").assert_success().assert_contains("uses 2 pinned packages");
    assert_eq!(run_server(&env), "kit");
    assert!(!env.exists(".agents/packages/team/server/node_modules"));
    env.run("status --check").assert_success();
    env.run("remove team --yes").assert_success();
    assert!(!env.exists("providerctl.lock"));
}

#[test]
fn mcp_add_locks_runner_commands() {
    let run_add = |env: &TestEnv, args: &str| -> CommandOutput {
        env.run(&format!("mcp add kit --yes {args}")).assert_success()
    };
    for (args, expected) in [
        ("-- npx -y @scope/kit@latest --stdio", "npm = \"@scope/kit\"\nargs = [\"--stdio\"]"),
        ("-- npx --package=@scope/kit@1 -y kit", "npm = \"@scope/kit@1\"\nbin = \"kit\""),
        ("-- uvx py-kit@1.0", "pypi = \"py-kit@1.0\""),
        (
            "-- uvx --from py-kit>=1 serve -v",
            "pypi = \"py-kit>=1\"\nbin = \"serve\"\nargs = [\"-v\"]",
        ),
        ("--no-lock -- npx @scope/kit", "command = \"npx\""),
        ("-- npx github:owner/kit", "command = \"npx\""),
        ("-- uvx --with extra py-kit", "command = \"uvx\""),
        ("-e npm_config_registry=https://other.test -- npx @scope/kit", "command = \"npx\""),
    ] {
        let env = create_project("");
        run_add(&env, args);
        let manifest = env.read("providerctl.toml");
        assert!(manifest.contains(expected), "{args}: {manifest}");
    }
    let env = create_project("");
    env.delete("../registry/lock.json");
    run_add(&env, "-- npx @scope/kit").assert_contains("404").assert_contains("is not pinned");
    run_add(&env, "-- npx @scope/kit").assert_not_contains("404");
}

#[test]
fn invalid_or_forbidden_package_is_rejected() {
    let env = create_project("");
    env.write("~/.config/providerctl/policy.toml", "allowed-sources = ['npm:@scope/kit']");
    for (keys, expected) in [
        ("npm = '@scope/kit'\ncommand = 'kit'", "exactly one of"),
        ("npm = 'git+https://user:password@a.test/kit'", "takes a package name"),
        ("pypi = 'kit --index-url a'", "takes a package name"),
        ("command = 'kit'\nbin = 'kit'", "requires `npm` or `pypi`"),
        ("pypi = 'py-kit'", "`pypi:py-kit` is not among the `allowed-sources`"),
        ("npm = '@scope/kit@1'\nbin = 'other'", "set `bin` to one of `kit`"),
    ] {
        env.write("providerctl.toml", format!("{HARNESSES}[mcp.kit]\n{keys}"));
        env.run("plan")
            .assert_exit_code(1)
            .assert_contains(expected)
            .assert_not_contains("password");
    }
    assert_eq!(take_calls(&env), ["install", "ci"]);
}

#[test]
fn an_ejected_server_runs_its_locked_version_through_npx() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    env.run("eject --yes").assert_success().assert_contains("no longer pins its dependencies");
    let entry = &env.read_json(".mcp.json")["mcpServers"]["kit"];
    let expected = json!(["npx", ["--yes", "@scope/kit@1.0.0", "--stdio"]]);
    assert_eq!(json!([entry["command"], entry["args"]]), expected);
}

#[test]
fn merge_conflict_takes_the_pin_of_the_range_in_the_manifest() {
    let env = create_project(SERVER);
    env.run("apply --yes").assert_success();
    let ours = env.read("providerctl.lock");
    publish_version(&env, "2.0.0", json!({}));
    env.write("providerctl.toml", env.read("providerctl.toml").replace("^1", "^2"));
    env.run("apply --yes").assert_success();
    let theirs = env.read("providerctl.lock");
    env.write("providerctl.lock", format!("<<<<<<< a\n{ours}=======\n{theirs}>>>>>>> b\n"));
    publish_version(&env, "2.1.0", json!({}));
    env.run("apply --yes").assert_success();
    assert_eq!(env.read("providerctl.lock"), theirs);
}
