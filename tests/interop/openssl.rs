//! Tests signatures against `openssl`, using the manual's scripts, and through a real `npm pack`.

use providerctl_tests::{CommandOutput, TestEnv, format_skill, formats::MANIFEST, test_env};
use serde_json::json;

const MANUAL: &str = include_str!("../../docs/publishing.md");

/// Runs the manual's shell block that starts with the comment `title`, in the directory `dir`.
fn run_doc_script(
    env: &TestEnv,
    title: &str,
    dir: &str,
    variables: &[(&str, &str)],
) -> CommandOutput {
    let block =
        MANUAL.split("```sh\n").find(|block| block.starts_with(&format!("# {title}"))).unwrap();
    let script = block.split_once("```").unwrap().0;
    CommandOutput::capture(
        env.build_program_command("sh")
            .args(["-ec", script])
            .current_dir(env.get_path(dir))
            .envs(variables.iter().copied()),
    )
}

fn run_shell(env: &TestEnv, script: &str) -> CommandOutput {
    CommandOutput::capture(env.build_program_command("sh").args(["-ec", script])).assert_success()
}

/// Creates a package at `team` with unusual names and symlinks, and the trusted key `ours`.
fn create_package() -> (TestEnv, String) {
    let env = test_env!();
    env.write("team/skills/lint/SKILL.md", format_skill("lint", "Lint."))
        .write("team/skills/lint-2/SKILL.md", format_skill("lint-2", ""));
    env.write("team/skills/lint/run.sh", "true\n").chmod("team/skills/lint/run.sh", 0o744);
    env.write("team/-a b%é.md", "odd")
        .write("team/.gitignore", "*.log\n")
        .write("team/package-lock.json", "{}");
    env.symlink("team/alias", "skills/lint/run.sh").symlink("team/docs", "skills/lint");
    env.run_git("team", "init");
    env.run("key generate ours").assert_success();
    let public_key = env.run("key export ours").assert_success().stdout.trim().to_owned();
    env.run(&format!("trust add ours {public_key}")).assert_success();
    (env, public_key)
}

fn get_key_path(env: &TestEnv) -> String {
    env.get_path("../state/providerctl/keys/ours.pem").display().to_string()
}

#[test]
fn openssl_reproduces_and_verifies_a_providerctl_signature() {
    let (env, public_key) = create_package();
    env.run("sign team --key ours").assert_success();
    let signature = env.read("team/providerctl.sig");
    run_doc_script(&env, "Verify a directory", "team", &[("PUBLIC", &public_key)])
        .assert_success()
        .assert_contains("Verified");
    run_doc_script(&env, "Sign a directory", "team", &[("KEY", &get_key_path(&env))])
        .assert_success();
    assert_eq!(env.read("team/providerctl.sig"), signature);

    env.run("key generate other").assert_success();
    let other_key = env.run("key export other").assert_success().stdout;
    run_doc_script(&env, "Verify a directory", "team", &[("PUBLIC", other_key.trim())])
        .assert_exit_code(1);
    env.chmod("team/skills/lint/run.sh", 0o644);
    run_doc_script(&env, "Verify a directory", "team", &[("PUBLIC", &public_key)])
        .assert_exit_code(1);
}

#[test]
fn a_key_and_a_signature_from_openssl_verify() {
    let (env, _) = create_package();
    run_shell(&env, "openssl genpkey -algorithm ed25519 -out theirs.pem");
    run_doc_script(&env, "Sign a directory", "team", &[("KEY", "../theirs.pem")]).assert_success();
    env.run("verify team").assert_exit_code(1).assert_contains("unknown key");
    run_shell(&env, "providerctl trust add theirs \"$(openssl pkey -in theirs.pem -pubout)\"");
    env.run("verify team").assert_success().assert_contains("`theirs`");
    run_shell(
        &env,
        "KEY=$(cat theirs.pem) providerctl sign team --key-env KEY; providerctl verify team",
    )
    .assert_contains("`theirs`");
}

#[test]
fn a_manifest_signature_is_interoperable_with_openssl() {
    let (env, _) = create_package();
    env.write("desk/plugin.json", MANIFEST.replace("Acme", "Ácme \\\"😀\\\"\\n"));
    run_doc_script(&env, "Sign a manifest", "desk", &[("KEY", &get_key_path(&env))])
        .assert_success();
    env.run("verify desk").assert_success();
    let mut manifest = env.read_json("desk/plugin.json");
    env.run("sign desk --key ours").assert_success();
    assert_eq!(env.read_json("desk/plugin.json"), manifest);

    for encoding in ["", "-outform DER | base64"] {
        let key =
            run_shell(&env, &format!("openssl pkey -in {} -pubout {encoding}", get_key_path(&env)))
                .stdout;
        manifest["signature"]["publicKey"] = key.into();
        env.write("desk/plugin.json", manifest.to_string()).run("verify desk").assert_success();
    }
}

#[test]
fn a_signature_stays_valid_after_npm_pack() {
    let (env, _) = create_package();
    let write_manifest = |files: &[&str]| {
        let scripts = json!({ "prepare": format!("touch {}", env.get_path("ran").display()) });
        let manifest = json!({ "name": "team", "version": "1.0.0", "files": files, "bin": "cli.js", "scripts": scripts });
        env.write("team/package.json", manifest.to_string());
    };
    env.write("team/cli.js", "#!/usr/bin/env node\n").write("team/skills/lint/debug.log", "");
    write_manifest(&["skills"]);
    env.run("sign team --key ours")
        .assert_success()
        .assert_contains("npm omits the signature")
        .assert_contains("npm makes `cli.js` executable");
    write_manifest(&["skills", "providerctl.sig"]);
    env.chmod("team/cli.js", 0o755)
        .run("sign team --key ours")
        .assert_success()
        .assert_not_contains("warning");
    assert!(!env.exists("ran"), "signing ran a script of the package");

    run_shell(&env, "npm pack --offline ./team");
    env.run("verify team").assert_success();
    env.run("verify team-1.0.0.tgz").assert_success();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\nrequire-signatures = true\n");
    env.run("add npm:./team-1.0.0.tgz --yes").assert_success();
    assert!(env.exists(".claude/skills/lint/run.sh"));

    run_shell(
        &env,
        "tar -xzf team-1.0.0.tgz; rm package/skills/lint/run.sh; tar -czf less.tgz package",
    );
    env.run("verify less.tgz")
        .assert_exit_code(1)
        .assert_contains("`skills/lint/run.sh` was removed");
}
