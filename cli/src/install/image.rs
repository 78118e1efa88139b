//! `--image`, split into the charts' values.

use serde::Serialize;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Image {
    repository: String,
    /// Empty means the chart's version.
    tag: String,
    digest: String,
}

impl FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (name, digest) = text.split_once('@').unwrap_or((text, ""));
        // A colon before the last slash is a registry's port.
        let (repository, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""));
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@[]".contains(&byte));
        if repository.is_empty() || !plain || text.contains("//") || text.ends_with([':', '@', '/']) {
            return Err("use REPOSITORY[:TAG][@sha256:DIGEST]");
        }
        Ok(Self { repository: repository.to_owned(), tag: tag.to_owned(), digest: digest.to_owned() })
    }
}

#[test]
fn a_port_is_not_a_tag() {
    let parts = |text: &str| text.parse::<Image>().map(|image| [image.repository, image.tag, image.digest].join(" "));
    assert_eq!(parts("host:5000/lanyard").unwrap(), "host:5000/lanyard  ");
    assert_eq!(parts("host:5000/lanyard:1.10@sha256:ab").unwrap(), "host:5000/lanyard 1.10 sha256:ab");
    for bad in ["", ":v1", "lanyard:", "a b", "https://host/lanyard", "a\"\nb"] {
        assert!(parts(bad).is_err(), "{bad}");
    }
}
