//! How workloads are applied.

use super::{WorkHub, health};
use crate::{
    apply::{
        Applied, FailSafe, Kind, Live, ObjectId, Rules,
        object::{marker, set, take, text},
    },
    ledger::Digest,
};
use lanyard_api::{
    markers::{CONFLICT_RESOLUTION_ANNOTATION, MANAGED_LABEL},
    permission::RBAC_GROUP,
    work::Health,
};
use serde_json::Value;

pub struct Workloads<H>(pub H);

#[derive(Debug, PartialEq)]
pub struct Reflection {
    /// JSON text, which takes a fraction of a parsed value's memory.
    pub status: Option<Box<str>>,
    pub health: Health,
}

impl<H: WorkHub> Rules for Workloads<H> {
    const LABEL: &str = "work";
    const FIELD_MANAGER: &str = "lanyard-work";
    const FAIL_SAFE: FailSafe = FailSafe::Stay;
    const CONFLICT_REMEDY: &str =
        "to take it over, give the manifest the annotation work.karmada.io/conflict-resolution: overwrite";
    const DROPS_UNKNOWN_FIELDS: bool = H::DROPS_UNKNOWN_FIELDS;
    type Detail = Reflection;

    fn detail(&self, kind: &Kind, live: &Live) -> Reflection {
        let (status, health) = health::reflect(&kind.resource.group, &kind.resource.kind, &live.json);
        Reflection { status: status.filter(Value::is_object).map(|status| status.to_string().into()), health }
    }

    /// Whoever changes or removes a field takes it out of our set, so the set alone shows drift, and nothing that
    /// others add or that a webhook rewrites does.
    fn fingerprint(&self, live: &Live) -> Digest {
        live.applied_by(Self::FIELD_MANAGER).map(Digest::of_json).unwrap_or_default()
    }

    fn inherits(&self, live: &Live) -> bool {
        self.0.inherits(&live.json)
    }

    fn takes_over(&self, manifest: &Value, live: &Live) -> bool {
        // A grant would be put back at once.
        marker(manifest, "annotations", CONFLICT_RESOLUTION_ANNOTATION) == Some("overwrite")
            && marker(&live.json, "labels", MANAGED_LABEL) != Some("grant")
    }

    fn adjust(&self, manifest: &mut Value, live: Option<&Live>, last: Option<&Applied>) {
        if let Some(live) = live {
            let asked = manifest.pointer("/spec/replicas").and_then(Value::as_i64);
            let is_new_wish = last.is_some_and(|last| last.replicas != asked);
            if !is_new_wish && is_autoscaled(live) && self.0.yields_replicas(manifest) {
                take(manifest, "/spec", "replicas");
            }
            keep_cluster_ip(manifest, live);
        }
        self.0.retain(manifest, live.map(|live| &live.json));
    }

    fn needs_replacing(&self, id: &ObjectId, manifest: &Value, live: &Live) -> bool {
        (id.is(RBAC_GROUP, "RoleBinding") || id.is(RBAC_GROUP, "ClusterRoleBinding")) && role_differs(manifest, live)
    }
}

/// A binding's role cannot be changed.
pub fn role_differs(manifest: &Value, live: &Live) -> bool {
    ["/roleRef/kind", "/roleRef/name"].iter().any(|field| text(manifest, field) != text(&live.json, field))
}

/// Autoscalers write through the scale subresource. So does `kubectl scale`, but that is drift like any other edit.
fn is_autoscaled(live: &Live) -> bool {
    live.managers()
        .iter()
        .any(|entry| text(entry, "/subresource") == "scale" && !text(entry, "/manager").starts_with("kubectl"))
}

/// An address belongs to the member that allocated it, and cannot be changed.
fn keep_cluster_ip(manifest: &mut Value, live: &Live) {
    let headless = |service: &Value| text(service, "/spec/clusterIP") == "None";
    if (text(manifest, "/apiVersion"), text(manifest, "/kind")) != ("v1", "Service")
        || headless(manifest)
        || headless(&live.json)
    {
        return;
    }
    for key in ["clusterIP", "clusterIPs"] {
        if let Some(allocated) = live.json.get("spec").and_then(|spec| spec.get(key))
            && take(manifest, "/spec", key).is_some()
        {
            set(manifest, &["spec", key], allocated.clone());
        }
    }
}
