//! Benchmarks whole processes of a release binary against comparable programs.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot set itself up should panic")]

mod corpus;
mod daemon;
mod git;
mod growth;
mod hook;
mod layers;
mod locked_servers;
mod mcp;
mod measure;
mod outdated;
mod peer;
mod provider;
mod scale;
mod search;
mod shared_servers;
mod workloads;

use std::{env, path::Path};

type Section = (&'static str, fn(&Path));

const SECTIONS: &[Section] = &[
    ("peer", peer::run),
    ("git", git::run),
    ("outdated", outdated::run),
    ("growth", growth::run),
    ("search", search::run),
    ("layers", layers::run),
    ("provider", provider::run),
    ("mcp", mcp::run),
    ("locked", locked_servers::run),
    ("hook", hook::run),
    ("shared", shared_servers::run),
    ("daemon", daemon::run),
    ("shapes", workloads::run),
    ("api", scale::measure_api),
    ("scale", scale::measure_commands),
];

fn main() {
    let mut args = env::args().skip(1);
    let binary =
        Path::new(&args.next().expect("usage: bench BINARY [SECTION]...")).canonicalize().unwrap();
    let selected_names: Vec<_> = args.collect();
    assert!(
        selected_names.iter().all(|name| SECTIONS.iter().any(|(known, _)| known == name)),
        "no such section"
    );
    for (name, run) in SECTIONS.iter().filter(|(name, _)| {
        selected_names.is_empty() || selected_names.iter().any(|arg| arg == name)
    }) {
        println!("\n## {name}\n");
        run(&binary);
    }
}
