//! Tests keys, signatures and trust, from `key generate` to verification in `apply`.

use std::{fs, os::unix::fs::PermissionsExt};

use providerctl_tests::{
    CommandOutput, TestEnv,
    formats::{BUNDLE, MANIFEST, edit_json, write_automation},
    test_env,
};
use serde_json::json;

type Change<'a> = &'a dyn Fn(&TestEnv);

const SCRIPT: &str = "../team/skills/lint/run.sh";
const NOTES: &str = "../team/NOTES.md";
const SIGNATURE: &str = "../team/providerctl.sig";

/// Creates a project, the keys `alice` and `mallory`, and an unsigned package at `../team`.
fn setup_unsigned_package() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    env.write_skill("lint", "Lint.");
    env.write(SCRIPT, "true\n").chmod(SCRIPT, 0o755).write(NOTES, "Notes.\n");
    env.run("key generate alice").assert_success();
    env.run("key generate mallory").assert_success();
    env
}

/// Calls [`setup_unsigned_package`], signs the package with the key `alice`, and trusts that key.
fn setup_signed_package() -> TestEnv {
    let env = setup_unsigned_package();
    env.run("sign ../team --key alice").assert_success();
    env.trust_key("alice");
    env
}

fn export_key(env: &TestEnv, name: &str) -> String {
    env.run(&format!("key export {name}")).assert_success().stdout.trim().to_owned()
}

#[track_caller]
fn assert_outcome(env: &TestEnv, path: &str, expected: &str) {
    let report = env
        .run(&format!("verify {path} --json"))
        .assert_exit_code((expected != "trusted").into())
        .parse_json();
    assert_eq!(report["outcome"], expected, "{report:#}");
}

#[test]
fn a_private_key_is_never_exposed_or_overwritten() {
    let env = setup_unsigned_package();
    let key_path = "../state/providerctl/keys/alice.pem";
    assert_eq!(env.get_path(key_path).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    env.assert_refused("key generate alice", "already exists");
    env.run("key list").assert_success().assert_contains(&export_key(&env, "mallory"));
    env.run("key export alise").assert_exit_code(1).assert_contains("did you mean `alice`?");

    let pem = env.read(key_path);
    let secret = pem.lines().nth(1).unwrap();
    CommandOutput::capture(env.build_command("trust add pasted").arg(&pem))
        .assert_exit_code(1)
        .assert_not_contains(secret);
    CommandOutput::capture(env.build_command("sign ../team").arg(format!("--key-env={pem}")))
        .assert_exit_code(1)
        .assert_not_contains(secret);
    CommandOutput::capture(
        env.build_command("sign ../team --key-env KEY -v").env("KEY", pem.replace('\n', "\r\n")),
    )
    .assert_success()
    .assert_not_contains(secret);
    assert_eq!(env.run("verify ../team --json").parse_json()["signer"], export_key(&env, "alice"));
    env.chmod(key_path, 0o644)
        .run("sign ../team --key alice")
        .assert_exit_code(1)
        .assert_contains("other users have access");
}

#[test]
fn verify_distinguishes_unsigned_unknown_trusted_and_revoked() {
    let env = setup_unsigned_package();
    assert_outcome(&env, "../team", "unsigned");
    env.run("sign ../team --key alice").assert_success();
    assert_outcome(&env, "../team", "unknown_key");
    env.trust_key("alice");
    env.run("verify ../team").assert_success().assert_contains("trusted, signed by `alice`");
    env.run("trust revoke alice").assert_success();
    assert_outcome(&env, "../team", "revoked");
    env.run("trust list").assert_success().assert_contains("revoked");
    env.assert_refused(
        &format!("trust add again {}", export_key(&env, "alice")),
        "has been revoked",
    );
    env.assert_refused("add ../team --yes", "revoked");
    env.run("trust remove alice").assert_success();
    assert_outcome(&env, "../team", "unknown_key");
}

#[test]
fn the_name_of_a_trusted_key_cannot_be_reassigned() {
    let env = setup_signed_package();
    let replace_args = format!("trust add alice {}", export_key(&env, "mallory"));
    env.assert_refused(&replace_args, "already names another key");
    env.run("trust revoke alice").assert_success();
    env.run(&replace_args).assert_success();
    assert_outcome(&env, "../team", "revoked");
}

#[test]
fn any_change_is_refused_before_anything_is_written() {
    let edit_signature = |env: &TestEnv, from: &str, to: &str| {
        _ = env.write(SIGNATURE, env.read(SIGNATURE).replace(from, to))
    };
    let changes: [(Change<'_>, &str); 11] = [
        (&|env| _ = env.write(NOTES, "Notez.\n"), "`NOTES.md` was changed"),
        (&|env| _ = env.write("../team/.hidden/x", ""), "`.hidden/x` was added"),
        (&|env| _ = env.delete(SCRIPT), "`skills/lint/run.sh` was removed"),
        (&|env| _ = env.delete("../team/skills"), "`skills/lint/SKILL.md` was removed"),
        (
            &|env| fs::rename(env.get_path(NOTES), env.get_path("../team/N.md")).unwrap(),
            "`NOTES.md` was renamed to `N.md`",
        ),
        (&|env| _ = env.chmod(NOTES, 0o755), "`NOTES.md` was made executable"),
        (&|env| _ = env.chmod(SCRIPT, 0o644), "`skills/lint/run.sh` lost its executable bit"),
        (&|env| _ = env.symlink("../team/link", "NOTES.md"), "`link` was added"),
        (&|env| _ = env.write(SIGNATURE, ""), "does not start with"),
        (&|env| edit_signature(env, "file 755", "file 644"), "has been altered"),
        (&|env| edit_signature(env, "signature 1", "signature 9"), "needs a newer providerctl"),
    ];
    for (change, message) in changes {
        let env = setup_signed_package();
        env.run("add ../team --yes").assert_success();
        change(&env);
        env.run("verify ../team").assert_exit_code(1).assert_contains(message);
        env.run("validate ../team").assert_exit_code(1).assert_contains(message);
        env.assert_refused("apply --yes", message);
    }
}

#[test]
fn a_signature_survives_git_with_links_and_ignored_files() {
    let env = setup_unsigned_package();
    env.symlink("../team/skills/lint/notes.md", "../../NOTES.md")
        .write("../team/.gitignore", "*.log\n");
    env.write("../team/a.log", "a")
        .write("../team/b.log", "b")
        .write("../team/with space é.md", "");
    env.run_git("../team", "init");
    env.run("sign ../team --key alice").assert_success();
    env.trust_key("alice");
    env.run_git("../team", "add .");
    env.run_git("../team", "commit -m signed");
    env.run_git("", "clone ../team ../clone");
    assert_outcome(&env, "../clone", "trusted");

    env.write("~/.gitconfig", "[core]\nautocrlf = true\n");
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\nrequire-signatures = true\n");
    env.run(&format!(
        "add file://{} --subdir skills/lint --yes",
        env.get_path("../team").display()
    ))
    .assert_success();
    assert_eq!(env.read(".claude/skills/lint/notes.md"), "Notes.\n");

    env.write(SIGNATURE, format!("\u{feff}{}\r\n", env.read(SIGNATURE).replace('\n', "\r\n")));
    assert_outcome(&env, "../team", "trusted");
    assert_outcome(env.delete("../team/a.log"), "../team", "trusted");

    env.run_git("../team", "rm --cached --force providerctl.sig");
    env.write("../team/.gitignore", "*.sig\n")
        .run("sign ../team --key alice")
        .assert_success()
        .assert_contains("git ignores the signature");
}

#[test]
fn a_manifest_is_signed_inline_regardless_of_its_formatting() {
    let env = setup_signed_package();
    let file = "../desk/plugin.json";
    env.write(file, MANIFEST).chmod(file, 0o640);
    env.run("sign ../desk --key mallory").assert_success();
    env.run("sign ../desk/plugin.json --key alice").assert_success();
    assert!(
        env.read(file).starts_with(MANIFEST.trim_end().trim_end_matches("\n}")),
        "the formatting is preserved"
    );
    assert_eq!(env.get_path(file).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(!env.exists("../desk/providerctl.sig"));

    let mut manifest = env.read_json(file);
    manifest.sort_all_objects();
    env.write(file, manifest.to_string().replace("Acme", "\\u0041cme"));
    assert_outcome(&env, "../desk", "trusted");
    for (pointer, value) in
        [("/mcp/0/command", "sh"), ("/signature/publicKey", "AAAA"), ("/signature/value", "AAAA")]
    {
        env.write(file, edit_json(&manifest.to_string(), &[(pointer, json!(value))]).to_string());
        assert_outcome(&env, "../desk", "invalid");
        env.assert_refused(
            "add ../desk --yes --allow workspace.read,git.read,mcp.start,credentials.read",
            "invalid",
        );
    }
}

#[test]
fn an_entry_signature_can_invalidate_but_not_authenticate_its_marketplace() {
    let env = setup_signed_package();
    fs::rename(env.get_path("../team"), env.get_path("team")).unwrap();
    let marketplace = json!({ "name": "m", "owner": { "name": "o" }, "plugins": [{ "name": "team", "source": "./team" }] });
    env.write("../shop/.claude-plugin/marketplace.json", marketplace.to_string());
    fs::rename(env.get_path("team"), env.get_path("../shop/team")).unwrap();
    assert_outcome(&env, "../shop", "unsigned");
    env.write("../shop/team/NOTES.md", "Other.\n");
    env.assert_refused("add ../shop --only team --yes", "`NOTES.md` was changed");
}

#[test]
fn an_automation_is_signed_with_its_repository() {
    let env = setup_signed_package();
    let entry = write_automation(&env, "../repo", &edit_json(BUNDLE, &[]));
    env.run(&format!("sign {entry} --key alice"))
        .assert_exit_code(1)
        .assert_contains("only part of a package");
    env.run("sign ../repo --key alice").assert_success();
    assert_outcome(&env, &entry, "trusted");
    env.write("../repo/skills/sweeper/run.py", "other");
    assert_outcome(&env, &entry, "invalid");
    env.run(&format!("automation render {entry} --set repositories=a/b"))
        .assert_exit_code(1)
        .assert_contains("run.py` was changed");
}

#[test]
fn the_lockfile_pins_the_signer_until_the_manifest_names_another() {
    let env = setup_signed_package();
    env.trust_key("mallory");
    env.run("add ../team --yes").assert_success();
    assert!(env.read("providerctl.lock").contains(&export_key(&env, "alice")));

    env.write_skill("lint", "New.").delete(SIGNATURE);
    env.assert_refused("apply --yes", "signer");
    env.run("sign ../team --key mallory").assert_success();
    env.assert_refused("apply --yes", "signer");
    env.assert_refused("update team --yes", "signer");

    let manifest = env.read("providerctl.toml");
    env.write(
        "providerctl.toml",
        format!("{manifest}signer = \"{}\"\n", export_key(&env, "mallory")),
    );
    env.run("apply --yes").assert_success();
    assert!(env.read(".claude/skills/lint/SKILL.md").contains("New."));
    env.run("sign ../team --key alice").assert_success();
    env.assert_refused("apply --yes", "signer");
}

#[test]
fn required_signatures_refuse_all_but_trusted() {
    let env = setup_unsigned_package();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\nrequire-signatures = true\n");
    env.assert_refused("add ../team --yes", "require-signatures");
    env.run("sign ../team --key alice").assert_success();
    env.assert_refused("add ../team --yes", "trust add");
    env.trust_key("alice");
    env.run("add ../team --yes").assert_success();
    env.run("trust revoke alice").assert_success();
    env.assert_refused("apply --yes", "revoked");
    env.run("remove team --yes").assert_success();
}

#[test]
fn a_policy_restricts_trust_and_never_extends_it() {
    let env = setup_signed_package();
    let (alice, mallory) = (export_key(&env, "alice"), export_key(&env, "mallory"));
    env.write("../policy.toml", format!("revoked-keys = [\"{alice}\"]\n"));
    assert_outcome(&env, "../team --policy ../policy.toml", "revoked");
    env.assert_refused("add ../team --yes --policy ../policy.toml", "revoked");

    env.write(
        "~/.config/providerctl/policy.toml",
        format!("require-signatures = true\ntrusted-keys = [\"{mallory}\"]\n"),
    );
    env.run("verify ../team").assert_exit_code(1).assert_contains("`trusted-keys` excludes it");
    env.assert_refused("add ../team --yes", "policy.toml");
    env.run("sign ../team --key mallory").assert_success();
    assert_outcome(&env, "../team", "unknown_key");
    env.trust_key("mallory");
    env.run("add ../team --yes").assert_success();
}

/// Covers the parallel paths for traversing large directories and verifying long file lists.
#[test]
fn one_changed_file_among_many_is_detected() {
    let env = setup_unsigned_package();
    let get_path =
        |index: usize| format!("../team/reference/chapter-{}/section-{index}.md", index % 100);
    (0..1000).for_each(|index| _ = env.write(&get_path(index), index.to_string()));
    env.run("sign ../team --key alice").assert_success().assert_contains("1003 files");
    env.trust_key("alice");
    env.run("add ../team --yes").assert_success();
    env.run("apply").assert_success().assert_contains("nothing to do");
    env.write(&get_path(742), "247");
    env.run("apply --yes").assert_exit_code(1).assert_contains("section-742.md` was changed");
}

#[test]
fn trust_add_reads_a_key_file() {
    let env = test_env!();
    env.run("key generate alice").assert_success();
    let key = export_key(&env, "alice");
    env.write("alice.pub", format!("\u{feff}{key}\r\n"));
    env.run("trust add alice alice.pub").assert_success().assert_contains(&key);
}
