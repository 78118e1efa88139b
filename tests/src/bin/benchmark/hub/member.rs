//! A simulated member. The hub sees an agent's join, certificate, watches, heartbeat and reports; there is no API
//! server behind them, so every grant is confirmed at once.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};
use lanyard_agent::identity::{Applicant, Key, enroll};
use lanyard_agent::status::{Heartbeat, MemberHealth};
use lanyard_api::cluster::{Cluster, READY};
use lanyard_api::identity::{HubAddress, Trust, hub_info};
use lanyard_api::permission::{
    self, ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus, ObjectStatus, ResourceStatus, reason,
};
use lanyard_api::raw::Raw;
use lanyard_api::token::Token;
use lanyard_api::work::Work;
use lanyard_api::{ClusterName, conditions};
use lanyard_daemon::discovery::{Endpoint, check_hub};
use lanyard_daemon::{Cache, Next, ObjectKey, Queue, ReloadableClient, write};
use lanyard_tests::prelude::*;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// The ClusterPermission that the floor writes and answers by itself.
pub const FLOOR: &str = "floor";
/// As the agent's `--hub-check-interval`.
const HUB_CHECK: Duration = Duration::from_secs(30);
const RETRY_CAP: Duration = Duration::from_secs(8);

pub type Permission = Raw<ClusterPermission>;

pub struct Invitation {
    pub server: HubAddress,
    pub trust: Trust,
    pub token: Token,
}

impl Invitation {
    pub async fn check(&self) -> Result<Endpoint> {
        let ca = check_hub(&self.server, &self.trust, Some(&self.token)).await?;
        Ok(Endpoint { server: self.server.clone(), ca })
    }
}

pub struct Simulated {
    pub name: ClusterName,
    pub permissions: Api<Permission>,
    _task: AbortOnDropHandle<()>,
}

impl Simulated {
    /// Returns once its watches are open and its Cluster is Ready.
    pub async fn join(invitation: &Invitation, index: usize) -> Result<Self> {
        let (name, key): (ClusterName, _) = (format!("member-{index}").parse()?, Key::generate()?);
        let what = format!("{name} joins");
        let config = eventually(&what, || async {
            let member_id = format!("00000000-0000-4000-8000-{index:012x}");
            let applicant = Applicant { cluster: name.clone(), member_id, key: key.clone() };
            Ok(enroll(&invitation.check().await?, &invitation.token, applicant).await?)
        });
        let link = ReloadableClient::new(config.await?)?;
        let permissions = Api::namespaced(link.client(), &name.namespace());
        let agent = Arc::new(Agent {
            name: name.clone(),
            link,
            api: permissions.clone(),
            owed: Cache::default(),
            works: Cache::default(),
            ready: watch::Sender::new(false),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(agent.clone().run()));
        let mut ready = agent.ready.subscribe();
        let up = async {
            tokio::join!(agent.owed.synced(), agent.works.synced());
            // Not in the join, which would keep the value locked against its writer.
            let _ = ready.wait_for(|ready| *ready).await;
        };
        tokio::time::timeout(Duration::from_secs(120), up).await.with_context(|| format!("{name} is not Ready"))?;
        Ok(Self { name, permissions, _task: task })
    }
}

struct Agent {
    name: ClusterName,
    link: ReloadableClient,
    api: Api<Permission>,
    /// Each ClusterPermission that waits for an answer.
    owed: Cache<Option<Permission>>,
    works: Cache<()>,
    ready: watch::Sender<bool>,
}

impl Agent {
    async fn run(self: Arc<Self>) {
        let works = Api::<Raw<Work>>::namespaced(self.link.client(), &self.name.namespace());
        tokio::select! {
            never = Heartbeat::new(self.link.clone(), self.name.clone()).run(|_| ()) => never,
            never = self.works.watch(works, Config::default(), drop, |_, _, _| ()) => never,
            never = self.answer_permissions() => never,
            never = self.keep_ready() => never,
            never = self.check_credential() => never,
        }
    }

    async fn answer_permissions(&self) -> ! {
        let queue = Queue::new(RETRY_CAP);
        let if_owed = |permission: Permission| {
            let (meta, status) = (&permission.metadata, permission.status::<ClusterPermissionStatus>());
            let is_confirmed = conditions::current(&status.conditions, permission::APPLIED, meta.generation).is_some();
            (permission.name_any() != FLOOR && (meta.deletion_timestamp.is_some() || !is_confirmed))
                .then_some(permission)
        };
        let answer = |key: ObjectKey| async move {
            if let Some(Some(permission)) = self.owed.get(&key).as_deref() {
                answer(&self.api, permission).await?;
            }
            Ok(Next::Done)
        };
        let changed = |key: &ObjectKey, _: Option<&_>, _: Option<&_>| queue.add(key.clone());
        tokio::select! {
            never = self.owed.watch(self.api.clone(), Config::default(), if_owed, changed) => never,
            never = queue.run("ClusterPermission", 8, answer) => never,
        }
    }

    async fn keep_ready(&self) -> ! {
        let (api, cache, queue) = (&Api::<Cluster>::all(self.link.client()), &Cache::default(), Queue::new(RETRY_CAP));
        let report = |key: ObjectKey| async move {
            let cluster: Arc<Cluster> = cache.get(&key).context("the Cluster is gone")?;
            let mut status = cluster.status.clone().unwrap_or_default();
            if !conditions::is_true(&status.conditions, READY) {
                MemberHealth::Ready { version: "simulated".into() }.write_to(&mut status);
                write::status(api, &cluster.metadata, &status).await?;
            }
            self.ready.send_replace(true);
            Ok(Next::Done)
        };
        let own = Config::default().fields(&format!("metadata.name={}", self.name));
        tokio::select! {
            never = cache.watch(api.clone(), own, |cluster| cluster, |key, _, _| queue.add(key.clone())) => never,
            never = queue.run("cluster status", 1, report) => never,
        }
    }

    /// Only for the load that an agent's checks put on the hub, so the answers do not matter.
    async fn check_credential(&self) -> ! {
        let clusters = Api::<PartialObjectMeta<Cluster>>::all(self.link.client());
        let config_maps = Api::<ConfigMap>::namespaced(self.link.client(), hub_info::NAMESPACE);
        loop {
            let _ = clusters.get_metadata(self.name.as_str()).await;
            let _ = config_maps.get(hub_info::CLUSTER_INFO).await;
            tokio::time::sleep(HUB_CHECK.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
        }
    }
}

/// The one write with which an agent confirms a grant or a revocation.
pub async fn answer(api: &Api<Permission>, permission: &Permission) -> Result<()> {
    let meta = &permission.metadata;
    if meta.deletion_timestamp.is_some() {
        write::finalizers(api, meta, &[]).await?;
    } else {
        write::status(api, meta, &confirmation(meta, &permission.strict_spec()?)).await?;
    }
    Ok(())
}

fn confirmation(meta: &ObjectMeta, spec: &ClusterPermissionSpec) -> ClusterPermissionStatus {
    let all_true = |entries: &[(&str, &str, &str)]| {
        let mut list = Vec::new();
        for (kind, why, message) in entries {
            conditions::set(&mut list, kind, true, why, message, meta.generation);
        }
        list
    };
    let held = |binding: &permission::ClusterRoleBinding| ObjectStatus {
        name: binding.name.clone().unwrap_or_default(),
        namespace: String::new(),
        condition: all_true(&[(permission::OBJECT_APPLIED, reason::OBJECT_COMPLETE, "")]),
    };
    let cluster_role_bindings = spec.cluster_role_bindings.iter().map(held).collect();
    ClusterPermissionStatus {
        conditions: all_true(&[
            (permission::APPLIED, reason::COMPLETE, "The member has exactly these roles and bindings"),
            (permission::ROLES_EXIST, "AllRolesFound", ""),
            (permission::CLUSTER_ROLES_EXIST, "AllClusterRolesFound", ""),
        ]),
        resource_status: Some(ResourceStatus { cluster_role_bindings, ..ResourceStatus::default() }),
    }
}
