//! One CEL check for each object in a schema: only known keys, and no nulls. Each has its own cost limit, and builds
//! its message only when it fails.

use serde_json::{Value, json};

/// One step from an object down to a child, or to each item of a list.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Field(&'a str),
    Each(&'a str),
}

/// A test on a value, and the message for a value that fails it. In both, `@` stands for the value.
pub struct Check {
    pub holds: String,
    pub message: String,
}

impl Check {
    /// The validation that applies this check to everything at `path`.
    pub fn at(&self, path: &[Step]) -> Value {
        let (holds, message) = self.below("variables.root", path);
        json!({"expression": holds, "messageExpression": message})
    }

    fn below(&self, value: &str, path: &[Step]) -> (String, String) {
        match path {
            [] => (self.holds.replace('@', value), self.message.replace('@', value)),
            [Step::Field(key), rest @ ..] => {
                let (holds, message) = self.below(&format!("{value}.{key}"), rest);
                (format!("!has({value}.{key}) || {holds}"), message)
            }
            [Step::Each(key), rest @ ..] => {
                let item = format!("x{}", rest.len());
                let (holds, message) = self.below(&item, rest);
                (
                    format!("!has({value}.{key}) || {value}.{key}.all({item}, {holds})"),
                    format!("{value}.{key}.map({item}, !({holds}), {message})[0]"),
                )
            }
        }
    }
}

/// Parents come first, so a null object is reported by name, and not as an error in a check of its fields.
pub fn validations(root: &Value) -> Vec<Value> {
    let mut all = Vec::new();
    walk(root, &[], &mut all);
    all
}

fn walk<'a>(schema: &'a Value, path: &[Step<'a>], all: &mut Vec<Value>) {
    let steps = path.iter().map(|step| match step {
        Step::Field(key) => (*key).to_owned(),
        Step::Each(key) => format!("{key}[]"),
    });
    let place = if path.is_empty() { "the top level".to_owned() } else { steps.collect::<Vec<_>>().join(".") };
    let null = format!("'`' + string(k) + '` in {place} is null: give it a value or remove the key'");
    let Some(properties) = schema["properties"].as_object() else {
        if schema.get("additionalProperties").is_some() {
            let message = format!("@.map(k, @[k] == null, {null})[0]");
            all.push(Check { holds: "@.all(k, @[k] != null)".to_owned(), message }.at(path));
        }
        return;
    };
    let mut keys = if path.is_empty() { vec!["apiVersion", "kind", "metadata"] } else { Vec::new() };
    keys.extend(properties.keys().map(String::as_str));
    let known = format!("k in ['{}']", keys.join("', '"));
    let unknown = format!(
        "'unknown key `' + string(k) + '` in {place}: check its spelling and indentation (known here: {})'",
        keys.join(", ")
    );
    let holds = format!("@.all(k, {known} && @[k] != null)");
    let message = format!("@.map(k, !({known}) || @[k] == null, {known} ? {null} : {unknown})[0]");
    all.push(Check { holds, message }.at(path));
    for (key, property) in properties.iter().filter(|(key, _)| *key != "status") {
        let (step, child) = match property.get("items") {
            Some(items) => (Step::Each(key), items),
            None => (Step::Field(key), property),
        };
        walk(child, &[path, &[step]].concat(), all);
    }
}
