//! Fuzzes front matter as each kind of component, and checks that repairing a skill is idempotent.

#![no_main]

use diagnostics::Severity;
use package::Body;
use providerctl_fuzz::TempPackage;

const PATHS: [&str; 5] =
    ["skills/a/SKILL.md", "agents/a.md", "agents/b.agent.md", "commands/c.md", "instructions/a.md"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let source = TempPackage::with_files(&PATHS.map(|path| (path, input)));
    for component in source.load_components() {
        let Body::Skill(skill) = &component.body else { continue };
        let (_, blob) = skill.files.iter().find(|(path, _)| path.as_str() == "SKILL.md").unwrap();
        let (path, installed_bytes) =
            (format!("skills/{}/SKILL.md", component.name), blob.read().unwrap());
        let reloaded_package = TempPackage::with_files(&[(&path, &installed_bytes)])
            .load()
            .expect("an installed skill loads");
        let repair =
            reloaded_package.iter_diagnostics().find(|entry| entry.severity == Severity::Repaired);
        assert_eq!(repair, None, "in {:?}", String::from_utf8_lossy(&installed_bytes));
    }
});
