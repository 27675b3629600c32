//! Tests writing, corrupting and reading bundles.

#![allow(clippy::unwrap_used, reason = "a test should panic if its setup fails")]

use std::fs;

use proptest::{prelude::*, test_runner::RngSeed};
use providerctl_protocol::{
    BundleFile, ComponentKind, Declaration, Digest, ProviderInfo, Reason, Refusal, Surface,
    bundle::{Bundle, FileRecord, Manifest, Setup, check_path},
    delta::FileState,
};

const CONTENT: &[u8] = b"content";

fn build_info() -> ProviderInfo {
    let declaration = Declaration {
        provider_id: "demo".into(),
        provider_version: "1.0.0".into(),
        harness_id: "demo".into(),
        global: Surface::of(&[(ComponentKind::Skill, "skills")]),
        scoped: Vec::new(),
        instruction_file: None,
    };
    declaration.build_info(&[])
}

fn build_manifest() -> Manifest {
    let state = FileState { digest: Digest::of(CONTENT), executable: true };
    let new_file =
        |path: &str| FileRecord::new(&path.parse().unwrap(), state, CONTENT.len() as u64);
    let mut manifest = Manifest::new("demo", &build_info().projection_profile);
    manifest.add_component("z", ComponentKind::Skill, vec![new_file("skills/z/茶.md")]);
    manifest.add_component(
        "a",
        ComponentKind::Skill,
        vec![new_file("skills/a/run"), new_file("skills/a/SKILL.md")],
    );
    manifest
}

/// Writes `manifest`, applies `corrupt` to the bytes, and opens the result with its actual digest.
fn write_and_open(
    manifest: &Manifest,
    corrupt: impl FnOnce(&mut Vec<u8>),
) -> Result<Bundle, Refusal> {
    let mut bytes = Vec::new();
    let mut echo = manifest.write(&Setup::default(), &mut bytes, |_| Ok(CONTENT)).unwrap();
    assert_eq!((echo.artifact_digest, echo.bundle_size), (Digest::of(&bytes), bytes.len() as u64));
    corrupt(&mut bytes);
    (echo.artifact_digest, echo.bundle_size) = (Digest::of(&bytes), bytes.len() as u64);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Bundle::open(&BundleFile { path: file.path().into(), echo }, &build_info())
}

#[test]
fn a_bundle_round_trips() {
    build_info().check().unwrap();
    let bundle = write_and_open(&build_manifest(), |_| {}).unwrap();
    let paths: Vec<_> = bundle.members.iter().map(|member| member.path.as_str()).collect();
    assert_eq!(paths, ["skills/a/SKILL.md", "skills/a/run", "skills/z/茶.md"]);
    assert_eq!(bundle.members[2].extent.read(&bundle.file).unwrap(), CONTENT);
    assert!(bundle.members[2].state.executable);
}

#[test]
fn each_defect_has_its_reason_code() {
    type Defect = fn(&mut Manifest);
    let defects: [(Defect, Reason); 16] = [
        (
            |manifest| manifest.bundle_format = "ai-stp-bundle/999".into(),
            Reason::UnsupportedBundleFormat,
        ),
        (|manifest| manifest.protocol_version = 2, Reason::UnsupportedProtocolVersion),
        (|manifest| manifest.files.push(manifest.files[0].clone()), Reason::PathDuplicate),
        (|manifest| manifest.files[0].path = "skills/a/RUN".into(), Reason::PathDuplicate),
        (|manifest| manifest.files[0].path = "skills/a".into(), Reason::PathDuplicate),
        (|manifest| manifest.files[0].path = "../outside.md".into(), Reason::PathEscapesTarget),
        (
            |manifest| manifest.files[0].path = "skillset/a.md".into(),
            Reason::UnsupportedNativeSurface,
        ),
        (|manifest| manifest.files[0].kind = Some("hardlink".into()), Reason::LinkNotAllowed),
        (|manifest| manifest.files[0].kind = Some("special".into()), Reason::SpecialFileNotAllowed),
        (|manifest| manifest.files[0].byte_length = (4 << 20) + 1, Reason::LimitExceeded),
        (|manifest| manifest.files[0].mode = 0o4755, Reason::UnsupportedNativeSurface),
        (|manifest| manifest.files[0].digest = Digest::of("other"), Reason::DigestMismatch),
        (|manifest| manifest.harness_id = "other".into(), Reason::ProjectionProfileMismatch),
        (
            |manifest| manifest.component_adaptations[0].provider_component_kind = "hook".into(),
            Reason::UnsupportedComponentKind,
        ),
        (|manifest| manifest.component_adaptations.clear(), Reason::AdaptationBindingMissing),
        (|manifest| manifest.component_adaptations.reverse(), Reason::AdaptationBindingMismatch),
    ];
    for (index, (inject_defect, reason)) in defects.into_iter().enumerate() {
        let mut manifest = build_manifest();
        inject_defect(&mut manifest);
        assert_eq!(write_and_open(&manifest, |_| {}).unwrap_err().reason, reason, "defect {index}");
    }
}

#[test]
fn non_portable_paths_and_secret_names_are_rejected() {
    let get_reason = |path| check_path(path).err().map(|refusal| refusal.reason);
    for path in ["/etc/passwd", "~/a", "a//b", "a\\b", "a:b", "a./b", "a /b", "NUL.txt", "a/com1"] {
        assert_eq!(get_reason(path), Some(Reason::PathNotRelative), "{path}");
    }
    for path in ["a/.env", "a/.env.example", "id_rsa", "a/server.PEM"] {
        assert_eq!(get_reason(path), Some(Reason::SpecialFileNotAllowed), "{path}");
    }
    for path in ["a/com0", "a/console.md", "a/~b", "credentials/a", ".environment"] {
        assert_eq!(get_reason(path), None, "{path}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_corrupt_bundle_is_refused_or_has_the_same_files(index: prop::sample::Index, mask in 1u8.., truncate: bool) {
        let result = write_and_open(&build_manifest(), |bytes| {
            let offset = index.index(bytes.len());
            if truncate { bytes.truncate(offset) } else { bytes[offset] ^= mask }
        });
        if let Ok(bundle) = result {
            prop_assert_eq!(bundle.members, write_and_open(&build_manifest(), |_| {}).unwrap().members);
        }
    }
}
