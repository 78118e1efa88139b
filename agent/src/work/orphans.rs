//! The list of orphans that goes into the Cluster's status.

use super::{WorkHub, rules::Workloads};
use crate::{
    Context,
    apply::{Engine, Record},
    ledger::Entry,
};
use lanyard_api::cluster::{Orphan, Orphans};
use lanyard_daemon::{Next, metrics};
use prometheus_client::metrics::gauge::Gauge;
use std::{sync::LazyLock, time::Duration};

static ORPHANS: LazyLock<Gauge> = LazyLock::new(|| metrics::register("orphans", "Applied objects that no Work lists"));

pub fn any_reported(context: &Context) -> bool {
    context.report.borrow().orphans.as_ref().is_some_and(|orphans| orphans.count > 0)
}

/// Forgets the orphans that have gone, and publishes the rest.
pub async fn report<H: WorkHub>(context: &Context, engine: &Engine<Workloads<H>>) -> Next {
    let mut next = Next::Done;
    for record in engine.claims().orphans() {
        if engine.check_orphan(record.key()).await.is_err() {
            next = Next::Retry;
        }
    }
    let mut records = engine.claims().orphans();
    records.sort_by(|a, b| a.id.cmp(&b.id));
    ORPHANS.set(records.len().try_into().unwrap_or(i64::MAX));
    let items = records.iter().filter_map(|record| orphan(record)).take(Orphans::MAX_ITEMS).collect();
    let orphans = Some(Orphans { count: records.len(), items });
    context.report.send_if_modified(|report| {
        let has_changed = report.orphans != orphans;
        report.orphans = orphans;
        has_changed
    });
    // Many Works can go at once, and each asks for this pass. A pause lets them share the next one.
    tokio::time::sleep(Duration::from_millis(500)).await;
    next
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
