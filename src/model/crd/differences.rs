//! Two schemas, cut down to the places where they differ in what they can hold.
//!
//! A large schema is slow to parse whole, and most of it stays the same from one release to the next.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Definition;

/// The keywords that pruning, defaulting and the signs of age depend on.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", default)]
struct Node<'a> {
    #[serde(borrow, skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<Cow<'a, str>, Box<Node<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Node<'a>>>,
    #[serde(rename = "additionalProperties", skip_serializing_if = "Option::is_none")]
    additional_properties: Keyword<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Keyword<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#enum: Keyword<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Keyword<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nullable: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    x_kubernetes_preserve_unknown_fields: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    x_kubernetes_embedded_resource: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    x_kubernetes_int_or_string: bool,
}

/// Definitions spell equal values alike, so their text can be compared.
type Keyword<'a> = Option<&'a RawValue>;

impl Node<'_> {
    fn own_keywords(&self) -> ([Option<&str>; 4], [bool; 4]) {
        let texts =
            [self.additional_properties, self.r#type, self.r#enum, self.default].map(|it| it.map(RawValue::get));
        let flags = [
            self.nullable,
            self.x_kubernetes_preserve_unknown_fields,
            self.x_kubernetes_embedded_resource,
            self.x_kubernetes_int_or_string,
        ];
        (texts, flags)
    }

    /// Removes from both the fields that they have alike. Says whether the two are alike as a whole.
    fn remove_common(&mut self, other: &mut Self) -> bool {
        // In an embedded resource, a field named `metadata` means something else.
        if self.x_kubernetes_embedded_resource != other.x_kubernetes_embedded_resource {
            return false;
        }
        self.properties.retain(|name, own| {
            let is_alike = other.properties.get_mut(name).is_some_and(|theirs| own.remove_common(theirs));
            if is_alike {
                other.properties.remove(name);
            }
            !is_alike
        });
        let items_are_alike = match (&mut self.items, &mut other.items) {
            (Some(own), Some(theirs)) => own.remove_common(theirs),
            (own, theirs) => own.is_none() && theirs.is_none(),
        };
        items_are_alike
            && self.properties.is_empty()
            && other.properties.is_empty()
            && self.own_keywords() == other.own_keywords()
    }
}

/// Both as JSON. Fails for a schema that is absent or that no API server would take.
fn between(one: &str, other: &str) -> serde_json::Result<[String; 2]> {
    let (mut one, mut other): (Node<'_>, Node<'_>) = (serde_json::from_str(one)?, serde_json::from_str(other)?);
    one.remove_common(&mut other);
    Ok([serde_json::to_string(&one)?, serde_json::to_string(&other)?])
}

/// How a CRD differs from the one that it was last compared with. Every draft of a plan asks that again.
#[derive(Clone, Debug, Default)]
pub(super) struct LastComparison(Arc<Mutex<Comparison>>);

#[derive(Debug, Default)]
struct Comparison {
    /// Of the other CRD.
    digest: String,
    /// By the two API versions, as JSON, which takes far less memory than parsed schemas.
    differences: BTreeMap<[String; 2], Option<[String; 2]>>,
}

impl Definition {
    /// A schema of this CRD and one of `other`, with enough of each to tell how they differ in what they can hold.
    pub fn differences(&self, version: &str, other: &Self, others_version: &str) -> [Value; 2] {
        let mut last = self.last_comparison.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.digest != other.digest {
            *last = Comparison { digest: other.digest.clone(), ..Comparison::default() };
        }
        let compare = || between(&self.schema_text(version), &other.schema_text(others_version)).ok();
        match last.differences.entry([version.into(), others_version.into()]).or_insert_with(compare) {
            Some(texts) => texts.each_ref().map(|text| serde_json::from_str(text).unwrap_or_default()),
            None => [self.schema(version), other.schema(others_version)],
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::crd::{Dialect, document};

    /// A CRD whose API versions v1, v2 and so on have these schemas.
    fn crd(schemas: &[&Value]) -> Definition {
        let version = |(index, schema): (usize, &&Value)| json!({"name": format!("v{}", index + 1), "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": schema}});
        let versions: Vec<_> = schemas.iter().enumerate().map(version).collect();
        let spec = json!({"group": "a.example", "scope": "Cluster", "names": {"plural": "b", "kind": "B"}, "versions": versions});
        Definition::new(document(json!({"name": "b.a.example"}), spec), Dialect::LATEST).unwrap()
    }

    fn differences(one: &Value, other: &Value) -> [Value; 2] {
        crd(&[one]).differences("v1", &crd(&[other]), "v1")
    }

    #[test]
    fn an_earlier_comparison_never_answers_for_another() {
        let [a, b, c] = ["a", "b", "c"].map(|field| json!({"properties": {field: {"type": "string"}}}));
        let (own, first, second) = (crd(&[&a, &b]), crd(&[&b, &c]), crd(&[&c]));
        for _ in 0..2 {
            assert_eq!(own.differences("v1", &first, "v1"), [a.clone(), b.clone()]);
            assert_eq!(own.differences("v1", &first, "v2"), [a.clone(), c.clone()]);
            assert_eq!(own.differences("v2", &first, "v1"), [json!({}), json!({})]);
            assert_eq!(own.differences("v2", &second, "v1"), [b.clone(), c.clone()]);
        }
    }

    #[test]
    fn the_metadata_of_a_resource_that_is_no_longer_embedded_stays() {
        let plain = json!({"properties": {"metadata": {"type": "object"}}});
        let mut embedded = plain.clone();
        embedded["x-kubernetes-embedded-resource"] = true.into();
        assert_eq!(differences(&embedded, &plain), [embedded, plain]);
    }

    #[test]
    fn what_is_alike_goes_whatever_its_wording_and_its_rules() {
        let schema = |wording: &str, changed: Value| {
            let same =
                json!({"type": "array", "description": wording, "items": {"type": "string", "pattern": wording}});
            json!({"type": "object", "properties": {"same": same, "list": {"items": {"properties": {"same": same, "it": changed}}}}})
        };
        let cut =
            |changed| json!({"type": "object", "properties": {"list": {"items": {"properties": {"it": changed}}}}});
        for keyword in [
            json!({"nullable": true}),
            json!({"default": false}),
            json!({"enum": ["a"]}),
            json!({"type": "string"}),
            json!({"additionalProperties": true}),
            json!({"items": {}}),
            json!({"properties": {"a": {}}}),
            json!({"x-kubernetes-preserve-unknown-fields": true}),
            json!({"x-kubernetes-embedded-resource": true}),
            json!({"x-kubernetes-int-or-string": true}),
        ] {
            let (old, new) = (schema("a", keyword.clone()), schema("b", json!({})));
            assert_eq!(differences(&old, &new), [cut(keyword), cut(json!({}))]);
        }
    }
}
