//! Deleting JoinTokens that expired long ago.

use super::live;
use jiff::{SignedDuration, Timestamp};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams},
};
use lanyard_api::token::JoinToken;
use lanyard_daemon::{
    errors::{describe, found},
    read::guarded,
};
use std::time::Duration;

/// How long an expired JoinToken stays, to show who used it.
const KEEP_EXPIRED: SignedDuration = SignedDuration::from_hours(7 * 24);

pub async fn sweep(client: &Client) -> ! {
    loop {
        if let Err(error) = delete_long_expired(&Api::all(client.clone())).await {
            tracing::warn!(error = ?describe(&error), "cannot clear away expired JoinTokens");
        }
        tokio::time::sleep(Duration::from_hours(1)).await;
    }
}

async fn delete_long_expired(api: &Api<JoinToken>) -> kube::Result<()> {
    for token in live::list_decodable(api, &ListParams::default()).await? {
        if Timestamp::now().duration_since(token.spec.expires_at.0) > KEEP_EXPIRED {
            let name = token.name_any();
            found(guarded(api).delete(&name, &DeleteParams::default()).await, &name)?;
        }
    }
    Ok(())
}
