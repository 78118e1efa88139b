//! Writing the Tombstones of a member that has left, and deleting those whose time is up.

use crate::enrollment::live;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use lanyard_api::{
    cluster::{Cluster, FORCE_ANNOTATION},
    enrollment::{CLUSTER_LABEL, Enrollment},
    tombstone::{Tombstone, TombstoneSpec},
};
use lanyard_daemon::{
    ObjectKey,
    errors::{code, describe, found},
    read::{self, guarded},
};
use serde_json::json;
use std::time::Duration;

/// An agent that is connected reads its Tombstone within a minute.
const KEEP_FOR_CONNECTED_AGENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// `None` if the agent may be away: nobody knows for how long, and its grants stand until it has read the Tombstone.
pub fn keep_until(cluster: &Cluster, enrollment: &Enrollment, now: Timestamp) -> Option<Time> {
    let is_connected = cluster.is_ready() && enrollment.spec.revoked_at.is_none();
    if is_connected && !cluster.asks_for(FORCE_ANNOTATION) {
        now.checked_add(KEEP_FOR_CONNECTED_AGENT).ok().map(Time)
    } else {
        None
    }
}

/// Writes a Tombstone for each identity that the Enrollment's member may hold. This must be done before the Enrollment
/// is deleted or replaced, which would end the agent's ServiceAccount. `namespace` is the shim's own.
pub async fn write(
    client: &Client,
    namespace: &str,
    enrollment: &Enrollment,
    keep_until: Option<Time>,
) -> kube::Result<()> {
    let Some(subject) = enrollment.subject() else { return Ok(()) };
    let api = Api::<Tombstone>::all(client.clone());
    let member_id = enrollment.spec.member_id.clone();
    let spec = TombstoneSpec { cluster: subject.cluster.clone(), member_id, keep_until };
    for id in enrollment.spec.earlier_ids.iter().chain([&subject.id]) {
        let tombstone = Tombstone::new(&id.to_string(), spec.clone());
        match api.create(&PostParams::default(), &tombstone).await {
            Err(error) if code(&error) != Some(409) => return Err(error),
            _ => {}
        }
    }
    if enrollment.spec.service_account_namespace.as_deref() == Some(namespace) {
        adopt_account(client, &ObjectKey::new(namespace, &subject.service_account())).await?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    Done,
    NoTombstone,
}

/// Makes the identity's Tombstone the only owner of an agent's ServiceAccount, so that the account and its tokens last
/// exactly as long. The label goes too, or the account would count as a leftover of the next cluster with this name.
pub async fn adopt_account(client: &Client, account: &ObjectKey) -> kube::Result<Adoption> {
    // An agent's account is named `agent.CLUSTER.ID`.
    let id = account.name.rsplit('.').next().unwrap_or_default();
    let Some(tombstone) = read::get(&Api::<Tombstone>::all(client.clone()), id).await? else {
        return Ok(Adoption::NoTombstone);
    };
    let owner = json!({
        "apiVersion": Tombstone::api_version(&()), "kind": Tombstone::kind(&()), "name": id, "uid": tombstone.uid(),
    });
    let patch = Patch::Merge(json!({"metadata": {"ownerReferences": [owner], "labels": {CLUSTER_LABEL: null}}}));
    let accounts = guarded(&Api::<ServiceAccount>::namespaced(client.clone(), &account.namespace));
    found(accounts.patch(&account.name, &PatchParams::default(), &patch).await, &account.name)?;
    Ok(Adoption::Done)
}

pub async fn sweep(client: &Client) -> ! {
    loop {
        if let Err(error) = delete_expired(&Api::all(client.clone())).await {
            tracing::warn!(error = ?describe(&error), "cannot clear away expired Tombstones");
        }
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}

async fn delete_expired(api: &Api<Tombstone>) -> kube::Result<()> {
    for tombstone in live::list_decodable(api, &ListParams::default()).await? {
        if tombstone.spec.keep_until.as_ref().is_some_and(|until| until.0 < Timestamp::now()) {
            let name = tombstone.name_any();
            found(guarded(api).delete(&name, &DeleteParams::default()).await, &name)?;
        }
    }
    Ok(())
}

#[test]
fn a_tombstone_expires_only_if_its_agent_was_there_to_read_it() {
    use lanyard_api::{cluster::READY, conditions, identity::AgentId};
    let now = Timestamp::UNIX_EPOCH;
    for (ready, forced, revoked, expected) in [
        (true, false, false, Some(Time(now + KEEP_FOR_CONNECTED_AGENT))),
        (false, false, false, None),
        (true, true, false, None),
        (true, false, true, None),
    ] {
        let mut cluster = Cluster::new("east", Default::default());
        conditions::set(&mut cluster.status.get_or_insert_default().conditions, READY, ready, "Test", "", None);
        cluster.annotations_mut().insert(FORCE_ANNOTATION.into(), forced.to_string());
        let revoked_at = revoked.then_some(now);
        let spec = json!({"id": AgentId::of_key(b""), "memberID": "m", "joinToken": "t", "revokedAt": revoked_at});
        let enrollment = Enrollment::new("east", serde_json::from_value(spec).unwrap());
        assert_eq!(keep_until(&cluster, &enrollment, now), expected, "{ready} {forced} {revoked}");
    }
}
