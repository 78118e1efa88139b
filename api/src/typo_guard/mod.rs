//! Generates the hub chart's two RBAC CRDs, and the admission policies that refuse a slip in either.
//!
//! An API server drops unknown keys and nulls before admission, and a dropped `targetNamespace` is a cluster-wide grant.
//! So the CRDs keep both, and the policies, made from the same schemas, refuse them by name.
#![cfg(test)]

mod keys;
mod rules;

use crate::{
    assignment::MulticlusterRoleAssignment,
    crd_file::{assert_current, assert_template},
    permission::{ClusterPermission, MAX_OBJECTS},
};
use kube::CustomResourceExt;
use serde_json::{Value, json};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// Makes the API server keep unknown keys and nulls, here and below.
fn keep_slips(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        for (key, property) in properties.iter_mut().filter(|(key, _)| *key != "status") {
            if !required.contains(&json!(key)) {
                property["nullable"] = json!(true);
            }
            keep_slips(property);
        }
        schema["x-kubernetes-preserve-unknown-fields"] = json!(true);
    } else if let Some(items) = schema.get_mut("items") {
        keep_slips(items);
    } else if let Some(values) = schema.get_mut("additionalProperties") {
        values["nullable"] = json!(true);
    }
}

fn guarded_crd<K: CustomResourceExt>() -> Value {
    let mut crd = serde_json::to_value(K::crd()).unwrap();
    keep_slips(crd.pointer_mut(SCHEMA).unwrap());
    crd
}

fn permission_crd() -> Value {
    let mut crd = guarded_crd::<ClusterPermission>();
    let spec = &mut crd.pointer_mut(SCHEMA).unwrap()["properties"]["spec"];
    // Server-side apply leaves a null when it removes the last field, and refusing that would refuse a revocation.
    spec["default"] = json!({});
    let subject = json!({"rule": "has(self.subject) || has(self.subjects)", "message": "give subject or subjects"});
    let place = json!({
        "rule": "has(self.__namespace__) != has(self.namespaceSelector)",
        "message": "give exactly one of namespace and namespaceSelector",
    });
    let lists = ["clusterRoleBindings", "roles", "roleBindings"];
    let sizes = lists.map(|list| format!("(has(self.{list}) ? size(self.{list}) : 0)")).join(" + ");
    let singles = "(has(self.clusterRole) ? 1 : 0)";
    let total = json!({
        "rule": format!("{singles} + {sizes} <= {MAX_OBJECTS}"),
        "message": format!("at most {MAX_OBJECTS} roles and bindings fit one ClusterPermission: split it"),
    });
    for list in lists {
        spec["properties"][list]["maxItems"] = json!(MAX_OBJECTS);
    }
    for (at, rules) in [
        ("", json!([total])),
        ("/properties/clusterRoleBinding", json!([subject])),
        ("/properties/clusterRoleBindings/items", json!([subject])),
        ("/properties/roles/items", json!([place])),
        ("/properties/roleBindings/items", json!([subject, place])),
    ] {
        spec.pointer_mut(at).unwrap()["x-kubernetes-validations"] = rules;
    }
    crd
}

/// A policy and its binding. Of the checks that fail, the API server reports the first, so keys come before `rules`.
fn policy(crd: &Value, rules: Vec<Value>) -> String {
    let plural = crd["spec"]["names"]["plural"].as_str().unwrap();
    // Kept with the CRDs, which would otherwise store slips while the chart is away.
    let metadata =
        json!({"name": format!("lanyard-{plural}-typos"), "annotations": {"helm.sh/resource-policy": "keep"}});
    let applied = |object| {
        format!("{object}.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')")
    };
    let (new, old) = (applied("object"), applied("oldObject"));
    // Client-side apply drops nulls on the way, but leaves the file as it was written in an annotation.
    let applied_null =
        format!(r#"({new} + '"spec":{{').split('"spec":{{')[1].split(',"status":{{')[0].find('"[^"]+":null')"#);
    let mut validations = keys::validations(crd.pointer(SCHEMA).unwrap());
    validations.push(json!({
        "expression": "variables.appliedNull == ''",
        "messageExpression": r#"'`' + variables.appliedNull.split('"')[1] + '` is null: give it a value or remove the key'"#,
    }));
    validations.extend(rules);
    let policy = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicy",
        "metadata": metadata,
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {"resourceRules": [{
                "apiGroups": [crd["spec"]["group"]],
                "apiVersions": ["*"],
                "resources": [plural],
                "operations": ["CREATE", "UPDATE"],
            }]},
            "matchConditions": [
                // The shim writes by the thousand, from types that cannot hold a slip.
                {
                    "name": "not-the-shim",
                    "expression": "request.userInfo.username != 'system:serviceaccount:{{.Release.Namespace}}:lanyard-hub-shim'",
                },
                // An object that slipped in earlier must still be able to lose its finalizers.
                {
                    "name": "content-changed",
                    "expression": format!(
                        "oldObject == null || object.metadata.generation != oldObject.metadata.generation || {new} != {old}"
                    ),
                },
            ],
            "variables": [
                {"name": "root", "expression": "dyn(object)"},
                {"name": "appliedNull", "expression": applied_null},
            ],
            "validations": validations,
        },
    });
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": metadata,
        "spec": {"policyName": metadata["name"], "validationActions": ["Deny"]},
    });
    [policy, binding].map(|object| serde_saphyr::to_string(&object).unwrap()).join("---\n")
}

#[test]
fn chart_has_the_assignment_crd_and_its_guard() {
    let crd = guarded_crd::<MulticlusterRoleAssignment>();
    assert_template("policies-assignment-typos.yaml", &policy(&crd, rules::of_assignments()));
    assert_current(serde_json::from_value(crd).unwrap());
}

#[test]
fn chart_has_the_permission_crd_and_its_guard() {
    let crd = permission_crd();
    assert_template("policies-permission-typos.yaml", &policy(&crd, rules::of_permissions()));
    assert_current(serde_json::from_value(crd).unwrap());
}
