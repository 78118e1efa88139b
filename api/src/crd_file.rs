//! Keeps the hub chart's CRDs equal to the types. Each kind's module has a test that calls [`assert_current`].

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

pub fn assert_current(mut crd: CustomResourceDefinition) {
    // Deleting a CRD deletes everything that users stored in it.
    crd.annotations_mut().insert("helm.sh/resource-policy".into(), "keep".into());
    assert_template(&format!("crds/{}.yaml", crd.spec.names.plural), &serde_saphyr::to_string(&crd).unwrap());
}

/// Compares a generated template of the hub chart with `yaml`, or rewrites it when `UPDATE_CHARTS` is set.
pub fn assert_template(name: &str, yaml: &str) {
    let command = "UPDATE_CHARTS=1 cargo test --workspace --lib chart_";
    let text = format!("# Generated from api/ by `{command}`.\n{yaml}");
    let path = std::path::Path::new("../charts/lanyard-hub/templates").join(name);
    if std::env::var_os("UPDATE_CHARTS").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(&path).is_ok_and(|stored| stored == text), "{name} is stale: run `{command}`");
}
