//! Label selectors that refuse unknown keys.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Selects by labels. Every label and expression must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further tests on labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

/// A test on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// In and NotIn need values; Exists and DoesNotExist take none.
    pub operator: Operator,
    /// What the label's value is compared with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error("an empty selector would match everything: give it matchLabels or matchExpressions")]
    Empty,
    #[error("the expression on {0:?} needs values with In and NotIn, and none with Exists and DoesNotExist")]
    Values(String),
}

impl LabelSelector {
    /// Refuses the selectors that a slip turns into "everything".
    pub fn check(&self) -> Result<(), SelectorError> {
        if self.match_labels.is_empty() && self.match_expressions.is_empty() {
            return Err(SelectorError::Empty);
        }
        let ill_formed = |r: &&Requirement| matches!(r.operator, Operator::In | Operator::NotIn) == r.values.is_empty();
        self.match_expressions.iter().find(ill_formed).map_or(Ok(()), |r| Err(SelectorError::Values(r.key.clone())))
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = labels.get(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.contains(value));
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn expression(operator: &str, values: &[&str]) -> LabelSelector {
        serde_json::from_value(json!({"matchExpressions": [{"key": "env", "operator": operator, "values": values}]}))
            .unwrap()
    }

    #[test]
    fn operators_match_as_in_kubernetes() {
        let label_sets = [vec![("env", "prod")], vec![("env", "dev")], vec![]]
            .map(|pairs| pairs.into_iter().map(|(k, v)| (k.to_owned(), v.to_owned())).collect::<BTreeMap<_, _>>());
        let results = |selector: LabelSelector| label_sets.each_ref().map(|labels| selector.matches(labels));
        assert_eq!(results(expression("In", &["prod"])), [true, false, false]);
        assert_eq!(results(expression("NotIn", &["prod"])), [false, true, true]);
        assert_eq!(results(expression("Exists", &[])), [true, true, false]);
        assert_eq!(results(expression("DoesNotExist", &[])), [false, false, true]);
    }

    #[test]
    fn selectors_that_match_too_much_by_accident_are_refused() {
        assert_eq!(LabelSelector::default().check(), Err(SelectorError::Empty));
        assert!(expression("NotIn", &[]).check().is_err());
        assert!(expression("Exists", &["prod"]).check().is_err());
        assert_eq!(expression("In", &["prod"]).check(), Ok(()));
    }
}
