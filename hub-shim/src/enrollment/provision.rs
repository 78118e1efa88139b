//! Bringing one cluster's hub objects in line with its Enrollment, and then answering its requests.

use super::{
    Enroller,
    answer::Pending,
    kept::{Kind, Wanted},
    live, policy,
    request::Purpose,
    rights,
};
use crate::departure::tombstones::{self, Adoption};
use anyhow::Context;
use kube::api::{Patch, PatchParams, PostParams};
use lanyard_api::{
    ClusterName,
    cluster::{Cluster, ClusterSpec, DEPARTURE_FINALIZER},
    enrollment::Enrollment,
};
use lanyard_daemon::{Next, ObjectKey, errors::code, read::guarded};
use serde_json::json;

impl Enroller {
    pub(super) async fn provision(&self, name: ClusterName) -> anyhow::Result<Next> {
        let key = ObjectKey::cluster_scoped(name.as_str());
        let requests = self
            .requests
            .pending(|it| it.request.subject.cluster == name && (it.is_admitted() || it.request.join().is_none()));
        let stays =
            || self.context.clusters.get(&key).is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none());
        let mirrored = self.enrollments.get(&key);
        let lacks_any = stays() && mirrored.as_ref().is_some_and(|enrollment| !self.lacking(enrollment).is_empty());
        if requests.is_empty() && !lacks_any && self.surplus(&name, mirrored.as_deref()).is_empty() {
            return Ok(Next::Done);
        }

        // A mirror that lags must neither hand back rights that were just revoked nor end a ServiceAccount.
        let enrollment = self.live::<Enrollment>(name.as_str()).await?;
        for (kind, key) in self.surplus(&name, enrollment.as_ref()) {
            self.remove(kind, &key).await.with_context(|| format!("delete {kind:?} {key}"))?;
        }
        let mut joins = Vec::<&Pending>::new();
        let mut renewed = Ok(());
        for pending in &requests {
            match &pending.request.purpose {
                Purpose::Renewal { user, .. } => {
                    renewed = renewed.and(self.renew(pending, user, enrollment.as_ref()).await)
                }
                Purpose::Join(join)
                    if enrollment.as_ref().is_some_and(|it| policy::is_enrolled(&pending.request, join, it)) =>
                {
                    joins.push(pending);
                }
                Purpose::Join(_) => self.judge_again(pending),
            }
        }
        let Some(enrollment) = enrollment else { return renewed.map(|()| Next::Done) };

        // Only a join makes a Cluster: one that is missing at any other time was taken away on purpose.
        let is_member = if joins.is_empty() {
            stays()
        } else {
            self.make_cluster(&name, &enrollment).await.context("make the Cluster")?
        };
        if is_member {
            for wanted in self.lacking(&enrollment) {
                self.kept.make(&wanted).await.with_context(|| format!("make {:?} {}", wanted.kind, wanted.key))?;
            }
            // The namespace's deletion brings this cluster back into the queue.
            if !self.kept.is_terminating(&name.namespace()) {
                for pending in joins {
                    self.approve(pending).await?;
                }
            }
        } else {
            joins.into_iter().for_each(|pending| self.judge_again(pending));
        }
        renewed.map(|()| Next::Done)
    }

    async fn remove(&self, kind: Kind, key: &ObjectKey) -> kube::Result<()> {
        if kind == Kind::ServiceAccount && tombstones::adopt_account(&self.context.client, key).await? == Adoption::Done
        {
            return Ok(());
        }
        self.kept.remove(kind, key).await
    }

    async fn renew(&self, pending: &Pending, user: &str, enrollment: Option<&Enrollment>) -> anyhow::Result<()> {
        match policy::renewal(&pending.request, user, enrollment) {
            Ok(()) => self.approve(pending).await,
            Err(refusal) => Ok(self.deny(&pending.handle, &refusal).await?),
        }
    }

    fn judge_again(&self, pending: &Pending) {
        pending.set_admitted(false);
        if let Some(join) = pending.request.join() {
            self.tokens.add(join.token.clone());
        }
    }

    fn lacking(&self, enrollment: &Enrollment) -> Vec<Wanted> {
        let mut wanted =
            if enrollment.metadata.deletion_timestamp.is_none() { rights::wanted(enrollment) } else { Vec::new() };
        wanted.retain(|it| !self.kept.is_as_wanted(it) && !self.kept.is_terminating(&it.key.namespace));
        wanted
    }

    /// The rights of an identity that is revoked or gone, and the ServiceAccounts of all but the present one. A revoked
    /// identity keeps its account, with no rights, so that it can still learn of a departure.
    fn surplus(&self, name: &ClusterName, enrollment: Option<&Enrollment>) -> Vec<(Kind, ObjectKey)> {
        let valid = enrollment.filter(|enrollment| enrollment.user_name().is_some());
        let account = enrollment.and_then(Enrollment::subject).map(|subject| subject.service_account());
        let rights =
            rights::places(name).into_iter().filter(|(kind, key)| valid.is_none() && self.kept.has(*kind, key));
        let accounts = self.kept.accounts_of(name).into_iter().filter(|key| Some(&key.name) != account.as_ref());
        rights.chain(accounts.map(|key| (Kind::ServiceAccount, key))).collect()
    }

    /// False if the Cluster is being deleted.
    async fn make_cluster(&self, name: &ClusterName, enrollment: &Enrollment) -> kube::Result<bool> {
        let (api, id) = (self.api::<Cluster>(), Some(enrollment.spec.member_id.clone()));
        let mut cluster = Cluster::new(name.as_str(), ClusterSpec { id: id.clone(), ..ClusterSpec::default() });
        cluster.metadata.labels = Some(enrollment.spec.initial_labels.clone());
        cluster.metadata.finalizers = Some(vec![DEPARTURE_FINALIZER.to_owned()]);
        match api.create(&PostParams::default(), &cluster).await {
            Err(error) if code(&error) == Some(409) => {}
            created => return created.map(|_| true),
        }
        let existing = guarded(&api).get(name.as_str()).await.and_then(live::decoded)?;
        let stays = existing.metadata.deletion_timestamp.is_none();
        if stays && existing.spec.id != id {
            let patch = Patch::Merge(json!({"spec": {"id": id}}));
            guarded(&api).patch(name.as_str(), &PatchParams::default(), &patch).await?;
        }
        Ok(stays)
    }
}
