//! Learning from the hub that this cluster has left the fleet.

use super::Keeper;
use crate::{
    Membership,
    identity::{Failure, credential::Credential, hub},
};
use kube::{Api, Client};
use lanyard_api::{identity::Subject, tombstone::Tombstone};
use lanyard_daemon::read::{self, Guarded};

/// Only this identity's own Tombstone counts. A hub that is down, half restored or misconfigured refuses agents too,
/// and must not make the whole fleet revoke its grants.
fn says_departed(answer: &kube::Result<Option<Guarded<Tombstone>>>, subject: &Subject) -> bool {
    matches!(answer, Ok(Some(Guarded::Decoded(tombstone))) if tombstone.is_for(subject))
}

impl Keeper<'_> {
    /// `client` must use the stored credential.
    pub(super) async fn look_for_tombstone(&mut self, client: Client) {
        let Some(Credential { subject, .. }) = &self.identity.credential else { return };
        let answer = read::get(&Api::all(client), &subject.id.to_string()).await;
        if says_departed(&answer, subject) {
            self.identity.notes.departed_at = Some(self.hub_time());
            // At once: the revocation does not wait until this is stored.
            self.announce_departure();
        }
    }

    /// For a credential, or an address, that the rest of the agent does not use.
    pub(super) async fn look_for_tombstone_with(&mut self, credential: &Credential) {
        if let Ok(link) = credential.config().and_then(hub::connect) {
            self.look_for_tombstone(link.client()).await;
        }
    }

    pub(super) fn has_departed(&self) -> bool {
        self.identity.membership() == Membership::Departed
    }

    pub(super) fn departure(&self) -> Option<Failure> {
        let credential = self.identity.credential.as_ref().filter(|_| self.has_departed())?;
        Some(Failure::departed(&credential.subject.cluster))
    }

    pub(super) fn announce_departure(&self) {
        self.context
            .membership
            .send_if_modified(|now| std::mem::replace(now, Membership::Departed) != Membership::Departed);
    }
}

#[test]
fn only_the_identitys_own_tombstone_means_that_it_has_left() {
    use lanyard_api::identity::AgentId;
    use serde_json::{Value, json};
    let subject = Subject { cluster: "east".parse().unwrap(), id: AgentId::of_key(b"own") };
    let object = |object: Value| Ok(Some(serde_json::from_str(&object.to_string()).unwrap()));
    let tombstone = |id: &AgentId, cluster: &str| {
        object(json!({"metadata": {"name": id}, "spec": {"cluster": cluster, "memberID": "m"}}))
    };
    let error = |code: u16| Err(kube::Error::Api(serde_json::from_value(json!({"code": code})).unwrap()));
    for (answer, expected) in [
        (tombstone(&subject.id, "east"), true),
        (tombstone(&subject.id, "west"), false),
        (tombstone(&AgentId::of_key(b"other"), "east"), false),
        (object(json!({"kind": "Status", "metadata": {}, "code": 200})), false),
        (Ok(None), false),
        (error(401), false),
        (error(403), false),
        (error(404), false),
        (error(500), false),
    ] {
        assert_eq!(says_departed(&answer, &subject), expected, "{answer:?}");
    }
}
