//! Signs release manifests, and verifies them when a provider is registered.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use ed25519_dalek::VerifyingKey;
use package::{Name, PrivateKey, PublicKey};
use protocol::{
    Digest, Platform, VERSION,
    release::{Release, SUBJECT, compute_sequence, format_key_id},
};
use serde::{Deserialize, Serialize};
use workspace::{Authorizer, Dirs, KeyStatus, Machine, Policy, TrustStore};

use crate::registry::{
    RegisteredProvider, json,
    unverified::{RunOptions, UnverifiedProvider},
};

/// Keywords that indicate a URL whose content changes over time.
const MUTABLE_REFS: [&str; 4] = ["latest", "main", "master", "head"];

/// The policy for registering an older release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rollback {
    /// Refuses an older release.
    Refuse,
    /// Allows an older release that was registered on this machine before.
    Allow,
}

/// The fields of a release manifest that cannot be derived from the executable.
pub struct Provenance {
    /// The publisher's name.
    pub publisher: String,
    /// The source repository.
    pub repository: String,
    /// The commit that the executable was built from.
    pub commit: String,
    /// The license of the executable.
    pub license: String,
    /// The download URL.
    pub url: Option<String>,
    /// The sequence number of the release, if its version is not `X.Y.Z`.
    pub sequence: Option<u64>,
}

/// The releases of one provider that were admitted on this machine.
#[derive(Default, Serialize, Deserialize)]
struct ReleaseHistory {
    #[serde(rename = "highest")]
    highest_sequence: u64,
    digests: BTreeSet<Digest>,
}

impl ReleaseHistory {
    fn get_path(dirs: &Dirs, id: &Name) -> PathBuf {
        dirs.get_provider_dir(id.as_str()).join("releases-v1.json")
    }

    fn load(dirs: &Dirs, id: &Name) -> Result<Self> {
        let path = Self::get_path(dirs, id);
        if path.exists() { json::read(&path) } else { Ok(Self::default()) }
    }
}

/// Reads a release manifest.
pub fn read_release(path: &Path) -> Result<Release> {
    json::read(path)
}

impl UnverifiedProvider {
    /// Builds a release manifest signed with `key`. Runs the executable, confined.
    pub fn sign(
        &self,
        key: &PrivateKey,
        provenance: Provenance,
        options: &RunOptions,
    ) -> Result<Release> {
        let RegisteredProvider { id, info, .. } =
            self.identify(&self.build_command(options), options)?;
        let version = info.provider_version;
        let sequence =
            provenance.sequence.or_else(|| compute_sequence(&version)).ok_or_else(|| {
                Error::new(
                    ErrorKind::Invalid,
                    format!("the version `{version}` is not of the form X.Y.Z"),
                )
                .hint("pass `--sequence N`, with a number that grows with each release")
            })?;
        let mut release = Release {
            artifact_url: provenance.url.unwrap_or_else(|| format!("{id}-{version}")),
            provider_id: id.to_string(),
            provider_version: version,
            protocol_version: VERSION,
            repository: provenance.repository,
            commit: provenance.commit,
            license: provenance.license,
            artifact_size: self.size,
            artifact_digest: self.digest,
            entry_point: id.to_string(),
            supported_os: vec![Platform::CURRENT.os],
            supported_arch: vec![Platform::CURRENT.arch],
            sequence,
            policy_id: "providerctl/1".to_owned(),
            publisher: provenance.publisher,
            signing_key: to_verifying_key(&key.public_key())
                .as_ref()
                .map(format_key_id)
                .unwrap_or_default(),
            signature_subject: SUBJECT.to_owned(),
            signature: String::new(),
        };
        Error::check_problems(ErrorKind::Invalid, list_mismatches(&release, self))?;
        release.signature = key.sign(release.to_signed_json().as_bytes());
        Ok(release)
    }
}

/// Verifies `provider` against `release`, and returns the signer. Reports all failures together.
pub(super) fn verify_release(
    machine: &Machine,
    release: &Release,
    provider: &UnverifiedProvider,
    rollback: Rollback,
) -> Result<PublicKey> {
    let id =
        Name::new(&release.provider_id).map_err(|cause| Diagnostic::error(cause.to_string()))?;
    let dirs = &machine.dirs;
    let signer = verify_signature(&TrustStore::load(dirs)?, &Policy::load(machine)?, release);
    let mut problems = list_mismatches(release, provider);
    problems.extend(check_rollback(&ReleaseHistory::load(dirs, &id)?, release, rollback));
    match signer {
        Ok(key) => Error::check_problems(ErrorKind::Refused, problems).map(|()| key),
        Err(problem) => {
            problems.insert(0, problem);
            Err(Error { kind: ErrorKind::Refused, problems })
        }
    }
}

/// Checks the identity of `provider` against the verified `release`, and records the release.
pub(crate) fn record_release(
    dirs: &Dirs,
    release: &Release,
    provider: &RegisteredProvider,
) -> Result<()> {
    let claimed_identity = (&release.provider_id, &release.provider_version);
    let actual_identity = (&provider.info.provider_id, &provider.info.provider_version);
    if claimed_identity != actual_identity {
        let message = format!(
            "the release manifest is for `{}` {}, but the executable reports `{}` {}",
            claimed_identity.0, claimed_identity.1, actual_identity.0, actual_identity.1
        );
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let mut history = ReleaseHistory::load(dirs, &provider.id)?;
    history.highest_sequence = history.highest_sequence.max(release.sequence);
    history.digests.insert(release.artifact_digest);
    json::write(&ReleaseHistory::get_path(dirs, &provider.id), &history)
}

fn to_verifying_key(key: &PublicKey) -> Option<VerifyingKey> {
    VerifyingKey::from_bytes(key.as_bytes()).ok()
}

fn verify_signature(
    trust: &TrustStore,
    policy: &Policy,
    release: &Release,
) -> Result<PublicKey, Diagnostic> {
    let id = &release.signing_key;
    let mut known_keys = trust.list_keys().filter_map(|(key, _)| {
        Some((key, to_verifying_key(key)?, policy.get_key_status(trust, key)))
    });
    match known_keys.find(|(_, verifying_key, _)| format_key_id(verifying_key) == *id) {
        Some((key, verifying_key, KeyStatus::Trusted(_))) => {
            release.verify(&verifying_key).map_err(|cause| Diagnostic::error(cause.to_string()))?;
            Ok(*key)
        }
        Some((_, _, KeyStatus::Revoked)) => {
            Err(Diagnostic::error(format!("the release is signed by `{id}`, a revoked key")))
        }
        _ => Err(Diagnostic::error(format!("the release is signed by `{id}`, an unknown key"))
            .hint("get the publisher's key, and run `providerctl trust add NAME PUBLIC_KEY`")),
    }
}

fn list_mismatches(release: &Release, provider: &UnverifiedProvider) -> Vec<Diagnostic> {
    let Release { artifact_digest, artifact_size, artifact_url, protocol_version, .. } = release;
    let UnverifiedProvider { digest, size, .. } = provider;
    let platform = Platform::CURRENT;
    let is_supported = release.supported_os.contains(&platform.os)
        && release.supported_arch.contains(&platform.arch);
    let file_name = artifact_url.rsplit('/').next().unwrap_or_default().to_lowercase();
    let is_mutable =
        file_name.split(|c: char| !c.is_alphanumeric()).any(|word| MUTABLE_REFS.contains(&word));
    let checks = [
        (
            digest == artifact_digest,
            format!("the executable has the digest {digest}, and the release {artifact_digest}"),
        ),
        (
            size == artifact_size,
            format!("the executable has {size} bytes, and the release {artifact_size}"),
        ),
        (is_supported, format!("the release is not for this platform, {platform}")),
        (
            *protocol_version == VERSION,
            format!("the release uses protocol {protocol_version}, not {VERSION}"),
        ),
        (
            !is_mutable,
            format!("the release's URL `{artifact_url}` does not name one fixed version"),
        ),
    ];
    checks
        .into_iter()
        .filter(|(passed, _)| !passed)
        .map(|(_, message)| Diagnostic::error(message))
        .collect()
}

fn check_rollback(
    history: &ReleaseHistory,
    release: &Release,
    rollback: Rollback,
) -> Option<Diagnostic> {
    let is_known = history.digests.contains(&release.artifact_digest);
    if release.sequence >= history.highest_sequence || (is_known && rollback == Rollback::Allow) {
        return None;
    }
    let problem = Diagnostic::error(format!(
        "this is a rollback: release {} (sequence {}) is older than one already admitted (sequence {})",
        release.provider_version, release.sequence, history.highest_sequence
    ));
    Some(problem.hint(if is_known {
        "to roll back intentionally, pass `--allow-rollback`"
    } else {
        "a rollback requires a release that was admitted on this machine before"
    }))
}

impl RegisteredProvider {
    /// Fails if the key that signed the provider's release is revoked or no longer trusted.
    pub fn check_signer(&self, machine: &Machine) -> Result<()> {
        let Some(key) = self.signer else { return Ok(()) };
        let Authorizer { policy, trust } = Authorizer::load(machine)?;
        let status = match policy.get_key_status(&trust, &key) {
            KeyStatus::Trusted(_) => return Ok(()),
            KeyStatus::Revoked => "revoked",
            KeyStatus::Unknown => "untrusted",
        };
        let message = format!("provider `{}` is signed by the {status} key `{key}`", self.id);
        Err(Error::new(ErrorKind::Refused, message)
            .hint("register a release that a trusted key signed, with `providerctl provider add`")
            .hint("to use the built-in provider, delete its line under `[providers]`"))
    }
}
