//! Fields that the member's schema does not have. A create or an update drops them; server-side apply refuses them.

use serde_json::Value;

/// Removes the fields that a refusal names, and returns their paths.
pub fn remove<'a>(manifest: &mut Value, refusal: &'a str) -> Vec<&'a str> {
    let path = |line: &'a str| {
        let named = line.strip_suffix(": field not declared in schema")?;
        Some(named.split_once("): ").map_or(named, |(_, path)| path).trim_start())
    };
    refusal.lines().filter_map(path).filter(|path| remove_at(manifest, path)).collect()
}

/// `path` is like `.spec.containers[name="a"].resizePolicy`. What one item of a list may not have, none may.
fn remove_at(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Array(items) => {
            let Some((_, rest)) = path.strip_prefix('[').and_then(|path| path.split_once("].")) else { return false };
            items.iter_mut().map(|item| remove_at(item, &format!(".{rest}"))).filter(|removed| *removed).count() > 0
        }
        Value::Object(map) => path.strip_prefix('.').is_some_and(|path| {
            map.remove(path).is_some()
                || map.iter_mut().any(|(key, inner)| path.strip_prefix(key).is_some_and(|rest| remove_at(inner, rest)))
        }),
        _ => false,
    }
}

#[test]
fn only_the_named_fields_go() {
    use serde_json::json;
    let mut manifest =
        json!({"spec": {"new": 1, "newer": 2, "a.b": {"c": 3}, "list": [{"name": "a", "x": 1}, {"x": 2}]}});
    let start = "failed to create typed patch object (shop/a; batch/v1, Kind=Job): ";
    assert_eq!(remove(&mut manifest, &format!("{start}.spec.new: field not declared in schema")), [".spec.new"]);
    let several = format!(
        "{start}errors:\n  .spec.list[name=\"a\"].x: field not declared in schema\n  \
         .spec.a.b.c: field not declared in schema\n  .spec.newer: expected string"
    );
    assert_eq!(remove(&mut manifest, &several).len(), 2);
    assert_eq!(manifest, json!({"spec": {"newer": 2, "a.b": {}, "list": [{"name": "a"}, {}]}}));
    assert!(remove(&mut manifest, &several).is_empty());
}
