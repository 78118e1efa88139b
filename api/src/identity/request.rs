//! What an agent's CertificateSigningRequest looks like, for the agent that writes it and the shim that reads it.

use super::{Mode, seal};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use std::collections::BTreeMap;

/// Sorted.
pub const USAGES: [&str; 2] = ["client auth", "digital signature"];
/// The UID of the member's kube-system namespace.
pub const MEMBER_ANNOTATION: &str = "lanyard.dev/member-id";
/// The public key to seal a ServiceAccount token to, in hex.
const REPLY_KEY_ANNOTATION: &str = "lanyard.dev/reply-key";
/// The requested key's signature over [`proof_text`], in hex. Without it, whoever can read a request could send it
/// again with a reply key of their own.
const PROOF_ANNOTATION: &str = "lanyard.dev/reply-key-proof";
/// A digest of the ServiceAccount token that the agent holds now, which must outlive the renewal.
pub const CURRENT_TOKEN_ANNOTATION: &str = "lanyard.dev/current-token";

/// The reason of a denial that a new key may overcome.
pub const KEY_RETIRED: &str = "KeyRetired";

pub fn signer(mode: Mode) -> &'static str {
    match mode {
        Mode::Certificate => "kubernetes.io/kube-apiserver-client",
        Mode::ServiceAccount => "lanyard.dev/service-account",
    }
}

pub fn proof_text(reply_key: &[u8]) -> Vec<u8> {
    [b"lanyard reply key ", reply_key].concat()
}

pub fn reply_annotations(reply_key: &[u8], proof: &[u8]) -> [(String, String); 2] {
    [(REPLY_KEY_ANNOTATION.into(), hex::encode(reply_key)), (PROOF_ANNOTATION.into(), hex::encode(proof))]
}

/// The reply key, if the holder of the P-256 key `requested` has signed it.
pub fn reply_key(annotations: &BTreeMap<String, String>, requested: &[u8]) -> Option<Vec<u8>> {
    let bytes = |name| hex::decode(annotations.get(name)?).ok();
    let (key, proof) = (bytes(REPLY_KEY_ANNOTATION)?, bytes(PROOF_ANNOTATION)?);
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, requested).verify(&proof_text(&key), &proof).ok()?;
    seal::seal(&"".into(), &key).map(|_| key)
}
