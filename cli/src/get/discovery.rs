//! Which resource a word means on one cluster. Members differ in versions and CRDs, so each is asked.

use super::source::{Failure, Source};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery};
use lanyard_daemon::url::escape;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
    singular: String,
    short_names: Vec<String>,
    categories: Vec<String>,
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn path(&self, namespace: Option<&str>) -> String {
        let within = namespace.filter(|_| self.namespaced).map(|namespace| format!("/namespaces/{namespace}"));
        format!("{}{}/{}", root(&self.group, &self.version), within.unwrap_or_default(), escape(&self.plural))
    }

    /// As kubectl prints it before a name: `deployment.apps`.
    pub fn label(&self) -> String {
        format!("{}.{}", self.kind.to_lowercase(), self.group).trim_end_matches('.').to_owned()
    }
}

fn root(group: &str, version: &str) -> String {
    if group.is_empty() { "/api/v1".to_owned() } else { format!("/apis/{}/{}", escape(group), escape(version)) }
}

/// `resources` is in the cluster's order of preference. A category, such as `all`, gives several.
pub fn resolve<'a>(resources: &'a [Resource], word: &str) -> Vec<&'a Resource> {
    let (name, suffix) = word.split_once('.').unwrap_or((word, ""));
    let within = |r: &&Resource| {
        format!("{}.", r.group).starts_with(&format!("{suffix}."))
            || suffix.is_empty()
            || suffix == format!("{}.{}", r.version, r.group)
    };
    let candidates = || resources.iter().filter(within);
    let named = candidates().find(|r| r.plural == name || r.singular == name || r.kind.eq_ignore_ascii_case(name));
    if let Some(one) = named.or_else(|| candidates().find(|r| r.short_names.iter().any(|short| short == name))) {
        return vec![one];
    }
    let mut category = Vec::<&Resource>::new();
    for resource in resources.iter().filter(|r| r.categories.iter().any(|category| category == word)) {
        if !category.iter().any(|r| (&r.group, &r.plural) == (&resource.group, &resource.plural)) {
            category.push(resource);
        }
    }
    category
}

/// The resources that a cluster serves, and the first group that it could not describe.
pub async fn discover(source: &Source) -> Result<(Vec<Resource>, Option<Failure>), Failure> {
    // Everything comes in these two answers where the cluster can do that, which is from Kubernetes 1.27.
    let core: Root = source.get("/api", ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
    let others: Root = source.get("/apis", ACCEPT_AGGREGATED_DISCOVERY_V2).await?;
    if let (Some(core), Some(others)) = (core.items, others.items) {
        return Ok((core.into_iter().chain(others).flat_map(resources_of).collect(), None));
    }
    let mut versions = vec![(String::new(), "v1".to_owned())];
    for group in others.groups.unwrap_or_default() {
        versions.extend(group.versions.into_iter().map(|version| (group.name.clone(), version.version)));
    }
    let lists: Vec<_> = stream::iter(versions).map(|(g, v)| one_version(source, g, v)).buffered(8).collect().await;
    let failure = lists.iter().find_map(|list| list.as_ref().err().cloned());
    Ok((lists.into_iter().flatten().flatten().collect(), failure))
}

async fn one_version(source: &Source, group: String, version: String) -> Result<Vec<Resource>, Failure> {
    let list: APIResourceList = source.get(&root(&group, &version), "application/json").await?;
    let whole = list.resources.into_iter().filter(|resource| !resource.name.contains('/'));
    let resources = whole.map(|resource| Resource {
        group: group.clone(),
        version: version.clone(),
        plural: resource.name,
        kind: resource.kind,
        namespaced: resource.namespaced,
        singular: resource.singular_name,
        short_names: resource.short_names.unwrap_or_default(),
        categories: resource.categories.unwrap_or_default(),
    });
    Ok(resources.collect())
}

/// `/api` or `/apis`, in the aggregated form (`items`) or the older one (`groups`).
#[derive(Deserialize)]
struct Root {
    items: Option<Vec<APIGroupDiscovery>>,
    groups: Option<Vec<APIGroup>>,
}

fn resources_of(group: APIGroupDiscovery) -> Vec<Resource> {
    let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
    let mut all = Vec::new();
    for version in group.versions {
        all.extend(version.resources.into_iter().map(|served| Resource {
            group: name.clone(),
            version: version.version.clone().unwrap_or_default(),
            plural: served.resource.unwrap_or_default(),
            kind: served.response_kind.and_then(|kind| kind.kind).unwrap_or_default(),
            namespaced: served.scope.as_deref() == Some("Namespaced"),
            singular: served.singular_resource.unwrap_or_default(),
            short_names: served.short_names,
            categories: served.categories,
        }));
    }
    all
}

#[test]
fn words_resolve_as_in_kubectl() {
    let resource = |group: &str, version: &str, kind: &str, short: &str| Resource {
        group: group.into(),
        version: version.into(),
        plural: format!("{}s", kind.to_lowercase()),
        kind: kind.into(),
        short_names: vec![short.into()],
        categories: vec!["all".into()],
        ..Resource::default()
    };
    let served = [
        resource("", "v1", "Event", "widget"),
        resource("events.k8s.io", "v1", "Event", "ev"),
        resource("example.com", "v2", "Widget", "wd"),
        resource("example.com", "v1", "Widget", "wd"),
    ];
    let found = |word| Vec::from_iter(resolve(&served, word).iter().flat_map(|r| served.iter().position(|s| s == *r)));
    assert_eq!(["events", "event", "events.events.k8s.io", "ev.events"].map(found), [[0], [0], [1], [1]]);
    assert_eq!(["widget", "wd", "widgets.v1.example.com"].map(found), [[2], [2], [3]]);
    assert_eq!(found("all"), [0, 1, 2]);
    assert!(found("widgets.other").is_empty() && found("gadgets").is_empty());
}
