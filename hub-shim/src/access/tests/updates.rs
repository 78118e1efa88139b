//! Which writes a change leads to, and when.

use super::*;
use crate::access::no_cluster::{Edit, needed_edit};
use lanyard_api::permission::{ClusterPermissionSpec, VALIDATION};

fn queued(effects: Vec<Effect>) -> Vec<String> {
    let keys = effects.into_iter().filter_map(|effect| match effect {
        Effect::Fanout(fanout::Effect::Enqueue(lane, key)) => Some(format!("{lane:?} {}", key.cluster)),
        Effect::Fanout(_) => None,
        Effect::EnqueueAssignment(key) => Some(key.to_string()),
    });
    keys.collect()
}

#[test]
fn a_relabelled_cluster_queues_its_own_permission_and_the_status() {
    let selection = json!({"type": "labelSelector", "labelSelector": {"matchLabels": {"env": "dev"}}});
    let mra = with(ana_on(&[]), |mra| mra["spec"]["roleAssignments"][0]["clusterSelection"] = selection);
    let in_env = |env: &str| Some(Member { labels: [("env".to_owned(), env.to_owned())].into(), ..ready() });
    let mut hub = Hub::new(&mra, None);
    hub.set_member("west", in_env("dev"));
    hub.update();
    assert!(queued(hub.set_member("east", in_env("prod"))).is_empty());
    assert_eq!(queued(hub.set_member("east", in_env("dev"))), ["Creations east", "team/m"]);
    assert!(queued(hub.set_member("east", in_env("dev"))).is_empty());
}

#[test]
fn a_status_write_queues_no_permission() {
    let mut hub = Hub::new(&ana_on(&["east"]), None);
    let mra = with(hub.mra.clone(), |mra| mra["status"] = json!({"conditions": [condition("Ready", "False", "R", 1)]}));
    assert_eq!(queued(hub.set_mra(&mra)), ["team/m"]);
}

#[test]
fn a_refused_spec_changes_nothing_until_it_is_deleted() {
    let refused = mra("ana", json!([view("a", &["east"], &[])]));
    let mut hub = Hub::new(&refused, Some(confirmed(&ana_on(&["east"]))));
    assert!([Lane::Removals, Lane::Updates, Lane::Creations].into_iter().all(|lane| hub.start_write(lane).is_none()));
    hub.set_mra(&deleted(refused));
    assert!(matches!(hub.start_write(Lane::Removals), Some(Step::Delete { .. })));
}

#[test]
fn a_deleted_mra_keeps_its_finalizer_until_the_last_permission_is_gone() {
    let mra = ana_on(&["east"]);
    let mut hub = Hub::new(&deleted(mra.clone()), Some(deleted(confirmed(&mra))));
    assert!(matches!(hub.update().action, Action::WriteStatus(_)));
    hub.set_permission(None);
    assert_eq!(hub.update_after(Duration::ZERO).action, Action::RemoveFinalizer);
}

#[test]
fn a_permission_that_went_with_its_namespace_is_no_confirmation_even_after_a_restart() {
    let mra = ana_on(&["east"]);
    let mut hub = Hub::new(&deleted(mra.clone()), Some(deleted(confirmed(&mra))));
    hub.state.apply(Input::Namespace(east(), NamespacePhase::Terminating));
    assert!(hub.start_write(Lane::Removals).is_none());
    assert_eq!(hub.status().lost_permissions.clusters, [east()]);
    assert!(matches!(hub.start_write(Lane::Removals), Some(Step::RemoveFinalizer { .. })));

    let too_many = with(hub.mra.clone(), |mra| mra["status"]["lostPermissions"] = json!({"tooMany": true}));
    for stored in [&hub.mra, &too_many] {
        let mut restarted = Hub::new(stored, None);
        assert_ne!(restarted.update().action, Action::RemoveFinalizer);
        let Some(Step::Create(content)) = restarted.start_write(Lane::Creations) else { panic!("nothing is created") };
        assert_eq!(content.source.spec(), ClusterPermissionSpec::default());
    }
}

#[test]
fn counts_are_written_once_a_second_and_a_new_phase_at_once() {
    let mra = ana_on(&["east", "west"]);
    let mut hub = Hub::new(&mra, Some(unreported(&mra)));
    let soon = Duration::from_millis(100);
    hub.set_member("west", Some(ready()));
    hub.update();

    hub.set_permission(Some(confirmed(&mra)));
    let update = hub.update_after(soon);
    assert_eq!(update.action, Action::Wait(Duration::from_millis(900)));
    assert!(update.events.is_empty());

    hub.set_member("west", None);
    let update = hub.update_after(soon);
    assert!(matches!(update.action, Action::WriteStatus(_)));
    assert_eq!(update.events.len(), 1);
}

#[test]
fn a_hand_written_permission_says_so_only_while_it_has_no_cluster() {
    let marked_at = |generation| {
        let conditions = [condition(VALIDATION, "False", reason::NO_SUCH_CLUSTER, generation)];
        json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}})
    };
    let unmarked = json!({"metadata": {"generation": 2}});
    for (object, without_cluster, with_cluster) in [
        (unmarked.clone(), Some(Edit::Set), None),
        (marked_at(1), Some(Edit::Set), Some(Edit::Remove)),
        (marked_at(2), None, Some(Edit::Remove)),
        (deleted(unmarked), None, None),
    ] {
        let permission = Permission::of(&serde_json::from_value(object.clone()).unwrap());
        assert_eq!(needed_edit(&permission, false), without_cluster, "{object}");
        assert_eq!(needed_edit(&permission, true), with_cluster, "{object}");
    }
}
