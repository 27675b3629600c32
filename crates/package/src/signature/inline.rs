//! The signature inside a plugin manifest, over the canonical form of all its other members.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use diagnostics::Diagnostic;
use jsonc_parser::cst::{CstInputValue, CstRootNode};

use super::{PrivateKey, PublicKey, Signature};
use crate::syntax::Node;

const SIGNATURE_MEMBER: &str = "signature";

/// Verifies the inline signature of a schema-valid `manifest`.
pub(crate) fn verify(manifest: Node<'_>) -> Signature {
    let Some(signature) = manifest.get(SIGNATURE_MEMBER) else { return Signature::Unsigned };
    let get_field = |key| signature.get_str(key).unwrap_or_default();
    match (PublicKey::import(get_field("publicKey")), serialize_unsigned_manifest(manifest)) {
        (Ok(key), Ok(bytes)) if key.verify(&bytes, get_field("value")) => Signature::Valid(key),
        (Ok(_), _) => Signature::Invalid("the manifest does not match its signature".to_owned()),
        (Err(_), _) => Signature::Invalid("`publicKey` is not an Ed25519 public key".to_owned()),
    }
}

/// Returns `text`, which parses to `manifest`, with a new signature and no other change.
pub(crate) fn sign(manifest: Node<'_>, text: &str, key: &PrivateKey) -> Result<String, Diagnostic> {
    let members = [
        ("algorithm", "ed25519".to_owned()),
        ("publicKey", STANDARD.encode(key.public_key().as_bytes())),
        ("value", key.sign(&serialize_unsigned_manifest(manifest)?)),
    ];
    let value = CstInputValue::Object(
        members.map(|(name, text)| (name.to_owned(), CstInputValue::String(text))).into(),
    );
    let root = CstRootNode::parse(text, &Default::default())
        .map_err(|cause| manifest.error(cause.to_string()))?;
    let object = root.object_value_or_set();
    match object.get(SIGNATURE_MEMBER) {
        Some(old) => old.set_value(value),
        None => _ = object.append(SIGNATURE_MEMBER, value),
    }
    Ok(root.to_string())
}

/// Serializes `manifest` without its signature as RFC 8785 canonical JSON.
fn serialize_unsigned_manifest(manifest: Node<'_>) -> Result<Vec<u8>, Diagnostic> {
    let mut members = manifest.value.as_object().cloned().unwrap_or_default();
    members.remove(SIGNATURE_MEMBER);
    serde_json_canonicalizer::to_vec(&members).map_err(|cause| manifest.error(cause.to_string()))
}
