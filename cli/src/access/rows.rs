//! One row for each subject of each binding in a ClusterPermission.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use lanyard_api::{
    ClusterName,
    assignment::{Outcome, Revoking, confirmed_generation, owner_of, reported_bindings},
    conditions,
    permission::{
        APPLIED, ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, MAX_OBJECTS, RoleKind, RoleRef,
        Subject, reason,
    },
    raw::Raw,
    selector::{LabelSelector, Operator},
};
use serde::Serialize;
use std::collections::HashMap;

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
}

pub struct Found {
    pub rows: Vec<Row>,
    /// The member may hold more than the rows say: a spec that it last confirmed is no longer on the hub.
    pub incomplete: bool,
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

/// Whether a complete report shows that a binding has expired, if the agent chose its namespaces or added a suffix to
/// its name. `default` is the name of unnamed bindings.
fn shows_expired(reported: &Reported, binding: &Binding, spec: &ClusterPermissionSpec, default: &str) -> bool {
    let stem = binding.name.as_deref().unwrap_or(default);
    let is_its_place =
        |namespace: &str| namespace == binding.namespace || binding.namespace.starts_with('{') && !namespace.is_empty();
    let is_its_name = |name: &str| name == stem || binding.name.is_none() && name.starts_with(stem);
    let (mut expired, mut any_held) = (HashMap::<_, usize>::new(), false);
    for ((namespace, _), outcome) in reported.iter().filter(|(at, _)| is_its_place(at.0) && is_its_name(at.1)) {
        match outcome {
            Outcome::Expired => *expired.entry(namespace).or_default() += 1,
            _ => any_held = true,
        }
    }
    // Bindings expire in order, so more expiries in a namespace than the earlier ones explain mean that its time came.
    let earlier = bindings(spec).filter(|other| {
        other.expires_at.is_some()
            && other.expires_at < binding.expires_at
            && other.name.as_deref().is_none_or(is_its_name)
    });
    let earlier = earlier.count();
    expired.values().any(|count| *count > earlier) || !any_held && reported.len() < MAX_OBJECTS
}

pub fn of(permission: &Raw<ClusterPermission>, cluster: &ClusterName, ready: bool, now: Timestamp) -> Found {
    let (meta, name, status) =
        (&permission.metadata, permission.name_any(), permission.status::<ClusterPermissionStatus>());
    let (owner, spec) = (owner_of(meta), permission.strict_spec::<ClusterPermissionSpec>().unwrap_or_default());
    let source = owner.map_or_else(|| format!("clusterpermission/{name}"), |(space, mra)| format!("mra/{space}/{mra}"));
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
    let waiting = trouble.unwrap_or(if ready { "the member has yet to confirm" } else { "the cluster is not Ready" });
    let reported =
        reported_bindings(&status).filter(|_| overall.is_some_and(|overall| overall.reason != reason::REFUSED));
    let reported: HashMap<_, _> = reported.map(|b| ((b.namespace.as_str(), b.name.as_str()), Outcome::of(b))).collect();

    let mut rows = Vec::new();
    for binding in bindings(&spec) {
        let expires_at = binding.expires_at.as_ref().map(|at| at.0);
        let overdue = expires_at.is_some_and(|at| at <= now);
        // Where the agent chooses the names or namespaces, its word on the whole object stands in.
        let by_the_whole = || {
            if !worked_through || trouble.is_some() {
                Outcome::Unreported
            } else if overdue && shows_expired(&reported, &binding, &spec, &name) {
                Outcome::Expired
            } else {
                Outcome::Held
            }
        };
        let place = (binding.namespace.as_str(), binding.name.as_deref().unwrap_or(&name));
        let state = match reported.get(&place).copied().unwrap_or_else(by_the_whole) {
            _ if meta.deletion_timestamp.is_some() => (State::Revoking, waiting),
            Outcome::Expired => (State::Expired, ""),
            _ if overdue => (State::Revoking, waiting),
            Outcome::Held if ready => (State::Confirmed, ""),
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
    Found { rows, incomplete: owner.is_none() && edited && !worked_through }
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
        let found = of(&serde_json::from_value(object).unwrap(), &"east".parse().unwrap(), true, Timestamp::now());
        found.rows.iter().map(|row| row.state).collect::<Vec<_>>()
    };
    assert_eq!(states(0), [Revoking, Revoking, Confirmed]);
    assert_eq!(states(1), [Expired, Revoking, Confirmed]);
    assert_eq!(states(2), [Expired, Expired, Confirmed]);
}
