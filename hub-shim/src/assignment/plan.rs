//! Which bindings an MRA wants on a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ObjectMeta};
use lanyard_api::{
    ClusterName,
    assignment::{
        AssignmentTag, FINALIZER, InvalidSpec, MAX_ASSIGNMENTS, MulticlusterRoleAssignment,
        MulticlusterRoleAssignmentSpec, MulticlusterRoleAssignmentStatus, RoleAssignment,
    },
    cluster::Cluster,
    names::digest,
    permission::{
        ClusterPermissionSpec, ClusterRoleBinding, MAX_OBJECTS, MAX_SPEC_BYTES, RoleBinding, RoleRef, Subject,
    },
    raw::Raw,
    selector::LabelSelector,
};
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeSet, HashMap, HashSet};

/// An MRA as the shim holds it.
pub struct Assignment {
    pub meta: ObjectMeta,
    /// Why the spec is refused, if it is.
    pub plan: Result<Plan, String>,
    pub status: MulticlusterRoleAssignmentStatus,
    spec: Digest,
}

impl Assignment {
    pub fn new(raw: Raw<MulticlusterRoleAssignment>) -> Self {
        let plan = raw.strict_spec().map_err(|error| error.to_string()).and_then(|spec| {
            Plan::new(&raw.namespace().unwrap_or_default(), &raw.name_any(), &spec).map_err(|error| error.to_string())
        });
        let (status, spec) = (raw.status(), Digest::of(&raw.rest.get("spec")));
        Self { meta: ObjectMeta { managed_fields: None, annotations: None, ..raw.metadata }, plan, status, spec }
    }

    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    /// The plan, unless the MRA is refused or on its way out.
    pub fn in_force(&self) -> Option<&Plan> {
        self.plan.as_ref().ok().filter(|_| !self.is_deleting())
    }

    /// Whether both ask for the same. A generation alone is no proof, as a restored hub counts it again.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let ask = |a: &Self| (a.meta.uid.clone(), a.meta.generation, a.spec, a.is_deleting(), a.has_finalizer());
        ask(self) == ask(other)
    }
}

/// Stands for a spec, so that the shim need not keep a fleet's worth of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(u128);

impl Digest {
    pub fn of(spec: &impl Serialize) -> Self {
        Self(u128::from_str_radix(&digest(serde_json::to_vec(spec)), 16).unwrap_or_default())
    }
}

/// Some of a plan's entries, by position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EntrySet(u128);

const _: () = assert!(MAX_ASSIGNMENTS <= u128::BITS as usize);

impl EntrySet {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, position: usize) -> bool {
        self.0 >> position & 1 == 1
    }

    pub fn insert(&mut self, position: usize) {
        self.0 |= 1 << position;
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// A checked MRA, with repeats removed. It does not depend on the time: agents expire bindings themselves.
pub struct Plan {
    pub subject: Subject,
    pub entries: Vec<Entry>,
    /// Most clusters get the same entries, so most digests are computed once.
    digests: Mutex<HashMap<EntrySet, Digest>>,
}

/// One of an MRA's roleAssignments.
pub struct Entry {
    pub name: String,
    pub role: String,
    pub tag: AssignmentTag,
    pub expires_at: Option<Time>,
    /// `None` for the whole cluster.
    namespaces: Option<BTreeSet<String>>,
    cluster_names: HashSet<ClusterName>,
    selector: Option<LabelSelector>,
    /// No less than its bindings take in a ClusterPermission's spec.
    bytes: usize,
}

impl Entry {
    fn new(tag: AssignmentTag, subject: &Subject, assignment: &RoleAssignment) -> Self {
        /// A binding's keys, name, roleRef and expiry, without the names that the user chose.
        const FRAME_BYTES: usize = 240;
        let namespaces: Option<BTreeSet<_>> = assignment.target_namespaces.clone().map(BTreeSet::from_iter);
        let each = FRAME_BYTES + serde_json::to_vec(&(subject, &assignment.cluster_role)).map_or(0, |json| json.len());
        Self {
            name: assignment.name.clone(),
            role: assignment.cluster_role.clone(),
            tag,
            expires_at: assignment.expires_at.clone(),
            bytes: namespaces.as_ref().map_or(each, |all| all.iter().map(|namespace| each + namespace.len()).sum()),
            namespaces,
            cluster_names: assignment.cluster_selection.cluster_names.iter().flatten().cloned().collect(),
            selector: assignment.cluster_selection.label_selector.clone(),
        }
    }
}

impl Plan {
    /// Plans the MRA `namespace`/`name`.
    pub fn new(namespace: &str, name: &str, spec: &MulticlusterRoleAssignmentSpec) -> Result<Self, InvalidSpec> {
        spec.check()?;
        let (subject, mut seen) = (spec.subject.in_binding(), HashSet::new());
        let distinct = spec.role_assignments.iter().filter(|assignment| seen.insert(&assignment.name));
        let entries = distinct.map(|one| Entry::new(AssignmentTag::new(namespace, name, &one.name), &subject, one));
        Ok(Self { entries: entries.collect(), subject, digests: Mutex::default() })
    }

    pub fn filter(&self, mut wanted: impl FnMut(usize, &Entry) -> bool) -> EntrySet {
        let mut set = EntrySet::default();
        self.entries.iter().enumerate().filter(|(i, entry)| wanted(*i, entry)).for_each(|(i, _)| set.insert(i));
        set
    }

    /// Every cluster that some entry lists by name, whether or not it exists.
    pub fn cluster_names(&self) -> impl Iterator<Item = &ClusterName> {
        self.entries.iter().flat_map(|entry| &entry.cluster_names)
    }

    pub fn naming(&self, name: &ClusterName) -> EntrySet {
        self.filter(|_, entry| entry.cluster_names.contains(name))
    }

    /// The entries that select a cluster: none if it is absent or leaving. Being unreachable changes nothing.
    pub fn selecting(&self, name: &ClusterName, cluster: Option<&Cluster>) -> EntrySet {
        let Some(cluster) = staying(cluster) else { return EntrySet::default() };
        self.filter(|_, entry| {
            entry.cluster_names.contains(name) || entry.selector.as_ref().is_some_and(|s| s.matches(cluster.labels()))
        })
    }

    /// Those of [`Plan::selecting`] that fit one ClusterPermission, earlier ones first. Leaving out the rest keeps the
    /// object writable, and so keeps revocations landing.
    pub fn granted(&self, name: &ClusterName, cluster: Option<&Cluster>) -> EntrySet {
        let selected = self.selecting(name, cluster);
        let (mut objects, mut bytes) = (0, 0);
        self.filter(|i, entry| {
            let with = (objects + entry.namespaces.as_ref().map_or(1, BTreeSet::len), bytes + entry.bytes);
            let fits = selected.contains(i) && with.0 <= MAX_OBJECTS && with.1 <= MAX_SPEC_BYTES;
            if fits {
                (objects, bytes) = with;
            }
            fits
        })
    }

    /// The ClusterPermission that holds these entries.
    pub fn permission(&self, granted: EntrySet) -> ClusterPermissionSpec {
        let mut spec = ClusterPermissionSpec { validate: Some(true), ..ClusterPermissionSpec::default() };
        for (_, entry) in self.entries.iter().enumerate().filter(|(i, _)| granted.contains(*i)) {
            let name = Some(entry.tag.binding_name(&self.subject, &entry.role));
            let (role_ref, subject) = (RoleRef::cluster_role(&entry.role), Some(self.subject.clone()));
            let expires_at = entry.expires_at.clone();
            match &entry.namespaces {
                None => spec.cluster_role_bindings.push(ClusterRoleBinding {
                    name,
                    role_ref: Some(role_ref),
                    subject,
                    subjects: None,
                    expires_at,
                }),
                Some(namespaces) => spec.role_bindings.extend(namespaces.iter().map(|namespace| RoleBinding {
                    name: name.clone(),
                    namespace: Some(namespace.clone()),
                    namespace_selector: None,
                    role_ref: role_ref.clone(),
                    subject: subject.clone(),
                    subjects: None,
                    expires_at: expires_at.clone(),
                })),
            }
        }
        spec
    }

    pub fn digest(&self, granted: EntrySet) -> Digest {
        *self.digests.lock().entry(granted).or_insert_with(|| Digest::of(&self.permission(granted)))
    }
}

/// The cluster, unless it is being deleted.
pub(super) fn staying(cluster: Option<&Cluster>) -> Option<&Cluster> {
    cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none())
}
