//! Software operations. The harness program is the single file named in the configuration.

use std::{
    ffi::OsString,
    fs::{self, OpenOptions},
    io::Write,
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use protocol::{
    ApplyRequest, Digest, Operation, PlanRequest, Platform, Reason, RelPath, SoftwareArtifact,
    SoftwareOutcome, SoftwarePlan,
};
use providerctl_tests::faulty::FaultConfig;
use serde_json::Value;

const PROGRAM: &str = "program";
const VERSION: &str = "7.0.0";

pub(crate) fn build_plan(config: &FaultConfig, request: &PlanRequest) -> Option<SoftwarePlan> {
    let (url, content) = config.download.clone()?;
    let artifact = SoftwareArtifact {
        platform: Platform::CURRENT.to_string(),
        url,
        sha256: Digest::of(&content),
        byte_length: content.len() as u64,
        entry_point: RelPath::new(PROGRAM).unwrap(),
    };
    Some(SoftwarePlan {
        software_prefix: request.options.prefix.clone()?,
        software_version: VERSION.to_owned(),
        expected_software_digest: Digest::of([]),
        software_artifacts: Vec::from_iter(
            (request.operation == Operation::SoftwareInstall).then_some(artifact),
        ),
    })
}

pub(crate) fn apply_plan(request: &ApplyRequest) -> SoftwareOutcome {
    let program = request.prefix.as_ref().unwrap().join(PROGRAM);
    let was_removed = fs::remove_file(&program).is_ok();
    for artifact in &request.software_artifacts {
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o755).open(&program).unwrap();
        file.write_all(&fs::read(artifact).unwrap()).unwrap();
    }
    let removed = request.software_artifacts.is_empty().then_some(was_removed);
    SoftwareOutcome {
        command: PROGRAM.to_owned(),
        version: VERSION.to_owned(),
        entry_point: None,
        executable: None,
        removed,
    }
}

pub(crate) fn launch_program(prefix: &Path, args: &[OsString]) -> Value {
    let program = prefix.join(PROGRAM);
    if !program.exists() {
        return crate::build_refusal(Reason::ProviderUnavailable, "nothing is installed");
    }
    panic!("{}", Command::new(program).args(args).exec());
}
