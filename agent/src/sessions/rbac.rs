//! As much of RBAC as it takes to check one answer of the member's authorizer.

use super::attributes::Attributes;
use crate::{apply::ObjectId, sessions::MemberUser};
use k8s_openapi::api::rbac::v1::{PolicyRule, Subject};
use lanyard_api::permission::RBAC_GROUP;

/// The binding and the role in a reason such as `RBAC: allowed by RoleBinding "name/namespace" of Role "r" to User "u"`.
/// `None` if another authorizer gave the reason.
pub fn named_in(reason: &str) -> Option<(ObjectId, ObjectId)> {
    let (_, rest) = reason.split_once("RBAC: allowed by ")?;
    let (binding_kind, binding_name, rest) = kind_and_name(rest)?;
    let (role_kind, role_name, _) = kind_and_name(rest.strip_prefix(" of ")?)?;
    let (binding_name, namespace) = binding_name.split_once('/').unwrap_or((&binding_name, ""));
    let id = |kind: &str, namespace: &str, name: &str| ObjectId {
        group: RBAC_GROUP.to_owned(),
        kind: kind.to_owned(),
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    };
    let role_namespace = if role_kind == "Role" { namespace } else { "" };
    Some((id(binding_kind, namespace, binding_name), id(role_kind, role_namespace, &role_name)))
}

/// Reads `Kind "name"`, and returns the rest too. Go quotes a printable name as JSON does.
fn kind_and_name(text: &str) -> Option<(&str, String, &str)> {
    let (kind, quoted) = text.split_once(' ')?;
    let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
    let name = strings.next()?.ok()?;
    Some((kind, name, quoted.get(strings.byte_offset()..)?))
}

/// Nobody who comes through the gateway is one of the member's ServiceAccounts.
pub fn subject_includes(subject: &Subject, user: &MemberUser) -> bool {
    match subject.kind.as_str() {
        "User" => subject.name == user.name.as_str(),
        "Group" => user.all_groups().any(|group| group == subject.name),
        _ => false,
    }
}

pub fn rule_allows(rule: &PolicyRule, need: &Attributes) -> bool {
    let covers = |listed: &[String], wanted: &str| listed.iter().any(|entry| entry == "*" || entry == wanted);
    let resources = rule.resources.as_deref().unwrap_or_default();
    let of_any_resource = !need.subresource.is_empty() && resources.contains(&format!("*/{}", need.subresource));
    let names = rule.resource_names.as_deref().unwrap_or_default();
    covers(&rule.verbs, need.verb)
        && covers(rule.api_groups.as_deref().unwrap_or_default(), &need.group)
        && (covers(resources, &need.full_resource()) || of_any_resource)
        && (names.is_empty() || names.contains(&need.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_reason_names_its_binding_and_role() {
        let named = |reason: &str| named_in(reason).map(|(binding, role)| format!("{binding}, {role}"));
        let cases = [
            (r#"RoleBinding "b/ns" of Role "r" to User "u""#, "RoleBinding ns/b, Role ns/r"),
            (r#"RoleBinding "b/ns" of ClusterRole "r" to Group "g""#, "RoleBinding ns/b, ClusterRole r"),
            (
                r#"ClusterRoleBinding "a \" of" of ClusterRole "r:é" to User "u""#,
                "ClusterRoleBinding a \" of, ClusterRole r:é",
            ),
        ];
        for (source, expected) in cases {
            assert_eq!(named(&format!("RBAC: allowed by {source}")).unwrap(), expected);
        }
        assert_eq!(named("allowed by a webhook"), None);
    }

    #[test]
    fn rules_match_as_in_kubernetes() {
        let log = Attributes::of(&http::Method::GET, &"/api/v1/namespaces/a/pods/b/log".parse().unwrap()).unwrap();
        let cases = [
            ("resources", "pods/log", true),
            ("resources", "*/log", true),
            ("resources", "pods", false),
            ("resources", "pods/*", false),
            ("verbs", "get", true),
            ("verbs", "watch", false),
            ("apiGroups", "", true),
            ("apiGroups", "apps", false),
            ("resourceNames", "b", true),
            ("resourceNames", "*", false),
        ];
        for (field, value, allowed) in cases {
            let mut rule = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]});
            rule[field] = json!([value]);
            assert_eq!(rule_allows(&serde_json::from_value(rule).unwrap(), &log), allowed, "{field}: {value}");
        }
    }
}
