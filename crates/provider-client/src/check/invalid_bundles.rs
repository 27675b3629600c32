//! Defines bundles with one defect each, and the expected refusal reason for each.

use diagnostics::Result;
use protocol::{
    Digest, Reason, Refused, Request, Validated,
    bundle::{Conversion, ConversionReport, MAX_FILE_BYTES, Manifest},
};

use super::{ensure, fail_case, fixture::Fixture};

pub(super) struct Defect {
    pub name: &'static str,
    reason: Reason,
    mutate: fn(&mut Manifest),
}

const fn new_defect(name: &'static str, reason: Reason, mutate: fn(&mut Manifest)) -> Defect {
    Defect { name, reason, mutate }
}

pub(super) const DEFECTS: [Defect; 12] = [
    new_defect("a path that escapes the target", Reason::PathEscapesTarget, |manifest| {
        set_path(manifest, "../outside.md")
    }),
    new_defect("an absolute path", Reason::PathNotRelative, |manifest| {
        set_path(manifest, "/outside.md")
    }),
    new_defect("one path twice", Reason::PathDuplicate, |manifest| {
        manifest.files.push(manifest.files[0].clone())
    }),
    new_defect("a symbolic link", Reason::LinkNotAllowed, |manifest| set_kind(manifest, "symlink")),
    new_defect("a hard link", Reason::LinkNotAllowed, |manifest| set_kind(manifest, "hardlink")),
    new_defect("a special file", Reason::SpecialFileNotAllowed, |manifest| {
        set_kind(manifest, "special")
    }),
    new_defect("a file that is too large", Reason::LimitExceeded, |manifest| {
        manifest.files[0].byte_length = MAX_FILE_BYTES + 1
    }),
    new_defect("a path in no namespace", Reason::UnsupportedNativeSurface, |manifest| {
        set_path(manifest, "no-such-namespace/file.md")
    }),
    new_defect("a wrong digest", Reason::DigestMismatch, |manifest| {
        manifest.files[0].digest = Digest::of("other")
    }),
    new_defect("another protocol version", Reason::UnsupportedProtocolVersion, |manifest| {
        manifest.protocol_version += 1
    }),
    new_defect("an unknown format", Reason::UnsupportedBundleFormat, |manifest| {
        manifest.bundle_format = "ai-stp-bundle/999".to_owned()
    }),
    new_defect("an unknown kind of component", Reason::UnsupportedComponentKind, |manifest| {
        let entries = vec![Conversion { component_type: "no-such-kind".to_owned() }];
        manifest.conversion_report = Some(ConversionReport { entries });
    }),
];

/// Moves the only file to `path`, and updates its record to the empty content that is written
/// there.
fn set_path(manifest: &mut Manifest, path: &str) {
    let file = &mut manifest.files[0];
    (file.path, file.digest, file.byte_length) = (path.to_owned(), Digest::of([]), 0);
    manifest.component_adaptations[0].member_paths = vec![path.to_owned()];
}

fn set_kind(manifest: &mut Manifest, kind: &str) {
    manifest.files[0].kind = Some(kind.to_owned());
}

impl Defect {
    pub(super) fn check(&self, fixture: &Fixture<'_>) -> Result<()> {
        let bundle =
            fixture.write_mutated_bundle(&fixture.build_sample(["one"], 1), self.mutate)?;
        let request =
            Request::Validate { target: fixture.client.target.clone(), bundle: bundle.clone() };
        let output = fixture.client.run_request(&request)?;
        let Err(refusal) = fixture.client.program.parse_output::<Validated>(&request, &output)?
        else {
            return fail_case("it accepted the bundle");
        };
        ensure(
            refusal.reason == self.reason,
            format!("the reason is `{}`, not `{}`", refusal.reason, self.reason),
        )?;
        let echo = serde_json::from_slice::<Refused>(&output.stdout)
            .ok()
            .and_then(|refused| refused.bundle);
        ensure(echo == Some(bundle.echo), "its refusal does not echo the bundle")
    }
}
