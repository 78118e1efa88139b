//! One row for each subject of each binding in a ClusterPermission.

use crate::{
    output::UNKNOWN,
    read::{self, ClusterView},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ObjectMeta};
use lanyard_api::{
    ClusterName,
    assignment::{Outcome, Revoking, confirmed_generation, owner_of, reported_bindings},
    cluster::READY,
    conditions,
    permission::{
        APPLIED, ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, MAX_OBJECTS, RoleKind, RoleRef,
        Subject, reason,
    },
    raw::Raw,
    selector::{LabelSelector, Operator},
};
use serde::Serialize;
use std::collections::{BTreeSet, HashMap};

const WHOLE_CLUSTER: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub kind: String,
    /// A ServiceAccount is `NAMESPACE:NAME`.
    pub subject: String,
    pub cluster: ClusterName,
    /// A name, `*` for the whole cluster, or a selector in braces.
    pub namespace: String,
    pub role: String,
    pub role_kind: String,
    pub expires_at: Option<Timestamp>,
    pub state: State,
    /// `mra/NAMESPACE/NAME` or `clusterpermission/NAME`.
    pub source: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Confirmed,
    Pending,
    /// No longer granted, and the member has yet to confirm that it is gone.
    Revoking,
    Expired,
    Error,
    /// Something does not decode. The member may hold it.
    Unknown,
}

/// How far a cluster's reports can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub enum Member<'a> {
    Ready,
    /// With the message of its Ready condition, if it has one.
    NotReady(Option<&'a str>),
    Leaving,
    Undecodable(&'a str),
}

impl<'a> Member<'a> {
    pub fn of(cluster: &'a ClusterView) -> Self {
        match &cluster.status {
            _ if cluster.is_leaving() => Self::Leaving,
            Err(why) => Self::Undecodable(why),
            Ok(_) if cluster.is_ready() => Self::Ready,
            Ok(status) => {
                let ready = conditions::find(&status.conditions, READY);
                Self::NotReady(ready.map(|ready| ready.message.as_str()).filter(|message| !message.is_empty()))
            }
        }
    }
}

impl Row {
    /// Whether it stands for a ClusterPermission whose bindings are not known. No filter can rule it out.
    pub fn may_be_anything(&self) -> bool {
        self.role_kind == UNKNOWN
    }
}

#[derive(Default)]
pub struct Found {
    pub rows: Vec<Row>,
    /// Why the member may hold other things than the rows say.
    pub warnings: BTreeSet<String>,
}

impl Found {
    /// One row in place of bindings that cannot be read.
    pub fn unknown(permission: &ObjectMeta, cluster: &ClusterName, why: String) -> Self {
        let row = Row {
            kind: UNKNOWN.to_owned(),
            subject: UNKNOWN.to_owned(),
            cluster: cluster.clone(),
            namespace: UNKNOWN.to_owned(),
            role: UNKNOWN.to_owned(),
            role_kind: UNKNOWN.to_owned(),
            expires_at: None,
            state: State::Unknown,
            source: source(permission),
            message: why.clone(),
        };
        Self { rows: vec![row], warnings: [why].into() }
    }
}

fn source(permission: &ObjectMeta) -> String {
    match owner_of(permission) {
        Some((namespace, name)) => format!("mra/{namespace}/{name}"),
        None => format!("clusterpermission/{}", permission.name.as_deref().unwrap_or_default()),
    }
}

/// What the two kinds of binding have in common.
struct Binding<'a> {
    name: &'a Option<String>,
    /// Empty for the whole cluster.
    namespace: String,
    role: Option<&'a RoleRef>,
    subjects: &'a [Subject],
    expires_at: &'a Option<Time>,
}

fn bindings(spec: &ClusterPermissionSpec) -> impl Iterator<Item = Binding<'_>> {
    fn subjects<'a>(one: &'a Option<Subject>, several: &'a Option<Vec<Subject>>) -> &'a [Subject] {
        several.as_deref().filter(|several| !several.is_empty()).unwrap_or(one.as_slice())
    }
    let singular = spec.cluster_role_binding.iter().filter(|_| spec.cluster_role_bindings.is_empty());
    let wide = spec.cluster_role_bindings.iter().chain(singular).map(|b| Binding {
        name: &b.name,
        namespace: String::new(),
        role: b.role_ref.as_ref(),
        subjects: subjects(&b.subject, &b.subjects),
        expires_at: &b.expires_at,
    });
    wide.chain(spec.role_bindings.iter().map(|b| Binding {
        name: &b.name,
        namespace: b.namespace.clone().unwrap_or_else(|| braced(b.namespace_selector.as_ref())),
        role: Some(&b.role_ref),
        subjects: subjects(&b.subject, &b.subjects),
        expires_at: &b.expires_at,
    }))
}

fn braced(selector: Option<&LabelSelector>) -> String {
    let labels = selector.iter().flat_map(|s| &s.match_labels).map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.iter().flat_map(|s| &s.match_expressions).map(|r| match r.operator {
        Operator::In => format!("{} in ({})", r.key, r.values.join(",")),
        Operator::NotIn => format!("{} notin ({})", r.key, r.values.join(",")),
        Operator::Exists => r.key.clone(),
        Operator::DoesNotExist => format!("!{}", r.key),
    });
    format!("{{{}}}", labels.chain(expressions).collect::<Vec<_>>().join(","))
}

type Reported<'a> = HashMap<(&'a str, &'a str), Outcome<'a>>;

impl Binding<'_> {
    /// Whether the agent may have made this name of it. `default` is the name of unnamed bindings, before any suffix.
    fn may_be_named(&self, name: &str, default: &str) -> bool {
        self.name.as_deref().map_or_else(|| name.starts_with(default), |own| own == name)
    }

    /// The namespace and outcome of each reported binding that may have been made from this one.
    fn candidates<'a>(&self, reported: &Reported<'a>, default: &str) -> Vec<(&'a str, Outcome<'a>)> {
        let has_selector = self.namespace.starts_with('{');
        let matching = reported.iter().filter(|((namespace, name), _)| {
            (*namespace == self.namespace || has_selector && !namespace.is_empty()) && self.may_be_named(name, default)
        });
        matching.map(|((namespace, _), outcome)| (*namespace, *outcome)).collect()
    }
}

/// Whether a complete report shows that a binding has expired, if the agent chose its namespaces or added a suffix to
/// its name.
fn shows_expired(reported: &Reported, binding: &Binding, spec: &ClusterPermissionSpec, default: &str) -> bool {
    let (mut expired, mut any_held) = (HashMap::<_, usize>::new(), false);
    for (namespace, outcome) in binding.candidates(reported, default) {
        match outcome {
            Outcome::Expired => *expired.entry(namespace).or_default() += 1,
            _ => any_held = true,
        }
    }
    // Bindings expire in order, so more expiries in a namespace than the earlier ones explain mean that its time came.
    let earlier = bindings(spec).filter(|other| {
        other.expires_at.is_some()
            && other.expires_at < binding.expires_at
            && other.name.as_deref().is_none_or(|name| binding.may_be_named(name, default))
    });
    let earlier = earlier.count();
    expired.values().any(|count| *count > earlier) || !any_held && reported.len() < MAX_OBJECTS
}

pub fn of(permission: &Raw<ClusterPermission>, cluster: &ClusterName, member: Member, now: Timestamp) -> Found {
    let (meta, name) = (&permission.metadata, permission.name_any());
    let (spec, mut found) = match permission.strict_spec::<ClusterPermissionSpec>() {
        Ok(spec) => (spec, Found::default()),
        // The member keeps the last spec that was valid.
        Err(error) => (Default::default(), Found::unknown(meta, cluster, read::cannot_decode(permission, error))),
    };
    let (status, undecodable) = match (read::status::<ClusterPermissionStatus>(permission), member) {
        (Err(why), _) => (ClusterPermissionStatus::default(), Some(why)),
        (Ok(status), Member::Undecodable(why)) => (status, Some(why.to_owned())),
        (Ok(status), _) => (status, None),
    };
    let (is_from_mra, source, ready) = (owner_of(meta).is_some(), source(meta), member == Member::Ready);
    let row =
        |subject: &Subject, role: Option<&RoleRef>, namespace: &str, expires_at, (state, message): (_, &str)| Row {
            kind: subject.kind.clone(),
            subject: match subject.kind.as_str() {
                // In a RoleBinding a ServiceAccount's namespace defaults to the binding's.
                "ServiceAccount" => format!("{}:{}", subject.namespace.as_deref().unwrap_or(namespace), subject.name),
                _ => subject.name.clone(),
            },
            cluster: cluster.clone(),
            namespace: if namespace.is_empty() { WHOLE_CLUSTER } else { namespace }.to_owned(),
            role: role.and_then(|role| role.name.clone()).unwrap_or_else(|| name.clone()),
            role_kind: format!("{:?}", role.map_or(RoleKind::ClusterRole, |role| role.kind)),
            expires_at,
            state,
            source: source.clone(),
            message: message.to_owned(),
        };

    let worked_through = confirmed_generation(&status) == meta.generation;
    let overall = conditions::current(&status.conditions, APPLIED, meta.generation);
    let trouble = overall.filter(|overall| overall.reason != reason::COMPLETE).map(|overall| overall.message.as_str());
    let delay = match member {
        Member::Ready => "the member has yet to confirm".to_owned(),
        Member::Leaving => "the cluster is leaving the fleet".to_owned(),
        Member::NotReady(Some(why)) => format!("the cluster is not Ready: {why}"),
        Member::NotReady(None) | Member::Undecodable(_) => "the cluster is not Ready".to_owned(),
    };
    let waiting = undecodable.as_deref().or(trouble).unwrap_or(&delay);
    // The member cannot get through this generation, so, as on the MRA, no single binding of it is confirmed.
    let is_stuck = !worked_through
        && overall.is_some_and(|overall| overall.status == "False" && overall.reason != reason::IN_PROGRESS);
    let reported =
        reported_bindings(&status).filter(|_| overall.is_some_and(|overall| overall.reason != reason::REFUSED));
    let reported: HashMap<_, _> = reported.map(|b| ((b.namespace.as_str(), b.name.as_str()), Outcome::of(b))).collect();

    let rows = &mut found.rows;
    for binding in bindings(&spec) {
        let expires_at = binding.expires_at.as_ref().map(|at| at.0);
        let overdue = expires_at.is_some_and(|at| at <= now);
        // Where the agent chooses the names or namespaces, its word on the whole object stands in.
        let by_the_whole = || {
            if is_from_mra || !worked_through || trouble.is_some() {
                Outcome::Unreported
            } else if overdue && shows_expired(&reported, &binding, &spec, &name) {
                Outcome::Expired
            } else if binding.candidates(&reported, &name).iter().any(|(_, outcome)| *outcome == Outcome::RoleMissing) {
                Outcome::RoleMissing
            } else {
                Outcome::Held
            }
        };
        let place = (binding.namespace.as_str(), binding.name.as_deref().unwrap_or(&name));
        let state = match reported.get(&place).copied().unwrap_or_else(by_the_whole) {
            _ if meta.deletion_timestamp.is_some() || member == Member::Leaving => (State::Revoking, waiting),
            _ if undecodable.is_some() => (State::Unknown, waiting),
            Outcome::Expired if worked_through => (State::Expired, ""),
            Outcome::Expired => (State::Revoking, waiting),
            _ if overdue => (State::Revoking, waiting),
            Outcome::Held | Outcome::Unreported if is_stuck => (State::Error, waiting),
            Outcome::Held if ready && worked_through => (State::Confirmed, ""),
            Outcome::Held | Outcome::Unreported => (State::Pending, waiting),
            Outcome::RoleMissing => (State::Error, "the member lacks the role"),
            Outcome::NamespaceMissing => (State::Error, "the member lacks the namespace"),
            Outcome::Failed(why) => (State::Error, why),
        };
        rows.extend(binding.subjects.iter().map(|who| row(who, binding.role, &binding.namespace, expires_at, state)));
    }
    for dropped in Revoking::pending(meta, &status).into_iter().flat_map(|record| record.bindings) {
        let (role, state) = (RoleRef::cluster_role(&dropped.role), (State::Revoking, waiting));
        rows.extend(dropped.namespaces.iter().map(|place| row(&dropped.subject, Some(&role), place, None, state)));
    }
    let edited = meta.generation > Some(1 + i64::from(meta.deletion_timestamp.is_some()));
    if !is_from_mra && edited && !worked_through {
        let warning =
            format!("{cluster} may still hold what an earlier version of the ClusterPermission {name} granted");
        found.warnings.insert(warning);
    }
    found.warnings.extend(undecodable);
    found
}

#[test]
fn only_the_member_says_that_a_binding_has_expired() {
    use State::{Confirmed, Expired, Revoking};
    use serde_json::json;
    let condition = |type_: &str, why: &str| {
        json!([{"type": type_, "status": "True", "reason": why, "message": "", "observedGeneration": 1,
            "lastTransitionTime": "2020-01-01T00:00:00Z"}])
    };
    let states = |expired: usize| {
        let bindings = [Some("2020-01-01T00:00:00Z"), Some("2021-01-01T00:00:00Z"), None].map(|at| {
            let mut binding = json!({"namespaceSelector": {"matchLabels": {"a": "b"}},
                "roleRef": RoleRef::cluster_role("view"), "subject": {"kind": "User", "name": "ana"}});
            if let Some(at) = at {
                binding["expiresAt"] = json!(at);
            }
            binding
        });
        let reported = [0, 1, 2].map(|i: usize| {
            let why = if i < expired { reason::EXPIRED } else { reason::OBJECT_COMPLETE };
            json!({"name": format!("p-{i}"), "namespace": "dev", "condition": condition("Applied", why)})
        });
        let object = json!({"metadata": {"name": "p", "generation": 1}, "spec": {"roleBindings": bindings}, "status": {
            "conditions": condition(APPLIED, reason::COMPLETE), "resourceStatus": {"roleBindings": reported}}});
        let found =
            of(&serde_json::from_value(object).unwrap(), &"east".parse().unwrap(), Member::Ready, Timestamp::now());
        found.rows.iter().map(|row| row.state).collect::<Vec<_>>()
    };
    assert_eq!(states(0), [Revoking, Revoking, Confirmed]);
    assert_eq!(states(1), [Expired, Revoking, Confirmed]);
    assert_eq!(states(2), [Expired, Expired, Confirmed]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn condition(type_: &str, holds: bool, why: &str) -> conditions::Condition {
        let mut list = Vec::new();
        conditions::set(&mut list, type_, holds, why, "", Some(1));
        list.remove(0)
    }

    /// A ClusterPermission with a selector, whose one binding the member holds.
    fn held() -> Value {
        let binding = json!({"namespaceSelector": {"matchLabels": {"a": "b"}},
            "roleRef": RoleRef::cluster_role("view"), "subject": {"kind": "User", "name": "ana"}});
        let applied = condition("Applied", true, reason::OBJECT_COMPLETE);
        json!({"metadata": {"name": "p", "generation": 1}, "spec": {"roleBindings": [binding]}, "status": {
            "conditions": [condition(APPLIED, true, reason::COMPLETE)],
            "resourceStatus": {"roleBindings": [{"name": "p", "namespace": "dev", "condition": [applied]}]}}})
    }

    fn only_row(object: Value, member: Member) -> Row {
        let permission = serde_json::from_value(object).unwrap();
        let [row] = of(&permission, &"east".parse().unwrap(), member, Timestamp::now()).rows.try_into().unwrap();
        row
    }

    #[test]
    fn only_a_ready_member_that_stays_confirms() {
        let members = [Member::Ready, Member::NotReady(None), Member::Leaving, Member::Undecodable("why")];
        let states = members.map(|member| only_row(held(), member).state);
        assert_eq!(states, [State::Confirmed, State::Pending, State::Revoking, State::Unknown]);
    }

    #[test]
    fn a_missing_role_is_an_error_behind_a_selector_too() {
        let mut object = held();
        let conditions = &mut object["status"]["resourceStatus"]["roleBindings"][0]["condition"];
        conditions.as_array_mut().unwrap().push(json!(condition("RoleExists", false, reason::ROLE_NOT_FOUND)));
        assert_eq!(only_row(object, Member::Ready).state, State::Error);
    }

    #[test]
    fn a_binding_that_is_still_being_granted_is_pending() {
        let mut object = held();
        object["status"] = json!({"conditions": [condition(APPLIED, false, reason::IN_PROGRESS)]});
        assert_eq!(only_row(object, Member::Ready).state, State::Pending);
    }

    #[test]
    fn a_binding_that_is_listed_as_applied_in_a_failed_report_is_an_error() {
        let mut object = held();
        object["spec"] = json!({"clusterRoleBinding": {"subject": {"kind": "User", "name": "ana"}}});
        let applied = json!({"name": "p", "condition": [condition("Applied", true, reason::OBJECT_COMPLETE)]});
        object["status"] = json!({"conditions": [condition(APPLIED, false, reason::REVOCATION_FAILED)],
            "resourceStatus": {"clusterRoleBindings": [applied]}});
        assert_eq!(only_row(object, Member::Ready).state, State::Error);
    }

    #[test]
    fn a_spec_that_does_not_decode_may_grant_anything() {
        let mut object = held();
        object["spec"]["roleBindings"][0]["expiresAt"] = json!("9999-12-31T23:59:59Z");
        let row = only_row(object, Member::Ready);
        assert!(row.may_be_anything() && row.message.contains("cannot decode ClusterPermission p"), "{row:?}");
    }
}
