//! Signs and verifies the release manifest of one provider executable.
//!
//! A valid signature identifies the publisher. The host's policy decides whether to trust that
//! publisher.

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Arch, Digest, Os, canonical::omit_key, to_canonical_json};

/// The signature domain of a release manifest.
pub const SUBJECT: &str = "ai-stp:provider-release-manifest:v1";

/// One release of a provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// Provider name, as in `provider-info`.
    pub provider_id: String,
    /// Provider version, as in `provider-info`.
    pub provider_version: String,
    /// The protocol version that the provider implements.
    pub protocol_version: u32,
    /// URL of the source repository.
    pub repository: String,
    /// The source commit of the build.
    pub commit: String,
    /// License of the provider.
    pub license: String,
    /// URL of the executable.
    pub artifact_url: String,
    /// The executable's size.
    pub artifact_size: u64,
    /// The executable's digest.
    pub artifact_digest: Digest,
    /// The executable's name.
    pub entry_point: String,
    /// The supported operating systems.
    pub supported_os: Vec<Os>,
    /// The supported architectures.
    pub supported_arch: Vec<Arch>,
    /// A number that increases with each release: see [`compute_sequence`].
    pub sequence: u64,
    /// ID of the trust policy that the release was published under.
    pub policy_id: String,
    /// Name of the publisher.
    pub publisher: String,
    /// ID of the signing key: see [`format_key_id`].
    pub signing_key: String,
    /// Always [`SUBJECT`].
    pub signature_subject: String,
    /// The Ed25519 signature, in base64.
    #[serde(default)]
    pub signature: String,
}

/// The reason that a release's signature failed verification.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    /// The manifest has no signature.
    #[error("the release manifest is not signed")]
    Missing,
    /// The signature is for another subject.
    #[error("the release manifest's `signature_subject` is not `{SUBJECT}`")]
    Subject,
    /// The signature does not match the key or the manifest.
    #[error("the release manifest's signature does not match its content and key")]
    Invalid,
}

impl Release {
    /// Returns the canonical JSON that the signature covers.
    pub fn to_signed_json(&self) -> String {
        let mut sorted_release = self.clone();
        sorted_release.supported_os.sort();
        sorted_release.supported_arch.sort();
        let manifest = omit_key("signature", &sorted_release);
        to_canonical_json(&json!({ "domain": self.signature_subject, "manifest": manifest }))
    }

    /// Sets `signing_key`, `signature_subject` and `signature`.
    pub fn sign(&mut self, key: &SigningKey) {
        self.signing_key = format_key_id(&key.verifying_key());
        self.signature_subject = SUBJECT.to_owned();
        self.signature = STANDARD.encode(key.sign(self.to_signed_json().as_bytes()).to_bytes());
    }

    /// Verifies that `key` signed this manifest.
    pub fn verify(&self, key: &VerifyingKey) -> Result<(), SignatureError> {
        if self.signature.is_empty() {
            return Err(SignatureError::Missing);
        }
        if self.signature_subject != SUBJECT {
            return Err(SignatureError::Subject);
        }
        let bytes = STANDARD.decode(&self.signature).map_err(|_| SignatureError::Invalid)?;
        Signature::from_slice(&bytes)
            .and_then(|signature| key.verify_strict(self.to_signed_json().as_bytes(), &signature))
            .map_err(|_| SignatureError::Invalid)
    }
}

/// Returns the conventional ID of `key`.
pub fn format_key_id(key: &VerifyingKey) -> String {
    format!("ed25519:{:.24}", Digest::of(key.as_bytes()).to_hex())
}

/// Returns the sequence number of `version`, which must be `X.Y.Z` with `Y` and `Z` under 1000.
pub fn compute_sequence(version: &str) -> Option<u64> {
    let parts: Option<Vec<u32>> = version.split('.').map(|part| part.parse().ok()).collect();
    match parts?[..] {
        [major, minor @ ..1000, patch @ ..1000] => {
            Some(u64::from(major) * 1_000_000 + u64::from(minor * 1000 + patch))
        }
        _ => None,
    }
}
