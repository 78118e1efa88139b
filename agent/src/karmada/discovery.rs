//! Which kinds the member serves. Karmada's scheduler places nothing of another kind on it.

use futures::{StreamExt, stream};
use kube::Client;
use lanyard_api::cluster::{ApiEnablement, ServedResource};
use serde::Deserialize;
use std::collections::BTreeMap;

/// Everything in one answer where the server can (from Kubernetes 1.27), else only the list of groups.
const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// By group and version; `None` for one whose server does not answer.
#[derive(Debug, Default)]
pub struct Served(BTreeMap<String, Option<Vec<ServedResource>>>);

impl Served {
    pub async fn ask(member: &Client) -> anyhow::Result<Self> {
        let mut served = Self::default();
        for root in ["/api", "/apis"] {
            let request = http::Request::get(root).header(http::header::ACCEPT, ACCEPT).body(Vec::new())?;
            let answer: Root = member.request(request).await?;
            let grouped =
                answer.groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version);
            let listed: Vec<String> = grouped.chain(answer.versions).collect();
            let each = stream::iter(listed).map(|version| resources(member, root, version)).buffer_unordered(4);
            served.0.extend(each.collect::<Vec<_>>().await);
            answer.items.into_iter().for_each(|group| served.add(group));
        }
        Ok(served)
    }

    fn add(&mut self, group: Group) {
        for version in group.versions {
            let name = format!("{}/{}", group.metadata.name, version.version).trim_start_matches('/').to_owned();
            let kind = |entry: Entry| Some(ServedResource { kind: entry.response_kind?.kind, name: entry.resource });
            let resources =
                (version.freshness != "Stale").then(|| version.resources.into_iter().filter_map(kind).collect());
            self.0.insert(name, resources);
        }
    }

    /// The groups and versions that did not answer.
    pub fn failed(&self) -> Vec<&str> {
        self.0.iter().filter(|(_, resources)| resources.is_none()).map(|(version, _)| version.as_str()).collect()
    }

    /// The served APIs, sorted. A version that did not answer keeps its entry in `known`, so that a brief failure does
    /// not make the scheduler move workloads.
    pub fn enablements(&self, known: &[ApiEnablement]) -> Vec<ApiEnablement> {
        let entry = |(version, resources): (&String, &Option<Vec<ServedResource>>)| {
            let earlier = || Some(known.iter().find(|known| known.group_version == *version)?.resources.clone());
            let mut resources = resources.clone().or_else(earlier)?;
            resources.sort_by(|a, b| a.name.cmp(&b.name));
            Some(ApiEnablement { group_version: version.clone(), resources })
        };
        self.0.iter().filter_map(entry).collect()
    }
}

async fn resources(member: &Client, root: &str, version: String) -> (String, Option<Vec<ServedResource>>) {
    let list = match root {
        "/api" => member.list_core_api_resources(&version).await,
        _ => member.list_api_group_resources(&version).await,
    };
    let served = list.ok().map(|list| {
        let whole = list.resources.into_iter().filter(|resource| !resource.name.contains('/'));
        whole.map(|resource| ServedResource { name: resource.name, kind: resource.kind }).collect()
    });
    (version, served)
}

/// `items` in the aggregated form; otherwise `versions` at /api and `groups` at /apis.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    items: Vec<Group>,
    versions: Vec<String>,
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    version: String,
    group_version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: Option<Named>,
}

#[test]
fn a_group_that_does_not_answer_keeps_its_kinds() {
    use serde_json::json;
    let entry = |resource, kind| json!({"resource": resource, "responseKind": {"kind": kind}});
    let mut served = Served::default();
    for group in [
        json!({"metadata": {}, "versions": [{"version": "v1", "resources": [entry("pods", "Pod"), entry("nodes", "Node")]}]}),
        json!({"metadata": {"name": "m.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]}),
    ] {
        served.add(Group::deserialize(group).unwrap());
    }
    let known = json!({"groupVersion": "m.io/v1", "resources": [{"name": "gauges", "kind": "Gauge"}]});
    let core = json!({"groupVersion": "v1", "resources": [{"name": "nodes", "kind": "Node"}, {"name": "pods", "kind": "Pod"}]});
    assert_eq!(json!(served.enablements(&[ApiEnablement::deserialize(&known).unwrap()])), json!([known, core]));
    assert_eq!(served.failed(), ["m.io/v1"]);
}
