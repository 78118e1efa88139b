//! Who a request is from.

use crate::Refusal;
use http::{HeaderMap, HeaderValue};

const USER: &str = "lanyard-user";
const GROUP: &str = "lanyard-group";
const HUB_ADMIN: &str = "lanyard-hub-admin";

/// A user or group name that a header carries unchanged. An API server ignores an empty `Impersonate-User`, and trims
/// ` system:masters` to a name that was never checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    text: String,
    header: HeaderValue,
}

impl Name {
    pub fn new(text: &str) -> Result<Self, Refusal> {
        let plain = !text.is_empty() && text.trim_matches(' ') == text && !text.contains(char::is_control);
        let header = HeaderValue::from_bytes(text.as_bytes()).ok().filter(|_| plain).ok_or(Refusal::BadIdentity)?;
        Ok(Self { text: text.to_owned(), header })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn header(&self) -> HeaderValue {
        self.header.clone()
    }

    fn all(headers: &HeaderMap, name: &str) -> Result<Vec<Self>, Refusal> {
        let values = headers.get_all(name).iter().filter(|value| !value.is_empty());
        values.map(|value| Self::new(str::from_utf8(value.as_bytes()).map_err(|_| Refusal::BadIdentity)?)).collect()
    }
}

/// A user as the hub knows them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub user: Name,
    pub groups: Vec<Name>,
    /// May do everything on the hub.
    pub hub_admin: bool,
}

impl Caller {
    /// Reads exactly one user, and any groups, from the headers with these names.
    pub fn from_headers(headers: &HeaderMap, user: &str, group: &str) -> Result<Self, Refusal> {
        let [user] = Name::all(headers, user)?.try_into().map_err(|_| Refusal::BadIdentity)?;
        // The member counts everyone who is impersonated as authenticated.
        if user.as_str() == "system:anonymous" {
            return Err(Refusal::Anonymous);
        }
        Ok(Self { user, groups: Name::all(headers, group)?, hub_admin: false })
    }

    /// Reads what [`Self::write`] wrote.
    pub fn read(headers: &HeaderMap) -> Result<Self, Refusal> {
        let hub_admin = headers.get(HUB_ADMIN).is_some_and(|value| value == "true");
        Ok(Self { hub_admin, ..Self::from_headers(headers, USER, GROUP)? })
    }

    /// Adds the caller to headers that have been through [`crate::headers::scrub_request`].
    pub fn write(&self, headers: &mut HeaderMap) {
        headers.insert(USER, self.user.header());
        for group in &self.groups {
            headers.append(GROUP, group.header());
        }
        headers.insert(HUB_ADMIN, HeaderValue::from_static(if self.hub_admin { "true" } else { "false" }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_a_header_would_change_are_refused() {
        for bad in ["", " ", " system:masters", "bob ", "\tbob", "a\r\nb: c", "a\0"] {
            assert_eq!(Name::new(bad), Err(Refusal::BadIdentity), "{bad:?}");
        }
        for good in ["Zoë Müller", "CN=ops,OU=it", "https://issuer#7"] {
            assert_eq!(Name::new(good).unwrap().header().as_bytes(), good.as_bytes());
        }
    }

    #[test]
    fn a_request_names_exactly_one_user() {
        let read = |users: &[&'static str]| {
            Caller::read(&users.iter().map(|user| (USER.parse().unwrap(), HeaderValue::from_static(user))).collect())
        };
        for bad in [&[][..], &[""], &["a", "b"]] {
            assert_eq!(read(bad), Err(Refusal::BadIdentity), "{bad:?}");
        }
        assert_eq!(read(&["system:anonymous"]), Err(Refusal::Anonymous));
        assert!(!read(&["a"]).unwrap().hub_admin);
    }
}
