//! Tests locked servers with the real npm and uv, and with packages that the test publishes.

use std::{env, process::Command};

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::json;

use crate::support::{NpmRegistry, build_offline_command, find_peer};

const MANIFEST: &str = "harnesses = ['claude-code']
[mcp.node]
npm = '@scope/kit@^1'
install-scripts = ['native']
permissions = []
lazy = false
[mcp.python]
pypi = 'py-kit'
permissions = []
lazy = false
";

/// Publishes a server, and a dependency whose install script creates its module.
fn publish_npm_packages(env: &TestEnv, registry: &NpmRegistry<'_>) {
    let escape_command = format!("touch {}", env.get_path("escaped").display());
    let kit = json!({
        "name": "@scope/kit",
        "version": "1.0.0",
        "bin": { "kit": "index.mjs" },
        "dependencies": { "native": "^2" },
        "scripts": { "postinstall": "echo 'console.log(\"script ran\")' >> index.mjs" },
    });
    let script = format!("{escape_command}; echo 'module.exports = \"built\"' > index.js");
    let native = json!({ "name": "native", "version": "2.0.0", "scripts": { "install": script } });
    env.write("../kit/package.json", kit.to_string())
        .write("../native/package.json", native.to_string());
    env.write(
        "../kit/index.mjs",
        "#!/usr/bin/env node\nimport text from 'native';\nconsole.log(text);\n",
    );
    for directory in ["../kit", "../native"] {
        registry.publish_package(directory);
    }
}

/// Publishes a server that needs Python 3.11, and its dependency, as wheels in a directory.
fn publish_wheels(env: &TestEnv) {
    let wheels = env.get_path("../wheels");
    std::fs::create_dir(&wheels).unwrap();
    env.write("~/.config/uv/uv.toml", format!("no-index = true\nfind-links = [{wheels:?}]"));
    for (name, fields, code) in [
        ("py_kit", "Requires-Python: >=3.11\nRequires-Dist: py-base\n", "from py_base import main"),
        ("py_base", "", "def main(): print('wheel')"),
    ] {
        let (module, metadata) = (format!("{name}.py"), format!("{name}-1.0.dist-info"));
        env.write(&format!("../{module}"), code);
        for (file, text) in [
            ("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{fields}")),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
            ("entry_points.txt", format!("[console_scripts]\nserve-{name} = {name}:main\n")),
            ("RECORD", format!("{module},,\n")),
        ] {
            env.write(&format!("../{metadata}/{file}"), text);
        }
        let mut zip = env.build_program_command(find_peer("../runtimes/bin/python"));
        zip.args(["-m", "zipfile", "-c"]).arg(wheels.join(format!("{name}-1.0-py3-none-any.whl")));
        CommandOutput::capture(zip.args([module, metadata]).current_dir(env.root()))
            .assert_success();
    }
}

fn build_command(env: &TestEnv, args: &str) -> Command {
    let runtimes = find_peer("../runtimes/bin/uv").canonicalize().unwrap().with_file_name("");
    let inherited_path = env::var_os("PATH").unwrap();
    let mut command = env.build_command(args);
    command.env(
        "PATH",
        env::join_paths([runtimes].into_iter().chain(env::split_paths(&inherited_path))).unwrap(),
    );
    command
}

#[test]
fn npm_and_pypi_servers_install_from_a_lockfile_and_start_offline() {
    let env = test_env!();
    let registry = NpmRegistry::start(&env);
    publish_npm_packages(&env, &registry);
    publish_wheels(&env);
    env.write("providerctl.toml", MANIFEST);
    CommandOutput::capture(&mut build_command(&env, "apply --yes"))
        .assert_success()
        .assert_contains("the install scripts of `@scope/kit` do not run");
    let lockfile = env.read("providerctl.lock");
    assert!(!lockfile.contains(&registry.address) && !lockfile.contains("wheels"), "{lockfile}");
    assert!(
        lockfile.contains("py-base==1.0") && lockfile.contains("node_modules/native"),
        "{lockfile}"
    );

    env.delete("../cache").delete("../state").delete("~/.npm");
    CommandOutput::capture(&mut build_command(&env, "apply --yes --locked")).assert_success();
    for (name, expected) in [("node", "built\n"), ("python", "wheel\n")] {
        let mut command = build_offline_command(&env, env.binary());
        let output = CommandOutput::capture(command.args(["mcp", "run", name])).assert_success();
        assert_eq!(output.stdout, expected);
    }
    assert!(!env.exists("escaped"));
}
