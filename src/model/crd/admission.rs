//! What the API server would do with a new object: prune it, fill in its defaults, and validate it.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regex::Regex;
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::path::Path;
use super::validate::{Checker, Violation};
use super::{Definition, entries, prune};

const SUBDOMAIN: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
/// Of a name, of the key of a label or an annotation, and of a label's value.
static PATTERNS: LazyLock<[Option<Regex>; 3]> = LazyLock::new(|| {
    [SUBDOMAIN.to_owned(), format!("({SUBDOMAIN}/)?{WORD}"), format!("({WORD})?")]
        .map(|it| Regex::new(&format!("^{it}$")).ok())
});
const METADATA_FIELDS: &str = "name generateName namespace selfLink uid resourceVersion generation creationTimestamp \
    deletionTimestamp deletionGracePeriodSeconds labels annotations ownerReferences finalizers managedFields";

/// One API version of a CRD, compiled to judge many objects.
pub struct Admission {
    schema: Value,
    checker: Checker,
    ignores_status: bool,
}

pub struct Verdict {
    pub dropped: Vec<Path>,
    pub violations: Vec<Violation>,
}

impl Admission {
    pub fn new(def: &Definition, version: &str) -> Self {
        let schema = def.schema(version);
        let ignores_status = def.version(version).is_some_and(|version| version.has_status());
        Self { checker: Checker::new(schema.clone()).counting_errors(), schema, ignores_status }
    }

    pub fn judge(&self, object: &Value) -> Verdict {
        let mut object = object.clone();
        if let Some(fields) = object.as_object_mut().filter(|_| self.ignores_status) {
            fields.remove("status");
        }
        let mut dropped = prune::prune(&mut object, &self.schema);
        let unknown =
            entries(&object["metadata"]).filter(|(key, _)| !METADATA_FIELDS.split(' ').any(|known| known == *key));
        dropped.extend(unknown.map(|(key, _)| Path::of_keys("metadata").key(key)));
        let mut violations = of_metadata(&object["metadata"]);
        violations.extend(self.checker.violations(&kube_cel::apply_defaults(&self.schema, &object)));
        Verdict { dropped, violations }
    }
}

fn of_metadata(metadata: &Value) -> Vec<Violation> {
    let fits =
        |pattern: usize, text: &str| text.len() <= 317 && PATTERNS[pattern].as_ref().is_none_or(|it| it.is_match(text));
    let mut found = Vec::new();
    let mut refuse = |field: &str, rule: String| found.push(Violation { path: format!("metadata.{field}"), rule });
    match metadata["name"].as_str().filter(|name| !name.is_empty()) {
        Some(name) if name.len() > 253 || !fits(0, name) => refuse("name", "must be a DNS name in lower case".into()),
        None if !metadata["generateName"].is_string() => refuse("name", "is required, as a string".into()),
        _ => {}
    }
    for (field, value) in entries(metadata) {
        match field.as_str() {
            "labels" | "annotations" if value.is_object() => {
                for (key, text) in entries(value) {
                    let is_label = field == "labels";
                    if !fits(1, &if is_label { key.clone() } else { key.to_lowercase() }) {
                        refuse(field, format!("has the invalid key {key:?}"));
                    } else if !text.is_null() && text.as_str().is_none_or(|text| is_label && !fits(2, text)) {
                        refuse(
                            field,
                            format!("has the invalid value {text} for {key}; a number or a boolean needs quotes"),
                        );
                    }
                }
            }
            "name" => {}
            _ if ObjectMeta::deserialize(json!({field: value})).is_err() => {
                refuse(field, "is of the wrong type".into())
            }
            _ => {}
        }
    }
    found
}
