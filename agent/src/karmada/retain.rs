//! The fields in which Karmada lets the member's value win over the manifest's.

use crate::apply::object::{items, marker};
use serde_json::Value;

pub fn retain(manifest: &mut Value, live: Option<&Value>) {
    let text = |key| manifest.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    let (api_version, kind, type_) = (text("apiVersion"), text("kind"), text("type"));
    match (&*api_version, &*kind, live) {
        ("v1", "Secret", _) if type_ == "kubernetes.io/service-account-token" => {
            if let Some(secret) = manifest.as_object_mut() {
                secret.remove("data");
            }
        }
        // The engine has already left the count out where an autoscaler owns it.
        ("apps/v1", "Deployment", Some(live))
            if keeps_replicas(manifest) && manifest.pointer("/spec/replicas").is_some() =>
        {
            keep(manifest, live, "/spec", &["replicas"]);
        }
        ("v1", "Service", Some(live)) => keep(manifest, live, "/spec", &["clusterIP", "healthCheckNodePort"]),
        ("v1", "PersistentVolumeClaim", Some(live)) => keep(manifest, live, "/spec", &["volumeName"]),
        ("v1", "PersistentVolume", Some(live)) => keep(manifest, live, "/spec", &["claimRef"]),
        ("batch/v1", "Job", Some(live)) => {
            keep(manifest, live, "/spec", &["selector"]);
            keep(manifest, live, "/spec/template/metadata", &["labels"]);
        }
        ("v1", "Pod", Some(live)) => {
            keep(manifest, live, "/spec", &["nodeName", "serviceAccountName", "volumes"]);
            for list in ["/spec/containers", "/spec/initContainers"] {
                for container in manifest.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                    if let Some(running) = items(live, list).iter().find(|running| same_name(running, container)) {
                        keep(container, running, "", &["volumeMounts"]);
                    }
                }
            }
        }
        ("v1", "ServiceAccount", Some(live)) => {
            // A list that the manifest leaves out stays as it is anyway.
            for list in ["/secrets", "/imagePullSecrets"] {
                let Some(wanted) = manifest.pointer_mut(list).and_then(Value::as_array_mut) else { continue };
                for entry in items(live, list) {
                    if !wanted.iter().any(|other| same_name(other, entry)) {
                        wanted.push(entry.clone());
                    }
                }
            }
        }
        _ => {}
    }
}

pub fn keeps_replicas(manifest: &Value) -> bool {
    marker(manifest, "labels", "resourcetemplate.karmada.io/retain-replicas") == Some("true")
}

fn keep(manifest: &mut Value, live: &Value, parent: &str, keys: &[&str]) {
    if let (Some(wanted), Some(live)) =
        (manifest.pointer_mut(parent).and_then(Value::as_object_mut), live.pointer(parent))
    {
        wanted.extend(keys.iter().filter_map(|key| Some(((*key).to_owned(), live.get(key)?.clone()))));
    }
}

fn same_name(a: &Value, b: &Value) -> bool {
    a.get("name") == b.get("name")
}

#[test]
fn the_members_values_win_only_in_the_retained_fields() {
    use serde_json::json;
    let names =
        |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|n| json!({"name": n})).collect::<Vec<_>>()});
    let service = |ip, port| json!({"spec": {"clusterIP": ip, "ports": [port]}});
    let job = |labels, n| json!({"spec": {"selector": labels, "template": {"metadata": {"labels": labels}}, "parallelism": n}});
    let pod = |image, mounts| json!({"spec": {"containers": [{"name": "a", "image": image, "volumeMounts": mounts}]}});
    let scaled = |retains, n| json!({"metadata": {"labels": {"resourcetemplate.karmada.io/retain-replicas": retains}}, "spec": {"replicas": n}});
    let token = json!({"type": "kubernetes.io/service-account-token"});
    let (none, uid) = (json!({}), json!({"controller-uid": "1"}));
    for (api_version, kind, mut manifest, live, mut expected) in [
        ("v1", "ServiceAccount", names(&["a", "b"]), names(&["c", "a"]), names(&["a", "b", "c"])),
        ("v1", "Service", service("", 81), service("10.0.0.1", 80), service("10.0.0.1", 81)),
        ("x.io/v1", "Service", service("", 81), service("10.0.0.1", 80), service("", 81)),
        ("apps/v1", "Deployment", scaled("true", 1), scaled("true", 5), scaled("true", 5)),
        ("apps/v1", "Deployment", scaled("false", 1), scaled("false", 5), scaled("false", 1)),
        ("batch/v1", "Job", job(&none, 2), job(&uid, 1), job(&uid, 2)),
        ("v1", "Pod", pod("new", json!([])), pod("old", json!(["token"])), pod("new", json!(["token"]))),
        ("v1", "Secret", json!({"type": token["type"], "data": null}), json!({"data": {"token": "x"}}), token.clone()),
    ] {
        for object in [&mut manifest, &mut expected] {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        }
        retain(&mut manifest, Some(&live));
        assert_eq!(manifest, expected);
    }
}
