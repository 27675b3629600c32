//! Compares installs from git with npm's `skills`, `git clone --depth 1` and the minimal git
//! commands.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use providerctl_tests::{CommandOutput, TestEnv};

use crate::{
    corpus::{Corpus, SOURCE, format_skill_path, generate_text, render_skill},
    measure::{find_peer, measure_medians, print_header, print_row, time_unsynced},
};

/// A repository of 4,600 files and 110 MB, with as many skills as a large published collection.
const CORPUS: Corpus = Corpus { skill_count: 500, extra_file_counts: &[6], mean_bytes: 35_000 };

/// The mean size of a `SKILL.md` in that collection.
const SKILL_BYTES: usize = 9_400;

const ROUND_COUNT: usize = 3;

/// An `ssh` that serves a local repository, and delays each burst of a client's data by 50 ms.
const DELAYED_SSH: &str = r#"#!/bin/sh
for command; do :; done
sleep 0.05
perl -e 'while (sysread STDIN, $data, 1 << 20) {
    select undef, undef, undef, 0.05;
    vec($input = "", 0, 1) = 1;
    sysread STDIN, $data, 1 << 20, length $data if select($input, undef, undef, 0);
    $| = 1; print $data;
}' <&0 | sh -c "$command"
"#;

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    CORPUS.write(&env);
    let mut rng = Rng::with_seed(0);
    for index in 0..CORPUS.skill_count {
        env.write(
            &format_skill_path(index),
            render_skill(index, &generate_text(&mut rng, SKILL_BYTES)),
        );
    }
    for index in 0..1100 {
        env.write(&format!("{SOURCE}/website/{index}.md"), generate_text(&mut rng, 1000));
    }
    env.write("~/.gitconfig", "[uploadpack]\nallowFilter = true\n[ssh]\nvariant = ssh\n");
    for args in [
        "init -q",
        "-c core.compression=1 -c core.bigFileThreshold=1 add -A",
        "-c gc.auto=0 commit -q -m skills",
        // A server stores its objects in one pack.
        "-c core.bigFileThreshold=1 repack -q -a -d",
    ] {
        env.run_git(SOURCE, args);
    }
    env.write("../bin/ssh", DELAYED_SSH).chmod("../bin/ssh", 0o755);
    let path = env.get_path(SOURCE).canonicalize().unwrap();
    print_header(&[
        "Case",
        "providerctl, ms",
        "`skills`, ms",
        "Minimal git commands, ms",
        "Clone, ms",
        "Times faster than the clone",
        "Cache, MiB",
    ]);
    for (label, prefix) in [("local", "file://"), ("50 ms latency", "ssh://delayed.invalid")] {
        measure_remote(&env, label, &format!("{prefix}{}", path.display()));
    }
}

fn measure_remote(env: &TestEnv, label: &str, url: &str) {
    let time_script = |directory: &Path, script: &str| {
        time_unsynced(env.build_program_command("sh").args(["-ec", script]).current_dir(directory))
    };
    let time_sparse_clone = |pattern: &str| {
        let script = format!(
            "git clone -q --depth 1 --filter=blob:none --no-checkout {url} .
             git sparse-checkout set --no-cone '{pattern}'; git checkout -q"
        );
        time_script(&create_directory(env), &script)
    };
    let skills = find_peer("skills").display().to_string();
    let skills_add = format!("{skills} add {url} --agent claude-code --copy --yes --skill");
    // These commands download the whole repository, so their times vary little.
    let [clone, skills_one, skills_update, skills_all, all, all_cache] = measure_medians(1, |_| {
        let (directory, project) = (create_directory(env), Project::new(env));
        [
            time_script(&create_directory(env), &format!("git clone -q --depth 1 {url} .")),
            time_script(&directory, &format!("{skills_add} skill-7")),
            time_script(&directory, &format!("{skills} update --project --yes")),
            time_script(&create_directory(env), &format!("{skills_add} '*'")),
            project.time_command(&format!("add {url} --yes")),
            project.measure_cache(),
        ]
    });
    let medians = measure_medians(ROUND_COUNT, |_| {
        let [subdir, only] = [(); 2].map(|()| Project::new(env));
        [
            subdir.time_command(&format!("add {url} --subdir skills/skill-7 --yes")),
            time_sparse_clone("/skills/skill-7/"),
            subdir.measure_cache(),
            only.time_command(&format!("add {url} --only skill-7 --yes")),
            time_sparse_clone("SKILL.md"),
            only.measure_cache(),
            only.time_command("update --check"),
            time_script(env.root(), &format!("git ls-remote {url} HEAD")),
            only.measure_cache(),
        ]
    });
    let cases = [
        ("`add --subdir`", skills_one),
        ("`add --only`", skills_one),
        ("`update`, nothing new", skills_update),
        ("`add`, every skill", skills_all),
    ];
    let rows = medians.as_chunks().0.iter().copied().chain([[all, clone, all_cache]]);
    for ((case, peer_time), [providerctl_time, git_time, cache]) in cases.into_iter().zip(rows) {
        let values =
            [providerctl_time, peer_time, git_time, clone, clone / providerctl_time, cache];
        print_row(&format!("{case}, {label}"), &values);
    }
}

fn create_directory(env: &TestEnv) -> PathBuf {
    tempfile::tempdir_in(env.root()).unwrap().keep()
}

/// A project with its own cache, which is empty at first.
struct Project<'a> {
    env: &'a TestEnv,
    directory: PathBuf,
    cache: PathBuf,
}

impl<'a> Project<'a> {
    fn new(env: &'a TestEnv) -> Self {
        let (directory, cache) = (create_directory(env), create_directory(env));
        fs::write(directory.join("providerctl.toml"), "harnesses = [\"claude-code\"]\n").unwrap();
        Self { env, directory, cache }
    }

    fn time_command(&self, args: &str) -> f64 {
        let mut command = self.env.build_command(args);
        time_unsynced(command.current_dir(&self.directory).env("XDG_CACHE_HOME", &self.cache))
    }

    /// Returns the disk use of the cache in MiB.
    fn measure_cache(&self) -> f64 {
        let usage = CommandOutput::capture(
            self.env.build_program_command("du").arg("-sk").arg(&self.cache),
        );
        usage.stdout.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }
}
