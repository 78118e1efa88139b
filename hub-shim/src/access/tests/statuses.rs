//! What an MRA's status says, for each state of its clusters.

use super::*;
use lanyard_api::{
    assignment::{READY, REVOKING_ANNOTATION},
    conditions,
    permission::{ClusterPermissionSpec, MAX_OBJECTS, MAX_SPEC_BYTES},
};

fn phases(mra: &Value, permission: Value) -> Vec<Phase> {
    Hub::new(mra, Some(permission)).phases()
}

fn ready_reason(hub: &mut Hub) -> String {
    conditions::find(&hub.status().conditions, READY).unwrap().reason.clone()
}

#[test]
fn only_a_full_and_current_report_is_active() {
    let mra = ana_on(&["east"]);
    assert_eq!(phases(&mra, confirmed(&mra)), [Phase::Active]);
    for (at, value) in [
        ("/metadata/generation", json!(3)),
        ("/status/resourceStatus/roleBindings", json!([])),
        ("/status/resourceStatus/roleBindings/0/namespace", json!("other")),
        ("/spec/roleBindings/0/subject/name", json!("eve")),
    ] {
        let permission = with(confirmed(&mra), |object| *object.pointer_mut(at).unwrap() = value);
        assert_eq!(phases(&mra, permission), [Phase::Pending], "{at}");
    }
    let stuck = condition(APPLIED, "False", reason::REVOCATION_FAILED, 2);
    assert_eq!(phases(&mra, with(confirmed(&mra), |object| object["status"]["conditions"][0] = stuck)), [Phase::Error]);
}

#[test]
fn the_status_follows_the_cluster() {
    let mra = ana_on(&["east"]);
    let mut hub = Hub::new(&mra, Some(confirmed(&mra)));
    for (member, phase) in [
        (Some(Member::default()), Phase::Pending),
        (Some(ready()), Phase::Active),
        (Some(Member { is_leaving: true, ..ready() }), Phase::Error),
        (None, Phase::Error),
        (Some(ready()), Phase::Active),
    ] {
        hub.set_member("east", member.clone());
        assert_eq!(hub.phases(), [phase], "{member:?}");
    }
}

#[test]
fn nothing_is_active_while_a_write_is_in_flight() {
    let mra = ana_on(&["east"]);
    let mut hub = Hub::new(&ana_on(&["west"]), Some(confirmed(&mra)));
    assert!(hub.start_write(Lane::Removals).is_some());
    hub.set_mra(&mra);
    assert_eq!(hub.phases(), [Phase::Pending]);
}

#[test]
fn a_report_in_progress_confirms_revocations_and_only_the_grants_that_it_lists() {
    let namespaces = ["dev".to_owned(), "test".to_owned()];
    let mra = mra("ana", json!(["written", "half-written", "failed"].map(|name| view(name, &["east"], &namespaces))));
    let dropped = json!({"name": "lanyard-admin-00000000000000ff-0", "subject": {"kind": "User", "name": "ana"},
        "role": "admin", "namespaces": [""]});
    let in_progress_at = |generation| {
        with(confirmed(&mra), |object| {
            let record = json!({"generation": 2, "bindings": [dropped]});
            object["metadata"]["annotations"][REVOKING_ANNOTATION] = json!(record.to_string());
            object["status"]["conditions"][0] = condition(APPLIED, "False", reason::IN_PROGRESS, generation);
            let reported = object["status"]["resourceStatus"]["roleBindings"].as_array_mut().unwrap();
            reported[4]["condition"][0] = condition("Applied", "False", reason::FORBIDDEN, generation);
            reported.remove(3);
        })
    };
    let mut hub = Hub::new(&mra, Some(in_progress_at(1)));
    assert_eq!(hub.phases(), [Phase::Pending; 3]);
    assert_eq!(ready_reason(&mut hub), "RevocationPending");

    hub.set_permission(Some(in_progress_at(2)));
    assert!(hub.update().events.iter().any(|event| event.reason == "Revoked"));
    assert_eq!(hub.phases(), [Phase::Active, Phase::Pending, Phase::Error]);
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
            one["clusterRole"] = json!("r".repeat(40));
            one["expiresAt"] = json!("2999-01-01T00:00:00Z");
            one
        });
        let mra = mra(&subject, assignments.collect());
        let spec: ClusterPermissionSpec = serde_json::from_value(confirmed(&mra)["spec"].take()).unwrap();
        assert!(spec.role_bindings.len() <= MAX_OBJECTS && serde_json::to_vec(&spec).unwrap().len() <= MAX_SPEC_BYTES);
        let expected = granted.map(|granted| if granted { Phase::Active } else { Phase::Error });
        assert_eq!(phases(&mra, confirmed(&mra)), expected);
    }
}

#[test]
fn status_stays_small_and_still_with_five_thousand_clusters() {
    let names: Vec<_> = (0..5000).map(|i| format!("edge-{i:04}")).collect();
    let mut hub = Hub::new(&ana_on(&names.iter().map(String::as_str).collect::<Vec<_>>()), None);
    for name in &names {
        hub.set_member(name, Some(Member::default()));
    }
    let status = hub.status();
    let entry = &status.role_assignments[0];
    assert_eq!((entry.selected_clusters, entry.confirmed_clusters), (5000, 0));
    assert!(entry.message.contains("edge-0004 and 4995 more"), "{}", entry.message);
    assert!(serde_json::to_vec(&status).unwrap().len() < 1500);
    assert_eq!(hub.update().action, Action::UpToDate);
}

#[test]
fn what_never_fitted_expires_without_an_error() {
    let namespaces: Vec<_> = (0..1000).map(|i| format!("n{i}")).collect();
    let over = with(view("over", &["east"], &namespaces), |over| over["expiresAt"] = json!(LONG_AGO));
    let mra = mra("ana", json!([view("fits", &["east"], &namespaces), over]));
    assert_eq!(phases(&mra, confirmed(&mra)), [Phase::Active, Phase::Expired]);
}

#[test]
fn an_expiry_shows_on_time_though_the_member_is_silent() {
    let mra =
        with(ana_on(&["east"]), |mra| mra["spec"]["roleAssignments"][0]["expiresAt"] = json!("2030-01-01T01:00:00Z"));
    let mut hub = Hub::new(&mra, Some(confirmed(&mra)));
    let next_expiry = |hub: &Hub| crate::access::assignment_state::until_next_expiry(&decode(&hub.mra), hub.now.time);
    assert_eq!(hub.phases(), [Phase::Active]);
    assert_eq!(next_expiry(&hub), Some(Duration::from_secs(3599)));

    hub.update_after(Duration::from_secs(3599));
    assert_eq!(next_expiry(&hub), None);
    assert_eq!(hub.phases(), [Phase::Pending]);
    assert_eq!(ready_reason(&mut hub), "Expired");
}
