//! Ed25519 keys and their text encodings.

use std::{fmt, io, str::FromStr};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use ed25519_dalek::{
    Signer as _, SigningKey, VerifyingKey,
    pkcs8::{
        DecodePrivateKey as _, DecodePublicKey as _, EncodePrivateKey as _, KeypairBytes,
        spki::der::pem::LineEnding,
    },
};

const PREFIX: &str = "ed25519:";

/// An Ed25519 public key, written `ed25519:` and its 32 bytes in base64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey([u8; 32]);

/// An Ed25519 private key.
pub struct PrivateKey(SigningKey);

/// A key parsing error. The input is never quoted, because it may be a private key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The input is not a public key.
    #[error("not an Ed25519 public key: expected the `{PREFIX}...` line that `key export` prints")]
    Public,
    /// The input is not a private key.
    #[error("not an Ed25519 private key in unencrypted PKCS#8 PEM")]
    Private,
}

impl PublicKey {
    /// Reads a key as other tools write it: SPKI in PEM or base64, or the raw bytes in base64.
    pub fn import(text: &str) -> Result<Self, KeyError> {
        let text = text.trim();
        if text.starts_with(PREFIX) {
            return text.parse();
        }
        let key = match STANDARD.decode(text) {
            Ok(bytes) if bytes.len() == 32 => return Self::from_raw(&bytes),
            Ok(der) => VerifyingKey::from_public_key_der(&der),
            Err(_) => VerifyingKey::from_public_key_pem(text),
        };
        Self::from_raw(key.map_err(|_| KeyError::Public)?.as_bytes())
    }

    /// Rejects a key of small order, for which anyone can forge a signature.
    fn from_raw(bytes: &[u8]) -> Result<Self, KeyError> {
        match VerifyingKey::try_from(bytes) {
            Ok(key) if !key.is_weak() => Ok(Self(key.to_bytes())),
            _ => Err(KeyError::Public),
        }
    }

    /// Returns the 32 raw bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Returns `true` if `signature`, in base64, is valid for `message` and this key.
    pub(crate) fn verify(&self, message: &[u8], signature: &str) -> bool {
        let Ok(bytes) = STANDARD.decode(signature) else { return false };
        let Ok(signature) = ed25519_dalek::Signature::from_slice(&bytes) else { return false };
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &signature).is_ok())
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let encoded_key = text.trim().strip_prefix(PREFIX).ok_or(KeyError::Public)?;
        Self::from_raw(&STANDARD.decode(encoded_key).map_err(|_| KeyError::Public)?)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", STANDARD.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_plain::derive_serialize_from_display!(PublicKey);
serde_plain::derive_deserialize_from_fromstr!(PublicKey, "a public key, as `key export` prints it");

impl PrivateKey {
    /// Generates a key from the system's random source.
    pub fn generate() -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    /// Reads PKCS#8 PEM, as `openssl genpkey -algorithm ed25519` writes it.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        SigningKey::from_pkcs8_pem(text).map(Self).map_err(|_| KeyError::Private)
    }

    /// Encodes the key as PKCS#8 PEM.
    pub fn to_pem(&self) -> io::Result<String> {
        // OpenSSL 3.0 cannot read the newer form, which also contains the public key.
        let pair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        Ok(pair.to_pkcs8_pem(LineEnding::LF).map_err(io::Error::other)?.to_string())
    }

    /// Returns the public key.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs `message`, and returns the signature in base64.
    pub fn sign(&self, message: &[u8]) -> String {
        STANDARD.encode(self.0.sign(message).to_bytes())
    }
}
