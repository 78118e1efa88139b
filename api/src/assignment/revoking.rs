//! What an edit took out of a ClusterPermission, kept in an annotation so that it stays visible until the member
//! confirms that it is gone.

use super::confirmed_generation;
use crate::permission::{ClusterPermissionSpec, ClusterPermissionStatus, Subject};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const REVOKING_ANNOTATION: &str = "lanyard.dev/revoking";
/// Half of what Kubernetes allows for all of an object's annotations.
const MAX_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revoking {
    /// The record is void once the member confirms this generation, so clearing it costs no write.
    pub generation: i64,
    pub bindings: Vec<Dropped>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub name: String,
    pub subject: Subject,
    pub role: String,
    /// The empty string stands for the whole cluster.
    pub namespaces: BTreeSet<String>,
}

type Places = BTreeMap<(String, Subject, String), BTreeSet<String>>;

/// Where each binding of the form that the shim writes applies.
fn places(spec: &ClusterPermissionSpec) -> Places {
    let mut places = Places::new();
    for binding in spec.bindings() {
        let (Some(name), Some(role)) = (binding.name, binding.role_name()) else { continue };
        let Some(namespace) = binding.scope.fixed_namespace() else { continue };
        for subject in binding.subjects() {
            let key = (name.to_owned(), subject.clone(), role.to_owned());
            places.entry(key).or_default().insert(namespace.to_owned());
        }
    }
    places
}

impl Revoking {
    /// The record of a ClusterPermission, unless its member has confirmed it.
    pub fn pending(meta: &ObjectMeta, status: &ClusterPermissionStatus) -> Option<Self> {
        let record: Self = serde_json::from_str(meta.annotations.as_ref()?.get(REVOKING_ANNOTATION)?).ok()?;
        // A restore from backup counts generations from 1 again.
        (confirmed_generation(status) < meta.generation.min(Some(record.generation))).then_some(record)
    }

    /// The annotation for the write that turns `old` into `new` and makes `generation`; `None` if nothing is taken away.
    pub fn annotation(
        pending: Option<Self>,
        old: &ClusterPermissionSpec,
        new: &ClusterPermissionSpec,
        generation: i64,
    ) -> Option<String> {
        let (mut held, kept) = (places(old), places(new));
        for Dropped { name, subject, role, namespaces } in pending.into_iter().flat_map(|record| record.bindings) {
            held.entry((name, subject, role)).or_default().extend(namespaces);
        }
        let mut room = MAX_BYTES;
        let bindings: Vec<_> = held
            .into_iter()
            .filter_map(|(key, mut namespaces)| {
                namespaces.retain(|namespace| !kept.get(&key).is_some_and(|kept| kept.contains(namespace)));
                let (name, subject, role) = key;
                let dropped = Some(Dropped { name, subject, role, namespaces }).filter(|d| !d.namespaces.is_empty())?;
                // A record that outgrew the object would block the very write that revokes.
                room = room.checked_sub(serde_json::to_vec(&dropped).ok()?.len())?;
                Some(dropped)
            })
            .collect();
        if bindings.is_empty() { None } else { serde_json::to_string(&Self { generation, bindings }).ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        conditions,
        permission::{self, RoleRef},
    };
    use serde_json::json;

    fn spec(namespaces: &[&str]) -> ClusterPermissionSpec {
        let binding = |namespace| {
            json!({"name": "b", "namespace": namespace, "roleRef": RoleRef::cluster_role("view"),
                "subject": {"kind": "User", "name": "ana"}})
        };
        serde_json::from_value(json!({"roleBindings": namespaces.iter().map(binding).collect::<Vec<_>>()})).unwrap()
    }

    fn pending(annotation: &str, generation: i64, confirmed: i64) -> Option<Revoking> {
        let annotations = Some([(REVOKING_ANNOTATION.to_owned(), annotation.to_owned())].into());
        let mut status = ClusterPermissionStatus::default();
        let complete = permission::reason::COMPLETE;
        conditions::set(&mut status.conditions, permission::APPLIED, true, complete, "", Some(confirmed));
        Revoking::pending(&ObjectMeta { annotations, generation: Some(generation), ..ObjectMeta::default() }, &status)
    }

    #[test]
    fn edits_add_up_until_the_member_confirms() {
        assert_eq!(Revoking::annotation(None, &spec(&["a"]), &spec(&["a", "b"]), 2), None);
        let first = Revoking::annotation(None, &spec(&["a", "b", "c", "d"]), &spec(&["c", "d"]), 2).unwrap();
        let second = Revoking::annotation(pending(&first, 2, 1), &spec(&["c", "d"]), &spec(&["a", "d"]), 3).unwrap();
        assert_eq!(pending(&second, 3, 2).unwrap().bindings[0].namespaces, ["b".to_owned(), "c".to_owned()].into());
        assert_eq!(pending(&second, 4, 3), None);
        assert_eq!(pending(&second, 1, 1), None, "restored from a backup");
    }
}
