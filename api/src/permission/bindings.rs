//! What each binding in a ClusterPermission's spec means. The agent, the shim and the CLI all read a spec through this.

use super::{ClusterPermissionSpec, PolicyRule, RBAC_GROUP, RoleKind, RoleRef, Subject};
use crate::{names::digest, selector::LabelSelector};
use jiff::Timestamp;

/// Where a role or a binding applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope<'a> {
    Cluster,
    Namespace(&'a str),
    /// Only the member knows which namespaces match.
    Selector(&'a LabelSelector),
    /// Both a namespace and a selector, or neither. The agent refuses the whole spec.
    Invalid,
}

impl<'a> Scope<'a> {
    /// The scope of a Role or a RoleBinding.
    pub(super) fn namespaced(namespace: Option<&'a str>, selector: Option<&'a LabelSelector>) -> Self {
        match (namespace, selector) {
            (Some(name), None) => Self::Namespace(name),
            (None, Some(selector)) => Self::Selector(selector),
            _ => Self::Invalid,
        }
    }

    /// The namespace under which status lists the object, if the spec alone decides it. Empty for the whole cluster.
    pub fn fixed_namespace(self) -> Option<&'a str> {
        match self {
            Self::Cluster => Some(""),
            Self::Namespace(name) => Some(name),
            Self::Selector(_) | Self::Invalid => None,
        }
    }
}

/// A ClusterRoleBinding or a RoleBinding as the spec lists it.
#[derive(Clone, Copy, Debug)]
pub struct ListedBinding<'a> {
    /// `None` leaves the name to the agent: see [`Self::possible_names`].
    pub name: Option<&'a str>,
    pub scope: Scope<'a>,
    pub expires_at: Option<Timestamp>,
    role_ref: Option<&'a RoleRef>,
    /// `None` if it has neither `subject` nor `subjects`.
    subjects: Option<&'a [Subject]>,
}

/// What one role or binding on the member holds.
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

impl ClusterPermissionSpec {
    /// The ClusterRoleBindings, then the RoleBindings. A singular field counts only while its plural is empty.
    pub fn bindings(&self) -> impl Iterator<Item = ListedBinding<'_>> {
        let cluster_wide = match self.cluster_role_bindings.as_slice() {
            [] => self.cluster_role_binding.as_slice(),
            several => several,
        };
        let cluster_wide = cluster_wide.iter().map(|binding| ListedBinding {
            name: binding.name.as_deref().filter(|name| !name.is_empty()),
            scope: Scope::Cluster,
            expires_at: binding.expires_at.as_ref().map(|time| time.0),
            role_ref: binding.role_ref.as_ref(),
            subjects: subjects_in_force(&binding.subject, &binding.subjects),
        });
        let namespaced = self.role_bindings.iter().map(|binding| ListedBinding {
            name: binding.name.as_deref().filter(|name| !name.is_empty()),
            scope: Scope::namespaced(binding.namespace.as_deref(), binding.namespace_selector.as_ref()),
            expires_at: binding.expires_at.as_ref().map(|time| time.0),
            role_ref: Some(&binding.role_ref),
            subjects: subjects_in_force(&binding.subject, &binding.subjects),
        });
        cluster_wide.chain(namespaced)
    }
}

fn subjects_in_force<'a>(one: &'a Option<Subject>, several: &'a Option<Vec<Subject>>) -> Option<&'a [Subject]> {
    match (one, several) {
        (None, None) => None,
        (_, Some(several)) if !several.is_empty() => Some(several),
        _ => Some(one.as_slice()),
    }
}

impl<'a> ListedBinding<'a> {
    pub fn role_kind(&self) -> RoleKind {
        self.role_ref.map_or(RoleKind::ClusterRole, |role| role.kind)
    }

    /// `None` stands for the role that is named after the ClusterPermission.
    pub fn role_name(&self) -> Option<&'a str> {
        self.role_ref?.name.as_deref()
    }

    pub fn subjects(&self) -> &'a [Subject] {
        self.subjects.unwrap_or_default()
    }

    /// What it becomes in the ClusterPermission with this name.
    pub fn content(&self, permission: &str) -> Content {
        match self.resolve(permission) {
            Ok(binding) => Content::Binding(binding),
            Err(why) => Content::Refused(why),
        }
    }

    /// The names that it can have on the member, the most specific first. A binding without a name takes the
    /// ClusterPermission's, with a suffix in each namespace where another binding wants that name too.
    pub fn possible_names(&self, permission: &str) -> Vec<String> {
        match self.name {
            Some(name) => vec![name.to_owned()],
            None => vec![self.content(permission).suffixed_name(permission), permission.to_owned()],
        }
    }

    fn resolve(&self, permission: &str) -> Result<Binding, String> {
        if self.scope == Scope::Cluster && self.role_kind() == RoleKind::Role {
            return Err("a ClusterRoleBinding can only name a ClusterRole".to_owned());
        }
        let api_group = self.role_ref.and_then(|role| role.api_group.as_deref());
        let role = match (api_group, self.role_name()) {
            (None, None) => permission,
            (Some(RBAC_GROUP), Some(name)) if !name.is_empty() => name,
            _ => return Err(format!("roleRef needs both apiGroup: {RBAC_GROUP} and a name, or neither")),
        };
        let listed = self.subjects.ok_or("it needs subject or subjects")?;
        if let Some(managed) = listed.iter().find(|subject| subject.kind == "ManagedServiceAccount") {
            let name = &managed.name;
            return Err(format!("the ManagedServiceAccount {name:?} is not supported: name a ServiceAccount instead"));
        }
        let mut subjects = Vec::new();
        push_new(&mut subjects, listed);
        Ok(Binding { role_kind: self.role_kind(), role: role.to_owned(), subjects, expires_at: self.expires_at })
    }
}

impl Content {
    /// The suffix comes from the content and not the position, so that removing one binding renames no other.
    /// Members store these names, so they may never change.
    pub(super) fn suffixed_name(&self, permission: &str) -> String {
        let text = match self {
            Self::Binding(Binding { role_kind, role, subjects, expires_at }) => {
                serde_json::json!([role_kind, role, subjects, expires_at]).to_string()
            }
            Self::Refused(why) => why.clone(),
            Self::Role(_) => String::new(),
        };
        format!("{permission}-{:.16}", digest([text]))
    }
}

/// Appends the items that `list` does not have yet.
pub(super) fn push_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}
