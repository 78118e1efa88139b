//! Reading API errors.

use std::error::Error;

/// The HTTP status that the API server answered with, if it answered.
pub fn code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the API server itself says that this very object does not exist. A 404 from a proxy, or for a kind that is
/// not served, names no object.
pub fn is_missing(error: &kube::Error, name: &str) -> bool {
    matches!(error, kube::Error::Api(status)
        if status.code == 404 && status.reason == "NotFound" && status.details.as_ref().is_some_and(|d| d.name == name))
}

/// Turns "this object does not exist" into `None`, and leaves every other error an error.
pub fn found<T>(result: kube::Result<T>, name: &str) -> kube::Result<Option<T>> {
    match result {
        Err(error) if is_missing(&error, name) => Ok(None),
        other => other.map(Some),
    }
}

/// An error and its causes in one line for people. kube's own text appends a debug dump of the whole response.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut parts = Vec::<String>::new();
    for cause in std::iter::successors(Some(error), |error| (*error).source()) {
        let text = match cause.downcast_ref::<kube::Error>() {
            Some(kube::Error::Api(status)) if status.message.is_empty() => format!("HTTP {}", status.code),
            Some(kube::Error::Api(status)) => status.message.clone(),
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => continue,
            _ if cause.is::<Box<kube::core::Status>>() => continue,
            _ => cause.to_string(),
        };
        if !parts.iter().any(|part| part.contains(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn api_error(status: serde_json::Value) -> kube::Error {
        kube::Error::Api(serde_json::from_value(status).unwrap())
    }

    #[test]
    fn only_a_404_that_names_the_object_means_missing() {
        assert!(is_missing(&api_error(json!({"code": 404, "reason": "NotFound", "details": {"name": "a"}})), "a"));
        assert!(!is_missing(&api_error(json!({"code": 404, "reason": "NotFound", "details": {}})), "a"));
        assert!(!is_missing(&api_error(json!({"code": 403, "reason": "Forbidden", "details": {"name": "a"}})), "a"));
    }

    #[test]
    fn descriptions_keep_context_and_drop_the_dump() {
        let error = anyhow::Error::from(api_error(json!({"code": 403, "message": "no"}))).context("list Works");
        assert_eq!(describe(error.as_ref()), "list Works: no");
    }
}
