//! What an agent's CertificateSigningRequest looks like, for the agent that writes it and the shim that reads it.

use super::Mode;

/// Sorted.
pub const USAGES: [&str; 2] = ["client auth", "digital signature"];
/// The UID of the member's kube-system namespace.
pub const MEMBER_ANNOTATION: &str = "lanyard.dev/member-id";
/// The public key to seal a ServiceAccount token to, in hex.
pub const REPLY_KEY_ANNOTATION: &str = "lanyard.dev/reply-key";
/// The requested key's signature over [`proof_text`], in hex. Without it, whoever can read a request could send it
/// again with a reply key of their own.
pub const PROOF_ANNOTATION: &str = "lanyard.dev/reply-key-proof";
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
