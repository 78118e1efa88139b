//! Timing by watches, which take no CPU from what is measured while nothing happens.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, GroupVersionKind, ObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use lanyard_tests::prelude::*;
use serde::{Deserialize, Deserializer};

/// A wait fails after this long without any event.
const STALL: Duration = Duration::from_secs(180);

/// The objects of one kind in one namespace.
pub struct Collection {
    resource: ApiResource,
    namespace: String,
}

impl Collection {
    pub fn new(group: &str, version: &str, kind: &str, namespace: &str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        Self { resource, namespace: namespace.into() }
    }

    pub fn plural(&self) -> &str {
        &self.resource.plural
    }

    pub fn path(&self) -> String {
        <Lean as kube::Resource>::url_path(&self.resource, Some(&self.namespace))
    }

    /// Returns once the present objects have been listed; they are not reported.
    pub async fn watch(&self, session: &Session) -> Result<Watch> {
        let api = kube::Api::<Lean>::namespaced_with(session.client(), &self.namespace, &self.resource);
        let mut watch = Watch(watcher::watcher(api, watcher::Config::default()).default_backoff().boxed());
        while !matches!(watch.next().await?, Event::InitDone) {}
        Ok(watch)
    }
}

pub struct Watch(BoxStream<'static, watcher::Result<Event<Lean>>>);

impl Watch {
    async fn next(&mut self) -> Result<Event<Lean>> {
        let mut trouble = String::new();
        let event = tokio::time::timeout(STALL, async {
            loop {
                match self.0.next().await? {
                    Ok(event) => return Some(event),
                    Err(error) => trouble = format!(": {error}"),
                }
            }
        });
        event.await.ok().flatten().with_context(|| format!("nothing changed for {STALL:?}{trouble}"))
    }

    /// When an object that passes `check` was next created or changed.
    pub async fn sees(&mut self, mut check: impl FnMut(&Lean) -> bool) -> Result<Instant> {
        loop {
            if let Event::Apply(object) | Event::InitApply(object) = self.next().await?
                && check(&object)
            {
                return Ok(Instant::now());
            }
        }
    }

    /// When `count` different objects had passed `check`.
    pub async fn sees_all(&mut self, count: usize, check: impl Fn(&Lean) -> bool) -> Result<Instant> {
        let mut passed = HashSet::new();
        let all = self.sees(|object| check(object) && passed.insert(object.name().to_owned()) && passed.len() == count);
        all.await.with_context(|| format!("{} of {count} got there", passed.len()))
    }

    /// When `count` more objects had gone.
    pub async fn sees_gone(&mut self, mut count: usize) -> Result<Instant> {
        while count > 0 {
            count -= usize::from(matches!(self.next().await?, Event::Delete(_)));
        }
        Ok(Instant::now())
    }
}

/// The little that is decoded of each event.
#[derive(Clone, Debug, Deserialize)]
pub struct Lean {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    role_assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assignment {
    status: String,
    confirmed_clusters: usize,
}

impl Lean {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn is_applied(&self) -> bool {
        self.status.conditions.iter().any(|condition| condition.r#type == "Applied" && condition.status == "True")
    }

    pub fn is_active_on(&self, clusters: usize) -> bool {
        self.status
            .role_assignments
            .iter()
            .any(|entry| entry.status == "Active" && entry.confirmed_clusters == clusters)
    }
}

fn name_and_version<'de, D: Deserializer<'de>>(input: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Meta {
        name: Option<String>,
        resource_version: Option<String>,
    }
    let Meta { name, resource_version } = Meta::deserialize(input)?;
    Ok(ObjectMeta { name, resource_version, ..ObjectMeta::default() })
}

impl kube::Resource for Lean {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
