//! Finding our objects again when the ledger has lost them.

use super::{Engine, Kind, Live, Owner, Rules, Wanted, object::text};
use kube::{Api, api::ListParams};
use lanyard_api::markers::MANAGED_LABEL;
use serde_json::Value;
use std::sync::Arc;

impl<R: Rules> Engine<R> {
    /// Claims for `owner` each object of this kind that is provably ours and that the ledger does not know.
    pub async fn claim_strays(&self, owner: &Owner, kind: &Arc<Kind>) -> kube::Result<()> {
        let api = Api::<Live>::all_with(self.client.clone(), &kind.resource);
        let mut params = ListParams::default().labels(&format!("{MANAGED_LABEL}={}", R::LABEL)).limit(100);
        loop {
            let page = api.list(&params).await?;
            for live in page.items {
                let id = kind.id(text(&live.json, "/metadata/namespace"), text(&live.json, "/metadata/name"));
                if self.claims.ledger.get(id.key()).is_none() && self.is_ours(id.key(), None, &live) {
                    self.claims.claim(owner, &Wanted::new(kind.clone(), id, Value::Null, false));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}
