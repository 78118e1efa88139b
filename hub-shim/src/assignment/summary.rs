//! The little that the shim remembers of each ClusterPermission.

use super::plan::Digest;
use kube::{ResourceExt, api::ObjectMeta};
use lanyard_api::{
    assignment::{AssignmentTag, Outcome, Revoking, confirmed_generation, owner_of, reported_bindings},
    conditions,
    markers::AGENT_FINALIZER,
    names::first_few,
    permission::{APPLIED, ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, VALIDATION, reason},
    raw::Raw,
};
use lanyard_daemon::ObjectKey;
use std::collections::{BTreeMap, HashMap};

/// One message is kept for each failing assignment on each cluster.
const MAX_MESSAGE_BYTES: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub deleting: bool,
    /// Whether the agent's finalizer is there, without which a deletion is never confirmed.
    pub has_finalizer: bool,
    /// The MRA that its annotation and name agree on.
    pub owner: Option<ObjectKey>,
    /// `None` if the spec does not decode.
    pub spec: Option<Digest>,
    /// The assignments in the spec, with the member's word on this generation.
    pub grants: Box<[(AssignmentTag, Verdict)]>,
    /// The assignments that lost bindings in edits that the member has yet to confirm.
    pub revoking: Box<[AssignmentTag]>,
    /// Whether the member has confirmed the revocations of this generation.
    pub confirmed: bool,
    /// Why the member cannot get through this generation.
    pub stuck: Option<String>,
    /// The generation for which the status says that the namespace belongs to no cluster.
    pub stray_at: Option<i64>,
}

/// The member's word on all the bindings of one assignment.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Unconfirmed,
    Held,
    Expired,
    Failed(String),
}

impl Summary {
    pub fn of(raw: &Raw<ClusterPermission>) -> Self {
        let (meta, status) = (&raw.metadata, raw.status::<ClusterPermissionStatus>());
        let spec = raw.strict_spec::<ClusterPermissionSpec>().ok();
        let worked_through = confirmed_generation(&status) == meta.generation;
        let dropped = Revoking::pending(meta, &status).into_iter().flat_map(|record| record.bindings);
        let stray = conditions::find(&status.conditions, VALIDATION).filter(|c| c.reason == reason::NO_SUCH_CLUSTER);
        Self {
            uid: meta.uid.clone(),
            generation: meta.generation,
            deleting: meta.deletion_timestamp.is_some(),
            has_finalizer: raw.finalizers().iter().any(|finalizer| finalizer == AGENT_FINALIZER),
            owner: owner_of(meta).map(|(namespace, name)| ObjectKey::new(namespace, name)),
            spec: spec.as_ref().map(Digest::of),
            grants: spec.map(|spec| verdicts(&spec, worked_through.then_some(&status))).unwrap_or_default(),
            revoking: dropped.filter_map(|binding| AssignmentTag::of_binding(&binding.name)).collect(),
            confirmed: worked_through,
            stuck: conditions::current(&status.conditions, APPLIED, meta.generation)
                .filter(|_| !worked_through)
                .map(|applied| conditions::cut(&applied.message, MAX_MESSAGE_BYTES)),
            stray_at: stray.and_then(|condition| condition.observed_generation),
        }
    }

    /// Whether the member may hold something that this object no longer grants.
    pub fn is_revoking(&self) -> bool {
        self.deleting || !self.revoking.is_empty()
    }
}

fn verdicts(spec: &ClusterPermissionSpec, report: Option<&ClusterPermissionStatus>) -> Box<[(AssignmentTag, Verdict)]> {
    let reported = report.into_iter().flat_map(reported_bindings);
    let reported: HashMap<_, _> = reported.map(|b| ((b.namespace.as_str(), b.name.as_str()), Outcome::of(b))).collect();
    let wide = spec.cluster_role_bindings.iter().map(|b| (&b.name, None, b.role_ref.as_ref()));
    let narrow = spec.role_bindings.iter().map(|b| (&b.name, b.namespace.as_deref(), Some(&b.role_ref)));
    let mut by_tag = BTreeMap::<_, (&str, Vec<_>)>::new();
    for (name, namespace, role) in wide.chain(narrow) {
        let (name, namespace) = (name.as_deref().unwrap_or_default(), namespace.unwrap_or_default());
        let Some(tag) = AssignmentTag::of_binding(name) else { continue };
        let role = role.and_then(|role| role.name.as_deref()).unwrap_or_default();
        let outcome = reported.get(&(namespace, name)).copied().unwrap_or(Outcome::Unreported);
        by_tag.entry(tag).or_insert((role, Vec::new())).1.push((namespace, outcome));
    }
    by_tag.into_iter().map(|(tag, (role, outcomes))| (tag, verdict(role, &outcomes))).collect()
}

fn verdict(role: &str, outcomes: &[(&str, Outcome)]) -> Verdict {
    let with = |wanted| outcomes.iter().filter(move |(_, outcome)| *outcome == wanted).map(|(namespace, _)| namespace);
    let mut problems = Vec::new();
    if with(Outcome::RoleMissing).next().is_some() {
        problems.push(format!("missing ClusterRole {role}"));
    }
    if with(Outcome::NamespaceMissing).next().is_some() {
        problems.push(format!("missing namespace {}", first_few(with(Outcome::NamespaceMissing), 3)));
    }
    problems.extend(outcomes.iter().find_map(|(_, outcome)| match outcome {
        Outcome::Failed(message) => Some((*message).to_owned()),
        _ => None,
    }));
    if !problems.is_empty() {
        Verdict::Failed(conditions::cut(&problems.join(", "), MAX_MESSAGE_BYTES))
    } else if with(Outcome::Held).count() == outcomes.len() {
        Verdict::Held
    } else if with(Outcome::Expired).count() == outcomes.len() {
        Verdict::Expired
    } else {
        Verdict::Unconfirmed
    }
}

/// Summarised as it is decoded, so a page of a list never holds more than one whole object.
#[derive(Clone, Debug, kube::Resource, serde::Deserialize)]
#[resource(inherit = ClusterPermission)]
#[serde(from = "Raw<ClusterPermission>")]
pub(super) struct Summarised {
    pub metadata: ObjectMeta,
    pub summary: Summary,
}

impl From<Raw<ClusterPermission>> for Summarised {
    fn from(raw: Raw<ClusterPermission>) -> Self {
        let summary = Summary::of(&raw);
        let ObjectMeta { name, namespace, resource_version, .. } = raw.metadata;
        Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, summary }
    }
}
