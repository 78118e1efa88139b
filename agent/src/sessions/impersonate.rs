//! Who a user of the hub is on the member.

use http::HeaderMap;
use lanyard_tunnel::{Caller, Name, Refusal};

/// Names that mean something on a member. `lanyard:` is among them, so no hub name can pass for a mapped one.
const RESERVED: [&str; 4] = ["system:", "kubeadm:", "eks:", "lanyard:"];
const FROM_HUB: &str = "lanyard:hub:";
const HUB_ADMINS: &str = "lanyard:hub-admins";
/// The member adds this group by itself.
const AUTHENTICATED: &str = "system:authenticated";

/// Whom the agent impersonates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemberUser {
    pub name: Name,
    pub groups: Vec<Name>,
}

impl MemberUser {
    pub fn of(caller: &Caller, also_reserved: &[String]) -> Result<Self, Refusal> {
        let mapped = |name: &Name| {
            let mut prefixes = RESERVED.into_iter().chain(also_reserved.iter().map(String::as_str));
            let reserved = prefixes.any(|prefix| name.as_str().starts_with(prefix));
            if reserved { Name::new(&format!("{FROM_HUB}{}", name.as_str())) } else { Ok(name.clone()) }
        };
        let mut groups = Vec::new();
        for group in caller.groups.iter().filter(|group| group.as_str() != AUTHENTICATED) {
            groups.push(mapped(group)?);
        }
        if caller.hub_admin {
            groups.push(Name::new(HUB_ADMINS)?);
        }
        Ok(Self { name: mapped(&caller.user)?, groups })
    }

    pub fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert("impersonate-user", self.name.header());
        for group in &self.groups {
            headers.append("impersonate-group", group.header());
        }
    }

    /// The groups that the member's authorizer sees.
    pub fn all_groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(Name::as_str).chain([AUTHENTICATED])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user, then the groups.
    fn on_member(user: &str, groups: &[&str], hub_admin: bool) -> Vec<String> {
        let groups = groups.iter().map(|group| Name::new(group).unwrap()).collect();
        let mut headers = HeaderMap::new();
        let caller = Caller { user: Name::new(user).unwrap(), groups, hub_admin };
        MemberUser::of(&caller, &["corp:".into()]).unwrap().add_headers(&mut headers);
        let all = ["impersonate-user", "impersonate-group"].into_iter().flat_map(|name| headers.get_all(name));
        all.map(|value| value.to_str().unwrap().to_owned()).collect()
    }

    #[test]
    fn ordinary_names_pass_unchanged() {
        assert_eq!(on_member("alice", &["oidc:system:x", AUTHENTICATED], false), ["alice", "oidc:system:x"]);
    }

    #[test]
    fn reserved_names_are_marked_as_the_hubs() {
        for name in ["system:masters", "kubeadm:cluster-admins", "eks:x", "corp:x", HUB_ADMINS, "lanyard:hub:system:x"]
        {
            assert_eq!(on_member(name, &[name], false), [format!("lanyard:hub:{name}"), format!("lanyard:hub:{name}")]);
        }
    }

    #[test]
    fn only_the_gateway_makes_a_hub_admin() {
        assert_eq!(on_member("root", &[], true), ["root", HUB_ADMINS]);
    }
}
