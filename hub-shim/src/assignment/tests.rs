//! The pure parts together, on a hub that is a few maps.

use super::{
    plan::{Assignment, EntrySet},
    standing::{Standing, Tally, Writing},
    status::status,
    step::{Slot, Step},
    summary::Summary,
};
use lanyard_api::{
    ClusterName,
    assignment::{FINALIZER, OWNER_ANNOTATION, Phase, REVOKING_ANNOTATION, permission_name},
    cluster::Cluster,
    markers::AGENT_FINALIZER,
    permission::{APPLIED, MAX_OBJECTS, MAX_SPEC_BYTES, reason},
};
use serde_json::{Value, json};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn mra(subject: &str, assignments: Value) -> Assignment {
    let metadata = json!({"namespace": "team", "name": "m", "generation": 1, "finalizers": [FINALIZER]});
    let spec = json!({"subject": {"kind": "User", "name": subject}, "roleAssignments": assignments});
    Assignment::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

fn view(name: &str, clusters: &[&str], namespaces: &[String]) -> Value {
    let selection = json!({"type": "clusterNames", "clusterNames": clusters});
    json!({"name": name, "clusterRole": "view", "targetNamespaces": namespaces, "clusterSelection": selection})
}

fn on(clusters: &[&str]) -> Value {
    view("a", clusters, &["dev".to_owned()])
}

fn condition(type_: &str, status: &str, reason: &str, generation: i64) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": LONG_AGO,
        "observedGeneration": generation})
}

fn cluster(ready: &str) -> Cluster {
    let status = json!({"conditions": [condition("Ready", ready, "R", 1)]});
    serde_json::from_value(json!({"metadata": {}, "spec": {"syncMode": "Pull"}, "status": status})).unwrap()
}

fn east() -> ClusterName {
    "east".parse().unwrap()
}

/// The ClusterPermission on east, in generation 2 and confirmed.
fn stored(mra: &Assignment, edit: impl FnOnce(&mut Value)) -> Summary {
    let plan = mra.in_force().unwrap();
    let spec = plan.permission(plan.granted(&east(), Some(&cluster("True"))));
    let applied = [condition("Applied", "True", reason::OBJECT_COMPLETE, 2)];
    let reported =
        spec.role_bindings.iter().map(|b| json!({"name": b.name, "namespace": b.namespace, "condition": applied}));
    let mut object = json!({
        "metadata": {"name": permission_name("team", "m"), "generation": 2, "finalizers": [AGENT_FINALIZER],
            "annotations": {OWNER_ANNOTATION: "team/m"}},
        "status": {"conditions": [condition(APPLIED, "True", reason::COMPLETE, 2)],
            "resourceStatus": {"roleBindings": reported.collect::<Vec<_>>()}},
        "spec": spec,
    });
    edit(&mut object);
    Summary::of(&serde_json::from_value(object).unwrap())
}

fn step(assignment: Option<&Assignment>, cluster: Option<&Cluster>, stored: &Summary) -> Option<Step> {
    Slot { assignment, name: Some(&east()), cluster, stored: Some(stored), lost: false, may_go_with_namespace: false }
        .step()
}

fn phases(mra: &Assignment, cluster: &Cluster, stored: &Summary, writing: &Writing) -> Vec<Phase> {
    let mut tally = Tally::new(mra);
    let slot = Slot {
        assignment: Some(mra),
        name: Some(&east()),
        cluster: Some(cluster),
        stored: Some(stored),
        lost: false,
        may_go_with_namespace: false,
    };
    tally.set(east(), Standing::of(slot, writing));
    status(mra, &tally, jiff::Timestamp::now()).role_assignments.iter().map(|entry| entry.status).collect()
}

#[test]
fn only_a_full_and_current_word_from_a_ready_member_is_active() {
    let (mra, ready, idle) = (mra("ana", json!([on(&["east"])])), cluster("True"), Writing::default());
    assert_eq!(phases(&mra, &ready, &stored(&mra, |_| {}), &idle), [Phase::Active]);
    assert_eq!(phases(&mra, &cluster("Unknown"), &stored(&mra, |_| {}), &idle), [Phase::Pending]);
    let under_way = Writing { under_way: true, error: None };
    assert_eq!(phases(&mra, &ready, &stored(&mra, |_| {}), &under_way), [Phase::Pending]);
    for (at, value) in [
        ("/metadata/generation", json!(3)),
        ("/status/resourceStatus/roleBindings", json!([])),
        ("/status/resourceStatus/roleBindings/0/namespace", json!("other")),
        ("/spec/roleBindings/0/subject/name", json!("eve")),
    ] {
        let stored = stored(&mra, |object| *object.pointer_mut(at).unwrap() = value);
        assert_eq!(phases(&mra, &ready, &stored, &idle), [Phase::Pending], "{at}");
    }
    let stuck =
        stored(&mra, |o| o["status"]["conditions"][0] = condition(APPLIED, "False", reason::REVOCATION_FAILED, 2));
    assert_eq!(phases(&mra, &ready, &stuck, &idle), [Phase::Error]);
}

#[test]
fn a_report_in_progress_confirms_revocations_and_only_the_grants_that_it_lists() {
    let namespaces = ["dev".to_owned(), "test".to_owned()];
    let mra = mra("ana", json!(["written", "half-written", "failed"].map(|name| view(name, &["east"], &namespaces))));
    let dropped = json!({"name": "lanyard-admin-00000000000000ff-0", "subject": {"kind": "User", "name": "ana"},
        "role": "admin", "namespaces": [""]});
    let in_progress_at = |generation| {
        stored(&mra, |object| {
            let record = json!({"generation": 2, "bindings": [dropped]});
            object["metadata"]["annotations"][REVOKING_ANNOTATION] = json!(record.to_string());
            object["status"]["conditions"][0] = condition(APPLIED, "False", reason::IN_PROGRESS, generation);
            let reported = object["status"]["resourceStatus"]["roleBindings"].as_array_mut().unwrap();
            reported[4]["condition"][0] = condition("Applied", "False", reason::FORBIDDEN, generation);
            reported.remove(3);
        })
    };
    let phases = |stored: &Summary| phases(&mra, &cluster("True"), stored, &Writing::default());

    let current = in_progress_at(2);
    assert!(current.confirmed && !current.is_revoking());
    assert_eq!(phases(&current), [Phase::Active, Phase::Pending, Phase::Error]);

    let earlier = in_progress_at(1);
    assert!(!earlier.confirmed && earlier.is_revoking());
    assert_eq!(phases(&earlier), [Phase::Pending; 3]);
}

#[test]
fn what_is_ours_is_put_back_or_removed_and_nothing_else_is() {
    let (mra, moved, ready) = (mra("ana", json!([on(&["east"])])), mra("ana", json!([on(&["west"])])), cluster("True"));
    let intact = stored(&mra, |_| {});
    assert_eq!(step(Some(&mra), Some(&ready), &intact), None);
    assert_eq!(step(Some(&moved), Some(&ready), &intact), Some(Step::Delete));
    assert_eq!(step(None, Some(&ready), &intact), Some(Step::Delete));
    for key in ["annotations", "finalizers"] {
        let stripped = stored(&mra, |object| object["metadata"][key] = Value::Null);
        assert!(matches!(step(Some(&mra), Some(&ready), &stripped), Some(Step::Update(_))), "{key}");
    }
    let copy = stored(&mra, |object| object["metadata"]["name"] = json!("copy"));
    assert_eq!(step(None, Some(&ready), &copy), None);
    assert_eq!(step(None, None, &copy), Some(Step::MarkStray(true)));

    let deleting = stored(&mra, |object| object["metadata"]["deletionTimestamp"] = json!(LONG_AGO));
    assert_eq!(step(Some(&moved), Some(&cluster("Unknown")), &deleting), None);
    assert_eq!(step(Some(&moved), None, &deleting), Some(Step::Release));
}

#[test]
fn a_refused_spec_changes_nothing_until_it_is_deleted() {
    let intact = stored(&mra("ana", json!([on(&["east"])])), |_| {});
    let mut refused = mra("ana", json!([view("a", &["east"], &[])]));
    assert_eq!(step(Some(&refused), Some(&cluster("True")), &intact), None);
    refused.meta.deletion_timestamp = Some(lanyard_api::conditions::now());
    assert_eq!(step(Some(&refused), Some(&cluster("True")), &intact), Some(Step::Delete));
}

#[test]
fn a_permission_never_outgrows_what_the_agent_accepts() {
    let namespaces = |count: usize| (0..count).map(|i| format!("{i:063}")).collect::<Vec<_>>();
    for (subject, sizes, granted) in [
        ("ana".to_owned(), [1000, 501, 500], [true, false, true]),
        ("\"".repeat(1000), [1000, 280, 280], [false, true, false]),
    ] {
        let assignments = sizes.iter().enumerate().map(|(i, size)| {
            let mut one = view(&format!("a{i}"), &["east"], &namespaces(*size));
            (one["clusterRole"], one["expiresAt"]) = (json!("r".repeat(40)), json!("2999-01-01T00:00:00Z"));
            one
        });
        let mra = mra(&subject, assignments.collect());
        let plan = mra.in_force().unwrap();
        let spec = plan.permission(plan.granted(&east(), Some(&cluster("True"))));
        assert!(spec.role_bindings.len() <= MAX_OBJECTS && serde_json::to_vec(&spec).unwrap().len() <= MAX_SPEC_BYTES);
        let expected = granted.map(|granted| if granted { Phase::Active } else { Phase::Error });
        assert_eq!(phases(&mra, &cluster("True"), &stored(&mra, |_| {}), &Writing::default()), expected);
    }
}

#[test]
fn status_stays_small_and_still_with_five_thousand_clusters() {
    let names: Vec<_> = (0..5000).map(|i| format!("edge-{i:04}")).collect();
    let mut mra = mra("ana", json!([on(&names.iter().map(String::as_str).collect::<Vec<_>>())]));
    let (mut tally, offline) = (Tally::new(&mra), cluster("Unknown"));
    for name in names.iter().map(|name| name.parse().unwrap()) {
        let slot = Slot {
            assignment: Some(&mra),
            name: Some(&name),
            cluster: Some(&offline),
            stored: None,
            lost: false,
            may_go_with_namespace: false,
        };
        let standing = Standing::of(slot, &Writing::default());
        tally.set(name, standing);
    }
    mra.status = status(&mra, &tally, jiff::Timestamp::now());
    let entry = &mra.status.role_assignments[0];
    assert_eq!((entry.selected_clusters, entry.confirmed_clusters), (5000, 0));
    assert!(entry.message.contains("edge-0004 and 4995 more"), "{}", entry.message);
    assert!(serde_json::to_vec(&mra.status).unwrap().len() < 1500);
    assert_eq!(status(&mra, &tally, jiff::Timestamp::now()), mra.status);
}

#[test]
fn what_never_fitted_expires_without_an_error() {
    let namespaces: Vec<_> = (0..1000).map(|i| format!("n{i}")).collect();
    let mut over = view("over", &["east"], &namespaces);
    over["expiresAt"] = json!(LONG_AGO);
    let mra = mra("ana", json!([view("fits", &["east"], &namespaces), over]));
    let phases = phases(&mra, &cluster("True"), &stored(&mra, |_| {}), &Writing::default());
    assert_eq!(phases, [Phase::Active, Phase::Expired]);
}

#[test]
fn a_grant_is_news_once_whatever_other_clusters_do() {
    let (mra, name, ready) = (mra("ana", json!([on(&["east", "absent"])])), east(), cluster("True"));
    let news = |old, new| {
        Slot {
            assignment: Some(&mra),
            name: Some(&name),
            cluster: Some(&ready),
            stored: Some(new),
            lost: false,
            may_go_with_namespace: false,
        }
        .newly_held(old)
    };
    let (waiting, held) = (stored(&mra, |object| object["status"] = json!({})), stored(&mra, |_| {}));
    let other = stored(&mra, |object| object["spec"]["roleBindings"][0]["subject"]["name"] = json!("eve"));
    assert_eq!(news(&waiting, &held), ["User ana: a (ClusterRole view)"]);
    for (old, new) in [(&held, &held), (&held, &waiting), (&waiting, &other)] {
        assert!(news(old, new).is_empty());
    }
}

#[test]
fn a_permission_that_went_with_its_namespace_is_no_confirmation() {
    let (mut mra, name, offline) = (mra("ana", json!([on(&["east"])])), east(), cluster("Unknown"));
    mra.meta.deletion_timestamp = Some(lanyard_api::conditions::now());
    let lost = Slot {
        assignment: Some(&mra),
        name: Some(&name),
        cluster: Some(&offline),
        stored: None,
        lost: true,
        may_go_with_namespace: false,
    };
    let outlook = |slot: Slot| (slot.step(), Standing::of(slot, &Writing::default()).revoking);
    assert_eq!(outlook(lost), (Some(Step::Create(EntrySet::default())), true));
    assert_eq!(outlook(Slot { lost: false, ..lost }), (None, false));
    assert_eq!(outlook(Slot { cluster: None, ..lost }), (None, false));
}
