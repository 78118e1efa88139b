//! How a member knows its hub: by a CA, or by a hash of the CA's key.

use base64::{Engine, engine::general_purpose::STANDARD};
use std::{fmt, str::FromStr};

#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    Bundle(CaBundle),
    Pins(Pins),
}

/// SHA-256 of a certificate's SubjectPublicKeyInfo, written `sha256:HEX` as kubeadm does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin(Vec<u8>);

/// One or more pins, written with commas between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pins(pub Vec<Pin>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "the CA hash is not valid: use sha256: and 64 hex digits, as `lanyard token create --print-helm-command` prints"
)]
pub struct InvalidPin;

impl FromStr for Pin {
    type Err = InvalidPin;

    fn from_str(text: &str) -> Result<Self, InvalidPin> {
        let text = super::trimmed(text).to_ascii_lowercase();
        let hash = text.strip_prefix("sha256:").and_then(|digits| hex::decode(digits).ok());
        hash.filter(|hash| hash.len() == 32).map(Self).ok_or(InvalidPin)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(&self.0))
    }
}

impl FromStr for Pins {
    type Err = InvalidPin;

    fn from_str(text: &str) -> Result<Self, InvalidPin> {
        let parts = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|part| !part.is_empty());
        let pins = parts.map(str::parse).collect::<Result<Vec<_>, _>>()?;
        if pins.is_empty() { Err(InvalidPin) } else { Ok(Self(pins)) }
    }
}

impl fmt::Display for Pins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Pin::to_string).collect::<Vec<_>>().join(","))
    }
}

/// One or more certificates that parse. Reads PEM, or PEM in base64 as a kubeconfig has it.
#[derive(Clone, PartialEq, Eq)]
pub struct CaBundle(Vec<(Pin, Vec<u8>)>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the CA bundle is not valid: use PEM certificates, plain or in base64")]
pub struct InvalidCaBundle;

impl CaBundle {
    pub fn from_der(certificates: impl IntoIterator<Item = Vec<u8>>) -> Result<Self, InvalidCaBundle> {
        let with_pin = |der: Vec<u8>| {
            let (_, certificate) = x509_parser::parse_x509_certificate(&der).map_err(|_| InvalidCaBundle)?;
            let hash = ring::digest::digest(&ring::digest::SHA256, certificate.public_key().raw);
            Ok((Pin(hash.as_ref().to_vec()), der))
        };
        let certificates = certificates.into_iter().map(with_pin).collect::<Result<Vec<_>, _>>()?;
        if certificates.is_empty() { Err(InvalidCaBundle) } else { Ok(Self(certificates)) }
    }

    pub fn der(&self) -> Vec<Vec<u8>> {
        self.0.iter().map(|(_, der)| der.clone()).collect()
    }

    pub fn pem(&self) -> String {
        let blocks: Vec<_> = self.der().into_iter().map(|der| pem::Pem::new("CERTIFICATE", der)).collect();
        pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
    }

    /// As a kubeconfig and the charts' `caBundle` values have it.
    pub fn base64(&self) -> String {
        STANDARD.encode(self.pem())
    }

    pub fn pins(&self) -> Pins {
        Pins(self.0.iter().map(|(pin, _)| pin.clone()).collect())
    }

    /// Only the certificates that a pin names: whoever supplied the bundle may have added their own.
    pub fn pinned(&self, pins: &Pins) -> Option<Self> {
        let matching: Vec<_> = self.0.iter().filter(|(pin, _)| pins.0.contains(pin)).cloned().collect();
        (!matching.is_empty()).then_some(Self(matching))
    }
}

impl FromStr for CaBundle {
    type Err = InvalidCaBundle;

    fn from_str(text: &str) -> Result<Self, InvalidCaBundle> {
        let text = super::trimmed(text);
        let pem = STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_else(|_| text.into());
        let blocks = pem::parse_many(pem).map_err(|_| InvalidCaBundle)?;
        Self::from_der(blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents))
    }
}

impl fmt::Debug for CaBundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CaBundle({})", self.pins())
    }
}

#[test]
fn pins_ignore_case_and_spacing() {
    let pin = format!("sha256:{}", "ab".repeat(32));
    assert_eq!(
        format!(" {}, {pin},\n", pin.to_uppercase()).parse::<Pins>().unwrap().to_string(),
        format!("{pin},{pin}")
    );
    for bad in ["", "sha256:ab", &"ab".repeat(32), &format!("{pin},x")] {
        assert!(bad.parse::<Pins>().is_err(), "{bad}");
    }
}
