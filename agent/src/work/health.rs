//! What of an object's status goes to the hub, and whether the object is healthy.

use crate::apply::object::{items, text};
use lanyard_api::work::Health;
use serde_json::{Map, Value};

/// Karmada's controllers note here which version of the template a manifest was made from.
const TEMPLATE_GENERATION: &str = "/metadata/annotations/resourcetemplate.karmada.io~1generation";

/// The group and kind are passed in because objects in a list carry neither.
pub fn reflect(group: &str, kind: &str, object: &Value) -> (Option<Value>, Health) {
    let health = if is_healthy(group, kind, object) { Health::Healthy } else { Health::Unhealthy };
    (status(group, kind, object), health)
}

fn status(group: &str, kind: &str, object: &Value) -> Option<Value> {
    let fields: &[&str] = match (group, kind) {
        ("apps", "Deployment") => {
            &["replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"]
        }
        ("apps", "StatefulSet") => {
            &["replicas", "currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
        }
        ("apps", "ReplicaSet") => &["replicas", "readyReplicas", "availableReplicas"],
        ("apps", "DaemonSet") => &[
            "currentNumberScheduled",
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
            "numberUnavailable",
            "numberMisscheduled",
        ],
        ("batch", "Job") => &["active", "succeeded", "failed", "conditions", "startTime", "completionTime"],
        ("", "Service") if is_load_balancer(object) => &["loadBalancer"],
        ("", "Service") => return None,
        ("policy", "PodDisruptionBudget") => {
            &["currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed", "disruptedPods"]
        }
        ("autoscaling", "HorizontalPodAutoscaler") => &["currentReplicas", "desiredReplicas"],
        // The hub's schema takes only an object, and a custom resource's status may be anything.
        _ => return object.get("status").filter(|status| status.is_object()).cloned(),
    };
    let field = |name: &&str| Some(((*name).to_owned(), object.get("status")?.get(name)?.clone()));
    let mut status: Map<String, Value> = fields.iter().filter_map(field).collect();
    if group == "apps" {
        let template = object.pointer(TEMPLATE_GENERATION).and_then(|text| text.as_str()?.parse::<i64>().ok());
        status.extend(template.map(|generation| ("resourceTemplateGeneration".to_owned(), generation.into())));
        status.extend(object.pointer("/metadata/generation").map(|value| ("generation".to_owned(), value.clone())));
        status.extend(field(&"observedGeneration"));
    }
    Some(status.into())
}

fn is_healthy(group: &str, kind: &str, object: &Value) -> bool {
    let count = |path: &str| object.pointer(path).and_then(Value::as_i64).unwrap_or(0);
    let phase = object.pointer("/status/phase").and_then(Value::as_str);
    let current = count("/status/observedGeneration") == count("/metadata/generation");
    let rolled_out = |wanted: &str, updated: &str, available: &str| {
        current && count(updated) >= count(wanted) && count(available) >= count(updated)
    };
    match (group, kind) {
        ("apps", "Deployment" | "StatefulSet") => {
            rolled_out("/spec/replicas", "/status/updatedReplicas", "/status/availableReplicas")
        }
        ("apps", "ReplicaSet") => current && count("/status/availableReplicas") >= count("/spec/replicas"),
        ("apps", "DaemonSet") => {
            rolled_out("/status/desiredNumberScheduled", "/status/updatedNumberScheduled", "/status/numberAvailable")
        }
        ("batch", "Job") => !holds(object, "Failed"),
        ("", "Service") => !is_load_balancer(object) || has_address(object),
        ("networking.k8s.io", "Ingress") => has_address(object),
        ("", "Pod") => phase == Some("Succeeded") || (phase == Some("Running") && holds(object, "Ready")),
        ("", "PersistentVolumeClaim") => phase == Some("Bound"),
        ("policy", "PodDisruptionBudget") => count("/status/currentHealthy") >= count("/status/desiredHealthy"),
        _ => true,
    }
}

fn is_load_balancer(service: &Value) -> bool {
    text(service, "/spec/type") == "LoadBalancer"
}

fn has_address(object: &Value) -> bool {
    let entries = items(object, "/status/loadBalancer/ingress");
    entries.iter().any(|entry| !text(entry, "/ip").is_empty() || !text(entry, "/hostname").is_empty())
}

fn holds(object: &Value, condition: &str) -> bool {
    let entries = items(object, "/status/conditions");
    entries.iter().any(|entry| text(entry, "/type") == condition && text(entry, "/status") == "True")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_kind_has_its_own_rule() {
        let spec = json!({"replicas": 2, "type": "LoadBalancer"});
        let rollout = |seen, updated, available| {
            json!({"observedGeneration": seen, "updatedReplicas": updated, "availableReplicas": available,
                "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available})
        };
        let condition = |type_, status| json!({"phase": "Running", "conditions": [{"type": type_, "status": status}]});
        let address = |entry| json!({"loadBalancer": {"ingress": [entry]}});
        let budget = |healthy| json!({"currentHealthy": healthy, "desiredHealthy": 2});
        for (group, kind, healthy, unhealthy) in [
            ("apps", "Deployment", rollout(3, 2, 2), rollout(2, 2, 2)),
            ("apps", "Deployment", rollout(3, 2, 3), rollout(3, 1, 2)),
            ("apps", "StatefulSet", rollout(3, 2, 2), rollout(3, 2, 1)),
            ("apps", "ReplicaSet", rollout(3, 0, 2), rollout(3, 0, 1)),
            ("apps", "DaemonSet", rollout(3, 2, 2), rollout(3, 1, 1)),
            ("batch", "Job", condition("Complete", "True"), condition("Failed", "True")),
            ("batch", "Job", condition("Failed", "False"), condition("Failed", "True")),
            ("", "Service", address(json!({"ip": "192.0.2.1"})), json!({"loadBalancer": {}})),
            ("networking.k8s.io", "Ingress", address(json!({"hostname": "a.example"})), address(json!({"ip": ""}))),
            ("", "Pod", condition("Ready", "True"), condition("Ready", "False")),
            ("", "Pod", json!({"phase": "Succeeded"}), json!({"phase": "Failed"})),
            ("", "PersistentVolumeClaim", json!({"phase": "Bound"}), json!({"phase": "Pending"})),
            ("policy", "PodDisruptionBudget", budget(2), budget(1)),
        ] {
            for (status, expected) in [(healthy, Health::Healthy), (unhealthy, Health::Unhealthy)] {
                let object = json!({"metadata": {"generation": 3}, "spec": spec, "status": status});
                assert_eq!(reflect(group, kind, &object).1, expected, "{kind} with {status}");
            }
        }
    }

    #[test]
    fn a_workload_reports_counts_and_generations() {
        let mut object = json!({
            "metadata": {"generation": 3},
            "status": {"observedGeneration": 2, "replicas": 1, "conditions": [{"type": "Progressing"}]},
        });
        let mut expected = json!({"generation": 3, "observedGeneration": 2, "replicas": 1});
        assert_eq!(reflect("apps", "Deployment", &object).0.as_ref(), Some(&expected));

        object["metadata"]["annotations"] = json!({"resourcetemplate.karmada.io/generation": "7"});
        expected["resourceTemplateGeneration"] = 7.into();
        assert_eq!(reflect("apps", "StatefulSet", &object).0, Some(expected));
    }

    #[test]
    fn other_kinds_report_their_whole_status_if_it_is_an_object() {
        let object = json!({"status": {"conditions": [{"type": "Failed", "status": "True"}], "x": 1}});
        assert_eq!(reflect("example.com", "Job", &object), (Some(object["status"].clone()), Health::Healthy));
        assert_eq!(reflect("example.com", "Job", &json!({"status": "done"})), (None, Health::Healthy));
        assert_eq!(reflect("", "Service", &json!({"status": {"loadBalancer": {}}})), (None, Health::Healthy));
    }
}
