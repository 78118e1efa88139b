//! The Tombstones that a member left on the hub.

use crate::install::progress::say;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams},
};
use lanyard_api::{ClusterName, markers::GRANT_OWNER, tombstone::Tombstone};
use lanyard_daemon::{
    errors::{describe, found},
    read::{self, guarded},
};

/// The cluster has left by now, so a failure here is reported and does not fail the command.
pub struct Tombstones<'a> {
    pub hub: &'a Client,
    pub cluster: &'a ClusterName,
    /// The UID of the member's kube-system namespace.
    pub member_id: Option<String>,
}

impl Tombstones<'_> {
    /// Says what a forced departure means for the member's grants.
    pub async fn explain(&self) {
        let by_hand = format!("uninstall its agent, or run `kubectl delete clusterrole {GRANT_OWNER}` there");
        match self.names().await {
            Ok(names) if names.is_empty() => say(format_args!(
                "[force] the hub has no Tombstone for this member, so if it still exists it keeps its grants: {by_hand}"
            )),
            Ok(names) => {
                say("[force] if the member still exists, its agent revokes every grant when it next reaches the hub");
                say(format_args!(
                    "[force] that needs an agent newer than 0.1.0 whose credential has not expired; otherwise {by_hand}"
                ));
                say(format_args!(
                    "[force] once the member is gone for good: kubectl delete tombstone {}",
                    names.join(" ")
                ));
            }
            Err(error) => say(format_args!(
                "[force] cannot tell whether the member will learn that it has left ({}). To revoke its grants, {by_hand}",
                describe(&error)
            )),
        }
    }

    /// For a member whose agent and grants are gone, so that nobody is left to read them.
    pub async fn delete(&self) {
        let delete_all = async {
            let api = guarded(&Api::<Tombstone>::all(self.hub.clone()));
            for name in self.names().await? {
                found(api.delete(&name, &DeleteParams::default()).await, &name)?;
                say(format_args!("[hub] deleted the Tombstone {name}"));
            }
            kube::Result::<()>::Ok(())
        };
        if let Err(error) = delete_all.await {
            say(format_args!("[hub] cannot delete the member's Tombstones: {}", describe(&error)));
        }
    }

    async fn names(&self) -> kube::Result<Vec<String>> {
        let listing = read::list(&Api::<Tombstone>::all(self.hub.clone()), &ListParams::default()).await?;
        for undecodable in &listing.undecodable {
            say(format_args!("[hub] {undecodable}"));
        }
        let is_own = |tombstone: &&Tombstone| {
            tombstone.spec.cluster == *self.cluster && self.member_id.as_ref() == Some(&tombstone.spec.member_id)
        };
        Ok(listing.items.iter().filter(is_own).map(ResourceExt::name_any).collect())
    }
}
