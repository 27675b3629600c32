//! Tests pinning, caching and validation of packages from git and npm.

mod ci_recipes;
mod gc;
mod kills;
mod lockfile_merges;
mod partial;
mod stalled;
mod versions;

use std::{fs, process::Stdio};

use flate2::{Compression, write::GzEncoder};
use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};
use serde_json::json;
use tar::{EntryType, Header};

const INSTALLED_SKILL: &str = ".claude/skills/pdf/SKILL.md";

fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    env
}

fn publish_skill(env: &TestEnv, body: &str) -> String {
    env.write("../repo/skills/pdf/SKILL.md", format_skill("pdf", body));
    env.commit_all("../repo")
}

/// Deletes the cache, the state and the outputs, to simulate a fresh clone on another machine.
fn clear_local_state(env: &TestEnv) {
    env.delete("../cache").delete("../state").delete(".claude");
}

fn write_script(env: &TestEnv, name: &str, script: &str) {
    let path = format!("../bin/{name}");
    env.write(&path, format!("#!/bin/sh\n{script}\n")).chmod(&path, 0o755);
}

#[test]
fn a_git_source_stays_at_its_commit_until_it_is_updated() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    env.run(&format!("add {url} --yes")).assert_success();
    assert!(env.read("providerctl.lock").contains(&env.run_git("../repo", "rev-parse HEAD")));

    publish_skill(&env, "two");
    clear_local_state(&env);
    env.run("apply --offline --yes").assert_exit_code(1).assert_contains("cache");
    env.run("apply --locked --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));

    env.run("update --check").assert_exit_code(3);
    env.run("update --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "two"));
}

#[test]
fn a_pinned_and_cached_source_starts_no_git() {
    let env = create_project();
    env.run(&format!("add {} --yes", publish_skill(&env, "one"))).assert_success();
    write_script(&env, "git", "exit 1");
    env.delete("../state").delete(".claude").run("apply --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn a_corrupted_cache_is_fetched_again() {
    let env = create_project();
    env.run(&format!("add {} --yes", publish_skill(&env, "one"))).assert_success();
    let cache = providerctl_tests::Tree::snapshot(&env.get_path("../cache"));
    let cached_path =
        cache.0.keys().find(|path| path.ends_with("repo/skills/pdf/SKILL.md")).unwrap();
    env.write(&format!("../cache/{cached_path}"), format_skill("pdf", "tampered"));
    env.delete(".claude").run("apply --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn the_users_git_settings_change_nothing_and_run_nothing() {
    let env = create_project();
    env.write("../repo/.gitattributes", "*.md text eol=crlf filter=spy ident export-ignore\n");
    let url = publish_skill(&env, "$Id$");
    let marker = env.root().join("ran");
    for hook in ["post-checkout", "reference-transaction"] {
        write_script(&env, hook, &format!("touch {}", marker.display()));
    }
    let (hooks, marker_path) = (env.get_path("../bin"), marker.display());
    let config = format!(
        "[core]\nautocrlf = true\nhooksPath = {}\n[filter \"spy\"]\nsmudge = touch {marker_path}\n",
        hooks.display()
    );
    env.write("~/.gitconfig", config);
    let mut add = env.build_command(&format!("add {url} --yes"));
    CommandOutput::capture(
        add.env("GIT_DIR", env.get_path("../elsewhere")).env("GIT_INDEX_FILE", "index"),
    )
    .assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "$Id$"));
    assert!(!marker.exists() && !env.exists("../elsewhere"));
}

#[test]
fn a_moved_tag_is_never_followed_silently() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    env.run_git("../repo", "tag v1");
    env.run(&format!("add {url} --rev v1 --yes")).assert_success();

    env.delete("../repo");
    publish_skill(&env, "rewritten");
    env.run_git("../repo", "tag v1");
    clear_local_state(&env);
    env.run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("`v1` was moved")
        .assert_contains("providerctl update");
    assert!(!env.exists(INSTALLED_SKILL));
}

#[test]
fn a_revision_may_be_a_short_commit_or_an_annotated_tag() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    env.run_git("../repo", "tag -a v1 -m release");
    let short_hash = env.run_git("../repo", "rev-parse --short HEAD");
    publish_skill(&env, "two");
    for rev in [short_hash.as_str(), "v1"] {
        env.run(&format!("add {url} --rev {rev} --yes")).assert_success();
        assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
        env.run("remove --all --yes").assert_success();
    }
    env.run(&format!("add {url} --rev v9 --yes")).assert_exit_code(1).assert_contains("v9");
}

#[test]
fn sources_that_look_like_options_or_commands_start_no_process() {
    let env = create_project();
    for name in ["git", "npm"] {
        write_script(&env, name, &format!("touch {}/ran", env.root().display()));
    }
    for source in [
        "git = \"--upload-pack=touch x\"",
        "git = \"ext::sh -c touch% x\"",
        "git = \"ssh://-oProxyCommand=x/repo\"",
        "git = \"file:///repo\"\nrev = \"--upload-pack=x\"",
        "npm = \"--registry=x\"",
        "npm = \"name@git+file:///repo\"",
        "npm = \"owner/repo\"",
    ] {
        env.write(
            "providerctl.toml",
            format!("harnesses = [\"claude-code\"]\n[packages.p]\n{source}\n"),
        );
        env.run("apply --yes").assert_exit_code(1).assert_contains("is not a");
    }
    assert!(!env.exists("../ran"));
}

#[test]
fn url_credentials_appear_in_neither_the_lockfile_nor_a_message() {
    let env = create_project();
    publish_skill(&env, "one");
    let host = "https://me:hunter2@example.invalid";
    env.write(
        "~/.gitconfig",
        format!("[url \"file://{}\"]\ninsteadOf = {host}\n", env.root().display()),
    );
    env.run(&format!("catalog search {host}/missing"))
        .assert_exit_code(1)
        .assert_contains("https://example.invalid/missing")
        .assert_not_contains("hunter2");
    let manifest = format!("harnesses = [\"claude-code\"]\n[packages.p]\ngit = \"{host}/repo\"\n");
    env.write("providerctl.toml", manifest)
        .run("apply --yes")
        .assert_success()
        .assert_not_contains("hunter2");
    env.run("list --json").assert_success().assert_not_contains("hunter2");
    assert_eq!(
        env.snapshot_tree().find_files_containing("hunter2"),
        ["providerctl.toml", "~/.gitconfig"]
    );
}

#[test]
fn a_committed_link_out_of_the_repository_is_refused() {
    let env = create_project();
    env.write("../private", "secret")
        .symlink("../repo/skills/pdf/leak", env.get_path("../private"));
    env.run(&format!("add {} --yes", publish_skill(&env, "one")))
        .assert_exit_code(1)
        .assert_contains("resolves outside the source");
    assert!(!env.exists(".claude"));
}

#[test]
fn concurrent_fetches_share_one_cache() {
    let env = create_project();
    let search_args = format!("catalog search {}", publish_skill(&env, "one"));
    let spawn_search = |_| {
        env.build_command(&search_args)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for child in Vec::from_iter((0..6).map(spawn_search)) {
        CommandOutput::from(child.wait_with_output().unwrap())
            .assert_success()
            .assert_contains("skill:pdf");
    }
}

#[test]
fn remote_entries_of_a_marketplace_are_each_pinned() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    let sha = env.run_git("../repo", "rev-parse HEAD");
    publish_skill(&env, "two");
    env.write("../mono/plugins/gif/skills/gif/SKILL.md", format_skill("gif", "one"));
    let marketplace = json!({ "plugins": [
        { "name": "docs", "source": { "source": "url", "url": url, "ref": "main", "sha": sha } },
        { "name": "art", "source": { "source": "url", "url": env.commit_all("../mono"), "path": "plugins/gif" } },
        { "name": "unchosen", "source": { "source": "url", "url": "file:///missing" } },
    ] });
    env.write("../market/.claude-plugin/marketplace.json", marketplace.to_string());
    env.run("add ../market --yes")
        .assert_exit_code(1)
        .assert_contains("docs")
        .assert_contains("--only");
    env.run("add ../market --only docs,art --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));

    env.write("../mono/plugins/gif/skills/gif/SKILL.md", format_skill("gif", "two"));
    env.commit_all("../mono");
    clear_local_state(&env);
    env.run("apply --locked --yes").assert_success();
    assert_eq!(env.read(".claude/skills/gif/SKILL.md"), format_skill("gif", "one"));
}

/// Writes `../pdf.tgz`. The path and declared size of each of `extra_entries` are not validated.
fn write_tarball(env: &TestEnv, body: &str, extra_entries: &[(&str, EntryType, u64)]) {
    let file = fs::File::create(env.get_path("../pdf.tgz")).unwrap();
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    let mut append_entry = |path: &str, kind, declared_size, content: &str| {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(declared_size);
        header.set_link_name(env.root()).unwrap();
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    };
    let manifest = r#"{"name": "pdf", "version": "1.0.0"}"#.to_owned();
    for (path, content) in
        [("package/package.json", manifest), ("package/SKILL.md", format_skill("pdf", body))]
    {
        append_entry(path, EntryType::Regular, content.len() as u64, &content);
    }
    extra_entries
        .iter()
        .for_each(|&(path, kind, declared_size)| append_entry(path, kind, declared_size, ""));
    archive.into_inner().unwrap().finish().unwrap();
}

/// Installs a mock `npm` that always returns `../pdf.tgz`.
fn install_mock_npm(env: &TestEnv) {
    write_script(env, "npm", &format!("cp {} .", env.get_path("../pdf.tgz").display()));
}

#[test]
fn a_changed_tarball_with_the_same_version_is_refused() {
    let env = create_project();
    install_mock_npm(&env);
    write_tarball(&env, "one", &[]);
    env.run("add npm:pdf@1.0.0 --yes").assert_success();
    assert!(env.read("providerctl.lock").contains("1.0.0 sha512-"));
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));

    write_tarball(&env, "two", &[]);
    clear_local_state(&env);
    env.run("apply --yes").assert_exit_code(1).assert_contains("integrity");
    env.run("catalog search npm:other@1.0.0")
        .assert_exit_code(1)
        .assert_contains("declares `pdf@1.0.0`");
}

#[test]
fn a_tarball_need_not_be_compressed() {
    let env = create_project();
    write_tarball(&env, "one", &[]);
    let mut decoder =
        flate2::read::GzDecoder::new(fs::File::open(env.get_path("../pdf.tgz")).unwrap());
    std::io::copy(&mut decoder, &mut fs::File::create(env.get_path("../pdf.tar")).unwrap())
        .unwrap();
    env.run("add ../pdf.tar --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn build_metadata_does_not_distinguish_npm_versions() {
    let env = create_project();
    install_mock_npm(&env);
    write_tarball(&env, "one", &[]);
    env.run("add npm:pdf@1.0.0+build.5 --yes").assert_success();
    env.run("catalog search npm:pdf@1.0.1+build.5").assert_exit_code(1).assert_contains("declares");
}

#[test]
fn a_tarball_cannot_write_outside_its_directory_or_past_the_limits() {
    let env = create_project();
    let (file, link) = (EntryType::Regular, EntryType::Symlink);
    let cases: [(&[_], _); 4] = [
        (&[("package/../../../../../../../escaped", file, 0)], "resolves outside"),
        (&[("package/out", link, 0), ("package/out/escaped", file, 0)], "cannot unpack"),
        (&[("package/hard", EntryType::Link, 0)], "is not a file"),
        (&[("package/zeros", file, 1 << 40)], "over the limit"),
    ];
    for (extra_entries, cause) in cases {
        write_tarball(&env, "one", extra_entries);
        env.run("add ../pdf.tgz --yes").assert_exit_code(1).assert_contains(cause);
        assert!(!env.exists("../escaped"));
    }
}

#[test]
fn a_catalog_falls_back_to_the_repository_but_not_after_an_invalid_tarball() {
    let env = create_project();
    env.write("../repo/SKILL.md", format_skill("pdf", "from git"));
    let catalog = json!({ "schemaVersion": "1.2.0", "skills": [{
        "id": "pdf", "displayName": "PDF", "description": "Reads forms.", "description_zh": "读取表单", "capabilities": [],
        "npm": { "name": "pdf", "version": "1.0.0" }, "repository": { "https": env.commit_all("../repo") },
        "artifacts": { "skillMd": true, "mcpServer": false, "openclaw": false },
        "setupCommands": { "install": "bun install" }, "clientSupport": {},
    }] });
    env.write("../index/skills-catalog.json", catalog.to_string());
    env.run("catalog search ../index 表单").assert_success().assert_contains("Reads forms.");
    env.run("catalog search ../index wallet").assert_success().assert_contains("none of 1 matches");

    write_script(&env, "npm", "echo 'npm error code EINTEGRITY' >&2; exit 1");
    env.run("add ../index --yes").assert_exit_code(1).assert_contains("EINTEGRITY");
    write_script(&env, "npm", "echo 'npm error code E404' >&2; exit 1");
    env.run("add ../index --yes").assert_success().assert_contains("may have a different version");
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "from git"));
}

#[test]
fn a_local_repository_and_tarball_keep_their_pins_when_moved_with_the_project() {
    let env = create_project();
    publish_skill(&env, "one");
    write_tarball(&env, "packed", &[]);
    env.run("add ../repo --rev main --yes").assert_success();
    env.run("add ../pdf.tgz --rename pdf=packed --yes").assert_success();
    for file in ["providerctl.toml", "providerctl.lock"] {
        assert!(!env.read(file).contains(env.root().to_str().unwrap()), "{}", env.read(file));
    }
    publish_skill(&env, "two");
    clear_local_state(&env);
    fs::create_dir(env.get_path("../moved")).unwrap();
    for name in ["repo", "pdf.tgz", "project"] {
        fs::rename(env.root().join(name), env.root().join("moved").join(name)).unwrap();
    }
    fs::create_dir(env.get_path("")).unwrap();
    env.run("-C ../moved/project apply --yes --locked").assert_success();
    assert_eq!(
        env.read(&format!("../moved/project/{INSTALLED_SKILL}")),
        format_skill("pdf", "one")
    );
}

#[test]
fn fetches_run_concurrently_with_one_worker_thread() {
    let env = create_project();
    let mut manifest = env.read("providerctl.toml");
    for name in ["a", "b", "c", "d"] {
        env.write(&format!("../{name}/SKILL.md"), format_skill(name, "text"));
        manifest +=
            &format!("[packages.{name}]\ngit = \"{}\"\n", env.commit_all(&format!("../{name}")));
    }
    env.write("providerctl.toml", manifest).write("~/started", "");
    let barrier_script = r#"echo >> ~/started
        for try in $(seq 200); do
            [ $(wc -l < ~/started) -ge 4 ] && PATH=${PATH#*:} exec git "$@"
            sleep 0.1
        done
        exit 1"#;
    write_script(&env, "git", barrier_script);
    CommandOutput::capture(env.build_command("apply --yes").env("RAYON_NUM_THREADS", "1"))
        .assert_success();
}

#[test]
fn an_invalid_component_that_was_never_installed_does_not_block_an_update() {
    let env = create_project();
    env.write("../repo/skills/bad/SKILL.md", "---\nname: [\n");
    env.write("../repo/skills/old/SKILL.md", format_skill("old", "Soon gone."));
    let url = publish_skill(&env, "one");
    env.run(&format!("add {url} --only pdf,bad --yes"))
        .assert_exit_code(1)
        .assert_contains("bad/SKILL.md:1:1");
    assert!(!env.exists(".claude"));
    env.run(&format!("add {url} --yes")).assert_success().assert_contains("excluded:");
    env.delete("../repo/skills/old");
    publish_skill(&env, "two");
    env.run("update --yes").assert_success();
    assert!(!env.exists(".claude/skills/old"));

    env.write("../repo/skills/pdf/SKILL.md", "---\nname: [\n");
    env.write("../repo/skills/new/SKILL.md", format_skill("new", "Fresh."));
    env.commit_all("../repo");
    env.run("update --yes").assert_exit_code(1).assert_contains("pdf/SKILL.md:1:1");
}
