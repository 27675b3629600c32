//! Keys, the two signature formats, and their verification.

pub(crate) mod detached;
pub(crate) mod file_list;
pub(crate) mod inline;
mod key;

use diagnostics::Diagnostic;
use serde::{Deserialize, Serialize};

pub(crate) use self::detached::DetachedSignature;
pub use self::key::{KeyError, PrivateKey, PublicKey};
use crate::Name;

/// The result of verifying a package's signature. The host decides if the key is trusted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signature {
    /// The package has no signature.
    Unsigned,
    /// Verification failed for this reason.
    Invalid(String),
    /// The package matches a signature made with this key.
    Valid(PublicKey),
}

impl Signature {
    /// Returns the signing key if the signature is valid.
    pub fn signer(&self) -> Option<PublicKey> {
        match self {
            Self::Valid(key) => Some(*key),
            Self::Unsigned | Self::Invalid(_) => None,
        }
    }

    /// Returns the error for an invalid signature.
    pub fn to_error(&self) -> Option<Diagnostic> {
        let Self::Invalid(cause) = self else { return None };
        let error = Diagnostic::error(format!("the signature is invalid: {cause}"));
        Some(error.hint("get an intact copy; if the package is yours, sign it again"))
    }

    /// Merges the result for the nested package `name`, which can invalidate `self` but not validate it.
    pub(crate) fn merge(&mut self, name: &Name, nested_signature: Self) {
        if let Self::Invalid(cause) = nested_signature {
            *self = Self::Invalid(format!("in `{name}`, {cause}"));
        }
    }
}
