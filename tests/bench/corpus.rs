//! Generates seeded packages and the projects that install them.

use std::process::Command;

use fastrand::Rng;
use providerctl_tests::TestEnv;

/// Path of the package that [`Corpus::write`] creates.
pub(crate) const SOURCE: &str = "../source";

/// The harnesses whose skills are in `.claude/skills` and `.agents/skills`.
pub(crate) const TWO_HARNESSES: &[&str] = &["claude-code", "codex"];

const FILES: [&str; 6] = [
    "references/guide.md",
    "scripts/run.sh",
    "references/api.md",
    "assets/template.md",
    "README.md",
    "scripts/check.py",
];

/// Size parameters of a generated package of skills.
#[derive(Clone, Copy)]
pub(crate) struct Corpus {
    pub skill_count: usize,
    /// Number of files in addition to `SKILL.md`, cycled over the skills.
    pub extra_file_counts: &'static [usize],
    pub mean_bytes: usize,
}

impl Corpus {
    /// Corpus of 280 files and 2 MB, the size of a real collection.
    pub(crate) const SIXTY_SKILLS: Self =
        Self { skill_count: 60, extra_file_counts: &[1, 3, 6, 4, 2, 6], mean_bytes: 7_200 };

    /// Returns a corpus of `skill_count` skills with four files each.
    pub(crate) const fn new(skill_count: usize) -> Self {
        Self { skill_count, extra_file_counts: &[3], mean_bytes: 2_000 }
    }

    pub(crate) fn write(self, env: &TestEnv) {
        let mut rng = Rng::with_seed(self.skill_count as u64);
        for (index, extra_count) in (0..self.skill_count).zip(self.extra_file_counts.iter().cycle())
        {
            let mut generate_body = || generate_text(&mut rng, self.mean_bytes);
            env.write(&format_skill_path(index), render_skill(index, &generate_body()));
            for file in &FILES[..*extra_count] {
                env.write(&format!("{SOURCE}/skills/skill-{index}/{file}"), generate_body());
            }
        }
    }
}

pub(crate) fn format_skill_path(index: usize) -> String {
    format!("{SOURCE}/skills/skill-{index}/SKILL.md")
}

pub(crate) fn render_skill(index: usize, body: &str) -> String {
    let description = "Explains one part of the work. Use it when a task touches that part, before changing anything.";
    format!("---\nname: skill-{index}\ndescription: {description}\nlicense: MIT\n---\n{body}")
}

/// Returns lines of random words, with a total length of 0.5 to 1.5 times `mean_bytes`.
pub(crate) fn generate_text(rng: &mut Rng, mean_bytes: usize) -> String {
    let to_ascii = |byte: &u8| match byte {
        0..3 => b'\n',
        3..42 => b' ',
        _ => b'a' + byte % 26,
    };
    let mut bytes = vec![0; rng.usize(mean_bytes / 2..=mean_bytes * 3 / 2)];
    rng.fill(&mut bytes);
    String::from_utf8(bytes.iter().map(to_ascii).collect()).unwrap()
}

/// A project in a sibling directory of the source.
pub(crate) struct Project<'a> {
    pub env: &'a TestEnv,
    pub dir: String,
}

impl<'a> Project<'a> {
    /// Creates a project whose manifest installs the source into `harnesses` and ends with
    /// `extra_tables`.
    pub(crate) fn new(
        env: &'a TestEnv,
        name: &str,
        harnesses: &[&str],
        extra_tables: &str,
    ) -> Self {
        let dir = format!("../{name}");
        let manifest = format!(
            "harnesses = {harnesses:?}\n[packages.source]\npath = \"{SOURCE}\"\n{extra_tables}"
        );
        env.write(&format!("{dir}/providerctl.toml"), manifest);
        Self { env, dir }
    }

    pub(crate) fn build_command(&self, args: &str) -> Command {
        let mut command = self.env.build_command(args);
        command.current_dir(self.env.get_path(&self.dir));
        command
    }
}
