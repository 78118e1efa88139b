//! What must hold at every moment, and what must hold once the fleet has settled.

use super::{CONFIG_MAPS, INTRUDER, MRAS, RBAC, STEADY, Soak, model::Access};
use crate::work::says;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher,
};
use lanyard_daemon::Mirror;
use lanyard_tests::{AuditMark, prelude::*};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio::task::JoinSet;

const BINDINGS: [(&str, &str); 2] = [("RoleBinding", "rolebindings"), ("ClusterRoleBinding", "clusterrolebindings")];

type Shared<T> = Arc<Mutex<BTreeSet<T>>>;

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// What a binding gives to users, other than those of Kubernetes' own bindings and of the run's copies.
fn access_in(binding: &Value) -> Vec<Access> {
    let users = binding["subjects"].as_array().into_iter().flatten().filter(|subject| subject["kind"] == "User");
    let users = users
        .map(|subject| text(&subject["name"]))
        .filter(|user| !user.starts_with("system:") && !user.starts_with("copy-"));
    users.map(|user| (user, text(&binding["roleRef"]["name"]), text(&binding["metadata"]["namespace"]))).collect()
}

async fn bindings(member: &Member) -> Result<Vec<Value>> {
    let [namespaced, cluster_wide] = BINDINGS.map(|(_, plural)| format!("{RBAC}/{plural}"));
    Ok([member.list(&namespaced).await?, member.list(&cluster_wide).await?].concat())
}

/// Sees every version of every binding through watches, and every deletion through the audit logs.
pub struct Witness {
    seen: [Shared<Access>; 2],
    marks: [AuditMark; 2],
    steady_bindings: Shared<String>,
    deletions: usize,
    _watches: JoinSet<()>,
}

impl Witness {
    pub fn new(soak: &Soak) -> Self {
        let (seen, steady_bindings): ([Shared<Access>; 2], Shared<String>) = Default::default();
        let mut watches = JoinSet::new();
        for (member, seen) in soak.members.iter().zip(&seen) {
            for (kind, _) in BINDINGS {
                let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("rbac.authorization.k8s.io", "v1", kind));
                let (api, seen, steady) =
                    (Api::all_with(member.client(), &resource), seen.clone(), steady_bindings.clone());
                let note = move |binding: DynamicObject| {
                    let access = access_in(&json!(binding));
                    if access.iter().any(|(user, ..)| user.starts_with(STEADY)) {
                        steady.lock().extend(binding.metadata.name);
                    }
                    seen.lock().extend(access);
                };
                watches.spawn(async move {
                    Mirror::default().follow(api, watcher::Config::default(), note, |_, _, _| {}).await
                });
            }
        }
        Self {
            seen,
            marks: soak.members.each_ref().map(|member| member.audit_mark()),
            steady_bindings,
            deletions: 0,
            _watches: watches,
        }
    }

    pub async fn check(&mut self, soak: &Soak) -> Result<()> {
        // Read before the members: an MRA that is gone claims that they have confirmed its revocation.
        let remaining: BTreeSet<_> =
            soak.hub.list(MRAS).await?.iter().map(|mra| text(&mra["metadata"]["name"])).collect();
        let gone: BTreeSet<_> = soak.model.deleted_mras.difference(&remaining).map(String::as_str).collect();
        for (at, member) in soak.members.iter().enumerate() {
            for access in self.seen[at].lock().iter().filter(|(user, ..)| user != INTRUDER) {
                ensure!(soak.model.ever_given(at, access), "no MRA ever gave {access:?} on member {at}");
            }
            for access in bindings(member).await?.iter().flat_map(access_in) {
                let mra = access.0.split(':').next().unwrap_or_default();
                ensure!(!gone.contains(mra), "{mra} is gone, and member {at} still has {access:?}");
            }
            let since = std::mem::replace(&mut self.marks[at], member.audit_mark());
            for write in member.writes(since, Member::AGENT)? {
                ensure!(!write.name.starts_with("copy-"), "the agent touched a copy: {write:?}");
                let is_wanted = match write.resource.as_str() {
                    "configmaps" => !soak.model.dropped.contains(&write.name),
                    _ => self.steady_bindings.lock().contains(&write.name),
                };
                ensure!(write.verb != "delete" || !is_wanted, "the agent deleted a wanted object: {write:?}");
                self.deletions += usize::from(write.verb == "delete" && write.resource != "secrets");
            }
        }
        Ok(())
    }

    /// Fails if the run gave the checks nothing to look at.
    pub fn summary(&self) -> Result<String> {
        let grants: usize = self.seen.iter().map(|seen| seen.lock().len()).sum();
        ensure!(
            grants > 2 && self.deletions > 0 && !self.steady_bindings.lock().is_empty(),
            "the run was too quiet to show anything"
        );
        Ok(format!("{grants} distinct grants and {} deletions checked", self.deletions))
    }
}

impl Soak {
    pub async fn wait_settled(&self) -> Result<()> {
        within(Duration::from_secs(150), "the fleet equals the model", || self.ensure_settled()).await
    }

    async fn ensure_settled(&self) -> Result<()> {
        let mras = self.hub.list(MRAS).await?;
        ensure!(mras.iter().map(|mra| text(&mra["metadata"]["name"])).eq(self.model.mras.keys().cloned()), "{mras:#?}");
        for (mra, model) in mras.iter().zip(self.model.mras.values()) {
            ensure!(says(mra, "Ready", "True") == model.selects_something_everywhere(&self.model.tiers), "{mra:#}");
        }
        for (at, member) in self.members.iter().enumerate() {
            let (has, wanted) =
                (bindings(member).await?.iter().flat_map(access_in).collect(), self.model.access_now(at));
            ensure!(wanted == has, "member {at} differs in {:?}", wanted.symmetric_difference(&has));

            let objects = member.list(CONFIG_MAPS).await?;
            let objects = objects.iter().map(|object| (text(&object["metadata"]["name"]), text(&object["data"]["k"])));
            let has: BTreeMap<_, _> = objects.filter(|(name, _)| name.starts_with("object-")).collect();
            let wanted: BTreeMap<_, _> =
                self.model.works[at].values().flatten().map(|(k, v)| (k.clone(), v.clone())).collect();
            ensure!(has == wanted, "member {at} has {has:?}, not {wanted:?}");

            let works = self.hub.list(&self.works(at).collection()).await?;
            ensure!(
                works.len() == self.model.works[at].len() && works.iter().all(|work| says(work, "Applied", "True")),
                "{works:#?}"
            );
            let cluster = self.hub.get(&member.cluster_path()).await?;
            ensure!(cluster["status"]["orphans"].is_null(), "{cluster:#}");
            for (path, version) in &self.foreign[at] {
                ensure!(member.get(path).await?["metadata"]["resourceVersion"] == *version, "{path} was changed");
            }
        }
        Ok(())
    }
}
