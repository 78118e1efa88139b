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
    /// More was taken out than `bindings` has room for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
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
        let pending = pending.unwrap_or_default();
        for Dropped { name, subject, role, namespaces } in pending.bindings {
            held.entry((name, subject, role)).or_default().extend(namespaces);
        }
        let mut record = Self { generation, bindings: Vec::new(), incomplete: pending.incomplete };
        let mut room = MAX_BYTES;
        for (key, mut namespaces) in held {
            if let Some(kept) = kept.get(&key) {
                namespaces.retain(|namespace| !kept.contains(namespace));
            }
            if namespaces.is_empty() {
                continue;
            }
            let (name, subject, role) = key;
            let dropped = Dropped { name, subject, role, namespaces };
            let size = serde_json::to_vec(&dropped).ok()?.len();
            // A record that outgrew the object would block the very write that revokes.
            if size <= room {
                room -= size;
                record.bindings.push(dropped);
            } else {
                record.incomplete = true;
            }
        }
        if record.bindings.is_empty() && !record.incomplete {
            return None;
        }
        serde_json::to_string(&record).ok()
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

    #[test]
    fn a_record_without_room_says_that_it_is_incomplete() {
        let names: Vec<_> = (0..3000).map(|n| format!("{n:063}")).collect();
        let many = spec(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let first = Revoking::annotation(None, &many, &spec(&["a"]), 2).unwrap();
        assert!(first.len() < MAX_BYTES);
        let second = Revoking::annotation(pending(&first, 2, 1), &spec(&["a"]), &spec(&["a", "b"]), 3).unwrap();
        assert!(pending(&second, 3, 1).unwrap().incomplete);
    }
}
