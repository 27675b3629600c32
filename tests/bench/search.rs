//! Measures a search of 5,000 components, with and without a cached index.

use std::path::Path;

use providerctl_tests::TestEnv;

use crate::{
    corpus::{Corpus, SOURCE},
    measure::{measure_medians, print_header, print_row, time_unsynced},
};

const CORPUS: Corpus = Corpus { skill_count: 5000, extra_file_counts: &[0], mean_bytes: 1000 };

pub(crate) fn run(binary: &Path) {
    let env = TestEnv::new(binary);
    CORPUS.write(&env);
    for args in ["init -q", "add -A", "-c gc.auto=0 commit -q -m skills"] {
        env.run_git(SOURCE, args);
    }
    print_header(&[
        "Source of 5,000 skills",
        "First search, ms",
        "Every skill matches, ms",
        "None matches, ms",
    ]);
    for key in ["git", "path"] {
        env.write("providerctl.toml", format!("[packages.source]\n{key} = \"{SOURCE}\"\n"));
        let time_search = |word| time_unsynced(&mut env.build_command(&format!("search {word}")));
        let first = time_search("skill");
        let [all, none] = measure_medians(21, |_| ["skill", "unmatched"].map(time_search));
        print_row(&format!("`{key}`"), &[first, all, none]);
    }
}
