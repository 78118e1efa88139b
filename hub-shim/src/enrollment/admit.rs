//! Claiming a token's uses and the clusters' names. All the joins that wait on a token share one write to it.

use super::{
    CONCURRENCY, Enroller,
    answer::Pending,
    live,
    policy::{self, Admission, Facts, Succession},
    request::{Join, Refusal},
};
use crate::departure::tombstones;
use anyhow::Context;
use futures::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
    core::PartialObjectMeta,
};
use lanyard_api::{
    cluster::Cluster,
    enrollment::{Enrollment, EnrollmentSpec},
    identity::Mode,
    token::{JoinToken, TokenId, Use},
};
use lanyard_daemon::{
    Next, ObjectKey,
    errors::{describe, found},
    mirror::Version,
    read::{self, Guarded, guarded},
};
use serde_json::json;
use std::{collections::HashSet, time::Duration};

/// How long an expired JoinToken stays, to show who used it.
const KEEP_EXPIRED: SignedDuration = SignedDuration::from_hours(7 * 24);

struct Decision<'a> {
    pending: &'a Pending,
    join: &'a Join,
    existing: Option<Enrollment>,
    verdict: Result<Admission, Refusal>,
}

impl Enroller {
    pub(super) async fn admit(&self, id: TokenId) -> anyhow::Result<Next> {
        let waiting =
            self.requests.pending(|it| !it.is_admitted() && it.request.join().is_some_and(|join| join.token == id));
        if waiting.is_empty() {
            return Ok(Next::Done);
        }
        let mut token = match read::get(&self.api::<JoinToken>(), id.as_str()).await? {
            Some(Guarded::Decoded(token)) if token.metadata.deletion_timestamp.is_none() => Some(token),
            Some(Guarded::Undecodable(undecodable)) => {
                let message = format!("{undecodable}: make a new token with `lanyard token create`");
                let refusal = Refusal { reason: "TokenUnreadable", message };
                for pending in &waiting {
                    self.deny(&pending.handle, &refusal).await?;
                }
                return Ok(Next::Done);
            }
            _ => None,
        };
        let (mut decisions, mut taken) = (Vec::new(), HashSet::new());
        for pending in &waiting {
            let (subject, Some(join)) = (&pending.request.subject, pending.request.join()) else { continue };
            let claims = [("name", subject.cluster.as_str()), ("member", join.member_id.as_str())];
            if claims.iter().any(|claim| taken.contains(claim)) {
                // Judged in the next round, when its rival's Enrollment exists.
                continue;
            }
            let decision = self.decide(pending, join, token.as_ref()).await?;
            if let (Ok(Admission::ClaimUse), Some(token)) = (&decision.verdict, &mut token) {
                let (cluster, id, request) = (subject.cluster.clone(), subject.id.clone(), pending.request.uid.clone());
                token.spec.used_by.push(Use { cluster, id, request });
            }
            if decision.verdict.is_ok() {
                taken.extend(claims);
            }
            decisions.push(decision);
        }
        if let Some(token) = token.as_ref().filter(|_| decisions.iter().any(|it| it.verdict == Ok(Admission::ClaimUse)))
        {
            let patch = json!({"metadata": {"resourceVersion": token.resource_version()}, "spec": {"usedBy": token.spec.used_by}});
            let patched = guarded(&self.api::<PartialObjectMeta<JoinToken>>())
                .patch(id.as_str(), &PatchParams::default(), &Patch::Merge(patch))
                .await;
            patched.context("claim a use of the token")?;
        }
        let next = if decisions.len() < waiting.len() { Next::Retry } else { Next::Done };
        let steps: Vec<_> = decisions.into_iter().map(|it| self.carry_out(it, token.as_ref()).boxed()).collect();
        let results: Vec<_> = futures::stream::iter(steps).buffer_unordered(CONCURRENCY).collect().await;
        results.into_iter().collect::<anyhow::Result<()>>().map(|()| next)
    }

    async fn decide<'a>(
        &self,
        pending: &'a Pending,
        join: &'a Join,
        token: Option<&JoinToken>,
    ) -> kube::Result<Decision<'a>> {
        let key = ObjectKey::cluster_scoped(pending.request.subject.cluster.as_str());
        // A mirror that lags must not cause a denial. If it misses an Enrollment, the create fails instead.
        let (existing, cluster) =
            match self.enrollments.get(&key).is_some() || self.context.clusters.get(&key).is_some() {
                true => tokio::try_join!(self.live::<Enrollment>(&key.name), self.live::<Cluster>(&key.name))?,
                false => (None, None),
            };
        let member_name = self.members.lock().get(&join.member_id).cloned();
        let id = ObjectKey::cluster_scoped(&pending.request.subject.id.to_string());
        let facts = Facts {
            mode: self.context.options.enrollment.identity,
            token: token.map(|token| &token.spec),
            enrollment: existing.as_ref(),
            cluster: cluster.as_ref(),
            member_name: member_name.as_deref(),
            has_tombstone: self.tombstones.get(&id).is_some(),
            is_pending: &|uid| !self.requests.pending(|other| other.request.uid == uid).is_empty(),
        };
        let verdict = policy::join(&pending.request, join, facts);
        Ok(Decision { pending, join, existing, verdict })
    }

    async fn carry_out(&self, decision: Decision<'_>, token: Option<&JoinToken>) -> anyhow::Result<()> {
        let Decision { pending, join, existing, verdict } = decision;
        let request = &pending.request;
        match verdict {
            Err(refusal) => return Ok(self.deny(&pending.handle, &refusal).await?),
            Ok(Admission::Provision) => {}
            Ok(Admission::ClaimUse | Admission::Enroll) => {
                let mut earlier_ids = Vec::new();
                if let Some(old) = &existing {
                    match policy::succession(old, &request.subject.id, &join.member_id) {
                        Succession::SameMember { earlier_ids: ids } => earlier_ids = ids,
                        Succession::OtherMember => {
                            let written = tombstones::write(&self.context.client, self.namespace(), old, None).await;
                            written.context("write the replaced member's Tombstone")?;
                        }
                    }
                }
                let spec = EnrollmentSpec {
                    id: request.subject.id.clone(),
                    earlier_ids,
                    member_id: join.member_id.clone(),
                    join_token: join.token.to_string(),
                    initial_labels: token.map(|token| token.spec.labels.clone()).unwrap_or_default(),
                    service_account_namespace: (request.mode() == Mode::ServiceAccount)
                        .then(|| self.namespace().into()),
                    revoked_at: None,
                };
                self.enroll(request.subject.cluster.as_str(), spec, existing).await.context("write the Enrollment")?;
            }
        }
        pending.set_admitted(true);
        self.clusters.add(request.subject.cluster.clone());
        Ok(())
    }

    async fn enroll(&self, name: &str, spec: EnrollmentSpec, existing: Option<Enrollment>) -> kube::Result<()> {
        let (api, params) = (self.api::<Enrollment>(), PostParams::default());
        let mut written = match &existing {
            Some(old) => {
                // One empty entry clears the stored managedFields, which could keep the answer from decoding.
                let mut metadata = old.metadata.clone();
                metadata.managed_fields = Some(vec![Default::default()]);
                api.replace(name, &params, &Enrollment { spec, metadata }).await?
            }
            None => api.create(&params, &Enrollment::new(name, spec)).await?,
        };
        written.metadata.managed_fields = None;
        let key = ObjectKey::cluster_scoped(name);
        self.enrollments.record(key.clone(), Version::of(&written.metadata), written);
        self.index_member(name, existing.as_ref(), self.enrollments.get(&key).as_deref());
        Ok(())
    }

    pub(super) async fn sweep_tokens(&self) -> ! {
        loop {
            if let Err(error) = delete_long_expired(&self.api()).await {
                tracing::warn!(error = ?describe(&error), "cannot clear away expired JoinTokens");
            }
            tokio::time::sleep(Duration::from_hours(1)).await;
        }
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
