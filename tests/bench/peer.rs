//! Compares providerctl with kasetto, with `cp -r` as the baseline. Each tool copies files into the
//! same two directories.

use std::{fs, path::Path, process::Command};

use providerctl_tests::{TestEnv, Tree};

use crate::{
    corpus::{Corpus, Project, SOURCE, TWO_HARNESSES, format_skill_path, render_skill},
    measure::{
        find_peer, measure_medians, measure_peak_memory, print_header, print_row, time_interleaved,
    },
};

const SKILL_DIRS: [&str; 2] = [".claude/skills", ".agents/skills"];

pub(crate) fn run(binary: &Path) {
    // No file is deleted until the last measurement, because file creation is slower directly after
    // deletions.
    let fixtures = [(Corpus::SIXTY_SKILLS, 31), (Corpus::new(1000), 11)]
        .map(|(corpus, round_count)| (TestEnv::new(binary), corpus, round_count));
    print_header(&["Case", "providerctl, ms", "kasetto, ms", "Times faster", "`cp -r`, ms"]);
    for (env, corpus, round_count) in &fixtures {
        corpus.write(env);
        let report_case = |case: &str, [subject, kasetto]: [f64; 2], baseline: &[f64]| {
            print_row(
                &format!("{case}, {} skills", corpus.skill_count),
                &[&[subject, kasetto, kasetto / subject], baseline].concat(),
            );
        };
        let [subject, kasetto, baseline] = measure_medians(*round_count, |round| {
            let tools = ComparedTools::new(env, round);
            time_interleaved(
                round,
                [
                    tools.build_apply_command(),
                    tools.build_kasetto_command(&[]),
                    tools.build_copy_command(),
                ],
            )
        });
        report_case("Fresh install", [subject, kasetto], &[baseline]);

        let tools = ComparedTools::new(env, 0);
        report_case(
            "Nothing to do",
            measure_medians(41, |round| {
                time_interleaved(
                    round,
                    [tools.build_apply_command(), tools.build_kasetto_command(&[])],
                )
            }),
            &[],
        );
        let changed_times = measure_medians(21, |round| {
            env.write(&format_skill_path(round), render_skill(round, "Changed."));
            time_interleaved(
                round,
                [tools.build_apply_command(), tools.build_kasetto_command(&["--update"])],
            )
        });
        report_case("One skill changed", changed_times, &[]);
        tools.assert_both_installed();
    }
    println!();
    print_header(&[
        "Peak memory of a fresh install",
        "providerctl and providers, MiB",
        "kasetto, MiB",
    ]);
    for (env, corpus, _) in &fixtures {
        let peaks = measure_medians(5, |round| {
            let tools = ComparedTools::new(env, 100 + round);
            [
                measure_peak_memory(&mut tools.build_apply_command()),
                measure_peak_memory(&mut tools.build_kasetto_command(&[])),
            ]
        });
        print_row(&format!("{} skills", corpus.skill_count), &peaks);
    }
}

/// The compared tools, with one project each.
struct ComparedTools<'a> {
    project: Project<'a>,
    round: usize,
}

impl<'a> ComparedTools<'a> {
    fn new(env: &'a TestEnv, round: usize) -> Self {
        let config = format!(
            "agent: {TWO_HARNESSES:?}\nscope: project\nskills:\n  - source: {SOURCE}\n    skills: \"*\"\n"
        );
        env.write(&format!("../theirs-{round}/kasetto.yaml"), config);
        Self { project: Project::new(env, &format!("ours-{round}"), TWO_HARNESSES, ""), round }
    }

    fn build_apply_command(&self) -> Command {
        self.project.build_command("apply --yes")
    }

    fn build_kasetto_command(&self, options: &[&str]) -> Command {
        let mut command = self.project.env.build_program_command(find_peer("kasetto"));
        command
            .arg("sync")
            .args(options)
            .current_dir(self.project.env.get_path(&format!("../theirs-{}", self.round)));
        command
    }

    fn build_copy_command(&self) -> Command {
        let dir = self.project.env.get_path(&format!("../copy-{}", self.round));
        fs::create_dir(&dir).unwrap();
        let mut command = self.project.env.build_program_command("sh");
        command
            .args(["-c", &format!("cp -r {SOURCE} .claude && cp -r {SOURCE} .agents")])
            .current_dir(dir);
        command
    }

    fn assert_both_installed(&self) {
        let snapshot_tree = |path: String| Tree::snapshot(&self.project.env.get_path(&path));
        for (tool, directory) in ["ours", "theirs"]
            .into_iter()
            .flat_map(|tool| SKILL_DIRS.map(|directory| (tool, directory)))
        {
            snapshot_tree(format!("../{tool}-{}/{directory}", self.round))
                .assert_equals(&snapshot_tree(format!("{SOURCE}/skills")));
        }
    }
}
