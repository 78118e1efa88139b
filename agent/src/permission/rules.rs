//! How roles and bindings are written and applied.

use super::plan::{Content, Place, RbacKind};
use crate::{
    apply::{
        FailSafe, Kind, Live, ObjectId, Rules, Wanted,
        object::{items, marker, set, text},
    },
    ledger::Digest,
    work::role_differs,
};
use lanyard_api::{
    markers::{GRANT_OWNER, MANAGED_LABEL},
    permission::RBAC_GROUP,
};
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Grants;

impl Rules for Grants {
    const LABEL: &str = "grant";
    const FIELD_MANAGER: &str = "lanyard-grant";
    const FAIL_SAFE: FailSafe = FailSafe::Go;
    const CONFLICT_REMEDY: &str = "delete it on the member, or use another name";
    type Detail = ();

    fn detail(&self, _: &Kind, _: &Live) {}

    /// Everything that decides who may do what, whoever set it.
    fn fingerprint(&self, live: &Live) -> Digest {
        let fields = ["/roleRef", "/subjects", "/rules", "/aggregationRule", "/metadata/ownerReferences"];
        let label = marker(&live.json, "labels", MANAGED_LABEL);
        Digest::of_json(&json!([fields.map(|field| live.json.pointer(field)), label]))
    }

    fn needs_replacing(&self, _: &ObjectId, manifest: &Value, live: &Live) -> bool {
        // An apply would leave someone else's aggregationRule in place, to pull in other roles' rules.
        role_differs(manifest, live) || live.json.get("aggregationRule").is_some_and(|rule| !rule.is_null())
    }

    fn exceeds(&self, manifest: &Value, live: &Live) -> bool {
        // The API server fills in a subject's apiGroup.
        let same = |a: &Value, b: &Value| {
            ["/kind", "/name", "/namespace"].iter().all(|field| text(a, field) == text(b, field))
        };
        items(&live.json, "/subjects")
            .iter()
            .any(|has| !items(manifest, "/subjects").iter().any(|wanted| same(has, wanted)))
            || items(&live.json, "/rules").iter().any(|rule| !items(manifest, "/rules").contains(rule))
    }
}

impl RbacKind {
    pub fn served(self) -> Arc<Kind> {
        let (kind, plural, namespaced) = match self {
            Self::ClusterRole => ("ClusterRole", "clusterroles", false),
            Self::Role => ("Role", "roles", true),
            Self::ClusterRoleBinding => ("ClusterRoleBinding", "clusterrolebindings", false),
            Self::RoleBinding => ("RoleBinding", "rolebindings", true),
        };
        Kind::new(RBAC_GROUP, "v1", kind, plural, namespaced)
    }
}

impl Place {
    pub fn id(&self) -> ObjectId {
        self.kind.served().id(&self.namespace, &self.name)
    }

    /// `owner_uid` is that of the ClusterRole [`GRANT_OWNER`].
    pub fn wanted(&self, content: &Content, owner_uid: &str) -> Wanted {
        let kind = self.kind.served();
        let api_version = &kind.resource.api_version;
        let owner = json!({"apiVersion": api_version, "kind": "ClusterRole", "name": GRANT_OWNER, "uid": owner_uid});
        let metadata = json!({"name": self.name, "ownerReferences": [owner]});
        let mut manifest = json!({"apiVersion": api_version, "kind": kind.resource.kind, "metadata": metadata});
        // An empty list is written out too, so that the apply replaces whatever someone added.
        match content {
            Content::Role(rules) => set(&mut manifest, &["rules"], json!(rules)),
            Content::Binding(binding) => {
                let role = json!({"apiGroup": RBAC_GROUP, "kind": binding.role_kind, "name": binding.role});
                set(&mut manifest, &["roleRef"], role);
                set(&mut manifest, &["subjects"], json!(binding.subjects));
            }
            Content::Refused(_) => {}
        }
        Wanted::new(kind, self.id(), manifest, false)
    }
}
