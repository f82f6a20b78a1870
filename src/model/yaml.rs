//! The one place where a user's or a source's bytes become Kubernetes documents.

use std::borrow::Cow;
use std::path::Path;

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

/// The largest file that is read. Real CRD files reach 1.4 MB.
pub const MAX_FILE_BYTES: usize = 8 << 20;
/// The same for manifests, among which `helm template` may put every CRD of a chart.
pub const MAX_MANIFEST_BYTES: usize = 32 << 20;
const MAX_NODES: usize = 200_000;
const MAX_ALIASED_NODES: usize = 50_000;
/// Below the 128 levels at which JSON is refused when the same CRD comes back from the API server.
const MAX_DEPTH: usize = 100;

/// Why a file is unusable, worded to follow the file's name, and what to do about it.
#[derive(Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub cause: String,
    pub remedy: &'static str,
}

/// Helm and kubectl read these files of a folder. Hidden ones are an editor's, or macOS's.
pub fn is_manifest(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let ending = path.extension().unwrap_or_default();
    !hidden && ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

fn text(bytes: &[u8], limit: usize) -> Result<Cow<'_, str>, Unreadable> {
    if bytes.len() > limit {
        let cause = format!("is larger than the limit of {} MiB", limit >> 20);
        return Err(Unreadable { cause, remedy: "Split it, or remove what is not needed" });
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(Unreadable { cause: "is not UTF-8 text".into(), remedy: "Save it as UTF-8" }),
    }
}

fn options(max_nodes: usize, max_bytes: usize, duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: max_nodes,
            max_events: 2 * max_nodes,
            max_documents: max_nodes,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: max_bytes,
            max_recorded_anchor_events: MAX_ALIASED_NODES,
            max_recorded_anchor_bytes: MAX_FILE_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        duplicate_keys: duplicate_keys,
        emit_comments: false,
        with_snippet: false,
    }
}

fn invalid(text: &str, error: &serde_saphyr::Error) -> Unreadable {
    explain(text, format!("is not valid YAML, or is past a limit: {error}"))
}

/// The items of a `List`, or else the document itself. Those of a `NodePoolList` need not say what they are.
fn opened(mut document: Value) -> Vec<Value> {
    let kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let (Some(kind), Some(Value::Array(items))) = (kind, document.get_mut("items")) else { return vec![document] };
    let mut items = std::mem::take(items);
    for item in items.iter_mut().filter_map(Value::as_object_mut).filter(|_| !kind.is_empty()) {
        item.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
        item.entry("kind").or_insert_with(|| kind.as_str().into());
    }
    items.into_iter().flat_map(opened).collect()
}

/// The objects in a file of manifests, as kubectl reads them: of a repeated key, the last counts. Other documents, such
/// as a JSON patch, are passed over, and so are the objects that `keep` turns down.
pub fn manifests(bytes: &[u8], keep: impl Fn(&Value) -> bool) -> Result<Vec<Value>, Unreadable> {
    let text = text(bytes, MAX_MANIFEST_BYTES)?;
    let (mut rest, mut kept, mut has_object) = (text.as_bytes(), Vec::new(), false);
    let options = options(10 * MAX_NODES, MAX_MANIFEST_BYTES, DuplicateKeyPolicy::LastWins);
    for document in serde_saphyr::read_with_options(&mut rest, options) {
        let objects = match document.map_err(|error| invalid(&text, &error))? {
            Value::Array(objects) => objects,
            document => opened(document),
        };
        has_object |= objects.iter().any(Value::is_object);
        kept.extend(objects.into_iter().filter(|object| object.is_object() && keep(object)));
    }
    if has_object { Ok(kept) } else { Err(explain(&text, "holds no Kubernetes object".into())) }
}

/// The documents of a YAML or JSON file, with empty ones dropped and each `List` opened.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Unreadable> {
    let text = text(bytes, MAX_FILE_BYTES)?;
    let options = options(MAX_NODES, MAX_FILE_BYTES, DuplicateKeyPolicy::Error);
    let parsed: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&text, options).map_err(|error| invalid(&text, &error))?;
    let documents: Vec<_> = parsed.into_iter().filter(|document| !document.is_null()).flat_map(opened).collect();
    if !documents.iter().all(Value::is_object) {
        return Err(explain(&text, "holds a document that is not a Kubernetes object".into()));
    }
    // A template can be valid YAML by accident, with its expressions inside quotes.
    let templated = |document: &Value| document["metadata"].to_string().contains("{{ ");
    if documents.iter().any(|document| document["kind"] == crate::model::crd::KIND && templated(document)) {
        return Err(template());
    }
    Ok(documents)
}

/// Names the mix-ups that are far more common than broken YAML.
fn explain(text: &str, cause: String) -> Unreadable {
    if text.trim_start().starts_with('<') {
        let remedy = "Use the raw file; this is often an error or login page that was saved in its place";
        Unreadable { cause: "is an HTML page, not YAML".into(), remedy }
    } else if ["{{-", "{{ ", "{{."].iter().any(|opening| text.contains(opening)) {
        template()
    } else if let Some(line) = text.lines().position(|line| line.contains(":\u{a0}")) {
        let cause = format!("has a non-breaking space after the colon in line {}", line + 1);
        Unreadable { cause, remedy: "Replace it with a plain space; it often comes with text from a web page" }
    } else {
        Unreadable { cause, remedy: "Correct or replace the file" }
    }
}

fn template() -> Unreadable {
    let remedy = "Render it with `helm template`, or for CRDs, use the plain files of the main chart's crds/ folder";
    Unreadable { cause: "is a Helm template, not plain YAML".into(), remedy }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cause(text: &str) -> String {
        documents(text.as_bytes()).unwrap_err().cause
    }

    #[test]
    fn files_as_people_save_them_read_alike() {
        let utf16: Vec<u8> =
            "\u{feff}kind: A\r\ntext: |\r\n  b\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for file in [
            b"kind: A\ntext: |\n  b\n".as_slice(),
            b"\xef\xbb\xbfkind: A\r\ntext: |\r\n  b\r\n",
            b"# note\n---\n---\nkind: A\ntext: \"b\\n\"\n---\n# end\n",
            b"{\n\t\"kind\": \"A\",\n\t\"text\": \"b\\n\"\n}",
            b"kind: List\nitems:\n- {kind: A, text: \"b\\n\"}\n",
            b"kind: List\nitems:\n- kind: List\n  items: [{kind: A, text: \"b\\n\"}]\n",
            &utf16,
        ] {
            assert_eq!(documents(file).unwrap(), [json!({"kind": "A", "text": "b\n"})]);
        }
    }

    #[test]
    fn common_mix_ups_are_named() {
        assert!(cause("<!DOCTYPE html>\n<html><body>Not Found</body></html>").contains("HTML"));
        assert!(cause("kind: A\nmetadata:\n  {{- with .Values.a }}\n  a: b\n  {{- end }}\n").contains("Helm template"));
        assert!(cause("kind: CustomResourceDefinition\nmetadata: {name: '{{ .Values.a }}'}").contains("Helm template"));
        assert!(cause("a:\u{a0}1\nb: 2\n").contains("non-breaking space after the colon in line 1"));
        assert!(cause("404 page not found").contains("not a Kubernetes object"));
        assert!(cause("a: 1\na: 2\n").contains("line 2"));
    }

    #[test]
    fn bombs_are_refused() {
        let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        assert!(cause(&format!("a0: &a0 x\n{}", levels.collect::<String>())).contains("limit"));
        assert!(cause(&format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(90))).contains("limit"));
        assert!(cause(&format!("a: {}", "[".repeat(100_000))).contains("limit"));
        assert!(cause(&"#".repeat(MAX_FILE_BYTES + 1)).contains("8 MiB"));
    }
}
