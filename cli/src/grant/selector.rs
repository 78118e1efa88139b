//! kubectl's label selector syntax, as an MRA's labelSelector.

use lanyard_api::selector::{LabelSelector, Operator, Requirement};

pub fn parse(text: &str) -> Result<LabelSelector, String> {
    let mut in_parentheses = false;
    let terms = text.split(|c| {
        match c {
            '(' => in_parentheses = true,
            ')' => in_parentheses = false,
            _ => {}
        }
        c == ',' && !in_parentheses
    });
    let mut selector = LabelSelector::default();
    for term in terms {
        let requirement = requirement(term.trim()).ok_or_else(|| {
            format!("cannot read {term:?}: use key=value, key!=value, key in (a,b), key notin (a,b), key or !key")
        })?;
        match (requirement.operator, requirement.values.as_slice()) {
            (Operator::In, [value]) if !selector.match_labels.contains_key(&requirement.key) => {
                selector.match_labels.insert(requirement.key, value.clone());
            }
            _ => selector.match_expressions.push(requirement),
        }
    }
    Ok(selector)
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let operator = match word {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, vec![])
    } else {
        (term, Operator::Exists, vec![])
    };
    let key = key.trim();
    let values: Vec<_> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let is_word = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    // `env!=$UNSET` would select nearly every cluster.
    let is_value = |value: &String| is_word(value) && (operator == Operator::In || !value.is_empty());
    let is_key = key.splitn(2, '/').all(|part| !part.is_empty() && is_word(part));
    if !is_key || !values.iter().all(is_value) {
        return None;
    }
    Some(Requirement { key: key.to_owned(), operator, values })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn every_term_is_kept() {
        let parsed = parse("env=prod, env==dev,a.io/b != c,region in (eu, us),tier notin(x),gpu,!edge").unwrap();
        let expressions = json!([
            {"key": "env", "operator": "In", "values": ["dev"]},
            {"key": "a.io/b", "operator": "NotIn", "values": ["c"]},
            {"key": "region", "operator": "In", "values": ["eu", "us"]},
            {"key": "tier", "operator": "NotIn", "values": ["x"]},
            {"key": "gpu", "operator": "Exists"},
            {"key": "edge", "operator": "DoesNotExist"},
        ]);
        assert_eq!(json!(parsed), json!({"matchLabels": {"env": "prod"}, "matchExpressions": expressions}));
    }

    #[test]
    fn what_is_not_a_selector_is_refused() {
        for bad in ["", " ", "a=b,", "a b", "a: b", "a!=", "a notin ()", "a in (b", "a on (b)", "=b", "!a=b", "a>1"] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
    }
}
