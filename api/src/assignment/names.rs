//! The names of what an MRA becomes. They are stored on hubs and members, so they may never change.

use crate::{names::digest, permission::Subject};
use kube::api::ObjectMeta;

/// On a ClusterPermission that the shim wrote: `<namespace>/<name>` of its MRA.
pub const OWNER_ANNOTATION: &str = "lanyard.dev/assignment";

/// The readable part of a generated name: the letters and digits of `text`, in lower case and joined by dashes.
pub fn stem(text: &str) -> String {
    let text: String = text.chars().take(40).map(|c| c.to_ascii_lowercase()).collect();
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "x".to_owned() } else { words.join("-") }
}

/// The name of an MRA's ClusterPermission, the same in every cluster's namespace.
pub fn permission_name(namespace: &str, name: &str) -> String {
    format!("mra-{}-{:.16}", stem(name), digest([namespace, name]))
}

/// The namespace and name of the MRA that a ClusterPermission was written for. A copy under another name has none.
pub fn owner_of(permission: &ObjectMeta) -> Option<(&str, &str)> {
    let (namespace, name) = permission.annotations.as_ref()?.get(OWNER_ANNOTATION)?.split_once('/')?;
    if permission.name.as_deref() != Some(&permission_name(namespace, name)) {
        return None;
    }
    Some((namespace, name))
}

/// The part of a binding's name that identifies its assignment. It stays the same when the subject or role changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssignmentTag(u64);

impl AssignmentTag {
    pub fn new(namespace: &str, mra: &str, assignment: &str) -> Self {
        let hex = format!("{:.16}", digest([namespace, mra, assignment]));
        Self(u64::from_str_radix(&hex, 16).unwrap_or_default())
    }

    pub fn of_binding(name: &str) -> Option<Self> {
        u64::from_str_radix(name.rsplit('-').nth(1)?, 16).ok().map(Self)
    }

    /// A new subject or role gives a new name, so the old binding is deleted rather than edited.
    pub fn binding_name(self, subject: &Subject, role: &str) -> String {
        let variant = digest([&subject.kind, subject.namespace.as_deref().unwrap_or_default(), &subject.name, role]);
        format!("lanyard-{}-{:016x}-{variant:.8}", stem(role), self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_never_change_and_identify_their_assignment() {
        assert_eq!(permission_name("team", "On.Call"), "mra-on-call-d30c60681e515ecc");
        let subject = Subject { kind: "User".into(), name: "ana".into(), api_group: None, namespace: None };
        let tag = AssignmentTag::new("team", "on-call", "read");
        let name = tag.binding_name(&subject, "system:Monitoring");
        assert_eq!(name, "lanyard-system-monitoring-7c7c214698714c3b-c00932e9");
        assert_eq!(AssignmentTag::of_binding(&name), Some(tag));
    }

    #[test]
    fn a_copy_under_another_name_has_no_owner() {
        let named = |name: &str| ObjectMeta {
            name: Some(name.to_owned()),
            annotations: Some([(OWNER_ANNOTATION.to_owned(), "team/on-call".to_owned())].into()),
            ..ObjectMeta::default()
        };
        assert_eq!(owner_of(&named(&permission_name("team", "on-call"))), Some(("team", "on-call")));
        assert_eq!(owner_of(&named("my-copy")), None);
    }
}
