//! What of an object's status goes to the hub, and whether the object is healthy.

use lanyard_api::work::Health;
use serde_json::Value;

pub fn reflect(_group: &str, _kind: &str, object: &Value) -> (Option<Value>, Health) {
    (object.get("status").cloned(), Health::Unknown)
}
