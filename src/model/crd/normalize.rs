//! Brings a CRD's spec to the form in which the API server would store it, so that two can be compared.

use serde_json::{Map, Value, json};

/// The minor version of the API server, which decides what fields of a CRD it drops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dialect(pub u32);

impl Dialect {
    /// Also stands for a server whose version is not known.
    pub const LATEST: Self = Self(u32::MAX);

    /// The fields that came later than the oldest supported server, and the minor version of each.
    const LATE_FIELDS: [(&str, u32); 5] = [
        ("messageExpression", 27),
        ("reason", 28),
        ("fieldPath", 28),
        ("optionalOldSelf", 30),
        ("selectableFields", 31),
    ];

    fn knows(self, field: &str) -> bool {
        Self::LATE_FIELDS.iter().all(|(late, since)| *late != field || self.0 >= *since)
    }

    /// One from which on a server surely keeps all of a spec, given as JSON.
    pub(super) fn keeping(json: &str) -> Self {
        let used = Self::LATE_FIELDS.iter().rfind(|(field, _)| json.contains(&format!("\"{field}\":")));
        Self(used.map_or(0, |(_, since)| *since))
    }
}

/// Schema keywords whose zero value the server leaves out.
#[rustfmt::skip]
const OMITTED_WHEN_EMPTY: [&str; 20] = [
    "type", "description", "properties", "required", "format", "pattern", "enum", "anyOf", "allOf", "oneOf", "nullable",
    "id", "$schema", "title", "exclusiveMaximum", "exclusiveMinimum", "uniqueItems", "patternProperties",
    "dependencies", "definitions",
];
/// Schema keywords whose zero value has a meaning.
#[rustfmt::skip]
const KEPT_WHEN_EMPTY: [&str; 17] = [
    "items", "additionalProperties", "default", "maximum", "minimum", "multipleOf", "maxLength", "minLength", "maxItems",
    "minItems", "maxProperties", "minProperties", "not", "additionalItems", "externalDocs", "$ref", "example",
];

/// Normalises the spec in place, and takes its conversion settings out.
pub fn spec(spec: &mut Value, dialect: Dialect) -> Value {
    let Some(fields) = spec.as_object_mut() else { return Value::Null };
    let conversion = conversion(fields.remove("conversion").unwrap_or_default());
    fields.retain(|_, value| !is_empty(value));
    if let Some(Value::Object(names)) = fields.get_mut("names") {
        names.retain(|_, value| !is_empty(value));
        let kind = names.get("kind").and_then(Value::as_str).unwrap_or_default().to_owned();
        names.entry("singular").or_insert_with(|| kind.to_lowercase().into());
        names.entry("listKind").or_insert_with(|| format!("{kind}List").into());
    }
    for version in objects_in(fields.get_mut("versions")) {
        for column in objects_in(version.get_mut("additionalPrinterColumns")) {
            column.retain(|_, value| !is_empty(value) && *value != 0);
        }
        if let Some(root) = version.get_mut("schema").and_then(|schema| schema.get_mut("openAPIV3Schema")) {
            schema(root, dialect);
        }
        if let Some(Value::Object(subresources)) = version.get_mut("subresources") {
            subresources.retain(|_, value| !value.is_null());
        }
        version.retain(|key, value| dialect.knows(key) && !is_empty(value));
        for flag in ["served", "storage"] {
            version.entry(flag).or_insert(false.into());
        }
    }
    conversion
}

fn conversion(mut conversion: Value) -> Value {
    if conversion["strategy"] != "Webhook" {
        return json!({"strategy": "None"});
    }
    if let Some(Value::Object(service)) = conversion.pointer_mut("/webhook/clientConfig/service") {
        service.entry("port").or_insert(443.into());
    }
    conversion
}

fn schema(node: &mut Value, dialect: Dialect) {
    let Some(keywords) = node.as_object_mut() else { return };
    keywords.retain(|key, value| {
        match (key.as_str(), &mut *value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(|p| schema(p, dialect)),
            ("allOf" | "oneOf" | "anyOf", Value::Array(choices)) => choices.iter_mut().for_each(|c| schema(c, dialect)),
            ("items" | "not" | "additionalProperties", child) => schema(child, dialect),
            ("x-kubernetes-validations", rules) => objects_in(Some(rules))
                .for_each(|rule| rule.retain(|key, value| dialect.knows(key) && !is_empty(value))),
            // The server holds these as floats, so a large integer comes back rounded.
            ("minimum" | "maximum" | "multipleOf", Value::Number(number)) => {
                *value = number.as_f64().map_or(Value::Null, whole_if_possible);
            }
            ("default" | "enum" | "example", literal) => whole_numbers(literal),
            _ => {}
        }
        if OMITTED_WHEN_EMPTY.contains(&key.as_str()) || key.starts_with("x-kubernetes-") {
            !is_empty(value)
        } else {
            KEPT_WHEN_EMPTY.contains(&key.as_str()) && !value.is_null()
        }
    });
}

/// Go writes the float 1.0 as `1`.
fn whole_if_possible(number: f64) -> Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    if number.fract() == 0.0 && number.abs() <= EXACT { (number as i64).into() } else { number.into() }
}

fn whole_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map_or(Value::Null, whole_if_possible),
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(whole_numbers),
        _ => {}
    }
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(mut node: Value, minor: u32) -> Value {
        schema(&mut node, Dialect(minor));
        node
    }

    #[test]
    fn zero_values_go_unless_they_mean_something() {
        let written = json!({"description": "", "nullable": false, "readOnly": true, "minimum": 0.0, "default": false,
            "properties": {"description": {"default": {}, "required": []}, "readOnly": {}}});
        let stored =
            json!({"minimum": 0, "default": false, "properties": {"description": {"default": {}}, "readOnly": {}}});
        assert_eq!(normal(written, 34), stored);
    }

    #[test]
    fn an_old_server_drops_what_it_does_not_know() {
        let written = json!({"x-kubernetes-validations": [{"rule": "true", "messageExpression": "'no'"}]});
        assert_eq!(normal(written.clone(), 25), json!({"x-kubernetes-validations": [{"rule": "true"}]}));
        assert_eq!(normal(written.clone(), 27), written);
    }

    #[test]
    fn names_and_conversion_get_the_servers_defaults() {
        let mut written = json!({"names": {"kind": "Pool"}, "preserveUnknownFields": false});
        assert_eq!(spec(&mut written, Dialect::LATEST), json!({"strategy": "None"}));
        assert_eq!(written, json!({"names": {"kind": "Pool", "singular": "pool", "listKind": "PoolList"}}));
    }
}
