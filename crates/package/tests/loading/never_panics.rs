//! Property tests with seeded random input, built from the tokens of each parser.

use std::path::Path;

use diagnostics::Severity;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use providerctl_package::{Body, Source};

use crate::{Fixture, read_file};

const YAML_FRAGMENTS: &[&str] = &[
    "\n",
    "\r\n",
    "\r",
    "\n  ",
    "\nname: ",
    "\ndescription: ",
    "\ntools: ",
    "\nallowed-tools:",
    "\napplyTo: ",
    "\nx:",
    ": ",
    ":",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "\"",
    "'",
    "#",
    " ",
    "\t",
    "&a ",
    "*a",
    "!!str ",
    "|",
    ">",
    "? ",
    "\\",
    "\n---",
    "\n...",
    "%",
    "word",
    "Bash(",
    ")",
    "é",
    "😀",
    "\u{feff}",
    "\u{85}",
    "\u{2028}",
    "1",
    "null",
];

const PROMPT_FRAGMENTS: &[&str] = &[
    "!",
    "`",
    "```",
    "!`",
    " ",
    "\n",
    "$",
    "$ARGUMENTS",
    "[",
    "]",
    "1",
    "999",
    "\\",
    "@",
    "a.md",
    "../",
    ":",
    "é",
    "${CLAUDE_PLUGIN_ROOT}",
    "${",
    "}",
    ":-",
    "{",
    "\u{200d}",
    "\u{fe0f}",
    "\u{e0041}",
    "🏴",
];

const JSON_FRAGMENTS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "\n",
    "\"a\":",
    "\"command\":",
    "\"url\":",
    "\"hooks\":",
    "\"é\"",
    "\"\\ud800\"",
    "1e999",
    "null",
    "\"",
    "//",
    "\"a\":{\"command\":\"x\"}",
];

const SOURCE_FRAGMENTS: &[&str] =
    &["npm:", "@", "/", "://", "https", "ssh", ":", "#", "?", "-", ".", "a", "é", ".tgz", " "];

fn generate_text(fragments: &'static [&str]) -> impl Strategy<Value = String> {
    vec(select(fragments), 0..14).prop_map(|parts| parts.concat())
}

fn build_config() -> Config {
    let cases =
        std::env::var("PROPTEST_CASES").ok().and_then(|value| value.parse().ok()).unwrap_or(200);
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(build_config())]

    #[test]
    fn a_repaired_skill_needs_no_further_repair(yaml in generate_text(YAML_FRAGMENTS), body in generate_text(PROMPT_FRAGMENTS)) {
        let text = format!("---\n{yaml}\n---\n{body}");
        let paths = ["skills/a/SKILL.md", "agents/a.md", "agents/b.agent.md", "commands/a.md", "instructions/a.md"];
        let load_result = Fixture::new(&paths.map(|path| (path, text.as_str()))).reload(None);
        let components = load_result.map(|loaded| loaded.package.components).unwrap_or_default();
        if let Some(skill) = components.iter().find(|component| matches!(component.body, Body::Skill(_))) {
            let repaired_fixture = Fixture::new(&[(&format!("skills/{}/SKILL.md", skill.name), &read_file(skill, "SKILL.md"))]);
            let repairs = repaired_fixture.load().iter_diagnostics().filter(|diagnostic| diagnostic.severity == Severity::Repaired).count();
            prop_assert_eq!(repairs, 0, "{}", repaired_fixture.format_diagnostics());
        }
    }

    #[test]
    fn json_diagnostics_have_a_file_and_position(json in generate_text(JSON_FRAGMENTS), text in generate_text(PROMPT_FRAGMENTS)) {
        let server = serde_json::json!({ "s": { "command": "x", "args": [text] } }).to_string();
        for (path, content) in [(".mcp.json", &json), ("hooks/hooks.json", &json), (".mcp.json", &server)] {
            let fixture = Fixture::new(&[(path, content), ("commands/a.md", "Go")]);
            prop_assert!(fixture.load().diagnostics.iter().all(|error| error.file.is_some() && error.position.is_some()));
        }
    }

    #[test]
    fn a_parsed_source_never_starts_with_a_hyphen(text in generate_text(SOURCE_FRAGMENTS)) {
        if let Ok(source) = Source::parse(&text, Path::new("/nonexistent")) {
            prop_assert!(!source.to_string().trim_start_matches("npm:").starts_with('-'));
        }
    }
}
