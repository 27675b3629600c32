//! Measures `disable`, and a no-op with a base and a personal layer.
//!
//! If `PROVIDERCTL_BASELINE` names the binary of an earlier release, the layered no-op is also
//! compared with that binary's no-op without layers.

use std::{env, path::Path};

use providerctl_tests::{TestEnv, format_skill};

use crate::{
    corpus::{Corpus, Project, SOURCE, TWO_HARNESSES, format_skill_path, render_skill},
    measure::{measure_medians, print_header, print_row, time_command, time_interleaved},
};

const PERSONAL_MANIFEST: &str = "disabled = ['skill-0']
[packages.mine]
path = '../mine'
[mcp.diary]
command = 'diary-server'
";

pub(crate) fn run(binary: &Path) {
    print_header(&["Case", "Baseline, ms", "Measured, ms", "Ratio"]);
    for skill_count in [60, 1000] {
        let env = TestEnv::new(binary);
        let plain_project = install_plain_project(&env, skill_count);
        let layered_project = install_layered_project(&env);
        let label = format!("{skill_count} skills: no-op with a base and a personal layer");
        measure_no_op(
            &format!("{label}, against a no-op without them"),
            &plain_project,
            &layered_project,
        );
        if let Some(baseline_binary) = env::var_os("PROVIDERCTL_BASELINE") {
            let env = TestEnv::new(Path::new(&baseline_binary));
            let label = format!("{label}, against the baseline's no-op without them");
            measure_no_op(&label, &install_plain_project(&env, skill_count), &layered_project);
        }
        measure_disable(&plain_project, skill_count);
    }
}

fn install_plain_project(env: &TestEnv, skill_count: usize) -> Project<'_> {
    Corpus::new(skill_count).write(env);
    let project = Project::new(env, "plain", TWO_HARNESSES, "");
    time_command(&mut project.build_command("apply --yes"));
    project
}

/// Installs a committed project that has the same package as the plain project.
fn install_layered_project(env: &TestEnv) -> Project<'_> {
    env.write("../base/providerctl.toml", format!("harnesses = {TWO_HARNESSES:?}\n"));
    env.write("../mine/SKILL.md", format_skill("mine", "Mine."));
    let url = format!("file://{}", env.get_path("../base").display());
    let manifest = format!("extends = ['{url}']\n[packages.source]\npath = '{SOURCE}'\n");
    env.write("../layered/providerctl.toml", manifest);
    let layered_project = Project { env, dir: "../layered".into() };
    let commit_all = |directory: &str| {
        ["init -q", "add -A", "commit -qm all"].map(|step| env.run_git(directory, step))
    };
    commit_all("../base");
    time_command(&mut layered_project.build_command("apply --yes"));
    commit_all(&layered_project.dir);
    env.write("../layered/providerctl.local.toml", PERSONAL_MANIFEST);
    time_command(&mut layered_project.build_command("apply --yes"));
    layered_project
}

fn measure_no_op(label: &str, plain: &Project<'_>, layered: &Project<'_>) {
    let [baseline, measured] = measure_medians(101, |round| {
        time_interleaved(round, [plain.build_command("apply"), layered.build_command("apply")])
    });
    print_row(label, &[baseline, measured, measured / baseline]);
}

fn measure_disable(project: &Project<'_>, skill_count: usize) {
    let [baseline, measured, _] = measure_medians(11, |round| {
        project.env.write(&format_skill_path(0), render_skill(0, &format!("Version {round}.")));
        ["apply --yes", "disable skill-1 --yes", "enable skill-1 --yes"]
            .map(|args| time_command(&mut project.build_command(args)))
    });
    let label =
        format!("{skill_count} skills: `disable` of one skill, against `apply` of one change");
    print_row(&label, &[baseline, measured, measured / baseline]);
}
