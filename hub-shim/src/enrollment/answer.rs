//! The requests that wait for an answer, and writing the answers.

use super::{
    Enroller, RETRY_CAP,
    request::{self, Refusal, Request},
};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::watcher,
};
use lanyard_api::identity::Mode;
use lanyard_daemon::{Mirror, Next, ObjectKey, Queue, errors::found, metrics, read::guarded};
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::json;
use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::Instant;

/// The agent asks again once its denied request is gone.
const KEEP_DENIED: Duration = Duration::from_secs(60);
/// Kubernetes clears away requests that it has signed, but not those that got a sealed token.
const KEEP_SEALED: Duration = Duration::from_secs(600);

type Outcome = [(&'static str, &'static str); 1];
static ANSWERS: LazyLock<Family<Outcome, Counter>> =
    LazyLock::new(|| metrics::register("enrollment_requests", "Agents' CSRs that were answered, by reason"));

/// One version of one CSR.
#[derive(Clone, Debug)]
pub struct Handle {
    pub name: String,
    pub version: Option<String>,
}

pub struct Pending {
    pub handle: Handle,
    pub request: Request,
    /// For a join: whether its Enrollment has been written.
    admitted: AtomicBool,
}

impl Pending {
    pub fn is_admitted(&self) -> bool {
        self.admitted.load(Ordering::Relaxed)
    }

    pub fn set_admitted(&self, admitted: bool) {
        self.admitted.store(admitted, Ordering::Relaxed);
    }
}

enum State {
    Pending(Arc<Pending>),
    Unfit(Handle, Refusal),
    DeleteAt(Instant),
    NothingToDo,
}

pub struct Requests {
    all: Mirror<State>,
    /// Far fewer than all, by name.
    pending: Mutex<HashMap<String, Arc<Pending>>>,
    to_tidy: Queue<ObjectKey>,
}

impl Default for Requests {
    fn default() -> Self {
        Self { all: Mirror::default(), pending: Mutex::default(), to_tidy: Queue::new(RETRY_CAP) }
    }
}

impl Requests {
    pub async fn synced(&self) {
        self.all.synced().await;
    }

    /// Oldest first.
    pub fn pending(&self, wanted: impl Fn(&Pending) -> bool) -> Vec<Arc<Pending>> {
        let mut found: Vec<_> = self.pending.lock().values().filter(|pending| wanted(pending)).cloned().collect();
        found.sort_by_key(|pending| pending.request.created_at);
        found
    }
}

fn state_of(csr: &Csr, namespace: &str) -> State {
    let Some(origin) = request::origin(&csr.spec, namespace) else { return State::NothingToDo };
    let has =
        |type_| csr.status.iter().flat_map(|status| status.conditions.iter().flatten()).any(|it| it.type_ == type_);
    if has("Denied") || has("Failed") {
        return State::DeleteAt(Instant::now() + KEEP_DENIED);
    }
    let handle = Handle { name: csr.name_any(), version: csr.resource_version() };
    match (has("Approved"), origin.mode) {
        (true, Mode::ServiceAccount) => State::DeleteAt(Instant::now() + KEEP_SEALED),
        (true, Mode::Certificate) => State::NothingToDo,
        (false, _) => match request::read(csr, origin) {
            Ok(request) => State::Pending(Arc::new(Pending { handle, request, admitted: false.into() })),
            Err(refusal) => State::Unfit(handle, refusal),
        },
    }
}

impl Enroller {
    pub(super) async fn follow_requests(&self) -> ! {
        let Requests { all, pending, to_tidy } = &self.requests;
        let changed = |key: &ObjectKey, _: Option<&State>, new: Option<&State>| {
            pending.lock().remove(&key.name);
            match new {
                Some(State::Pending(new)) => {
                    pending.lock().insert(key.name.clone(), new.clone());
                    match new.request.join() {
                        Some(join) if !new.is_admitted() => self.tokens.add(join.token.clone()),
                        _ => self.clusters.add(new.request.subject.cluster.clone()),
                    }
                }
                Some(State::Unfit(..) | State::DeleteAt(_)) => to_tidy.add(key.clone()),
                Some(State::NothingToDo) | None => {}
            }
        };
        all.follow(self.csrs(), watcher::Config::default(), |csr| state_of(&csr, self.namespace()), changed).await
    }

    pub(super) async fn tidy_requests(&self) -> ! {
        self.requests.to_tidy.run("CSR", 4, |key| self.tidy(key)).await
    }

    async fn tidy(&self, key: ObjectKey) -> anyhow::Result<Next> {
        match self.requests.all.get(&key).as_deref() {
            Some(State::Unfit(handle, refusal)) => self.deny(handle, refusal).await?,
            Some(State::DeleteAt(when)) if *when > Instant::now() => return Ok(Next::After(*when - Instant::now())),
            Some(State::DeleteAt(_)) => {
                drop(found(guarded(&self.csrs()).delete(&key.name, &DeleteParams::default()).await, &key.name)?)
            }
            _ => {}
        }
        Ok(Next::Done)
    }

    pub(super) async fn deny(&self, csr: &Handle, Refusal { reason, message }: &Refusal) -> kube::Result<()> {
        self.answer(csr, "Denied", reason, message).await?;
        tracing::warn!(csr = ?csr.name, reason, detail = ?message, "denied a request");
        Ok(())
    }

    pub(super) async fn approve(&self, Pending { handle, request, .. }: &Pending) -> anyhow::Result<()> {
        let message = match &request.reply_key {
            Some(reply_key) => self.sealed_token(request, reply_key).await?,
            None => "approved by lanyard-hub-shim".to_owned(),
        };
        let reason = if request.join().is_some() { "Enrolled" } else { "Renewed" };
        self.answer(handle, "Approved", reason, &message).await?;
        tracing::info!(cluster = %request.subject.cluster, csr = ?handle.name, reason, "approved a request");
        Ok(())
    }

    async fn answer(&self, csr: &Handle, type_: &str, reason: &'static str, message: &str) -> kube::Result<()> {
        write_answer(&self.csrs(), csr, type_, reason, message).await?;
        let mut pending = self.requests.pending.lock();
        if pending.get(&csr.name).is_some_and(|known| known.handle.version == csr.version) {
            pending.remove(&csr.name);
        }
        ANSWERS.get_or_create(&[("reason", reason)]).inc();
        Ok(())
    }
}

/// Answers exactly the version that was judged: another request may have taken its name since.
pub async fn write_answer(api: &Api<Csr>, csr: &Handle, type_: &str, reason: &str, message: &str) -> kube::Result<()> {
    let patch = json!({
        "metadata": {"resourceVersion": csr.version},
        "status": {"conditions": [{"type": type_, "status": "True", "reason": reason, "message": message}]},
    });
    let written =
        guarded(api).patch_subresource("approval", &csr.name, &PatchParams::default(), &Patch::Merge(patch)).await;
    found(written, &csr.name).map(drop)
}
