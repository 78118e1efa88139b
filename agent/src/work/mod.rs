//! Works: pull them, apply their manifests, and report. Workloads fail safe by staying.

mod health;
mod hub;
mod manifest;
mod object;
mod prune;
mod reconcile;
mod removal;
mod rules;
mod status;

pub use hub::{LanyardHub, WorkHub};

use crate::{
    Context,
    apply::{Engine, Holder, Record},
    ledger::Entry,
};
use kube::{Api, runtime::watcher};
use lanyard_api::cluster::{Orphan, Orphans};
use lanyard_daemon::{Mirror, Next, ObjectKey, Queue, metrics};
use object::{Pulled, WireWork};
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use rules::Workloads;
use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
    time::Duration,
};

const WORKS_AT_ONCE: usize = 48;
/// With those that are slow, as they are behind a webhook that hangs.
const WORKS_AT_MOST: usize = 1024;
/// How late a failed manifest may notice that its cause is gone.
const RETRY_CAP: Duration = Duration::from_secs(30);
/// Nothing is applied before the first page is in.
const PAGE: u32 = 50;

static PASSES: LazyLock<Family<[(&str, &str); 1], Counter>> =
    LazyLock::new(|| metrics::register("work_passes", "Passes over a Work, by whether it needs another"));
static WAITING: LazyLock<Gauge> = LazyLock::new(|| metrics::register("works_waiting", "Works queued for a pass"));
static ORPHANS: LazyLock<Gauge> = LazyLock::new(|| metrics::register("orphans", "Applied objects that no Work lists"));

struct Works<H: WorkHub> {
    context: Arc<Context>,
    api: Api<WireWork>,
    works: Mirror<Pulled>,
    queue: Queue<Holder>,
    /// The Works whose status is being written, so that the echo of that write does not cut a backoff short.
    reporting: Mutex<HashSet<String>>,
    engine: Engine<Workloads<H>>,
}

pub async fn run(context: Arc<Context>, hub: impl WorkHub) -> anyhow::Result<()> {
    let queue = Queue::new(RETRY_CAP);
    let engine = Engine::open(&context, Workloads(hub), queue.clone()).await;
    let api = Api::namespaced(context.hub.client(), &context.cluster().namespace());
    let this =
        Works { context, api, works: Mirror::default(), queue: queue.clone(), reporting: Mutex::default(), engine };
    queue.add(Holder::Nobody);

    this.context.hub_watches.track("Works", this.works.state());
    let pull = async {
        this.context.hub.ready().await;
        let changed = |key: &ObjectKey, old: Option<&Pulled>, new: Option<&Pulled>| {
            let is_same = old.zip(new).is_some_and(|(old, new)| old.asks_the_same_as(new));
            if !(is_same && this.reporting.lock().contains(&key.name)) {
                queue.add(Holder::owner(&key.name));
            }
            WAITING.set(queue.waiting().try_into().unwrap_or(i64::MAX));
        };
        this.works.follow(this.api.clone(), watcher::Config::default().page_size(PAGE), |wire| wire.work, changed).await
    };
    let find_missing = async {
        this.works.synced().await;
        let is_missing = |name: &String| this.works.get(&ObjectKey::cluster_scoped(name)).is_none();
        this.engine.claims().owners().into_iter().filter(is_missing).for_each(|name| queue.add(Holder::Owner(name)));
        std::future::pending().await
    };
    let follow_remarks = async {
        loop {
            this.hub().remarks_changed().await;
            this.works.all().into_iter().for_each(|(key, _)| queue.add(Holder::Owner(key.name)));
        }
    };
    let (this, queue) = (&this, &queue);
    let pass = |holder: Holder| async move {
        WAITING.set(queue.waiting().try_into().unwrap_or(i64::MAX));
        let Holder::Owner(name) = holder else { return this.report_orphans().await };
        let had_orphans = this.context.report.borrow().orphans.as_ref().is_some_and(|orphans| orphans.count > 0);
        let result = this.reconcile(&name).await;
        if had_orphans {
            // It may have adopted one.
            queue.add(Holder::Nobody);
        }
        PASSES.get_or_create(&[("result", if matches!(result, Ok(Next::Done)) { "done" } else { "retry" })]).inc();
        result
    };
    tokio::select! {
        never = pull => never,
        never = find_missing => never,
        never = follow_remarks => never,
        () = this.engine.run(&this.context) => Ok(()),
        never = queue.run_with_overflow("Work", WORKS_AT_ONCE, WORKS_AT_MOST, pass) => never,
    }
}

impl<H: WorkHub> Works<H> {
    fn hub(&self) -> &H {
        &self.engine.rules().0
    }

    async fn report_orphans(&self) -> anyhow::Result<Next> {
        let mut next = Next::Done;
        for record in self.engine.claims().orphans() {
            if self.engine.check_orphan(record.key()).await.is_err() {
                next = Next::Retry;
            }
        }
        let mut records = self.engine.claims().orphans();
        records.sort_by(|a, b| a.id.cmp(&b.id));
        ORPHANS.set(records.len().try_into().unwrap_or(i64::MAX));
        let items = records.iter().filter_map(|record| orphan(record)).take(Orphans::MAX_ITEMS).collect();
        let orphans = Some(Orphans { count: records.len(), items });
        self.context
            .report
            .send_if_modified(|report| std::mem::replace(&mut report.orphans, orphans.clone()) != orphans);
        // Many Works can go at once, and each asks for this pass; pausing lets them share the next.
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(next)
    }
}

fn orphan(record: &Record) -> Option<Orphan> {
    let (id, orphaned) = (&record.id, record.orphaned.as_ref()?);
    Some(Orphan {
        api_version: if id.group.is_empty() {
            record.version.clone()
        } else {
            format!("{}/{}", id.group, record.version)
        },
        kind: id.kind.clone(),
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        work: orphaned.owner.clone(),
        reason: orphaned.reason,
        since: orphaned.since.clone(),
    })
}
