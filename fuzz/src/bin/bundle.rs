//! Fuzzes the bundle reader. An input mutates a valid bundle: first its manifest, then its ZIP.

#![no_main]

use std::fs;

use protocol::{
    BundleFile, ComponentKind, Declaration, Digest, ProviderInfo, Surface,
    bundle::{Bundle, FileRecord, Manifest, Setup, check_path, read_identity},
    delta::FileState,
};

const CONTENT: &[u8] = b"content";

/// Mutations, each an offset, a number of bytes to remove, and their replacement.
type Splices = Vec<(u16, u8, Vec<u8>)>;

libfuzzer_sys::fuzz_target!(|mutations: (Splices, Splices)| {
    let info = build_info();
    let json = apply_splices(serde_json::to_vec(&build_manifest(&info)).unwrap(), mutations.0);
    let manifest = serde_json::from_slice(&json).unwrap_or_else(|_| build_manifest(&info));
    let mut zip = Vec::new();
    let Ok(mut echo) = manifest.write(&Setup::default(), &mut zip, |_| Ok(CONTENT)) else { return };
    let zip = apply_splices(zip, mutations.1);
    (echo.artifact_digest, echo.bundle_size) = (Digest::of(&zip), zip.len() as u64);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, zip).unwrap();
    let identity_result = read_identity(file.path());
    if let Ok(bundle) = Bundle::open(&BundleFile { path: file.path().into(), echo }, &info) {
        assert!(identity_result.is_ok());
        for member in &bundle.members {
            let path = member.path.as_str();
            assert!(path.starts_with("skills") && check_path(path).is_ok());
            assert_eq!(Digest::of(member.extent.read(&bundle.file).unwrap()), member.state.digest);
        }
    }
});

fn apply_splices(mut bytes: Vec<u8>, splices: Splices) -> Vec<u8> {
    for (position, len, replacement) in splices {
        let start = usize::from(position) % (bytes.len() + 1);
        let end = bytes.len().min(start + usize::from(len));
        bytes.splice(start..end, replacement);
    }
    bytes
}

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

fn build_manifest(info: &ProviderInfo) -> Manifest {
    let state = FileState { digest: Digest::of(CONTENT), executable: false };
    let new_file =
        |path: &str| FileRecord::new(&path.parse().unwrap(), state, CONTENT.len() as u64);
    let mut manifest = Manifest::new("demo", &info.projection_profile);
    manifest.add_component(
        "a",
        ComponentKind::Skill,
        ["skills/a/SKILL.md", "skills/a/茶"].map(new_file).into(),
    );
    manifest
}
