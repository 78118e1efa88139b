//! What an API server authorizes for a request. The rules are those of `RequestInfo` in k8s.io/apiserver.

use http::{Method, Uri};
use k8s_openapi::api::authorization::v1::{FieldSelectorAttributes, LabelSelectorAttributes, ResourceAttributes};
use lanyard_tunnel::verb_of;
use percent_encoding::percent_decode_str;
use std::fmt;

/// A part that the request does not have is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub verb: &'static str,
    pub group: String,
    pub version: String,
    pub namespace: String,
    pub resource: String,
    pub name: String,
    pub subresource: String,
    field_selector: Option<String>,
    label_selector: Option<String>,
}

impl Attributes {
    /// `None` for a path that names no resource, such as `/version`.
    pub fn of(method: &Method, uri: &Uri) -> Option<Self> {
        let path = percent_decode_str(uri.path()).decode_utf8_lossy();
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (verb, rest) = match rest {
            ["watch", rest @ ..] => ("watch", rest),
            ["proxy", rest @ ..] => ("proxy", rest),
            _ => (verb_of(method), rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize", ..] => (*name, rest),
            ["namespaces", name, within @ ..] => (*name, within),
            _ => ("", rest),
        };
        let subresource = if verb == "proxy" { None } else { rest.get(2) };
        let mut attributes = Self {
            verb,
            group: group.to_owned(),
            version: version.to_owned(),
            namespace: namespace.to_owned(),
            resource: (*rest.first()?).to_owned(),
            name: rest.get(1).copied().unwrap_or_default().to_owned(),
            subresource: subresource.copied().unwrap_or_default().to_owned(),
            ..Self::default()
        };
        if verb == "get" && attributes.name.is_empty() {
            attributes.read_list_options(uri.query().unwrap_or_default());
        }
        Some(attributes)
    }

    fn read_list_options(&mut self, query: &str) {
        // Go drops a parameter that holds a semicolon.
        let parameters = || query.split('&').filter(|parameter| !parameter.contains(';'));
        let first = |key: &str| {
            let mut pairs = parameters().flat_map(|parameter| form_urlencoded::parse(parameter.as_bytes()));
            pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
        };
        let is_watch = first("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        self.verb = if is_watch { "watch" } else { "list" };
        self.field_selector = first("fieldSelector").filter(|selector| !selector.is_empty());
        self.label_selector = first("labelSelector").filter(|selector| !selector.is_empty());
        self.name = self.field_selector.as_deref().and_then(selected_name).unwrap_or_default();
    }

    /// Any subresource counts, since an aggregated API can stream under a name of its own, such as `console`.
    pub fn can_last(&self) -> bool {
        matches!(self.verb, "watch" | "proxy") || !self.subresource.is_empty()
    }

    /// An exec over WebSocket is a GET. From Kubernetes 1.35 it needs `create` as well.
    pub fn create_for_websocket(&self) -> Option<Self> {
        let is_pod = self.group.is_empty() && self.resource == "pods";
        let connects = matches!(self.subresource.as_str(), "exec" | "attach" | "portforward");
        (self.verb == "get" && is_pod && connects).then(|| Self { verb: "create", ..self.clone() })
    }

    /// As a rule names it: `pods` or `pods/log`.
    pub fn full_resource(&self) -> String {
        if self.subresource.is_empty() {
            return self.resource.clone();
        }
        format!("{}/{}", self.resource, self.subresource)
    }

    pub fn for_review(&self) -> ResourceAttributes {
        let fields = |raw| FieldSelectorAttributes { raw_selector: Some(raw), requirements: None };
        let labels = |raw| LabelSelectorAttributes { raw_selector: Some(raw), requirements: None };
        ResourceAttributes {
            verb: Some(self.verb.to_owned()),
            group: Some(self.group.clone()),
            version: Some(self.version.clone()),
            namespace: Some(self.namespace.clone()),
            resource: Some(self.resource.clone()),
            name: Some(self.name.clone()),
            subresource: Some(self.subresource.clone()),
            field_selector: self.field_selector.clone().map(fields),
            label_selector: self.label_selector.clone().map(labels),
        }
    }
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.full_resource())?;
        if !self.name.is_empty() {
            write!(f, " {}", self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(f, " in {}", self.namespace)?;
        }
        Ok(())
    }
}

/// The one name that a field selector allows. A rule with `resourceNames` can allow such a watch.
fn selected_name(selector: &str) -> Option<String> {
    let mut terms = Vec::new();
    let mut term = String::new();
    let mut characters = selector.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => term.extend(characters.next()),
            ',' => terms.push(std::mem::take(&mut term)),
            _ => term.push(character),
        }
    }
    terms.push(term);
    // Kubernetes sorts the terms, and takes the first that fits.
    terms.sort();
    let value = terms.iter().find_map(|term| term.strip_prefix("metadata.name="))?;
    Some(value.strip_prefix('=').unwrap_or(value).to_owned())
}

#[test]
fn requests_are_read_as_an_api_server_reads_them() {
    let cases = [
        ("GET /api/v1/secrets?watch=true", "watch secrets"),
        ("GET /api/v1/namespaces/a/secrets/?watch", "watch secrets in a"),
        ("GET /api/v1/namespaces/a/%73ecrets?w%61tch=no&watch=false", "watch secrets in a"),
        ("GET /api/v1/secrets?watch=False&watch=true", "list secrets"),
        ("GET /api/v1/secrets?watch=0", "list secrets"),
        ("GET /api/v1/watch/namespaces/a/secrets/b", "watch secrets b in a"),
        ("GET /api/v1/watch/secrets?fieldSelector=metadata.name%3Db", "watch secrets"),
        ("GET /api/v1/secrets?watch=1&fieldSelector=type%3Dx,metadata.name%3D%3Db", "watch secrets b"),
        ("GET /api/v1/secrets?watch=1&fieldSelector=metadata.name!%3Db", "watch secrets"),
        ("GET /api/v1/secrets?watch=1&fieldSelector=type!%3Dx%5C,metadata.name%5C%3Db", "watch secrets"),
        ("GET /api/v1/secrets?watch=1&fieldSelector=metadata.name%3Db,type!%3D;", "watch secrets"),
        ("GET /api/v1/namespaces?watch=1", "watch namespaces"),
        ("GET /api/v1/watch/namespaces/a", "watch namespaces a in a"),
        ("PUT /api/v1/namespaces/a/finalize", "update namespaces/finalize a in a"),
        ("GET /api/v1/namespaces/a/pods/b/log?follow=true", "get pods/log b in a"),
        ("POST /api/v1/namespaces/a/pods/b/exec?command=sh", "create pods/exec b in a"),
        ("GET /api/v1/nodes/b/proxy/logs/x", "get nodes/proxy b"),
        ("GET /apis/apps/v1/namespaces/a/deployments?watch=1", "watch deployments in a"),
        ("GET /apis/apps/v1", ""),
        ("GET /version", ""),
    ];
    for (request, expected) in cases {
        let (method, uri) = request.split_once(' ').unwrap();
        let attributes = Attributes::of(&method.parse().unwrap(), &uri.parse().unwrap());
        assert_eq!(attributes.map(|attributes| attributes.to_string()).unwrap_or_default(), expected, "{request}");
    }
}
