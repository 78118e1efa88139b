//! ClusterPermissions: pull them, keep their roles and bindings on the member, and report. Access fails safe by going.
//!
//! Two queues keep the sides apart: `enforce` calls only the member, and `report` only the hub.

mod enforce;
mod outcome;
mod plan;
mod rules;
mod surroundings;

use crate::{
    Context, Membership,
    apply::{Engine, Owner},
    ledger::{Digest, Entry, Ledger},
};
use kube::{Api, api::ObjectMeta, runtime::watcher};
use lanyard_api::{
    markers::AGENT_FINALIZER,
    permission::{ClusterPermission, ClusterPermissionSpec, ClusterPermissionStatus},
    raw::Raw,
};
use lanyard_daemon::{
    Mirror, Next, ObjectKey, Queue,
    errors::{describe, found},
    mirror::Version,
    retry::Backoff,
    write,
};
use outcome::Outcome;
use parking_lot::Mutex;
use rules::Grants;
use serde::{Deserialize, Serialize};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use surroundings::Surroundings;

/// High, so that a revocation finds a free slot; the engine bounds the calls.
const PERMISSIONS_AT_ONCE: usize = 256;
const REPORTS_AT_ONCE: usize = 8;
const RETRY_CAP: Duration = Duration::from_secs(8);

/// Owns the grants that the ledger has lost, until they are revoked. No permission can have this name.
const STRAYS: &str = "/strays";
/// How long the ledger may take to open before the cluster stops counting as ready.
const OPEN_WITHIN: Duration = Duration::from_secs(20);

/// A ClusterPermission as the hub has it.
struct Pulled {
    owner: Owner,
    meta: ObjectMeta,
    is_deleted: bool,
    spec: Result<Arc<ClusterPermissionSpec>, String>,
    status: ClusterPermissionStatus,
}

/// The last valid version of a ClusterPermission, kept in the ledger. This type is a stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remembered {
    owner: Owner,
    spec: Arc<ClusterPermissionSpec>,
    /// The UID of the ClusterRole that owns granted objects, which stands for one installation of the chart.
    grant_owner: Option<String>,
}

struct Permissions {
    context: Arc<Context>,
    api: Api<Raw<ClusterPermission>>,
    on_hub: Mirror<Pulled>,
    memory: Ledger<Remembered>,
    engine: Engine<Grants>,
    around: Surroundings,
    /// Names that a live read has just found to be gone from the hub.
    missing: Mutex<HashSet<String>>,
    outcomes: Mutex<HashMap<String, Arc<Outcome>>>,
    to_enforce: Queue<String>,
    to_report: Queue<String>,
}

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let to_enforce = Queue::new(RETRY_CAP);
    let trouble = async {
        tokio::time::sleep(OPEN_WITHIN).await;
        context.report.send_modify(|report| report.ledger_is_unreadable = true);
        std::future::pending().await
    };
    let (memory, engine) = tokio::select! { opened = open(&context, &to_enforce) => opened, never = trouble => never };
    context.report.send_if_modified(|report| std::mem::take(&mut report.ledger_is_unreadable));
    let this = &Permissions {
        api: Api::namespaced(context.hub.client(), &context.cluster().namespace()),
        context,
        on_hub: Mirror::default(),
        memory,
        engine,
        around: Surroundings::default(),
        missing: Mutex::default(),
        outcomes: Mutex::default(),
        to_enforce,
        to_report: Queue::new(RETRY_CAP),
    };
    let enforce_all = || this.remembered_names().for_each(|name| this.to_enforce.add(name));
    enforce_all();
    this.engine.claims.owners().into_iter().for_each(|name| this.to_enforce.add(name));

    let follow_membership = async {
        let mut membership = this.context.membership.subscribe();
        while membership.changed().await.is_ok() {
            enforce_all();
            this.on_hub.all().into_iter().for_each(|(key, _)| this.to_enforce.add(key.name));
        }
        std::future::pending().await
    };
    this.context.hub_watches.track("ClusterPermissions", this.on_hub.state());
    let pull = async {
        this.context.hub.ready().await;
        let changed = |key: &ObjectKey, old: Option<&Pulled>, new: Option<&Pulled>| {
            let version =
                |pulled: &Pulled| (pulled.owner.clone(), pulled.is_deleted, pulled.is_held(), pulled.spec.clone());
            if old.map(version) != new.map(version) {
                this.to_enforce.add(key.name.clone());
            }
            this.to_report.add(key.name.clone());
        };
        this.on_hub.follow(this.api.clone(), watcher::Config::default().page_size(50), Pulled::from, changed).await
    };
    let find_missing = async {
        this.on_hub.synced().await;
        this.remembered_names().for_each(|name| this.to_report.add(name));
        std::future::pending().await
    };
    let member = this.context.member.client();
    let enforce = |name: String| async move { this.enforce(&name).await };
    let report = |name: String| async move { this.report(&name).await };
    tokio::select! {
        never = pull => never,
        never = follow_membership => never,
        never = find_missing => never,
        () = this.engine.run(&this.context) => Ok(()),
        never = this.around.follow(&member, enforce_all) => never,
        never = this.to_enforce.run("ClusterPermission", PERMISSIONS_AT_ONCE, enforce) => never,
        never = this.to_report.run("ClusterPermission status", REPORTS_AT_ONCE, report) => never,
    }
}

async fn open(context: &Context, to_enforce: &Queue<String>) -> (Ledger<Remembered>, Engine<Grants>) {
    let (memory, engine) = tokio::join!(
        Ledger::open(context.member.client(), context.namespace(), "permission"),
        Engine::open(context, Grants, to_enforce.clone()),
    );
    let (strays, mut backoff) = (Owner { name: STRAYS.to_owned(), ..Owner::default() }, Backoff::default());
    for kind in plan::RbacKind::ALL {
        while let Err(error) = engine.claim_strays(&strays, &kind.served()).await {
            tracing::warn!(?kind, error = ?describe(&error), "cannot list granted objects; will retry");
            backoff.wait().await;
        }
    }
    (memory, engine)
}

impl Permissions {
    fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.context.cluster().namespace(), name)
    }

    fn pulled(&self, name: &str) -> Option<Arc<Pulled>> {
        self.on_hub.get(&self.key(name)).filter(|_| *self.context.membership.borrow() == Membership::Member)
    }

    fn remembered_names(&self) -> impl Iterator<Item = String> {
        self.memory.all().into_iter().map(|permission| permission.owner.name.clone())
    }

    fn conclude(&self, name: &str, outcome: Option<Outcome>) {
        match outcome {
            Some(outcome) => self.outcomes.lock().insert(name.to_owned(), Arc::new(outcome)),
            None => self.outcomes.lock().remove(name),
        };
        self.to_report.add(name.to_owned());
    }

    async fn report(&self, name: &str) -> anyhow::Result<Next> {
        let Some(pulled) = self.pulled(name) else { return self.confirm_missing(name).await };
        let mut finalizers = pulled.meta.finalizers.clone().unwrap_or_default();
        if !pulled.is_deleted && !pulled.is_held() {
            finalizers.push(AGENT_FINALIZER.to_owned());
            write::finalizers(&self.api, &pulled.meta, &finalizers).await?;
            return Ok(Next::Done);
        }
        let outcome = self.outcomes.lock().get(name).cloned();
        let Some(outcome) = outcome.filter(|outcome| outcome.owner == pulled.owner) else { return Ok(Next::Done) };
        if outcome.is_cleared() && pulled.is_held() {
            finalizers.retain(|finalizer| finalizer != AGENT_FINALIZER);
            write::finalizers(&self.api, &pulled.meta, &finalizers).await?;
            return Ok(Next::Done);
        }
        let status = outcome.status(&pulled.status);
        if status != pulled.status
            && let Some(written) = write::status(&self.api, &pulled.meta, &status).await?
        {
            let (version, written) = (Version::of(&written.metadata), Pulled::from(written));
            let is_news = (&written.owner, written.is_held()) != (&pulled.owner, pulled.is_held());
            self.on_hub.record(self.key(name), version, written);
            // The watch will now skip every earlier version, so an edit that this answer shows is acted on here.
            if is_news {
                self.to_enforce.add(name.to_owned());
            }
        }
        Ok(Next::Done)
    }

    /// A list that lacks a permission is not enough to revoke it: only the hub's own "not found" is.
    async fn confirm_missing(&self, name: &str) -> anyhow::Result<Next> {
        if !self.on_hub.is_synced() || self.memory.get(Remembered::key_of(name)).is_none() {
            return Ok(Next::Done);
        }
        if found(self.api.get_metadata(name).await, name)?.is_some() {
            return Ok(Next::Retry);
        }
        self.missing.lock().insert(name.to_owned());
        self.to_enforce.add(name.to_owned());
        Ok(Next::Done)
    }
}

impl Pulled {
    fn is_held(&self) -> bool {
        self.meta.finalizers.iter().flatten().any(|finalizer| finalizer == AGENT_FINALIZER)
    }
}

impl From<Raw<ClusterPermission>> for Pulled {
    fn from(raw: Raw<ClusterPermission>) -> Self {
        let spec = raw.strict_spec().map_err(|error| error.to_string());
        let spec = spec.and_then(|spec| plan::check(&spec).map(|()| Arc::new(spec)));
        let status = raw.status();
        let ObjectMeta { name, uid, generation, resource_version, finalizers, deletion_timestamp, .. } = raw.metadata;
        Self {
            owner: Owner {
                name: name.clone().unwrap_or_default(),
                uid: uid.clone().unwrap_or_default(),
                generation: generation.unwrap_or_default(),
            },
            meta: ObjectMeta { name, uid, resource_version, finalizers, ..ObjectMeta::default() },
            is_deleted: deletion_timestamp.is_some(),
            spec,
            status,
        }
    }
}

impl Remembered {
    fn key_of(name: &str) -> Digest {
        Digest::of([name])
    }
}

impl Entry for Remembered {
    const PER_PAGE: usize = 1;

    fn key(&self) -> Digest {
        Self::key_of(&self.owner.name)
    }
}

#[test]
fn format_1_opens_whole() {
    let binding = serde_json::json!({"subject": {"kind": "User", "name": "a"}, "expiresAt": "2026-01-01T00:00:00Z"});
    let stored = serde_json::json!({
        "owner": {"name": "p", "uid": "u", "generation": 2},
        "spec": {"clusterRoleBindings": [binding], "validate": true},
        "grantOwner": "u2",
    });
    let remembered: Remembered = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(remembered).unwrap(), stored);
}
