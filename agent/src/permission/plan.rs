//! Which roles and bindings a ClusterPermission stands for. Pure.

use jiff::Timestamp;
use lanyard_api::{
    names::{digest, is_dns_label, is_path_segment},
    permission::{
        ClusterPermissionSpec, MAX_OBJECTS, MAX_SPEC_BYTES, PolicyRule, RBAC_GROUP, RoleKind, RoleRef, Subject,
    },
    selector::LabelSelector,
};
use std::collections::{BTreeMap, btree_map::Entry};

/// The member's namespaces and their labels.
pub type Namespaces<'a> = BTreeMap<&'a str, &'a BTreeMap<String, String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RbacKind {
    ClusterRole,
    Role,
    ClusterRoleBinding,
    RoleBinding,
}

impl RbacKind {
    pub const ALL: [Self; 4] = [Self::ClusterRole, Self::Role, Self::ClusterRoleBinding, Self::RoleBinding];
}

/// The namespace is empty for a cluster-scoped kind. Roles sort before the bindings that may name them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub kind: RbacKind,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Role(Vec<PolicyRule>),
    Binding(Binding),
    /// Nothing is granted here, for this reason. The rest of the permission is not held up by it.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub role_kind: RoleKind,
    pub role: String,
    pub subjects: Vec<Subject>,
    pub expires_at: Option<Timestamp>,
}

/// Refuses what cannot be planned at all.
pub fn check(spec: &ClusterPermissionSpec) -> Result<(), String> {
    let count = spec.cluster_role_bindings.len() + spec.roles.len() + spec.role_bindings.len();
    if count > MAX_OBJECTS {
        return Err(format!("it lists {count} roles and bindings, and the limit is {MAX_OBJECTS}: split it"));
    }
    let bytes = serde_json::to_vec(spec).map_or(usize::MAX, |json| json.len());
    if bytes > MAX_SPEC_BYTES {
        return Err(format!("its spec has {bytes} bytes, and the limit is {MAX_SPEC_BYTES}: split it"));
    }
    let roles = spec.roles.iter().map(|role| (&role.namespace, &role.namespace_selector));
    for scope in roles.chain(spec.role_bindings.iter().map(|binding| (&binding.namespace, &binding.namespace_selector)))
    {
        match scope {
            (Some(name), None) if is_dns_label(name) => {}
            (Some(name), None) => return Err(format!("{name:?} is not a valid namespace name")),
            (None, Some(selector)) => selector.check().map_err(|error| format!("namespaceSelector: {error}"))?,
            _ => {
                return Err("each Role and RoleBinding needs exactly one of namespace and namespaceSelector".to_owned());
            }
        }
    }
    let mut rules =
        spec.cluster_role.iter().flat_map(|role| &role.rules).chain(spec.roles.iter().flat_map(|role| &role.rules));
    if rules.any(|rule| rule.resource_names.as_ref().is_some_and(Vec::is_empty)) {
        return Err("an empty resourceNames would allow every name: list some, or remove the key".to_owned());
    }
    Ok(())
}

/// How many objects [`plan`] would make at most, without making them.
pub fn size(spec: &ClusterPermissionSpec, namespaces: &Namespaces) -> usize {
    let roles = spec.roles.iter().map(|role| scope(&role.namespace, &role.namespace_selector, namespaces).len());
    let bindings = spec.role_bindings.iter().map(|it| scope(&it.namespace, &it.namespace_selector, namespaces).len());
    roles.chain(bindings).sum()
}

pub fn plan(name: &str, spec: &ClusterPermissionSpec, namespaces: &Namespaces) -> BTreeMap<Place, Content> {
    let place =
        |kind, namespace: &str, name: &str| Place { kind, namespace: namespace.to_owned(), name: name.to_owned() };
    let mut planned = BTreeMap::new();
    if let Some(role) = &spec.cluster_role {
        planned.insert(place(RbacKind::ClusterRole, "", name), Content::Role(role.rules.clone()));
    }
    for role in &spec.roles {
        for namespace in scope(&role.namespace, &role.namespace_selector, namespaces) {
            let merged = planned.entry(place(RbacKind::Role, namespace, name)).or_insert(Content::Role(Vec::new()));
            if let Content::Role(rules) = merged {
                push_new(rules, &role.rules);
            }
        }
    }

    let mut bindings = Vec::new();
    let singular = spec.cluster_role_binding.iter().filter(|_| spec.cluster_role_bindings.is_empty());
    for listed in spec.cluster_role_bindings.iter().chain(singular) {
        let default = RoleRef { api_group: None, kind: RoleKind::ClusterRole, name: None };
        let role = listed.role_ref.as_ref().unwrap_or(&default);
        let content = match role.kind {
            RoleKind::Role => Content::Refused("a ClusterRoleBinding can only name a ClusterRole".to_owned()),
            RoleKind::ClusterRole => {
                binding(name, role, &listed.subject, &listed.subjects, listed.expires_at.as_ref().map(|at| at.0))
            }
        };
        bindings.push((RbacKind::ClusterRoleBinding, "", &listed.name, content));
    }
    for listed in &spec.role_bindings {
        let expires_at = listed.expires_at.as_ref().map(|at| at.0);
        let content = binding(name, &listed.role_ref, &listed.subject, &listed.subjects, expires_at);
        for namespace in scope(&listed.namespace, &listed.namespace_selector, namespaces) {
            bindings.push((RbacKind::RoleBinding, namespace, &listed.name, content.clone()));
        }
    }

    let mut unnamed = BTreeMap::<Place, Vec<Content>>::new();
    for (kind, namespace, given, content) in bindings {
        let Some(given) = given.as_deref().filter(|given| !given.is_empty()) else {
            push_new(unnamed.entry(place(kind, namespace, name)).or_default(), &[content]);
            continue;
        };
        match planned.entry(place(kind, namespace, given)) {
            Entry::Vacant(free) if is_path_segment(given) => drop(free.insert(content)),
            Entry::Vacant(free) => drop(free.insert(Content::Refused("a name may not contain / or %".to_owned()))),
            Entry::Occupied(same) if *same.get() == content => {}
            Entry::Occupied(mut taken) => {
                taken.insert(Content::Refused("two different bindings have this name: rename one".to_owned()));
            }
        }
    }
    for (default, contents) in unnamed {
        let collides = contents.len() > 1 || planned.contains_key(&default);
        for content in contents {
            let name = if collides { format!("{name}-{}", suffix(&content)) } else { name.to_owned() };
            planned.insert(Place { name, ..default.clone() }, content);
        }
    }
    planned
}

fn scope<'a>(namespace: &'a Option<String>, selector: &Option<LabelSelector>, all: &Namespaces<'a>) -> Vec<&'a str> {
    let selected = selector.iter().flat_map(|selector| all.iter().filter(|(_, labels)| selector.matches(labels)));
    namespace.as_deref().into_iter().chain(selected.map(|(name, _)| *name)).collect()
}

fn binding(
    default_role: &str,
    role: &RoleRef,
    subject: &Option<Subject>,
    subjects: &Option<Vec<Subject>>,
    expires_at: Option<Timestamp>,
) -> Content {
    let role_name = match (role.api_group.as_deref(), role.name.as_deref()) {
        (None, None) => default_role,
        (Some(RBAC_GROUP), Some(name)) if !name.is_empty() => name,
        _ => return Content::Refused(format!("roleRef needs both apiGroup: {RBAC_GROUP} and a name, or neither")),
    };
    let listed = match (subject, subjects.as_deref()) {
        (None, None) => return Content::Refused("it needs subject or subjects".to_owned()),
        (_, Some(several @ [_, ..])) => several,
        (one, _) => one.as_slice(),
    };
    if let Some(managed) = listed.iter().find(|subject| subject.kind == "ManagedServiceAccount") {
        let name = &managed.name;
        return Content::Refused(format!(
            "the ManagedServiceAccount {name:?} is not supported: name a ServiceAccount instead"
        ));
    }
    let mut subjects = Vec::new();
    push_new(&mut subjects, listed);
    Content::Binding(Binding { role_kind: role.kind, role: role_name.to_owned(), subjects, expires_at })
}

fn push_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

/// From the content and not the position, so that removing one binding renames no other.
fn suffix(content: &Content) -> String {
    let text = match content {
        Content::Binding(b) => serde_json::json!([b.role_kind, b.role, b.subjects, b.expires_at]).to_string(),
        Content::Refused(why) => why.clone(),
        Content::Role(_) => String::new(),
    };
    digest([text]).chars().take(16).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn planned(spec: Value) -> Vec<(String, Content)> {
        let labels = BTreeMap::from([("team".to_owned(), "a".to_owned())]);
        let none = BTreeMap::new();
        let spec = serde_json::from_value(spec).unwrap();
        check(&spec).unwrap();
        let places = plan("p", &spec, &Namespaces::from([("a1", &labels), ("a2", &labels), ("b", &none)]));
        places
            .into_iter()
            .map(|(at, content)| (format!("{:?} {}/{}", at.kind, at.namespace, at.name), content))
            .collect()
    }

    fn user(name: &str) -> Value {
        json!({"kind": "User", "name": name})
    }

    #[test]
    fn unnamed_bindings_keep_the_default_name_unless_they_collide() {
        let binding = |namespace: &str, name: &str| json!({"namespace": namespace, "roleRef": {"kind": "Role"}, "subject": user(name)});
        let places = planned(
            json!({"roleBindings": [binding("a1", "x"), binding("a1", "x"), binding("b", "x"), binding("b", "y")]}),
        );
        let names: Vec<_> = places.iter().map(|(place, _)| place.as_str()).collect();
        assert_eq!(names.len(), 3);
        assert_eq!(names[0], "RoleBinding a1/p");
        assert!(names[1..].iter().all(|name| name.starts_with("RoleBinding b/p-")));
    }

    #[test]
    fn one_name_for_two_bindings_grants_neither() {
        let binding = |name: &str| json!({"name": "same", "subject": user(name)});
        let places = planned(json!({"clusterRoleBindings": [binding("x"), binding("y"), binding("x")]}));
        assert!(matches!(places.as_slice(), [(_, Content::Refused(_))]));
    }

    #[test]
    fn the_plural_fields_win_and_nothing_is_merged() {
        let places = planned(json!({
            "clusterRoleBinding": {"subject": user("ignored")},
            "clusterRoleBindings": [{"subject": user("ignored"), "subjects": [user("x"), user("x")]}],
        }));
        let [(_, Content::Binding(binding))] = places.as_slice() else { panic!("{places:?}") };
        assert_eq!(binding.subjects.iter().map(|subject| subject.name.as_str()).collect::<Vec<_>>(), ["x"]);
        assert_eq!(binding.role, "p");
    }

    #[test]
    fn what_would_select_or_allow_everything_is_refused() {
        let refusal = |role: Value| check(&serde_json::from_value(json!({"roles": [role]})).unwrap()).unwrap_err();
        assert!(refusal(json!({"namespaceSelector": {}, "rules": []})).contains("namespaceSelector"));
        assert!(refusal(json!({"rules": []})).contains("exactly one"));
        assert!(
            refusal(json!({"namespace": "a", "rules": [{"verbs": ["get"], "resourceNames": []}]}))
                .contains("resourceNames")
        );
    }

    #[test]
    fn roles_for_one_namespace_add_up() {
        let places = planned(json!({"roles": [
            {"namespaceSelector": {"matchLabels": {"team": "a"}}, "rules": [{"verbs": ["get"]}]},
            {"namespace": "a1", "rules": [{"verbs": ["list"]}]},
        ]}));
        let sizes = places
            .iter()
            .map(|(at, role)| (at.as_str(), if let Content::Role(rules) = role { rules.len() } else { 0 }));
        assert_eq!(sizes.collect::<Vec<_>>(), [("Role a1/p", 2), ("Role a2/p", 1)]);
    }
}
