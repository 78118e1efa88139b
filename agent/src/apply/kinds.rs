//! Which kinds the member serves, asked one group version at a time so that a broken one affects only its own objects.

use super::{ApplyError, ObjectId};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
};
use lanyard_daemon::errors::{code, describe};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

const DEADLINE: Duration = Duration::from_secs(10);
/// How soon a kind that was not there is looked for again.
const RECHECK_AFTER: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Kind {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Arc<Self> {
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Arc::new(Self { resource, namespaced })
    }

    /// Follows kubectl: no namespace means `default`, and one on a cluster-scoped object means nothing.
    pub fn id(&self, namespace: &str, name: &str) -> ObjectId {
        let namespace = match (self.namespaced, namespace) {
            (false, _) => "",
            (true, "") => "default",
            (true, namespace) => namespace,
        };
        let ApiResource { group, kind, .. } = &self.resource;
        ObjectId { group: group.clone(), kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

type Served = Result<Vec<Arc<Kind>>, String>;

#[derive(Default)]
struct GroupVersion {
    known: Mutex<Option<(Instant, Served)>>,
    asking: tokio::sync::Mutex<()>,
}

pub struct Kinds {
    client: Client,
    versions: Mutex<HashMap<(String, String), Arc<GroupVersion>>>,
}

impl Kinds {
    pub fn new(client: Client) -> Self {
        Self { client, versions: Mutex::default() }
    }

    pub async fn resolve(&self, group: &str, version: &str, kind: &str) -> Result<Arc<Kind>, ApplyError> {
        let entry = self.versions.lock().entry((group.to_owned(), version.to_owned())).or_default().clone();
        let name = || if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") };
        let answer = |served: &Served| match served {
            Ok(kinds) => kinds
                .iter()
                .find(|served| served.resource.kind == kind)
                .cloned()
                .ok_or_else(|| ApplyError::KindNotServed { kind: kind.to_owned(), api_version: name() }),
            Err(cause) => Err(ApplyError::Discovery { api_version: name(), cause: cause.clone() }),
        };
        let known = || {
            let known = entry.known.lock();
            let (at, served) = known.as_ref()?;
            let answer = answer(served);
            // Only one worker at a time waits on an API that is known to be broken.
            let broken_and_asked = served.is_err() && entry.asking.try_lock().is_err();
            (answer.is_ok() || at.elapsed() < RECHECK_AFTER || broken_and_asked).then_some(answer)
        };
        if let Some(answer) = known() {
            return answer;
        }
        let arrived = Instant::now();
        let _asking = entry.asking.lock().await;
        if let Some((_, served)) = entry.known.lock().as_ref().filter(|(at, _)| *at > arrived) {
            return answer(served);
        }
        let served = self.ask(group, version).await;
        let answer = answer(&served);
        *entry.known.lock() = Some((Instant::now(), served));
        answer
    }

    /// The way to an object that was applied through `version`, which may have been retired since. `None` if the kind
    /// is served by no version, so that none of its objects can exist.
    pub async fn reach(&self, id: &ObjectId, version: &str) -> Result<Option<Arc<Kind>>, ApplyError> {
        match self.resolve(&id.group, version, &id.kind).await {
            Err(ApplyError::KindNotServed { .. }) if !id.group.is_empty() => {}
            other => return other.map(Some),
        }
        let request =
            http::Request::get(format!("/apis/{}", id.group)).body(Vec::new()).map_err(kube::Error::HttpError)?;
        let group = match self.client.request::<APIGroup>(request).await {
            Err(error) if code(&error) == Some(404) => return Ok(None),
            group => group?,
        };
        for other in group.versions {
            match self.resolve(&id.group, &other.version, &id.kind).await {
                Err(ApplyError::KindNotServed { .. }) => {}
                other => return other.map(Some),
            }
        }
        Ok(None)
    }

    /// For when a call shows that what was learnt no longer holds.
    pub fn forget(&self, kind: &Kind) {
        self.versions.lock().remove(&(kind.resource.group.clone(), kind.resource.version.clone()));
    }

    async fn ask(&self, group: &str, version: &str) -> Served {
        let list = async {
            match group {
                "" => self.client.list_core_api_resources(version).await,
                _ => self.client.list_api_group_resources(&format!("{group}/{version}")).await,
            }
        };
        match timeout(DEADLINE, list).await {
            Ok(Ok(list)) => Ok((list.resources.iter().filter(|served| !served.name.contains('/')))
                .map(|served| Kind::new(group, version, &served.kind, &served.name, served.namespaced))
                .collect()),
            Ok(Err(error)) if code(&error) == Some(404) => Ok(Vec::new()),
            Ok(Err(error)) => Err(describe(&error)),
            Err(_) => Err(format!("no answer within {} s", DEADLINE.as_secs())),
        }
    }
}
