//! Fetches the requested objects from one cluster.

use super::{
    discovery::{self, Resource},
    source::{Failure, Source},
};
use kube::api::ListMeta;
use lanyard_api::ClusterName;
use lanyard_daemon::url::escape;
use serde::Deserialize;
use serde_json::Value;

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";

pub struct Query {
    pub wanted: Vec<Wanted>,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// Ask for the cluster's own columns in place of whole objects.
    pub as_table: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    /// As typed: a resource, kind, short name or category.
    pub kind: String,
    pub name: Option<String>,
}

pub struct Answer {
    /// `None` is the hub.
    pub member: Option<ClusterName>,
    pub found: Vec<Found>,
    pub failures: Vec<Failure>,
}

pub struct Found {
    pub wanted: Wanted,
    pub resource: Resource,
    /// Empty where the cluster sent whole objects.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,
    pub format: String,
    /// Above zero, shown only with `-o wide`.
    pub priority: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Row {
    pub cells: Vec<Value>,
    pub object: Value,
}

/// A Table or a list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
    items: Option<Vec<Value>>,
}

impl Answer {
    /// The cluster's name in output. The hub's has brackets, so that no member can have the same name.
    pub fn cluster_name(&self) -> &str {
        self.member.as_ref().map_or("<hub>", ClusterName::as_str)
    }
}

pub async fn all(source: Source, query: &Query) -> Answer {
    let mut answer = Answer { member: source.member.clone(), found: Vec::new(), failures: Vec::new() };
    let (resources, discovery_failure) = match discovery::discover(&source).await {
        Ok(discovered) => discovered,
        Err(failure) => return Answer { failures: vec![failure], ..answer },
    };
    for wanted in &query.wanted {
        let matching = discovery::resolve(&resources, &wanted.kind);
        if matching.is_empty() {
            answer.failures.push(Failure::NoSuchType(wanted.kind.clone()));
            answer.failures.extend(discovery_failure.clone());
        }
        for resource in matching {
            let (wanted, resource) = (wanted.clone(), resource.clone());
            let mut found = Found { wanted, resource, columns: Vec::new(), rows: Vec::new() };
            let failure = read(&source, query, &mut found).await.err();
            answer.found.push(found);
            let unreachable = matches!(failure, Some(Failure::TimedOut(_) | Failure::NotConnected));
            answer.failures.extend(failure);
            if unreachable {
                return answer;
            }
        }
    }
    answer
}

async fn read(source: &Source, query: &Query, found: &mut Found) -> Result<(), Failure> {
    let accept = if query.as_table { TABLE } else { "application/json" };
    let path = found.resource.path(query.namespace.as_deref());
    if let Some(name) = &found.wanted.name {
        match source.get::<Value>(&format!("{path}/{}", escape(name)), accept).await {
            // Few objects are on every member. It is an error only if none has it.
            Err(Failure::NotFound(_)) => {}
            Err(failure) => return Err(failure),
            Ok(object) => match Page::deserialize(&object) {
                Ok(page) if query.as_table && page.column_definitions.is_some() => found.add(page),
                _ => found.rows.push(Row { cells: Vec::new(), object }),
            },
        }
        return Ok(());
    }
    let mut next = None;
    loop {
        let given = [("labelSelector", &query.labels), ("fieldSelector", &query.fields), ("continue", &next)];
        let given = given.iter().filter_map(|(key, value)| Some(format!("&{key}={}", escape(value.as_ref()?))));
        let mut page: Page = source.get(&format!("{path}?limit=500{}", String::from_iter(given)), accept).await?;
        let token = page.metadata.continue_.take().filter(|token| !token.is_empty());
        if token.is_some() && token == next {
            return Err(Failure::Other("its list repeats a page".to_owned()));
        }
        found.add(page);
        next = token;
        if next.is_none() {
            return Ok(());
        }
    }
}

impl Found {
    fn add(&mut self, page: Page) {
        if self.columns.is_empty() {
            self.columns = page.column_definitions.unwrap_or_default();
        }
        self.rows.extend(page.rows.into_iter().flatten());
        self.rows.extend(page.items.into_iter().flatten().map(|object| Row { cells: Vec::new(), object }));
    }
}
