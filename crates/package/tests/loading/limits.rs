//! Tests that selected content is rejected if it escapes the source or exceeds a limit.

use std::{fs::File, os::unix::fs::PermissionsExt};

use providerctl_package::Body;

use crate::{Fixture, format_skill, read_file};

fn create_two_skills() -> Fixture {
    Fixture::new(&[("assets/notes.md", "Notes"), (".git/config", "private")])
        .with_skills(&["skills/a", "skills/b"])
}

#[test]
fn symlinks_inside_the_source_become_files_and_executable_bits_are_preserved() {
    let fixture = create_two_skills();
    fixture.create_symlink("skills/a/refs", "../../assets");
    fixture.write("skills/a/.git/HEAD", "nested checkout");
    fixture.write("skills/a/run.sh", "true");
    File::open(fixture.prepare_path("skills/a/run.sh"))
        .unwrap()
        .set_permissions(PermissionsExt::from_mode(0o700))
        .unwrap();
    let component = fixture.get_component("skill:a");
    assert_eq!(read_file(&component, "refs/notes.md"), "Notes");
    let Body::Skill(skill) = component.body else { unreachable!() };
    let files: Vec<_> =
        skill.files.iter().map(|(path, blob)| (path.as_str(), blob.state.executable)).collect();
    assert_eq!(files, [("SKILL.md", false), ("refs/notes.md", false), ("run.sh", true)]);
}

#[test]
fn a_symlink_that_escapes_the_source_rejects_the_package() {
    for (link, destination) in [
        ("skills/a/leak", "../../../outside/SKILL.md"),
        ("skills/a/leak", "../../.git/config"),
        ("skills/c", "../../outside"),
        ("skills/c/SKILL.md", "../../../outside/SKILL.md"),
        ("agents/c.md", "../../outside/SKILL.md"),
    ] {
        let fixture = create_two_skills();
        fixture.write("../outside/SKILL.md", format_skill("c"));
        fixture.create_symlink(link, destination);
        fixture.assert_rejected("a symlink resolves outside the source");
        assert_eq!(fixture.with_only(&["b"]).list_names(), ["skill:b"]);
    }
}

#[test]
fn a_path_that_escapes_the_source_rejects_the_package() {
    for path in ["../outside", "/outside"] {
        let fixture = create_two_skills().with_skills(&["../outside"]);
        fixture
            .write(".claude-plugin/plugin.json", format!(r#"{{"name": "p", "skills": "{path}"}}"#));
        fixture.assert_rejected("plugin.json:1:15: the path");
        fixture.write(
            ".claude-plugin/marketplace.json",
            format!(r#"{{"plugins": [{{"name": "p", "source": "{path}"}}]}}"#),
        );
        fixture.assert_rejected("resolves outside the source");
    }
}

#[test]
fn a_dangling_symlink_rejects_only_its_skill() {
    let fixture = create_two_skills();
    fixture.create_symlink("skills/a/link", "missing");
    assert_eq!(fixture.assert_reports("cannot resolve the link").list_names(), ["skill:b"]);
}

#[test]
fn sizes_and_depths_over_the_limits_are_rejected_before_reading() {
    let create_sparse_file = |fixture: &Fixture, path: &str, mib: u64| {
        File::create(fixture.prepare_path(path)).unwrap().set_len(mib << 20).unwrap()
    };
    let fixture = create_two_skills();
    create_sparse_file(&fixture, "unused.iso", 4096);
    assert_eq!(fixture.list_names().len(), 2);
    create_sparse_file(&fixture, "skills/a/big", 65);
    fixture.assert_rejected("over the limit of 64 MiB");

    let fixture = create_two_skills();
    (0..17).for_each(|n| create_sparse_file(&fixture, &format!("skills/a/{n}"), 64));
    fixture.assert_rejected("the package is over the limit of 1024 MiB");

    let fixture = create_two_skills();
    create_sparse_file(&fixture, "agents/big.md", 5);
    fixture.assert_rejected("over the limit of 4 MiB");

    let fixture = create_two_skills();
    fixture.write(&format!("skills/a/{}x", "d/".repeat(40)), "");
    fixture.assert_rejected("depth is over the limit of 32");
}

#[test]
fn yaml_and_json_over_the_expansion_or_depth_limit_are_rejected() {
    let aliases: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
    let nested_yaml = format!("a: {}{}\n", "[".repeat(100), "]".repeat(100));
    for yaml in [format!("a0: &a0 ha\n{aliases}"), nested_yaml] {
        Fixture::new(&[("SKILL.md", &format!("---\nname: a\n{yaml}---\n"))])
            .assert_rejected("expands past the limit");
    }
    Fixture::new(&[(".mcp.json", &"[".repeat(100_000))])
        .assert_rejected("depth is over the limit of 128");
}
