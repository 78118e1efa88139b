//! Kubernetes Events, sent on the side: one that is lost or slow never holds up the work that it describes.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use lanyard_api::conditions;
use tokio::sync::Semaphore;

/// Events on their way at once. More are dropped, so a storm costs bounded memory.
static BACKLOG: Semaphore = Semaphore::const_new(256);
static SENDERS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Normal,
    Warning,
}

impl Severity {
    fn as_str(self) -> &'static str {
        match self {
            Self::Normal => "Normal",
            Self::Warning => "Warning",
        }
    }
}

/// Records an Event from `component` about an object; in `default` if the object is cluster-scoped.
pub fn record(
    client: &Client,
    component: &str,
    about: ObjectReference,
    severity: Severity,
    reason: &str,
    message: &str,
) {
    let Ok(slot) = BACKLOG.try_acquire() else { return };
    let api = Api::<Event>::namespaced(client.clone(), about.namespace.as_deref().unwrap_or("default"));
    let now = conditions::now();
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{component}-")), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some(severity.as_str().to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(conditions::cut(message, 1024)),
        source: Some(EventSource { component: Some(component.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        ..Event::default()
    };
    tokio::spawn(async move {
        let _permits = (slot, SENDERS.acquire().await);
        if let Err(error) = api.create(&PostParams::default(), &event).await {
            tracing::debug!(error = ?crate::errors::describe(&error), "an Event was not recorded");
        }
    });
}
