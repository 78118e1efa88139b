//! The Cluster's status on a Karmada hub. It is written only when it has changed.

use super::{
    cluster,
    discovery::Served,
    resources::{Resources, Summaries},
    retry_for_ever,
};
use crate::{
    Context,
    status::{MemberHealth, MemberProbe, WATCH_TOLERANCE},
};
use kube::{Api, Client, api::PostParams};
use lanyard_api::{
    cluster::{Cluster, ClusterStatus, HUB_WATCH_FAILING},
    conditions,
    names::first_few,
    raw::Raw,
};
use lanyard_daemon::{
    errors::{code, describe},
    read::{Guarded, guarded},
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const COMPLETE: &str = "CompleteAPIEnablements";

struct Observed {
    health: MemberHealth,
    served: Option<Served>,
    sums: Sums,
    /// Why the agent is not hearing of changes to Works, if it is not.
    watch_failure: Option<String>,
}

enum Sums {
    Off,
    Counting,
    Known(Summaries),
}

pub async fn run(context: Arc<Context>, id: Option<String>) -> anyhow::Result<()> {
    let (settings, member) = (&context.options.karmada.settings, context.member.client());
    let resources = settings.enable_cluster_resource_modeling.then(Resources::default);
    let report = async {
        let mut probe = MemberProbe::default();
        loop {
            let observed = observe(&context, &member, &mut probe, resources.as_ref()).await;
            let period = settings.cluster_status_update_frequency;
            // Retries stop after a while, so that the status that is sent after an outage is a fresh one.
            let sent = retry_for_ever("report the Cluster's status", || send(&context, id.as_deref(), &observed));
            if let Ok(result) = timeout(Duration::from_secs(30), sent).await {
                result?;
                sleep(period).await;
            }
        }
    };
    match &resources {
        Some(resources) => {
            tokio::select! { result = report => result, never = resources.watch(member.clone()) => never }
        }
        None => report.await,
    }
}

async fn observe(
    context: &Context,
    member: &Client,
    probe: &mut MemberProbe,
    resources: Option<&Resources>,
) -> Observed {
    let sums = async {
        let Some(resources) = resources else { return Sums::Off };
        // Wait briefly for the sums. To the scheduler, a Ready cluster without them has no capacity.
        let _ = timeout(Duration::from_secs(2), resources.synced()).await;
        resources.summaries().map_or(Sums::Counting, Sums::Known)
    };
    let served = async { timeout(Duration::from_secs(8), Served::ask(member)).await? };
    let (health, served, sums) = tokio::join!(probe.check(member), served, sums);
    if let Err(error) = &served
        && health.is_ready()
    {
        tracing::warn!(error = ?describe(error.as_ref()), "cannot list the member's APIs");
    }
    Observed { health, served: served.ok(), sums, watch_failure: context.hub_watches.failure(WATCH_TOLERANCE) }
}

async fn send(
    context: &Context,
    id: Option<&str>,
    observed: &Observed,
) -> anyhow::Result<Result<(), cluster::Refusal>> {
    let (api, name) = (guarded(&Api::<Raw<Cluster>>::all(context.hub.client())), context.cluster().as_str());
    let mut retries_left = 3;
    loop {
        // Karmada stores the whole body of a status update, so the fields of other writers are sent back unchanged.
        let mut object = api.get(name).await?.decoded()?;
        if let Err(refusal) = cluster::check(&Cluster::deserialize(json!(object))?, id) {
            return Ok(Err(refusal));
        }
        if !update(object.rest.entry("status").or_insert(json!({})), observed) {
            return Ok(Ok(()));
        }
        match api.replace_status(name, &PostParams::default(), &Guarded::Decoded(object)).await {
            Err(error) if code(&error) == Some(409) && retries_left > 0 => retries_left -= 1,
            result => return Ok(result.map(|_| Ok(()))?),
        }
    }
}

/// Returns whether anything changed. What is not known yet keeps its stored value.
fn update(status: &mut Value, observed: &Observed) -> bool {
    let stored = ClusterStatus::deserialize(&*status).unwrap_or_default();
    // The sums are compared as numbers, because the hub rewrites a quantity such as "1000" to "1k".
    let stored_sums = status.get("nodeSummary").and_then(|_| Summaries::deserialize(&*status).ok());
    let has_models = status.pointer("/resourceSummary/allocatableModelings").is_some();
    let Some(fields) = status.as_object_mut() else { return false };
    let mut wanted = stored.clone();
    observed.health.write_to(&mut wanted);
    // This has a condition of its own, because Karmada can move workloads away from a cluster that is not Ready.
    match &observed.watch_failure {
        Some(why) => conditions::set(&mut wanted.conditions, HUB_WATCH_FAILING, true, HUB_WATCH_FAILING, why, None),
        None => conditions::remove(&mut wanted.conditions, HUB_WATCH_FAILING),
    }
    if let Some(served) = &observed.served {
        wanted.api_enablements = served.enablements(&stored.api_enablements);
        let (reason, message) = match served.failed().as_slice() {
            [] => ("Complete", "every API of the member is listed".to_owned()),
            failed => ("Partial", format!("no answer from {}", first_few(failed, 5))),
        };
        conditions::set(&mut wanted.conditions, COMPLETE, reason == "Complete", reason, &message, None);
    }
    fields.insert("conditions".to_owned(), json!(wanted.conditions));
    fields.insert("kubernetesVersion".to_owned(), json!(wanted.kubernetes_version));
    fields.insert("apiEnablements".to_owned(), json!(wanted.api_enablements));
    let sums_changed = match &observed.sums {
        Sums::Counting => false,
        Sums::Off => {
            fields.retain(|key, _| key != "nodeSummary" && key != "resourceSummary");
            stored_sums.is_some()
        }
        Sums::Known(sums) => {
            // This drops karmada-agent's resource models, which the scheduler would trust although nobody updates them.
            fields.extend(json!(sums).as_object().cloned().unwrap_or_default());
            has_models || stored_sums.as_ref() != Some(sums)
        }
    };
    sums_changed || wanted != stored
}

#[test]
fn a_status_is_written_once_and_keeps_the_hubs_fields() {
    let sums = json!({"nodeSummary": {"totalNum": 1}, "resourceSummary": {"allocatable": {"pods": "1000"}}});
    let health = MemberHealth::Ready { version: "v1.30.0".to_owned() };
    let mut observed = Observed {
        health,
        served: None,
        sums: Sums::Known(Summaries::deserialize(sums).unwrap()),
        watch_failure: None,
    };
    let mut status = json!({"remedyActions": ["TrafficControl"], "resourceSummary": {"allocatableModelings": [{}]}});
    assert!(update(&mut status, &observed));
    assert_eq!(status["remedyActions"], json!(["TrafficControl"]));
    assert_eq!(status.pointer("/resourceSummary/allocatableModelings"), None);

    status["resourceSummary"] = json!({"allocatable": {"pods": "1k"}});
    assert!(!update(&mut status, &observed));
    observed.sums = Sums::Counting;
    assert!(!update(&mut status, &observed));
    assert_eq!(status["nodeSummary"]["totalNum"], 1);
    observed.sums = Sums::Off;
    assert!(update(&mut status, &observed) && status.get("resourceSummary").is_none());
}

#[test]
fn a_failing_watch_is_shown_and_leaves_the_cluster_ready() {
    let health = MemberHealth::Ready { version: "v1.30.0".to_owned() };
    let mut observed = Observed { health, served: None, sums: Sums::Off, watch_failure: Some("forbidden".to_owned()) };
    let mut status = json!({});
    let true_conditions = |status: &Value| {
        let conditions = ClusterStatus::deserialize(status).unwrap().conditions.into_iter();
        conditions.filter(|condition| condition.status == "True").map(|condition| condition.type_).collect::<Vec<_>>()
    };
    assert!(update(&mut status, &observed));
    assert_eq!(true_conditions(&status), ["Ready", HUB_WATCH_FAILING]);
    observed.watch_failure = None;
    assert!(update(&mut status, &observed));
    assert_eq!(true_conditions(&status), ["Ready"]);
}
