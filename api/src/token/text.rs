//! A token as people pass it around: `ID.SECRET` for a bootstrap token, `ID.JWT` for a ServiceAccount's, and either with
//! `~CA` after it where the hub does not show its CA to strangers.

use crate::identity::{CaBundle, Mode};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{hmac, rand::SecureRandom};
use secrecy::{ExposeSecret, SecretString};
use std::{fmt, str::FromStr};

const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

/// The public part of a token, and the name of its JoinToken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TokenId(String);

/// Its `Debug` output hides the secret, and it has no `Display`.
#[derive(Clone, Debug)]
pub struct Token {
    id: TokenId,
    secret: SecretString,
    hub_ca: Option<CaBundle>,
}

/// Never quotes the input, which may be a real token with one character wrong.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the token is malformed: copy all that `lanyard token create` prints, such as abcdef.0123456789abcdef")]
pub struct InvalidToken;

impl TokenId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The bootstrap token's Secret in kube-system.
    pub fn secret_name(&self) -> String {
        format!("bootstrap-token-{self}")
    }

    /// The ServiceAccount that stands for this token on a hub without bootstrap tokens.
    pub fn service_account(&self) -> String {
        format!("join.{self}")
    }

    /// The token that a hub user stands for, where join ServiceAccounts live in `namespace`.
    pub fn of_user(user: &str, namespace: &str) -> Option<Self> {
        let account = || user.strip_prefix("system:serviceaccount:")?.strip_prefix(namespace)?.strip_prefix(":join.");
        user.strip_prefix("system:bootstrap:").or_else(account)?.parse().ok()
    }
}

impl FromStr for TokenId {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        if is_word(text, ID_LENGTH) { Ok(Self(text.to_owned())) } else { Err(InvalidToken) }
    }
}

impl fmt::Display for TokenId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Token {
    /// A new bootstrap token. `None` if the system gives no random numbers.
    pub fn generate() -> Option<Self> {
        Some(Self { id: TokenId(random_word(ID_LENGTH)?), secret: random_word(SECRET_LENGTH)?.into(), hub_ca: None })
    }

    pub fn of_service_account(id: TokenId, jwt: SecretString) -> Self {
        Self { id, secret: jwt, hub_ca: None }
    }

    pub fn carrying(self, hub_ca: CaBundle) -> Self {
        Self { hub_ca: Some(hub_ca), ..self }
    }

    pub fn id(&self) -> &TokenId {
        &self.id
    }

    pub fn secret(&self) -> &SecretString {
        &self.secret
    }

    /// The CA that the token carries. Like cluster-info's, it counts only if it matches a pin.
    pub fn hub_ca(&self) -> Option<&CaBundle> {
        self.hub_ca.as_ref()
    }

    pub fn mode(&self) -> Mode {
        if self.secret.expose_secret().contains('.') { Mode::ServiceAccount } else { Mode::Certificate }
    }

    /// What the hub's API server takes in an Authorization header.
    pub fn bearer(&self) -> SecretString {
        match self.mode() {
            Mode::Certificate => format!("{}.{}", self.id, self.secret.expose_secret()).into(),
            Mode::ServiceAccount => self.secret.clone(),
        }
    }

    /// The whole token, for a person or the join Secret.
    pub fn expose(&self) -> String {
        let ca = self.hub_ca.as_ref().map(|ca| format!("~{}", URL_SAFE_NO_PAD.encode(ca.pem()))).unwrap_or_default();
        format!("{}.{}{ca}", self.id, self.secret.expose_secret())
    }

    /// Whether `jws` is this token's detached signature over cluster-info's kubeconfig.
    pub fn signed(&self, kubeconfig: &str, jws: &str) -> bool {
        let Some((header, mac)) = jws.split_once("..") else { return false };
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.expose_secret().as_bytes());
        let signed = format!("{header}.{}", URL_SAFE_NO_PAD.encode(kubeconfig));
        URL_SAFE_NO_PAD.decode(mac).is_ok_and(|mac| hmac::verify(&key, signed.as_bytes(), &mac).is_ok())
    }
}

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = crate::identity::trimmed(text);
        let (text, ca) = text.split_once('~').map_or((text, None), |(text, ca)| (text, Some(ca)));
        let read_ca = |ca| String::from_utf8(URL_SAFE_NO_PAD.decode(ca).ok()?).ok()?.parse().ok();
        let hub_ca = ca.map(|ca| read_ca(ca).ok_or(InvalidToken)).transpose()?;
        let (id, secret) = text.split_once('.').ok_or(InvalidToken)?;
        let is_jwt = secret.split('.').count() == 3
            && secret.split('.').all(|part| !part.is_empty() && URL_SAFE_NO_PAD.decode(part).is_ok());
        if !is_word(secret, SECRET_LENGTH) && !is_jwt {
            return Err(InvalidToken);
        }
        Ok(Self { id: id.parse()?, secret: secret.into(), hub_ca })
    }
}

fn is_word(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| ALPHABET.contains(&byte))
}

fn random_word(length: usize) -> Option<String> {
    let mut word = String::new();
    while word.len() < length {
        let mut byte = [0];
        ring::rand::SystemRandom::new().fill(&mut byte).ok()?;
        // Values past the alphabet are thrown away, so that every letter is as likely.
        word.extend(ALPHABET.get(usize::from(byte[0] % 64)).copied().map(char::from));
    }
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_read_back_as_people_paste_them() {
        let token = Token::generate().unwrap();
        let read: Token = format!("\u{feff} {}\r\n", token.expose()).parse().unwrap();
        assert_eq!((read.expose(), read.mode()), (token.expose(), Mode::Certificate));
        let account: Token = "abcdef.e30.e30.c2ln".parse().unwrap();
        assert_eq!((account.bearer().expose_secret(), account.mode()), ("e30.e30.c2ln", Mode::ServiceAccount));
        for bad in ["", "abcdef", "abcdef.short", "ABCDEF.0123456789abcdef", "abcdef.0123456789abcdef~x", "abcdef..."] {
            assert!(bad.parse::<Token>().is_err(), "{bad}");
        }
    }

    #[test]
    fn debug_output_hides_the_secret() {
        let token: Token = "abcdef.0123456789abcdef".parse().unwrap();
        assert!(!format!("{token:?}").contains("0123456789"));
    }

    #[test]
    fn only_token_users_map_to_a_token() {
        let of = |user| TokenId::of_user(user, "ns").map(|id| id.0);
        assert_eq!(of("system:bootstrap:abcdef").as_deref(), Some("abcdef"));
        assert_eq!(of("system:serviceaccount:ns:join.abcdef").as_deref(), Some("abcdef"));
        assert_eq!(of("system:serviceaccount:ns2:join.abcdef"), None);
        assert_eq!(of("abcdef"), None);
    }
}
