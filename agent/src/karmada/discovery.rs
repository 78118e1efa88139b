//! Which kinds the member serves. Karmada's scheduler places nothing of another kind on it.

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{
    Client,
    core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIResourceDiscovery},
};
use lanyard_api::cluster::{ApiEnablement, ServedResource};
use serde::Deserialize;
use std::collections::BTreeMap;

/// By group and version; `None` for one whose server does not answer.
#[derive(Debug, Default)]
pub struct Served(BTreeMap<String, Option<Vec<ServedResource>>>);

impl Served {
    pub async fn ask(member: &Client) -> anyhow::Result<Self> {
        let mut served = Self::default();
        for root in ["/api", "/apis"] {
            // From Kubernetes 1.27 this gives everything in one answer, and before that only the list of groups.
            let request = http::Request::get(root)
                .header(http::header::ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2)
                .body(Vec::new())?;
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

    fn add(&mut self, group: APIGroupDiscovery) {
        let group_name = group.metadata.and_then(|meta| meta.name).unwrap_or_default();
        let served = |entry: APIResourceDiscovery| {
            Some(ServedResource { kind: entry.response_kind?.kind?, name: entry.resource? })
        };
        for version in group.versions {
            let version_name = version.version.unwrap_or_default();
            let name = if group_name.is_empty() { version_name } else { format!("{group_name}/{version_name}") };
            let has_answered = version.freshness.as_deref() != Some("Stale");
            self.0.insert(name, has_answered.then(|| version.resources.into_iter().filter_map(served).collect()));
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
    items: Vec<APIGroupDiscovery>,
    versions: Vec<String>,
    groups: Vec<APIGroup>,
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
        served.add(APIGroupDiscovery::deserialize(group).unwrap());
    }
    let known = json!({"groupVersion": "m.io/v1", "resources": [{"name": "gauges", "kind": "Gauge"}]});
    let core = json!({"groupVersion": "v1", "resources": [{"name": "nodes", "kind": "Node"}, {"name": "pods", "kind": "Pod"}]});
    assert_eq!(json!(served.enablements(&[ApiEnablement::deserialize(&known).unwrap()])), json!([known, core]));
    assert_eq!(served.failed(), ["m.io/v1"]);
}
