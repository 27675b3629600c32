//! Tests that an incremental load equals a fresh load and reads only the changed files.

use std::{fs, sync::Arc};

use diagnostics::Code;
use providerctl_package::{Body, FileList, LoadedPackage};

use crate::{Fixture, format_skill};

fn round_trip(loaded: &LoadedPackage) -> Option<LoadedPackage> {
    Some(postcard::from_bytes(&postcard::to_stdvec(loaded).unwrap()).unwrap())
}

fn create_fixture() -> Fixture {
    Fixture::new(&[
        ("skills/a/refs/one.md", "1"),
        ("assets/x", "x"),
        ("assets/y", "y"),
        ("commands/c.md", "Run ${CLAUDE_PLUGIN_ROOT}/assets/x"),
    ])
    .with_skills(&["skills/a", "skills/b", "skills/group/c"])
}

#[test]
fn every_kind_of_change_is_detected_immediately() {
    let mut fixture = create_fixture();
    fixture.request.rename.insert("b".into(), "bee".parse().unwrap());
    let retarget_link = |fixture: &Fixture| {
        fs::remove_file(fixture.prepare_path("skills/a/link")).unwrap();
        fixture.create_symlink("skills/a/link", "../../assets/y");
    };
    let changes: [&dyn Fn(&Fixture); 11] = [
        &|fixture| fixture.write("skills/a/refs/one.md", "2"),
        &|fixture| fixture.write("skills/a/refs/two.md", "2"),
        &|fixture| fs::remove_file(fixture.prepare_path("skills/a/refs/one.md")).unwrap(),
        &|fixture| fixture.create_symlink("skills/a/link", "../../assets/x"),
        &retarget_link,
        &|fixture| fixture.write("assets/y", "z"),
        &|fixture| fixture.write("skills/b/SKILL.md", format_skill("b") + "More"),
        &|fixture| fixture.write("skills/group/SKILL.md", "---\nunclosed"),
        &|fixture| fixture.write("skills/group/SKILL.md", format_skill("group")),
        &|fixture| fixture.write("agents/new.md", "---\ndescription: d\n---\nP"),
        &|fixture| fs::remove_dir_all(fixture.prepare_path("skills/a")).unwrap(),
    ];
    let mut loaded_package = fixture.reload(None).unwrap();
    for (step, change) in changes.iter().enumerate() {
        assert!(
            fixture.reload(round_trip(&loaded_package)).unwrap().is_unchanged(),
            "before step {step}"
        );
        change(&fixture);
        let reloaded_package = fixture.reload(round_trip(&loaded_package)).unwrap();
        assert!(
            !reloaded_package.is_unchanged() && reloaded_package.package != loaded_package.package,
            "step {step}"
        );
        assert_eq!(reloaded_package.package, fixture.load(), "step {step}");
        loaded_package = reloaded_package;
    }
}

#[test]
fn a_skill_that_did_not_change_is_not_read_again() {
    let get_files = |loaded: &LoadedPackage, index: usize| -> FileList {
        let Body::Skill(skill) = &loaded.package.components[index].body else { unreachable!() };
        Arc::clone(&skill.files)
    };
    let fixture = create_fixture();
    let before = fixture.reload(None).unwrap();
    fixture.write("skills/a/refs/one.md", "2");
    let after = fixture.reload(Some(before.clone())).unwrap();
    assert!(!Arc::ptr_eq(&get_files(&before, 0), &get_files(&after, 0)));
    assert!(Arc::ptr_eq(&get_files(&before, 1), &get_files(&after, 1)));
}

#[test]
fn a_different_request_invalidates_the_previous_load() {
    let fixture = create_fixture();
    let before = fixture.reload(None).unwrap();
    assert_eq!(fixture.with_only(&["a"]).reload(Some(before)).unwrap().package.components.len(), 1);
}

#[test]
fn only_directories_that_were_read_are_watched() {
    let fixture = Fixture::new(&[("skills/a/refs/one.md", "1"), ("website/index.html", "")])
        .with_skills(&["skills/a"]);
    let expected = ["", "skills", "skills/a", "skills/a/refs"]
        .map(|dir| fixture.prepare_path(dir).canonicalize().unwrap());
    let mut paths = fixture.reload(None).unwrap().list_watch_paths();
    paths.sort();
    assert_eq!(paths, expected);
}

#[test]
fn diagnostic_codes_are_preserved_in_the_cache() {
    let fixture = Fixture::new(&[
        ("commands/hidden.md", "Run\u{200B} it"),
        (
            ".mcp.json",
            r#"{"s": {"url": "https://example.com", "headers": {"Authorization": "Bearer Zx81kQp0Lm3Vt7Rb92NcYw45"}}}"#,
        ),
    ]);
    let package = round_trip(&fixture.reload(None).unwrap()).unwrap().package;
    let codes: Vec<_> =
        package.iter_diagnostics().filter_map(|diagnostic| diagnostic.code).collect();
    assert_eq!(codes, [Code::LiteralSecret, Code::HiddenText]);
}
