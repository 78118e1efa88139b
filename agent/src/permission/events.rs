//! What the member's log and Events say about changes to grants.

use crate::{
    Context,
    apply::{Change, Claimed, Kind, Leftover, ObjectId},
    context::COMPONENT,
};
use k8s_openapi::api::core::v1::ObjectReference;
use lanyard_daemon::events::{self, Severity};

pub fn record_change(context: &Context, claimed: &Claimed, change: &Change) {
    let (wanted, permission) = (claimed.wanted(), claimed.owner());
    match change {
        Change::None => {}
        Change::Applied => tracing::info!(object = ?wanted.id.to_string(), permission, "granted"),
        Change::Deleted | Change::DeletedAfterTimeout => record_revocation(permission, &wanted.id),
        Change::Repaired(uid) => {
            let message =
                format!("It was changed or deleted, and is back as the ClusterPermission {permission} has it");
            warn(context, reference(&wanted.kind, &wanted.id, uid), "DriftRepaired", &message);
        }
    }
}

pub fn record_revocation(permission: &str, id: &ObjectId) {
    tracing::info!(object = ?id.to_string(), permission, "revoked");
}

pub fn record_deleted_leftover(context: &Context, leftover: &Leftover) {
    tracing::warn!(object = ?leftover.id.to_string(), "revoked, because no ClusterPermission wants it");
    let message = "Lanyard once made an object of this name. No ClusterPermission wants it now, so it was deleted";
    warn(context, reference(&leftover.kind, &leftover.id, &leftover.uid), "LeftoverRevoked", message);
}

fn warn(context: &Context, about: ObjectReference, reason: &'static str, message: &str) {
    events::record(&context.member.client(), COMPONENT, about, Severity::Warning, reason, message);
}

fn reference(kind: &Kind, id: &ObjectId, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(kind.resource.api_version.clone()),
        kind: Some(id.kind.clone()),
        namespace: kind.namespaced.then(|| id.namespace.clone()),
        name: Some(id.name.clone()),
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    }
}
