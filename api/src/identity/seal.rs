//! Carries a ServiceAccount token to its agent inside a CertificateSigningRequest, which others can read too.
//! X25519 between two one-time keys, HKDF-SHA256, then ChaCha20-Poly1305.

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce},
    agreement::{EphemeralPrivateKey, UnparsedPublicKey, X25519, agree_ephemeral},
    hkdf,
    rand::SystemRandom,
};
use secrecy::{ExposeSecret, SecretString};

/// Each derived key seals one message.
const NONCE: [u8; 12] = [0; 12];
const KEY_LENGTH: usize = 32;

/// Opens one sealed token.
pub struct ReplyKey {
    private: EphemeralPrivateKey,
    public: Vec<u8>,
}

impl ReplyKey {
    /// `None` if the system gives no random numbers.
    pub fn generate() -> Option<Self> {
        let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).ok()?;
        Some(Self { public: private.compute_public_key().ok()?.as_ref().to_vec(), private })
    }

    pub fn public(&self) -> &[u8] {
        &self.public
    }

    pub fn open(self, sealed: &str) -> Option<SecretString> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (sender, body) = bytes.split_at_mut_checked(KEY_LENGTH)?;
        let key = derive(self.private, sender, [sender, &self.public])?;
        let token = key.open_in_place(Nonce::assume_unique_for_key(NONCE), Aad::empty(), body).ok()?;
        Some(str::from_utf8(token).ok()?.into())
    }
}

/// `None` if `recipient` is no usable key.
pub fn seal(token: &SecretString, recipient: &[u8]) -> Option<String> {
    let sender = ReplyKey::generate()?;
    let key = derive(sender.private, recipient, [&sender.public, recipient])?;
    let mut body = token.expose_secret().as_bytes().to_vec();
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key(NONCE), Aad::empty(), &mut body).ok()?;
    Some(STANDARD.encode([sender.public, body].concat()))
}

fn derive(own: EphemeralPrivateKey, peer: &[u8], sender_and_recipient: [&[u8]; 2]) -> Option<LessSafeKey> {
    let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, b"lanyard sealed token");
    let secret = agree_ephemeral(own, &UnparsedPublicKey::new(&X25519, peer), |shared| salt.extract(shared)).ok()?;
    Some(LessSafeKey::new(secret.expand(&sender_and_recipient, &CHACHA20_POLY1305).ok()?.into()))
}

#[test]
fn only_the_recipient_opens_a_sealed_token() {
    let (recipient, other) = (ReplyKey::generate().unwrap(), ReplyKey::generate().unwrap());
    let sealed = seal(&"token".into(), recipient.public()).unwrap();
    assert!(other.open(&sealed).is_none());
    assert_eq!(recipient.open(&sealed).unwrap().expose_secret(), "token");
    assert!(seal(&"token".into(), &[0; KEY_LENGTH]).is_none());
}
