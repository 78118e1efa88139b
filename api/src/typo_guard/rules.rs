//! Checks on values. They stand in the policy, after the checks on keys, so that a misspelt key is reported as such and
//! not as the value that it leaves missing.

use super::keys::{
    Check,
    Step::{self, Each, Field},
};
use crate::{assignment::InvalidSpec, permission::RBAC_GROUP, selector::SelectorError};
use serde_json::Value;

fn check(holds: &str, message: impl ToString) -> Check {
    Check { holds: holds.to_owned(), message: format!("'{}'", message.to_string()) }
}

fn of_selector(path: &[Step]) -> [Value; 2] {
    let filled = "size(@.?matchLabels.orValue({})) + size(@.?matchExpressions.orValue([])) > 0";
    let values = "(@.operator in ['In', 'NotIn']) == (size(@.?values.orValue([])) > 0)";
    [
        check(filled, SelectorError::Empty).at(path),
        check(values, "`values` needs entries with In and NotIn, and none with Exists and DoesNotExist").at(&[
            path,
            &[Each("matchExpressions")],
        ]
        .concat()),
    ]
}

pub fn of_assignments() -> Vec<Value> {
    let subject = [Field("spec"), Field("subject")];
    let assignment = [Field("spec"), Each("roleAssignments")];
    let selection = [Field("spec"), Each("roleAssignments"), Field("clusterSelection")];
    let mut rules = vec![
        check("(@.kind == 'ServiceAccount') == (@[?'namespace'].orValue('') != '')", InvalidSpec::SubjectNamespace)
            .at(&subject),
        check(&format!("@.?apiGroup.orValue('') in ['', '{RBAC_GROUP}']"), InvalidSpec::SubjectGroup).at(&subject),
        check("@['type'] in @ && size(@) == 2", InvalidSpec::Selection).at(&selection),
        check(
            "variables.root.spec.roleAssignments.all(other, other.name != @.name || other == @)",
            "two different assignments are named ' + string(@.name) + ': rename one",
        )
        .at(&assignment),
        // A merge patch loses `targetNamespaces: null` before admission, and this is all that is left to see.
        check(
            "has(@.targetNamespaces) || oldObject == null || \
             dyn(oldObject).spec.roleAssignments.all(old, old.name != @.name || !has(old.targetNamespaces))",
            "`targetNamespaces` was removed from ' + string(@.name) + ', which would make it cluster-wide: \
             if you mean that, rename the assignment too",
        )
        .at(&assignment),
    ];
    rules.extend(of_selector(&[&selection[..], &[Field("labelSelector")]].concat()));
    rules
}

pub fn of_permissions() -> Vec<Value> {
    let selector_in = |list| of_selector(&[Field("spec"), Each(list), Field("namespaceSelector")]);
    ["roles", "roleBindings"].into_iter().flat_map(selector_in).collect()
}
