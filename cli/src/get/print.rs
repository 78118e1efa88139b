//! Many clusters' answers as one table for each kind, or as one List.

use super::fetch::{Answer, Found, Row};
use crate::output;
use lanyard_api::markers::{KARMADA_MANAGED_LABEL, MANAGED_LABEL};
use serde_json::{Value, json};

/// Says in JSON and YAML which member an object is from.
const CLUSTER_ANNOTATION: &str = "lanyard.dev/cluster";

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Wide,
    Name,
    Json,
    Yaml,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub format: Format,
    pub namespaces: bool,
    /// Add CLUSTER and ADOPTION.
    pub fleet: bool,
}

type Part<'a> = (&'a Answer, &'a Found);

pub fn answers(answers: &[Answer], layout: Layout) -> anyhow::Result<()> {
    let parts = answers.iter().flat_map(|answer| answer.found.iter().map(move |found| (answer, found)));
    match layout.format {
        Format::Json => output::json(&list(parts)),
        Format::Yaml => output::yaml(&list(parts)),
        Format::Name => {
            for (answer, found) in parts {
                let place = if layout.fleet { format!("{} ", answer.cluster_name()) } else { String::new() };
                let line = |row| format!("{place}{}/{}", found.resource.label(), metadata(row, "name"));
                found.rows.iter().try_for_each(|row| output::line(output::printable(&line(row))))?;
            }
            Ok(())
        }
        Format::Table | Format::Wide => {
            let mut kinds = Vec::<(String, Vec<Part>)>::new();
            for part in parts {
                let label = part.1.resource.label();
                match kinds.iter_mut().find(|(known, _)| *known == label) {
                    Some((_, parts)) => parts.push(part),
                    None => kinds.push((label, vec![part])),
                }
            }
            let tables = kinds.iter().map(|(_, parts)| table(parts, layout, kinds.len() > 1));
            for (index, (header, rows)) in tables.filter(|(_, rows)| !rows.is_empty()).enumerate() {
                output::text(if index > 0 { "\n" } else { "" })?;
                output::table(&header, rows)?;
            }
            Ok(())
        }
    }
}

fn list<'a>(parts: impl Iterator<Item = Part<'a>>) -> Value {
    let item = |(answer, found): Part, row: &Row| {
        let mut object = row.object.as_object()?.clone();
        // A list leaves these out of its items.
        object.insert("apiVersion".into(), found.resource.api_version().into());
        object.insert("kind".into(), found.resource.kind.as_str().into());
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
            if let Some(member) = &answer.member
                && let Value::Object(annotations) = metadata.entry("annotations").or_insert(json!({}))
            {
                annotations.insert(CLUSTER_ANNOTATION.into(), member.as_str().into());
            }
        }
        Some(object)
    };
    let items: Vec<_> = parts.flat_map(|part| part.1.rows.iter().filter_map(move |row| item(part, row))).collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// Members of different versions have different columns, so cells are matched by their column's name.
fn table(parts: &[Part], layout: Layout, with_kind: bool) -> (Vec<String>, Vec<Vec<String>>) {
    let mut own = Vec::<String>::new();
    let mut lines = Vec::<(&Answer, &Row, Vec<(String, String)>)>::new();
    for (answer, found) in parts {
        for row in &found.rows {
            let cells = cells(found, row, layout.format == Format::Wide, with_kind);
            for (name, _) in &cells {
                if !own.contains(name) {
                    own.push(name.clone());
                }
            }
            lines.push((answer, row, cells));
        }
    }
    let namespaces = layout.namespaces && parts.iter().any(|(_, found)| found.resource.namespaced);
    let arrange = |mut own: Vec<String>, namespace: &str, cluster: &str, adoption: &str| {
        if layout.fleet {
            own.insert(own.len().min(1), cluster.to_owned());
            own.push(adoption.to_owned());
        }
        namespaces.then(|| namespace.to_owned()).into_iter().chain(own).collect::<Vec<_>>()
    };
    let rows = lines.into_iter().map(|(answer, row, cells)| {
        let cell = |name: &String| {
            cells.iter().find(|cell| cell.0 == *name).map_or("<none>".to_owned(), |cell| cell.1.clone())
        };
        let adoption = if answer.member.is_some() { adoption(&row.object) } else { "-" };
        arrange(own.iter().map(cell).collect(), metadata(row, "namespace"), answer.cluster_name(), adoption)
    });
    (arrange(own.clone(), "NAMESPACE", "CLUSTER", "ADOPTION"), rows.collect())
}

fn cells(found: &Found, row: &Row, wide: bool, with_kind: bool) -> Vec<(String, String)> {
    let name = |name: &str| if with_kind { format!("{}/{name}", found.resource.label()) } else { name.to_owned() };
    if found.columns.is_empty() {
        let age = metadata(row, "creationTimestamp").parse().map_or("<unknown>".to_owned(), output::age);
        return vec![("NAME".to_owned(), name(metadata(row, "name"))), ("AGE".to_owned(), age)];
    }
    let mut cells = Vec::<(String, String)>::new();
    for (column, cell) in found.columns.iter().zip(&row.cells).filter(|(column, _)| wide || column.priority == 0) {
        let text = match cell {
            Value::String(text) if column.format == "name" => name(text),
            Value::String(text) => text.clone(),
            Value::Null => "<none>".to_owned(),
            other => other.to_string(),
        };
        // A CRD may use one name for two columns.
        let mut title = column.name.to_uppercase();
        while cells.iter().any(|cell| cell.0 == title) {
            title.push(' ');
        }
        cells.push((title, text));
    }
    cells
}

fn metadata<'a>(row: &'a Row, key: &str) -> &'a str {
    row.object.pointer(&format!("/metadata/{key}")).and_then(Value::as_str).unwrap_or_default()
}

fn adoption(object: &Value) -> &'static str {
    let label = |name| object.pointer("/metadata/labels").and_then(|labels| labels.get(name));
    let managed = label(MANAGED_LABEL).is_some() || label(KARMADA_MANAGED_LABEL).is_some_and(|value| value == "true");
    if managed { "Y" } else { "N" }
}

#[test]
fn cells_stay_under_their_own_columns_when_members_differ() {
    use super::fetch::{Column, Wanted};
    let answer = |member: &str, columns: &[&str], labels: Value| {
        let row = Row {
            cells: columns.iter().map(|column| format!("{column}-{member}").into()).collect(),
            object: json!({"metadata": {"labels": labels}}),
        };
        let columns = columns.iter().map(|name| Column { name: name.to_string(), ..Column::default() }).collect();
        let wanted = Wanted { kind: "jobs".into(), name: None };
        let found = Found { wanted, resource: Default::default(), columns, rows: vec![row] };
        Answer { member: member.parse().ok(), found: vec![found], failures: Vec::new() }
    };
    let old = answer("a", &["name", "age"], json!({KARMADA_MANAGED_LABEL: "true"}));
    let new = answer("b", &["name", "status", "age"], json!({KARMADA_MANAGED_LABEL: "false"}));
    let layout = Layout { format: Format::Table, namespaces: false, fleet: true };
    let (header, rows) = table(&[(&old, &old.found[0]), (&new, &new.found[0])], layout, false);
    assert_eq!(header, ["NAME", "CLUSTER", "AGE", "STATUS", "ADOPTION"]);
    assert_eq!(rows, [["name-a", "a", "age-a", "<none>", "Y"], ["name-b", "b", "age-b", "status-b", "N"]]);
}
