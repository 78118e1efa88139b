//! Reading YAML and JSON as kubectl does.

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use serde_saphyr::{Error, Spanned, UserMessageFormatter};
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

const MAX_FILE_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub struct Document {
    /// The file and line, for messages.
    pub origin: String,
    pub value: Value,
}

pub fn read(paths: &[PathBuf], recursive: bool) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        let unreadable = || format!("cannot read {name}");
        documents.extend(if name == "-" {
            parse("stdin", &bytes(std::io::stdin()).context("cannot read stdin")?)?
        } else if path.is_dir() {
            read(&entries(path, recursive).with_context(unreadable)?, recursive)?
        } else {
            parse(&name, &bytes(File::open(path).with_context(unreadable)?).with_context(unreadable)?)?
        });
    }
    Ok(documents)
}

fn entries(folder: &Path, recursive: bool) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
        let is_manifest = ["yaml", "yml", "json"].iter().any(|known| extension == *known);
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_wanted = if entry.file_type()?.is_dir() { recursive } else { is_manifest };
        if is_wanted && !is_hidden {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn bytes(source: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than {} MiB: split it", MAX_FILE_BYTES >> 20);
    Ok(bytes)
}

/// The objects in one file, with Lists unpacked.
pub fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<Document>> {
    let values = match yaml(bytes) {
        Ok(values) => values,
        // The JSON parser would keep the last of two equal keys silently.
        Err(error @ Error::DuplicateMappingKey { .. }) => return Err(explain(name, bytes, &error)),
        Err(error) => json(bytes).ok_or_else(|| explain(name, bytes, &error))?,
    };
    let mut documents = Vec::new();
    for (line, value) in values {
        unpack(Document { origin: format!("{name}:{line}"), value }, &mut documents);
    }
    Ok(documents)
}

/// JSON values one after another, as jq prints them, are not YAML.
fn json(bytes: &[u8]) -> Option<Vec<(u64, Value)>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let lines = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count() as u64;
    let mut stream = serde_json::Deserializer::from_slice(bytes).into_iter();
    let (mut values, mut start, mut line) = (Vec::new(), 0, 1);
    while let Some(value) = stream.next() {
        let text = bytes.get(start..stream.byte_offset())?;
        start = stream.byte_offset();
        line += lines(text);
        values.push((line - lines(text.trim_ascii_start()), value.ok()?));
    }
    Some(values)
}

fn yaml(mut bytes: &[u8]) -> Result<Vec<(u64, Value)>, Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        emit_comments: false,
        // The lines around a mistake may be a Secret's.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_depth: 100,
            max_nodes: 2_000_000,
            max_events: 4_000_000,
            max_recorded_anchor_events: 100_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    let located = |document: Spanned<Value>| (document.referenced.line(), document.value);
    serde_saphyr::read_with_options(&mut bytes, options).map(|document| document.map(located)).collect()
}

fn explain(name: &str, bytes: &[u8], error: &Error) -> anyhow::Error {
    let text = String::from_utf8_lossy(bytes);
    let line_with =
        |odd: char| text.lines().zip(1_u64..).find(|(line, _)| line.contains(odd)).map(|(_, number)| number);
    if let Error::IOError { .. } = error {
        return anyhow!("{name}:{}: this is not UTF-8 text: save it as UTF-8", line_with('\u{fffd}').unwrap_or(1));
    }
    let line = error.location().map(|at| format!(":{}", at.line())).unwrap_or_default();
    let hint = match (error, line_with('\u{a0}')) {
        (Error::DuplicateMappingKey { .. }, _) => "; remove one, or put `---` between two objects".to_owned(),
        (_, Some(line)) => format!("; line {line} has a no-break space, which YAML does not take for a space"),
        _ => String::new(),
    };
    anyhow!("{name}{line}: {}{hint}", error.render_with_formatter(&UserMessageFormatter))
}

fn unpack(mut document: Document, into: &mut Vec<Document>) {
    let text = |key| document.value.get(key).and_then(Value::as_str).map(str::to_owned);
    let (api_version, kind) = (text("apiVersion"), text("kind"));
    let item_kind = kind.as_deref().and_then(|kind| kind.strip_suffix("List"));
    // A custom kind may end in "List" too, but then it has a name.
    let is_list = item_kind.is_some() && document.value.pointer("/metadata/name").is_none();
    let items = match &mut document.value {
        Value::Null => return,
        Value::Object(list) if is_list && list.get("items").is_some_and(Value::is_null) => return,
        Value::Object(list) if is_list => list.get_mut("items").and_then(Value::as_array_mut),
        value => value.as_array_mut(),
    };
    let Some(items) = items else { return into.push(document) };
    for (mut value, number) in std::mem::take(items).into_iter().zip(1..) {
        // The API server leaves these out of a typed list's items.
        if let (Some(item), Some(kind)) = (value.as_object_mut(), item_kind.filter(|kind| !kind.is_empty())) {
            item.entry("kind").or_insert(kind.into());
            item.entry("apiVersion").or_insert(api_version.clone().into());
        }
        unpack(Document { origin: format!("{}, item {number}", document.origin), value }, into);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
        parse("f", bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
    }

    #[test]
    fn every_way_to_save_two_objects_reads_alike() {
        let plain = "kind: A\nv: \"é\"\n---\nkind: B\n";
        let (a, b) = (r#"{"kind": "A", "v": "\u00e9"}"#, r#"{"kind": "B"}"#);
        let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let expected = [json!({"kind": "A", "v": "é"}), json!({"kind": "B"})];
        assert_eq!(values(utf16), expected);
        assert_eq!(values(r#"{"v": "\ud83d\ude00\/"}"#), [json!({"v": "😀/"})]);
        for text in [
            plain.to_owned(),
            plain.replace('\n', "\r\n"),
            format!("\u{feff}{plain}"),
            format!("# first\n---\n---\n# nothing\n---\n{plain}...\n---\n"),
            format!("{a}\n---\n{b}"),
            format!("\u{feff}{a}\r\n\t{b}"),
            format!("[{a}, {b}]"),
            format!("kind: List\nitems:\n- {a}\n- {{kind: List, items: [{b}]}}\n- {{kind: List, items: null}}"),
        ] {
            assert_eq!(values(&text), expected, "{text}");
        }
    }

    #[test]
    fn yaml_is_version_1_1() {
        let text = "a: &a {up: yes, mode: 0644, s: '0644', t: 12:30, u: inf}\nb: {<<: *a, up: off}\n80: 2024-01-02";
        let a = json!({"up": true, "mode": 420, "s": "0644", "t": "12:30", "u": "inf"});
        let b = json!({"up": false, "mode": 420, "s": "0644", "t": "12:30", "u": "inf"});
        assert_eq!(values(text), [json!({"a": a, "b": b, "80": "2024-01-02"})]);
    }

    #[test]
    fn a_typed_list_gives_its_items_their_kind() {
        let items = values("{apiVersion: v1, kind: SecretList, items: [{}]}");
        assert_eq!(items, [json!({"apiVersion": "v1", "kind": "Secret"})]);
        assert_eq!(values("{kind: AllowList, metadata: {name: a}, items: [1, 2]}").len(), 1);
    }

    #[test]
    fn documents_and_mistakes_have_a_line() {
        let origins =
            |text: &str| parse("f", text.as_bytes()).unwrap().into_iter().map(|d| d.origin).collect::<Vec<_>>();
        assert_eq!(origins("# a\na: 1\n---\n\nkind: List\nitems: [{}]"), ["f:2", "f:5, item 1"]);
        assert_eq!(origins("\n{\n}\n\n{}"), ["f:2", "f:5"]);
        for (text, start, remedy) in [
            (b"a: hunter2\n---\nb: 'hunter2'\n c: 1".as_slice(), "f:4: ", ""),
            (b"kind: hunter2\nkind: B", "f:2: ", "`---`"),
            (b"{\"a\": 1,\n \"a\": 2}", "f:2: ", "remove one"),
            (b"a: hunter2\nb: caf\xe9\n", "f:2: ", "save it as UTF-8"),
            (b"a:\xc2\xa0b\nc: d", "f:", "line 1 has a no-break space"),
        ] {
            let error = parse("f", text).unwrap_err().to_string();
            assert!(error.starts_with(start) && error.contains(remedy) && !error.contains("hunter2"), "{error}");
        }
    }
}
