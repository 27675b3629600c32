//! Tests of the paths that `workspace.read` and `workspace.write` exclude.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    os::unix::fs::PermissionsExt,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
};

use providerctl_tests::TestEnv;

use super::{HARNESSES, approve_server, create_project, filter_granted_attempts, run_probe};

const WRITE_PERMISSION: &str = "permissions = ['workspace.write']";

/// The server `probe`, which keeps running between attempts.
struct RunningProbe {
    process: Child,
    responses: Lines<BufReader<ChildStdout>>,
}

impl RunningProbe {
    /// Starts the server, and waits until it is confined.
    fn start(env: &TestEnv) -> Self {
        let mut command = env.build_command("mcp run probe");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let responses = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut probe = Self { process, responses };
        assert!(probe.is_granted("read notes.txt"));
        probe
    }

    fn is_granted(&mut self, attempt: &str) -> bool {
        writeln!(self.process.stdin.as_ref().unwrap(), "{attempt}").unwrap();
        self.responses.next().unwrap().unwrap() == "granted"
    }

    fn assert_responses(mut self, cases: &[(&str, bool)]) {
        for (attempt, expected) in cases {
            assert_eq!(self.is_granted(attempt), *expected, "{attempt}");
        }
        assert!(self.process.wait().unwrap().success());
    }
}

#[test]
fn harness_paths_cannot_be_changed_or_created() {
    let env = create_project();
    env.write(".claude/settings.json", "{}").write("app/AGENTS.md", "").write("spare/hooks/a", "");
    approve_server(&env, WRITE_PERMISSION);
    let expected = env.snapshot_tree();
    let attempts = [
        "write .mcp.json",
        "write .claude/settings.json",
        "write .claude/settings.local.json",
        "write app/AGENTS.md",
        "write app/CLAUDE.md",
        "write app/providerctl.toml",
        "write app/../opencode.json",
        "write CLAUDE.local.md",
        "write AGENTS.override.md",
        "write gemini.md",
        "write .env",
        "mkdir .gemini",
        "mkdir app/.opencode/",
        "mkdir app/.git",
        "delete .mcp.json",
        "rename .claude old",
        "rename notes.txt opencode.jsonc",
        "rename spare .github",
        "link notes.txt CLAUDE.md",
        "link .mcp.json alias",
        "symlink spare .cursor",
        "symlink spare .github",
    ];
    assert_eq!(filter_granted_attempts(&env, &attempts), [""; 0]);
    env.snapshot_tree().assert_equals(&expected);
}

#[test]
fn ordinary_files_stay_writable() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    let attempts = [
        "write notes.txt",
        "write new.txt",
        "mkdir src/deep/",
        "rename new.txt src/deep/moved.txt",
        "rename src lib",
        "link notes.txt lib/hard",
        "symlink created.txt lib/soft",
        "write lib/soft",
        "delete lib/hard",
        "mkdir empty",
        "rmdir empty",
        "mkdir .github/workflows",
        "write .github/workflows/ci.yml",
        "mkdir node_modules/dependency",
        "write node_modules/dependency/CLAUDE.md",
        "symlink opencode.json indirect",
        "write /dev/null",
    ];
    assert_eq!(filter_granted_attempts(&env, &attempts), attempts);
    assert_eq!(env.read("lib/deep/moved.txt"), "written");
    assert_eq!(env.read("lib/created.txt"), "written");
    let attempts = ["mkdir .github/hooks", "write indirect", "rename node_modules/dependency app"];
    assert_eq!(filter_granted_attempts(&env, &attempts), [""; 0]);
}

#[test]
fn new_files_follow_the_servers_directory_and_umask() {
    let env = create_project();
    let script = "mkdir out; cd out; umask 077; echo text > private; echo done > /dev/null";
    let server = format!("command = 'sh'\nargs = ['-ec', '{script}']");
    let permissions = "permissions = ['workspace.write', 'shell.execute']";
    env.write("providerctl.toml", format!("{HARNESSES}[mcp.shell]\n{server}\n{permissions}"));
    env.run("apply --yes").assert_success();
    env.run("mcp run shell").assert_success();
    assert_eq!(env.get_path("out/private").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn targets_of_linked_harness_paths_are_protected() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    env.write("docs/rules.md", "").write("meta/hooks/a.json", "").write("skills/a/SKILL.md", "");
    env.symlink("GEMINI.md", "docs/current.md").symlink("docs/current.md", "rules.md");
    env.symlink(".github", "meta").symlink(".pi/skills/a", "../../skills/a");
    env.symlink("opencode.json", "docs/missing.json");
    let attempts = [
        "write docs/rules.md",
        "delete docs/current.md",
        "write docs/missing.json",
        "rename docs old",
        "write meta/hooks/a.json",
        "write meta/mcp.json",
        "write skills/a/SKILL.md",
        "write docs/other.md",
        "write .github/CODEOWNERS",
    ];
    assert_eq!(
        filter_granted_attempts(&env, &attempts),
        ["write docs/other.md", "write .github/CODEOWNERS"]
    );
}

#[test]
fn a_config_that_is_replaced_while_the_server_runs_stays_protected() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    let probe = RunningProbe::start(&env);
    approve_server(&env, &format!("{WRITE_PERMISSION}\n[mcp.other]\ncommand = 'probe'"));
    probe.assert_responses(&[("write first.txt", true), ("write .mcp.json", false)]);
}

#[test]
fn files_that_are_saved_while_the_server_runs_are_hidden_by_the_same_rules() {
    for permissions in
        ["'workspace.read'", "'workspace.write'", "'workspace.read', 'shell.execute'"]
    {
        let env = create_project();
        env.write(".env", "old").write("test.pem", "old").write("shared", "old");
        env.symlink("app/.env", "../shared").run_git("", "add test.pem");
        approve_server(&env, &format!("permissions = [{permissions}]"));
        let probe = RunningProbe::start(&env);
        for path in [".env", "test.pem", "shared"] {
            env.write("saved", "new");
            std::fs::rename(env.get_path("saved"), env.get_path(path)).unwrap();
        }
        let new_files = ["api/.env.local", "secrets/db.txt", "lib/.git/config", "new.txt"];
        for path in new_files.into_iter().chain(["node_modules/a/ca.pem", "target/tls.key"]) {
            env.write(path, "new");
        }
        env.symlink("alias", ".env");
        probe.assert_responses(&[
            ("read .env", false),
            ("read alias", false),
            ("read shared", false),
            ("read api/.env.local", false),
            ("read secrets/db.txt", false),
            ("read lib/.git/config", false),
            ("read target/tls.key", false),
            ("read test.pem", true),
            ("read new.txt", true),
            ("read node_modules/a/ca.pem", true),
            ("list api", true),
        ]);
    }
}

#[test]
fn indirect_paths_into_the_workspace_follow_the_same_rules() {
    let env = create_project();
    approve_server(&env, "permissions = ['workspace.read']");
    let probe = RunningProbe::start(&env);
    env.write(".env", "new").write("../outside.txt", "text");
    let mut attempts = Vec::new();
    for (name, expected) in [("notes.txt", true), (".env", false), ("../outside.txt", false)] {
        let link = format!("../link-{}", attempts.len());
        env.symlink(&link, env.get_path(name));
        attempts.push((format!("read {link}"), expected));
        attempts.push((format!("read /proc/self/cwd/{name}"), expected));
    }
    let attempts = attempts.iter().map(|(attempt, expected)| (attempt.as_str(), *expected));
    probe.assert_responses(&Vec::from_iter(attempts));
}

#[test]
fn a_descriptor_of_a_workspace_file_can_be_reopened() {
    let env = create_project();
    let script = "{ echo first > /dev/stdout; } > kept; exec 3> deleted; rm deleted; \
                  echo second > /dev/fd/3; exit 0";
    let server = format!("command = 'sh'\nargs = ['-c', '{script}']");
    let permissions = "permissions = ['workspace.write', 'shell.execute']";
    env.write("providerctl.toml", format!("{HARNESSES}[mcp.shell]\n{server}\n{permissions}"));
    env.run("apply --yes").assert_success();
    env.run("mcp run shell").assert_success();
    assert_eq!(env.read("kept"), "first\n");
    assert!(!env.exists("deleted (deleted)"));
}

#[test]
fn a_server_that_disables_core_dumps_can_use_the_workspace() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    let attempts = ["disable-dumps", "read notes.txt", "write notes.txt"];
    assert_eq!(filter_granted_attempts(&env, &attempts), attempts);
}

#[test]
fn a_fifo_is_readable_unless_it_is_a_credential_file() {
    let env = create_project();
    approve_server(&env, "permissions = ['workspace.read']");
    let probe = RunningProbe::start(&env);
    let paths = ["pipe", ".env"].map(|name| env.get_path(name));
    assert!(Command::new("mkfifo").args(&paths).status().unwrap().success());
    let [pipe_path, _] = paths;
    let writer = thread::spawn(|| std::fs::write(pipe_path, "text"));
    probe.assert_responses(&[("read pipe", true), ("read .env", false)]);
    writer.join().unwrap().unwrap();
}

#[test]
fn a_new_credential_file_cannot_be_renamed_or_linked() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    let probe = RunningProbe::start(&env);
    env.write("tls.key", "new").write("secrets/db.txt", "new");
    probe.assert_responses(&[
        ("rename tls.key a", false),
        ("link tls.key a", false),
        ("rename secrets a", false),
        ("write .env.example.1.tmp", true),
        ("rename .env.example.1.tmp .env.example", true),
        ("read .env.example", true),
    ]);
}

#[test]
fn untracked_credential_files_need_credentials_read() {
    let env = create_project();
    let hidden_files =
        [".env", "app/api/.env.local", "secrets/db.txt", "tls.key", "shared", "lib/.git/config"];
    let visible_files = ["notes.txt", ".env.example", "fixtures/test.pem", "build/output.txt"];
    for path in hidden_files.iter().chain(&visible_files) {
        env.write(path, "text");
    }
    env.write(".gitignore", ".env*\nbuild\nsecrets\n").symlink("app/.env", "../shared");
    env.run_git("", "add fixtures");
    let attempts: Vec<_> =
        hidden_files.iter().chain(&visible_files).map(|path| format!("read {path}")).collect();
    let attempts: Vec<_> = attempts.iter().map(String::as_str).collect();
    for permission in ["workspace.read", "workspace.write"] {
        approve_server(&env, &format!("permissions = ['{permission}']"));
        assert_eq!(filter_granted_attempts(&env, &attempts), attempts[hidden_files.len()..]);
    }
    assert_eq!(
        filter_granted_attempts(&env, &["rename tls.key a", "link tls.key a", "rename secrets a"]),
        [""; 0]
    );
    approve_server(&env, "permissions = ['workspace.read', 'credentials.read', 'git.read']");
    assert_eq!(filter_granted_attempts(&env, &attempts), attempts);
}

#[test]
fn a_user_scope_server_has_the_same_exclusions() {
    let env = create_project();
    env.write(".env", "KEY=value");
    let manifest = format!("{HARNESSES}[mcp.probe]\ncommand = 'probe'\n{WRITE_PERMISSION}");
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.run("apply --global --yes").assert_success();
    let attempts = ["read .env", "write .mcp.json", "write providerctl.toml", "write new.txt"];
    let actual = run_probe(&env, &mut env.build_command("mcp run --global probe"), &attempts);
    assert_eq!(actual, ["denied", "denied", "denied", "granted"]);
}

#[test]
fn a_harness_home_in_the_project_is_protected() {
    let env = create_project();
    approve_server(&env, WRITE_PERMISSION);
    env.write("tools/codex/config.toml", "");
    let mut command = env.build_command("mcp run probe");
    command.env("CODEX_HOME", env.get_path("tools/codex"));
    let actual = run_probe(&env, &mut command, &["write tools/codex/config.toml", "write tools/a"]);
    assert_eq!(actual, ["denied", "granted"]);
}
