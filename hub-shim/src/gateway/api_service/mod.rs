//! The APIService that leads the hub's API server to the gateway.
//!
//! While any APIService is unavailable, no namespace can finish being deleted. So this one exists only while it works:
//! the gateway makes it (`register`), and both the gateway and the shim delete it when it fails (`withdraw`).

pub mod register;
pub mod withdraw;

use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

const NAME: &str = "v1alpha1.gateway.lanyard.dev";

/// Why the API server does not use the APIService, if it does not.
fn why_unavailable(service: &APIService) -> Option<String> {
    let mut conditions = service.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match conditions.find(|condition| condition.type_ == "Available") {
        Some(available) if available.status == "True" => None,
        Some(available) => Some(available.message.clone().unwrap_or_default()),
        None => Some("the API server has not checked it".to_owned()),
    }
}
