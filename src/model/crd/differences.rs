//! Two schemas, cut down to the places where they differ in what they can hold.
//!
//! A large schema is slow to parse whole, and most of it stays the same from one release to the next.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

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

/// Fails for a schema that is absent or that no API server would take.
pub fn between(one: &str, other: &str) -> serde_json::Result<[Value; 2]> {
    let (mut one, mut other): (Node<'_>, Node<'_>) = (serde_json::from_str(one)?, serde_json::from_str(other)?);
    one.remove_common(&mut other);
    Ok([serde_json::to_value(one)?, serde_json::to_value(other)?])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_metadata_of_a_resource_that_is_no_longer_embedded_stays() {
        let plain = json!({"properties": {"metadata": {"type": "object"}}});
        let mut embedded = plain.clone();
        embedded["x-kubernetes-embedded-resource"] = true.into();
        assert_eq!(between(&embedded.to_string(), &plain.to_string()).unwrap(), [embedded, plain]);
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
            let (old, new) = (schema("a", keyword.clone()).to_string(), schema("b", json!({})).to_string());
            assert_eq!(between(&old, &new).unwrap(), [cut(keyword), cut(json!({}))]);
        }
    }
}
